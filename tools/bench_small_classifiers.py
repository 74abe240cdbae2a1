"""Classifiers under a size: their accuracy beside that of fastText's `quantize`."""

import time
from pathlib import Path

import harness
import models
from harness import duration, verdict


def top_labels(path: Path, texts: list[str]) -> list[str]:
    if path.suffix == ".fts":
        import ftstore

        return [pairs[0][0] for pairs in ftstore.open(path).predict(texts)]
    import fasttext

    return [labels[0] for labels in fasttext.load_model(str(path)).predict(texts)[0]]


def share_equal(left: list[str], right: list[str]) -> float:
    return sum(a == b for a, b in zip(left, right, strict=True)) / len(left)


def quantize(target: Path, cutoff: int) -> float:
    import fasttext

    start = time.perf_counter()
    model = fasttext.load_model(str(models.CHAPTERS))
    model.quantize(cutoff=cutoff, qnorm=True, verbose=0)
    model.save_model(str(target))
    return time.perf_counter() - start


def shrink(target: Path, size: int, corpus: Path | None) -> float:
    import ftstore

    return ftstore.build(models.CHAPTERS, target, size=size, corpus=corpus).seconds


def main() -> None:
    labelled = [line.split(" ", 1) for line in models.CHAPTERS_TEST.read_text("utf-8").split("\n") if line]
    truth, held_out = [label for label, _ in labelled], [text for _, text in labelled]

    def accuracy(path: Path) -> float:
        return share_equal(harness.isolated(top_labels, path, held_out), truth)

    rows = [["the dense model", "", f"{accuracy(models.CHAPTERS):.2%}", "", "", ""]]
    ftz, fts = models.CACHE / "built" / "cut.ftz", models.CACHE / "built" / "cut.fts"
    for cutoff in (100_000, 20_000):
        peer_time = harness.isolated(quantize, ftz, cutoff)
        size, peer_accuracy = ftz.stat().st_size, accuracy(ftz)
        rows.append(
            [
                f"`quantize -cutoff {cutoff} -qnorm`",
                f"{size / 1e6:.2f} MB",
                f"{peer_accuracy:.2%}",
                "",
                duration(peer_time),
                "",
            ]
        )
        for label, corpus in [("`--size`", None), ("`--size --corpus`", models.CHAPTERS_TRAIN)]:
            own_time, own_accuracy = harness.isolated(shrink, fts, size, corpus), accuracy(fts)
            timing = [duration(own_time), verdict(own_time <= peer_time / 5)]
            rows.append(
                [
                    label,
                    f"{fts.stat().st_size / 1e6:.2f} MB",
                    f"{own_accuracy:.2%}",
                    verdict(own_accuracy >= peer_accuracy),
                    *timing,
                ]
            )
    harness.print_table(["", "size", "accuracy", "at least fastText's", "build", "a fifth of its time"], rows)


if __name__ == "__main__":
    main()
