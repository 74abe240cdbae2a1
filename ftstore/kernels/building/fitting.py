"""The builder's calls on arrays of rows."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, cast, declare, p_double, p_float, p_uchar, pointer
from cython.cimports.libc.stdint import int8_t, int32_t, int64_t, uint16_t

from ftstore.kernels.api.binding import FLOAT32, FLOAT64, INT32, INT64, UINT8, data_of
from ftstore.kernels.learning.quantizing import (
    CODEBOOK_SIZE,
    Offers,
    Stakes,
    write_choices,
    write_int8_codes,
    write_nearest_codes,
)
from ftstore.kernels.learning.sparse import (
    Sparse,
    add_normal_product,
    add_transposed_product,
    add_weighted_product,
    write_sparse_product,
)


def quantize_int8(rows: Any) -> tuple:
    """int8 codes (n, dim), and 16-bit scales (n, 1) under which each row's largest value nears 127."""
    count: Py_ssize_t = rows.shape[0]
    dim: Py_ssize_t = rows.shape[1]
    codes, scales = np.empty((count, dim), np.int8), np.empty((count, 1), np.uint16)
    values = cast(p_float, data_of(rows, FLOAT32, count * dim))
    out = cast(pointer[int8_t], data_of(codes, codes.dtype, count * dim))
    steps = cast(pointer[uint16_t], data_of(scales, scales.dtype, count))
    with cython.nogil:
        write_int8_codes(values, count, dim, out, steps)
    return codes, scales


def nearest_codes(points: Any, centroids: Any, weights: Any) -> Any:
    """For points (n, subspaces * width), the nearest of 256 centroids (256, width) in each subspace.

    Column d of a point counts `weights[d]` times in its squared distance. Returns uint8 (n, subspaces).
    """
    count: Py_ssize_t = points.shape[0]
    width: Py_ssize_t = centroids.shape[1]
    subspaces: Py_ssize_t = points.shape[1] // width
    codes, transposed = np.empty((count, subspaces), UINT8), np.ascontiguousarray(centroids.T)
    values = cast(p_float, data_of(points, FLOAT32, count * subspaces * width))
    columns = cast(p_float, data_of(transposed, FLOAT32, CODEBOOK_SIZE * width))
    shares = cast(p_float, data_of(weights, FLOAT32, subspaces * width))
    out = cast(p_uchar, data_of(codes, UINT8, count * subspaces))
    with cython.nogil:
        write_nearest_codes(values, count, subspaces, width, shares, columns, out)
    return codes


def choose_codecs(
    weight: Any, drop: Any, overhead: Any, thresholds: Any, errors: Any, sizes: Any, price: cython.double
) -> Any:
    """For each row, how many `thresholds` its weight is below, as int8; or -1 if dropping it costs less."""
    stakes, offers = declare(Stakes), declare(Offers)
    stakes.count = weight.size
    stakes.weights = cast(p_double, data_of(weight, FLOAT64, stakes.count))
    stakes.drops = cast(p_double, data_of(drop, FLOAT64, stakes.count))
    stakes.overheads = cast(p_double, data_of(overhead, FLOAT64, stakes.count))
    offers.count, offers.price = errors.size, price
    offers.thresholds = cast(p_double, data_of(thresholds, FLOAT64, offers.count - 1))
    offers.errors = cast(p_double, data_of(errors, FLOAT64, offers.count))
    offers.sizes = cast(p_double, data_of(sizes, FLOAT64, offers.count))
    choices = np.empty(stakes.count, np.int8)
    write_choices(stakes, offers, cast(pointer[int8_t], data_of(choices, choices.dtype, stakes.count)))
    return choices


@cython.cfunc
def sparse_of(offsets: Any, members: Any, rows: Py_ssize_t) -> Sparse:
    starts = cast(pointer[int64_t], data_of(offsets, INT64, rows + 1))
    return Sparse(rows, starts, cast(pointer[int32_t], data_of(members, INT32, members.size)))


def sum_rows(offsets: Any, members: Any, values: Any) -> Any:
    """A @ values, where row q of the sparse A has a 1 for each of `members[offsets[q]:offsets[q + 1]]`."""
    matrix = sparse_of(offsets, members, offsets.size - 1)
    width: Py_ssize_t = values.shape[1]
    sums = np.empty((matrix.rows, width), FLOAT32)
    source = cast(p_float, data_of(values, FLOAT32, values.size))
    out = cast(p_float, data_of(sums, FLOAT32, matrix.rows * width))
    with cython.nogil:
        write_sparse_product(matrix, source, width, out)
    return sums


def weigh_rows(offsets: Any, members: Any, weights: Any, values: Any) -> Any:
    """As `sum_rows`, but each member counts by its own float32 weight."""
    matrix = sparse_of(offsets, members, offsets.size - 1)
    width: Py_ssize_t = values.shape[1]
    sums = np.zeros((matrix.rows, width), FLOAT32)
    entries = cast(p_float, data_of(weights, FLOAT32, members.size))
    source = cast(p_float, data_of(values, FLOAT32, values.size))
    out = cast(p_float, data_of(sums, FLOAT32, matrix.rows * width))
    with cython.nogil:
        add_weighted_product(matrix, entries, source, width, out)
    return sums


def normal_product(offsets: Any, members: Any, weights: Any, values: Any, out: Any, summed: bint) -> None:
    """out += A.T @ (weights * (A @ values)), with A as in `sum_rows`. If `summed`, `values` is A @ values."""
    matrix = sparse_of(offsets, members, weights.size)
    width: Py_ssize_t = values.shape[1]
    shares = cast(p_float, data_of(weights, FLOAT32, matrix.rows))
    target = cast(p_float, data_of(out, FLOAT32, len(out) * width))
    if summed:
        sums = cast(p_float, data_of(values, FLOAT32, matrix.rows * width))
        with cython.nogil:
            add_transposed_product(matrix, shares, sums, width, target)
    else:
        source, row = cast(p_float, data_of(values, FLOAT32, out.size)), np.empty(width, FLOAT32)
        spare = cast(p_float, data_of(row, FLOAT32, width))
        with cython.nogil:
            add_normal_product(matrix, shares, source, width, target, spare)
