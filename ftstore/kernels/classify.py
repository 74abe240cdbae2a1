"""fastText's supervised sentence rule and its four losses."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, p_uchar, pointer, void
from cython.cimports.libc.math import exp, expf, floor
from cython.cimports.libc.stdint import int32_t, uint32_t

from ftstore.kernels.arith import clear, dot
from ftstore.kernels.buckets import (
    QUEUE_FULL,
    Chain,
    Queue,
    add_ngrams,
    drain,
    enqueue_word_ngrams,
    feed_ngrams,
)
from ftstore.kernels.compose import (
    HIERARCHICAL,
    SOFTMAX,
    Group,
    ModelView,
    add_entry,
    find_group,
    is_finished,
)
from ftstore.kernels.heap import Heap, Scored, push, sort_best_first, worst_kept
from ftstore.kernels.rows import TableView, Work, add_record, record_of, settle, tier_of
from ftstore.kernels.sentences import Reading, has_label_prefix, next_group, start_reading
from ftstore.kernels.sums import LONG_WORD, Sum, add_long_word, spill, write_mean
from ftstore.kernels.tokens import Text
from ftstore.kernels.words import Span, find_word, is_end_of_sentence

# fastText adds this to every probability before it takes the logarithm, and never takes it off.
EPSILON = declare(cython.const[cython.float], 1e-5)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_label(model: pointer[ModelView], token: Span, hashed: uint32_t, work: pointer[Work]) -> bint:
    if has_label_prefix(token):
        return True
    return find_word(address(model.classifier.labels), token, hashed, work) >= 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def write_hidden(
    model: pointer[ModelView], text: Text, reading: pointer[Reading], out: p_float, work: pointer[Work]
) -> cython.int:
    """The mean of all of a text's rows. False if the text has no token or no row."""
    clear(out, model.dim)
    if text.missing:
        return False
    ngrams = address(model.ngrams)
    queue = declare(Queue)
    queue.size = 0
    chain = declare(Chain)
    chain.size, chain.longest = 0, model.classifier.word_ngrams - 1 if ngrams.buckets else 0
    # Up to this many rows, which is a long document, the sum has fastText's very bits.
    summed = Sum(out, reading.totals, 0, 1 << 17, False)
    start_reading(model, reading, text)
    group = declare(Group)
    group.size = 0
    at: Py_ssize_t = 0
    tokens: Py_ssize_t = 0
    ended: bint = False
    while not ended:
        if at == group.size:
            if summed.count >= summed.limit:
                spill(model, address(summed), work)
            tokens += next_group(model, reading, address(group), work)
            if not group.size:
                group.words[0], group.size = Span(cast(p_uchar, b"</s>"), 4), 1
                find_group(model, address(group), work)
            at = 0
        token, hashed, entry = group.words[at], group.hashes[at], group.entries[at]
        at += 1
        ended = is_end_of_sentence(token)
        if entry < 0 and is_label(model, token, hashed, work):
            continue
        if entry >= 0:
            # A finished row is the mean of the word's rows, so it stands for that many.
            rows: Py_ssize_t = 1
            if model.composes and is_finished(model, entry):
                rows += add_ngrams(ngrams, token, cython.NULL, work)
            add_entry(model, entry, rows, out, work)
            summed.count += rows
        if model.composes and entry < 0 and token.size > LONG_WORD:
            summed.count += drain(ngrams, address(queue), out, work)
            add_long_word(model, token, address(summed), work, address(reading.watch))
        elif model.composes and not is_finished(model, entry):
            summed.count += feed_ngrams(ngrams, token, address(queue), out, work)
        if chain.longest > 0:
            if queue.size >= QUEUE_FULL:
                summed.count += drain(ngrams, address(queue), out, work)
            enqueue_word_ngrams(ngrams, address(chain), hashed, address(queue))
    summed.count += drain(ngrams, address(queue), out, work)
    write_mean(model, address(summed), work)
    return summed.count > 0 and tokens > 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def dot_row(table: pointer[TableView], row: Py_ssize_t, vector: p_float, work: pointer[Work]) -> cython.float:
    tier = tier_of(table, row)
    record = record_of(tier, row)
    if tier.part_count == 1 and tier.scales == cython.NULL:
        part = tier.parts
        if part.code_bytes == 4 and part.gain == cython.NULL and not part.in_basis:
            return dot(vector, part.codes + record * part.stride, table.dim)
    clear(work.vector, table.dim)
    add_record(table, tier, record, 1, work.vector, work)
    settle(table, work.vector, work)
    return dot(vector, work.vector, table.dim)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def stepped_sigmoid(value: cython.float) -> cython.float:
    """fastText reads the sigmoid from a table of 512 steps."""
    if not value >= -8:
        return 0
    if value > 8:
        return 1
    return 1 / (1 + exp(8 - floor(cast(cython.float, value + 8) * 32) / 32))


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
        if (
            visits >= labels
            or min(children[0], children[1]) < 0
            or max(children[0], children[1]) >= node.index
        ):
            work.damaged = True
            return
        logit = dot_row(address(model.classifier.output), inner, hidden, work)
        right: cython.float = 1 / (1 + expf(-logit))
        # The likelier child is taken first, so that the other is usually pruned unread.
        right_first: cython.int = right > 0.5
        stack[depth + right_first] = Scored(node.score * (right + EPSILON), children[1])
        stack[depth + 1 - right_first] = Scored(node.score * (1 - right + EPSILON), children[0])
        depth += 2


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def rank_labels(
    model: pointer[ModelView],
    hidden: p_float,
    threshold: cython.float,
    heap: pointer[Heap],
    spare: pointer[Scored],
    work: pointer[Work],
) -> void:
    """Fill `heap` with the best labels, best first. `spare` has room for one entry per label."""
    labels, loss = model.classifier.labels.size, model.classifier.loss
    if loss == HIERARCHICAL:
        walk_tree(model, hidden, threshold, heap, spare, work)
    else:
        for label in range(labels):
            spare[label].score = dot_row(address(model.classifier.output), label, hidden, work)
        total: cython.float = 1
        if loss == SOFTMAX:
            highest, total = spare[0].score, 0
            for label in range(labels):
                highest = max(highest, spare[label].score)
            for label in range(labels):
                spare[label].score = expf(spare[label].score - highest)
                total += spare[label].score
        for label in range(labels):
            score = spare[label].score
            probability: cython.float = score / total if loss == SOFTMAX else stepped_sigmoid(score)
            if probability >= threshold and probability + EPSILON >= worst_kept(heap):
                push(heap, probability + EPSILON, label)
    sort_best_first(heap)
