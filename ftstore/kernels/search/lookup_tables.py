"""A query's product with a quantizer's rows, from a table of its product with each subspace's centroids."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, p_uchar, pointer, sizeof, void
from cython.cimports.ftstore.kernels.base.hints import prefetch
from cython.cimports.libc.math import sqrtf
from cython.cimports.libc.stdint import int32_t, uint32_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.base.arith import clear, dot, load_value
from ftstore.kernels.base.lanes import LANES, SixtyFour, load_floats, plus, same_floats, store_floats, times
from ftstore.kernels.base.scratch import CACHE_LINE, Arena, take
from ftstore.kernels.search.task import take_floats
from ftstore.kernels.table.rows import BYTE_CENTROIDS, PartView

# Each array has a place for each subspace, and then GROUP places that add nothing.
LookupTables = cython.struct(
    order=pointer[int32_t],  # the subspace in each place
    products=p_float,  # (places, 256)
    rest_lengths=p_float,  # of ranked tables: the query's length in each place and all that follow
)
# One codebook, as (width, 256). It is kept, since subspaces often share it.
Transposed = cython.struct(codebook=p_uchar, values=p_float)
GROUP = declare(cython.const[cython.int], 8)  # subspaces added between two checks of a bound


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def keep_subspace_order(
    part: pointer[PartView], tables: pointer[LookupTables], arena: pointer[Arena]
) -> cython.int:
    tables.order = cast(pointer[int32_t], take(arena, part.subspaces + GROUP, sizeof(int32_t)))
    for place in range(part.subspaces + GROUP):
        tables.order[place] = place if place < part.subspaces else 0
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def rank_subspaces(
    part: pointer[PartView], unit: p_float, tables: pointer[LookupTables], arena: pointer[Arena]
) -> cython.int:
    """Put first the subspaces in which the query is longest, since they tell the most about a row."""
    count = part.subspaces
    energies = take_floats(arena, count)
    subspace: Py_ssize_t = 0
    for run in range(part.runs):
        for _ in range(part.run_count[run]):
            energies[subspace] = dot(unit, unit, part.run_width[run])
            unit += part.run_width[run]
            subspace += 1

    # Counting those that go before each one vectorises, and beats a sort. Their bits order as they do.
    keep_subspace_order(part, tables, arena)
    bits = cast(pointer[int32_t], take(arena, count, sizeof(int32_t)))
    memcpy(bits, energies, count * sizeof(int32_t))
    for subspace in range(count):
        own = bits[subspace]
        before: int32_t = 0
        other: int32_t
        for other in range(cast(int32_t, count)):
            before += bits[other] > own - (other < cast(int32_t, subspace))
        tables.order[before] = cast(int32_t, subspace)

    tables.rest_lengths = take_floats(arena, count + GROUP)
    clear(tables.rest_lengths + count, GROUP)
    rest: cython.float = 0
    for place in range(count - 1, -1, -1):
        rest += energies[tables.order[place]]
        tables.rest_lengths[place] = sqrtf(rest)
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def transpose_centroids(codebook: p_uchar, element: cython.int, width: Py_ssize_t, columns: p_float) -> void:
    for d in range(width):
        for c in range(BYTE_CENTROIDS):
            columns[BYTE_CENTROIDS * d + c] = load_value(codebook, c * width + d, element)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def widest_subspace(part: pointer[PartView]) -> Py_ssize_t:
    widest: Py_ssize_t = 0
    for run in range(part.runs):
        widest = max(widest, part.run_width[run])
    return widest


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def write_subspace_table(
    part: pointer[PartView], query: p_float, subspace: Py_ssize_t, kept: pointer[Transposed], table: p_float
) -> void:
    """The query's product with each of one subspace's centroids."""
    codebook = part.codebook
    run: Py_ssize_t = 0
    while subspace >= part.run_count[run]:
        count = part.run_count[run]
        codebook += BYTE_CENTROIDS * part.run_width[run] * part.element * (1 if part.shared else count)
        query += count * part.run_width[run]
        subspace -= count
        run += 1
    width, sums = part.run_width[run], declare(SixtyFour)
    if not part.shared:
        codebook += BYTE_CENTROIDS * width * part.element * subspace
    if kept.codebook != codebook:
        transpose_centroids(codebook, part.element, width, kept.values)
        kept.codebook = codebook
    for quarter in range(BYTE_CENTROIDS // 64):
        for k in range(64 // LANES):
            sums.at[k] = same_floats(0)
        for d in range(width):
            weight, values = (
                same_floats(query[subspace * width + d]),
                kept.values + BYTE_CENTROIDS * d + 64 * quarter,
            )
            for k in range(64 // LANES):
                sums.at[k] = plus(sums.at[k], times(weight, load_floats(values + LANES * k)))
        for k in range(64 // LANES):
            store_floats(table + 64 * quarter + LANES * k, sums.at[k])


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def fill_lookup_tables(
    part: pointer[PartView], query: p_float, tables: pointer[LookupTables], arena: pointer[Arena]
) -> cython.int:
    """Their order must be set."""
    tables.products = take_floats(arena, BYTE_CENTROIDS * (part.subspaces + GROUP))
    clear(tables.products + BYTE_CENTROIDS * part.subspaces, BYTE_CENTROIDS * GROUP)
    kept = Transposed(cython.NULL, take_floats(arena, BYTE_CENTROIDS * widest_subspace(part)))
    for place in range(part.subspaces):
        write_subspace_table(
            part, query, tables.order[place], address(kept), tables.products + BYTE_CENTROIDS * place
        )
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def table_entry(tables: p_float, place: Py_ssize_t, code: Py_ssize_t) -> cython.float:
    return (tables + BYTE_CENTROIDS * place)[code]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_group(
    part: pointer[PartView],
    tables: pointer[LookupTables],
    done: Py_ssize_t,
    rows: pointer[int32_t],
    sums: p_float,
    size: Py_ssize_t,
) -> void:
    """Add the GROUP subspaces from place `done` on. It is written out, to keep them in registers."""
    base, stride = part.codes, part.stride
    products, order = tables.products + BYTE_CENTROIDS * done, tables.order + done
    # Each group fetches another line of the rows that a scan reads next.
    line_start = CACHE_LINE * (done // GROUP)
    ahead = base + size * stride + line_start if line_start < stride else base
    a, b, c, d = base + order[0], base + order[1], base + order[2], base + order[3]
    e, f, g, h = base + order[4], base + order[5], base + order[6], base + order[7]
    for i in range(size):
        at = rows[i] * stride
        prefetch(ahead + at)
        first: cython.float = table_entry(products, 0, a[at]) + table_entry(products, 1, b[at])
        second: cython.float = table_entry(products, 2, c[at]) + table_entry(products, 3, d[at])
        third: cython.float = table_entry(products, 4, e[at]) + table_entry(products, 5, f[at])
        fourth: cython.float = table_entry(products, 6, g[at]) + table_entry(products, 7, h[at])
        sums[i] += (first + second) + (third + fourth)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def sum_of_four(tables: p_float, codes: p_uchar, first: Py_ssize_t) -> cython.float:
    """From place `first` on. One load takes four codes, since loads are what a scan runs out of."""
    four: uint32_t = 0
    memcpy(address(four), codes + first, 4)
    low: cython.float = table_entry(tables, first, four & 255) + table_entry(
        tables, first + 1, four >> 8 & 255
    )
    high: cython.float = table_entry(tables, first + 2, four >> 16 & 255) + table_entry(
        tables, first + 3, four >> 24
    )
    return low + high


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_in_order(
    part: pointer[PartView],
    tables: pointer[LookupTables],
    rows: pointer[int32_t],
    sums: p_float,
    size: Py_ssize_t,
) -> void:
    """Add every subspace, from tables that are not ranked: sixteen at a time, and then the rest."""
    stride, ahead = part.stride, size * part.stride
    done: Py_ssize_t = 0
    while done + 16 <= part.subspaces:
        base, products = part.codes + done, tables.products + BYTE_CENTROIDS * done
        starts_line: bint = done % CACHE_LINE == 0
        for i in range(size):
            codes = base + rows[i] * stride
            if starts_line:
                prefetch(codes + ahead)
            low: cython.float = sum_of_four(products, codes, 0) + sum_of_four(products, codes, 4)
            high: cython.float = sum_of_four(products, codes, 8) + sum_of_four(products, codes, 12)
            sums[i] += low + high
        done += 16
    while done < part.subspaces:
        add_group(part, tables, done, rows, sums, size)
        done += GROUP
