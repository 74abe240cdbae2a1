"""What makes search fast: per-row bounds for the exact scan, and the sketches of the approximate one."""

import numpy as np

from ftstore import kernels
from ftstore.builder.codecs import decode, lengths
from ftstore.builder.material import Material
from ftstore.format.contents import Bounds, Contents, SearchIndex, Tier
from ftstore.model import Model
from ftstore.quality import neighbours
from ftstore.system import parallel

_RECALL = 0.983  # aimed at on the builder's queries, so that 0.97 holds on others
_QUERIES = 300
_ROUNDING = 2e-7  # by which two sums for one cosine may differ
_BITS, _AXES = 128, 160
_MAX_CANDIDATES = 60_000  # keeps a query's private memory at 2 MB


def blank(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """An array that has a shape and takes no memory, for measuring a file before it is made."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def takes_bounds(tier: Tier) -> bool:
    spatial = [part for part in tier.parts if not part.in_basis]
    codes = all(part.codes.itemsize <= 2 and part.codes.dtype.kind in "iu" for part in spatial)
    return codes and tier.rows > 0 and bool(spatial)


def blank_bounds(tier: Tier) -> Bounds:
    return Bounds(blank((tier.rows, 2), np.uint8), blank((2, 256), np.float32))


def fit_bounds(tier: Tier, basis: np.ndarray | None, material: Material) -> Bounds:
    whole = tier._replace(scales=None, scale_levels=None, bounds=None)
    last = whole._replace(parts=tier.parts[-1:])

    def measure(block: slice) -> np.ndarray:
        rows = np.arange(block.start, block.stop)
        pieces = [
            piece._replace(rows=len(rows), order=rows if tier.order is None else tier.order[block])
            for piece in (whole, last)
        ]
        return np.stack([lengths(decode(piece, material.dim, basis)) for piece in pieces])

    sizes = np.hstack(material.in_blocks("bounding", tier.rows, measure))
    levels = np.quantile(sizes, np.linspace(0, 1, 256), axis=1).T * [[1 - 1e-5], [1 + 1e-5]]
    levels = np.ascontiguousarray(levels, np.float32)
    codes = [np.searchsorted(levels[0], sizes[0], "right") - 1, np.searchsorted(levels[1], sizes[1])]
    return Bounds(np.stack(codes, axis=1).clip(0, 255).astype(np.uint8), levels)


def blank_index(words: int, dim: int) -> SearchIndex:
    planes = blank((_BITS, dim), np.float32), blank((_BITS,), np.float32)
    return SearchIndex(*planes, blank((_BITS // 32, words), np.uint32), _MAX_CANDIDATES)


def fit_index(contents: Contents, material: Material) -> SearchIndex:
    core, size = kernels.Core(contents), contents.vocabulary.words.size
    rng = np.random.default_rng(0)
    axes, centres = _fit_planes(
        core.rows(rng.choice(size, min(size, 20_000, 20_000_000 // contents.dim), replace=False), True)
    )

    def sketch(block: slice) -> np.ndarray:
        sides = core.rows(np.arange(block.start, block.stop), True) @ axes.T > centres
        return np.packbits(sides, axis=1, bitorder="little").view(np.uint32).T

    index = SearchIndex(
        axes, centres, np.ascontiguousarray(np.hstack(material.in_blocks("indexing", size, sketch))), 1
    )
    core = kernels.Core(contents._replace(search_index=index))
    # Common words have the vaguest neighbours, so both they and words drawn evenly must reach the recall.
    words = np.concatenate(
        [(size ** rng.random(_QUERIES)).astype(np.int64) - 1, rng.integers(size, size=_QUERIES)]
    )
    queries, candidates = core.rows(words, True), 100
    if size > candidates:
        tenths = neighbours.nearest(Model.over(contents), queries, words, 10, material.threads)[:, -1]
        cosines = np.einsum("ij,ij->i", queries, core.rows(tenths, True)) - _ROUNDING
        for group in parallel.slices(len(words), _QUERIES):
            candidates = _candidates_needed(
                core, queries[group], cosines[group], candidates, material.threads
            )
    return index._replace(candidates=candidates)


def _fit_planes(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Iterative quantization: turn the main principal axes until the sample lies far from every plane."""
    mean = sample.mean(axis=0)
    centred = sample - mean
    principal = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :_AXES]
    points = centred @ principal
    turn = np.random.default_rng(0).standard_normal((principal.shape[1], _BITS), np.float32)
    for _ in range(10):
        left, _, right = np.linalg.svd(points.T @ np.sign(points @ turn), full_matrices=False)
        turn = left @ right
    axes = np.ascontiguousarray((principal @ turn).T)
    return axes, axes @ mean


def _candidates_needed(
    core: kernels.Core, queries: np.ndarray, tenths: np.ndarray, candidates: int, threads: int
) -> int:
    size = core.contents.vocabulary.words.size
    live, tenths = list(queries[queries.any(axis=1)]), tenths[queries.any(axis=1)]

    def found(checked: int) -> list[list[tuple[float, int]]]:
        return parallel.run(
            lambda query: kernels.nearest(core, query, min(11, size), 0, size, checked), live, threads
        )

    while candidates < min(size, _MAX_CANDIDATES):
        missed = sum(
            score < tenth
            for pairs, tenth in zip(found(candidates), tenths, strict=True)
            for score, _ in pairs
        )
        if missed <= (1 - _RECALL) * 10 * len(live):
            break
        candidates = min(int(candidates * (2 if missed > len(live) / 2 else 1.25)), _MAX_CANDIDATES)
    return candidates
