"""A column of strings from Arrow, polars or pandas, read from its buffers through Arrow's C interface."""

from collections.abc import Iterator
from typing import Any

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_uchar, pointer, void
from cython.cimports.cpython.pycapsule import PyCapsule_GetPointer
from cython.cimports.ftstore.kernels.api.arrow import ArrowArray, ArrowArrayStream, ArrowSchema
from cython.cimports.libc.stdint import int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t
from cython.cimports.libc.string import memcpy

from ftstore.errors import OptionError
from ftstore.kernels.api.binding import decode
from ftstore.kernels.base.spans import Span

# Arrow's names of types. Strings and binary values have offsets of 4 or 8 bytes, or views of 16.
SLOT_BYTES = {b"u": 4, b"z": 4, b"U": 8, b"Z": 8, b"vu": 16, b"vz": 16}
# The bytes of a dictionary's index, negative if it has a sign.
INDEX_BYTES = {b"c": -1, b"C": 1, b"s": -2, b"S": 2, b"i": -4, b"I": 4, b"l": -8, b"L": 8}
VALUE_OUTSIDE = declare(cython.const[cython.int], -1)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def integer_at(values: cython.p_void, at: Py_ssize_t, kind: cython.int) -> int64_t:
    size = -kind if kind < 0 else kind
    whole: int64_t = 0
    if size == 8:
        memcpy(address(whole), cast(p_uchar, values) + 8 * at, 8)
        return whole
    if size == 1:
        whole = cast(pointer[uint8_t], values)[at]
        return cast(int8_t, whole) if kind < 0 else whole
    if size == 2:
        half: uint16_t = 0
        memcpy(address(half), cast(p_uchar, values) + 2 * at, 2)
        whole = half
        return cast(int16_t, whole) if kind < 0 else whole
    word: uint32_t = 0
    memcpy(address(word), cast(p_uchar, values) + 4 * at, 4)
    whole = word
    return cast(int32_t, whole) if kind < 0 else whole


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_null(array: pointer[ArrowArray], at: Py_ssize_t) -> bint:
    valid, at = cast(p_uchar, array.buffers[0]), at + array.offset
    return array.null_count != 0 and valid != cython.NULL and not valid[at >> 3] >> (at & 7) & 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def read_value(
    array: pointer[ArrowArray], at: Py_ssize_t, slot_bytes: cython.int, span: pointer[Span]
) -> cython.int:
    """Point `span` at a value. Returns 1, 0 for a null, or VALUE_OUTSIDE."""
    if not 0 <= at < array.length or array.n_buffers < 3 or array.buffers[1] == cython.NULL:
        return VALUE_OUTSIDE
    if is_null(array, at):
        return 0
    slots, at = array.buffers[1], at + array.offset
    data: cython.p_void
    if slot_bytes == 16:
        size, start, room = integer_at(slots, 4 * at, -4), 16 * at + 4, 16 * at + 16
        data = slots
        if size > 12:
            number, start = integer_at(slots, 4 * at + 2, -4), integer_at(slots, 4 * at + 3, -4)
            if not 0 <= number < array.n_buffers - 3:
                return VALUE_OUTSIDE
            data, room = array.buffers[2 + number], integer_at(array.buffers[array.n_buffers - 1], number, 8)
    else:
        # The interface gives no size for the data but its last offset.
        data, room = array.buffers[2], integer_at(slots, array.offset + array.length, -slot_bytes)
        start, stop = integer_at(slots, at, -slot_bytes), integer_at(slots, at + 1, -slot_bytes)
        size = stop - start if 0 <= start <= stop else -1
    if start < 0 or size < 0 or start + size > room or (size > 0 and data == cython.NULL):
        return VALUE_OUTSIDE
    span[0] = Span(cast(p_uchar, data) + start, size)
    return 1


@cython.final
@cython.cclass
class Chunk:
    """Keeps the buffers of one array of a column alive."""

    array: ArrowArray
    first: Py_ssize_t

    def __dealloc__(self) -> None:
        if self.array.release != cython.NULL:
            self.array.release(address(self.array))


