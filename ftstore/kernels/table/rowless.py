"""Words that have no row: their coded spellings, the lists that find them, and their places among the others.

They are numbered from 0 in the order of their indexes. format.md describes the arrays.
"""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, p_uchar, pointer
from cython.cimports.libc.stdint import uint32_t, uint64_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.base.arith import bits_below, lowest_bit
from ftstore.kernels.base.spans import GOLDEN, Span, same_word, slot_among
from ftstore.kernels.table.rows import Work
from ftstore.kernels.table.words import ABSENT

RowlessView = cython.struct(
    size=Py_ssize_t,  # 0: every word has a row
    words=Py_ssize_t,  # with those that have one
    has_row=pointer[uint64_t],
    rows_before=pointer[uint32_t],
    symbols=p_uchar,
    codes=p_uchar,
    code_count=Py_ssize_t,
    blocks=pointer[uint32_t],
    list_starts=pointer[uint32_t],
    list_count=Py_ssize_t,
    hints=p_uchar,
    hint_bits=cython.int,
    lengths=p_uchar,
    length_levels=p_float,
)
BLOCK_WORDS = declare(cython.const[cython.int], 32)
TAG_BITS = declare(cython.const[cython.int], 7)  # of a hint; the others are a block's number
SYMBOL_BYTES = declare(cython.const[cython.int], 8)  # the last holds these two fields:
SYMBOL_SIZE = declare(cython.const[cython.int], 7)
ENDS_WORD = declare(cython.const[cython.int], 128)
LITERAL_FOLLOWS = declare(cython.const[cython.int], 255)  # the one code that names no symbol
LONGEST_ROWLESS = declare(cython.const[cython.int], 240)  # bytes; `Work.spelling` has two symbols more


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def read_spelling(rowless: pointer[RowlessView], at: pointer[Py_ssize_t], work: pointer[Work]) -> Span:
    """The word whose codes start at `at`, which moves past them. It lasts until the next one is read."""
    codes, symbols, end, place = rowless.codes, rowless.symbols, rowless.code_count, at[0]
    out: p_uchar = work.spelling
    size: Py_ssize_t = 0
    while place < end and size <= LONGEST_ROWLESS:
        code = codes[place]
        place += 1
        if code == LITERAL_FOLLOWS and place < end:
            out[size] = codes[place]
            size, place = size + 1, place + 1
            continue
        symbol = symbols + SYMBOL_BYTES * code
        fields = symbol[SYMBOL_BYTES - 1]
        memcpy(out + size, symbol, SYMBOL_BYTES)
        size += fields & SYMBOL_SIZE
        if fields & ENDS_WORD and size <= LONGEST_ROWLESS:
            at[0] = place
            return Span(out, size)
    work.damaged = True
    return Span(out, 0)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def codes_start(rowless: pointer[RowlessView], number: Py_ssize_t) -> Py_ssize_t:
    """Where a word's codes start: after as many ends of words as there are words before it in its block."""
    at: Py_ssize_t = rowless.blocks[number // BLOCK_WORDS]
    before: Py_ssize_t = number % BLOCK_WORDS
    while before and at < rowless.code_count:
        code = rowless.codes[at]
        at += 1
        if code == LITERAL_FOLLOWS:
            at += 1
        else:
            before -= rowless.symbols[SYMBOL_BYTES * code + SYMBOL_BYTES - 1] // ENDS_WORD
    return at


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def rowless_word(rowless: pointer[RowlessView], number: Py_ssize_t, work: pointer[Work]) -> Span:
    """It lasts until the next one is read."""
    at: Py_ssize_t = codes_start(rowless, number)
    return read_spelling(rowless, address(at), work)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def rowless_tag(hashed: uint32_t) -> uint32_t:
    return cast(uint32_t, hashed * GOLDEN) >> (32 - TAG_BITS)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def hint_at(rowless: pointer[RowlessView], place: Py_ssize_t) -> uint64_t:
    bit = place * rowless.hint_bits
    eight: uint64_t = 0
    memcpy(address(eight), rowless.hints + (bit >> 3), 8)
    return eight >> (bit & 7) & ((cast(uint64_t, 1) << rowless.hint_bits) - 1)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def may_be_rowless(rowless: pointer[RowlessView], hashed: uint32_t) -> bint:
    """A look at the hints alone."""
    starts, tag = rowless.list_starts + slot_among(hashed, rowless.list_count), rowless_tag(hashed)
    fitting: Py_ssize_t = 0
    first: Py_ssize_t = starts[0]
    last: Py_ssize_t = starts[1]
    last = min(last, rowless.size)
    for place in range(first, last):
        fitting += hint_at(rowless, place) & ((1 << TAG_BITS) - 1) == tag
    return fitting > 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_in_block(
    rowless: pointer[RowlessView], block: Py_ssize_t, word: Span, work: pointer[Work]
) -> Py_ssize_t:
    first = block * BLOCK_WORDS
    if first >= rowless.size:
        work.damaged = True
        return ABSENT
    at: Py_ssize_t = rowless.blocks[block]
    for number in range(first, min(first + BLOCK_WORDS, rowless.size)):
        if same_word(read_spelling(rowless, address(at), work), word):
            return number
    return ABSENT


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_rowless(
    rowless: pointer[RowlessView], word: Span, hashed: uint32_t, work: pointer[Work]
) -> Py_ssize_t:
    """The word's number, or ABSENT. `word` must not be one that was just read from here."""
    starts, tag = rowless.list_starts + slot_among(hashed, rowless.list_count), rowless_tag(hashed)
    first: Py_ssize_t = starts[0]
    last: Py_ssize_t = starts[1]
    if first > last or last > rowless.size:
        work.damaged = True
        return ABSENT
    for place in range(first, last):
        hint = hint_at(rowless, place)
        if hint & ((1 << TAG_BITS) - 1) == tag:
            number = find_in_block(rowless, hint >> TAG_BITS, word, work)
            if number >= 0:
                return number
    return ABSENT


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def index_has_row(rowless: pointer[RowlessView], index: Py_ssize_t) -> bint:
    return rowless.has_row[index >> 6] >> (index & 63) & 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def rows_before_index(rowless: pointer[RowlessView], index: Py_ssize_t, work: pointer[Work]) -> Py_ssize_t:
    """How many of the words before this one have a row. `index` may be that of the end."""
    rows: Py_ssize_t = rowless.rows_before[index >> 6] + bits_below(rowless.has_row[index >> 6], index)
    least, most = max(index - rowless.size, 0), min(index, rowless.words - rowless.size)
    if not least <= rows <= most:
        work.damaged = True
        return least
    return rows


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def alike_before(rowless: pointer[RowlessView], stretch: Py_ssize_t, with_row: bint) -> Py_ssize_t:
    """How many words of one kind come before a stretch of 64."""
    rows: Py_ssize_t = rowless.rows_before[stretch]
    return rows if with_row else 64 * stretch - rows


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def index_of_number(
    rowless: pointer[RowlessView], number: Py_ssize_t, with_row: bint, work: pointer[Work]
) -> Py_ssize_t:
    """The index of the word that has this number among those with a row, or among those without."""
    stretch: Py_ssize_t = 0
    size: Py_ssize_t = (rowless.words >> 6) + 1
    while size > 1:
        half = size >> 1
        stretch += half if alike_before(rowless, stretch + half, with_row) <= number else 0
        size -= half
    bits: uint64_t = rowless.has_row[stretch] if with_row else ~rowless.has_row[stretch]
    for _ in range(min(number - alike_before(rowless, stretch, with_row), 64)):
        bits &= bits - 1
    index = 64 * stretch + lowest_bit(bits)
    if not bits or index >= rowless.words:
        work.damaged = True
        return 0
    return index
