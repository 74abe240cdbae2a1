"""A classifier's calls on texts. They read its table of label scores, if it has one."""

import gc
from typing import Any

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_double, p_float, pointer, void
from cython.cimports import numpy as cnp
from cython.cimports.libc.stdint import int32_t

from ftstore.errors import OptionError
from ftstore.kernels.api.binding import FLOAT32, INT32, data_of, decode, require, view_bytes
from ftstore.kernels.api.call import Call, Rule, Tally, floats_of, new_vectors
from ftstore.kernels.api.core import Core
from ftstore.kernels.api.mending import mend_texts
from ftstore.kernels.api.text_calls import finish_texts, start_texts
from ftstore.kernels.base.arith import clear, line_aligned
from ftstore.kernels.base.heap import Heap, Scored, sort_best_first
from ftstore.kernels.base.interrupts import spend
from ftstore.kernels.base.shortcuts import BY_LABEL_SCORES
from ftstore.kernels.base.spans import Span, hash_word
from ftstore.kernels.classify.losses import EPSILON, offer_labels, to_probabilities, walk_tree, write_logits
from ftstore.kernels.classify.memo import Memo
from ftstore.kernels.classify.pooling import ALL_ROWS, pool_text
from ftstore.kernels.table.rows import Work
from ftstore.kernels.table.words import find_word, word_at
from ftstore.kernels.text.reading import Reading
from ftstore.kernels.text.tokens import Text
from ftstore.kernels.vectors.compose import HIERARCHICAL, ModelView

# Texts are scored in blocks, which share a pass over the output rows.
Judge = cython.struct(
    model=pointer[ModelView],
    reading=pointer[Reading],
    work=pointer[Work],
    texts=pointer[Text],
    size=Py_ssize_t,
    block=Py_ssize_t,  # 1 or 8
    found=bint[8],  # whether the text has a row
    hidden=p_float,  # (block, dim)
    probabilities=p_float,  # (block, labels)
    stack=pointer[Scored],
    entries=pointer[Scored],  # the caller's
)
# What `predict` gives for a text: (label, probability) pairs, or labels and an array as fastText has
# them for one text (a tuple and float64) and for one of many (a list and float32).
PAIRS, ONE_OF_ONE, ONE_OF_MANY = range(3)
CERTAIN = declare(cython.const[cython.float], 1)
WAITING_ENTRIES = declare(cython.const[cython.int], 16384)  # before they become Python objects


@cython.ccall
def check_classifier(core: Core, k: Py_ssize_t = 1) -> void:
    if not core.view.classifier.loss:
        raise OptionError(f"{core.name}: this model has word vectors only; it is not a classifier")
    if k < 1 and k != -1:
        raise OptionError(f"k must be at least 1, or -1 for all labels, not {k}")


@cython.cfunc
def start_judging(
    core: Core,
    texts: Any,
    rule: Rule,
    mends: bint,
    tally: Tally | None,
    judge: pointer[Judge],
    entries: Py_ssize_t,
) -> Call:
    scorer: Core = core if core.scorer is None else core.scorer
    model = address(scorer.view)
    labels = model.classifier.labels.size
    require(labels > 0 and rule.pooling == ALL_ROWS, "no labels to predict")
    call = start_texts(scorer, texts, rule, tally)
    if scorer is not core:
        call.work.shortcuts |= BY_LABEL_SCORES
    if mends:
        mend_texts(core, call)
    judge.model, judge.reading, judge.work = model, address(call.reading), address(call.work)
    judge.texts, judge.size = call.texts, call.text_count
    judge.block = 8 if call.text_count > 1 and labels <= 16384 else 1
    floats = judge.block * (model.dim + labels)
    start = call.reserve(64 + 4 * floats + 8 * (labels + 1 + entries))
    judge.hidden = cast(p_float, line_aligned(start))
    judge.probabilities = judge.hidden + judge.block * model.dim
    judge.stack = cast(pointer[Scored], judge.hidden + floats)
    judge.entries = judge.stack + labels + 1
    return call


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def judge_text(judge: pointer[Judge], number: Py_ssize_t) -> Py_ssize_t:
    """The text's place in its block, which is scored when its first text is asked for."""
    model, place = judge.model, number & (judge.block - 1)
    if place:
        return place
    size, labels = min(judge.block, judge.size - number), model.classifier.labels.size
    for i in range(size):
        hidden = judge.hidden + i * model.dim
        judge.found[i] = pool_text(model, judge.texts[number + i], judge.reading, hidden, judge.work)
    if model.classifier.loss != HIERARCHICAL:
        memo = cast(pointer[Memo], judge.reading.memo)
        memo.backwards = not memo.backwards
        write_logits(model, judge.hidden, size, memo.backwards, judge.probabilities, judge.work)
        for i in range(size):
            to_probabilities(model, judge.probabilities + i * labels)
    return spend(address(judge.reading.watch), size * labels >> 4)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def rank_labels(
    judge: pointer[Judge],
    number: Py_ssize_t,
    k: Py_ssize_t,
    threshold: cython.float,
    entries: pointer[Scored],
) -> Py_ssize_t:
    """List a text's best labels, best first, and return how many. `entries` has room for k + 1."""
    model, place, heap = judge.model, judge_text(judge, number), Heap(entries, 0, k)
    labels = model.classifier.labels.size
    if judge.found[place] and model.classifier.loss == HIERARCHICAL:
        walk_tree(model, judge.hidden + place * model.dim, threshold, address(heap), judge.stack, judge.work)
    elif judge.found[place]:
        offer_labels(judge.probabilities + place * labels, labels, threshold, address(heap))
    sort_best_first(address(heap))
    for i in range(heap.size):
        entries[i].score = min(entries[i].score, CERTAIN)
    return heap.size


