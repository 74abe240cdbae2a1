"""The buckets of whole lists of words."""

import cython
from cython import Py_ssize_t, address, bint, declare, p_double, pointer, void
from cython.cimports.libc.stdint import int32_t, int64_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.base.spans import hash_word
from ftstore.kernels.table.buckets import Chain, NgramsView, Queue, enqueue_ngrams, enqueue_word_ngrams
from ftstore.kernels.table.rows import Work
from ftstore.kernels.table.words import VocabularyView, word_at


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def list_buckets(
    words: pointer[VocabularyView],
    ngrams: pointer[NgramsView],
    offsets: pointer[int64_t],
    writes: bint,
    buckets: pointer[int32_t],
) -> void:
    """Fill `offsets` with where each word's buckets lie, and if it `writes`, `buckets` with them."""
    work, queue = declare(Work), declare(Queue)
    filled: Py_ssize_t = 0
    for index in range(words.size):
        word = word_at(words, index, address(work))
        resume: Py_ssize_t = 0
        while resume >= 0:
            queue.size = 0
            resume = enqueue_ngrams(ngrams, word, resume, address(queue))
            if writes:
                memcpy(buckets + filled, queue.buckets, queue.size * cython.sizeof(int32_t))
            filled += queue.size
        offsets[index + 1] = filled


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def count_runs(
    tokens: pointer[VocabularyView],
    first: Py_ssize_t,
    stop: Py_ssize_t,
    ngrams: pointer[NgramsView],
    longest: cython.int,
    counts: p_double,
) -> void:
    """Count each run of 2 to `longest` among the tokens [first, stop) in its bucket."""
    work, queue, chain = declare(Work), declare(Queue), declare(Chain)
    chain.size, chain.longest = 0, longest - 1
    for index in range(first, stop):
        queue.size = 0
        hashed = hash_word(word_at(tokens, index, address(work)))
        enqueue_word_ngrams(ngrams, address(chain), hashed, address(queue))
        for k in range(queue.size):
            counts[queue.buckets[k]] += 1
