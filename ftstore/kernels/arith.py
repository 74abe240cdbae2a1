"""Vector arithmetic, written so that the C compiler vectorises it without fast-math.

Stored values may be unaligned, so they are read through memcpy, which compiles to a plain load.
"""

import cython
from cython import Py_ssize_t, address, cast, declare, p_float, p_uchar, p_void, pointer, void
from cython.cimports.libc.math import sqrt, sqrtf
from cython.cimports.libc.stdint import int8_t, int16_t, uint16_t, uint32_t
from cython.cimports.libc.string import memcpy, memset

# Stored element types go by their size in bytes. INT16 is only ever a sum of INT8.
INT16 = declare(cython.const[cython.int], -2)
INT8 = declare(cython.const[cython.int], 1)
FLOAT16 = declare(cython.const[cython.int], 2)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def float_from_bits(bits: uint32_t) -> cython.float:
    value: cython.float = 0
    memcpy(address(value), address(bits), 4)
    return value


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_uint16(at: p_uchar) -> uint32_t:
    value: uint16_t = 0
    memcpy(address(value), at, 2)
    return value


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_value(values: p_uchar, index: Py_ssize_t, element: cython.int) -> cython.float:
    value: cython.float = 0
    if element == INT8:
        return cast(pointer[int8_t], values)[index]
    if element == INT16:
        return cast(pointer[int16_t], values)[index]
    if element == FLOAT16:
        half: uint32_t = load_uint16(values + 2 * index)
        # Move the fields into place, then multiply by 2**112 to correct the exponent's bias.
        return float_from_bits((half & 0x8000) << 16 | (half & 0x7FFF) << 13) * float_from_bits(0x77800000)
    memcpy(address(value), values + 4 * index, 4)
    return value


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_elements(
    out: p_float, values: p_uchar, element: cython.int, gain: p_float, weight: cython.float, size: Py_ssize_t
) -> void:
    # Left to itself the compiler would finish with up to 31 single steps; fours are much quicker.
    whole = size & (~15 if element == 4 else ~31)
    four, window = declare(cython.float[4]), declare(cython.float[32])
    if gain == cython.NULL:
        for i in range(whole):
            out[i] += weight * load_value(values, i, element)
    else:
        for i in range(whole):
            out[i] += weight * (gain[i] * load_value(values, i, element))
    skipped: Py_ssize_t = 0
    if element != 4 and 32 <= whole < size:
        # Only a long run converts to float as a vector, so convert the last 32 and go on from those.
        skipped = size - 32
        for k in range(32):
            window[k] = load_value(values, skipped + k, element)
        values, element = cast(p_uchar, window), 4
    while whole + 4 <= size:
        for k in range(4):
            four[k] = load_value(values, whole - skipped + k, element)
        if gain != cython.NULL:
            for k in range(4):
                four[k] *= gain[whole + k]
        for k in range(4):
            four[k] = out[whole + k] + weight * four[k]
        memcpy(out + whole, four, 16)
        whole += 4
    for k in range(size & 3):
        value = load_value(values, whole - skipped + k, element)
        out[whole + k] += weight * (value if gain == cython.NULL else gain[whole + k] * value)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_values(
    out: p_float, values: p_uchar, element: cython.int, gain: p_float, weight: cython.float, size: Py_ssize_t
) -> void:
    """out += weight * gain * values. Each call below inlines to a loop for its own element type."""
    if element == INT8:
        add_elements(out, values, 1, gain, weight, size)
    elif element == INT16:
        add_elements(out, values, -2, gain, weight, size)
    elif element == FLOAT16:
        add_elements(out, values, 2, gain, weight, size)
    else:
        add_elements(out, values, 4, gain, weight, size)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_floats(out: p_float, values: p_float, weight: cython.float, size: Py_ssize_t) -> void:
    add_elements(out, cast(p_uchar, values), 4, cython.NULL, weight, size)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def sum_int8(
    out: pointer[int16_t], first: p_uchar, second: p_uchar, third: p_uchar, size: Py_ssize_t
) -> void:
    """`size` is at least 64, and `third` may be NULL. The last run overlaps the one before it."""
    run = declare(int16_t[64])
    for number in range((size + 63) >> 6):
        start = min(64 * number, size - 64)
        for k in range(64):
            run[k] = cast(int8_t, first[start + k]) + cast(int8_t, second[start + k])
        if third != cython.NULL:
            for k in range(64):
                run[k] += cast(int8_t, third[start + k])
        memcpy(out + start, run, 128)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def clear(out: p_float, size: Py_ssize_t) -> void:
    memset(out, 0, 4 * size)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def multiply(out: p_float, factor: cython.float, size: Py_ssize_t) -> void:
    for i in range(size):
        out[i] *= factor


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def dot(left: p_float, right: p_void, size: Py_ssize_t) -> cython.float:
    """Sixteen running sums, because the compiler may not reorder a single one."""
    lanes = declare(cython.float[16])
    other = cast(p_uchar, right)
    whole = size & ~15
    for lane in range(16):
        lanes[lane] = 0
    for block in range(size >> 4):
        for lane in range(16):
            lanes[lane] += left[16 * block + lane] * load_value(other, 16 * block + lane, 4)
    for lane in range(8):
        lanes[lane] += lanes[lane + 8]
    for lane in range(4):
        lanes[lane] += lanes[lane + 4]
    while whole + 4 <= size:
        for lane in range(4):
            lanes[lane] += left[whole + lane] * load_value(other, whole + lane, 4)
        whole += 4
    rest: cython.float = 0
    for i in range(size & 3):
        rest += left[whole + i] * load_value(other, whole + i, 4)
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]) + rest


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def inverse_length(vector: p_float, size: Py_ssize_t) -> cython.float:
    """What makes `vector` unit length; 0 for a zero vector. One of extreme length is rescaled first."""
    quick = dot(vector, vector, size)
    if 1e-30 < quick < 1e30:
        return 1 / sqrtf(quick)
    squares: cython.double = 0
    for i in range(size):
        squares += cast(cython.double, vector[i]) * vector[i]
    if not squares > 0:
        return 0
    for i in range(size):
        vector[i] = vector[i] / sqrt(squares)
    return 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def normalize(vector: p_float, size: Py_ssize_t) -> void:
    multiply(vector, inverse_length(vector, size), size)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def clipped(cosine: cython.float) -> cython.float:
    return 1 if cosine > 1 else cosine if cosine > -1 else -1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def cosine_with_unit(unit: p_float, vector: p_float, size: Py_ssize_t) -> cython.float:
    """In [-1, 1], and 0 for a zero vector."""
    scale = inverse_length(vector, size)
    return clipped(scale * dot(unit, vector, size))
