"""Approximate search by cells: read those that may hold a neighbour, and the rows in them that may be one.

"May" is a statistical bound. The builder measures how far true neighbours lie beyond their cell's product
and their sketch's estimate, and a search allows for as much as its recall asks. So an easy query stops early.
"""

import cython
from cython import Py_ssize_t, address, cast, declare, pointer, uchar, void
from cython.cimports.ftstore.kernels.hints import prefetch
from cython.cimports.libc.math import fabsf, sqrtf
from cython.cimports.libc.stdint import int16_t, int32_t, uint32_t
from cython.cimports.libc.string import memcpy, memset

from ftstore.kernels.compose import CellsView
from ftstore.kernels.exact_scan import Scan, flush_tiers, queue_word
from ftstore.kernels.heap import Heap, Scored, push, worst_kept
from ftstore.kernels.products import dot_int8, round_query
from ftstore.kernels.sketch_scan import count_bits, next_hit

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
)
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
            size: uint32_t = min(3, cast(cython.int, fabsf(sides[32 * w + bit]) / level))
            signs |= cast(uint32_t, sides[32 * w + bit] > 0) << bit
            twos |= (size & 1) << bit
            fours |= (size >> 1) << bit
        probe.signs[w], probe.twos[w], probe.fours[w] = signs, twos, fours
        probe.total += 32 + 2 * count_bits(twos) + 4 * count_bits(fours)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def compare_sketches(
    probe: pointer[Probe], at: Py_ssize_t, sketches: pointer[uint32_t], out: pointer[uint32_t]
) -> void:
    """For 16 rows, add the sizes of the query's sides that differ from 128 bits of their sketches."""
    totals = declare(uint32_t[16])
    for w in range(4):
        prefetch(sketches + 16 * w + 512)
    for lane in range(16):
        total: uint32_t = 0
        for w in range(4):
            bits: uint32_t = sketches[16 * w + lane] ^ probe.signs[at + w]
            total += count_bits(bits) + 2 * count_bits(bits & probe.twos[at + w])
            total += 4 * count_bits(bits & probe.fours[at + w])
        totals[lane] = out[lane] + total
    memcpy(out, totals, 64)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def estimate_of(
    cell: Scored, factor: cython.float, unit: cython.float, total: int32_t, differing: int32_t
) -> cython.float:
    return cell.score + factor * unit * cast(cython.float, total - 2 * differing)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def read_cell(
    scan: pointer[Scan],
    probe: pointer[Probe],
    cell: Scored,
    allowance: cython.float,
    best: pointer[Heap],
    taken: cython.float,
) -> void:
    """Offer the estimates of a cell's rows to `best`. Without it, queue the rows that may be neighbours.

    Rows estimated at `taken` or more are those of the first round, which alone has a negative `allowance`.
    """
    cells, words = probe.cells, scan.model.vocabulary.size
    first: Py_ssize_t = cells.starts[cell.index]
    last: Py_ssize_t = cells.starts[cell.index + 1]
    if first > last or last > words:
        scan.work.damaged = True
        return
    differing, hits, i = declare(uint32_t[256]), declare(uchar[264]), declare(Py_ssize_t)
    total, unit, width = probe.total, probe.unit, cells.width
    extra: cython.float = max(allowance, 0) * cells.steps[1]
    start = first & ~15
    memset(hits, 0, 264)
    while start < last:
        size, factors = min(256, last - start), cells.factors + start
        memset(differing, 0, 1024)
        for block in range((size + 15) >> 4):
            for four in range(width >> 2):
                sketches = cells.sketches + (start + 16 * block) * width + 64 * four
                compare_sketches(probe, 4 * four, sketches, address(differing[16 * block]))
        needed = (
            worst_kept(best) if best != cython.NULL else taken if allowance < 0 else worst_kept(scan.heap)
        )
        for i in range((size + 15) & ~15):
            hits[i] = estimate_of(cell, factors[i], unit, total, differing[i]) + factors[i] * extra >= needed
        i = next_hit(hits, max(first - start, 0), size)
        while i < size:
            estimate, word = estimate_of(cell, factors[i], unit, total, differing[i]), cells.words[start + i]
            if probe.start <= word < probe.stop:
                if best != cython.NULL:
                    push(best, estimate, 0)
                elif allowance < 0 or estimate < taken:
                    queue_word(scan, word, WAITING_ROWS, True)
            i = next_hit(hits, i + 1, size)
        start += size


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
    scan: pointer[Scan],
    room: pointer[Scored],
    for_cells: cython.float,
    for_rows: cython.float,
    start: Py_ssize_t,
    stop: Py_ssize_t,
) -> void:
    """`room` holds the cells twice, twice the wanted rows and one more, and the rounded query."""
    cells, dim = address(scan.model.cells), scan.model.dim
    best = Heap(room + 2 * cells.count, 0, 2 * scan.heap.limit)
    rounded = cast(pointer[int16_t], best.entries + best.limit + 1)
    step = round_query(scan.query, dim, rounded)
    probe, c = declare(Probe), declare(Py_ssize_t)
    probe.cells, probe.start, probe.stop = cells, start, min(stop, scan.model.vocabulary.size)
    aim_probe(address(probe), rounded, step, dim)
    for c in range(cells.count):
        product = step * cells.sizes[2 * c] * dot_int8(rounded, cells.centroids + c * dim, dim)
        room[c] = Scored(product, cast(int32_t, c))
    first: Py_ssize_t = 0
    rows: Py_ssize_t = 0
    while first < cells.count and (rows < FIRST_ROWS or best.size < best.limit):
        nearest, highest = first, room[first].score
        for c in range(first + 1, cells.count):
            if room[c].score > highest:
                nearest, highest = c, room[c].score
        room[first], room[nearest] = room[nearest], room[first]
        read_cell(scan, address(probe), room[first], 0, address(best), 0)
        rows += cells.starts[room[first].index + 1] - cells.starts[room[first].index]
        first += 1
    taken: cython.float = worst_kept(address(best))
    for c in range(first):
        read_cell(scan, address(probe), room[c], -1, cython.NULL, taken)
    flush_tiers(scan)
    count: Py_ssize_t = first
    needed = worst_kept(scan.heap)
    for c in range(first, cells.count):
        room[count] = room[c]
        count += room[count].score + for_cells * cells.sizes[2 * room[count].index + 1] >= needed
    order_roughly(room + first, count - first, room + cells.count)
    for c in range(count):
        if c == first:
            taken = 1e30
        if c + 1 < count:
            following = cells.sketches + (cells.starts[room[c + 1].index] >> 4) * 16 * cast(
                Py_ssize_t, cells.width
            )
            for line in range(2 * cells.width):
                prefetch(following + 16 * line)
        if c < first or room[c].score + for_cells * cells.sizes[2 * room[c].index + 1] >= worst_kept(
            scan.heap
        ):
            read_cell(scan, address(probe), room[c], for_rows, cython.NULL, taken)
    flush_tiers(scan)
