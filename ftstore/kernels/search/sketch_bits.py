"""Counts the bits in which a query differs from a register of sketches. Both search indexes do that."""

import cython
from cython import Py_ssize_t, declare, pointer, sizeof
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.libc.string import memset

from ftstore.kernels.base.lanes import (
    Ints,
    common_bits,
    differing_bits,
    load_ints,
    plus_ints,
    same_ints,
    tally_bits,
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def tally_one(sketch: pointer[uint32_t], signs: uint32_t, chosen: uint32_t) -> Ints:
    return tally_bits(common_bits(differing_bits(load_ints(sketch), same_ints(signs)), same_ints(chosen)))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def tally_differing(
    sketches: pointer[uint32_t], step: Py_ssize_t, signs: pointer[uint32_t], chosen: pointer[uint32_t]
) -> Ints:
    """For each lane's 128 bits, which lie `step` apart in 32s, the `chosen` ones that differ from `signs`.

    It is written out, since a loop here would be vectorised in place of the one over the lanes.
    """
    first = plus_ints(
        tally_one(sketches, signs[0], chosen[0]), tally_one(sketches + step, signs[1], chosen[1])
    )
    sketches += 2 * step
    second = plus_ints(
        tally_one(sketches, signs[2], chosen[2]), tally_one(sketches + step, signs[3], chosen[3])
    )
    return plus_ints(first, second)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def tally_all(sketches: pointer[uint32_t], step: Py_ssize_t, signs: pointer[uint32_t]) -> Ints:
    every = declare(uint32_t[4])
    memset(every, 0xFF, sizeof(every))
    return tally_differing(sketches, step, signs, every)
