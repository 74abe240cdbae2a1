"""Every cosine in a tier that stores no lengths, where a row is int8 cells and a quantizer, or int8 alone.

One pass adds a row's parts, and sums its squares and its product with the first query. A row's scale changes
no cosine, and is left out. Vectors are read in blocks of 16 values. The last block overlaps the one before
it, and its gains are zero for the values that it repeats.
"""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, p_uchar, pointer, sizeof, void
from cython.cimports.libc.math import sqrtf

from ftstore.kernels.base.arith import clear, clipped, write_four_dots
from ftstore.kernels.base.lanes import (
    LANES,
    SixtyFour,
    fold_sixteen,
    load_floats,
    load_signed_bytes,
    plus,
    plus_ints,
    same_floats,
    store_floats,
    times,
    to_floats,
)
from ftstore.kernels.search.grid import BYTES_AHEAD
from ftstore.kernels.search.task import Search, take_floats
from ftstore.kernels.table.rows import TierView, Work, cell_of, fetch_bytes, gather, has_byte_rows, scale_of

# SUMMED_ROWS rows on their way. Every array of floats has `width` for each row or query.
SummedRows = cython.struct(
    dim=Py_ssize_t,
    width=Py_ssize_t,
    cell_gain=p_float,
    gain=p_float,
    units=p_float,
    cells=p_uchar[24],  # (rows, 3)
    gathered=p_float,  # the quantizer's centroids
    values=p_float,  # the sums, for the queries after the first
    squares=cython.float[8],
    products=cython.float[8],
)
SUMMED_ROWS = declare(
    cython.const[cython.int], 8
)  # so that the first's centroids are stored when they are read


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def can_sum_cosines(tier: pointer[TierView]) -> bint:
    if tier.order != cython.NULL:
        return False
    return has_byte_rows(tier) or (
        0 < tier.summed == tier.part_count - 1 and tier.parts[tier.fine].subspaces > 1
    )


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def lay_in_blocks(values: p_float, dim: Py_ssize_t, out: p_float) -> void:
    """NULL stands for ones."""
    whole = (dim - 1) & ~15
    clear(out, whole + 16)
    for d in range(dim):
        out[d if d < whole else d + whole + 16 - dim] = 1 if values == cython.NULL else values[d]


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def start_summed_rows(
    search: pointer[Search],
    tier: pointer[TierView],
    units: p_float,
    count: Py_ssize_t,
    own: pointer[SummedRows],
) -> cython.int:
    dim, arena = search.model.dim, search.arena
    own.dim, own.width = dim, (dim + 15) & ~15
    own.cell_gain, own.gain = take_floats(arena, own.width), take_floats(arena, own.width)
    lay_in_blocks(tier.parts.gain, dim, own.cell_gain)
    lay_in_blocks(tier.parts[tier.part_count - 1].gain, dim, own.gain)
    own.units = take_floats(arena, count * own.width)
    for q in range(count):
        lay_in_blocks(units + q * dim, dim, own.units + q * own.width)
    own.gathered = take_floats(arena, SUMMED_ROWS * own.width)
    own.values = take_floats(arena, SUMMED_ROWS * own.width)
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def sum_two_rows(own: pointer[SummedRows], first: Py_ssize_t, stages: cython.int, has_fine: bint) -> void:
    sums, four, cells = declare(SixtyFour), declare(cython.float[4]), declare(p_uchar[6])
    each: Py_ssize_t = 16 // LANES
    width, last, cell_gain, gain, unit = own.width, own.dim - 16, own.cell_gain, own.gain, own.units
    gathered, values = own.gathered + first * width, own.values + first * width
    for r in range(2):
        for stage in range(stages):
            cells[3 * r + stage] = own.cells[3 * (first + r) + stage]
    for k in range(4 * each):
        sums.at[k] = same_floats(0)
    for block in range(width >> 4):
        for k in range(each):
            at, source = 16 * block + LANES * k, min(16 * block, last) + LANES * k
            cell_gains, gains, units = (
                load_floats(cell_gain + at),
                load_floats(gain + at),
                load_floats(unit + at),
            )
            for r in range(2):
                whole = load_signed_bytes(cells[3 * r] + source)
                for stage in range(1, stages):
                    whole = plus_ints(whole, load_signed_bytes(cells[3 * r + stage] + source))
                value = times(cell_gains, to_floats(whole))
                if has_fine:
                    value = plus(value, times(gains, load_floats(gathered + r * width + source)))
                store_floats(values + r * width + at, value)
                sums.at[r * each + k] = plus(sums.at[r * each + k], times(value, value))
                sums.at[(r + 2) * each + k] = plus(sums.at[(r + 2) * each + k], times(units, value))
    for r in range(2):
        fold_sixteen(four, address(sums.at[r * each]))
        own.squares[first + r] = (four[0] + four[2]) + (four[1] + four[3])
        fold_sixteen(four, address(sums.at[(r + 2) * each]))
        own.products[first + r] = (four[0] + four[2]) + (four[1] + four[3])


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def sum_rows(
    tier: pointer[TierView],
    own: pointer[SummedRows],
    record: Py_ssize_t,
    size: Py_ssize_t,
    work: pointer[Work],
) -> void:
    """For up to SUMMED_ROWS records. A short run repeats its last."""
    last = tier.parts + tier.part_count - 1
    for r in range(SUMMED_ROWS):
        own_record = record + min(r, size - 1)
        codes = last.codes + own_record * last.stride
        fetch_bytes(codes + BYTES_AHEAD, last.stride)
        own.cells[3 * r] = codes
        for stage in range(tier.summed):
            own.cells[3 * r + stage] = cell_of(tier.parts + stage, own_record, work)
            fetch_bytes(own.cells[3 * r + stage], own.dim)
        if tier.summed:
            gather(last, codes, cast(p_uchar, own.gathered + r * own.width), work)
    for pair in range(SUMMED_ROWS // 2):
        # Each call inlines to a loop for its own parts.
        if tier.summed == 0:
            sum_two_rows(own, 2 * pair, 1, False)
        elif tier.summed == 1:
            sum_two_rows(own, 2 * pair, 1, True)
        elif tier.summed == 2:
            sum_two_rows(own, 2 * pair, 2, True)
        else:
            sum_two_rows(own, 2 * pair, 3, True)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_usual_row(
    tier: pointer[TierView], own: pointer[SummedRows], record: Py_ssize_t, r: Py_ssize_t
) -> bint:
    """After `sum_rows`. A row that is zero, or of extreme length, needs the care of `inverse_length`."""
    return 1e-30 < own.squares[r] < 1e30 and scale_of(tier, record + r) > 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def write_summed_cosines(
    own: pointer[SummedRows], count: Py_ssize_t, size: Py_ssize_t, out: p_float, stride: Py_ssize_t
) -> void:
    """After `sum_rows`. Each query's cosines start `stride` after those of the last."""
    scales, width = declare(cython.float[8]), own.width
    for r in range(SUMMED_ROWS):
        scales[r] = 1 / sqrtf(own.squares[r])
    for q in range(count):
        for four in range(SUMMED_ROWS // 4):
            if q > 0:
                rows = cast(p_uchar, own.values + 4 * four * width)
                write_four_dots(
                    own.units + q * width,
                    0,
                    rows,
                    width * sizeof(cython.float),
                    width,
                    address(own.products[4 * four]),
                )
        for r in range(size):
            out[q * stride + r] = clipped(scales[r] * own.products[r])
