"""Spending bytes where they remove the most error.

At a given price, the error that one byte must remove, each row takes the codec that minimises
error + price * bytes, or is dropped. A size or an error is then reached by bisecting the price.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ftstore.builder.rating import Codecs, RatedCodec
from ftstore.kernels import building

CHEAPEST, DEAREST = 1e-120, 1e120  # prices at which only error counts, and only bytes
DROPPED = -1
MUST_STAY, MUST_GO = np.inf, -1.0  # in place of the error of dropping a row
_MOST_TIERS = 5  # each one slows the search for a bucket's row; an estimate
_NEEDLESS = 5  # a tier this many times more exact than the mean leaves the ones above it nothing to gain
_CODEBOOK_RATIO = 20  # a table under this many times its codebooks is also tried without any; an estimate
_TOLERANCE = 0.005  # of a limit on error: far less than the chance in measuring it
_STEPS = 52  # of bisection: float64 can hardly tell the prices apart by then


class RowCosts(NamedTuple):
    weight: np.ndarray  # the error that a row causes is its weight times its codec's error
    drop: np.ndarray  # the error if it is left out, or MUST_STAY, or MUST_GO
    overhead: np.ndarray  # a kept row's bytes beside its record
    # For words that share rows: the word whose weight and drop stand for each one's row.
    owners: np.ndarray | None = None

    @property
    def must_go(self) -> np.ndarray:
        return self.drop < 0


class Limit(NamedTuple):
    """The most that a weighted mean of the rows' errors may be."""

    weights: np.ndarray
    error: float

    def used_by(self, errors: np.ndarray) -> float:
        """The share of the limit that these errors take."""
        return float(self.weights @ errors) / max(self.error * float(self.weights.sum()), 1e-300)


class Allocation(NamedTuple):
    codecs: Codecs  # best first
    choice: np.ndarray  # each row's place in `codecs`, or DROPPED
    owners: np.ndarray | None = None

    @property
    def kept(self) -> np.ndarray:
        return self.choice != DROPPED

    @property
    def stored(self) -> np.ndarray:
        """`choice`, but DROPPED for the words that use another's row."""
        if self.owners is None:
            return self.choice
        return np.where(self.owners == np.arange(len(self.owners)), self.choice, np.int8(DROPPED))

    @property
    def counts(self) -> np.ndarray:
        stored = self.stored
        return np.array([np.count_nonzero(stored == place) for place in range(len(self.codecs))], np.int64)

    @property
    def codebook_bytes(self) -> int:
        used = [rated.codec for rated, count in zip(self.codecs, self.counts, strict=True) if count]
        return sum(codec.own_bytes for codec in used) + max((c.shared_bytes for c in used), default=0)

    @property
    def size(self) -> int:
        return int(self.counts @ [rated.codec.row_bytes for rated in self.codecs]) + self.codebook_bytes

    def errors(self, dropped: float) -> np.ndarray:
        """Each row's relative error."""
        return np.array([*(rated.error for rated in self.codecs), dropped])[self.choice]


def frontier(codecs: Codecs) -> Codecs:
    """The codecs that are the best at some price, the most exact first."""
    hull: list[RatedCodec] = []
    for rated in sorted(codecs, key=lambda rated: (rated.codec.row_bytes, rated.error)):
        if hull and rated.error >= hull[-1].error:
            continue
        while len(hull) > 1 and _gain(hull[-2], hull[-1]) <= _gain(hull[-1], rated):
            hull.pop()
        hull.append(rated)
    return tuple(reversed(hull))


def _gain(smaller: RatedCodec, larger: RatedCodec) -> float:
    return (smaller.error - larger.error) / (larger.codec.row_bytes - smaller.codec.row_bytes)


def _thresholds(codecs: Codecs, price: float) -> list[float]:
    """The weights below which a row moves on from each codec to the next."""
    return [price / _gain(smaller, larger) for larger, smaller in pairwise(codecs)]


