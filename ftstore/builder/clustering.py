"""k-means, from faiss."""

import numpy as np

# faiss's special kernels for fewer columns than this train eight times slower than its general one.
_FEWEST_COLUMNS = 12


def kmeans(points: np.ndarray, k: int, iterations: int, *, spherical: bool = False) -> np.ndarray:
    """k centroids (k, dim) for float32 points. With too few distinct points, centroids repeat."""
    if len(points) <= k:
        return points[np.arange(k) % len(points)]
    import faiss

    dim = points.shape[1]
    padded = np.pad(points, [(0, 0), (0, max(0, _FEWEST_COLUMNS - dim))])
    model = faiss.Kmeans(
        padded.shape[1],
        k,
        niter=iterations,
        spherical=spherical,
        min_points_per_centroid=1,
        max_points_per_centroid=1000,
    )
    # One thread gives the same centroids on any number of cores, and leaves no pool to break a fork.
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        model.train(padded)
    finally:
        faiss.omp_set_num_threads(threads)
    return np.asarray(model.centroids)[:, :dim].copy()


def nearest(points: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    halves = np.einsum("ij,ij->i", centroids, centroids) / 2
    found = np.empty(len(points), np.int64)
    for start in range(0, len(points), 512):
        scores = points[start : start + 512] @ centroids.T
        scores -= halves
        found[start : start + 512] = scores.argmax(axis=1)
    return found
