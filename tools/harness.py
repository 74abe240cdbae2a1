"""What the benchmarks share: separate processes, timing, memory, and tables."""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

R = TypeVar("R")


def isolated(function: Callable[..., R], *arguments: Any, threads: int = 1) -> R:
    """Run a module-level function in a fresh process whose BLAS and OpenMP have `threads` threads."""
    os.environ.update(OPENBLAS_NUM_THREADS=str(threads), OMP_NUM_THREADS=str(threads))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def best_seconds(function: Callable[[], object], repeats: int = 5, budget: float = 2.0) -> float:
    """The fastest of up to `repeats` runs; stops repeating once `budget` seconds are spent."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def seconds_each(function: Callable[[Any], object], items: Sequence[Any], repeats: int = 5) -> float:
    def loop() -> None:
        for item in items:
            function(item)

    return best_seconds(loop, repeats) / len(items)


def memory_mb(field: str = "RssAnon", pid: int | str = "self") -> float:
    """RssAnon is private memory; RssFile is mapped pages, which the system can drop at any time."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field + ":")) * 1024 / 1e6


@contextmanager
def peak_private_mb() -> Iterator[list[float]]:
    """Yields a list whose one element is the highest RssAnon seen, sampled every 10 ms."""
    peak, done = [memory_mb()], threading.Event()

    def watch() -> None:
        while not done.wait(0.01):
            peak[0] = max(peak[0], memory_mb())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()


def evict(path: str | Path) -> None:
    """Drop a file's pages from the page cache, except those that a process has mapped in."""
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def duration(seconds: float) -> str:
    unit, scale = next((u, s) for u, s in [("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 0)] if seconds >= s)
    return f"{seconds / (scale or 1e-9):.3g} {unit}"


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def print_table(heading: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """In Markdown, ready for docs/benchmarks.md."""
    for row in [heading, ["---"] * len(heading), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
