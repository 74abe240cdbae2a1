"""A row's margin from its cells and its length, in one step. bounds.py says what a margin is."""

import cython
from cython import Py_ssize_t, address, bint, declare, p_float, p_uchar, pointer, void
from cython.cimports.libc.stdint import int32_t

from ftstore.kernels.base.arith import load_uint16
from ftstore.kernels.search.bounds import (
    RowLengths,
    last_part_of,
    least_row_length,
    most_last_part_length,
    row_lengths_of,
)
from ftstore.kernels.search.preparing import Prepared, whole_power
from ftstore.kernels.table.rows import PartView, TierView

# One stage of a tier's cells, with the query's product with each.
Stage = cython.struct(codes=p_uchar, mask=Py_ssize_t, table=p_float)
Stages = cython.struct(
    at=Stage[3],
    count=cython.int,  # of the tier's first parts, for which they stand
    zero=cython.float,  # the table of a stage that the tier lacks
)
MOST_STAGES = declare(cython.const[cython.int], 3)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def lies_before(part: pointer[PartView], last: pointer[PartView]) -> bint:
    """Whether both are in one record, so that a code of one byte may be read as two."""
    return part.stride == last.stride and 0 < last.codes - part.codes < last.stride


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def prepare_stages(tier: pointer[TierView], parts: pointer[Prepared], stages: pointer[Stages]) -> void:
    last = last_part_of(tier)
    stages.count, stages.zero = 0, 0
    while stages.count < tier.summed and lies_before(tier.parts + stages.count, last):
        stages.count += 1
    for p in range(MOST_STAGES):
        if p < stages.count:
            part = tier.parts + p
            code_mask = 0xFF if part.code_bytes == 1 else 0xFFFF
            stages.at[p] = Stage(part.codes, (whole_power(part.centroids) - 1) & code_mask, parts[p].table)
        else:
            stages.at[p] = Stage(last.codes, 0, address(stages.zero))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def cell_product(stage: Stage, offset: Py_ssize_t) -> cython.float:
    return stage.table[load_uint16(stage.codes + offset) & stage.mask]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def staged_margin(
    first: Stage,
    second: Stage,
    third: Stage,
    has_third: bint,
    lengths: RowLengths,
    needed: cython.float,
    row: Py_ssize_t,
    stride: Py_ssize_t,
) -> cython.float:
    at = row * stride
    cells: cython.float = cell_product(first, at) + cell_product(second, at)
    if has_third:
        cells += cell_product(third, at)
    return cells - needed * least_row_length(lengths, row)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def write_staged(
    tier: pointer[TierView],
    stages: pointer[Stages],
    has_third: bint,
    needed: cython.float,
    rows: pointer[int32_t],
    margins: p_float,
    part_lengths: p_float,
    size: Py_ssize_t,
) -> void:
    first, second, third = stages.at[0], stages.at[1], stages.at[2]
    lengths, stride = row_lengths_of(tier), last_part_of(tier).stride
    for i in range(size):
        row: Py_ssize_t = rows[i]
        margins[i] = staged_margin(first, second, third, has_third, lengths, needed, row, stride)
        part_lengths[i] = most_last_part_length(lengths, row)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def start_margins(
    tier: pointer[TierView],
    stages: pointer[Stages],
    needed: cython.float,
    rows: pointer[int32_t],
    margins: p_float,
    part_lengths: p_float,
    size: Py_ssize_t,
) -> void:
    """Write each row's staged margin, and the most that its last part's length can be."""
    if stages.count == MOST_STAGES:
        write_staged(tier, stages, True, needed, rows, margins, part_lengths, size)
    else:
        write_staged(tier, stages, False, needed, rows, margins, part_lengths, size)
