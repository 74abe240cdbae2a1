"""The codecs: float32, float16, int8 and product quantization, behind one interface."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from ftstore import assemble, kernels
from ftstore.builder import clustering
from ftstore.contents import Contents, Ngrams, Part, Table, Tier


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


def decode(tier: Tier, dim: int, rows: np.ndarray | None = None) -> np.ndarray:
    """A tier's rows, through the reader's decoder."""
    no_words = assemble.vocabulary(assemble.pack([]))[0]
    core = kernels.Core(Contents(dim, no_words, Table(()), Ngrams(0, 0, tier.rows, Table((tier,)))))
    return core.bucket_rows(np.arange(tier.rows) if rows is None else rows)


def _scale_bits(values: np.ndarray) -> np.ndarray:
    bits = np.minimum(values, 3.38e38).astype(np.float32).view(np.uint32)
    return ((bits + 0x4000) >> 15).astype(np.uint16)[:, None]


class Codec(ABC):
    """Turns float32 rows into the columns of a tier. A codec that learns is fitted when it is made."""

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

    def error(self, sample: np.ndarray) -> float:
        """The mean of 1 - cosine over sample rows."""
        gaps = directions(decode(self.tier(self.encode(sample)), self.dim)) - directions(sample)
        return float(np.mean(lengths(gaps) ** 2) / 2)


class Float32(Codec):
    @property
    def columns(self) -> list[tuple[Any, int]]:
        return [(np.float32, self.dim)]

    def encode(self, rows: np.ndarray) -> list[np.ndarray]:
        return [rows]


class Float16(Codec):
    """A power-of-two scale for each row keeps it inside float16's range and changes no rounding."""

    @property
    def columns(self) -> list[tuple[Any, int]]:
        return [(np.uint16, 1), (np.float16, self.dim)]

    def encode(self, rows: np.ndarray) -> list[np.ndarray]:
        exponents = np.frexp(np.abs(rows).max(axis=1))[1]
        scales = np.ldexp(np.float32(1), np.maximum(exponents - 14, -126))
        # 16376 is the largest value that stays finite under the largest scale.
        return [_scale_bits(scales), np.clip(rows / scales[:, None], -16376, 16376).astype(np.float16)]


class Int8(Codec):
    @property
    def columns(self) -> list[tuple[Any, int]]:
        return [(np.uint16, 1), (np.int8, self.dim)]

    def encode(self, rows: np.ndarray) -> list[np.ndarray]:
        codes, scales = kernels.quantize_int8(np.ascontiguousarray(rows))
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

    def codebook(self, width: int) -> np.ndarray:
        if width not in self._codebooks:
            subspaces = self._sample.shape[1] // width
            points = self._sample[: -(-self._points // subspaces), : subspaces * width].reshape(-1, width)
            self._codebooks[width] = clustering.kmeans(np.ascontiguousarray(points), 256, self._iterations)
        return self._codebooks[width]


class Product(Codec):
    """Codes a row's direction as coarse cells plus `subspaces` bytes, and keeps its length."""

    def __init__(self, quantizer: Quantizer, subspaces: int) -> None:
        super().__init__(len(quantizer.gain))
        self.quantizer, self.subspaces = quantizer, subspaces
        width, wider = divmod(self.dim, subspaces)
        self.runs = tuple(run for run in [(wider, width + 1), (subspaces - wider, width)] if run[0])
        self.codebook = np.concatenate([quantizer.codebook(width).ravel() for _, width in self.runs])

    @property
    def columns(self) -> list[tuple[Any, int]]:
        coarse = [(stage.code_type, 1) for stage in self.quantizer.stages]
        return [(np.uint16, 1), *coarse, (np.uint8, self.subspaces)]

    @property
    def own_bytes(self) -> int:
        return self.codebook.nbytes

    @property
    def shared_bytes(self) -> int:
        return 8 * self.dim + sum(stage.codebook.nbytes for stage in self.quantizer.stages)

    def encode(self, rows: np.ndarray) -> list[np.ndarray]:
        quantizer, residuals = self.quantizer, directions(rows)
        codes = [stage.subtract(residuals) for stage in quantizer.stages]
        residuals /= quantizer.gain
        fine, start = [], 0
        for count, width in self.runs:
            span = slice(start, start := start + count * width)
            points = np.ascontiguousarray(residuals[:, span])
            fine.append(kernels.nearest_codes(points, quantizer.codebook(width), quantizer.weights[span]))
        codes.append(np.hstack(fine))
        coded = lengths(decode(Tier(len(rows), self._parts(codes)), self.dim))
        return [_scale_bits(lengths(rows) / np.maximum(coded, 1e-3)), *codes]

    def _parts(self, codes: Sequence[np.ndarray]) -> tuple[Part, ...]:
        coarse = [stage.part(column) for stage, column in zip(self.quantizer.stages, codes[:-1], strict=True)]
        return (*coarse, Part(codes[-1], self.codebook, self.runs, self.quantizer.gain, shared=True))

    def tier(self, columns: Sequence[np.ndarray]) -> Tier:
        return Tier(len(columns[0]), self._parts(columns[1:]), columns[0])


PLAIN: dict[str, type[Codec]] = {"float32": Float32, "float16": Float16, "int8": Int8}
