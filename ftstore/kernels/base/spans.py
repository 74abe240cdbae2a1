"""A run of bytes, such as a word, and fastText's hash of it."""

import cython
from cython import Py_ssize_t, bint, cast, declare, p_uchar, uchar
from cython.cimports.libc.stdint import int8_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcmp

Span = cython.struct(data=p_uchar, size=Py_ssize_t)
HASH_START = declare(cython.const[uint32_t], 2166136261)
GOLDEN = declare(cython.const[uint64_t], 0x61C8864680B583EB)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def hash_step(state: uint32_t, byte: uchar) -> uint32_t:
    # FNV-1a, except that fastText sign-extends each byte. Every published model depends on that.
    return (state ^ cast(uint32_t, cast(int8_t, byte))) * cast(uint32_t, 16777619)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def hash_word(word: Span) -> uint32_t:
    state: uint32_t = HASH_START
    for i in range(word.size):
        state = hash_step(state, word.data[i])
    return state


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def same_word(left: Span, right: Span) -> bint:
    return left.size == right.size and memcmp(left.data, right.data, left.size) == 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def slot_among(hashed: uint32_t, count: uint64_t) -> Py_ssize_t:
    return ((hashed * GOLDEN) >> 32) * count >> 32


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def end_of_sentence() -> Span:
    return Span(cast(p_uchar, b"</s>"), 4)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_end_of_sentence(word: Span) -> bint:
    return word.size == 4 and memcmp(word.data, b"</s>", 4) == 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def has_label_prefix(token: Span) -> bint:
    return token.size >= 9 and memcmp(token.data, b"__label__", 9) == 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_continuation(byte: uchar) -> bint:
    """Whether it is 10xxxxxx, as a character's later bytes are in UTF-8."""
    return byte & 0xC0 == 0x80
