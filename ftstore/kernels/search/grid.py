"""The quickest bound on a row's product: a code's two halves say roughly where its centroid lies."""

import cython
from cython import Py_ssize_t, address, cast, declare, p_float, p_uchar, pointer, void
from cython.cimports.ftstore.kernels.base.hints import prefetch
from cython.cimports.libc.math import fabsf
from cython.cimports.libc.stdint import int8_t, int32_t, uint32_t
from cython.cimports.libc.string import memset

from ftstore.kernels.base.arith import load_uint16
from ftstore.kernels.base.lanes import NIBBLE_BYTES, Ints, add_nibble_products, same_ints, store_four_totals
from ftstore.kernels.base.scratch import Arena, take
from ftstore.kernels.search.products import (
    Prepared,
    keep_hopeful,
    largest_magnitude,
    nearest_int,
    whole_power,
)
from ftstore.kernels.table.rows import TierView

# One stage of a tier's cells, with the query's product with each.
Stage = cython.struct(codes=p_uchar, mask=uint32_t, table=p_float)
# A query made ready for a tier's grid.
Grid = cython.struct(
    weights=pointer[int8_t],  # for the codes' high halves and then the low ones, each padded to `width`
    width=Py_ssize_t,
    step=cython.float,
    offset=cython.float,  # the product with the grid's first point, and what rounding may have taken off
    stages=Stage[3],
    zero=cython.float,  # the table of a stage that the tier lacks
)
# Measured: from 12 to 32 KB are alike, and at 6 KB a scan waits for memory.
BYTES_AHEAD = declare(cython.const[cython.int], 16384)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def prepare_grid(
    tier: pointer[TierView], parts: pointer[Prepared], grid: pointer[Grid], arena: pointer[Arena]
) -> cython.int:
    count, query = tier.parts[tier.part_count - 1].subspaces, parts[tier.part_count - 1].query
    grid.width = (count + max(NIBBLE_BYTES, 16) - 1) & -max(NIBBLE_BYTES, 16)
    grid.weights = cast(pointer[int8_t], take(arena, 2, grid.width))
    memset(grid.weights, 0, 2 * grid.width)
    widest: cython.float = max(fabsf(tier.grid[1]), fabsf(tier.grid[3]))
    grid.step = max(largest_magnitude(query, 2 * count) * widest / 127, 1e-30)
    offset: cython.double = 0
    for half in range(2):
        start, step = tier.grid[2 * half], tier.grid[2 * half + 1]
        for j in range(count):
            weight: cython.float = query[2 * j + half] * step
            rounded = nearest_int(weight / grid.step)
            grid.weights[half * grid.width + j] = rounded
            offset += query[2 * j + half] * start + 15 * max(weight - rounded * grid.step, 0)
    grid.offset = offset
    for p in range(3):
        part = tier.parts + p
        grid.stages[p] = Stage(tier.parts[tier.part_count - 1].codes, 0, address(grid.zero))
        if p < tier.summed:
            mask = (whole_power(part.centroids) - 1) & (0xFF if part.code_bytes == 1 else 0xFFFF)
            grid.stages[p] = Stage(part.codes, mask, parts[p].table)
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def cell_product(stage: Stage, offset: Py_ssize_t) -> cython.float:
    return stage.table[load_uint16(stage.codes + offset) & stage.mask]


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
    ahead = BYTES_AHEAD if rows[3] == rows[0] + 3 else 0
    for chunk in range(grid.width // NIBBLE_BYTES):
        at = NIBBLE_BYTES * chunk
        for r in range(4):
            if NIBBLE_BYTES > 1:  # else the compiler vectorises this loop, which a prefetch would prevent
                prefetch(starts[r] + at + ahead)
            sums[r] = add_nibble_products(
                sums[r], starts[r] + at, grid.weights + at, grid.weights + grid.width + at
            )
    store_four_totals(out, sums)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def filter_by_grid(
    tier: pointer[TierView],
    grid: pointer[Grid],
    needed: cython.float,
    rows: pointer[int32_t],
    margins: p_float,
    size: Py_ssize_t,
) -> Py_ssize_t:
    """Add the first cells' products to the margins, less what `needed` asks, and keep the rows with a hope.

    Four rows go through every step before the next four, so that memory is never left idle.
    """
    part, bounds, levels = tier.parts + tier.part_count - 1, tier.bounds, tier.bound_levels
    read, products, spares = declare(int32_t[256]), declare(int32_t[256]), declare(cython.float[256])
    first, second, third = grid.stages[0], grid.stages[1], grid.stages[2]
    share, stride = tier.grid[4], part.stride
    # A row is read in whole registers, which for the last few would pass the array's end. Those just stay.
    last: int32_t = tier.rows - 5
    for i in range(size):
        read[i] = min(rows[i], last)
    for i in range(size, (size + 3) & ~3):
        read[i] = read[0]
    for four in range((size + 3) >> 2):
        multiply_nibbles(grid, part.codes, stride, address(read[4 * four]), address(products[4 * four]))
        for i in range(4 * four, min(4 * four + 4, size)):
            row: Py_ssize_t = read[i]
            at = row * stride
            cells = cell_product(first, at) + cell_product(second, at) + cell_product(third, at)
            margins[i] += cells - needed * levels[bounds[2 * row]]
            spares[i] = (levels + 256)[bounds[2 * row + 1]]
    step, offset = grid.step, grid.offset
    for i in range(size):
        margins[i] += (rows[i] > last) * cast(cython.float, 1e30)
        spares[i] = margins[i] + offset + step * products[i] + share * spares[i]
    return keep_hopeful(rows, margins, spares, size)
