"""The cosines of some queries with every word.

Each needs its row's exact length. Large default files store that, so their cosines come straight from the
codes. A sized file saves those bytes, and its rows must be decoded.
"""

import cython
from cython import Py_ssize_t, address, cast, declare, p_float, p_uchar, pointer, sizeof, void
from cython.cimports.libc.stdint import int32_t

from ftstore.kernels.base.arith import clear, clipped, copy_floats, inverse_length_given, write_four_dots
from ftstore.kernels.base.interrupts import spend
from ftstore.kernels.base.scratch import Arena, release, take
from ftstore.kernels.base.shortcuts import BY_CODED_COSINES
from ftstore.kernels.search.bounds import can_filter
from ftstore.kernels.search.grid import BYTES_AHEAD
from ftstore.kernels.search.preparing import FOR_COSINES, USE_DECODING, Prepared, prepare_part
from ftstore.kernels.search.products import add_decoded, add_products
from ftstore.kernels.search.summed_cosines import (
    SUMMED_ROWS,
    SummedRows,
    can_sum_cosines,
    is_usual_row,
    start_summed_rows,
    sum_rows,
    write_summed_cosines,
)
from ftstore.kernels.search.task import BLOCK, Search, take_floats
from ftstore.kernels.table.rows import TierView, add_record, fetch_bytes, settle
from ftstore.kernels.vectors.compose import write_entry
from ftstore.kernels.vectors.entries import entry_of_index
from ftstore.kernels.vectors.errands import scout_scan

