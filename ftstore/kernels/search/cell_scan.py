"""Approximate search by cells: read those that may hold a neighbour, and the rows in them that may be one.

"May" is a statistical bound. The builder measures how far true neighbours lie beyond their cell's product
and their sketch's estimate, and a search allows for as much as its recall asks. So an easy query stops early.
"""

import cython
from cython import Py_ssize_t, address, cast, declare, p_float, pointer, void
from cython.cimports.ftstore.kernels.base.hints import prefetch
from cython.cimports.libc.math import fabsf, sqrtf
from cython.cimports.libc.stdint import int16_t, int32_t, uint32_t
from cython.cimports.libc.string import memset

from ftstore.kernels.base.arith import lowest_bit, set_bits
from ftstore.kernels.base.heap import Heap, Scored, push, worst_kept
from ftstore.kernels.base.lanes import (
    LANES,
    Ints,
    finish_tally,
    load_bytes,
    load_ints,
    mark_at_least,
    plus,
    plus_ints,
    same_floats,
    store_floats,
    store_ints,
    times,
    to_floats,
)
from ftstore.kernels.base.scratch import take
from ftstore.kernels.search.exact_scan import Scan, flush_tiers, queue_word, start_scan
from ftstore.kernels.search.products import dot_int8, round_query
from ftstore.kernels.search.sketch_scan import tally_all, tally_differing
from ftstore.kernels.search.task import Search
from ftstore.kernels.vectors.compose import CellsView

