"""Approximate search: compare 128-bit sketches, then give the best few to the exact scan."""

import cython
from cython import Py_ssize_t, address, cast, declare, p_float, p_uchar, pointer, sizeof, void
from cython.cimports.libc.math import fabsf, sqrtf
from cython.cimports.libc.stdint import int8_t, int32_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy, memset

from ftstore.kernels.base.arith import dot, lowest_bit, mark_sixty_four
from ftstore.kernels.base.heap import Heap
from ftstore.kernels.base.lanes import (
    LANES,
    load_ints,
    same_floats,
    store_floats,
    times,
    to_floats,
)
from ftstore.kernels.base.scratch import Arena, take
from ftstore.kernels.base.shortcuts import BY_SKETCHES
from ftstore.kernels.search.exact_scan import (
    Scan,
    flush_queues,
    queue_candidate,
    score_stored,
    start_scan,
)
from ftstore.kernels.search.sketch_bits import SKETCH_BLOCK, sketch_tables, weigh_differences
from ftstore.kernels.search.task import BLOCK, Search
from ftstore.kernels.table.pages import note_bytes
from ftstore.kernels.vectors.compose import IndexView, ModelView
from ftstore.kernels.vectors.errands import want_stored_vector
from ftstore.kernels.vectors.scouting import finish_scout, start_scout

SKETCH_BITS = declare(cython.const[cython.int], 128)
# Of 32 bits each. The file has the first word of every sketch, then the second, and so on.
SKETCH_WORDS = declare(cython.const[cython.int], 4)
SKETCH_RUN = declare(cython.const[cython.int], 64)  # sketches that are compared at once
FARTHEST_SKETCH = declare(cython.const[cython.int], 384)  # every bit differs, and counts three times
SHORTLIST_ROOM = declare(cython.const[cython.int], 4)  # entries for each wanted candidate
SCORED_FIRST = declare(cython.const[cython.int], 3)  # candidates for each wanted neighbour

Candidate = cython.struct(index=int32_t, distance=int32_t)
# The candidates so far, in index order. Only those at a distance of at most `cut` still count.
Shortlist = cython.struct(
    entries=pointer[Candidate],
    size=Py_ssize_t,
    wanted=Py_ssize_t,
    cut=int32_t,
    closer=Py_ssize_t,  # how many are below `cut`
    counts=pointer[Py_ssize_t],  # how many there are at each distance
)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def start_shortlist(shortlist: pointer[Shortlist], wanted: Py_ssize_t, arena: pointer[Arena]) -> cython.int:
    cut = FARTHEST_SKETCH + 1
    entries = cast(pointer[Candidate], take(arena, SHORTLIST_ROOM * wanted, sizeof(Candidate)))
    counts = cast(pointer[Py_ssize_t], take(arena, cut + 1, sizeof(Py_ssize_t)))
    memset(counts, 0, (cut + 1) * sizeof(Py_ssize_t))
    shortlist[0] = Shortlist(entries, 0, wanted, cut, 0, counts)
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def prune_shortlist(shortlist: pointer[Shortlist]) -> void:
    entries, cut = shortlist.entries, shortlist.cut
    kept: Py_ssize_t = 0
    for i in range(shortlist.size):
        entry = entries[i]
        entries[kept] = entry
        kept += entry.distance <= cut  # without a branch, which would often be mispredicted
    shortlist.size = kept


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_candidate(shortlist: pointer[Shortlist], index: Py_ssize_t, distance: int32_t) -> void:
    """Its distance must be below the cut."""
    if shortlist.size == SHORTLIST_ROOM * shortlist.wanted:
        prune_shortlist(shortlist)
    shortlist.entries[shortlist.size] = Candidate(cast(int32_t, index), distance)
    shortlist.size += 1
    shortlist.counts[distance] += 1
    shortlist.closer += 1
    while shortlist.closer >= shortlist.wanted:
        shortlist.cut -= 1
        shortlist.closer -= shortlist.counts[shortlist.cut]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=True)
