"""How well a model knows a text's words, as the bits that it would take to name them."""

import cython
from cython import Py_ssize_t, address, bint, declare, pointer

from ftstore.kernels.base.characters import LETTER, UNSPACED, character, read_kind, read_point
from ftstore.kernels.base.spans import Span
from ftstore.kernels.table.rows import Work
from ftstore.kernels.table.words import Group
from ftstore.kernels.text.reading import Reading, expect_texts, next_group, start_reading
from ftstore.kernels.text.spelling import COST_STEPS, bits_of, word_cost
from ftstore.kernels.text.tokens import WHITESPACE, Text, next_token, start_cursor
from ftstore.kernels.vectors.compose import ModelView

# A text's bits, and how many of its tokens are stored, are not, and are in a script without spaces.
Familiarity = cython.struct(
    bits=cython.float, stored=cython.float, unstored=cython.float, unspaced=cython.float
)
# A little more than the rarest word of a large model takes.
UNSTORED_BITS = declare(cython.const[cython.int], 26)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def unspaced_characters(token: Span) -> Py_ssize_t:
    count: Py_ssize_t = 0
    at: Py_ssize_t = 0
    while at < token.size:
        if character(read_point(token, address(at))).flags & UNSPACED:
            count += 1
    return count


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def stored_bits(model: pointer[ModelView], entry: Py_ssize_t, work: pointer[Work]) -> cython.float:
    steps: cython.float
    if model.frequencies.counts == cython.NULL and not model.frequencies.ranked:
        steps = bits_of(model.size)  # nothing says which words are common
    else:
        steps = word_cost(model, entry, 1, work)
    return min(steps / COST_STEPS, UNSTORED_BITS)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def count_text(
    model: pointer[ModelView],
    text: Text,
    reading: pointer[Reading],
    known: pointer[Familiarity],
    work: pointer[Work],
) -> cython.int:
    group = declare(Group)
    start_reading(model, reading, text)
    while next_group(model, reading, address(group), work):
        for i in range(group.size):
            token, entry = group.words[i], group.entries[i]
            characters = unspaced_characters(token)
            if characters:
                known.unspaced += 1
            if entry >= 0:
                known.stored += 1
            else:
                known.unstored += 1
            at: Py_ssize_t = 0
            if read_kind(token, address(at)) != LETTER:
                continue  # numbers and marks belong to no language
            if entry >= 0:
                known.bits += stored_bits(model, entry, work)
            else:
                # In a script without spaces, each character may be a word.
                known.bits += UNSTORED_BITS * max(characters, 1)
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def count_until_unstored(
    model: pointer[ModelView],
    text: Text,
    reading: pointer[Reading],
    known: pointer[Familiarity],
    work: pointer[Work],
) -> cython.int:
    """Word by word, since a foreign text soon has one that is not stored, and those are slow to split."""
    cursor = start_cursor(text, WHITESPACE, False)
    while not known.unstored and next_token(address(cursor)):
        count_text(model, Text(address(cursor.token), 1, text.split, False), reading, known, work)
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def count_texts(
    model: pointer[ModelView],
    texts: pointer[Text],
    count: Py_ssize_t,
    until_unstored: bint,
    reading: pointer[Reading],
    known: pointer[Familiarity],
    work: pointer[Work],
) -> cython.int:
    for i in range(count):
        if until_unstored:
            count_until_unstored(model, texts[i], reading, known + i, work)
        else:
            expect_texts(reading, texts + i + 1, count - i - 1)
            count_text(model, texts[i], reading, known + i, work)
    return 0
