"""What one call needs: its scratch space, its texts as bytes, and its output array."""

from typing import Any

import cython
import numpy as np
from cython.cimports import numpy as cnp
from cython.cimports.libc.stdlib import free, malloc, realloc

from ftstore.kernels.binding import (
    UINT8,
    data_of,
    decode,
    encode,
    view_bytes,
)
from ftstore.kernels.rows import Work
from ftstore.kernels.tokens import CLASSIFIED, Text, next_token, start_cursor
from ftstore.kernels.words import Span


@cython.final
@cython.cclass
class Call:
    """One call's private memory: scratch space, and its words or texts as spans of bytes."""

    work: Work
    block: cython.p_void
    spans: cython.pointer[Span]
    span_count: cython.Py_ssize_t
    span_room: cython.Py_ssize_t
    texts: cython.pointer[Text]
    spare: cython.p_void
    pinned: list

    def __cinit__(self) -> None:
        self.pinned = []

    def __dealloc__(self) -> None:
        free(self.block)
        free(self.spans)
        free(self.texts)
        free(self.spare)

    @cython.cfunc
    def reserve(self, size: cython.Py_ssize_t) -> cython.p_void:
        self.spare = malloc(size + 1)
        if self.spare == cython.NULL:
            raise MemoryError
        return self.spare

    @cython.cfunc
    def add_span(self, word: Any) -> cython.void:
        if self.span_count == self.span_room:
            grown = realloc(self.spans, (2 * self.span_room + 32) * cython.sizeof(Span))
            if grown == cython.NULL:
                raise MemoryError
            self.spans, self.span_room = cython.cast(cython.pointer[Span], grown), 2 * self.span_room + 32
        self.pinned.append(view_bytes(word, self.spans + self.span_count))
        self.span_count += 1

    @cython.cfunc
    def add_texts(self, texts: tuple, lower: cython.bint) -> cython.void:
        self.texts = cython.cast(cython.pointer[Text], malloc(len(texts) * cython.sizeof(Text) + 1))
        if self.texts == cython.NULL:
            raise MemoryError
        for i in range(len(texts)):
            text, before = texts[i], self.span_count
            whole = isinstance(text, (str, bytes))
            missing = not whole and is_missing(text)
            if whole:
                self.add_span(lowered(text) if lower else text)
            elif not missing:
                if not hasattr(text, "__iter__") or isinstance(text, dict):
                    raise TypeError(f"expected a text or a list of tokens, not {type(text).__name__}")
                for token in text:
                    self.add_span(lowered(token) if lower else token)
            self.texts[i] = Text(cython.NULL, self.span_count - before, whole, missing)
        spans = self.spans
        for i in range(len(texts)):
            self.texts[i].spans = spans
            spans += self.texts[i].count


@cython.cfunc
def lowered(text: Any) -> Any:
    return (text if isinstance(text, str) else encode(text).decode("utf-8", "surrogateescape")).lower()


@cython.ccall
def is_missing(value: Any) -> cython.bint:
    """None, NaN, or the marker that pandas or pyarrow puts in an empty cell."""
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return True
    return isinstance(value, (float, np.floating)) and value != value


@cython.cfunc
@cython.inline
def new_vectors(rows: cython.Py_ssize_t, dim: cython.Py_ssize_t) -> cnp.ndarray:
    """Uninitialised float32: (rows, dim), or (dim,) if rows is -1."""
    shape = cython.declare(cnp.npy_intp[2])
    shape[0], shape[1] = rows, dim
    if rows < 0:
        return cnp.PyArray_EMPTY(1, cython.address(shape[1]), cnp.NPY_FLOAT32, 0)
    return cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT32, 0)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def floats_of(array: cnp.ndarray) -> cython.p_float:
    return cython.cast(cython.p_float, cnp.PyArray_DATA(array))


@cython.cfunc
def class_table(classes: Any) -> cython.p_uchar:
    if classes is None:
        return cython.NULL
    return cython.cast(cython.p_uchar, data_of(classes, UINT8, CLASSIFIED))


def split_texts(texts: tuple, classes: Any, lower: cython.bint) -> list:
    call: Call = Call.__new__(Call)
    call.add_texts(texts, lower)
    results = []
    for i in range(len(texts)):
        cursor, tokens = start_cursor(call.texts[i], class_table(classes), False), []
        while next_token(cython.address(cursor)):
            tokens.append(decode(cursor.token))
        results.append(tokens)
    return results
