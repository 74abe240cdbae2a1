"""The one timer, and races in which the contestants take turns."""

import resource
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

from tools.benchmarks.scale import pick

Clock = Callable[[], float]
Job = Callable[[], object]

_SECONDS_A_TURN = 1.0  # a job that has used these is not repeated within its turn


def processor() -> float:
    """Seconds of this process and of its finished children. Other users of the machine hardly change it."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def wall() -> float:
    """For work on several threads, and for work that waits for the disk."""
    return time.perf_counter()


class Stopwatch:
    """Times a `with` block."""

    def __init__(self, clock: Clock = processor) -> None:
        self._clock = clock

    def __enter__(self) -> Self:
        self._start = self._clock()
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds = self._clock() - self._start


def timed(job: Job, clock: Clock = processor) -> float:
    with Stopwatch(clock) as watch:
        job()
    return watch.seconds


def looping(function: Callable[[Any], object], items: Iterable[Any]) -> Job:
    def job() -> None:
        for item in items:
            function(item)

    return job


def race(
    jobs: Mapping[str, Job], *, items: int = 1, turns: int = 4, repeats: int = 3, clock: Clock = processor
) -> dict[str, float]:
    """Each job's best seconds for one of its `items`.

    They take turns, since a shared machine's speed drifts. Within a turn a job is repeated, so that it has
    the processor's caches to itself.
    """
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(pick(turns, toy=1)):
        for name, job in jobs.items():
            turn: list[float] = []
            while len(turn) < pick(repeats, toy=1) and sum(turn) < _SECONDS_A_TURN:
                turn.append(timed(job, clock))
            times[name] += turn
    return {name: min(seconds) / items for name, seconds in times.items()}


def race_on_new_input(
    calls: Mapping[str, Callable[[Any], object]], batches: Iterable[Sequence[Any]]
) -> dict[str, float]:
    """Each call's median seconds for one item. It sees each batch once, so remembering answers is no use."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for batch in batches:
        for name, call in calls.items():
            with Stopwatch() as watch:
                call(batch)
            times[name].append(watch.seconds / len(batch))
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def best(job: Job, *, items: int = 1, clock: Clock = processor) -> float:
    """A race of one."""
    return race({"alone": job}, items=items, turns=1, clock=clock)["alone"]


def typical(job: Job, runs: int) -> float:
    """The median by the wall clock, for a short job that is mostly system calls."""
    return statistics.median(timed(job, wall) for _ in range(pick(runs, toy=3)))
