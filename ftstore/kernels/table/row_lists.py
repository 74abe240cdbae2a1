"""Adding up many rows at a time, which is most of a classifier's work."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, p_uchar, pointer, void
from cython.cimports.ftstore.kernels.base.hints import prefetch
from cython.cimports.libc.stdint import int8_t, int32_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.base.arith import (
    FULL_FLOAT,
    INT8,
    add_byte_rows,
    copy_floats,
    load_value,
)
from ftstore.kernels.base.shortcuts import BY_BYTE_ROWS, BY_NARROW_ROWS, BY_PAIR_SUMS
from ftstore.kernels.table.rows import (
    BYTE_CENTROIDS,
    FETCHED_BYTES,
    PartView,
    TableView,
    TierView,
    Work,
    add_row,
    are_bare_values,
    fetch_bytes,
    has_byte_rows,
    record_of,
    scale_of,
    tier_of,
)

ROWS_AHEAD = declare(cython.const[cython.int], 8)
TOKEN_ROW_BYTES = declare(
    cython.const[cython.int], 1024
)  # the most that is fetched early of each row, where many wait
NARROW_DIM = declare(cython.const[cython.int], 8)
SCORE_DIGITS = declare(cython.const[cython.int], 3)  # the int8 parts of a label score
BYTE_ROWS_AT_ONCE = declare(cython.const[cython.int], 32)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def fetch_row(table: pointer[TableView], row: Py_ssize_t, most_bytes: Py_ssize_t) -> void:
    tier = tier_of(table, row)
    if tier.part_count:
        fetch_bytes(
            tier.parts.codes + record_of(tier, row) * tier.parts.stride, min(tier.parts.stride, most_bytes)
        )


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def has_one_plain_tier(table: pointer[TableView]) -> bint:
    """Whether all rows have one codec, and each has a record to itself."""
    return table.tier_count == 1 and table.places.values == cython.NULL


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def fetch_starts(table: pointer[TableView], rows: pointer[Py_ssize_t], size: Py_ssize_t) -> void:
    """Start on each row's first cache line, which also finds its page."""
    tier = table.tiers
    if not (has_one_plain_tier(table) and tier.part_count):
        for i in range(size):
            fetch_row(table, rows[i], 1)
        return
    codes, stride = tier.parts.codes, tier.parts.stride
    order, scales = tier.order, tier.scales
    for i in range(size):
        record = rows[i] if order == cython.NULL else order[rows[i]]
        prefetch(codes + record * stride)
        if scales != cython.NULL:
            prefetch(scales + record * tier.scale_stride)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def fetch_token_rows(table: pointer[TableView], rows: pointer[int32_t], size: Py_ssize_t) -> void:
    tier = table.tiers
    if not (has_one_plain_tier(table) and tier.part_count and tier.order == cython.NULL):
        for i in range(size):
            fetch_row(table, rows[i], TOKEN_ROW_BYTES)
        return
    codes, stride = tier.parts.codes, tier.parts.stride
    for i in range(size):
        fetch_bytes(codes + rows[i] * stride, min(stride, TOKEN_ROW_BYTES))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_bare(tier: pointer[TierView]) -> bint:
    """Whether its records are in the order of their rows, and have no scales."""
    return tier.order == cython.NULL and tier.scales == cython.NULL


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def has_narrow_floats(tier: pointer[TierView]) -> bint:
    return tier.part_count == 1 and are_bare_values(tier.parts, FULL_FLOAT) and tier.parts.gain == cython.NULL


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_narrow_floats(
    part: pointer[PartView], rows: pointer[Py_ssize_t], size: Py_ssize_t, out: p_float
) -> void:
    for j in range(part.width):
        total: cython.float = 0
        for i in range(size):
            total += load_value(part.codes + rows[i] * part.stride, j, FULL_FLOAT)
        out[j] += total


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def has_score_digits(tier: pointer[TierView]) -> bint:
    """Whether its parts are the digits of one number, as in a table of label scores."""
    if tier.part_count != SCORE_DIGITS:
        return False
    for p in range(SCORE_DIGITS):
        part = tier.parts + p
        if not are_bare_values(part, INT8) or part.gain == cython.NULL or part.stride != tier.parts.stride:
            return False
    return True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_score_digits(
    parts: pointer[PartView], rows: pointer[Py_ssize_t], size: Py_ssize_t, out: p_float
) -> void:
    for j in range(parts.width):
        high: cython.int = 0
        middle: cython.int = 0
        low: cython.int = 0
        for i in range(size):
            at = rows[i] * parts.stride + j
            high += cast(int8_t, parts[0].codes[at])
            middle += cast(int8_t, parts[1].codes[at])
            low += cast(int8_t, parts[2].codes[at])
        out[j] += high * parts[0].gain[j] + (middle * parts[1].gain[j] + low * parts[2].gain[j])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def has_fasttext_pairs(tier: pointer[TierView]) -> bint:
    """Whether it has fastText's quantizer, with a multiple of eight codes for two values each."""
    part = tier.parts
    if tier.part_count != 1 or (tier.scales != cython.NULL and tier.scale_levels == cython.NULL):
        return False
    if part.runs != 1 or part.run_width[0] != 2 or part.subspaces % 8 or part.element != FULL_FLOAT:
        return False
    in_bytes: bint = part.code_bytes == 1 and part.centroids == BYTE_CENTROIDS
    return in_bytes and not part.shared and not part.in_basis and part.gain == cython.NULL


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_pairs(tier: pointer[TierView], rows: pointer[Py_ssize_t], size: Py_ssize_t, out: p_float) -> void:
    """Eight codes at a time, whose sixteen sums stay in registers."""
    part = tier.parts
    sums, values = declare(cython.float[16]), declare(cython.float[16])
    pairs = declare(cython.double[8])  # as whole numbers they would be shifted apart
    pair_bytes: Py_ssize_t = 2 * cython.sizeof(cython.float)
    for block in range(part.subspaces >> 3):
        codebooks = part.codebook + 8 * block * BYTE_CENTROIDS * pair_bytes
        copy_floats(sums, out + 16 * block, 16)
        for i in range(size):
            record = rows[i] if tier.order == cython.NULL else tier.order[rows[i]]
            codes = part.codes + record * part.stride + 8 * block
            scale: cython.float = 1
            if tier.scales != cython.NULL:
                scale = tier.scale_levels[tier.scales[record * tier.scale_stride]]
            for j in range(8):
                memcpy(
                    address(pairs[j]), codebooks + (j * BYTE_CENTROIDS + codes[j]) * pair_bytes, pair_bytes
                )
            memcpy(values, pairs, cython.sizeof(values))
            for j in range(16):
                sums[j] += scale * values[j]
        copy_floats(out + 16 * block, sums, 16)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def has_plain_bytes(table: pointer[TableView]) -> bint:
    return has_one_plain_tier(table) and has_byte_rows(table.tiers)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_plain_bytes(
    table: pointer[TableView],
    rows: pointer[Py_ssize_t],
    size: Py_ssize_t,
    weights: p_float,
    are_fetched: bint,
    out: p_float,
    work: pointer[Work],
) -> void:
    """Each row counts by its entry in `weights`, if there are any."""
    tier = table.tiers
    starts, factors = declare(p_uchar[32]), declare(cython.float[32])
    while size > 0:
        count = min(size, BYTE_ROWS_AT_ONCE)
        if not are_fetched:
            for i in range(count):
                start = tier.parts.codes + record_of(tier, rows[i]) * tier.parts.stride
                fetch_bytes(start, min(table.dim, TOKEN_ROW_BYTES))
        for i in range(count):
            record = record_of(tier, rows[i])
            starts[i], factors[i] = tier.parts.codes + record * tier.parts.stride, scale_of(tier, record)
            if weights != cython.NULL:
                factors[i] *= weights[rows[i]]
        add_byte_rows(out, starts, factors, count, table.dim)
        rows += count
        size -= count
    work.shortcuts |= BY_BYTE_ROWS


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_rows(
    table: pointer[TableView],
    rows: pointer[Py_ssize_t],
    size: Py_ssize_t,
    listed: Py_ssize_t,
    out: p_float,
    work: pointer[Work],
) -> void:
    """As `add_row` for the first `size` rows. The others, up to `listed`, are due next."""
    tier = table.tiers
    is_plain_table: bint = has_one_plain_tier(table)
    is_narrow: bint = is_plain_table and table.dim <= NARROW_DIM and is_bare(tier)
    if is_narrow and has_narrow_floats(tier):
        add_narrow_floats(tier.parts, rows, size, out)
        work.shortcuts |= BY_NARROW_ROWS
    elif is_narrow and has_score_digits(tier):
        add_score_digits(tier.parts, rows, size, out)
        work.shortcuts |= BY_NARROW_ROWS
    elif is_plain_table and has_fasttext_pairs(tier):
        add_pairs(tier, rows, size, out)
        work.shortcuts |= BY_PAIR_SUMS
    elif has_plain_bytes(table):
        add_plain_bytes(table, rows, size, cython.NULL, False, out, work)
    else:
        for i in range(size):
            if i + ROWS_AHEAD < listed:
                fetch_row(table, rows[i + ROWS_AHEAD], FETCHED_BYTES)
            add_row(table, rows[i], 1, out, work)
