"""Nearest-neighbour search among the words that have no row.

Such a word's cosine is the sum of its n-grams' products with the query, over the length of their sum, which
the file bounds. Only a word that may be a neighbour is composed, so the bound never decides the answer.
"""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, pointer, sizeof, void

from ftstore.kernels.base.arith import cosine_with_unit
from ftstore.kernels.base.heap import Heap, offer_word, worst_kept
from ftstore.kernels.base.interrupts import spend
from ftstore.kernels.base.scratch import take, take_zeros
from ftstore.kernels.base.shortcuts import BY_BUCKET_PRODUCTS
from ftstore.kernels.base.spans import hash_word
from ftstore.kernels.search.bucket_products import BucketProducts, bucket_count, fill_bucket_products
from ftstore.kernels.search.ngram_sums import (
    Lanes,
    Line,
    append_to_line,
    fill_line_sums,
    has_room,
    word_in_line,
)
from ftstore.kernels.search.task import ROUNDING, Search
from ftstore.kernels.table.rowless import codes_start, index_of_number, read_spelling, rows_before_index
from ftstore.kernels.table.words import ABSENT
from ftstore.kernels.vectors.compose import find_entry, write_vector
from ftstore.kernels.vectors.errands import scout_rowless

# Composing one word takes about as long as the products of so many rows, or the places of so many buckets.
ROWS_FOR_A_WORD = declare(cython.const[cython.int], 32)
BUCKETS_FOR_A_WORD = declare(cython.const[cython.int], 2048)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def score_line(
    search: pointer[Search],
    query: p_float,
    heap: pointer[Heap],
    line: pointer[Line],
    first: Py_ssize_t,
    has_sums: bint,
) -> void:
    """Score those that may be neighbours of the words in a line, which are numbered from `first` on."""
    model, work, rowless = search.model, search.work, address(search.model.rowless)
    for at in range(line.count):
        word = word_in_line(line, at)
        own_entry: Py_ssize_t = ABSENT
        if model.own_vocabulary.size:
            own_entry = find_entry(model, word, hash_word(word), work)
        needed: cython.float = worst_kept(heap) - ROUNDING
        least_length: cython.float = rowless.length_levels[rowless.lengths[first + at]]
        if has_sums and needed > 0 and own_entry < 0 and line.sums[at] < needed * least_length:
            continue
        write_vector(model, own_entry, word, work.vector, work)
        index = index_of_number(rowless, first + at, False, work)
        offer_word(heap, cosine_with_unit(query, work.vector, model.dim), index)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def find_nearest_rowless(
    search: pointer[Search], query: p_float, heap: pointer[Heap], start: Py_ssize_t, stop: Py_ssize_t
) -> cython.int:
    """Fold into `heap` those of the words [start, stop) that have no row in the file."""
    model, work, products = search.model, search.work, declare(BucketProducts)
    rowless, ngrams = address(model.rowless), address(model.ngrams)
    start, stop = min(start, rowless.words), min(stop, rowless.words)
    first = start - rows_before_index(rowless, start, work)
    last = stop - rows_before_index(rowless, stop, work)
    if first >= last:
        return 0
    repaid_by = ngrams.table.rows // ROWS_FOR_A_WORD + bucket_count(ngrams) // BUCKETS_FOR_A_WORD
    has_products: bint = last - first > repaid_by
    if has_products:
        scout_rowless(model, work)
        fill_bucket_products(search, query, address(products))
        work.shortcuts |= BY_BUCKET_PRODUCTS
    line = cast(pointer[Line], take_zeros(search.arena, 1, sizeof(Line)))
    lanes = cast(pointer[Lanes], take(search.arena, 1, sizeof(Lanes)))
    at: Py_ssize_t = codes_start(rowless, first)
    while first < last:
        line.count = 0
        while first + line.count < last and has_room(line):
            append_to_line(line, read_spelling(rowless, address(at), work))
        if has_products:
            fill_line_sums(ngrams, address(products), line, lanes, work)
        score_line(search, query, heap, line, first, has_products)
        spend(search.watch, line.count)
        first += line.count
    return 0
