"""A column of strings from Arrow, polars or pandas, read from its buffers through Arrow's C interface."""

from collections.abc import Iterator
from typing import Any

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_uchar, pointer, void
from cython.cimports.cpython.pycapsule import PyCapsule_GetPointer
from cython.cimports.ftstore.kernels.api.arrow import ArrowArray, ArrowArrayStream, ArrowSchema
from cython.cimports.libc.stdint import int8_t, int16_t, int32_t, int64_t, uint16_t, uint32_t
from cython.cimports.libc.string import memcpy

from ftstore.errors import OptionError
from ftstore.kernels.api.binding import decode
from ftstore.kernels.base.spans import Span

Integers = cython.struct(size=cython.int, has_sign=bint)
# A value of more than INLINE_BYTES lies in one of the array's buffers.
ArrowView = cython.struct(size=int32_t, prefix=int32_t, buffer=int32_t, offset=int32_t)
INLINE_BYTES = declare(cython.const[cython.int], 12)
VIEW_BYTES = declare(cython.const[cython.int], 16)
# By Arrow's names of types: strings and binary values have offsets of 4 or 8 bytes, or views.
SLOT_BYTES = {b"u": 4, b"z": 4, b"U": 8, b"Z": 8, b"vu": VIEW_BYTES, b"vz": VIEW_BYTES}
# The bytes of a dictionary's index. The type's name is a small letter if it has a sign.
INDEX_BYTES = {b"c": 1, b"s": 2, b"i": 4, b"l": 8}
# An array's buffers. One of views may have any number for its data, and then one with their sizes.
VALIDITY_BUFFER = declare(cython.const[cython.int], 0)
SLOT_BUFFER = declare(cython.const[cython.int], 1)
DATA_BUFFER = declare(cython.const[cython.int], 2)
SAMPLED_TEXTS = 16


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def integer_at(values: cython.p_void, at: Py_ssize_t, kind: Integers) -> int64_t:
    """They may be unaligned."""
    source = cast(p_uchar, values) + kind.size * at
    whole: int64_t = 0
    if kind.size == 8:
        memcpy(address(whole), source, 8)
        return whole
    if kind.size == 4:
        word: uint32_t = 0
        memcpy(address(word), source, 4)
        whole = word
        return cast(int32_t, whole) if kind.has_sign else whole
    if kind.size == 2:
        half: uint16_t = 0
        memcpy(address(half), source, 2)
        whole = half
        return cast(int16_t, whole) if kind.has_sign else whole
    whole = source[0]
    return cast(int8_t, whole) if kind.has_sign else whole


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_null(array: pointer[ArrowArray], at: Py_ssize_t) -> bint:
    valid, at = cast(p_uchar, array.buffers[VALIDITY_BUFFER]), at + array.offset
    return array.null_count != 0 and valid != cython.NULL and not valid[at >> 3] >> (at & 7) & 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def point_inside(
    data: cython.p_void, room: int64_t, start: int64_t, size: int64_t, span: pointer[Span]
) -> bint:
    """False if the value lies outside its buffer."""
    if start < 0 or size < 0 or start + size > room or (size > 0 and data == cython.NULL):
        return False
    span[0] = Span(cast(p_uchar, data) + start, size)
    return True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def read_by_view(array: pointer[ArrowArray], slot: Py_ssize_t, span: pointer[Span]) -> bint:
    view, stored = declare(ArrowView), cast(p_uchar, array.buffers[SLOT_BUFFER]) + VIEW_BYTES * slot
    memcpy(address(view), stored, VIEW_BYTES)
    if view.size <= INLINE_BYTES:
        return point_inside(stored, VIEW_BYTES, VIEW_BYTES - INLINE_BYTES, view.size, span)
    sizes_buffer = array.n_buffers - 1
    if not 0 <= view.buffer < sizes_buffer - DATA_BUFFER:
        return False
    room = integer_at(array.buffers[sizes_buffer], view.buffer, Integers(8, True))
    return point_inside(array.buffers[DATA_BUFFER + view.buffer], room, view.offset, view.size, span)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def read_by_offsets(
    array: pointer[ArrowArray], slot: Py_ssize_t, kind: Integers, span: pointer[Span]
) -> bint:
    offsets = array.buffers[SLOT_BUFFER]
    start, stop = integer_at(offsets, slot, kind), integer_at(offsets, slot + 1, kind)
    # The interface gives no size for the data but its last offset.
    room = integer_at(offsets, array.offset + array.length, kind)
    return 0 <= start <= stop and point_inside(array.buffers[DATA_BUFFER], room, start, stop - start, span)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def has_slot(array: pointer[ArrowArray], at: Py_ssize_t) -> bint:
    has_buffers: bint = array.n_buffers > DATA_BUFFER and array.buffers[SLOT_BUFFER] != cython.NULL
    return has_buffers and 0 <= at < array.length


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def read_value(
    array: pointer[ArrowArray], at: Py_ssize_t, slot_bytes: cython.int, span: pointer[Span]
) -> bint:
    """Point `span` at a value. False if it lies outside its buffer."""
    if slot_bytes == VIEW_BYTES:
        return read_by_view(array, array.offset + at, span)
    return read_by_offsets(array, array.offset + at, Integers(slot_bytes, True), span)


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
    has_dictionary: bint
    indexes: Integers  # into the dictionary
    binary: bint

    @cython.cfunc
    @cython.exceptval(-1)
    def read(self, number: Py_ssize_t, span: pointer[Span]) -> cython.int:
        """False for a null."""
        number += self.start
        if not 0 <= number - self.current.first < self.current.array.length:
            self.current = self.chunk_with(number)
        array, at = address(self.current.array), number - self.current.first
        if self.has_dictionary:
            if is_null(array, at):
                return False
            at = integer_at(array.buffers[SLOT_BUFFER], array.offset + at, self.indexes)
            array = array.dictionary
        if has_slot(array, at):
            if is_null(array, at):
                return False
            if read_value(array, at, self.slot_bytes, span):
                return True
        raise OptionError(f"the column is damaged: the text of row {number:,} lies outside its buffers")

    @cython.cfunc
    def chunk_with(self, number: Py_ssize_t) -> Chunk:
        low, high = cast(Py_ssize_t, 0), len(self.chunks)
        while high - low > 1:
            middle = (low + high) // 2
            if cast(Chunk, self.chunks[middle]).first <= number:
                low = middle
            else:
                high = middle
        return self.chunks[low]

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
        part.slot_bytes, part.has_dictionary, part.indexes = (
            self.slot_bytes,
            self.has_dictionary,
            self.indexes,
        )
        part.start, part.size = self.start + picked.start, len(picked)
        return part

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(self.size))

    def usual_length(self) -> int:
        """The mean number of bytes in a few texts that are spread over the column."""
        span, sample, total = declare(Span), range(0, self.size, self.size // SAMPLED_TEXTS + 1), 0
        for number in sample:
            if self.read(number, address(span)):
                total += span.size
        return total // max(1, len(sample))

    @cython.cfunc
    def take_type(self, schema: pointer[ArrowSchema]) -> bint:
        self.has_dictionary = schema.dictionary != cython.NULL
        values = schema.dictionary if self.has_dictionary else schema
        name: bytes = values.format
        self.slot_bytes, self.binary = SLOT_BYTES.get(name, 0), b"z" in name.lower()
        if self.has_dictionary:
            name = schema.format
            self.indexes = Integers(INDEX_BYTES[name.lower()], name.islower())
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
