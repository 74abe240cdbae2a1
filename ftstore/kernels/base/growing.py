"""A buffer that grows with a text. An arena would not do, since it cannot take outgrown memory back."""

import cython
from cython import Py_ssize_t, cast, declare, p_uchar, pointer
from cython.cimports.libc.stdlib import realloc

# All zeros is an empty one. Its owner frees `data`.
Growing = cython.struct(data=p_uchar, size=Py_ssize_t, room=Py_ssize_t)
LEAST_GROWTH = declare(cython.const[cython.int], 512)
READABLE_PAST_END = declare(cython.const[cython.int], 32)  # bytes, so that a word's key can be read whole


@cython.cfunc
@cython.with_gil
@cython.exceptval(-1, check=False)
def regrow(buffer: pointer[Growing], room: Py_ssize_t) -> cython.int:
    room += room // 2 + LEAST_GROWTH
    grown = realloc(buffer.data, room + READABLE_PAST_END)
    if grown == cython.NULL:
        raise MemoryError
    buffer.data, buffer.room = cast(p_uchar, grown), room
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def make_room(buffer: pointer[Growing], room: Py_ssize_t) -> cython.int:
    return regrow(buffer, room) if room >= buffer.room else 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def make_room_for(buffer: pointer[Growing], count: Py_ssize_t, item_bytes: Py_ssize_t) -> cython.int:
    return make_room(buffer, count * item_bytes)
