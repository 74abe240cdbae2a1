"""A classifier's working memory, of a fixed size, with the sums of the tokens that it has met lately."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_double, p_float, pointer, uchar, void
from cython.cimports.ftstore.kernels.base.hints import prefetch
from cython.cimports.libc.stdint import uint8_t, uint16_t, uint32_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.base.arith import copy_floats
from ftstore.kernels.base.scratch import Arena, take_zeros
from ftstore.kernels.base.spans import Span, has_label_prefix, same_word, slot_among
from ftstore.kernels.table.presence import Presence
from ftstore.kernels.table.rows import Work
from ftstore.kernels.table.words import GROUP_WORDS, word_at
from ftstore.kernels.vectors.compose import ModelView

MOST_CREDIT = declare(cython.const[cython.int], 4)
LONGEST_NARROW_SUM = declare(cython.const[cython.int], 8)  # values
KEY_BYTES = declare(cython.const[cython.int], 40)
# `credit` is how many other tokens must ask for the place before this one gives it up.
Key = cython.struct(hashed=uint32_t, count=uint16_t, size=uint8_t, credit=uint8_t, text=uchar[40])
# A sum has `width` values: the dimensions, then the coefficients that wait for the tables' bases.
Memo = cython.struct(
    width=Py_ssize_t,
    step=Py_ssize_t,  # from one sum to the next
    presence=Presence,
    places=Py_ssize_t,
    keys=pointer[Key],
    kept=p_float,  # a sum for each key
    fresh=p_float,  # one for each token of a group
    summed=p_float,
    totals=p_double,  # (2, step): for a text, and for a long token in it
    odd_labels=bint,  # some label lacks the usual prefix
    backwards=bint,  # the direction of the last pass over the output rows
)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=True)
def new_memo(arena: pointer[Arena], model: pointer[ModelView], token_bytes: Py_ssize_t) -> pointer[Memo]:
    """It remembers as many tokens as fit in `token_bytes`. The caller sets `presence` and `odd_labels`."""
    memo = cast(pointer[Memo], take_zeros(arena, 1, cython.sizeof(Memo)))
    memo.width = model.dim + model.classifier.output.pending
    # `add_sums` takes sixteen values at a time, or four if there are few.
    memo.step = (memo.width + 15) & ~15 if memo.width > LONGEST_NARROW_SUM else (memo.width + 3) & ~3
    sum_bytes: Py_ssize_t = memo.step * cython.sizeof(cython.float)
    memo.totals = cast(p_double, take_zeros(arena, 2 * memo.step, cython.sizeof(cython.double)))
    memo.summed = cast(p_float, take_zeros(arena, 1, sum_bytes))
    if model.composes:
        memo.places = 1 + token_bytes // (cython.sizeof(Key) + sum_bytes)
        memo.keys = cast(pointer[Key], take_zeros(arena, memo.places, cython.sizeof(Key)))
        memo.kept = cast(p_float, take_zeros(arena, memo.places, sum_bytes))
        memo.fresh = cast(p_float, take_zeros(arena, GROUP_WORDS, sum_bytes))
    return memo


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def has_odd_labels(model: pointer[ModelView], work: pointer[Work]) -> bint:
    labels = address(model.classifier.labels)
    for label in range(labels.size):  # noqa: SIM110
        if not has_label_prefix(word_at(labels, label, work)):
            return True
    return False


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def key_place(memo: pointer[Memo], hashed: uint32_t) -> Py_ssize_t:
    return slot_among(hashed, memo.places)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def fetch_token(memo: pointer[Memo], hashed: uint32_t) -> void:
    place = key_place(memo, hashed)
    prefetch(memo.keys + place)
    prefetch(memo.kept + place * memo.step)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def recall_token(key: pointer[Key], token: Span) -> bint:
    """Whether a key that has the token's hash is the token's."""
    if not same_word(Span(address(key.text[0]), key.size), token):
        return False
    key.credit = min(key.credit + 1, MOST_CREDIT)
    return True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def keep_token(
    memo: pointer[Memo], token: Span, hashed: uint32_t, summed: p_float, count: Py_ssize_t
) -> void:
    if token.size > KEY_BYTES:
        return
    place = key_place(memo, hashed)
    key = memo.keys + place
    if key.credit:
        key.credit -= 1
        return
    key.hashed = hashed
    key.count = count
    key.size = token.size
    memcpy(key.text, token.data, token.size)
    copy_floats(memo.kept + place * memo.step, summed, memo.width)
