"""What the byte filters are given."""

import cython
from cython import Py_ssize_t, declare, uchar
from cython.cimports.libc.stdint import int8_t

# Two dimensions of up to 64 subspaces: their values in each of the 256 centroids plus 128, and the query's.
BytePass = cython.struct(values=uchar[512], query=int8_t[128], start=Py_ssize_t, size=Py_ssize_t)
TILE_ROWS = declare(cython.const[cython.int], 64)
TILE_QUERIES = declare(cython.const[cython.int], 6)
