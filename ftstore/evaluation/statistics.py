"""Metrics and their bootstrap intervals.

A resample only changes how often each item counts. So a metric takes weights (items, resamples)
and gives one value for each resample, and the items are sorted once for many resamples.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ftstore.evaluation.results import Estimate, Score
from ftstore.system import parallel

RESAMPLES = 1000
_WEIGHTS_AT_ONCE = 100_000  # they stay in the cache

# (weights, one column of the model's outcomes, one of the truth) -> values, NaN where undefined
Metric = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class Outcomes(NamedTuple):
    """What one model did with each item of a file."""

    covered: np.ndarray  # bool
    found: np.ndarray
    truth: np.ndarray


def _tally(weights: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The total weight of each distinct value, lowest first, and which of those each item has."""
    _, first, group = np.unique(values, return_index=True, return_inverse=True)
    totals, ties = weights.take(first, axis=0), np.flatnonzero(first[group] != np.arange(len(group)))
    cells = group[ties, None] * weights.shape[1] + np.arange(weights.shape[1])
    np.add.at(totals.reshape(-1), cells.ravel(), weights[ties].ravel())
    return totals, group


def _centred_ranks(tally: np.ndarray) -> np.ndarray:
    ranks = tally.cumsum(axis=0)
    ranks -= (tally + ranks[-1]) / 2
    return ranks


def _sum_of_products(*factors: np.ndarray) -> np.ndarray:
    return np.einsum(",".join(["ij"] * len(factors)) + "->j", *factors)


def spearman(weights: np.ndarray, found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    ranks, spreads = [], []
    for values in (found, truth):
        tally, group = _tally(weights, values)
        centred = _centred_ranks(tally)
        ranks.append(centred[group])
        spreads.append(np.sqrt(_sum_of_products(tally, centred, centred)))
    return _sum_of_products(weights, *ranks) / (spreads[0] * spreads[1])


def gini(weights: np.ndarray, found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """2·AUC−1, from the rank sum of the positives."""
    everything, positive = _tally(weights, found)[0], _tally(weights * truth[:, None], found)[0]
    positives = positive.sum(axis=0)
    pairs = positives * (everything.sum(axis=0) - positives)
    return 2 * _sum_of_products(positive, _centred_ranks(everything)) / pairs


def average_precision(weights: np.ndarray, found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    everything, positive = _tally(weights, -found)[0], _tally(weights * truth[:, None], -found)[0]
    precision = positive.cumsum(axis=0) / np.maximum(everything.cumsum(axis=0), 1)
    return _sum_of_products(positive, precision) / positive.sum(axis=0)


def ratio(weights: np.ndarray, found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Hits over tries: accuracy, precision and recall."""
    return (found @ weights) / (truth @ weights)


def score(name: str, label: str, metric: Metric, outcomes: Sequence[Outcomes]) -> Score:
    """`outcomes` are the model's and, if there is one, the original's. Both see the same resamples."""
    columns = np.array([column for each in outcomes for column in each], np.float64)
    items = columns.shape[1]
    distinct, counts = np.unique(columns, axis=1, return_counts=True)
    parts: list[list[np.ndarray]] = [[] for _ in outcomes]
    with np.errstate(divide="ignore", invalid="ignore"):
        for weights in _weights(counts):
            for part, (covered, found, truth) in zip(parts, np.split(distinct, len(outcomes)), strict=True):
                part.append(metric(weights if covered.all() else weights * covered[:, None], found, truth))
    ours, *theirs = map(np.concatenate, parts)
    result = Score(name, label, items, float(outcomes[0].covered.mean()), _estimate(ours))
    if not theirs:
        return result
    return result._replace(
        original_coverage=float(outcomes[1].covered.mean()),
        original=_estimate(theirs[0]),
        change=_estimate(ours - theirs[0]),
    )


def _weights(counts: np.ndarray) -> Iterator[np.ndarray]:
    """First the items as they are, then each resample; `counts` says how many items are alike."""
    rng, items, kinds = np.random.default_rng(0), int(counts.sum()), len(counts)
    kind_of = np.repeat(np.arange(kinds), counts)
    for at in parallel.slices(1 + RESAMPLES, max(8, _WEIGHTS_AT_ONCE // kinds)):
        size = at.stop - at.start
        if 8 * kinds < items:
            drawn = rng.multinomial(items, counts / items, size).T
        else:
            cells = (size * kind_of)[rng.integers(items, size=(size, items))] + np.arange(size)[:, None]
            drawn = np.bincount(cells.ravel(), minlength=kinds * size).reshape(kinds, size)
        if not at.start:
            drawn[:, 0] = counts
        yield np.ascontiguousarray(drawn, np.float64)


def _estimate(values: np.ndarray) -> Estimate | None:
    if not np.isfinite(values[0]):
        return None
    low, high = np.percentile(values[np.isfinite(values)], [2.5, 97.5]).tolist()
    return Estimate(float(values[0]), low, high)
