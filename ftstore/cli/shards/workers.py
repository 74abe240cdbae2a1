"""Jobs in processes of their own. Threads would wait for each other to parse and to print."""

import multiprocessing
import os
import pickle
import re
import signal
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from multiprocessing.connection import wait
from typing import Any

from ftstore.cli.dispatch import DEBUG, error_line
from ftstore.cli.shards.records import File, Finish
from ftstore.errors import CoverageWarning, FtstoreError
from ftstore.io import disk
from ftstore.tables.converting import Job, Task, convert
from ftstore.tables.rejects import reject_files

# What becomes of a job: the bytes read so far, again and again, and then its finish or an error's line.
Event = int | Finish | str
_MAX_WINDOWS_WORKERS = 61  # it cannot wait for more


def run_jobs(task: Task, jobs: Sequence[Job], threads: int, tell: Callable[[Job, Event], object]) -> None:
    """One job's failure, even the death of its process, does not stop the others."""
    count = min(threads, len(jobs), _MAX_WINDOWS_WORKERS if os.name == "nt" else threads)
    if count < 2:
        for job in jobs:
            tell(job, _attempt(lambda: task, job, threads, partial(tell, job)))
        return
    context, pickled = multiprocessing.get_context("spawn"), pickle.dumps(task)
    waiting, busy, started, warned = deque(jobs), dict[Any, Job](), [], set[str]()

    def give(pipe: Any) -> None:
        if not waiting:
            pipe.close()
            return
        busy[pipe] = waiting.popleft()
        with suppress(OSError):  # its death shows when it is next heard from
            pipe.send(busy[pipe])

    try:
        while waiting or busy:
            while waiting and len(busy) < count:
                ours, theirs = context.Pipe()
                process = context.Process(target=_work, args=(theirs, pickled, threads // count))
                with _interrupts_ignored(), theirs:
                    process.start()
                    started.append((process, ours))
                give(ours)
            ready: list[Any] = wait(list(busy))
            for pipe in ready:
                try:
                    event = pipe.recv()
                except (EOFError, OSError):
                    job = busy.pop(pipe)
                    tell(
                        job, _failure(job, FtstoreError("its process was killed, perhaps for lack of memory"))
                    )
                    continue
                if isinstance(event, Warning):
                    # Each worker has its own counts for the same matter.
                    if (matter := re.sub(r"[\d,]", "", str(event))) not in warned:
                        warned.add(matter)
                        warnings.warn(event, stacklevel=1)
                elif isinstance(event, int):
                    tell(busy[pipe], event)
                else:
                    job = busy.pop(pipe)
                    give(pipe)
                    tell(job, event)
    finally:
        for _, pipe in started:
            pipe.close()
        for process, _ in started:
            process.join()


@contextmanager
def _interrupts_ignored() -> Iterator[None]:
    """A worker inherits this, and so prints no traceback at Ctrl-C, even while it starts."""
    previous = None
    with suppress(ValueError):  # not the main thread
        previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        if previous is not None:
            signal.signal(signal.SIGINT, previous)


def _work(pipe: Any, pickled: bytes, threads: int) -> None:
    """Reports after each batch, and so ends soon after the command, however that ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def send(event: object) -> None:
        try:
            pipe.send(event)
        except OSError:
            raise SystemExit from None

    warnings.simplefilter("always", CoverageWarning)
    warnings.showwarning = lambda message, *_, **__: send(message)
    task = cache(lambda: pickle.loads(pickled))
    with suppress(EOFError, OSError):
        while True:
            send(_attempt(task, pipe.recv(), threads, send))


def _attempt(task: Callable[[], Task], job: Job, threads: int, advance: Callable[[int], object]) -> Event:
    try:
        with disk.writing(job.target):
            os.makedirs(os.path.dirname(job.target), exist_ok=True)
        # Taken before any reading, so that an input that changes meanwhile is known to differ.
        source = File.seen(job.source).hashed()
        counts = convert(task(), job, threads, lambda _, size: advance(size))
        rejects = File.seen(reject_files(counts.rejects)[0]).hashed() if counts.rejects else None
        return Finish(source, File.seen(job.target).hashed(), counts, rejects)
    except Exception as error:
        if os.environ.get(DEBUG):
            raise
        return _failure(job, error)


def _failure(job: Job, error: Exception) -> str:
    line = error_line(error)
    if not str(error).startswith((job.source, job.target)):
        line = error_line(FtstoreError(f"{job.source}: {line.partition(': ')[2]}"))
    return line + (" (its output is still that of an earlier run)" if os.path.isfile(job.target) else "")
