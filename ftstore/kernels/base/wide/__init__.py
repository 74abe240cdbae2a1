"""A filter and a decoder that only pay with AVX-512's byte instructions.

setup.py compiles `avx512.py` into that level and `absent.py` into the others. The filter only rules
rows out, and the decoder only copies, so every level gives the same answers.
"""

from ftstore.kernels.base.wide.absent import WIDE, decode_pairs, sum_looked_up
