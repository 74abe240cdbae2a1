"""Rules out the rows of one tier that cannot reach a cosine. bounds.py says what margins and ceilings are."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, pointer, sizeof
from cython.cimports.libc.stdint import int32_t

from ftstore.kernels.base.scratch import take
from ftstore.kernels.base.shortcuts import BY_CAUCHY_SCHWARZ, BY_COLUMNS, BY_GRID
from ftstore.kernels.search.bounds import (
    drop_ruled_out,
    has_grid,
    last_part_of,
    least_row_length,
    most_last_part_length,
    row_lengths_of,
)
from ftstore.kernels.search.column_filter import write_ceilings_by_columns
from ftstore.kernels.search.grid import Grid, filter_by_grid, prepare_grid
from ftstore.kernels.search.lookup_tables import GROUP, LookupTables, add_group
from ftstore.kernels.search.preparing import (
    FOR_BOUNDS,
    USE_COLUMNS,
    USE_DECODING,
    USE_RANKED_TABLES,
    Prepared,
    prepare_part,
)
from ftstore.kernels.search.products import add_decoded, add_products
from ftstore.kernels.search.stages import Stages, prepare_stages, start_margins
from ftstore.kernels.search.task import Search
from ftstore.kernels.table.rows import PartView, TierView, Work

# A query made ready for one tier.
TierFilter = cython.struct(
    tier=pointer[TierView],
    parts=pointer[Prepared],
    slack=cython.float,  # of all the parts
    has_grid=bint,
    grid=Grid,
    stages=Stages,  # for the grid or for columns
)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def are_same_cells(one: pointer[PartView], other: pointer[PartView]) -> bint:
    if one.subspaces != 1 or other.subspaces != 1:
        return False
    return one.codebook == other.codebook and one.gain == other.gain and one.centroids == other.centroids


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def borrow_cell_table(filters: pointer[TierFilter], count: Py_ssize_t, p: cython.int) -> bint:
    """Tiers usually share their cells, so filter `count` may take part p's table from an earlier one."""
    own = filters + count
    for earlier in range(count):
        other = filters + earlier
        if p < other.tier.part_count and are_same_cells(other.tier.parts + p, own.tier.parts + p):
            own.parts[p] = other.parts[p]
            return True
    return False


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def add_tier_filter(
    search: pointer[Search],
    tier: pointer[TierView],
    unit: p_float,
    filters: pointer[TierFilter],
    count: Py_ssize_t,
) -> cython.int:
    """Prepare the next of `filters`, of which `count` are ready, for a tier that `can_filter`."""
    own = filters + count
    own.tier, own.slack, own.has_grid = tier, 0, has_grid(tier)
    own.parts = cast(pointer[Prepared], take(search.arena, tier.part_count, sizeof(Prepared)))
    for p in range(tier.part_count):
        if not borrow_cell_table(filters, count, p):
            prepare_part(search, tier, tier.parts + p, unit, FOR_BOUNDS, own.parts + p)
        own.slack += own.parts[p].slack
    prepare_stages(tier, own.parts, address(own.stages))
    if own.has_grid:
        prepare_grid(tier, own.parts, address(own.grid), search.arena)
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def filter_by_cauchy_schwarz(
    tier: pointer[TierView],
    tables: pointer[LookupTables],
    rows: pointer[int32_t],
    margins: p_float,
    size: Py_ssize_t,
    work: pointer[Work],
) -> Py_ssize_t:
    """Add the last part's products, a GROUP of subspaces at a time, and drop each row once it is ruled out.

    The subspaces not yet read can add at most the query's length in them times the part's length.
    """
    part, lengths = last_part_of(tier), row_lengths_of(tier)
    part_lengths, stays = declare(cython.float[256]), declare(cython.int[256])  # BLOCK
    for i in range(size):
        part_lengths[i] = most_last_part_length(lengths, rows[i])
    done: Py_ssize_t = 0
    while True:
        # A branch in either loop would often be mispredicted, and one loop for both would wait on each row.
        rest_length = tables.rest_lengths[done]
        staying: Py_ssize_t = 0
        for i in range(size):
            stays[i] = margins[i] + rest_length * part_lengths[i] >= 0
            staying += stays[i]
        all_read: bint = done >= part.subspaces
        if all_read or 8 * staying <= 7 * size:  # moving the rows pays once an eighth of them go
            kept: Py_ssize_t = 0
            for i in range(size):
                row, margin, length, step = rows[i], margins[i], part_lengths[i], stays[i]
                rows[kept], margins[kept], part_lengths[kept] = row, margin, length
                kept += step
            size = kept
            if all_read:
                return size
            work.shortcuts |= BY_CAUCHY_SCHWARZ
            if size == 0:
                return 0
        add_group(part, tables, done, rows, margins, size)
        done += GROUP


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def filter_with_columns(
    own: pointer[TierFilter],
    needed: cython.float,
    rows: pointer[int32_t],
    size: Py_ssize_t,
    work: pointer[Work],
) -> Py_ssize_t:
    """The columns stand for the last part, which is decoded only for the rows that pass them."""
    tier, margins = own.tier, declare(cython.float[256])  # BLOCK
    part_lengths, ceilings = declare(cython.float[256]), declare(cython.float[256])
    part, prepared = last_part_of(tier), own.parts + tier.part_count - 1
    start_margins(tier, address(own.stages), needed, rows, margins, part_lengths, size)
    slack = own.slack
    for i in range(size):
        margins[i] += slack
    for p in range(own.stages.count, tier.part_count - 1):
        add_products(tier.parts + p, own.parts + p, rows, margins, size, work)
    write_ceilings_by_columns(part, address(prepared.columns), rows, margins, part_lengths, ceilings, size)
    kept = drop_ruled_out(rows, margins, ceilings, size)
    if kept < size:
        work.shortcuts |= BY_COLUMNS
    add_decoded(part, prepared, 1, rows, margins, kept, work)
    return drop_ruled_out(rows, margins, margins, kept)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def filter_with_grid(
    own: pointer[TierFilter],
    needed: cython.float,
    rows: pointer[int32_t],
    size: Py_ssize_t,
    work: pointer[Work],
) -> Py_ssize_t:
    """The grid stands for the quantizers, which are decoded only for the rows that pass it."""
    tier, slack, margins = own.tier, own.slack, declare(cython.float[256])  # BLOCK
    for i in range(size):
        margins[i] = slack
    for p in range(own.stages.count, tier.part_count):
        if own.parts[p].method != USE_DECODING:
            add_products(tier.parts + p, own.parts + p, rows, margins, size, work)
    kept = filter_by_grid(tier, address(own.grid), address(own.stages), needed, rows, margins, size)
    if kept < size:
        work.shortcuts |= BY_GRID
    if kept == 0:
        return 0
    for p in range(tier.part_count):
        if own.parts[p].method == USE_DECODING:
            add_products(tier.parts + p, own.parts + p, rows, margins, kept, work)
    return drop_ruled_out(rows, margins, margins, kept)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def filter_rows(
    own: pointer[TierFilter],
    needed: cython.float,
    rows: pointer[int32_t],
    size: Py_ssize_t,
    work: pointer[Work],
) -> Py_ssize_t:
    """Keep, in their order, the rows that may reach the positive cosine `needed`. Returns their number."""
    if own.has_grid:
        return filter_with_grid(own, needed, rows, size, work)
    if own.parts[own.tier.part_count - 1].method == USE_COLUMNS:
        return filter_with_columns(own, needed, rows, size, work)
    tier, slack, margins = own.tier, own.slack, declare(cython.float[256])  # BLOCK
    lengths = row_lengths_of(tier)
    for i in range(size):
        margins[i] = slack - needed * least_row_length(lengths, rows[i])
    for p in range(tier.part_count):
        prepared = own.parts + p
        if prepared.method == USE_RANKED_TABLES:  # which only a last part has
            return filter_by_cauchy_schwarz(tier, address(prepared.tables), rows, margins, size, work)
        add_products(tier.parts + p, prepared, rows, margins, size, work)
    return drop_ruled_out(rows, margins, margins, size)
