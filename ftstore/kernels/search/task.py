"""What every entry point of this room is given. Those that return an int raise by returning -1."""

import cython
from cython import declare, pointer

from ftstore.kernels.base.interrupts import Watch
from ftstore.kernels.base.scratch import Arena
from ftstore.kernels.table.rows import Work
from ftstore.kernels.vectors.compose import ModelView

# The caller releases the arena.
Search = cython.struct(
    model=pointer[ModelView], work=pointer[Work], watch=pointer[Watch], arena=pointer[Arena]
)
ROUNDING = declare(cython.const[cython.float], 1e-4)  # what a bound allows for float32 sums, as a cosine
