"""fastText's supervised sentence rule: the mean of the rows of a text's tokens and of their runs."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, pointer, void
from cython.cimports.libc.math import sqrt
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.libc.string import memset

from ftstore.kernels.base.arith import clear, copy_floats
from ftstore.kernels.base.interrupts import TOKEN_EFFORT, Watch, spend
from ftstore.kernels.base.spans import end_of_sentence, hash_word, is_end_of_sentence
from ftstore.kernels.classify.memo import Memo
from ftstore.kernels.classify.token_sums import (
    LABEL,
    TokenSums,
    find_tokens,
    keep_tokens,
    move_sum,
    sum_tokens,
)
from ftstore.kernels.table.buckets import QUEUE_FULL, Chain, Queue, enqueue_word_ngrams
from ftstore.kernels.table.presence import find_runs
from ftstore.kernels.table.row_lists import add_rows
from ftstore.kernels.table.rows import Work, settle
from ftstore.kernels.table.words import GROUP_WORDS, Group
from ftstore.kernels.text.reading import Reading, look_ahead, next_group, start_reading
from ftstore.kernels.text.splitting import Blanks, split_and_hash
from ftstore.kernels.text.tokens import WHITESPACE, Text
from ftstore.kernels.vectors.compose import ModelView, add_entry

# A text's sum in the making. Rows wait in lists while they are fetched, and are added at points that
# depend on the tokens alone, not on how those came in groups.
Hidden = cython.struct(
    tokens=Py_ssize_t,
    count=Py_ssize_t,
    chain=Chain,
    queue=Queue,
    word_count=Py_ssize_t,
    words=Py_ssize_t[64],
    run_count=Py_ssize_t,
    runs=Py_ssize_t[320],  # rows of word n-grams
)
ROUND_TOKENS = declare(cython.const[cython.int], 64)  # after which the sum is moved into doubles


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def next_line_part(
    model: pointer[ModelView],
    reading: pointer[Reading],
    blanks: pointer[Blanks],
    group: pointer[Group],
    work: pointer[Work],
) -> cython.int:
    """Take the next tokens, up to and with the first "</s>", which is added if the text has none.

    Returns how many came from the text.
    """
    cursor, before = address(reading.cursor), reading.cursor.at
    if cursor.rule == WHITESPACE and cursor.text.split:
        look_ahead(model, reading, work)
        split_and_hash(cursor, blanks, group)
        reading.outlook.served -= group.size
        spend(address(reading.watch), cursor.at - before + TOKEN_EFFORT * group.size)
    else:
        next_group(model, reading, group, work)
    size = group.size
    for i in range(size):
        if group.hashes[i] == hash_word(end_of_sentence()) and is_end_of_sentence(group.words[i]):
            group.size = i + 1
            return i + 1
    # Only splitting at white space fills every group but the last.
    has_ended: bint = size == 0 or (cursor.rule == WHITESPACE and size < GROUP_WORDS)
    if has_ended:
        group.words[size] = end_of_sentence()
        group.hashes[size] = hash_word(end_of_sentence())
        group.size += 1
    return size


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def advance_word_ngrams(
    model: pointer[ModelView], memo: pointer[Memo], hidden: pointer[Hidden], work: pointer[Work]
) -> void:
    """Add the rows of word n-grams that were listed last time, and list those that are queued."""
    ngrams, queued = address(model.ngrams), hidden.queue.size
    if hidden.run_count:
        add_rows(address(ngrams.table), hidden.runs, hidden.run_count, hidden.run_count, memo.summed, work)
    hidden.queue.size = 0
    ends = declare(Py_ssize_t[2])
    ends[0], ends[1] = 0, queued
    find_runs(ngrams, memo.presence, hidden.queue.buckets, ends, 1, hidden.runs, work)
    hidden.run_count = ends[1]
    hidden.count += queued if ngrams.count_missing else hidden.run_count


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def end_round(
    model: pointer[ModelView], memo: pointer[Memo], hidden: pointer[Hidden], work: pointer[Work]
) -> void:
    if hidden.word_count:
        add_rows(address(model.words), hidden.words, hidden.word_count, hidden.word_count, memo.summed, work)
    hidden.count += hidden.word_count
    hidden.word_count = 0
    move_sum(memo.summed, memo.totals, memo.width)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_sums(memo: pointer[Memo], sums: pointer[p_float], size: Py_ssize_t) -> void:
    """One after another, so that the result is the same however they are divided among calls."""
    lanes = declare(cython.float[16])
    for block in range(memo.step >> 4):
        copy_floats(lanes, memo.summed + 16 * block, 16)
        for i in range(size):
            for j in range(16):
                lanes[j] += sums[i][16 * block + j]
        copy_floats(memo.summed + 16 * block, lanes, 16)
    for block in range((memo.step & 15) >> 2):
        copy_floats(lanes, memo.summed + 4 * block, 4)
        for i in range(size):
            for j in range(4):
                lanes[j] += sums[i][4 * block + j]
        copy_floats(memo.summed + 4 * block, lanes, 4)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def count_token(model: pointer[ModelView], hidden: pointer[Hidden], hashed: uint32_t) -> bint:
    """Queue the word n-grams that a token ends. Returns whether it is time to `add_waiting`."""
    if hidden.chain.longest > 0:
        enqueue_word_ngrams(address(model.ngrams), address(hidden.chain), hashed, address(hidden.queue))
    hidden.tokens += 1
    return hidden.queue.size >= QUEUE_FULL or hidden.tokens & (ROUND_TOKENS - 1) == 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_waiting(
    model: pointer[ModelView], memo: pointer[Memo], hidden: pointer[Hidden], work: pointer[Work]
) -> void:
    advance_word_ngrams(model, memo, hidden, work)
    if hidden.tokens & (ROUND_TOKENS - 1) == 0:
        end_round(model, memo, hidden, work)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def add_token_sums(
    model: pointer[ModelView],
    memo: pointer[Memo],
    group: pointer[Group],
    hidden: pointer[Hidden],
    work: pointer[Work],
    watch: pointer[Watch],
) -> cython.int:
    """For a model with character n-grams."""
    tokens, sums = declare(TokenSums), declare(p_float[32])
    sum_tokens(model, memo, group, address(tokens), work, watch)
    work.coefficients = memo.summed + model.dim
    waiting: Py_ssize_t = 0
    for i in range(group.size):
        if tokens.counts[i] == LABEL:
            continue
        sums[waiting] = tokens.sums[i]
        waiting += 1
        hidden.count += tokens.counts[i]
        if count_token(model, hidden, group.hashes[i]):
            add_sums(memo, sums, waiting)
            waiting = 0
            add_waiting(model, memo, hidden, work)
    add_sums(memo, sums, waiting)
    keep_tokens(model, memo, address(tokens), work)
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_word_rows(
    model: pointer[ModelView],
    memo: pointer[Memo],
    group: pointer[Group],
    hidden: pointer[Hidden],
    work: pointer[Work],
) -> void:
    """For a model without character n-grams, where a token has one row at most."""
    find_tokens(model, memo, group, work)
    work.coefficients = memo.summed + model.dim
    for i in range(group.size):
        entry = group.entries[i]
        if entry == LABEL:
            continue
        if entry >= model.vocabulary.size:
            add_entry(model, entry, 1, memo.summed, work)
            hidden.count += 1
        elif entry >= 0:
            hidden.words[hidden.word_count] = entry
            hidden.word_count += 1
        if count_token(model, hidden, group.hashes[i]):
            add_waiting(model, memo, hidden, work)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def start_hidden(model: pointer[ModelView], memo: pointer[Memo], hidden: pointer[Hidden]) -> void:
    clear(memo.summed, memo.step)
    memset(memo.totals, 0, memo.width * cython.sizeof(cython.double))
    hidden.tokens = hidden.count = 0
    hidden.word_count = hidden.run_count = 0
    hidden.queue.size = hidden.chain.size = 0
    hidden.chain.longest = model.classifier.word_ngrams - 1 if model.ngrams.buckets else 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def finish_hidden(
    model: pointer[ModelView], memo: pointer[Memo], hidden: pointer[Hidden], out: p_float, work: pointer[Work]
) -> void:
    while hidden.queue.size or hidden.run_count:
        advance_word_ngrams(model, memo, hidden, work)
    end_round(model, memo, hidden, work)
    divisor: cython.double = max(hidden.count, 1)
    share = 1.0 / (sqrt(divisor) if model.classifier.root_divisor else divisor)
    for i in range(memo.width):
        memo.summed[i] = memo.totals[i] * share
    settle(address(model.words), memo.summed, work)
    settle(address(model.ngrams.table), memo.summed, work)
    settle(address(model.own_words), memo.summed, work)
    copy_floats(out, memo.summed, model.dim)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def write_hidden(
    model: pointer[ModelView], text: Text, reading: pointer[Reading], out: p_float, work: pointer[Work]
) -> cython.int:
    """The mean of all of a text's rows. False if the text has no token or no row."""
    if text.missing:
        clear(out, model.dim)
        return False
    memo = cast(pointer[Memo], reading.memo)
    coefficients = work.coefficients  # each sum has its own meanwhile, after its dimensions
    hidden, group = declare(Hidden), declare(Group)
    start_hidden(model, memo, address(hidden))
    start_reading(model, reading, text)
    blanks = Blanks(end=0, bits=0)
    given: Py_ssize_t = 0
    ended: bint = False
    while not ended:
        given += next_line_part(model, reading, address(blanks), address(group), work)
        ended = is_end_of_sentence(group.words[group.size - 1])
        if model.composes:
            add_token_sums(model, memo, address(group), address(hidden), work, address(reading.watch))
        else:
            add_word_rows(model, memo, address(group), address(hidden), work)
    finish_hidden(model, memo, address(hidden), out, work)
    work.coefficients = coefficients
    return hidden.count > 0 and given > 0
