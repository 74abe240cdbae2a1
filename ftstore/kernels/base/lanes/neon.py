"""Eight values at a time, in two of ARM's registers, so that the loops have the shapes that suit AVX2.

It needs the products of bytes from ARMv8.2, which every Mac and every recent server has.
"""

import cython
from cython import Py_ssize_t, cast, declare, p_float, p_uchar, p_void, pointer, uchar, void
from cython.cimports.ftstore.kernels.base.lanes import neon_steps as steps
from cython.cimports.ftstore.kernels.base.lanes.neon_steps import (
    Bytes,
    FourFloats,
    FourInts,
    Shorts,
    UnsignedShorts,
)
from cython.cimports.libc.stdint import int8_t, int32_t, uint32_t, uint64_t

from ftstore.kernels.base.lanes.pair_book import PairBook, eight_codes

Floats = cython.struct(low=FourFloats, high=FourFloats)
Ints = cython.struct(low=FourInts, high=FourInts)
SixtyFour = cython.struct(at=Floats[8])
PairValues = cython.struct(at=Floats[2])
LANES = declare(cython.const[cython.int], 8)
BYTE_LIMIT = declare(cython.const[cython.int], 127)  # the instruction takes both bytes as signed
NIBBLE_BYTES = declare(cython.const[cython.int], 32)
TABLE_BITS = declare(cython.const[cython.int], 4)
SHORT_SUMS = declare(cython.const[cython.int], 0)
PAIR_CODES = declare(cython.const[cython.int], 8)
SQUARE_BYTES = declare(cython.const[cython.int], 16)
REGISTER_BYTES = declare(cython.const[cython.int], 16)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def register_of(low: uint64_t, high: uint64_t) -> FourInts:
    return steps.unsigned_as_ints(steps.four_of(steps.two_of(low), steps.two_of(high)))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_floats(source: p_void) -> Floats:
    low, high = steps.read(source), steps.read(cast(p_uchar, source) + REGISTER_BYTES)
    return Floats(steps.bytes_as_floats(low), steps.bytes_as_floats(high))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def store_floats(target: p_float, values: Floats) -> void:
    steps.write_floats(target, values.low)
    steps.write_floats(target + 4, values.high)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def same_floats(value: cython.float) -> Floats:
    return Floats(steps.repeat_float(value), steps.repeat_float(value))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def plus(left: Floats, right: Floats) -> Floats:
    return Floats(steps.add_floats(left.low, right.low), steps.add_floats(left.high, right.high))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def times(left: Floats, right: Floats) -> Floats:
    return Floats(steps.multiply_floats(left.low, right.low), steps.multiply_floats(left.high, right.high))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def mark_at_least(values: p_float, least: cython.float) -> uint32_t:
    """There is no instruction that gathers bits, so each lane keeps its own bit, and the lanes are added."""
    own_bits = register_of(0x00000002_00000001, 0x00000008_00000004)
    marks = steps.repeat_int(0)
    for k in range(4):
        four = steps.bytes_as_floats(steps.read(cast(p_uchar, values) + REGISTER_BYTES * k))
        passed = steps.at_least(four, steps.repeat_float(least))
        bits = steps.shift_up(own_bits, steps.repeat_int(4 * k))
        marks = steps.add_ints(marks, steps.and_ints(steps.unsigned_as_ints(passed), bits))
    return steps.total(marks)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def to_floats(values: Ints) -> Floats:
    return Floats(steps.convert(values.low), steps.convert(values.high))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_ints(source: p_void) -> Ints:
    low, high = steps.read(source), steps.read(cast(p_uchar, source) + REGISTER_BYTES)
    return Ints(steps.bytes_as_ints(low), steps.bytes_as_ints(high))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def shorts_to_ints(values: Shorts) -> Ints:
    return Ints(steps.widen_shorts(steps.low_shorts(values)), steps.widen_high_shorts(values))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_signed_bytes(source: p_void) -> Ints:
    return shorts_to_ints(steps.widen_signed_bytes(steps.read_eight_signed(source)))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_bytes(source: p_void) -> Ints:
    return shorts_to_ints(steps.unsigned_as_shorts(steps.widen_bytes(steps.read_eight(source))))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def store_ints(target: p_void, values: Ints) -> void:
    steps.write(target, steps.ints_as_bytes(values.low))
    steps.write(cast(p_uchar, target) + REGISTER_BYTES, steps.ints_as_bytes(values.high))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def same_ints(value: int32_t) -> Ints:
    return Ints(steps.repeat_int(value), steps.repeat_int(value))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def plus_ints(left: Ints, right: Ints) -> Ints:
    return Ints(steps.add_ints(left.low, right.low), steps.add_ints(left.high, right.high))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def common_bits(left: Ints, right: Ints) -> Ints:
    return Ints(steps.and_ints(left.low, right.low), steps.and_ints(left.high, right.high))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def look_up_nibbles(tables: p_uchar, codes: Bytes) -> Bytes:
    low = steps.look_up(steps.read(tables), steps.and_bytes(codes, steps.repeat_byte(15)))
    return steps.add_bytes(low, steps.look_up(steps.read(tables + 64), steps.shift_down(codes, 4)))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def look_up_word(words: pointer[uint32_t], tables: p_uchar) -> Bytes:
    """One instruction deals the same byte of all 16 rows to each of four registers."""
    codes = steps.read_and_deal(cast(p_void, words))
    low = steps.add_bytes(look_up_nibbles(tables, codes.val[0]), look_up_nibbles(tables + 16, codes.val[1]))
    high = steps.add_bytes(
        look_up_nibbles(tables + 32, codes.val[2]), look_up_nibbles(tables + 48, codes.val[3])
    )
    return steps.add_bytes(low, high)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_shorts_to(sums: pointer[int32_t], values: UnsignedShorts) -> void:
    store_ints(sums, plus_ints(load_ints(sums), shorts_to_ints(steps.unsigned_as_shorts(values))))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_table_sums(
    sums: pointer[int32_t], words: pointer[uint32_t], step: Py_ssize_t, tables: p_uchar
) -> void:
    first = last = steps.repeat_short(0)  # eight rows each
    for w in range(4):
        entries = look_up_word(words + w * step, tables + 128 * w)
        first = steps.add_eight_bytes(first, steps.low_bytes(entries))
        last = steps.add_high_bytes(last, entries)
    add_shorts_to(sums, first)
    add_shorts_to(sums + 8, last)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_register_products(sums: FourInts, left: FourInts, right: FourInts) -> FourInts:
    return steps.add_products(sums, steps.ints_as_signed_bytes(left), steps.ints_as_signed_bytes(right))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_byte_products(sums: Ints, unsigned_bytes: Ints, signed_bytes: Ints) -> Ints:
    low = add_register_products(sums.low, unsigned_bytes.low, signed_bytes.low)
    return Ints(low, add_register_products(sums.high, unsigned_bytes.high, signed_bytes.high))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def high_nibbles(codes: FourInts) -> FourInts:
    return steps.bytes_as_ints(steps.shift_down(steps.ints_as_bytes(codes), 4))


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
    both = load_ints(codes)
    sums = add_byte_products(sums, common_bits(both, same_ints(0x0F0F0F0F)), load_ints(lows))
    return add_byte_products(sums, Ints(high_nibbles(both.low), high_nibbles(both.high)), load_ints(highs))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def in_one_register(sums: Ints) -> FourInts:
    return steps.add_ints(sums.low, sums.high)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def store_four_totals(target: p_void, sums: pointer[Ints]) -> void:
    first = steps.add_neighbours(in_one_register(sums[0]), in_one_register(sums[1]))
    second = steps.add_neighbours(in_one_register(sums[2]), in_one_register(sums[3]))
    steps.write(target, steps.ints_as_bytes(steps.add_neighbours(first, second)))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def fold_sixteen(target: p_float, sums: pointer[Floats]) -> void:
    eight = plus(sums[0], sums[1])
    steps.write_floats(target, steps.add_floats(eight.low, eight.high))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find_byte(thirty_two: p_void, value: uchar) -> Py_ssize_t:
    """Each byte becomes its place if it is the value, and 255 if not."""
    first_places = steps.ints_as_bytes(register_of(0x07060504_03020100, 0x0F0E0D0C_0B0A0908))
    last_places = steps.add_bytes(first_places, steps.repeat_byte(REGISTER_BYTES))
    both, wanted = load_ints(thirty_two), steps.repeat_byte(value)
    first = steps.or_not(first_places, steps.equal_bytes(steps.ints_as_bytes(both.low), wanted))
    last = steps.or_not(last_places, steps.equal_bytes(steps.ints_as_bytes(both.high), wanted))
    return steps.least_byte(steps.lesser_bytes(first, last))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_two_pairs(pairs: p_uchar, two_codes: uint64_t) -> FourFloats:
    low = steps.read_eight(pairs + 8 * (two_codes & 255))
    high = steps.read_eight(pairs + 8 * (two_codes >> 8 & 255))
    return steps.bytes_as_floats(steps.join_bytes(low, high))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_pairs(
    values: pointer[PairValues], book: pointer[PairBook], codes: p_uchar, count: Py_ssize_t
) -> void:
    eight = eight_codes(codes, count)
    for k in range(2):
        four = eight >> 32 * k
        values.at[k] = Floats(load_two_pairs(book.pairs, four), load_two_pairs(book.pairs, four >> 16))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_squares(rows: pointer[p_uchar], at: Py_ssize_t) -> Ints:
    low, high = steps.read(rows[0] + at), steps.read(rows[REGISTER_BYTES] + at)
    return Ints(steps.bytes_as_ints(low), steps.bytes_as_ints(high))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def mix_low_bytes(left: Ints, right: Ints) -> Ints:
    low = steps.mix_low(steps.ints_as_bytes(left.low), steps.ints_as_bytes(right.low))
    high = steps.mix_low(steps.ints_as_bytes(left.high), steps.ints_as_bytes(right.high))
    return Ints(steps.bytes_as_ints(low), steps.bytes_as_ints(high))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def mix_high_bytes(left: Ints, right: Ints) -> Ints:
    low = steps.mix_high(steps.ints_as_bytes(left.low), steps.ints_as_bytes(right.low))
    high = steps.mix_high(steps.ints_as_bytes(left.high), steps.ints_as_bytes(right.high))
    return Ints(steps.bytes_as_ints(low), steps.bytes_as_ints(high))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def look_up_register(table: p_uchar, sixteen: FourInts) -> FourInts:
    """One instruction spans 64 bytes."""
    codes = steps.ints_as_bytes(sixteen)
    places = steps.and_bytes(codes, steps.repeat_byte(63))
    below, above = (
        steps.look_up_in_four(steps.read_table(table), places),
        steps.look_up_in_four(steps.read_table(table + 64), places),
    )
    both = steps.choose(steps.share_bits(codes, steps.repeat_byte(128)), above, below)
    low, high = steps.and_bytes(both, steps.repeat_byte(15)), steps.shift_down(both, 4)
    return steps.bytes_as_ints(steps.choose(steps.share_bits(codes, steps.repeat_byte(64)), high, low))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def look_up_column(table: p_uchar, codes: Ints) -> Ints:
    return Ints(look_up_register(table, codes.low), look_up_register(table, codes.high))
