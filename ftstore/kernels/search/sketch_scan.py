"""Approximate search: compare 128-bit sketches, then give the best few to the exact scan."""

import cython
from cython import Py_ssize_t, address, cast, declare, p_float, pointer, void
from cython.cimports.libc.math import fabsf, sqrtf
from cython.cimports.libc.stdint import int32_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy, memset

from ftstore.kernels.base.arith import dot, lowest_bit, mark_sixty_four
from ftstore.kernels.base.heap import Heap
from ftstore.kernels.base.lanes import (
    LANES,
    Ints,
    common_bits,
    differing_bits,
    finish_tally,
    load_ints,
    plus_ints,
    same_floats,
    same_ints,
    store_floats,
    tally_bits,
    times,
    to_floats,
)
from ftstore.kernels.base.scratch import take
from ftstore.kernels.search.exact_scan import Scan, flush_tiers, queue_word, score_stored, start_scan
from ftstore.kernels.search.products import BLOCK
from ftstore.kernels.search.task import Search

Candidate = cython.struct(index=int32_t, distance=int32_t)
# The candidates so far, in index order. Only those at a distance of at most `cut` still count.
Shortlist = cython.struct(
    entries=pointer[Candidate],  # room for 4 * wanted
    size=Py_ssize_t,
    wanted=Py_ssize_t,
    cut=int32_t,
    closer=Py_ssize_t,  # how many are below `cut`
    tally=Py_ssize_t[386],
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def offer(shortlist: pointer[Shortlist], index: Py_ssize_t, distance: int32_t) -> void:
    if shortlist.size == 4 * shortlist.wanted:
        shortlist.size = 0
        for i in range(4 * shortlist.wanted):
            entry = shortlist.entries[i]
            shortlist.entries[shortlist.size] = entry
            shortlist.size += entry.distance <= shortlist.cut
    shortlist.entries[shortlist.size] = Candidate(cast(int32_t, index), distance)
    shortlist.size += 1
    shortlist.tally[distance] += 1
    shortlist.closer += 1
    while shortlist.closer >= shortlist.wanted:
        shortlist.cut -= 1
        shortlist.closer -= shortlist.tally[shortlist.cut]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def tally_one(sketch: pointer[uint32_t], signs: uint32_t, chosen: uint32_t) -> Ints:
    return tally_bits(common_bits(differing_bits(load_ints(sketch), same_ints(signs)), same_ints(chosen)))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def tally_differing(
    sketches: pointer[uint32_t], step: Py_ssize_t, signs: pointer[uint32_t], chosen: pointer[uint32_t]
) -> Ints:
    """For each lane's 128 bits, which lie `step` apart in 32s, the `chosen` ones that differ from `signs`.

    It is written out, since a loop here would be vectorised in place of the one over the lanes.
    """
    first = plus_ints(
        tally_one(sketches, signs[0], chosen[0]), tally_one(sketches + step, signs[1], chosen[1])
    )
    sketches += 2 * step
    second = plus_ints(
        tally_one(sketches, signs[2], chosen[2]), tally_one(sketches + step, signs[3], chosen[3])
    )
    return plus_ints(first, second)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def tally_all(sketches: pointer[uint32_t], step: Py_ssize_t, signs: pointer[uint32_t]) -> Ints:
    every = declare(uint32_t[4])
    memset(every, 0xFF, 16)
    return tally_differing(sketches, step, signs, every)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def match_sketches(
    scan: pointer[Scan], shortlist: pointer[Shortlist], start: Py_ssize_t, stop: Py_ssize_t
) -> void:
    """A differing bit counts once, or three times if the query lies far from that bit's plane."""
    index, words = address(scan.model.index), scan.model.vocabulary.size
    sides = declare(cython.float[128])
    signs, sure = declare(uint32_t[4]), declare(uint32_t[4])
    nearness, rest = declare(cython.float[64]), declare(uint32_t[256])
    for bit in range(128):
        sides[bit] = dot(scan.query, index.axes + bit * scan.model.dim, scan.model.dim) - index.centres[bit]
    spread = sqrtf(dot(sides, sides, 128) / 128)
    for plane in range(4):
        signs[plane] = sure[plane] = 0
        for bit in range(32):
            signs[plane] |= cast(uint32_t, sides[32 * plane + bit] > 0) << bit
            sure[plane] |= cast(uint32_t, fabsf(sides[32 * plane + bit]) > spread) << bit
    while start < stop:
        size, sketches, step = min(64, stop - start), index.sketches + start, words
        if size < 64:
            memset(rest, 0, 1024)
            for plane in range(4):
                memcpy(address(rest[64 * plane]), sketches + plane * words, 4 * size)
            sketches, step = rest, 64
        for k in range(64 // LANES):
            ones = tally_all(sketches + LANES * k, step, signs)
            twos = tally_differing(sketches + LANES * k, step, signs, sure)
            distances = to_floats(finish_tally(plus_ints(ones, plus_ints(twos, twos))))
            store_floats(address(nearness[LANES * k]), times(distances, same_floats(-1)))
        marks: uint64_t = mark_sixty_four(nearness, 1 - shortlist.cut)
        while marks:
            i = lowest_bit(marks)
            marks &= marks - 1
            if i < size and -nearness[i] < shortlist.cut:
                offer(shortlist, start + i, cast(int32_t, -nearness[i]))
        start += size


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def scan_sketches(
    scan: pointer[Scan], room: pointer[Candidate], wanted: Py_ssize_t, start: Py_ssize_t, stop: Py_ssize_t
) -> void:
    shortlist = declare(Shortlist)
    shortlist.entries, shortlist.size, shortlist.wanted, shortlist.cut, shortlist.closer = (
        room,
        0,
        wanted,
        385,
        0,
    )
    for distance in range(386):
        shortlist.tally[distance] = 0
    match_sketches(scan, address(shortlist), start, min(stop, scan.model.vocabulary.size))
    # The very best go first, so that the others meet a cosine that is hard to beat.
    best: int32_t = 0
    count = shortlist.tally[0]
    while count < 3 * scan.heap.limit and best < shortlist.cut:
        best += 1
        count += shortlist.tally[best]
    for i in range(shortlist.size):
        if room[i].distance <= best:
            score_stored(scan, room[i].index)
    for i in range(shortlist.size):
        if best < room[i].distance <= shortlist.cut:
            queue_word(scan, room[i].index, BLOCK, True)
    flush_tiers(scan)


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
    scan = declare(Scan)
    start_scan(address(scan), search, query, heap, start, stop)
    room = cast(pointer[Candidate], take(search.arena, 4 * candidates, cython.sizeof(Candidate)))
    scan_sketches(address(scan), room, candidates, start, stop)
    return 0
