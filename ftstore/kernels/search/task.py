"""What every entry point of this room is given."""

import cython
from cython import Py_ssize_t, cast, declare, p_float, pointer, sizeof

from ftstore.kernels.base.interrupts import Watch
from ftstore.kernels.base.scratch import Arena, take
from ftstore.kernels.table.rows import Work
from ftstore.kernels.vectors.compose import ModelView

# The caller releases the arena.
Search = cython.struct(
    model=pointer[ModelView], work=pointer[Work], watch=pointer[Watch], arena=pointer[Arena]
)
BLOCK = declare(cython.const[cython.int], 256)  # the most rows that are filtered together
ROUNDING = declare(cython.const[cython.float], 1e-4)  # what a bound allows for float32 sums, as a cosine


@cython.cfunc
@cython.nogil
@cython.exceptval(check=True)
def take_floats(arena: pointer[Arena], count: Py_ssize_t) -> p_float:
    return cast(p_float, take(arena, count, sizeof(cython.float)))
