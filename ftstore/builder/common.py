"""What all of a model's vectors have in common, which tells no word from another.

In a lightly trained model, nearly all of each vector is one shared direction. The small remainder differs in
size from row to row, and needs a scale of its own. So if a few axes hold half of the energy, each row keeps
its exact coordinates on them, and only the rest is coded (`Centred` in codecs.py).
"""

from typing import NamedTuple

import numpy as np

from ftstore.builder.codecs import Rows, split_off
from ftstore.model.geometry import lengths, unit_rows

_SAMPLE_VALUES, _ITERATIONS = 1_200_000, 6  # enough for axes that dominate; estimates
_MOST_AXES, _ROWS_PER_AXIS = 4, 16  # each axis costs every row four bytes; estimates
_DIMENSIONS_PER_AXIS = 8  # in shorter rows, a float32 coordinate costs more than it saves
# Coarse cells take out a smaller common part as well, with no coordinate to store or to decode.
_LEAST_COMMON_SHARE = 0.5
_LEAST_AXIS_SHARE = 0.25  # of what is left after the axis


class Common(NamedTuple):
    """The mean direction and any dominant axes. Most well-trained models have none worth taking out."""

    axes: np.ndarray | None = None  # float32 (n, dim), orthonormal
    rest: float = 1.0  # the mean share of a word's energy that lies outside them

    def outside(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.axes is None else split_off(self.axes, rows)[1]

    def distinct_energy(self, rows: np.ndarray) -> np.ndarray:
        """How much of each row's energy sets directions apart. The common part only dilutes the rest."""
        whole = np.square(lengths(rows))
        if self.axes is None:
            return whole
        return (np.square(lengths(self.outside(rows))) + self.rest * whole) / 2


def find_common(rows: Rows, words: int, dim: int) -> Common:
    """From word vectors drawn evenly."""
    size = min(words, max(100, _SAMPLE_VALUES // dim))
    sample = rows(np.random.default_rng(0).choice(words, size, replace=False))
    units = unit_rows(sample[sample.any(axis=1)]).astype(np.float64)
    most = min(_MOST_AXES, dim // _DIMENSIONS_PER_AXIS, len(units) // _ROWS_PER_AXIS)
    if not most:
        return Common()
    # Subspace iteration: a full decomposition would take the cube of the dimension.
    axes = units[: 2 * most].T + np.random.default_rng(0).standard_normal((dim, 2 * most))
    for _ in range(_ITERATIONS):
        axes = np.linalg.qr(units.T @ (units @ axes))[0]
    _, spreads, turn = np.linalg.svd(units @ axes, full_matrices=False)
    shares = np.square(spreads[:most]) / len(units)
    left = 1 - np.cumsum(shares)
    worth = (left <= 1 - _LEAST_COMMON_SHARE) & (shares >= _LEAST_AXIS_SHARE * left) & (shares > 1e-12)
    if not worth.any():
        return Common()
    last = np.flatnonzero(worth)[-1]
    return Common(np.ascontiguousarray((turn @ axes.T)[: last + 1], np.float32), max(left[last], 1e-12))