# Where the cosines of `count` unit queries go. Those of one query start `stride` after those of the last.
Cosines = cython.struct(
    units=p_float,
    count=Py_ssize_t,
    out=p_float,
    stride=Py_ssize_t,
    first=Py_ssize_t,  # the row or word whose cosines come first
)
# Room to decode four rows, and the queries, each padded with zeros to `width`.
FourRows = cython.struct(rows=p_float, units=p_float, width=Py_ssize_t)
QUERIES_TOGETHER = declare(cython.const[cython.int], 4)  # that share one reading of the codes
FEWEST_CODED_ROWS = declare(cython.const[cython.int], 4096)  # fewer do not repay preparing the queries
MOST_FETCHED_BYTES = declare(cython.const[cython.int], 2048)  # of a row
FOUR_ROWS_EFFORT = declare(cython.const[cython.int], 16)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def fill_coded_block(
    search: pointer[Search],
    tier: pointer[TierView],
    prepared: pointer[Prepared],
    cosines: pointer[Cosines],
    start: Py_ssize_t,
    size: Py_ssize_t,
) -> void:
    """For up to BLOCK rows from the table's row `start` on. `prepared` is (parts, queries)."""
    rows, sums = declare(int32_t[256]), declare(cython.float[1024])  # sums is (QUERIES_TOGETHER, BLOCK)
    for i in range(size):
        rows[i] = cast(int32_t, start - tier.first + i)
    clear(sums, BLOCK * cosines.count)
    for p in range(tier.part_count):
        part, queries = tier.parts + p, prepared + p * cosines.count
        if queries.method == USE_DECODING:
            add_decoded(part, queries, cosines.count, rows, sums, size, search.work)
        else:
            for q in range(cosines.count):
                add_products(part, queries + q, rows, address(sums[BLOCK * q]), size, search.work)
    lengths = tier.lengths + (start - tier.first)
    for q in range(cosines.count):
        out = cosines.out + q * cosines.stride + (start - cosines.first)
        for i in range(size):
            out[i] = clipped(sums[BLOCK * q + i] / lengths[i]) if lengths[i] > 0 else 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def fill_few_from_codes(
    search: pointer[Search],
    tier: pointer[TierView],
    cosines: pointer[Cosines],
    start: Py_ssize_t,
    stop: Py_ssize_t,
) -> cython.int:
    """For up to QUERIES_TOGETHER queries."""
    dim, count = search.model.dim, cosines.count
    prepared = cast(pointer[Prepared], take(search.arena, tier.part_count * count, sizeof(Prepared)))
    for p in range(tier.part_count):
        for q in range(count):
            unit = cosines.units + q * dim
            prepare_part(search, tier, tier.parts + p, unit, FOR_COSINES, prepared + p * count + q)
    while start < stop:
        size = min(BLOCK // 2, stop - start)  # whose codes stay in the first cache
        scout_scan(search.model, start, stop, False, search.work)
        fill_coded_block(search, tier, prepared, cosines, start, size)
        start += size
    search.work.shortcuts |= BY_CODED_COSINES
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def fill_from_codes(
    search: pointer[Search],
    tier: pointer[TierView],
    cosines: pointer[Cosines],
    start: Py_ssize_t,
    stop: Py_ssize_t,
) -> cython.int:
    """A prepared query may be large, so each few have an arena of their own."""
    arena = Arena(cython.NULL, cython.NULL, 0)
    own_search, few = search[0], cosines[0]
    own_search.arena = address(arena)
    done: Py_ssize_t = 0
    while done < cosines.count:
        few.units, few.out = cosines.units + done * search.model.dim, cosines.out + done * cosines.stride
        few.count = min(QUERIES_TOGETHER, cosines.count - done)
        try:
            fill_few_from_codes(address(own_search), tier, address(few), start, stop)
        finally:
            release(address(arena))
        done += few.count
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def start_four_rows(
    search: pointer[Search], cosines: pointer[Cosines], four: pointer[FourRows]
) -> cython.int:
    dim = search.model.dim
    four.width = (dim + 15) & ~15
    four.rows = take_floats(search.arena, 4 * four.width)
    four.units = take_floats(search.arena, cosines.count * four.width)
    clear(four.rows, 4 * four.width)
    clear(four.units, cosines.count * four.width)
    for q in range(cosines.count):
        copy_floats(four.units + q * four.width, cosines.units + q * dim, dim)
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def write_four_cosines(
    four: pointer[FourRows], cosines: pointer[Cosines], start: Py_ssize_t, size: Py_ssize_t
) -> void:
    """Of the first `size` decoded rows, which are those from `start` on."""
    scales, products = declare(cython.float[4]), declare(cython.float[4])
    width, row_bytes = four.width, four.width * sizeof(cython.float)
    write_four_dots(four.rows, width, cast(p_uchar, four.rows), row_bytes, width, scales)
    for r in range(size):
        scales[r] = inverse_length_given(scales[r], four.rows + r * width, width)
    for q in range(cosines.count):
        write_four_dots(four.units + q * width, 0, cast(p_uchar, four.rows), row_bytes, width, products)
        out = cosines.out + q * cosines.stride + (start - cosines.first)
        for r in range(size):
            out[r] = clipped(scales[r] * products[r])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def decode_tier_row(search: pointer[Search], tier: pointer[TierView], row: Py_ssize_t, out: p_float) -> void:
    """`row` is a number in the table itself, to which no place leads."""
    table = address(search.model.words)
    record = row - tier.first if tier.order == cython.NULL else tier.order[row - tier.first]
    if tier.part_count:
        stride = tier.parts.stride
        fetch_bytes(tier.parts.codes + record * stride + BYTES_AHEAD, min(stride, MOST_FETCHED_BYTES))
    clear(out, table.dim)
    add_record(table, tier, record, 1, out, search.work)
    settle(table, out, search.work)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def fill_from_sums(
    search: pointer[Search],
    tier: pointer[TierView],
    cosines: pointer[Cosines],
    four: pointer[FourRows],
    start: Py_ssize_t,
    stop: Py_ssize_t,
) -> cython.int:
    own = declare(SummedRows)
    start_summed_rows(search, tier, cosines.units, cosines.count, address(own))
    while start < stop:
        spend(search.watch, FOUR_ROWS_EFFORT)
        scout_scan(search.model, start, stop, False, search.work)
        size, out = min(SUMMED_ROWS, stop - start), cosines.out + (start - cosines.first)
        sum_rows(tier, address(own), start - tier.first, size, search.work)
        write_summed_cosines(address(own), cosines.count, size, out, cosines.stride)
        for r in range(size):
            if not is_usual_row(tier, address(own), start - tier.first, r):
                decode_tier_row(search, tier, start + r, four.rows)
                write_four_cosines(four, cosines, start + r, 1)
        start += size
    search.work.shortcuts |= BY_CODED_COSINES
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def fill_row_cosines(search: pointer[Search], cosines: pointer[Cosines], size: Py_ssize_t) -> cython.int:
    """For `size` of the table's stored rows."""
    table, four = address(search.model.words), declare(FourRows)
    start_four_rows(search, cosines, address(four))
    for t in range(table.tier_count):
        tier = table.tiers + t
        start, stop = max(cosines.first, tier.first), min(cosines.first + size, tier.first + tier.rows)
        if tier.lengths != cython.NULL and can_filter(tier, table.dim) and stop - start > FEWEST_CODED_ROWS:
            fill_from_codes(search, tier, cosines, start, stop)
            continue
        if tier.rows > FEWEST_CODED_ROWS and can_sum_cosines(tier):
            fill_from_sums(search, tier, cosines, address(four), start, stop)
            continue
        while start < stop:
            spend(search.watch, FOUR_ROWS_EFFORT)
            scout_scan(search.model, start, stop, False, search.work)
            some = min(4, stop - start)
            for r in range(some):
                decode_tier_row(search, tier, start + r, four.rows + r * four.width)
            write_four_cosines(address(four), cosines, start, some)
            start += some
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def fill_word_cosines(search: pointer[Search], cosines: pointer[Cosines], size: Py_ssize_t) -> cython.int:
    """For `size` words, of a model in which a word's vector is more than its row."""
    model, work, four = search.model, search.work, declare(FourRows)
    start_four_rows(search, cosines, address(four))
    start, stop = cosines.first, cosines.first + size
    while start < stop:
        spend(search.watch, FOUR_ROWS_EFFORT)
        scout_scan(model, start, stop, True, work)
        some = min(4, stop - start)
        for r in range(some):
            write_entry(model, entry_of_index(model, start + r, work), four.rows + r * four.width, work)
        write_four_cosines(address(four), cosines, start, some)
        start += some
    return 0
