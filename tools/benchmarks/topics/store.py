"""A store in steady use: the cost of `store[name]` and of own words, forked workers, and a long run."""

import gc
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import ftstore
from tools.benchmarks import internals, models, queries
from tools.benchmarks.cache import built
from tools.benchmarks.processes import isolated, memory
from tools.benchmarks.scale import KB, MB, file_size, pick
from tools.benchmarks.table import Table, at_most, duration, number, size
from tools.benchmarks.timing import best, looping, timed, wall

WORKERS = pick(8, toy=2)
SWAPS, SETTLING_SWAPS, LOOKUPS_A_SWAP = pick(1000, toy=6), pick(100, toy=2), pick(100_000, toy=200)
NOISE = 250 * KB  # a leak of one byte in 100 lookups, or of 300 bytes a swap, exceeds it


class Resources(NamedTuple):
    private: int
    descriptors: int
    mappings: int


def run(table: Table) -> None:
    with models.scratch() as folder, ftstore.Store(folder / "store") as store:
        store.add("en", built(models.ENGLISH, size=file_size(28)))
        report_costs(table, store)
        report_workers(table, store)
        report_long_run(table, folder / "swaps")


def report_costs(table: Table, store: ftstore.Store) -> None:
    names = ["en"] * pick(100_000, toy=100)
    table.figure("`store[name]`", best(looping(store.__getitem__, names), items=len(names)), duration)
    for count in pick((1000, 10_000, 100_000), toy=(100,)):
        vectors = np.random.default_rng(0).standard_normal((count, store["en"].dim), np.float32)
        pairs = ((f"own{at}", vector) for at, vector in enumerate(vectors))
        store.add("own", store["en"], own_words="drop")
        seconds = timed(partial(store.set_words, "own", pairs), wall)
        table.figure(f"`set_words`, each of {count:,}", seconds / count, duration)


def report_workers(table: Table, store: ftstore.Store) -> None:
    text = " ".join(queries.sentences(pick(20_000, toy=50)))
    control, grown = (isolated(forked_workers, store.folder, text, query) for query in (False, True))
    what = f"private memory that the model adds to each of {WORKERS} forked workers"
    table.figure(
        what, max(grown) - min(control), size, at_most(2 * MB), {"the same loop alone": min(control)}
    )


def unshared_memory() -> int:
    """Unlike RssAnon, this leaves out the pages that a forked child still shares."""
    return memory("Private_Dirty", page="smaps_rollup")


def forked_workers(folder: str, text: str, query: bool) -> list[int]:
    """How much each worker's private memory grows while it queries what its parent opened.

    Any Python code makes a child copy pages, so the control is the same loop with no model: it only
    fills arrays as large as the results, which are the caller's.
    """
    store, context = ftstore.Store(folder), multiprocessing.get_context("fork")
    dim = len(store["en"].embed("warm"))
    grown, done = context.RawArray("q", WORKERS), context.Barrier(WORKERS, timeout=120)

    def work(worker: int) -> None:
        before = unshared_memory()
        for start in range(0, len(text), 200):
            piece = text[start : start + 200]
            words = piece.split()
            if query:
                store["en"].embed(piece)
                store["en"][words]
            else:
                np.ones((len(words), dim), np.float32)
        if query:
            store["en"].most_similar("house", threads=1)
        grown[worker] = unshared_memory() - before
        done.wait()  # pages stay shared only while the others live

    workers = [context.Process(target=work, args=(at,)) for at in range(WORKERS)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    if any(worker.exitcode for worker in workers):
        raise RuntimeError("a forked worker failed")
    return list(grown)


def report_long_run(table: Table, folder: Path) -> None:
    small = built(models.CROWDED, size=pick(2 * MB, toy=file_size(7)))
    words = queries.running_text(LOOKUPS_A_SWAP)
    seen, early, late = isolated(long_run, folder, small, words)
    table.answers("swaps that the reader saw at once", seen, SWAPS)
    after = f"gained from swap {SETTLING_SWAPS} to {SWAPS:,}, in {SWAPS * len(words):,} lookups"
    table.figure(f"private memory {after}", late.private - early.private, size, at_most(NOISE))
    table.figure("descriptors gained", late.descriptors - early.descriptors, number, at_most(0))
    table.figure("mappings gained", late.mappings - early.mappings, number, at_most(0))


def swap(folder: Path, base: Path, number: int) -> str:
    path = folder.with_name("next.fts")
    internals.write_variant(ftstore.open(base), number, path)
    with ftstore.Store(folder) as store:
        store.add("swapped", path)
        store.gc()
    return ftstore.open(path).digest


def resources() -> Resources:
    mappings = Path("/proc/self/maps").read_text().count("\n")
    return Resources(memory(), len(os.listdir("/proc/self/fd")), mappings)


def long_run(folder: Path, base: Path, words: list[str]) -> tuple[int, Resources, Resources]:
    """Single lookups, ten for each `store[name]`, while another process swaps the model."""
    store, seen = ftstore.Store(folder), 0
    requests = [words[at : at + 10] for at in range(0, len(words), 10)]
    gc.disable()  # a server must not depend on the collector to unmap
    # Fill Python's bounded lists of freed objects first: filling slowly, they would pass for a leak.
    for _ in range(3 * SWAPS):
        ftstore.open(base)["house"]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as swapper:
        for count in range(1, SWAPS + 1):
            digest = swapper.submit(swap, folder, base, count).result()
            seen += store["swapped"].digest == digest
            for request in requests:
                model = store["swapped"]
                for word in request:
                    model[word]
            if count == SETTLING_SWAPS:
                early = resources()
        return seen, early, resources()
