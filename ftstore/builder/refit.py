"""Moves the kept n-gram rows so that they make up for the rows that were dropped or merged.

This is ridge least squares on the queries' sums of rows, solved by conjugate gradients.
"""

from typing import NamedTuple

import numpy as np

from ftstore import kernels
from ftstore.builder.demand import Demand, Sparse
from ftstore.builder.planner import Plan
from ftstore.kernels import building
from ftstore.model import inner
from ftstore.system import parallel
from ftstore.system.progress import progress

_MAX_QUERIES = 600_000
_MAX_ROWS = 300_000
_STEPS = 4
_RIDGE = 0.05  # of a row's own use: keeps rare rows from learning their few queries by heart
_VALUES_PER_SOLVE = 4_000_000


class Corrections(NamedTuple):
    places: np.ndarray  # for each candidate bucket, its row in `rows`, or -1
    rows: np.ndarray

    def apply(self, candidates: np.ndarray, rows: np.ndarray) -> np.ndarray:
        places = self.places[candidates]
        rows[places >= 0] += self.rows[places[places >= 0]]
        return rows


def refit(demand: Demand, plan: Plan) -> Corrections | None:
    material, kept = demand.material, plan.ngrams.kept
    unchanged = kept.all() and plan.words.kept.all() and material.options.buckets is None
    if unchanged or not demand.composes or not kept.any():
        return None
    weights = plan.mass * demand.scale
    use = demand.matrix.transposed_times(weights, len(kept))
    movable = _largest(np.where(kept, use * demand.energy, 0), _MAX_ROWS)
    queries = _largest(np.where(demand.scale > 0, plan.mass, 0), _MAX_QUERIES)
    if not len(movable) or not len(queries):
        return None
    places = np.full(len(kept), -1)
    places[movable] = np.arange(len(movable))
    matrix = demand.matrix.rows(queries).renumbered(places)
    unit = float(np.median(weights[queries]))
    weights = np.minimum(weights[queries] / unit, 1e12).astype(np.float32)
    fitted = matrix.transposed_times(weights, len(movable))
    # Uses that the queries leave out want the row as it is.
    others = np.maximum((use + demand.unlisted_use(use))[movable] / unit - fitted, 0)
    ridge = (others + _RIDGE * fitted + 1e-12).astype(np.float32)
    rows = _right_side(demand, plan, queries, matrix, weights, len(movable))
    width = max(8, min(64, _VALUES_PER_SOLVE // len(movable) // 16 * 16))
    with progress("refitting", material.dim, "columns") as advance:

        def solve(columns: slice) -> None:
            with np.errstate(all="ignore"):
                solved = _conjugate_gradients(matrix, weights, ridge, fitted + ridge, rows[:, columns].copy())
            # Rows near the limits of float32 can overflow here; they are then left as they were.
            rows[:, columns] = solved if np.isfinite(solved).all() else 0
            advance(columns.stop - columns.start)

        parallel.run(solve, parallel.slices(material.dim, width), min(material.threads, 4))
    return Corrections(places, rows)


def _largest(values: np.ndarray, most: int) -> np.ndarray:
    positive = np.flatnonzero(values > 0)
    return positive if len(positive) <= most else np.sort(np.argsort(-values, kind="stable")[:most])


def _right_side(
    demand: Demand, plan: Plan, queries: np.ndarray, matrix: Sparse, weights: np.ndarray, size: int
) -> np.ndarray:
    """A.T @ (weights * misses), where a query's miss is its original sum less that of its kept rows."""
    material = demand.material
    ngrams = material.with_buckets(demand.buckets[plan.ngrams.kept])._replace(count_missing=True)
    pruned = kernels.Core(material.contents._replace(ngrams=ngrams), material.name)
    dropped = np.zeros(demand.queries.size, bool)
    dropped[: demand.size] = ~plan.words.kept

    def misses(block: slice) -> np.ndarray:
        picks = queries[block]
        lost, counts = dropped[picks], demand.counts[picks, None].astype(np.float32)
        sums = np.empty((len(picks), material.dim), np.float32)
        sums[~lost] = (
            material.composed(inner(material.original).core, demand.queries, picks[~lost]) * counts[~lost]
        )
        sums[lost] = material.word_rows(picks[lost]) * (counts[lost] + 1)
        return sums - material.composed(pruned, demand.queries, picks) * demand.hashed_counts[picks, None]

    rows = material.scratch.zeros((size, material.dim), np.float32)
    with progress("measuring the pruning", len(queries)) as advance:
        blocks = parallel.slices(len(queries), material.block_rows)
        # Measured on many threads, but added up in order, so that the result is the same on any number.
        for group in (blocks[at] for at in parallel.slices(len(blocks), 16)):
            for at, missed in zip(group, parallel.run(misses, group, material.threads), strict=True):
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
