"""The arithmetic of training. Rows are padded with zeros to blocks of 16 floats, so no loop has a tail."""

import cython
from cython import Py_ssize_t, p_float, pointer
from cython.cimports.libc.math import copysignf, fabsf
from cython.cimports.libc.stdint import int32_t
from cython.cimports.libc.string import memcpy

# A step scores up to STEP_INPUTS vectors against the centre word and five words of noise.
# The array sizes below follow from these two.
STEP_INPUTS = cython.declare(cython.const[cython.int], 10)
STEP_TARGETS = cython.declare(cython.const[cython.int], 6)
Step = cython.struct(
    size=Py_ssize_t,
    inputs=p_float[10],
    targets=p_float[6],  # the first is the centre word's
    rates=cython.float[6],
    spare=p_float,  # room for a copy of the inputs
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_padded(out: p_float, row: p_float, weight: cython.float, blocks: Py_ssize_t) -> cython.void:
    for d in range(16 * blocks):
        out[d] += weight * row[d]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_padded_rows(
    out: p_float, rows: pointer[p_float], weights: p_float, count: Py_ssize_t, blocks: Py_ssize_t
) -> cython.void:
    """out += weights @ rows. Taking several rows in a pass saves loading and storing `out`."""
    w = cython.declare(cython.float[6])  # a copy, which no store can change
    while count >= 6:
        a, b, c, d, e, f = rows[0], rows[1], rows[2], rows[3], rows[4], rows[5]
        for k in range(6):
            w[k] = weights[k]
        for i in range(16 * blocks):
            out[i] += (w[0] * a[i] + w[1] * b[i] + w[2] * c[i]) + (w[3] * d[i] + w[4] * e[i] + w[5] * f[i])
        rows, weights, count = rows + 6, weights + 6, count - 6
    while count >= 2:
        a, b, w[0], w[1] = rows[0], rows[1], weights[0], weights[1]
        for i in range(16 * blocks):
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
) -> cython.void:
    """out = shares @ table[rows]"""
    some = cython.declare(p_float[24])
    for d in range(16 * blocks):
        out[d] = 0
    while count > 0:
        size: Py_ssize_t = min(count, 24)
        for i in range(size):
            some[i] = table + 16 * blocks * rows[i]
        add_padded_rows(out, some, shares, size, blocks)
        rows, shares, count = rows + size, shares + size, count - size


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def dot_lanes(out: p_float, left: p_float, right: p_float, blocks: Py_ssize_t) -> cython.void:
    """Sixteen running sums, which add up to the dot product."""
    sums = cython.declare(cython.float[16])
    for lane in range(16):
        sums[lane] = 0
    for block in range(blocks):
        for lane in range(16):
            sums[lane] += left[16 * block + lane] * right[16 * block + lane]
    for lane in range(16):
        out[lane] = sums[lane]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def halve_lanes(out: p_float, values: p_float, blocks: Py_ssize_t) -> cython.void:
    for i in range(16 * blocks):
        out[i] = values[2 * i] + values[2 * i + 1]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def quick_logistic(score: cython.float) -> cython.float:
    """Within 0.001, by arithmetic alone: it vectorises, and no C library's exp() enters the bits."""
    one: cython.float = 1
    half: cython.float = 0.5
    small: cython.float = fabsf(score) / 32
    power: cython.float = one + small + half * small * small
    for _ in range(5):
        power *= power
    return half + copysignf(half - one / (one + power), score)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def score_step(step: pointer[Step], blocks: Py_ssize_t, chances: p_float) -> cython.void:
    """For each input, and within it for each target, the model's chance that they stand together."""
    lanes, halves = cython.declare(cython.float[1024]), cython.declare(cython.float[512])
    for i in range(step.size):
        for j in range(6):
            dot_lanes(cython.address(lanes[96 * i + 16 * j]), step.inputs[i], step.targets[j], blocks)
    # Sixteen dot products are finished at a time, which is far quicker than one by one.
    groups = (6 * step.size + 15) >> 4
    for i in range(96 * step.size, 256 * groups):
        lanes[i] = 0
    halve_lanes(halves, lanes, 8 * groups)
    halve_lanes(lanes, halves, 4 * groups)
    halve_lanes(halves, lanes, 2 * groups)
    halve_lanes(lanes, halves, groups)
    for i in range(16 * groups):
        chances[i] = quick_logistic(lanes[i])


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def take_step(step: pointer[Step], blocks: Py_ssize_t) -> cython.void:
    """One step of gradient descent on every pair of an input and a target, which moves both."""
    pulls, by_target = cython.declare(cython.float[64]), cython.declare(cython.float[60])
    before = cython.declare(p_float[10])
    score_step(step, blocks, pulls)
    for i in range(step.size):
        for j in range(6):
            pulls[6 * i + j] = by_target[10 * j + i] = (
                cython.cast(cython.float, j == 0) - pulls[6 * i + j]
            ) * step.rates[j]
    for i in range(step.size):
        before[i] = step.spare + 16 * blocks * i
        memcpy(before[i], step.inputs[i], 64 * blocks)
        add_padded_rows(step.inputs[i], step.targets, cython.address(pulls[6 * i]), 6, blocks)
    for j in range(6):
        add_padded_rows(step.targets[j], before, cython.address(by_target[10 * j]), step.size, blocks)
