"""A bound on the products of many rows side by side, for a quantizer that has no grid.

A *column* is one subspace's codes in as many rows as a register has bytes. One step looks a whole column up,
in a table of the query's products that are rounded up to four bits. Tables of bytes would be tighter, but
AVX2 takes half again as long over them, and these already let few rows through.

The columns are read a *band* at a time, in the order of the query's energy. The reading stops once
Cauchy-Schwarz shows that the rest cannot save any of the rows.
"""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, p_uchar, pointer, sizeof, uchar, void
from cython.cimports.ftstore.kernels.base.hints import prefetch
from cython.cimports.libc.stdint import int32_t, uint32_t

from ftstore.kernels.base.lanes import (
    LANES,
    SQUARE_BYTES,
    Floats,
    Ints,
    load_bytes,
    load_floats,
    load_ints,
    load_squares,
    look_up_column,
    mark_at_least,
    mix_high_bytes,
    mix_low_bytes,
    plus,
    plus_ints,
    same_floats,
    same_ints,
    store_floats,
    store_ints,
    times,
    to_floats,
)
from ftstore.kernels.base.scratch import CACHE_LINE, Arena, take
from ftstore.kernels.search.lookup_tables import (
    LookupTables,
    Transposed,
    widest_subspace,
    write_subspace_table,
)
from ftstore.kernels.search.rounding import largest_magnitude
from ftstore.kernels.search.task import BLOCK, take_floats
from ftstore.kernels.table.rows import BYTE_CENTROIDS, PartView

