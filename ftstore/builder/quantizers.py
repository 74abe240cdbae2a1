"""Product quantization: coarse cells over whole rows, then a byte for each subspace of what is left.

Cells come first because one byte for 256 of them takes out two fifths to a half of a row's energy, and a
second stage a tenth to a fifth of the rest. A rank-16 PCA does about as well but costs 16 bytes a row, and a
full rotation would cost a matrix product on each lookup.

All subspaces share a codebook. It trains in a moment and takes a few KB, so the planner can afford to measure
eight code lengths, and a file can afford five tiers. A second quantizer halves the speed of decoding, so only
default builds use one, and not for common words.
"""

from collections.abc import Sequence

import numpy as np

from ftstore.builder import grids
from ftstore.builder.clustering import kmeans, nearest
from ftstore.builder.codecs import Codec, Rows, decode, scale_bits
from ftstore.format.contents import Part, Tier
from ftstore.kernels import building
from ftstore.model.geometry import lengths, unit_rows

_BYTE = 256  # the centroids that one byte can name
# The numbers below are estimates, which trade a build's time against the last of the error.
_DRAFT_FIT, _FULL_FIT = (30 * _BYTE, 6), (120 * _BYTE, 12)  # a codebook's points and iterations
_DRAFT_CELLS, _ROWS_PER_CELL, _CELL_ITERATIONS = 32, 40, 5
_FEWEST_ROWS, _MOST_VALUES = 3000, 20_000_000  # of the sample for cells
_RESIDUAL_ROWS = 2000  # of the sample for subspaces
_LARGE, _HUGE = 80_000, 300_000  # rows from which more cells repay their bytes and a code's second byte


class Cells:
    """One stage of coarse centroids over whole rows, kept as int8."""

    def __init__(self, centroids: np.ndarray, gain: np.ndarray | None = None) -> None:
        """Later stages take the first one's `gain`, so that the reader can add them as integers."""
        if gain is None:
            gain = np.maximum(np.abs(centroids).max(axis=0) / 127, 1e-12).astype(np.float32)
        self.gain = gain
        self.codebook = np.rint(centroids / gain).clip(-127, 127).astype(np.int8)
        self.centroids = self.codebook * self.gain
        self.code_type = np.uint8 if len(centroids) <= _BYTE else np.uint16

    def subtract(self, residuals: np.ndarray) -> np.ndarray:
        """Take each row's nearest centroid off it, in place, and return the codes (n, 1)."""
        codes = nearest(residuals, self.centroids)
        residuals -= self.centroids[codes]
        return codes.astype(self.code_type)[:, None]

    def part(self, codes: np.ndarray) -> Part:
        return Part(codes, self.codebook, ((1, len(self.gain)),), self.gain)


