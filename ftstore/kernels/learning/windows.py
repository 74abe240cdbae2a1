"""Skip-gram and CBOW with negative sampling, on tables that all threads change without locks.

fastText adds up a word's twenty or so rows, and changes them, for every pair that the word is in. Here they
are added up once as the word enters the window, and changed once as it leaves. The words of a window share
their noise words (Ji et al., 2016).
"""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, pointer, void
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.base.arith import clear, multiply
from ftstore.kernels.base.interrupts import Watch, spend
from ftstore.kernels.learning.descent import (
    STEP_INPUTS,
    STEP_TARGETS,
    Step,
    add_padded,
    mix_padded,
    take_step,
)
from ftstore.kernels.learning.lexicon import LINE_END

# Chances are in units of 2**-32, to be compared with 32 random bits.
# A row of Walker's table: with `chance` the draw is the row's own word, and otherwise the `other`.
Alias = cython.struct(chance=uint32_t, other=uint32_t)
# A kind of token in the corpus: its word, and the chance to keep it.
Thinning = cython.struct(word=uint32_t, chance=uint32_t)
Network = cython.struct(
    cbow=bint,
    window=Py_ssize_t,
    stride=Py_ssize_t,  # floats in a padded row
    blocks=Py_ssize_t,  # the same, in blocks
    words=Py_ssize_t,
    inputs=p_float,
    outputs=p_float,
    offsets=pointer[int64_t],  # these three are as in `Tables`
    members=pointer[int32_t],
    shares=p_float,
    gains=p_float,
    noise=pointer[Alias],
    tokens=pointer[Thinning],
)
# A seat in the window. The seats of one word share a vector, or each would make the word's whole move.
Seat = cython.struct(vector=p_float, is_last=bint)
# One thread's way through the corpus. A pair of rows is a vector now, and as it was at first.
Walk = cython.struct(
    random=uint64_t,
    rate=cython.float,
    watch=Watch,
    line=pointer[uint32_t],  # the words that were kept of the current line
    ring=pointer[Seat],
    ring_mask=Py_ssize_t,
    unused=pointer[p_float],  # the top of a stack of pairs
    mean=p_float,  # a pair for CBOW
    step_spare=p_float,
)
# So many floats take as long to change as `spend`'s unit of effort.
FLOATS_AN_EFFORT = declare(cython.const[cython.int], 256)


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
def random_below(walk: pointer[Walk], limit: Py_ssize_t) -> uint32_t:
    return next_random(walk) * limit >> 32


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def noise_word(net: pointer[Network], walk: pointer[Walk]) -> uint32_t:
    own = random_below(walk, net.words)
    alias = net.noise[own]
    # A mask picks between the two, since a branch on a random draw would be mispredicted.
    own_mask: uint32_t = -cast(uint32_t, next_random(walk) < alias.chance)
    return alias.other ^ ((alias.other ^ own) & own_mask)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def seat_at(walk: pointer[Walk], at: Py_ssize_t) -> pointer[Seat]:
    return walk.ring + (at & walk.ring_mask)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def neighbour(walk: pointer[Walk], number: Py_ssize_t, centre: Py_ssize_t) -> p_float:
    """The vector of a word of the line, by its number when the centre is left out."""
    return seat_at(walk, number + 1 if number >= centre else number).vector


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def remember_row(pair: p_float, stride: Py_ssize_t) -> void:
    memcpy(pair + stride, pair, stride * cython.sizeof(cython.float))


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def enter_window(
    net: pointer[Network], walk: pointer[Walk], oldest: Py_ssize_t, at: Py_ssize_t
) -> cython.int:
    word = walk.line[at]
    twin: Py_ssize_t = -1
    for k in range(oldest, at):
        if walk.line[k] == word:
            twin = k
    if twin >= 0:
        seat_at(walk, at)[0] = Seat(seat_at(walk, twin).vector, True)
        seat_at(walk, twin).is_last = False
        return 0
    walk.unused -= 1
    vector = walk.unused[0]
    seat_at(walk, at)[0] = Seat(vector, True)
    first, count = net.offsets[word], net.offsets[word + 1] - net.offsets[word]
    mix_padded(vector, net.inputs, net.members + first, net.shares + first, count, net.blocks)
    remember_row(vector, net.stride)
    return spend(address(walk.watch), count * net.stride // FLOATS_AN_EFFORT)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def leave_window(net: pointer[Network], walk: pointer[Walk], at: Py_ssize_t) -> void:
    word, seat = walk.line[at], seat_at(walk, at)
    if not seat.is_last:
        return
    move = walk.unused[0] = seat.vector
    walk.unused += 1
    add_padded(move, move + net.stride, -1, net.blocks)
    multiply(move, net.gains[word], net.stride)
    for i in range(net.offsets[word], net.offsets[word + 1]):
        add_padded(net.inputs + net.members[i] * net.stride, move, 1, net.blocks)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def predict_centre(
    net: pointer[Network], walk: pointer[Walk], step: pointer[Step], centre: uint32_t
) -> cython.int:
    step.spare = walk.step_spare
    step.targets[0], step.rates[0] = net.outputs + centre * net.stride, walk.rate
    for j in range(1, STEP_TARGETS):
        word = noise_word(net, walk)
        step.targets[j] = net.outputs + word * net.stride
        step.rates[j] = walk.rate if word != centre else 0
    take_step(step, net.blocks)
    return spend(address(walk.watch), 1 + STEP_TARGETS * step.size * net.stride // FLOATS_AN_EFFORT)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def learn_skipgram(
    net: pointer[Network], walk: pointer[Walk], first: Py_ssize_t, stop: Py_ssize_t, centre: Py_ssize_t
) -> cython.int:
    """Each of the neighbours [first, stop) predicts the centre."""
    step = declare(Step)
    while first < stop:
        step.size = min(STEP_INPUTS, stop - first)
        for i in range(step.size):
            step.inputs[i] = neighbour(walk, first + i, centre)
        predict_centre(net, walk, address(step), walk.line[centre])
        first += step.size
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def learn_cbow(
    net: pointer[Network], walk: pointer[Walk], first: Py_ssize_t, stop: Py_ssize_t, centre: Py_ssize_t
) -> cython.int:
    """The mean of the neighbours [first, stop) predicts the centre."""
    mean, stride = walk.mean, net.stride
    clear(mean, stride)
    for k in range(first, stop):
        add_padded(mean, neighbour(walk, k, centre), 1, net.blocks)
    multiply(mean, 1 / cast(cython.float, stop - first), stride)
    remember_row(mean, stride)
    step = declare(Step)
    step.inputs[0], step.size = mean, 1
    predict_centre(net, walk, address(step), walk.line[centre])
    # As in word2vec and fastText, each word makes the mean's whole move.
    add_padded(mean, mean + stride, -1, net.blocks)
    for k in range(first, stop):
        add_padded(neighbour(walk, k, centre), mean, 1, net.blocks)
    return spend(address(walk.watch), (stop - first) * stride // FLOATS_AN_EFFORT)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def learn_window(
    net: pointer[Network], walk: pointer[Walk], size: Py_ssize_t, centre: Py_ssize_t
) -> cython.int:
    reach: Py_ssize_t = 1 + random_below(walk, net.window)
    first, stop = max(centre - reach, 0), min(centre + reach, size - 1)
    if net.cbow:
        return learn_cbow(net, walk, first, stop, centre)
    return learn_skipgram(net, walk, first, stop, centre)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def learn_line(net: pointer[Network], walk: pointer[Walk], size: Py_ssize_t) -> cython.int:
    if size < 2:
        return 0
    reach = min(net.window, size - 1)
    for centre in range(-reach, size + reach):
        if centre + reach < size:
            enter_window(net, walk, max(centre - reach, 0), centre + reach)
        if 0 <= centre < size:
            learn_window(net, walk, size, centre)
        if centre >= reach:
            leave_window(net, walk, centre - reach)
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def learn_piece(
    net: pointer[Network], walk: pointer[Walk], tokens: pointer[uint32_t], count: Py_ssize_t
) -> cython.int:
    size: Py_ssize_t = 0
    for i in range(count):
        thinning = net.tokens[tokens[i]]
        # Every word is written, and the next overwrites one that is dropped: a branch would be mispredicted.
        walk.line[size] = thinning.word
        is_kept: bint = next_random(walk) < thinning.chance
        size += is_kept
        if tokens[i] == LINE_END or i == count - 1:
            learn_line(net, walk, size)
            size = 0
    return 0
