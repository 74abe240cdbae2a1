"""A word's vector: a user's own, a stored row, or the mean of its n-grams."""

import cython
from cython.cimports.libc.stdint import int32_t, uint32_t

from ftstore.kernels.arith import clear, multiply
from ftstore.kernels.buckets import NgramsView, add_ngrams
from ftstore.kernels.rows import TableView, Work, add_row, record_of, settle, tier_of, touch
from ftstore.kernels.words import (
    ABSENT,
    UNSURE,
    Span,
    VocabularyView,
    find_word,
    guess_word,
    hash_word,
    likely_index,
    word_at,
)

SOFTMAX = cython.declare(cython.const[cython.int], 1)
HIERARCHICAL = cython.declare(cython.const[cython.int], 2)
ClassifierView = cython.struct(
    loss=cython.int,  # 0: the model is no classifier
    word_ngrams=cython.int,
    labels=VocabularyView,
    output=TableView,
    tree=cython.pointer[int32_t],
)
IndexView = cython.struct(
    axes=cython.p_float,
    centres=cython.p_float,
    sketches=cython.pointer[uint32_t],  # NULL: the model has no index
)
Group = cython.struct(
    size=cython.Py_ssize_t,
    words=Span[32],
    punctuation=cython.bint[32],
    hashes=uint32_t[32],
    entries=cython.Py_ssize_t[32],
)
# What is known of how common each word is. Only the "auto" tokenizer asks.
Frequencies = cython.struct(
    counts=cython.p_void,  # NULL: the model has none
    wide=cython.bint,  # they take 8 bytes each, not 4
    ends=cython.pointer[uint32_t],  # where each run of equal counts ends; NULL: a count for each word
    runs=cython.Py_ssize_t,
    total=cython.double,
    ranked=cython.bint,  # the commonest words come first
)
GROUP_WORDS = cython.declare(cython.const[cython.int], 32)
ModelView = cython.struct(
    dim=cython.Py_ssize_t,
    vocabulary=VocabularyView,
    words=TableView,
    raw=cython.bint,
    ngrams=NgramsView,
    composes=cython.bint,
    classifier=ClassifierView,
    index=IndexView,
    frequencies=Frequencies,
    # Users' own words: first those that the model lacks, then those that replace one of its words.
    own_vocabulary=VocabularyView,
    own_words=TableView,
    size=cython.Py_ssize_t,  # the model's words, and the own words that it lacks
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find_entry(
    model: cython.pointer[ModelView], word: Span, hashed: uint32_t, work: cython.pointer[Work]
) -> cython.Py_ssize_t:
    """Where a word's row is: below vocabulary.size a stored row, from there on an own word; or < 0."""
    if model.own_vocabulary.size:
        own = find_word(cython.address(model.own_vocabulary), word, hashed, work)
        if own >= 0:
            return model.vocabulary.size + own
    return find_word(cython.address(model.vocabulary), word, hashed, work)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def guess_entry(model: cython.pointer[ModelView], hashed: uint32_t) -> cython.Py_ssize_t:
    if model.own_vocabulary.size and guess_word(cython.address(model.own_vocabulary), hashed) != ABSENT:
        return UNSURE
    return guess_word(cython.address(model.vocabulary), hashed)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_group(
    model: cython.pointer[ModelView], group: cython.pointer[Group], work: cython.pointer[Work]
) -> cython.void:
    for i in range(group.size):
        group.hashes[i] = hash_word(group.words[i])
    find_hashed(model, group, work)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_hashed(
    model: cython.pointer[ModelView], group: cython.pointer[Group], work: cython.pointer[Work]
) -> cython.void:
    """Find several words at once. Each loop starts the cache misses that the next would meet one by one."""
    vocabulary, table = cython.address(model.vocabulary), cython.address(model.words)
    touched: cython.uchar = 0
    if vocabulary.data_size:
        for i in range(group.size):
            group.entries[i] = likely_index(vocabulary, group.hashes[i])
        for i in range(group.size):
            touched ^= vocabulary.data[min(vocabulary.offsets[group.entries[i]], vocabulary.data_size - 1)]
    for i in range(group.size):
        group.entries[i] = find_entry(model, group.words[i], group.hashes[i], work)
    for i in range(group.size if table.rows else 0):
        row = group.entries[i] if 0 <= group.entries[i] < table.rows else 0
        tier = tier_of(table, row)
        touched ^= touch(tier, record_of(tier, row))
    work.touched = touched


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def entry_word(
    model: cython.pointer[ModelView], entry: cython.Py_ssize_t, work: cython.pointer[Work]
) -> Span:
    if entry < model.vocabulary.size:
        return word_at(cython.address(model.vocabulary), entry, work)
    return word_at(cython.address(model.own_vocabulary), entry - model.vocabulary.size, work)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def entry_of_index(
    model: cython.pointer[ModelView], index: cython.Py_ssize_t, work: cython.pointer[Work]
) -> cython.Py_ssize_t:
    """A word's index is its entry, unless an own word has replaced it."""
    if model.own_vocabulary.size == 0:
        return index
    word = entry_word(model, index, work)
    return max(index, find_entry(model, word, hash_word(word), work))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def index_of_entry(
    model: cython.pointer[ModelView], entry: cython.Py_ssize_t, work: cython.pointer[Work]
) -> cython.Py_ssize_t:
    if entry < model.size:
        return entry
    word = entry_word(model, entry, work)
    return find_word(cython.address(model.vocabulary), word, hash_word(word), work)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_entry(
    model: cython.pointer[ModelView],
    entry: cython.Py_ssize_t,
    weight: cython.float,
    out: cython.p_float,
    work: cython.pointer[Work],
) -> cython.void:
    if entry < model.vocabulary.size:
        add_row(cython.address(model.words), entry, weight, out, work)
    else:
        add_row(cython.address(model.own_words), entry - model.vocabulary.size, weight, out, work)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_finished(model: cython.pointer[ModelView], entry: cython.Py_ssize_t) -> cython.bint:
    return entry >= model.vocabulary.size or (entry >= 0 and not model.raw)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def write_vector(
    model: cython.pointer[ModelView],
    entry: cython.Py_ssize_t,
    word: Span,
    out: cython.p_float,
    work: cython.pointer[Work],
) -> cython.void:
    """Sum in fastText's order and multiply by the inverse count, as it does, to get its very bits."""
    clear(out, model.dim)
    if entry >= 0:
        add_entry(model, entry, 1, out, work)
        settle(cython.address(model.words), out, work)
    if model.composes and not is_finished(model, entry):
        count: cython.Py_ssize_t = (entry >= 0) + add_ngrams(cython.address(model.ngrams), word, out, work)
        settle(cython.address(model.ngrams.table), out, work)
        if count > 1:
            multiply(out, 1.0 / count, model.dim)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def write_entry(
    model: cython.pointer[ModelView],
    entry: cython.Py_ssize_t,
    out: cython.p_float,
    work: cython.pointer[Work],
) -> cython.void:
    # Only a raw row needs its word, and reading that would cost a finished one two more pages.
    word = entry_word(model, entry, work) if model.raw else Span(cython.NULL, 0)
    write_vector(model, entry, word, out, work)
