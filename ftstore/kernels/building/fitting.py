"""The builder's hot loops. Their inputs are made by the builder, never read from a file."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int8_t, int32_t, int64_t, uint16_t, uint32_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.api.binding import FLOAT32, FLOAT64, INT32, INT64, UINT8, data_of
from ftstore.kernels.base.arith import add_floats, clear, float_from_bits


def quantize_int8(rows: Any) -> tuple:
    """int8 codes (n, dim), and 16-bit scales (n, 1) under which each row's largest value nears 127."""
    size: cython.Py_ssize_t = rows.shape[0]
    dim: cython.Py_ssize_t = rows.shape[1]
    codes, scales = np.empty((size, dim), np.int8), np.empty((size, 1), np.uint16)
    values = cython.cast(cython.p_float, data_of(rows, FLOAT32, size * dim))
    magnitudes = cython.cast(cython.pointer[int32_t], values)
    out = cython.cast(cython.pointer[int8_t], data_of(codes, codes.dtype, size * dim))
    steps = cython.cast(cython.pointer[uint16_t], data_of(scales, scales.dtype, size))
    with cython.nogil:
        for i in range(size):
            # Magnitudes order as their bits do, and an integer maximum vectorises.
            bits: int32_t = 0
            for d in range(i * dim, i * dim + dim):
                bits = max(bits, magnitudes[d] & 0x7FFFFFFF)
            step: cython.float = float_from_bits(bits) / 127
            memcpy(cython.address(bits), cython.address(step), 4)
            steps[i] = min((bits + 0x7FFF) >> 15, 0xF802)  # 127 times any larger step is infinite
            step = float_from_bits(cython.cast(uint32_t, steps[i]) << 15) if steps[i] else 1
            # Adding and taking off 1.5 * 2**23 rounds to the nearest integer.
            shift: cython.float = 12582912
            for d in range(i * dim, i * dim + dim):
                out[d] = cython.cast(int8_t, cython.cast(int32_t, (values[d] / step + shift) - shift))
    return codes, scales


def nearest_codes(points: Any, centroids: Any, weights: Any) -> Any:
    """For points (n, subspaces * width), the nearest of 256 centroids (256, width) in each subspace.

    Column d of a point counts `weights[d]` times in its squared distance. Returns uint8 (n, subspaces).
    """
    size: cython.Py_ssize_t = points.shape[0]
    width: cython.Py_ssize_t = centroids.shape[1]
    subspaces: cython.Py_ssize_t = points.shape[1] // width
    codes, transposed = np.empty((size, subspaces), UINT8), np.ascontiguousarray(centroids.T)
    values = cython.cast(cython.p_float, data_of(points, FLOAT32, size * subspaces * width))
    columns = cython.cast(cython.p_float, data_of(transposed, FLOAT32, 256 * width))
    shares = cython.cast(cython.p_float, data_of(weights, FLOAT32, subspaces * width))
    out = cython.cast(cython.p_uchar, data_of(codes, UINT8, size * subspaces))
    distances = cython.declare(cython.float[256])
    zero: cython.float = 0
    with cython.nogil:
        for i in range(size):
            for j in range(subspaces):
                for d in range(width):
                    value, share = values[(i * subspaces + j) * width + d], shares[j * width + d]
                    column = columns + 256 * d
                    for c in range(256):
                        gap = column[c] - value
                        distances[c] = share * (gap * gap) + (distances[c] if d else zero)
                # The code rides in the distance's last 8 bits, so one integer minimum finds both.
                best: int32_t = 0x7FFFFFFF
                bits: int32_t = 0
                code: int32_t
                for code in range(256):
                    memcpy(cython.address(bits), cython.address(distances[code]), 4)
                    bits = bits & 0x7FFFFF00 | code
                    best = min(best, bits)
                out[i * subspaces + j] = best & 255
    return codes


def choose_codecs(
    weight: Any, drop: Any, overhead: Any, thresholds: Any, errors: Any, sizes: Any, price: cython.double
) -> Any:
    """For each row, how many `thresholds` its weight is below, as int8; or -1 if dropping it costs less."""
    size: cython.Py_ssize_t = weight.size
    offers: cython.Py_ssize_t = errors.size
    choices = np.empty(size, np.int8)
    weights = cython.cast(cython.p_double, data_of(weight, FLOAT64, size))
    drops = cython.cast(cython.p_double, data_of(drop, FLOAT64, size))
    overheads = cython.cast(cython.p_double, data_of(overhead, FLOAT64, size))
    steps = cython.cast(cython.p_double, data_of(thresholds, FLOAT64, offers - 1))
    harms = cython.cast(cython.p_double, data_of(errors, FLOAT64, offers))
    costs = cython.cast(cython.p_double, data_of(sizes, FLOAT64, offers))
    out = cython.cast(cython.pointer[int8_t], data_of(choices, choices.dtype, size))
    for i in range(size):
        out[i] = -1
        if drops[i] > price * costs[offers - 1]:
            place: cython.int = 0
            for step in range(offers - 1):
                place += weights[i] < steps[step]
            if weights[i] * harms[place] + price * (costs[place] + overheads[i]) < drops[i]:
                out[i] = place
    return choices


def sum_rows(offsets: Any, members: Any, values: Any) -> Any:
    """A @ values, where row q of the sparse A has a 1 for each of `members[offsets[q]:offsets[q + 1]]`."""
    size: cython.Py_ssize_t = offsets.size - 1
    width: cython.Py_ssize_t = values.shape[1]
    sums = np.zeros((size, width), FLOAT32)
    ends = cython.cast(cython.pointer[int64_t], data_of(offsets, INT64, size + 1))
    rows = cython.cast(cython.pointer[int32_t], data_of(members, INT32, members.size))
    source = cython.cast(cython.p_float, data_of(values, FLOAT32, values.size))
    out = cython.cast(cython.p_float, data_of(sums, FLOAT32, size * width))
    with cython.nogil:
        for q in range(size):
            for at in range(ends[q], ends[q + 1]):
                add_floats(out + q * width, source + rows[at] * width, 1, width)
    return sums


def normal_product(
    offsets: Any, members: Any, weights: Any, values: Any, out: Any, summed: cython.bint
) -> None:
    """out += A.T @ (weights * (A @ values)), with A as in `sum_rows`. If `summed`, `values` is A @ values."""
    size: cython.Py_ssize_t = weights.size
    width: cython.Py_ssize_t = values.shape[1]
    spare = np.empty(width, FLOAT32)
    ends = cython.cast(cython.pointer[int64_t], data_of(offsets, INT64, size + 1))
    rows = cython.cast(cython.pointer[int32_t], data_of(members, INT32, members.size))
    shares = cython.cast(cython.p_float, data_of(weights, FLOAT32, size))
    source = cython.cast(cython.p_float, data_of(values, FLOAT32, size * width if summed else out.size))
    target = cython.cast(cython.p_float, data_of(out, FLOAT32, len(out) * width))
    total = cython.cast(cython.p_float, data_of(spare, FLOAT32, width))
    with cython.nogil:
        for q in range(size):
            if summed:
                total = source + q * width
            else:
                clear(total, width)
                for at in range(ends[q], ends[q + 1]):
                    add_floats(total, source + rows[at] * width, 1, width)
            for at in range(ends[q], ends[q + 1]):
                add_floats(target + rows[at] * width, total, shares[q], width)
