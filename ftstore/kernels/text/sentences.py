"""The poolings that average the unit vectors of a text's tokens."""

import cython
from cython import Py_ssize_t, address, bint, declare, p_float, pointer

from ftstore.kernels.base.arith import add_floats, copy_floats, inverse_length
from ftstore.kernels.base.shortcuts import BY_KEPT_ROW
from ftstore.kernels.base.spans import Span, has_label_prefix
from ftstore.kernels.table.rows import Work
from ftstore.kernels.table.words import Group
from ftstore.kernels.text.kept_rows import NO_PLACE, Decoded, claim_place
from ftstore.kernels.text.reading import Reading, next_group, start_reading
from ftstore.kernels.text.space import importance_of
from ftstore.kernels.text.tokens import Text
from ftstore.kernels.vectors.compose import ModelView, entry_word
from ftstore.kernels.vectors.sums import spill_if_long, start_sum, write_mean, write_word

SENTENCE_ROWS = declare(cython.const[cython.int], 4096)  # that are summed in float32 alone


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def decode_token(
    model: pointer[ModelView],
    reading: pointer[Reading],
    entry: Py_ssize_t,
    word: Span,
    token: pointer[Decoded],
    work: pointer[Work],
) -> cython.int:
    write_word(model, entry, word, token.vector, reading.totals + model.dim, work, address(reading.watch))
    token.inverse_length = inverse_length(token.vector, model.dim)
    token.importance = 1
    if reading.space != cython.NULL:
        spelling = entry_word(model, entry, work) if entry >= 0 else word
        token.importance = importance_of(reading.space, spelling, work)
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def recall_or_decode(
    model: pointer[ModelView],
    reading: pointer[Reading],
    entry: Py_ssize_t,
    word: Span,
    token: pointer[Decoded],
    work: pointer[Work],
) -> cython.int:
    """Fill `token`, whose vector lasts until the next call."""
    kept = reading.kept
    filled: bint = False
    place: Py_ssize_t = NO_PLACE
    if kept != cython.NULL:
        place = claim_place(kept, entry, word, address(filled))
    if place == NO_PLACE:
        token.vector = work.vector
        return decode_token(model, reading, entry, word, token, work)
    row = address(kept.rows[place])
    if filled:
        work.shortcuts |= BY_KEPT_ROW
    else:
        decode_token(model, reading, entry, word, row, work)
    token[0] = row[0]
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def write_sentence(
    model: pointer[ModelView], text: Text, reading: pointer[Reading], out: p_float, work: pointer[Work]
) -> cython.int:
    """The mean of the tokens' unit vectors, leaving out those that have none.

    In a semantic space they are weighed and centred, and the result is yet to be mapped into it.
    """
    start_reading(model, reading, text)
    rows = start_sum(model, reading.summed, reading.totals, SENTENCE_ROWS)
    group, token = declare(Group), declare(Decoded)
    is_semantic: bint = reading.space != cython.NULL
    total_importance: cython.double = 0
    while next_group(model, reading, address(group), work):
        for i in range(group.size):
            entry, word = group.entries[i], group.words[i]
            if entry < 0 and is_semantic and has_label_prefix(word):
                continue
            reading.tokens += 1
            if entry >= 0 and reading.counting:
                continue
            if entry < 0 and not model.composes:
                reading.lost += 1
                continue
            recall_or_decode(model, reading, entry, word, address(token), work)
            if token.inverse_length != 0:
                add_floats(rows.out, token.vector, token.inverse_length * token.importance, model.dim)
                rows.count += 1
                total_importance += token.importance
                if entry < 0:
                    reading.composed += 1
            elif entry < 0:
                reading.lost += 1
        spill_if_long(model, address(rows), work)
    write_mean(model, address(rows), work)
    if is_semantic and rows.count:
        add_floats(rows.out, reading.space.mean, -total_importance / rows.count, model.dim)
    copy_floats(out, rows.out, model.dim)
    return rows.count > 0
