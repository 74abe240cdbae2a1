"""Approximate search: compare 128-bit sketches, then give the best few to the exact scan."""

import cython
from cython import Py_ssize_t, address, cast, declare, p_uchar, pointer, uchar, void
from cython.cimports.libc.math import fabsf, sqrtf
from cython.cimports.libc.stdint import int32_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy, memset

from ftstore.kernels.arith import dot
from ftstore.kernels.exact_scan import BLOCK, Scan, flush_tiers, queue_word, score_stored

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
def count_bits(bits: uint32_t) -> uint32_t:
    """Compilers know this form, and use an instruction for it where there is one."""
    bits -= bits >> 1 & 0x55555555
    bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333)
    bits = (bits + (bits >> 4)) & 0x0F0F0F0F
    return cast(uint32_t, bits * cast(uint32_t, 0x01010101)) >> 24


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def next_hit(hits: p_uchar, at: Py_ssize_t, size: Py_ssize_t) -> Py_ssize_t:
    """The first place from `at` on that holds 1, or at least `size`. Eight more bytes must be readable."""
    eight: uint64_t = 0
    while at < size:
        memcpy(address(eight), hits + at, 8)
        if eight:
            # The bytes below the lowest set bit become ones, and the product adds them up.
            ones: uint64_t = 0x0101010101010101
            return at + ((((eight & -eight) - 1) & ones) * ones >> 56)
        at += 8
    return at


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
@cython.nogil
@cython.exceptval(check=False)
def match_sketches(
    scan: pointer[Scan], shortlist: pointer[Shortlist], start: Py_ssize_t, stop: Py_ssize_t
) -> void:
    """A differing bit counts once, or three times if the query lies far from that bit's plane."""
    index, words = address(scan.model.index), scan.model.vocabulary.size
    sides = declare(cython.float[128])
    signs, sure = declare(uint32_t[4]), declare(uint32_t[4])
    distances = declare(int32_t[256])
    hits, i = declare(uchar[264]), declare(Py_ssize_t)
    memset(hits, 0, 264)
    for bit in range(128):
        sides[bit] = dot(scan.query, index.axes + bit * scan.model.dim, scan.model.dim) - index.centres[bit]
    spread = sqrtf(dot(sides, sides, 128) / 128)
    for plane in range(4):
        signs[plane] = sure[plane] = 0
        for bit in range(32):
            signs[plane] |= cast(uint32_t, sides[32 * plane + bit] > 0) << bit
            sure[plane] |= cast(uint32_t, fabsf(sides[32 * plane + bit]) > spread) << bit
    while start < stop:
        size, sketches, cut = min(256, stop - start), index.sketches + start, shortlist.cut
        for i in range(size):
            total: uint32_t = 0
            for plane in range(4):
                differing: uint32_t = sketches[plane * words + i] ^ signs[plane]
                total += count_bits(differing) + 2 * count_bits(differing & sure[plane])
            distances[i], hits[i] = total, cast(int32_t, total) < cut
        i = next_hit(hits, 0, size)
        while i < size:
            if distances[i] < shortlist.cut:
                offer(shortlist, start + i, distances[i])
            i = next_hit(hits, i + 1, size)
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
