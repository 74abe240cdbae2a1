"""float32 values as the shortest decimals that read back as the same bits. Compiled."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, address, bint, cast, declare, double, p_uchar, uchar
from cython.cimports import numpy as cnp
from cython.cimports.cpython.bytes import PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.libc.string import memcpy, memset

cnp.import_array()

_LONGEST = declare(cython.const[cython.int], 17)  # "-0.0000012345678" and a separator
_OVERRUN = declare(
    cython.const[cython.int], 16
)  # bytes that the last number's writing may touch past its end
_ZERO = declare(cython.const[cython.int], ord("0"))
_DIGITS = declare(cython.const[cython.int], 9)  # enough for any float32
_PLAIN_POWERS = declare(cython.const[cython.int], 13)  # numbers from 1 to ten to this power have no exponent
# The fields of a float32, and the bits of some values.
_FRACTION_BITS = declare(cython.const[cython.int], 23)
_HIDDEN_BIT = declare(cython.const[cython.int], 1 << 23)
_SIGN_BIT = declare(cython.const[cython.uint], 0x80000000)
_INFINITY = declare(cython.const[cython.uint], 0x7F800000)
_ONE = declare(cython.const[cython.uint], 0x3F800000)
_MILLIONTH = declare(cython.const[cython.uint], 0x358637BD)
# Adding and taking off 1.5 * 2**52 rounds a double to the nearest integer.
_ROUNDING_SHIFT = declare(cython.const[cython.double], 6755399441055744.0)
_MARGIN = declare(
    cython.const[cython.double], 1e-6
)  # covers rounding here, and in a reader that parses a double first
# For each binary exponent: the power of ten that puts the gap between floats at 1 to 10, and that gap.
_DECIMALS = declare(cython.int[255])
_GAPS = declare(double[255])
for _exponent in range(255):
    _gap = 2.0 ** (max(_exponent, 1) - 127 - _FRACTION_BITS)
    _DECIMALS[_exponent] = -int(f"{_gap:e}".partition("e")[2])
    _GAPS[_exponent] = _gap * float(f"1e{_DECIMALS[_exponent]}")
_THREE_DIGITS = declare(uchar[4000])
for _at, _character in enumerate(b"".join([b"%03d " % _number for _number in range(1000)])):
    _THREE_DIGITS[_at] = _character


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _shortest(bits: uint32_t, decimals: cython.p_int) -> uint32_t:
    """The digits of a positive float, which is their number over 10 ** decimals."""
    exponent: cython.int = bits >> _FRACTION_BITS
    fraction: cython.int = bits & (_HIDDEN_BIT - 1)
    gap: double = _GAPS[exponent]
    value: double = gap * (fraction | _HIDDEN_BIT if exponent else fraction)
    below: double = gap / 2 if fraction else gap / 4  # floats are closer together under a power of two
    decimals[0] = _DECIMALS[exponent]
    if not fraction and gap < 1.5:
        gap, value, below, decimals[0] = 10 * gap, 10 * value, 10 * below, decimals[0] + 1
    low: double = value - below + _MARGIN
    high: double = value + gap / 2 - _MARGIN
    # One multiple of ten at most lies between them. Failing that, the nearest integer is as short as any.
    ten: cython.int = cast(cython.int, high) // 10 * 10
    near: cython.int = cast(cython.int, (value + _ROUNDING_SHIFT) - _ROUNDING_SHIFT)
    # Both choices are made without a branch, which random digits would mispredict.
    is_too_low: bint = near < low
    has_ten: bint = ten > low
    near += is_too_low
    return near + (ten - near) * has_ten


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _nine_digits(number: uint32_t, out: p_uchar) -> cython.void:
    """Writes a tenth byte too."""
    memcpy(out, _THREE_DIGITS + 4 * (number // 1_000_000), 4)
    memcpy(out + 3, _THREE_DIGITS + 4 * (number // 1000 % 1000), 4)
    memcpy(out + 6, _THREE_DIGITS + 4 * (number % 1000), 4)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _write_exponent(power: cython.int, out: p_uchar) -> p_uchar:
    out[0] = ord("e")
    out[1] = ord("-") if power < 0 else ord("+")
    width: cython.int = 2 if abs(power) > 9 else 1
    memcpy(out + 2, _THREE_DIGITS + 4 * abs(power) + 3 - width, width)
    return out + 2 + width


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _write_unusual(number: uint32_t, decimals: cython.int, out: p_uchar) -> p_uchar:
    """A number from 1 up, or a tiny one."""
    digits = declare(uchar[10])
    _nine_digits(number, digits)
    first: cython.int = 0
    stop: cython.int = _DIGITS
    while digits[first] == _ZERO:
        first += 1
    while digits[stop - 1] == _ZERO:
        stop -= 1
    power: cython.int = _DIGITS - 1 - first - decimals
    is_plain: bint = 0 <= power < _PLAIN_POWERS
    point, end = first + 1, stop
    if is_plain:
        point += power
        end = max(stop, point + 1)  # a whole number ends in ".0"
    for at in range(first, end):
        if at == point:
            out[0] = ord(".")
            out += 1
        out[0] = digits[at] if at < stop else _ZERO
        out += 1
    return out if is_plain else _write_exponent(power, out)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _write(bits: uint32_t, out: p_uchar) -> p_uchar:
    size: uint32_t = bits & ~_SIGN_BIT
    if size >= _INFINITY:
        memcpy(out, b"null", 4)
        return out + 4
    # The sign is always written, and stepped past if it is there: a branch would be mispredicted.
    out[0] = ord("-")
    out += bits != size
    if not size:
        memcpy(out, b"0.0", 3)
        return out + 3
    decimals: cython.int = 0
    number: uint32_t = _shortest(size, address(decimals))
    if not _MILLIONTH <= size < _ONE:
        return _write_unusual(number, decimals, out)
    # Below 1 there are eight decimals or more, so the nine digits start no sooner than the point.
    memset(out, _ZERO, 8)
    end: p_uchar = out + 2 + decimals
    _nine_digits(number, end - _DIGITS)
    out[0], out[1] = _ZERO, ord(".")
    end -= number % 10 == 0  # the first zero is dropped without a branch, for the same reason
    while (end - 1)[0] == _ZERO:
        end -= 1
    return end


def number_text(rows: Any, start: bytes, separator: uchar, end: bytes) -> bytes:
    """Each float32 row between `start` and `end`. As in JSON, what is not finite is null."""
    array: cnp.ndarray = np.ascontiguousarray(rows, np.float32)
    if not 1 <= array.ndim <= 2:
        raise ValueError("expected one row, or a matrix")
    values = cast(cython.pointer[uint32_t], cnp.PyArray_DATA(array))
    count: Py_ssize_t = array.shape[0] if array.ndim == 2 else 1
    dim: Py_ssize_t = array.shape[array.ndim - 1]
    opening: p_uchar = start
    closing: p_uchar = end
    opening_size, closing_size = len(start), len(end)
    row_bytes = opening_size + dim * _LONGEST + closing_size
    room = PyBytes_FromStringAndSize(cython.NULL, count * row_bytes + _OVERRUN)
    base = cast(p_uchar, PyBytes_AS_STRING(room))
    out: p_uchar = base
    for row in range(count):
        memcpy(out, opening, opening_size)
        out += opening_size
        for column in range(dim):
            out = _write(values[row * dim + column], out)
            out[0] = separator
            out += 1
        if dim:
            out -= 1  # the last separator
        memcpy(out, closing, closing_size)
        out += closing_size
    return base[: out - base]
