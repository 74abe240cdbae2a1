"""The one decoder: from a row's number to its values, under any codec."""

import cython
from cython.cimports.libc.stdint import int16_t, int64_t, uint16_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.arith import INT16, add_floats, add_values, float_from_bits, load_uint16, sum_int8

# These mirror ftstore.format.contents. binding.py fills them, and checks every size that they hold.
PartView = cython.struct(
    codes=cython.p_uchar,
    stride=cython.Py_ssize_t,
    code_bytes=cython.int,
    element=cython.int,
    width=cython.Py_ssize_t,
    gain=cython.p_float,
    in_basis=cython.bint,
    codebook=cython.p_uchar,
    centroids=cython.Py_ssize_t,
    shared=cython.bint,
    subspaces=cython.Py_ssize_t,
    runs=cython.int,
    run_count=cython.Py_ssize_t[4],
    run_width=cython.Py_ssize_t[4],
)
Places = cython.struct(values=cython.p_void, wide=cython.bint, limit=cython.Py_ssize_t)  # NULL: row i is at i
TierView = cython.struct(
    places=Places,  # the table's
    first=cython.Py_ssize_t,
    rows=cython.Py_ssize_t,
    order=cython.pointer[int64_t],
    scales=cython.p_uchar,
    scale_stride=cython.Py_ssize_t,
    scale_levels=cython.p_float,
    bounds=cython.p_uchar,
    bound_levels=cython.p_float,
    part_count=cython.int,
    summed=cython.int,  # 0, or the 2 or 3 first parts: int8 cells under one gain, which add up as integers
    parts=cython.pointer[PartView],
)
TableView = cython.struct(
    dim=cython.Py_ssize_t,
    rows=cython.Py_ssize_t,
    places=Places,
    tier_count=cython.int,
    tiers=cython.pointer[TierView],
    basis=cython.p_float,
    rank=cython.Py_ssize_t,
    pending=cython.Py_ssize_t,  # where this table's coefficients wait in Work.coefficients
)
# One call's scratch space. `coefficients` is all zeros between uses.
Work = cython.struct(
    vector=cython.p_float,
    gathered=cython.p_uchar,
    coefficients=cython.p_float,
    damaged=cython.bint,
    touched=cython.uchar,
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def code_at(
    part: cython.pointer[PartView], codes: cython.p_uchar, index: cython.Py_ssize_t
) -> cython.Py_ssize_t:
    return codes[index] if part.code_bytes == 1 else load_uint16(codes + 2 * index)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def checked_code(
    part: cython.pointer[PartView],
    codes: cython.p_uchar,
    index: cython.Py_ssize_t,
    work: cython.pointer[Work],
) -> cython.Py_ssize_t:
    code = code_at(part, codes, index)
    if code >= part.centroids:
        work.damaged, code = True, 0
    return code


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def cell_of(
    part: cython.pointer[PartView], record: cython.Py_ssize_t, work: cython.pointer[Work]
) -> cython.p_uchar:
    """A part with one subspace is read in place."""
    return (
        part.codebook
        + checked_code(part, part.codes + record * part.stride, 0, work) * part.width * part.element
    )


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def copy_centroids(
    out: cython.p_uchar,
    codes: cython.p_uchar,
    codebook: cython.p_uchar,
    count: cython.Py_ssize_t,
    size: cython.Py_ssize_t,
    step: cython.Py_ssize_t,
) -> cython.void:
    j: cython.Py_ssize_t = 0
    eight: uint64_t = 0
    while step == 0 and j + 8 <= count:
        memcpy(cython.address(eight), codes + j, 8)
        for k in range(8):
            memcpy(out + (j + k) * size, codebook + (eight >> 8 * k & 255) * size, size)
        j += 8
    while j + 4 <= count:
        for k in range(4):
            memcpy(out + (j + k) * size, codebook + (j + k) * step + codes[j + k] * size, size)
        j += 4
    while j < count:
        memcpy(out + j * size, codebook + j * step + codes[j] * size, size)
        j += 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def gather(
    part: cython.pointer[PartView], codes: cython.p_uchar, work: cython.pointer[Work]
) -> cython.p_uchar:
    """The centroids that `codes` name, end to end, in the codebook's element type."""
    out, codebook = work.gathered, part.codebook
    checked: cython.bint = part.code_bytes != 1 or part.centroids != 256
    for run in range(part.runs):
        count, size = part.run_count[run], part.run_width[run] * part.element
        step = 0 if part.shared else size * part.centroids
        # A constant size turns each memcpy into one load and one store.
        if checked:
            for j in range(count):
                memcpy(out + j * size, codebook + j * step + checked_code(part, codes, j, work) * size, size)
        elif size == 8:
            copy_centroids(out, codes, codebook, count, 8, step)
        elif size == 12:
            copy_centroids(out, codes, codebook, count, 12, step)
        elif size == 16:
            copy_centroids(out, codes, codebook, count, 16, step)
        elif size == 20:
            copy_centroids(out, codes, codebook, count, 20, step)
        elif size == 24:
            copy_centroids(out, codes, codebook, count, 24, step)
        elif size == 32:
            copy_centroids(out, codes, codebook, count, 32, step)
        elif size == 40:
            copy_centroids(out, codes, codebook, count, 40, step)
        elif size == 60:
            copy_centroids(out, codes, codebook, count, 60, step)
        else:
            copy_centroids(out, codes, codebook, count, size, step)
        out += count * size
        codes += count * part.code_bytes
        codebook += size * part.centroids * (1 if part.shared else count)
    return work.gathered


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def claimed_place(places: cython.pointer[Places], row: cython.Py_ssize_t) -> cython.Py_ssize_t:
    if places.wide:
        return cython.cast(cython.pointer[uint32_t], places.values)[row]
    return cython.cast(cython.pointer[uint16_t], places.values)[row]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def place_of(places: cython.pointer[Places], row: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """Always inside the tiers. `add_row` reports a place that was not."""
    return row if places.values == cython.NULL else min(claimed_place(places, row), places.limit - 1)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def tier_of(table: cython.pointer[TableView], row: cython.Py_ssize_t) -> cython.pointer[TierView]:
    """`row` must be below table.rows."""
    row = place_of(cython.address(table.places), row)
    # Counting, because a branch for each tier would often be mispredicted.
    number: cython.Py_ssize_t = 0
    for t in range(1, table.tier_count):
        number += row >= table.tiers[t].first
    return table.tiers + number


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def record_of(tier: cython.pointer[TierView], row: cython.Py_ssize_t) -> cython.Py_ssize_t:
    row = place_of(cython.address(tier.places), row) - tier.first
    return row if tier.order == cython.NULL else tier.order[row]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def touch(tier: cython.pointer[TierView], record: cython.Py_ssize_t) -> cython.uchar:
    """Start fetching a record. Touching many before decoding any overlaps their cache misses."""
    if tier.part_count == 0:
        return 0
    part = tier.parts + tier.part_count - 1
    codes = part.codes + record * part.stride
    last = (part.subspaces or part.width) * part.code_bytes - 1
    return codes[0] ^ codes[last >> 1] ^ codes[last]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_record(
    table: cython.pointer[TableView],
    tier: cython.pointer[TierView],
    record: cython.Py_ssize_t,
    weight: cython.float,
    out: cython.p_float,
    work: cython.pointer[Work],
) -> cython.void:
    """out += weight * row, except for basis coefficients, which wait for `settle`."""
    if tier.scale_levels != cython.NULL:
        weight *= tier.scale_levels[tier.scales[record * tier.scale_stride]]
    elif tier.scales != cython.NULL:
        weight *= float_from_bits(load_uint16(tier.scales + record * tier.scale_stride) << 15)
    if tier.summed:
        part = tier.parts
        third = (
            cell_of(part + 2, record, work) if tier.summed == 3 else cython.cast(cython.p_uchar, cython.NULL)
        )
        sums = cython.cast(cython.pointer[int16_t], work.gathered)
        sum_int8(sums, cell_of(part, record, work), cell_of(part + 1, record, work), third, part.width)
        add_values(out, work.gathered, INT16, part.gain, weight, part.width)
    for p in range(tier.summed, tier.part_count):
        part = tier.parts + p
        values = part.codes + record * part.stride
        if part.subspaces == 1:
            values = cell_of(part, record, work)
        elif part.subspaces:
            values = gather(part, values, work)
        target = work.coefficients + table.pending if part.in_basis else out
        add_values(target, values, part.element, part.gain, weight, part.width)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def settle(table: cython.pointer[TableView], out: cython.p_float, work: cython.pointer[Work]) -> cython.void:
    """Multiply the waiting coefficients by the basis: once per sum of rows, not once per row."""
    coefficients = work.coefficients + table.pending
    for r in range(table.rank):
        if coefficients[r] != 0:
            add_floats(out, table.basis + r * table.dim, coefficients[r], table.dim)
            coefficients[r] = 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_row(
    table: cython.pointer[TableView],
    row: cython.Py_ssize_t,
    weight: cython.float,
    out: cython.p_float,
    work: cython.pointer[Work],
) -> cython.void:
    places = cython.address(table.places)
    if places.values != cython.NULL and claimed_place(places, row) >= places.limit:
        work.damaged = True
    tier = tier_of(table, row)
    add_record(table, tier, record_of(tier, row), weight, out, work)
