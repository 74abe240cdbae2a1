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
    p_uchar,
    p_void,
    pointer,
    void,
)
from cython.cimports import numpy as cnp
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.libc.stdlib import free, malloc, realloc

from ftstore.kernels.api.binding import bind_space, decode, encode, view_bytes
from ftstore.kernels.api.character_file import load_characters
from ftstore.kernels.api.columns import Column
from ftstore.kernels.api.names import POOLINGS
from ftstore.kernels.api.subword_binding import token_limit
from ftstore.kernels.base.characters import UNSETTLED, flags_of, normal_form, write_case
from ftstore.kernels.base.interrupts import spend
from ftstore.kernels.base.scratch import Arena, release
from ftstore.kernels.base.spans import Span
from ftstore.kernels.subwords.tokenizing import release_segmenter
from ftstore.kernels.table.rows import Work
from ftstore.kernels.text.auto_pieces import AutoTokenizer, normal_token
from ftstore.kernels.text.kept_rows import new_kept_rows
from ftstore.kernels.text.reading import Reading
from ftstore.kernels.text.space import SpaceView
from ftstore.kernels.text.tokens import AUTO, SUBWORDS, WHITESPACE, WORDS, Text, next_token, start_cursor

SPLITTINGS = {"whitespace": WHITESPACE, "words": WORDS, "auto": AUTO}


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
    arena: Arena
    block: p_void
    spans: pointer[Span]
    span_count: Py_ssize_t
    span_room: Py_ssize_t
    texts: pointer[Text]
    text_count: Py_ssize_t
    spare: p_void
    known_words: object
    centred: p_float  # a few texts' vectors on their way into a semantic space
    pinned: list

    def __cinit__(self) -> None:
        self.pinned = []

    def __dealloc__(self) -> None:
        release(address(self.arena))
        free(self.block)
        free(self.spans)
        free(self.texts)
        free(self.spare)
        free(self.centred)
        free(self.reading.auto_tokenizer)
        release_segmenter(address(self.reading.segmenter))

    @cython.cfunc
    def reserve(self, size: Py_ssize_t) -> p_void:
        self.spare = malloc(size + 1)
        if self.spare == cython.NULL:
            raise MemoryError
        return self.spare

    @cython.cfunc
    def add_span(self, word: Any) -> void:
        if self.span_count == self.span_room:
            grown = realloc(self.spans, (2 * self.span_room + 32) * cython.sizeof(Span))
            if grown == cython.NULL:
                raise MemoryError
            self.spans, self.span_room = cast(pointer[Span], grown), 2 * self.span_room + 32
        self.pinned.append(view_bytes(word, self.spans + self.span_count))
        self.span_count += 1
        if self.span_count & 0xFFFF == 0:
            PyErr_CheckSignals()

    @cython.cfunc
    def text_bytes(self) -> Py_ssize_t:
        size: Py_ssize_t = 0
        for i in range(self.span_count):
            size += self.spans[i].size
        return size

    @cython.cfunc
    def add_column(self, column: Column, lower: bint) -> void:
        self.pinned.append(column)
        self.text_count = self.span_count = self.span_room = column.size
        self.texts = cast(pointer[Text], malloc(column.size * cython.sizeof(Text) + 1))
        self.spans = cast(pointer[Span], malloc(column.size * cython.sizeof(Span) + 1))
        if self.texts == cython.NULL or self.spans == cython.NULL:
            raise MemoryError
        for i in range(column.size):
            span = self.spans + i
            span.size = 0
            present: bint = column.read(i, span)
            if present and lower:
                self.pinned.append(view_bytes(lowered(span.data[: span.size]), span))
            self.texts[i] = Text(span, present, present, not present)

    @cython.cfunc
    def keep_rows(self, dim: Py_ssize_t) -> void:
        """Make room for common words' rows, if the texts are long enough to repeat them."""
        if self.text_bytes() >= 8192 and dim <= 1024:
            self.reading.kept = new_kept_rows(address(self.arena), dim)

    @cython.cfunc
    def add_texts(self, texts: Any, rule: Rule) -> void:
        self.reading.rule, self.reading.pooling, lower = rule.splitting, rule.pooling, rule.lower
        if rule.splitting == AUTO and self.reading.segmenter.view != cython.NULL:
            self.reading.rule = SUBWORDS
            if rule.token_rule is not None:
                most, self.reading.segmenter.unit = rule.token_rule
                self.reading.segmenter.limit = token_limit(most)
        elif rule.splitting != WHITESPACE:
            load_characters()
            self.reading.auto_tokenizer = cast(pointer[AutoTokenizer], malloc(cython.sizeof(AutoTokenizer)))
            if self.reading.auto_tokenizer == cython.NULL:
                raise MemoryError
        if isinstance(texts, Column) and rule.function is None:
            self.add_column(texts, lower)
            return
        given: tuple = tuple(texts)
        self.text_count = len(given)
        self.texts = cast(pointer[Text], malloc(len(given) * cython.sizeof(Text) + 1))
        if self.texts == cython.NULL:
            raise MemoryError
        for i in range(len(given)):
            text, before = given[i], self.span_count
            if rule.function is not None and isinstance(text, (str, bytes)):
                text = rule.function(text)
            whole = isinstance(text, (str, bytes))
            missing = not whole and is_missing(text)
            if whole:
                self.add_span(lowered(text) if lower else text)
            elif not missing:
                if type(text) is not list and (not hasattr(text, "__iter__") or isinstance(text, Mapping)):
                    raise TypeError(f"expected a text or a list of tokens, not {type(text).__name__}")
                for token in text:
                    self.add_span(lowered(token) if lower else token)
            self.texts[i] = Text(cython.NULL, self.span_count - before, whole, missing)
        spans = self.spans
        for i in range(len(given)):
            self.texts[i].spans = spans
            spans += self.texts[i].count


