"""A classifier's output layer: from texts' vectors to probabilities, under fastText's four losses."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, pointer, void
from cython.cimports.libc.math import expf
from cython.cimports.libc.stdint import int32_t, uint32_t

from ftstore.kernels.base.arith import FULL_FLOAT, clear, dot, float_from_bits, write_four_dots
from ftstore.kernels.base.heap import Heap, Scored, push, worst_kept
from ftstore.kernels.base.lanes import mark_at_least
from ftstore.kernels.base.shortcuts import BY_FOUR_LABELS
from ftstore.kernels.table.row_lists import has_one_plain_tier
from ftstore.kernels.table.rows import (
    TableView,
    TierView,
    Work,
    add_record,
    fetch_bytes,
    record_of,
    settle,
    tier_of,
)
from ftstore.kernels.vectors.compose import SOFTMAX, ModelView

# fastText adds this to every probability before it takes the logarithm, and never takes it off.
EPSILON = declare(cython.const[cython.float], 1e-5)
ROWS_FETCHED_AHEAD = declare(cython.const[cython.int], 8)
# fastText reads the sigmoid from a table, which covers the values between minus and plus this limit.
SIGMOID_LIMIT = declare(cython.const[cython.int], 8)
SIGMOID_STEPS = declare(cython.const[cython.int], 32)  # from one whole number to the next


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def has_plain_floats(tier: pointer[TierView]) -> bint:
    if tier.part_count != 1 or tier.scales != cython.NULL:
        return False
    return tier.parts.code_bytes == FULL_FLOAT and tier.parts.gain == cython.NULL and not tier.parts.in_basis


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def output_row(table: pointer[TableView], row: Py_ssize_t, work: pointer[Work]) -> cython.p_void:
    """Float32 values, where they lie or else decoded. They may be unaligned."""
    tier = tier_of(table, row)
    record = record_of(tier, row)
    if has_plain_floats(tier):
        return tier.parts.codes + record * tier.parts.stride
    clear(work.vector, table.dim)
    add_record(table, tier, record, 1, work.vector, work)
    settle(table, work.vector, work)
    return work.vector


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def write_logits(
    model: pointer[ModelView],
    hidden: p_float,
    texts: Py_ssize_t,
    backwards: bint,
    out: p_float,
    work: pointer[Work],
) -> void:
    """Each row is read once for all the texts. A pass that turns round finds the last rows still cached."""
    labels, dim, table = model.classifier.labels.size, model.dim, address(model.classifier.output)
    tier = table.tiers
    done: Py_ssize_t = 0
    if labels >= 4 and has_one_plain_tier(table) and not tier.order and has_plain_floats(tier):
        fours, stride = labels // 4, tier.parts.stride
        ahead = -ROWS_FETCHED_AHEAD if backwards else ROWS_FETCHED_AHEAD
        for i in range(fours):
            label = 4 * (fours - 1 - i if backwards else i)
            rows = tier.parts.codes + label * stride
            fetch_bytes(rows + ahead * stride, 4 * stride)
            for text in range(texts):
                write_four_dots(hidden + text * dim, 0, rows, stride, dim, out + text * labels + label)
        done = 4 * fours
        work.shortcuts |= BY_FOUR_LABELS
    for label in range(done, labels):
        row = output_row(table, label, work)
        for text in range(texts):
            out[text * labels + label] = dot(hidden + text * dim, row, dim)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def exponential(value: cython.float) -> cython.float:
    """Within 2e-7 of exp(value), relatively, from -87 to 88. Unlike the C library's, it vectorises."""
    rounder: cython.float = 3 << 22
    per_doubling: cython.float = 1.442695041
    ln2_high: cython.float = 0.693359375
    ln2_low: cython.float = -2.121944401e-4
    doublings: cython.float = (value * per_doubling + rounder) - rounder
    rest: cython.float = (value - doublings * ln2_high) - doublings * ln2_low
    one: cython.float = 1
    result = one
    for term in range(7):
        result = one + result * (rest * (one / cast(cython.float, 7 - term)))
    return result * float_from_bits(cast(uint32_t, cast(int32_t, doublings) + 127) << 23)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def highest_of(values: p_float, size: Py_ssize_t) -> cython.float:
    highest = values[0]
    if size >= 16:
        lanes = declare(cython.float[16])
        for lane in range(16):
            lanes[lane] = highest
        for block in range(size >> 4):
            for lane in range(16):
                lanes[lane] = max(lanes[lane], values[16 * block + lane])
        for lane in range(16):
            highest = max(highest, lanes[lane])
    for i in range(size & ~15, size):
        highest = max(highest, values[i])
    return highest


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def sum_of(values: p_float, size: Py_ssize_t) -> cython.float:
    """It has sixteen running sums on every level, which fixes its bits."""
    total: cython.float = 0
    if size >= 16:
        lanes = declare(cython.float[16])
        clear(lanes, 16)
        for block in range(size >> 4):
            for lane in range(16):
                lanes[lane] += values[16 * block + lane]
        for lane in range(16):
            total += lanes[lane]
    for i in range(size & ~15, size):
        total += values[i]
    return total


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def apply_softmax(values: p_float, size: Py_ssize_t) -> void:
    highest = highest_of(values, size)
    lowest: cython.float = -80  # within the range of `exponential`
    for i in range(size):
        values[i] = max(values[i] - highest, lowest)
    for i in range(size):
        values[i] = exponential(values[i])
    total = sum_of(values, size)
    for i in range(size):
        values[i] /= total


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def stepped_sigmoid(value: cython.float) -> cython.float:
    if not value >= -SIGMOID_LIMIT:
        return 0
    if value > SIGMOID_LIMIT:
        return 1
    step: cython.float = cast(int32_t, cast(cython.float, value + SIGMOID_LIMIT) * SIGMOID_STEPS)
    return 1 / (1 + exponential(SIGMOID_LIMIT - step / SIGMOID_STEPS))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def to_probabilities(model: pointer[ModelView], logits: p_float) -> void:
    """For any loss but the hierarchical one. They still lack EPSILON."""
    if model.classifier.loss == SOFTMAX:
        apply_softmax(logits, model.classifier.labels.size)
        return
    for label in range(model.classifier.labels.size):
        logits[label] = stepped_sigmoid(logits[label])


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def offer_labels(
    probabilities: p_float, labels: Py_ssize_t, threshold: cython.float, heap: pointer[Heap]
) -> void:
    worst = worst_kept(heap)
    for block in range((labels + 15) >> 4):
        first = 16 * block
        if first + 16 <= labels and not mark_at_least(probabilities + first, worst - 2 * EPSILON):
            continue
        for label in range(first, min(first + 16, labels)):
            score: cython.float = probabilities[label] + EPSILON
            if score >= worst and probabilities[label] >= threshold:
                push(heap, score, label)
                worst = worst_kept(heap)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def walk_tree(
    model: pointer[ModelView],
    hidden: p_float,
    threshold: cython.float,
    heap: pointer[Heap],
    stack: pointer[Scored],
    work: pointer[Work],
) -> void:
    labels = model.classifier.labels.size
    stack[0] = Scored(1, cast(int32_t, 2 * labels - 2))
    depth: Py_ssize_t = 1
    visits: Py_ssize_t = 0
    while depth:
        depth -= 1
        node = stack[depth]
        if node.score < threshold + EPSILON or node.score < worst_kept(heap):
            continue
        if node.index < labels:
            push(heap, node.score, node.index)
            continue
        inner = node.index - labels
        children = model.classifier.tree + 2 * inner
        visits += 1
        left_child, right_child = children[0], children[1]
        if visits >= labels or not (0 <= left_child < node.index and 0 <= right_child < node.index):
            work.damaged = True
            return
        logit = dot(hidden, output_row(address(model.classifier.output), inner, work), model.dim)
        right: cython.float = 1 / (1 + expf(-logit))
        # The likelier child is taken first, so that the other is usually pruned unread.
        # Its place is computed, since a branch would be mispredicted.
        right_first: cython.int = logit > 0
        stack[depth + right_first] = Scored(node.score * (right + EPSILON), right_child)
        stack[depth + 1 - right_first] = Scored(node.score * (1 - right + EPSILON), left_child)
        depth += 2
