"""Nearest-neighbour search over the codes in the mapping.

Cheap upper bounds on the cosine reject almost every row. A row that survives is decoded and scored
like any other vector, so the bounds decide only the speed, never the answer. That is why a bound may
differ from level to level.
"""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, pointer, sizeof, void
from cython.cimports.ftstore.kernels.base.hints import prefetch
from cython.cimports.libc.stdint import int32_t

from ftstore.kernels.base.arith import cosine_with_unit
from ftstore.kernels.base.heap import Heap, offer_word, worst_kept
from ftstore.kernels.base.scratch import CACHE_LINE, take
from ftstore.kernels.base.shortcuts import BY_BOUNDS
from ftstore.kernels.search.bounds import can_filter, last_part_of
from ftstore.kernels.search.filtering import TierFilter, add_tier_filter, filter_rows
from ftstore.kernels.search.task import BLOCK, ROUNDING, Search
from ftstore.kernels.table.rows import TierView, Work, place_of, tier_of
from ftstore.kernels.vectors.compose import ModelView, write_entry
from ftstore.kernels.vectors.entries import entry_of_index, index_of_entry
from ftstore.kernels.vectors.errands import scout_codebooks, scout_scan, want_stored_vector
from ftstore.kernels.vectors.scouting import finish_scout, start_scout

