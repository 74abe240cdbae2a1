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
# For each binary exponent: the power of ten that puts the gap between floats at 1 to 10, and that gap.
_DECIMALS = declare(cython.int[255])
_GAPS = declare(double[255])
for _exponent in range(255):
    _gap = 2.0 ** (max(_exponent, 1) - 150)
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
    exponent: cython.int = bits >> 23
    fraction: cython.int = bits & 0x7FFFFF
    gap: double = _GAPS[exponent]
    value: double = gap * (fraction | 0x800000 if exponent else fraction)
    below: double = gap / 2 if fraction else gap / 4  # floats are closer together under a power of two
    decimals[0] = _DECIMALS[exponent]
    if not fraction and gap < 1.5:
        gap, value, below, decimals[0] = 10 * gap, 10 * value, 10 * below, decimals[0] + 1
    # The margin covers rounding here, and in a reader that parses a double first.
    low: double = value - below + 1e-6
    high: double = value + gap / 2 - 1e-6
    # One multiple of ten at most lies between them. Failing that, the nearest integer is as short as any.
    ten: cython.int = cast(cython.int, high) // 10 * 10
    shift: double = 6755399441055744.0  # adding and taking off 1.5 * 2**52 rounds to the nearest integer
    near: cython.int = cast(cython.int, (value + shift) - shift)
    near += near < low
    return near + (ten - near) * (ten > low)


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
def _write_unusual(number: uint32_t, decimals: cython.int, out: p_uchar) -> p_uchar:
    """A number from 1 up, or a tiny one."""
    digits = declare(uchar[10])
    _nine_digits(number, digits)
    first: cython.int = 0
    stop: cython.int = 9
    while digits[first] == 48:
        first += 1
    while digits[stop - 1] == 48:
        stop -= 1
    power: cython.int = 8 - first - decimals
    plain: bint = 0 <= power < 13
    point: cython.int = first + 1 + (power if plain else 0)
    for at in range(first, max(stop, point + plain)):
        if at == point:
            out[0] = ord(".")
            out += 1
        out[0] = digits[at] if at < stop else 48
        out += 1
    if plain:
        return out
    out[0], out[1] = ord("e"), ord("-") if power < 0 else ord("+")
    width: cython.int = 1 + (abs(power) > 9)
    memcpy(out + 2, _THREE_DIGITS + 4 * abs(power) + 3 - width, width)
    return out + 2 + width


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _write(bits: uint32_t, out: p_uchar) -> p_uchar:
    size: uint32_t = bits & 0x7FFFFFFF
    if size >= 0x7F800000:
        memcpy(out, b"null", 4)
        return out + 4
    out[0] = ord("-")
    out += bits >> 31
    if not size:
        memcpy(out, b"0.0", 3)
        return out + 3
    decimals: cython.int = 0
    number: uint32_t = _shortest(size, address(decimals))
    if not 0x358637BD <= size < 0x3F800000:  # 1e-6 and 1
        return _write_unusual(number, decimals, out)
    # Below 1 there are eight decimals or more, so the nine digits start no sooner than the point.
    memset(out, 48, 8)
    end: p_uchar = out + 2 + decimals
    _nine_digits(number, end - 9)
    out[0], out[1] = 48, ord(".")
    end -= number % 10 == 0
    while (end - 1)[0] == 48:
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
    room = PyBytes_FromStringAndSize(cython.NULL, count * (dim * _LONGEST + opening_size + closing_size) + 16)
    base = cast(p_uchar, PyBytes_AS_STRING(room))
    out: p_uchar = base
    for row in range(count):
        memcpy(out, opening, opening_size)
        out += opening_size
        for column in range(dim):
            out = _write(values[row * dim + column], out)
            out[0] = separator
            out += 1
        out -= dim > 0
        memcpy(out, closing, closing_size)
        out += closing_size
    return base[: out - base]
