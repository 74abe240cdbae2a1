"""fastText's tokens and their hashes, a group at a time, with no branch on a token's length."""

import cython
from cython import Py_ssize_t, address, cast, declare, p_uchar, pointer, uchar, void
from cython.cimports.libc.stdint import int32_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy, memset

from ftstore.kernels.base.arith import lowest_bit
from ftstore.kernels.base.spans import HASH_START, Span, hash_step
from ftstore.kernels.table.words import GROUP_WORDS, Group
from ftstore.kernels.text.tokens import Cursor, is_space

# A bit for each byte up to 32 that is yet to be used, among the 64 before `end`.
Blanks = cython.struct(end=Py_ssize_t, bits=uint64_t)
LANE_BYTES = declare(cython.const[cython.int], 16)  # of each token, that are hashed side by side


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def blank_bits(text: Span, start: Py_ssize_t) -> uint64_t:
    """Of the 64 bytes from `start` on. All beyond the text's end are blank."""
    padded, data = declare(uchar[64]), text.data + start
    if text.size - start < 64:
        memset(padded, ord(" "), 64)
        memcpy(padded, data, text.size - start)
        data = padded
    ones: uint64_t = 0x0101010101010101
    gatherer: uint64_t = 0x0102040810204080  # takes the low bit of each byte into the top byte
    bits: uint64_t = 0
    eight: uint64_t = 0
    for i in range(8):
        memcpy(address(eight), data + 8 * i, 8)
        # The top bit of each byte that is above a space.
        above = (eight & 127 * ones) + (127 - ord(" ")) * ones | eight
        bits |= (~above >> 7 & ones) * gatherer >> 56 << 8 * i
    return bits


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def hash_tokens(group: pointer[Group], end: p_uchar) -> void:
    """Each token's first 16 bytes are hashed in a lane of their own, unless those would reach past `end`."""
    quads, sizes = declare(uint32_t[128]), declare(int32_t[32])
    states = declare(uint32_t[32])
    longer: uint64_t = 0  # a bit for each token that has more bytes than its lane
    for i in range(GROUP_WORDS):
        sizes[i], states[i] = 0, HASH_START  # the quads of a lane of size 0 are never used
    for i in range(group.size):
        token = group.words[i]
        size: Py_ssize_t = 0
        if end - token.data >= LANE_BYTES:
            size = min(token.size, LANE_BYTES)
            for quad in range(LANE_BYTES // 4):
                memcpy(address(quads[GROUP_WORDS * quad + i]), token.data + 4 * quad, 4)
        sizes[i] = size
        longer |= cast(uint64_t, size < token.size) << i
    k: cython.int
    for k in range(LANE_BYTES):
        for i in range(GROUP_WORDS):
            # The byte is moved to the top and back, which extends its sign as `hash_step` does.
            byte: int32_t = cast(int32_t, quads[GROUP_WORDS * (k >> 2) + i] << (24 - 8 * (k & 3))) >> 24
            stepped: uint32_t = hash_step(states[i] ^ cast(uint32_t, byte), 0)
            states[i] = stepped if k < sizes[i] else states[i]
    memcpy(group.hashes, states, cython.sizeof(states))
    while longer:
        i = lowest_bit(longer)
        longer &= longer - 1
        token = group.words[i]
        state: uint32_t = group.hashes[i]
        for at in range(sizes[i], token.size):
            state = hash_step(state, token.data[at])
        group.hashes[i] = state


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def split_and_hash(cursor: pointer[Cursor], blanks: pointer[Blanks], group: pointer[Group]) -> void:
    """The next tokens of one span, not yet looked up. `blanks` starts as zeros."""
    text, start = cursor.text.spans[0], cursor.at
    end, bits = blanks.end, blanks.bits
    size: Py_ssize_t = 0
    while size < GROUP_WORDS and start < text.size:
        while not bits:
            bits, end = blank_bits(text, end), end + 64
        at: Py_ssize_t = end - 64 + lowest_bit(bits)
        bits &= bits - 1
        if at == text.size or is_space(text.data[at], cursor.nul_splits):
            if at > start:
                group.words[size] = Span(text.data + start, at - start)
                size += 1
            start = at + 1
    blanks.end, blanks.bits = end, bits
    group.size, cursor.at = size, start
    hash_tokens(group, text.data + text.size)
