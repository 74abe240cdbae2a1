"""A store of over 5 GB: 157 models open at once, and cold queries under a limit on data.

Its models are English at 28 MB with the rows rotated, so they differ but cost what a real one does.
"""

import random
import resource
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import ftstore
from tools.benchmarks import internals, models, queries
from tools.benchmarks.cache import built
from tools.benchmarks.processes import bytes_read, evict, isolated, memory
from tools.benchmarks.scale import GB, MB, file_size, pick
from tools.benchmarks.table import Table, at_most, duration, size
from tools.benchmarks.timing import Stopwatch, timed, typical, wall

LANGUAGES, STORE_BYTES = pick(157, toy=4), pick(5 * GB, toy=0)
DATA_LIMIT = 128 * MB
OPEN_NOISE = 1.5  # the ratio of open times that counts as no growth
QUERIES_EACH = 10  # of each kind but searches, for each model
CALLS: dict[str, Callable[[ftstore.Model, str], Any]] = {
    "stored word": lambda model, word: model[word],
    "unseen word": lambda model, word: model[word],
    "sentence": lambda model, text: model.embed(text),
    "search": lambda model, word: [cosine for _, cosine in model.most_similar(word, threads=1)],
}


class Query(NamedTuple):
    model: str
    kind: str
    text: str
    answer: Any


def run(table: Table) -> None:
    with models.scratch() as folder, ftstore.Store(folder / "all") as store:
        asked = fill(store, folder / "next.fts")
        with ftstore.Store(folder / "single") as single:
            single.add("000", store.files("000")[0])
        report_cold(table, store, asked)
        report_open(table, store, single, asked)


def fill(store: ftstore.Store, draft: Path) -> list[Query]:
    base, rng = ftstore.open(built(models.ENGLISH, size=file_size(28))), random.Random(0)
    stored, count = list(base), pick(5000, toy=50)
    pools = dict(zip(CALLS, (stored, queries.unseen(count), queries.sentences(count), stored), strict=True))
    asked = []
    while len(store) < LANGUAGES or sum(entry.size for entry in store.entries()) < STORE_BYTES:
        name = f"{len(store):03}"
        oracle = internals.write_variant(base, len(store), draft)
        store.add(name, draft)
        for kind, pool in pools.items():
            for text in rng.sample(pool, 1 if kind == "search" else QUERIES_EACH):
                asked.append(Query(name, kind, text, CALLS[kind](oracle, text)))
    rng.shuffle(asked)
    # Searches go last: they read whole tables, which would warm the other queries' pages.
    return sorted(asked, key=lambda query: query.kind == "search")


def report_cold(table: Table, store: ftstore.Store, asked: list[Query]) -> None:
    """The files are evicted once, and the page cache is not capped. Times include opening each model."""
    for name in store:
        evict(Path(store.files(name)[0]))
    times, right, data, read = isolated(serve_cold, store.folder, asked)
    table.figure(f"{len(store)} models", sum(entry.size for entry in store.entries()), size)
    table.answers(f"right answers under an RLIMIT_DATA of {size(DATA_LIMIT)}", right, len(asked))
    table.figure("of that limit, in use at the end", data, size)
    table.figure("read from the disk", read, size)
    for kind, seconds in times.items():
        table.figure(f"a cold {kind}: median", statistics.median(seconds), duration)
        table.figure(f"a cold {kind}: 99th percentile", np.percentile(seconds, 99), duration)


def serve_cold(folder: str, asked: list[Query]) -> tuple[dict[str, list[float]], int, int, int]:
    resource.setrlimit(resource.RLIMIT_DATA, (DATA_LIMIT, DATA_LIMIT))
    store, right = ftstore.Store(folder), 0
    times: dict[str, list[float]] = {kind: [] for kind in CALLS}
    for query in asked:
        with Stopwatch(wall) as watch:
            answer = CALLS[query.kind](store[query.model], query.text)
        times[query.kind].append(watch.seconds)
        right += np.allclose(answer, query.answer, rtol=0, atol=1e-6)
    return times, right, memory("VmData"), bytes_read()


def report_open(table: Table, store: ftstore.Store, single: ftstore.Store, asked: list[Query]) -> None:
    distinct, private, seconds = isolated(open_all, store.folder, asked)
    table.answers("open models that are distinct", distinct, LANGUAGES)
    table.figure("their private memory, after each was queried", private, size, at_most(16 * MB))
    first, last = statistics.median(seconds[:20]), statistics.median(seconds[-20:])
    table.figure(
        "opening one of the last 20", last, duration, at_most(OPEN_NOISE * first), {"the first": first}
    )
    one, many = isolated(first_vector_seconds, [single.folder, store.folder])
    what = "opening the store, to its first vector"
    table.figure(what, many, duration, at_most(OPEN_NOISE * one), {"with one model": one})


def open_all(folder: str, asked: list[Query]) -> tuple[int, int, list[float]]:
    before = memory()
    store = ftstore.Store(folder)
    names = list(store)[:LANGUAGES]
    seconds = [timed(partial(store.__getitem__, name), wall) for name in names]
    for query in asked:
        if query.model in names:
            CALLS[query.kind](store[query.model], query.text)
    return len({store[name].digest for name in names}), memory() - before, seconds


def first_vector_seconds(folders: list[str]) -> list[float]:
    def first_vector(folder: str) -> None:
        with ftstore.Store(folder) as store:
            store["000"]["house"]

    return [typical(partial(first_vector, folder), 200) for folder in folders]
