"""From a call's texts to their labels."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, pointer
from cython.cimports.libc.stdint import int32_t

from ftstore.kernels.base.arith import clear
from ftstore.kernels.base.heap import Heap, Scored, sort_best_first
from ftstore.kernels.base.interrupts import spend
from ftstore.kernels.base.scratch import Arena, take
from ftstore.kernels.base.shortcuts import BY_BLOCK_OF_TEXTS
from ftstore.kernels.classify.embedding import Batch, take_text
from ftstore.kernels.classify.losses import EPSILON, offer_labels, to_probabilities, walk_tree, write_logits
from ftstore.kernels.classify.memo import Memo
from ftstore.kernels.classify.pooling import pool_text
from ftstore.kernels.vectors.compose import HIERARCHICAL
from ftstore.kernels.vectors.errands import scout_whole_table

# Texts are scored in blocks, which share a pass over the output rows.
BLOCK_TEXTS = declare(cython.const[cython.int], 8)  # a power of two
MOST_LABELS_FOR_BLOCKS = declare(cython.const[cython.int], 16384)
Judge = cython.struct(
    batch=Batch,
    labels=Py_ssize_t,
    is_tree=bint,  # the loss is hierarchical
    block=Py_ssize_t,  # 1 or BLOCK_TEXTS
    found=bint[8],  # for each text of the block, whether it has a row
    hidden=p_float,  # (block, dim)
    probabilities=p_float,  # (block, labels)
    stack=pointer[Scored],  # for a tree
)
CERTAIN = declare(cython.const[cython.float], 1)
NO_LABEL = declare(cython.const[cython.int], -1)
LABELS_AN_EFFORT = declare(cython.const[cython.int], 16)  # so many take as long to score as `spend`'s unit


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def equip_judge(judge: pointer[Judge], batch: Batch, arena: pointer[Arena]) -> cython.int:
    model, labels = batch.model, batch.model.classifier.labels.size
    judge.batch, judge.labels, judge.is_tree = batch, labels, model.classifier.loss == HIERARCHICAL
    judge.block = BLOCK_TEXTS if batch.size > 1 and labels <= MOST_LABELS_FOR_BLOCKS else 1
    judge.hidden = cast(p_float, take(arena, judge.block * model.dim, cython.sizeof(cython.float)))
    judge.probabilities = cast(p_float, take(arena, judge.block * labels, cython.sizeof(cython.float)))
    judge.stack = cast(pointer[Scored], take(arena, labels + 1, cython.sizeof(Scored)))
    if not judge.is_tree:
        scout_whole_table(model, address(model.classifier.output), batch.work)
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def judge_block(judge: pointer[Judge], first: Py_ssize_t) -> cython.int:
    batch, model = address(judge.batch), judge.batch.model
    size = min(judge.block, batch.size - first)
    for i in range(size):
        hidden = judge.hidden + i * model.dim
        judge.found[i] = pool_text(
            model, take_text(judge.batch, first + i), batch.reading, hidden, batch.work
        )
    if not judge.is_tree:
        memo = cast(pointer[Memo], batch.reading.memo)
        memo.backwards = not memo.backwards
        write_logits(model, judge.hidden, size, memo.backwards, judge.probabilities, batch.work)
        for i in range(size):
            to_probabilities(model, judge.probabilities + i * judge.labels)
        if size > 1:
            batch.work.shortcuts |= BY_BLOCK_OF_TEXTS
    return spend(address(batch.reading.watch), size * judge.labels // LABELS_AN_EFFORT)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def judge_text(judge: pointer[Judge], number: Py_ssize_t) -> Py_ssize_t:
    """The text's place in its block, which is scored when its first text is asked for."""
    place = number & (judge.block - 1)
    if place == 0:
        judge_block(judge, number)
    return place


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def rank_labels(
    judge: pointer[Judge], place: Py_ssize_t, k: Py_ssize_t, threshold: cython.float, best: pointer[Scored]
) -> Py_ssize_t:
    """List a judged text's best labels, best first, and return how many. `best` has room for k + 1."""
    if not judge.found[place]:
        return 0
    model, heap = judge.batch.model, Heap(best, 0, k)
    if judge.is_tree:
        hidden = judge.hidden + place * model.dim
        walk_tree(model, hidden, threshold, address(heap), judge.stack, judge.batch.work)
    else:
        offer_labels(judge.probabilities + place * judge.labels, judge.labels, threshold, address(heap))
    sort_best_first(address(heap))
    for i in range(heap.size):
        best[i].score = min(best[i].score, CERTAIN)
    return heap.size


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def list_best_labels(
    judge: pointer[Judge],
    first: Py_ssize_t,
    count: Py_ssize_t,
    k: Py_ssize_t,
    threshold: cython.float,
    lists: pointer[Scored],
) -> cython.int:
    """Fill `lists` (count, k + 1) for the texts from `first` on. Each list ends at NO_LABEL."""
    for i in range(count):
        best = lists + i * (k + 1)
        found = rank_labels(judge, judge_text(judge, first + i), k, threshold, best)
        best[found].index = NO_LABEL
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def fill_top_labels(
    judge: pointer[Judge],
    k: Py_ssize_t,
    threshold: cython.float,
    best: pointer[Scored],
    labels: pointer[int32_t],
    scores: p_float,
) -> cython.int:
    """Fill `labels` and `scores`, both (texts, k). `best` is for `rank_labels`."""
    for i in range(judge.batch.size):
        found = rank_labels(judge, judge_text(judge, i), k, threshold, best)
        for j in range(found):
            labels[i * k + j], scores[i * k + j] = best[j].index, best[j].score
        for j in range(found, k):
            labels[i * k + j], scores[i * k + j] = NO_LABEL, 0
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def finish_probabilities(judge: pointer[Judge], place: Py_ssize_t, best: pointer[Scored]) -> cython.int:
    """Make a judged text's probabilities those that `rank_labels` would give."""
    probabilities = judge.probabilities + place * judge.labels
    if judge.is_tree or not judge.found[place]:
        clear(probabilities, judge.labels)
        for i in range(rank_labels(judge, place, judge.labels, 0, best)):
            probabilities[best[i].index] = best[i].score
        return 0
    for label in range(judge.labels):
        is_number: bint = probabilities[label] >= 0
        probabilities[label] = min(probabilities[label] + EPSILON, CERTAIN) if is_number else 0
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def fill_probabilities(
    judge: pointer[Judge], wanted: pointer[int32_t], width: Py_ssize_t, best: pointer[Scored], out: p_float
) -> cython.int:
    """Fill `out` (texts, width) for the `wanted` labels. `best` has room for every label and one more."""
    for i in range(judge.batch.size):
        place = judge_text(judge, i)
        finish_probabilities(judge, place, best)
        for j in range(width):
            out[i * width + j] = judge.probabilities[place * judge.labels + wanted[j]]
    return 0