def sketch_query(
    index: pointer[IndexView], query: p_float, dim: Py_ssize_t, arena: pointer[Arena]
) -> p_uchar:
    """Returns its tables. A bit counts once, or three times if the query lies far from that bit's plane."""
    sides, weights = declare(cython.float[128]), declare(int8_t[128])  # SKETCH_BITS
    for bit in range(SKETCH_BITS):
        sides[bit] = dot(query, index.axes + bit * dim, dim) - index.centres[bit]
    spread = sqrtf(dot(sides, sides, SKETCH_BITS) / SKETCH_BITS)
    for bit in range(SKETCH_BITS):
        weight: cython.int = 3 if fabsf(sides[bit]) > spread else 1
        weights[bit] = weight if sides[bit] > 0 else -weight
    return sketch_tables(weights, SKETCH_BITS, arena)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def write_nearness(tables: p_uchar, sketches: pointer[uint32_t], step: Py_ssize_t, out: p_float) -> void:
    """Minus the distances of a run of sketches."""
    distances = declare(int32_t[16])  # SKETCH_BLOCK
    for block in range(SKETCH_RUN // SKETCH_BLOCK):
        weigh_differences(tables, sketches + SKETCH_BLOCK * block, step, SKETCH_BITS, distances)
        for k in range(SKETCH_BLOCK // LANES):
            some = to_floats(load_ints(address(distances[LANES * k])))
            store_floats(out + SKETCH_BLOCK * block + LANES * k, times(some, same_floats(-1)))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def match_sketches(
    model: pointer[ModelView],
    tables: p_uchar,
    shortlist: pointer[Shortlist],
    start: Py_ssize_t,
    stop: Py_ssize_t,
) -> void:
    nearness, last_run = declare(cython.float[64]), declare(uint32_t[256])  # (SKETCH_WORDS, SKETCH_RUN)
    while start < stop:
        size = min(SKETCH_RUN, stop - start)
        sketches, step = model.index.sketches + start, model.vocabulary.size
        if size < SKETCH_RUN:  # a whole run might pass the array's end
            memset(last_run, 0, sizeof(last_run))
            for w in range(SKETCH_WORDS):
                memcpy(address(last_run[SKETCH_RUN * w]), sketches + w * step, size * sizeof(uint32_t))
            sketches, step = last_run, SKETCH_RUN
        write_nearness(tables, sketches, step, nearness)
        marks: uint64_t = mark_sixty_four(nearness, 1 - shortlist.cut)
        while marks:
            i = lowest_bit(marks)
            marks &= marks - 1
            distance = cast(int32_t, -nearness[i])
            if i < size and distance < shortlist.cut:
                add_candidate(shortlist, start + i, distance)
        start += size


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def scout_sketches(search: pointer[Search], start: Py_ssize_t, stop: Py_ssize_t) -> void:
    model, scout = search.model, start_scout(search.model, search.work)
    if scout == cython.NULL:
        return
    pages, words = address(scout.pages), model.vocabulary.size
    note_bytes(pages, model.index.axes, SKETCH_BITS * model.dim * sizeof(cython.float))
    for w in range(SKETCH_WORDS):
        note_bytes(
            pages, model.index.sketches + w * words + start, (min(stop, words) - start) * sizeof(uint32_t)
        )
    finish_scout(scout)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def scout_best(scan: pointer[Scan], shortlist: pointer[Shortlist], cut: int32_t) -> void:
    scout = start_scout(scan.model, scan.work)
    if scout == cython.NULL:
        return
    for i in range(shortlist.size):
        if shortlist.entries[i].distance <= cut:
            want_stored_vector(scout, shortlist.entries[i].index)
    finish_scout(scout)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def score_shortlist(scan: pointer[Scan], shortlist: pointer[Shortlist]) -> void:
    """The very best go first, so that the others meet a cosine that is hard to beat."""
    best_cut: int32_t = 0
    count = shortlist.counts[0]
    while count < SCORED_FIRST * scan.heap.limit and best_cut < shortlist.cut:
        best_cut += 1
        count += shortlist.counts[best_cut]
    entries = shortlist.entries
    scout_best(scan, shortlist, best_cut)
    for i in range(shortlist.size):
        if entries[i].distance <= best_cut:
            score_stored(scan, entries[i].index)
    for i in range(shortlist.size):
        if best_cut < entries[i].distance <= shortlist.cut:
            queue_candidate(scan, entries[i].index, BLOCK)
    flush_queues(scan)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def find_by_sketches(
    search: pointer[Search],
    query: p_float,
    heap: pointer[Heap],
    start: Py_ssize_t,
    stop: Py_ssize_t,
    candidates: Py_ssize_t,
) -> cython.int:
    """As `find_nearest`, among about so many `candidates` whose sketches match best."""
    model, scan, shortlist = search.model, declare(Scan), declare(Shortlist)
    start_scan(address(scan), search, query, heap, start, stop)
    scout_sketches(search, start, stop)
    start_shortlist(address(shortlist), candidates, search.arena)
    tables = sketch_query(address(model.index), query, model.dim, search.arena)
    match_sketches(model, tables, address(shortlist), start, min(stop, model.vocabulary.size))
    score_shortlist(address(scan), address(shortlist))
    if shortlist.size < stop - start:
        search.work.shortcuts |= BY_SKETCHES
    return 0
