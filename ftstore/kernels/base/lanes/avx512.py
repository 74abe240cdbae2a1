"""Sixteen values at a time. Most steps are one instruction, which the declarations name."""

import cython
from cython import Py_ssize_t, declare, p_float, p_uchar, p_void, pointer, uchar, void
from cython.cimports.ftstore.kernels.base.lanes import avx512_steps as steps
from cython.cimports.ftstore.kernels.base.lanes.avx512_steps import (  # noqa: F401
    Floats,
    Ints,
    add_byte_products,
    common_bits,
    load_floats,
    load_ints,
    plus,
    plus_ints,
    same_floats,
    same_ints,
    store_floats,
    store_ints,
    times,
    to_floats,
)
from cython.cimports.libc.stdint import int8_t, int32_t, uint32_t

SixtyFour = cython.struct(at=Floats[4])
LANES = declare(cython.const[cython.int], 16)
BYTE_LIMIT = declare(cython.const[cython.int], 255)
NIBBLE_BYTES = declare(cython.const[cython.int], 64)
TABLE_BITS = declare(cython.const[cython.int], 4)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def mark_at_least(values: p_float, least: cython.float) -> uint32_t:
    return steps.compare(load_floats(values), same_floats(least), steps.AT_LEAST)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_signed_bytes(source: p_void) -> Ints:
    return steps.widen_signed(steps.load_quarter(source))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_bytes(source: p_void) -> Ints:
    return steps.widen(steps.load_quarter(source))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def look_up_nibbles(tables: p_uchar, codes: Ints) -> Ints:
    """One instruction spans the tables of a word's four bytes."""
    places = steps.either_bits(common_bits(codes, same_ints(0x0F0F0F0F)), same_ints(0x30201000))
    return steps.pick_bytes(places, load_ints(tables))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_table_sums(
    sums: pointer[int32_t], words: pointer[uint32_t], step: Py_ssize_t, tables: p_uchar
) -> void:
    entries = same_ints(0)  # four words' entries still fit a byte
    for w in range(4):
        codes = load_ints(words + w * step)
        entries = plus_ints(entries, look_up_nibbles(tables + 128 * w, codes))
        entries = plus_ints(entries, look_up_nibbles(tables + 128 * w + 64, steps.shift_down(codes, 4)))
    store_ints(sums, add_byte_products(load_ints(sums), entries, same_ints(0x01010101)))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_nibble_products(sums: Ints, codes: p_uchar, highs: pointer[int8_t], lows: pointer[int8_t]) -> Ints:
    both, half = load_ints(codes), same_ints(0x0F0F0F0F)
    sums = add_byte_products(sums, common_bits(both, half), load_ints(lows))
    return add_byte_products(sums, common_bits(steps.shift_down(both, 4), half), load_ints(highs))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def store_four_totals(target: p_void, sums: pointer[Ints]) -> void:
    first = plus_ints(steps.mix_low_ints(sums[0], sums[1]), steps.mix_high_ints(sums[0], sums[1]))
    second = plus_ints(steps.mix_low_ints(sums[2], sums[3]), steps.mix_high_ints(sums[2], sums[3]))
    fours = plus_ints(steps.mix_low_longs(first, second), steps.mix_high_longs(first, second))
    low = steps.add_quarters(steps.quarter_of(fours, 0), steps.quarter_of(fours, 1))
    high = steps.add_quarters(steps.quarter_of(fours, 2), steps.quarter_of(fours, 3))
    steps.store_quarter(target, steps.add_quarters(low, high))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def fold_sixteen(target: p_float, sums: pointer[Floats]) -> void:
    low = steps.add_fours(steps.four_of(sums[0], 0), steps.four_of(sums[0], 2))
    high = steps.add_fours(steps.four_of(sums[0], 1), steps.four_of(sums[0], 3))
    steps.store_four(target, steps.add_fours(low, high))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find_byte(thirty_two: p_void, value: uchar) -> Py_ssize_t:
    marks = steps.byte_signs(steps.equal_bytes(steps.load_bytes(thirty_two), steps.same_bytes(value)))
    return steps.count_ones(~marks & marks - 1)
