"""Compiled loops over foreign files. Each takes contiguous uint8 arrays and stays inside them."""

import re

import cython
import numpy as np
from cython import Py_ssize_t, address, bint, cast, declare, p_float, p_uchar, uchar
from cython.cimports.libc.string import memchr, memcpy

# What a person would take for a number, which is more than `_number` accepts.
NUMBER_LIKE = re.compile(rb"[-+]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)

_ENOUGH_DIGITS = declare(
    cython.ulonglong, 100_000_000_000_000_000
)  # later ones are below a double's precision
_TENS = declare(cython.double[129])
for _power in range(129):
    _TENS[_power] = float(f"1e{_power - 64}")


@cython.cfunc
def _address(array: object) -> p_uchar:
    start: cython.size_t = array.ctypes.data
    return cast(p_uchar, start)


def fasttext_entries(data: np.ndarray, at: Py_ssize_t, count: Py_ssize_t) -> tuple:
    """Walk up to `count` dictionary entries. Returns (start, length, count, type) rows, and their end."""
    entries = np.empty((count, 4), np.int64)
    out = cast(cython.p_longlong, _address(entries))
    base: p_uchar = _address(data)
    size: Py_ssize_t = len(data)
    found: Py_ssize_t = 0
    while found < count and size - at >= 10:
        nul = cast(p_uchar, memchr(base + at, 0, size - at - 9))
        if not nul:
            break
        out[0], out[1], out[3] = at, nul - base - at, nul[9]
        memcpy(out + 2, nul + 1, 8)
        at = nul - base + 10
        out += 4
        found += 1
    return entries[:found], at


def binary_rows(data: np.ndarray, at: Py_ssize_t, count: Py_ssize_t, row_bytes: Py_ssize_t) -> tuple:
    """Walk word2vec rows. Returns (start, length) of the first `count` words, all rows' number and end."""
    words = np.empty((count, 2), np.int64)
    out = cast(cython.p_longlong, _address(words))
    base: p_uchar = _address(data)
    size: Py_ssize_t = len(data)
    found: Py_ssize_t = 0
    while True:
        while at < size and base[at] == 10:
            at += 1
        if size - at <= row_bytes:
            break
        space = cast(p_uchar, memchr(base + at, 32, size - at - row_bytes))
        if not space:
            break
        if found < count:
            out[2 * found], out[2 * found + 1] = at, space - base - at
        at = space - base + 1 + row_bytes
        found += 1
    return words[:found], found, at


@cython.cfunc
@cython.exceptval(-1, check=False)
def _wild_values(at: p_uchar, dim: Py_ssize_t, enough: Py_ssize_t) -> Py_ssize_t:
    """Count, up to `enough`, the float32 that are neither zero nor from 2**-30 to 2**16 in size."""
    wild: Py_ssize_t = 0
    bits: cython.uint = 0
    end: p_uchar = at + 4 * dim
    while at < end and wild < enough:
        memcpy(address(bits), at, 4)
        bits &= 0x7FFFFFFF
        wild += bits != 0 and not 97 <= bits >> 23 < 143
        at += 4
    return wild


def later_starts(data: np.ndarray, starts: np.ndarray, dim: Py_ssize_t) -> tuple:
    """Find the word2vec rows that begin with text and a space, after which sound values follow.

    `starts` is int64. Returns (row, bytes to skip, whether that reading has fewer wild values) for each,
    and how many of the other rows among the first thousand have a wild value.
    """
    base: p_uchar = _address(data)
    size: Py_ssize_t = len(data)
    start = cast(cython.p_longlong, _address(starts))
    found: list = []
    wild_rows: Py_ssize_t = 0
    row: Py_ssize_t
    skip: Py_ssize_t
    for row in range(len(starts)):
        at: p_uchar = base + start[row]
        best: Py_ssize_t = 0
        least: Py_ssize_t = dim // 4 + 1
        for skip in range(1, min(4 * dim, size - start[row] - 4 * dim, 1024) + 1):
            if at[skip - 1] == 32:
                wild: Py_ssize_t = _wild_values(at + skip, dim, least)
                if wild < least:
                    best, least = skip, wild
            elif at[skip - 1] < 32 and not _is_space(at[skip - 1]):
                break
        if best:
            found.append((row, best, _wild_values(at, dim, least + 1) > least))
        elif row < 1000:
            wild_rows += _wild_values(at, dim, 1)
    return found, wild_rows


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_blank(byte: uchar) -> bint:
    return byte == 32 or byte == 9 or byte == 11 or byte == 12


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_space(byte: uchar) -> bint:
    return byte == 32 or 9 <= byte <= 13


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=False)
def _number(start: p_uchar, out: p_float) -> Py_ssize_t:
    """Read one field as float32(float(field)). Returns its length, or 0 unless it is a finite number."""
    at: p_uchar = start + (1 if start[0] == 45 or start[0] == 43 else 0)
    digits: cython.ulonglong = 0
    power: cython.longlong = 0
    first: p_uchar = at
    while 48 <= at[0] <= 57:
        digits = digits * 10 + (at[0] - 48)
        at += 1
    length: Py_ssize_t = at - first
    if at[0] == 46:
        at += 1
        first = at
        while 48 <= at[0] <= 57:
            if digits < _ENOUGH_DIGITS:
                digits = digits * 10 + (at[0] - 48)
                power -= 1
            at += 1
        if at == first and not length:
            return 0
    elif not length:
        return 0
    if at[0] | 32 == 101:
        negative: bint = at[1] == 45
        at += 2 if negative or at[1] == 43 else 1
        if not 48 <= at[0] <= 57:
            return 0
        exponent: cython.longlong = 0
        while 48 <= at[0] <= 57:
            exponent = min(exponent * 10 + (at[0] - 48), 1_000_000_000)
            at += 1
        power += -exponent if negative else exponent
    if not _is_space(at[0]):
        return 0

    # The product is within a few ulps of the true double, so both round to the same float32 unless
    # they lie next to a tie. Ties, subnormals and extremes go to Python's exact parser.
    value: cython.double = 0
    bits: cython.ulonglong = 0
    settled: bint = False
    if length <= 18 and -64 <= power <= 64:
        value = cast(cython.longlong, digits) * _TENS[power + 64]
        memcpy(address(bits), address(value), 8)
        settled = not digits or (1e-37 < value < 1e38 and not 0x0FFFFFF0 < bits & 0x1FFFFFFF < 0x10000010)
    if not settled:
        value = abs(float(start[: at - start]))
        if value >= 3.4028235677973366e38:
            return 0
    out[0] = cast(cython.float, value * (1 - 2 * (start[0] == 45)))
    return at - start


