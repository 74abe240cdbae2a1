"""A store of over 5 GB: 157 models open at once, and cold queries under a limit on data.

Its models are English at 28 MB with the rows shuffled, so they differ but cost what a real one does.
"""

import os
import random
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import models
import numpy as np
import queries
from harness import duration, evict, isolated, memory_mb, print_table, verdict

import ftstore
from ftstore.format import writer
from ftstore.format.contents import Contents, Table
from ftstore.model import inner

LANGUAGES, TARGET_MB = 157, 16
STORE_BYTES, DATA_LIMIT = 5 * 10**9, 128 * 10**6
OPEN_NOISE = 1.5  # the ratio of open times that counts as no growth
QUERIES_EACH = 10  # of each kind, for each model
CALLS: dict[str, Callable[[ftstore.Model, str], Any]] = {
    "known word": lambda model, word: model[word],
    "unseen word": lambda model, word: model[word],
    "sentence": lambda model, text: model.embed(text),
    "most_similar": lambda model, word: [cosine for _, cosine in model.most_similar(word, threads=1)],
}
Query = tuple[str, str, str, Any]  # a model's name, a kind of call, its argument, and the right answer


def variant(model: ftstore.Model, number: int) -> Contents:
    """The model with the rows of each tier rotated by `number`."""

    def rotated(table: Table) -> Table:
        tiers = (t._replace(order=np.roll(np.arange(t.rows), number), bounds=None) for t in table.tiers)
        return table._replace(tiers=tuple(tiers))

    contents = inner(model).contents
    ngrams = contents.ngrams and contents.ngrams._replace(table=rotated(contents.ngrams.table))
    return contents._replace(words=rotated(contents.words), ngrams=ngrams, search_index=None)


def fill(store: ftstore.Store, single: ftstore.Store, work: Path) -> list[Query]:
    """Add the models, and answer the queries from the arrays that they were written from."""
    base, rng = ftstore.open(models.built(models.ENGLISH, size="28MB")), random.Random(0)
    known = list(base)
    pools = dict(zip(CALLS, (known, queries.unseen(5000), queries.sentences(5000), known), strict=True))
    asked: list[Query] = []
    while len(store) < LANGUAGES or sum(entry.size for entry in store.entries()) < STORE_BYTES:
        name, contents = f"{len(store):03}", variant(base, len(store))
        writer.write(contents, work / "next.fts")
        for target in (store,) if len(single) else (store, single):
            target.add(name, work / "next.fts")
        oracle = ftstore.Model.over(contents)
        for kind, pool in pools.items():
            for text in rng.sample(pool, 1 if kind == "most_similar" else QUERIES_EACH):
                asked.append((name, kind, text, CALLS[kind](oracle, text)))
    rng.shuffle(asked)
    # Searches go last: they read whole tables, which would warm the other queries' pages.
    return sorted(asked, key=lambda query: query[1] == "most_similar")


def open_all(folder: str, asked: list[Query]) -> tuple[int, float, list[float]]:
    before, seconds = memory_mb(), []
    store = ftstore.Store(folder)
    names = list(store)[:LANGUAGES]
    for name in names:
        start = time.perf_counter()
        store[name]
        seconds.append(time.perf_counter() - start)
    for name, kind, text, _ in asked:
        if name in names:
            CALLS[kind](store[name], text)
    return len({store[name].digest for name in names}), memory_mb() - before, seconds


def first_vector_seconds(folders: list[str]) -> list[float]:
    times: dict[str, list[float]] = {folder: [] for folder in folders}
    for folder in folders * 200:
        start = time.perf_counter()
        with ftstore.Store(folder) as store:
            store["000"]["house"]
        times[folder].append(time.perf_counter() - start)
    return list(map(statistics.median, times.values()))


def serve_cold(folder: str, asked: list[Query]) -> tuple[dict[str, list[tuple[float, bool]]], float, float]:
    resource.setrlimit(resource.RLIMIT_DATA, (DATA_LIMIT, DATA_LIMIT))
    store = ftstore.Store(folder)
    results: dict[str, list[tuple[float, bool]]] = {kind: [] for kind in CALLS}
    for name, kind, text, expected in asked:
        start = time.perf_counter()
        answer = CALLS[kind](store[name], text)
        results[kind].append((time.perf_counter() - start, np.allclose(answer, expected, 0, 1e-6)))
    return results, memory_mb("VmData"), resource.getrusage(resource.RUSAGE_SELF).ru_inblock * 512 / 1e6


def report_cold(store: ftstore.Store, asked: list[Query]) -> None:
    for path in Path(store.folder).glob("*.fts"):
        evict(path)
    results, data_mb, read_mb = isolated(serve_cold, store.folder, asked)
    size = sum(entry.size for entry in store.entries())
    print(
        f"{len(store)} models, {size / 1e9:.2f} GB, evicted once before the first query. RLIMIT_DATA was "
        f"{DATA_LIMIT // 10**6} MB, of which {data_mb:.0f} MB was in use at the end; {read_mb:,.0f} MB "
        "was read from disk. The page cache was not capped. Times include opening each model.\n"
    )
    rows = []
    for kind, outcomes in results.items():
        right = sum(correct for _, correct in outcomes)
        times = map(duration, np.percentile([seconds for seconds, _ in outcomes], [50, 99]))
        rows.append([kind, *times, f"{right:,} of {len(outcomes):,}", verdict(right == len(outcomes))])
    print_table(["cold query", "median", "99th percentile", "right answers", ""], rows)


def report_open(store: ftstore.Store, single: ftstore.Store, asked: list[Query]) -> None:
    distinct, private_mb, seconds = isolated(open_all, store.folder, asked)
    rows = [
        [
            f"private memory of {distinct} distinct models, each queried",
            f"{private_mb:.1f} MB",
            f"under {TARGET_MB} MB",
            verdict(distinct == LANGUAGES and private_mb < TARGET_MB),
        ]
    ]
    ends = statistics.median(seconds[:20]), statistics.median(seconds[-20:])
    firsts = isolated(first_vector_seconds, [single.folder, store.folder])
    for label, (few, many) in [
        ("opening a model: the first 20, the last 20", ends),
        (f"opening the store, to its first vector: 1 model, {len(store)} models", firsts),
    ]:
        measured = f"{duration(few)}, {duration(many)} ({many / few:.2f}×)"
        rows.append([label, measured, "no growth", verdict(many < OPEN_NOISE * few)])
    print_table(["", "measured", "target", ""], rows)


def main() -> None:
    with tempfile.TemporaryDirectory(dir=models.CACHE) as work:
        store, single = (ftstore.Store(os.path.join(work, name)) for name in ("store", "single"))
        asked = fill(store, single, Path(work))
        report_cold(store, asked)
        report_open(store, single, asked)


if __name__ == "__main__":
    main()
