"""A safetensors file's arrays, as views of its mapping."""

import json
import math
import re
from typing import Any

import numpy as np

from ftstore.errors import SourceError, quoted
from ftstore.io.blobs import BLOCK_BYTES, Blob
from ftstore.sources.base import Cursor

_MAX_HEADER = 100_000_000  # the format's own limit
_TYPES = {"BF16": "<u2"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}"
    for kind in "FIU"
    for size in (1, 2, 4, 8)
    if (kind, size) != ("F", 1)
}


def matches(head: bytes) -> bool:
    return re.match(rb'(?s).{4}\0{4}\{\s*"', head) is not None


class Tensors:
    def __init__(self, blob: Blob) -> None:
        cursor = Cursor(blob.data)
        (size,) = cursor.fields("Q", "the header's size")
        try:
            self.header = json.loads(cursor.array(np.uint8, (size,), "the header")[:_MAX_HEADER].tobytes())
        except (ValueError, RecursionError) as error:
            raise SourceError("its safetensors header is not JSON") from error
        self.blob, self.start = blob, cursor.at

    def __contains__(self, name: str) -> bool:
        return name in self.header

    def get(self, name: str) -> np.ndarray | None:
        return self[name] if name in self.header else None

    def __getitem__(self, name: str) -> np.ndarray:
        entry: Any = self.header[name]
        match entry:
            case {"dtype": str(kind), "shape": [*shape], "data_offsets": [int(start), int(stop)]} if (
                start >= 0 and 0 < len(shape) <= 2 and all(type(n) is int and 0 <= n < 2**31 for n in shape)
            ):
                pass
            case _:
                raise SourceError(f"tensor {quoted(name)} is not described as a vector or a matrix")
        if kind not in _TYPES:
            raise SourceError(f"tensor {quoted(name)} has the type {quoted(kind)}, which cannot be read")
        if stop - start != math.prod(shape) * np.dtype(_TYPES[kind]).itemsize:
            raise SourceError(
                f"the shape of tensor {quoted(name)} does not fit its bytes; the file is damaged"
            )
        cursor = Cursor(self.blob.data, min(self.start + start, len(self.blob.data)))
        array = cursor.array(_TYPES[kind], tuple(shape), f"tensor {quoted(name)}")
        if kind != "BF16" or not array.size:
            return array
        flat = array.reshape(-1)
        blocks = (flat[at : at + BLOCK_BYTES].astype("<u4") << 16 for at in range(0, flat.size, BLOCK_BYTES))
        return self.blob.scratch.spool(blocks).view("<f4").reshape(shape)