@cython.ccall
def lowered(text: Any) -> Any:
    """`str.lower` by the frozen table. The result is bytes, unless the text is an ASCII str."""
    if type(text) is str and text.isascii():
        return text.lower()
    load_characters()
    data = encode(text)
    span = Span(data, len(data))
    call: Call = Call.__new__(Call)
    out = cast(p_uchar, call.reserve(span.size + span.size // 2 + 4))
    at: Py_ssize_t = 0
    size: Py_ssize_t = 0
    after_cased: bint = False
    while at < span.size:
        stop = min(span.size, at + (1 << 20))
        while at < stop:
            # İ, which alone becomes two characters. A bytes object ends in a NUL, so this stays inside it.
            dotted: bint = span.data[at] == 0xC4 and span.data[at + 1] == 0xB0
            size += write_case(span, address(at), False, address(after_cased), out + size)
            if dotted:
                out[size], out[size + 1] = 0xCC, 0x87
                size += 2
        PyErr_CheckSignals()
    return out[:size]


def composed(text: Any) -> str:
    """NFC by the frozen table."""
    load_characters()
    data = encode(text)
    span = Span(data, len(data))
    if not flags_of(span) & UNSETTLED:
        return decode(span)
    call: Call = Call.__new__(Call)
    room = 3 * span.size + 4
    points = cast(cython.p_int, call.reserve(8 * span.size + room))
    return decode(normal_form(span, False, points, cast(p_uchar, points + 2 * span.size), room))


@cython.ccall
def is_missing(value: Any) -> bint:
    """None, NaN, or the marker that pandas or pyarrow puts in an empty cell."""
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return True
    return isinstance(value, (float, np.floating)) and value != value


@cython.cfunc
@cython.inline
def new_vectors(rows: Py_ssize_t, dim: Py_ssize_t) -> cnp.ndarray:
    """Uninitialised float32: (rows, dim), or (dim,) if rows is -1."""
    shape = declare(cnp.npy_intp[2])
    shape[0], shape[1] = rows, dim
    if rows < 0:
        return cnp.PyArray_SimpleNew(1, address(shape[1]), cnp.NPY_FLOAT32)
    return cnp.PyArray_SimpleNew(2, shape, cnp.NPY_FLOAT32)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def floats_of(array: cnp.ndarray) -> p_float:
    return cast(p_float, cnp.PyArray_DATA(array))


def split_texts(texts: Any, rule: Rule) -> list:
    """Tokens without a model, for which "auto" can only normalise and split as "words" does."""
    call: Call = Call.__new__(Call)
    call.add_texts(texts, rule)
    reading = address(call.reading)
    results = []
    for i in range(call.text_count):
        cursor, tokens = start_cursor(call.texts[i], min(reading.rule, WORDS), False), []
        while next_token(address(cursor)):
            token = cursor.token
            spend(address(reading.watch), token.size + 4)
            if cursor.rule == WORDS:
                token = normal_token(reading.auto_tokenizer, token, False)
                if reading.rule == AUTO:
                    token = normal_token(reading.auto_tokenizer, token, True)
            if token.size or cursor.rule != WORDS:
                tokens.append(decode(token))
        results.append(tokens)
    return results
