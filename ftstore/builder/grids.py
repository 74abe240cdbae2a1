"""Numbers a codebook of pairs so that a code's two halves say roughly where its centroid lies.

A search then bounds a row from the codes themselves, with no table to look them up in.
"""

import numpy as np

from ftstore.format.contents import Part, Tier

_HALVES = np.stack(np.divmod(np.arange(256), 16), axis=1)
_ROUNDS = 24  # of swaps; the codebooks that were tried had settled after ten


def arranged(centroids: np.ndarray, uses: np.ndarray) -> np.ndarray:
    """The 256 centroids in their best order, as floats whose low 16 bits are zero.

    That rounding adds about a thousandth to the squared error, and lets AVX-512 decode 64 codes at once.
    """
    columns = np.argsort(centroids[:, 0], kind="stable").reshape(16, 16)
    order = np.take_along_axis(columns, np.argsort(centroids[columns, 1], kind="stable"), axis=1).ravel()
    codes = np.arange(256)
    for _ in range(_ROUNDS):
        gaps = centroids[order, None] - _points(fit(centroids[order], uses[order]))
        costs = uses[order, None] * (gaps[..., 0] ** 2 + gaps[..., 1] ** 2)
        saved = costs.diagonal()[:, None] + costs.diagonal() - (costs + costs.T)
        partner = saved.argmax(axis=1)
        swaps = (partner[partner] == codes) & (saved[codes, partner] > 0)
        if not swaps.any():
            break
        order = order[np.where(swaps, partner, codes)]
    return (centroids[order].view(np.uint32) + 0x8000 & 0xFFFF0000).view(np.float32)


def fit(centroids: np.ndarray, uses: np.ndarray) -> np.ndarray:
    """The even grid that is nearest the centroids: for each of the two dimensions, a start and a step."""
    weights = (uses[:, None] + 0.01) / (uses + 0.01).sum()
    middle, mean = (weights * _HALVES).sum(axis=0), (weights * centroids).sum(axis=0)
    offsets = _HALVES - middle
    steps = (weights * offsets * centroids).sum(axis=0) / (weights * offsets**2).sum(axis=0)
    return np.stack([mean - middle * steps, steps], axis=1).astype(np.float32)


def _points(grid: np.ndarray) -> np.ndarray:
    return grid[:, 0] + _HALVES * grid[:, 1].astype(np.float64)


def suits(part: Part) -> bool:
    widths = [width for _, width in part.subspaces]
    return part.shared and widths == [2] and part.centroids == 256 and part.codes.shape[1] >= 16


def misses(tier: Tier, grid: np.ndarray) -> tuple[Part, ...]:
    """Parts that add up to what the grid leaves out of the tier's quantizers."""
    *others, last = tier.parts
    assert last.codebook is not None
    left = (last.codebook.reshape(256, 2) - _points(grid)).astype(np.float32).ravel()
    return (*(part for part in others if sum(n for n, _ in part.subspaces) > 1), last._replace(codebook=left))
