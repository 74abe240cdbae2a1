"""Binds the words that have no row, and checks every size that the kernels trust."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, cast, p_float, p_uchar, pointer, void
from cython.cimports.libc.stdint import uint32_t, uint64_t

from ftstore.kernels.api.binding import FLOAT32, UINT8, UINT32, pin, require
from ftstore.kernels.table.rowless import BLOCK_WORDS, SYMBOL_BYTES, TAG_BITS, RowlessView
from ftstore.system.limits import MAX_ROWS


@cython.cfunc
def bind_rowless(view: pointer[RowlessView], rowless: Any, rows: Py_ssize_t, pinned: list) -> void:
    """`rows` is the number of the other words."""
    require(0 < rowless.size <= MAX_ROWS - rows, "the number of words without rows is out of range")
    require(1 < rowless.list_starts.size < 2**32, "the words without rows have no lists")
    view.size, view.words = rowless.size, rowless.size + rows
    stretches, blocks = view.words // 64 + 1, (view.size + BLOCK_WORDS - 1) // BLOCK_WORDS
    view.has_row = cast(pointer[uint64_t], pin(rowless.has_row, np.uint64, stretches, pinned))
    view.rows_before = cast(pointer[uint32_t], pin(rowless.rows_before, UINT32, stretches, pinned))
    view.symbols = cast(p_uchar, pin(rowless.symbols, UINT8, 256 * SYMBOL_BYTES, pinned))
    view.code_count, view.list_count = rowless.codes.size, rowless.list_starts.size - 1
    view.codes = cast(p_uchar, pin(rowless.codes, UINT8, view.code_count, pinned))
    view.blocks = cast(pointer[uint32_t], pin(rowless.blocks, UINT32, blocks, pinned))
    view.list_starts = cast(pointer[uint32_t], pin(rowless.list_starts, UINT32, view.list_count + 1, pinned))
    view.hint_bits = TAG_BITS + rowless.blocks.size.bit_length()
    view.hints = cast(p_uchar, pin(rowless.hints, UINT8, view.size * view.hint_bits // 8 + 8, pinned))
    view.lengths = cast(p_uchar, pin(rowless.lengths, UINT8, view.size, pinned))
    view.length_levels = cast(p_float, pin(rowless.length_levels, FLOAT32, 256, pinned))
