"""A prepared query's product with up to BLOCK rows, straight from their codes."""

import cython
from cython import Py_ssize_t, address, cast, declare, p_float, p_uchar, pointer, sizeof, void
from cython.cimports.libc.stdint import int32_t

from ftstore.kernels.base.arith import load_uint16, load_value, write_four_dots
from ftstore.kernels.base.lanes import (
    LANES,
    PAIR_CODES,
    Floats,
    PairValues,
    SixtyFour,
    fold_sixteen,
    load_floats,
    load_pairs,
    plus,
    same_floats,
    times,
)
from ftstore.kernels.base.lanes.pair_book import PairBook
from ftstore.kernels.search.lookup_tables import add_in_order
from ftstore.kernels.search.preparing import (
    USE_BASIS,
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
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_some_pairs(
    sums: pointer[Floats],
    book: pointer[PairBook],
    codes: p_uchar,
    at: Py_ssize_t,
    some: Py_ssize_t,
    queries: pointer[p_float],
    count: Py_ssize_t,
) -> void:
    """For `some` of a row's codes, from `at` on. Each query has sixteen running sums, as in `dot`."""
    values = declare(PairValues)
    each: Py_ssize_t = 16 // LANES
    load_pairs(address(values), book, codes + at, some)
    for k in range(2 * PAIR_CODES // LANES):
        if PAIR_CODES == 8 or LANES * k < 2 * some:
            for q in range(count):
                product = times(load_floats(queries[q] + 2 * at + LANES * k), values.at[k])
                sums[q * each + k % each] = plus(sums[q * each + k % each], product)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_pair_products(
    part: pointer[PartView],
    prepared: pointer[Prepared],
    count: Py_ssize_t,
    rows: pointer[int32_t],
    out: p_float,
    size: Py_ssize_t,
) -> void:
    """The values never leave the registers. Loads are what runs out, so rows share those of the queries."""
    sums, four = declare(SixtyFour), declare(cython.float[4])
    queries, codes = declare(p_float[4]), declare(p_uchar[4])
    book, last = part.pair_book, (part.subspaces - 1) // PAIR_CODES * PAIR_CODES
    together: Py_ssize_t = 4 // count
    each: Py_ssize_t = 16 // LANES
    for q in range(count):
        queries[q] = prepared[q].query
    for group in range((size + together - 1) // together):
        for r in range(together):
            codes[r] = part.codes + rows[min(group * together + r, size - 1)] * part.stride
        if size > FEW_ROWS:
            fetch_bytes(codes[0] + size * part.stride, together * part.stride)
        for k in range(4 * each):
            sums.at[k] = same_floats(0)
        for block in range(last // PAIR_CODES):
            for r in range(together):
                add_some_pairs(
                    address(sums.at[r * count * each]),
                    book,
                    codes[r],
                    block * PAIR_CODES,
                    PAIR_CODES,
                    queries,
                    count,
                )
        for r in range(together):
            add_some_pairs(
                address(sums.at[r * count * each]),
                book,
                codes[r],
                last,
                part.subspaces - last,
                queries,
                count,
            )
        for r in range(together):
            for q in range(count):
                fold_sixteen(four, address(sums.at[(r * count + q) * each]))
                if group * together + r < size:
                    out[BLOCK * q + group * together + r] += (four[0] + four[2]) + (four[1] + four[3])


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_gathered(
    part: pointer[PartView],
    queries: pointer[Prepared],
    count: Py_ssize_t,
    rows: pointer[int32_t],
    sums: p_float,
    size: Py_ssize_t,
    work: pointer[Work],
) -> void:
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
    """Decode each row once for up to four queries, whose sums lie BLOCK apart."""
    if part.pair_book == cython.NULL:
        add_gathered(part, queries, count, rows, sums, size, work)
    # Each call inlines to a loop for its own number of queries.
    elif count == 1:
        add_pair_products(part, queries, 1, rows, sums, size)
    elif count == 2:
        add_pair_products(part, queries, 2, rows, sums, size)
    elif count == 3:
        add_pair_products(part, queries, 3, rows, sums, size)
    else:
        add_pair_products(part, queries, 4, rows, sums, size)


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
    """Add a part's product to each row's sum, by any method but columns and ranked tables."""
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
    elif method == USE_TABLES:
        add_in_order(part, address(prepared.tables), rows, sums, size)
