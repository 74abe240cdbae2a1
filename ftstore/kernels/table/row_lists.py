"""Finding and adding up many rows at a time, which is most of a classifier's work."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, p_uchar, pointer, void
from cython.cimports.ftstore.kernels.base.hints import prefetch
from cython.cimports.libc.stdint import int8_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.base.arith import INT8, add_byte_rows, bits_below, load_value, lowest_bit, set_bits
from ftstore.kernels.base.scratch import Arena, take, take_zeros
from ftstore.kernels.table.buckets import BLOCK_BUCKETS, NgramsView, block_of, list_rows
from ftstore.kernels.table.rows import (
    TableView,
    TierView,
    Work,
    add_row,
    fetch_bytes,
    record_of,
    scale_of,
    tier_of,
)

# A bit for each bucket of a pruned model, most of whose n-grams have no row. NULL: there are none.
Presence = cython.struct(
    bits=pointer[uint64_t],
    before=pointer[uint32_t],  # the number of rows before each 64 buckets
)
MARKED_BUCKETS = declare(cython.const[cython.int], 1 << 21)  # which keeps it under 0.4 MB
MARKED_ROWS = declare(cython.const[cython.int], 1 << 19)
ROWS_AHEAD = declare(cython.const[cython.int], 8)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def mark_buckets(
    ngrams: pointer[NgramsView], presence: pointer[Presence], arena: pointer[Arena], work: pointer[Work]
) -> cython.int:
    """Fill `presence`, if the buckets have a sound map of one tier that is small enough."""
    blocks: Py_ssize_t = ((ngrams.fold or ngrams.buckets) + BLOCK_BUCKETS - 1) // BLOCK_BUCKETS
    if ngrams.starts == cython.NULL or ngrams.table.tier_count != 1:
        return 0
    if blocks * BLOCK_BUCKETS > MARKED_BUCKETS or ngrams.table.rows > MARKED_ROWS:
        return 0
    each: Py_ssize_t = BLOCK_BUCKETS // 64  # words of bits
    bits = cast(pointer[uint64_t], take_zeros(arena, each * blocks, cython.sizeof(uint64_t)))
    before = cast(pointer[uint32_t], take(arena, each * blocks, cython.sizeof(uint32_t)))
    total: Py_ssize_t = 0
    for number in range(blocks):
        block = block_of(ngrams, 1, number * BLOCK_BUCKETS, work)
        if ngrams.starts[number] != total:
            work.damaged = True
        for i in range(block.size):
            if i > 0 and block.data[i] <= block.data[i - 1]:
                work.damaged = True
            bits[each * number + (block.data[i] >> 6)] |= cast(uint64_t, 1) << (block.data[i] & 63)
        for i in range(each * number, each * (number + 1)):
            before[i] = total
            total += set_bits(bits[i])
    if not work.damaged:
        presence[0] = Presence(bits, before)
    return 0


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
def fetch_starts(table: pointer[TableView], rows: pointer[Py_ssize_t], size: Py_ssize_t) -> void:
    """Start on each row's first cache line, which also finds its page."""
    tier = table.tiers
    if not (table.tier_count == 1 and tier.part_count and table.places.values == cython.NULL):
        for i in range(size):
            fetch_row(table, rows[i], 1)
        return
    codes, stride, order, scales = tier.parts.codes, tier.parts.stride, tier.order, tier.scales
    for i in range(size):
        record = rows[i] if order == cython.NULL else order[rows[i]]
        prefetch(codes + record * stride)
        if scales != cython.NULL:
            prefetch(scales + record * tier.scale_stride)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_runs(
    ngrams: pointer[NgramsView],
    presence: Presence,
    buckets: pointer[uint32_t],
    ends: pointer[Py_ssize_t],
    runs: Py_ssize_t,
    rows: pointer[Py_ssize_t],
    work: pointer[Work],
) -> void:
    """List the rows of runs of up to 832 buckets in all, and start to fetch them.

    Run i is from ends[i] to ends[i + 1]: first among the buckets, and afterwards among the rows.
    """
    found: Py_ssize_t = 0
    if presence.bits == cython.NULL:
        start: Py_ssize_t = 0
        for run in range(runs):
            found += list_rows(ngrams, buckets + start, ends[run + 1] - start, rows + found, work)
            start, ends[run + 1] = ends[run + 1], found
    else:
        # Long loops over all the runs, in which no address depends on a load, overlap their cache misses.
        present, earlier = declare(uint64_t[14]), declare(Py_ssize_t[14])
        for block in range((ends[runs] >> 6) + 1):
            some = buckets + 64 * block
            bits: uint64_t = 0
            for i in range(min(64, ends[runs] - 64 * block)):
                bits |= (presence.bits[some[i] >> 6] >> (some[i] & 63) & 1) << i
            present[block] = bits
        for block in range((ends[runs] >> 6) + 1):
            bits, earlier[block] = present[block], found
            while bits:
                bucket = buckets[64 * block + lowest_bit(bits)]
                bits &= bits - 1
                rows[found] = presence.before[bucket >> 6] + bits_below(presence.bits[bucket >> 6], bucket)
                found += 1
        for run in range(1, runs + 1):
            ends[run] = earlier[ends[run] >> 6] + bits_below(present[ends[run] >> 6], ends[run])
    fetch_starts(address(ngrams.table), rows, found)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_narrow(tier: pointer[TierView], rows: pointer[Py_ssize_t], size: Py_ssize_t, out: p_float) -> bint:
    """Label scores: float32, or three int8 parts that are the digits of one number. False for others."""
    parts = tier.parts
    for p in range(tier.part_count):
        if parts[p].subspaces or parts[p].in_basis or parts[p].stride != parts.stride:
            return False
        if parts[p].element != (4 if tier.part_count == 1 else INT8):
            return False
        if (parts[p].gain == cython.NULL) != (tier.part_count == 1):
            return False
    if tier.part_count == 1:
        for j in range(parts.width):
            total: cython.float = 0
            for i in range(size):
                total += load_value(parts.codes + rows[i] * parts.stride, j, 4)
            out[j] += total
    elif tier.part_count == 3:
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
    return tier.part_count == 1 or tier.part_count == 3


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_pairs(tier: pointer[TierView], rows: pointer[Py_ssize_t], size: Py_ssize_t, out: p_float) -> bint:
    """fastText's quantizer, with a code for each two values: sixteen sums stay in registers."""
    part = tier.parts
    if not (part.runs == 1 and part.run_width[0] == 2 and part.subspaces & 7 == 0 and part.element == 4):
        return False
    if part.centroids != 256 or part.code_bytes != 1 or part.shared or part.in_basis or part.gain:
        return False
    sums, values = declare(cython.float[16]), declare(cython.float[16])
    pairs = declare(cython.double[8])  # as whole numbers they would be shifted apart
    for block in range(part.subspaces >> 3):
        codebook = part.codebook + block * 8 * 2048
        memcpy(sums, out + 16 * block, 64)
        for i in range(size):
            record = rows[i] if tier.order == cython.NULL else tier.order[rows[i]]
            codes = part.codes + record * part.stride + 8 * block
            scale: cython.float = 1
            if tier.scales != cython.NULL:
                scale = tier.scale_levels[tier.scales[record * tier.scale_stride]]
            for j in range(8):
                memcpy(address(pairs[j]), codebook + 2048 * j + 8 * codes[j], 8)
            memcpy(values, pairs, 64)
            for j in range(16):
                sums[j] += scale * values[j]
        memcpy(out + 16 * block, sums, 64)
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_plain_bytes(
    table: pointer[TableView], rows: pointer[Py_ssize_t], size: Py_ssize_t, weights: p_float, out: p_float
) -> bint:
    """Rows that are int8 values and a scale, each times its entry in any `weights`. False for others."""
    tier = table.tiers
    if table.tier_count != 1 or tier.part_count != 1 or table.places.values != cython.NULL or table.dim < 64:
        return False
    part = tier.parts
    if part.element != INT8 or part.subspaces or part.in_basis or part.gain != cython.NULL:
        return False
    starts, factors = declare(p_uchar[32]), declare(cython.float[32])
    for group in range((size + 31) >> 5):
        some, count = rows + 32 * group, min(32, size - 32 * group)
        for i in range(count):
            starts[i] = part.codes + record_of(tier, some[i]) * part.stride
            fetch_bytes(starts[i], min(table.dim, 1024))
        for i in range(count):
            factors[i] = (1 if weights == cython.NULL else weights[some[i]]) * scale_of(
                tier, record_of(tier, some[i])
            )
        add_byte_rows(out, starts, factors, count, table.dim)
    return True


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
    if table.tier_count == 1 and table.places.values == cython.NULL:
        plain: bint = tier.scales == cython.NULL
        if table.dim <= 8 and plain and tier.order == cython.NULL and add_narrow(tier, rows, size, out):
            return
        levelled: bint = plain or tier.scale_levels != cython.NULL
        if tier.part_count == 1 and levelled and add_pairs(tier, rows, size, out):
            return
    if add_plain_bytes(table, rows, size, cython.NULL, out):
        return
    for i in range(size):
        if i + ROWS_AHEAD < listed:
            fetch_row(table, rows[i + ROWS_AHEAD], 2048)
        add_row(table, rows[i], 1, out, work)
