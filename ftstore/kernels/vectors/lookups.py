"""One word by its bytes, and many rows by their numbers."""

import cython
from cython import Py_ssize_t, address, bint, declare, p_float, pointer, void
from cython.cimports.libc.stdint import int64_t

from ftstore.kernels.base.arith import clear, normalize
from ftstore.kernels.base.interrupts import TOKEN_EFFORT, Watch, spend
from ftstore.kernels.base.spans import Span, hash_word
from ftstore.kernels.table.buckets import find_bucket
from ftstore.kernels.table.rows import TableView, Work, add_row, settle
from ftstore.kernels.table.words import ABSENT, GROUP_WORDS
from ftstore.kernels.vectors.compose import (
    ModelView,
    confirm_entry,
    find_entry,
    is_finished,
    tagged_entry,
    write_entry,
)
from ftstore.kernels.vectors.entries import entry_of_index, find_any_entry, find_rowless_entry, index_of_entry
from ftstore.kernels.vectors.errands import scout_numbered, scout_unfound_words, scout_words
from ftstore.kernels.vectors.scouting import SCOUTED_WORDS

# What a row's number stands for.
WORD_ROWS = declare(cython.const[cython.int], 0)
BUCKET_ROWS = declare(cython.const[cython.int], 1)
LABEL_ROWS = declare(cython.const[cython.int], 2)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def entry_of_word(model: pointer[ModelView], word: Span, work: pointer[Work]) -> Py_ssize_t:
    """For a call that goes on to make the word's vector."""
    # A stored word is too quick to look at the clock for, so only credit that the model has already counts.
    is_scouted: bint = model.pager.credit > 0
    if is_scouted:
        scout_words(model, address(word), 1, True, work)
    hashed = hash_word(word)
    if model.words.has_fingerprints:
        entry = confirm_entry(model, tagged_entry(model, hashed), word, hashed, work)
    else:
        entry = find_entry(model, word, hashed, work)
    if not is_scouted and model.composes and not is_finished(model, entry):
        scout_words(model, address(word), 1, True, work)
    return entry


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def has_word(model: pointer[ModelView], word: Span, work: pointer[Work]) -> bint:
    return find_any_entry(model, word, hash_word(word), work) >= 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def index_of_word(model: pointer[ModelView], word: Span, work: pointer[Work]) -> Py_ssize_t:
    entry = find_any_entry(model, word, hash_word(word), work)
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
    next_look: Py_ssize_t = 0  # for missing pages
    for i in range(count):
        if i == next_look and kind != LABEL_ROWS:
            served = scout_numbered(model, numbers + i, count - i, kind == BUCKET_ROWS, work)
            next_look += max(served, GROUP_WORDS)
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


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def turn_into_indexes(
    model: pointer[ModelView],
    words: pointer[Span],
    entries: pointer[int64_t],
    count: Py_ssize_t,
    work: pointer[Work],
    watch: pointer[Watch],
) -> cython.int:
    """Replace what `find_entry` gave for each word by its index, or by ABSENT."""
    for i in range(count):
        if model.rowless.size and i % SCOUTED_WORDS == 0:
            scout_unfound_words(model, words + i, entries + i, count - i, work)
        entry: Py_ssize_t = entries[i]
        if entry < 0 and model.rowless.size:
            entry = find_rowless_entry(model, words[i], hash_word(words[i]), work)
            spend(watch, TOKEN_EFFORT)
        entries[i] = max(index_of_entry(model, entry, work), ABSENT)
    return 0
