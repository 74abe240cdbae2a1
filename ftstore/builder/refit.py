"""Moves the kept n-gram rows so that they make up for the rows that were dropped or merged.

This is ridge least squares on the queries' sums of rows, solved by conjugate gradients.
"""

from typing import NamedTuple

import numpy as np

from ftstore import kernels
from ftstore.builder.codecs import Rows
from ftstore.builder.planner import Plan
from ftstore.builder.weighing import Importance, Sparse
from ftstore.format import assemble
from ftstore.kernels import building
from ftstore.system import parallel
from ftstore.system.progress import progress

_MAX_QUERIES, _MAX_ROWS = 600_000, 300_000  # the weightiest only, to bound the time; estimates
_STEPS = 4  # coding dominates the error by then, and two more gained about 2%
_RIDGE = 0.05  # of a row's own use: keeps rare rows from learning their few queries by heart
_VALUES_PER_SOLVE, _MOST_SOLVES = 4_000_000, 4  # at once, which bounds the memory


class _Corrections(NamedTuple):
    places: np.ndarray  # each bucket's place in `rows`, or -1
    rows: np.ndarray  # to add to the buckets' own


def refit(importance: Importance, plan: Plan) -> Rows:
    """The rows to encode, by their places in `importance.buckets`."""
    corrections = _corrections(importance, plan)

    def moved(picks: np.ndarray) -> np.ndarray:
        rows = importance.candidates.bucket_rows(importance.buckets[picks])
        if corrections is not None:
            places = corrections.places[picks]
            rows[places >= 0] += corrections.rows[places[places >= 0]]
        return rows

    return moved


def same_refit(importance: Importance, plan: Plan, other: Plan) -> bool:
    """Whether `refit` gives both plans the same rows."""
    refits = _is_worth_it(importance, plan), _is_worth_it(importance, other)
    if not all(refits):
        return not any(refits)
    return (
        plan.mass is other.mass
        and np.array_equal(plan.ngrams.kept, other.ngrams.kept)
        and np.array_equal(plan.words.kept, other.words.kept)
    )


def _is_worth_it(importance: Importance, plan: Plan) -> bool:
    """Whether there is enough to make up for, and something to do it with."""
    options, kept = importance.candidates.options, plan.ngrams.kept
    if not importance.composes or not kept.any():
        return False
    if options.buckets is not None or not plan.words.kept.all():
        return True
    if kept.all():
        return False
    if options.budget is not None or options.prunes:
        return True
    # A default build that drops only a few rare n-grams gains nothing that can be measured.
    weights = importance.bucket_use(plan.mass) * importance.energy
    of_dropping, of_coding = weights[~kept].sum(), weights @ plan.ngrams.errors(0)
    return bool(of_dropping > of_coding)


