"""Reading a corpus: each different token gets a number and a count."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, address, bint, cast, declare, p_uchar, pointer, void
from cython.cimports.libc.stdint import int64_t, uint32_t
from cython.cimports.libc.string import memchr, memcpy

from ftstore.kernels.api.binding import INT64, UINT8, UINT32, allocate, data_of
from ftstore.kernels.api.character_file import load_characters
from ftstore.kernels.base.spans import Span, hash_word
from ftstore.kernels.table.rows import Work
from ftstore.kernels.table.words import VocabularyView, find_word, slot_tag, word_at
from ftstore.kernels.text.auto_pieces import AutoTokenizer, normal_token
from ftstore.kernels.text.tokens import AUTO, WHITESPACE, WORDS, Text, next_token, start_cursor
from ftstore.system.limits import MAX_ROWS, MAX_VOCABULARY_BYTES

LINE_END = declare(cython.const[cython.uint], 0)  # the number of the empty token, which ends each line


@cython.final
@cython.cclass
class Lexicon:
    """The tokens met so far, numbered as they first came. Token i is `data[offsets[i]:offsets[i + 1]]`."""

    view: VocabularyView
    work: Work
    splitting: cython.int
    pieces: pointer[AutoTokenizer]
    tallies: pointer[int64_t]
    room: Py_ssize_t
    inside_line: bint
    slots: Any
    pinned: list
    data = declare(object, visibility="readonly")
    offsets = declare(object, visibility="readonly")
    counts = declare(object, visibility="readonly")  # with zeros past the last token

    def __init__(self, splitting: str) -> None:
        self.splitting, self.pinned = {"whitespace": WHITESPACE, "words": WORDS, "auto": AUTO}[splitting], []
        if self.splitting != WHITESPACE:
            load_characters()
        self.pieces = cast(pointer[AutoTokenizer], allocate(cython.sizeof(AutoTokenizer), self.pinned))
        self.data, self.offsets, self.counts = np.zeros(0, UINT8), np.zeros(1, UINT32), np.zeros(0, INT64)
        self.grow_data(1)
        self.grow_table()
        self.number(Span(self.view.data, 0))

    def __len__(self) -> int:
        return self.view.size

    def read(self, text: bytes) -> Any:
        """Count the tokens of `text`, which ends between two of them, and return their uint32 numbers."""
        numbers = np.empty(len(text) + 1, UINT32)
        out = cast(pointer[uint32_t], data_of(numbers, UINT32, len(text) + 1))
        rest = Span(text, len(text))
        size: Py_ssize_t = 0
        while rest.size > 0:
            end = cast(p_uchar, memchr(rest.data, 10, rest.size))
            line = Span(rest.data, rest.size if end == cython.NULL else end - rest.data)
            cursor = start_cursor(Text(address(line), 1, True, False), min(self.splitting, WORDS), False)
            while next_token(address(cursor)):
                token = cursor.token
                if self.splitting != WHITESPACE:
                    token = normal_token(self.pieces, token, False)
                if self.splitting == AUTO:
                    token = normal_token(self.pieces, token, True)
                if token.size:
                    out[size], self.inside_line = self.number(token), True
                    size += 1
            if end != cython.NULL and self.inside_line:
                out[size], self.inside_line = LINE_END, False
                size += 1
            rest = Span(rest.data + line.size + 1, rest.size - line.size - 1)
        for i in range(size):
            self.tallies[out[i]] += 1
        return numbers[:size]

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1)
    def number(self, token: Span) -> Py_ssize_t:
        view, hashed = address(self.view), hash_word(token)
        found = find_word(view, token, hashed, address(self.work))
        if found >= 0:
            return found
        start: Py_ssize_t = view.offsets[view.size]
        if start + token.size > view.data_size:
            self.grow_data(start + token.size)
        memcpy(view.data + start, token.data, token.size)
        view.size += 1
        view.offsets[view.size] = start + token.size
        view.slots[-1 - found] = slot_tag(view, hashed) | cast(uint32_t, view.size)
        if view.size == self.room:
            self.grow_table()
        return view.size - 1

    @cython.cfunc
    def grow_data(self, needed: Py_ssize_t) -> void:
        if needed > MAX_VOCABULARY_BYTES:
            raise OverflowError(f"its different tokens take over {MAX_VOCABULARY_BYTES:,} bytes")
        self.data = widened(self.data, min(2 * needed, MAX_VOCABULARY_BYTES))
        self.view.data_size = len(self.data)
        self.view.data = cast(p_uchar, data_of(self.data, UINT8, self.view.data_size))

    @cython.cfunc
    def grow_table(self) -> void:
        view, work = address(self.view), address(self.work)
        if view.size >= MAX_ROWS:
            raise OverflowError(f"it has over {MAX_ROWS:,} different tokens")
        self.room = 2 * self.room + 1
        self.offsets, self.counts = widened(self.offsets, self.room + 1), widened(self.counts, self.room)
        view.slot_count, view.index_mask = 2 * self.room, self.room
        self.slots = np.zeros(view.slot_count, UINT32)
        view.slots = cast(pointer[uint32_t], data_of(self.slots, UINT32, view.slot_count))
        view.offsets = cast(pointer[uint32_t], data_of(self.offsets, UINT32, self.room + 1))
        self.tallies = cast(pointer[int64_t], data_of(self.counts, INT64, self.room))
        for i in range(view.size):
            word = word_at(view, i, work)
            hashed = hash_word(word)
            slot = -1 - find_word(view, word, hashed, work)
            view.slots[slot] = slot_tag(view, hashed) | cast(uint32_t, i + 1)


@cython.cfunc
def widened(array: Any, size: Py_ssize_t) -> Any:
    wider = np.zeros(size, array.dtype)
    wider[: len(array)] = array
    return wider
