"""One word's tokens by Unigram, with ties falling as in the `tokenizers` library."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, pointer, void
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.stdint import uint32_t, uint64_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.base.growing import make_room_for
from ftstore.kernels.base.interrupts import spend
from ftstore.kernels.base.spans import Span
from ftstore.kernels.subwords.segmenting import Segmenter, emit_bytes, emit_token
from ftstore.kernels.subwords.tables import (
    TRIE_ROOT,
    ScoresView,
    ends_key,
    node_base,
    node_value,
    read_scalar,
    trie_child,
    trie_longest,
)

# The best way found to a place in a word, and the piece that ends it. Its size is 0 if there is none yet.
Arrival = cython.struct(score=cython.double, token=uint32_t, size=uint32_t)
# A score's code is a number of float32 steps down from -2 ** -64, and a form. The forms 0 to 2 change
# the last of its 64 bits by -1 to 1. Under the last form, the number is a place in the list.
BELOW_SMALLEST_SCORE = declare(cython.const[uint64_t], 0x3BEFFFFFFFFFFFFF)
FLOAT32_STEP_BITS = declare(cython.const[cython.int], 29)
SCORE_FORM_BITS = declare(cython.const[cython.int], 2)
LISTED_SCORE = declare(cython.const[cython.int], 3)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def piece_score(scores: ScoresView, token: Py_ssize_t) -> cython.double:
    if not scores.is_coded:
        return scores.listed[token]
    number: Py_ssize_t = scores.codes[token] >> SCORE_FORM_BITS
    form: uint64_t = scores.codes[token] & LISTED_SCORE
    bits: uint64_t = (BELOW_SMALLEST_SCORE + (number << FLOAT32_STEP_BITS) + form) | cast(uint64_t, 1) << 63
    listed: uint64_t = 0
    memcpy(address(listed), scores.listed + min(number, scores.size - 1), cython.sizeof(listed))
    # Without a branch, which would wait for the code to arrive from memory.
    bits ^= (bits ^ listed) & -cast(uint64_t, form == LISTED_SCORE)
    score: cython.double = 0
    memcpy(address(score), address(bits), cython.sizeof(score))
    return score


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
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def find_arrivals(
    segmenter: pointer[Segmenter], word: Span, best: pointer[Arrival], is_compact: bint
) -> cython.int:
    view = segmenter.view
    trie, scores = view.trie, view.scores
    trie.is_compact = is_compact
    pieces = view.pieces  # the score after theirs is an unknown character's
    for i in range(word.size + 1):
        best[i] = Arrival(score=-INFINITY, token=0, size=0)
    best[0].score = 0
    at: Py_ssize_t = 0
    while at < word.size:
        start, reached = at, best[at].score
        read_scalar(word, address(at))
        base: Py_ssize_t = TRIE_ROOT
        is_piece: bint = False  # the character alone
        for i in range(start, min(word.size, start + view.longest)):
            node = trie_child(trie, base, word.data[i])
            if ends_key(trie, node):
                token: uint32_t = min(cast(Py_ssize_t, node_value(trie, node)) - 1, pieces)
                offer_piece(best + i + 1, reached + piece_score(scores, token), token, i + 1 - start)
                is_piece |= i + 1 == at
            base = node_base(trie, node)
            if not base:
                break
        if not is_piece:
            offer_piece(best + at, reached + piece_score(scores, pieces), view.unknown, at - start)
        spend(segmenter.watch, at - start)
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def turn_path_round(best: pointer[Arrival], size: Py_ssize_t) -> void:
    """Each piece of the best path stands at its end. Move it to its start."""
    following, at = Arrival(score=0, token=0, size=0), size
    while at > 0:
        piece = best[at]
        best[at] = following
        following = piece
        at -= max(piece.size, 1)
    best[0] = following


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def emit_unknown_run(segmenter: pointer[Segmenter], run: Span) -> cython.int:
    """As the one piece that it spells, or else as bytes, or else as one unknown token."""
    spelled: Py_ssize_t = 0
    value = trie_longest(segmenter.view.trie, TRIE_ROOT, run, address(spelled))
    if spelled == run.size:
        emit_token(segmenter, value - 1)
    elif not emit_bytes(segmenter, run):
        emit_token(segmenter, segmenter.view.unknown)
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def segment_by_scores(segmenter: pointer[Segmenter], word: Span) -> cython.int:
    """The pieces whose scores have the highest sum."""
    make_room_for(address(segmenter.lattice), word.size + 1, cython.sizeof(Arrival))
    best, unknown = cast(pointer[Arrival], segmenter.lattice.data), segmenter.view.unknown
    if segmenter.view.trie.is_compact:  # a constant, so that the loop is compiled for each kind of node
        find_arrivals(segmenter, word, best, True)
    else:
        find_arrivals(segmenter, word, best, False)
    turn_path_round(best, word.size)
    at: Py_ssize_t = 0
    while at < word.size:
        start, token = at, best[at].token
        at += max(best[at].size, 1)
        if token != unknown:
            emit_token(segmenter, token)
            continue
        while at < word.size and best[at].token == unknown:
            at += max(best[at].size, 1)
        emit_unknown_run(segmenter, Span(word.data + start, at - start))
    return 0
