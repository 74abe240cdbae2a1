"""The search kernels' entry points."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.stdlib import calloc

from ftstore.kernels.binding import FLOAT32, INT64, data_of, require
from ftstore.kernels.core import Core
from ftstore.kernels.heap import Heap, Scored, push, sort_best_first, worst_kept
from ftstore.kernels.scan import (
    Scan,
    TierScan,
    choose_cells,
    release_scan,
    scan_cells,
    scan_own_words,
    scan_range,
)

SCORED = np.dtype([("score", np.float32), ("index", np.int32)])


def nearest(
    core: Core,
    query: Any,
    k: cython.Py_ssize_t,
    start: cython.Py_ssize_t,
    stop: cython.Py_ssize_t,
    probes: cython.Py_ssize_t,
) -> list:
    """The k (cosine, index) pairs nearest a unit query among words [start, stop), in no order.

    With `probes`, only that many cells of the search index are read.
    """
    view = cython.address(core.view)
    probes = min(probes, view.index.centroids.rows)
    require(0 < k <= view.size and start >= 0 and probes >= 0, "a search is out of range")
    unit = cython.cast(cython.p_float, data_of(query, FLOAT32, view.dim))
    call = core.start()
    entries = cython.cast(cython.pointer[Scored], call.reserve((k + probes + 2) * cython.sizeof(Scored)))
    heap, cells = Heap(entries, 0, k), Heap(entries + k + 1, 0, probes)
    tiers = cython.cast(cython.pointer[TierScan], calloc(view.words.tier_count + 1, cython.sizeof(TierScan)))
    if tiers == cython.NULL:
        raise MemoryError
    scan = Scan(view, unit, cython.address(heap), cython.address(call.work), tiers, False)
    with cython.nogil:
        scan_own_words(cython.address(scan), start, stop)
        if probes:
            choose_cells(cython.address(scan), cython.address(cells))
            sort_best_first(cython.address(cells))
            scan_cells(cython.address(scan), cython.address(cells), stop)
        else:
            scan_range(cython.address(scan), start, stop)
        release_scan(cython.address(scan))
    if scan.out_of_memory:
        raise MemoryError
    core.finish(call)
    return [(entries[i].score, entries[i].index) for i in range(heap.size)]


def keep_best(scores: Any, first: cython.Py_ssize_t, heaps: Any, sizes: Any) -> None:
    """Fold `scores` (queries, words), whose words start at index `first`, into each query's heap.

    `heaps` is SCORED (queries, k + 1), and `sizes` is int64 (queries,), at first zeros.
    """
    queries: cython.Py_ssize_t = scores.shape[0]
    words: cython.Py_ssize_t = scores.shape[1]
    room: cython.Py_ssize_t = heaps.shape[1]
    values = cython.cast(cython.p_float, data_of(scores, FLOAT32, queries * words))
    entries = cython.cast(cython.pointer[Scored], data_of(heaps, SCORED, queries * room))
    filled = cython.cast(cython.pointer[int64_t], data_of(sizes, INT64, queries))
    heap = cython.declare(Heap)
    with cython.nogil:
        for q in range(queries):
            heap = Heap(entries + q * room, filled[q], room - 1)
            for group in range((words + 63) >> 6):
                row, size = values + q * words + 64 * group, min(64, words - 64 * group)
                worst = worst_kept(cython.address(heap))
                better: cython.int = 0
                for i in range(size):
                    better += row[i] > worst
                for i in range(size if better else 0):
                    if row[i] > worst_kept(cython.address(heap)):
                        push(cython.address(heap), max(-1.0, min(row[i], 1.0)), first + 64 * group + i)
            filled[q] = heap.size
