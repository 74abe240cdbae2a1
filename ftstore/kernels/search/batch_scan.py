"""Many exact searches at once: each row is decoded once, and a product of bytes rules most pairs out.

With SHORT_SUMS the products are twice as quick, but their sums have 16 bits. So the dimensions are cut into
*runs*, and both vectors are scaled until Cauchy-Schwarz shows that no run's sum can pass that.
"""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, p_uchar, pointer, sizeof, void
from cython.cimports.libc.math import sqrtf
from cython.cimports.libc.stdint import int8_t, int32_t, int64_t, uint64_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.base.arith import clipped, dot, inverse_length, lowest_bit, mark_sixty_four
from ftstore.kernels.base.heap import Heap, Scored, offer_word, worst_kept
from ftstore.kernels.base.interrupts import spend
from ftstore.kernels.base.lanes import (
    BYTE_LIMIT,
    LANES,
    SHORT_SUMS,
    Ints,
    add_short_products,
    finish_short_products,
    load_ints,
    plus_ints,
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
LONGEST_RUN = declare(cython.const[cython.int], 160)  # with more values, a row would need coarser bytes
# The root of the largest int16, less the most that rounding adds to the length of half a run.
LONGEST_HALF_RUN = declare(cython.const[cython.float], 176)
# A heap for each of `count` queries. Each has `room` entries, which is one more than it keeps.
Heaps = cython.struct(entries=pointer[Scored], sizes=pointer[int64_t], count=Py_ssize_t, room=Py_ssize_t)
# A unit vector as bytes: their step, and the length of what they miss.
Rounding = cython.struct(step=cython.float, error=cython.float)
# Vectors are padded to `width`, a multiple of four. So is `length`, which all runs but the last have.
ShortRuns = cython.struct(width=Py_ssize_t, count=Py_ssize_t, length=Py_ssize_t)
# The TILE_ROWS words from `first` on, of which `size` are wanted.
RowTile = cython.struct(
    first=Py_ssize_t,
    size=Py_ssize_t,
    runs=ShortRuns,
    vectors=p_float,  # (TILE_ROWS, width)
    raised=p_uchar,  # (width / 4, TILE_ROWS, 4): the unit vectors as bytes, plus `raised_zero`
    scales=cython.float[64],  # that make the vectors unit length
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
def runs_of(dim: Py_ssize_t) -> ShortRuns:
    fours = (dim + 3) >> 2
    count: Py_ssize_t = (dim + LONGEST_RUN - 1) // LONGEST_RUN if SHORT_SUMS else 1
    each = (fours + count - 1) // count
    return ShortRuns(4 * fours, (fours + each - 1) // each, 4 * each)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def longest_half_run(vector: p_float, size: Py_ssize_t, runs: ShortRuns) -> cython.float:
    """Of every four values, the first two are in one half of their run, and the last two in the other."""
    squares = declare(cython.float[4])
    most: cython.float = 0
    for run in range(runs.count):
        values, count = vector + run * runs.length, min(runs.length, size - run * runs.length)
        for k in range(4):
            squares[k] = 0
        for four in range(count >> 2):
            for k in range(4):
                squares[k] += values[4 * four + k] * values[4 * four + k]
        rest: cython.float = 0
        for d in range(count & ~3, count):
            rest += values[d] * values[d]
        most = max(most, max(squares[0] + squares[1], squares[2] + squares[3]) + rest)
    return sqrtf(most)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def round_to_bytes(
    vector: p_float,
    scale: cython.float,
    size: Py_ssize_t,
    runs: ShortRuns,
    most: cython.int,
    out: pointer[int8_t],
) -> Rounding:
    """`vector` times `scale` is of unit length, or zeros. No byte is larger than `most`."""
    step: cython.float = largest_magnitude(vector, size) / most
    if SHORT_SUMS:
        step = max(step, longest_half_run(vector, size, runs) / LONGEST_HALF_RUN)
    inverse: cython.float = 1 / step
    missed: int32_t = 0
    for d in range(size):
        # In sixteenths of a step, so that the sum is of integers, and vectorises.
        fine = nearest_int(vector[d] * inverse * 16)
        value: int32_t = (fine + 8) >> 4
        gap: int32_t = 2 * abs(fine - 16 * value) + 1  # at most, in halves of a sixteenth
        out[d] = value
        missed += gap * gap
    return Rounding(step * scale, sqrtf(missed) / 32 * step * scale)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def fill_row_tile(search: pointer[Search], tile: pointer[RowTile]) -> void:
    """A short tile repeats its last word."""
    model, dim, width = search.model, search.model.dim, tile.runs.width
    signed_row, raised_row = tile.one_row, cast(p_uchar, tile.one_row)
    for r in range(TILE_ROWS):
        vector, index = tile.vectors + r * width, tile.first + min(r, tile.size - 1)
        write_entry(model, entry_of_index(model, index, search.work), vector, search.work)
        tile.scales[r] = inverse_length(vector, dim)
        rounding = round_to_bytes(vector, tile.scales[r], dim, tile.runs, raised_zero() - 1, signed_row)
        tile.steps[r], tile.errors[r] = rounding.step, rounding.error
        for d in range(dim):
            raised_row[d] += raised_zero()
        column = tile.raised + 4 * r
        for k in range(width >> 2):
            memcpy(column + 4 * TILE_ROWS * k, raised_row + 4 * k, 4)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def write_run_starts(query: pointer[int8_t], runs: ShortRuns, starts: pointer[int32_t]) -> void:
    """What each run's sum starts from, so that raising the rows adds nothing to it."""
    lanes, negated = declare(int32_t[16]), declare(int8_t[4])
    four: int32_t = 0
    for run in range(runs.count):
        sums = same_ints(0)
        for k in range(run * runs.length >> 2, min((run + 1) * runs.length, runs.width) >> 2):
            for byte in range(4):
                negated[byte] = -query[4 * k + byte]
            memcpy(address(four), negated, 4)
            sums = add_short_products(
                sums, same_ints(raised_zero() * 0x0101 * cast(cython.uint, 0x10001)), same_ints(four)
            )
        store_ints(lanes, sums)
        starts[run] = lanes[0]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def multiply_run(
    rows: p_uchar,
    queries: pointer[int8_t],
    starts: pointer[int32_t],
    runs: ShortRuns,
    run: Py_ssize_t,
    out: pointer[int32_t],
) -> void:
    """`out` (TILE_QUERIES, TILE_ROWS) gets the products of that many queries with a tile's raised rows.

    The first run writes it, and the others add to it.
    """
    sums, columns = declare(Ints[24]), declare(Ints[4])  # up to four registers of rows for each query
    across: Py_ssize_t = (LANES + 3) >> 2  # the registers of rows whose sums fit in the others
    width = runs.width
    for piece in range(TILE_ROWS // (across * LANES)):
        first = piece * across * LANES
        for q in range(TILE_QUERIES):
            for r in range(across):
                sums[4 * q + r] = same_ints(starts[q * runs.count + run])
        for k in range(run * runs.length >> 2, min((run + 1) * runs.length, width) >> 2):
            for r in range(across):
                columns[r] = load_ints(rows + 4 * (TILE_ROWS * k + first + LANES * r))
            for q in range(TILE_QUERIES):
                four = same_ints(cast(pointer[int32_t], queries + q * width)[k])
                for r in range(across):
                    sums[4 * q + r] = add_short_products(sums[4 * q + r], columns[r], four)
        for q in range(TILE_QUERIES):
            for r in range(across):
                target, total = (
                    out + TILE_ROWS * q + first + LANES * r,
                    finish_short_products(sums[4 * q + r]),
                )
                store_ints(target, plus_ints(total, load_ints(target)) if SHORT_SUMS and run else total)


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
    needed: cython.float = worst_kept(heap) - rounding.error - ROUNDING
    rounded_length: cython.float = 1 + rounding.error  # at most
    passing: cython.int = 0
    for r in range(TILE_ROWS):
        ceilings[r] = products[r] * rounding.step * tile.steps[r] + rounded_length * tile.errors[r]
        passing += ceilings[r] >= needed  # a count vectorises, and a branch would not
    if passing == 0:
        search.work.shortcuts |= BY_BATCH_OF_BYTES
        return
    marks: uint64_t = mark_sixty_four(ceilings, needed) & ~cast(uint64_t, 0) >> (TILE_ROWS - tile.size)
    while marks:
        row = lowest_bit(marks)
        marks &= marks - 1
        product: cython.float = dot(unit, tile.vectors + row * tile.runs.width, search.model.dim)
        offer_word(heap, clipped(tile.scales[row] * product), tile.first + row)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def find_for_many(
    search: pointer[Search], units: p_float, heaps: pointer[Heaps], start: Py_ssize_t, stop: Py_ssize_t
) -> cython.int:
    """Fold the words [start, stop) into each unit query's heap."""
    arena, dim = search.arena, search.model.dim
    runs = runs_of(dim)
    width = runs.width

    # Zeros pad each query, and stand for those that the last product lacks.
    queries = cast(pointer[int8_t], take_zeros(arena, heaps.count + TILE_QUERIES, width))
    starts = cast(
        pointer[int32_t], take_zeros(arena, heaps.count + TILE_QUERIES, runs.count * sizeof(int32_t))
    )
    roundings = cast(pointer[Rounding], take(arena, heaps.count, sizeof(Rounding)))
    for q in range(heaps.count):
        roundings[q] = round_to_bytes(units + q * dim, 1, dim, runs, 127, queries + q * width)
        write_run_starts(queries + q * width, runs, starts + q * runs.count)

    tile, products = declare(RowTile), declare(int32_t[384])  # (TILE_QUERIES, TILE_ROWS)
    tile.first, tile.runs = start, runs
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
                for run in range(runs.count):
                    multiply_run(
                        tile.raised, queries + q * width, starts + q * runs.count, runs, run, products
                    )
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
