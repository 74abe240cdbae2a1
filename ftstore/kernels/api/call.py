"""What one call needs: its scratch space, its texts as bytes, and its output array."""

from collections.abc import Mapping
from typing import Any

import cython
import numpy as np
from cython import (
    Py_ssize_t,
    address,
    bint,
    cast,
    declare,
    p_float,
    p_void,
    pointer,
    void,
)
from cython.cimports import numpy as cnp
from cython.cimports.cpython.exc import PyErr_CheckSignals

from ftstore.kernels.api.binding import bind_space, decode, encode, view_bytes
from ftstore.kernels.api.character_file import load_characters
from ftstore.kernels.api.columns import Column
from ftstore.kernels.api.names import POOLINGS, SPLITTINGS
from ftstore.kernels.api.subword_binding import token_limit
from ftstore.kernels.base.interrupts import TOKEN_EFFORT, spend
from ftstore.kernels.base.scratch import Arena, release, take
from ftstore.kernels.base.spans import Span
from ftstore.kernels.subwords.tokenizing import release_segmenter
from ftstore.kernels.table.rows import Work
from ftstore.kernels.text.auto_pieces import AutoTokenizer
from ftstore.kernels.text.normal_forms import (
    cursor_without_model,
    token_without_model,
    write_in_nfc,
    write_lowered,
)
from ftstore.kernels.text.reading import Reading
from ftstore.kernels.text.space import SpaceView
from ftstore.kernels.text.tokens import AUTO, SUBWORDS, WHITESPACE, Text, next_token

BETWEEN_SIGNAL_CHECKS = declare(cython.const[cython.int], 1 << 16)  # words


@cython.final
@cython.cclass
class Rule:
    """A text rule as the kernels take it. A `function` splits each text first, in Python.

    With `space`, a `Semantic`, unit words are pooled into that space, and its vectors have `width` values.
    """

    splitting: cython.int
    lower: bint
    pooling: cython.int
    function = declare(object, visibility="readonly")
    # For a token model: the most tokens that count, and whether to normalise, in place of its own.
    token_rule = declare(tuple, visibility="public")
    width = declare(Py_ssize_t, visibility="readonly")  # 0 without a space
    space: SpaceView
    pinned: list

    def __init__(
        self, splitting: str, lower: bint, pooling: str, function: Any = None, space: Any = None
    ) -> None:
        self.splitting, self.lower, self.pooling = SPLITTINGS[splitting], lower, POOLINGS[pooling]
        self.function, self.pinned = function, []
        if space is not None:
            bind_space(address(self.space), space, self.pinned)
            self.width = self.space.width


@cython.final
@cython.cclass
class Tally:
    """What the threads of one call on texts share: counts of tokens, and a flag that stops them all."""

    stopped = declare(bint, visibility="public")
    tokens = declare(Py_ssize_t, visibility="public")
    composed = declare(Py_ssize_t, visibility="readonly")
    lost = declare(Py_ssize_t, visibility="public")
    listed = declare(Py_ssize_t, visibility="readonly")
    phrases = declare(Py_ssize_t, visibility="readonly")
    sentences = declare(Py_ssize_t, visibility="readonly")


