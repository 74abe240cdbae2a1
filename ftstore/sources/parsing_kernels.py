"""Compiled loops over foreign files. Each takes contiguous uint8 arrays and stays inside them."""

import re

import cython
import numpy as np
from cython import Py_ssize_t, address, bint, cast, declare, p_float, p_uchar, pointer, uchar
from cython.cimports.libc.string import memchr, memcpy

# What a person would take for a number, which is more than `_number` accepts.
NUMBER_LIKE = re.compile(rb"[-+]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)

_TAB = declare(cython.const[cython.int], 9)
_LINE_FEED = declare(cython.const[cython.int], 10)
_RETURN = declare(cython.const[cython.int], 13)
_SPACE = declare(cython.const[cython.int], 32)

# An entry of fastText's dictionary ends in a NUL, a count of 8 bytes and a byte for its type.
_COUNT_BYTES = declare(cython.const[cython.int], 8)
_ENTRY_TAIL = declare(cython.const[cython.int], 10)

_FLOAT_BYTES = declare(cython.const[cython.int], 4)
_FRACTION_BITS = declare(cython.const[cython.int], 23)
# The stored exponents of the values that word vectors have, from 2**-30 up to 2**16.
_LEAST_TAME_EXPONENT = declare(cython.const[cython.int], 127 - 30)
_LEAST_WILD_EXPONENT = declare(cython.const[cython.int], 127 + 16)
_LONGEST_SKIP = declare(cython.const[cython.int], 1024)  # bytes
_SAMPLED_ROWS = declare(cython.const[cython.int], 1000)

# A number is `digits` times ten to the `power`, if its whole part is short enough for `digits`.
_Decimal = cython.struct(digits=cython.ulonglong, power=cython.longlong, whole_digits=Py_ssize_t)
_MOST_WHOLE_DIGITS = declare(cython.const[cython.int], 18)
_ENOUGH_DIGITS = declare(
    cython.const[cython.ulonglong], 100_000_000_000_000_000
)  # later ones are below a double's precision
_HUGE_EXPONENT = declare(cython.const[cython.int], 1_000_000_000)
_MOST_POWER = declare(cython.const[cython.int], 64)
_TENS = declare(cython.double[129])
for _power in range(-_MOST_POWER, _MOST_POWER + 1):
    _TENS[_MOST_POWER + _power] = float(f"1e{_power}")
# The last bits of a double, which rounding to float32 drops, and their value halfway between two float32.
_DROPPED_BITS = declare(cython.const[cython.int], 0x1FFFFFFF)
_TIE = declare(cython.const[cython.int], 0x10000000)
_NEAR_TIE = declare(cython.const[cython.int], 16)
_ROUNDS_TO_INFINITY = declare(cython.const[cython.double], 3.4028235677973366e38)

# A line's word, whose last field starts at `last_field`, and the numbers from there to the line's `end`.
_Line = cython.struct(word=p_uchar, last_field=p_uchar, word_end=p_uchar, values=Py_ssize_t, end=p_uchar)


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
    while found < count and size - at >= _ENTRY_TAIL:
        nul = cast(p_uchar, memchr(base + at, 0, size - at - _ENTRY_TAIL + 1))
        if not nul:
            break
        out[0], out[1], out[3] = at, nul - base - at, nul[1 + _COUNT_BYTES]
        memcpy(out + 2, nul + 1, _COUNT_BYTES)
        at = nul - base + _ENTRY_TAIL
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
        while at < size and base[at] == _LINE_FEED:
            at += 1
        if size - at <= row_bytes:
            break
        space = cast(p_uchar, memchr(base + at, _SPACE, size - at - row_bytes))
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
    """Count, up to `enough`, the float32 that are neither zero nor tame in size."""
    wild: Py_ssize_t = 0
    bits: cython.uint = 0
    end: p_uchar = at + _FLOAT_BYTES * dim
    while at < end and wild < enough:
        memcpy(address(bits), at, _FLOAT_BYTES)
        bits &= 0x7FFFFFFF  # without the sign
        if bits and not _LEAST_TAME_EXPONENT <= bits >> _FRACTION_BITS < _LEAST_WILD_EXPONENT:
            wild += 1
        at += _FLOAT_BYTES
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
    row_bytes: Py_ssize_t = _FLOAT_BYTES * dim
    wild_rows: Py_ssize_t = 0
    row: Py_ssize_t
    skip: Py_ssize_t
    for row in range(len(starts)):
        at: p_uchar = base + start[row]
        best: Py_ssize_t = 0
        least: Py_ssize_t = dim // 4 + 1
        for skip in range(1, min(row_bytes, size - start[row] - row_bytes, _LONGEST_SKIP) + 1):
            if at[skip - 1] == _SPACE:
                wild: Py_ssize_t = _wild_values(at + skip, dim, least)
                if wild < least:
                    best, least = skip, wild
            elif at[skip - 1] < _SPACE and not _is_space(at[skip - 1]):
                break
        if best:
            found.append((row, best, _wild_values(at, dim, least + 1) > least))
        elif row < _SAMPLED_ROWS:
            wild_rows += _wild_values(at, dim, 1)
    return found, wild_rows


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_space(byte: uchar) -> bint:
    return byte == _SPACE or _TAB <= byte <= _RETURN


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_line_end(byte: uchar) -> bint:
    return byte in (_LINE_FEED, _RETURN)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_digit(byte: uchar) -> bint:
    return ord("0") <= byte <= ord("9")


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_sign(byte: uchar) -> bint:
    return byte == ord("-") or byte == ord("+")


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _past_blanks(at: p_uchar) -> p_uchar:
    while _is_space(at[0]) and not _is_line_end(at[0]):
        at += 1
    return at


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _past_field(at: p_uchar) -> p_uchar:
    while not _is_space(at[0]):
        at += 1
    return at


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _read_digits(at: p_uchar, number: pointer[_Decimal]) -> p_uchar:
    """Those before and after the point. Returns their end, or NULL if there is none."""
    first: p_uchar = at
    while _is_digit(at[0]):
        number.digits = number.digits * 10 + (at[0] - ord("0"))
        at += 1
    number.whole_digits = at - first
    if at[0] != ord("."):
        return at if number.whole_digits else cython.NULL
    at += 1
    if not number.whole_digits and not _is_digit(at[0]):
        return cython.NULL
    while _is_digit(at[0]):
        if number.digits < _ENOUGH_DIGITS:
            number.digits = number.digits * 10 + (at[0] - ord("0"))
            number.power -= 1
        at += 1
    return at


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _read_exponent(at: p_uchar, number: pointer[_Decimal]) -> p_uchar:
    """From after the "e". Returns its end, or NULL if it has no digit."""
    negative: bint = at[0] == ord("-")
    if _is_sign(at[0]):
        at += 1
    if not _is_digit(at[0]):
        return cython.NULL
    exponent: cython.longlong = 0
    while _is_digit(at[0]):
        exponent = min(exponent * 10 + (at[0] - ord("0")), _HUGE_EXPONENT)
        at += 1
    number.power += -exponent if negative else exponent
    return at


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _quick_value(number: _Decimal, value: cython.p_double) -> bint:
    """Whether `value` is sure to round to the right float32.

    The product is within a few ulps of the true double, so both round alike unless they lie next to a tie.
    """
    if number.whole_digits > _MOST_WHOLE_DIGITS or not -_MOST_POWER <= number.power <= _MOST_POWER:
        return False
    value[0] = cast(cython.longlong, number.digits) * _TENS[_MOST_POWER + number.power]
    bits: cython.ulonglong = 0
    memcpy(address(bits), value, cython.sizeof(bits))
    is_near_tie: bint = _TIE - _NEAR_TIE < cast(cython.int, bits & _DROPPED_BITS) < _TIE + _NEAR_TIE
    is_normal: bint = 1e-37 < value[0] < 1e38
    return number.digits == 0 or (is_normal and not is_near_tie)


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=False)
def _number(start: p_uchar, out: p_float) -> Py_ssize_t:
    """Read one field as float32(float(field)). Returns its length, or 0 unless it is a finite number."""
    number = _Decimal(0, 0, 0)
    # Signs come in no order, so this and the last step use them without a branch.
    end = _read_digits(start + _is_sign(start[0]), address(number))
    if end != cython.NULL and (end[0] == ord("e") or end[0] == ord("E")):
        end = _read_exponent(end + 1, address(number))
    if end == cython.NULL or not _is_space(end[0]):
        return 0
    value: cython.double = 0
    if not _quick_value(number, address(value)):
        value = abs(float(start[: end - start]))  # Python's parser is exact
        if value >= _ROUNDS_TO_INFINITY:
            return 0
    sign: cython.int = 1 - 2 * (start[0] == ord("-"))
    out[0] = cast(cython.float, value * sign)
    return end - start


