"""Many exact searches at once: each row is decoded once, and a product of bytes rules most pairs out."""

from typing import Any

import cython
from cython import Py_ssize_t, address, cast, declare, p_float, p_uchar, pointer, void
from cython.cimports.libc.math import sqrtf
from cython.cimports.libc.stdint import int8_t, int32_t, int64_t
from cython.cimports.libc.string import memcpy, memset

from ftstore.kernels.api.binding import FLOAT32, INT64, data_of, require
from ftstore.kernels.api.core import Core
from ftstore.kernels.api.search_calls import SCORED
from ftstore.kernels.base.arith import cosine_with_unit, inverse_length, line_aligned
from ftstore.kernels.base.heap import Heap, Scored, offer_word, worst_kept
from ftstore.kernels.base.interrupts import spend
from ftstore.kernels.base.lanes import (
    BYTE_LIMIT,
    LANES,
    Ints,
    add_byte_products,
    load_ints,
    same_ints,
    store_ints,
)
from ftstore.kernels.search.exact_scan import ROUNDING
from ftstore.kernels.search.products import largest_magnitude, nearest_int
from ftstore.kernels.vectors.compose import entry_of_index, write_entry

HAS_BYTE_PRODUCTS = LANES > 1  # else BLAS is quicker
TILE_ROWS = declare(cython.const[cython.int], 64)
TILE_QUERIES = declare(cython.const[cython.int], 6)
# A unit vector as bytes: their step, their sum, and the length of what they miss.
Rounding = cython.struct(step=cython.float, total=int32_t, error=cython.float)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def round_to_bytes(
    vector: p_float, scale: cython.float, size: Py_ssize_t, most: cython.int, out: pointer[int8_t]
) -> Rounding:
    """`vector` times `scale` is of unit length, or zeros. No byte is larger than `most`."""
    step: cython.float = largest_magnitude(vector, size) / most
    inverse: cython.float = 1 / step
    total: int32_t = 0
    missed: int32_t = 0
    for d in range(size):
        # In sixteenths of a step, so that both sums are of integers, and vectorise.
        fine = nearest_int(vector[d] * inverse * 16)
        value: int32_t = (fine + 8) >> 4
        gap: int32_t = 2 * abs(fine - 16 * value) + 1
        out[d], total, missed = value, total + value, missed + gap * gap
    return Rounding(step * scale, total, sqrtf(missed) / 32 * step * scale)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def multiply_bytes(rows: p_uchar, queries: p_uchar, width: Py_ssize_t, out: pointer[int32_t]) -> void:
    """`out` (6, 64) gets six signed `queries` times 64 unsigned `rows`, which lie as (width / 4, 64, 4)."""
    sums, columns = declare(Ints[24]), declare(Ints[4])
    across: Py_ssize_t = (LANES + 3) >> 2  # the registers of rows whose sums fit in the others
    for piece in range(64 // (across * LANES)):
        first = piece * across * LANES
        for q in range(6):
            for r in range(across):
                sums[4 * q + r] = same_ints(0)
        for k in range(width >> 2):
            for r in range(across):
                columns[r] = load_ints(rows + 256 * k + 4 * (first + LANES * r))
            for q in range(6):
                four = same_ints(cast(pointer[int32_t], queries + q * width)[k])
                for r in range(across):
                    sums[4 * q + r] = add_byte_products(sums[4 * q + r], columns[r], four)
        for q in range(6):
            for r in range(across):
                store_ints(out + 64 * q + first + LANES * r, sums[4 * q + r])


def nearest_to_many(
    core: Core, queries: Any, start: Py_ssize_t, stop: Py_ssize_t, heaps: Any, sizes: Any
) -> None:
    """Fold the words [start, stop) into each unit query's heap, which is as in `keep_best`."""
    view, call = address(core.view), core.start()
    work, watch, dim = address(call.work), address(call.reading.watch), view.dim
    count: Py_ssize_t = len(queries)
    room: Py_ssize_t = heaps.shape[1]
    require(0 <= start <= stop <= view.size and dim <= 16384, "a search is out of range")
    units = cast(p_float, data_of(queries, FLOAT32, count * dim))
    entries = cast(pointer[Scored], data_of(heaps, SCORED, count * room))
    filled = cast(pointer[int64_t], data_of(sizes, INT64, count))
    width, padded = (dim + 3) & ~3, count + TILE_QUERIES
    size = TILE_ROWS * 5 * width + 2 * width + padded * (width + cython.sizeof(Rounding)) + 64
    block = cast(p_uchar, memset(call.reserve(size), 0, size))
    tile = line_aligned(block)
    decoded = cast(p_float, tile + TILE_ROWS * width)
    roundings = cast(pointer[Rounding], decoded + TILE_ROWS * width)
    row_bytes = cast(pointer[int8_t], roundings + padded)
    raised = cast(p_uchar, row_bytes + width)
    query_bytes = row_bytes + 2 * width
    steps, errors, hopes = declare(cython.float[64]), declare(cython.float[64]), declare(cython.float[64])
    products, heap = declare(int32_t[384]), declare(Heap)
    zero: int32_t = (BYTE_LIMIT + 1) >> 1  # what a row's bytes are raised by, to have no sign
    with cython.nogil:
        for q in range(count):
            roundings[q] = round_to_bytes(units + q * dim, 1, dim, 127, query_bytes + q * width)
        while start < stop:
            rows = min(TILE_ROWS, stop - start)
            for r in range(TILE_ROWS):
                vector = decoded + r * width
                write_entry(view, entry_of_index(view, start + min(r, rows - 1), work), vector, work)
                rounding = round_to_bytes(vector, inverse_length(vector, dim), dim, zero - 1, row_bytes)
                steps[r], errors[r] = rounding.step, rounding.error
                for d in range(width):
                    raised[d] = row_bytes[d] + zero
                for k in range(width >> 2):
                    memcpy(tile + 256 * k + 4 * r, raised + 4 * k, 4)
            for q in range(count):
                if q % TILE_QUERIES == 0:
                    multiply_bytes(tile, cast(p_uchar, query_bytes + q * width), width, products)
                heap = Heap(entries + q * room, filled[q], room - 1)
                own, offset = address(products[64 * (q % TILE_QUERIES)]), zero * roundings[q].total
                step, error = roundings[q].step, roundings[q].error
                needed: cython.float = worst_kept(address(heap)) - error - ROUNDING
                grown: cython.float = 1 + error
                hits: cython.int = 0
                for r in range(64):
                    hopes[r] = (own[r] - offset) * step * steps[r] + grown * errors[r]
                    hits += hopes[r] >= needed
                for r in range(rows if hits else 0):
                    if hopes[r] >= needed:
                        score = cosine_with_unit(units + q * dim, decoded + r * width, dim)
                        offer_word(address(heap), score, start + r)
                filled[q] = heap.size
            start += rows
            spend(watch, count)
    core.finish(call)
