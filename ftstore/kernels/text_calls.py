"""The calls on texts. Each reads its texts under a `Rule`, and adds what it met to a `Tally`."""

from typing import Any

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, pointer, void
from cython.cimports.libc.stdlib import malloc

from ftstore.kernels.arith import normalize
from ftstore.kernels.binding import FLOAT32, data_of, decode, require
from ftstore.kernels.call import Call, Rule, Tally, floats_of, new_vectors
from ftstore.kernels.classify import rank_labels
from ftstore.kernels.compose import Group
from ftstore.kernels.core import Core
from ftstore.kernels.heap import Heap, Scored
from ftstore.kernels.pooling import ALL_ROWS, pool_text
from ftstore.kernels.sentences import next_group, start_reading, write_sentence
from ftstore.kernels.space import TEXTS_AT_ONCE, write_mapped
from ftstore.kernels.sums import spend
from ftstore.kernels.tokens import AUTO
from ftstore.kernels.words import word_at


@cython.cfunc
def start_texts(core: Core, texts: Any, rule: Rule, tally: Tally | None) -> Call:
    call = core.start()
    if rule.splitting == AUTO and not core.has_frequencies:
        core.bind_frequencies()
    if tally is not None:
        call.reading.watch.stopped = address(tally.stopped)
    if rule.width:
        require(rule.space.dim == core.view.dim, "the semantic space belongs to another model")
        call.reading.space = address(rule.space)
    call.add_texts(texts, rule)
    call.reading.spells = core.view.raw or core.view.classifier.loss
    if call.reading.pieces != cython.NULL:
        call.reading.pieces.model = address(core.view)
        call.reading.pieces.work = address(call.work)
    return call


@cython.cfunc
def finish_texts(core: Core, call: Call, tally: Tally | None) -> void:
    core.finish(call)
    if tally is not None:
        tally.tokens += call.reading.tokens
        tally.composed += call.reading.composed
        tally.lost += call.reading.lost
        tally.listed += call.reading.listed
        tally.phrases += call.reading.phrases
        tally.sentences += call.reading.sentences


def tokenize(core: Core, texts: Any, rule: Rule) -> list:
    call = start_texts(core, texts, rule, None)
    view, work, reading = address(core.view), address(call.work), address(call.reading)
    reading.spells = True
    group = declare(Group)
    results = []
    for i in range(call.text_count):
        start_reading(view, reading, call.texts[i])
        tokens = []
        while next_group(view, reading, address(group), work):
            for k in range(group.size):
                tokens.append(decode(group.words[k]))
        results.append(tokens)
    finish_texts(core, call, None)
    return results


def embed(core: Core, texts: Any, rule: Rule, unit: bint, out: Any, tally: Tally | None = None) -> Any:
    """Fill `out`, float32 with a row for each text, and return it."""
    call = start_texts(core, texts, rule, tally)
    view, work, reading = address(core.view), address(call.work), address(call.reading)
    rows = cast(p_float, data_of(out, FLOAT32, call.text_count * (rule.width or view.dim)))
    if rule.pooling != ALL_ROWS:
        call.keep_rows(view.dim)
    if rule.width:
        call.centred = cast(p_float, malloc(4 * TEXTS_AT_ONCE * view.dim))
        if call.centred == cython.NULL:
            raise MemoryError
    with cython.nogil:
        for i in range(call.text_count):
            if rule.width:
                waiting = i % TEXTS_AT_ONCE
                pool_text(view, call.texts[i], reading, call.centred + waiting * view.dim, work)
                if waiting == TEXTS_AT_ONCE - 1 or i == call.text_count - 1:
                    write_mapped(reading.space, call.centred, waiting + 1, rows + (i - waiting) * rule.width)
                continue
            pool_text(view, call.texts[i], reading, rows + i * view.dim, work)
            if unit:
                normalize(rows + i * view.dim, view.dim)
    finish_texts(core, call, tally)
    return out


def count_tokens(core: Core, texts: Any, rule: Rule, tally: Tally) -> None:
    call, out = start_texts(core, texts, rule, tally), new_vectors(-1, core.view.dim)
    view, work, reading = address(core.view), address(call.work), address(call.reading)
    vector, reading.counting = floats_of(out), True
    with cython.nogil:
        for i in range(call.text_count):
            write_sentence(view, call.texts[i], reading, vector, work)
    finish_texts(core, call, tally)


def predict(
    core: Core, texts: Any, rule: Rule, k: Py_ssize_t, threshold: cython.float, tally: Tally | None = None
) -> list:
    """For each text, its best (label, probability) pairs."""
    view = address(core.view)
    labels = view.classifier.labels.size
    require(labels > 0 and k != 0, "no labels to predict")
    k = labels if k < 0 else min(k, labels)
    call = start_texts(core, texts, rule, tally)
    work, reading, size = address(call.work), address(call.reading), call.text_count
    room = size * (k + 1)
    entries = cast(pointer[Scored], call.reserve(8 * (room + labels + 1) + 4 * view.dim))
    hidden = cast(p_float, entries + room + labels + 1)
    heap = declare(Heap)
    with cython.nogil:
        for i in range(size):
            heap = Heap(entries + i * (k + 1), 0, k)
            if pool_text(view, call.texts[i], reading, hidden, work):
                rank_labels(view, hidden, threshold, address(heap), entries + room, work)
            heap.entries[heap.size].index = -1
            spend(address(reading.watch), labels >> 4)
    results = []
    for i in range(size):
        pairs, entry = [], entries + i * (k + 1)
        while entry.index >= 0:
            label = word_at(address(view.classifier.labels), entry.index, work)
            pairs.append((decode(label), min(entry.score, 1.0)))
            entry += 1
        results.append(pairs)
        spend(address(reading.watch), len(pairs))
    finish_texts(core, call, tally)
    return results