# Sixteen positions, with a bit for each that is in the cell, and the cell's product with the query.
Block = cython.struct(start=uint32_t, members=uint32_t, score=cython.float)
# A query against the sketches' axes: each side's sign, and the two bits of its size as 1, 3, 5 or 7 units.
Probe = cython.struct(
    cells=pointer[CellsView],
    signs=uint32_t[16],
    twos=uint32_t[16],
    fours=uint32_t[16],
    total=cython.int,  # of the sizes
    unit=cython.float,  # times the step of the rows' factors
    start=Py_ssize_t,
    stop=Py_ssize_t,
    # What the present round does with a row. See `read_block`.
    best=pointer[Heap],
    extra=cython.float,
    rival=pointer[Heap],
    taken=cython.float,
    # Blocks, and then the positions found in them, wait their turn in rings while memory delivers them.
    blocks=Block[16],
    block_count=Py_ssize_t,
    hits=uint32_t[4],
    hit_count=Py_ssize_t,
)
NO_HIT = declare(cython.const[uint32_t], 0xFFFFFFFF)
FIRST_ROWS = declare(cython.const[cython.int], 600)  # whose best estimates give the first cosine to beat
WAITING_ROWS = declare(cython.const[cython.int], 24)  # enough to overlap their cache misses


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def aim_probe(probe: pointer[Probe], rounded: pointer[int16_t], step: cython.float, dim: Py_ssize_t) -> void:
    cells = probe.cells
    sides = declare(int32_t[512])
    energy: cython.double = 1
    for bit in range(32 * cells.width):
        sides[bit] = dot_int8(rounded, cells.axes + bit * dim, dim)
        energy += cast(cython.double, sides[bit]) * sides[bit]
    # The step of the best even quantizer of a Gaussian with eight levels.
    level: cython.float = 0.586 * sqrtf(energy / (32 * cells.width))
    probe.total, probe.unit = 0, level / 2 * step * cells.steps[0] * cells.steps[1]
    for w in range(cells.width):
        signs: uint32_t = 0
        twos: uint32_t = 0
        fours: uint32_t = 0
        for bit in range(32):
            size: uint32_t = min(3, cast(cython.int, fabsf(cast(cython.float, sides[32 * w + bit])) / level))
            signs |= cast(uint32_t, sides[32 * w + bit] > 0) << bit
            twos |= (size & 1) << bit
            fours |= (size >> 1) << bit
        probe.signs[w], probe.twos[w], probe.fours[w] = signs, twos, fours
        probe.total += 32 + 2 * set_bits(twos) + 4 * set_bits(fours)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def sum_differing(probe: pointer[Probe], at: Py_ssize_t, sketches: pointer[uint32_t]) -> Ints:
    """For each lane's row, the sizes of those of 128 sides of the query that its sketch contradicts."""
    signs = address(probe.signs[at])
    ones = tally_all(sketches, 16, signs)
    twos = tally_differing(sketches, 16, signs, address(probe.twos[at]))
    fours = tally_differing(sketches, 16, signs, address(probe.fours[at]))
    twos = plus_ints(twos, plus_ints(fours, fours))
    return finish_tally(plus_ints(ones, plus_ints(twos, twos)))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def take_hit(scan: pointer[Scan], probe: pointer[Probe], position: uint32_t) -> void:
    slot = probe.hit_count & 3
    due, probe.hits[slot] = probe.hits[slot], position
    probe.hit_count += 1
    prefetch(probe.cells.words + position)
    if due != NO_HIT and probe.start <= probe.cells.words[due] < probe.stop:
        queue_word(scan, probe.cells.words[due], WAITING_ROWS, True)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def read_block(scan: pointer[Scan], probe: pointer[Probe], block: Block) -> void:
    """Offer the rows' estimates to `best`. Without it, queue the rows that may be neighbours.

    With their `extra`, those reach the worst of `rival`. Any that reach `taken` were queued before.
    """
    cells = probe.cells
    differing, estimates = declare(int32_t[16]), declare(cython.float[16])
    memset(differing, 0, 64)
    for four in range(cells.width >> 2):
        sketches = cells.sketches + block.start * cells.width + 64 * four
        for k in range(16 // LANES):
            more = sum_differing(probe, 4 * four, sketches + LANES * k)
            store_ints(
                address(differing[LANES * k]), plus_ints(load_ints(address(differing[LANES * k])), more)
            )
    hopes = declare(cython.float[16])
    for k in range(16 // LANES):
        factors = to_floats(load_bytes(cells.factors + block.start + LANES * k))
        against = times(to_floats(load_ints(address(differing[LANES * k]))), same_floats(-2))
        agreeing = plus(same_floats(probe.total), against)
        estimate = plus(same_floats(block.score), times(times(factors, same_floats(probe.unit)), agreeing))
        store_floats(address(estimates[LANES * k]), estimate)
        store_floats(address(hopes[LANES * k]), plus(estimate, times(factors, same_floats(probe.extra))))
    marks: uint32_t = mark_at_least(hopes, worst_kept(probe.rival)) & block.members
    while marks:
        lane = lowest_bit(marks)
        marks &= marks - 1
        if probe.best == cython.NULL:
            if estimates[lane] < probe.taken:
                take_hit(scan, probe, block.start + lane)
        elif probe.start <= cells.words[block.start + lane] < probe.stop and estimates[lane] > worst_kept(
            probe.best
        ):
            push(probe.best, estimates[lane], 0)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def take_blocks(
    scan: pointer[Scan], probe: pointer[Probe], first: Py_ssize_t, last: Py_ssize_t, score: cython.float
) -> void:
    """Start fetching the blocks of positions [first, last), and read as many that have waited."""
    cells = probe.cells
    for number in range(first >> 4, (last + 15) >> 4):
        start = 16 * number
        members: uint32_t = 0xFFFF << max(first - start, 0) & 0xFFFF >> max(start + 16 - last, 0)
        slot = probe.block_count & 15
        due, probe.blocks[slot] = probe.blocks[slot], Block(start, members, score)
        probe.block_count += 1
        for four in range(cells.width >> 2):
            for w in range(4):
                prefetch(cells.sketches + start * cells.width + 64 * four + 16 * w)
        prefetch(cells.factors + start)
        if due.members:
            read_block(scan, probe, due)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def take_cell(scan: pointer[Scan], probe: pointer[Probe], cell: Scored) -> void:
    first, last = probe.cells.starts[cell.index], probe.cells.starts[cell.index + 1]
    if first > last or last > scan.model.vocabulary.size:
        scan.work.damaged = True
    else:
        take_blocks(scan, probe, first, last, cell.score)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def finish_round(scan: pointer[Scan], probe: pointer[Probe]) -> void:
    for _ in range(16):
        take_blocks(scan, probe, 1, 1, 0)  # a block with no members
    for _ in range(4):
        take_hit(scan, probe, NO_HIT)
    flush_tiers(scan)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def band_of(score: cython.float) -> cython.int:
    return cast(cython.int, 64 - 64 * score) if -1 < score < 1 else 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def order_roughly(cells: pointer[Scored], count: Py_ssize_t, spare: pointer[Scored]) -> void:
    """Best first, in bands of a 64th. That is all that a search gains from, at a tenth of a sort's time."""
    starts = declare(int32_t[130])
    memset(starts, 0, 520)
    for c in range(count):
        spare[c] = cells[c]
        starts[band_of(cells[c].score) + 1] += 1
    for band in range(129):
        starts[band + 1] += starts[band]
    for c in range(count):
        band = band_of(spare[c].score)
        cells[starts[band]] = spare[c]
        starts[band] += 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def scan_cells(
    scan: pointer[Scan], room: pointer[Scored], recall: cython.float, start: Py_ssize_t, stop: Py_ssize_t
) -> void:
    """`room` holds the cells twice, twice the wanted rows and one more, and the rounded query."""
    cells, dim = address(scan.model.cells), scan.model.dim
    allowed = cells.allowances
    while allowed[0] < recall and allowed < cells.allowances + 3 * (cells.recalls - 1):
        allowed += 3
    best = Heap(room + 2 * cells.count, 0, 2 * scan.heap.limit)
    rounded = cast(pointer[int16_t], best.entries + best.limit + 1)
    step = round_query(scan.query, dim, rounded)
    probe, c = declare(Probe), declare(Py_ssize_t)
    memset(address(probe), 0, cython.sizeof(Probe))
    memset(probe.hits, 0xFF, 16)
    probe.cells, probe.start, probe.stop = cells, start, min(stop, scan.model.vocabulary.size)
    aim_probe(address(probe), rounded, step, dim)
    for c in range(cells.count):
        product = step * cells.sizes[2 * c] * dot_int8(rounded, cells.centroids + c * dim, dim)
        room[c] = Scored(product, cast(int32_t, c))

    # The best estimates in the nearest cells are scored first, and give a cosine to beat.
    probe.best, probe.rival, probe.taken = address(best), address(best), 1e30
    first: Py_ssize_t = 0
    rows: Py_ssize_t = 0
    while first < cells.count and (rows < FIRST_ROWS or best.size < best.limit):
        nearest, highest = first, room[first].score
        for c in range(first + 1, cells.count):
            if room[c].score > highest:
                nearest, highest = c, room[c].score
        room[first], room[nearest] = room[nearest], room[first]
        take_cell(scan, address(probe), room[first])
        rows += cells.starts[room[first].index + 1] - cells.starts[room[first].index]
        first += 1
    finish_round(scan, address(probe))
    probe.best = cython.NULL
    for c in range(first):
        take_cell(scan, address(probe), room[c])
    finish_round(scan, address(probe))

    # Then come the other rows of those cells, and then the other cells.
    probe.extra, probe.rival = max(allowed[2], 0) * cells.steps[1], scan.heap
    probe.taken = worst_kept(address(best))
    for c in range(first):
        take_cell(scan, address(probe), room[c])
    finish_round(scan, address(probe))
    probe.taken, for_cells, needed = 1e30, allowed[1], worst_kept(scan.heap)
    count: Py_ssize_t = first
    for c in range(first, cells.count):
        cell = room[c]
        room[count] = cell
        count += cell.score + for_cells * cells.sizes[2 * cell.index + 1] >= needed
    order_roughly(room + first, count - first, room + cells.count)
    for c in range(first, count):
        if room[c].score + for_cells * cells.sizes[2 * room[c].index + 1] >= worst_kept(scan.heap):
            take_cell(scan, address(probe), room[c])
    finish_round(scan, address(probe))


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def find_by_cells(
    search: pointer[Search],
    query: p_float,
    heap: pointer[Heap],
    start: Py_ssize_t,
    stop: Py_ssize_t,
    recall: cython.float,
) -> cython.int:
    scan = declare(Scan)
    start_scan(address(scan), search, query, heap, start, stop)
    size = 2 * search.model.cells.count + 2 * heap.limit + search.model.dim // 4 + 20
    scan_cells(
        address(scan),
        cast(pointer[Scored], take(search.arena, size, cython.sizeof(Scored))),
        recall,
        start,
        stop,
    )
    return 0
