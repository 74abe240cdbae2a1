"""What stands for avx512.py at the other levels. Nothing calls it, since WIDE is false."""

import cython
from cython import Py_ssize_t, declare, p_uchar, pointer, void
from cython.cimports.libc.stdint import int32_t

from ftstore.kernels.base.wide.shapes import BytePass, Planes

WIDE = declare(cython.const[cython.int], 0)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def decode_pairs(planes: pointer[Planes], codes: p_uchar, count: Py_ssize_t, out: p_uchar) -> void:
    pass


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def sum_looked_up(
    passes: pointer[BytePass],
    count: Py_ssize_t,
    base: p_uchar,
    stride: Py_ssize_t,
    rows: pointer[int32_t],
    out: pointer[int32_t],
) -> void:
    pass