@cython.cfunc
def prediction(judge: pointer[Judge], entries: pointer[Scored], shape: cython.int, names: list | None) -> Any:
    """`entries` ends at an index of -1. `names` has the labels that the call has decoded so far."""
    labels: list = []
    while entries[len(labels)].index >= 0:
        entry = entries[len(labels)]
        label = None if names is None else names[entry.index]
        if label is None:
            label = decode(word_at(address(judge.model.classifier.labels), entry.index, judge.work))
            if names is not None:
                names[entry.index] = label
        labels.append((label, entry.score) if shape == 0 else label)
    size: cnp.npy_intp = len(labels)
    if shape == 0:
        return labels
    if shape == 1:
        doubles = cnp.PyArray_EMPTY(1, address(size), cnp.NPY_FLOAT64, 0)
        for i in range(size):
            cast(p_double, cnp.PyArray_DATA(doubles))[i] = entries[i].score
        return tuple(labels), doubles
    floats = new_vectors(-1, size)
    for i in range(size):
        floats_of(floats)[i] = entries[i].score
    return labels, floats


def predict(
    core: Core,
    texts: Any,
    rule: Rule,
    mends: bint,
    k: Py_ssize_t,
    threshold: cython.float,
    tally: Tally | None = None,
    shape: cython.int = 0,
) -> list:
    """For each text, its best labels and their probabilities. Unless it `mends`, they are fastText's."""
    check_classifier(core, k)
    k = core.view.classifier.labels.size if k < 0 else min(k, core.view.classifier.labels.size)
    step: Py_ssize_t = max(1, min(len(texts), WAITING_ENTRIES // (k + 1)))
    judge = declare(Judge)
    call = start_judging(core, texts, rule, mends, tally, address(judge), step * (k + 1))
    results: list = []
    labels: Py_ssize_t = judge.model.classifier.labels.size
    names: list | None = [None] * labels if judge.size > 1 and k * judge.size > labels // 4 else None
    while len(results) < judge.size:
        first = len(results)
        size = min(step, judge.size - first)
        with cython.nogil:
            for i in range(size):
                entries = judge.entries + i * (k + 1)
                found = rank_labels(address(judge), first + i, k, threshold, entries)
                entries[found].index = -1
        # These lists hold no cycles, and collecting as they are made would take a tenth of the time.
        pauses: bint = size > 100 and gc.isenabled()
        try:
            if pauses:
                gc.disable()
            for i in range(size):
                results.append(prediction(address(judge), judge.entries + i * (k + 1), shape, names))
        finally:
            if pauses:
                gc.enable()
        spend(address(call.reading.watch), size * k)
    finish_texts(core, call, tally)
    return results


def write_top_labels(
    core: Core,
    texts: Any,
    rule: Rule,
    mends: bint,
    threshold: cython.float,
    indexes: Any,
    out: Any,
    tally: Tally,
) -> None:
    """Fill int32 `indexes` and float32 `out`, both (texts, k), with -1 and 0 where there is no label."""
    k: Py_ssize_t = out.shape[1]
    require(k > 0, "no labels to predict")
    judge = declare(Judge)
    call = start_judging(core, texts, rule, mends, tally, address(judge), k + 1)
    labels = cast(pointer[int32_t], data_of(indexes, INT32, judge.size * k))
    scores = cast(p_float, data_of(out, FLOAT32, judge.size * k))
    with cython.nogil:
        for i in range(judge.size):
            found = rank_labels(address(judge), i, k, threshold, judge.entries)
            for j in range(k):
                labels[i * k + j] = judge.entries[j].index if j < found else -1
                scores[i * k + j] = judge.entries[j].score if j < found else 0
    finish_texts(core, call, tally)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def every_probability(judge: pointer[Judge], number: Py_ssize_t) -> Py_ssize_t:
    """Leave a text's probabilities, as `predict` gives them, in its place, and return that."""
    labels, place = judge.model.classifier.labels.size, number & (judge.block - 1)
    probabilities = judge.probabilities + place * labels
    if judge.model.classifier.loss == HIERARCHICAL:
        clear(probabilities, labels)
        for i in range(rank_labels(judge, number, labels, 0, judge.entries)):
            probabilities[judge.entries[i].index] = judge.entries[i].score
        return place
    judge_text(judge, number)
    for label in range(labels):
        counts: bint = judge.found[place] and probabilities[label] >= 0
        probabilities[label] = min(probabilities[label] + EPSILON, CERTAIN) if counts else 0
    return place


def write_probabilities(
    core: Core, texts: Any, rule: Rule, mends: bint, wanted: Any, out: Any, tally: Tally
) -> None:
    """Fill float32 `out`, with a row for each text and a column for each of the int32 labels `wanted`."""
    labels, width = core.view.classifier.labels.size, cast(Py_ssize_t, len(wanted))
    columns = cast(pointer[int32_t], data_of(wanted, INT32, width))
    for j in range(width):
        require(0 <= columns[j] < labels, "a label is out of range")
    judge = declare(Judge)
    call = start_judging(core, texts, rule, mends, tally, address(judge), labels + 1)
    rows = cast(p_float, data_of(out, FLOAT32, judge.size * width))
    with cython.nogil:
        for i in range(judge.size):
            probabilities = judge.probabilities + every_probability(address(judge), i) * labels
            for j in range(width):
                rows[i * width + j] = probabilities[columns[j]]
    finish_texts(core, call, tally)


def label_index(core: Core, label: Any) -> int:
    """Negative if the model has no such label."""
    call, span = core.start(), declare(Span)
    call.pinned.append(view_bytes(label, address(span)))
    index = find_word(address(core.view.classifier.labels), span, hash_word(span), address(call.work))
    core.finish(call)
    return index
