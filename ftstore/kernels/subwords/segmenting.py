"""One word's tokens by WordPiece, Unigram or BPE, with ties falling as in the `tokenizers` library."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_void, pointer, uchar, void
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.stdint import int32_t, uint32_t, uint64_t

from ftstore.kernels.base.interrupts import Watch, spend
from ftstore.kernels.base.spans import HASH_START, Span, hash_step, hash_word
from ftstore.kernels.subwords.tables import (
    TRIE_ROOT,
    Growing,
    SubwordsView,
    first_characters,
    make_room,
    read_scalar,
    trie_child,
    trie_longest,
)
from ftstore.kernels.table.row_lists import fetch_row
from ftstore.kernels.table.rows import TableView, Work
from ftstore.kernels.table.words import VocabularyView, find_word

WORDPIECE = declare(cython.const[cython.int], 1)
UNIGRAM = declare(cython.const[cython.int], 2)
BPE = declare(cython.const[cython.int], 3)
BYTE_BPE = declare(cython.const[cython.int], 4)
NO_MERGE = declare(cython.const[uint32_t], 0xFFFFFFFF)
NOT_SEGMENTED = declare(cython.const[cython.int], -1)
FETCHED_ROWS = declare(cython.const[cython.int], 1024)  # more would leave the cache before their turn

# One call's way through a token model's texts. The buffers grow with the longest text.
Segmenter = cython.struct(
    view=pointer[SubwordsView],
    vocabulary=pointer[VocabularyView],
    table=pointer[TableView],  # NULL, or the rows to start fetching as their tokens are found
    known=p_void,  # NULL, or the table of word_memo.py
    work=pointer[Work],
    watch=pointer[Watch],
    limit=Py_ssize_t,  # the most tokens that count
    unit=bint,
    words=Py_ssize_t,  # in the call so far
    count=Py_ssize_t,  # the text's tokens so far
    given=Py_ssize_t,  # those that have been handed on; NOT_SEGMENTED before the text is split
    found=Growing,  # int32
    normalized=Growing[2],
    marked=Growing,
    lattice=Growing,
)
# The best way found to a place in a word, and the piece that ends it. Its size is 0 if there is none yet.
Arrival = cython.struct(score=cython.double, token=uint32_t, size=uint32_t)
# A run of characters that have been merged. `joined` is the token that it would make with the next.
Symbol = cython.struct(
    start=uint32_t, before=int32_t, after=int32_t, hashed=uint32_t, token=int32_t, joined=int32_t
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def found_tokens(segmenter: pointer[Segmenter]) -> pointer[int32_t]:
    return cast(pointer[int32_t], segmenter.found.data)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def fetch_found(segmenter: pointer[Segmenter], token: Py_ssize_t) -> void:
    if segmenter.table != cython.NULL and segmenter.count <= FETCHED_ROWS:
        fetch_row(segmenter.table, token, 1024)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def emit_token(segmenter: pointer[Segmenter], token: Py_ssize_t) -> cython.int:
    make_room(address(segmenter.found), 4 * segmenter.count + 4)
    if cast(cython.size_t, token) >= cast(cython.size_t, segmenter.vocabulary.size):
        segmenter.work.damaged, token = True, 0
    found_tokens(segmenter)[segmenter.count] = token
    segmenter.count += 1
    fetch_found(segmenter, token)
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find_piece(segmenter: pointer[Segmenter], piece: Span, hashed: uint32_t) -> Py_ssize_t:
    """Below 0 if it is none."""
    token = find_word(segmenter.vocabulary, piece, hashed, segmenter.work)
    return token if token < segmenter.view.pieces else -1


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def emit_bytes(segmenter: pointer[Segmenter], piece: Span) -> cython.int:
    """Spell a piece in byte tokens, and return whether the model has them."""
    tokens = segmenter.view.byte_tokens
    if tokens == cython.NULL:
        return False
    for i in range(piece.size):
        if tokens[piece.data[i]] < 0:
            return False
    for i in range(piece.size):
        emit_token(segmenter, tokens[piece.data[i]])
    return True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def segment_greedily(segmenter: pointer[Segmenter], word: Span) -> cython.int:
    """WordPiece: the longest piece each time. A word with a part that no piece fits is unknown."""
    view, before = segmenter.view, segmenter.count
    base: Py_ssize_t = TRIE_ROOT
    at: Py_ssize_t = 0
    too_long: bint = first_characters(word, view.word_limit).size < word.size
    value: uint32_t = 0 if too_long else trie_longest(view.trie, base, word, address(at))
    for i in range(view.prefix.size if at < word.size else 0):
        base = trie_child(view.trie, base, view.prefix.data[i]) >> 8 & 0xFFFFFF
    while value and at < word.size:
        emit_token(segmenter, cast(Py_ssize_t, value) - 1)
        value = trie_longest(view.trie, base, word, address(at))
    if not value:
        segmenter.count = before
    return emit_token(segmenter, cast(Py_ssize_t, value) - 1 if value else view.unknown)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def offer_piece(arrival: pointer[Arrival], score: cython.double, token: uint32_t, size: uint32_t) -> void:
    # Without a branch, since which of two pieces wins cannot be predicted.
    wins: uint32_t = -cast(uint32_t, score > arrival.score)
    arrival.token ^= (arrival.token ^ token) & wins
    arrival.size ^= (arrival.size ^ size) & wins
    arrival.score = score if score > arrival.score else arrival.score


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def segment_by_scores(segmenter: pointer[Segmenter], word: Span) -> cython.int:
    """Unigram: the pieces whose scores have the highest sum."""
    view = segmenter.view
    trie, scores, pieces = view.trie, view.scores, view.pieces
    make_room(address(segmenter.lattice), (word.size + 1) * cython.sizeof(Arrival))
    best = cast(pointer[Arrival], segmenter.lattice.data)
    for i in range(word.size + 1):
        best[i] = Arrival(-INFINITY, 0, 0)
    best[0].score = 0
    at: Py_ssize_t = 0
    while at < word.size:
        start, reached = at, best[at].score
        read_scalar(word, address(at))
        base: Py_ssize_t = TRIE_ROOT
        known: bint = False
        for i in range(start, min(word.size, start + view.longest)):
            node = trie_child(trie, base, word.data[i])
            if node >> 32:
                token: uint32_t = min(cast(Py_ssize_t, node >> 32) - 1, pieces)
                offer_piece(best + i + 1, reached + scores[token], token, i + 1 - start)
                known |= i + 1 == at
            base = node >> 8 & 0xFFFFFF
            if not base:
                break
        if not known:
            offer_piece(best + at, reached + scores[pieces], view.unknown, at - start)
        if start & 0xFF0 == 0xFF0:
            spend(segmenter.watch, 256)
    # The path runs backwards. Turn it round, so that each piece stands at its start.
    following = Arrival(0, 0, 0)
    while at > 0:
        piece, best[at] = best[at], following
        following, at = piece, at - max(piece.size, 1)
    best[0] = following
    while at < word.size:
        start, token = at, best[at].token
        at += max(best[at].size, 1)
        if token != view.unknown:
            emit_token(segmenter, token)
            continue
        while at < word.size and best[at].token == view.unknown:
            at += max(best[at].size, 1)
        run = Span(word.data + start, at - start)
        spelled: Py_ssize_t = 0
        value = trie_longest(trie, TRIE_ROOT, run, address(spelled))
        if spelled == run.size:
            emit_token(segmenter, value - 1)
        elif not emit_bytes(segmenter, run):
            emit_token(segmenter, view.unknown)
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def rank_pair(
    segmenter: pointer[Segmenter], word: Span, symbols: pointer[Symbol], number: int32_t
) -> uint64_t:
    """The rank of a symbol's merge with the next, then its number: the lowest of these merges first.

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
    return cast(uint64_t, rank) << 32 | number


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def set_contender(tree: pointer[uint64_t], leaf: Py_ssize_t, key: uint64_t) -> void:
    """Each node of the tree holds the lower of its two children."""
    while leaf > 1:
        tree[leaf] = key
        key = min(key, tree[leaf ^ 1])
        leaf >>= 1
    tree[1] = key


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def merge_symbols(segmenter: pointer[Segmenter], word: Span, lost: pointer[bint]) -> cython.int:
    """`lost` says whether the last token was an unknown one."""
    view = segmenter.view
    make_room(address(segmenter.lattice), (word.size + 1) * (cython.sizeof(Symbol) + 16))
    tree = cast(pointer[uint64_t], segmenter.lattice.data)
    symbols = cast(pointer[Symbol], tree + 2 * word.size + 2)
    count: int32_t = 0
    at: Py_ssize_t = 0
    while at < word.size:
        start = at
        read_scalar(word, address(at))
        symbols[count] = Symbol(
            start, count - 1, count + 1, hash_word(Span(word.data + start, at - start)), -1, -1
        )
        count += 1
    symbols[count].start = word.size
    for i in range(count):
        tree[count + i] = rank_pair(segmenter, word, symbols, i)
    for i in range(count - 1, 0, -1):
        tree[i] = min(tree[2 * i], tree[2 * i + 1])
    while tree[1] >> 32 != NO_MERGE:
        number: int32_t = tree[1] & 0x7FFFFFFF
        left = symbols + number
        right = symbols + left.after
        for k in range(right.start, symbols[right.after].start):
            left.hashed = hash_step(left.hashed, word.data[k])
        set_contender(tree, count + left.after, cast(uint64_t, NO_MERGE) << 32)
        left.token, left.after, symbols[right.after].before = left.joined, right.after, number
        set_contender(tree, count + number, rank_pair(segmenter, word, symbols, number))
        if number:
            set_contender(tree, count + left.before, rank_pair(segmenter, word, symbols, left.before))
        spend(segmenter.watch, 2)
    left = symbols
    while left.start < word.size:
        piece = Span(word.data + left.start, symbols[left.after].start - left.start)
        token = left.token if left.token >= 0 else find_piece(segmenter, piece, left.hashed)
        fused: bint = lost[0] and view.fuses_unknown
        lost[0] = token < 0 and not emit_bytes(segmenter, piece)
        if token >= 0 or (lost[0] and not fused and view.unknown >= 0):
            emit_token(segmenter, token if token >= 0 else view.unknown)
        left = symbols + left.after
    return 0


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
    """BPE. The word is cut wherever no token could lie across, and most parts are then one token."""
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
        else:
            merge_symbols(segmenter, part, address(lost))
        spend(segmenter.watch, part.size)
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def segment_word(segmenter: pointer[Segmenter], word: Span) -> cython.int:
    view = segmenter.view
    if view.kind == WORDPIECE:
        return segment_greedily(segmenter, word)
    if view.kind == UNIGRAM:
        return segment_by_scores(segmenter, word)
    token = find_piece(segmenter, word, hash_word(word)) if view.whole_words else -1
    if token < 0 and view.kind == BPE:
        return segment_by_merges(segmenter, word)
    return emit_token(segmenter, token if token >= 0 else view.unknown)
