"""Reads cells for one round of a search. Blocks, and then their hits, wait while memory delivers them."""

import cython
from cython import Py_ssize_t, address, bint, declare, pointer, sizeof, void
from cython.cimports.ftstore.kernels.base.hints import prefetch
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.libc.string import memset

from ftstore.kernels.base.arith import lowest_bit
from ftstore.kernels.base.heap import Heap, Scored, push, worst_kept
from ftstore.kernels.base.lanes import mark_at_least
from ftstore.kernels.search.cell_estimates import (
    CELL_BLOCK,
    CellBlock,
    Probe,
    estimate_block,
    fetch_cell_block,
)
from ftstore.kernels.search.exact_scan import Scan, flush_queues, queue_candidate
from ftstore.kernels.table.pages import note_bytes
from ftstore.kernels.vectors.compose import CellsView
from ftstore.kernels.vectors.scouting import finish_scout, start_scout

# What a round does with a hit, which is a row whose ceiling reaches the worst of the round's `rival`.
KEEP_ESTIMATE = declare(cython.const[cython.int], 0)  # in `rival` itself
SCORE_ROW = declare(cython.const[cython.int], 1)
Round = cython.struct(
    action=cython.int,
    rival=pointer[Heap],
    allowance=cython.float,  # see `estimate_block`
    scored_from=cython.float,  # an earlier round has scored the rows whose estimates reach this
)
CellReader = cython.struct(
    scan=pointer[Scan],
    index=pointer[CellsView],
    start=Py_ssize_t,  # of the words that count
    stop=Py_ssize_t,
    probe=Probe,
    round=Round,
    blocks=CellBlock[16],  # a ring of WAITING_BLOCKS
    block_count=cython.size_t,
    hits=uint32_t[4],  # a ring of WAITING_HITS positions
    hit_count=cython.size_t,
)
WAITING_BLOCKS = declare(cython.const[cython.int], 16)
WAITING_HITS = declare(cython.const[cython.int], 4)
WAITING_ROWS = declare(cython.const[cython.int], 24)  # enough to overlap their cache misses
NO_HIT = declare(cython.const[uint32_t], 0xFFFFFFFF)
ALL_MEMBERS = declare(cython.const[uint32_t], 0xFFFF)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def start_cell_reader(
    reader: pointer[CellReader], scan: pointer[Scan], start: Py_ssize_t, stop: Py_ssize_t
) -> void:
    memset(reader, 0, sizeof(CellReader))
    reader.scan, reader.index = scan, address(scan.model.cells)
    reader.start, reader.stop = start, min(stop, scan.model.vocabulary.size)
    for slot in range(WAITING_HITS):
        reader.hits[slot] = NO_HIT


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_in_range(reader: pointer[CellReader], position: Py_ssize_t) -> bint:
    return reader.start <= reader.index.words[position] < reader.stop


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def pass_hit(reader: pointer[CellReader], position: uint32_t) -> void:
    """Let a hit wait, and queue the word of the one that has waited longest."""
    slot = reader.hit_count % WAITING_HITS
    due, reader.hits[slot] = reader.hits[slot], position
    reader.hit_count += 1
    prefetch(reader.index.words + position)
    if due != NO_HIT and is_in_range(reader, due):
        queue_candidate(reader.scan, reader.index.words[due], WAITING_ROWS)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def read_block(reader: pointer[CellReader], block: CellBlock) -> void:
    estimates, ceilings = declare(cython.float[16]), declare(cython.float[16])  # CELL_BLOCK
    estimate_block(reader.index, address(reader.probe), block, reader.round.allowance, estimates, ceilings)
    rival = reader.round.rival
    hits: uint32_t = mark_at_least(ceilings, worst_kept(rival)) & block.members
    while hits:
        lane = lowest_bit(hits)
        hits &= hits - 1
        position, estimate = block.start + lane, estimates[lane]
        if reader.round.action == KEEP_ESTIMATE:
            if is_in_range(reader, position) and estimate > worst_kept(rival):
                push(rival, estimate, 0)
        elif estimate < reader.round.scored_from:
            pass_hit(reader, position)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def pass_block(reader: pointer[CellReader], block: CellBlock) -> void:
    """Let a block wait, and read the one that has waited longest."""
    slot = reader.block_count % WAITING_BLOCKS
    due, reader.blocks[slot] = reader.blocks[slot], block
    reader.block_count += 1
    if due.members:
        read_block(reader, due)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def scout_cell(reader: pointer[CellReader], start: Py_ssize_t, stop: Py_ssize_t) -> void:
    """The positions [start, stop), of which the first starts a block."""
    index, scout = reader.index, start_scout(reader.scan.model, reader.scan.work)
    if scout == cython.NULL:
        return
    pages, size = address(scout.pages), (stop - start + CELL_BLOCK - 1) // CELL_BLOCK * CELL_BLOCK
    note_bytes(pages, index.sketches + start * index.width, size * index.width * sizeof(uint32_t))
    note_bytes(pages, index.factors + start, size)
    finish_scout(scout)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def read_cell(reader: pointer[CellReader], cell: Scored) -> Py_ssize_t:
    """Returns how many rows it has."""
    first: Py_ssize_t = reader.index.starts[cell.index]
    stop: Py_ssize_t = reader.index.starts[cell.index + 1]
    if first > stop or stop > reader.scan.model.vocabulary.size:
        reader.scan.work.damaged = True
        return 0
    start = first - first % CELL_BLOCK
    if reader.scan.model.pager.credit > 0:
        scout_cell(reader, start, stop)
    while start < stop:
        before, after = max(first - start, 0), max(start + CELL_BLOCK - stop, 0)  # other cells' positions
        members: uint32_t = (ALL_MEMBERS << before) & (ALL_MEMBERS >> after)
        fetch_cell_block(reader.index, start)
        pass_block(reader, CellBlock(start, members, cell.score))
        start += CELL_BLOCK
    return stop - first


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def finish_round(reader: pointer[CellReader]) -> void:
    """Deal with all that still waits."""
    for _ in range(WAITING_BLOCKS):
        pass_block(reader, CellBlock(0, 0, 0))
    for _ in range(WAITING_HITS):
        pass_hit(reader, NO_HIT)
    flush_queues(reader.scan)
