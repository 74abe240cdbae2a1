"""For many words at once, the sum of their n-grams' products with a query.

`hash_ngrams` takes one n-gram at a time. Here the words lie end to end, and the n-grams that start at every
character grow side by side, in loops that are vectorised.
"""

import cython
from cython import Py_ssize_t, address, cast, declare, pointer, uchar, void
from cython.cimports.libc.stdint import int32_t, uint16_t, uint32_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.base.arith import clear
from ftstore.kernels.base.shortcuts import BY_NGRAM_LANES
from ftstore.kernels.base.spans import HASH_START, Span, hash_step, is_continuation
from ftstore.kernels.search.bucket_products import BucketProducts, product_at
from ftstore.kernels.search.word_lines import Line, word_in_line
from ftstore.kernels.table.buckets import NgramsView, Queue, enqueue_ngrams, to_buckets
from ftstore.kernels.table.rows import Work

WIDEST_CHARACTER = declare(cython.const[cython.int], 4)  # bytes, unless a word is not UTF-8
LONGEST_IN_LANES = declare(cython.const[cython.int], 16)  # characters of an n-gram
# A line's characters, and the n-gram that starts at each.
Lanes = cython.struct(
    count=Py_ssize_t,
    widest=cython.int,
    firsts=int32_t[129],  # each word's first character
    packed=uint32_t[1088],  # its bytes
    widths=int32_t[1088],
    opens=int32_t[1088],  # 1 if it is a word's first
    hashes=uint32_t[1088],
    inside=int32_t[1088],  # 1 while the n-gram lies within its word
    buckets=uint32_t[1088],
    sums=cython.float[1088],
)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def list_characters(line: pointer[Line], lanes: pointer[Lanes]) -> void:
    size: Py_ssize_t = line.starts[line.count]
    every_bit: uchar = 0
    for at in range(size):
        every_bit |= line.text[at]
    if every_bit < 128:
        for at in range(size):
            lanes.packed[at], lanes.widths[at] = line.text[at], 1
        memcpy(lanes.firsts, line.starts, cython.sizeof(line.starts))
        lanes.count, lanes.widest = size, 1
        return
    starts, numbers = declare(int32_t[1088]), declare(int32_t[1088])
    count: Py_ssize_t = 0
    for at in range(size):
        starts[count], numbers[at] = at, count
        count += not is_continuation(line.text[at])  # without a branch, which would be mispredicted
    starts[count], numbers[size] = size, count
    widest: int32_t = 1
    for i in range(count):
        memcpy(address(lanes.packed[i]), address(line.text[starts[i]]), WIDEST_CHARACTER)
        lanes.widths[i] = starts[i + 1] - starts[i]
        widest = max(widest, lanes.widths[i])
    for i in range(line.count + 1):
        lanes.firsts[i] = numbers[line.starts[i]]
    lanes.count, lanes.widest = count, widest


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def start_ngrams(lanes: pointer[Lanes], words: Py_ssize_t) -> void:
    count = lanes.count
    for i in range(count):
        lanes.opens[i], lanes.hashes[i], lanes.inside[i] = 0, HASH_START, 1
    for i in range(count, count + LONGEST_IN_LANES):
        lanes.opens[i], lanes.packed[i], lanes.widths[i] = 1, 0, 0
    for i in range(words):
        lanes.opens[lanes.firsts[i]] = 1
    clear(lanes.sums, count)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def grow_ngrams(lanes: pointer[Lanes], length: Py_ssize_t) -> void:
    """To `length` characters, from one fewer."""
    count, last = lanes.count, length - 1
    byte: cython.int
    for byte in range(lanes.widest):
        for i in range(count):
            stepped = hash_step(lanes.hashes[i], cast(uchar, lanes.packed[i + last] >> 8 * byte))
            lanes.hashes[i] = stepped if byte < lanes.widths[i + last] else lanes.hashes[i]
    if length > 1:
        for i in range(count):
            lanes.inside[i] &= 1 - lanes.opens[i + last]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_ngram_products(
    ngrams: pointer[NgramsView], products: pointer[BucketProducts], lanes: pointer[Lanes], length: Py_ssize_t
) -> void:
    count, mask, found = lanes.count, products.mask, declare(uint16_t[1088])
    nothing: uint32_t = mask + 1
    memcpy(lanes.buckets, lanes.hashes, count * cython.sizeof(uint32_t))
    to_buckets(ngrams, lanes.buckets, count)
    for i in range(count):
        lanes.buckets[i] = lanes.buckets[i] & mask if lanes.inside[i] else nothing
    if length == 1:  # a lone bracket is no n-gram
        for i in range(count):
            lanes.buckets[i] = nothing if lanes.opens[i] | lanes.opens[i + 1] else lanes.buckets[i]
    values = products.values
    for i in range(count):  # by itself, so that many cache misses overlap
        found[i] = values[lanes.buckets[i]]
    for i in range(count):
        lanes.sums[i] += product_at(found, i)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def fill_word_sums(lanes: pointer[Lanes], line: pointer[Line]) -> void:
    """A running sum has no branch on a word's size. As doubles, its differences keep their digits."""
    count, pairs, before = lanes.count, declare(cython.double[544]), declare(cython.double[544])
    lanes.sums[count], lanes.sums[count + 1] = 0, 0
    # Each addition waits for the one before it, so the sum runs over pairs of characters.
    for i in range(count // 2 + 1):
        pairs[i] = cast(cython.double, lanes.sums[2 * i]) + lanes.sums[2 * i + 1]
    total: cython.double = 0
    for i in range(count // 2 + 1):
        before[i] = total
        total += pairs[i]
    last: cython.double = 0
    for at in range(line.count):
        end: Py_ssize_t = lanes.firsts[at + 1]
        # If a word ends in the middle of a pair, that is its closing bracket, at which no n-gram starts.
        total = before[end >> 1]
        line.sums[at], last = total - last, total


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def sum_one_word(ngrams: pointer[NgramsView], products: pointer[BucketProducts], word: Span) -> cython.float:
    queue = declare(Queue)
    total: cython.float = 0
    start: Py_ssize_t = 0
    while start >= 0:
        queue.size = 0
        start = enqueue_ngrams(ngrams, word, start, address(queue))
        for i in range(queue.size):
            total += product_at(products.values, queue.buckets[i] & products.mask)
    return total


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def fill_line_sums(
    ngrams: pointer[NgramsView],
    products: pointer[BucketProducts],
    line: pointer[Line],
    lanes: pointer[Lanes],
    longest: Py_ssize_t,
    work: pointer[Work],
) -> void:
    """N-grams of more than `longest` characters may be left out."""
    list_characters(line, lanes)
    if ngrams.floret.hashes or ngrams.maxn > LONGEST_IN_LANES or lanes.widest > WIDEST_CHARACTER:
        for at in range(line.count):
            line.sums[at] = sum_one_word(ngrams, products, word_in_line(line, at))
        return
    start_ngrams(lanes, line.count)
    length: Py_ssize_t
    for length in range(1, longest + 1):
        grow_ngrams(lanes, length)
        if length >= ngrams.minn:
            add_ngram_products(ngrams, products, lanes, length)
    fill_word_sums(lanes, line)
    work.shortcuts |= BY_NGRAM_LANES
