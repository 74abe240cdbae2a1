"""What a scout fetches for texts: it cuts the coming tokens, through as many texts as they span."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, pointer, sizeof, void
from cython.cimports.libc.stdint import uint32_t, uint64_t

from ftstore.kernels.base.scratch import try_take
from ftstore.kernels.base.spans import Span, end_of_sentence, hash_word
from ftstore.kernels.subwords.segmenting import Segmenter, found_tokens
from ftstore.kernels.table.buckets import Chain, Queue, enqueue_word_ngrams
from ftstore.kernels.table.pages import SMALLEST_PAGE, note_bytes
from ftstore.kernels.table.rowless_pages import fetch_rowless
from ftstore.kernels.table.rows import Work
from ftstore.kernels.table.words import GROUP_WORDS
from ftstore.kernels.text.auto import split_chunk, without_punctuation
from ftstore.kernels.text.auto_pieces import AutoTokenizer
from ftstore.kernels.text.space import PANEL, SpaceView, panel_rows
from ftstore.kernels.text.tokens import WHITESPACE, Cursor, Text, next_token, start_cursor
from ftstore.kernels.vectors.compose import ModelView
from ftstore.kernels.vectors.scouting import (
    SCOUTED_WORDS,
    Scout,
    fetch_wanted,
    finish_scout,
    guess_entries,
    start_scout,
    want_entry,
    want_queued,
    want_vector,
)

PAGES_PER_WAIT = declare(cython.const[cython.int], 2)  # that a long request reads in the time, at the least

# What a call is going to read.
Outlook = cython.struct(
    later_texts=pointer[Text],  # those after the present one. NULL: the call has no scout
    later_count=Py_ssize_t,
    served=Py_ssize_t,  # the coming tokens whose pages have been asked for
    rule=cython.int,
    space=pointer[SpaceView],
    only_finds=bint,  # the tokens, and makes no vector
    reads_stored=bint,  # the rows of stored words
    reads_runs=bint,  # a classifier's rows for runs of tokens
)
Coming = cython.struct(
    size=Py_ssize_t,
    tokens=Span[1024],  # SCOUTED_WORDS
    entries=Py_ssize_t[1024],
    may_split=bint[1024],  # into pieces, if the token is not stored
    bare=Span[1024],  # some of the tokens, without their outer punctuation
    bare_entries=Py_ssize_t[1024],
    tokenizer=AutoTokenizer,  # the call's own is in use
)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def scout_texts(
    model: pointer[ModelView], outlook: pointer[Outlook], cursor: Cursor, work: pointer[Work]
) -> void:
    scout = start_scout(model, work)
    if scout == cython.NULL:
        return
    coming = cast(pointer[Coming], try_take(address(scout.arena), 1, sizeof(Coming)))
    if coming != cython.NULL:
        cut_coming_tokens(scout, outlook, cursor, coming)
        outlook.served = coming.size
        if coming.size:
            want_coming_tokens(scout, outlook, coming)
    finish_scout(scout)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def cut_coming_tokens(
    scout: pointer[Scout], outlook: pointer[Outlook], cursor: Cursor, coming: pointer[Coming]
) -> void:
    """It stops where the call ends a group, so that no group is half served."""
    coming.size = 0
    for later in range(min(outlook.later_count, SCOUTED_WORDS) + 1):
        if later:
            cursor = start_cursor(outlook.later_texts[later - 1], outlook.rule, cursor.nul_splits)
        first = coming.size
        limit: Py_ssize_t = first + (SCOUTED_WORDS - first) // GROUP_WORDS * GROUP_WORDS
        while coming.size < limit and next_token(address(cursor)):
            coming.tokens[coming.size] = cursor.token
            coming.may_split[coming.size] = cursor.rule != WHITESPACE
            coming.size += 1
        has_ended: bint = coming.size < limit
        if outlook.reads_runs and cursor.rule == WHITESPACE:
            want_word_ngrams(scout, address(coming.tokens[first]), coming.size - first, has_ended)
        if not has_ended:
            return


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def want_word_ngrams(
    scout: pointer[Scout], tokens: pointer[Span], count: Py_ssize_t, has_ended: bint
) -> void:
    ngrams, chain, queue = address(scout.model.ngrams), declare(Chain), declare(Queue)
    chain.size = queue.size = 0
    chain.longest = scout.model.classifier.word_ngrams - 1
    for i in range(count):
        enqueue_word_ngrams(ngrams, address(chain), hash_word(tokens[i]), address(queue))
        want_queued(scout, address(queue))
    if has_ended:
        enqueue_word_ngrams(ngrams, address(chain), hash_word(end_of_sentence()), address(queue))
        want_queued(scout, address(queue))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def want_coming_tokens(scout: pointer[Scout], outlook: pointer[Outlook], coming: pointer[Coming]) -> void:
    model = scout.model
    is_semantic: bint = outlook.space != cython.NULL
    if is_semantic:
        note_space(scout, outlook.space)
    scout.reads_ngrams = scout.reads_cells = not outlook.only_finds
    guess_entries(scout, coming.tokens, coming.size, coming.entries)
    if model.rowless.size and outlook.rule != WHITESPACE:
        pages, rowless = address(scout.pages), address(model.rowless)
        fetch_rowless(pages, rowless, coming.tokens, coming.entries, coming.size)
    scout.reads_rows = outlook.reads_stored or model.words.has_fingerprints
    scout.reads_spellings = is_semantic or not model.words.has_fingerprints
    unstored: Py_ssize_t = 0
    for i in range(coming.size):
        if coming.entries[i] < 0 and coming.may_split[i]:
            coming.tokens[unstored] = coming.tokens[i]
            unstored += 1
        else:
            want_vector(scout, coming.entries[i], coming.tokens[i])
    if unstored:
        fetch_wanted(scout)
        scout.reads_rows = outlook.reads_stored
        want_bare_forms(scout, coming, unstored)
        want_pieces(scout, coming, unstored, outlook.rule)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def want_bare_forms(scout: pointer[Scout], coming: pointer[Coming], count: Py_ssize_t) -> void:
    """Splitting looks its forms up one by one, and by their spellings. Mostly it finds this one."""
    flags: cython.int = 0
    for i in range(count):
        coming.bare[i] = without_punctuation(coming.tokens[i], address(flags))
    guess_entries(scout, coming.bare, count, coming.bare_entries)
    scout.reads_spellings = True
    for i in range(count):
        want_entry(scout, coming.bare_entries[i])
    fetch_wanted(scout)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def want_pieces(scout: pointer[Scout], coming: pointer[Coming], count: Py_ssize_t, rule: cython.int) -> void:
    tokenizer = address(coming.tokenizer)
    tokenizer.model, tokenizer.work = scout.model, scout.work
    for i in range(count):
        split_chunk(tokenizer, coming.tokens[i], rule)
        for k in range(tokenizer.size):
            want_vector(scout, tokenizer.pieces[k].entry, tokenizer.pieces[k].word)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def note_space(scout: pointer[Scout], space: pointer[SpaceView]) -> void:
    pages, common = address(scout.pages), address(space.common)
    note_bytes(pages, common.data, common.data_size)
    note_bytes(pages, common.offsets, (common.size + 1) * sizeof(uint32_t))
    note_bytes(pages, common.slots, common.slot_count * sizeof(uint32_t))
    note_bytes(pages, space.weights, common.size * sizeof(cython.float))
    rows: Py_ssize_t = 0
    for panel in range((space.width + PANEL - 1) // PANEL):
        rows += panel_rows(space, panel * PANEL)
    note_bytes(pages, space.panels, rows * PANEL * sizeof(cython.float))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def scout_tokenizer(model: pointer[ModelView], text: Span, work: pointer[Work]) -> void:
    """Each step through a trie says where the next lies, so its pages cannot be listed beforehand.

    A byte of text touches about one of them. The tables are fetched whole once that has cost as much.
    """
    view, pager = address(model.subwords), model.pager
    trie_bytes: Py_ssize_t = view.trie.size * (sizeof(uint32_t) if view.trie.is_compact else sizeof(uint64_t))
    pair_bytes: Py_ssize_t = view.byte_level.slots * sizeof(uint64_t)
    pager.unaided_bytes += text.size
    if pager.unaided_bytes * PAGES_PER_WAIT < (trie_bytes + pair_bytes) // SMALLEST_PAGE:
        return
    pager.unaided_bytes = 0
    scout = start_scout(model, work)
    if scout == cython.NULL:
        return
    pages = address(scout.pages)
    if view.trie.is_compact:
        note_bytes(pages, view.trie.compact, trie_bytes)
    else:
        note_bytes(pages, view.trie.nodes, trie_bytes)
    note_bytes(pages, view.scores.listed, view.scores.size * sizeof(cython.double))
    note_bytes(pages, view.scores.codes, view.pieces * sizeof(uint32_t))
    note_bytes(pages, view.ranks, view.pieces * sizeof(uint32_t))
    note_bytes(pages, view.byte_level.pairs, pair_bytes)
    note_bytes(pages, view.byte_level.merged, view.byte_level.merges * sizeof(uint32_t))
    finish_scout(scout)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def scout_found_tokens(model: pointer[ModelView], segmenter: pointer[Segmenter]) -> void:
    """For a token model, which has found all of a text's tokens before it reads a row."""
    scout = start_scout(model, segmenter.work)
    if scout != cython.NULL:
        for i in range(segmenter.count):
            want_entry(scout, found_tokens(segmenter)[i])
        finish_scout(scout)
