"""Eight values at a time. Most steps are one instruction, which the declarations name."""

import cython
from cython import Py_ssize_t, declare, p_float, p_uchar, p_void, pointer, uchar, void
from cython.cimports.ftstore.kernels.base.lanes import avx2_steps as steps
from cython.cimports.ftstore.kernels.base.lanes.avx2_steps import (  # noqa: F401
    Floats,
    Ints,
    common_bits,
    mix_high_bytes,
    mix_low_bytes,
    plus,
    plus_ints,
    same_floats,
    same_ints,
    store_floats,
    times,
    to_floats,
)
from cython.cimports.libc.stdint import int8_t, int32_t, uint32_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.base.lanes.pair_book import PairBook, eight_codes

SixtyFour = cython.struct(at=Floats[8])
PairValues = cython.struct(at=Floats[2])
LANES = declare(cython.const[cython.int], 8)
BYTE_LIMIT = declare(cython.const[cython.int], 127)  # two products must fit 16 bits
NIBBLE_BYTES = declare(cython.const[cython.int], 32)
TABLE_BITS = declare(cython.const[cython.int], 4)
SHORT_SUMS = declare(cython.const[cython.int], 1)
PAIR_CODES = declare(cython.const[cython.int], 8)
SQUARE_BYTES = declare(cython.const[cython.int], 16)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_floats(source: p_void) -> Floats:
    return steps.read_floats(source)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_ints(source: p_void) -> Ints:
    return steps.read_ints(source)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def store_ints(target: p_void, values: Ints) -> void:
    steps.write_ints(target, values)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def mark_at_least(values: p_float, least: cython.float) -> uint32_t:
    low = steps.compare(load_floats(values), same_floats(least), steps.AT_LEAST)
    high = steps.compare(load_floats(values + 8), same_floats(least), steps.AT_LEAST)
    return steps.sign_bits(low) | steps.sign_bits(high) << 8


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_signed_bytes(source: p_void) -> Ints:
    return steps.widen_signed(steps.load_eight(source))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_bytes(source: p_void) -> Ints:
    return steps.widen(steps.load_eight(source))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def look_up_nibbles(tables: p_uchar, codes: Ints) -> Ints:
    half = same_ints(0x0F0F0F0F)
    low = steps.look_up(load_ints(tables), common_bits(codes, half))
    high = steps.look_up(load_ints(tables + 64), common_bits(steps.shift_down(codes, 4), half))
    return plus_ints(low, high)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def sort_bytes(eight_words: pointer[uint32_t]) -> Ints:
    """The words' first bytes, then their third, second and fourth."""
    low: cython.longlong = 0x0D090501_0C080400
    high: cython.longlong = 0x0F0B0703_0E0A0602
    fours = steps.look_up(load_ints(eight_words), steps.repeat_longs(high, low, high, low))
    return steps.pick_ints(fours, steps.eight_ints(0, 4, 2, 6, 1, 5, 3, 7))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def look_up_word(words: pointer[uint32_t], tables: p_uchar) -> Ints:
    """Each half of a register has one table, so it takes the same byte of all 16 rows."""
    first, last = sort_bytes(words), sort_bytes(words + 8)
    low = look_up_nibbles(tables, steps.mix_low_longs(first, last))
    return plus_ints(low, look_up_nibbles(tables + 32, steps.mix_high_longs(first, last)))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_halves(sums: pointer[int32_t], shorts: Ints) -> void:
    eight = steps.add_quarters(steps.quarter_of(shorts, 0), steps.quarter_of(shorts, 1))
    store_ints(sums, plus_ints(load_ints(sums), steps.widen_shorts(eight)))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_table_sums(
    sums: pointer[int32_t], words: pointer[uint32_t], step: Py_ssize_t, tables: p_uchar
) -> void:
    # Two words' entries still fit a byte.
    first = plus_ints(look_up_word(words, tables), look_up_word(words + step, tables + 128))
    last = plus_ints(
        look_up_word(words + 2 * step, tables + 256), look_up_word(words + 3 * step, tables + 384)
    )
    ones = same_ints(0x01010101)
    add_halves(sums, steps.byte_products(mix_low_bytes(first, last), ones))
    add_halves(sums + 8, steps.byte_products(mix_high_bytes(first, last), ones))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_byte_products(sums: Ints, unsigned_bytes: Ints, signed_bytes: Ints) -> Ints:
    pairs = steps.byte_products(unsigned_bytes, signed_bytes)
    return plus_ints(sums, steps.short_products(pairs, same_ints(0x00010001)))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_short_products(sums: Ints, unsigned_bytes: Ints, signed_bytes: Ints) -> Ints:
    return steps.plus_shorts(sums, steps.byte_products(unsigned_bytes, signed_bytes))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def finish_short_products(sums: Ints) -> Ints:
    return steps.short_products(sums, same_ints(0x00010001))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_nibble_products(sums: Ints, codes: p_uchar, highs: pointer[int8_t], lows: pointer[int8_t]) -> Ints:
    both, half = load_ints(codes), same_ints(0x0F0F0F0F)
    low = steps.byte_products(common_bits(both, half), load_ints(lows))
    high = steps.byte_products(common_bits(steps.shift_down(both, 4), half), load_ints(highs))
    return plus_ints(sums, steps.short_products(steps.plus_shorts(low, high), same_ints(0x00010001)))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def store_four_totals(target: p_void, sums: pointer[Ints]) -> void:
    first = plus_ints(steps.mix_low_ints(sums[0], sums[1]), steps.mix_high_ints(sums[0], sums[1]))
    second = plus_ints(steps.mix_low_ints(sums[2], sums[3]), steps.mix_high_ints(sums[2], sums[3]))
    fours = plus_ints(steps.mix_low_longs(first, second), steps.mix_high_longs(first, second))
    steps.store_quarter(target, steps.add_quarters(steps.quarter_of(fours, 0), steps.quarter_of(fours, 1)))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def fold_sixteen(target: p_float, sums: pointer[Floats]) -> void:
    eight = plus(sums[0], sums[1])
    steps.store_four(target, steps.add_fours(steps.four_of(eight, 0), steps.four_of(eight, 1)))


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
def same_pairs(pairs: p_uchar, code: cython.size_t) -> Floats:
    pair: cython.double = 0
    memcpy(cython.address(pair), pairs + 8 * code, 8)
    return steps.as_floats(steps.same_doubles(pair))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_pairs(
    values: pointer[PairValues], book: pointer[PairBook], codes: p_uchar, count: Py_ssize_t
) -> void:
    """Loads that fill a register, and then blends, are three times as quick as a gather."""
    eight, pairs = eight_codes(codes, count), book.pairs
    for k in range(2):
        four: uint32_t = eight >> 32 * k
        low = steps.blend(same_pairs(pairs, four & 255), same_pairs(pairs, four >> 8 & 255), 0x0C)
        high = steps.blend(same_pairs(pairs, four >> 16 & 255), same_pairs(pairs, four >> 24), 0xC0)
        values.at[k] = steps.blend(low, high, 0xF0)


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
    return steps.with_quarter(steps.as_first_quarter(quarter_at(rows[0] + at)), quarter_at(rows[16] + at), 1)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def look_up_column(table: p_uchar, codes: Ints) -> Ints:
    """A shuffle reads a code's low four bits, and gives zero if its top bit is set. Blends read the rest."""
    found, flipped = declare(Ints[4]), steps.differing_bits(codes, same_ints(-0x7F7F7F80))
    for k in range(4):
        below = steps.look_up(steps.same_quarters(quarter_at(table + 16 * k)), codes)
        above = steps.look_up(steps.same_quarters(quarter_at(table + 64 + 16 * k)), flipped)
        found[k] = steps.differing_bits(below, above)
    bit_4, bit_5, bit_6 = steps.shift_up(codes, 3), steps.shift_up(codes, 2), plus_ints(codes, codes)
    both = steps.choose(
        steps.choose(found[0], found[1], bit_4), steps.choose(found[2], found[3], bit_4), bit_5
    )
    return common_bits(steps.choose(both, steps.shift_down(both, 4), bit_6), same_ints(0x0F0F0F0F))
