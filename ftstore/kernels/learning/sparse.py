"""Products with a sparse matrix of ones, such as the one that says which n-grams each word has."""

import cython
from cython import Py_ssize_t, p_float, pointer, void
from cython.cimports.libc.stdint import int32_t, int64_t

from ftstore.kernels.base.arith import add_floats, clear

# Row q has a 1 in each of the columns `members[offsets[q]:offsets[q + 1]]`.
Sparse = cython.struct(rows=Py_ssize_t, offsets=pointer[int64_t], members=pointer[int32_t])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def sum_members(matrix: Sparse, q: Py_ssize_t, values: p_float, width: Py_ssize_t, total: p_float) -> void:
    clear(total, width)
    for at in range(matrix.offsets[q], matrix.offsets[q + 1]):
        add_floats(total, values + matrix.members[at] * width, 1, width)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_to_members(
    matrix: Sparse, q: Py_ssize_t, row: p_float, weight: cython.float, width: Py_ssize_t, out: p_float
) -> void:
    for at in range(matrix.offsets[q], matrix.offsets[q + 1]):
        add_floats(out + matrix.members[at] * width, row, weight, width)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def write_sparse_product(matrix: Sparse, values: p_float, width: Py_ssize_t, out: p_float) -> void:
    """out = matrix @ values"""
    for q in range(matrix.rows):
        sum_members(matrix, q, values, width, out + q * width)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_weighted_product(
    matrix: Sparse, entries: p_float, values: p_float, width: Py_ssize_t, out: p_float
) -> void:
    """out += matrix @ values, with `entries` in place of the matrix's ones."""
    for q in range(matrix.rows):
        for at in range(matrix.offsets[q], matrix.offsets[q + 1]):
            add_floats(out + q * width, values + matrix.members[at] * width, entries[at], width)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_transposed_product(
    matrix: Sparse, weights: p_float, sums: p_float, width: Py_ssize_t, out: p_float
) -> void:
    """out += matrix.T @ (weights * sums)"""
    for q in range(matrix.rows):
        add_to_members(matrix, q, sums + q * width, weights[q], width, out)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_normal_product(
    matrix: Sparse, weights: p_float, values: p_float, width: Py_ssize_t, out: p_float, spare: p_float
) -> void:
    """out += matrix.T @ (weights * (matrix @ values)). `spare` has room for a row."""
    for q in range(matrix.rows):
        sum_members(matrix, q, values, width, spare)
        add_to_members(matrix, q, spare, weights[q], width, out)
