"""Lays out a codebook of pairs for `decode_pairs`, on the levels that have it."""

import cython
from cython import bint, declare, p_uchar, pointer, void

from ftstore.kernels.base.wide import WIDE
from ftstore.kernels.base.wide.shapes import Planes
from ftstore.kernels.table.rows import PartView, is_pairs

PLANE_BYTES = declare(cython.const[cython.int], 256)  # one for each centroid


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def suits_planes(part: pointer[PartView]) -> bint:
    """Whether this level decodes pairs, and no value needs more than its high half."""
    if not WIDE or not is_pairs(part):
        return False
    for value in range(2 * PLANE_BYTES):
        low_half = part.codebook + value * cython.sizeof(cython.float)
        if low_half[0] or low_half[1]:
            return False
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def split_into_planes(codebook: p_uchar, planes: pointer[Planes]) -> void:
    for value in range(2):
        for centroid in range(PLANE_BYTES):
            high_half = codebook + (2 * centroid + value) * cython.sizeof(cython.float) + 2
            for byte in range(2):
                planes.values[PLANE_BYTES * (2 * value + byte) + centroid] = high_half[byte]
    # The instructions mix bytes inside each 16, so each 16 takes every fourth pair of codes.
    for sixteen in range(4):
        for pair in range(8):
            for code in range(2):
                planes.order[16 * sixteen + 2 * pair + code] = 2 * (4 * pair + sixteen) + code
