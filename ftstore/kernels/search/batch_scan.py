"""Many exact searches at once: each row is decoded once, and a product of bytes rules most pairs out."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, p_uchar, pointer, sizeof, void
from cython.cimports.libc.math import sqrtf
from cython.cimports.libc.stdint import int8_t, int32_t, int64_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.base.arith import clipped, cosine_with_unit, inverse_length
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
from ftstore.kernels.base.scratch import take, take_zeros
from ftstore.kernels.base.shortcuts import BY_BATCH_OF_BYTES
from ftstore.kernels.search.rounding import largest_magnitude, nearest_int
from ftstore.kernels.search.task import ROUNDING, Search, take_floats
from ftstore.kernels.vectors.compose import write_entry
from ftstore.kernels.vectors.entries import entry_of_index
from ftstore.kernels.vectors.errands import scout_scan

TILE_ROWS = declare(cython.const[cython.int], 64)
TILE_QUERIES = declare(cython.const[cython.int], 6)
# A heap for each of `count` queries. Each has `room` entries, which is one more than it keeps.
Heaps = cython.struct(entries=pointer[Scored], sizes=pointer[int64_t], count=Py_ssize_t, room=Py_ssize_t)
# A unit vector as bytes: their step, their sum, and the length of what they miss.
Rounding = cython.struct(step=cython.float, total=int32_t, error=cython.float)
# The TILE_ROWS words from `first` on, of which `size` are wanted.
RowTile = cython.struct(
    first=Py_ssize_t,
    size=Py_ssize_t,
    width=Py_ssize_t,  # the dimension, padded to a multiple of four
    vectors=p_float,  # (TILE_ROWS, width)
    raised=p_uchar,  # (width / 4, TILE_ROWS, 4): the unit vectors as bytes, plus `raised_zero`
    steps=cython.float[64],  # of each row's Rounding
    errors=cython.float[64],
    one_row=pointer[int8_t],  # (width,): a row on its way into `raised`
)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def has_byte_products() -> bint:
    """Whether `find_for_many` is quicker than BLAS."""
    return LANES > 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def heap_of_query(heaps: pointer[Heaps], q: Py_ssize_t) -> Heap:
    return Heap(heaps.entries + q * heaps.room, heaps.sizes[q], heaps.room - 1)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def raised_zero() -> int32_t:
    """What a row's bytes are raised by, to have no sign."""
    return (BYTE_LIMIT + 1) >> 1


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
        gap: int32_t = 2 * abs(fine - 16 * value) + 1  # at most, in halves of a sixteenth
        out[d] = value
        total += value
        missed += gap * gap
    return Rounding(step * scale, total, sqrtf(missed) / 32 * step * scale)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def fill_row_tile(search: pointer[Search], tile: pointer[RowTile]) -> void:
    """A short tile repeats its last word."""
    model, dim, width = search.model, search.model.dim, tile.width
    signed_row, raised_row = tile.one_row, cast(p_uchar, tile.one_row)
    for r in range(TILE_ROWS):
        vector, index = tile.vectors + r * width, tile.first + min(r, tile.size - 1)
        write_entry(model, entry_of_index(model, index, search.work), vector, search.work)
        rounding = round_to_bytes(vector, inverse_length(vector, dim), dim, raised_zero() - 1, signed_row)
        tile.steps[r], tile.errors[r] = rounding.step, rounding.error
        for d in range(dim):
            raised_row[d] += raised_zero()
        column = tile.raised + 4 * r
        for k in range(width >> 2):
            memcpy(column + 4 * TILE_ROWS * k, raised_row + 4 * k, 4)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def multiply_bytes(rows: p_uchar, queries: pointer[int8_t], width: Py_ssize_t, out: pointer[int32_t]) -> void:
    """`out` (TILE_QUERIES, TILE_ROWS) gets the products of that many queries with a tile's raised rows."""
    sums, columns = declare(Ints[24]), declare(Ints[4])  # up to four registers of rows for each query
    across: Py_ssize_t = (LANES + 3) >> 2  # the registers of rows whose sums fit in the others
    for piece in range(TILE_ROWS // (across * LANES)):
        first = piece * across * LANES
        for q in range(TILE_QUERIES):
            for r in range(across):
                sums[4 * q + r] = same_ints(0)
        for k in range(width >> 2):
            for r in range(across):
                columns[r] = load_ints(rows + 4 * (TILE_ROWS * k + first + LANES * r))
            for q in range(TILE_QUERIES):
                four = same_ints(cast(pointer[int32_t], queries + q * width)[k])
                for r in range(across):
                    sums[4 * q + r] = add_byte_products(sums[4 * q + r], columns[r], four)
        for q in range(TILE_QUERIES):
            for r in range(across):
                store_ints(out + TILE_ROWS * q + first + LANES * r, sums[4 * q + r])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def offer_row_tile(
    search: pointer[Search],
    tile: pointer[RowTile],
    unit: p_float,
    rounding: Rounding,
    products: pointer[int32_t],
    heap: pointer[Heap],
) -> void:
    """Score the rows that may be one query's neighbours, to judge by the `products` of their bytes."""
    ceilings = declare(cython.float[64])
    offset = raised_zero() * rounding.total
    needed: cython.float = worst_kept(heap) - rounding.error - ROUNDING
    rounded_length: cython.float = 1 + rounding.error  # at most
    passing: cython.int = 0
    for r in range(TILE_ROWS):
        ceilings[r] = (products[r] - offset) * rounding.step * tile.steps[r] + rounded_length * tile.errors[r]
        passing += ceilings[r] >= needed  # a count vectorises, and a branch would not
    if passing == 0:
        search.work.shortcuts |= BY_BATCH_OF_BYTES
        return
    for r in range(tile.size):
        if ceilings[r] >= needed:
            score = cosine_with_unit(unit, tile.vectors + r * tile.width, search.model.dim)
            offer_word(heap, score, tile.first + r)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def find_for_many(
    search: pointer[Search], units: p_float, heaps: pointer[Heaps], start: Py_ssize_t, stop: Py_ssize_t
) -> cython.int:
    """Fold the words [start, stop) into each unit query's heap."""
    arena, dim = search.arena, search.model.dim
    width = (dim + 3) & ~3

    # Zeros pad each query, and stand for those that the last product lacks.
    queries = cast(pointer[int8_t], take_zeros(arena, heaps.count + TILE_QUERIES, width))
    roundings = cast(pointer[Rounding], take(arena, heaps.count, sizeof(Rounding)))
    for q in range(heaps.count):
        roundings[q] = round_to_bytes(units + q * dim, 1, dim, 127, queries + q * width)

    tile, products = declare(RowTile), declare(int32_t[384])  # (TILE_QUERIES, TILE_ROWS)
    tile.first, tile.width = start, width
    tile.vectors = take_floats(arena, TILE_ROWS * width)
    tile.raised = cast(p_uchar, take(arena, TILE_ROWS, width))
    tile.one_row = cast(pointer[int8_t], take_zeros(arena, 1, width))
    while tile.first < stop:
        tile.size = min(TILE_ROWS, stop - tile.first)
        scout_scan(search.model, tile.first, stop, True, search.work)
        fill_row_tile(search, address(tile))
        for q in range(heaps.count):
            place = q % TILE_QUERIES
            if place == 0:
                multiply_bytes(tile.raised, queries + q * width, width, products)
            heap, own_products = heap_of_query(heaps, q), address(products[TILE_ROWS * place])
            offer_row_tile(search, address(tile), units + q * dim, roundings[q], own_products, address(heap))
            heaps.sizes[q] = heap.size
        tile.first += tile.size
        spend(search.watch, heaps.count)
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def offer_scores(heap: pointer[Heap], scores: p_float, size: Py_ssize_t, first: Py_ssize_t) -> void:
    worst = worst_kept(heap)
    better: cython.int = 0
    for i in range(size):
        better += scores[i] > worst  # a count vectorises, and a branch would not
    if better:
        for i in range(size):
            if scores[i] > worst_kept(heap):
                offer_word(heap, clipped(scores[i]), first + i)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def keep_best_scores(scores: p_float, words: Py_ssize_t, first: Py_ssize_t, heaps: pointer[Heaps]) -> void:
    """Fold `scores` (queries, words), whose words start at index `first`, into each query's heap."""
    for q in range(heaps.count):
        heap = heap_of_query(heaps, q)
        done: Py_ssize_t = 0
        while done < words:
            size = min(TILE_ROWS, words - done)
            offer_scores(address(heap), scores + q * words + done, size, first + done)
            done += size
        heaps.sizes[q] = heap.size
