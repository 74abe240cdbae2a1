"""A text's tokens by the model's own tokenizer: added tokens, normalising, words, and their pieces."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, pointer, void
from cython.cimports.libc.stdint import int32_t
from cython.cimports.libc.stdlib import free

from ftstore.kernels.base.interrupts import spend
from ftstore.kernels.base.spans import Span
from ftstore.kernels.subwords.cutting import segment_words
from ftstore.kernels.subwords.normalizing import run_steps
from ftstore.kernels.subwords.segmenting import Segmenter, emit_token, found_tokens
from ftstore.kernels.subwords.tables import (
    AFTER_STEPS,
    BEFORE_STEPS,
    EDGE_WORD,
    TRIE_ROOT,
    ChartView,
    first_characters,
    read_charted,
    read_charted_back,
    skip_to_added,
    stripped,
    trie_longest,
)
from ftstore.kernels.table.words import GROUP_WORDS, Group, word_at

# An added token's value in its trie is (token + 1) << ADDED_FLAG_BITS with these flags.
ADDED_FLAG_BITS = declare(cython.const[cython.int], 4)
STRIPS_LEFT = declare(cython.const[cython.int], 1)
STRIPS_RIGHT = declare(cython.const[cython.int], 2)
SINGLE_WORD = declare(cython.const[cython.int], 4)
RETRIES = declare(cython.const[cython.int], 8)  # inside a match that was no single word


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def touches_word(edges: pointer[ChartView], text: Span, start: Py_ssize_t, stop: Py_ssize_t) -> bint:
    if start and read_charted_back(edges, text, address(start)) & EDGE_WORD:
        return True
    return stop < text.size and read_charted(edges, text, address(stop)) & EDGE_WORD != 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def segment_between(segmenter: pointer[Segmenter], text: Span, normalized: bint, opens: bint) -> cython.int:
    """A stretch between two added tokens."""
    if not normalized:
        run_steps(segmenter.view, address(text), segmenter.normalized, segmenter.work)
        return segment_around(segmenter, text, True, opens)
    return segment_words(segmenter, text, opens) if text.size else 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def segment_around(segmenter: pointer[Segmenter], text: Span, normalized: bint, opens: bint) -> cython.int:
    """Take out the added tokens, leftmost and longest first, and pass on what lies between them."""
    stage: cython.int = AFTER_STEPS if normalized else BEFORE_STEPS
    trie = segmenter.view.added[stage]
    edges = address(segmenter.view.edges)
    if not trie.size and segmenter.count < segmenter.limit:
        return segment_between(segmenter, text, normalized, opens)
    at: Py_ssize_t = 0
    done: Py_ssize_t = 0
    spaces_end: Py_ssize_t = 0  # of the last white space that a token stripped to its right
    while segmenter.count < segmenter.limit:
        at = skip_to_added(segmenter.view, stage, text, at)
        if at == text.size:
            return segment_between(
                segmenter, Span(text.data + done, at - done), normalized, opens and done == 0
            )
        start = stop = at
        value = trie_longest(trie, TRIE_ROOT, text, address(stop))
        at = max(stop, start + 1)
        spend(segmenter.watch, 1)
        if not value or (value & SINGLE_WORD and touches_word(edges, text, start, stop)):
            if value & RETRIES:
                at = start + 1
            continue
        if value & STRIPS_LEFT and stop <= done:  # the last token has taken all of this one
            continue
        if start > done:
            before = stripped(edges, Span(text.data + done, start - done), False, value & STRIPS_LEFT)
            segment_between(segmenter, before, normalized, opens and done == 0)
        emit_token(segmenter, cast(Py_ssize_t, value >> ADDED_FLAG_BITS) - 1)
        done = stop
        if value & STRIPS_RIGHT:
            if stop > spaces_end:
                after = stripped(edges, Span(text.data + stop, text.size - stop), True, False)
                spaces_end = text.size - after.size
            done = spaces_end
        if not segmenter.view.shared_spaces:
            at = done
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def counted_part(segmenter: pointer[Segmenter], text: Span) -> Span:
    """The source cuts a text short before it seeks any token."""
    characters = segmenter.view.token_characters
    if characters and segmenter.limit < text.size:
        return first_characters(text, segmenter.limit * characters)
    return text


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def keep_counted(segmenter: pointer[Segmenter], tokens: pointer[int32_t], count: Py_ssize_t) -> cython.int:
    """Make those that count the found tokens, and return how many unknown ones were left out."""
    view, found = segmenter.view, found_tokens(segmenter)
    dropped = view.unknown if view.drops_unknown else -1
    count = min(count, segmenter.limit)
    kept: Py_ssize_t = 0
    for i in range(count):
        token = found[kept] = tokens[i]
        kept += token != dropped
    segmenter.count, segmenter.given = kept, 0
    return count - kept


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def segment_text(segmenter: pointer[Segmenter], text: Span) -> cython.int:
    """Find the tokens that count by the source's rule, and return how many unknown ones it left out."""
    segmenter.count = segmenter.fetched = 0
    segment_around(segmenter, counted_part(segmenter, text), False, True)
    return keep_counted(segmenter, found_tokens(segmenter), segmenter.count)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def hand_on_tokens(segmenter: pointer[Segmenter], group: pointer[Group], spells: bint) -> cython.int:
    group.size = min(segmenter.count - segmenter.given, GROUP_WORDS)
    for i in range(group.size):
        group.entries[i] = found_tokens(segmenter)[segmenter.given + i]
    if spells:
        for i in range(group.size):
            group.words[i] = word_at(segmenter.vocabulary, group.entries[i], segmenter.work)
    segmenter.given += group.size
    return group.size


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def release_segmenter(segmenter: pointer[Segmenter]) -> void:
    free(segmenter.found.data)
    free(segmenter.normalized[0].data)
    free(segmenter.normalized[1].data)
    free(segmenter.marked.data)
    free(segmenter.lattice.data)
    free(segmenter.contenders.data)
    if segmenter.block.normalized.data != cython.NULL:  # a block starts with this one
        free(segmenter.block.normalized.data)
        free(segmenter.block.tags.data)
        free(segmenter.block.fresh.data)
        free(segmenter.block.tokens.data)
