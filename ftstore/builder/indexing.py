"""What makes search fast: per-row bounds for the exact scan, and the sketches of the approximate one."""

import numpy as np

from ftstore import kernels
from ftstore.builder import grids
from ftstore.builder.candidates import Workspace
from ftstore.builder.codecs import decode
from ftstore.format.contents import Bounds, Contents, Part, SearchIndex, Table, Tier
from ftstore.model import Model
from ftstore.model.geometry import lengths
from ftstore.quality import neighbours
from ftstore.system import parallel

_RECALL = 0.983  # aimed at on the builder's queries, so that 0.97 holds on others
_QUERIES, _FIRST_CANDIDATES, _GROWTH = 300, 100, 1.25  # the search for how many sketches to check
_SAMPLE_ROWS, _SAMPLE_VALUES, _ITERATIONS = 20_000, 20_000_000, 10  # for fitting the planes; estimates
_ROUNDING = 2e-7  # by which two sums for one cosine may differ
_BITS, _AXES = 128, 160  # the format's sketch, and the principal axes that it draws on; an estimate
_OUTWARD = 1e-5  # of a bound, to cover float32's rounding
_LEVELS = np.linspace(0, 1, 256)  # the quantiles that a byte names
_GRID_ROWS = 2000  # whose codes weigh the centroids
_USUAL_MISS = 0.8  # the share of rows within the stated miss; the others get a longer bound in its place
_MAX_CANDIDATES = 60_000  # keeps a query's private memory at 2 MB


