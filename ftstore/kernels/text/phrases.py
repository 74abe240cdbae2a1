"""Tells a phrase or a sentence from a word, so that a list of texts is not taken for a list of tokens."""

import cython
from cython import Py_ssize_t, bint, declare
from cython.cimports.libc.string import memcmp

from ftstore.kernels.base.spans import Span

# The places inside a token where words part.
Breaks = cython.struct(spaces=Py_ssize_t, wide_stops=Py_ssize_t)
FIRST_WIDE_STOP = declare(cython.const[cython.int], 6)  # one that comes within two characters ends no clause
LONGEST_WIDE_NAME = declare(
    cython.const[cython.int], 24
)  # bytes: up to eight characters may be a name or a number
SPACES_IN_CLAUSE = declare(cython.const[cython.int], 3)  # what a wide stop counts for
MOST_SPACES_ALONE = declare(cython.const[cython.int], 1)  # in a name that is a list's only token
MOST_SPACES_AMONG_OTHERS = declare(cython.const[cython.int], 4)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_wide_stop(three: cython.p_uchar) -> bint:
    """The full stop or the comma of Chinese and Japanese, whose sentences have no spaces."""
    return three[0] >= 0xE3 and (
        memcmp(three, b"\xe3\x80\x82", 3) == 0 or memcmp(three, b"\xef\xbc\x8c", 3) == 0
    )


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def breaks_in(token: Span) -> Breaks:
    breaks = Breaks(0, 0)
    for at in range(1, token.size - 1):
        if token.data[at] == ord(" ") and token.data[at - 1] != ord(" "):
            breaks.spaces += 1
        if at > FIRST_WIDE_STOP and is_wide_stop(token.data + at - 1):
            breaks.wide_stops += 1
    return breaks


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_too_long_for_name(token: Span, breaks: Breaks, is_alone: bint) -> bint:
    spaces = breaks.spaces
    if token.size > LONGEST_WIDE_NAME:
        spaces += SPACES_IN_CLAUSE * breaks.wide_stops
    return spaces > (MOST_SPACES_ALONE if is_alone else MOST_SPACES_AMONG_OTHERS)
