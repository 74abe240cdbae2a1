"""The one decoder: from a row's number to its values, under any codec."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, p_uchar, p_void, pointer, void
from cython.cimports.ftstore.kernels.base.hints import prefetch
from cython.cimports.libc.stdint import int64_t, uint16_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.base.arith import (
    FULL_FLOAT,
    INT8,
    SHORTEST_BYTE_ROW,
    Terms,
    add_floats,
    add_terms,
    add_values,
    clear,
    float_from_bits,
    load_uint16,
    write_byte_row,
    write_terms,
)
from ftstore.kernels.base.lanes import LANES, PAIR_CODES, PairValues, load_pairs, store_floats
from ftstore.kernels.base.lanes.pair_book import FEWEST_PAIRS, PairBook, suits_pair_book
from ftstore.kernels.base.shortcuts import BY_ONE_PASS, BY_PAIR_DECODER, BY_SUMMED_CELLS

# These mirror ftstore.format.contents. binding.py fills them, and checks every size that they hold.
PartView = cython.struct(
    codes=p_uchar,
    stride=Py_ssize_t,
    code_bytes=cython.int,
    element=cython.int,
    width=Py_ssize_t,
    gain=p_float,
    in_basis=bint,
    codebook=p_uchar,
    centroids=Py_ssize_t,
    shared=bint,
    padded=bint,  # 16 bytes after the codebook may be read
    subspaces=Py_ssize_t,
    runs=cython.int,
    run_count=Py_ssize_t[4],
    run_width=Py_ssize_t[4],
    pair_book=pointer[PairBook],  # NULL unless it `can_load_pairs`
)
Places = cython.struct(values=p_void, wide=bint, limit=Py_ssize_t)  # NULL: row i is at i
TierView = cython.struct(
    places=Places,  # the table's
    first=Py_ssize_t,
    rows=Py_ssize_t,
    order=pointer[int64_t],
    scales=p_uchar,
    scale_stride=Py_ssize_t,
    scale_levels=p_float,
    fingerprints=p_uchar,  # NULL, or see fingerprints.py
    fingerprint_stride=Py_ssize_t,
    bounds=p_uchar,
    bound_levels=p_float,
    lengths=p_float,
    grid=p_float,
    part_count=cython.int,
    # 0, or up to three first parts, which are int8 cells under one gain. One pass adds them and `fine`.
    summed=cython.int,
    fine=cython.int,  # the next part that is not in the basis
    parts=pointer[PartView],
)
TableView = cython.struct(
    dim=Py_ssize_t,
    rows=Py_ssize_t,
    places=Places,
    has_fingerprints=bint,
    tier_count=cython.int,
    tiers=pointer[TierView],
    basis=p_float,
    rank=Py_ssize_t,
    pending=Py_ssize_t,  # where this table's coefficients wait in Work.coefficients
)
TOUCHED_BYTES = declare(cython.const[cython.int], 308)  # of a record, by `touch`
SCALE_BYTES = declare(cython.const[cython.int], 2)  # at most, before a record's codes
FETCHED_BYTES = declare(cython.const[cython.int], 2048)  # at most, of a long row that is due soon
BYTE_CENTROIDS = declare(cython.const[cython.int], 256)  # so many that every byte is a valid code
# One call's scratch space. `coefficients` is all zeros between uses.
Work = cython.struct(
    vector=p_float,
    gathered=p_uchar,
    coefficients=p_float,
    damaged=bint,
    shortcuts=cython.ulonglong,  # see base/shortcuts.py
    next_look=Py_ssize_t,  # the row at which a scan next looks whether pages are missing
    scouted=Py_ssize_t,  # the row up to which its pages have been asked for
    spelling=cython.uchar[256],  # of the word without a row that was read last
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_pairs(part: pointer[PartView]) -> bint:
    """Whether each byte names one of the same 256 pairs of floats."""
    in_bytes: bint = part.code_bytes == 1 and part.centroids == BYTE_CENTROIDS
    return (
        in_bytes and part.shared and part.runs == 1 and part.run_width[0] == 2 and part.element == FULL_FLOAT
    )


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def can_load_pairs(part: pointer[PartView]) -> bint:
    return is_pairs(part) and part.subspaces >= FEWEST_PAIRS and suits_pair_book(part.codebook)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def code_at(part: pointer[PartView], codes: p_uchar, index: Py_ssize_t) -> Py_ssize_t:
    return codes[index] if part.code_bytes == 1 else load_uint16(codes + 2 * index)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def checked_code(
    part: pointer[PartView], codes: p_uchar, index: Py_ssize_t, work: pointer[Work]
) -> Py_ssize_t:
    code = code_at(part, codes, index)
    if code >= part.centroids:
        work.damaged = True
        code = 0
    return code


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def cell_of(part: pointer[PartView], record: Py_ssize_t, work: pointer[Work]) -> p_uchar:
    """A part with one subspace is read in place."""
    return (
        part.codebook
        + checked_code(part, part.codes + record * part.stride, 0, work) * part.width * part.element
    )


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def bytes_to_move(size: Py_ssize_t) -> Py_ssize_t:
    """For a centroid of `size` bytes. One move of a power of two beats two or three of the right size."""
    if size == 12:
        return 16
    if size in (20, 24):
        return 32
    return 64 if size == 60 else size


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def copy_centroids(
    out: p_uchar,
    codes: p_uchar,
    part: pointer[PartView],
    codebook: p_uchar,
    count: Py_ssize_t,
    size: Py_ssize_t,
) -> void:
    step = 0 if part.shared else size * BYTE_CENTROIDS
    j: Py_ssize_t = 0
    moved = bytes_to_move(size)
    if part.shared and (moved == size or part.padded):
        # The next centroid covers what is moved in excess, so the last must be moved exactly.
        stop = count if moved == size else count - 1
        eight: uint64_t = 0
        while j + 8 <= stop:
            memcpy(address(eight), codes + j, 8)
            for k in range(8):
                memcpy(out + (j + k) * size, codebook + (eight >> 8 * k & 255) * size, moved)
            j += 8
    while j + 4 <= count:
        for k in range(4):
            memcpy(out + (j + k) * size, codebook + (j + k) * step + codes[j + k] * size, size)
        j += 4
    while j < count:
        memcpy(out + j * size, codebook + j * step + codes[j] * size, size)
        j += 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def store_pairs(book: pointer[PairBook], codes: p_uchar, count: Py_ssize_t, out: p_float) -> void:
    values = declare(PairValues)
    load_pairs(address(values), book, codes, count)
    for k in range(2 * PAIR_CODES // LANES):
        if PAIR_CODES == 8 or LANES * k < 2 * count:
            store_floats(out + LANES * k, values.at[k])


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def decode_pairs(book: pointer[PairBook], codes: p_uchar, count: Py_ssize_t, out: p_float) -> void:
    """Write each code's two floats. `out` is filled up to a whole line of 64 bytes."""
    while count > PAIR_CODES:
        store_pairs(book, codes, PAIR_CODES, out)
        codes, count, out = codes + PAIR_CODES, count - PAIR_CODES, out + 2 * PAIR_CODES
    store_pairs(book, codes, count, out)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def gather(part: pointer[PartView], codes: p_uchar, out: p_uchar, work: pointer[Work]) -> void:
    """Write the centroids that `codes` name, end to end, in the codebook's element type."""
    if part.pair_book != cython.NULL:
        decode_pairs(part.pair_book, codes, part.subspaces, cast(p_float, out))
        work.shortcuts |= BY_PAIR_DECODER
        return
    codebook = part.codebook
    checked: bint = part.code_bytes != 1 or part.centroids != BYTE_CENTROIDS
    for run in range(part.runs):
        count, size = part.run_count[run], part.run_width[run] * part.element
        step = 0 if part.shared else size * part.centroids
        # A constant size turns each memcpy into one load and one store.
        if checked:
            for j in range(count):
                memcpy(out + j * size, codebook + j * step + checked_code(part, codes, j, work) * size, size)
        elif size == 8:
            copy_centroids(out, codes, part, codebook, count, 8)
        elif size == 12:
            copy_centroids(out, codes, part, codebook, count, 12)
        elif size == 16:
            copy_centroids(out, codes, part, codebook, count, 16)
        elif size == 20:
            copy_centroids(out, codes, part, codebook, count, 20)
        elif size == 24:
            copy_centroids(out, codes, part, codebook, count, 24)
        elif size == 32:
            copy_centroids(out, codes, part, codebook, count, 32)
        elif size == 40:
            copy_centroids(out, codes, part, codebook, count, 40)
        elif size == 60:
            copy_centroids(out, codes, part, codebook, count, 60)
        else:
            copy_centroids(out, codes, part, codebook, count, size)
        out += count * size
        codes += count * part.code_bytes
        codebook += size * part.centroids * (1 if part.shared else count)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def claimed_place(places: pointer[Places], row: Py_ssize_t) -> Py_ssize_t:
    if places.wide:
        return cast(pointer[uint32_t], places.values)[row]
    return cast(pointer[uint16_t], places.values)[row]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def place_of(places: pointer[Places], row: Py_ssize_t) -> Py_ssize_t:
    """Always inside the tiers. `check_place` reports a place that was not."""
    return row if places.values == cython.NULL else min(claimed_place(places, row), places.limit - 1)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def tier_of(table: pointer[TableView], row: Py_ssize_t) -> pointer[TierView]:
    """`row` must be below table.rows."""
    row = place_of(address(table.places), row)
    # Counting, because a branch for each tier would often be mispredicted.
    number: Py_ssize_t = 0
    for t in range(1, table.tier_count):
        number += row >= table.tiers[t].first
    return table.tiers + number


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def record_of(tier: pointer[TierView], row: Py_ssize_t) -> Py_ssize_t:
    row = place_of(address(tier.places), row) - tier.first
    return row if tier.order == cython.NULL else tier.order[row]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def fetch_bytes(start: p_uchar, size: Py_ssize_t) -> void:
    for line in range((size + 63) >> 6):
        prefetch(start + 64 * line)
    prefetch(start + size - 1)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def touch(tier: pointer[TierView], record: Py_ssize_t) -> void:
    """Start fetching a record. Touching many before decoding any overlaps their cache misses."""
    if tier.part_count:
        # The same few lines for every length, since a loop's end would be mispredicted.
        start = tier.parts.codes + record * tier.parts.stride - SCALE_BYTES
        quarter = min(tier.parts.stride, TOUCHED_BYTES) >> 2
        for k in range(5):
            prefetch(start + k * quarter)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def values_of(part: pointer[PartView], record: Py_ssize_t, work: pointer[Work]) -> p_uchar:
    if part.subspaces == 1:
        return cell_of(part, record, work)
    codes = part.codes + record * part.stride
    if not part.subspaces:
        return codes
    gather(part, codes, work.gathered, work)
    return work.gathered


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def scale_of(tier: pointer[TierView], record: Py_ssize_t) -> cython.float:
    if tier.scale_levels != cython.NULL:
        return tier.scale_levels[tier.scales[record * tier.scale_stride]]
    if tier.scales != cython.NULL:
        return float_from_bits(load_uint16(tier.scales + record * tier.scale_stride) << 15)
    return 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def are_bare_values(part: pointer[PartView], element: cython.int) -> bint:
    return part.element == element and not part.subspaces and not part.in_basis


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def has_byte_rows(tier: pointer[TierView]) -> bint:
    """Whether its rows are long runs of int8 values, each with at most a scale."""
    if tier.part_count != 1 or tier.parts.width < SHORTEST_BYTE_ROW:
        return False
    return are_bare_values(tier.parts, INT8) and tier.parts.gain == cython.NULL


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def terms_of(tier: pointer[TierView], record: Py_ssize_t, work: pointer[Work]) -> Terms:
    """A record's cells and its fine part, which one pass can add up."""
    terms, fine = declare(Terms), tier.parts + tier.fine
    for p in range(tier.summed):
        terms.cells[p] = cell_of(tier.parts + p, record, work)
    terms.cell_gain = tier.parts.gain
    terms.values = values_of(fine, record, work)
    terms.gain = fine.gain
    work.shortcuts |= BY_SUMMED_CELLS
    return terms


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_summed_parts(
    tier: pointer[TierView], record: Py_ssize_t, weight: cython.float, out: p_float, work: pointer[Work]
) -> void:
    terms, width = terms_of(tier, record, work), tier.parts.width
    # Each call inlines to a loop for its own number of cells.
    if tier.summed == 1:
        add_terms(out, terms, 1, weight, width)
    elif tier.summed == 2:
        add_terms(out, terms, 2, weight, width)
    else:
        add_terms(out, terms, 3, weight, width)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def write_summed_parts(
    tier: pointer[TierView], record: Py_ssize_t, out: p_float, work: pointer[Work]
) -> void:
    terms, width, scale = terms_of(tier, record, work), tier.parts.width, scale_of(tier, record)
    if tier.summed == 1:
        write_terms(out, terms, 1, scale, width)
    elif tier.summed == 2:
        write_terms(out, terms, 2, scale, width)
    else:
        write_terms(out, terms, 3, scale, width)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_record(
    table: pointer[TableView],
    tier: pointer[TierView],
    record: Py_ssize_t,
    weight: cython.float,
    out: p_float,
    work: pointer[Work],
) -> void:
    """out += weight * row, except for basis coefficients, which wait for `settle`."""
    weight *= scale_of(tier, record)
    if tier.summed:
        add_summed_parts(tier, record, weight, out, work)
    for p in range(tier.summed, tier.part_count):
        if not (tier.summed and p == tier.fine):
            part = tier.parts + p
            target = work.coefficients + table.pending if part.in_basis else out
            add_values(target, values_of(part, record, work), part.element, part.gain, weight, part.width)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def multiply_by_basis(table: pointer[TableView], out: p_float, work: pointer[Work]) -> void:
    coefficients = work.coefficients + table.pending
    for r in range(table.rank):
        if coefficients[r] != 0:
            add_floats(out, table.basis + r * table.dim, coefficients[r], table.dim)
            coefficients[r] = 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def settle(table: pointer[TableView], out: p_float, work: pointer[Work]) -> void:
    """Add what the waiting coefficients stand for: once per sum of rows, not once per row."""
    if table.rank:
        multiply_by_basis(table, out, work)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def check_place(places: pointer[Places], row: Py_ssize_t, work: pointer[Work]) -> void:
    if places.values != cython.NULL and claimed_place(places, row) >= places.limit:
        work.damaged = True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_row(
    table: pointer[TableView], row: Py_ssize_t, weight: cython.float, out: p_float, work: pointer[Work]
) -> void:
    check_place(address(table.places), row, work)
    tier = tier_of(table, row)
    add_record(table, tier, record_of(tier, row), weight, out, work)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def write_row(table: pointer[TableView], row: Py_ssize_t, out: p_float, work: pointer[Work]) -> void:
    """out = the row. The two commonest codecs take one pass, which need not clear `out` or read it."""
    check_place(address(table.places), row, work)
    tier = tier_of(table, row)
    record = record_of(tier, row)
    if has_byte_rows(tier):
        write_byte_row(out, tier.parts.codes + record * tier.parts.stride, scale_of(tier, record), table.dim)
        work.shortcuts |= BY_ONE_PASS
    elif tier.summed and tier.part_count == tier.summed + 1:
        write_summed_parts(tier, record, out, work)
        work.shortcuts |= BY_ONE_PASS
    else:
        clear(out, table.dim)
        add_record(table, tier, record, 1, out, work)
        settle(table, out, work)
