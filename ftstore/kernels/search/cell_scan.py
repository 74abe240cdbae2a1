"""Approximate search by cells: read those that may hold a neighbour, and the rows in them that may be one.

"May" is a statistical bound. The builder measures how far true neighbours lie beyond their cell's product
and their sketch's estimate, and a search allows for as much as its recall asks. So an easy query stops early.
"""

import cython
from cython import Py_ssize_t, address, cast, declare, p_float, pointer, sizeof, void
from cython.cimports.libc.stdint import int32_t
from cython.cimports.libc.string import memset

from ftstore.kernels.base.heap import Heap, Scored, worst_kept
from ftstore.kernels.base.scratch import Arena, take
from ftstore.kernels.base.shortcuts import BY_CELLS
from ftstore.kernels.search.cell_estimates import (
    aim_probe,
    allowance_for,
    cell_size_of,
    cell_steps_of,
    score_cells,
)
from ftstore.kernels.search.cell_reading import (
    KEEP_ESTIMATE,
    SCORE_ROW,
    CellReader,
    Round,
    finish_round,
    read_cell,
    start_cell_reader,
)
from ftstore.kernels.search.exact_scan import Scan, start_scan
from ftstore.kernels.search.rounding import RoundedQuery, round_query
from ftstore.kernels.search.task import Search
from ftstore.kernels.vectors.compose import CellsView
from ftstore.kernels.vectors.errands import scout_bytes

FIRST_ROWS = declare(cython.const[cython.int], 600)  # whose best estimates give the first cosine to beat
ESTIMATES_PER_NEIGHBOUR = declare(cython.const[cython.int], 2)
NONE_SCORED = declare(cython.const[cython.float], 1e30)  # as a round's `scored_from`
BANDS_PER_UNIT = declare(cython.const[cython.int], 64)
BAND_COUNT = declare(cython.const[cython.int], 129)  # for scores from 1 down to -1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def band_of(score: cython.float) -> cython.int:
    return cast(cython.int, BANDS_PER_UNIT - BANDS_PER_UNIT * score) if -1 < score < 1 else 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def order_roughly(cells: pointer[Scored], count: Py_ssize_t, out: pointer[Scored]) -> void:
    """Best first, by bands. That is all that a search gains from, at a tenth of a sort's time."""
    starts = declare(int32_t[130])  # BAND_COUNT + 1
    memset(starts, 0, sizeof(starts))
    for c in range(count):
        starts[band_of(cells[c].score) + 1] += 1
    for band in range(BAND_COUNT):
        starts[band + 1] += starts[band]
    for c in range(count):
        band = band_of(cells[c].score)
        out[starts[band]] = cells[c]
        starts[band] += 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def move_best_first(cells: pointer[Scored], count: Py_ssize_t) -> void:
    best: Py_ssize_t = 0
    highest = cells[0].score
    for c in range(1, count):
        if cells[c].score > highest:
            best, highest = c, cells[c].score
    cells[0], cells[best] = cells[best], cells[0]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def estimate_nearest_cells(
    reader: pointer[CellReader], cells: pointer[Scored], estimates: pointer[Heap]
) -> Py_ssize_t:
    """Keep the best estimates in the nearest cells. Move those cells first, and return their number."""
    reader.round = Round(KEEP_ESTIMATE, estimates, 0, NONE_SCORED)
    count = reader.index.count
    near: Py_ssize_t = 0
    rows: Py_ssize_t = 0
    while near < count and (rows < FIRST_ROWS or estimates.size < estimates.limit):
        move_best_first(cells + near, count - near)
        rows += read_cell(reader, cells[near])
        near += 1
    finish_round(reader)
    return near


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def read_cells(reader: pointer[CellReader], cells: pointer[Scored], count: Py_ssize_t) -> void:
    for c in range(count):
        read_cell(reader, cells[c])
    finish_round(reader)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def cell_ceiling(index: pointer[CellsView], cell: Scored, allowance: cython.float) -> cython.float:
    return cell.score + allowance * cell_size_of(index, cell.index).usual_length


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def read_promising_cells(
    reader: pointer[CellReader],
    cells: pointer[Scored],
    count: Py_ssize_t,
    allowance: cython.float,
    arena: pointer[Arena],
) -> cython.int:
    """Read the cells that may hold a neighbour. The nearer go first, since each may rule out more."""
    index, heap = reader.index, reader.scan.heap
    needed = worst_kept(heap)
    kept: Py_ssize_t = 0
    for c in range(count):
        cell = cells[c]
        cells[kept] = cell
        kept += cell_ceiling(index, cell, allowance) >= needed  # a branch would often be mispredicted
    if kept < count:
        reader.scan.work.shortcuts |= BY_CELLS

    ordered = cast(pointer[Scored], take(arena, kept, sizeof(Scored)))
    order_roughly(cells, kept, ordered)
    for c in range(kept):
        if cell_ceiling(index, ordered[c], allowance) >= worst_kept(heap):
            read_cell(reader, ordered[c])
    finish_round(reader)
    return 0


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
    """As `find_nearest`, but it may miss as many neighbours as `recall` allows."""
    index, dim, arena = address(search.model.cells), search.model.dim, search.arena
    scan, reader, rounded = declare(Scan), declare(CellReader), declare(RoundedQuery)
    start_scan(address(scan), search, query, heap, start, stop)
    start_cell_reader(address(reader), address(scan), start, stop)
    scout_bytes(search.model, index.axes, 32 * index.width * dim, search.work)
    scout_bytes(search.model, index.centroids, index.count * dim, search.work)
    round_query(query, dim, address(rounded), arena)
    aim_probe(index, rounded, dim, address(reader.probe), arena)
    cells = cast(pointer[Scored], take(arena, index.count, sizeof(Scored)))
    score_cells(index, rounded, dim, cells)

    # 1. Find the best estimates in the nearest cells.
    limit = ESTIMATES_PER_NEIGHBOUR * heap.limit
    estimates = Heap(cast(pointer[Scored], take(arena, limit + 1, sizeof(Scored))), 0, limit)
    near = estimate_nearest_cells(address(reader), cells, address(estimates))

    # 2. Score the rows that have them, which gives a cosine to beat.
    reader.round = Round(SCORE_ROW, address(estimates), 0, NONE_SCORED)
    read_cells(address(reader), cells, near)

    # 3. Score the other rows of those cells that may beat it.
    allowance = allowance_for(index, recall)
    for_rows: cython.float = max(allowance.for_rows, 0) * cell_steps_of(index).of_factors
    reader.round = Round(SCORE_ROW, heap, for_rows, worst_kept(address(estimates)))
    read_cells(address(reader), cells, near)

    # 4. Do the same in the other cells.
    reader.round = Round(SCORE_ROW, heap, for_rows, NONE_SCORED)
    return read_promising_cells(address(reader), cells + near, index.count - near, allowance.for_cells, arena)