class Quantizer:
    """What all product quantizers of one table share: the coarse stages, and a codebook per width.

    After the coarse stages, and scaled to equal spread, one subspace looks like any other. So they
    share 256 centroids, which stay in the CPU's first cache and cost a few KB.
    """

    def __init__(self, stages: Sequence[Cells], residuals: np.ndarray, draft: bool = False) -> None:
        self.stages = stages
        self._points, self._iterations = _DRAFT_FIT if draft else _FULL_FIT
        # The floor keeps a small sample that the stages fit exactly from ruling out other rows.
        spread = np.sqrt(np.mean(np.square(residuals), axis=0))
        self.gain = np.maximum(spread, max(1e-3 * spread.max(), 1e-6)).astype(np.float32)
        self.weights = np.square(self.gain / self.gain.max())
        self._sample = residuals / self.gain
        self._codebooks: dict[int, np.ndarray] = {}
        self._joined: dict[tuple[int, ...], np.ndarray] = {}

    def joined_codebook(self, runs: Sequence[tuple[int, int]]) -> np.ndarray:
        """One array for the same widths, so that a file stores it once."""
        widths = tuple(width for _, width in runs)
        if widths not in self._joined:
            self._joined[widths] = np.concatenate([self.codebook(width).ravel() for width in widths])
        return self._joined[widths]

    def codebook(self, width: int) -> np.ndarray:
        if width not in self._codebooks:
            subspaces = self._sample.shape[1] // width
            points = self._sample[: -(-self._points // subspaces), : subspaces * width].reshape(-1, width)
            centroids = kmeans(points, _BYTE, self._iterations)
            if width == 2:
                centroids = grids.arranged(
                    centroids, np.bincount(nearest(points, centroids), minlength=_BYTE)
                )
            self._codebooks[width] = centroids
        return self._codebooks[width]


class Product(Codec):
    """Codes a row's direction as coarse cells plus `subspaces` bytes, and keeps its length.

    A subspace of two dimensions is the finest that pays. For more, a `second` quantizer, with no
    cells, codes what this one missed.
    """

    family, learns = "pq", True
    subspaces: int

    def __init__(self, quantizer: Quantizer, subspaces: int, second: "Product | None" = None) -> None:
        columns = [(np.uint16, 1), *((stage.code_type, 1) for stage in quantizer.stages)]
        columns += [] if second is None else [(np.uint8, second.subspaces)]
        super().__init__(len(quantizer.gain), [*columns, (np.uint8, subspaces)])
        self.quantizer, self.subspaces, self.second = quantizer, subspaces, second
        self.steps = 1 if second is None else 2
        width, wider = divmod(self.dim, subspaces)
        self.runs = tuple(run for run in [(wider, width + 1), (subspaces - wider, width)] if run[0])
        self.codebook = quantizer.joined_codebook(self.runs)
        self.own_bytes = self.codebook.nbytes + (0 if second is None else second.own_bytes + 4 * self.dim)
        self.shared_bytes = 8 * self.dim + sum(stage.codebook.nbytes for stage in quantizer.stages)

    def encode(self, rows: np.ndarray) -> list[np.ndarray]:
        residuals = unit_rows(rows)
        codes = [stage.subtract(residuals) for stage in self.quantizer.stages]
        fine = self.nearest(residuals)
        if self.second is not None:
            codes.append(self.second.nearest(self._less(residuals, fine)))
        codes.append(fine)
        coded = lengths(decode(Tier(len(rows), self._parts(codes)), self.dim))
        return [scale_bits(lengths(rows) / np.maximum(coded, 1e-3)), *codes]

    def misses(self, residuals: np.ndarray) -> np.ndarray:
        """What the subspaces' codes leave of rows from which the cells were taken."""
        return self._less(residuals, self.nearest(residuals))

    def _less(self, residuals: np.ndarray, codes: np.ndarray) -> np.ndarray:
        return residuals - decode(Tier(len(codes), (self.part(codes),)), self.dim)

    def nearest(self, residuals: np.ndarray) -> np.ndarray:
        quantizer, codes, start = self.quantizer, [], 0
        for count, width in self.runs:
            span = slice(start, start + count * width)
            start = span.stop
            points = residuals[:, span] / quantizer.gain[span]
            codes.append(building.nearest_codes(points, quantizer.codebook(width), quantizer.weights[span]))
        return np.hstack(codes)

    def part(self, codes: np.ndarray) -> Part:
        return Part(codes, self.codebook, self.runs, self.quantizer.gain, shared=True)

    def _parts(self, codes: Sequence[np.ndarray]) -> tuple[Part, ...]:
        """The longest part goes last, where a search can stop reading it early."""
        coarse = [stage.part(column) for stage, column in zip(self.quantizer.stages, codes, strict=False)]
        second = [] if self.second is None else [self.second.part(codes[-2])]
        return (*coarse, *second, self.part(codes[-1]))

    def tier(self, columns: Sequence[np.ndarray]) -> Tier:
        return Tier(len(columns[0]), self._parts(columns[1:]), columns[0])


def _cell_count(rows: int) -> int:
    """Of the first stage."""
    if rows > _HUGE:
        return 2048
    if rows > _LARGE:
        return 1024
    return max(1, min(_BYTE, rows // _ROWS_PER_CELL))


def fit_quantizer(
    rows: Rows, members: np.ndarray, test: np.ndarray, stages: int, rng: np.random.Generator
) -> tuple[Quantizer, np.ndarray]:
    """Also returns the sample of rows, less their cells, that its subspaces are fitted to."""
    size, dim = len(members), test.shape[1]
    cells = _cell_count(size) if stages else min(_DRAFT_CELLS, _cell_count(size))
    wanted = min(size, max(_ROWS_PER_CELL * cells, _FEWEST_ROWS), max(_MOST_VALUES // dim, 4 * cells))
    residuals = unit_rows(rows(np.sort(rng.choice(members, wanted, replace=False))))
    residuals, test = residuals[rng.permutation(wanted)], unit_rows(test)
    fitted: list[Cells] = []
    for _ in range(max(stages, 1)):
        centroids = kmeans(residuals[: _ROWS_PER_CELL * cells], cells, _CELL_ITERATIONS)
        stage = Cells(centroids, fitted[0].gain if fitted else None)
        before, after = float(np.square(test).sum()), test.copy()
        stage.subtract(after)
        # Halving the residual's energy is worth half a bit in each dimension of each row.
        saved = size * dim / 16 * np.log2((before + 1e-9) / (float(np.square(after).sum()) + 1e-9))
        if fitted and saved < stage.codebook.nbytes + size * np.dtype(stage.code_type).itemsize:
            break
        stage.subtract(residuals)
        fitted.append(stage)
        test, cells = after, min(cells, 1024 if size > _HUGE else _BYTE)
    # The sample's own residuals are too small if the cells have learnt it by heart.
    sample = np.concatenate([test, residuals[:_RESIDUAL_ROWS]])
    return Quantizer(fitted, sample, draft=not stages), sample
