"""The sum of each token's rows, in a classifier that has character n-grams.

A token's sum is made the same way wherever the token stands, so a remembered one changes no bit.
"""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_double, p_float, pointer, void
from cython.cimports.ftstore.kernels.base.hints import prefetch
from cython.cimports.libc.stdint import uint32_t, uint64_t
from cython.cimports.libc.string import memset

from ftstore.kernels.base.arith import clear, lowest_bit, set_bits
from ftstore.kernels.base.interrupts import Watch, spend
from ftstore.kernels.base.shortcuts import BY_TOKEN_MEMO
from ftstore.kernels.base.spans import Span, has_label_prefix, same_word
from ftstore.kernels.classify.memo import Memo, fetch_token, keep_token, key_place, recall_token
from ftstore.kernels.table.buckets import count_ngrams, hash_ngrams, to_buckets
from ftstore.kernels.table.presence import find_runs
from ftstore.kernels.table.row_lists import add_rows, fetch_starts
from ftstore.kernels.table.rows import Work
from ftstore.kernels.table.words import ABSENT, UNSURE, Group, find_word, home_slot, word_at
from ftstore.kernels.vectors.compose import (
    ModelView,
    add_entry,
    find_by_fingerprints,
    find_entry,
    guess_entry,
    is_finished,
)
from ftstore.kernels.vectors.sums import LONG_WORD

