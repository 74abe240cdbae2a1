"""The linear algebra of alignment: a map from paired vectors, improved on pairs that it finds itself."""

from typing import NamedTuple, Self

import numpy as np

from ftstore.model.geometry import unit_rows
from ftstore.system import parallel

_RIDGE = 0.3  # as a share of the mean variance: axes that few pairs span must not be magnified
_NEIGHBOURS = 10
_BLOCK_ROWS = 512
# A rough map finds right pairs among the commonest words first. Those rounds are also the cheap ones.
_ROUNDS = ((4_000, 12), (8_000, 2), (16_000, 2))  # words of each model, and the most rounds
_SETTLED = 0.95  # the share of a round's pairs that the last one found too
COMMON_WORDS = _ROUNDS[-1][0]


class Moments(NamedTuple):
    """Weighted sums over pairs of rows: all that a fit needs of them."""

    source: np.ndarray
    cross: np.ndarray
    target: np.ndarray
    weight: float

    @classmethod
    def of(cls, source: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None) -> Self:
        if weights is not None:
            roots = np.sqrt(weights, dtype=np.float32)[:, None]
            source, target = source * roots, target * roots
        weight = len(source) if weights is None else float(weights.sum())
        return cls(source.T @ source, source.T @ target, target.T @ target, weight)

    def plus(self, other: "Moments", times: float = 1.0) -> "Moments":
        return Moments(*(mine + times * theirs for mine, theirs in zip(self, other, strict=True)))  # type: ignore[operator, arg-type]


class Solution(NamedTuple):
    """Both sides' ways into one space, which has the target's dimension."""

    source: np.ndarray
    target: np.ndarray


def solve(moments: Moments) -> Solution:
    """Canonical correlation: whiten both sides, turn one onto the other, and weigh each axis by how well
    they agree on it. What only one language expresses then hardly counts."""
    ours, theirs = _inverse_root(moments.source), _inverse_root(moments.target)
    left, agreement, right = np.linalg.svd(ours @ moments.cross @ theirs)
    # A target with more dimensions keeps them, for the languages that come later.
    weights, rank = np.pad(agreement, (0, len(right) - len(agreement)), "edge"), len(agreement)
    matrices = ours @ (left[:, :rank] * agreement) @ right[:rank], theirs @ (right.T * weights) @ right
    return Solution(*((matrix / (np.linalg.norm(matrix) or 1)).astype(np.float32) for matrix in matrices))


def rotation(matrix: np.ndarray) -> np.ndarray:
    """The matrix without its weights."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def _inverse_root(covariance: np.ndarray) -> np.ndarray:
    values, axes = np.linalg.eigh(covariance.astype(np.float64))
    return (axes / np.sqrt(values + _RIDGE * (values.mean() or 1))) @ axes.T


def refine(seeds: Moments, source: np.ndarray, target: np.ndarray, *, trusted: bool) -> Solution:
    """Refit on the mutual neighbours among the commonest words, and on the seeds if they are `trusted`."""
    solution, before = solve(seeds), np.full(len(source), -1)
    # A model with n-grams may store any few words, or none. Those must not outweigh the seeds.
    if trusted and min(len(source), len(target)) < min(seeds.weight, _ROUNDS[0][0]):
        return solution
    for words, rounds in _ROUNDS:
        for _ in range(rounds):
            rows, partners = mutual_neighbours(
                unit_rows(source[:words] @ solution.source), unit_rows(target[:words] @ solution.target)
            )
            found = Moments.of(source[rows], target[partners])
            solution = solve(found.plus(seeds, min(1, found.weight / seeds.weight)) if trusted else found)
            settled = np.mean(before[rows] == partners) >= _SETTLED
            before[:], before[rows] = -1, partners
            if settled:
                break
    return solution


def mutual_neighbours(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are each other's nearest, once rows that are near everything are marked down (CSLS)."""
    crowding = np.concatenate(
        [_crowding(target[at] @ source.T) for at in parallel.slices(len(target), _BLOCK_ROWS)]
    )
    partners, scores = np.empty(len(source), np.int64), np.empty(len(source), np.float32)
    best = np.full(len(target), -np.inf, np.float32)
    for at in parallel.slices(len(source), _BLOCK_ROWS):
        block = source[at] @ target.T
        block -= _crowding(block)[:, None]
        block -= crowding
        partners[at], scores[at] = block.argmax(axis=1), block.max(axis=1)
        np.maximum(best, block.max(axis=0), out=best)
    rows = np.flatnonzero(scores >= best[partners])
    return rows, partners[rows]


def _crowding(cosines: np.ndarray) -> np.ndarray:
    """Half the mean of each row's highest values."""
    count = min(_NEIGHBOURS, cosines.shape[1])
    return np.partition(cosines, -count, axis=1)[:, -count:].mean(axis=1) / 2
