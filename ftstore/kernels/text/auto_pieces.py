"""The "auto" tokenizer's memory, with the pieces that it has made of one chunk of text."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_uchar, pointer, uchar, void
from cython.cimports.libc.string import memcmp, memcpy

from ftstore.kernels.base.characters import FOLDS, SYMBOL, UNSETTLED, flags_of, normal_form, read_kind
from ftstore.kernels.base.spans import Span
from ftstore.kernels.table.rows import Work
from ftstore.kernels.text.spelling import find_exact, find_spelling
from ftstore.kernels.text.tokens import CHUNK_BYTES
from ftstore.kernels.vectors.compose import ModelView, is_classifier

Piece = cython.struct(word=Span, entry=Py_ssize_t)
# A place between two letters, with the cheapest way to split the text from there on.
Place = cython.struct(at=cython.int, weight=cython.int, cost=cython.int, next=cython.int, entry=Py_ssize_t)
# A chunk has room to double when it is normalised, and each byte may be a piece.
NORMAL_BYTES = declare(cython.const[cython.int], 2048)
AutoTokenizer = cython.struct(
    model=pointer[ModelView],
    work=pointer[Work],
    flags=cython.int,  # of the chunk's characters
    size=Py_ssize_t,
    pieces=Piece[2048],
    places=Place[2049],
    points=cython.int[4096],  # for `normal_form`
    in_nfc=uchar[2048],
    folded=uchar[2048],
)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def normal_token(tokenizer: pointer[AutoTokenizer], token: Span, fold: bint) -> Span:
    """The token in NFC. The result is `token` itself, or lasts until the next call with this `fold`."""
    if token.size > (NORMAL_BYTES if fold else CHUNK_BYTES):
        return token
    if not flags_of(token) & (FOLDS if fold else UNSETTLED):
        return token
    out: p_uchar = address(tokenizer.folded[0]) if fold else address(tokenizer.in_nfc[0])
    normal = normal_form(token, fold, tokenizer.points, out, NORMAL_BYTES - CHUNK_BYTES // 2)
    return token if normal.size == token.size and memcmp(normal.data, token.data, token.size) == 0 else normal


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_borrowed(tokenizer: pointer[AutoTokenizer], piece: Piece) -> bint:
    """Whether a piece is spelt only in the tokenizer's memory, which its next chunk overwrites."""
    return piece.entry < 0 and tokenizer.in_nfc <= piece.word.data < tokenizer.folded + NORMAL_BYTES


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_piece(tokenizer: pointer[AutoTokenizer], word: Span, entry: Py_ssize_t) -> void:
    if word.size and tokenizer.size < NORMAL_BYTES:
        tokenizer.pieces[tokenizer.size] = Piece(word, entry)
        tokenizer.size += 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_if_stored(tokenizer: pointer[AutoTokenizer], word: Span) -> bint:
    entry = find_spelling(tokenizer.model, word, tokenizer.work)
    if entry >= 0:
        add_piece(tokenizer, word, entry)
    return entry >= 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_mark(tokenizer: pointer[AutoTokenizer], mark: Span) -> void:
    """Punctuation says nothing of a text's subject, but a classifier may have learnt from it."""
    if not mark.size:
        return
    first_size: Py_ssize_t = 0
    if read_kind(mark, address(first_size)) == SYMBOL:
        if not add_if_stored(tokenizer, mark) and first_size > 2:
            add_emoji(tokenizer, mark, first_size)
    elif is_classifier(tokenizer.model):
        add_if_stored(tokenizer, mark)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_emoji(tokenizer: pointer[AutoTokenizer], emoji: Span, first_size: Py_ssize_t) -> void:
    """It may be stored as its first character, with or without the selector of its coloured form."""
    selector, spelled = Span(cast(p_uchar, b"\xef\xb8\x8f"), 3), declare(uchar[8])
    memcpy(spelled, emoji.data, first_size)
    memcpy(address(spelled[first_size]), selector.data, selector.size)
    form = Span(address(spelled[0]), first_size)
    entry = find_exact(tokenizer.model, form, tokenizer.work)
    if entry < 0:
        form.size += selector.size
        entry = find_exact(tokenizer.model, form, tokenizer.work)
    if entry >= 0:
        add_piece(tokenizer, emoji, entry)
