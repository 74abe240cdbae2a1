"""Weighs the bits in which sketches differ from a query. Both search indexes do that.

Counting the bits of each weight would take twice the time with AVX2, which has no instruction for it. So the
query becomes small tables, which give the weight for several bits at once.
"""

import cython
from cython import Py_ssize_t, cast, declare, p_uchar, pointer, void
from cython.cimports.libc.stdint import int8_t, int32_t, uint32_t

from ftstore.kernels.base.lanes import TABLE_BITS, add_table_sums
from ftstore.kernels.base.scratch import Arena, take

SKETCH_BLOCK = declare(cython.const[cython.int], 16)  # the rows that are weighed at once
GROUP_BITS = declare(cython.const[cython.int], 128)  # of each of them


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def table_bytes_for(bits: Py_ssize_t) -> Py_ssize_t:
    return bits // TABLE_BITS << TABLE_BITS


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def fill_sketch_table(weights: pointer[int8_t], table: p_uchar) -> void:
    """Each bit doubles the entries so far. Setting it adds its weight, unless the query has it set too."""
    table[0] = 0
    for bit in range(TABLE_BITS):
        table[0] += max(weights[bit], 0)
    for bit in range(TABLE_BITS):
        for entry in range(1 << bit):
            table[(1 << bit) + entry] = table[entry] - weights[bit]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=True)
def sketch_tables(weights: pointer[int8_t], bits: Py_ssize_t, arena: pointer[Arena]) -> p_uchar:
    """Each bit has a weight of up to 7, with a minus sign if the query's own bit is clear."""
    tables = table = cast(p_uchar, take(arena, table_bytes_for(bits), 1))
    for word in range(bits // 32):
        for part in range(8 // TABLE_BITS):
            for byte in range(4):
                fill_sketch_table(weights + 32 * word + 8 * byte + TABLE_BITS * part, table)
                table += 1 << TABLE_BITS
    return tables


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def weigh_differences(
    tables: p_uchar, sketches: pointer[uint32_t], step: Py_ssize_t, bits: Py_ssize_t, out: pointer[int32_t]
) -> void:
    """For a block of rows, whose words of 32 bits lie `step` apart."""
    for row in range(SKETCH_BLOCK):
        out[row] = 0
    for group in range(bits // GROUP_BITS):
        add_table_sums(out, sketches + 4 * step * group, step, tables + table_bytes_for(GROUP_BITS) * group)
