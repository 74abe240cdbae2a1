"""Sums of rows that do not drift, however long the word or the text."""

import cython
from cython import Py_ssize_t, address, bint, declare, p_double, p_float, pointer, void

from ftstore.kernels.base.arith import clear, multiply
from ftstore.kernels.base.interrupts import Watch, spend
from ftstore.kernels.base.spans import Span
from ftstore.kernels.table.buckets import Queue, drain, enqueue_ngrams
from ftstore.kernels.table.rows import Work, settle
from ftstore.kernels.vectors.compose import ModelView, write_vector

# A sum of rows is kept in float32, as fastText keeps it, until it is long enough to lose digits.
# From then on it is moved into `total` every few rows.
Sum = cython.struct(out=p_float, total=p_double, count=Py_ssize_t, limit=Py_ssize_t, spilled=bint)
LONG_WORD = declare(cython.const[cython.int], 4096)  # bytes
LONG_WORD_ROWS = declare(
    cython.const[cython.int], 1 << 17
)  # of its n-grams, that are summed in float32 alone
ROWS_BETWEEN_SPILLS = declare(cython.const[cython.int], 256)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def start_sum(model: pointer[ModelView], out: p_float, total: p_double, limit: Py_ssize_t) -> Sum:
    clear(out, model.dim)
    return Sum(out=out, total=total, count=0, limit=limit, spilled=False)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def spill(model: pointer[ModelView], rows: pointer[Sum], work: pointer[Work]) -> void:
    settle(address(model.words), rows.out, work)
    settle(address(model.ngrams.table), rows.out, work)
    for i in range(model.dim):
        rows.total[i] = rows.total[i] + rows.out[i] if rows.spilled else rows.out[i]
    clear(rows.out, model.dim)
    rows.limit, rows.spilled = rows.count + ROWS_BETWEEN_SPILLS, True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def spill_if_long(model: pointer[ModelView], rows: pointer[Sum], work: pointer[Work]) -> void:
    if rows.count >= rows.limit:
        spill(model, rows, work)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def write_mean(model: pointer[ModelView], rows: pointer[Sum], work: pointer[Work]) -> void:
    if rows.spilled:
        spill(model, rows, work)
        for i in range(model.dim):
            rows.out[i] = rows.total[i] / rows.count
        return
    settle(address(model.words), rows.out, work)
    settle(address(model.ngrams.table), rows.out, work)
    if rows.count > 1:
        multiply(rows.out, 1.0 / rows.count, model.dim)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def add_long_word(
    model: pointer[ModelView], word: Span, rows: pointer[Sum], work: pointer[Work], watch: pointer[Watch]
) -> cython.int:
    queue = declare(Queue)
    queue.size = 0
    start: Py_ssize_t = 0
    while start >= 0:
        start = enqueue_ngrams(address(model.ngrams), word, start, address(queue))
        spend(watch, queue.size)
        rows.count += drain(address(model.ngrams), address(queue), rows.out, work)
        spill_if_long(model, rows, work)
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def write_word(
    model: pointer[ModelView],
    entry: Py_ssize_t,
    word: Span,
    out: p_float,
    total: p_double,
    work: pointer[Work],
    watch: pointer[Watch],
) -> cython.int:
    """As `write_vector`, for a word of any length."""
    if word.size <= LONG_WORD or entry >= 0 or not model.composes:
        write_vector(model, entry, word, out, work)
        return 0
    rows = start_sum(model, out, total, LONG_WORD_ROWS)
    add_long_word(model, word, address(rows), work, watch)
    write_mean(model, address(rows), work)
    return 0
