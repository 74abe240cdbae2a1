"""The one way to get scratch memory: ask an arena for each array, and release the arena once."""

import cython
from cython import Py_ssize_t, cast, declare, p_uchar, p_void, pointer, void
from cython.cimports.libc.stdlib import calloc, free, malloc

from ftstore.kernels.base.arith import line_aligned

# All zeros is an empty arena. Each block starts with the address of the block before it.
Arena = cython.struct(last_block=p_void, next_free=p_uchar, room=Py_ssize_t)
CACHE_LINE = declare(cython.const[cython.int], 64)
SMALLEST_BLOCK = declare(cython.const[cython.int], 16384)  # so that a short call allocates once


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def try_take(arena: pointer[Arena], count: Py_ssize_t, item_bytes: Py_ssize_t) -> p_void:
    """Uninitialised room for `count` items, in whole cache lines of its own. NULL if memory has run out."""
    size = (count * item_bytes // CACHE_LINE + 1) * CACHE_LINE
    if size > arena.room:
        room = max(size, SMALLEST_BLOCK)
        block = cast(pointer[p_void], malloc(cython.sizeof(p_void) + CACHE_LINE + room))
        if block == cython.NULL:
            return cython.NULL
        block[0] = arena.last_block
        arena.last_block, arena.next_free, arena.room = block, line_aligned(block + 1), room
    taken = arena.next_free
    arena.next_free += size
    arena.room -= size
    return taken


@cython.cfunc
@cython.nogil
@cython.exceptval(check=True)
def take(arena: pointer[Arena], count: Py_ssize_t, item_bytes: Py_ssize_t) -> p_void:
    """As `try_take`, but raises MemoryError."""
    taken = try_take(arena, count, item_bytes)
    if taken == cython.NULL:
        with cython.gil:
            raise MemoryError
    return taken


@cython.cfunc
@cython.nogil
@cython.exceptval(check=True)
def take_zeros(arena: pointer[Arena], count: Py_ssize_t, item_bytes: Py_ssize_t) -> p_void:
    """As `take`, but all zeros. As a block of its own, a large one takes no pages until it is written."""
    block = cast(pointer[p_void], calloc(cython.sizeof(p_void) + CACHE_LINE + count * item_bytes, 1))
    if block == cython.NULL:
        with cython.gil:
            raise MemoryError
    block[0] = arena.last_block
    arena.last_block = block
    return line_aligned(block + 1)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def release(arena: pointer[Arena]) -> void:
    while arena.last_block != cython.NULL:
        block = cast(pointer[p_void], arena.last_block)
        arena.last_block = block[0]
        free(block)
    arena.room = 0
