"""The codecs: float32, float16, int8 and product quantization, behind one interface."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from ftstore import kernels
from ftstore.builder import clustering
from ftstore.format import assemble
from ftstore.format.contents import Contents, Ngrams, Part, Table, Tier
from ftstore.kernels import building


def lengths(rows: np.ndarray) -> np.ndarray:
    """Each row's length as float64, also where its square leaves float32's range."""
    with np.errstate(all="ignore"):
        squares = np.einsum("ij,ij->i", rows, rows).astype(np.float64)
        extreme = np.flatnonzero(~((squares > 1e-30) & (squares < 1e30)))
        extreme = extreme[np.asarray(rows.any(axis=1))[extreme]] if len(extreme) else extreme
        squares[extreme] = np.square(rows[extreme], dtype=np.float64).sum(axis=1)
    return np.sqrt(squares)


def directions(rows: np.ndarray) -> np.ndarray:
    sizes = lengths(rows)
    return (rows / np.where(sizes > 0, sizes, 1)[:, None]).astype(np.float32)


def decode(tier: Tier, dim: int, basis: np.ndarray | None = None) -> np.ndarray:
    """A tier's rows, through the reader's decoder."""
    no_words = assemble.vocabulary(assemble.pack([]))[0]
    core = kernels.Core(Contents(dim, no_words, Table(()), Ngrams(0, 0, tier.rows, Table((tier,), basis))))
    return core.bucket_rows(np.arange(tier.rows))


def _scale_bits(values: np.ndarray) -> np.ndarray:
    bits = np.minimum(values, 3.38e38).astype(np.float32).view(np.uint32)
    return ((bits + 0x4000) >> 15).astype(np.uint16)[:, None]


class Codec(ABC):
    """Turns float32 rows into the columns of a tier. A codec that learns is fitted when it is made."""

    name: str  # as the `codec` option has it
    steps = 1  # quantizers that a reader must go through
    basis: np.ndarray | None = None  # what a table needs in order to hold this codec's tier

    def __init__(self, dim: int) -> None:
        self.dim = dim

    @property
    @abstractmethod
    def columns(self) -> list[tuple[Any, int]]:
        """The type and width of each array that `encode` returns."""

    @abstractmethod
    def encode(self, rows: np.ndarray) -> list[np.ndarray]: ...

    def tier(self, columns: Sequence[np.ndarray]) -> Tier:
        return Tier(len(columns[0]), (Part(columns[-1]),), columns[0] if len(columns) > 1 else None)

    @property
    def row_bytes(self) -> int:
        return sum(np.dtype(dtype).itemsize * width for dtype, width in self.columns)

    @property
    def own_bytes(self) -> int:
        """The size of the codebooks that no other codec shares."""
        return 0

    @property
    def shared_bytes(self) -> int:
        """The size of those that a table stores once for all its codecs."""
        return 0

    def round_trip(self, rows: np.ndarray) -> np.ndarray:
        return decode(self.tier(self.encode(rows)), self.dim, self.basis)


class Float32(Codec):
    name = "float32"

    @property
    def columns(self) -> list[tuple[Any, int]]:
        return [(np.float32, self.dim)]

    def encode(self, rows: np.ndarray) -> list[np.ndarray]:
        return [rows]


class Float16(Codec):
    """A power-of-two scale for each row keeps it inside float16's range and changes no rounding."""

    name = "float16"

    @property
    def columns(self) -> list[tuple[Any, int]]:
        return [(np.uint16, 1), (np.float16, self.dim)]

    def encode(self, rows: np.ndarray) -> list[np.ndarray]:
        exponents = np.frexp(np.abs(rows).max(axis=1))[1]
        scales = np.ldexp(np.float32(1), np.maximum(exponents - 14, -126))
        # 16376 is the largest value that stays finite under the largest scale.
        return [_scale_bits(scales), np.clip(rows / scales[:, None], -16376, 16376).astype(np.float16)]


class Int8(Codec):
    name = "int8"

    @property
    def columns(self) -> list[tuple[Any, int]]:
        return [(np.uint16, 1), (np.int8, self.dim)]

    def encode(self, rows: np.ndarray) -> list[np.ndarray]:
        codes, scales = building.quantize_int8(np.ascontiguousarray(rows))
        return [scales, codes]


class Cells:
    """One stage of coarse centroids over whole rows, kept as int8."""

    def __init__(self, centroids: np.ndarray, gain: np.ndarray | None = None) -> None:
        """Later stages take the first one's `gain`, so that the reader can add them as integers."""
        if gain is None:
            gain = np.maximum(np.abs(centroids).max(axis=0) / 127, 1e-12).astype(np.float32)
        self.gain = gain
        self.codebook = np.rint(centroids / gain).clip(-127, 127).astype(np.int8)
        self.centroids = self.codebook * self.gain
        self.code_type = np.uint8 if len(centroids) <= 256 else np.uint16

    def subtract(self, residuals: np.ndarray) -> np.ndarray:
        """Take each row's nearest centroid off it, in place, and return the codes (n, 1)."""
        codes = clustering.nearest(residuals, self.centroids)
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
        self._points, self._iterations = (256 * 30, 8) if draft else (256 * 120, 16)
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
            self._codebooks[width] = clustering.kmeans(np.ascontiguousarray(points), 256, self._iterations)
        return self._codebooks[width]


