"""A prepared query's product with up to BLOCK rows, straight from their codes."""

import cython
from cython import Py_ssize_t, address, cast, declare, p_float, p_uchar, pointer, sizeof, void
from cython.cimports.libc.stdint import int32_t

from ftstore.kernels.base.arith import load_uint16, load_value, write_four_dots
from ftstore.kernels.base.shortcuts import BY_BYTE_FILTER
from ftstore.kernels.base.wide import WIDE
from ftstore.kernels.search.byte_filter import add_byte_filtered
from ftstore.kernels.search.lookup_tables import add_in_order
from ftstore.kernels.search.preparing import (
    USE_BASIS,
    USE_BYTE_FILTER,
    USE_CELL_TABLE,
    USE_DECODING,
    USE_ROUNDED_QUERY,
    USE_TABLES,
    Prepared,
    padded_width,
)
from ftstore.kernels.search.rounding import dot_int8
from ftstore.kernels.search.task import BLOCK
from ftstore.kernels.table.rows import PartView, Work, fetch_bytes, gather

FEW_ROWS = declare(cython.const[cython.int], 32)  # so few are a filter's survivors, and lie in no order


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_decoded(
    part: pointer[PartView],
    queries: pointer[Prepared],
    count: Py_ssize_t,
    rows: pointer[int32_t],
    sums: p_float,
    size: Py_ssize_t,
    work: pointer[Work],
) -> void:
    """Decode each row once for `count` queries, whose sums lie BLOCK apart."""
    width, decoded, products = padded_width(part), queries.decoded, declare(cython.float[4])
    done: Py_ssize_t = 0
    while done < size:
        some = min(4, size - done)
        for r in range(some):
            codes = part.codes + rows[done + r] * part.stride
            if size > FEW_ROWS:
                fetch_bytes(codes + size * part.stride, part.stride)
            gather(part, codes, cast(p_uchar, decoded + r * width), work)
        for q in range(count):
            write_four_dots(
                queries[q].query, 0, cast(p_uchar, decoded), width * sizeof(cython.float), width, products
            )
            for r in range(some):
                sums[BLOCK * q + done + r] += products[r]
        done += some


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_cell_products(
    part: pointer[PartView], table: p_float, rows: pointer[int32_t], sums: p_float, size: Py_ssize_t
) -> void:
    base, stride, last = part.codes, part.stride, part.centroids - 1  # a damaged code may lie past the last
    if part.code_bytes == 1:
        for i in range(size):
            sums[i] += table[min(base[rows[i] * stride], last)]
    else:
        for i in range(size):
            sums[i] += table[min(load_uint16(base + rows[i] * stride), last)]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_products(
    part: pointer[PartView],
    prepared: pointer[Prepared],
    rows: pointer[int32_t],
    sums: p_float,
    size: Py_ssize_t,
    work: pointer[Work],
) -> void:
    """Add a part's product to each row's sum, by any method but ranked tables. `rows` has room for BLOCK."""
    base, stride, method = part.codes, part.stride, prepared.method
    if method == USE_BASIS:
        table = prepared.table
        for i in range(size):
            for d in range(part.width):
                sums[i] += table[d] * load_value(base + rows[i] * stride, d, part.element)
    elif method == USE_ROUNDED_QUERY:
        rounded = prepared.rounded
        for i in range(size):
            sums[i] += rounded.step * dot_int8(rounded.values, base + rows[i] * stride, part.width)
    elif method == USE_CELL_TABLE:
        add_cell_products(part, prepared.table, rows, sums, size)
    elif method == USE_DECODING:
        add_decoded(part, prepared, 1, rows, sums, size, work)
    elif WIDE and method == USE_BYTE_FILTER:  # so that no other level compiles it
        add_byte_filtered(part, address(prepared.byte_filter), rows, sums, size)
        work.shortcuts |= BY_BYTE_FILTER
    elif method == USE_TABLES:
        add_in_order(part, address(prepared.tables), rows, sums, size)
