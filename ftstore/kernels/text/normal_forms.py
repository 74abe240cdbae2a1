"""Whole texts in small letters or in NFC, and tokens as they are without a model."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_int, p_uchar, pointer

from ftstore.kernels.base.characters import (
    LONGEST_CHARACTER,
    UNSETTLED,
    flags_of,
    normal_form,
    write_case,
    write_point,
)
from ftstore.kernels.base.interrupts import Watch, spend
from ftstore.kernels.base.scratch import Arena, take
from ftstore.kernels.base.spans import Span
from ftstore.kernels.text.auto_pieces import AutoTokenizer, normal_token
from ftstore.kernels.text.tokens import AUTO, WHITESPACE, WORDS, Cursor, Text, start_cursor

COMBINING_DOT_ABOVE = declare(cython.const[cython.int], 0x307)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_dotted_capital_i(text: Span, at: Py_ssize_t) -> bint:
    """İ, which alone becomes two characters."""
    return text.data[at] == 0xC4 and at + 1 < text.size and text.data[at + 1] == 0xB0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def write_lowered(text: Span, arena: pointer[Arena], result: pointer[Span]) -> cython.int:
    out = cast(p_uchar, take(arena, text.size + text.size // 2 + LONGEST_CHARACTER, 1))
    watch = Watch(0, cython.NULL)
    at: Py_ssize_t = 0
    size: Py_ssize_t = 0
    after_cased: bint = False
    while at < text.size:
        is_dotted = is_dotted_capital_i(text, at)
        size += write_case(text, address(at), False, address(after_cased), out + size)
        if is_dotted:
            size += write_point(COMBINING_DOT_ABOVE, out + size)
        spend(address(watch), 1)
    result[0] = Span(out, size)
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def write_in_nfc(text: Span, arena: pointer[Arena], result: pointer[Span]) -> cython.int:
    result[0] = text
    if flags_of(text) & UNSETTLED:
        room = 3 * text.size + LONGEST_CHARACTER  # NFC at most triples a text
        points = cast(p_int, take(arena, 2 * text.size, cython.sizeof(cython.int)))
        result[0] = normal_form(text, False, points, cast(p_uchar, take(arena, room, 1)), room)
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def cursor_without_model(text: Text, splitting: cython.int) -> Cursor:
    """With no words to look up, "auto" can only split as "words" does."""
    return start_cursor(text, WORDS if splitting == AUTO else splitting, False)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def token_without_model(tokenizer: pointer[AutoTokenizer], token: Span, splitting: cython.int) -> Span:
    """A token from such a cursor, in its normal form, which may be empty."""
    if splitting == WHITESPACE:
        return token
    token = normal_token(tokenizer, token, False)
    if splitting == AUTO:
        return normal_token(tokenizer, token, True)
    return token
