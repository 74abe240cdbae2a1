"""A codebook of 256 pairs of floats, laid out for `load_pairs` on any level."""

import cython
from cython import Py_ssize_t, address, bint, declare, p_uchar, pointer, sizeof, uchar, void
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.libc.string import memcpy

PairBook = cython.struct(
    # For levels that look up many bytes at once. The floats' low halves are zero, so a pair has four bytes
    # that matter, and each has a plane with that byte of every centroid.
    planes=uchar[1024],
    order=uchar[64],  # deals 64 codes out, so that mixing the planes' bytes leaves them in sequence
    pairs=p_uchar,  # the codebook itself
)
PLANE_BYTES = declare(cython.const[cython.int], 256)
FEWEST_PAIRS = declare(cython.const[cython.int], 8)  # of a row


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def suits_pair_book(pairs: p_uchar) -> bint:
    """Whether no value needs more than its high half. The builder rounds them so."""
    for value in range(2 * PLANE_BYTES):
        low_half = pairs + value * sizeof(cython.float)
        if low_half[0] or low_half[1]:
            return False
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def fill_pair_book(pairs: p_uchar, book: pointer[PairBook]) -> void:
    book.pairs = pairs
    for value in range(2):
        for centroid in range(PLANE_BYTES):
            high_half = pairs + (2 * centroid + value) * sizeof(cython.float) + 2
            for byte in range(2):
                book.planes[PLANE_BYTES * (2 * value + byte) + centroid] = high_half[byte]
    # Bytes are mixed inside each 16, so each 16 takes every fourth pair of codes.
    for sixteen in range(4):
        for pair in range(8):
            for code in range(2):
                book.order[16 * sixteen + 2 * pair + code] = 2 * (4 * pair + sixteen) + code


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def eight_codes(codes: p_uchar, count: Py_ssize_t) -> uint64_t:
    """1 to 8 codes, lowest byte first, and then zeros. It reads before a row's last few, never after them."""
    eight: uint64_t = 0
    memcpy(address(eight), codes + count - 8, 8)
    return eight >> 8 * (8 - count)
