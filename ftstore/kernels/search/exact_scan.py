"""Nearest-neighbour search over the codes in the mapping.

Cheap upper bounds on the cosine reject almost every row. A row that survives is decoded and scored
like any other vector, so the bounds decide only the speed, never the answer.
"""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, pointer, void
from cython.cimports.ftstore.kernels.base.hints import prefetch
from cython.cimports.libc.stdint import int32_t
from cython.cimports.libc.string import memset

from ftstore.kernels.base.arith import cosine_with_unit
from ftstore.kernels.base.heap import Heap, offer_word, worst_kept
from ftstore.kernels.base.scratch import Arena, take
from ftstore.kernels.search.grid import Grid, filter_by_grid, prepare_grid
from ftstore.kernels.search.products import (
    BLOCK,
    GROUP,
    Prepared,
    add_group,
    add_products,
    can_filter,
    has_grid,
    keep_hopeful,
    prepare_part,
)
from ftstore.kernels.search.task import ROUNDING, Search
from ftstore.kernels.table.rows import PartView, Work, place_of, tier_of
from ftstore.kernels.vectors.compose import ModelView, entry_of_index, index_of_entry, write_entry

# One tier's prepared parts, and its rows that wait to be filtered together.
TierScan = cython.struct(
    ready=bint,
    parts=Prepared[8],
    grid=Grid,  # without weights if the tier has none
    waiting=Py_ssize_t,
    rows=int32_t[256],
    indexes=int32_t[256],  # the waiting rows' words, if the table has places
)
Scan = cython.struct(
    model=pointer[ModelView],
    query=p_float,  # unit length
    heap=pointer[Heap],
    work=pointer[Work],
    tiers=pointer[TierScan],
)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def prepare_tier(scan: pointer[Scan], t: cython.int, arena: pointer[Arena]) -> cython.int:
    table, state = address(scan.model.words), scan.tiers + t
    gridded: bint = has_grid(table.tiers + t)
    for p in range(table.tiers[t].part_count):
        part, prepared = table.tiers[t].parts + p, address(state.parts[p])
        # Tiers usually share their coarse cells.
        for other in range(table.tier_count if part.subspaces == 1 else 0):
            twin = table.tiers[other].parts + p
            done: bint = scan.tiers[other].ready and p < table.tiers[other].part_count and twin.subspaces == 1
            if (
                done
                and twin.codebook == part.codebook
                and twin.gain == part.gain
                and twin.centroids == part.centroids
            ):
                prepared[0] = scan.tiers[other].parts[p]
        if prepared.table == cython.NULL:
            last: bint = p == table.tiers[t].part_count - 1
            prepare_part(table, part, scan.query, False, last, gridded, prepared, arena)
    if gridded:
        prepare_grid(table.tiers + t, state.parts, address(state.grid), arena)
    state.ready = True
    return 0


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
    """Prepare the query for the tiers that may hold words [start, stop), and score own words there."""
    table = address(search.model.words)
    scan.model, scan.work, scan.query, scan.heap = search.model, search.work, query, heap
    scan.tiers = cast(pointer[TierScan], take(search.arena, table.tier_count, cython.sizeof(TierScan)))
    memset(scan.tiers, 0, table.tier_count * cython.sizeof(TierScan))
    for t in range(table.tier_count):
        tier = table.tiers + t
        is_met: bint = table.places.values != cython.NULL or (
            start < tier.first + tier.rows and tier.first < stop
        )
        if is_met and not search.model.raw and can_filter(tier, table.dim):
            prepare_tier(scan, t, search.arena)
    scan_own_words(scan, start, stop)
    return 0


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
def add_subspaces(
    part: pointer[PartView],
    prepared: pointer[Prepared],
    rows: pointer[int32_t],
    margins: p_float,
    reaches: p_float,
    size: Py_ssize_t,
) -> Py_ssize_t:
    """Add the last part's products, eight subspaces at a time, and drop each row once it is hopeless.

    By Cauchy-Schwarz, the subspaces not yet read can add at most the query's length in them times
    the length of the row's quantized part, its reach. Returns how many rows are left.
    """
    hopeful = declare(cython.int[256])
    done: Py_ssize_t = 0
    while True:
        # Separate loops: one that both looked up and moved rows would wait on each row in turn.
        rest = prepared.ranked[done].score
        kept: Py_ssize_t = 0
        for i in range(size):
            hopeful[i] = margins[i] + rest * reaches[i] >= 0
            kept += hopeful[i]
        if kept == 0 or 8 * kept <= 7 * size or done >= part.subspaces:
            kept = 0
            for i in range(size):
                row, margin, reach, stays = rows[i], margins[i], reaches[i], hopeful[i]
                rows[kept], margins[kept], reaches[kept] = row, margin, reach
                kept += stays
            size = kept
        if size == 0 or done >= part.subspaces:
            return size
        add_group(part, prepared, done, rows, margins, size)
        done += GROUP


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def filter_rows(scan: pointer[Scan], t: cython.int, size: Py_ssize_t) -> Py_ssize_t:
    """Keep the waiting rows whose product with the query may beat the worst kept cosine."""
    margins, reaches = declare(cython.float[256]), declare(cython.float[256])
    tier, state = scan.model.words.tiers + t, scan.tiers + t
    rows, bounds, levels = cast(pointer[int32_t], state.rows), tier.bounds, tier.bound_levels
    needed = worst_kept(scan.heap) - ROUNDING
    slack: cython.float = 0
    for p in range(tier.part_count):
        slack += state.parts[p].slack
    if state.grid.weights != cython.NULL:
        for i in range(size):
            margins[i] = slack
        for p in range(tier.summed, tier.part_count):
            if tier.parts[p].subspaces <= 1:
                add_products(tier.parts + p, address(state.parts[p]), rows, margins, size, scan.work)
        size = filter_by_grid(tier, address(state.grid), needed, rows, margins, size)
        for p in range(tier.part_count if size else 0):
            if tier.parts[p].subspaces > 1:
                add_products(tier.parts + p, address(state.parts[p]), rows, margins, size, scan.work)
        return keep_hopeful(rows, margins, margins, size)
    for i in range(size):
        margins[i] = slack - needed * levels[bounds[2 * cast(Py_ssize_t, rows[i])]]
    for p in range(tier.part_count):
        part, prepared = tier.parts + p, address(state.parts[p])
        if part.subspaces > 1 and p == tier.part_count - 1 and not prepared.pass_count:
            for i in range(size):
                reaches[i] = levels[256 + bounds[2 * cast(Py_ssize_t, rows[i]) + 1]]
            return add_subspaces(part, prepared, rows, margins, reaches, size)
        add_products(part, prepared, rows, margins, size, scan.work)
    return keep_hopeful(rows, margins, margins, size)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def flush_tier(scan: pointer[Scan], t: cython.int) -> void:
    tier, state = scan.model.words.tiers + t, scan.tiers + t
    size, state.waiting = state.waiting, 0
    # The bounds hold only against a positive cosine.
    if size and worst_kept(scan.heap) > ROUNDING and state.ready:
        size = filter_rows(scan, t, size)
    at: Py_ssize_t = 0
    for i in range(size):
        index = tier.first + state.rows[i]
        if tier.places.values != cython.NULL:
            # The survivors keep their order, and words that share a row survive together.
            while place_of(address(tier.places), state.indexes[at]) != index:
                at += 1
            index, at = state.indexes[at], at + 1
        score_stored(scan, index)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def queue_word(scan: pointer[Scan], index: Py_ssize_t, most: Py_ssize_t, ahead: bint) -> void:
    """Let a word wait with its tier's others, until there are `most`. `flush_tiers` takes the rest.

    `ahead` starts fetching its row, for words that come in no order.
    """
    table = address(scan.model.words)
    tier = tier_of(table, index)
    t = cast(cython.int, tier - table.tiers)
    state = scan.tiers + t
    state.rows[state.waiting] = cast(int32_t, place_of(address(table.places), index) - tier.first)
    state.indexes[state.waiting] = cast(int32_t, index)
    if ahead and tier.bounds != cython.NULL and tier.part_count:
        row: Py_ssize_t = state.rows[state.waiting]
        part = tier.parts + tier.part_count - 1
        prefetch(tier.bounds + 2 * row)
        for line in range((part.stride >> 6) + 2):
            prefetch(part.codes + row * part.stride + 64 * line - 8)
    state.waiting += 1
    if state.waiting >= most:
        flush_tier(scan, t)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def flush_tiers(scan: pointer[Scan]) -> void:
    for t in range(scan.model.words.tier_count):
        flush_tier(scan, t)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def batch_size(scan: pointer[Scan], seen: Py_ssize_t) -> Py_ssize_t:
    """Small at first, while the cosine to beat still rises quickly."""
    return min(BLOCK, 8 + (seen >> 1))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def scan_range(scan: pointer[Scan], start: Py_ssize_t, stop: Py_ssize_t) -> void:
    if scan.model.words.places.values != cython.NULL:
        for index in range(start, min(stop, scan.model.words.rows)):
            queue_word(scan, index, batch_size(scan, index - start), False)
        flush_tiers(scan)
        return
    for t in range(scan.model.words.tier_count):
        tier, state = scan.model.words.tiers + t, scan.tiers + t
        row, end = max(start - tier.first, 0), min(stop - tier.first, tier.rows)
        while row < end:
            size = min(end - row, batch_size(scan, tier.first + row - start))
            for i in range(size):
                state.rows[i] = cast(int32_t, row + i)
            state.waiting = size
            flush_tier(scan, t)
            row += size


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
@cython.nogil
@cython.exceptval(-1, check=False)
def find_nearest(
    search: pointer[Search], query: p_float, heap: pointer[Heap], start: Py_ssize_t, stop: Py_ssize_t
) -> cython.int:
    """Fill `heap` with the words nearest a unit query among [start, stop)."""
    scan = declare(Scan)
    start_scan(address(scan), search, query, heap, start, stop)
    scan_range(address(scan), start, stop)
    return 0
