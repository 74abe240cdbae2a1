"""A classifier's calls on texts. They read its table of label scores, if it has one."""

import gc
from typing import Any

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_double, p_float, pointer, void
from cython.cimports import numpy as cnp
from cython.cimports.libc.stdint import int32_t

from ftstore.errors import OptionError
from ftstore.kernels.api.binding import FLOAT32, INT32, data_of, decode, require, view_bytes
from ftstore.kernels.api.call import Call, Rule, Tally, floats_of, new_vector
from ftstore.kernels.api.core import Core
from ftstore.kernels.api.mending import mend_texts
from ftstore.kernels.api.text_calls import batch_of, finish_texts, start_texts
from ftstore.kernels.base.heap import Scored
from ftstore.kernels.base.interrupts import spend
from ftstore.kernels.base.shortcuts import BY_DECODED_LABEL, BY_LABEL_SCORES
from ftstore.kernels.base.spans import Span, hash_word
from ftstore.kernels.classify.judging import (
    NO_LABEL,
    Judge,
    equip_judge,
    fill_probabilities,
    fill_top_labels,
    list_best_labels,
)
from ftstore.kernels.classify.pooling import ALL_ROWS
from ftstore.kernels.table.words import find_word, word_at
from ftstore.kernels.vectors.compose import is_classifier

# The shapes of what `predict` gives for a text: (label, probability) pairs, or labels and an array as
# fastText has them for one text (a tuple and float64) and for one of many (a list and float32).
AS_PAIRS = declare(cython.const[cython.int], 0)
AS_ONE_OF_ONE = declare(cython.const[cython.int], 1)
AS_ONE_OF_MANY = declare(cython.const[cython.int], 2)
PAIRS, ONE_OF_ONE, ONE_OF_MANY = AS_PAIRS, AS_ONE_OF_ONE, AS_ONE_OF_MANY  # for Python
ALL_LABELS = declare(cython.const[cython.int], -1)  # as `k`
WAITING_ENTRIES = declare(cython.const[cython.int], 16384)  # before they become Python objects
FEWEST_TEXTS_FOR_PAUSE = declare(cython.const[cython.int], 100)  # of the garbage collector


@cython.ccall
def check_classifier(core: Core, k: Py_ssize_t = 1) -> void:
    if not is_classifier(address(core.view)):
        raise OptionError(f"{core.name}: this model has word vectors only; it is not a classifier")
    if k < 1 and k != ALL_LABELS:
        raise OptionError(f"k must be at least 1, or -1 for all labels, not {k}")


@cython.cfunc
def start_judging(
    core: Core, texts: Any, rule: Rule, mends: bint, tally: Tally | None, judge: pointer[Judge]
) -> Call:
    scorer: Core = core if core.scorer is None else core.scorer
    require(scorer.view.classifier.labels.size > 0 and rule.pooling == ALL_ROWS, "no labels to predict")
    call = start_texts(scorer, texts, rule, tally)
    if scorer is not core:
        call.work.shortcuts |= BY_LABEL_SCORES
    batch = batch_of(scorer, call)
    if mends:
        mend_texts(core, call, batch)
    equip_judge(judge, batch, address(call.arena))
    return call


@cython.cfunc
def take_entries(call: Call, count: Py_ssize_t) -> pointer[Scored]:
    return cast(pointer[Scored], call.take(count, cython.sizeof(Scored)))


@cython.cfunc
@cython.inline
def label_name(judge: pointer[Judge], index: Py_ssize_t, names: list | None) -> Any:
    """`names`, if the call keeps them, has the labels that it has decoded so far."""
    batch = address(judge.batch)
    if names is not None and names[index] is not None:
        batch.work.shortcuts |= BY_DECODED_LABEL
        return names[index]
    name = decode(word_at(address(batch.model.classifier.labels), index, batch.work))
    if names is not None:
        names[index] = name
    return name


@cython.cfunc
def prediction(judge: pointer[Judge], best: pointer[Scored], shape: cython.int, names: list | None) -> Any:
    size: cnp.npy_intp = 0
    while best[size].index != NO_LABEL:
        size += 1
    if shape == AS_PAIRS:
        return [(label_name(judge, best[i].index, names), best[i].score) for i in range(size)]
    labels = [label_name(judge, best[i].index, names) for i in range(size)]
    if shape == AS_ONE_OF_ONE:
        doubles = cnp.PyArray_EMPTY(1, address(size), cnp.NPY_FLOAT64, 0)
        for i in range(size):
            cast(p_double, cnp.PyArray_DATA(doubles))[i] = best[i].score
        return tuple(labels), doubles
    floats = new_vector(size)
    for i in range(size):
        floats_of(floats)[i] = best[i].score
    return labels, floats


def predict(
    core: Core,
    texts: Any,
    rule: Rule,
    mends: bint,
    k: Py_ssize_t,
    threshold: cython.float,
    tally: Tally | None = None,
    shape: cython.int = AS_PAIRS,
) -> list:
    """For each text, its best labels and their probabilities. Unless it `mends`, they are fastText's."""
    check_classifier(core, k)
    judge = declare(Judge)
    call = start_judging(core, texts, rule, mends, tally, address(judge))
    k = judge.labels if k == ALL_LABELS else min(k, judge.labels)
    step: Py_ssize_t = max(1, min(call.text_count, WAITING_ENTRIES // (k + 1)))
    lists = take_entries(call, step * (k + 1))
    labels_repeat: bint = call.text_count > 1 and k * call.text_count > judge.labels // 4
    names: list | None = [None] * judge.labels if labels_repeat else None
    results: list = []
    while len(results) < call.text_count:
        first = len(results)
        size = min(step, call.text_count - first)
        with cython.nogil:
            list_best_labels(address(judge), first, size, k, threshold, lists)
        # These lists hold no cycles, and collecting as they are made would take a tenth of the time.
        pauses: bint = size > FEWEST_TEXTS_FOR_PAUSE and gc.isenabled()
        try:
            if pauses:
                gc.disable()
            for i in range(size):
                results.append(prediction(address(judge), lists + i * (k + 1), shape, names))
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
    call = start_judging(core, texts, rule, mends, tally, address(judge))
    labels = cast(pointer[int32_t], data_of(indexes, INT32, call.text_count * k))
    scores = cast(p_float, data_of(out, FLOAT32, call.text_count * k))
    best = take_entries(call, k + 1)
    with cython.nogil:
        fill_top_labels(address(judge), k, threshold, best, labels, scores)
    finish_texts(core, call, tally)


def write_probabilities(
    core: Core, texts: Any, rule: Rule, mends: bint, wanted: Any, out: Any, tally: Tally
) -> None:
    """Fill float32 `out`, with a row for each text and a column for each of the int32 labels `wanted`."""
    labels, width = core.view.classifier.labels.size, cast(Py_ssize_t, len(wanted))
    columns = cast(pointer[int32_t], data_of(wanted, INT32, width))
    for j in range(width):
        require(0 <= columns[j] < labels, "a label is out of range")
    judge = declare(Judge)
    call = start_judging(core, texts, rule, mends, tally, address(judge))
    rows = cast(p_float, data_of(out, FLOAT32, call.text_count * width))
    best = take_entries(call, labels + 1)
    with cython.nogil:
        fill_probabilities(address(judge), columns, width, best, rows)
    finish_texts(core, call, tally)


def label_index(core: Core, label: Any) -> int:
    """Negative if the model has no such label."""
    call, span = core.start(), declare(Span)
    call.pinned.append(view_bytes(label, address(span)))
    index = find_word(address(core.view.classifier.labels), span, hash_word(span), address(call.work))
    core.finish(call)
    return index
