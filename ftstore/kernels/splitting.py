"""fastText's tokens and their hashes, a group at a time, with no branch on a token's length."""

import cython
from cython import Py_ssize_t, address, cast, declare, p_uchar, pointer, void
from cython.cimports.libc.stdint import int32_t, uint32_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.compose import GROUP_WORDS, Group
from ftstore.kernels.tokens import Cursor, is_space
from ftstore.kernels.words import HASH_START, Span, hash_step

# The places of bytes up to 32 in the last window of a text. Those from `taken` on are yet to be used.
Blanks = cython.struct(scanned=Py_ssize_t, size=Py_ssize_t, taken=Py_ssize_t, places=Py_ssize_t[257])
WINDOW_BYTES = declare(cython.const[cython.int], 256)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def scan_window(text: Span, blanks: pointer[Blanks]) -> void:
    """The text's end counts as a blank."""
    size: Py_ssize_t = 0
    stop = min(text.size, blanks.scanned + WINDOW_BYTES)
    for at in range(blanks.scanned, stop):
        blanks.places[size] = at
        size += text.data[at] <= 32
    blanks.places[size] = stop
    blanks.size, blanks.taken, blanks.scanned = size + (stop == text.size), 0, stop


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def hash_tokens(group: pointer[Group], end: p_uchar) -> void:
    """Each token's first 16 bytes are hashed in a lane of their own, unless those would reach past `end`."""
    quads, sizes = declare(uint32_t[128]), declare(int32_t[32])
    states, longer = declare(uint32_t[32]), declare(cython.int[33])
    count: Py_ssize_t = 0
    for i in range(32):
        sizes[i] = quads[i] = quads[32 + i] = quads[64 + i] = quads[96 + i] = 0
        states[i] = HASH_START
    for i in range(group.size):
        token = group.words[i]
        size: Py_ssize_t = 0
        if end - token.data >= 16:
            size = min(token.size, 16)
            for quad in range(4):
                memcpy(address(quads[32 * quad + i]), token.data + 4 * quad, 4)
        sizes[i], longer[count] = size, i
        count += size < token.size
    k: cython.int
    for k in range(16):
        for i in range(32):
            # The byte is moved to the top and back, which extends its sign as `hash_step` does.
            byte: int32_t = cast(int32_t, quads[32 * (k >> 2) + i] << (24 - 8 * (k & 3))) >> 24
            stepped: uint32_t = hash_step(states[i] ^ cast(uint32_t, byte), 0)
            states[i] = stepped if k < sizes[i] else states[i]
    memcpy(group.hashes, states, 128)
    for j in range(count):
        token = group.words[longer[j]]
        state: uint32_t = group.hashes[longer[j]]
        for at in range(sizes[longer[j]], token.size):
            state = hash_step(state, token.data[at])
        group.hashes[longer[j]] = state


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def split_and_hash(cursor: pointer[Cursor], blanks: pointer[Blanks], group: pointer[Group]) -> void:
    """The next tokens of one span, not yet looked up. `blanks` starts as zeros."""
    text, start = cursor.text.spans[0], cursor.at
    size: Py_ssize_t = 0
    while size < GROUP_WORDS and start < text.size:
        if blanks.taken == blanks.size:
            scan_window(text, blanks)
        taken, listed = blanks.taken, blanks.size
        while taken < listed and size < GROUP_WORDS:
            at = blanks.places[taken]
            taken += 1
            if at == text.size or is_space(text.data[at], cursor.nul_splits):
                group.words[size] = Span(text.data + start, at - start)
                size += at > start
                start = at + 1
        blanks.taken = taken
    group.size, cursor.at = size, start
    hash_tokens(group, text.data + text.size)