def _corrections(importance: Importance, plan: Plan) -> _Corrections | None:
    candidates, kept = importance.candidates, plan.ngrams.kept
    if not _is_worth_it(importance, plan):
        return None
    weights = plan.mass * importance.scale
    use = importance.matrix.transposed_times(weights, len(kept))
    movable = _largest(np.where(kept, use * importance.energy, 0), _MAX_ROWS)
    queries = _largest(np.where(importance.scale > 0, plan.mass, 0), _MAX_QUERIES)
    if not len(movable) or not len(queries):
        return None
    places = np.full(len(kept), -1)
    places[movable] = np.arange(len(movable))
    matrix = importance.matrix.rows(queries).renumbered(places)
    unit = float(np.median(weights[queries]))
    weights = np.minimum(weights[queries] / unit, 1e12).astype(np.float32)
    fitted = matrix.transposed_times(weights, len(movable))
    # Uses that the queries leave out want the row as it is.
    others = np.maximum((use + importance.other_use(use))[movable] / unit - fitted, 0)
    ridge = (others + _RIDGE * fitted + 1e-12).astype(np.float32)
    rows = _right_side(importance, plan, queries, matrix, weights, len(movable))
    width = max(16, min(64, _VALUES_PER_SOLVE // len(movable) // 16 * 16))
    with progress("refitting", candidates.dim, "columns") as advance:

        def solve(columns: slice) -> None:
            with np.errstate(all="ignore"):
                solved = _conjugate_gradients(matrix, weights, ridge, fitted + ridge, rows[:, columns].copy())
            # Rows near the limits of float32 can overflow here; they are then left as they were.
            rows[:, columns] = solved if np.isfinite(solved).all() else 0
            advance(columns.stop - columns.start)

        threads = min(candidates.work.threads, _MOST_SOLVES)
        parallel.run(solve, parallel.slices(candidates.dim, width), threads)
    return _Corrections(places, rows)


def _largest(values: np.ndarray, most: int) -> np.ndarray:
    positive = np.flatnonzero(values > 0)
    return positive if len(positive) <= most else np.sort(np.argsort(-values, kind="stable")[:most])


def _right_side(
    importance: Importance, plan: Plan, queries: np.ndarray, matrix: Sparse, weights: np.ndarray, size: int
) -> np.ndarray:
    """A.T @ (weights * misses), where a query's miss is its original sum less that of its kept rows."""
    candidates = importance.candidates
    table, tiers = candidates.bucket_tiers(importance.buckets[plan.ngrams.kept])
    ngrams = candidates.hashed.contents.ngrams
    ngrams = ngrams._replace(table=table, map=assemble.bucket_map(tiers, ngrams.slots), count_missing=True)
    pruned = kernels.Core(candidates.contents._replace(ngrams=ngrams), candidates.original.name)
    # A floret word never had a row of its own to lose.
    dropped = np.pad(
        ~plan.words.kept & (ngrams.floret is None), (0, importance.queries.size - candidates.words.size)
    )

    def misses(block: slice) -> np.ndarray:
        picks = queries[block]
        lost, counts = dropped[picks], importance.counts[picks, None].astype(np.float32)
        sums = np.empty((len(picks), candidates.dim), np.float32)
        sums[~lost] = candidates.composed(candidates.core, importance.queries, picks[~lost]) * counts[~lost]
        sums[lost] = candidates.word_rows(picks[lost]) * (counts[lost] + 1)
        left = candidates.composed(pruned, importance.queries, picks)
        return sums - left * importance.hashed_counts[picks, None]

    rows = candidates.work.scratch.zeros((size, candidates.dim), np.float32)
    with progress("measuring the pruning", len(queries)) as advance:
        blocks = parallel.slices(len(queries), candidates.work.block_rows)
        # Measured on many threads, but added up in order, so that the result is the same on any number.
        for group in (blocks[at] for at in parallel.slices(len(blocks), 16)):
            for at, missed in zip(group, parallel.run(misses, group, candidates.work.threads), strict=True):
                offsets = matrix.offsets[at.start : at.stop + 1]
                building.normal_product(offsets, matrix.members, weights[at], missed, rows, True)
                advance(len(missed))
    return rows


def _conjugate_gradients(
    matrix: Sparse, weights: np.ndarray, ridge: np.ndarray, diagonal: np.ndarray, residual: np.ndarray
) -> np.ndarray:
    """Solve (A.T W A + ridge) x = residual for each column, preconditioned by the diagonal."""
    inverse = (1 / diagonal).astype(np.float32)[:, None]
    solution, direction = np.zeros_like(residual), residual * inverse
    product, scaled = np.empty_like(residual), np.empty_like(residual)
    energy = np.einsum("ij,ij->j", residual, direction)
    for _ in range(_STEPS):
        np.multiply(direction, ridge[:, None], out=product)
        building.normal_product(matrix.offsets, matrix.members, weights, direction, product, False)
        step = energy / np.maximum(np.einsum("ij,ij->j", direction, product), np.float32(1e-35))
        solution += np.multiply(direction, step, out=scaled)
        residual -= np.multiply(product, step, out=scaled)
        np.multiply(residual, inverse, out=scaled)
        previous, energy = energy, np.einsum("ij,ij->j", residual, scaled)
        direction *= energy / np.maximum(previous, np.float32(1e-35))
        direction += scaled
    return solution
