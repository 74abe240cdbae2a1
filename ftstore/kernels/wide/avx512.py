"""The byte filters, on the permutations of VBMI and the products of VNNI."""

import cython
from cython import Py_ssize_t, address, cast, declare, p_uchar, pointer, void
from cython.cimports.ftstore.kernels.wide import intrinsics as z
from cython.cimports.libc.stdint import int32_t

from ftstore.kernels.wide.shapes import BytePass

WIDE = declare(cython.const[cython.int], 1)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def sum_looked_up(
    passes: pointer[BytePass],
    count: Py_ssize_t,
    base: p_uchar,
    stride: Py_ssize_t,
    rows: pointer[int32_t],
    out: pointer[int32_t],
) -> void:
    """For 16 rows, the product of the query with the centroids that their codes name."""
    sums, values, starts = declare(z.Lanes[16]), declare(z.Lanes[8]), declare(p_uchar[16])
    for r in range(16):
        sums[r], starts[r] = z.zero_lanes(), base + rows[r] * stride
    for p in range(count):
        step = passes + p
        for part in range(8):
            values[part] = z.load_lanes(address(step.values[64 * part]))
        first, second = z.load_lanes(step.query), z.load_lanes(address(step.query[64]))
        wanted: z.Mask = ~cast(z.Mask, 0) >> (64 - step.size)
        start = step.start
        for r in range(16):
            codes = z.load_some_bytes(wanted, starts[r] + start)
            # A look-up spans 128 entries, and leaves the codes that it skips for the next one.
            high = z.top_bits(codes)
            low = z.other_bits(high)
            found = z.look_up_some(
                values[2], z.look_up_some(values[0], codes, low, values[1]), high, values[3]
            )
            other = z.look_up_some(
                values[6], z.look_up_some(values[4], codes, low, values[5]), high, values[7]
            )
            sums[r] = z.add_byte_products(z.add_byte_products(sums[r], found, first), other, second)
    # Adding neighbouring lanes of two rows at a time leaves, after four rounds, one lane for each row.
    numbers = declare(int32_t[16])
    for lane in range(16):
        numbers[lane] = 2 * lane
    even = z.load_lanes(numbers)
    odd = z.add_ints(even, z.repeat_int(1))
    for depth in range(4):
        for r in range(8 >> depth):
            left, right = sums[2 * r], sums[2 * r + 1]
            sums[r] = z.add_ints(z.pick_ints(left, even, right), z.pick_ints(left, odd, right))
    z.store_lanes(out, sums[0])


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def multiply_bytes(rows: p_uchar, queries: p_uchar, width: Py_ssize_t, out: pointer[int32_t]) -> void:
    """`out` (6, 64) gets six signed `queries` times 64 unsigned `rows`, which lie as (width / 4, 64, 4)."""
    sums, columns = declare(z.Lanes[24]), declare(z.Lanes[4])
    for q in range(6):
        for r in range(4):
            sums[4 * q + r] = z.zero_lanes()
    for k in range(width >> 2):
        for r in range(4):
            columns[r] = z.load_lanes(rows + 256 * k + 64 * r)
        for q in range(6):
            four = z.repeat_int(cast(pointer[int32_t], queries + q * width)[k])
            for r in range(4):
                sums[4 * q + r] = z.add_byte_products(sums[4 * q + r], columns[r], four)
    for q in range(6):
        for r in range(4):
            z.store_lanes(out + 64 * q + 16 * r, sums[4 * q + r])