# One tier's rows that wait to be filtered together, of which there are up to BLOCK.
TierQueue = cython.struct(
    tier=pointer[TierView],
    filter=pointer[TierFilter],  # NULL if the tier has no bounds that serve
    size=Py_ssize_t,
    rows=int32_t[256],
    indexes=int32_t[256],  # the rows' words, if the table has places
)
Scan = cython.struct(
    model=pointer[ModelView],
    query=p_float,  # unit length
    heap=pointer[Heap],
    work=pointer[Work],
    queues=pointer[TierQueue],  # one for each tier
    is_scattered=bint,  # the rows that wait are candidates from all over the table
)
FIRST_BATCH = declare(cython.const[cython.int], 8)
BYTES_BEFORE_CODES = declare(cython.const[cython.int], 8)  # a record's cells and scale, as a rule


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def score_entry(scan: pointer[Scan], entry: Py_ssize_t, index: Py_ssize_t) -> void:
    write_entry(scan.model, entry, scan.work.vector, scan.work)
    offer_word(scan.heap, cosine_with_unit(scan.query, scan.work.vector, scan.model.dim), index)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def score_stored(scan: pointer[Scan], index: Py_ssize_t) -> void:
    if entry_of_index(scan.model, index, scan.work) == index:  # else `scan_own_words` scores it
        score_entry(scan, index, index)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def scan_own_words(scan: pointer[Scan], start: Py_ssize_t, stop: Py_ssize_t) -> void:
    stored = scan.model.vocabulary.size
    for entry in range(stored, stored + scan.model.own_vocabulary.size):
        index = index_of_entry(scan.model, entry, scan.work)
        if start <= index < stop:
            score_entry(scan, entry, index)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def may_hold_words(tier: pointer[TierView], start: Py_ssize_t, stop: Py_ssize_t) -> bint:
    return tier.places.values != cython.NULL or (start < tier.first + tier.rows and tier.first < stop)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def start_scan(
    scan: pointer[Scan],
    search: pointer[Search],
    query: p_float,
    heap: pointer[Heap],
    start: Py_ssize_t,
    stop: Py_ssize_t,
) -> cython.int:
    """Prepare the query for the stored words [start, stop), and score the own words in that range."""
    table = address(search.model.words)
    queues = cast(pointer[TierQueue], take(search.arena, table.tier_count, sizeof(TierQueue)))
    scan[0] = Scan(search.model, query, heap, search.work, queues, False)
    scout_codebooks(search.model, search.work)
    filters = cast(pointer[TierFilter], take(search.arena, table.tier_count, sizeof(TierFilter)))
    filter_count: Py_ssize_t = 0
    for t in range(table.tier_count):
        tier, queue = table.tiers + t, queues + t
        queue.tier, queue.filter, queue.size = tier, cython.NULL, 0
        # A raw model's vectors are more than its rows.
        if may_hold_words(tier, start, stop) and not search.model.raw and can_filter(tier, table.dim):
            add_tier_filter(search, tier, query, filters, filter_count)
            queue.filter = filters + filter_count
            filter_count += 1
    scan_own_words(scan, start, stop)
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def score_placed_rows(scan: pointer[Scan], queue: pointer[TierQueue], kept: Py_ssize_t) -> void:
    """Find each kept row's word. The rows keep their order, and words that share a row are kept together."""
    tier = queue.tier
    at: Py_ssize_t = 0
    for i in range(kept):
        while place_of(address(tier.places), queue.indexes[at]) != tier.first + queue.rows[i]:
            at += 1
        score_stored(scan, queue.indexes[at])
        at += 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def scout_queue(scan: pointer[Scan], queue: pointer[TierQueue]) -> bint:
    """Ask for the pages of the waiting words if pages are missing, and return whether they are."""
    scout = start_scout(scan.model, scan.work)
    if scout == cython.NULL:
        return False
    scout.reads_cells = False
    for i in range(queue.size):
        want_stored_vector(scout, queue.indexes[i])
    finish_scout(scout)
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def flush_queue(scan: pointer[Scan], queue: pointer[TierQueue]) -> void:
    """Filter the waiting rows, and score those that are kept."""
    kept, needed = queue.size, worst_kept(scan.heap) - ROUNDING
    # To a row that comes from the disk, its bounds would only add more pages.
    is_cold: bint = kept > 0 and scan.is_scattered and scout_queue(scan, queue)
    if kept and queue.filter != cython.NULL and needed > 0 and not is_cold:
        kept = filter_rows(queue.filter, needed, queue.rows, queue.size, scan.work)
        if kept < queue.size:
            scan.work.shortcuts |= BY_BOUNDS
    if queue.tier.places.values != cython.NULL:
        score_placed_rows(scan, queue, kept)
    else:
        for i in range(kept):
            score_stored(scan, queue.tier.first + queue.rows[i])
    queue.size = 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def flush_queues(scan: pointer[Scan]) -> void:
    for t in range(scan.model.words.tier_count):
        flush_queue(scan, scan.queues + t)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def queue_word(scan: pointer[Scan], index: Py_ssize_t) -> pointer[TierQueue]:
    """Let a word wait with its tier's others. The caller flushes that queue before it is too long."""
    table = address(scan.model.words)
    tier = tier_of(table, index)
    queue = scan.queues + (tier - table.tiers)
    queue.rows[queue.size] = cast(int32_t, place_of(address(table.places), index) - tier.first)
    queue.indexes[queue.size] = cast(int32_t, index)
    queue.size += 1
    return queue


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def queue_candidate(scan: pointer[Scan], index: Py_ssize_t, most: Py_ssize_t) -> void:
    """For words that come in no order: fetch the row while it waits, until `most` do."""
    queue = queue_word(scan, index)
    tier, scan.is_scattered = queue.tier, True
    if tier.bounds != cython.NULL and tier.part_count:
        row: Py_ssize_t = queue.rows[queue.size - 1]
        part = last_part_of(tier)
        prefetch(tier.bounds + 2 * row)
        record = part.codes + row * part.stride - BYTES_BEFORE_CODES
        for line in range(part.stride // CACHE_LINE + 2):  # a record may start and end inside a line
            prefetch(record + CACHE_LINE * line)
    if queue.size >= most:
        flush_queue(scan, queue)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def batch_size(seen: Py_ssize_t) -> Py_ssize_t:
    """Small at first, while the cosine to beat still rises quickly."""
    return min(BLOCK, FIRST_BATCH + (seen >> 1))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def scan_placed_words(scan: pointer[Scan], start: Py_ssize_t, stop: Py_ssize_t) -> void:
    for index in range(start, min(stop, scan.model.words.rows)):
        scout_scan(scan.model, index, stop, True, scan.work)
        queue = queue_word(scan, index)
        if queue.size >= batch_size(index - start):
            flush_queue(scan, queue)
    flush_queues(scan)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def scan_tier(scan: pointer[Scan], queue: pointer[TierQueue], start: Py_ssize_t, stop: Py_ssize_t) -> void:
    """In a table without places, where a tier's words are its rows in order."""
    tier = queue.tier
    row, end = max(start - tier.first, 0), min(stop - tier.first, tier.rows)
    while row < end:
        scout_scan(scan.model, tier.first + row, stop, True, scan.work)
        size = min(end - row, batch_size(tier.first + row - start))
        for i in range(size):
            queue.rows[i] = cast(int32_t, row + i)
        queue.size = size
        flush_queue(scan, queue)
        row += size


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def find_nearest(
    search: pointer[Search], query: p_float, heap: pointer[Heap], start: Py_ssize_t, stop: Py_ssize_t
) -> cython.int:
    """Fill `heap` with the words nearest a unit query among [start, stop)."""
    table, scan = address(search.model.words), declare(Scan)
    start_scan(address(scan), search, query, heap, start, stop)
    if table.places.values != cython.NULL:
        scan_placed_words(address(scan), start, stop)
    else:
        for t in range(table.tier_count):
            scan_tier(address(scan), scan.queues + t, start, stop)
    return 0
