"""The search kernels' entry points."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, address, cast, declare, p_float, pointer
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.stdlib import calloc

from ftstore.kernels.arith import clipped, dot, inverse_length
from ftstore.kernels.binding import FLOAT32, INT64, data_of, require
from ftstore.kernels.compose import entry_of_index, write_entry
from ftstore.kernels.core import Core
from ftstore.kernels.exact_scan import Scan, TierScan, release_scan, scan_own_words, scan_range
from ftstore.kernels.heap import Heap, Scored, push, worst_kept
from ftstore.kernels.sketch_scan import Candidate, scan_sketches

SCORED = np.dtype([("score", np.float32), ("index", np.int32)])


def nearest(
    core: Core, query: Any, k: Py_ssize_t, start: Py_ssize_t, stop: Py_ssize_t, candidates: Py_ssize_t
) -> list:
    """The k (cosine, index) pairs nearest a unit query among words [start, stop), in no order.

    With `candidates`, only that many words, chosen by the search index, are read.
    """
    core.require_vectors()
    view = address(core.view)
    candidates = min(candidates, view.size) if view.index.sketches != cython.NULL else 0
    require(0 < k <= view.size and start >= 0 and candidates >= 0, "a search is out of range")
    unit = cast(p_float, data_of(query, FLOAT32, view.dim))
    call = core.start()
    entries = cast(pointer[Scored], call.reserve(8 * (k + 1 + 4 * candidates)))
    heap, shortlist = Heap(entries, 0, k), cast(pointer[Candidate], entries + k + 1)
    tiers = cast(pointer[TierScan], calloc(view.words.tier_count + 1, cython.sizeof(TierScan)))
    if tiers == cython.NULL:
        raise MemoryError
    scan = Scan(view, unit, address(heap), address(call.work), tiers, False)
    with cython.nogil:
        scan_own_words(address(scan), start, stop)
        if candidates:
            scan_sketches(address(scan), shortlist, candidates, start, stop)
        else:
            scan_range(address(scan), start, stop)
        release_scan(address(scan))
    if scan.out_of_memory:
        raise MemoryError
    core.finish(call)
    return [(entries[i].score, entries[i].index) for i in range(heap.size)]


def write_cosines(core: Core, queries: Any, first: Py_ssize_t, out: Any) -> None:
    """Fill `out` (words, queries) with the cosines of unit `queries` to the words from index `first` on."""
    core.require_vectors()
    view = address(core.view)
    words: Py_ssize_t = out.shape[0]
    size: Py_ssize_t = len(queries)
    require(0 <= first <= view.size - words, "a search is out of range")
    units = cast(p_float, data_of(queries, FLOAT32, size * view.dim))
    cosines = cast(p_float, data_of(out, FLOAT32, words * size))
    call = core.start()
    work = address(call.work)
    with cython.nogil:
        for i in range(words):
            write_entry(view, entry_of_index(view, first + i, work), work.vector, work)
            scale = inverse_length(work.vector, view.dim)
            for q in range(size):
                cosines[i * size + q] = clipped(scale * dot(units + q * view.dim, work.vector, view.dim))
    core.finish(call)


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
                        push(address(heap), clipped(row[i]), first + 64 * group + i)
            filled[q] = heap.size
