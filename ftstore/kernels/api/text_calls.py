"""The calls on texts. Each reads its texts under a `Rule`, and adds what it met to a `Tally`."""

from typing import Any

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, p_uchar, void
from cython.cimports.libc.stdlib import malloc

from ftstore.kernels.api.binding import FLOAT32, data_of, decode, require
from ftstore.kernels.api.call import Call, Rule, Tally, floats_of, new_vectors
from ftstore.kernels.api.core import Core
from ftstore.kernels.api.memos import MOST_KNOWN, borrow_known_words
from ftstore.kernels.base.arith import normalize
from ftstore.kernels.classify.pooling import ALL_ROWS, pool_text
from ftstore.kernels.table.rows import fetch_bytes
from ftstore.kernels.table.words import Group
from ftstore.kernels.text.reading import next_group, start_reading
from ftstore.kernels.text.sentences import write_sentence
from ftstore.kernels.text.space import TEXTS_AT_ONCE, write_mapped
from ftstore.kernels.text.tokens import AUTO


@cython.cfunc
def start_texts(core: Core, texts: Any, rule: Rule, tally: Tally | None) -> Call:
    call = core.start()
    if rule.splitting == AUTO and not core.view.subwords.kind:
        with cython.critical_section(core):
            if not core.has_frequencies:
                core.bind_frequencies()
    if tally is not None:
        call.reading.watch.stopped = address(tally.stopped)
    if rule.width:
        require(rule.space.dim == core.view.dim, "the semantic space belongs to another model")
        call.reading.space = address(rule.space)
    call.add_texts(texts, rule)
    if core.view.subwords.kind:
        call.known_words = borrow_known_words(core.known_words, address(call.reading.segmenter))
    if rule.pooling == ALL_ROWS:
        loan = core.memos.lend(address(core.view), call.text_bytes(), address(call.work))
        call.reading.memo = loan.owned.memo
        call.pinned.append(loan)
    call.reading.spells = core.view.raw or core.view.classifier.loss
    if call.reading.auto_tokenizer != cython.NULL:
        call.reading.auto_tokenizer.model = address(core.view)
        call.reading.auto_tokenizer.work = address(call.work)
    return call


@cython.cfunc
def finish_texts(core: Core, call: Call, tally: Tally | None) -> void:
    core.finish(call)
    if call.known_words is not None and len(core.known_words) < MOST_KNOWN:
        core.known_words.append(call.known_words)
    if tally is None:
        return
    with cython.critical_section(tally):
        tally.tokens += call.reading.tokens
        tally.composed += call.reading.composed
        tally.lost += call.reading.lost
        tally.listed += call.reading.listed
        tally.phrases += call.reading.phrases
        tally.sentences += call.reading.sentences


def tokenize(core: Core, texts: Any, rule: Rule, numbered: bint = False) -> list:
    """Each text's tokens; if `numbered`, their entries."""
    call = start_texts(core, texts, rule, None)
    view, work, reading = address(core.view), address(call.work), address(call.reading)
    reading.spells = not numbered
    group = declare(Group)
    results = []
    for i in range(call.text_count):
        start_reading(view, reading, call.texts[i])
        tokens = []
        while next_group(view, reading, address(group), work):
            for k in range(group.size):
                tokens.append(group.entries[k] if numbered else decode(group.words[k]))
        results.append(tokens)
    finish_texts(core, call, None)
    return results


def embed(core: Core, texts: Any, rule: Rule, unit: bint, out: Any, tally: Tally | None = None) -> Any:
    """Fill `out`, float32 with a row for each text, and return it."""
    core.require_vectors()
    call = start_texts(core, texts, rule, tally)
    view, work, reading = address(core.view), address(call.work), address(call.reading)
    width: Py_ssize_t = rule.width or view.dim
    rows = cast(p_float, data_of(out, FLOAT32, call.text_count * width))
    if rule.pooling != ALL_ROWS and not view.subwords.kind:
        call.keep_rows(view.dim)
    if rule.width:
        call.centred = cast(p_float, malloc(4 * TEXTS_AT_ONCE * view.dim))
        if call.centred == cython.NULL:
            raise MemoryError
    with cython.nogil:
        for i in range(call.text_count):
            # This text's row and the next text's start are in no cache, and are not needed for a while.
            fetch_bytes(cast(p_uchar, rows + i * width), 4 * min(width, 512))
            if i + 1 < call.text_count and call.texts[i + 1].count:
                fetch_bytes(call.texts[i + 1].spans.data, 128)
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
