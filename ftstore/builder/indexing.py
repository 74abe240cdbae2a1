"""What makes search fast: per-row bounds for the exact scan, and the cells of the approximate one."""

import numpy as np

from ftstore import kernels
from ftstore.builder import clustering
from ftstore.builder.codecs import decode, lengths
from ftstore.builder.material import Material
from ftstore.contents import Bounds, Contents, Part, SearchIndex, Table, Tier

_RECALL = 0.983  # aimed at on the builder's queries, so that 0.97 holds on others
_QUERIES = 300


def blank(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """An array that has a shape and takes no memory, for measuring a file before it is made."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def takes_bounds(tier: Tier) -> bool:
    codes = all(
        not part.in_basis and part.codes.itemsize <= 2 and part.codes.dtype.kind in "iu"
        for part in tier.parts
    )
    return codes and tier.rows > 0 and bool(tier.parts)


def blank_bounds(tier: Tier) -> Bounds:
    return Bounds(blank((tier.rows, 2), np.uint8), blank((2, 256), np.float32))


def fit_bounds(tier: Tier, material: Material) -> Bounds:
    whole = tier._replace(scales=None, scale_levels=None, bounds=None)
    last = whole._replace(parts=tier.parts[-1:])

    def measure(block: slice) -> np.ndarray:
        rows = np.arange(block.start, block.stop)
        pieces = [
            piece._replace(rows=len(rows), order=rows if tier.order is None else tier.order[block])
            for piece in (whole, last)
        ]
        return np.stack([lengths(decode(piece, material.dim)) for piece in pieces])

    sizes = np.hstack(material.in_blocks("bounding", tier.rows, measure))
    levels = np.quantile(sizes, np.linspace(0, 1, 256), axis=1).T * [[1 - 1e-5], [1 + 1e-5]]
    levels = np.ascontiguousarray(levels, np.float32)
    codes = [np.searchsorted(levels[0], sizes[0], "right") - 1, np.searchsorted(levels[1], sizes[1])]
    return Bounds(np.stack(codes, axis=1).clip(0, 255).astype(np.uint8), levels)


def _cell_count(words: int) -> int:
    return max(1, min(words // 8, int(3 * words**0.5)))


def _index(centroids: np.ndarray, gain: np.ndarray, ends: np.ndarray, members: np.ndarray) -> SearchIndex:
    return SearchIndex(
        Table((Tier(len(centroids), (Part(centroids, gain=gain),)),)), ends, members, len(centroids)
    )


def blank_index(words: int, dim: int) -> SearchIndex:
    cells = _cell_count(words)
    return _index(
        blank((cells, dim), np.int8),
        blank((dim,), np.float32),
        blank((cells,), np.uint32),
        blank((words,), np.uint32),
    )


def fit_index(contents: Contents, material: Material) -> SearchIndex:
    """Cluster the stored vectors, then find how many cells a query must read to reach the recall."""
    core, size = kernels.Core(contents), contents.vocabulary.words.size
    cells, rng = _cell_count(size), np.random.default_rng(0)
    sample = core.rows(rng.choice(size, min(size, 32 * cells), replace=False), True)
    centroids = clustering.kmeans(sample, cells, 7, spherical=True)
    gain = np.maximum(np.abs(centroids).max(axis=0) / 127, 1e-12).astype(np.float32)
    codes = np.rint(centroids / gain).astype(np.int8)
    centroids = codes * gain
    parts = material.in_blocks(
        "indexing",
        size,
        lambda at: (core.rows(np.arange(at.start, at.stop), True) @ centroids.T).argmax(axis=1),
    )
    cell_of = np.concatenate(parts)
    ends = np.cumsum(np.bincount(cell_of, minlength=cells)).astype(np.uint32)
    index = _index(codes, gain, ends, np.argsort(cell_of, kind="stable").astype(np.uint32))

    def probes_needed(words: np.ndarray) -> int:
        ranks = [0]
        for word, query in zip(words, core.rows(words, True), strict=True):
            scores = centroids @ query
            found = kernels.nearest(core, query, min(11, size), 0, size, 0) if query.any() else []
            ranks += [int((scores > scores[cell_of[other]]).sum()) for _, other in found if other != word]
        return int(np.quantile(ranks, _RECALL, method="higher")) + 1

    common = (size ** rng.random(_QUERIES)).astype(np.int64) - 1
    return index._replace(probes=max(probes_needed(common), probes_needed(rng.integers(size, size=_QUERIES))))
