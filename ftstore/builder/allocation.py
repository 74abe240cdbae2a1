"""Spending bytes where they remove the most error.

At a given price, the error that one byte must remove, each row takes the codec that minimises
error + price * bytes, or is dropped. A size or an error is then reached by bisecting the price.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ftstore.builder.menus import Menu, Offer
from ftstore.kernels import building

CHEAPEST, DEAREST = 1e-120, 1e120  # prices at which only error counts, and only bytes
DROPPED = -1


class Stakes(NamedTuple):
    weight: np.ndarray  # the error that a row causes is its weight times its codec's error
    drop: np.ndarray  # the error if it is left out; inf: it must be kept; -1: it must go
    overhead: np.ndarray  # a kept row's bytes beside its record
    # For words that share rows: the word whose weight and drop stand for each one's row.
    owners: np.ndarray | None = None


class Allocation(NamedTuple):
    menu: Menu  # best first
    choice: np.ndarray  # each row's place in the menu, or DROPPED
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
        return np.array([np.count_nonzero(stored == place) for place in range(len(self.menu))], np.int64)

    @property
    def codebook_bytes(self) -> int:
        used = [offer.codec for offer, count in zip(self.menu, self.counts, strict=True) if count]
        return sum(codec.own_bytes for codec in used) + max((c.shared_bytes for c in used), default=0)

    @property
    def size(self) -> int:
        return int(self.counts @ [offer.codec.row_bytes for offer in self.menu]) + self.codebook_bytes

    def errors(self, dropped: float) -> np.ndarray:
        """Each row's relative error."""
        return np.array([*(offer.error for offer in self.menu), dropped])[self.choice]


def frontier(menu: Menu) -> Menu:
    """The offers that are the best at some price, the most exact first."""
    hull: list[Offer] = []
    for offer in sorted(menu, key=lambda offer: (offer.codec.row_bytes, offer.error)):
        if hull and offer.error >= hull[-1].error:
            continue
        while len(hull) > 1 and _gain(hull[-2], hull[-1]) <= _gain(hull[-1], offer):
            hull.pop()
        hull.append(offer)
    return tuple(reversed(hull))


def _gain(smaller: Offer, larger: Offer) -> float:
    return (smaller.error - larger.error) / (larger.codec.row_bytes - smaller.codec.row_bytes)


def _thresholds(menu: Menu, price: float) -> list[float]:
    """The weights below which a row moves on from each offer to the next."""
    return [price / _gain(smaller, larger) for larger, smaller in pairwise(menu)]


def allocate(stakes: Stakes, menu: Menu, price: float) -> Allocation:
    menu = frontier(menu)
    if not menu:
        return Allocation(menu, np.full(len(stakes.weight), DROPPED, np.int8))
    errors, sizes = np.array([offer.error for offer in menu]), [offer.codec.row_bytes for offer in menu]
    thresholds = np.array(_thresholds(menu, price), np.float64)
    weight, drop, overhead, owners = stakes
    choice = building.choose_codecs(
        weight, drop, overhead, thresholds, errors, np.array(sizes, np.float64), price
    )
    if owners is not None:
        choice = np.where(drop > price * overhead, choice[owners], np.int8(DROPPED))
    return Allocation(menu, choice, owners)


def shortlist(stakes: Stakes, menu: Menu, price: float, tier_bytes: int, most: int) -> Menu:
    """Leave out the offers that do not repay a tier's fixed bytes, until at most `most` are in use."""
    allocation = allocate(stakes, menu, price)
    weights = np.sort(stakes.weight[allocation.stored != DROPPED])
    sums = np.concatenate([[0], np.cumsum(weights)])

    def cost(offers: Menu) -> float:
        edges = [len(weights), *np.searchsorted(weights, _thresholds(offers, price)), 0]
        return sum(
            offer.error * (sums[high] - sums[low])
            + price * ((high - low) * offer.codec.row_bytes + offer.codec.own_bytes + tier_bytes)
            for offer, (high, low) in zip(offers, pairwise(edges), strict=True)
        )

    used = tuple(offer for offer, count in zip(allocation.menu, allocation.counts, strict=True) if count)
    # A tier that is far more exact than the table needs gains next to nothing, and slows the commonest rows.
    mean = float(stakes.weight @ allocation.errors(0)) / max(sums[-1], 1e-300)
    while len(used) > 1 and 5 * used[1].error < mean:
        used = used[1:]
    while len(used) > 1:
        fewer = min((used[:i] + used[i + 1 :] for i in range(len(used))), key=cost)
        if len(used) <= most and cost(fewer) > cost(used):
            break
        used = fewer
    return used or allocation.menu


def total_error(stakes: Stakes, allocation: Allocation) -> float:
    return float(stakes.weight @ allocation.errors(0) + np.maximum(stakes.drop[~allocation.kept], 0).sum())


def without_opened(menu: Menu, before: Allocation, after: Allocation) -> Menu:
    """`menu` less the offers that have rows `after` and had none `before`."""
    counts = zip(after.menu, before.counts, after.counts, strict=True)
    opened = [offer for offer, old, new in counts if new and not old]
    return tuple(offer for offer in menu if offer not in opened)


def bisect(
    excess: Callable[[float], float], good: float, bad: float, tolerance: float, near: float | None = None
) -> tuple[float, float]:
    """Narrow two prices, keeping `excess(good) <= 0`, until it is within `tolerance` of 0 or they meet.

    `near`, the answer to a similar problem, saves most of the steps.
    """
    if excess(bad) <= 0:
        return bad, bad
    guesses = [] if near is None else [near * 2, near / 2, near * 1.1, near / 1.1]
    for _ in range(52):
        guesses = [guess for guess in guesses if min(good, bad) < guess < max(good, bad)]
        middle = guesses.pop() if guesses else float(np.sqrt(good) * np.sqrt(bad))
        if (over := excess(middle)) > 0:
            bad = middle
            continue
        good = middle
        if over > -tolerance:
            break
    return good, bad
