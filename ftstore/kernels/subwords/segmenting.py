"""What every token model needs to turn a word into tokens: its state, and the list of those found."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_void, pointer, void
from cython.cimports.libc.stdint import int32_t, uint32_t

from ftstore.kernels.base.growing import Growing, make_room_for
from ftstore.kernels.base.interrupts import Watch
from ftstore.kernels.base.spans import Span
from ftstore.kernels.subwords.tables import (
    SubwordsView,
)
from ftstore.kernels.table.row_lists import TOKEN_ROW_BYTES, fetch_row
from ftstore.kernels.table.rows import TableView, Work
from ftstore.kernels.table.words import VocabularyView, find_word

WORDPIECE = declare(cython.const[cython.int], 1)
UNIGRAM = declare(cython.const[cython.int], 2)
BPE = declare(cython.const[cython.int], 3)
BYTE_BPE = declare(cython.const[cython.int], 4)
NOT_SEGMENTED = declare(cython.const[cython.int], -1)
FETCHED_ROWS = declare(cython.const[cython.int], 1024)  # more would leave the cache before their turn
WordTokens = cython.struct(tokens=pointer[int32_t], count=Py_ssize_t)
# Texts that are segmented together: see text_blocks.py.
TextBlock = cython.struct(
    size=Py_ssize_t,
    taken=Py_ssize_t,
    texts=Span[16],
    normalized=Growing,  # all of them, each followed by a gap
    tags=Growing,  # see tags.py
    stops=Py_ssize_t[16],  # each text's end in `normalized`
    fresh=Growing,  # int32: the tokens of some words that were not remembered
    tokens=Growing,  # int32, with a `size` that counts them
    passed=Py_ssize_t,  # the texts whose last word has its tokens
    ends=Py_ssize_t[17],  # 0, and then each text's end in `tokens`
)

# One call's way through a token model's texts. The buffers grow with the longest text.
Segmenter = cython.struct(
    view=pointer[SubwordsView],
    vocabulary=pointer[VocabularyView],
    table=pointer[TableView],  # NULL, or the rows to start fetching as their tokens are found
    known=p_void,  # NULL, or the table of word_memo.py
    characters=p_void,  # NULL, or the table of character_memo.py
    work=pointer[Work],
    watch=pointer[Watch],
    limit=Py_ssize_t,  # the most tokens that count
    unit=bint,
    words=Py_ssize_t,  # in the call so far
    count=Py_ssize_t,  # the text's tokens so far
    given=Py_ssize_t,  # those that have been handed on; NOT_SEGMENTED before the text is split
    fetched=Py_ssize_t,  # the first ones, all of whose rows are on their way
    found=Growing,  # int32
    block=TextBlock,
    normalized=Growing[2],
    marked=Growing,
    lattice=Growing,  # an item for each byte of a word, of the type that its kind of tokenizer needs
    contenders=Growing,  # for `set_contender`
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
        fetch_row(segmenter.table, token, TOKEN_ROW_BYTES)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def emit_token(segmenter: pointer[Segmenter], token: Py_ssize_t) -> cython.int:
    make_room_for(address(segmenter.found), segmenter.count + 1, cython.sizeof(int32_t))
    if cast(cython.size_t, token) >= cast(cython.size_t, segmenter.vocabulary.size):
        segmenter.work.damaged = True
        token = 0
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
