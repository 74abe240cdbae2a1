"""Nearest-neighbour search over the codes in the mapping.

Cheap upper bounds on the cosine reject almost every row. A row that survives is decoded and scored
like any other vector, so the bounds decide only the speed, never the answer.
"""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, p_uchar, pointer, void
from cython.cimports.libc.math import fabsf, sqrtf
from cython.cimports.libc.stdint import int16_t, int32_t
from cython.cimports.libc.stdlib import free, malloc, qsort
from cython.cimports.libc.string import memcpy

from ftstore.kernels.arith import INT8, add_floats, clear, cosine_with_unit, dot, dot_int8, load_value
from ftstore.kernels.compose import ModelView, entry_of_index, index_of_entry, write_entry
from ftstore.kernels.heap import Heap, Scored, push, worst_kept
from ftstore.kernels.rows import PartView, TierView, Work, code_at, place_of, tier_of

# A query made ready for one part.
Prepared = cython.struct(
    codebook=p_uchar,
    gain=p_float,
    rounded=pointer[int16_t],  # for int8 values: the query is about rounded * step
    step=cython.float,
    slack=cython.float,  # the most that this rounding can take off a product
    table=p_float,  # for a codebook: the query's product with each centroid
    ranked=pointer[Scored],  # subspaces, with the query's length in each and all that follow
)
# One tier's prepared parts, and its rows that wait to be filtered together.
TierScan = cython.struct(
    ready=bint,
    parts=Prepared[8],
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
    out_of_memory=bint,
)
BLOCK = declare(cython.const[cython.int], 256)
GROUP = declare(cython.const[cython.int], 8)  # subspaces added between two checks of the bound
ROUNDING = declare(cython.const[cython.float], 1e-4)  # allowance for float32 sums, as a cosine


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def by_falling_score(left: cython.p_const_void, right: cython.p_const_void) -> cython.int:
    a, b = cast(pointer[Scored], left), cast(pointer[Scored], right)
    return (a.score < b.score) - (a.score > b.score)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def round_query(part: pointer[PartView], query: p_float, prepared: pointer[Prepared]) -> void:
    largest: cython.float = 1e-30
    for d in range(part.width):
        largest = max(largest, fabsf(query[d]))
    # As fine as int16 allows, unless the 32-bit sum could overflow.
    prepared.step = largest / min(32000, 2_000_000_000 // (128 * part.width))
    prepared.slack = 64 * part.width * prepared.step
    for d in range(part.width):
        prepared.rounded[d] = cast(int16_t, query[d] / prepared.step + (0.5 if query[d] > 0 else -0.5))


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
def rank_subspaces(part: pointer[PartView], query: p_float, ranked: pointer[Scored]) -> void:
    subspace: int32_t = 0
    for run in range(part.runs):
        for _ in range(part.run_count[run]):
            ranked[subspace] = Scored(dot(query, query, part.run_width[run]), subspace)
            query += part.run_width[run]
            subspace += 1
    qsort(ranked, part.subspaces, cython.sizeof(Scored), by_falling_score)
    energy: cython.float = 0
    for j in range(GROUP):
        ranked[part.subspaces + j] = Scored(0, 0)
    for j in range(part.subspaces - 1, -1, -1):
        energy += ranked[j].score
        ranked[j].score = sqrtf(energy)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def prepare_part(scan: pointer[Scan], t: cython.int, p: cython.int) -> void:
    part = scan.model.words.tiers[t].parts + p
    prepared = address(scan.tiers[t].parts[p])
    slots = part.subspaces + GROUP
    cells = 256 * slots if part.subspaces > 1 else part.width if part.in_basis else part.centroids
    widest: Py_ssize_t = 0
    for run in range(part.runs if part.subspaces > 1 else 0):
        widest = max(widest, part.run_width[run])
    block = malloc(4 * (cells + 256 * widest) + 12 * slots + 2 * part.width)
    if block == cython.NULL:
        scan.out_of_memory = True
        return
    prepared.table = cast(p_float, block)
    prepared.ranked = cast(pointer[Scored], prepared.table + cells + 256 * widest)
    places = cast(pointer[int32_t], prepared.ranked + slots)
    prepared.rounded = cast(pointer[int16_t], places + slots)
    if part.in_basis:
        dim = scan.model.dim
        for d in range(part.width):
            prepared.table[d] = dot(scan.query, scan.model.words.basis + d * dim, dim)
        return
    query = scan.work.vector
    for d in range(part.width):
        query[d] = scan.query[d] * (1 if part.gain == cython.NULL else part.gain[d])
    if part.subspaces > 1:
        rank_subspaces(part, scan.query, prepared.ranked)
        tabulate(part, query, prepared, prepared.table + cells, places)
        return
    round_query(part, query, prepared)
    # Tiers usually share their coarse cells.
    for other in range(scan.model.words.tier_count):
        tier, done = scan.model.words.tiers + other, scan.tiers + other
        if cells and done.ready and p < tier.part_count:
            twin = tier.parts + p
            same_shape: bint = twin.subspaces == 1 and twin.centroids == cells
            if same_shape and twin.codebook == part.codebook and twin.gain == part.gain:
                memcpy(prepared.table, done.parts[p].table, 4 * cells)
                return
    for c in range(cells):
        prepared.table[c] = prepared.step * dot_int8(
            prepared.rounded, part.codebook + c * part.width, part.width
        )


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
def score_entry(scan: pointer[Scan], entry: Py_ssize_t, index: Py_ssize_t) -> void:
    write_entry(scan.model, entry, scan.work.vector, scan.work)
    score = cosine_with_unit(scan.query, scan.work.vector, scan.model.dim)
    if score > worst_kept(scan.heap):
        push(scan.heap, score, index)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def score_stored(scan: pointer[Scan], index: Py_ssize_t) -> void:
    if entry_of_index(scan.model, index, scan.work) == index:  # else `scan_own_words` scores it
        score_entry(scan, index, index)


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
    a, b, c, d = at[0].index, at[1].index, at[2].index, at[3].index
    e, f, g, h = at[4].index, at[5].index, at[6].index, at[7].index
    for i in range(size):
        codes = base + rows[i] * stride
        margins[i] += (
            (table[codes[a]] + table[256 + codes[b]]) + (table[512 + codes[c]] + table[768 + codes[d]])
        ) + (
            (table[1024 + codes[e]] + table[1280 + codes[f]])
            + (table[1536 + codes[g]] + table[1792 + codes[h]])
        )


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
    margins = declare(cython.float[256])
    reaches = declare(cython.float[256])
    tier, state = scan.model.words.tiers + t, scan.tiers + t
    rows = cast(pointer[int32_t], state.rows)
    needed = worst_kept(scan.heap) - ROUNDING
    slack: cython.float = 0
    for p in range(tier.part_count):
        slack += state.parts[p].slack
    for i in range(size):
        bounds = tier.bounds + 2 * cast(Py_ssize_t, rows[i])
        margins[i] = slack - needed * tier.bound_levels[bounds[0]]
        reaches[i] = tier.bound_levels[256 + bounds[1]]
    for p in range(tier.part_count):
        part, prepared = tier.parts + p, address(state.parts[p])
        base, stride = part.codes, part.stride
        if part.subspaces > 1 and p == tier.part_count - 1:
            return add_subspaces(part, prepared, rows, margins, reaches, size)
        if part.subspaces > 1:
            for group in range((part.subspaces + GROUP - 1) // GROUP):
                add_group(part, prepared, group * GROUP, rows, margins, size)
        elif part.in_basis:
            for i in range(size):
                for d in range(part.width):
                    margins[i] += prepared.table[d] * load_value(base + rows[i] * stride, d, part.element)
        elif part.subspaces == 1:
            table, last = prepared.table, part.centroids - 1
            for i in range(size):
                margins[i] += table[min(code_at(part, base + rows[i] * stride, 0), last)]
        else:
            for i in range(size):
                margins[i] += prepared.step * dot_int8(prepared.rounded, base + rows[i] * stride, part.width)
    kept: Py_ssize_t = 0
    for i in range(size):
        rows[kept] = rows[i]
        kept += margins[i] >= 0
    return kept


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def flush_tier(scan: pointer[Scan], t: cython.int) -> void:
    tier, state = scan.model.words.tiers + t, scan.tiers + t
    size, state.waiting = state.waiting, 0
    # The bounds hold only against a positive cosine.
    if size and worst_kept(scan.heap) > ROUNDING and not scan.model.raw and can_filter(tier, scan.model.dim):
        if not state.ready and not scan.out_of_memory:
            for p in range(tier.part_count):
                prepare_part(scan, t, p)
            state.ready = not scan.out_of_memory
        size = filter_rows(scan, t, size) if state.ready else 0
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
def queue_word(scan: pointer[Scan], index: Py_ssize_t, most: Py_ssize_t) -> void:
    """Let a word wait with its tier's others, until there are `most`. `flush_tiers` takes the rest."""
    table = address(scan.model.words)
    tier = tier_of(table, index)
    t = cast(cython.int, tier - table.tiers)
    state = scan.tiers + t
    state.rows[state.waiting] = cast(int32_t, place_of(address(table.places), index) - tier.first)
    state.indexes[state.waiting] = cast(int32_t, index)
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
            queue_word(scan, index, batch_size(scan, index - start))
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
@cython.exceptval(check=False)
def release_scan(scan: pointer[Scan]) -> void:
    for t in range(scan.model.words.tier_count):
        for p in range(8):
            free(scan.tiers[t].parts[p].table)
    free(scan.tiers)
