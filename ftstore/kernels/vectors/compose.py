"""A word's vector: a user's own, a stored row, or the mean of its n-grams."""

import cython
from cython import Py_ssize_t, address, bint, declare, p_float, p_uchar, p_void, pointer, void
from cython.cimports.ftstore.kernels.base.hints import prefetch
from cython.cimports.ftstore.system.paging import Pager
from cython.cimports.libc.stdint import int32_t, uint32_t

from ftstore.kernels.base.arith import clear, multiply
from ftstore.kernels.base.shortcuts import BY_FINGERPRINT
from ftstore.kernels.base.spans import Span, hash_word
from ftstore.kernels.subwords.tables import SubwordsView
from ftstore.kernels.table.buckets import NgramsView, add_ngrams
from ftstore.kernels.table.fingerprints import fingerprint_at, is_row_of
from ftstore.kernels.table.rowless import RowlessView, rowless_word
from ftstore.kernels.table.rows import TableView, Work, add_row, record_of, settle, tier_of, touch, write_row
from ftstore.kernels.table.words import (
    ABSENT,
    UNSURE,
    Group,
    VocabularyView,
    find_word,
    first_tagged,
    guess_word,
    home_slot,
    likely_index,
    word_at,
)

NO_LOSS = declare(cython.const[cython.int], 0)
SOFTMAX = declare(cython.const[cython.int], 1)
HIERARCHICAL = declare(cython.const[cython.int], 2)
ONE_VS_ALL = declare(cython.const[cython.int], 3)
ClassifierView = cython.struct(
    loss=cython.int,  # NO_LOSS: the model is no classifier
    word_ngrams=cython.int,
    root_divisor=bint,
    labels=VocabularyView,
    output=TableView,
    tree=pointer[int32_t],
)
IndexView = cython.struct(
    axes=p_float,
    centres=p_float,
    sketches=pointer[uint32_t],  # NULL: the model has no index
)
CellsView = cython.struct(
    count=Py_ssize_t,  # 0: the model has no index of cells
    width=Py_ssize_t,  # of a sketch, in words of 32 bits
    axes=p_uchar,
    centroids=p_uchar,
    sizes=p_float,
    steps=p_float,
    allowances=p_float,
    recalls=Py_ssize_t,  # its rows
    starts=pointer[uint32_t],
    words=pointer[uint32_t],
    factors=p_uchar,
    sketches=pointer[uint32_t],
)
# What is known of how common each word is. Only the "auto" tokenizer asks.
Frequencies = cython.struct(
    counts=p_void,  # NULL: the model has none
    wide=bint,  # they take 8 bytes each, not 4
    ends=pointer[uint32_t],  # where each run of equal counts ends; NULL: a count for each word
    runs=Py_ssize_t,
    total=cython.double,
    ranked=bint,  # the commonest words come first
)
ModelView = cython.struct(
    pager=pointer[Pager],
    dim=Py_ssize_t,
    vocabulary=VocabularyView,
    words=TableView,
    raw=bint,
    ngrams=NgramsView,
    composes=bint,
    classifier=ClassifierView,
    index=IndexView,
    cells=CellsView,
    frequencies=Frequencies,
    subwords=SubwordsView,
    # Users' own words: first those that the model lacks, then those that replace one of its words.
    own_vocabulary=VocabularyView,
    own_words=TableView,
    size=Py_ssize_t,  # the model's words, and the own words that it lacks
    rowless=RowlessView,
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_classifier(model: pointer[ModelView]) -> bint:
    return model.classifier.loss != NO_LOSS


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def first_rowless(model: pointer[ModelView]) -> Py_ssize_t:
    """The entries of words without a row come after all others. Only entries.py finds them."""
    return model.vocabulary.size + model.own_vocabulary.size


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_rowless(model: pointer[ModelView], entry: Py_ssize_t) -> bint:
    return entry >= first_rowless(model)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find_entry(model: pointer[ModelView], word: Span, hashed: uint32_t, work: pointer[Work]) -> Py_ssize_t:
    """Where a word's row is: below vocabulary.size a stored row, from there on an own word; or < 0."""
    if model.own_vocabulary.size:
        own = find_word(address(model.own_vocabulary), word, hashed, work)
        if own >= 0:
            return model.vocabulary.size + own
    return find_word(address(model.vocabulary), word, hashed, work)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def guess_entry(model: pointer[ModelView], hashed: uint32_t) -> Py_ssize_t:
    if model.own_vocabulary.size and guess_word(address(model.own_vocabulary), hashed) != ABSENT:
        return UNSURE
    return guess_word(address(model.vocabulary), hashed)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def tagged_entry(model: pointer[ModelView], hashed: uint32_t) -> Py_ssize_t:
    """`first_tagged` for a model with fingerprints. It starts to fetch that word's record."""
    if model.own_vocabulary.size and first_tagged(address(model.own_vocabulary), hashed) != ABSENT:
        return UNSURE
    entry = first_tagged(address(model.vocabulary), hashed)
    if entry >= 0:
        tier = tier_of(address(model.words), entry)
        record = record_of(tier, entry)
        touch(tier, record)
        prefetch(fingerprint_at(tier, record))
    return entry


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def confirm_entry(
    model: pointer[ModelView], tagged: Py_ssize_t, word: Span, hashed: uint32_t, work: pointer[Work]
) -> Py_ssize_t:
    """As `find_entry`, for a caller that reads the row anyway: the spelling would cost two more pages."""
    if tagged == ABSENT:
        return ABSENT
    if tagged >= 0 and is_row_of(address(model.words), tagged, word):
        work.shortcuts |= BY_FINGERPRINT
        return tagged
    return find_entry(model, word, hashed, work)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_by_fingerprints(model: pointer[ModelView], group: pointer[Group], work: pointer[Work]) -> void:
    vocabulary = address(model.vocabulary)
    for i in range(group.size):
        prefetch(vocabulary.slots + home_slot(vocabulary, group.hashes[i]))
    for i in range(group.size):
        group.entries[i] = tagged_entry(model, group.hashes[i])
    for i in range(group.size):
        group.entries[i] = confirm_entry(model, group.entries[i], group.words[i], group.hashes[i], work)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_group(model: pointer[ModelView], group: pointer[Group], work: pointer[Work]) -> void:
    for i in range(group.size):
        group.hashes[i] = hash_word(group.words[i])
    find_hashed(model, group, work)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_hashed(model: pointer[ModelView], group: pointer[Group], work: pointer[Work]) -> void:
    """Find several words at once. Each loop starts the cache misses that the next would meet one by one."""
    vocabulary, table = address(model.vocabulary), address(model.words)
    if table.has_fingerprints:
        find_by_fingerprints(model, group, work)
        return
    if vocabulary.data_size:
        for i in range(group.size):
            group.entries[i] = likely_index(vocabulary, group.hashes[i])
        for i in range(group.size):
            prefetch(vocabulary.data + vocabulary.offsets[group.entries[i]])
    for i in range(group.size):
        group.entries[i] = find_entry(model, group.words[i], group.hashes[i], work)
    if not table.rows:
        return
    for i in range(group.size):
        # An absent word touches row 0, since a branch would be mispredicted.
        row = group.entries[i] if 0 <= group.entries[i] < table.rows else 0
        tier = tier_of(table, row)
        touch(tier, record_of(tier, row))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def entry_word(model: pointer[ModelView], entry: Py_ssize_t, work: pointer[Work]) -> Span:
    """The spelling of a word without a row lasts only until the next such word is read or sought."""
    if entry < model.vocabulary.size:
        return word_at(address(model.vocabulary), entry, work)
    if is_rowless(model, entry):
        return rowless_word(address(model.rowless), entry - first_rowless(model), work)
    return word_at(address(model.own_vocabulary), entry - model.vocabulary.size, work)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_entry(
    model: pointer[ModelView], entry: Py_ssize_t, weight: cython.float, out: p_float, work: pointer[Work]
) -> void:
    if entry < model.vocabulary.size:
        if model.subwords.weights != cython.NULL:
            weight *= model.subwords.weights[entry]
        add_row(address(model.words), entry, weight, out, work)
    else:
        add_row(address(model.own_words), entry - model.vocabulary.size, weight, out, work)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_finished(model: pointer[ModelView], entry: Py_ssize_t) -> bint:
    """Whether the entry's row is the word's whole vector, to which no n-grams are added."""
    return entry >= model.vocabulary.size or (entry >= 0 and not model.raw)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def write_vector(
    model: pointer[ModelView], entry: Py_ssize_t, word: Span, out: p_float, work: pointer[Work]
) -> void:
    """Sum in fastText's order and multiply by the inverse count, as it does, to get its very bits."""
    if 0 <= entry < model.vocabulary.size and model.subwords.weights == cython.NULL:
        write_row(address(model.words), entry, out, work)
    else:
        clear(out, model.dim)
        if is_rowless(model, entry):
            word, entry = entry_word(model, entry, work), ABSENT
        if entry >= 0:
            add_entry(model, entry, 1, out, work)
            settle(address(model.words), out, work)
    if model.composes and not is_finished(model, entry):
        count: Py_ssize_t = add_ngrams(address(model.ngrams), word, out, work)
        if entry >= 0:
            count += 1
        settle(address(model.ngrams.table), out, work)
        if count > 1:
            multiply(out, 1.0 / count, model.dim)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def write_entry(model: pointer[ModelView], entry: Py_ssize_t, out: p_float, work: pointer[Work]) -> void:
    # Only a raw row needs its word, and reading that would cost a finished one two more pages.
    word = entry_word(model, entry, work) if model.raw else Span(cython.NULL, 0)
    write_vector(model, entry, word, out, work)
