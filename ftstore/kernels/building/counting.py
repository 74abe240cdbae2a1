"""Reading a corpus: each different token gets a number and a count."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, address, bint, cast, declare, p_uchar, pointer, void
from cython.cimports.libc.stdint import int64_t, uint32_t
from cython.cimports.libc.string import memchr

from ftstore.kernels.api.binding import INT64, UINT8, UINT32, allocate, data_of
from ftstore.kernels.api.character_file import load_characters
from ftstore.kernels.api.names import SPLITTINGS
from ftstore.kernels.base.spans import Span
from ftstore.kernels.learning.lexicon import (
    LINE_END,
    LexiconView,
    Numbered,
    count_numbers,
    fill_slots,
    number_tokens,
)
from ftstore.kernels.text.auto_pieces import AutoTokenizer
from ftstore.kernels.text.normal_forms import cursor_without_model
from ftstore.kernels.text.tokens import WHITESPACE, Text
from ftstore.system.limits import MAX_ROWS, MAX_VOCABULARY_BYTES


@cython.final
@cython.cclass
class Lexicon:
    """The tokens met so far, numbered as they first came. Token i is `data[offsets[i]:offsets[i + 1]]`."""

    view: LexiconView
    inside_line: bint
    slots: Any
    pinned: list
    data = declare(object, visibility="readonly")
    offsets = declare(object, visibility="readonly")
    counts = declare(object, visibility="readonly")  # with zeros past the last token

    def __init__(self, splitting: str) -> None:
        self.view.splitting = SPLITTINGS[splitting]
        if self.view.splitting != WHITESPACE:
            load_characters()
        self.pinned = []
        self.view.tokenizer = cast(
            pointer[AutoTokenizer], allocate(cython.sizeof(AutoTokenizer), self.pinned)
        )
        self.data, self.offsets, self.counts = np.zeros(0, UINT8), np.zeros(1, UINT32), np.zeros(0, INT64)
        self.view.words.size = 1  # the empty token
        self.grow_data(1)
        self.grow_table()

    def __len__(self) -> int:
        return self.view.words.size

    def read(self, text: bytes, ends_blank_lines: bint = False) -> Any:
        """Count the tokens of `text`, which ends between two of them, and return their uint32 numbers."""
        numbers = np.empty(len(text) + 1, UINT32)
        out = Numbered(cast(pointer[uint32_t], data_of(numbers, UINT32, len(text) + 1)), 0)
        rest = Span(text, len(text))
        with cython.nogil:
            while rest.size > 0:
                end = cast(p_uchar, memchr(rest.data, ord("\n"), rest.size))
                line = Span(rest.data, rest.size if end == cython.NULL else end - rest.data)
                self.read_line(line, address(out))
                if end != cython.NULL and (self.inside_line or ends_blank_lines):
                    out.numbers[out.size], self.inside_line = LINE_END, False
                    out.size += 1
                rest = Span(rest.data + line.size + 1, rest.size - line.size - 1)
            count_numbers(address(self.view), out)
        return numbers[: out.size]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def read_line(self, line: Span, out: pointer[Numbered]) -> cython.int:
        words, before = address(self.view.words), out.size
        text = Text(spans=address(line), count=1, split=True, missing=False)
        cursor = cursor_without_model(text, self.view.splitting)
        while not number_tokens(address(self.view), address(cursor), out):
            with cython.gil:
                if words.size == self.view.room:
                    self.grow_table()
                else:
                    self.grow_data(words.offsets[words.size] + cursor.token.size)
        if out.size > before:
            self.inside_line = True
        return 0

    @cython.cfunc
    def grow_data(self, needed: Py_ssize_t) -> void:
        if needed > MAX_VOCABULARY_BYTES:
            raise OverflowError(f"its different tokens take over {MAX_VOCABULARY_BYTES:,} bytes")
        words = address(self.view.words)
        self.data = widened(self.data, min(2 * needed, MAX_VOCABULARY_BYTES))
        words.data_size = len(self.data)
        words.data = cast(p_uchar, data_of(self.data, UINT8, words.data_size))

    @cython.cfunc
    def grow_table(self) -> void:
        words = address(self.view.words)
        if words.size >= MAX_ROWS:
            raise OverflowError(f"it has over {MAX_ROWS:,} different tokens")
        room: Py_ssize_t = 2 * self.view.room + 1  # all ones, so it serves as the mask of an index
        self.offsets, self.counts = widened(self.offsets, room + 1), widened(self.counts, room)
        self.slots = np.zeros(2 * room, UINT32)
        self.view.room, words.slot_count, words.index_mask = room, 2 * room, room
        words.slots = cast(pointer[uint32_t], data_of(self.slots, UINT32, words.slot_count))
        words.offsets = cast(pointer[uint32_t], data_of(self.offsets, UINT32, room + 1))
        self.view.counts = cast(pointer[int64_t], data_of(self.counts, INT64, room))
        firsts = np.empty(words.size, INT64)
        fill_slots(words, cast(pointer[int64_t], data_of(firsts, INT64, words.size)), address(self.view.work))


@cython.cfunc
def widened(array: Any, size: Py_ssize_t) -> Any:
    wider = np.zeros(size, array.dtype)
    wider[: len(array)] = array
    return wider
