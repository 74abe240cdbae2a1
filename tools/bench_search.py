"""Nearest neighbours, similarity and embedding matrices beside gensim in RAM, on one thread and on two."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bench_sources
import contenders
import harness
import models
import numpy as np
from harness import duration, verdict

import ftstore

CASES = {"English": (models.ENGLISH, "28MB"), "German": (models.GERMAN, "55MB")}
TARGETS = {"exact": 2, "approximate": 10, "1,000 exact in one call": 5, "similarity": 3}


def pick_queries(path: Path) -> list[str]:
    """Alternately a word drawn by use (log-uniform in rank) and one drawn evenly."""
    words, rng = list(ftstore.open(path)), np.random.default_rng(7)
    ranks = np.stack([len(words) ** rng.random(500) - 1, rng.integers(len(words), size=500)], axis=1)
    return [words[int(rank)] for rank in ranks.ravel()]


def pair_time(similarity: Callable[[str, str], Any], words: list[str]) -> float:
    return harness.seconds_each(
        lambda pair: similarity(*pair), list(zip(words, reversed(words), strict=True))
    )


def theirs(source: Path, words: list[str]) -> dict[str, float]:
    model = contenders.load_gensim(source)
    model.fill_norms()
    each = harness.seconds_each(model.most_similar, words[:100], 3)
    return dict.fromkeys(TARGETS, each) | {"similarity": pair_time(model.similarity, words)}


def ours(path: Path, words: list[str], threads: int) -> dict[str, float]:
    model = ftstore.open(path)
    before = harness.memory_mb()
    with harness.peak_private_mb() as peak:
        exact = [model.most_similar(word, threads=threads) for word in words]
        near = [model.most_similar(word, approximate=True) for word in words[:2]]
        private = peak[0] - before
    near = model.most_similar_batch(words, approximate=True)
    return {
        "private": private,
        "recall": np.mean([len(dict(a).keys() & dict(b).keys()) for a, b in zip(exact, near, strict=True)])
        / 10,
        "exact": harness.seconds_each(lambda word: model.most_similar(word, threads=threads), words[:100]),
        "approximate": harness.seconds_each(
            lambda w: model.most_similar(w, approximate=True, threads=threads), words[:100]
        ),
        "1,000 exact in one call": harness.best_seconds(
            lambda: model.most_similar_batch(words, threads=threads), 2
        )
        / len(words),
        "similarity": pair_time(model.similarity, words),
    }


def matrix_seconds(path: Path, words: list[str]) -> float:
    """From nothing but the imports to the matrix."""
    from gensim.models import KeyedVectors

    start = time.perf_counter()
    if path.suffix == ".fts":
        ftstore.open(path).embedding_matrix(words)
        return time.perf_counter() - start
    native = path.suffix == ".kv"
    model = KeyedVectors.load(str(path)) if native else KeyedVectors.load_word2vec_format(path, binary=True)
    matrix = np.zeros((len(words) + 1, model.vector_size), np.float32)
    for row, word in enumerate(words, 1):
        matrix[row] = model[word]
    return time.perf_counter() - start


def row(name: str, peer: float, own: float, target: float) -> list[str]:
    return [
        name,
        duration(peer),
        duration(own),
        f"{peer / own:.1f}×",
        f"{target}×",
        verdict(peer / own >= target),
    ]


def main() -> None:
    rows, notes = [], []
    contenders.gensim_german()
    for name, (source, size) in CASES.items():
        path = models.built(source, size=size, min_words="all")
        words = pick_queries(path)
        for threads in (1, 2):
            peer = harness.isolated(theirs, source, words, threads=threads)
            own = harness.isolated(ours, path, words, threads, threads=threads)
            jobs = list(TARGETS.items())[: 4 if threads == 1 else 3]
            rows += [
                row(f"{name}, {threads} thread(s): {job}", peer[job], own[job], target)
                for job, target in jobs
            ]
        notes.append(
            [
                f"{name}: recall@10 of approximate",
                f"{own['recall']:.3f}",
                "0.97",
                verdict(own["recall"] >= 0.97),
            ]
        )
        notes.append(
            [
                f"{name}: private memory of searching",
                f"{own['private']:.1f} MB",
                "under 5 MB",
                verdict(own["private"] < 5),
            ]
        )
    task = [word for word in ftstore.open(path) if word.split() == [word]][::9][:50_000]
    if not bench_sources.BINARY.exists():
        bench_sources.write_input(bench_sources.BINARY)
    own_time = min(harness.isolated(matrix_seconds, path, task) for _ in range(3))
    for kind, file in [
        ("word2vec binary", bench_sources.BINARY),
        ("gensim's own", contenders.gensim_german()),
    ]:
        peer_time = min(harness.isolated(matrix_seconds, file, task) for _ in range(3))
        rows.append(
            row(f"German: open and a 50,000-word matrix; gensim loads {kind}", peer_time, own_time, 50)
        )
    harness.print_table(["per query", "gensim", "ftstore", "ratio", "target", ""], rows)
    harness.print_table(["", "measured", "target", ""], notes)


if __name__ == "__main__":
    main()