# A row's product in a band's subspaces is at most `offset`, plus `step` times the sum of its entries.
Band = cython.struct(
    size=Py_ssize_t,
    step=cython.float,
    offset=cython.float,
    rest_length=cython.float,  # of the query, in the later bands
)
ColumnFilter = cython.struct(
    order=pointer[int32_t],  # the subspace in each place
    tables=p_uchar,  # (places, NIBBLE_TABLE)
    bands=pointer[Band],
    band_count=Py_ssize_t,
    columns=p_uchar,  # scratch, with a register for each subspace
)
BAND = declare(cython.const[cython.int], 16)  # subspaces, whose entries' sum fits a byte
NIBBLE_TABLE = declare(cython.const[cython.int], 128)  # bytes
TABLE_STEPS = declare(cython.const[cython.float], 14.99)  # from a band's least entry to its most
# A band's least entry, as a share of its largest. Lower products are rare, so raising them buys finer steps.
LOWEST_SHARE = declare(cython.const[cython.float], 0.55)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def columns_pay(part: pointer[PartView]) -> bint:
    """Of a quantizer. With one lane, single rows are quicker."""
    return LANES > 1 and part.subspaces >= SQUARE_BYTES


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def round_up_to_nibbles(
    products: p_float, least: cython.float, inverse_step: cython.float, table: p_uchar
) -> void:
    entries = declare(int32_t[256])
    for c in range(BYTE_CENTROIDS):
        entries[c] = max(cast(int32_t, (products[c] - least) * inverse_step + 1), 0)
    for half in range(2):
        for c in range(64):
            table[64 * half + c] = entries[128 * half + c] | entries[128 * half + 64 + c] << 4


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def prepare_columns(
    part: pointer[PartView],
    query: p_float,
    ranked: pointer[LookupTables],
    own: pointer[ColumnFilter],
    arena: pointer[Arena],
) -> cython.int:
    """`ranked` needs no products."""
    own.order, own.band_count = ranked.order, (part.subspaces + BAND - 1) // BAND
    own.tables = cast(p_uchar, take(arena, part.subspaces, NIBBLE_TABLE))
    own.bands = cast(pointer[Band], take(arena, own.band_count, sizeof(Band)))
    own.columns = cast(p_uchar, take(arena, part.subspaces, 4 * LANES))
    kept = Transposed(cython.NULL, take_floats(arena, BYTE_CENTROIDS * widest_subspace(part)))
    products = declare(cython.float[4096])  # (BAND, 256)
    for b in range(own.band_count):
        first, size = BAND * b, min(BAND, part.subspaces - BAND * b)
        for k in range(size):
            write_subspace_table(
                part, query, own.order[first + k], address(kept), address(products[BYTE_CENTROIDS * k])
            )
        largest: cython.float = largest_magnitude(products, BYTE_CENTROIDS * size)
        least: cython.float = -LOWEST_SHARE * largest
        step: cython.float = (largest - least) / TABLE_STEPS
        for k in range(size):
            round_up_to_nibbles(
                address(products[BYTE_CENTROIDS * k]),
                least,
                1 / step,
                own.tables + NIBBLE_TABLE * (first + k),
            )
        own.bands[b] = Band(size, step, size * least, ranked.rest_lengths[first + size])
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def write_columns(rows: pointer[p_uchar], at: Py_ssize_t, columns: p_uchar) -> void:
    """Those of SQUARE_BYTES subspaces from `at` on. Riffling the registers transposes them."""
    values, mixed = declare(Ints[16]), declare(Ints[16])
    half: Py_ssize_t = SQUARE_BYTES // 2
    for k in range(SQUARE_BYTES):
        values[k] = load_squares(rows + k, at)
    for _ in range(4 if SQUARE_BYTES == 16 else 2):
        for k in range(half):
            mixed[2 * k] = mix_low_bytes(values[k], values[k + half])
            mixed[2 * k + 1] = mix_high_bytes(values[k], values[k + half])
        for k in range(SQUARE_BYTES):
            values[k] = mixed[k]
    for k in range(SQUARE_BYTES):
        store_ints(columns + 4 * LANES * (at + k), values[k])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def write_column_ceilings(
    own: pointer[ColumnFilter], margins: p_float, part_lengths: p_float, ceilings: p_float
) -> void:
    """For the rows whose columns are written."""
    totals, sums = declare(uchar[64]), declare(Floats[4])
    columns = own.columns
    for k in range(4):
        sums[k] = load_floats(margins + LANES * k)
    for b in range(own.band_count):
        band, order, tables = own.bands + b, own.order + BAND * b, own.tables + NIBBLE_TABLE * BAND * b
        entries = same_ints(0)
        for place in range(band.size):
            codes = load_ints(columns + 4 * LANES * order[place])
            entries = plus_ints(entries, look_up_column(tables + NIBBLE_TABLE * place, codes))
        store_ints(totals, entries)
        for k in range(4):
            most = times(same_floats(band.step), to_floats(load_bytes(address(totals[LANES * k]))))
            sums[k] = plus(plus(sums[k], same_floats(band.offset)), most)
            rest = times(same_floats(band.rest_length), load_floats(part_lengths + LANES * k))
            store_floats(ceilings + LANES * k, plus(sums[k], rest))
        marks: uint32_t = 0
        for k in range((LANES + 3) // 4):
            marks |= mark_at_least(ceilings + 16 * k, 0)
        if not marks:
            return


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def write_ceilings_by_columns(
    part: pointer[PartView],
    own: pointer[ColumnFilter],
    rows: pointer[int32_t],
    margins: p_float,
    part_lengths: p_float,
    ceilings: p_float,
    size: Py_ssize_t,
) -> void:
    """The arrays have room for BLOCK, and are padded here."""
    starts, stride, subspaces = declare(p_uchar[64]), part.stride, part.subspaces
    height: Py_ssize_t = 4 * LANES
    squares = (subspaces + SQUARE_BYTES - 1) // SQUARE_BYTES
    lines = (height * stride // CACHE_LINE + squares) // squares  # to fetch with each square
    for i in range(size, (size + height - 1) // height * height):
        rows[i], margins[i], part_lengths[i] = rows[0], -1, 0
    for group in range((size + height - 1) // height):
        first = height * group
        for r in range(height):
            starts[r] = part.codes + rows[first + r] * stride
        is_in_order: bint = rows[first + height - 1] == rows[first] + height - 1  # and so knows its next rows
        ahead = starts[0] + BLOCK * stride
        for square in range(squares):
            write_columns(starts, min(SQUARE_BYTES * square, subspaces - SQUARE_BYTES), own.columns)
            if is_in_order:
                for line in range(lines):
                    prefetch(ahead + CACHE_LINE * (lines * square + line))
        write_column_ceilings(own, margins + first, part_lengths + first, ceilings + first)
