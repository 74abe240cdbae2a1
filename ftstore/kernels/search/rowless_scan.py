"""Nearest-neighbour search among the words that have no row.

Such a word's cosine is the sum of its n-grams' products with the query, over the length of their sum, which
the file bounds. Only a word that may be a neighbour is composed, so the bound never decides the answer.

An approximate search first sifts the words by their shortest n-grams alone. The *witnesses* are the best
words of a sample, and a word passes if those n-grams give it as much as they give some witness.
"""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, pointer, sizeof, void

from ftstore.kernels.base.arith import cosine_with_unit
from ftstore.kernels.base.heap import BELOW_EVERY_SCORE, Heap, Scored, offer_word, worst_kept
from ftstore.kernels.base.interrupts import spend
from ftstore.kernels.base.scratch import take, take_zeros
from ftstore.kernels.base.shortcuts import BY_BUCKET_PRODUCTS, BY_SHORT_NGRAMS
from ftstore.kernels.base.spans import Span, hash_word
from ftstore.kernels.search.bucket_products import BucketProducts, bucket_count, fill_bucket_products
from ftstore.kernels.search.ngram_sums import LONGEST_IN_LANES, Lanes, fill_line_sums
from ftstore.kernels.search.task import ROUNDING, Search, take_floats
from ftstore.kernels.search.word_lines import Line, Unread, append_to_line, has_room, read_line, word_in_line
from ftstore.kernels.table.buckets import NgramsView
from ftstore.kernels.table.rowless import RowlessView, codes_start, index_of_number, rows_before_index
from ftstore.kernels.table.words import ABSENT
from ftstore.kernels.vectors.compose import find_entry, write_vector
from ftstore.kernels.vectors.errands import scout_rowless

# Composing one word takes about as long as the products of so many rows, or the places of so many buckets.
ROWS_FOR_A_WORD = declare(cython.const[cython.int], 32)
BUCKETS_FOR_A_WORD = declare(cython.const[cython.int], 2048)
SHORT_NGRAM = declare(cython.const[cython.int], 3)  # characters; shorter ones say too little about a word
TOP_LENGTH_LEVEL = declare(cython.const[cython.int], 255)  # no level bounds its words from above
# The sample is runs of words, evenly spread.
RUN_WORDS = declare(cython.const[cython.int], 32)
MOST_SAMPLE_RUNS = declare(cython.const[cython.int], 64)
WORDS_FOR_A_RUN = declare(cython.const[cython.int], 512)
SAMPLED_FOR_A_WITNESS = declare(cython.const[cython.int], 4)  # with fewer, nearly every word would pass
WITNESSES_FOR_A_NEIGHBOUR = declare(cython.const[cython.int], 4)  # that the sample is likely to hold

