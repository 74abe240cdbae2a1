"""floret's n-grams, as spaCy reads them: each has several hashes, from one MurmurHash3_x64_128."""

import cython
from cython import Py_ssize_t, address, cast, declare, pointer, uchar, void
from cython.cimports.libc.stdint import uint32_t, uint64_t

from ftstore.kernels.base.spans import Span, is_continuation

FloretView = cython.struct(
    hashes=cython.int,  # of each n-gram, 1 to 4; 0: the n-grams are fastText's
    seed=uint32_t,
    opening=Py_ssize_t,  # bytes in the mark before a word
    closing=Py_ssize_t,
    marks=uchar[8],  # both, end to end
)
# It takes a byte at a time, so that the n-grams that start together share their work.
Murmur = cython.struct(
    low=uint64_t, high=uint64_t, waiting_low=uint64_t, waiting_high=uint64_t, size=uint64_t
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def murmur_start(seed: uint32_t) -> Murmur:
    return Murmur(low=seed, high=seed, waiting_low=0, waiting_high=0, size=0)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def murmur_rotate(value: uint64_t, bits: cython.int) -> uint64_t:
    return value << bits | value >> (64 - bits)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def murmur_absorb(state: pointer[Murmur]) -> void:
    first: uint64_t = 0x87C37B91114253D5
    second: uint64_t = 0x4CF5AD432745937F
    state.waiting_low = murmur_rotate(state.waiting_low * first, 31) * second
    state.waiting_high = murmur_rotate(state.waiting_high * second, 33) * first


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def murmur_feed(state: pointer[Murmur], byte: uint64_t) -> void:
    if state.size & 8:
        state.waiting_high |= byte << 8 * (state.size & 7)
    else:
        state.waiting_low |= byte << 8 * (state.size & 7)
    state.size += 1
    if state.size & 15 == 0:
        murmur_absorb(state)
        state.low = (murmur_rotate(state.low ^ state.waiting_low, 27) + state.high) * 5 + 0x52DCE729
        state.high = (murmur_rotate(state.high ^ state.waiting_high, 31) + state.low) * 5 + 0x38495AB5
        state.waiting_low = state.waiting_high = 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def murmur_avalanche(value: uint64_t) -> uint64_t:
    first: uint64_t = 0xFF51AFD7ED558CCD
    second: uint64_t = 0xC4CEB9FE1A85EC53
    value = (value ^ value >> 33) * first
    value = (value ^ value >> 33) * second
    return value ^ value >> 33


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def murmur_write(state: Murmur, out: pointer[uint32_t]) -> void:
    """The four hashes of the bytes so far."""
    murmur_absorb(address(state))
    high: uint64_t = state.high ^ state.waiting_high ^ state.size
    low: uint64_t = (state.low ^ state.waiting_low ^ state.size) + high
    high = murmur_avalanche(high + low)
    low = murmur_avalanche(low) + high
    high += low
    out[0], out[1] = cast(uint32_t, low), cast(uint32_t, low >> 32)
    out[2], out[3] = cast(uint32_t, high), cast(uint32_t, high >> 32)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def marked_byte(floret: pointer[FloretView], word: Span, at: Py_ssize_t) -> uchar:
    if at < floret.opening:
        return floret.marks[at]
    return word.data[at - floret.opening] if at < floret.opening + word.size else floret.marks[at - word.size]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def hash_floret(
    floret: pointer[FloretView],
    minn: cython.int,
    maxn: cython.int,
    word: Span,
    start: Py_ssize_t,
    hashes: pointer[uint32_t],
    filled: pointer[Py_ssize_t],
    full: Py_ssize_t,
) -> Py_ssize_t:
    """Append the hashes of a word between its marks, and of its n-grams from byte `start` on.

    Stops once `filled` reaches `full`, and returns where to resume, or -1 when done.
    """
    end: Py_ssize_t = floret.opening + word.size + floret.closing
    size: Py_ssize_t = filled[0]
    state = declare(Murmur)
    if word.size == 0:
        return -1
    while start <= end and size < full:
        if start == 0:
            state = murmur_start(floret.seed)
            for i in range(end):
                murmur_feed(address(state), marked_byte(floret, word, i))
            murmur_write(state, hashes + size)
            size += floret.hashes
        at: Py_ssize_t = start
        start += 1
        state = murmur_start(floret.seed)
        for length in range(maxn + 1):
            if length >= minn:
                murmur_write(state, hashes + size)
                size += floret.hashes
            if at == end or (length == maxn and length > 0):
                break
            murmur_feed(address(state), marked_byte(floret, word, at))
            at += 1
            # A character runs to the next byte that is not 10xxxxxx, in invalid UTF-8 too.
            while at < end and is_continuation(marked_byte(floret, word, at)):
                murmur_feed(address(state), marked_byte(floret, word, at))
                at += 1
            if length == 0:
                start = at
    filled[0] = size
    return start if start <= end else -1
