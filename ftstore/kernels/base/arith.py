"""Vector arithmetic, written so that the C compiler vectorises it without fast-math.

Stored values may be unaligned, so they are read through memcpy, which compiles to a plain load.
"""

import cython
from cython import Py_ssize_t, address, cast, declare, p_float, p_uchar, p_void, pointer, void
from cython.cimports.libc.math import sqrt, sqrtf
from cython.cimports.libc.stdint import int8_t, uint16_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy, memset

from ftstore.kernels.base.lanes import (
    LANES,
    Floats,
    SixtyFour,
    fold_sixteen,
    load_floats,
    load_signed_bytes,
    mark_at_least,
    plus,
    plus_ints,
    same_floats,
    store_floats,
    times,
    to_floats,
)

# Floats without a sign order as their bits do, and an integer maximum or minimum vectorises.
ALL_BUT_SIGN = declare(cython.const[cython.int], 0x7FFFFFFF)
# Stored element types go by their size in bytes.
INT8 = declare(cython.const[cython.int], 1)
FLOAT16 = declare(cython.const[cython.int], 2)
FULL_FLOAT = declare(cython.const[cython.int], 4)
SHORTEST_BYTE_ROW = declare(cython.const[cython.int], 64)  # for `add_byte_rows`
# A row as the sum of up to three runs of int8 under one gain, and of floats under another.
Terms = cython.struct(cells=p_uchar[3], cell_gain=p_float, values=p_uchar, gain=p_float)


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
def set_bits(bits: uint64_t) -> uint64_t:
    """Compilers turn this form into one instruction where there is one."""
    ones: uint64_t = 0x0101010101010101
    bits -= bits >> 1 & 0x55 * ones
    bits = (bits & 0x33 * ones) + (bits >> 2 & 0x33 * ones)
    return ((bits + (bits >> 4)) & 0x0F * ones) * ones >> 56


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def bits_below(bits: uint64_t, place: Py_ssize_t) -> Py_ssize_t:
    return set_bits(bits & (cast(uint64_t, 1) << (place & 63)) - 1)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def lowest_bit(bits: uint64_t) -> Py_ssize_t:
    return set_bits(~bits & bits - 1)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def mark_sixty_four(values: p_float, least: cython.float) -> uint64_t:
    """A bit for each of 64 values that is at least `least`."""
    marks: uint64_t = 0
    for k in range(4):
        marks |= cast(uint64_t, mark_at_least(values + 16 * k, least)) << 16 * k
    return marks


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def line_aligned(start: p_void) -> p_uchar:
    """The first cache line from `start` on, which is up to 63 bytes later."""
    return cast(p_uchar, start) + (-cast(cython.size_t, start) & 63)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_value(values: p_uchar, index: Py_ssize_t, element: cython.int) -> cython.float:
    value: cython.float = 0
    if element == INT8:
        return cast(pointer[int8_t], values)[index]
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
    whole = size & (~15 if element == FULL_FLOAT else ~31)
    four, window = declare(cython.float[4]), declare(cython.float[32])
    if gain == cython.NULL:
        for i in range(whole):
            out[i] += weight * load_value(values, i, element)
    else:
        for i in range(whole):
            out[i] += weight * (gain[i] * load_value(values, i, element))
    skipped: Py_ssize_t = 0
    if element != FULL_FLOAT and 32 <= whole < size:
        # Only a long run converts to float as a vector, so convert the last 32 and go on from those.
        skipped = size - 32
        for k in range(32):
            window[k] = load_value(values, skipped + k, element)
        values, element = cast(p_uchar, window), FULL_FLOAT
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
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def with_terms(sums: Floats, terms: Terms, cells: cython.int, weight: Floats, at: Py_ssize_t) -> Floats:
    whole = load_signed_bytes(terms.cells[0] + at)
    for c in range(1, cells):
        whole = plus_ints(whole, load_signed_bytes(terms.cells[c] + at))
    coarse = times(weight, times(load_floats(terms.cell_gain + at), to_floats(whole)))
    fine = times(weight, times(load_floats(terms.gain + at), load_floats(terms.values + 4 * at)))
    return plus(plus(sums, coarse), fine)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_terms(out: p_float, terms: Terms, cells: cython.int, weight: cython.float, size: Py_ssize_t) -> void:
    """out += weight * the row, for a `size` of 16 or more."""
    weights = same_floats(weight)
    # The last lanes may overlap those before them, so they are read first and written last.
    last = load_floats(out + size - LANES)
    for block in range(size // LANES):
        at = LANES * block
        store_floats(out + at, with_terms(load_floats(out + at), terms, cells, weights, at))
    store_floats(out + size - LANES, with_terms(last, terms, cells, weights, size - LANES))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def write_terms(
    out: p_float, terms: Terms, cells: cython.int, weight: cython.float, size: Py_ssize_t
) -> void:
    """As `add_terms`, onto zeros."""
    zeros, weights = same_floats(0), same_floats(weight)
    for block in range(size // LANES):
        store_floats(out + LANES * block, with_terms(zeros, terms, cells, weights, LANES * block))
    store_floats(out + size - LANES, with_terms(zeros, terms, cells, weights, size - LANES))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def write_byte_row(out: p_float, values: p_uchar, weight: cython.float, size: Py_ssize_t) -> void:
    """As `add_byte_rows` for one row, onto zeros. They are really added, since that turns -0 into 0."""
    zeros, weights = same_floats(0), same_floats(weight)
    for block in range((size + LANES - 1) // LANES):
        at = min(LANES * block, size - LANES)
        store_floats(out + at, plus(zeros, times(weights, to_floats(load_signed_bytes(values + at)))))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_byte_rows(
    out: p_float, rows: pointer[p_uchar], weights: p_float, count: Py_ssize_t, size: Py_ssize_t
) -> void:
    """out += each row of 64 or more int8 in turn, times its weight. 64 sums at a time stay in registers."""
    sums, last = declare(SixtyFour), declare(SixtyFour)
    for k in range(64 // LANES):  # as in `add_terms`
        last.at[k] = load_floats(out + size - 64 + LANES * k)
    for block in range((size + 63) >> 6):
        at = min(64 * block, size - 64)
        for k in range(64 // LANES):
            sums.at[k] = load_floats(out + at + LANES * k) if at < size - 64 else last.at[k]
        for r in range(count):
            weight, values = same_floats(weights[r]), rows[r] + at
            for k in range(64 // LANES):
                sums.at[k] = plus(sums.at[k], times(weight, to_floats(load_signed_bytes(values + LANES * k))))
        for k in range(64 // LANES):
            store_floats(out + at + LANES * k, sums.at[k])


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_values(
    out: p_float, values: p_uchar, element: cython.int, gain: p_float, weight: cython.float, size: Py_ssize_t
) -> void:
    """out += weight * gain * values. Each call below inlines to a loop for its own element type."""
    if element == INT8 and gain == cython.NULL and size >= SHORTEST_BYTE_ROW:
        add_byte_rows(out, address(values), address(weight), 1, size)
    elif element == INT8:
        add_elements(out, values, INT8, gain, weight, size)
    elif element == FLOAT16:
        add_elements(out, values, FLOAT16, gain, weight, size)
    else:
        add_elements(out, values, FULL_FLOAT, gain, weight, size)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_floats(out: p_float, values: p_float, weight: cython.float, size: Py_ssize_t) -> void:
    add_elements(out, cast(p_uchar, values), FULL_FLOAT, cython.NULL, weight, size)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def clear(out: p_float, size: Py_ssize_t) -> void:
    memset(out, 0, size * cython.sizeof(cython.float))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def copy_floats(out: p_float, values: p_float, size: Py_ssize_t) -> void:
    memcpy(out, values, size * cython.sizeof(cython.float))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def multiply(out: p_float, factor: cython.float, size: Py_ssize_t) -> void:
    for i in range(size):
        out[i] *= factor


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_sixteen_products(sums: pointer[Floats], left: p_float, right: p_uchar, block: Py_ssize_t) -> void:
    """A product has sixteen running sums on every level, which fixes its bits."""
    for k in range(16 // LANES):
        at = 16 * block + LANES * k
        sums[k] = plus(sums[k], times(load_floats(left + at), load_floats(right + 4 * at)))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def finish_dot(sums: pointer[Floats], left: p_float, right: p_uchar, size: Py_ssize_t) -> cython.float:
    four = declare(cython.float[4])
    fold_sixteen(four, sums)
    whole = size & ~15
    while whole + 4 <= size:
        for k in range(4):
            four[k] += left[whole + k] * load_value(right, whole + k, FULL_FLOAT)
        whole += 4
    rest: cython.float = 0
    for k in range(size & 3):
        rest += left[whole + k] * load_value(right, whole + k, FULL_FLOAT)
    return (four[0] + four[2]) + (four[1] + four[3]) + rest


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def dot(left: p_float, right: p_void, size: Py_ssize_t) -> cython.float:
    sums = declare(SixtyFour)
    for k in range(16 // LANES):
        sums.at[k] = same_floats(0)
    for block in range(size >> 4):
        add_sixteen_products(sums.at, left, cast(p_uchar, right), block)
    return finish_dot(sums.at, left, cast(p_uchar, right), size)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def write_four_dots(
    left: p_float, left_step: Py_ssize_t, rows: p_uchar, stride: Py_ssize_t, size: Py_ssize_t, out: p_float
) -> void:
    """Four rows of floats, `stride` bytes apart, times vectors that are `left_step` floats apart.

    One product is a long chain of additions, so four take little longer.
    """
    sums = declare(SixtyFour)
    each: Py_ssize_t = 16 // LANES
    for k in range(64 // LANES):
        sums.at[k] = same_floats(0)
    for block in range(size >> 4):
        for r in range(4):
            add_sixteen_products(address(sums.at[r * each]), left + r * left_step, rows + r * stride, block)
    for r in range(4):
        out[r] = finish_dot(address(sums.at[r * each]), left + r * left_step, rows + r * stride, size)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def inverse_length_given(quick: cython.float, vector: p_float, size: Py_ssize_t) -> cython.float:
    """As `inverse_length`, where `quick` is the vector's float32 product with itself."""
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
@cython.nogil
@cython.exceptval(check=False)
def inverse_length(vector: p_float, size: Py_ssize_t) -> cython.float:
    """What makes `vector` unit length; 0 for a zero vector. One of extreme length is rescaled first."""
    return inverse_length_given(dot(vector, vector, size), vector, size)


@cython.cfunc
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
