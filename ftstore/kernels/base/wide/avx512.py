"""The byte filter and the decoder of pairs, on the permutations of VBMI and the products of VNNI."""

import cython
from cython import Py_ssize_t, address, cast, declare, p_uchar, pointer, void
from cython.cimports.ftstore.kernels.base.wide import intrinsics as z
from cython.cimports.libc.stdint import int32_t

from ftstore.kernels.base.lanes import (
    Ints,
    add_byte_products,
    load_ints,
    same_ints,
    store_four_totals,
    store_ints,
)
from ftstore.kernels.base.wide.shapes import BytePass, Planes

WIDE = declare(cython.const[cython.int], 1)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def first_bytes(count: Py_ssize_t) -> z.Mask:
    """A mask for 1 to 64 of them."""
    return ~cast(z.Mask, 0) >> (64 - count)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def look_up_bytes(table: pointer[Ints], codes: Ints) -> Ints:
    """One instruction spans 128 entries, and leaves the codes that it skips for the next one."""
    high = z.top_bits(codes)
    return z.look_up_some(
        table[2], z.look_up_some(table[0], codes, z.other_bits(high), table[1]), high, table[3]
    )


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def decode_pairs(planes: pointer[Planes], codes: p_uchar, count: Py_ssize_t, out: p_uchar) -> void:
    """Write each code's two floats. `out` is filled up to a whole line of 64 bytes.

    Each of a pair's four bytes is looked up for 64 codes at once. The bytes are then mixed into 16-bit
    halves, the halves into pairs, and the pairs with the zeros that make them floats.
    """
    table, found, pairs = declare(Ints[16]), declare(Ints[4]), declare(Ints[4])
    for line in range(16):
        table[line] = load_ints(address(planes.values[64 * line]))
    while count > 0:
        some = z.load_some_bytes(first_bytes(min(count, 64)), codes)
        some = z.pick_bytes(load_ints(planes.order), some)
        for plane in range(4):
            found[plane] = look_up_bytes(address(table[4 * plane]), some)
        first, second = z.mix_low_bytes(found[0], found[1]), z.mix_low_bytes(found[2], found[3])
        pairs[0], pairs[1] = z.mix_low_shorts(first, second), z.mix_high_shorts(first, second)
        first, second = z.mix_high_bytes(found[0], found[1]), z.mix_high_bytes(found[2], found[3])
        pairs[2], pairs[3] = z.mix_low_shorts(first, second), z.mix_high_shorts(first, second)
        for k in range(4):
            if 16 * k < count:
                store_ints(out + 128 * k, z.mix_low_shorts(same_ints(0), pairs[k]))
            if 16 * k + 8 < count:
                store_ints(out + 128 * k + 64, z.mix_high_shorts(same_ints(0), pairs[k]))
        codes, count, out = codes + 64, count - 64, out + 512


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
    sums, values, starts = declare(Ints[16]), declare(Ints[8]), declare(p_uchar[16])
    for r in range(16):
        sums[r], starts[r] = same_ints(0), base + rows[r] * stride
    for p in range(count):
        one = passes + p
        for part in range(8):
            values[part] = load_ints(address(one.values[64 * part]))
        first, second = load_ints(one.query), load_ints(address(one.query[64]))
        wanted: z.Mask = first_bytes(one.size)
        start = one.start
        for r in range(16):
            codes = z.load_some_bytes(wanted, starts[r] + start)
            found, other = look_up_bytes(values, codes), look_up_bytes(address(values[4]), codes)
            sums[r] = add_byte_products(add_byte_products(sums[r], found, first), other, second)
    for r in range(4):
        store_four_totals(out + 4 * r, address(sums[4 * r]))
