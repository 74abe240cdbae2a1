"""A query's product with rows, straight from their codes: exactly, or as a bound that is quicker."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, p_uchar, pointer, void
from cython.cimports.ftstore.kernels.base.hints import prefetch
from cython.cimports.libc.math import fabsf, sqrtf
from cython.cimports.libc.stdint import int8_t, int16_t, int32_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy, memset

from ftstore.kernels.base.arith import (
    INT8,
    add_floats,
    add_values,
    clear,
    dot,
    load_uint16,
    load_value,
    lowest_bit,
    mark_sixty_four,
    write_four_dots,
)
from ftstore.kernels.base.heap import Scored, sort_scored
from ftstore.kernels.base.scratch import Arena, take
from ftstore.kernels.base.wide import WIDE, sum_looked_up
from ftstore.kernels.base.wide.shapes import BytePass
from ftstore.kernels.table.rows import PartView, TableView, TierView, Work, fetch_bytes, gather, is_pairs

# A query made ready for one part.
Prepared = cython.struct(
    query=p_float,  # times the part's gain
    decoded=p_float,  # NULL, or room for four rows: they are decoded and multiplied, which needs no table
    rounded=pointer[int16_t],  # for int8 values: the query is about rounded * step
    step=cython.float,
    slack=cython.float,  # what to add to a product, since rounding may have taken that much off
    table=p_float,  # for a codebook: the query's product with each centroid
    ranked=pointer[Scored],  # subspaces, with the query's length in each and all that follow
    passes=pointer[BytePass],  # in place of those two, where the byte filter serves
    pass_count=Py_ssize_t,
)
BLOCK = declare(cython.const[cython.int], 256)
GROUP = declare(cython.const[cython.int], 8)  # subspaces added between two checks of a bound


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def nearest_int(value: cython.float) -> int32_t:
    return cast(int32_t, value + cast(cython.float, 0.5 if value > 0 else -0.5))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def largest_magnitude(values: p_float, size: Py_ssize_t) -> cython.float:
    """Never zero, so that it can divide."""
    bits: int32_t = 0x0DA24260  # 1e-30; magnitudes order as their bits do, and an integer maximum vectorises
    for d in range(size):
        bits = max(bits, cast(pointer[int32_t], values)[d] & 0x7FFFFFFF)
    largest: cython.float = 0
    memcpy(address(largest), address(bits), 4)
    return largest


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def round_query(query: p_float, size: Py_ssize_t, rounded: pointer[int16_t]) -> cython.float:
    """Fill `rounded`, which has room for size + 64, for `dot_int8`. Returns its step."""
    # As fine as int16 allows, unless the 32-bit sum could overflow.
    step: cython.float = largest_magnitude(query, size) / min(32000, 2_000_000_000 // (128 * size))
    whole = size & ~63
    memset(rounded + whole, 0, 128)
    for d in range(size):
        rounded[d + (64 - (size & 63) if 0 < whole <= d else 0)] = nearest_int(query[d] / step)
    return step


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def dot_int8(rounded: pointer[int16_t], row: p_uchar, size: Py_ssize_t) -> cython.int:
    """A loop's tail is slow, so the last 64 values are read whole, against zeros where they repeat."""
    values, whole = cast(pointer[int8_t], row), size & ~63
    total: cython.int = 0
    for i in range(whole or size):
        total += rounded[i] * cast(int16_t, values[i])
    if 0 < whole < size:
        for i in range(64):
            total += rounded[whole + i] * cast(int16_t, values[size - 64 + i])
    return total


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def tabulate(
    part: pointer[PartView],
    query: p_float,
    prepared: pointer[Prepared],
    columns: p_float,
    places: pointer[int32_t],
) -> void:
    """Fill a 256-centroid quantizer's lookup tables, in the order of their ranks and then with zeros."""
    clear(prepared.table, 256 * (part.subspaces + GROUP))
    for rank in range(part.subspaces):
        places[prepared.ranked[rank].index] = cast(int32_t, rank)
    codebook = part.codebook
    for run in range(part.runs):
        width = part.run_width[run]
        for j in range(part.run_count[run]):
            if j == 0 or not part.shared:
                for d in range(width):
                    for c in range(256):
                        columns[256 * d + c] = load_value(codebook, c * width + d, part.element)
                codebook += 256 * width * part.element
            for d in range(width):
                add_floats(prepared.table + 256 * places[0], columns + 256 * d, query[d], 256)
            query += width
            places += 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def rank_subspaces(part: pointer[PartView], query: p_float, ranked: pointer[Scored], sorts: bint) -> void:
    subspace: int32_t = 0
    for run in range(part.runs):
        for _ in range(part.run_count[run]):
            ranked[subspace] = Scored(dot(query, query, part.run_width[run]), subspace)
            query += part.run_width[run]
            subspace += 1
    if sorts:
        sort_scored(ranked, part.subspaces)
    energy: cython.float = 0
    for j in range(GROUP):
        ranked[part.subspaces + j] = Scored(0, 0)
    for j in range(part.subspaces - 1, -1, -1):
        energy += ranked[j].score
        ranked[j].score = sqrtf(energy)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def count_passes(part: pointer[PartView]) -> Py_ssize_t:
    """How many the byte filter needs for a quantizer; 0 if it cannot serve, or tables would be quicker."""
    count: Py_ssize_t = 0
    for run in range(part.runs if WIDE and part.shared and part.subspaces > 1 else 0):
        count += (part.run_count[run] + 63) // 64 * ((part.run_width[run] + 1) // 2)
    return count if 4 * count < part.subspaces and count <= 256 else 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def fill_passes(part: pointer[PartView], query: p_float, prepared: pointer[Prepared]) -> void:
    """Round the shared codebook and the query to bytes, and bound what that can take off a product."""
    values: Py_ssize_t = 0
    for run in range(part.runs):
        values += 256 * part.run_width[run]
    largest: cython.float = 1e-30
    for i in range(values):
        largest = max(largest, fabsf(load_value(part.codebook, i, part.element)))
    value_step: cython.float = largest / 127
    query_step: cython.float = largest_magnitude(query, part.width) / 127
    slack: cython.double = 0
    current, codebook = prepared.passes, part.codebook
    start: Py_ssize_t = 0
    half: Py_ssize_t = 0
    value: cython.float
    for run in range(part.runs):
        count, width = part.run_count[run], part.run_width[run]
        for chunk in range((count + 63) // 64):
            for d in range(width):
                current.start, current.size, half = start + 64 * chunk, min(64, count - 64 * chunk), d & 1
                if not half:
                    memset(current.values, 0, 512)
                    memset(current.query, 0, 128)
                for c in range(256):
                    value = load_value(codebook, c * width + d, part.element)
                    current.values[256 * half + c] = 128 + nearest_int(value / value_step)
                for j in range(current.size):
                    value = query[(64 * chunk + j) * width + d]
                    current.query[64 * half + j] = nearest_int(value / query_step)
                    rounded: cython.float = current.query[64 * half + j] * query_step
                    slack += (
                        fabsf(value - rounded) * largest
                        + (fabsf(rounded) * 0.51 - 128.0 * rounded) * value_step
                    )
                current += 1 if half or d == width - 1 else 0
        query, start, codebook = query + count * width, start + count, codebook + 256 * width * part.element
    prepared.step, prepared.slack = value_step * query_step, slack


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def whole_power(count: Py_ssize_t) -> Py_ssize_t:
    """A table of this many entries is safe to index with any code under a mask."""
    power: Py_ssize_t = 1
    while power < count:
        power *= 2
    return power


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def prepare_part(
    table: pointer[TableView],
    part: pointer[PartView],
    unit: p_float,
    exact: bint,
    last: bint,
    decodes: bint,
    prepared: pointer[Prepared],
    arena: pointer[Arena],
) -> cython.int:
    """Subspaces are sorted only in a `last` part, which a bound may cut short."""
    memset(prepared, 0, cython.sizeof(Prepared))
    slots, widest = part.subspaces + GROUP, part.width
    decodes &= part.subspaces > 1
    padded = (part.width + 15) & ~15
    prepared.pass_count = 0 if exact or decodes else count_passes(part)
    tabulated: bint = part.subspaces > 1 and not prepared.pass_count and not decodes
    cells = 256 * slots if tabulated else part.width if part.in_basis else whole_power(part.centroids)
    for run in range(part.runs if tabulated else 0):
        widest = max(widest, 256 * part.run_width[run])
    widest = 4 * padded if decodes else (widest + 15) & ~15
    size = prepared.pass_count * cython.sizeof(BytePass)
    block = take(arena, size + 4 * (cells + widest) + 12 * slots + 6 * padded + 192, 1)
    query = prepared.query = cast(p_float, block)
    spare = query + padded
    prepared.passes = cast(pointer[BytePass], spare + widest)
    prepared.table = cast(p_float, prepared.passes + prepared.pass_count)
    prepared.ranked = cast(pointer[Scored], prepared.table + cells)
    places = cast(pointer[int32_t], prepared.ranked + slots)
    prepared.rounded = cast(pointer[int16_t], places + slots)
    if part.in_basis:
        for d in range(part.width):
            prepared.table[d] = dot(unit, table.basis + d * table.dim, table.dim)
        return 0
    for d in range(part.width):
        query[d] = unit[d] * (1 if part.gain == cython.NULL else part.gain[d])
    if decodes:
        prepared.decoded = spare
        clear(query + part.width, 5 * padded - part.width)
    elif prepared.pass_count:
        fill_passes(part, query, prepared)
    elif tabulated:
        rank_subspaces(part, unit, prepared.ranked, last and not exact)
        tabulate(part, query, prepared, spare, places)
    elif exact and part.centroids:
        for c in range(part.centroids):
            clear(spare, part.width)
            add_values(spare, part.codebook + c * part.width, INT8, cython.NULL, 1, part.width)
            prepared.table[c] = dot(query, spare, part.width)
    else:
        prepared.step = round_query(query, part.width, prepared.rounded)
        prepared.slack = 64 * part.width * prepared.step
        clear(prepared.table + part.centroids, cells - part.centroids)
        for c in range(part.centroids):
            product = dot_int8(prepared.rounded, part.codebook + c * part.width, part.width)
            prepared.table[c] = prepared.step * product
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def can_filter(tier: pointer[TierView], dim: Py_ssize_t) -> bint:
    """Bounds cover int8 values and cells, 256-centroid quantizers, and plain coefficients of the basis."""
    if tier.bounds == cython.NULL or tier.order != cython.NULL or tier.part_count == 0:
        return False
    for p in range(tier.part_count):
        part = tier.parts + p
        if part.in_basis:
            if part.subspaces or part.gain != cython.NULL:
                return False
        elif part.width != dim:
            return False
        elif part.subspaces > 1:
            if part.code_bytes != 1 or part.centroids != 256:
                return False
        elif part.element != INT8:
            return False
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def has_grid(tier: pointer[TierView]) -> bint:
    """Of a tier that `can_filter`. Codes that were not numbered for a grid miss it by too much."""
    part = tier.parts + tier.part_count - 1
    for p in range(tier.part_count):
        if tier.parts[p].subspaces > 1 and tier.parts[p].element != 4:
            return False
        if p < tier.summed and tier.parts[p].stride != part.stride:
            return False
    fits: bint = is_pairs(part) and part.stride >= 16 and tier.rows > 4
    return tier.grid != cython.NULL and fits and tier.grid[4] < 0.5


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def keep_hopeful(rows: pointer[int32_t], margins: p_float, hopes: p_float, size: Py_ssize_t) -> Py_ssize_t:
    """Move to the front the rows whose hope is not negative, which few are. `hopes` has room for 256."""
    kept: Py_ssize_t = 0
    for i in range(size, (size + 63) & ~63):
        hopes[i] = -1
    for block in range((size + 63) >> 6):
        marks: uint64_t = mark_sixty_four(hopes + 64 * block, 0)
        while marks:
            at = 64 * block + lowest_bit(marks)
            rows[kept], margins[kept] = rows[at], margins[at]
            kept, marks = kept + 1, marks & marks - 1
    return kept


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_group(
    part: pointer[PartView],
    prepared: pointer[Prepared],
    done: Py_ssize_t,
    rows: pointer[int32_t],
    margins: p_float,
    size: Py_ssize_t,
) -> void:
    base, stride = part.codes, part.stride
    table, at = prepared.table + 256 * done, prepared.ranked + done
    # Each group fetches another line of the rows that a scan reads next.
    ahead = size * stride + 8 * done if 8 * done < stride else 0
    a, b, c, d = at[0].index, at[1].index, at[2].index, at[3].index
    e, f, g, h = at[4].index, at[5].index, at[6].index, at[7].index
    for i in range(size):
        codes = base + rows[i] * stride
        prefetch(codes + ahead)
        margins[i] += (
            (table[codes[a]] + table[256 + codes[b]]) + (table[512 + codes[c]] + table[768 + codes[d]])
        ) + (
            (table[1024 + codes[e]] + table[1280 + codes[f]])
            + (table[1536 + codes[g]] + table[1792 + codes[h]])
        )


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def sum_of_four(table: p_float, codes: p_uchar) -> cython.float:
    """One load for four codes, since loads are what a scan runs out of."""
    four: uint32_t = 0
    memcpy(address(four), codes, 4)
    return (table[four & 255] + (table + 256)[four >> 8 & 255]) + (
        (table + 512)[four >> 16 & 255] + (table + 768)[four >> 24]
    )


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_in_order(
    part: pointer[PartView],
    prepared: pointer[Prepared],
    rows: pointer[int32_t],
    sums: p_float,
    size: Py_ssize_t,
) -> void:
    """Every subspace of a part whose tables are not sorted, sixteen at a time."""
    stride = part.stride
    for run in range(part.subspaces >> 4):
        base, table, ahead = part.codes + 16 * run, prepared.table + 4096 * run, size * stride
        for i in range(size):
            codes = base + rows[i] * stride
            if run & 3 == 0:
                prefetch(codes + ahead)
            sums[i] += (sum_of_four(table, codes) + sum_of_four(table + 1024, codes + 4)) + (
                sum_of_four(table + 2048, codes + 8) + sum_of_four(table + 3072, codes + 12)
            )
    for group in range((part.subspaces >> 4) * 2, (part.subspaces + GROUP - 1) // GROUP):
        add_group(part, prepared, group * GROUP, rows, sums, size)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_decoded(
    part: pointer[PartView],
    queries: pointer[Prepared],
    count: Py_ssize_t,
    rows: pointer[int32_t],
    sums: p_float,
    size: Py_ssize_t,
    work: pointer[Work],
) -> void:
    """Decode each row once for `count` queries, whose sums lie 256 apart."""
    padded, decoded = (part.width + 15) & ~15, queries[0].decoded
    four = declare(cython.float[4])
    for i in range(size):
        codes = part.codes + rows[i] * part.stride
        fetch_bytes(codes + size * part.stride, part.stride if size > 32 else 0)
        gather(part, codes, cast(p_uchar, decoded + (i & 3) * padded), work)
        for q in range(count if i & 3 == 3 or i == size - 1 else 0):
            write_four_dots(queries[q].query, 0, cast(p_uchar, decoded), 4 * padded, padded, four)
            for r in range((i & 3) + 1):
                sums[256 * q + (i & ~3) + r] += four[r]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_products(
    part: pointer[PartView],
    prepared: pointer[Prepared],
    rows: pointer[int32_t],
    sums: p_float,
    size: Py_ssize_t,
    work: pointer[Work],
) -> void:
    """Add one part's product with the query to each row's sum. `rows` has room to be padded to 16."""
    base, stride, table, last = part.codes, part.stride, prepared.table, part.centroids - 1
    if prepared.decoded != cython.NULL:
        add_decoded(part, prepared, 1, rows, sums, size, work)
    elif WIDE and prepared.pass_count:
        products = declare(int32_t[256])
        for i in range(size, (size + 15) & ~15):
            rows[i] = rows[0]
        for group in range((size + 15) >> 4):
            ahead = base + (rows[16 * group] + 256) * stride
            for line in range((stride + 3) >> 2 if rows[16 * group + 15] == rows[16 * group] + 15 else 0):
                prefetch(ahead + 64 * line)
            sum_looked_up(
                prepared.passes,
                prepared.pass_count,
                base,
                stride,
                rows + 16 * group,
                address(products[16 * group]),
            )
        step = prepared.step
        for i in range(size):
            sums[i] += step * products[i]
    elif part.subspaces > 1:
        add_in_order(part, prepared, rows, sums, size)
    elif part.in_basis:
        for i in range(size):
            for d in range(part.width):
                sums[i] += table[d] * load_value(base + rows[i] * stride, d, part.element)
    elif part.subspaces == 0:
        for i in range(size):
            sums[i] += prepared.step * dot_int8(prepared.rounded, base + rows[i] * stride, part.width)
    elif part.code_bytes == 1:
        for i in range(size):
            sums[i] += table[min(base[rows[i] * stride], last)]
    else:
        for i in range(size):
            sums[i] += table[min(load_uint16(base + rows[i] * stride), last)]