@cython.cfunc
@cython.exceptval(-1, check=False)
def _read_line(
    word: p_uchar, word_end: p_uchar, dim: Py_ssize_t, row: p_float, line: pointer[_Line]
) -> cython.int:
    """Read the numbers after a word into `row`. The word grows to take in any field that is no number."""
    line.word, line.last_field, line.word_end = word, word, word_end
    values: Py_ssize_t = 0
    at = _past_blanks(word_end)
    while not _is_line_end(at[0]):
        length = _number(at, row + min(values, dim - 1))
        if length:
            at, values = at + length, values + 1
        else:
            line.last_field, line.word_end = at, _past_field(at)
            at, values = line.word_end, 0
        at = _past_blanks(at)
    line.values, line.end = values, at
    return 0


@cython.cfunc
@cython.exceptval(-1, check=False)
def _is_row(line: pointer[_Line], dim: Py_ssize_t) -> cython.int:
    if line.values != dim:
        return False
    has_fields: bint = line.last_field != line.word
    if has_fields and NUMBER_LIKE.fullmatch(line.last_field[: line.word_end - line.last_field]):
        return False
    if has_fields or line.word_end[0] == _TAB:
        # A tab parts columns, so one inside the word is a column too many.
        return memchr(line.word, _TAB, line.word_end - line.word) == cython.NULL
    return True


