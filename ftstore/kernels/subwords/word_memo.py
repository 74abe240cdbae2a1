"""The tokens of recent words. A hit reads one cache line, where a trie reads one for each byte."""

import cython
from cython import Py_ssize_t, address, cast, declare, p_uchar, p_void, pointer
from cython.cimports.ftstore.kernels.base.hints import prefetch
from cython.cimports.libc.stdint import int32_t, uint16_t, uint64_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.base.spans import GOLDEN, Span
from ftstore.kernels.subwords.byte_merging import segment_bytes
from ftstore.kernels.subwords.segmenting import (
    BPE,
    BYTE_BPE,
    Segmenter,
    fetch_found,
    found_tokens,
    segment_word,
)
from ftstore.kernels.subwords.tables import make_room
from ftstore.kernels.table.rows import fetch_bytes

KnownWord = cython.struct(key=uint64_t[3], size=uint16_t, count=uint16_t, tokens=int32_t[9])
# 24 bytes of ones and then 24 of zeros: a window on them keeps as many bytes as a word has.
KEY_MASKS = declare(
    p_uchar,
    b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"
    b"\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0",
)
KNOWN_BITS = declare(cython.const[cython.int], 13)
WORDS_AT_ONCE = declare(cython.const[cython.int], 128)
LONG_CALL = declare(cython.const[cython.int], 2048)  # words


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def key_part(word: Span, start: Py_ssize_t) -> uint64_t:
    """Eight bytes of a word that lies in a `Growing`, with zeros for those past its end."""
    part: uint64_t = 0
    mask: uint64_t = 0
    memcpy(address(part), word.data + start, 8)
    memcpy(address(mask), KEY_MASKS + 24 - min(word.size, 24) + start, 8)
    return part & mask


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def known_place(segmenter: pointer[Segmenter], word: Span) -> pointer[KnownWord]:
    first, second, third = key_part(word, 0), key_part(word, 8), key_part(word, 16)
    mixed: uint64_t = (first ^ (second ^ third * GOLDEN) * GOLDEN) * GOLDEN
    return cast(pointer[KnownWord], segmenter.known) + (mixed >> (64 - KNOWN_BITS))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def segment_afresh(segmenter: pointer[Segmenter], word: Span) -> cython.int:
    if segmenter.view.kind == BYTE_BPE:
        return segment_bytes(segmenter, word)
    return segment_word(segmenter, word)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def recall_or_segment(segmenter: pointer[Segmenter], words: pointer[Span], size: Py_ssize_t) -> cython.int:
    """Up to `WORDS_AT_ONCE` words, whose places are all fetched before any is read."""
    if segmenter.known == cython.NULL or segmenter.view.kind == BPE:
        for i in range(size):
            segment_afresh(segmenter, words[i])
        return 0
    trie = segmenter.view.trie
    # Other work between calls evicts both tables. A long call will read most of them, and one sweep costs
    # far less than a miss for each line.
    if segmenter.words < LONG_CALL <= segmenter.words + size:
        fetch_bytes(cast(p_uchar, segmenter.known), cython.sizeof(KnownWord) << KNOWN_BITS)
        fetch_bytes(cast(p_uchar, trie.nodes), 8 * trie.size if trie.size <= 1 << 17 else 0)
    segmenter.words += size
    places = declare(p_void[128])
    for i in range(size):
        places[i] = known_place(segmenter, words[i])
        prefetch(places[i])
    for i in range(size):
        word, known, before = words[i], cast(pointer[KnownWord], places[i]), segmenter.count
        first, second, third = key_part(word, 0), key_part(word, 8), key_part(word, 16)
        make_room(address(segmenter.found), 4 * (before + 9))
        if not (known.key[0] ^ first | known.key[1] ^ second | known.key[2] ^ third | known.size ^ word.size):
            # All nine are copied, since a loop over the right number would be mispredicted.
            memcpy(found_tokens(segmenter) + before, known.tokens, 36)
            segmenter.count += known.count
            fetch_found(segmenter, known.tokens[0])
            continue
        segment_afresh(segmenter, word)
        if segmenter.count - before <= 9 and word.size <= 24 and not segmenter.work.damaged:
            known.key[0], known.key[1], known.key[2] = first, second, third
            known.size, known.count = word.size, segmenter.count - before
            memcpy(known.tokens, found_tokens(segmenter) + before, 36)
    return 0
