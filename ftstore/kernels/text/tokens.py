"""Cutting a text into tokens by its characters alone."""

import cython
from cython import Py_ssize_t, address, bint, declare, pointer, uchar, void
from cython.cimports.libc.stdint import uint32_t

from ftstore.kernels.base.characters import (
    DIGIT,
    DIGIT_JOINER,
    LETTER,
    LONGEST_CHARACTER,
    MARK,
    SPACE,
    WORD_JOINER,
    read_kind,
)
from ftstore.kernels.base.spans import HASH_START, Span, hash_step, hash_word, is_continuation

# One text: a span to split, or spans that are its tokens. A missing text has neither.
Text = cython.struct(spans=pointer[Span], count=Py_ssize_t, split=bint, missing=bint)
Cursor = cython.struct(
    text=Text,
    at=Py_ssize_t,
    rule=cython.int,
    nul_splits=bint,
    token=Span,
    hashed=uint32_t,  # of a chunk, or of a token between spaces: hashing hides behind the search for its end
    punctuation=bint,
    cut=bint,  # the token is only the start of a run that has no white space
)

# The ways of splitting.
WHITESPACE = declare(cython.const[cython.int], 0)
WORDS = declare(cython.const[cython.int], 1)
AUTO = declare(cython.const[cython.int], 2)
SUBWORDS = declare(cython.const[cython.int], 3)  # a token model's own tokenizer
# The most that is normalised and split at a time, which keeps time linear and memory fixed.
CHUNK_BYTES = declare(cython.const[cython.int], 1024)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def whole_text(span: pointer[Span]) -> Text:
    return Text(spans=span, count=1, split=True, missing=False)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_space(byte: uchar, nul_splits: bint) -> bint:
    if byte > ord(" "):
        return False
    return byte == ord(" ") or ord("\t") <= byte <= ord("\r") or (byte == 0 and nul_splits)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def next_word(cursor: pointer[Cursor]) -> bint:
    text = cursor.text.spans[0]
    start: Py_ssize_t = cursor.at
    at: Py_ssize_t = cursor.at
    previous: cython.int = SPACE
    while previous == SPACE:
        if at >= text.size:
            return False
        start = at
        previous = read_kind(text, address(at))
    cursor.punctuation = previous > DIGIT
    while True:
        cursor.at = at
        current = read_kind(text, address(at))
        if current == MARK:
            continue
        if current == SPACE or cursor.punctuation:
            break
        if current > DIGIT:
            # An apostrophe or hyphen stays inside a word, and a point or comma inside a number.
            following = read_kind(text, address(at))
            in_word: bint = current == WORD_JOINER and (following == LETTER or following == DIGIT)  # noqa: SIM109
            if not in_word and not (current == DIGIT_JOINER and previous == DIGIT and following == DIGIT):
                break
            current = following
        previous = current
    cursor.token = Span(text.data + start, cursor.at - start)
    return True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def read_chunk(cursor: pointer[Cursor], text: Span) -> void:
    """Up to the next white space, which is passed over. The token is empty if that comes at once."""
    start: Py_ssize_t = cursor.at
    stop: Py_ssize_t = start
    after: Py_ssize_t = start  # the end of the character at `stop`
    limit = min(text.size, start + CHUNK_BYTES - LONGEST_CHARACTER)
    hashed: uint32_t = HASH_START
    cursor.cut = False
    while True:
        while stop < limit and ord("!") <= text.data[stop] <= ord("~"):
            hashed = hash_step(hashed, text.data[stop])
            stop += 1
        if stop < limit and text.data[stop] == ord(" "):
            after = stop + 1
            break
        after = stop
        if read_kind(text, address(after)) == SPACE:
            break
        if stop >= limit:
            after = stop = clean_cut(text, start + CHUNK_BYTES // 2, stop)
            hashed = hash_word(Span(text.data + start, stop - start))
            cursor.cut = True
            break
        while stop < after:
            hashed = hash_step(hashed, text.data[stop])
            stop += 1
    cursor.token = Span(text.data + start, stop - start)
    cursor.hashed = hashed
    cursor.at = after


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def next_chunk(cursor: pointer[Cursor]) -> bint:
    """Up to white space of any script. A long run is cut, at punctuation if it has any."""
    text = cursor.text.spans[0]
    while cursor.at < text.size:
        read_chunk(cursor, text)
        if cursor.token.size:
            return True
    return False


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def clean_cut(text: Span, earliest: Py_ssize_t, latest: Py_ssize_t) -> Py_ssize_t:
    """The last place in a range where punctuation starts that joins nothing; else where a letter does."""
    letter: Py_ssize_t = 0
    for back in range(latest - earliest):
        at: Py_ssize_t = latest - back
        if not is_continuation(text.data[at]):
            kind = read_kind(text, address(at))
            if DIGIT < kind < WORD_JOINER:
                return latest - back
            if not letter and kind != MARK:
                letter = latest - back
    return letter if letter else latest


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def next_between_spaces(cursor: pointer[Cursor]) -> bint:
    text, at = cursor.text.spans[0], cursor.at
    while at < text.size and is_space(text.data[at], cursor.nul_splits):
        at += 1
    start = at
    hashed: uint32_t = HASH_START
    while at < text.size and not is_space(text.data[at], cursor.nul_splits):
        hashed = hash_step(hashed, text.data[at])
        at += 1
    cursor.token = Span(text.data + start, at - start)
    cursor.hashed = hashed
    cursor.at = at
    return at > start


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def next_listed(cursor: pointer[Cursor]) -> bint:
    if cursor.at >= cursor.text.count:
        return False
    cursor.token = cursor.text.spans[cursor.at]
    cursor.at += 1
    return True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def next_token(cursor: pointer[Cursor]) -> bint:
    """Move `cursor.token` on, and return whether the text had another."""
    if not cursor.text.split:
        return next_listed(cursor)
    if cursor.rule == WHITESPACE:
        return next_between_spaces(cursor)
    if cursor.rule == WORDS:
        return next_word(cursor)
    return next_chunk(cursor)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def start_cursor(text: Text, rule: cython.int, nul_splits: bint) -> Cursor:
    return Cursor(
        text=text,
        at=0,
        rule=rule if text.split else WHITESPACE,
        nul_splits=nul_splits,
        token=Span(cython.NULL, 0),
        hashed=0,
        punctuation=False,
        cut=False,
    )
