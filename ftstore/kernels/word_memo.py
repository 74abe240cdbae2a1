"""The tokens of recent words. A hit reads one cache line, where a trie reads one for each byte."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, address, cast, declare, p_void, pointer
from cython.cimports import numpy as cnp
from cython.cimports.libc.stdint import int32_t, uint16_t, uint64_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.segmenting import BPE, Segmenter, emit_token, found_tokens, segment_word
from ftstore.kernels.words import GOLDEN, Span

KnownWord = cython.struct(key=uint64_t[3], size=uint16_t, count=uint16_t, tokens=int32_t[9])
KNOWN_BITS = declare(cython.const[cython.int], 13)
MOST_KNOWN = 3  # such tables that a model keeps between calls


@cython.cfunc
def borrow_known_words(idle: list, segmenter: pointer[Segmenter]) -> Any:
    """Give the segmenter a table to itself, and return the array that holds it."""
    try:
        table = idle.pop()
    except IndexError:
        table = np.zeros((cython.sizeof(KnownWord) << KNOWN_BITS) + 64, np.uint8)
    start = cast(cython.size_t, cnp.PyArray_DATA(table))
    segmenter.known = cast(p_void, start + (64 - start % 64))
    return table


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def key_part(word: Span, start: Py_ssize_t) -> uint64_t:
    """Eight bytes of a word that lies in a `Growing`, with zeros for those past its end."""
    part: uint64_t = 0
    memcpy(address(part), word.data + start, 8)
    half: Py_ssize_t = 4 * min(max(word.size - start, 0), 8)  # a shift by 64 is undefined
    return part & ~(~cast(uint64_t, 0) << half << half)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def recall_or_segment(segmenter: pointer[Segmenter], word: Span) -> cython.int:
    if segmenter.known == cython.NULL or word.size > 24 or segmenter.view.kind == BPE:
        return segment_word(segmenter, word)
    first, second, third = key_part(word, 0), key_part(word, 8), key_part(word, 16)
    mixed: uint64_t = (first ^ (second ^ third * GOLDEN) * GOLDEN) * GOLDEN
    known = cast(pointer[KnownWord], segmenter.known) + (mixed >> (64 - KNOWN_BITS))
    if not (known.key[0] ^ first | known.key[1] ^ second | known.key[2] ^ third | known.size ^ word.size):
        for i in range(known.count):
            emit_token(segmenter, known.tokens[i])
        return 0
    before = segmenter.count
    segment_word(segmenter, word)
    if segmenter.count - before <= 9:
        known.key[0], known.key[1], known.key[2] = first, second, third
        known.size, known.count = word.size, segmenter.count - before
        memcpy(known.tokens, found_tokens(segmenter) + before, 4 * (segmenter.count - before))
    return 0
