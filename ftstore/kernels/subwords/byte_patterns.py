"""Where a word ends by the regular expressions of byte-level BPE. docs/format.md lists the three."""

import cython
from cython import Py_ssize_t, address, bint, declare, pointer
from cython.cimports.libc.stdint import uint32_t

from ftstore.kernels.base.spans import Span
from ftstore.kernels.subwords.tables import ByteLevelView, read_charted

NO_PATTERN = declare(cython.const[cython.int], 0)
GPT2_PATTERN = declare(cython.const[cython.int], 1)
CL100K_PATTERN = declare(cython.const[cython.int], 2)
O200K_PATTERN = declare(cython.const[cython.int], 3)

# A character's roles, which ftstore.format.tokenizer.Role describes.
AS_LETTER = declare(cython.const[cython.int], 1)
AS_DIGIT = declare(cython.const[cython.int], 2)
AS_SPACE = declare(cython.const[cython.int], 4)
AS_SYMBOL = declare(cython.const[cython.int], 8)
AS_NEWLINE = declare(cython.const[cython.int], 16)
AS_LEADER = declare(cython.const[cython.int], 32)
AS_TRAILER = declare(cython.const[cython.int], 64)
AS_UPPER = declare(cython.const[cython.int], 128)
AS_LOWER = declare(cython.const[cython.int], 256)
AS_APOSTROPHE = declare(cython.const[cython.int], 512)
CONTRACTED_SHIFT = declare(cython.const[cython.int], 16)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def read_roles(rule: pointer[ByteLevelView], text: Span, at: cython.p_Py_ssize_t) -> uint32_t:
    """Those of the character at `at`, which moves past it. The end of the text has none."""
    if at[0] == text.size:
        return 0
    return read_charted(address(rule.roles), text, at)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def end_of_role(rule: pointer[ByteLevelView], text: Span, at: Py_ssize_t, role: uint32_t) -> Py_ssize_t:
    """Where the run of characters that have `role` ends."""
    ahead: Py_ssize_t = at
    while read_roles(rule, text, address(ahead)) & role:
        at = ahead
    return at


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def end_of_contraction(rule: pointer[ByteLevelView], text: Span, start: Py_ssize_t) -> Py_ssize_t:
    """The end of 's, 't, 'm, 'd, 're, 've or 'll; or `start` if none is there."""
    at: Py_ssize_t = start
    if not read_roles(rule, text, address(at)) & AS_APOSTROPHE:
        return start
    first: uint32_t = read_roles(rule, text, address(at)) >> CONTRACTED_SHIFT
    if first in (ord("s"), ord("t"), ord("m"), ord("d")):
        return at
    second: uint32_t = read_roles(rule, text, address(at)) >> CONTRACTED_SHIFT
    if first in (ord("r"), ord("v")) and second == ord("e"):
        return at
    if first == ord("l") and second == ord("l"):
        return at
    return start


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def end_of_spaces(rule: pointer[ByteLevelView], text: Span, start: Py_ssize_t) -> Py_ssize_t:
    """White space ends after its last newline, or else leaves its last character to the next word."""
    last: Py_ssize_t = start
    stop: Py_ssize_t = start
    ahead: Py_ssize_t = start
    after_newline: Py_ssize_t = start
    roles = read_roles(rule, text, address(ahead))
    while roles & AS_SPACE:
        last, stop = stop, ahead
        if roles & AS_NEWLINE:
            after_newline = stop
        roles = read_roles(rule, text, address(ahead))
    if stop == start:  # only a damaged chart gives a character no role
        return ahead
    if after_newline > start:
        return after_newline
    if stop < text.size and last > start:
        return last
    return stop


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def end_of_gpt2_word(rule: pointer[ByteLevelView], text: Span, start: Py_ssize_t) -> Py_ssize_t:
    at: Py_ssize_t = start
    if text.data[at] == ord(" "):
        at += 1
    elif text.data[at] == ord("'"):
        stop = end_of_contraction(rule, text, start)
        if stop > start:
            return stop
    role: uint32_t = read_roles(rule, text, address(at)) & (AS_LETTER | AS_DIGIT | AS_SYMBOL)
    if role:
        return end_of_role(rule, text, at, role)
    return end_of_spaces(rule, text, start)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def end_without_letters(rule: pointer[ByteLevelView], text: Span, start: Py_ssize_t) -> Py_ssize_t:
    """Digits, symbols or white space, which cl100k and o200k treat alike."""
    at: Py_ssize_t = start
    roles = read_roles(rule, text, address(at))
    if roles & AS_DIGIT:
        ahead: Py_ssize_t = at
        for _ in range(rule.digits - 1):
            if not read_roles(rule, text, address(ahead)) & AS_DIGIT:
                break
            at = ahead
        return at
    if text.data[start] == ord(" "):
        roles = read_roles(rule, text, address(at))
    if roles & AS_SYMBOL:
        return end_of_role(rule, text, end_of_role(rule, text, at, AS_SYMBOL), AS_TRAILER)
    return end_of_spaces(rule, text, start)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def end_of_cl100k_word(rule: pointer[ByteLevelView], text: Span, start: Py_ssize_t) -> Py_ssize_t:
    at: Py_ssize_t = start
    roles = read_roles(rule, text, address(at))
    if roles & AS_APOSTROPHE:
        stop = end_of_contraction(rule, text, start)
        if stop > start:
            return stop
    if roles & AS_LEADER:
        roles = read_roles(rule, text, address(at))
    if roles & AS_LETTER:
        return end_of_role(rule, text, at, AS_LETTER)
    return end_without_letters(rule, text, start)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def end_of_lower_case(rule: pointer[ByteLevelView], text: Span, start: Py_ssize_t) -> Py_ssize_t:
    """The end of any capitals and then some small letters, or `start`. A letter without case is both."""
    ahead: Py_ssize_t = start
    after_caseless: Py_ssize_t = start
    roles = read_roles(rule, text, address(ahead))
    while roles & AS_UPPER:
        if roles & AS_LOWER:
            after_caseless = ahead
        roles = read_roles(rule, text, address(ahead))
    if roles & AS_LOWER:
        return end_of_role(rule, text, ahead, AS_LOWER)
    return after_caseless


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def end_of_o200k_word(rule: pointer[ByteLevelView], text: Span, start: Py_ssize_t) -> Py_ssize_t:
    second: Py_ssize_t = start
    roles = read_roles(rule, text, address(second))
    is_led: bint = roles & AS_LEADER
    letters: Py_ssize_t = second if is_led else start
    stop = end_of_lower_case(rule, text, letters)
    if stop == letters:
        if is_led and roles & AS_LOWER:  # a mark, which is a small letter where it cannot lead any
            return end_of_contraction(rule, text, second)
        stop = end_of_role(rule, text, letters, AS_UPPER)
    if stop == letters:
        return end_without_letters(rule, text, start)
    return end_of_contraction(rule, text, stop)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def end_of_byte_word(rule: pointer[ByteLevelView], text: Span, start: Py_ssize_t) -> Py_ssize_t:
    """`start` lies in the text, and the result is above it."""
    if rule.pattern == GPT2_PATTERN:
        return end_of_gpt2_word(rule, text, start)
    if rule.pattern == CL100K_PATTERN:
        return end_of_cl100k_word(rule, text, start)
    if rule.pattern == O200K_PATTERN:
        return end_of_o200k_word(rule, text, start)
    return text.size
