"""The arithmetic of training. Rows are padded with zeros to whole blocks, so no loop has a tail."""

import cython
from cython import Py_ssize_t, address, declare, p_float, pointer, void
from cython.cimports.libc.math import copysignf, fabsf
from cython.cimports.libc.stdint import int32_t
from cython.cimports.libc.string import memcpy

BLOCK_FLOATS = declare(cython.const[cython.int], 16)
# A step scores up to STEP_INPUTS vectors against the centre word and five words of noise.
# Cython wants an array's size as a plain number, so those below follow from these by hand.
STEP_INPUTS = declare(cython.const[cython.int], 10)
STEP_TARGETS = declare(cython.const[cython.int], 6)
Step = cython.struct(
    size=Py_ssize_t,
    inputs=p_float[10],
    targets=p_float[6],  # the first is the centre word's
    rates=cython.float[6],
    spare=p_float,  # room for a copy of the inputs
)
ROWS_MIXED_AT_ONCE = declare(cython.const[cython.int], 24)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_padded(out: p_float, row: p_float, weight: cython.float, blocks: Py_ssize_t) -> void:
    for d in range(BLOCK_FLOATS * blocks):
        out[d] += weight * row[d]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_padded_rows(
    out: p_float, rows: pointer[p_float], weights: p_float, count: Py_ssize_t, blocks: Py_ssize_t
) -> void:
    """out += weights @ rows. Taking six rows in a pass, or two, saves loading and storing `out`."""
    w = declare(cython.float[6])  # a copy, which no store can change
    while count >= 6:
        a, b, c, d, e, f = rows[0], rows[1], rows[2], rows[3], rows[4], rows[5]
        for k in range(6):
            w[k] = weights[k]
        for i in range(BLOCK_FLOATS * blocks):
            out[i] += (w[0] * a[i] + w[1] * b[i] + w[2] * c[i]) + (w[3] * d[i] + w[4] * e[i] + w[5] * f[i])
        rows, weights, count = rows + 6, weights + 6, count - 6
    while count >= 2:
        a, b, w[0], w[1] = rows[0], rows[1], weights[0], weights[1]
        for i in range(BLOCK_FLOATS * blocks):
            out[i] += w[0] * a[i] + w[1] * b[i]
        rows, weights, count = rows + 2, weights + 2, count - 2
    if count:
        add_padded(out, rows[0], weights[0], blocks)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def mix_padded(
    out: p_float,
    table: p_float,
    rows: pointer[int32_t],
    shares: p_float,
    count: Py_ssize_t,
    blocks: Py_ssize_t,
) -> void:
    """out = shares @ table[rows]"""
    some = declare(p_float[24])
    for d in range(BLOCK_FLOATS * blocks):
        out[d] = 0
    while count > 0:
        size: Py_ssize_t = min(count, ROWS_MIXED_AT_ONCE)
        for i in range(size):
            some[i] = table + BLOCK_FLOATS * blocks * rows[i]
        add_padded_rows(out, some, shares, size, blocks)
        rows, shares, count = rows + size, shares + size, count - size


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def dot_lanes(out: p_float, left: p_float, right: p_float, blocks: Py_ssize_t) -> void:
    """A block of running sums, which add up to the dot product."""
    sums = declare(cython.float[16])
    for lane in range(BLOCK_FLOATS):
        sums[lane] = 0
    for block in range(blocks):
        for lane in range(BLOCK_FLOATS):
            sums[lane] += left[BLOCK_FLOATS * block + lane] * right[BLOCK_FLOATS * block + lane]
    for lane in range(BLOCK_FLOATS):
        out[lane] = sums[lane]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def halve_lanes(out: p_float, values: p_float, blocks: Py_ssize_t) -> void:
    for i in range(BLOCK_FLOATS * blocks):
        out[i] = values[2 * i] + values[2 * i + 1]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def quick_logistic(score: cython.float) -> cython.float:
    """Within 0.001, by arithmetic alone: it vectorises, and no C library's exp() enters the bits."""
    one: cython.float = 1
    half: cython.float = 0.5
    # exp(|score|) is that of a 32nd of it, squared five times.
    small: cython.float = fabsf(score) / 32
    power: cython.float = one + small + half * small * small
    for _ in range(5):
        power *= power
    return half + copysignf(half - one / (one + power), score)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def score_step(step: pointer[Step], blocks: Py_ssize_t, chances: p_float) -> void:
    """For each input, and within it for each target, the model's chance that they stand together."""
    lanes, halves = declare(cython.float[1024]), declare(cython.float[512])
    for i in range(step.size):
        for j in range(STEP_TARGETS):
            sums = address(lanes[BLOCK_FLOATS * (STEP_TARGETS * i + j)])
            dot_lanes(sums, step.inputs[i], step.targets[j], blocks)
    # A block of dot products is finished at a time, which is far quicker than one by one.
    pairs = STEP_TARGETS * step.size
    groups = (pairs + BLOCK_FLOATS - 1) // BLOCK_FLOATS
    for i in range(BLOCK_FLOATS * pairs, BLOCK_FLOATS * BLOCK_FLOATS * groups):
        lanes[i] = 0
    halve_lanes(halves, lanes, 8 * groups)
    halve_lanes(lanes, halves, 4 * groups)
    halve_lanes(halves, lanes, 2 * groups)
    halve_lanes(lanes, halves, groups)
    for i in range(BLOCK_FLOATS * groups):
        chances[i] = quick_logistic(lanes[i])


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def take_step(step: pointer[Step], blocks: Py_ssize_t) -> void:
    """One step of gradient descent on every pair of an input and a target, which moves both."""
    chances = declare(cython.float[64])
    score_step(step, blocks, chances)
    by_input, by_target = declare(cython.float[60]), declare(cython.float[60])
    for i in range(step.size):
        for j in range(STEP_TARGETS):
            truth: cython.float = 1 if j == 0 else 0
            pull = (truth - chances[STEP_TARGETS * i + j]) * step.rates[j]
            by_input[STEP_TARGETS * i + j] = by_target[STEP_INPUTS * j + i] = pull
    before = declare(p_float[10])
    for i in range(step.size):
        before[i] = step.spare + BLOCK_FLOATS * blocks * i
        memcpy(before[i], step.inputs[i], BLOCK_FLOATS * blocks * cython.sizeof(cython.float))
        pulls = address(by_input[STEP_TARGETS * i])
        add_padded_rows(step.inputs[i], step.targets, pulls, STEP_TARGETS, blocks)
    for j in range(STEP_TARGETS):
        add_padded_rows(step.targets[j], before, address(by_target[STEP_INPUTS * j]), step.size, blocks)
