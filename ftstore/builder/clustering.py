"""k-means. The same points give the same centroids on any number of cores, while BLAS is held to one.

faiss would be a dependency of 70 MB for this one call.
"""

import numpy as np

from ftstore.kernels import building
from ftstore.system import parallel
from ftstore.system.progress import progress

# Measured: past this many columns BLAS finds the nearest of 256 centroids sooner than the kernel does.
_NARROW = 40
_FEW_DIMENSIONS = 8
_MOST_POINTS = 1000  # for each centroid; more no longer move it
# Lloyd's steps keep their direction for many rounds, so a longer one saves rounds. From 2 it would diverge.
_STRIDE = 1.8


def nearest(points: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """The number of each float32 point's nearest centroid."""
    size, dim = centroids.shape
    if size == 256 and dim <= _NARROW:
        return building.nearest_codes(np.ascontiguousarray(points), centroids, np.ones(dim, np.float32))[:, 0]
    halves = np.einsum("ij,ij->i", centroids, centroids) / 2
    codes = np.empty(len(points), np.min_scalar_type(size))
    for at in parallel.slices(len(points), 512):
        scores = points[at] @ centroids.T
        codes[at] = np.subtract(scores, halves, out=scores).argmax(axis=1)
    return codes


def kmeans(points: np.ndarray, k: int, iterations: int) -> np.ndarray:
    """k centroids (k, dim) for float32 points. With too few distinct points, centroids repeat."""
    if len(points) <= k:
        return points[np.arange(k) % len(points)]
    rng = np.random.default_rng(0)
    points = points.take(rng.permutation(len(points))[: _MOST_POINTS * k], axis=0)
    centroids = _seeds(points, k, rng)
    with progress("clustering", iterations, "rounds") as advance:
        for left in reversed(range(iterations)):
            means = _next_means(points, centroids)
            # A seed is far from its cell's mean by chance, not by drift, and the last round must settle.
            centroids = centroids + _STRIDE * (means - centroids) if 0 < left < iterations - 1 else means
            advance(1)
    return centroids


def _next_means(points: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """The mean of each centroid's points. A centroid that has none is moved, in place, to where it will."""
    codes = nearest(points, centroids)
    counts = np.bincount(codes, minlength=len(centroids))
    members = np.argsort(codes, kind="stable").astype(np.int32)
    sums = building.sum_rows(np.concatenate([[0], counts.cumsum()]), members, points)
    means = sums / np.maximum(counts, 1).astype(np.float32)[:, None]
    if idle := np.flatnonzero(counts == 0).tolist():
        centroids[idle] = means[idle] = _worst_served(points, means, codes, len(idle))
    return means


def _seeds(points: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """Where points have density p in d dimensions, the best centroids have density p ** (d / (d + 2)).

    Lloyd's rounds reach that slowly if d is small. A point's distance to random seeds goes as p ** (-1 / d),
    so it gives the odds with which to draw better ones.
    """
    dim = points.shape[1]
    if dim > _FEW_DIMENSIONS:
        return points[:k].copy()
    gaps = points - points[nearest(points, points[-k:]).astype(int) - k]
    odds = np.einsum("ij,ij->i", gaps, gaps) ** (dim / (dim + 2))
    return points[np.argpartition(-odds / rng.exponential(size=len(odds)), k)[:k]]


def _worst_served(points: np.ndarray, means: np.ndarray, codes: np.ndarray, count: int) -> np.ndarray:
    """New places for centroids that no point chose: the points farthest from their own, without twins."""
    gaps = points - means[codes]
    farthest = np.unique(np.einsum("ij,ij->i", gaps, gaps), return_index=True)[1][::-1]
    return points[np.resize(farthest, count)]
