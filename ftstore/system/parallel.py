"""How many threads a call may use, and running its chunks on them."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

from ftstore.errors import OptionError

T = TypeVar("T")
R = TypeVar("R")

_BLOCK_VALUES = 300_000  # 1.2 MB as float32: small beside a model, and large beside the cost of a call

_blas_lock = threading.Lock()
_blas_users = 0
_blas_before: dict[str, tuple[Any, int]] = {}  # by file: a library's controller, and its own thread count


def thread_count(threads: int | None) -> int:
    """By default every core, within `OMP_NUM_THREADS` and a container's CPU quota."""
    if threads is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return min(cores, _ceiling(os.environ.get("OMP_NUM_THREADS", "")))
    if threads < 1:
        raise OptionError(f"threads must be at least 1, not {threads}")
    return threads


@cache
def _ceiling(omp_threads: str) -> int:
    # OpenMP takes a count for each level of nesting, and ignores a value that is not a count.
    outermost = omp_threads.partition(",")[0].strip()
    asked = int(outermost) if outermost.isdecimal() else 0
    return min([asked or sys.maxsize, *_cpu_quotas()])


def _cpu_quotas(membership: str = "/proc/self/cgroup", root: str = "/sys/fs/cgroup") -> Iterator[int]:
    """The cores, rounded up, that this process's control group and each group above it may use."""
    for line in _text(membership).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:  # version 2
            mount, files = root, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = f"{root}/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # A container may see its own group at the mount's top, under whatever name the host gives it.
        steps = group.rstrip("/").split("/")
        for depth in range(len(steps)):
            folder = mount + "/".join(steps[: depth + 1])
            numbers = " ".join(_text(f"{folder}/{file}") for file in files).split()
            if len(numbers) == 2 and numbers[0].isdecimal():  # no limit is "max" or -1
                yield -(-int(numbers[0]) // int(numbers[1]))


def _text(path: str) -> str:
    with suppress(OSError), open(path, "rb") as file:
        return os.fsdecode(file.read())
    return ""


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS at one thread. The setting is the whole process's, so the last block to end restores it."""
    from threadpoolctl import ThreadpoolController

    global _blas_users
    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    with _blas_lock:
        for library in libraries:
            _blas_before.setdefault(library.filepath, (library, library.num_threads))
            library.set_num_threads(1)
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            while _blas_before and not _blas_users:
                library, threads = _blas_before.popitem()[1]
                library.set_num_threads(threads)


def run(
    function: Callable[[T], R],
    items: Sequence[T],
    threads: int | None,
    stop: Callable[[], object] = lambda: None,
) -> list[R]:
    """`function` of each item, in order. The caller works too, and no thread outlives the call,
    which keeps a later fork safe. At a failure or Ctrl-C, `stop` cuts short the items under way."""
    helpers = 0 if threads is None and len(items) < 2 else min(thread_count(threads), len(items)) - 1
    if helpers < 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    errors: list[BaseException] = []
    pending = deque(range(len(items)))  # with no GIL, a shared iterator can give an item twice

    def fail(error: BaseException) -> None:
        errors.append(error)
        stop()

    def work() -> None:
        try:
            while not errors:
                try:
                    position = pending.popleft()
                except IndexError:
                    return
                results[position] = function(items[position])
        except BaseException as error:
            fail(error)

    workers = [threading.Thread(target=work) for _ in range(helpers)]
    try:
        for worker in workers:
            worker.start()
        work()
        for worker in workers:
            worker.join()
    except BaseException as error:  # Ctrl-C between the items, or no more threads to be had
        fail(error)
        for worker in filter(threading.Thread.is_alive, workers):
            worker.join()
    if errors:
        raise errors[0]
    return results


def slices(size: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def block_rows(width: int) -> int:
    """How many rows of `width` values to take at a time, so that memory does not grow with a table."""
    return _BLOCK_VALUES // max(1, width) + 1


def row_blocks(rows: int, width: int) -> list[slice]:
    return slices(rows, block_rows(width))
