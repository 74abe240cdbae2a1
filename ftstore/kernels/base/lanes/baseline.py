"""One value at a time, which leaves the vectors to the compiler."""

import cython
from cython import Py_ssize_t, cast, declare, p_float, p_uchar, p_void, pointer, uchar, void
from cython.cimports.libc.stdint import int8_t, int16_t, int32_t, uint32_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.base.lanes.pair_book import PairBook, eight_codes

Floats = cython.typedef(cython.float)
Ints = cython.typedef(int32_t)
SixtyFour = cython.struct(at=cython.float[64])  # the registers that hold so many floats
PairValues = cython.struct(at=cython.float[16])  # and those that hold PAIR_CODES pairs
LANES = declare(cython.const[cython.int], 1)
BYTE_LIMIT = declare(cython.const[cython.int], 255)
NIBBLE_BYTES = declare(cython.const[cython.int], 1)
TABLE_BITS = declare(cython.const[cython.int], 8)  # see `add_table_sums`
SHORT_SUMS = declare(cython.const[cython.int], 0)  # whether `add_short_products` has only 16 bits
PAIR_CODES = declare(cython.const[cython.int], 8)  # that `load_pairs` takes at once
SQUARE_BYTES = declare(cython.const[cython.int], 4)  # a register is cut into pieces of so many


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_floats(source: p_void) -> cython.float:
    value: cython.float = 0
    memcpy(cython.address(value), source, 4)
    return value


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def store_floats(target: p_float, values: cython.float) -> void:
    target[0] = values


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def same_floats(value: cython.float) -> cython.float:
    return value


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def plus(left: cython.float, right: cython.float) -> cython.float:
    return left + right


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def times(left: cython.float, right: cython.float) -> cython.float:
    return left * right


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def mark_at_least(values: p_float, least: cython.float) -> uint32_t:
    """A bit for each of 16 values, whatever the number of lanes. Few are expected."""
    count: int32_t = 0
    for k in range(16):
        count += values[k] >= least  # a count vectorises, and the marks do not
    if count == 0:
        return 0
    marks: uint32_t = 0
    for k in range(16):
        marks |= cast(uint32_t, values[k] >= least) << k
    return marks


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def to_floats(values: int32_t) -> cython.float:
    return values


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_ints(source: p_void) -> int32_t:
    return cast(pointer[int32_t], source)[0]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_signed_bytes(source: p_uchar) -> int32_t:
    return cast(int8_t, source[0])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_bytes(source: p_uchar) -> int32_t:
    return source[0]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def store_ints(target: p_void, values: int32_t) -> void:
    cast(pointer[int32_t], target)[0] = values


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def same_ints(value: int32_t) -> int32_t:
    return value


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def plus_ints(left: int32_t, right: int32_t) -> int32_t:
    return cast(uint32_t, left) + cast(uint32_t, right)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def common_bits(left: int32_t, right: int32_t) -> int32_t:
    return left & right


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_table_sums(
    sums: pointer[int32_t], words: pointer[uint32_t], step: Py_ssize_t, tables: p_uchar
) -> void:
    """Add to each of 16 sums the entries that its row's 128 bits name, with a table for every TABLE_BITS.

    A row has four words, which lie `step` apart, and the 16 rows lie side by side. Each word has a table for
    the lowest bits of each of its four bytes, and then any for their higher bits. No bit may add over 7.
    """
    for row in range(16):
        total: int32_t = 0
        for w in range(4):
            word = words[w * step + row]
            for byte in range(4):
                total += tables[256 * (4 * w + byte) + (word >> 8 * byte & 255)]
        sums[row] += total


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_byte_products(sums: int32_t, unsigned_bytes: int32_t, signed_bytes: int32_t) -> int32_t:
    """Add the products of each lane's four pairs of bytes. No unsigned one may pass BYTE_LIMIT."""
    for k in range(4):
        sums += cast(uchar, unsigned_bytes >> 8 * k) * cast(int8_t, signed_bytes >> 8 * k)
    return sums


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_short_products(sums: int32_t, unsigned_bytes: int32_t, signed_bytes: int32_t) -> int32_t:
    """As `add_byte_products`, but quicker, and in a form that `finish_short_products` reads.

    With SHORT_SUMS, a lane's first two pairs have a sum of 16 bits, and its last two another. They may wrap
    around on the way, but must end within an int16.
    """
    return add_byte_products(sums, unsigned_bytes, signed_bytes)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def finish_short_products(sums: int32_t) -> int32_t:
    return sums


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_nibble_products(
    sums: int32_t, codes: p_uchar, highs: pointer[int8_t], lows: pointer[int8_t]
) -> int32_t:
    """Add the halves of NIBBLE_BYTES codes times their weights, each to one lane or another."""
    return sums + cast(int16_t, (codes[0] >> 4) * highs[0] + (codes[0] & 15) * lows[0])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def store_four_totals(target: p_void, sums: pointer[int32_t]) -> void:
    """The sum of the lanes of each of four registers."""
    memcpy(target, sums, 16)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def fold_sixteen(target: p_float, sums: pointer[cython.float]) -> void:
    """Four values from the 16 in `sums`: the second half is added to the first, and then again."""
    for k in range(4):
        target[k] = (sums[k] + sums[k + 8]) + (sums[k + 4] + sums[k + 12])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find_byte(thirty_two: p_void, value: uchar) -> Py_ssize_t:
    """Its first place, or at least 32."""
    first: uchar = 255
    for k in range(32):
        # All ones where the byte differs. Without a branch, the loop vectorises.
        differs: uchar = cast(uchar, -(cast(p_uchar, thirty_two)[k] != value))
        place: uchar = cast(uchar, k) | differs
        first = min(first, place)
    return first


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_pairs(
    values: pointer[PairValues], book: pointer[PairBook], codes: p_uchar, count: Py_ssize_t
) -> void:
    """The pairs that 1 to PAIR_CODES codes name, and then the book's first. A row must have FEWEST_PAIRS."""
    eight = eight_codes(codes, count)
    for k in range(8):
        memcpy(cython.address(values.at[2 * k]), book.pairs + 8 * (eight >> 8 * k & 255), 8)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def load_squares(rows: pointer[p_uchar], at: Py_ssize_t) -> int32_t:
    """SQUARE_BYTES from `at` on, of every SQUARE_BYTES-th row, until the register is full."""
    four: int32_t = 0
    memcpy(cython.address(four), rows[0] + at, 4)
    return four


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def mix_low_bytes(left: int32_t, right: int32_t) -> int32_t:
    """In each SQUARE_BYTES, the first half of both, taking a byte from each in turn."""
    mixed: uint32_t = 0
    for k in range(2):
        mixed |= cast(uint32_t, (left >> 8 * k & 255) | (right >> 8 * k & 255) << 8) << 16 * k
    return mixed


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def mix_high_bytes(left: int32_t, right: int32_t) -> int32_t:
    return mix_low_bytes(left >> 16, right >> 16)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def look_up_column(table: p_uchar, codes: int32_t) -> int32_t:
    """Each byte's entry among 256 of four bits. Of the 128 bytes, the first 64 serve the codes below 128.

    Bit 6 of a code chooses the high half of its byte.
    """
    found: int32_t = 0
    for k in range(4):
        code: cython.int = codes >> 8 * k & 255
        both: cython.int = table[(code >> 7) * 64 + (code & 63)]
        found |= (both >> 4 if code & 64 else both & 15) << 8 * k
    return found
