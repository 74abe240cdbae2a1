"""Packing, indexing and hashing whole lists of words."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, address, cast, declare, p_double, p_uchar, pointer
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.api.binding import (
    FLOAT64,
    INT32,
    INT64,
    UINT8,
    UINT32,
    allocate,
    bind_hashing,
    bind_list,
    bind_words,
    data_of,
    pin,
    require,
)
from ftstore.kernels.learning.bucket_lists import count_runs, list_buckets
from ftstore.kernels.learning.lexicon import fill_fingerprints, fill_slots, write_hints
from ftstore.kernels.learning.tries import MOST_NODES, NODE_BLOCK, Branch, TriePacker, pack_keys
from ftstore.kernels.table.buckets import NgramsView
from ftstore.kernels.table.rows import Work
from ftstore.kernels.table.words import VocabularyView


def gather_bytes(data: Any, starts: Any, offsets: Any) -> Any:
    """Copy `data[starts[i]:]` into `out[offsets[i]:offsets[i + 1]]` for each i."""
    size: Py_ssize_t = starts.size
    limit: Py_ssize_t = data.size
    total: Py_ssize_t = offsets[size]
    out = np.empty(total, UINT8)
    source = cast(p_uchar, data_of(data, UINT8, limit))
    target = cast(p_uchar, data_of(out, UINT8, total))
    begins = cast(pointer[int64_t], data_of(starts, INT64, size))
    ends = cast(pointer[uint32_t], data_of(offsets, UINT32, size + 1))
    for i in range(size):
        length = cast(Py_ssize_t, ends[i + 1]) - ends[i]
        if length < 0 or not 0 <= begins[i] <= limit - length or ends[i + 1] > total:
            raise ValueError("a word is out of range")
        memcpy(target + ends[i], source + begins[i], length)
    return out


def hash_words(words: Any, slot_count: Py_ssize_t) -> tuple:
    """The hash table's slots, and for each word the index at which it first occurs."""
    slots, firsts = np.zeros(slot_count, UINT32), np.empty(words.size, INT64)
    pinned: list = []
    view, work = declare(VocabularyView), declare(Work)
    work.damaged = False
    bind_words(address(view), words, slots, pinned)
    out = cast(pointer[int64_t], data_of(firsts, INT64, view.size))
    with cython.nogil:
        fill_slots(address(view), out, address(work))
    require(not work.damaged, "a word is out of range")
    return slots, firsts


def fingerprints(words: Any) -> Any:
    """Each word's, as uint64."""
    out = np.empty(words.size, np.uint64)
    pinned: list = []
    view, work = declare(VocabularyView), declare(Work)
    work.damaged = False
    bind_list(address(view), words, pinned)
    fill_fingerprints(
        address(view), cast(pointer[uint64_t], data_of(out, np.uint64, view.size)), address(work)
    )
    require(not work.damaged, "a word is out of range")
    return out


def rowless_hints(words: Any, list_count: Py_ssize_t) -> tuple:
    """For words without rows, each one's list and its hint, as uint32."""
    pinned: list = []
    view, work = declare(VocabularyView), declare(Work)
    work.damaged = False
    bind_list(address(view), words, pinned)
    lists, hints = np.empty(view.size, UINT32), np.empty(view.size, UINT32)
    of_words = cast(pointer[uint32_t], data_of(lists, UINT32, view.size))
    out = cast(pointer[uint32_t], data_of(hints, UINT32, view.size))
    write_hints(address(view), list_count, of_words, out, address(work))
    require(not work.damaged, "a word is out of range")
    return lists, hints


def ngram_buckets(words: Any, ngrams: Any) -> tuple:
    """Every word's buckets, end to end as int32, and the int64 offsets (n + 1,) of each word's."""
    pinned: list = []
    view, hashing = declare(VocabularyView), declare(NgramsView)
    bind_hashing(address(hashing), ngrams)
    bind_list(address(view), words, pinned)
    offsets = np.zeros(view.size + 1, INT64)
    ends = cast(pointer[int64_t], data_of(offsets, INT64, view.size + 1))
    with cython.nogil:
        list_buckets(address(view), address(hashing), ends, False, cython.NULL)
    buckets = np.empty(ends[view.size], INT32)
    out = cast(pointer[int32_t], data_of(buckets, INT32, ends[view.size]))
    with cython.nogil:
        list_buckets(address(view), address(hashing), ends, True, out)
    return buckets, offsets


def count_word_ngrams(tokens: Any, ends: Any, ngrams: Any, longest: cython.int, counts: Any) -> None:
    """Add to each bucket's float64 count the runs of tokens that fall in it. `ends` bounds each text."""
    pinned: list = []
    view, hashing = declare(VocabularyView), declare(NgramsView)
    bind_hashing(address(hashing), ngrams)
    bind_list(address(view), tokens, pinned)
    edges = cast(pointer[int64_t], data_of(ends, INT64, len(ends)))
    out = cast(p_double, data_of(counts, FLOAT64, ngrams.slots))
    for text in range(len(ends) - 1):
        count_runs(address(view), edges[text], edges[text + 1], address(hashing), longest, out)


def pack_trie(words: Any, values: Any) -> Any:
    """`words` are distinct, sorted and not empty, and each has a uint32 value above 0. None if too many."""
    pinned: list = []
    packer = declare(TriePacker)
    bind_list(address(packer.keys), words, pinned)
    packer.values = cast(pointer[uint32_t], pin(values, UINT32, words.size, pinned))
    # Each node opens one new block at most, and pages that are never written cost nothing.
    packer.room = min(NODE_BLOCK * (words.data.size + 4), MOST_NODES)
    nodes = np.zeros(packer.room, np.uint64)
    packer.nodes = cast(pointer[uint64_t], data_of(nodes, np.uint64, packer.room))
    packer.is_base = cast(p_uchar, allocate(packer.room, pinned))
    packer.waiting = cast(pointer[Branch], allocate(words.size * cython.sizeof(Branch), pinned))
    if not pack_keys(address(packer)):
        return None
    return nodes[: packer.end].copy()
