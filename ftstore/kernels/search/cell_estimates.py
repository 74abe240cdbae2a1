"""Estimates a query's product with the rows in an index of cells, from their sketches."""

import cython
from cython import Py_ssize_t, address, cast, declare, p_float, p_uchar, pointer, void
from cython.cimports.ftstore.kernels.base.hints import prefetch
from cython.cimports.libc.math import fabsf, sqrtf
from cython.cimports.libc.stdint import int8_t, int32_t, uint32_t

from ftstore.kernels.base.heap import Scored
from ftstore.kernels.base.lanes import (
    LANES,
    load_bytes,
    load_ints,
    plus,
    same_floats,
    store_floats,
    times,
    to_floats,
)
from ftstore.kernels.base.scratch import Arena
from ftstore.kernels.search.rounding import RoundedQuery, dot_int8
from ftstore.kernels.search.sketch_bits import sketch_tables, weigh_differences
from ftstore.kernels.vectors.compose import CellsView

# The rows of the index's arrays of floats. See `cell_index` in format.md.
CellSize = cython.struct(step=cython.float, usual_length=cython.float)
CellSteps = cython.struct(of_axes=cython.float, of_factors=cython.float)
Allowance = cython.struct(recall=cython.float, for_cells=cython.float, for_rows=cython.float)
# CELL_BLOCK positions, with a bit for each that is in the cell, and the cell's product with the query.
CellBlock = cython.struct(start=uint32_t, members=uint32_t, score=cython.float)
# A query against the sketches' axes. Each side weighs 1, 3, 5 or 7 units.
Probe = cython.struct(
    tables=p_uchar,  # see sketch_bits.py
    total=cython.int,  # of the weights
    unit=cython.float,  # times the step of the rows' factors
)
CELL_BLOCK = declare(cython.const[cython.int], 16)  # the positions whose sketches are interleaved


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def cell_size_of(index: pointer[CellsView], cell: Py_ssize_t) -> CellSize:
    return cast(pointer[CellSize], index.sizes)[cell]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def cell_steps_of(index: pointer[CellsView]) -> CellSteps:
    return cast(pointer[CellSteps], index.steps)[0]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def allowance_for(index: pointer[CellsView], recall: cython.float) -> Allowance:
    """The first that reaches `recall`, or else the last."""
    allowances = cast(pointer[Allowance], index.allowances)
    row: Py_ssize_t = 0
    while allowances[row].recall < recall and row < index.recalls - 1:
        row += 1
    return allowances[row]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def score_cells(
    index: pointer[CellsView], query: RoundedQuery, dim: Py_ssize_t, cells: pointer[Scored]
) -> void:
    for c in range(index.count):
        product = dot_int8(query.values, index.centroids + c * dim, dim)
        cells[c] = Scored(query.step * cell_size_of(index, c).step * product, cast(int32_t, c))


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def aim_probe(
    index: pointer[CellsView],
    query: RoundedQuery,
    dim: Py_ssize_t,
    probe: pointer[Probe],
    arena: pointer[Arena],
) -> cython.int:
    bits, sides, weights = 32 * index.width, declare(int32_t[512]), declare(int8_t[512])
    energy: cython.double = 1
    for bit in range(bits):
        sides[bit] = dot_int8(query.values, index.axes + bit * dim, dim)
        energy += cast(cython.double, sides[bit]) * sides[bit]
    # The step of the best even quantizer of a Gaussian with eight levels.
    level: cython.float = 0.586 * sqrtf(energy / bits)
    steps = cell_steps_of(index)
    probe.total, probe.unit = 0, level / 2 * query.step * steps.of_axes * steps.of_factors
    for bit in range(bits):
        weight: cython.int = 1 + 2 * min(3, cast(cython.int, fabsf(cast(cython.float, sides[bit])) / level))
        weights[bit] = weight if sides[bit] > 0 else -weight
        probe.total += weight
    probe.tables = sketch_tables(weights, bits, arena)
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def fetch_cell_block(index: pointer[CellsView], start: Py_ssize_t) -> void:
    sketches = index.sketches + start * index.width
    for four in range(index.width >> 2):
        for w in range(4):
            prefetch(sketches + CELL_BLOCK * (4 * four + w))
    prefetch(index.factors + start)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def estimate_block(
    index: pointer[CellsView],
    probe: pointer[Probe],
    block: CellBlock,
    allowance: cython.float,
    estimates: p_float,
    ceilings: p_float,
) -> void:
    """A row's ceiling is its estimate, plus its factor times `allowance`."""
    differing = declare(int32_t[16])  # CELL_BLOCK
    sketches = index.sketches + block.start * index.width
    weigh_differences(probe.tables, sketches, CELL_BLOCK, 32 * index.width, differing)
    for k in range(CELL_BLOCK // LANES):
        factors = to_floats(load_bytes(index.factors + block.start + LANES * k))
        against = times(to_floats(load_ints(address(differing[LANES * k]))), same_floats(-2))
        agreeing = plus(same_floats(probe.total), against)
        estimate = plus(same_floats(block.score), times(times(factors, same_floats(probe.unit)), agreeing))
        store_floats(estimates + LANES * k, estimate)
        store_floats(ceilings + LANES * k, plus(estimate, times(factors, same_floats(allowance))))
