"""k-means, beside faiss's."""

import faiss
import numpy as np
import pytest
from fasttext_files import clustered_rows, random_rows

from ftstore.builder.clustering import kmeans, nearest


def error(points, centroids):
    return np.square(points[:, None] - centroids).sum(axis=2).min(axis=1).mean()


@pytest.mark.parametrize(
    ("make", "dim", "k", "share"),
    [
        (random_rows, 1, 256, 0.6),
        (random_rows, 2, 256, 1),
        (random_rows, 5, 256, 1.02),
        (clustered_rows, 60, 20, 1.05),
    ],
)
def test_unseen_points_are_served_as_well_as_by_faiss(make, dim, k, share):
    unseen, points = np.split(make(14_000, dim), [2000])
    peer = faiss.Kmeans(dim, k, niter=16)
    peer.train(points)
    assert error(unseen, kmeans(points, k, 12)) < share * error(unseen, peer.centroids)


@pytest.mark.parametrize(("dim", "k"), [(3, 256), (50, 256), (50, 300), (2, 1)])
def test_nearest_is_nearest(dim, k):
    points, centroids = random_rows(700, dim, 1), random_rows(k, dim, 2)
    found = np.square(points - centroids[nearest(points, centroids)]).sum(axis=1).mean()
    assert found == pytest.approx(error(points, centroids), rel=1e-4)


@pytest.mark.parametrize("dim", [2, 50])
def test_repeated_points_waste_no_centroid(dim):
    distinct = random_rows(200, dim)
    points = np.concatenate([distinct, np.zeros((5000, dim), np.float32)])
    assert error(distinct, kmeans(points, 256, 12)) < 1e-4 * dim
    assert not kmeans(points[200:], 256, 12).any()
