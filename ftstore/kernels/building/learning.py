"""`Learner` binds the tables that `training` makes, and trains them by `learning/windows.py`."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, address, bint, cast, declare, p_double, p_float, pointer, void
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t, uint64_t

from ftstore.kernels.api.binding import FLOAT32, FLOAT64, INT32, INT64, UINT32, data_of, pin
from ftstore.kernels.base.interrupts import Watch
from ftstore.kernels.base.scratch import Arena, release, take
from ftstore.kernels.learning.descent import BLOCK_FLOATS, STEP_INPUTS
from ftstore.kernels.learning.windows import Alias, Network, Seat, Thinning, Walk, learn_piece

GREATEST_CHANCE = declare(cython.const[cython.double], 4294967295.0)


@cython.final
@cython.cclass
class Learner:
    """Trains a model's tables in place. Any number of threads may call `learn` at once."""

    net: Network
    pinned: list
    stopped = declare(bint, visibility="public")  # makes every call raise InterruptedError

    def __init__(self, tables: Any, tokens: Any, noise: Any, window: cython.int, cbow: bint) -> None:
        net, self.pinned = address(self.net), []
        net.cbow, net.window = cbow, window
        net.words, net.stride = tables.outputs.shape
        net.blocks = net.stride // BLOCK_FLOATS
        inputs, members, pinned = tables.inputs, tables.members, self.pinned
        gains = repeat_gains(tables.offsets, members, tables.shares, len(inputs))
        net.inputs = cast(p_float, pin(inputs, FLOAT32, len(inputs) * net.stride, pinned))
        net.outputs = cast(p_float, pin(tables.outputs, FLOAT32, net.words * net.stride, pinned))
        net.offsets = cast(pointer[int64_t], pin(tables.offsets, INT64, net.words + 1, pinned))
        net.members = cast(pointer[int32_t], pin(members, INT32, members.size, pinned))
        net.shares = cast(p_float, pin(tables.shares, FLOAT32, members.size, pinned))
        net.gains = cast(p_float, pin(gains, FLOAT32, net.words, pinned))
        net.noise = cast(pointer[Alias], pin(alias_table(noise), UINT32, 2 * net.words, pinned))
        net.tokens = cast(pointer[Thinning], pin(tokens, UINT32, 2 * len(tokens), pinned))

    def learn(self, pieces: list, rates: list, seed: uint64_t) -> None:
        """Train on each piece of the corpus, an array of token numbers, at its rate."""
        net, walk, arena = address(self.net), declare(Walk), Arena(cython.NULL, cython.NULL, 0)
        walk.random, walk.watch = seed, Watch(0, address(self.stopped))
        try:
            equip_walk(address(walk), net, max(map(len, pieces)), address(arena))
            for piece, walk.rate in zip(pieces, rates, strict=True):
                count: Py_ssize_t = len(piece)
                tokens = cast(pointer[uint32_t], data_of(piece, UINT32, count))
                with cython.nogil:
                    learn_piece(net, address(walk), tokens, count)
        finally:
            release(address(arena))


@cython.cfunc
def equip_walk(
    walk: pointer[Walk], net: pointer[Network], longest: Py_ssize_t, arena: pointer[Arena]
) -> void:
    """Give a walk its memory, for lines of up to `longest` words."""
    seats: Py_ssize_t = 1 << int(min(2 * net.window, longest)).bit_length()
    row_bytes: Py_ssize_t = net.stride * cython.sizeof(cython.float)
    walk.line = cast(pointer[uint32_t], take(arena, longest, cython.sizeof(uint32_t)))
    walk.mean = cast(p_float, take(arena, 2, row_bytes))
    walk.step_spare = cast(p_float, take(arena, STEP_INPUTS, row_bytes))
    walk.ring, walk.ring_mask = cast(pointer[Seat], take(arena, seats, cython.sizeof(Seat))), seats - 1
    pairs = cast(p_float, take(arena, 2 * seats, row_bytes))
    stack = cast(pointer[p_float], take(arena, seats, cython.sizeof(p_float)))
    for seat in range(seats):
        stack[seat] = pairs + 2 * seat * net.stride
    walk.unused = stack + seats


@cython.cfunc
def repeat_gains(offsets: Any, members: Any, shares: Any, rows: Py_ssize_t) -> Any:
    """What share of a word's move each of its rows must make. It is 1 unless the word has a row twice.

    "--------" would otherwise move several times too far at each step, and a long run of them diverges.
    """
    words: Py_ssize_t = len(offsets) - 1
    gains, tally = np.empty(words, FLOAT32), np.zeros(rows, INT32)
    ends = cast(pointer[int64_t], data_of(offsets, INT64, words + 1))
    listed = cast(pointer[int32_t], data_of(members, INT32, ends[words]))
    parts = cast(p_float, data_of(shares, FLOAT32, ends[words]))
    seen = cast(pointer[int32_t], data_of(tally, INT32, rows))
    out = cast(p_float, data_of(gains, FLOAT32, words))
    for word in range(words):
        moved: cython.double = 0
        for i in range(ends[word], ends[word + 1]):
            moved += parts[i] * (2 * seen[listed[i]] + 1)
            seen[listed[i]] += 1
        for i in range(ends[word], ends[word + 1]):
            seen[listed[i]] = 0
        out[word] = 1 / moved
    return gains


def alias_table(weights: Any) -> Any:
    """Walker's table for drawing by `weights` in constant time: uint32 (n, 2), with an `Alias` a row."""
    size: Py_ssize_t = len(weights)
    scaled, table = weights * (size / weights.cumsum()[size - 1]), np.zeros((size, 2), UINT32)
    table[:, 1] = np.arange(size)
    order = np.argsort(-scaled, kind="stable").astype(INT64)
    shares = cast(p_double, data_of(scaled, FLOAT64, size))
    ranked = cast(pointer[int64_t], data_of(order, INT64, size))
    out = cast(pointer[Alias], data_of(table, UINT32, 2 * size))
    heavy: Py_ssize_t = 0
    light: Py_ssize_t = size - 1
    while heavy < light:
        # The heaviest row tops up the lightest, until it is short itself and the next takes over.
        if shares[ranked[heavy]] < 1:
            lacking, heavy = ranked[heavy], heavy + 1
        else:
            lacking, light = ranked[light], light - 1
        out[lacking].chance = cast(uint32_t, min(max(shares[lacking], 0.0), 1.0) * GREATEST_CHANCE)
        out[lacking].other = ranked[heavy]
        shares[ranked[heavy]] -= 1 - shares[lacking]
    return table
