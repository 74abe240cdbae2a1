"""Makes a query ready for one part of a tier, by the quickest method that the part allows."""

import cython
from cython import Py_ssize_t, address, bint, declare, p_float, pointer

from ftstore.kernels.base.arith import FULL_FLOAT, INT8, add_values, clear, copy_floats, dot
from ftstore.kernels.base.scratch import Arena
from ftstore.kernels.search.bounds import has_grid, last_part_of
from ftstore.kernels.search.column_filter import ColumnFilter, columns_pay, prepare_columns
from ftstore.kernels.search.lookup_tables import (
    LookupTables,
    fill_lookup_tables,
    keep_subspace_order,
    rank_subspaces,
)
from ftstore.kernels.search.rounding import RoundedQuery, dot_int8, round_query
from ftstore.kernels.search.task import Search, take_floats
from ftstore.kernels.table.rows import PartView, TableView, TierView

# What the products are for.
FOR_BOUNDS = declare(cython.const[cython.int], 0)  # they may be too low by up to their `slack`
FOR_COSINES = declare(cython.const[cython.int], 1)
# The methods. For a part whose rows hold their values:
USE_BASIS = declare(cython.const[cython.int], 0)  # `table` has the product with each vector of the basis
USE_ROUNDED_QUERY = declare(cython.const[cython.int], 1)  # `rounded` is multiplied by each row of int8
# For a part whose rows name one cell:
USE_CELL_TABLE = declare(cython.const[cython.int], 2)  # `table` has the product with each cell
# For a quantizer:
USE_DECODING = declare(cython.const[cython.int], 3)  # rows go to `decoded`, and are multiplied by `query`
USE_COLUMNS = declare(cython.const[cython.int], 4)  # for a bound, and then decoding for the rows that pass it
USE_TABLES = declare(cython.const[cython.int], 5)
USE_RANKED_TABLES = declare(cython.const[cython.int], 6)  # which a bound may cut short

# Of the fields after `query`, only those of the method are set.
Prepared = cython.struct(
    method=cython.int,
    slack=cython.float,  # what to add to a product, since rounding may have taken that much off
    query=p_float,  # times the part's gain, and with zeros up to `padded_width`
    table=p_float,
    rounded=RoundedQuery,
    decoded=p_float,  # (4, padded_width)
    columns=ColumnFilter,
    tables=LookupTables,
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def padded_width(part: pointer[PartView]) -> Py_ssize_t:
    """Whole cache lines of floats."""
    return (part.width + 15) & ~15


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def whole_power(count: Py_ssize_t) -> Py_ssize_t:
    """The next power of two. A table of this many entries is safe to index with any code under a mask."""
    power: Py_ssize_t = 1
    while power < count:
        power *= 2
    return power


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def choose_method(tier: pointer[TierView], part: pointer[PartView], purpose: cython.int) -> cython.int:
    if part.in_basis:
        return USE_BASIS
    if part.subspaces == 0:
        return USE_ROUNDED_QUERY
    if part.subspaces == 1:
        return USE_CELL_TABLE
    is_last: bint = part == last_part_of(tier)
    if purpose == FOR_COSINES:
        # Pairs are quick to decode. Tables are quicker for the few wide subspaces of a second quantizer.
        return USE_DECODING if is_last and has_grid(tier) else USE_TABLES
    if has_grid(tier):
        return USE_DECODING  # too few rows pass the grid to repay a table
    if not is_last:
        return USE_TABLES
    return USE_COLUMNS if columns_pay(part) and part.element == FULL_FLOAT else USE_RANKED_TABLES


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def prepare_basis(
    table: pointer[TableView],
    part: pointer[PartView],
    unit: p_float,
    prepared: pointer[Prepared],
    arena: pointer[Arena],
) -> cython.int:
    prepared.table = take_floats(arena, part.width)
    for d in range(part.width):
        prepared.table[d] = dot(unit, table.basis + d * table.dim, table.dim)
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def prepare_gained_query(
    part: pointer[PartView], unit: p_float, prepared: pointer[Prepared], arena: pointer[Arena]
) -> cython.int:
    query = prepared.query = take_floats(arena, padded_width(part))
    clear(query, padded_width(part))
    copy_floats(query, unit, part.width)
    if part.gain != cython.NULL:
        for d in range(part.width):
            query[d] *= part.gain[d]
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def prepare_rounded(
    part: pointer[PartView], prepared: pointer[Prepared], arena: pointer[Arena]
) -> cython.int:
    round_query(prepared.query, part.width, address(prepared.rounded), arena)
    # Each value is off by at most half a step, and meets an int8 of at most 128.
    prepared.slack = 64 * part.width * prepared.rounded.step
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def prepare_cell_table(
    part: pointer[PartView], purpose: cython.int, prepared: pointer[Prepared], arena: pointer[Arena]
) -> cython.int:
    width = part.width
    table = prepared.table = take_floats(arena, whole_power(part.centroids))
    clear(table + part.centroids, whole_power(part.centroids) - part.centroids)
    if purpose == FOR_BOUNDS:
        prepare_rounded(part, prepared, arena)
        rounded = prepared.rounded
        for c in range(part.centroids):
            table[c] = rounded.step * dot_int8(rounded.values, part.codebook + c * width, width)
    else:
        cell = take_floats(arena, width)
        for c in range(part.centroids):
            clear(cell, width)
            add_values(cell, part.codebook + c * width, INT8, cython.NULL, 1, width)
            table[c] = dot(prepared.query, cell, width)
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def prepare_decoding(
    part: pointer[PartView], prepared: pointer[Prepared], arena: pointer[Arena]
) -> cython.int:
    prepared.decoded = take_floats(arena, 4 * padded_width(part))
    clear(prepared.decoded, 4 * padded_width(part))
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def prepare_part(
    search: pointer[Search],
    tier: pointer[TierView],
    part: pointer[PartView],
    unit: p_float,
    purpose: cython.int,
    prepared: pointer[Prepared],
) -> cython.int:
    """For a part of a tier that `can_filter`."""
    arena, method = search.arena, choose_method(tier, part, purpose)
    prepared.method, prepared.slack = method, 0
    if method == USE_BASIS:
        return prepare_basis(address(search.model.words), part, unit, prepared, arena)
    prepare_gained_query(part, unit, prepared, arena)
    if method == USE_ROUNDED_QUERY:
        prepare_rounded(part, prepared, arena)
    elif method == USE_CELL_TABLE:
        prepare_cell_table(part, purpose, prepared, arena)
    elif method == USE_DECODING:
        prepare_decoding(part, prepared, arena)
    elif method == USE_COLUMNS:
        prepare_decoding(part, prepared, arena)
        rank_subspaces(part, unit, address(prepared.tables), arena)
        prepare_columns(part, prepared.query, address(prepared.tables), address(prepared.columns), arena)
    elif method == USE_TABLES:
        keep_subspace_order(part, address(prepared.tables), arena)
        fill_lookup_tables(part, prepared.query, address(prepared.tables), arena)
    elif method == USE_RANKED_TABLES:
        rank_subspaces(part, unit, address(prepared.tables), arena)
        fill_lookup_tables(part, prepared.query, address(prepared.tables), arena)
    return 0