def allocate(costs: RowCosts, codecs: Codecs, price: float) -> Allocation:
    codecs = frontier(codecs)
    if not codecs:
        return Allocation(codecs, np.full(len(costs.weight), DROPPED, np.int8))
    errors = np.array([rated.error for rated in codecs])
    sizes = np.array([rated.codec.row_bytes for rated in codecs], float)
    thresholds = np.array(_thresholds(codecs, price), float)
    weight, drop, overhead, owners = costs
    choice = building.choose_codecs(weight, drop, overhead, thresholds, errors, sizes, price)
    if owners is not None:
        choice = np.where(drop > price * overhead, choice[owners], np.int8(DROPPED))
    return Allocation(codecs, choice, owners)


def shortlist(costs: RowCosts, codecs: Codecs, price: float, tier_bytes: int) -> Codecs:
    """Leave out the codecs that do not repay a tier's fixed bytes, until few enough are in use."""
    allocation = allocate(costs, codecs, price)
    weights = np.sort(costs.weight[allocation.stored != DROPPED])
    sums = np.concatenate([[0], np.cumsum(weights)])

    def cost(codecs: Codecs) -> float:
        edges = [len(weights), *np.searchsorted(weights, _thresholds(codecs, price)), 0]
        return sum(
            rated.error * (sums[high] - sums[low])
            + price * ((high - low) * rated.codec.row_bytes + rated.codec.own_bytes + tier_bytes)
            for rated, (high, low) in zip(codecs, pairwise(edges), strict=True)
        )

    used = tuple(rated for rated, count in zip(allocation.codecs, allocation.counts, strict=True) if count)
    mean = float(costs.weight @ allocation.errors(0)) / max(sums[-1], 1e-300)
    while len(used) > 1 and _NEEDLESS * used[1].error < mean:
        used = used[1:]
    while len(used) > 1:
        fewer = min((used[:i] + used[i + 1 :] for i in range(len(used))), key=cost)
        if len(used) <= _MOST_TIERS and cost(fewer) > cost(used):
            break
        used = fewer
    return used or allocation.codecs


def smallest_within(
    costs: RowCosts, codecs: Codecs, limits: list[Limit], tier_bytes: int, dropped: float = 0
) -> Allocation:
    """The smallest allocation that is within every limit. `dropped` is the error of a dropped row."""

    def excess(tried: Codecs, price: float) -> float:
        errors = allocate(costs, tried, price).errors(dropped)
        return max(limit.used_by(errors) for limit in limits) - 1

    def cheapest(tried: Codecs) -> Allocation:
        price = bisect(partial(excess, tried), CHEAPEST, DEAREST, _TOLERANCE)[0]
        short = shortlist(costs, tried, price, tier_bytes)
        short_price = bisect(partial(excess, short), CHEAPEST, DEAREST, _TOLERANCE)[0]
        if excess(short, short_price) <= 0:
            return allocate(costs, short, short_price)
        return allocate(costs, tried, price)

    best = cheapest(codecs)
    if _CODEBOOK_RATIO * best.codebook_bytes < best.size:
        return best
    # Prices do not see what codebooks cost.
    plain = cheapest(tuple(rated for rated in codecs if not rated.codec.own_bytes))
    return plain if plain.size < best.size else best


def total_error(costs: RowCosts, allocation: Allocation) -> float:
    return float(costs.weight @ allocation.errors(0) + np.maximum(costs.drop[~allocation.kept], 0).sum())


def without_opened(codecs: Codecs, before: Allocation, after: Allocation) -> Codecs:
    """`codecs` less the codecs that have rows `after` and had none `before`."""
    counts = zip(after.codecs, before.counts, after.counts, strict=True)
    opened = [rated for rated, old, new in counts if new and not old]
    return tuple(rated for rated in codecs if rated not in opened)


def bisect(
    excess: Callable[[float], float], good: float, bad: float, tolerance: float, near: float | None = None
) -> tuple[float, float]:
    """Narrow two prices, keeping `excess(good) <= 0`, until it is within `tolerance` of 0 or they meet.

    `near`, the answer to a similar problem, saves most of the steps.
    """
    if excess(bad) <= 0:
        return bad, bad
    guesses = [] if near is None else [near * 2, near / 2, near * 1.1, near / 1.1]
    for _ in range(_STEPS):
        guesses = [guess for guess in guesses if min(good, bad) < guess < max(good, bad)]
        middle = guesses.pop() if guesses else float(np.sqrt(good) * np.sqrt(bad))
        if (over := excess(middle)) > 0:
            bad = middle
            continue
        good = middle
        if over > -tolerance:
            break
    return good, bad
