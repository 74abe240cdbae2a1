"""The "auto" tokenizer: from a chunk of text that the model does not store to pieces that it does.

Each step tries the whole before its parts: the chunk, the chunk without its outer punctuation, its
words, their parts between hyphens and apostrophes, and last the words of a script without spaces.

It needs no dictionary but the model's own hash table, whose slots rule out most guesses before any word's
bytes are read.
"""

import cython
from cython import Py_ssize_t, address, bint, pointer, void

from ftstore.kernels.base.characters import FOLDS, SYMBOL, UNSETTLED, character, read_point
from ftstore.kernels.base.spans import Span
from ftstore.kernels.table.words import ABSENT
from ftstore.kernels.text.auto_pieces import AutoTokenizer, Piece, add_if_stored, add_piece, normal_token
from ftstore.kernels.text.auto_words import add_around_initials, add_words
from ftstore.kernels.text.spelling import find_exact, find_respelled, find_spelling
from ftstore.kernels.text.tokens import WORDS
from ftstore.kernels.vectors.compose import is_classifier


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def with_own_marks(chunk: Span, inner: Span) -> Span:
    """`inner` with the marks beside it that may be part of its name, as in #tag, .NET, C# and U.S."""
    start: Py_ssize_t = inner.data - chunk.data
    stop: Py_ssize_t = start + inner.size
    if start and chunk.data[start - 1] in (ord("#"), ord("@"), ord(".")):
        follows_point: bint = start > 1 and chunk.data[start - 2] == ord(".")
        if not follows_point:
            start -= 1
    if stop < chunk.size:
        mark = chunk.data[stop]
        ends_initials: bint = mark == ord(".") and inner.size > 2 and chunk.data[stop - 2] == ord(".")
        if ends_initials or mark in (ord("#"), ord("%")):
            stop += 1
    return Span(chunk.data + start, stop - start)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_inner(tokenizer: pointer[AutoTokenizer], chunk: Span, inner: Span, flags: cython.int) -> Piece:
    """The stored word that a chunk is, but for its outer punctuation; or `inner` with no entry."""
    model, work = tokenizer.model, tokenizer.work
    word = with_own_marks(chunk, inner)
    entry: Py_ssize_t = find_spelling(model, word, work) if word.size > inner.size else ABSENT
    if entry >= 0:
        return Piece(word, entry)
    if inner.size < chunk.size:
        entry = find_exact(model, inner, work)
    if entry < 0:
        entry = find_respelled(model, inner, flags, work)
    # Any other point ends a sentence, unless the word is stored only with it.
    word = Span(inner.data, inner.size + 1)
    if entry < 0 and word.data + word.size <= chunk.data + chunk.size and inner.data[inner.size] == ord("."):
        entry = find_spelling(model, word, work)
        return Piece(word if entry >= 0 else inner, entry)
    return Piece(inner, entry)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def without_punctuation(chunk: Span, flags: cython.p_int) -> Span:
    """Also gathers the characters' flags."""
    start: Py_ssize_t = chunk.size
    stop: Py_ssize_t = 0
    at: Py_ssize_t = 0
    seen: cython.int = 0
    while at < chunk.size:
        before = at
        record = character(read_point(chunk, address(at)))
        seen |= record.flags
        if record.kind <= SYMBOL:
            start, stop = min(start, before), at
    flags[0] = seen
    start = min(start, stop)
    return Span(chunk.data + start, stop - start)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def split_chunk(tokenizer: pointer[AutoTokenizer], token: Span, rule: cython.int) -> void:
    """Replace the pieces with those of a token that is not stored. The rule WORDS only normalises it."""
    tokenizer.size = 0
    flags: cython.int = 0
    inner = without_punctuation(token, address(flags))
    tokenizer.flags = flags
    chunk = normal_token(tokenizer, token, False) if flags & UNSETTLED else token
    entry: Py_ssize_t = ABSENT
    if chunk.data != token.data:
        entry = find_exact(tokenizer.model, chunk, tokenizer.work)
        inner = without_punctuation(chunk, address(flags))
        tokenizer.flags |= flags
    if entry >= 0 or rule == WORDS:
        add_piece(tokenizer, chunk, entry)
        return
    found = find_inner(tokenizer, chunk, inner, flags) if inner.size else Piece(inner, ABSENT)
    before: Py_ssize_t = found.word.data - chunk.data
    after: Py_ssize_t = before + found.word.size
    keeps_punctuation: bint = is_classifier(tokenizer.model)
    if keeps_punctuation:
        add_words(tokenizer, Span(chunk.data, before), False)
    if found.entry >= 0:
        add_piece(tokenizer, found.word, found.entry)
    elif inner.size:
        plain = normal_token(tokenizer, inner, True) if flags & FOLDS else inner
        if plain.data == inner.data or (plain.size and not add_if_stored(tokenizer, plain)):
            add_around_initials(tokenizer, plain)
    if keeps_punctuation:
        add_words(tokenizer, Span(chunk.data + after, chunk.size - after), False)
