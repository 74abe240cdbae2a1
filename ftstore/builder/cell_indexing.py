"""Builds the index of cells, and measures the allowances that each recall needs."""

import numpy as np

from ftstore.builder.candidates import Workspace
from ftstore.builder.clustering import kmeans, nearest
from ftstore.format.contents import CellIndex, Contents
from ftstore.model import Model, inner
from ftstore.quality import neighbours

_CELLS_PER_ROOT = 2  # times the root of the words, which balances scoring the cells against reading them
_ROWS_PER_CELL, _ITERATIONS, _SAMPLE_VALUES = 40, 8, 30_000_000  # for k-means; estimates
_QUERIES = 600  # each of common words and of words drawn evenly
_RECALLS = 1 - 0.5 * 0.9 ** np.arange(53)  # up to 0.998, which 6,000 neighbours can still tell
_CELLS_SHARE = 0.9  # of the allowed misses: reading more cells costs more than scoring more rows


def fit_cell_index(contents: Contents, work: Workspace) -> CellIndex:
    model, rng = Model.over(contents), np.random.default_rng(0)
    core, size, dim = inner(model).core, len(model), model.dim
    count = max(1, min(int(_CELLS_PER_ROOT * size**0.5), size // _ROWS_PER_CELL, 2**14))
    drawn = min(size, max(min(_ROWS_PER_CELL * count, _SAMPLE_VALUES // dim), 4 * count))
    sample = core.rows(rng.choice(size, drawn, replace=False), True)
    codes, steps = _as_bytes(kmeans(sample, count, _ITERATIONS), axis=1)
    centroids, sample = codes * steps, sample[: _SAMPLE_VALUES // 5 // dim + 1]
    axis_codes, axis_step = _as_bytes(
        _fit_axes(sample - centroids[nearest(sample, centroids)], rng), axis=None
    )
    axes = axis_codes * axis_step

    def describe(indexes: np.ndarray) -> tuple[np.ndarray, ...]:
        rows = core.rows(indexes, True)
        cells = nearest(rows, centroids)
        rows -= centroids[cells]
        sides, energy = rows @ axes.T, np.einsum("ij,ij->i", rows, rows)
        # With this factor a sketch gives the right product for a query along the difference itself.
        factors = energy / np.maximum(np.abs(sides).sum(axis=1), 0.05 * np.sqrt(energy * len(axes)) + 1e-30)
        return cells, np.packbits(sides > 0, axis=1, bitorder="little").view(np.uint32), factors, energy

    cells, bits, factors, energy = map(
        np.concatenate, zip(*work.in_blocks("indexing", size, describe), strict=True)
    )
    members = np.bincount(cells, minlength=count)
    radii = np.sqrt(np.bincount(cells, energy, count) / np.maximum(members, 1)) + 1e-3
    factor_step = max(float(factors.max()), 1e-12) / 255
    factors = np.maximum(np.rint(factors / factor_step), 1).astype(np.uint8)

    # Common words have the vaguest neighbours, so both they and words drawn evenly must reach a recall.
    words = np.concatenate(
        [(size ** rng.random(_QUERIES)).astype(np.int64) - 1, rng.integers(size, size=_QUERIES)]
    )
    queries = core.rows(words, True)
    if (present := queries.any(axis=1)).any():  # a zero vector has no neighbours to find
        words, queries = words[present], queries[present]
    found = neighbours.nearest(model, queries, words, neighbours.TOP, work.threads)
    tenths = np.einsum("ij,ij->i", queries, core.rows(found[:, -1], True))[:, None] if found.size else found
    gaps = tenths - np.take_along_axis(queries @ centroids.T, cells[found], axis=1)
    signs = np.unpackbits(bits[found].view(np.uint8), axis=2, bitorder="little") * np.float32(2) - 1
    beyond_sketch = gaps / (factors[found] * factor_step) - np.einsum("ijk,ik->ij", signs, queries @ axes.T)
    allowances = [
        np.quantile(needed, 1 - share * (1 - _RECALLS)) if needed.size else 0 * _RECALLS
        for needed, share in [(gaps / radii[cells[found]], _CELLS_SHARE), (beyond_sketch, 1 - _CELLS_SHARE)]
    ]

    order, padding = np.argsort(cells, kind="stable"), -size % 16
    blocks = np.pad(bits[order], [(0, padding), (0, 0)]).reshape(-1, 16, bits.shape[1])
    return CellIndex(
        centroids=codes,
        sizes=np.stack([steps[:, 0], radii], axis=1).astype(np.float32),
        starts=np.concatenate([[0], np.cumsum(members)]).astype(np.uint32),
        words=order.astype(np.uint32),
        axes=axis_codes,
        sketches=np.ascontiguousarray(blocks.transpose(0, 2, 1)).reshape(len(blocks), -1),
        factors=np.pad(factors[order], (0, padding)),
        steps=np.array([axis_step.item(), factor_step], np.float32),
        allowances=np.stack([_RECALLS, *allowances], axis=1).astype(np.float32),
    )


def _as_bytes(values: np.ndarray, axis: int | None) -> tuple[np.ndarray, np.ndarray]:
    step = np.maximum(np.abs(values).max(axis=axis, keepdims=True) / 127, 1e-12).astype(np.float32)
    return np.ascontiguousarray(np.rint(values / step), np.int8), step


def _fit_axes(differences: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The differences' main principal axes, turned at random so that every bit tells as much."""
    bits = 128 if differences.shape[1] <= 64 else 256
    principal = np.linalg.eigh(differences.T @ differences)[1][:, ::-1][:, :bits]
    return np.linalg.qr(rng.standard_normal((bits, bits)))[0][:, : principal.shape[1]] @ principal.T
