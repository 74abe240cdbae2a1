"""Exact search where words share rows: find the nearest rows, and then the words that have them."""

from typing import Any

import cython
from cython import Py_ssize_t, address, cast, declare, p_float, pointer, uchar
from cython.cimports.libc.stdint import int32_t
from cython.cimports.libc.stdlib import qsort
from cython.cimports.libc.string import memset

from ftstore.kernels.api.binding import FLOAT32, data_of, require
from ftstore.kernels.api.core import Core
from ftstore.kernels.api.search_calls import finish_scan, start_scan
from ftstore.kernels.base.heap import Heap, Scored
from ftstore.kernels.search.exact_scan import scan_range
from ftstore.kernels.table.rows import TierView, claimed_place

# A row that was found, and how many more of its words are wanted.
FoundRow = cython.struct(row=int32_t, wanted=int32_t, score=cython.float)


def nearest_rows(core: Core, query: Any, k: Py_ssize_t, start: Py_ssize_t, stop: Py_ssize_t) -> list:
    """As `nearest`, but among the table's rows [start, stop), as if each were one word's."""
    view, tiers, call = core.view, declare(TierView[16]), core.start()
    require(0 < k <= view.size and start >= 0 and core.shares_rows, "a search is out of range")
    for t in range(view.words.tier_count):
        tiers[t] = view.words.tiers[t]
        tiers[t].places.values = cython.NULL
    view.vocabulary.size = view.words.rows = view.words.places.limit
    view.words.tiers, view.words.places.values = tiers, cython.NULL
    heap = Heap(cast(pointer[Scored], call.reserve(8 * (k + 1))), 0, k)
    scan = start_scan(core, call, cast(p_float, data_of(query, FLOAT32, view.dim)), address(heap))
    scan.model = address(view)
    with cython.nogil:
        scan_range(address(scan), start, stop)
    return finish_scan(core, call, address(scan))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def by_row(left: cython.p_const_void, right: cython.p_const_void) -> cython.int:
    return cast(pointer[FoundRow], left).row - cast(pointer[FoundRow], right).row


def words_of_rows(core: Core, rows: list, k: Py_ssize_t) -> list:
    """From (cosine, row) pairs, the (cosine, index) pairs of the first k words of each row."""
    require(core.shares_rows, "a search is out of range")
    places, call, count = core.view.words.places, core.start(), len(rows)
    found = cast(pointer[FoundRow], call.reserve(cython.sizeof(FoundRow) * count))
    likely = declare(uchar[8192])  # by a row's low bits
    memset(likely, 0, 8192)
    for i in range(count):
        found[i] = FoundRow(rows[i][1], k, rows[i][0])
        likely[found[i].row & 8191] = True
    qsort(found, count, cython.sizeof(FoundRow), by_row)
    pairs = []
    highest: Py_ssize_t = 0
    for index in range(core.view.words.rows):
        row = claimed_place(address(places), index)
        highest = max(highest, row)
        if likely[row & 8191]:
            low: Py_ssize_t = 0
            high: Py_ssize_t = count - 1
            while low < high:
                middle = (low + high) >> 1
                low, high = (middle + 1, high) if found[middle].row < row else (low, middle)
            if found[low].row == row and found[low].wanted:
                found[low].wanted -= 1
                pairs.append((found[low].score, index))
    call.work.damaged = highest >= places.limit
    core.finish(call)
    return pairs