def blank(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """An array that has a shape and takes no memory, for measuring a file before it is made."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def with_bounds(table: Table, dim: int, work: Workspace | None, with_lengths: bool) -> Table:
    """Without `work`, the bounds are blank. `with_lengths`, quantized rows keep their exact lengths too."""
    tiers = []
    for tier in table.tiers:
        bounds = tier.bounds
        if bounds is None and _can_be_bounded(tier):
            keeps_lengths = with_lengths and tier.codec == "pq" and tier.order is None
            if work is None:
                bounds = _blank_bounds(tier, keeps_lengths)
            else:
                bounds = _fit_bounds(tier, dim, table.basis, work, keeps_lengths)
        tiers.append(tier._replace(bounds=bounds))
    return table._replace(tiers=tuple(tiers))


def _can_be_bounded(tier: Tier) -> bool:
    """Bounds serve rows of small whole numbers. Floats are read as they are."""
    codes = [part.codes for part in tier.parts if not part.in_basis]
    return bool(tier.rows and codes) and all(c.itemsize <= 2 and c.dtype.kind in "iu" for c in codes)


def _has_grid(tier: Tier) -> bool:
    return grids.suits(tier.parts[-1]) and tier.order is None


def _blank_bounds(tier: Tier, keeps_lengths: bool) -> Bounds:
    return Bounds(
        codes=blank((tier.rows, 2), np.uint8),
        levels=blank((2, 256), np.float32),
        lengths=blank((tier.rows,), np.float32) if keeps_lengths else None,
        grid=blank((5,), np.float32) if _has_grid(tier) else None,
    )


def _fit_bounds(
    tier: Tier, dim: int, basis: np.ndarray | None, work: Workspace, keeps_lengths: bool
) -> Bounds:
    def lengths_of(parts: tuple[Part, ...]) -> np.ndarray:
        """Of each row's sum of these parts, before scaling."""

        def measure(rows: np.ndarray) -> np.ndarray:
            order = rows if tier.order is None else tier.order[rows]
            return lengths(decode(Tier(len(rows), parts, order=order), dim, basis))

        return np.concatenate(work.in_blocks("bounding", tier.rows, measure))

    last = tier.parts[-1]
    of_rows, of_last_part = lengths_of(tier.parts), lengths_of((last,))
    grid = None
    if _has_grid(tier) and last.codebook is not None:
        uses = np.bincount(last.codes[:: tier.rows // _GRID_ROWS + 1].ravel(), minlength=256)
        grid = grids.fit(last.codebook.reshape(256, 2), uses)
        # The file states a miss as a share of the last part's length, so a wide miss lengthens that bound.
        misses = lengths_of(grids.misses(tier, grid))
        share = np.float32(max(np.quantile(misses / np.maximum(of_last_part, 1e-30), _USUAL_MISS), 1e-3))
        of_last_part = np.maximum(of_last_part, misses / share)
        grid = np.append(grid, share)

    # A row's length is rounded down to one of 256 levels, and its last part's is rounded up.
    lower = lower_levels(of_rows)
    upper = (np.quantile(of_last_part, _LEVELS) * (1 + _OUTWARD)).astype(np.float32)
    codes = [np.searchsorted(lower, of_rows, "right") - 1, np.searchsorted(upper, of_last_part)]
    return Bounds(
        codes=np.stack(codes, axis=1).clip(0, 255).astype(np.uint8),
        levels=np.stack([lower, upper]),
        lengths=(of_rows * _has_scale(tier)).astype(np.float32) if keeps_lengths else None,
        grid=grid,
    )


def lower_levels(values: np.ndarray) -> np.ndarray:
    """256 rising levels, of which the first is below all of the lengths in `values`."""
    return (np.quantile(values, _LEVELS) * (1 - _OUTWARD)).astype(np.float32)


def _has_scale(tier: Tier) -> np.ndarray | bool:
    """For each row, whether its scale is above zero."""
    if tier.scales is None:
        return True
    if tier.scale_levels is None:
        return tier.scales[:, 0] > 0
    return tier.scale_levels[tier.scales[:, 0]] > 0


def query_words(size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` common words and then as many drawn evenly. The common ones have the vaguest neighbours."""
    common = (size ** rng.random(count)).astype(np.int64) - 1
    return np.concatenate([common, rng.integers(size, size=count)])


def fit_index(contents: Contents, work: Workspace | None) -> SearchIndex:
    """Without `work`, the index is blank."""
    size, rng = contents.vocabulary.words.size, np.random.default_rng(0)
    if work is None:
        planes = blank((_BITS, contents.dim), np.float32), blank((_BITS,), np.float32)
        return SearchIndex(*planes, blank((_BITS // 32, size), np.uint32), _MAX_CANDIDATES)
    core, drawn = kernels.Core(contents), min(size, _SAMPLE_ROWS, _SAMPLE_VALUES // contents.dim)
    axes, centres = _fit_planes(core.rows(rng.choice(size, drawn, replace=False), True))
    no_words = SearchIndex(axes, centres, np.zeros((_BITS // 32, 0), np.uint32), candidates=1)
    index = with_later_words(no_words, core, work)
    core = kernels.Core(contents._replace(search_index=index))
    words = query_words(size, _QUERIES, rng)  # each of the two groups must reach the recall
    queries, candidates = core.rows(words, True), _FIRST_CANDIDATES
    if size > candidates:
        tenths = neighbours.nearest(Model.over(contents), queries, words, neighbours.TOP, work.threads)[:, -1]
        cosines = np.einsum("ij,ij->i", queries, core.rows(tenths, True)) - _ROUNDING
        for group in parallel.slices(len(words), _QUERIES):
            candidates = _candidates_needed(core, queries[group], cosines[group], candidates, work.threads)
    return index._replace(candidates=candidates)


def with_later_words(index: SearchIndex, core: kernels.Core, work: Workspace) -> SearchIndex:
    """Sketch the model's words that come after those in `index`."""
    first = index.sketches.shape[1]

    def sketch(rows: np.ndarray) -> np.ndarray:
        sides = core.rows(first + rows, True) @ index.axes.T > index.centres
        return np.packbits(sides, axis=1, bitorder="little").view(np.uint32).T

    blocks = work.in_blocks("indexing", core.size - first, sketch)
    return index._replace(sketches=np.ascontiguousarray(np.hstack([index.sketches, *blocks])))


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
        query, tenth = asked
        found = kernels.nearest(core, query, min(neighbours.TOP + 1, size), 0, size, candidates)
        return sum(score < tenth for score, _ in found)

    while candidates < min(size, _MAX_CANDIDATES):
        missed = sum(parallel.run(missed_by, live, threads))
        if missed <= (1 - _RECALL) * neighbours.TOP * len(live):
            break
        candidates = min(int(candidates * (2 if missed > len(live) / 2 else _GROWTH)), _MAX_CANDIDATES)
    return candidates
