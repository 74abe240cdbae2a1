"""Lets Ctrl-C, or another thread's failure, stop a long loop that runs without the GIL."""

import cython
from cython import Py_ssize_t, bint, declare, pointer
from cython.cimports.cpython.exc import PyErr_CheckSignals

Watch = cython.struct(
    effort=Py_ssize_t,  # about the bytes that were read since the last look for a signal
    stopped=pointer[bint],  # NULL, or set once another thread's share of the call has failed
)
EFFORT_BETWEEN_LOOKS = declare(cython.const[cython.int], 1 << 18)
TOKEN_EFFORT = declare(cython.const[cython.int], 4)  # what a token costs besides its bytes


@cython.cfunc
@cython.with_gil
@cython.exceptval(-1, check=False)
def look_for_signals(watch: pointer[Watch]) -> cython.int:
    watch.effort = 0
    if watch.stopped != cython.NULL and watch.stopped[0]:
        raise InterruptedError
    return PyErr_CheckSignals()


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def spend(watch: pointer[Watch], effort: Py_ssize_t) -> cython.int:
    """Lets Ctrl-C through. An ordinary chunk of a batch never gets as far as taking the GIL."""
    watch.effort += effort
    return look_for_signals(watch) if watch.effort > EFFORT_BETWEEN_LOOKS else 0
