"""Builds the index of cells, and measures the allowances that each recall needs."""

from typing import NamedTuple

import numpy as np

from ftstore.builder.candidates import Workspace
from ftstore.builder.clustering import kmeans, nearest
from ftstore.builder.indexing import query_words
from ftstore.format.contents import CellIndex, Contents
from ftstore.model import Model, inner
from ftstore.quality import neighbours

_CELLS_PER_ROOT = 2  # times the root of the words, which balances scoring the cells against reading them
_ROWS_PER_CELL, _ITERATIONS, _SAMPLE_VALUES = 40, 8, 30_000_000  # for k-means; estimates
_QUERIES = 600  # each of common words and of words drawn evenly
_RECALLS = 1 - 0.5 * 0.9 ** np.arange(53)  # up to 0.998, which 6,000 neighbours can still tell
_CELLS_SHARE = 0.9  # of the allowed misses: reading more cells costs more than scoring more rows
_MOST_CELLS = 2**14
_WORDS_PER_BLOCK = 16  # whose sketches the format stores side by side


class _Sketches(NamedTuple):
    """For each word, its cell and how it differs from that cell's centroid."""

    cells: np.ndarray
    bits: np.ndarray  # on which side of each axis the difference lies
    factors: np.ndarray  # what turns a product with those signs into one with the difference
    energy: np.ndarray  # of the difference


