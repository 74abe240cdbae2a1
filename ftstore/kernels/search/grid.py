"""The quickest bound on a row's product: a code's two halves say roughly where its centroid lies.

Most rows of a default file have a byte for each two dimensions. Looking a byte up in a table takes about a
cycle, which is as slow as reading the two floats from memory. So builder/grids.py numbers the centroids as a
grid, which costs no quality, and the scan multiplies the halves themselves. The grid's error of about a fifth
lets only a few rows in a hundred through.
"""

import cython
from cython import Py_ssize_t, address, cast, declare, p_float, p_uchar, pointer, sizeof, void
from cython.cimports.ftstore.kernels.base.hints import prefetch
from cython.cimports.libc.math import fabsf
from cython.cimports.libc.stdint import int8_t, int32_t
from cython.cimports.libc.string import memset

from ftstore.kernels.base.lanes import (
    NIBBLE_BYTES,
    Ints,
    add_nibble_products,
    same_ints,
    store_four_totals,
)
from ftstore.kernels.base.scratch import CACHE_LINE, Arena, take
from ftstore.kernels.search.bounds import (
    ROWS_READ_PAST,
    GridAxis,
    drop_ruled_out,
    grid_shape_of,
    last_part_of,
    most_last_part_length,
    row_lengths_of,
)
from ftstore.kernels.search.preparing import Prepared
from ftstore.kernels.search.rounding import largest_magnitude, nearest_int
from ftstore.kernels.search.stages import Stages, staged_margin
from ftstore.kernels.table.rows import TierView

# A query made ready for a tier's grid. Its product with a row's grid points is at most `offset`, plus `step`
# times the product of the weights with the halves of the row's codes.
Grid = cython.struct(
    high_weights=pointer[int8_t],
    low_weights=pointer[int8_t],
    width=Py_ssize_t,  # of each, with its padding of zeros
    step=cython.float,
    offset=cython.float,
)
LARGEST_NIBBLE = declare(cython.const[cython.int], 15)
NEVER_RULED_OUT = declare(cython.const[cython.float], 1e30)  # as a margin
# Measured: from 12 to 32 KB are alike, and at 6 KB a scan waits for memory.
BYTES_AHEAD = declare(cython.const[cython.int], 16384)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def round_grid_weights(
    query: p_float, count: Py_ssize_t, axis: GridAxis, step: cython.float, weights: pointer[int8_t]
) -> cython.double:
    """For every second value of `query`. Returns this axis's share of the grid's offset."""
    offset: cython.double = 0
    for j in range(count):
        weight: cython.float = query[2 * j] * axis.step
        rounded = nearest_int(weight / step)
        weights[j] = rounded
        offset += query[2 * j] * axis.start + LARGEST_NIBBLE * max(weight - rounded * step, 0)
    return offset


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def prepare_grid(
    tier: pointer[TierView], parts: pointer[Prepared], grid: pointer[Grid], arena: pointer[Arena]
) -> cython.int:
    shape, count, query = grid_shape_of(tier), last_part_of(tier).subspaces, parts[tier.part_count - 1].query
    multiple = max(NIBBLE_BYTES, 16)
    grid.width = (count + multiple - 1) // multiple * multiple
    grid.high_weights = cast(pointer[int8_t], take(arena, grid.width, sizeof(int8_t)))
    grid.low_weights = cast(pointer[int8_t], take(arena, grid.width, sizeof(int8_t)))
    memset(grid.high_weights, 0, grid.width)
    memset(grid.low_weights, 0, grid.width)

    widest: cython.float = max(fabsf(shape.high.step), fabsf(shape.low.step))
    grid.step = max(largest_magnitude(query, 2 * count) * widest / 127, 1e-30)
    high_offset = round_grid_weights(query, count, shape.high, grid.step, grid.high_weights)
    low_offset = round_grid_weights(query + 1, count, shape.low, grid.step, grid.low_weights)
    grid.offset = high_offset + low_offset
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def multiply_nibbles(
    grid: pointer[Grid], base: p_uchar, stride: Py_ssize_t, rows: pointer[int32_t], out: pointer[int32_t]
) -> void:
    """For four rows."""
    sums, starts = declare(Ints[4]), declare(p_uchar[4])
    for r in range(4):
        starts[r], sums[r] = base + rows[r] * stride, same_ints(0)
    ahead = starts[0] + (
        BYTES_AHEAD if rows[3] == rows[0] + 3 else 0
    )  # only a scan in order knows its next rows
    for chunk in range(grid.width // NIBBLE_BYTES):
        at = NIBBLE_BYTES * chunk
        for line in range(
            4 * NIBBLE_BYTES // CACHE_LINE
        ):  # none with one lane, or the loop would not vectorise
            prefetch(ahead + 4 * at + CACHE_LINE * line)
        for r in range(4):
            sums[r] = add_nibble_products(
                sums[r], starts[r] + at, grid.high_weights + at, grid.low_weights + at
            )
    store_four_totals(out, sums)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def filter_by_grid(
    tier: pointer[TierView],
    grid: pointer[Grid],
    stages: pointer[Stages],
    needed: cython.float,
    rows: pointer[int32_t],
    margins: p_float,
    size: Py_ssize_t,
) -> Py_ssize_t:
    """Add the stages' products to the margins, less what the cosine `needed` asks, and rule rows out.

    Four rows go through every step before the next four, so that memory is never left idle.
    """
    part, lengths, stride = last_part_of(tier), row_lengths_of(tier), last_part_of(tier).stride
    first, second, third = stages.at[0], stages.at[1], stages.at[2]
    read, products = declare(int32_t[256]), declare(int32_t[256])  # BLOCK
    part_lengths, ceilings = declare(cython.float[256]), declare(cython.float[256])

    # The tier's last rows cannot be read in whole registers. Another is read in their place, and they stay.
    last_readable: int32_t = tier.rows - 1 - ROWS_READ_PAST
    for i in range(size):
        read[i] = min(rows[i], last_readable)
    for i in range(size, (size + 3) & ~3):
        read[i], margins[i] = read[0], 0

    for four in range((size + 3) >> 2):
        multiply_nibbles(grid, part.codes, stride, address(read[4 * four]), address(products[4 * four]))
        for r in range(4):
            i = 4 * four + r
            row: Py_ssize_t = read[i]
            margins[i] += staged_margin(first, second, third, True, lengths, needed, row, stride)
            part_lengths[i] = most_last_part_length(lengths, row)

    step, offset, miss = grid.step, grid.offset, grid_shape_of(tier).miss
    for i in range(size):
        margin: cython.float = margins[i]
        if rows[i] > last_readable:
            margin = NEVER_RULED_OUT
        margins[i] = margin
        ceilings[i] = margin + offset + step * products[i] + miss * part_lengths[i]
    return drop_ruled_out(rows, margins, ceilings, size)