@cython.final
@cython.cclass
class Call:
    """One call's private memory: scratch space, and its words or texts as spans of bytes."""

    arena: Arena
    work: Work
    reading: Reading
    texts: pointer[Text]
    text_count: Py_ssize_t
    span_count: Py_ssize_t
    text_bytes: Py_ssize_t
    known_words: object
    pinned: list  # what the spans point into

    def __cinit__(self) -> None:
        self.pinned = []

    def __dealloc__(self) -> None:
        release(address(self.arena))
        release_segmenter(address(self.reading.segmenter))

    @cython.cfunc
    def take(self, count: Py_ssize_t, item_bytes: Py_ssize_t) -> p_void:
        return take(address(self.arena), count, item_bytes)

    @cython.cfunc
    @cython.inline
    def point_at(self, word: Any, lower: bint, span: pointer[Span]) -> Any:
        """Returns the object that must be pinned for as long as the span is used."""
        owner = view_bytes(lowered(word) if lower else word, span)
        self.text_bytes += span.size
        self.span_count += 1
        if self.span_count % BETWEEN_SIGNAL_CHECKS == 0:
            PyErr_CheckSignals()
        return owner

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def list_words(self, words: Any, lower: bint, text: pointer[Text]) -> cython.int:
        """Make `text` the list of these words."""
        given: tuple = tuple(words)
        spans = cast(pointer[Span], self.take(len(given), cython.sizeof(Span)))
        self.pinned.append(given)
        for i in range(len(given)):
            word = given[i]
            owner = self.point_at(word, lower, spans + i)
            if owner is not word:
                self.pinned.append(owner)
        text[0] = Text(spans=spans, count=len(given), split=False, missing=False)
        return 0

    @cython.cfunc
    def add_texts(self, texts: Any, rule: Rule) -> void:
        self.follow(rule)
        if isinstance(texts, Column) and rule.function is None:
            self.add_column(texts, rule.lower)
        else:
            self.add_objects(tuple(texts), rule)

    @cython.cfunc
    def follow(self, rule: Rule) -> void:
        reading = address(self.reading)
        reading.rule, reading.pooling = rule.splitting, rule.pooling
        is_token_model: bint = reading.segmenter.view != cython.NULL
        if rule.splitting == AUTO and is_token_model:
            reading.rule = SUBWORDS
            if rule.token_rule is not None:
                most, reading.segmenter.unit = rule.token_rule
                reading.segmenter.limit = token_limit(most)
        elif rule.splitting != WHITESPACE:
            load_characters()
            reading.auto_tokenizer = cast(pointer[AutoTokenizer], self.take(1, cython.sizeof(AutoTokenizer)))

    @cython.cfunc
    def make_texts(self, count: Py_ssize_t) -> pointer[Span]:
        """Start them all as whole texts, and return their spans, which are yet to be filled."""
        self.texts, self.text_count = cast(pointer[Text], self.take(count, cython.sizeof(Text))), count
        spans = cast(pointer[Span], self.take(count, cython.sizeof(Span)))
        for i in range(count):
            self.texts[i] = Text(spans=spans + i, count=1, split=True, missing=False)
        return spans

    @cython.cfunc
    def add_column(self, column: Column, lower: bint) -> void:
        self.pinned.append(column)
        spans = self.make_texts(column.size)
        for i in range(column.size):
            if not column.read(i, spans + i):
                self.texts[i] = missing_text()
            elif lower:
                self.pinned.append(self.point_at(spans[i].data[: spans[i].size], True, spans + i))
            else:
                self.text_bytes += spans[i].size

    @cython.cfunc
    def add_objects(self, texts: tuple, rule: Rule) -> void:
        spans = self.make_texts(len(texts))
        for i in range(len(texts)):
            text = texts[i]
            if rule.function is not None and isinstance(text, (str, bytes)):
                text = rule.function(text)
            if isinstance(text, (str, bytes)):
                self.pinned.append(self.point_at(text, rule.lower, spans + i))
            elif is_missing(text):
                self.texts[i] = missing_text()
            elif type(text) is list or (hasattr(text, "__iter__") and not isinstance(text, Mapping)):
                self.list_words(text, rule.lower, self.texts + i)
            else:
                raise TypeError(f"expected a text or a list of tokens, not {type(text).__name__}")


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def missing_text() -> Text:
    return Text(spans=cython.NULL, count=0, split=False, missing=True)


@cython.ccall
def lowered(text: Any) -> Any:
    """`str.lower` by the frozen table. The result is bytes, unless the text is an ASCII str."""
    if type(text) is str and text.isascii():
        return text.lower()
    load_characters()
    data, arena = encode(text), Arena(cython.NULL, cython.NULL, 0)
    try:
        small = declare(Span)
        write_lowered(Span(data, len(data)), address(arena), address(small))
        return small.data[: small.size]
    finally:
        release(address(arena))


def in_nfc(text: Any) -> str:
    """By the frozen table."""
    load_characters()
    data, arena = encode(text), Arena(cython.NULL, cython.NULL, 0)
    try:
        normal = declare(Span)
        write_in_nfc(Span(data, len(data)), address(arena), address(normal))
        return decode(normal)
    finally:
        release(address(arena))


@cython.ccall
def is_missing(value: Any) -> bint:
    """None, NaN, or the marker that pandas or pyarrow puts in an empty cell."""
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return True
    return isinstance(value, (float, np.floating)) and value != value


@cython.cfunc
@cython.inline
def new_vector(dim: cnp.npy_intp) -> cnp.ndarray:
    """Uninitialised float32."""
    return cnp.PyArray_SimpleNew(1, address(dim), cnp.NPY_FLOAT32)


@cython.cfunc
@cython.inline
def new_vectors(rows: Py_ssize_t, dim: Py_ssize_t) -> cnp.ndarray:
    shape = declare(cnp.npy_intp[2])
    shape[0], shape[1] = rows, dim
    return cnp.PyArray_SimpleNew(2, shape, cnp.NPY_FLOAT32)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def floats_of(array: cnp.ndarray) -> p_float:
    return cast(p_float, cnp.PyArray_DATA(array))


def split_texts(texts: Any, rule: Rule) -> list:
    """Each text's tokens, without a model."""
    call: Call = Call.__new__(Call)
    call.add_texts(texts, rule)
    reading = address(call.reading)
    results = []
    for i in range(call.text_count):
        cursor, tokens = cursor_without_model(call.texts[i], rule.splitting), []
        while next_token(address(cursor)):
            spend(address(reading.watch), cursor.token.size + TOKEN_EFFORT)
            if not cursor.text.split:  # a listed token stays as it is
                tokens.append(decode(cursor.token))
                continue
            token = token_without_model(reading.auto_tokenizer, cursor.token, rule.splitting)
            if token.size:
                tokens.append(decode(token))
        results.append(tokens)
    return results