def fit_cell_index(contents: Contents, work: Workspace) -> CellIndex:
    model, rng = Model.over(contents), np.random.default_rng(0)
    size, dim = len(model), model.dim
    count = max(1, min(int(_CELLS_PER_ROOT * size**0.5), size // _ROWS_PER_CELL, _MOST_CELLS))

    # Fit the cells, and then the axes along which words differ from their cells.
    drawn = min(size, max(min(_ROWS_PER_CELL * count, _SAMPLE_VALUES // dim), 4 * count))
    sample = inner(model).core.rows(rng.choice(size, drawn, replace=False), True)
    centroid_codes, centroid_steps = _as_bytes(kmeans(sample, count, _ITERATIONS), axis=1)
    centroids = centroid_codes * centroid_steps
    sample = sample[: _SAMPLE_VALUES // 5 // dim + 1]
    differences = sample - centroids[nearest(sample, centroids)]
    axis_codes, axis_step = _as_bytes(_fit_axes(differences, rng), axis=None)
    axes = axis_codes * axis_step

    # Sketch every word, and measure the search on the factors as the file will have them.
    sketches = _sketch(model, centroids, axes, work)
    members = np.bincount(sketches.cells, minlength=count)
    radii = np.sqrt(np.bincount(sketches.cells, sketches.energy, count) / np.maximum(members, 1)) + 1e-3
    factor_step = max(float(sketches.factors.max()), 1e-12) / 255
    factor_codes = np.maximum(np.rint(sketches.factors / factor_step), 1).astype(np.uint8)
    sketches = sketches._replace(factors=factor_codes * factor_step)
    words = query_words(size, _QUERIES, rng)
    allowances = _allowances(model, words, centroids, radii, axes, sketches, work.threads)

    order = np.argsort(sketches.cells, kind="stable")
    return CellIndex(
        centroids=centroid_codes,
        sizes=np.stack([centroid_steps[:, 0], radii], axis=1).astype(np.float32),
        starts=np.concatenate([[0], np.cumsum(members)]).astype(np.uint32),
        words=order.astype(np.uint32),
        axes=axis_codes,
        sketches=_side_by_side(sketches.bits[order]),
        factors=np.pad(factor_codes[order], (0, -size % _WORDS_PER_BLOCK)),
        steps=np.array([axis_step.item(), factor_step], np.float32),
        allowances=allowances,
    )


def with_later_words(index: CellIndex, model: Model, work: Workspace) -> CellIndex:
    """Put the model's words that come after those in `index` at the ends of their cells."""
    size, (axis_step, factor_step) = len(index.words), index.steps
    later = _sketch(model, index.centroids * index.sizes[:, :1], index.axes * axis_step, work, first=size)
    order = np.argsort(later.cells, kind="stable")
    cells = later.cells[order].astype(np.int64)
    ends = index.starts[cells + 1].astype(np.int64)
    blocks = index.sketches.reshape(len(index.sketches), -1, _WORDS_PER_BLOCK)
    bits = blocks.transpose(0, 2, 1).reshape(-1, blocks.shape[1])[:size]
    factor_codes = np.rint(later.factors[order] / factor_step).clip(1, 255).astype(np.uint8)
    factors = np.insert(index.factors[:size], ends, factor_codes)
    return index._replace(
        starts=(index.starts + cells.searchsorted(np.arange(len(index.starts)))).astype(np.uint32),
        words=np.insert(index.words, ends, size + order),
        sketches=_side_by_side(np.insert(bits, ends, later.bits[order], axis=0)),
        factors=np.pad(factors, (0, -len(factors) % _WORDS_PER_BLOCK)),
    )


def _side_by_side(bits: np.ndarray) -> np.ndarray:
    """From a sketch in each row to the format's blocks."""
    padded = np.pad(bits, [(0, -len(bits) % _WORDS_PER_BLOCK), (0, 0)])
    blocks = padded.reshape(-1, _WORDS_PER_BLOCK, bits.shape[1])
    return np.ascontiguousarray(blocks.transpose(0, 2, 1)).reshape(len(blocks), -1)


def _sketch(
    model: Model, centroids: np.ndarray, axes: np.ndarray, work: Workspace, first: int = 0
) -> _Sketches:
    def sketch_block(indexes: np.ndarray) -> _Sketches:
        rows = inner(model).core.rows(first + indexes, True)
        cells = nearest(rows, centroids)
        rows -= centroids[cells]
        sides, energy = rows @ axes.T, np.einsum("ij,ij->i", rows, rows)
        # With this factor a sketch gives the right product for a query along the difference itself.
        factors = energy / np.maximum(np.abs(sides).sum(axis=1), 0.05 * np.sqrt(energy * len(axes)) + 1e-30)
        bits = np.packbits(sides > 0, axis=1, bitorder="little").view(np.uint32)
        return _Sketches(cells, bits, factors, energy)

    blocks = work.in_blocks("indexing", len(model) - first, sketch_block)
    return _Sketches(*map(np.concatenate, zip(*blocks, strict=True)))


def _allowances(
    model: Model,
    words: np.ndarray,
    centroids: np.ndarray,
    radii: np.ndarray,
    axes: np.ndarray,
    sketches: _Sketches,
    threads: int,
) -> np.ndarray:
    """For each recall, how far beyond a cell's estimate, and a sketch's, the true neighbours may lie."""
    core = inner(model).core
    queries = core.rows(words, True)
    if (present := queries.any(axis=1)).any():  # a zero vector has no neighbours to find
        words, queries = words[present], queries[present]
    found = neighbours.nearest(model, queries, words, neighbours.TOP, threads)
    of_cells = of_sketches = np.zeros(len(_RECALLS))
    if found.size:
        cells = sketches.cells[found]
        tenths = np.einsum("ij,ij->i", queries, core.rows(found[:, -1], True))[:, None]
        beyond_cell = tenths - np.take_along_axis(queries @ centroids.T, cells, axis=1)
        sides = np.unpackbits(sketches.bits[found].view(np.uint8), axis=2, bitorder="little")
        by_sketch = np.einsum("ijk,ik->ij", sides * np.float32(2) - 1, queries @ axes.T)
        beyond_sketch = beyond_cell / sketches.factors[found] - by_sketch
        of_cells = np.quantile(beyond_cell / radii[cells], 1 - _CELLS_SHARE * (1 - _RECALLS))
        of_sketches = np.quantile(beyond_sketch, 1 - (1 - _CELLS_SHARE) * (1 - _RECALLS))
    return np.stack([_RECALLS, of_cells, of_sketches], axis=1).astype(np.float32)


def _as_bytes(values: np.ndarray, axis: int | None) -> tuple[np.ndarray, np.ndarray]:
    step = np.maximum(np.abs(values).max(axis=axis, keepdims=True) / 127, 1e-12).astype(np.float32)
    return np.ascontiguousarray(np.rint(values / step), np.int8), step


def _fit_axes(differences: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The differences' main principal axes, turned at random so that every bit tells as much."""
    bits = 128 if differences.shape[1] <= 64 else 256
    principal = np.linalg.eigh(differences.T @ differences)[1][:, ::-1][:, :bits]
    return np.linalg.qr(rng.standard_normal((bits, bits)))[0][:, : principal.shape[1]] @ principal.T