def text_rows(data: np.ndarray, dim: Py_ssize_t) -> tuple:
    """Parse whole lines, each a word and `dim` numbers, up to the first line that is neither that nor blank.

    Returns the rows, each word's (start, length), and the number of lines and of bytes that were read.
    """
    size: Py_ssize_t = len(data)
    base: p_uchar = _address(data)
    if not size or not _is_line_end(base[size - 1]):
        raise ValueError("the loops below rely on a final line end")
    rows = np.empty((size // (2 * dim) + 1, dim), np.float32)
    words = np.empty((len(rows), 2), np.int64)
    row = cast(p_float, _address(rows))
    out = cast(cython.p_longlong, _address(words))
    found: Py_ssize_t = 0
    lines: Py_ssize_t = 0
    start: p_uchar = base
    line = declare(_Line)
    while start < base + size:
        word = line.end = _past_blanks(start)
        if not _is_line_end(word[0]):
            _read_line(word, _past_field(word), dim, row, address(line))
            if word != start and line.values == dim - 1 and line.last_field == word:
                # An indented row that lacks one field is gensim's way to write an empty word.
                _read_line(start, word - 1, dim, row, address(line))
            if not _is_row(address(line), dim):
                break
            out[2 * found], out[2 * found + 1] = line.word - base, line.word_end - line.word
            row += dim
            found += 1
        start = line.end + 1
        if line.end[0] == _RETURN and start < base + size and start[0] == _LINE_FEED:
            start += 1
        lines += 1
    return rows[:found], words[:found], lines, start - base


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
                if base[at] == _LINE_FEED:
                    width -= 1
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
            highest: Py_ssize_t = len(memo) + 1 if role == "put" else len(memo) - 1
            if index > highest:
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