def text_rows(data: np.ndarray, dim: Py_ssize_t) -> tuple:
    """Parse whole lines, each a word and `dim` numbers, up to the first line that is neither that nor blank.

    Returns the rows, each word's (start, length), and the number of lines and of bytes that were read.
    """
    size: Py_ssize_t = len(data)
    base: p_uchar = _address(data)
    if not size or (base[size - 1] != 10 and base[size - 1] != 13):
        raise ValueError("the loops below rely on a final line end")
    rows = np.empty((size // (2 * dim) + 1, dim), np.float32)
    words = np.empty((len(rows), 2), np.int64)
    row = cast(p_float, _address(rows))
    out = cast(cython.p_longlong, _address(words))
    found: Py_ssize_t = 0
    lines: Py_ssize_t = 0
    line: p_uchar = base
    at: p_uchar
    word: p_uchar
    word_end: p_uchar
    last_field: p_uchar
    while line < base + size:
        at = line
        while _is_blank(at[0]):
            at += 1
        if not _is_space(at[0]):
            word = last_field = at
            while not _is_space(at[0]):
                at += 1
            word_end = at
            values: Py_ssize_t = 0
            while True:
                while _is_blank(at[0]):
                    at += 1
                if _is_space(at[0]):
                    if values != dim - 1 or word == line or last_field != word:
                        break
                    # An indented row that lacks one field is gensim's way to write an empty word.
                    at = word_end = word - 1
                    word = last_field = line
                    values = 0
                    continue
                length: Py_ssize_t = _number(at, row + min(values, dim - 1))
                values += 1
                if not length:  # so far, this has all been the word
                    last_field = at
                    while not _is_space(at[0]):
                        at += 1
                    word_end = at
                    values = 0
                at += length
            if values != dim:
                break
            if last_field != word and NUMBER_LIKE.fullmatch(last_field[: word_end - last_field]):
                break
            if (last_field != word or word_end[0] == 9) and memchr(word, 9, word_end - word):
                break  # a tab parts columns, so this is a column too many
            out[2 * found], out[2 * found + 1] = word - base, word_end - word
            row += dim
            found += 1
        line = at + 1
        if at[0] == 13 and line < base + size and line[0] == 10:
            line += 1
        lines += 1
    return rows[:found], words[:found], lines, line - base


def murmur_hashes(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """spaCy's key of each packed word: MurmurHash64A with seed 1."""
    hashes = np.empty(len(offsets) - 1, np.uint64)
    out = cast(cython.p_ulonglong, _address(hashes))
    edges = cast(cython.p_uint, _address(offsets))
    base: p_uchar = _address(data)
    factor: cython.ulonglong = 0xC6A4A7935BD1E995
    piece: cython.ulonglong = 0
    index: Py_ssize_t
    for index in range(len(hashes)):
        at: p_uchar = base + edges[index]
        left: cython.ulonglong = edges[index + 1] - edges[index]
        state: cython.ulonglong = 1 ^ (left * factor)
        while left >= 8:
            memcpy(address(piece), at, 8)
            piece *= factor
            state = (state ^ ((piece ^ (piece >> 47)) * factor)) * factor
            at += 8
            left -= 8
        if left:
            piece = 0
            memcpy(address(piece), at, left)
            state = (state ^ piece) * factor
        state = (state ^ (state >> 47)) * factor
        out[index] = state ^ (state >> 47)
    return hashes


@cython.boundscheck(True)
@cython.wraparound(True)
def pickle_fault(data: np.ndarray, opcodes: list, max_tuple: Py_ssize_t) -> tuple:
    """Find what would make Python's unpickler take huge memory or time, or overflow the C stack.

    It trusts lengths and memo indexes, and hashes nested tuples with no limit. `opcodes` gives each
    byte's (role, argument size as in pickletools, values popped or -1 for a mark, values pushed).
    Returns (position, cause), with no cause for a sound pickle.
    """
    base: p_uchar = _address(data)
    size: Py_ssize_t = len(data)
    at: Py_ssize_t = 0
    stack: list = []  # for each value, how many items hashing it would visit
    marks: list = []
    memo: list = []
    width: Py_ssize_t
    popped: Py_ssize_t
    argument: cython.ulonglong
    while at < size:
        start: Py_ssize_t = at
        if opcodes[base[at]] is None:
            return start, "an instruction that no model uses"
        role, width, popped, pushed = opcodes[base[at]]
        at += 1
        if role == "lines":
            while width and at < size:
                width -= base[at] == 10
                at += 1
        counted: bint = width < 0
        width = abs(width)
        if width > size - at:
            break
        argument = 0
        memcpy(address(argument), base + at, width)
        at += width
        if (counted or role == "frame") and argument > cast(cython.ulonglong, size - at):
            break
        if counted:
            at += argument
        depth: Py_ssize_t = len(stack) - popped
        if popped < 0:
            depth = marks.pop() if marks else -1
        if depth < 0 or (role == "put" and not stack):
            return start, "an instruction with nothing to work on"
        weight = 1
        if role == "stop":
            return at, None
        if role == "mark":
            marks.append(depth)
        elif role == "tuple":
            weight += sum(stack[depth:])
            if weight > max_tuple:
                return start, f"a tuple of more than {max_tuple:,} items"
        elif role == "get" or role == "put":
            index: Py_ssize_t = argument if width else len(memo)
            # Python 2 numbers its memo from 1.
            if index > len(memo) + (1 if role == "put" else -1):
                return start, "a reference to nothing"
            if role == "get":
                weight = memo[index]
            else:
                while len(memo) <= index:
                    memo.append(1)
                memo[index] = stack[-1]
        while len(stack) > depth:
            stack.pop()
        if pushed:
            stack.append(weight)
    return size, "its end, too early; the download may be cut short"
