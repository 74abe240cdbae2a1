"""A token model's rule for a text: the plain mean of its tokens' rows."""

import cython
from cython import address, declare, p_float, pointer, void
from cython.cimports.libc.string import memcpy

from ftstore.kernels.arith import clear, normalize
from ftstore.kernels.compose import Group, ModelView, add_entry
from ftstore.kernels.rows import Work
from ftstore.kernels.sentences import Reading, next_group, start_reading
from ftstore.kernels.sums import Sum, spend, spill, write_mean
from ftstore.kernels.tokens import SUBWORDS, Text


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def start_segmenter(model: pointer[ModelView], reading: pointer[Reading], work: pointer[Work]) -> void:
    """By the model's own rule, which a call may then change."""
    segmenter, reading.rule = address(reading.segmenter), SUBWORDS
    segmenter.view, segmenter.vocabulary = address(model.subwords), address(model.vocabulary)
    segmenter.work, segmenter.watch = work, address(reading.watch)
    segmenter.limit, segmenter.unit = model.subwords.max_tokens, model.subwords.unit


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def write_token_mean(
    model: pointer[ModelView], text: Text, reading: pointer[Reading], out: p_float, work: pointer[Work]
) -> cython.int:
    start_reading(model, reading, text)
    clear(reading.summed, model.dim)
    rows = Sum(reading.summed, reading.totals, 0, 1024, False)
    reading.segmenter.table = address(model.words)
    group = declare(Group)
    while next_group(model, reading, address(group), work):
        for i in range(group.size):
            if group.entries[i] >= 0:
                add_entry(model, group.entries[i], 1, rows.out, work)
                rows.count += 1
            reading.lost += group.entries[i] < 0
        reading.tokens += group.size
        spend(address(reading.watch), 4 * group.size)
        if rows.count >= rows.limit:
            spill(model, address(rows), work)
    write_mean(model, address(rows), work)
    if reading.segmenter.unit:
        normalize(rows.out, model.dim)
    memcpy(out, rows.out, 4 * model.dim)
    return rows.count > 0
