"""Splitting text into tokens, and fastText's sentence rule for unsupervised models."""

import cython

from ftstore.kernels.arith import add_floats, clear, inverse_length, multiply
from ftstore.kernels.compose import GROUP_WORDS, Group, ModelView, find_group, write_vector
from ftstore.kernels.rows import Work
from ftstore.kernels.words import Span

# One text: a span to split, or spans that are its tokens. A missing text has neither.
Text = cython.struct(
    spans=cython.pointer[Span], count=cython.Py_ssize_t, split=cython.bint, missing=cython.bint
)
Cursor = cython.struct(
    text=Text,
    at=cython.Py_ssize_t,
    classes=cython.p_uchar,  # NULL: split at ASCII white space only
    nul_splits=cython.bint,
    token=Span,
    punctuation=cython.bint,
)

# Character classes of the "words" tokenizer, as in ftstore.tokenizers.
LETTER = cython.declare(cython.const[cython.int], 0)
SPACE = cython.declare(cython.const[cython.int], 1)
MARK = cython.declare(cython.const[cython.int], 2)
DIGIT = cython.declare(cython.const[cython.int], 3)
WORD_JOINER = cython.declare(cython.const[cython.int], 5)
DIGIT_JOINER = cython.declare(cython.const[cython.int], 6)
CLASSIFIED = cython.declare(cython.const[cython.int], 0x20000)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_space(byte: cython.uchar, nul_splits: cython.bint) -> cython.bint:
    return byte <= 32 and (byte == 32 or 9 <= byte <= 13 or (byte == 0 and nul_splits))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def read_class(text: Span, at: cython.p_Py_ssize_t, classes: cython.p_uchar) -> cython.int:
    """The class of the character at `at`, which moves past it. Invalid UTF-8 counts as a letter."""
    if at[0] >= text.size:
        return SPACE
    point: cython.int = text.data[at[0]]
    at[0] += 1
    if point < 0x80:
        return classes[point]
    if point < 0xC2:
        return LETTER
    more = 1 if point < 0xE0 else 2 if point < 0xF0 else 3
    point &= 0x3F >> more
    for _ in range(more):
        if at[0] >= text.size or text.data[at[0]] & 0xC0 != 0x80:
            return LETTER
        point = point << 6 | text.data[at[0]] & 0x3F
        at[0] += 1
    return classes[point] if point < CLASSIFIED else LETTER


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def next_word(cursor: cython.pointer[Cursor]) -> cython.bint:
    text, classes = cursor.text.spans[0], cursor.classes
    start: cython.Py_ssize_t = cursor.at
    at: cython.Py_ssize_t = cursor.at
    previous: cython.int = SPACE
    while previous == SPACE:
        if at >= text.size:
            return False
        start = at
        previous = read_class(text, cython.address(at), classes)
    cursor.punctuation = previous > DIGIT
    while True:
        cursor.at = at
        current = read_class(text, cython.address(at), classes)
        if current == MARK:
            continue
        if current == SPACE or cursor.punctuation:
            break
        if current > DIGIT:
            # An apostrophe or hyphen stays inside a word, and a point or comma inside a number.
            following = read_class(text, cython.address(at), classes)
            in_word: cython.bint = current == WORD_JOINER and (following == LETTER or following == DIGIT)  # noqa: SIM109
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
def next_token(cursor: cython.pointer[Cursor]) -> cython.bint:
    at = cursor.at
    if not cursor.text.split:
        if at >= cursor.text.count:
            return False
        cursor.token, cursor.at = cursor.text.spans[at], at + 1
        return True
    if cursor.classes != cython.NULL:
        return next_word(cursor)
    text = cursor.text.spans[0]
    while at < text.size and is_space(text.data[at], cursor.nul_splits):
        at += 1
    start = at
    while at < text.size and not is_space(text.data[at], cursor.nul_splits):
        at += 1
    cursor.token, cursor.at = Span(text.data + start, at - start), at
    return at > start


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def start_cursor(text: Text, classes: cython.p_uchar, nul_splits: cython.bint) -> Cursor:
    return Cursor(text, 0, classes, nul_splits, Span(cython.NULL, 0), False)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def fill_group(cursor: cython.pointer[Cursor], group: cython.pointer[Group]) -> cython.void:
    """Take the next tokens. A group that is not full is the last."""
    group.size = 0
    while group.size < GROUP_WORDS and next_token(cursor):
        group.words[group.size], group.punctuation[group.size] = cursor.token, cursor.punctuation
        group.size += 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def write_sentence(
    model: cython.pointer[ModelView],
    text: Text,
    classes: cython.p_uchar,
    out: cython.p_float,
    work: cython.pointer[Work],
) -> cython.void:
    """The mean of the tokens' unit vectors, leaving out those that have none."""
    cursor = start_cursor(text, classes, False)
    count: cython.Py_ssize_t = 0
    clear(out, model.dim)
    group = cython.declare(Group)
    group.size = GROUP_WORDS
    while group.size == GROUP_WORDS:
        fill_group(cython.address(cursor), cython.address(group))
        find_group(model, cython.address(group), work)
        for i in range(group.size):
            entry = group.entries[i]
            # The n-grams of a comma that the model never saw would only add noise.
            if entry < 0 and group.punctuation[i]:
                continue
            weight: cython.float = 0
            if (entry >= 0 and not work.counting) or (entry < 0 and model.composes):
                write_vector(model, entry, group.words[i], work.vector, work)
                weight = inverse_length(work.vector, model.dim)
            if weight != 0:
                add_floats(out, work.vector, weight, model.dim)
                count += 1
            work.known += entry >= 0
            work.composed += entry < 0 and weight != 0
            work.lost += entry < 0 and weight == 0
    if count > 1:
        multiply(out, 1.0 / count, model.dim)
