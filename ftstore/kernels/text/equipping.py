"""The scratch space that every call on a model has."""

import cython
from cython import Py_ssize_t, cast, p_double, p_float, p_uchar, pointer

from ftstore.kernels.base.arith import clear
from ftstore.kernels.base.scratch import Arena, take
from ftstore.kernels.table.rows import Work
from ftstore.kernels.text.reading import Reading
from ftstore.kernels.text.token_mean import start_segmenter
from ftstore.kernels.vectors.compose import ModelView


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def equip_call(
    model: pointer[ModelView], reading: pointer[Reading], work: pointer[Work], arena: pointer[Arena]
) -> cython.int:
    # The output rows' coefficients wait after those of all the other tables.
    coefficients: Py_ssize_t = model.classifier.output.pending + model.classifier.output.rank
    widest: Py_ssize_t = max(model.dim, coefficients)
    work.vector = cast(p_float, take(arena, widest, cython.sizeof(cython.float)))
    work.gathered = cast(p_uchar, take(arena, widest, cython.sizeof(cython.float)))
    work.coefficients = cast(p_float, take(arena, coefficients, cython.sizeof(cython.float)))
    clear(work.coefficients, coefficients)
    reading.summed = cast(p_float, take(arena, widest, cython.sizeof(cython.float)))
    reading.totals = cast(p_double, take(arena, 2 * model.dim, cython.sizeof(cython.double)))
    if model.subwords.kind:
        start_segmenter(model, reading, work)
    return 0
