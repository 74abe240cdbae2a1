"""The search kernels' entry points."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, address, bint, cast, declare, p_float, pointer
from cython.cimports.ftstore.kernels.base.hints import prefetch
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.stdlib import calloc, qsort

from ftstore.kernels.api.binding import FLOAT32, INT64, data_of, decode, require
from ftstore.kernels.api.call import Call
from ftstore.kernels.api.core import Core
from ftstore.kernels.base.arith import clipped, cosine_with_unit
from ftstore.kernels.base.heap import Heap, Scored, offer_word, worst_kept
from ftstore.kernels.search.cell_scan import scan_cells
from ftstore.kernels.search.exact_scan import Scan, TierScan, release_scan, scan_own_words, scan_range
from ftstore.kernels.search.products import by_falling_score
from ftstore.kernels.search.sketch_scan import Candidate, scan_sketches
from ftstore.kernels.vectors.compose import entry_word

SCORED = np.dtype([("score", np.float32), ("index", np.int32)])


@cython.cfunc
def start_scan(core: Core, call: Call, query: p_float, heap: pointer[Heap]) -> Scan:
    """`finish_scan` or `release_scan` must follow."""
    tiers = cast(pointer[TierScan], calloc(core.view.words.tier_count + 1, cython.sizeof(TierScan)))
    if tiers == cython.NULL:
        raise MemoryError
    return Scan(address(core.view), query, heap, address(call.work), tiers, heap == cython.NULL, False)


@cython.cfunc
def finish_scan(core: Core, call: Call, scan: pointer[Scan]) -> list:
    """Release the scan, and return its heap's (cosine, index) pairs."""
    release_scan(scan)
    if scan.out_of_memory:
        raise MemoryError
    core.finish(call)
    return [(scan.heap.entries[i].score, scan.heap.entries[i].index) for i in range(scan.heap.size)]


def nearest(
    core: Core, query: Any, k: Py_ssize_t, start: Py_ssize_t, stop: Py_ssize_t, effort: Any = None
) -> list:
    """The k (cosine, index) pairs nearest a unit query among words [start, stop), in no order.

    `effort` uses the search index: how many sketches' words to read, or the recall to ask of cells.
    """
    view = address(core.view)
    candidates: Py_ssize_t = min(effort or 0, view.size) if view.index.sketches != cython.NULL else 0
    by_cells: bint = view.cells.count and effort is not None
    recall: cython.float = effort if by_cells else 0
    require(0 < k <= view.size and start >= 0 and candidates >= 0, "a search is out of range")
    unit = cast(p_float, data_of(query, FLOAT32, view.dim))
    call = core.start()
    room = 2 * view.cells.count + 2 * k + view.dim // 4 + 20 if by_cells else 4 * candidates
    entries = cast(pointer[Scored], call.reserve(8 * (k + 1 + room)))
    heap = Heap(entries, 0, k)
    scan = start_scan(core, call, unit, address(heap))
    with cython.nogil:
        scan_own_words(address(scan), start, stop)
        if by_cells:
            scan_cells(address(scan), entries + k + 1, recall, start, stop)
        elif candidates:
            scan_sketches(address(scan), cast(pointer[Candidate], entries + k + 1), candidates, start, stop)
        else:
            scan_range(address(scan), start, stop)
    return finish_scan(core, call, address(scan))


def ranked(core: Core, found: list, excluded: frozenset, topn: Py_ssize_t) -> list:
    """The best (word, cosine) pairs among (cosine, index) pairs. Of equals, the lower index goes first."""
    view, call = address(core.view), core.start()
    entries = cast(pointer[Scored], call.reserve(8 * len(found)))
    count: Py_ssize_t = 0
    for score, index in found:
        if index not in excluded:
            entries[count] = Scored(score, index)
            require(0 <= entries[count].index < view.size, "a search is out of range")
            prefetch(view.vocabulary.offsets + entries[count].index)
            count += 1
    qsort(entries, count, cython.sizeof(Scored), by_falling_score)
    count, work = min(count, topn), address(call.work)
    for i in range(count):
        prefetch(entry_word(view, entries[i].index, work).data)
    pairs = [(decode(entry_word(view, entries[i].index, work)), entries[i].score) for i in range(count)]
    core.finish(call)
    return pairs


def score_words(core: Core, query: Any, indexes: list) -> list:
    """The (cosine, index) pairs of these words."""
    rows = core.rows(indexes)
    unit, dim = cast(p_float, data_of(query, FLOAT32, core.view.dim)), core.view.dim
    values = cast(p_float, data_of(rows, FLOAT32, len(indexes) * dim))
    return [(cosine_with_unit(unit, values + i * dim, dim), indexes[i]) for i in range(len(indexes))]


def keep_best(scores: Any, first: Py_ssize_t, heaps: Any, sizes: Any) -> None:
    """Fold `scores` (queries, words), whose words start at index `first`, into each query's heap.

    `heaps` is SCORED (queries, k + 1), and `sizes` is int64 (queries,), at first zeros.
    """
    queries: Py_ssize_t = scores.shape[0]
    words: Py_ssize_t = scores.shape[1]
    room: Py_ssize_t = heaps.shape[1]
    values = cast(p_float, data_of(scores, FLOAT32, queries * words))
    entries = cast(pointer[Scored], data_of(heaps, SCORED, queries * room))
    filled = cast(pointer[int64_t], data_of(sizes, INT64, queries))
    heap = declare(Heap)
    with cython.nogil:
        for q in range(queries):
            heap = Heap(entries + q * room, filled[q], room - 1)
            for group in range((words + 63) >> 6):
                row, size = values + q * words + 64 * group, min(64, words - 64 * group)
                worst = worst_kept(address(heap))
                better: cython.int = 0
                for i in range(size):
                    better += row[i] > worst
                for i in range(size if better else 0):
                    if row[i] > worst_kept(address(heap)):
                        offer_word(address(heap), clipped(row[i]), first + 64 * group + i)
            filled[q] = heap.size
