"""The cosines of some queries with every word: from the codes where lengths are stored, else row by row."""

from typing import Any

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, p_uchar, pointer, void
from cython.cimports.libc.stdint import int32_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.api.binding import FLOAT32, data_of, require
from ftstore.kernels.api.call import Call
from ftstore.kernels.api.core import Core
from ftstore.kernels.api.search_calls import start_scan
from ftstore.kernels.base.arith import clear, clipped, inverse_length_given, line_aligned, write_four_dots
from ftstore.kernels.base.interrupts import spend
from ftstore.kernels.search.exact_scan import BLOCK, Scan, prepare_tier, release_scan
from ftstore.kernels.search.grid import BYTES_AHEAD
from ftstore.kernels.search.products import Prepared, add_decoded, add_products, can_filter
from ftstore.kernels.table.rows import TierView, Work, add_record, fetch_bytes, settle
from ftstore.kernels.vectors.compose import ModelView, entry_of_index, write_entry


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def fill_coded_cosines(
    scans: pointer[Scan],
    count: Py_ssize_t,
    t: cython.int,
    first: Py_ssize_t,
    last: Py_ssize_t,
    out: p_float,
    step: Py_ssize_t,
) -> bint:
    """For a tier's rows [first, last), from their codes and stored lengths. False if memory ran out."""
    tier = scans.model.words.tiers + t
    rows, sums, parts = declare(int32_t[256]), declare(cython.float[1024]), declare(pointer[Prepared][4])
    for q in range(count):
        if not prepare_tier(scans + q, t):
            return False
    while first < last:
        size = min(BLOCK // 2, last - first)  # whose codes stay in the first cache
        for i in range(size):
            rows[i] = cast(int32_t, first + i)
        clear(sums, 256 * count)
        for p in range(tier.part_count):
            for q in range(count):
                parts[q] = address(scans[q].tiers[t].parts[p])
            if parts[0].decoded != cython.NULL:
                add_decoded(tier.parts + p, parts, count, rows, sums, size, scans.work)
                continue
            for q in range(count):
                add_products(tier.parts + p, parts[q], rows, address(sums[256 * q]), size, scans.work)
        for q in range(count):
            for i in range(size):
                length = tier.lengths[first + i]
                out[q * step + i] = clipped(sums[256 * q + i] / length) if length > 0 else 0
        first, out = first + size, out + size
    return True


@cython.cfunc
def write_coded_cosines(
    core: Core,
    call: Call,
    units: p_float,
    count: Py_ssize_t,
    t: cython.int,
    first: Py_ssize_t,
    last: Py_ssize_t,
    out: p_float,
    step: Py_ssize_t,
) -> void:
    """For up to four queries, whose cosines lie `step` apart."""
    scans = declare(Scan[4])
    started: Py_ssize_t = 0
    filled: bint = False
    try:
        while started < count:
            scans[started] = start_scan(core, call, units + started * core.view.dim, cython.NULL)
            started += 1
        with cython.nogil:
            filled = fill_coded_cosines(scans, count, t, first, last, out, step)
    finally:
        for q in range(started):
            release_scan(address(scans[q]))
    if not filled:
        raise MemoryError


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def decode_row(
    model: pointer[ModelView], tier: pointer[TierView], index: Py_ssize_t, out: p_float, work: pointer[Work]
) -> void:
    """A tier's row, by its number in the table; without a tier, a word's vector."""
    if tier == cython.NULL:
        write_entry(model, entry_of_index(model, index, work), out, work)
        return
    record = index - tier.first if tier.order == cython.NULL else tier.order[index - tier.first]
    if tier.part_count:
        fetch_bytes(tier.parts.codes + record * tier.parts.stride + BYTES_AHEAD, min(tier.parts.stride, 2048))
    clear(out, model.dim)
    add_record(address(model.words), tier, record, 1, out, work)
    settle(address(model.words), out, work)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def write_four_cosines(
    rows: p_float,
    size: Py_ssize_t,
    padded: Py_ssize_t,
    units: p_float,
    count: Py_ssize_t,
    out: p_float,
    step: Py_ssize_t,
) -> void:
    """Of the first `size` of four rows, with `count` unit queries, whose cosines lie `step` apart."""
    scales, products = declare(cython.float[4]), declare(cython.float[4])
    write_four_dots(rows, padded, cast(p_uchar, rows), 4 * padded, padded, scales)
    for r in range(size):
        scales[r] = inverse_length_given(scales[r], rows + r * padded, padded)
    for q in range(count):
        write_four_dots(units + q * padded, 0, cast(p_uchar, rows), 4 * padded, padded, products)
        for r in range(size):
            out[q * step + r] = clipped(scales[r] * products[r])


def write_cosines(
    core: Core, queries: Any, first: Py_ssize_t, size: Py_ssize_t, out: Any, at: Py_ssize_t
) -> None:
    """The cosines of unit `queries` to `size` rows from `first` on, into `out` (queries, n) from column `at`.

    They are the table's stored rows, unless the model is raw or has own words: then they are its words.
    """
    view, call = address(core.view), core.start()
    table, work, watch = address(view.words), address(call.work), address(call.reading.watch)
    count: Py_ssize_t = len(queries)
    columns: Py_ssize_t = out.shape[1]
    by_word: bint = view.raw or view.own_vocabulary.size
    rows = view.size if by_word else table.rows if table.places.values == cython.NULL else table.places.limit
    require(0 <= first <= rows - size and 0 <= at <= columns - size, "a search is out of range")
    units = cast(p_float, data_of(queries, FLOAT32, count * view.dim))
    cosines = cast(p_float, data_of(out, FLOAT32, count * columns)) + at - first
    # Four rows, and then the queries, each padded with zeros.
    padded = (view.dim + 15) & ~15
    decoded = cast(p_float, line_aligned(call.reserve(4 * (4 + count) * padded + 64)))
    clear(decoded, (4 + count) * padded)
    for q in range(count):
        memcpy(decoded + (4 + q) * padded, units + q * view.dim, 4 * view.dim)
    for t in range(1 if by_word else table.tier_count):
        tier = table.tiers + t
        start = first if by_word else max(first, tier.first)
        stop = first + size if by_word else min(first + size, tier.first + tier.rows)
        measured: bint = not by_word and tier.lengths != cython.NULL and can_filter(tier, view.dim)
        if measured and stop - start > 4096:
            for q in range(0, count, 4):
                some, into = units + q * view.dim, cosines + q * columns + start
                write_coded_cosines(
                    core,
                    call,
                    some,
                    min(4, count - q),
                    t,
                    start - tier.first,
                    stop - tier.first,
                    into,
                    columns,
                )
            continue
        with cython.nogil:
            while start < stop:
                spend(watch, 16)
                some_rows = min(4, stop - start)
                for r in range(some_rows):
                    decode_row(view, cython.NULL if by_word else tier, start + r, decoded + r * padded, work)
                write_four_cosines(
                    decoded, some_rows, padded, decoded + 4 * padded, count, cosines + start, columns
                )
                start += some_rows
    core.finish(call)
