"""One word by its bytes, and many rows by their numbers."""

import cython
from cython import Py_ssize_t, address, bint, declare, p_float, pointer, void
from cython.cimports.libc.stdint import int64_t

from ftstore.kernels.base.arith import clear, normalize
from ftstore.kernels.base.interrupts import TOKEN_EFFORT, Watch, spend
from ftstore.kernels.base.spans import Span, hash_word
from ftstore.kernels.table.buckets import find_bucket
from ftstore.kernels.table.rows import TableView, Work, add_row, settle
from ftstore.kernels.table.words import ABSENT
from ftstore.kernels.vectors.compose import ModelView, entry_of_index, find_entry, index_of_entry, write_entry

# What a row's number stands for.
WORD_ROWS = declare(cython.const[cython.int], 0)
BUCKET_ROWS = declare(cython.const[cython.int], 1)
LABEL_ROWS = declare(cython.const[cython.int], 2)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def entry_of_word(model: pointer[ModelView], word: Span, work: pointer[Work]) -> Py_ssize_t:
    return find_entry(model, word, hash_word(word), work)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def index_of_word(model: pointer[ModelView], word: Span, work: pointer[Work]) -> Py_ssize_t:
    entry = find_entry(model, word, hash_word(word), work)
    if entry < 0:
        return ABSENT
    return max(index_of_entry(model, entry, work), ABSENT)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def write_table_row(table: pointer[TableView], row: Py_ssize_t, out: p_float, work: pointer[Work]) -> void:
    """Zeros if `row` is negative."""
    clear(out, table.dim)
    if row >= 0:
        add_row(table, row, 1, out, work)
        settle(table, out, work)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def write_numbered_rows(
    model: pointer[ModelView],
    kind: cython.int,
    numbers: pointer[int64_t],
    count: Py_ssize_t,
    unit: bint,
    out: p_float,
    work: pointer[Work],
    watch: pointer[Watch],
) -> cython.int:
    for i in range(count):
        spend(watch, TOKEN_EFFORT)
        vector = out + i * model.dim
        if kind == WORD_ROWS:
            write_entry(model, entry_of_index(model, numbers[i], work), vector, work)
        elif kind == BUCKET_ROWS:
            row = find_bucket(address(model.ngrams), numbers[i], work)
            write_table_row(address(model.ngrams.table), row, vector, work)
        else:
            write_table_row(address(model.classifier.output), numbers[i], vector, work)
        if unit:
            normalize(vector, model.dim)
    return 0