LABEL = declare(cython.const[cython.int], -3)  # in place of an entry or a count
# For each token of a group, its sum and the number of rows in it, or LABEL.
# `missed` are the tokens that were not remembered, and `origins` their places in the group.
TokenSums = cython.struct(sums=p_float[32], counts=Py_ssize_t[32], missed=Group, origins=Py_ssize_t[32])
# Runs of at most 320 n-grams, each with the sum and the count that it goes into.
Runs = cython.struct(
    size=Py_ssize_t,
    ends=Py_ssize_t[65],
    sums=p_float[64],
    counts=cython.p_Py_ssize_t[64],
    hashes=uint32_t[832],
    rows=Py_ssize_t[832],
)
MOST_RUNS = declare(cython.const[cython.int], 64)
RUNS_FULL = declare(
    cython.const[cython.int], 512
)  # n-grams, after which there may be no room for another run
WIDEST_KEPT_FINISHED = declare(cython.const[cython.int], 64)  # values


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_label(
    model: pointer[ModelView], memo: pointer[Memo], token: Span, hashed: uint32_t, work: pointer[Work]
) -> bint:
    if has_label_prefix(token):
        return True
    return memo.odd_labels and find_word(address(model.classifier.labels), token, hashed, work) >= 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_tokens(
    model: pointer[ModelView], memo: pointer[Memo], group: pointer[Group], work: pointer[Work]
) -> void:
    """Give each token its entry, ABSENT or LABEL. Each loop starts the cache misses of the next."""
    vocabulary = address(model.vocabulary)
    if model.words.has_fingerprints:
        find_by_fingerprints(model, group, work)
        for i in range(group.size):
            if group.entries[i] < 0:
                found_label = is_label(model, memo, group.words[i], group.hashes[i], work)
                group.entries[i] = LABEL if found_label else ABSENT
        return
    for i in range(group.size):
        prefetch(vocabulary.slots + home_slot(vocabulary, group.hashes[i]))
    for i in range(group.size):
        group.entries[i] = guess_entry(model, group.hashes[i])
        prefetch(vocabulary.offsets + max(group.entries[i], 0))
    for i in range(group.size):
        prefetch(vocabulary.data + vocabulary.offsets[max(group.entries[i], 0)])
    rows = declare(Py_ssize_t[32])
    for i in range(group.size):
        rows[i] = max(group.entries[i], 0)
    if model.words.rows:
        fetch_starts(address(model.words), rows, group.size)
    for i in range(group.size):
        token, hashed, entry = group.words[i], group.hashes[i], group.entries[i]
        if entry == UNSURE or (entry >= 0 and not same_word(word_at(vocabulary, entry, work), token)):
            entry = max(find_entry(model, token, hashed, work), ABSENT)
        if entry < 0 and is_label(model, memo, token, hashed, work):
            entry = LABEL
        group.entries[i] = entry


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def move_sum(summed: p_float, total: p_double, width: Py_ssize_t) -> void:
    """A long sum in float32 would lose digits."""
    for i in range(width):
        total[i] += summed[i]
        summed[i] = 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_runs(
    model: pointer[ModelView], memo: pointer[Memo], runs: pointer[Runs], work: pointer[Work]
) -> void:
    ngrams = address(model.ngrams)
    to_buckets(ngrams, runs.hashes, runs.ends[runs.size])
    if ngrams.count_missing:
        for run in range(runs.size):
            runs.counts[run][0] += runs.ends[run + 1] - runs.ends[run]
    find_runs(ngrams, memo.presence, runs.hashes, runs.ends, runs.size, runs.rows, work)
    for run in range(runs.size):
        work.coefficients = runs.sums[run] + model.dim
        start = runs.ends[run]
        size, listed = runs.ends[run + 1] - start, runs.ends[runs.size] - start
        add_rows(address(ngrams.table), runs.rows + start, size, listed, runs.sums[run], work)
        if not ngrams.count_missing:
            runs.counts[run][0] += size
    runs.size = 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def list_ngrams(
    model: pointer[ModelView],
    memo: pointer[Memo],
    token: Span,
    summed: p_float,
    count: pointer[Py_ssize_t],
    runs: pointer[Runs],
    work: pointer[Work],
    watch: pointer[Watch],
) -> cython.int:
    """Put the token's n-grams in line for `summed` and `count`."""
    is_long: bint = token.size > LONG_WORD
    total = memo.totals + memo.step
    start: Py_ssize_t = 0
    if is_long:
        memset(total, 0, memo.width * cython.sizeof(cython.double))
    while start >= 0:
        size: Py_ssize_t = 0
        end = runs.ends[runs.size]
        start = hash_ngrams(address(model.ngrams), token, start, address(runs.hashes[end]), address(size))
        runs.sums[runs.size] = summed
        runs.counts[runs.size] = count
        runs.size += 1
        runs.ends[runs.size] = end + size
        if runs.size == MOST_RUNS or end + size > RUNS_FULL or is_long:
            add_runs(model, memo, runs, work)
        if is_long:
            move_sum(summed, total, memo.width)
            spend(watch, size)
    if is_long:
        for i in range(memo.width):
            summed[i] = total[i]
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def recall_tokens(memo: pointer[Memo], group: pointer[Group], tokens: pointer[TokenSums]) -> void:
    """Give the remembered tokens their sums, and list the others as missed."""
    missed = address(tokens.missed)
    for i in range(group.size):
        fetch_token(memo, group.hashes[i])
    # Sets of bits, because a branch on each token would often be mispredicted.
    likely: uint64_t = 0
    for i in range(group.size):
        likely |= cast(uint64_t, memo.keys[key_place(memo, group.hashes[i])].hashed == group.hashes[i]) << i
    others: uint64_t = (cast(uint64_t, 1) << group.size) - 1 - likely
    while likely:
        i = lowest_bit(likely)
        likely &= likely - 1
        place = key_place(memo, group.hashes[i])
        tokens.sums[i], tokens.counts[i] = memo.kept + place * memo.step, memo.keys[place].count
        if not recall_token(memo.keys + place, group.words[i]):
            others |= cast(uint64_t, 1) << i
    missed.size = set_bits(others)
    for j in range(missed.size):
        i = tokens.origins[j] = lowest_bit(others)
        others &= others - 1
        missed.words[j], missed.hashes[j] = group.words[i], group.hashes[i]


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def sum_tokens(
    model: pointer[ModelView],
    memo: pointer[Memo],
    group: pointer[Group],
    tokens: pointer[TokenSums],
    work: pointer[Work],
    watch: pointer[Watch],
) -> cython.int:
    missed, runs = address(tokens.missed), declare(Runs)
    recall_tokens(memo, group, tokens)
    if missed.size < group.size:
        work.shortcuts |= BY_TOKEN_MEMO
    find_tokens(model, memo, missed, work)
    runs.size = runs.ends[0] = 0
    for i in range(missed.size):
        token, entry = missed.words[i], missed.entries[i]
        summed, count = memo.fresh + i * memo.step, address(tokens.counts[tokens.origins[i]])
        if entry == LABEL:
            count[0] = LABEL
            continue
        tokens.sums[tokens.origins[i]] = summed
        clear(summed, memo.width)
        work.coefficients = summed + model.dim
        if is_finished(model, entry):
            # A finished row is the mean of the word's rows, so it stands for that many.
            count[0] = 1 + count_ngrams(address(model.ngrams), token, work)
            add_entry(model, entry, count[0], summed, work)
            continue
        count[0] = 0
        if entry >= 0:
            count[0] = 1
            add_entry(model, entry, 1, summed, work)
        list_ngrams(model, memo, token, summed, count, address(runs), work, watch)
    add_runs(model, memo, address(runs), work)
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def keep_tokens(
    model: pointer[ModelView], memo: pointer[Memo], tokens: pointer[TokenSums], work: pointer[Work]
) -> void:
    """Comes once the group's sums have been used, since it may overwrite those that were recalled."""
    missed = address(tokens.missed)
    if work.damaged:
        return
    for i in range(missed.size):
        count = tokens.counts[tokens.origins[i]]
        # There are few places for long rows, and a finished one is as quick to read from the file.
        stored: bint = is_finished(model, missed.entries[i]) and model.ngrams.count_missing
        if count != LABEL and not (stored and memo.width > WIDEST_KEPT_FINISHED):
            keep_token(memo, missed.words[i], missed.hashes[i], memo.fresh + i * memo.step, count)
