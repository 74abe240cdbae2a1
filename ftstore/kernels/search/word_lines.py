"""Words that have no row, spelt out end to end so that their n-grams can be hashed together."""

import cython
from cython import Py_ssize_t, address, bint, declare, p_uchar, pointer, uchar, void
from cython.cimports.libc.stdint import int32_t, uint32_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.base.spans import Span
from ftstore.kernels.table.rowless import ENDS_WORD, LITERAL_FOLLOWS, SYMBOL_BYTES, SYMBOL_SIZE, RowlessView
from ftstore.kernels.table.rows import Work

LINE_WORDS = declare(cython.const[cython.int], 128)
LINE_FULL = declare(cython.const[cython.int], 1000)  # bytes, after which a symbol and SHORT_WORD still fit
SHORT_WORD = declare(cython.const[cython.int], 32)  # bytes that are copied without a look at the size
BRACKETS = declare(cython.const[cython.int], 2)
# Words in their brackets, end to end.
Line = cython.struct(
    count=Py_ssize_t, starts=int32_t[129], text=uchar[1088], numbers=uint32_t[128], sums=cython.float[128]
)
# The words from `number` up to `last`, whose codes start at `place`.
Unread = cython.struct(number=Py_ssize_t, last=Py_ssize_t, place=Py_ssize_t)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def read_line(
    rowless: pointer[RowlessView], unread: pointer[Unread], line: pointer[Line], work: pointer[Work]
) -> void:
    """Spell as many of the unread words as fit. There is no branch on a word's end, to be mispredicted."""
    codes, symbols, end, place = rowless.codes, rowless.symbols, rowless.code_count, unread.place
    first, places = unread.number, declare(Py_ssize_t[129])
    most: Py_ssize_t = min(unread.last - first, LINE_WORDS)
    text: p_uchar = line.text
    count: Py_ssize_t = 0
    size: Py_ssize_t = 1
    text[0], line.starts[0] = ord("<"), 0
    while count < most and size < LINE_FULL and place < end:
        code: Py_ssize_t = codes[place]
        place += 1
        if code == LITERAL_FOLLOWS and place < end:
            text[size] = codes[place]
            size, place = size + 1, place + 1
            continue
        symbol = symbols + SYMBOL_BYTES * code
        fields: Py_ssize_t = symbol[SYMBOL_BYTES - 1]
        memcpy(text + size, symbol, SYMBOL_BYTES)
        size += fields & SYMBOL_SIZE
        # These are written as if the word ended here, and are overwritten if it goes on.
        text[size], text[size + 1] = ord(">"), ord("<")
        line.starts[count + 1], places[count + 1] = size + 1, place
        ended: Py_ssize_t = fields // ENDS_WORD
        size, count = size + BRACKETS * ended, count + ended
    for at in range(count):
        line.numbers[at] = first + at
    line.count = count
    if count:
        unread.number, unread.place = first + count, places[count]
    else:
        work.damaged, unread.number = True, unread.last


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def word_in_line(line: pointer[Line], at: Py_ssize_t) -> Span:
    return Span(address(line.text[line.starts[at] + 1]), line.starts[at + 1] - line.starts[at] - BRACKETS)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def has_room(line: pointer[Line], word: Span) -> bint:
    return line.count < LINE_WORDS and line.starts[line.count] + word.size < LINE_FULL


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def append_to_line(line: pointer[Line], word: Span, number: uint32_t) -> void:
    """`word` is in another line, so it has its brackets, and SHORT_WORD bytes of it can be read."""
    out: p_uchar = address(line.text[line.starts[line.count]])
    size: Py_ssize_t = word.size + BRACKETS
    memcpy(out, word.data - 1, SHORT_WORD)
    if size > SHORT_WORD:
        memcpy(out, word.data - 1, size)
    line.starts[line.count + 1], line.numbers[line.count] = line.starts[line.count] + size, number
    line.count += 1
