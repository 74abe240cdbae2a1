"""One word's tokens by byte-level BPE, whose merges are pairs of tokens' numbers."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, pointer, uchar
from cython.cimports.libc.stdint import int32_t, uint32_t, uint64_t

from ftstore.kernels.base.characters import write_point
from ftstore.kernels.base.growing import make_room, make_room_for
from ftstore.kernels.base.interrupts import spend
from ftstore.kernels.base.shortcuts import BY_WHOLE_TOKEN
from ftstore.kernels.base.spans import GOLDEN, Span, hash_word
from ftstore.kernels.subwords.merging import (
    MERGE_EFFORT,
    NO_MERGE,
    RANK_SHIFT,
    WINNER,
    drop_contender,
    find_winner,
    may_span,
    set_contender,
)
from ftstore.kernels.subwords.segmenting import Segmenter, emit_token, find_piece
from ftstore.kernels.subwords.tables import ByteLevelView

# These mirror ftstore.format.tokenizer.
PAIR_TOKEN_BITS = declare(cython.const[cython.int], 21)
PAIR_RANK_BITS = declare(cython.const[cython.int], 22)
NO_TOKEN = declare(cython.const[cython.int], 0x1FFFFF)  # in no pair: it stands after a word's last token

# A run of bytes that have been merged, in a list of them.
ByteRun = cython.struct(token=uint32_t, before=int32_t, after=int32_t)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def stand_in(byte: uchar) -> cython.int:
    """The character that spells a byte in a token. Those that do not print follow U+00FF, in order."""
    if byte <= 0x20:
        return 0x100 + byte
    if 0x7F <= byte <= 0xA0:
        return 0x121 + byte - 0x7F
    if byte == 0xAD:
        return 0x143
    return byte


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find_spelled(segmenter: pointer[Segmenter], word: Span) -> Py_ssize_t:
    """The piece that has these bytes, or below 0. The lattice must have room for twice as many."""
    spelled = Span(segmenter.lattice.data, 0)
    for i in range(word.size):
        spelled.size += write_point(stand_in(word.data[i]), spelled.data + spelled.size)
    return find_piece(segmenter, spelled, hash_word(spelled))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def rank_of_pair(rule: pointer[ByteLevelView], left: uint64_t, right: uint64_t) -> uint32_t:
    """A pair is in one of two slots, so there is no search whose length could be mispredicted."""
    pair: uint64_t = left << PAIR_TOKEN_BITS | right
    mixed: uint64_t = pair * GOLDEN
    mixed = (mixed ^ mixed >> 32) * GOLDEN
    first: uint64_t = rule.pairs[(mixed >> 32) * rule.slots >> 32] ^ pair << PAIR_RANK_BITS
    second: uint64_t = rule.pairs[cast(uint32_t, mixed) * rule.slots >> 32] ^ pair << PAIR_RANK_BITS
    # Only the pair's own slot has lost its high bits.
    return min(first, second, rule.merges)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def contender(rule: pointer[ByteLevelView], runs: pointer[ByteRun], number: int32_t) -> uint64_t:
    """For a run's merge with the next."""
    rank = rank_of_pair(rule, runs[number].token, runs[runs[number].after].token)
    return cast(uint64_t, rank) << RANK_SHIFT | number


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def start_runs(segmenter: pointer[Segmenter], part: Span, runs: pointer[ByteRun]) -> int32_t:
    """Make a run of each byte, and return their number. A byte without a token is unknown or left out."""
    view = segmenter.view
    count: int32_t = 0
    lost: bint = False
    for i in range(part.size):
        token = view.byte_tokens[part.data[i]]
        fused: bint = lost and view.fuses_unknown
        lost = token < 0
        if lost:
            if fused or view.unknown < 0:
                continue
            token = view.unknown
        runs[count] = ByteRun(token=token, before=count - 1, after=count + 1)
        count += 1
    runs[count].token = NO_TOKEN
    return count


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def merge_bytes(segmenter: pointer[Segmenter], part: Span) -> cython.int:
    rule = address(segmenter.view.byte_level)
    make_room_for(address(segmenter.lattice), part.size + 1, cython.sizeof(ByteRun))
    make_room_for(address(segmenter.contenders), 2 * part.size, cython.sizeof(uint64_t))
    runs = cast(pointer[ByteRun], segmenter.lattice.data)
    tree = cast(pointer[uint64_t], segmenter.contenders.data)
    count = start_runs(segmenter, part, runs)
    if count == 0:
        return 0
    for i in range(count):
        tree[count + i] = contender(rule, runs, i)
    find_winner(tree, count)
    while tree[WINNER] >> RANK_SHIFT < rule.merges:
        number = cast(int32_t, tree[WINNER])
        left, gone = runs + number, runs[number].after
        if gone == count:  # only a damaged table joins the last run to anything
            segmenter.work.damaged = True
            break
        left.token = rule.merged[tree[WINNER] >> RANK_SHIFT]
        left.after = runs[gone].after
        runs[left.after].before = number
        drop_contender(tree, count + gone)
        set_contender(tree, count + number, contender(rule, runs, number))
        if number > 0:
            set_contender(tree, count + left.before, contender(rule, runs, left.before))
        spend(segmenter.watch, MERGE_EFFORT)
    number = 0
    while number < count:
        emit_token(segmenter, runs[number].token)
        number = runs[number].after
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def segment_bytes(segmenter: pointer[Segmenter], word: Span) -> cython.int:
    """Most words are one token. Any other is cut wherever no token could lie across, and then merged."""
    view = segmenter.view
    if word.size <= view.longest:
        make_room(address(segmenter.lattice), 2 * word.size)
        token = find_spelled(segmenter, word)
        if token >= 0 and (view.whole_words or view.ranks[token] != NO_MERGE):
            segmenter.work.shortcuts |= BY_WHOLE_TOKEN
            return emit_token(segmenter, token)
    start: Py_ssize_t = 0
    for at in range(1, word.size + 1):
        if at == word.size or not may_span(view, word.data[at - 1], word.data[at]):
            merge_bytes(segmenter, Span(word.data + start, at - start))
            spend(segmenter.watch, at - start)
            start = at
    return 0
