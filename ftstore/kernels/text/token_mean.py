"""A token model's rule for a text: the plain mean of its tokens' rows."""

import cython
from cython import Py_ssize_t, address, bint, declare, p_float, pointer, void

from ftstore.kernels.base.arith import copy_floats, normalize
from ftstore.kernels.base.interrupts import TOKEN_EFFORT, spend
from ftstore.kernels.table.row_lists import TOKEN_ROW_BYTES, add_plain_bytes, fetch_row, has_plain_bytes
from ftstore.kernels.table.rows import Work
from ftstore.kernels.table.words import Group
from ftstore.kernels.text.reading import Reading, next_group, start_reading
from ftstore.kernels.text.tokens import SUBWORDS, Text
from ftstore.kernels.vectors.compose import ModelView, add_entry
from ftstore.kernels.vectors.sums import spill_if_long, start_sum, write_mean

TOKEN_ROWS = declare(cython.const[cython.int], 1024)  # that are summed in float32 alone


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def start_segmenter(model: pointer[ModelView], reading: pointer[Reading], work: pointer[Work]) -> void:
    """By the model's own rule, which a call may then change."""
    reading.rule = SUBWORDS
    segmenter = address(reading.segmenter)
    segmenter.view = address(model.subwords)
    segmenter.vocabulary = address(model.vocabulary)
    segmenter.work = work
    segmenter.watch = address(reading.watch)
    segmenter.limit = model.subwords.max_tokens
    segmenter.unit = model.subwords.unit


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_token_rows(
    model: pointer[ModelView],
    tokens: pointer[Py_ssize_t],
    size: Py_ssize_t,
    are_fetched: bint,
    out: p_float,
    work: pointer[Work],
) -> void:
    if not model.own_words.rows and has_plain_bytes(address(model.words)):
        add_plain_bytes(address(model.words), tokens, size, model.subwords.weights, are_fetched, out, work)
        return
    for i in range(size):
        fetch_row(address(model.words), min(tokens[i], model.words.rows - 1), TOKEN_ROW_BYTES)
    for i in range(size):
        add_entry(model, tokens[i], 1, out, work)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def drop_unstored(group: pointer[Group]) -> Py_ssize_t:
    """Move the other tokens' entries to the front, and return how many they are."""
    stored: Py_ssize_t = 0
    for i in range(group.size):
        entry = group.entries[stored] = group.entries[i]
        stored += entry >= 0
    return stored


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def write_token_mean(
    model: pointer[ModelView], text: Text, reading: pointer[Reading], out: p_float, work: pointer[Work]
) -> cython.int:
    start_reading(model, reading, text)
    rows = start_sum(model, reading.summed, reading.totals, TOKEN_ROWS)
    reading.segmenter.table = address(model.words)
    group = declare(Group)
    while next_group(model, reading, address(group), work):
        stored = group.size if reading.cursor.rule == SUBWORDS else drop_unstored(address(group))
        are_fetched: bint = reading.cursor.rule == SUBWORDS and rows.count < reading.segmenter.fetched
        add_token_rows(model, group.entries, stored, are_fetched, rows.out, work)
        rows.count += stored
        reading.lost += group.size - stored
        reading.tokens += group.size
        spend(address(reading.watch), TOKEN_EFFORT * group.size)
        spill_if_long(model, address(rows), work)
    write_mean(model, address(rows), work)
    if reading.segmenter.unit:
        normalize(rows.out, model.dim)
    copy_floats(out, rows.out, model.dim)
    return rows.count > 0
