"""The k best of a stream of scores.

Equal scores are common in a one-vs-all classifier, and fastText leaves their order to its heap.
This one therefore moves entries just as a textbook bottom-up binary heap does, which is the kind
in the C++ library that fastText is built with on Linux. A search meets its words in an order that
depends on threads and batches, so there the lower index always wins a tie.
"""

import cython
from cython import Py_ssize_t, bint, cast, declare, pointer, void
from cython.cimports.libc.stdint import int32_t
from cython.cimports.libc.stdlib import qsort

Scored = cython.struct(score=cython.float, index=int32_t)
# `entries` has room for limit + 1. The worst entry is first.
Heap = cython.struct(entries=pointer[Scored], size=Py_ssize_t, limit=Py_ssize_t)
BELOW_EVERY_SCORE = declare(cython.const[cython.float], -2)  # any cosine or probability


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def beats(one: Scored, other: Scored, by_index: bint) -> bint:
    return one.score > other.score or (by_index and one.score == other.score and one.index < other.index)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def rise(entries: pointer[Scored], hole: Py_ssize_t, entry: Scored, by_index: bint) -> void:
    while hole > 0 and beats(entries[(hole - 1) >> 1], entry, by_index):
        entries[hole] = entries[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    entries[hole] = entry


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def retire_worst(entries: pointer[Scored], size: Py_ssize_t, by_index: bint) -> void:
    """Move the worst of `size` entries to the end, and keep the others a heap."""
    size -= 1
    last, entries[size] = entries[size], entries[0]
    hole: Py_ssize_t = 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 2
        if child == size or beats(entries[child], entries[child - 1], by_index):
            child -= 1
        entries[hole], hole = entries[child], child
    if size > 0:
        rise(entries, hole, last, by_index)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def worst_kept(heap: pointer[Heap]) -> cython.float:
    """The score to beat."""
    return heap.entries[0].score if heap.size == heap.limit else BELOW_EVERY_SCORE


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def insert(heap: pointer[Heap], entry: Scored, by_index: bint) -> void:
    rise(heap.entries, heap.size, entry, by_index)
    if heap.size == heap.limit:
        retire_worst(heap.entries, heap.size + 1, by_index)
    else:
        heap.size += 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def push(heap: pointer[Heap], score: cython.float, index: Py_ssize_t) -> void:
    insert(heap, Scored(score, cast(int32_t, index)), False)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def offer_word(heap: pointer[Heap], score: cython.float, index: Py_ssize_t) -> void:
    entry = Scored(score, cast(int32_t, index))
    if heap.size < heap.limit or beats(entry, heap.entries[0], True):
        insert(heap, entry, True)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def sort_best_first(heap: pointer[Heap]) -> void:
    for size in range(heap.size, 1, -1):
        retire_worst(heap.entries, size, False)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def by_falling_score(left: cython.p_const_void, right: cython.p_const_void) -> cython.int:
    one, other = cast(pointer[Scored], left)[0], cast(pointer[Scored], right)[0]
    if beats(one, other, True):
        return -1
    return 1 if beats(other, one, True) else 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def sort_scored(entries: pointer[Scored], count: Py_ssize_t) -> void:
    """Entries in any order, best first. Of equals, the lower index goes first."""
    qsort(entries, count, cython.sizeof(Scored), by_falling_score)
