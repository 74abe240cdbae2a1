"""The calls on texts. Each reads its texts under a `Rule`, and adds what it met to a `Tally`."""

from typing import Any

import cython
import numpy as np
from cython import address, bint, cast, declare, p_float, pointer, void

from ftstore.kernels.api.binding import FLOAT32, data_of, decode, require
from ftstore.kernels.api.call import Call, Rule, Tally, floats_of
from ftstore.kernels.api.character_file import load_characters
from ftstore.kernels.api.core import Core
from ftstore.kernels.api.memos import MOST_KNOWN, borrow_known_words
from ftstore.kernels.classify.embedding import Batch, count_batch, embed_batch, embed_batch_in_space
from ftstore.kernels.classify.pooling import ALL_ROWS
from ftstore.kernels.table.words import Group
from ftstore.kernels.text.familiarity import Familiarity, count_texts
from ftstore.kernels.text.kept_rows import new_kept_rows
from ftstore.kernels.text.reading import expect_texts, next_group, start_reading
from ftstore.kernels.text.space import TEXTS_AT_ONCE
from ftstore.kernels.text.tokens import AUTO
from ftstore.kernels.vectors.compose import entry_word, is_classifier

# A call keeps common words' rows if its texts are long enough to repeat them, and the rows fit a cache.
FEWEST_BYTES_FOR_KEEPING = declare(cython.const[cython.int], 8192)
WIDEST_KEPT_ROW = declare(cython.const[cython.int], 1024)


@cython.cfunc
def start_texts(core: Core, texts: Any, rule: Rule, tally: Tally | None) -> Call:
    call = core.start()
    if rule.splitting == AUTO and not core.view.subwords.kind:
        core.need_frequencies()
    if tally is not None:
        call.reading.watch.stopped = address(tally.stopped)
    if rule.width:
        require(rule.space.dim == core.view.dim, "the semantic space belongs to another model")
        call.reading.space = address(rule.space)
    call.add_texts(texts, rule)
    if core.view.subwords.kind:
        call.known_words = borrow_known_words(core.known_words, address(call.reading.segmenter))
    if rule.pooling == ALL_ROWS:
        loan = core.memos.lend(address(core.view), call.text_bytes, address(call.work))
        call.reading.memo = loan.owned.memo
        call.pinned.append(loan)
    call.reading.spells = core.view.raw or is_classifier(address(core.view))
    if call.reading.auto_tokenizer != cython.NULL:
        call.reading.auto_tokenizer.model = address(core.view)
        call.reading.auto_tokenizer.work = address(call.work)
    return call


@cython.cfunc
@cython.exceptval(check=False)
def batch_of(core: Core, call: Call) -> Batch:
    return Batch(address(core.view), address(call.reading), address(call.work), call.texts, call.text_count)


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
    reading.spells, reading.outlook.only_finds = not numbered, True
    group = declare(Group)
    results = []
    for i in range(call.text_count):
        expect_texts(reading, call.texts + i + 1, call.text_count - i - 1)
        start_reading(view, reading, call.texts[i])
        tokens = []
        while next_group(view, reading, address(group), work):
            for k in range(group.size):
                entry, word = group.entries[k], group.words[k]
                if view.rowless.size and entry >= 0:
                    word = entry_word(view, entry, work)
                tokens.append(entry if numbered else decode(word))
        results.append(tokens)
    finish_texts(core, call, None)
    return results


def embed(core: Core, texts: Any, rule: Rule, unit: bint, out: Any, tally: Tally | None = None) -> Any:
    """Fill `out`, float32 with a row for each text, and return it."""
    core.require_vectors()
    call = start_texts(core, texts, rule, tally)
    batch, dim = batch_of(core, call), core.view.dim
    rows = cast(p_float, data_of(out, FLOAT32, batch.size * (rule.width or dim)))
    pools_words: bint = rule.pooling != ALL_ROWS and not core.view.subwords.kind
    if pools_words and call.text_bytes >= FEWEST_BYTES_FOR_KEEPING and dim <= WIDEST_KEPT_ROW:
        call.reading.kept = new_kept_rows(address(call.arena), dim)
    if rule.width:
        centred = cast(p_float, call.take(TEXTS_AT_ONCE * dim, cython.sizeof(cython.float)))
        with cython.nogil:
            embed_batch_in_space(batch, centred, rows)
    else:
        with cython.nogil:
            embed_batch(batch, unit, rows)
    finish_texts(core, call, tally)
    return out


def count_tokens(core: Core, texts: Any, rule: Rule, tally: Tally) -> None:
    call = start_texts(core, texts, rule, tally)
    batch, spare = batch_of(core, call), cast(p_float, call.take(core.view.dim, cython.sizeof(cython.float)))
    with cython.nogil:
        count_batch(batch, spare)
    finish_texts(core, call, tally)


def familiarity(core: Core, texts: Any, rule: Rule, until_unstored: bint) -> Any:
    """Float32 (texts, 4): the fields of a `Familiarity` for each text."""
    load_characters()
    core.need_frequencies()
    call = start_texts(core, texts, rule, None)
    call.reading.outlook.only_finds = True
    batch = batch_of(core, call)
    out = np.zeros((batch.size, cython.sizeof(Familiarity) // cython.sizeof(cython.float)), np.float32)
    known = cast(pointer[Familiarity], floats_of(out))
    with cython.nogil:
        count_texts(batch.model, batch.texts, batch.size, until_unstored, batch.reading, known, batch.work)
    finish_texts(core, call, None)
    return out
