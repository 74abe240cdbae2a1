"""From a word to its n-grams' buckets, and from buckets to rows."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, p_uchar, pointer, uchar, void
from cython.cimports.ftstore.kernels.base.hints import prefetch
from cython.cimports.libc.stdint import int32_t, uint32_t, uint64_t
from cython.cimports.libc.string import memchr

from ftstore.kernels.base.lanes import find_byte
from ftstore.kernels.base.shortcuts import BY_WORD_LENGTH
from ftstore.kernels.base.spans import HASH_START, Span, hash_step, is_continuation, is_end_of_sentence
from ftstore.kernels.table.floret import FloretView, hash_floret
from ftstore.kernels.table.rows import (
    FETCHED_BYTES,
    TOUCHED_BYTES,
    TableView,
    TierView,
    Work,
    add_record,
    fetch_bytes,
    record_of,
    tier_of,
    touch,
)

NgramsView = cython.struct(
    minn=cython.int,
    maxn=cython.int,
    buckets=uint32_t,  # 0: the model has no hashed rows
    inverse=uint64_t,  # 2**32 // buckets
    fold=uint32_t,
    count_missing=bint,
    floret=FloretView,
    table=TableView,
    starts=pointer[uint32_t],  # NULL: bucket b is row b
    lows=p_uchar,
)
# Buckets wait here so that their rows can be fetched together. One step adds at most MAX_NGRAM.
Queue = cython.struct(size=Py_ssize_t, buckets=uint32_t[320])
# The last tokens of a text: hashes[n] is that of the last n + 1.
Chain = cython.struct(size=cython.int, longest=cython.int, hashes=uint64_t[256])
WORD_NGRAM_FACTOR = declare(cython.const[cython.int], 116049371)  # fastText's
SHORT_BLOCK = declare(cython.const[cython.int], 32)  # as many bytes as `find_byte` reads
BLOCK_BUCKETS = declare(cython.const[cython.int], 256)  # they differ in their low byte alone
QUEUE_FULL = declare(cython.const[cython.int], 64)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def enqueue(ngrams: pointer[NgramsView], queue: pointer[Queue], bucket: uint32_t) -> void:
    queue.buckets[queue.size] = bucket % ngrams.fold if ngrams.fold else bucket
    queue.size += 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def enqueue_word_ngrams(
    ngrams: pointer[NgramsView],
    chain: pointer[Chain],
    hashed: uint32_t,
    queue: pointer[Queue],
) -> void:
    # fastText keeps token hashes as signed 32-bit values, and widens them with their sign.
    widened = cast(uint64_t, cast(int32_t, hashed))
    for n in range(chain.size, 0, -1):
        chain.hashes[n] = chain.hashes[n - 1] * WORD_NGRAM_FACTOR + widened
        enqueue(ngrams, queue, chain.hashes[n] % ngrams.buckets)
    chain.hashes[0] = widened
    chain.size = min(chain.size + 1, chain.longest)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def hash_rest(state: uint32_t, word: Span, at: cython.p_Py_ssize_t) -> uint32_t:
    """A character runs to the next byte that is not 10xxxxxx, in invalid UTF-8 too."""
    while at[0] < word.size and is_continuation(word.data[at[0]]):
        state = hash_step(state, word.data[at[0]])
        at[0] += 1
    return state


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def hash_ngrams(
    ngrams: pointer[NgramsView],
    word: Span,
    start: Py_ssize_t,
    hashes: pointer[uint32_t],
    filled: pointer[Py_ssize_t],
) -> Py_ssize_t:
    """Append the hashes of the n-grams of "<word>" from byte `start` on, until `filled` reaches QUEUE_FULL.

    Returns where to resume, or -1 when done.
    """
    minn, maxn = ngrams.minn, ngrams.maxn
    if ngrams.floret.hashes:
        return hash_floret(address(ngrams.floret), minn, maxn, word, start, hashes, filled, QUEUE_FULL)
    if maxn == 0 or is_end_of_sentence(word):
        return -1
    size: Py_ssize_t = filled[0]
    while start <= word.size and size < QUEUE_FULL:
        at: Py_ssize_t = start
        state: uint32_t = hash_step(HASH_START, word.data[at - 1] if at else ord("<"))
        state = hash_rest(state, word, address(at))
        if minn <= 1 and start > 0:  # a lone bracket is no n-gram
            hashes[size] = state
            size += 1
        start = at + 1
        # Each hash is written, and one that is too short is then overwritten: that needs no branch.
        for length in range(2, maxn + 1):
            if at == word.size:
                hashes[size] = hash_step(state, ord(">"))
                size += length >= minn
                break
            at += 1
            state = hashes[size] = hash_rest(hash_step(state, word.data[at - 1]), word, address(at))
            size += length >= minn
    filled[0] = size
    return start if start <= word.size else -1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def to_buckets(ngrams: pointer[NgramsView], hashes: pointer[uint32_t], size: Py_ssize_t) -> void:
    buckets, fold = ngrams.buckets, ngrams.fold
    inverse: uint32_t = ngrams.inverse - (ngrams.inverse >> 32)  # 2**32 - 1 does for a single bucket
    for i in range(size):
        # The hash % buckets, without a division: the quotient is short by one at most.
        rest: uint32_t = hashes[i] - cast(uint32_t, cast(uint64_t, hashes[i]) * inverse >> 32) * buckets
        hashes[i] = min(rest, rest - buckets)
    if fold:
        for i in range(size):
            hashes[i] %= fold


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def enqueue_ngrams(
    ngrams: pointer[NgramsView], word: Span, start: Py_ssize_t, queue: pointer[Queue]
) -> Py_ssize_t:
    """As `hash_ngrams`, but queues their buckets."""
    first = queue.size
    start = hash_ngrams(ngrams, word, start, queue.buckets, address(queue.size))
    to_buckets(ngrams, address(queue.buckets[first]), queue.size - first)
    return start


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def block_of(ngrams: pointer[NgramsView], tiers: cython.int, bucket: uint32_t, work: pointer[Work]) -> Span:
    """The low bytes of those buckets in this one's block that have a row."""
    here = ngrams.starts + cast(Py_ssize_t, bucket >> 8) * tiers
    begin: Py_ssize_t = 0
    end: Py_ssize_t = 0
    for t in range(tiers):
        begin += here[t]
        end += here[tiers + t]
    if begin > end or end > ngrams.table.rows:
        work.damaged = True
        begin = end = 0
    return Span(ngrams.lows + begin, end - begin)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def place_in(ngrams: pointer[NgramsView], block: Span, low: uchar) -> Py_ssize_t:
    """Where the block has this byte, or -1."""
    if block.size > SHORT_BLOCK or block.data + SHORT_BLOCK > ngrams.lows + ngrams.table.rows:
        hit = cast(p_uchar, memchr(block.data, low, block.size))
        return -1 if hit == cython.NULL else hit - block.data
    # Most blocks are short, and a fixed window needs no branch on whether it has the byte.
    first = find_byte(block.data, low)
    missed = -cast(Py_ssize_t, first >= block.size)  # all ones, or 0
    return first | missed


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def row_in(
    ngrams: pointer[NgramsView],
    tiers: cython.int,
    block: Span,
    bucket: uint32_t,
    work: pointer[Work],
) -> Py_ssize_t:
    here = ngrams.starts + cast(Py_ssize_t, bucket >> 8) * tiers
    place = place_in(ngrams, block, bucket & 255)
    row: Py_ssize_t = -1
    for t in range(tiers):
        passed = place >> 63  # all ones once the tier that holds the place is behind
        row = row & passed | (ngrams.table.tiers[t].first + here[t] + place) & ~passed
        place += cast(Py_ssize_t, here[t]) - here[tiers + t]
    if row >= ngrams.table.rows:
        work.damaged = True
        return -1
    return row


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find_bucket(ngrams: pointer[NgramsView], bucket: uint32_t, work: pointer[Work]) -> Py_ssize_t:
    """The bucket's row, or -1 if it has none."""
    if ngrams.starts == cython.NULL:
        return bucket
    tiers = ngrams.table.tier_count
    return row_in(ngrams, tiers, block_of(ngrams, tiers, bucket, work), bucket, work)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find_queued(
    ngrams: pointer[NgramsView],
    tiers: cython.int,
    buckets: pointer[uint32_t],
    size: Py_ssize_t,
    rows: cython.p_Py_ssize_t,
    work: pointer[Work],
) -> Py_ssize_t:
    """List the rows of the buckets that have one. Each loop starts the next one's cache misses."""
    blocks = declare(Span[320])
    found: Py_ssize_t = 0
    for i in range(size):
        prefetch(ngrams.starts + cast(Py_ssize_t, buckets[i] >> 8) * tiers + tiers)
    for i in range(size):
        blocks[i] = block_of(ngrams, tiers, buckets[i], work)
        prefetch(blocks[i].data)
        prefetch(blocks[i].data + SHORT_BLOCK - 1)
    for i in range(size):
        rows[i] = row_in(ngrams, tiers, blocks[i], buckets[i], work)
    for i in range(size):  # apart and with no branch, so that no search waits for the one before it
        row = rows[found] = rows[i]
        found += row >= 0
    return found


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def list_rows(
    ngrams: pointer[NgramsView],
    buckets: pointer[uint32_t],
    size: Py_ssize_t,
    rows: cython.p_Py_ssize_t,
    work: pointer[Work],
) -> Py_ssize_t:
    """List the rows of up to 320 buckets, and return how many there are."""
    if ngrams.starts == cython.NULL:
        for i in range(size):
            rows[i] = buckets[i]
        return size
    if not ngrams.table.rows:
        return 0
    if ngrams.table.tier_count == 1:  # every .ftz: the constant removes the loops over tiers
        return find_queued(ngrams, 1, buckets, size, rows, work)
    return find_queued(ngrams, ngrams.table.tier_count, buckets, size, rows, work)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def drain(
    ngrams: pointer[NgramsView], queue: pointer[Queue], out: p_float, work: pointer[Work]
) -> Py_ssize_t:
    """Add the queued buckets' rows to `out`. Returns their share of the divisor."""
    tiers = declare(pointer[TierView][320])
    records = declare(Py_ssize_t[320])
    table, size = address(ngrams.table), queue.size
    queue.size = 0
    found = list_rows(ngrams, queue.buckets, size, records, work)
    for i in range(found):
        tiers[i] = tier_of(table, records[i])
        records[i] = record_of(tiers[i], records[i])
        touch(tiers[i], records[i])
    for i in range(found):
        # A touch leaves most of a long row unread.
        if i + 2 < found and tiers[i + 2].part_count and tiers[i + 2].parts.stride > TOUCHED_BYTES:
            ahead = tiers[i + 2].parts
            fetch_bytes(ahead.codes + records[i + 2] * ahead.stride, min(ahead.stride, FETCHED_BYTES))
        add_record(table, tiers[i], records[i], 1, out, work)
    return size if ngrams.count_missing else found


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_ngrams(ngrams: pointer[NgramsView], word: Span, out: p_float, work: pointer[Work]) -> Py_ssize_t:
    queue = declare(Queue)
    queue.size = 0
    count: Py_ssize_t = 0
    start: Py_ssize_t = 0
    while start >= 0:
        start = enqueue_ngrams(ngrams, word, start, address(queue))
        count += drain(ngrams, address(queue), out, work)
    return count


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def count_by_hashing(ngrams: pointer[NgramsView], word: Span, work: pointer[Work]) -> Py_ssize_t:
    queue, rows = declare(Queue), declare(Py_ssize_t[320])
    count: Py_ssize_t = 0
    start: Py_ssize_t = 0
    while start >= 0:
        queue.size = 0
        start = enqueue_ngrams(ngrams, word, start, address(queue))
        if ngrams.count_missing:
            count += queue.size
        else:
            count += list_rows(ngrams, queue.buckets, queue.size, rows, work)
    return count


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def count_ngrams(ngrams: pointer[NgramsView], word: Span, work: pointer[Work]) -> Py_ssize_t:
    """A word's n-grams' share of the divisor. Where all of them count, its length tells."""
    if not ngrams.count_missing or ngrams.floret.hashes or is_end_of_sentence(word):
        return count_by_hashing(ngrams, word, work)
    brackets: Py_ssize_t = 2
    characters = brackets
    for i in range(word.size):
        if not is_continuation(word.data[i]):
            characters += 1
    count: Py_ssize_t = 0
    for length in range(max(ngrams.minn, 1), min(ngrams.maxn, characters) + 1):
        count += characters - length + 1
    if ngrams.minn <= 1 <= ngrams.maxn:
        count -= brackets  # a lone one is no n-gram
    work.shortcuts |= BY_WORD_LENGTH
    return count
