"""Finds the texts that a classifier would misread: those in capitals, and those with odd spaces.

Counting every text's capitals would slow each prediction, so a glance at its first words lets most through.
"""

import cython
from cython import Py_ssize_t, address, bint, declare, pointer, uchar
from cython.cimports.libc.string import memcpy, memset

from ftstore.kernels.base.arith import lowest_bit
from ftstore.kernels.base.characters import (
    CASED,
    LETTER,
    MARK,
    SPACE,
    UNSPACED,
    Character,
    character,
    read_point,
)
from ftstore.kernels.base.shortcuts import BY_GLANCE
from ftstore.kernels.base.spans import Span
from ftstore.kernels.classify.embedding import Batch
from ftstore.kernels.table.rows import Work
from ftstore.kernels.text.splitting import blank_bits
from ftstore.kernels.text.tokens import is_space

# A gap is the space before a word. The odd ones are those at which fastText does not split.
Census = cython.struct(letters=Py_ssize_t, capitals=Py_ssize_t, gaps=Py_ssize_t, odd_gaps=Py_ssize_t)
# `number` is the text's, or the batch's size if none is odd.
Oddity = cython.struct(number=Py_ssize_t, has_odd_spaces=bint, is_in_capitals=bint)
NEARLY_ALL = declare(cython.const[cython.double], 0.75)

# A text that starts with so many ordinary words is not counted, which would slow every prediction.
ORDINARY_WORDS = declare(cython.const[cython.int], 2)
GLANCE_BYTES = declare(cython.const[cython.int], 32)
START_BYTES = declare(cython.const[cython.int], 128)
BLANK_BITS = declare(cython.const[cython.int], 64)  # the bytes that `blank_bits` covers
CONTINUATION = declare(cython.const[cython.int], 0x80)  # the top bits of a character's later bytes in UTF-8
CONTINUATION_MASK = declare(cython.const[cython.int], 0xC0)

PLAIN_SPACE = declare(cython.const[cython.int], ord(" "))
ZERO_WIDTH_SPACE = declare(cython.const[cython.int], 0x200B)
# Cherokee is ordinarily written in what Unicode calls its capitals.
FIRST_CHEROKEE = declare(cython.const[cython.int], 0x13A0)
LAST_CHEROKEE = declare(cython.const[cython.int], 0x13F5)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def starts_in_small_ascii(text: Span) -> bint:
    """A quick form of `starts_ordinarily` for the commonest texts."""
    padded, data = declare(uchar[64]), text.data
    if text.size <= GLANCE_BYTES:
        memset(padded, 0, cython.sizeof(padded))
        memcpy(padded, data, text.size)
        data = padded
    # Counted without a branch, so that the compiler vectorises it.
    words: uchar = 0
    for i in range(GLANCE_BYTES):
        words += (data[i] >= ord("a")) & (data[i] <= ord("z")) & (data[i + 1] == PLAIN_SPACE)
    return words >= ORDINARY_WORDS


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def character_around(text: Span, at: Py_ssize_t) -> pointer[Character]:
    """The one that has this byte."""
    while at > 0 and text.data[at] & CONTINUATION_MASK == CONTINUATION:
        at -= 1
    return character(read_point(text, address(at)))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_unspaced_at(text: Span, at: Py_ssize_t) -> bint:
    """Whether the text is there in a script that has neither spaces nor capitals."""
    return character_around(text, at).flags & UNSPACED != 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def starts_ordinarily(text: Span) -> bint:
    """An ordinary word ends in a letter that is no capital, and a plain space."""
    words: cython.int = 0
    start: Py_ssize_t = 0
    while start < min(text.size, START_BYTES):
        blanks = blank_bits(text, start)
        while blanks:
            at = start + lowest_bit(blanks)
            blanks &= blanks - 1
            if at >= text.size:
                return False
            if at > 0 and text.data[at] == PLAIN_SPACE:
                last = character_around(text, at - 1)
                if last.kind in (LETTER, MARK) and not last.lower:
                    words += 1
                if words == ORDINARY_WORDS:
                    return True
        start += BLANK_BITS
    return False


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_any_space(point: cython.int) -> bint:
    return character(point).kind == SPACE or point == ZERO_WIDTH_SPACE


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_capital(point: cython.int) -> bint:
    return character(point).lower != 0 and not FIRST_CHEROKEE <= point <= LAST_CHEROKEE


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def take_census(text: Span) -> Census:
    census = Census(0, 0, 0, 0)
    in_gap: bint = False
    gap_splits: bint = False
    at: Py_ssize_t = 0
    while at < text.size:
        point = read_point(text, address(at))
        if is_any_space(point):
            in_gap = census.letters > 0
            if in_gap and point <= PLAIN_SPACE and is_space(point, True):
                gap_splits = True
            continue
        record: pointer[Character] = character(point)
        if record.kind == LETTER:
            # A letter such as ß, which has no capital, stays as it is among them.
            if record.lower or record.upper or not record.flags & CASED:
                census.letters += 1
            if is_capital(point):
                census.capitals += 1
            if in_gap:
                census.gaps += 1
                # Japanese and Thai have spaces of their own.
                if not gap_splits and not record.flags & UNSPACED:
                    census.odd_gaps += 1
        in_gap = gap_splits = False
    return census


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def looks_ordinary(text: Span, work: pointer[Work]) -> bint:
    if starts_in_small_ascii(text):
        work.shortcuts |= BY_GLANCE
        return True
    return is_unspaced_at(text, 0) or starts_ordinarily(text) or is_unspaced_at(text, text.size // 2)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def next_oddity(batch: Batch, first: Py_ssize_t) -> Oddity:
    """The first odd text from `first` on. Lists of tokens are passed over."""
    for number in range(first, batch.size):
        text = batch.texts[number]
        if not text.split or not text.spans.size or looks_ordinary(text.spans[0], batch.work):
            continue
        census = take_census(text.spans[0])
        has_odd_spaces: bint = census.odd_gaps > NEARLY_ALL * census.gaps
        is_in_capitals: bint = census.capitals > NEARLY_ALL * census.letters
        if has_odd_spaces or is_in_capitals:
            return Oddity(number, has_odd_spaces, is_in_capitals)
    return Oddity(batch.size, False, False)
