"""Finding the rows of many buckets at a time. A bit for each bucket skips those that were pruned."""

import cython
from cython import Py_ssize_t, address, cast, declare, pointer, void
from cython.cimports.libc.stdint import uint32_t, uint64_t

from ftstore.kernels.base.arith import bits_below, lowest_bit, set_bits
from ftstore.kernels.base.scratch import Arena, take, take_zeros
from ftstore.kernels.base.shortcuts import BY_PRESENCE
from ftstore.kernels.table.buckets import BLOCK_BUCKETS, NgramsView, block_of, list_rows
from ftstore.kernels.table.row_lists import fetch_starts
from ftstore.kernels.table.rows import Work

# A bit for each bucket of a pruned model, most of whose n-grams have no row. NULL: there are none.
Presence = cython.struct(
    bits=pointer[uint64_t],
    before=pointer[uint32_t],  # the number of rows before each 64 buckets
)
MARKED_BUCKETS = declare(cython.const[cython.int], 1 << 21)  # which keeps it under 0.4 MB
MARKED_ROWS = declare(cython.const[cython.int], 1 << 19)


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
def list_present(
    presence: Presence,
    buckets: pointer[uint32_t],
    ends: pointer[Py_ssize_t],
    runs: Py_ssize_t,
    rows: pointer[Py_ssize_t],
) -> void:
    """Long loops over all the runs, in which no address depends on a load, overlap their cache misses."""
    # For each 64 of the buckets: which have a row, and how many rows come before them.
    present, earlier = declare(uint64_t[14]), declare(Py_ssize_t[14])
    size = ends[runs]
    found: Py_ssize_t = 0
    for block in range((size >> 6) + 1):
        some = buckets + 64 * block
        bits: uint64_t = 0
        for i in range(min(64, size - 64 * block)):
            bits |= (presence.bits[some[i] >> 6] >> (some[i] & 63) & 1) << i
        present[block] = bits
    for block in range((size >> 6) + 1):
        earlier[block] = found
        bits = present[block]
        while bits:
            bucket = buckets[64 * block + lowest_bit(bits)]
            bits &= bits - 1
            rows[found] = presence.before[bucket >> 6] + bits_below(presence.bits[bucket >> 6], bucket)
            found += 1
    for run in range(1, runs + 1):
        ends[run] = earlier[ends[run] >> 6] + bits_below(present[ends[run] >> 6], ends[run])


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
    if presence.bits != cython.NULL:
        list_present(presence, buckets, ends, runs, rows)
        work.shortcuts |= BY_PRESENCE
    else:
        start: Py_ssize_t = 0
        for run in range(runs):
            stop = ends[run + 1]
            ends[run + 1] = ends[run] + list_rows(
                ngrams, buckets + start, stop - start, rows + ends[run], work
            )
            start = stop
    fetch_starts(address(ngrams.table), rows, ends[runs])
