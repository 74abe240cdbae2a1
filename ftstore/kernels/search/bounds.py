"""What a tier stores so that a search can skip rows, and which tiers can use it. See format.md.

A row's *margin* is its product with the query so far, less the product that it needs to be a neighbour.
Its *ceiling* is the most that its margin can come to. A row whose ceiling is negative is ruled out.
"""

import cython
from cython import Py_ssize_t, bint, cast, declare, p_float, p_uchar, pointer, sizeof
from cython.cimports.libc.stdint import int32_t, uint64_t

from ftstore.kernels.base.arith import INT8, lowest_bit, mark_sixty_four
from ftstore.kernels.table.rows import BYTE_CENTROIDS, PartView, TierView, is_pairs

# Each row has two bytes, which name one of the `least` lengths and one of the `most`.
RowLengths = cython.struct(codes=p_uchar, least=p_float, most=p_float)
# A tier's `grid`: where the values of a code's high and low halves lie, and how far a row may miss its
# grid points, as a share of its last part's length.
GridAxis = cython.struct(start=cython.float, step=cython.float)
GridShape = cython.struct(high=GridAxis, low=GridAxis, miss=cython.float)
LENGTH_LEVELS = declare(cython.const[cython.int], 256)
LARGEST_GRID_MISS = declare(cython.const[cython.float], 0.5)  # codes not numbered for a grid miss it by more
# The grid filter reads a row in whole registers of up to 64 bytes, which must end inside the rows after it.
ROWS_READ_PAST = declare(cython.const[cython.int], 4)
SHORTEST_GRID_ROW = declare(cython.const[cython.int], 16)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def row_lengths_of(tier: pointer[TierView]) -> RowLengths:
    return RowLengths(tier.bounds, tier.bound_levels, tier.bound_levels + LENGTH_LEVELS)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def least_row_length(lengths: RowLengths, row: Py_ssize_t) -> cython.float:
    return lengths.least[lengths.codes[2 * row]]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def most_last_part_length(lengths: RowLengths, row: Py_ssize_t) -> cython.float:
    return lengths.most[lengths.codes[2 * row + 1]]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def grid_shape_of(tier: pointer[TierView]) -> pointer[GridShape]:
    return cast(pointer[GridShape], tier.grid)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def last_part_of(tier: pointer[TierView]) -> pointer[PartView]:
    return tier.parts + tier.part_count - 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def can_bound_part(part: pointer[PartView], dim: Py_ssize_t) -> bint:
    """Bounds cover plain coefficients of the basis, 256-centroid quantizers, and int8 values and cells."""
    if part.in_basis:
        return part.subspaces == 0 and part.gain == cython.NULL
    if part.width != dim:
        return False
    if part.subspaces > 1:
        return part.code_bytes == 1 and part.centroids == BYTE_CENTROIDS
    return part.element == INT8


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def can_filter(tier: pointer[TierView], dim: Py_ssize_t) -> bint:
    if tier.bounds == cython.NULL or tier.order != cython.NULL or tier.part_count == 0:
        return False
    for p in range(tier.part_count):  # noqa: SIM110 - a generator needs the GIL
        if not can_bound_part(tier.parts + p, dim):
            return False
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def has_grid(tier: pointer[TierView]) -> bint:
    """Of a tier that `can_filter`."""
    last = last_part_of(tier)
    if tier.grid == cython.NULL or not is_pairs(last):
        return False
    if last.stride < SHORTEST_GRID_ROW or tier.rows <= ROWS_READ_PAST:
        return False
    for p in range(tier.part_count):
        part = tier.parts + p
        if part.subspaces > 1 and part.element != sizeof(cython.float):
            return False
    return grid_shape_of(tier).miss < LARGEST_GRID_MISS


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def drop_ruled_out(
    rows: pointer[int32_t], margins: p_float, ceilings: p_float, size: Py_ssize_t
) -> Py_ssize_t:
    """Move the few others to the front, and return their number. `ceilings` has room for BLOCK."""
    for i in range(size, (size + 63) & ~63):
        ceilings[i] = -1
    kept: Py_ssize_t = 0
    for run in range((size + 63) >> 6):
        marks: uint64_t = mark_sixty_four(ceilings + 64 * run, 0)
        while marks:
            at = 64 * run + lowest_bit(marks)
            marks &= marks - 1
            rows[kept], margins[kept] = rows[at], margins[at]
            kept += 1
    return kept
