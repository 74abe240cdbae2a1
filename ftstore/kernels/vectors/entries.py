"""From a word or its index to its entry and back, for calls that must know every word of a model.

A vector needs none of this, since a word without a row is composed just as an unseen one is.
"""

import cython
from cython import Py_ssize_t, address, pointer, void
from cython.cimports.libc.stdint import uint32_t

from ftstore.kernels.base.spans import Span, hash_word
from ftstore.kernels.table.rowless import (
    find_rowless,
    index_has_row,
    index_of_number,
    may_be_rowless,
    rows_before_index,
)
from ftstore.kernels.table.rows import Work
from ftstore.kernels.table.words import ABSENT, UNSURE, Group, find_word
from ftstore.kernels.vectors.compose import (
    ModelView,
    entry_word,
    find_entry,
    first_rowless,
    guess_entry,
    is_rowless,
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find_rowless_entry(
    model: pointer[ModelView], word: Span, hashed: uint32_t, work: pointer[Work]
) -> Py_ssize_t:
    if not model.rowless.size:
        return ABSENT
    number = find_rowless(address(model.rowless), word, hashed, work)
    return first_rowless(model) + number if number >= 0 else ABSENT


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find_any_entry(
    model: pointer[ModelView], word: Span, hashed: uint32_t, work: pointer[Work]
) -> Py_ssize_t:
    """As `find_entry`, but also finds a word that has no row."""
    entry = find_entry(model, word, hashed, work)
    return entry if entry >= 0 else find_rowless_entry(model, word, hashed, work)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def guess_any_entry(model: pointer[ModelView], hashed: uint32_t) -> Py_ssize_t:
    guess = guess_entry(model, hashed)
    if model.rowless.size and guess == ABSENT and may_be_rowless(address(model.rowless), hashed):
        return UNSURE
    return guess


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find_rowless_in_group(model: pointer[ModelView], group: pointer[Group], work: pointer[Work]) -> void:
    """For a group that `find_hashed` has looked up."""
    if model.rowless.size:
        for i in range(group.size):
            if group.entries[i] < 0:
                group.entries[i] = find_rowless_entry(model, group.words[i], group.hashes[i], work)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def unreplaced_entry(model: pointer[ModelView], index: Py_ssize_t, work: pointer[Work]) -> Py_ssize_t:
    """The entry at an index, were there no own word to replace it."""
    rowless = address(model.rowless)
    if index >= rowless.words:
        return index - rowless.size
    rows = rows_before_index(rowless, index, work)
    if index_has_row(rowless, index) and rows < model.vocabulary.size:
        return rows
    if index - rows == rowless.size:
        work.damaged = True
        return first_rowless(model)
    return first_rowless(model) + index - rows


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def word_of_index(model: pointer[ModelView], index: Py_ssize_t, work: pointer[Work]) -> Span:
    """It lasts until the next word is read or sought."""
    return entry_word(model, unreplaced_entry(model, index, work), work)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def entry_of_index(model: pointer[ModelView], index: Py_ssize_t, work: pointer[Work]) -> Py_ssize_t:
    entry = unreplaced_entry(model, index, work)
    if model.own_vocabulary.size == 0:
        return entry
    word = entry_word(model, entry, work)
    own = find_word(address(model.own_vocabulary), word, hash_word(word), work)
    return model.vocabulary.size + own if own >= 0 else entry


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def replaced_entry(model: pointer[ModelView], own_entry: Py_ssize_t, work: pointer[Work]) -> Py_ssize_t:
    """The entry of the word that an own word replaces, or < 0."""
    word = entry_word(model, own_entry, work)
    hashed = hash_word(word)
    entry = find_word(address(model.vocabulary), word, hashed, work)
    return entry if entry >= 0 else find_rowless_entry(model, word, hashed, work)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def index_of_entry(model: pointer[ModelView], entry: Py_ssize_t, work: pointer[Work]) -> Py_ssize_t:
    rowless = address(model.rowless)
    if model.size - rowless.size <= entry < first_rowless(model):
        entry = replaced_entry(model, entry, work)
    if entry < 0 or not rowless.size:
        return entry
    if entry < model.vocabulary.size:
        return index_of_number(rowless, entry, True, work)
    if is_rowless(model, entry):
        return index_of_number(rowless, entry - first_rowless(model), False, work)
    return entry + rowless.size
