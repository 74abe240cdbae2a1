"""One word's tokens by BPE, with ties falling as in the `tokenizers` library."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, pointer, uchar, void
from cython.cimports.libc.stdint import int32_t, uint32_t, uint64_t

from ftstore.kernels.base.growing import make_room_for
from ftstore.kernels.base.interrupts import spend
from ftstore.kernels.base.shortcuts import BY_WHOLE_TOKEN
from ftstore.kernels.base.spans import HASH_START, Span, hash_step, hash_word
from ftstore.kernels.subwords.segmenting import Segmenter, emit_bytes, emit_token, find_piece
from ftstore.kernels.subwords.tables import SubwordsView, read_scalar

NO_MERGE = declare(cython.const[uint32_t], 0xFFFFFFFF)
# A contender is a merge's rank, and below that the number of its left symbol: the lowest merges first.
RANK_SHIFT = declare(cython.const[cython.int], 32)
WINNER = declare(cython.const[cython.int], 1)  # the root of the tree of contenders
MERGE_EFFORT = declare(cython.const[cython.int], 2)
# A run of characters that have been merged. `joined` is the token that it would make with the next.
Symbol = cython.struct(
    start=uint32_t, before=int32_t, after=int32_t, hashed=uint32_t, token=int32_t, joined=int32_t
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def rank_pair(
    segmenter: pointer[Segmenter], word: Span, symbols: pointer[Symbol], number: int32_t
) -> uint64_t:
    """The contender for a symbol's merge with the next.

    Two symbols that spell a token are always the two that it is made of when it stands alone, since
    the same merges led to them. So a token needs one rank, and no table of pairs.
    """
    left = symbols + number
    right = symbols + left.after
    rank: uint32_t = NO_MERGE
    if right.start < word.size and symbols[right.after].start - left.start <= segmenter.view.longest:
        stop, hashed = symbols[right.after].start, left.hashed
        for i in range(right.start, stop):
            hashed = hash_step(hashed, word.data[i])
        left.joined = max(find_piece(segmenter, Span(word.data + left.start, stop - left.start), hashed), -1)
        rank = segmenter.view.ranks[left.joined] if left.joined >= 0 else NO_MERGE
    return cast(uint64_t, rank) << RANK_SHIFT | number


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find_winner(tree: pointer[uint64_t], count: Py_ssize_t) -> void:
    """The tree's `count` leaves follow as many nodes. Each node holds the lower of its two children."""
    for i in range(count - 1, 0, -1):
        tree[i] = min(tree[2 * i], tree[2 * i + 1])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def set_contender(tree: pointer[uint64_t], leaf: Py_ssize_t, key: uint64_t) -> void:
    while leaf > WINNER:
        tree[leaf] = key
        key = min(key, tree[leaf ^ 1])
        leaf >>= 1
    tree[WINNER] = key


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def drop_contender(tree: pointer[uint64_t], leaf: Py_ssize_t) -> void:
    set_contender(tree, leaf, cast(uint64_t, NO_MERGE) << RANK_SHIFT)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def start_symbols(word: Span, symbols: pointer[Symbol]) -> int32_t:
    """Make a symbol of each character, and return their number."""
    count: int32_t = 0
    at: Py_ssize_t = 0
    while at < word.size:
        start = at
        read_scalar(word, address(at))
        hashed = hash_word(Span(word.data + start, at - start))
        symbols[count] = Symbol(
            start=start, before=count - 1, after=count + 1, hashed=hashed, token=-1, joined=-1
        )
        count += 1
    symbols[count].start = word.size
    return count


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def emit_symbols(
    segmenter: pointer[Segmenter], word: Span, symbols: pointer[Symbol], lost: pointer[bint]
) -> cython.int:
    view, symbol = segmenter.view, symbols
    while symbol.start < word.size:
        piece = Span(word.data + symbol.start, symbols[symbol.after].start - symbol.start)
        token = symbol.token if symbol.token >= 0 else find_piece(segmenter, piece, symbol.hashed)
        fused: bint = lost[0] and view.fuses_unknown
        lost[0] = False
        if token >= 0:
            emit_token(segmenter, token)
        elif not emit_bytes(segmenter, piece):
            lost[0] = True
            if not fused and view.unknown >= 0:
                emit_token(segmenter, view.unknown)
        symbol = symbols + symbol.after
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def merge_symbols(segmenter: pointer[Segmenter], word: Span, lost: pointer[bint]) -> cython.int:
    """`lost` says whether the last token was an unknown one."""
    make_room_for(address(segmenter.lattice), word.size + 1, cython.sizeof(Symbol))
    make_room_for(address(segmenter.contenders), 2 * word.size, cython.sizeof(uint64_t))
    symbols = cast(pointer[Symbol], segmenter.lattice.data)
    tree = cast(pointer[uint64_t], segmenter.contenders.data)
    count = start_symbols(word, symbols)
    for i in range(count):
        tree[count + i] = rank_pair(segmenter, word, symbols, i)
    find_winner(tree, count)
    while tree[WINNER] >> RANK_SHIFT != NO_MERGE:
        number = cast(int32_t, tree[WINNER])
        left = symbols + number
        right = symbols + left.after
        for k in range(right.start, symbols[right.after].start):
            left.hashed = hash_step(left.hashed, word.data[k])
        drop_contender(tree, count + left.after)
        left.token = left.joined
        left.after = right.after
        symbols[right.after].before = number
        set_contender(tree, count + number, rank_pair(segmenter, word, symbols, number))
        if number:
            set_contender(tree, count + left.before, rank_pair(segmenter, word, symbols, left.before))
        spend(segmenter.watch, MERGE_EFFORT)
    return emit_symbols(segmenter, word, symbols, lost)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def may_span(view: pointer[SubwordsView], left: uchar, right: uchar) -> bint:
    """Whether some token has these two bytes side by side."""
    return view.seams[left << 5 | right >> 3] >> (right & 7) & 1


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def segment_by_merges(segmenter: pointer[Segmenter], word: Span) -> cython.int:
    """The word is cut wherever no token could lie across, and most parts are then one token."""
    view = segmenter.view
    lost: bint = False
    at: Py_ssize_t = 0
    while at < word.size and segmenter.count < segmenter.limit:
        start, hashed = at, hash_step(HASH_START, word.data[at])
        at += 1
        while at < word.size and may_span(view, word.data[at - 1], word.data[at]):
            hashed = hash_step(hashed, word.data[at])
            at += 1
        part = Span(word.data + start, at - start)
        token = find_piece(segmenter, part, hashed)
        if token >= 0 and view.ranks[token] != NO_MERGE:
            emit_token(segmenter, token)
            lost = False
            segmenter.work.shortcuts |= BY_WHOLE_TOKEN
        else:
            merge_symbols(segmenter, part, address(lost))
        spend(segmenter.watch, part.size)
    return 0
