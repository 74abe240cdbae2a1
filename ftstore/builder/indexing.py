"""What makes search fast: per-row bounds for the exact scan, and the sketches of the approximate one."""

import numpy as np

from ftstore import kernels
from ftstore.builder import grids
from ftstore.builder.candidates import Workspace
from ftstore.builder.codecs import decode
from ftstore.format.contents import Bounds, Contents, SearchIndex, Table, Tier
from ftstore.model import Model
from ftstore.model.geometry import lengths
from ftstore.quality import neighbours
from ftstore.system import parallel

_RECALL = 0.983  # aimed at on the builder's queries, so that 0.97 holds on others
_QUERIES, _FIRST_CANDIDATES, _GROWTH = 300, 100, 1.25  # the search for how many sketches to check
_SAMPLE_ROWS, _SAMPLE_VALUES, _ITERATIONS = 20_000, 20_000_000, 10  # for fitting the planes; estimates
_ROUNDING = 2e-7  # by which two sums for one cosine may differ
_BITS, _AXES = 128, 160  # the format's sketch, and the principal axes that it draws on; an estimate
_GRID_ROWS = 2000  # whose codes weigh the centroids
_USUAL_MISS = 0.8  # the share of rows within the stated miss; the others get a longer bound in its place
_MAX_CANDIDATES = 60_000  # keeps a query's private memory at 2 MB


def blank(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """An array that has a shape and takes no memory, for measuring a file before it is made."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def with_bounds(table: Table, dim: int, work: Workspace | None, measured: bool) -> Table:
    """Without `work`, the bounds are blank. If `measured`, quantized rows keep their exact lengths too."""
    tiers = [
        tier._replace(bounds=tier.bounds or _fit_bounds(tier, dim, table.basis, work, measured))
        for tier in table.tiers
    ]
    return table._replace(tiers=tuple(tiers))


def _fit_bounds(
    tier: Tier, dim: int, basis: np.ndarray | None, work: Workspace | None, measured: bool
) -> Bounds | None:
    spatial = [part.codes for part in tier.parts if not part.in_basis]
    if not (tier.rows and spatial and all(c.itemsize <= 2 and c.dtype.kind in "iu" for c in spatial)):
        return None
    measured = measured and tier.codec == "pq" and tier.order is None
    last = tier.parts[-1]
    gridded = grids.suits(last) and tier.order is None
    if work is None:
        exact = blank((tier.rows,), np.float32) if measured else None
        grid = blank((5,), np.float32) if gridded else None
        return Bounds(blank((tier.rows, 2), np.uint8), blank((2, 256), np.float32), exact, grid)
    sums, grid = [tier.parts, (last,)], None
    if gridded and last.codebook is not None:
        uses = np.bincount(last.codes[:: tier.rows // _GRID_ROWS + 1].ravel(), minlength=256)
        grid = grids.fit(last.codebook.reshape(256, 2), uses)
        sums.append(grids.misses(tier, grid))

    def measure(rows: np.ndarray) -> np.ndarray:
        order = rows if tier.order is None else tier.order[rows]
        return np.stack([lengths(decode(Tier(len(rows), parts, order=order), dim, basis)) for parts in sums])

    sizes = np.hstack(work.in_blocks("bounding", tier.rows, measure))
    if grid is not None:
        share = np.float32(max(np.quantile(sizes[2] / np.maximum(sizes[1], 1e-30), _USUAL_MISS), 1e-3))
        grid, sizes = np.append(grid, share), np.stack([sizes[0], np.maximum(sizes[1], sizes[2] / share)])
    levels = np.quantile(sizes, np.linspace(0, 1, 256), axis=1).T * [[1 - 1e-5], [1 + 1e-5]]
    levels = np.ascontiguousarray(levels, np.float32)
    codes = [np.searchsorted(levels[0], sizes[0], "right") - 1, np.searchsorted(levels[1], sizes[1])]
    exact = None
    if measured:
        scales = (
            1
            if tier.scales is None
            else tier.scales[:, 0]
            if tier.scale_levels is None
            else tier.scale_levels[tier.scales[:, 0]]
        )
        exact = (sizes[0] * (np.asarray(scales) > 0)).astype(np.float32)
    return Bounds(np.stack(codes, axis=1).clip(0, 255).astype(np.uint8), levels, exact, grid)


def fit_index(contents: Contents, work: Workspace | None) -> SearchIndex:
    """Without `work`, the index is blank."""
    size, rng = contents.vocabulary.words.size, np.random.default_rng(0)
    if work is None:
        planes = blank((_BITS, contents.dim), np.float32), blank((_BITS,), np.float32)
        return SearchIndex(*planes, blank((_BITS // 32, size), np.uint32), _MAX_CANDIDATES)
    core, drawn = kernels.Core(contents), min(size, _SAMPLE_ROWS, _SAMPLE_VALUES // contents.dim)
    axes, centres = _fit_planes(core.rows(rng.choice(size, drawn, replace=False), True))

    def sketch(rows: np.ndarray) -> np.ndarray:
        sides = core.rows(rows, True) @ axes.T > centres
        return np.packbits(sides, axis=1, bitorder="little").view(np.uint32).T

    index = SearchIndex(
        axes, centres, np.ascontiguousarray(np.hstack(work.in_blocks("indexing", size, sketch))), 1
    )
    core = kernels.Core(contents._replace(search_index=index))
    # Common words have the vaguest neighbours, so both they and words drawn evenly must reach the recall.
    common = (size ** rng.random(_QUERIES)).astype(np.int64) - 1
    words = np.concatenate([common, rng.integers(size, size=_QUERIES)])
    queries, candidates = core.rows(words, True), _FIRST_CANDIDATES
    if size > candidates:
        tenths = neighbours.nearest(Model.over(contents), queries, words, 10, work.threads)[:, -1]
        cosines = np.einsum("ij,ij->i", queries, core.rows(tenths, True)) - _ROUNDING
        for group in parallel.slices(len(words), _QUERIES):
            candidates = _candidates_needed(core, queries[group], cosines[group], candidates, work.threads)
    return index._replace(candidates=candidates)


def _fit_planes(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Iterative quantization: turn the main principal axes until the sample lies far from every plane."""
    mean = sample.mean(axis=0)
    centred = sample - mean
    principal = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :_AXES]
    points = centred @ principal
    turn = np.random.default_rng(0).standard_normal((principal.shape[1], _BITS), np.float32)
    for _ in range(_ITERATIONS):
        left, _, right = np.linalg.svd(points.T @ np.sign(points @ turn), full_matrices=False)
        turn = left @ right
    axes = np.ascontiguousarray((principal @ turn).T)
    return axes, axes @ mean


def _candidates_needed(
    core: kernels.Core, queries: np.ndarray, tenths: np.ndarray, candidates: int, threads: int
) -> int:
    size = core.contents.vocabulary.words.size
    live = [(query, tenth) for query, tenth in zip(queries, tenths, strict=True) if query.any()]

    def missed_by(asked: tuple[np.ndarray, float]) -> int:
        found = kernels.nearest(core, asked[0], min(11, size), 0, size, candidates)
        return sum(score < asked[1] for score, _ in found)

    while candidates < min(size, _MAX_CANDIDATES):
        missed = sum(parallel.run(missed_by, live, threads))
        if missed <= (1 - _RECALL) * 10 * len(live):
            break
        candidates = min(int(candidates * (2 if missed > len(live) / 2 else _GROWTH)), _MAX_CANDIDATES)
    return candidates
