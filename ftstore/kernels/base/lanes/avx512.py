"""Sixteen values at a time. Most steps are one instruction, which the declarations name."""

import cython
from cython import Py_ssize_t, address, cast, declare, p_float, p_uchar, p_void, pointer, uchar, void
from cython.cimports.ftstore.kernels.base.lanes import avx512_steps as steps
from cython.cimports.ftstore.kernels.base.lanes.avx512_steps import (  # noqa: F401
    Floats,
    Ints,
    add_byte_products,
    common_bits,
    load_floats,
    load_ints,
    mix_high_bytes,
    mix_low_bytes,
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

from ftstore.kernels.base.lanes.pair_book import PairBook

SixtyFour = cython.struct(at=Floats[4])
PairValues = cython.struct(at=Floats[8])
LANES = declare(cython.const[cython.int], 16)
BYTE_LIMIT = declare(cython.const[cython.int], 255)
NIBBLE_BYTES = declare(cython.const[cython.int], 64)
TABLE_BITS = declare(cython.const[cython.int], 4)
SHORT_SUMS = declare(cython.const[cython.int], 0)
PAIR_CODES = declare(cython.const[cython.int], 64)
SQUARE_BYTES = declare(cython.const[cython.int], 16)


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
def add_short_products(sums: Ints, unsigned_bytes: Ints, signed_bytes: Ints) -> Ints:
    return add_byte_products(sums, unsigned_bytes, signed_bytes)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def finish_short_products(sums: Ints) -> Ints:
    return sums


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


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def look_up_plane(plane: p_uchar, codes: Ints) -> Ints:
    """One instruction spans 128 entries, and leaves the codes that it skips for the next one."""
    high = steps.top_bits(codes)
    found = steps.look_up_some(load_ints(plane), codes, steps.other_bits(high), load_ints(plane + 64))
    return steps.look_up_some(load_ints(plane + 128), found, high, load_ints(plane + 192))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_pairs(
    values: pointer[PairValues], book: pointer[PairBook], codes: p_uchar, count: Py_ssize_t
) -> void:
    """The planes' bytes are mixed into halves, those into pairs, and those with zeros into floats."""
    found, pairs = declare(Ints[4]), declare(Ints[4])
    some = steps.load_some_bytes(~cast(steps.Mask, 0) >> (64 - count), codes)
    some = steps.pick_bytes(load_ints(book.order), some)
    for plane in range(4):
        found[plane] = look_up_plane(address(book.planes[256 * plane]), some)
    first, second = mix_low_bytes(found[0], found[1]), mix_low_bytes(found[2], found[3])
    pairs[0], pairs[1] = steps.mix_low_shorts(first, second), steps.mix_high_shorts(first, second)
    first, second = mix_high_bytes(found[0], found[1]), mix_high_bytes(found[2], found[3])
    pairs[2], pairs[3] = steps.mix_low_shorts(first, second), steps.mix_high_shorts(first, second)
    for k in range(4):
        values.at[2 * k] = steps.as_floats(steps.mix_low_shorts(same_ints(0), pairs[k]))
        values.at[2 * k + 1] = steps.as_floats(steps.mix_high_shorts(same_ints(0), pairs[k]))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def quarter_at(source: p_void) -> steps.Quarter:
    return steps.load_quarter(source)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_squares(rows: pointer[p_uchar], at: Py_ssize_t) -> Ints:
    values = steps.as_first_quarter(quarter_at(rows[0] + at))
    values = steps.with_quarter(values, quarter_at(rows[16] + at), 1)
    values = steps.with_quarter(values, quarter_at(rows[32] + at), 2)
    return steps.with_quarter(values, quarter_at(rows[48] + at), 3)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def look_up_column(table: p_uchar, codes: Ints) -> Ints:
    below, above = steps.pick_bytes(codes, load_ints(table)), steps.pick_bytes(codes, load_ints(table + 64))
    both, bit_6 = steps.choose(steps.top_bits(codes), below, above), steps.top_bits(plus_ints(codes, codes))
    return common_bits(steps.choose(bit_6, both, steps.shift_down(both, 4)), same_ints(0x0F0F0F0F))