RowlessScan = cython.struct(
    search=pointer[Search],
    query=p_float,
    heap=pointer[Heap],
    has_products=bint,
    products=BucketProducts,
    line=pointer[Line],
    lanes=pointer[Lanes],
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def least_length(rowless: pointer[RowlessView], number: Py_ssize_t) -> cython.float:
    return rowless.length_levels[rowless.lengths[number]]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def replacing_entry(search: pointer[Search], word: Span) -> Py_ssize_t:
    """A word that has been given a vector of its own cannot be judged by its n-grams."""
    if not search.model.own_vocabulary.size:
        return ABSENT
    return find_entry(search.model, word, hash_word(word), search.work)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def sifting_length(ngrams: pointer[NgramsView]) -> Py_ssize_t:
    return max(ngrams.minn, SHORT_NGRAM)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def sum_up_to(scan: pointer[RowlessScan], line: pointer[Line], longest: Py_ssize_t) -> void:
    search = scan.search
    fill_line_sums(
        address(search.model.ngrams), address(scan.products), line, scan.lanes, longest, search.work
    )


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def score_line(scan: pointer[RowlessScan], line: pointer[Line]) -> void:
    """Score those of a line's words that may be neighbours."""
    model, work, rowless = scan.search.model, scan.search.work, address(scan.search.model.rowless)
    if scan.has_products:
        sum_up_to(scan, line, model.ngrams.maxn)
    for at in range(line.count):
        word, number = word_in_line(line, at), line.numbers[at]
        own_entry = replacing_entry(scan.search, word)
        needed: cython.float = worst_kept(scan.heap) - ROUNDING
        has_bound: bint = scan.has_products and needed > 0 and own_entry < 0
        if has_bound and line.sums[at] < needed * least_length(rowless, number):
            continue
        write_vector(model, own_entry, word, work.vector, work)
        index = index_of_number(rowless, number, False, work)
        offer_word(scan.heap, cosine_with_unit(scan.query, work.vector, model.dim), index)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def find_pass_mark(
    scan: pointer[RowlessScan], words: Unread, runs: Py_ssize_t, witnesses: Py_ssize_t, mark: p_float
) -> cython.int:
    """The least part of its cosine that any witness has from its short n-grams."""
    search, line = scan.search, scan.line
    rowless, ngrams = address(search.model.rowless), address(search.model.ngrams)
    parts = take_floats(search.arena, runs * RUN_WORDS)
    best = Heap(cast(pointer[Scored], take(search.arena, witnesses + 1, sizeof(Scored))), 0, witnesses)
    sampled: Py_ssize_t = 0
    for r in range(runs):
        first = words.number + (words.last - words.number) // runs * r
        run = Unread(first, first + RUN_WORDS, codes_start(rowless, first))
        read_line(rowless, address(run), line, search.work)
        sum_up_to(scan, line, sifting_length(ngrams))
        for at in range(line.count):
            parts[sampled + at] = line.sums[at]
        sum_up_to(scan, line, ngrams.maxn)
        for at in range(line.count):
            # By its least length, a word with a loose bound would be every query's witness.
            level: Py_ssize_t = rowless.lengths[first + at]
            if level < TOP_LENGTH_LEVEL:
                most_length: cython.float = rowless.length_levels[level + 1]
                parts[sampled + at] /= most_length
                offer_word(address(best), line.sums[at] / most_length, sampled + at)
        sampled += line.count
    mark[0] = 1 if best.size == witnesses else BELOW_EVERY_SCORE
    for i in range(best.size):
        mark[0] = min(mark[0], parts[best.entries[i].index])
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def score_sifted(scan: pointer[RowlessScan], unread: Unread, mark: cython.float) -> cython.int:
    search, line, rowless = scan.search, scan.line, address(scan.search.model.rowless)
    passed = cast(pointer[Line], take_zeros(search.arena, 1, sizeof(Line)))
    while unread.number < unread.last:
        read_line(rowless, address(unread), line, search.work)
        sum_up_to(scan, line, sifting_length(address(search.model.ngrams)))
        for at in range(line.count):
            word, number = word_in_line(line, at), line.numbers[at]
            if line.sums[at] < mark * least_length(rowless, number) and replacing_entry(search, word) < 0:
                continue
            if not has_room(passed, word):
                score_line(scan, passed)
                passed.count = 0
            append_to_line(passed, word, number)
        spend(search.watch, line.count)
    score_line(scan, passed)
    search.work.shortcuts |= BY_SHORT_NGRAMS
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def scan_rowless(scan: pointer[RowlessScan], unread: Unread, witnesses: Py_ssize_t) -> cython.int:
    search, ngrams = scan.search, address(scan.search.model.ngrams)
    words: Py_ssize_t = unread.last - unread.number
    runs: Py_ssize_t = min(words // WORDS_FOR_A_RUN, MOST_SAMPLE_RUNS)
    sampled: Py_ssize_t = runs * RUN_WORDS
    can_sift: bint = sifting_length(ngrams) < ngrams.maxn <= LONGEST_IN_LANES and not ngrams.floret.hashes
    if witnesses and scan.has_products and can_sift:
        # The witnesses must reach well below the last neighbour, however many neighbours are wanted.
        witnesses += WITNESSES_FOR_A_NEIGHBOUR * scan.heap.limit * sampled // words
        if SAMPLED_FOR_A_WITNESS * witnesses <= sampled:
            mark = declare(cython.float)
            find_pass_mark(scan, unread, runs, witnesses, address(mark))
            return score_sifted(scan, unread, mark)
    while unread.number < unread.last:
        read_line(address(search.model.rowless), address(unread), scan.line, search.work)
        score_line(scan, scan.line)
        spend(search.watch, scan.line.count)
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def find_nearest_rowless(
    search: pointer[Search],
    query: p_float,
    heap: pointer[Heap],
    start: Py_ssize_t,
    stop: Py_ssize_t,
    witnesses: Py_ssize_t,
) -> cython.int:
    """Fold into `heap` those of the words [start, stop) that have no row. Without witnesses it is exact."""
    model, work, scan = search.model, search.work, declare(RowlessScan)
    rowless, ngrams = address(model.rowless), address(model.ngrams)
    start, stop = min(start, rowless.words), min(stop, rowless.words)
    first = start - rows_before_index(rowless, start, work)
    last = stop - rows_before_index(rowless, stop, work)
    if first >= last:
        return 0
    repaid_by = ngrams.table.rows // ROWS_FOR_A_WORD + bucket_count(ngrams) // BUCKETS_FOR_A_WORD
    scan.search, scan.query, scan.heap, scan.has_products = search, query, heap, last - first > repaid_by
    if scan.has_products:
        scout_rowless(model, work)
        fill_bucket_products(search, query, address(scan.products))
        work.shortcuts |= BY_BUCKET_PRODUCTS
    scan.line = cast(pointer[Line], take_zeros(search.arena, 1, sizeof(Line)))
    scan.lanes = cast(pointer[Lanes], take(search.arena, 1, sizeof(Lanes)))
    return scan_rowless(address(scan), Unread(first, last, codes_start(rowless, first)), witnesses)
