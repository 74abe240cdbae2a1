"""From a block's normalised text to its tokens, stage by stage, with no branch on any one word."""

import cython
from cython import Py_ssize_t, address, cast, declare, pointer
from cython.cimports.ftstore.kernels.base.hints import prefetch
from cython.cimports.libc.stdint import int32_t, uint32_t
from cython.cimports.libc.string import memcpy, memset

from ftstore.kernels.base.growing import make_room_for
from ftstore.kernels.base.shortcuts import BY_WORD_MEMO
from ftstore.kernels.base.spans import Span
from ftstore.kernels.subwords.segmenting import Segmenter, TextBlock, WordTokens
from ftstore.kernels.subwords.tags import TAGS_AT_ONCE, edges_among, first_tag, list_set_bits, surround_tags
from ftstore.kernels.subwords.walking import segment_side_by_side
from ftstore.kernels.subwords.word_memo import (
    KNOWN_TOKENS,
    KnownWord,
    is_known_as,
    key_of,
    known_place,
    remember_word,
)

BLOCK_WORDS_AT_ONCE = declare(cython.const[cython.int], 256)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def note_text_ends(
    block: pointer[TextBlock], words: pointer[Span], results: pointer[WordTokens], size: Py_ssize_t
) -> Py_ssize_t:
    """Of the texts that end before one of these words. Returns the block's number of tokens with theirs."""
    count, stop = block.tokens.size, block.normalized.data + block.stops[block.passed]
    for i in range(size):
        while words[i].data >= stop:
            block.passed += 1
            block.ends[block.passed] = count
            stop = block.normalized.data + block.stops[block.passed]
        count += results[i].count
    return count


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def emit_words(
    segmenter: pointer[Segmenter], words: pointer[Span], results: pointer[WordTokens], size: Py_ssize_t
) -> cython.int:
    block = address(segmenter.block)
    total = note_text_ends(block, words, results, size)
    make_room_for(address(block.tokens), total + KNOWN_TOKENS, cython.sizeof(int32_t))
    first = out = cast(pointer[int32_t], block.tokens.data) + block.tokens.size
    for i in range(size):
        result = results[i]
        # So many are always copied, since a loop over the right number would be mispredicted.
        memcpy(out, result.tokens, KNOWN_TOKENS * cython.sizeof(int32_t))
        if result.count > KNOWN_TOKENS:
            memcpy(out, result.tokens, result.count * cython.sizeof(int32_t))
        out += result.count
    highest: uint32_t = 0
    for i in range(out - first):
        highest = max(highest, cast(uint32_t, first[i]))
    if highest >= segmenter.vocabulary.size:
        segmenter.work.damaged = True
        memset(first, 0, (out - first) * cython.sizeof(int32_t))
    block.tokens.size = total
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def recall_in_stages(segmenter: pointer[Segmenter], words: pointer[Span], size: Py_ssize_t) -> cython.int:
    places, results = declare(pointer[KnownWord][256]), declare(WordTokens[256])
    for i in range(size):
        places[i] = known_place(segmenter, words[i])
        prefetch(places[i])
    origins, missed, fresh = declare(Py_ssize_t[256]), declare(Span[256]), declare(WordTokens[256])
    misses: Py_ssize_t = 0
    for i in range(size):
        known = places[i]
        results[i] = WordTokens(address(known.tokens[0]), known.count)
        origins[misses] = i
        misses += not is_known_as(known, key_of(words[i]), words[i].size)
    for k in range(misses):
        missed[k] = words[origins[k]]
    if misses:
        segment_side_by_side(segmenter, missed, misses, fresh)
    for k in range(misses):
        results[origins[k]] = fresh[k]
    emit_words(segmenter, words, results, size)
    # This comes last, since a new word may take the place of one that was recalled.
    if not segmenter.work.damaged:
        for k in range(misses):
            remember_word(places[origins[k]], missed[k], fresh[k])
    if misses < size:
        segmenter.work.shortcuts |= BY_WORD_MEMO
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def segment_block(segmenter: pointer[Segmenter]) -> cython.int:
    """Fill the block's `tokens` and `ends`."""
    block = address(segmenter.block)
    text, tags = block.normalized, first_tag(address(block.tags))
    surround_tags(tags, text.size)
    starts, stops, words = declare(uint32_t[256]), declare(uint32_t[256]), declare(Span[256])
    block.tokens.size = block.passed = 0
    started: Py_ssize_t = 0
    at: Py_ssize_t = 0
    while at < text.size:
        ended: Py_ssize_t = 0
        while at < text.size and started <= BLOCK_WORDS_AT_ONCE - TAGS_AT_ONCE:
            edges = edges_among(tags + at)
            started += list_set_bits(edges.starts, at, address(starts[started]))
            ended += list_set_bits(edges.stops, at, address(stops[ended]))
            at += TAGS_AT_ONCE
        for i in range(ended):
            words[i] = Span(text.data + starts[i], stops[i] - starts[i])
        recall_in_stages(segmenter, words, ended)
        started -= ended
        if started:  # a word is still open
            starts[0] = starts[ended]
    for number in range(block.passed, block.size):
        block.ends[number + 1] = block.tokens.size
    return 0
