"""A store in steady use: the cost of `store[name]` and of own words, forked workers, and long runs."""

import gc
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import models
import numpy as np
import queries
from bench_store_large import variant
from harness import duration, isolated, memory_mb, print_table, seconds_each, verdict

import ftstore
from ftstore.format import writer

WORKERS, TARGET_WORKER_MB = 8, 2
SWAPS, LOOKUPS = 1000, 100_000_000
SETTLING_SWAPS = 100
NOISE_MB = 0.25  # a leak of one byte in 100 lookups, or of 300 bytes a swap, exceeds it


def private_dirty_mb() -> float:
    """Unlike RssAnon, this leaves out the pages that a forked child still shares."""
    lines = Path("/proc/self/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("Private_Dirty:")) * 1024 / 1e6


def forked_workers(folder: str, text: str, query: bool) -> list[float]:
    """How much each worker's private memory grows while it queries what its parent opened.

    Any Python code makes a child copy pages, so the control is the same loop with no model: it only
    fills arrays as large as the results, which are the caller's.
    """
    store, context = ftstore.Store(folder), multiprocessing.get_context("fork")
    dim = len(store["en"].embed("warm"))
    results, done = context.SimpleQueue(), context.Barrier(WORKERS)

    def work() -> None:
        before = private_dirty_mb()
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
        grown = private_dirty_mb() - before
        done.wait()
        results.put(grown)

    workers = [context.Process(target=work) for _ in range(WORKERS)]
    for worker in workers:
        worker.start()
    grown = [results.get() for _ in workers]
    for worker in workers:
        worker.join()
    return grown


def swap(folder: str, base: Path, number: int) -> str:
    path = Path(folder).with_name("next.fts")
    digest = writer.write(variant(ftstore.open(base), number), path)
    with ftstore.Store(folder) as store:
        store.add("swapped", path)
        store.gc()
    return digest


def resources() -> tuple[float, int, int]:
    return memory_mb(), len(os.listdir("/proc/self/fd")), Path("/proc/self/maps").read_text().count("\n")


def long_run(folder: str, base: Path, words: list[str]) -> list[tuple[float, int, int]]:
    """Single lookups, ten for each `store[name]`, while another process swaps the model."""
    store, readings = ftstore.Store(folder), []
    requests = [words[at : at + 10] for at in range(0, LOOKUPS // SWAPS, 10)]
    if sum(map(len, requests)) * SWAPS != LOOKUPS:
        raise SystemExit("too few words")
    gc.disable()  # a server must not depend on the collector to unmap
    # Fill Python's bounded lists of freed objects first: filling slowly, they would pass for a leak.
    for _ in range(3000):
        ftstore.open(base)["house"]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as swapper:
        for number in range(1, SWAPS + 1):
            if swapper.submit(swap, folder, base, number).result() != store["swapped"].digest:
                raise SystemExit("a swap was not seen")
            for request in requests:
                model = store["swapped"]
                for word in request:
                    model[word]
            if number in (SETTLING_SWAPS, SWAPS):
                readings.append(resources())
    return readings


def costs(store: ftstore.Store) -> None:
    rows = [["`store[name]`", duration(seconds_each(store.__getitem__, ["en"] * 100_000))]]
    for count in (1000, 10_000, 100_000):
        vectors = np.random.default_rng(0).standard_normal((count, store["en"].dim), np.float32)
        store.add("own", store["en"], own_words="drop")
        start = time.perf_counter()
        store.set_words("own", zip(map("own{}".format, range(count)), vectors, strict=True))
        rows.append([f"`set_words`, each of {count:,}", duration((time.perf_counter() - start) / count)])
    print_table(["call", "time"], rows)


def report_workers(store: ftstore.Store) -> None:
    text = " ".join(queries.sentences(20_000))
    control, grown = (isolated(forked_workers, store.folder, text, query) for query in (False, True))
    more = max(grown) - min(control)
    sizes = (f"{size:.2f} MB" for size in (min(control), max(grown), more))
    print_table(
        ["forked workers", "least gained without the model", "most gained with it", "more", "target", ""],
        [[WORKERS, *sizes, f"under {TARGET_WORKER_MB} MB", verdict(more < TARGET_WORKER_MB)]],
    )


def main() -> None:
    with tempfile.TemporaryDirectory(dir=models.CACHE) as work, ftstore.Store(f"{work}/store") as store:
        store.add("en", models.built(models.ENGLISH, size="28MB"))
        costs(store)
        report_workers(store)

        small, words = models.built(models.CROWDED, size="2MB"), queries.running_text(LOOKUPS // SWAPS)
        early, late = isolated(long_run, f"{work}/swaps", small, words)
    rows = [
        [label, round(first, 2), round(last, 2), "no growth", verdict(last - first <= allowed)]
        for label, first, last, allowed in zip(
            ("private MB", "descriptors", "mappings"), early, late, (NOISE_MB, 0, 0), strict=True
        )
    ]
    ends = f"after {SWAPS:,} swaps and {LOOKUPS:,} lookups"
    print_table(["", f"after {SETTLING_SWAPS} swaps", ends, "target", ""], rows)


if __name__ == "__main__":
    main()
