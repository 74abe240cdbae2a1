"""Fresh processes, commands, and the memory that they take. Sizes are in bytes.

`keep_to_cores`, `evict` and `bytes_read` need Linux. The rest also runs on macOS.
"""

import ctypes
import multiprocessing
import os
import struct
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import ftstore

R = TypeVar("R")
Command = Sequence[object]

FTSTORE = [sys.executable, "-m", "ftstore"]
_SAMPLE_SECONDS = 0.01
_THREAD_LIMITS = ("OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS", "RAYON_NUM_THREADS")
# macOS's `rusage_info_v0`, of which only `ri_phys_footprint` is read.
_MAC_USAGE, _MAC_USAGE_VERSION = struct.Struct("=72xQ16x"), 0


def isolated(function: Callable[..., R], *arguments: Any, threads: int = 1) -> R:
    """Run a module-level function in a fresh process, whose BLAS, OpenMP and Rayon have so many threads."""
    limits = dict.fromkeys(_THREAD_LIMITS, str(threads))
    os.environ.update(limits)
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _silence_coverage) as pool:
            return pool.submit(function, *arguments).result()
    finally:
        os.environ.update(dict.fromkeys(limits, "1"))  # for the commands that the caller runs next


def _silence_coverage() -> None:
    """Topics give models texts in other languages on purpose."""
    warnings.simplefilter("ignore", ftstore.CoverageWarning)


def keep_to_cores(count: int) -> None:
    """ftstore starts a thread for each core that it may use. Children inherit the limit."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-count:])


def run_command(command: Command, stdin: Path | str = os.devnull, *, watch: bool = False) -> int:
    """Discards the output. With `watch`, returns the command's peak of private memory."""
    line = list(map(str, command))
    with open(stdin, "rb") as source:
        process = subprocess.Popen(line, stdin=source, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    peak = []
    if watch:
        with private_memory_samples(process.pid) as peak:
            _, complaint = process.communicate()
    else:
        _, complaint = process.communicate()
    if process.returncode:
        raise RuntimeError(f"{' '.join(line)} failed:\n{complaint.decode(errors='replace')}")
    return max(peak, default=0)


def memory(field: str = "RssAnon", pid: int | str = "self", page: str = "status") -> int:
    """RssAnon is private memory. RssFile is mapped pages, which the system can drop at any time.

    macOS has only private memory.
    """
    if sys.platform == "darwin" and field == "RssAnon":
        return _mac_footprint(os.getpid() if pid == "self" else int(pid))
    for line in Path(f"/proc/{pid}/{page}").read_text().splitlines():
        if line.startswith(f"{field}:"):
            return int(line.split()[1]) * 1024
    raise ProcessLookupError(f"process {pid} shows no {field}")


def _mac_footprint(pid: int) -> int:
    """What Activity Monitor calls memory. Unlike the resident size, it leaves out a mapped file's pages."""
    usage = ctypes.create_string_buffer(_MAC_USAGE.size)
    if ctypes.CDLL(None).proc_pid_rusage(pid, _MAC_USAGE_VERSION, usage):
        raise ProcessLookupError(f"process {pid} shows no footprint")
    return _MAC_USAGE.unpack(usage.raw)[0]


@contextmanager
def private_memory_samples(pid: int | str = "self") -> Iterator[list[int]]:
    """Yields a growing list, whose largest is the peak."""

    def sample() -> int:
        try:
            return memory(pid=pid)
        except (ProcessLookupError, FileNotFoundError):  # it has just ended
            return 0

    with repeating(sample, _SAMPLE_SECONDS) as samples:
        yield samples


@contextmanager
def repeating(action: Callable[[], R], seconds: float) -> Iterator[list[R]]:
    """Call `action` at once and then in the background, and yield the growing list of its results."""
    done, results = threading.Event(), [action()]

    def loop() -> None:
        while not done.wait(seconds):
            results.append(action())

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(loop)
        try:
            yield results
        finally:
            done.set()
        future.result()


def evict(path: Path) -> None:
    """Drop a file's pages from the page cache, except those that a process has mapped in."""
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def bytes_read() -> int:
    """From the disk, by this process."""
    return int(Path("/proc/self/io").read_text().split("read_bytes:")[1].split()[0])
