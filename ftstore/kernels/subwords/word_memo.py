"""The tokens of recent words. A hit reads one cache line, where a trie reads one for each byte.

Words are looked up many at a time, so that their cache misses overlap.
"""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_uchar, pointer, void
from cython.cimports.ftstore.kernels.base.hints import prefetch
from cython.cimports.libc.stdint import int32_t, uint16_t, uint64_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.base.growing import make_room_for
from ftstore.kernels.base.shortcuts import BY_WORD_MEMO
from ftstore.kernels.base.spans import GOLDEN, Span, hash_word
from ftstore.kernels.subwords.byte_merging import segment_bytes
from ftstore.kernels.subwords.merging import segment_by_merges
from ftstore.kernels.subwords.segmenting import (
    BPE,
    BYTE_BPE,
    UNIGRAM,
    WORDPIECE,
    Segmenter,
    WordTokens,
    emit_token,
    fetch_found,
    find_piece,
    found_tokens,
)
from ftstore.kernels.subwords.unigram import segment_by_scores
from ftstore.kernels.subwords.wordpiece import segment_greedily
from ftstore.kernels.table.rows import fetch_bytes

KNOWN_BYTES = declare(cython.const[cython.int], 24)  # the most that a word in the table has
KNOWN_TOKENS = declare(cython.const[cython.int], 9)
WordKey = cython.struct(first=uint64_t, second=uint64_t, third=uint64_t)  # its bytes, and then zeros
KnownWord = cython.struct(key=WordKey, size=uint16_t, count=uint16_t, tokens=int32_t[9])
# 24 bytes of ones and then 24 of zeros: a window on them keeps as many bytes as a word has.
KEY_MASKS = declare(
    p_uchar,
    b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"
    b"\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0",
)
KNOWN_BITS = declare(cython.const[cython.int], 13)
WORDS_AT_ONCE = declare(cython.const[cython.int], 128)
LONG_CALL = declare(cython.const[cython.int], 2048)  # words
SWEPT_NODES = declare(cython.const[cython.int], 1 << 17)  # a larger trie would not stay in the cache


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def key_part(word: Span, start: Py_ssize_t) -> uint64_t:
    """Eight bytes of a word that lies in a `Growing`, with zeros for those past its end."""
    part: uint64_t = 0
    mask: uint64_t = 0
    memcpy(address(part), word.data + start, 8)
    memcpy(address(mask), KEY_MASKS + KNOWN_BYTES - min(word.size, KNOWN_BYTES) + start, 8)
    return part & mask


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def key_of(word: Span) -> WordKey:
    return WordKey(key_part(word, 0), key_part(word, 8), key_part(word, 16))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_known_as(known: pointer[KnownWord], key: WordKey, size: Py_ssize_t) -> bint:
    """The differences are gathered first, so that there is one branch to mispredict and not four."""
    differences = known.key.first ^ key.first | known.key.second ^ key.second | known.key.third ^ key.third
    return not (differences | known.size ^ size)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def known_place(segmenter: pointer[Segmenter], word: Span) -> pointer[KnownWord]:
    key = key_of(word)
    mixed: uint64_t = (key.first ^ (key.second ^ key.third * GOLDEN) * GOLDEN) * GOLDEN
    return cast(pointer[KnownWord], segmenter.known) + (mixed >> (64 - KNOWN_BITS))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def remember_word(known: pointer[KnownWord], word: Span, result: WordTokens) -> void:
    if result.count <= KNOWN_TOKENS and word.size <= KNOWN_BYTES:
        known.key = key_of(word)
        known.size, known.count = word.size, result.count
        memcpy(known.tokens, result.tokens, cython.sizeof(known.tokens))


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def segment_afresh(segmenter: pointer[Segmenter], word: Span) -> cython.int:
    view = segmenter.view
    if view.kind == WORDPIECE:
        return segment_greedily(segmenter, word)
    if view.kind == UNIGRAM:
        return segment_by_scores(segmenter, word)
    if view.kind == BYTE_BPE:
        return segment_bytes(segmenter, word)
    if view.whole_words:
        token = find_piece(segmenter, word, hash_word(word))
        if token >= 0:
            return emit_token(segmenter, token)
    if view.kind == BPE:
        return segment_by_merges(segmenter, word)
    return emit_token(segmenter, view.unknown)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def sweep_tables(segmenter: pointer[Segmenter]) -> void:
    """Other work between calls evicts them. A long call reads most of both, and a sweep beats many misses."""
    trie = segmenter.view.trie
    fetch_bytes(cast(p_uchar, segmenter.known), cython.sizeof(KnownWord) << KNOWN_BITS)
    if not trie.is_compact and 0 < trie.size <= SWEPT_NODES:
        fetch_bytes(cast(p_uchar, trie.nodes), trie.size * cython.sizeof(uint64_t))


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def recall_or_segment(segmenter: pointer[Segmenter], words: pointer[Span], size: Py_ssize_t) -> cython.int:
    """Up to `WORDS_AT_ONCE` words, whose places are all fetched before any is read."""
    if segmenter.known == cython.NULL or segmenter.view.kind == BPE:
        for i in range(size):
            segment_afresh(segmenter, words[i])
        return 0
    if segmenter.words < LONG_CALL <= segmenter.words + size:
        sweep_tables(segmenter)
    segmenter.words += size
    places = declare(pointer[KnownWord][128])
    for i in range(size):
        places[i] = known_place(segmenter, words[i])
        prefetch(places[i])
    recalled: bint = False
    for i in range(size):
        word, known = words[i], places[i]
        before, key = segmenter.count, key_of(word)
        make_room_for(address(segmenter.found), before + KNOWN_TOKENS, cython.sizeof(int32_t))
        if is_known_as(known, key, word.size):
            # All are copied, since a loop over the right number would be mispredicted.
            memcpy(found_tokens(segmenter) + before, known.tokens, cython.sizeof(known.tokens))
            segmenter.count += known.count
            fetch_found(segmenter, known.tokens[0])
            recalled = True
            continue
        segment_afresh(segmenter, word)
        if not segmenter.work.damaged:
            remember_word(known, word, WordTokens(found_tokens(segmenter) + before, segmenter.count - before))
    if recalled:
        segmenter.work.shortcuts |= BY_WORD_MEMO
    return 0
