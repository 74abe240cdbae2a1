"""Skip-gram and CBOW with negative sampling, on tables that all threads change without locks.

fastText adds up a word's twenty or so rows, and changes them, for every pair that the word is in. Here they
are added up once as the word enters the window, and changed once as it leaves. The words of a window share
their noise words (Ji et al., 2016). The arrays are made by `training`, never read from a file.
"""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, address, bint, cast, declare, p_double, p_float, pointer, void
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.api.binding import FLOAT32, FLOAT64, INT32, INT64, UINT32, allocate, data_of, pin
from ftstore.kernels.base.arith import clear, line_aligned, multiply
from ftstore.kernels.base.interrupts import Watch, spend
from ftstore.kernels.building.counting import LINE_END
from ftstore.kernels.building.descent import (
    STEP_INPUTS,
    STEP_TARGETS,
    Step,
    add_padded,
    mix_padded,
    take_step,
)

Network = cython.struct(
    cbow=bint,
    window=Py_ssize_t,
    stride=Py_ssize_t,  # floats in a padded row
    blocks=Py_ssize_t,  # a sixteenth of that
    words=Py_ssize_t,
    inputs=p_float,
    outputs=p_float,
    offsets=pointer[int64_t],  # these three are as in `Tables`
    members=pointer[int32_t],
    shares=p_float,
    gains=p_float,
    noise=pointer[uint32_t],  # (words, 2), from `alias_table`
    tokens=pointer[uint32_t],  # (kinds of token, 2): its word, and 2**32 times the chance to keep it
)
# A seat in the window. The seats of one word share a vector, or each would make the word's whole move.
Seat = cython.struct(vector=p_float, is_last=bint)
# One thread's way through the corpus.
Walk = cython.struct(
    random=uint64_t,
    rate=cython.float,
    watch=Watch,
    ring=pointer[Seat],
    ring_mask=Py_ssize_t,
    # A stack of unused pairs of rows. A pair is a word's vector now, and as it was when it entered.
    unused=pointer[p_float],
    spare=p_float,  # one more such pair, then a step's spare rows
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def next_random(walk: pointer[Walk]) -> uint64_t:
    """32 bits: the high half of Knuth's linear congruential generator."""
    walk.random = walk.random * cast(uint64_t, 6364136223846793005) + 1
    return walk.random >> 32


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def in_ring(walk: pointer[Walk], at: Py_ssize_t) -> p_float:
    return walk.ring[at & walk.ring_mask].vector


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def enter_window(
    net: pointer[Network], walk: pointer[Walk], line: pointer[uint32_t], oldest: Py_ssize_t, at: Py_ssize_t
) -> cython.int:
    word, seat = line[at], walk.ring + (at & walk.ring_mask)
    twin: Py_ssize_t = -1
    for k in range(oldest, at):
        twin = k if line[k] == word else twin
    if twin >= 0:
        seat[0], walk.ring[twin & walk.ring_mask].is_last = Seat(in_ring(walk, twin), True), False
        return 0
    walk.unused -= 1
    vector = walk.unused[0]
    seat[0] = Seat(vector, True)
    first, count = net.offsets[word], net.offsets[word + 1] - net.offsets[word]
    mix_padded(vector, net.inputs, net.members + first, net.shares + first, count, net.blocks)
    memcpy(vector + net.stride, vector, 4 * net.stride)
    return spend(address(walk.watch), count * net.stride >> 8)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def leave_window(net: pointer[Network], walk: pointer[Walk], word: uint32_t, at: Py_ssize_t) -> void:
    if not walk.ring[at & walk.ring_mask].is_last:
        return
    vector = walk.unused[0] = in_ring(walk, at)
    walk.unused += 1
    add_padded(vector, vector + net.stride, -1, net.blocks)
    multiply(vector, net.gains[word], net.stride)
    for i in range(net.offsets[word], net.offsets[word + 1]):
        add_padded(net.inputs + net.members[i] * net.stride, vector, 1, net.blocks)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def predict_centre(
    net: pointer[Network], walk: pointer[Walk], step: pointer[Step], centre: uint32_t
) -> cython.int:
    step.targets[0], step.rates[0] = net.outputs + centre * net.stride, walk.rate
    for j in range(1, STEP_TARGETS):
        column: uint32_t = next_random(walk) * net.words >> 32
        entry = net.noise + 2 * cast(Py_ssize_t, column)
        word: uint32_t = entry[1] ^ ((entry[1] ^ column) & -cast(uint32_t, next_random(walk) < entry[0]))
        step.targets[j], step.rates[j] = net.outputs + word * net.stride, walk.rate if word != centre else 0
    take_step(step, net.blocks)
    return spend(address(walk.watch), 1 + (step.size * net.stride >> 6))


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def learn_window(
    net: pointer[Network], walk: pointer[Walk], line: pointer[uint32_t], size: Py_ssize_t, centre: Py_ssize_t
) -> cython.int:
    reach: Py_ssize_t = 1 + (next_random(walk) * net.window >> 32)
    first, stop = max(centre - reach, 0), min(centre + reach + 1, size)
    step = declare(Step)
    step.size, step.spare = 0, walk.spare + 2 * net.stride
    if not net.cbow:
        for k in range(first, stop - 1):
            step.inputs[step.size] = in_ring(walk, k + 1 if k >= centre else k)
            step.size += 1
            if step.size == STEP_INPUTS or k == stop - 2:
                predict_centre(net, walk, address(step), line[centre])
                step.size = 0
        return 0
    mean, stride = walk.spare, net.stride
    clear(mean, stride)
    for k in range(first, stop - 1):
        add_padded(mean, in_ring(walk, k + 1 if k >= centre else k), 1, net.blocks)
    multiply(mean, 1 / cast(cython.float, stop - first - 1), stride)
    memcpy(mean + stride, mean, 4 * stride)
    step.inputs[0], step.size = mean, 1
    predict_centre(net, walk, address(step), line[centre])
    # As in word2vec and fastText, each word makes the mean's whole move.
    add_padded(mean, mean + stride, -1, net.blocks)
    for k in range(first, stop - 1):
        add_padded(in_ring(walk, k + 1 if k >= centre else k), mean, 1, net.blocks)
    return spend(address(walk.watch), (stop - first) * stride >> 8)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def learn_line(
    net: pointer[Network], walk: pointer[Walk], line: pointer[uint32_t], size: Py_ssize_t
) -> cython.int:
    if size < 2:
        return 0
    reach = min(net.window, size - 1)
    for centre in range(-reach, size + reach):
        if centre + reach < size:
            enter_window(net, walk, line, max(centre - reach, 0), centre + reach)
        if 0 <= centre < size:
            learn_window(net, walk, line, size, centre)
        if centre >= reach:
            leave_window(net, walk, line[centre - reach], centre - reach)
    return 0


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
        net.blocks = net.stride >> 4
        inputs, members, pinned = tables.inputs, tables.members, self.pinned
        gains = repeat_gains(tables.offsets, members, tables.shares, len(inputs))
        net.inputs = cast(p_float, pin(inputs, FLOAT32, len(inputs) * net.stride, pinned))
        net.outputs = cast(p_float, pin(tables.outputs, FLOAT32, net.words * net.stride, pinned))
        net.offsets = cast(pointer[int64_t], pin(tables.offsets, INT64, net.words + 1, pinned))
        net.members = cast(pointer[int32_t], pin(members, INT32, members.size, pinned))
        net.shares = cast(p_float, pin(tables.shares, FLOAT32, members.size, pinned))
        net.gains = cast(p_float, pin(gains, FLOAT32, net.words, pinned))
        net.noise = cast(pointer[uint32_t], pin(alias_table(noise), UINT32, 2 * net.words, pinned))
        net.tokens = cast(pointer[uint32_t], pin(tokens, UINT32, 2 * len(tokens), pinned))

    def learn(self, pieces: list, rates: list, seed: uint64_t) -> None:
        """Train on each piece of the corpus, an array of token numbers, at its rate."""
        net, walk = address(self.net), declare(Walk)
        longest: Py_ssize_t = max(map(len, pieces))
        slots: Py_ssize_t = 1 << int(min(2 * net.window, longest)).bit_length()
        pinned: list = []
        line = cast(pointer[uint32_t], allocate(4 * longest, pinned))
        block = allocate(4 * (2 * slots + 2 + STEP_INPUTS) * net.stride + 64, pinned)
        walk.spare = cast(p_float, line_aligned(block))
        walk.ring = cast(pointer[Seat], allocate(slots * cython.sizeof(Seat), pinned))
        walk.ring_mask = slots - 1
        walk.unused = cast(pointer[p_float], allocate(8 * slots, pinned))
        for slot in range(slots):
            walk.unused[slot] = walk.spare + (2 + STEP_INPUTS + 2 * slot) * net.stride
        walk.unused += slots
        walk.random, walk.watch = seed, Watch(0, address(self.stopped))
        for piece, walk.rate in zip(pieces, rates, strict=True):
            length: Py_ssize_t = len(piece)
            tokens = cast(pointer[uint32_t], data_of(piece, UINT32, length))
            size: Py_ssize_t = 0
            with cython.nogil:
                for i in range(length):
                    entry = net.tokens + 2 * cast(Py_ssize_t, tokens[i])
                    line[size] = entry[0]
                    size += next_random(address(walk)) < entry[1]
                    if tokens[i] == LINE_END or i == length - 1:
                        learn_line(net, address(walk), line, size)
                        size = 0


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
    """Walker's table, uint32 (n, 2), for drawing by `weights` in constant time.

    Pick a row evenly. The draw is that row if 32 random bits are below its first value, or else its second.
    """
    size: Py_ssize_t = len(weights)
    scaled, table = weights * (size / weights.cumsum()[size - 1]), np.zeros((size, 2), UINT32)
    table[:, 1] = np.arange(size)
    order = np.argsort(-scaled, kind="stable").astype(INT64)
    shares = cast(p_double, data_of(scaled, FLOAT64, size))
    ranked = cast(pointer[int64_t], data_of(order, INT64, size))
    out = cast(pointer[uint32_t], data_of(table, UINT32, 2 * size))
    heavy: Py_ssize_t = 0
    light: Py_ssize_t = size - 1
    while heavy < light:
        # The heaviest row tops up the lightest, until it is short itself and the next takes over.
        if shares[ranked[heavy]] < 1:
            lacking, heavy = ranked[heavy], heavy + 1
        else:
            lacking, light = ranked[light], light - 1
        out[2 * lacking] = cast(uint32_t, min(max(shares[lacking], 0.0), 1.0) * 4294967295.0)
        out[2 * lacking + 1] = ranked[heavy]
        shares[ranked[heavy]] -= 1 - shares[lacking]
    return table
