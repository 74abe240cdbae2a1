"""Classifiers beside the fasttext module: speed, start-up, memory, agreement, and accuracy for the size."""

import statistics
import time
from collections import Counter
from pathlib import Path

import handbook
import harness
import models
from harness import duration, verdict


def speeds(path: Path, sets: dict[str, list[str]]) -> dict[str, float]:
    if path.suffix == ".fts":
        import ftstore

        model = ftstore.open(path)
        options = {"threads": 1}
    else:
        import fasttext

        model, options = fasttext.load_model(str(path)), {}
    times = {}
    for name, texts in sets.items():
        times[f"{name}, one at a time"] = harness.seconds_each(model.predict, texts)
        times[f"{name}, in a batch"] = harness.best_seconds(
            lambda t=texts: model.predict(t, **options)
        ) / len(texts)
    return times


def footprint(path: Path, texts: list[str]) -> tuple[float, float, float]:
    import ftstore

    private, mapped = harness.memory_mb(), harness.memory_mb("RssFile")
    with ftstore.open(path) as model:
        for text in texts:
            model.predict(text)
        private, mapped = harness.memory_mb() - private, harness.memory_mb("RssFile") - mapped
    opening = statistics.median(
        harness.best_seconds(lambda: ftstore.open(path).predict(texts[0]), 1) for _ in range(99)
    )
    return opening, private, mapped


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
    paragraphs = list(handbook.paragraphs())
    labelled = [line.split(" ", 1) for line in models.CHAPTERS_TEST.read_text("utf-8").split("\n") if line]
    truth, held_out = [label for label, _ in labelled], [text for _, text in labelled]
    tokens = " ".join(paragraph.text for paragraph in paragraphs).split()
    sets = {
        "short lines": [" ".join(text.split()[:12])[:80] for text in held_out[:5000]],
        "500 words": [" ".join(tokens[start : start + 500]) for start in range(0, len(tokens) - 500, 5000)],
    }
    rows, others = [], []
    for name, source in [("lid.176.ftz", models.LANGUAGE_ID), ("dense", models.CHAPTERS)]:
        path = models.built(source)
        peer, own = (harness.isolated(speeds, p, sets) for p in (source, path))
        for job in peer:
            ratio = peer[job] / own[job]
            rows.append(
                [
                    f"{name}: {job}",
                    duration(peer[job]),
                    duration(own[job]),
                    f"{ratio:.1f}×",
                    "2×",
                    verdict(ratio >= 2),
                ]
            )
        opening, private, mapped = harness.isolated(footprint, path, held_out)
        texts = held_out if source == models.CHAPTERS else [paragraph.text for paragraph in paragraphs]
        same = share_equal(*(harness.isolated(top_labels, p, texts) for p in (source, path)))
        scope = (
            "held-out"
            if source == models.CHAPTERS
            else f"{len(Counter(p.language for p in paragraphs))}-language"
        )
        others += [
            [
                f"{name}: file",
                f"{path.stat().st_size / 1e6:.2f} MB from {source.stat().st_size / 1e6:.2f} MB",
                "",
                "",
            ],
            [
                f"{name}: same top label, {len(texts):,} {scope} texts",
                f"{same:.3%}",
                "99.9%",
                verdict(same >= 0.999),
            ],
            [f"{name}: open and first prediction", duration(opening), "under 2 ms", verdict(opening < 2e-3)],
            [
                f"{name}: RssAnon (RssFile)",
                f"{private:.2f} MB ({mapped:.1f} MB)",
                "under 1 MB",
                verdict(private < 1),
            ],
        ]
    harness.print_table(["predict", "fasttext", "ftstore", "ratio", "target", ""], rows)
    harness.print_table(["default build", "measured", "target", ""], others)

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
