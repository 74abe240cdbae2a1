"""A query as integers, whose product with a row of int8 is quick and nearly right."""

import cython
from cython import Py_ssize_t, address, cast, declare, p_float, p_uchar, pointer, sizeof
from cython.cimports.libc.stdint import int8_t, int16_t, int32_t
from cython.cimports.libc.string import memcpy, memset

from ftstore.kernels.base.arith import ALL_BUT_SIGN
from ftstore.kernels.base.scratch import Arena, take

# The query is about `values` times `step`. The values lie as `dot_int8` reads them.
RoundedQuery = cython.struct(values=pointer[int16_t], step=cython.float)
INT8_RUN = declare(cython.const[cython.int], 64)  # values that are multiplied at once
LARGEST_ROUNDED = declare(cython.const[cython.int], 32000)  # nearly the largest int16
LARGEST_PRODUCT = declare(cython.const[cython.int], 2_000_000_000)  # nearly the largest int32
TINY_FLOAT_BITS = declare(cython.const[cython.int], 0x0DA24260)  # 1e-30


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def nearest_int(value: cython.float) -> int32_t:
    return cast(int32_t, value + cast(cython.float, 0.5 if value > 0 else -0.5))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def largest_magnitude(values: p_float, size: Py_ssize_t) -> cython.float:
    """Never zero, so that it can divide."""
    bits: int32_t = TINY_FLOAT_BITS
    for d in range(size):
        bits = max(bits, cast(pointer[int32_t], values)[d] & ALL_BUT_SIGN)
    largest: cython.float = 0
    memcpy(address(largest), address(bits), sizeof(cython.float))
    return largest


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def round_query(
    query: p_float, size: Py_ssize_t, rounded: pointer[RoundedQuery], arena: pointer[Arena]
) -> cython.int:
    # As fine as int16 allows, unless the sum of its products with int8 could overflow.
    step: cython.float = largest_magnitude(query, size) / min(
        LARGEST_ROUNDED, LARGEST_PRODUCT // (128 * size)
    )
    values = cast(pointer[int16_t], take(arena, size + INT8_RUN, sizeof(int16_t)))
    rounded.values, rounded.step = values, step
    whole = size - size % INT8_RUN
    for d in range(whole):
        values[d] = nearest_int(query[d] / step)
    if whole:
        # Zeros meet the values that the last run reads again.
        repeated = whole + INT8_RUN - size
        memset(values + whole, 0, repeated * sizeof(int16_t))
        values += repeated
    for d in range(whole, size):
        values[d] = nearest_int(query[d] / step)
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def dot_int8(rounded: pointer[int16_t], row: p_uchar, size: Py_ssize_t) -> cython.int:
    """A loop's tail is slow, so a long row ends with a whole run, which overlaps the one before it."""
    values, whole = cast(pointer[int8_t], row), size & -INT8_RUN
    total: cython.int = 0
    if whole == 0:
        for i in range(size):
            total += rounded[i] * cast(int16_t, values[i])
        return total
    for i in range(whole):
        total += rounded[i] * cast(int16_t, values[i])
    if whole < size:
        for i in range(INT8_RUN):
            total += rounded[whole + i] * cast(int16_t, values[size - INT8_RUN + i])
    return total