class Product(Codec):
    """Codes a row's direction as coarse cells plus `subspaces` bytes, and keeps its length.

    A subspace of two dimensions is the finest that pays. For more, a `second` quantizer, with no
    cells, codes what this one missed.
    """

    name = "pq"

    def __init__(self, quantizer: Quantizer, subspaces: int, second: "Product | None" = None) -> None:
        super().__init__(len(quantizer.gain))
        self.quantizer, self.subspaces, self.second = quantizer, subspaces, second
        self.steps = 1 if second is None else 2
        width, wider = divmod(self.dim, subspaces)
        self.runs = tuple(run for run in [(wider, width + 1), (subspaces - wider, width)] if run[0])
        self.codebook = quantizer.joined_codebook(self.runs)

    @property
    def columns(self) -> list[tuple[Any, int]]:
        coarse = [(stage.code_type, 1) for stage in self.quantizer.stages]
        second = [] if self.second is None else [(np.uint8, self.second.subspaces)]
        return [(np.uint16, 1), *coarse, *second, (np.uint8, self.subspaces)]

    @property
    def own_bytes(self) -> int:
        return self.codebook.nbytes + (0 if self.second is None else self.second.own_bytes + 4 * self.dim)

    @property
    def shared_bytes(self) -> int:
        return 8 * self.dim + sum(stage.codebook.nbytes for stage in self.quantizer.stages)

    def encode(self, rows: np.ndarray) -> list[np.ndarray]:
        residuals = directions(rows)
        codes = [stage.subtract(residuals) for stage in self.quantizer.stages]
        fine = self.nearest(residuals)
        codes += [fine] if self.second is None else [self.second.nearest(self._less(residuals, fine)), fine]
        coded = lengths(decode(Tier(len(rows), self._parts(codes)), self.dim))
        return [_scale_bits(lengths(rows) / np.maximum(coded, 1e-3)), *codes]

    def misses(self, residuals: np.ndarray) -> np.ndarray:
        """What the subspaces' codes leave of rows from which the cells were taken."""
        return self._less(residuals, self.nearest(residuals))

    def _less(self, residuals: np.ndarray, codes: np.ndarray) -> np.ndarray:
        return residuals - decode(Tier(len(codes), (self.part(codes),)), self.dim)

    def nearest(self, residuals: np.ndarray) -> np.ndarray:
        quantizer, codes, start = self.quantizer, [], 0
        for count, width in self.runs:
            span = slice(start, start := start + count * width)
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


class Centred(Codec):
    """Keeps a row's coordinates on the common axes exactly, and gives the rest to another codec.

    The rest has its own scale, so it is coded as finely however small it is beside the common part.
    """

    def __init__(self, inner: Codec, axes: np.ndarray) -> None:
        super().__init__(inner.dim)
        self.inner, self.name, self.basis, self.axes = inner, inner.name, axes, axes
        self.steps = inner.steps

    @property
    def columns(self) -> list[tuple[Any, int]]:
        return [*self.inner.columns, (np.float32, len(self.axes))]

    @property
    def own_bytes(self) -> int:
        return self.inner.own_bytes

    @property
    def shared_bytes(self) -> int:
        return self.inner.shared_bytes + self.axes.nbytes

    def encode(self, rows: np.ndarray) -> list[np.ndarray]:
        coordinates, rest = split_off(self.axes, rows)
        scales, *codes = self.inner.encode(rest)
        # The coordinates are stored over the scale, which therefore may not be zero.
        scales = np.maximum(
            scales, np.maximum(_scale_bits(1e-12 * lengths(rows)), rows.any(axis=1, keepdims=True))
        )
        values = (scales.astype(np.uint32) << 15).view(np.float32)
        return [scales, *codes, (coordinates / np.where(values > 0, values, 1)).astype(np.float32)]

    def tier(self, columns: Sequence[np.ndarray]) -> Tier:
        tier = self.inner.tier(columns[:-1])
        return tier._replace(parts=(*tier.parts[:-1], Part(columns[-1], in_basis=True), tier.parts[-1]))


def split_off(axes: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows' float64 coordinates on orthonormal `axes`, and what is left of the rows."""
    rest = rows.astype(np.float64)
    coordinates = rest @ axes.T
    rest -= coordinates @ axes
    limit = np.finfo(np.float32).max
    return coordinates, rest.clip(-limit, limit, out=rest).astype(np.float32)


PLAIN: dict[str, type[Codec]] = {"float32": Float32, "float16": Float16, "int8": Int8}
