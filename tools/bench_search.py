"""Nearest neighbours beside the strongest peer of each job. Recall is always against the float32 original.

Needs `rabitqlib`, `faiss-cpu` and `usearch`. Their indexes are built once, into the models' folder.
Name a peer in SKIP to leave it out. With FTSTORE_KERNELS=avx2 it measures what most laptops get.
"""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import contenders
import harness
import models
import numpy as np
from harness import duration, verdict

import ftstore
from ftstore.kernels import levels

SOURCES = {"English": models.ENGLISH, "German": models.GERMAN}
# Files of other shapes, which have no targets: shared rows, another tool's codes, tokens, and a set size.
OTHERS = {
    "English web": (models.CACHE / "en_core_web_lg", {}),
    "Russian": (models.RUSSIAN, {}),
    "WordLlama": (models.CACHE / "m2v-bpe", {}),
    "English, 28 MB": (models.ENGLISH, {"size": "28MB", "min_words": "all"}),
}
RECALLS = (0.95, 0.98)
TARGETS = {
    "exact": 6,
    "exact, two threads": 4,
    "1,000 exact in one call": 2,
    "every word's score": 1,
    "cosmul": 1,
}
Found = Sequence[Sequence[int]]


def unit_rows(source: Path) -> np.ndarray:
    path = models.CACHE / f"{source.stem}.units.npy"
    if not path.exists():
        np.save(path, contenders.load_gensim_vectors(source).get_normed_vectors())
    return np.load(path, mmap_mode="r")


def queries_and_truth(source: Path) -> tuple[list[int], list[set[int]]]:
    """Alternately a word drawn by use (log-uniform in rank) and one drawn evenly."""
    path, rows, rng = (
        models.CACHE / f"{source.stem}.neighbours.npy",
        unit_rows(source),
        np.random.default_rng(7),
    )
    ranks = (
        np.stack([len(rows) ** rng.random(500) - 1, rng.integers(len(rows), size=500)], axis=1)
        .ravel()
        .astype(int)
    )
    if not path.exists():
        np.save(
            path,
            np.vstack([np.argpartition(-rows[part] @ rows.T, 11)[:, :11] for part in np.split(ranks, 10)]),
        )
    return ranks.tolist(), [
        set(found) - {own} for found, own in zip(np.load(path).tolist(), ranks, strict=True)
    ]


def at_recalls(
    search: Callable[[Any], Any], efforts: Sequence[Any], source: Path, number: Callable[[Any], int] = int
) -> dict[float, float]:
    """The time of a query at each recall, between the two efforts that lie around it.

    `number` turns what a search returns for a neighbour into its row's number, and is not timed.
    """
    ranks, truth = queries_and_truth(source)
    points = []
    for effort in efforts:
        found = search(effort)
        recall = np.mean(
            [
                len(set(map(number, some)) & right) / len(right)
                for some, right in zip(found, truth, strict=True)
            ]
        )
        points.append((recall, harness.best_seconds(lambda effort=effort: search(effort), 3, 1) / len(ranks)))
        if recall >= RECALLS[-1]:
            break
    return {
        recall: np.interp(recall, *zip(*points, strict=True)) for recall in RECALLS if recall <= points[-1][0]
    }


