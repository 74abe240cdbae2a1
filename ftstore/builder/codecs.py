"""The codecs: one interface, and float32, float16 and int8. Product quantization is in quantizers.py."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ftstore import kernels
from ftstore.format import assemble
from ftstore.format.contents import Contents, Ngrams, Part, Table, Tier
from ftstore.kernels import building
from ftstore.model.geometry import lengths

Rows = Callable[[np.ndarray], np.ndarray]  # from indexes to their float32 rows


def decode(tier: Tier, dim: int, basis: np.ndarray | None = None) -> np.ndarray:
    """A tier's rows, through the reader's decoder."""
    no_words = assemble.vocabulary(assemble.pack([]))[0]
    core = kernels.Core(Contents(dim, no_words, Table(()), Ngrams(0, 0, tier.rows, Table((tier,), basis))))
    return core.bucket_rows(np.arange(tier.rows))


def scale_bits(values: np.ndarray) -> np.ndarray:
    """A column of scales as the format has them: the top 16 bits of a float32 after its sign, rounded."""
    bits = np.minimum(values, 3.38e38).astype(np.float32).view(np.uint32)
    return ((bits + 0x4000) >> 15).astype(np.uint16)[:, None]


class Codec(ABC):
    """Turns float32 rows into the columns of a tier. A codec that learns is fitted when it is made."""

    family: str  # codecs of one family differ only in their length
    lossless = False
    learns = False  # from a sample of rows, so that it is worth fitting again to those that it gets
    quick = False  # the quickest to read for its bytes
    steps = 1  # quantizers that a reader must go through
    basis: np.ndarray | None = None  # what a table needs in order to hold this codec's tier
    own_bytes = 0  # of the codebooks that no other codec shares
    shared_bytes = 0  # of those that a table stores once for all its codecs

    def __init__(self, dim: int, columns: Sequence[tuple[Any, int]]) -> None:
        """`columns` are the type and width of each array that `encode` returns."""
        self.dim, self.columns = dim, columns
        self.row_bytes = sum(np.dtype(dtype).itemsize * width for dtype, width in columns)

    @abstractmethod
    def encode(self, rows: np.ndarray) -> list[np.ndarray]: ...

    def tier(self, columns: Sequence[np.ndarray]) -> Tier:
        return Tier(len(columns[0]), (Part(columns[-1]),), columns[0] if len(columns) > 1 else None)

    def round_trip(self, rows: np.ndarray) -> np.ndarray:
        return decode(self.tier(self.encode(rows)), self.dim, self.basis)


class Float32(Codec):
    family, lossless = "float32", True

    def __init__(self, dim: int) -> None:
        super().__init__(dim, [(np.float32, dim)])

    def encode(self, rows: np.ndarray) -> list[np.ndarray]:
        return [rows]


class Float16(Codec):
    """A power-of-two scale for each row keeps it inside float16's range and changes no rounding."""

    family = "float16"

    def __init__(self, dim: int) -> None:
        super().__init__(dim, [(np.uint16, 1), (np.float16, dim)])

    def encode(self, rows: np.ndarray) -> list[np.ndarray]:
        exponents = np.frexp(np.abs(rows).max(axis=1))[1]
        scales = np.ldexp(np.float32(1), np.maximum(exponents - 14, -126))
        # 16376 is the largest value that stays finite under the largest scale.
        return [scale_bits(scales), np.clip(rows / scales[:, None], -16376, 16376).astype(np.float16)]


class Int8(Codec):
    family, quick = "int8", True

    def __init__(self, dim: int) -> None:
        super().__init__(dim, [(np.uint16, 1), (np.int8, dim)])

    def encode(self, rows: np.ndarray) -> list[np.ndarray]:
        codes, scales = building.quantize_int8(np.ascontiguousarray(rows))
        return [scales, codes]


class Centred(Codec):
    """Keeps a row's coordinates on the common axes exactly, and gives the rest to another codec.

    The rest has its own scale, so it is coded as finely however small it is beside the common part.
    """

    def __init__(self, inner: Codec, axes: np.ndarray) -> None:
        super().__init__(inner.dim, [*inner.columns, (np.float32, len(axes))])
        self.inner, self.basis, self.axes = inner, axes, axes
        self.family, self.learns, self.steps = f"centred {inner.family}", inner.learns, inner.steps
        self.own_bytes, self.shared_bytes = inner.own_bytes, inner.shared_bytes + axes.nbytes

    def encode(self, rows: np.ndarray) -> list[np.ndarray]:
        coordinates, rest = split_off(self.axes, rows)
        scales, *codes = self.inner.encode(rest)
        # The coordinates are stored over the scale, which therefore may not be zero.
        least = np.maximum(scale_bits(1e-12 * lengths(rows)), rows.any(axis=1, keepdims=True))
        scales = np.maximum(scales, least)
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


PLAIN: dict[str, Callable[[int], Codec]] = {"float32": Float32, "float16": Float16, "int8": Int8}
