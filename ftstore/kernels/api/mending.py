"""Texts that a classifier would misread: those in capitals, and those whose spaces fastText does not know.

A word that the model stores is never changed.
"""

import cython
from cython import Py_ssize_t, address, bint, declare, pointer, uchar, void
from cython.cimports.libc.string import memcpy, memset

from ftstore.kernels.api.binding import view_bytes
from ftstore.kernels.api.call import Call, lowered
from ftstore.kernels.api.character_file import load_characters
from ftstore.kernels.api.core import Core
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
from ftstore.kernels.base.spans import Span
from ftstore.kernels.text.splitting import blank_bits
from ftstore.kernels.text.tokens import is_space

# A gap is the space before a word. The odd ones are those at which fastText does not split.
Census = cython.struct(letters=Py_ssize_t, capitals=Py_ssize_t, gaps=Py_ssize_t, odd_gaps=Py_ssize_t)
NEARLY_ALL = declare(cython.const[cython.double], 0.75)

# A text that starts with so many ordinary words is not counted, which would slow every prediction.
ORDINARY_WORDS = declare(cython.const[cython.int], 2)
GLANCE_BYTES = declare(cython.const[cython.int], 32)
START_BYTES = declare(cython.const[cython.int], 128)
BLANK_BITS = declare(cython.const[cython.int], 64)  # the bytes that `blank_bits` covers
CONTINUATION = declare(cython.const[cython.int], 0x80)  # the top bits of a character's later bytes in UTF-8
CONTINUATION_MASK = declare(cython.const[cython.int], 0xC0)

# A model knows capitals if it stores a share of its commonest words in them.
SEARCHED_WORDS, JUDGED_WORDS, KNOWN_SHARE = 2000, 200, 0.1
FEWEST_LETTERS = 3  # in capitals, most shorter words are also abbreviations

PLAIN_SPACE = declare(cython.const[cython.int], ord(" "))
ZERO_WIDTH_SPACE = declare(cython.const[cython.int], 0x200B)
# Cherokee is ordinarily written in what Unicode calls its capitals.
FIRST_CHEROKEE = declare(cython.const[cython.int], 0x13A0)
LAST_CHEROKEE = declare(cython.const[cython.int], 0x13F5)
DOTTED_CAPITAL_I, DOTLESS_SMALL_I = "İ".encode(), "ı".encode()


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def starts_in_small_ascii(text: Span) -> bint:
    """A quick form of `starts_ordinarily` for the commonest texts. The compiler vectorises it."""
    padded, data = declare(uchar[64]), text.data
    if text.size <= GLANCE_BYTES:
        memset(padded, 0, cython.sizeof(padded))
        memcpy(padded, data, text.size)
        data = padded
    words: uchar = 0
    for i in range(GLANCE_BYTES):
        words += (data[i] >= ord("a")) & (data[i] <= ord("z")) & (data[i + 1] == PLAIN_SPACE)
    return words >= ORDINARY_WORDS


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def character_around(text: Span, at: Py_ssize_t) -> pointer[Character]:
    """The one that has this byte."""
    while at > 0 and text.data[at] & CONTINUATION_MASK == CONTINUATION:
        at -= 1
    return character(read_point(text, address(at)))


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def is_unspaced_at(text: Span, at: Py_ssize_t) -> bint:
    """Whether the text is there in a script that has neither spaces nor capitals."""
    return character_around(text, at).flags & UNSPACED != 0


@cython.cfunc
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
                words += last.kind in (LETTER, MARK) and not last.lower
                if words == ORDINARY_WORDS:
                    return True
        start += BLANK_BITS
    return False


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def is_any_space(point: cython.int) -> bint:
    return character(point).kind == SPACE or point == ZERO_WIDTH_SPACE


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def is_capital(point: cython.int) -> bint:
    return character(point).lower != 0 and not FIRST_CHEROKEE <= point <= LAST_CHEROKEE


@cython.cfunc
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
            census.capitals += is_capital(point)
            if in_gap:
                census.gaps += 1
                # Japanese and Thai have spaces of their own.
                census.odd_gaps += not gap_splits and not record.flags & UNSPACED
        in_gap = gap_splits = False
    return census


@cython.cfunc
def knows_capitals(core: Core) -> bint:
    if core.memos.knows_capitals is None:
        words = [word for word in core.words(0, SEARCHED_WORDS) if len(word) >= FEWEST_LETTERS]
        raised = [word.upper() for word in words if word.isalpha()]
        judged = [word for word in raised if is_capital(ord(word[0]))][:JUDGED_WORDS]
        known = sum([core.index(word) >= 0 for word in judged])
        core.memos.knows_capitals = known > KNOWN_SHARE * len(judged)
    return core.memos.knows_capitals


@cython.cfunc
def with_plain_spaces(word: bytes) -> bytes:
    span, spelled = Span(word, len(word)), bytearray()
    at: Py_ssize_t = 0
    while at < span.size:
        start = at
        if is_any_space(read_point(span, address(at))):
            spelled.append(PLAIN_SPACE)
        else:
            spelled += word[start:at]
    return bytes(spelled)


@cython.cfunc
def respaced(core: Core, text: bytes) -> bytes:
    return b" ".join([word if core.index(word) >= 0 else with_plain_spaces(word) for word in text.split()])


@cython.cfunc
def in_small_letters(core: Core, text: bytes) -> bytes:
    # Where İ is the capital of i, as in Turkish, I is that of ı.
    small_i = DOTLESS_SMALL_I if DOTTED_CAPITAL_I in text else b"i"
    words = text.split()
    for i, word in enumerate(words):
        if core.index(word) < 0:
            words[i] = lowered(word.replace(b"I", small_i).replace(DOTTED_CAPITAL_I, b"i"))
    return b" ".join(words)


@cython.cfunc
def mend_texts(core: Core, call: Call) -> void:
    """Point the call at a mended copy of each text that needs one. Lists of tokens stay as they are."""
    load_characters()
    for i in range(call.text_count):
        if not call.texts[i].split:
            continue
        span = call.texts[i].spans
        if not span.size or starts_in_small_ascii(span[0]):
            continue
        if (
            is_unspaced_at(span[0], 0)
            or starts_ordinarily(span[0])
            or is_unspaced_at(span[0], span.size // 2)
        ):
            continue
        census = take_census(span[0])
        has_odd_spaces: bint = census.odd_gaps > NEARLY_ALL * census.gaps
        has_odd_case: bint = census.capitals > NEARLY_ALL * census.letters and not knows_capitals(core)
        if has_odd_spaces or has_odd_case:
            text: bytes = span.data[: span.size]
            if has_odd_spaces:
                text = respaced(core, text)
            if has_odd_case:
                text = in_small_letters(core, text)
            call.pinned.append(view_bytes(text, span))
