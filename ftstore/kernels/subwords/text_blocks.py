"""A fast path for WordPiece, which segments a long text, or several short ones, as one block.

Each of its stages works on many bytes or words at once, which a single sentence would not repay.
"""

import cython
from cython import address, bint, cast, declare, pointer
from cython.cimports.libc.stdint import int32_t

from ftstore.kernels.base.growing import make_room_for
from ftstore.kernels.base.interrupts import spend
from ftstore.kernels.base.shortcuts import BY_BLOCK_OF_TEXTS
from ftstore.kernels.base.spans import Span
from ftstore.kernels.subwords.character_memo import append_recalled, recalls_characters
from ftstore.kernels.subwords.cutting import DROPPED_CLASS
from ftstore.kernels.subwords.segmenting import FETCHED_ROWS, WORDPIECE, Segmenter
from ftstore.kernels.subwords.tables import BEFORE_STEPS, may_have_added
from ftstore.kernels.subwords.tags import first_tag
from ftstore.kernels.subwords.tokenizing import counted_part, keep_counted
from ftstore.kernels.table.row_lists import fetch_token_rows

TEXTS_IN_BLOCK = declare(cython.const[cython.int], 16)
SHORTEST_LONE_TEXT = declare(cython.const[cython.int], 192)  # bytes, for a block of its own
FULL_BLOCK = declare(cython.const[cython.int], 2048)  # bytes, after which no text is added
LONGEST_BLOCK_TEXT = declare(cython.const[cython.int], 16384)  # bytes


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def start_block(segmenter: pointer[Segmenter]) -> cython.int:
    """Returns whether the tokenizer can have one."""
    block, view = address(segmenter.block), segmenter.view
    block.size = block.taken = block.normalized.size = 0
    return view.kind == WORDPIECE and not view.mark.size and recalls_characters(segmenter)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def add_to_block(segmenter: pointer[Segmenter], text: Span) -> cython.int:
    """False if there is no room, or if the text needs more than the memo of characters."""
    block = address(segmenter.block)
    if block.size == TEXTS_IN_BLOCK or block.normalized.size >= FULL_BLOCK:
        return False
    part = counted_part(segmenter, text)
    if not 0 < part.size <= LONGEST_BLOCK_TEXT or may_have_added(segmenter.view, BEFORE_STEPS, part):
        return False
    if not append_recalled(segmenter, part):
        return False
    first_tag(address(block.tags))[block.normalized.size] = DROPPED_CLASS
    block.normalized.size += 1
    block.texts[block.size], block.stops[block.size] = text, block.normalized.size
    block.size += 1
    spend(segmenter.watch, part.size)
    return True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_next_in_block(segmenter: pointer[Segmenter], text: Span) -> bint:
    block = address(segmenter.block)
    if block.taken == block.size:
        return False
    return block.texts[block.taken].data == text.data and block.texts[block.taken].size == text.size


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def take_from_block(segmenter: pointer[Segmenter]) -> cython.int:
    """As `segment_text`, for the block's next text. It starts to fetch the rows of the one after that."""
    block, number = address(segmenter.block), segmenter.block.taken
    tokens, start, stop = (
        cast(pointer[int32_t], block.tokens.data),
        block.ends[number],
        block.ends[number + 1],
    )
    block.taken += 1
    if segmenter.table != cython.NULL:
        first, last = stop if number else start, block.ends[min(number + 2, block.size)]
        fetch_token_rows(segmenter.table, tokens + first, min(last - first, FETCHED_ROWS))
        segmenter.fetched = FETCHED_ROWS
    segmenter.work.shortcuts |= BY_BLOCK_OF_TEXTS
    make_room_for(address(segmenter.found), stop - start, cython.sizeof(int32_t))
    return keep_counted(segmenter, tokens + start, stop - start)
