"""What the byte filter and the decoder of pairs are given."""

import cython
from cython import Py_ssize_t, uchar
from cython.cimports.libc.stdint import int8_t

# Two dimensions of up to 64 subspaces: their values in each of the 256 centroids plus 128, and the query's.
BytePass = cython.struct(values=uchar[512], query=int8_t[128], start=Py_ssize_t, size=Py_ssize_t)
# A codebook of 256 pairs of floats whose low halves are zero: each of a pair's four other bytes, for every
# centroid in turn. `order` deals 64 codes out so that the instructions that mix bytes leave them in sequence.
Planes = cython.struct(values=uchar[1024], order=uchar[64])
