"""The one table: what a topic measured, what it aimed at, and the verdict."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum
from typing import NamedTuple

from tools.benchmarks import models
from tools.benchmarks.scale import GB, KB, MB

Unit = Callable[[float], str]

OURS = "ftstore"


def duration(seconds: float) -> str:
    if seconds == math.inf:
        return "never"
    for unit, scale in [("s", 1), ("ms", 1e-3), ("µs", 1e-6)]:
        if abs(seconds) >= scale:
            return f"{number(seconds / scale)} {unit}"
    return f"{number(seconds / 1e-9)} ns"


def size(count: float) -> str:
    for unit, scale in [("GB", GB), ("MB", MB), ("KB", KB)]:
        if abs(count) >= scale:
            return f"{number(count / scale)} {unit}"
    return f"{count:.0f} B"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def share(value: float) -> str:
    return f"{value:.2%}"


def factor(value: float) -> str:
    return f"{number(value)}×"


class Target(NamedTuple):
    bound: float
    is_floor: bool

    def met_by(self, value: float) -> bool:
        return value >= self.bound if self.is_floor else value <= self.bound

    def shown(self, unit: Unit) -> str:
        return f"{'at least' if self.is_floor else 'at most'} {unit(self.bound)}"


def at_least(bound: float) -> Target:
    return Target(bound, is_floor=True)


def at_most(bound: float) -> Target:
    return Target(bound, is_floor=False)


class Verdict(Enum):
    NONE = ""
    MET = "met"
    MISSED = "MISSED"
    NOT_JUDGED = "not judged"
    ABSENT = "ABSENT"
    RIGHT = "right"
    WRONG = "WRONG"
    CRASHED = "CRASHED"


class Row(NamedTuple):
    what: str
    ours: str = ""
    beside: str = ""
    ratio: str = ""
    target: str = ""
    verdict: Verdict = Verdict.NONE


class Table:
    """On toy models the figures mean nothing, so targets are shown but not `judged`. Answers always are."""

    def __init__(self, judged: bool) -> None:
        self.judged = judged
        self.rows: list[Row] = []

    def figure(
        self,
        what: str,
        value: float,
        unit: Unit = number,
        target: Target | None = None,
        beside: Mapping[str, float] | None = None,
    ) -> None:
        others = "; ".join(f"{name} {unit(other)}" for name, other in (beside or {}).items())
        aim = "" if target is None else target.shown(unit)
        self.rows.append(Row(what, unit(value), others, "", aim, self._verdict(value, target)))

    def speed(self, what: str, seconds: Mapping[str, float | None], target: float | None = None) -> None:
        """ftstore should be `target` times as fast as the fastest other. An absent peer's time is None."""
        ours = seconds[OURS]
        peers = {name: time for name, time in seconds.items() if name != OURS and time is not None}
        absent = [name for name, time in seconds.items() if time is None]
        goal = None if target is None else at_least(target)
        ratio, verdict = "", Verdict.ABSENT
        if peers:
            times_as_fast = min(peers.values()) / ours
            ratio, verdict = factor(times_as_fast), self._verdict(times_as_fast, goal)
        # The absent one might have been the fastest, so only a miss is certain.
        if absent and verdict is not Verdict.MISSED:
            verdict = Verdict.ABSENT
        others = [f"{name} {duration(peers[name])}" for name in sorted(peers, key=peers.__getitem__)]
        others += [f"{name} is absent" for name in absent]
        aim = "" if goal is None else goal.shown(factor)
        self.rows.append(Row(what, duration(ours), "; ".join(others), ratio, aim, verdict))

    def answers(self, what: str, right: int, of: int) -> None:
        """All must be right, and there must be some."""
        verdict = Verdict.RIGHT if 0 < right == of else Verdict.WRONG
        self.rows.append(Row(what, f"{right:,} of {of:,}", target="all", verdict=verdict))

    def absent(self, what: str, name: str) -> None:
        self.rows.append(Row(what, beside=f"{name} is absent", verdict=Verdict.ABSENT))

    @contextmanager
    def unless_absent(self, what: str) -> Iterator[None]:
        """Ends the block, with a row that says so, if it opens an absent model. No toy may be absent."""
        try:
            yield
        except FileNotFoundError as error:
            name = models.absent(error.filename)
            if name is None or not self.judged:
                raise
            self.absent(what, f"`{name}`")

    def crashed(self, error: BaseException) -> None:
        self.rows.append(Row(f"the topic stopped at {type(error).__name__}", verdict=Verdict.CRASHED))

    def failures(self) -> list[Row]:
        failing = {Verdict.WRONG, Verdict.CRASHED}
        if self.judged:
            failing |= {Verdict.MISSED, Verdict.ABSENT}
        return [row for row in self.rows if row.verdict in failing]

    def _verdict(self, value: float, target: Target | None) -> Verdict:
        if target is None:
            return Verdict.NONE
        if not self.judged:
            return Verdict.NOT_JUDGED
        return Verdict.MET if target.met_by(value) else Verdict.MISSED

    def __str__(self) -> str:
        """In Markdown."""
        heading = ["Measure", OURS, "Beside", "Ratio", "Target", "Verdict"]
        lines = [heading, ["---"] * len(heading), *([*row[:-1], row.verdict.value] for row in self.rows)]
        return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
