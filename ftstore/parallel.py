"""Running the chunks of one call on several threads."""

import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ftstore.errors import OptionError

T = TypeVar("T")
R = TypeVar("R")


def thread_count(threads: int | None) -> int:
    if threads is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if threads < 1:
        raise OptionError(f"threads must be at least 1, not {threads}")
    return threads


def run(function: Callable[[T], R], items: Sequence[T], threads: int | None) -> list[R]:
    """`function` of each item, in order. The caller works too, and no thread outlives the call,
    which keeps a later fork safe."""
    helpers = min(thread_count(threads), len(items)) - 1
    if helpers < 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    errors: list[BaseException] = []
    pending = iter(range(len(items)))

    def work() -> None:
        try:
            for position in pending:
                if errors:
                    return
                results[position] = function(items[position])
        except BaseException as error:
            errors.append(error)

    workers = [threading.Thread(target=work) for _ in range(helpers)]
    for worker in workers:
        worker.start()
    work()
    for worker in workers:
        worker.join()
    if errors:
        raise errors[0]
    return results


def slices(size: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]