def rabitq(source: Path) -> tuple[int, dict[float, float]]:
    from rabitqlib import IvfIndex

    path, rows = models.CACHE / f"{source.stem}.rabitq", unit_rows(source)
    if not path.exists():
        index = IvfIndex(rows.shape[1], int(2 * len(rows) ** 0.5), nbits=8, seed=0)
        index.train(np.array(rows[:: len(rows) // 60_000]))
        index.add(np.array(rows))
        index.save(path)
    index, asked = IvfIndex.load(path), np.array(rows[queries_and_truth(source)[0]])[:, None]
    efforts = [int(8 * 1.5**step) for step in range(12)]
    return path.stat().st_size, at_recalls(
        lambda n: [index.search(q, 11, n, num_threads=1)[0][0] for q in asked], efforts, source
    )


def faiss_fast_scan(source: Path) -> tuple[int, dict[float, float]]:
    import faiss

    path, rows = models.CACHE / f"{source.stem}.faiss", unit_rows(source)
    if not path.exists():
        index = faiss.index_factory(rows.shape[1], f"IVF{int(2 * len(rows) ** 0.5)},PQ100x4fs,Refine(SQ8)")
        index.train(np.array(rows[:: len(rows) // 60_000]))
        index.add(np.array(rows))
        faiss.write_index(index, str(path))
    index, asked = faiss.read_index(str(path)), np.array(rows[queries_and_truth(source)[0]])[:, None]

    def search(probes: int) -> Found:
        faiss.extract_index_ivf(index).nprobe, index.k_factor = probes, 2 * probes**0.5
        return [index.search(query, 11)[1][0] for query in asked]

    return path.stat().st_size, at_recalls(search, [int(16 * 1.5**step) for step in range(10)], source)


def usearch_graph(source: Path) -> tuple[int, dict[float, float]]:
    from usearch.index import Index

    path, rows = models.CACHE / f"{source.stem}.usearch", unit_rows(source)
    if not path.exists():
        index = Index(ndim=rows.shape[1], metric="cos", dtype="i8")
        index.add(np.arange(len(rows)), np.array(rows))
        index.save(path)
    index, asked = Index.restore(path), np.array(rows[queries_and_truth(source)[0]])

    def search(expansion: int) -> Found:
        index.expansion_search = expansion
        return [index.search(query, 11, threads=1).keys for query in asked]

    return path.stat().st_size, at_recalls(search, [24, 40, 64, 128, 256, 512], source)


def cells(source: Path) -> tuple[int, dict[float, float]]:
    """The peers hold no words and no n-grams, so neither is counted here."""
    model = ftstore.open(models.built(source, codec="int8", index=True, max_ngrams=0))
    words, info = list(model), model.info()
    asked, index = [words[rank] for rank in queries_and_truth(source)[0]], {w: i for i, w in enumerate(words)}
    size = info["search_index"]["size"] + sum(t["rows"] * (t["row_bytes"] + 2) for t in info["word_tiers"])

    def search(recall: float) -> list[Any]:
        return [model.most_similar(each, approximate=recall) for each in asked]

    return size, at_recalls(
        search, [0.9, 0.93, 0.95, 0.97, 0.98, 0.987, 0.993], source, lambda pair: index[pair[0]]
    )


def exact_jobs(model: Any, words: list[str], **options: Any) -> dict[str, float]:
    jobs = {
        "exact": lambda word: model.most_similar(word, **options),
        "every word's score": lambda word: model.most_similar(word, topn=None, **options),
        "cosmul": lambda word: model.most_similar_cosmul([word, words[-1]], [words[-2]]),
    }
    return {
        job: harness.seconds_each(run, words[: 30 if job == "exact" else 6], 3) for job, run in jobs.items()
    }


def gensim_mapped(source: Path, words: list[str]) -> dict[str, float]:
    model = contenders.load_gensim_vectors(source)
    model.fill_norms()
    return exact_jobs(model, words)


def faiss_flat(source: Path) -> float:
    import faiss

    rows = unit_rows(source)
    index, asked = faiss.IndexFlatIP(rows.shape[1]), np.array(rows[queries_and_truth(source)[0]])
    index.add(np.array(rows))
    return harness.best_seconds(lambda: index.search(asked, 11), 2)


def ours(path: Path, words: list[str], threads: int) -> dict[str, float]:
    model, before = ftstore.open(path), harness.memory_mb()
    with harness.peak_private_mb() as peak:
        for word in words[:20]:
            model.most_similar(word, threads=threads), model.most_similar(word, approximate=True)
    return exact_jobs(ftstore.gensim.KeyedVectors(model), words, threads=threads) | {
        "private": peak[0] - before,
        "sketches": harness.seconds_each(
            lambda word: model.most_similar(word, approximate=True), words[:200], 2
        ),
        "1,000 exact in one call": harness.best_seconds(
            lambda: model.most_similar_batch(words, threads=threads), 2
        ),
    }


def beside_its_own_vectors(path: Path) -> list[str]:
    """gensim gets the file's decoded vectors, in memory."""
    model = ftstore.open(path)
    peer, cells = model.to_gensim(), []
    peer.fill_norms()
    asked = model[peer.index_to_key[7 :: len(model) // 20]]
    for topn in (10, None):
        with np.errstate(invalid="ignore"):  # gensim divides by the length of a zero row
            theirs = harness.seconds_each(partial(peer.most_similar, topn=topn), list(asked), 3)
        own = harness.seconds_each(partial(model.most_similar, topn=topn, threads=1), list(asked), 3)
        cells += [duration(theirs), f"{duration(own)}, {theirs / own:.1f}×"]
    return cells


def row(job: str, peer: str, theirs: float, own: float, target: float) -> list[str]:
    return [
        job,
        peer,
        duration(theirs),
        duration(own),
        f"{theirs / own:.1f}×",
        f"{target}×",
        verdict(theirs / own >= target),
    ]


def main() -> None:
    # Left to itself, the OpenBLAS inside faiss may not know the CPU, and then runs at a quarter of its speed.
    if kind := {"avx512": "SkylakeX", "avx2": "Haswell"}.get(levels.available()[0]):
        os.environ["OPENBLAS_CORETYPE"] = kind
    rows, notes = [], []
    peers = {"rabitqlib": rabitq, "faiss": faiss_fast_scan, "usearch": usearch_graph}
    for name, source in SOURCES.items():
        path = models.built(source)
        stored = list(ftstore.open(path))
        words = [stored[rank] for rank in queries_and_truth(source)[0]]
        theirs, own = harness.isolated(gensim_mapped, source, words), harness.isolated(ours, path, words, 1)
        theirs["1,000 exact in one call"] = harness.isolated(faiss_flat, source)
        theirs["exact, two threads"] = harness.isolated(gensim_mapped, source, words, threads=2)["exact"]
        own["exact, two threads"] = harness.isolated(ours, path, words, 2, threads=2)["exact"]
        for job, target in TARGETS.items():
            peer = "faiss's flat index" if "1,000" in job else 'gensim, `mmap="r"`'
            rows.append(row(f"{name}: {job}", peer, theirs[job], own[job], target))
        results = {
            peer: harness.isolated(run, source)
            for peer, run in peers.items()
            if peer not in os.environ.get("SKIP", "")
        }
        size, times = harness.isolated(cells, source)
        for recall in RECALLS:
            seconds, peer = min((each.get(recall, np.inf), peer) for peer, (_, each) in results.items())
            rows.append(
                row(f"{name}: approximate, recall {recall}", peer, seconds, times.get(recall, np.inf), 2)
            )
        for peer, (size, times) in (results | {"ftstore": (size, times)}).items():  # noqa: B020
            notes.append(
                [
                    name,
                    peer,
                    f"{size / 1e6:.0f} MB",
                    *(duration(times[r]) if r in times else "not reached" for r in RECALLS),
                ]
            )
        print(f"{name}, default file: {duration(own['sketches'])} by sketches; {own['private']:.1f} MB\n")
    harness.print_table(["job", "peer", "its time", "ftstore", "ratio", "target", ""], rows)
    harness.print_table(
        ["approximate search", "library", "rows and index", *(f"at {r}" for r in RECALLS)], notes
    )
    others = [
        [name, *harness.isolated(beside_its_own_vectors, models.built(source, **options))]
        for name, (source, options) in OTHERS.items()
    ]
    harness.print_table(["file", "exact: gensim", "ftstore", "every score: gensim", "ftstore"], others)


if __name__ == "__main__":
    main()