@cython.final
@cython.cclass
class Column:
    """A sequence of texts, with None for nulls. A slice of it shares the buffers."""

    chunks: list
    current: Chunk
    start: Py_ssize_t
    size: Py_ssize_t
    slot_bytes: cython.int
    index_bytes: cython.int  # 0: the column has no dictionary
    binary: bint

    @cython.cfunc
    @cython.exceptval(-1)
    def read(self, number: Py_ssize_t, span: pointer[Span]) -> cython.int:
        """False for a null."""
        number += self.start
        if not 0 <= number - self.current.first < self.current.array.length:
            low, high = cast(Py_ssize_t, 0), len(self.chunks)
            while high - low > 1:
                middle = (low + high) >> 1
                if cast(Chunk, self.chunks[middle]).first <= number:
                    low = middle
                else:
                    high = middle
            self.current = self.chunks[low]
        array, at = address(self.current.array), number - self.current.first
        if self.index_bytes:
            if is_null(array, at):
                return False
            array, at = array.dictionary, integer_at(array.buffers[1], array.offset + at, self.index_bytes)
        found = read_value(array, at, self.slot_bytes, span)
        if found == VALUE_OUTSIDE:
            raise OptionError(f"the column is damaged: the text of row {number:,} lies outside its buffers")
        return found

    def __len__(self) -> Py_ssize_t:
        return self.size

    def __getitem__(self, key: Any) -> Any:
        picked = range(self.size)[key]
        if not isinstance(picked, range):
            span = declare(Span)
            if not self.read(picked, address(span)):
                return None
            return span.data[: span.size] if self.binary else decode(span)
        if picked.step != 1:
            return [self[number] for number in picked]
        part: Column = Column.__new__(Column)
        part.chunks, part.current, part.binary = self.chunks, self.current, self.binary
        part.slot_bytes, part.index_bytes = self.slot_bytes, self.index_bytes
        part.start, part.size = self.start + picked.start, len(picked)
        return part

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(self.size))

    def usual_length(self) -> int:
        """The mean number of bytes in a few texts that are spread over the column."""
        span, sample, total = declare(Span), range(0, self.size, self.size // 16 + 1), 0
        for number in sample:
            total += span.size if self.read(number, address(span)) else 0
        return total // max(1, len(sample))

    @cython.cfunc
    def take_type(self, schema: pointer[ArrowSchema]) -> bint:
        values = schema if schema.dictionary == cython.NULL else schema.dictionary
        name: bytes = values.format
        self.slot_bytes, self.binary = SLOT_BYTES.get(name, 0), b"z" in name.lower()
        if values != schema:
            self.index_bytes = INDEX_BYTES[cast(bytes, schema.format)]
        return self.slot_bytes != 0

    @cython.cfunc
    def add_chunk(self, chunk: Chunk) -> void:
        if chunk.array.length > 0:
            chunk.first, self.current = self.size, chunk
            self.chunks.append(chunk)
            self.size += chunk.array.length


def column_of(exporter: Any) -> Column | None:
    """The texts of an object that exports an Arrow stream or array; None if it holds another type."""
    column: Column = Column.__new__(Column)
    column.chunks = []
    chunk: Chunk = Chunk.__new__(Chunk)
    if not hasattr(exporter, "__arrow_c_stream__"):
        described, held = exporter.__arrow_c_array__()
        if not column.take_type(cast(pointer[ArrowSchema], PyCapsule_GetPointer(described, b"arrow_schema"))):
            return None
        array = cast(pointer[ArrowArray], PyCapsule_GetPointer(held, b"arrow_array"))
        chunk.array = array[0]
        array.release = cython.NULL  # the chunk owns it now
        column.add_chunk(chunk)
        return column
    capsule, schema = exporter.__arrow_c_stream__(), declare(ArrowSchema)
    stream = cast(pointer[ArrowArrayStream], PyCapsule_GetPointer(capsule, b"arrow_array_stream"))
    check_stream(stream, stream.get_schema(stream, address(schema)))
    try:
        if not column.take_type(address(schema)):
            return None
    finally:
        schema.release(address(schema))
    while True:
        check_stream(stream, stream.get_next(stream, address(chunk.array)))
        if chunk.array.release == cython.NULL:
            return column
        column.add_chunk(chunk)
        chunk = Chunk.__new__(Chunk)


@cython.cfunc
def check_stream(stream: pointer[ArrowArrayStream], code: cython.int) -> void:
    if code:
        message = stream.get_last_error(stream)
        cause = f"error {code}" if message == cython.NULL else cast(bytes, message).decode("utf-8", "replace")
        raise OptionError(f"the column cannot be read: {cause}")
