"""Packing, indexing and hashing whole lists of words."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.api.binding import (
    FLOAT64,
    INT32,
    INT64,
    UINT8,
    UINT32,
    bind_hashing,
    bind_list,
    bind_words,
    data_of,
    require,
)
from ftstore.kernels.base.spans import hash_word
from ftstore.kernels.table.buckets import Chain, NgramsView, Queue, enqueue_ngrams, enqueue_word_ngrams
from ftstore.kernels.table.rows import Work
from ftstore.kernels.table.words import VocabularyView, find_word, slot_tag, word_at


def gather_bytes(data: Any, starts: Any, offsets: Any) -> Any:
    """Copy `data[starts[i]:]` into `out[offsets[i]:offsets[i + 1]]` for each i."""
    size: cython.Py_ssize_t = starts.size
    limit: cython.Py_ssize_t = data.size
    total: cython.Py_ssize_t = offsets[size]
    out = np.empty(total, UINT8)
    source = cython.cast(cython.p_uchar, data_of(data, UINT8, limit))
    target = cython.cast(cython.p_uchar, data_of(out, UINT8, total))
    begins = cython.cast(cython.pointer[int64_t], data_of(starts, INT64, size))
    ends = cython.cast(cython.pointer[uint32_t], data_of(offsets, UINT32, size + 1))
    for i in range(size):
        length = cython.cast(cython.Py_ssize_t, ends[i + 1]) - ends[i]
        require(
            length >= 0 and 0 <= begins[i] <= limit - length and ends[i + 1] <= total,
            "a word is out of range",
        )
        memcpy(target + ends[i], source + begins[i], length)
    return out


def hash_words(words: Any, slot_count: cython.Py_ssize_t) -> tuple:
    """The hash table's slots, and for each word the index at which it first occurs."""
    slots, firsts = np.zeros(slot_count, UINT32), np.empty(words.size, INT64)
    pinned: list = []
    view, work = cython.declare(VocabularyView), cython.declare(Work)
    work.damaged = False
    bind_words(cython.address(view), words, slots, pinned)
    first = cython.cast(cython.pointer[int64_t], data_of(firsts, INT64, view.size))
    with cython.nogil:
        for i in range(view.size):
            word = word_at(cython.address(view), i, cython.address(work))
            hashed = hash_word(word)
            found = find_word(cython.address(view), word, hashed, cython.address(work))
            first[i] = i if found < 0 else found
            if found < 0:
                view.slots[-1 - found] = slot_tag(cython.address(view), hashed) | cython.cast(uint32_t, i + 1)
    require(not work.damaged, "a word is out of range")
    return slots, firsts


def ngram_buckets(words: Any, ngrams: Any) -> tuple:
    """Every word's buckets, end to end as int32, and the int64 offsets (n + 1,) of each word's."""
    pinned: list = []
    view, hashing = cython.declare(VocabularyView), cython.declare(NgramsView)
    work, queue = cython.declare(Work), cython.declare(Queue)
    bind_hashing(cython.address(hashing), ngrams)
    bind_list(cython.address(view), words, pinned)
    offsets = np.zeros(view.size + 1, INT64)
    ends = cython.cast(cython.pointer[int64_t], data_of(offsets, INT64, view.size + 1))
    out: cython.pointer[int32_t] = cython.NULL
    # The first pass counts, and the second writes.
    for _ in range(2):
        buckets = np.empty(ends[view.size], INT32)
        if ends[view.size]:
            out = cython.cast(cython.pointer[int32_t], data_of(buckets, INT32, ends[view.size]))
        with cython.nogil:
            for i in range(view.size):
                word = word_at(cython.address(view), i, cython.address(work))
                start: cython.Py_ssize_t = 0
                ends[i + 1] = ends[i]
                while start >= 0:
                    queue.size = 0
                    start = enqueue_ngrams(cython.address(hashing), word, start, cython.address(queue))
                    if out != cython.NULL:
                        memcpy(out + ends[i + 1], queue.buckets, 4 * queue.size)
                    ends[i + 1] += queue.size
    return buckets, offsets


def count_word_ngrams(tokens: Any, ends: Any, ngrams: Any, longest: cython.int, counts: Any) -> None:
    """Add to each bucket's float64 count the runs of tokens that fall in it. `ends` bounds each text."""
    pinned: list = []
    view, hashing = cython.declare(VocabularyView), cython.declare(NgramsView)
    work, queue, chain = cython.declare(Work), cython.declare(Queue), cython.declare(Chain)
    bind_hashing(cython.address(hashing), ngrams)
    bind_list(cython.address(view), tokens, pinned)
    edges = cython.cast(cython.pointer[int64_t], data_of(ends, INT64, len(ends)))
    out = cython.cast(cython.p_double, data_of(counts, FLOAT64, ngrams.slots))
    for text in range(len(ends) - 1):
        chain.size, chain.longest = 0, longest - 1
        for i in range(edges[text], edges[text + 1]):
            queue.size, hashed = 0, hash_word(word_at(cython.address(view), i, cython.address(work)))
            enqueue_word_ngrams(cython.address(hashing), cython.address(chain), hashed, cython.address(queue))
            for k in range(queue.size):
                out[queue.buckets[k]] += 1
