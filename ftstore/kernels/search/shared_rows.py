"""Exact search where words share rows: find the nearest rows, and then the words that have them."""

import cython
from cython import Py_ssize_t, address, cast, declare, p_float, pointer, sizeof, uchar
from cython.cimports.libc.stdint import int32_t
from cython.cimports.libc.stdlib import qsort
from cython.cimports.libc.string import memset

from ftstore.kernels.base.heap import Heap, Scored
from ftstore.kernels.base.scratch import take
from ftstore.kernels.base.shortcuts import BY_SHARED_ROWS
from ftstore.kernels.search.exact_scan import find_nearest
from ftstore.kernels.search.task import Search
from ftstore.kernels.table.rows import TierView, claimed_place
from ftstore.kernels.vectors.errands import scout_bytes

# A row that was found, and how many more of its words are wanted.
FoundRow = cython.struct(row=int32_t, wanted=int32_t, score=cython.float)
ROW_LOW_BITS = declare(cython.const[cython.int], 8191)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def find_nearest_rows(
    search: pointer[Search], query: p_float, heap: pointer[Heap], start: Py_ssize_t, stop: Py_ssize_t
) -> cython.int:
    """As `find_nearest`, but among the table's rows [start, stop): in a copy of the model without places."""
    model = search.model[0]
    tiers = cast(pointer[TierView], take(search.arena, model.words.tier_count, sizeof(TierView)))
    for t in range(model.words.tier_count):
        tiers[t] = model.words.tiers[t]
        tiers[t].places.values = cython.NULL
    model.vocabulary.size = model.words.rows = model.words.places.limit
    model.words.tiers, model.words.places.values = tiers, cython.NULL
    among_rows = search[0]
    among_rows.model = address(model)
    return find_nearest(address(among_rows), query, heap, start, stop)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def by_row(left: cython.p_const_void, right: cython.p_const_void) -> cython.int:
    return cast(pointer[FoundRow], left).row - cast(pointer[FoundRow], right).row


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def bisect_found(found: pointer[FoundRow], count: Py_ssize_t, row: Py_ssize_t) -> pointer[FoundRow]:
    """The first that is not below `row`, or else the last."""
    low: Py_ssize_t = 0
    high: Py_ssize_t = count - 1
    while low < high:
        middle = (low + high) >> 1
        if found[middle].row < row:
            low = middle + 1
        else:
            high = middle
    return found + low


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_words_of_rows(
    search: pointer[Search], found: pointer[FoundRow], count: Py_ssize_t, out: pointer[Scored]
) -> Py_ssize_t:
    """Write the first wanted words of each found row, and return their number."""
    qsort(found, count, sizeof(FoundRow), by_row)
    maybe_found = declare(uchar[8192])  # by a row's low bits
    memset(maybe_found, 0, ROW_LOW_BITS + 1)
    for i in range(count):
        maybe_found[found[i].row & ROW_LOW_BITS] = True

    places = search.model.words.places
    scout_bytes(search.model, places.values, search.model.words.rows * (4 if places.wide else 2), search.work)
    size: Py_ssize_t = 0
    highest: Py_ssize_t = 0
    for index in range(search.model.words.rows):
        row = claimed_place(address(places), index)
        highest = max(highest, row)
        if maybe_found[row & ROW_LOW_BITS]:
            match = bisect_found(found, count, row)
            if match.row == row and match.wanted:
                match.wanted -= 1
                out[size] = Scored(match.score, cast(int32_t, index))
                size += 1
    if highest >= places.limit:
        search.work.damaged = True
    search.work.shortcuts |= BY_SHARED_ROWS
    return size
