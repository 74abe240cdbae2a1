"""Asks for the pages that finding many words without a row will read, one stage at a time."""

import cython
from cython import Py_ssize_t, declare, pointer, sizeof, void
from cython.cimports.libc.stdint import uint32_t, uint64_t

from ftstore.kernels.base.spans import Span, hash_word, slot_among
from ftstore.kernels.table.pages import PageList, fetch_pages, note_bytes
from ftstore.kernels.table.rowless import BLOCK_WORDS, TAG_BITS, RowlessView, hint_at, rowless_tag

MOST_SOUGHT = declare(cython.const[cython.int], 1024)  # words or blocks; any more are read page by page


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def fetch_rowless(
    pages: pointer[PageList],
    rowless: pointer[RowlessView],
    words: pointer[Span],
    entries: pointer[Py_ssize_t],
    count: Py_ssize_t,
) -> void:
    """For those of the words whose entry is negative."""
    hashes = declare(uint32_t[1024])
    sought: Py_ssize_t = 0
    for i in range(min(count, MOST_SOUGHT)):
        if entries[i] < 0:
            hashes[sought] = hash_word(words[i])
            note_bytes(pages, list_bounds(rowless, hashes[sought]), 2 * sizeof(uint32_t))
            sought += 1
    fetch_pages(pages)

    for i in range(sought):
        note_hints(pages, rowless, hashes[i])
    fetch_pages(pages)

    blocks = declare(Py_ssize_t[1024])
    hinted = hinted_blocks(rowless, hashes, sought, blocks)
    for i in range(hinted):
        note_bytes(pages, rowless.blocks + blocks[i], 2 * sizeof(uint32_t))
    fetch_pages(pages)

    for i in range(hinted):
        note_block_codes(pages, rowless, blocks[i])
    fetch_pages(pages)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def list_bounds(rowless: pointer[RowlessView], hashed: uint32_t) -> pointer[uint32_t]:
    """Where a word's list of hints starts, and then where it ends."""
    return rowless.list_starts + slot_among(hashed, rowless.list_count)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def note_hints(pages: pointer[PageList], rowless: pointer[RowlessView], hashed: uint32_t) -> void:
    bounds = list_bounds(rowless, hashed)
    first: Py_ssize_t = bounds[0]
    last: Py_ssize_t = bounds[1]
    if first < last <= rowless.size:
        start, stop = first * rowless.hint_bits >> 3, (last - 1) * rowless.hint_bits >> 3
        note_bytes(pages, rowless.hints + start, stop - start + sizeof(uint64_t))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def hinted_blocks(
    rowless: pointer[RowlessView], hashes: pointer[uint32_t], count: Py_ssize_t, blocks: pointer[Py_ssize_t]
) -> Py_ssize_t:
    """List the blocks that may hold these words, and return how many."""
    hinted: Py_ssize_t = 0
    for i in range(count):
        bounds, tag = list_bounds(rowless, hashes[i]), rowless_tag(hashes[i])
        first: Py_ssize_t = bounds[0]
        last: Py_ssize_t = bounds[1]
        for place in range(first, min(last, rowless.size)):
            hint = hint_at(rowless, place)
            block: Py_ssize_t = hint >> TAG_BITS
            fits: cython.bint = hint & ((1 << TAG_BITS) - 1) == tag
            if fits and block * BLOCK_WORDS < rowless.size and hinted < MOST_SOUGHT:
                blocks[hinted] = block
                hinted += 1
    return hinted


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def note_block_codes(pages: pointer[PageList], rowless: pointer[RowlessView], block: Py_ssize_t) -> void:
    start: Py_ssize_t = rowless.blocks[block]
    stop: Py_ssize_t = rowless.code_count
    if (block + 1) * BLOCK_WORDS < rowless.size:
        stop = rowless.blocks[block + 1]
    note_bytes(pages, rowless.codes + start, min(stop, rowless.code_count) - start)
