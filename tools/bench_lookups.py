"""Word and sentence vectors on English beside gensim and fasttext: speed, start-up, memory and disk reads."""

import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import contenders
import harness
import models
import queries
from harness import duration, verdict

FILES = {"default": {}, "14 MB": {"size": "14MB"}, "7 MB": {"size": "7MB"}}
TURNS = 4
TARGETS = {
    "known word": ("gensim", 2.5),
    "running text": ("gensim", 2.5),
    "unseen word": ("fasttext", 3),
    "1,000 words of running text": ("gensim", 2),
    "sentence": ("fasttext", 8),
    "sentence in a batch": ("fasttext", 12),
}


def indexing(model: Any, keys: list[Any]) -> float:
    def loop() -> None:
        for key in keys:
            model[key]

    return harness.best_seconds(loop, 5) / len(keys)


def speeds(
    library: str, path: Path, text: list[str], unseen: list[str], sentences: list[str]
) -> dict[str, float]:
    """Of running text, "known" is the tokens that this file stores; a sized file composes the others."""
    contender = contenders.load(library, path)
    model = contender.model
    known = [word for word in text if word in model] if library == "ftstore" else text
    batches = [text[start : start + 1000] for start in range(0, len(text) - 999, 1000)]
    return {
        "known word": indexing(model, known),
        "running text": indexing(model, text),
        "unseen word": harness.seconds_each(contender.word, unseen, 5),
        "1,000 words of running text": harness.seconds_each(contender.words, batches, 5),
        "sentence": harness.seconds_each(contender.sentence, sentences, 5),
        "sentence in a batch": harness.best_seconds(lambda: contender.sentences(sentences), 5)
        / len(sentences),
    }


def footprint(path: Path, words: list[str]) -> tuple[float, float, float]:
    import ftstore

    private, mapped = harness.memory_mb(), harness.memory_mb("RssFile")
    model = ftstore.open(path)
    for _ in range(1_000_000 // len(words)):
        for word in words:
            model[word]
    private, mapped = harness.memory_mb() - private, harness.memory_mb("RssFile") - mapped
    model.close()
    return (
        private,
        mapped,
        statistics.median(harness.best_seconds(lambda: ftstore.open(path)["king"], 1) for _ in range(99)),
    )


def gensim_from_disk(words: list[str]) -> tuple[float, float]:
    """Seconds to a first vector, and private MB, with its rows mapped. Its words still load whole."""
    from gensim.models import KeyedVectors  # noqa: F401 (not timed)

    before, start = harness.memory_mb(), time.perf_counter()
    model = contenders.load_gensim_vectors(models.ENGLISH)
    model[words[0]]
    return time.perf_counter() - start, harness.memory_mb() - before


def import_seconds() -> float:
    code = "import numpy, time; t = time.perf_counter(); import ftstore; print(time.perf_counter() - t)"
    return statistics.median(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(11))


def bytes_read() -> int:
    return int(Path("/proc/self/io").read_text().split("read_bytes:")[1].split()[0])


def cold_reads(path: Path, words: list[str]) -> tuple[float, float]:
    """Median bytes read by opening and a first lookup, and by one lookup once the codebooks are cached."""
    import ftstore

    first, later = [], []
    for word in words:
        for reads in (first, later):
            harness.evict(path)
            before = bytes_read()
            with ftstore.open(path) as model:
                if reads is later:
                    len(model)  # the first use of any kind fetches the codebooks, and nothing else
                    time.sleep(0.01)
                    before = bytes_read()
                model[word]
                time.sleep(0.005)
                reads.append(bytes_read() - before)
    return statistics.median(first), statistics.median(later)


def main() -> None:
    text, unseen, sentences = queries.known_text(50_000), queries.unseen(10_000), queries.sentences(5000)
    files = {name: models.built(models.ENGLISH, **options) for name, options in FILES.items()}
    contenders.load_gensim_vectors(models.ENGLISH)  # saved on first use
    runs = {peer: (peer, models.ENGLISH) for peer in ("gensim", "fasttext")}
    runs |= {name: ("ftstore", path) for name, path in files.items()}
    # They take turns, and each keeps its best times, since a shared machine's speed drifts.
    turns = [
        {name: harness.isolated(speeds, *run, text, unseen, sentences) for name, run in runs.items()}
        for _ in range(TURNS)
    ]
    times = {name: {job: min(turn[name][job] for turn in turns) for job in TARGETS} for name in runs}
    rows = []
    for job, (peer, target) in TARGETS.items():
        ratios = {name: times[peer][job] / times[name][job] for name in files}
        cells = [
            f"{duration(times[name][job])}, {ratio:.1f}×{'' if ratio >= target else ' MISSED'}"
            for name, ratio in ratios.items()
        ]
        rows.append(
            [
                job,
                duration(times["gensim"][job]),
                duration(times["fasttext"][job]),
                f"{target}× {peer}",
                *cells,
            ]
        )
    harness.print_table(["", "gensim", "fasttext", "target", *files], rows)

    path = files["default"]
    private, mapped, opening = harness.isolated(footprint, path, text[:40_000] + unseen)
    importing, their_opening, their_private = import_seconds(), *harness.isolated(gensim_from_disk, text)
    first, known = harness.isolated(cold_reads, path, queries.vocabulary(41))
    _, composed = harness.isolated(cold_reads, path, unseen[:41])
    harness.print_table(
        ["default file", "measured", "target", ""],
        [
            ["open and first vector, warm", duration(opening), "under 1 ms", verdict(opening < 1e-3)],
            [
                'the same for gensim with `mmap="r"`',
                f"{duration(their_opening)}, {their_private:.0f} MB",
                "",
                "",
            ],
            ["`import ftstore` after numpy", duration(importing), "under 15 ms", verdict(importing < 0.015)],
            ["RssAnon after a million lookups", f"{private:.2f} MB", "under 0.5 MB", verdict(private < 0.5)],
            ["RssFile after them", f"{mapped:.1f} MB", "", ""],
            ["disk read, cold known word", f"{known / 1e3:.0f} KB", "under 32 KB", verdict(known < 32e3)],
            [
                "disk read, cold unseen word",
                f"{composed / 1e3:.0f} KB",
                "under 256 KB",
                verdict(composed < 256e3),
            ],
            ["disk read, open and very first word", f"{first / 1e3:.0f} KB", "", ""],
        ],
    )


if __name__ == "__main__":
    main()
