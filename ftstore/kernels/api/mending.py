"""Mends the texts that a classifier would misread, which `classify/misreading.py` finds.

A word that the model stores is never changed.
"""

import re

import cython
from cython import Py_ssize_t, address, bint, void

from ftstore.kernels.api.binding import view_bytes
from ftstore.kernels.api.call import Call, lowered
from ftstore.kernels.api.character_file import load_characters
from ftstore.kernels.api.core import Core
from ftstore.kernels.base.characters import (
    read_point,
)
from ftstore.kernels.base.spans import Span
from ftstore.kernels.classify.embedding import Batch
from ftstore.kernels.classify.misreading import PLAIN_SPACE, is_any_space, is_capital, next_oddity

# A model knows capitals if it stores a share of its commonest words in them, so the file need not say.
# The share of all its words that are in capitals would not do, since most of those are abbreviations.
SEARCHED_WORDS, JUDGED_WORDS, KNOWN_SHARE = 2000, 200, 0.1
FEWEST_LETTERS = 3  # in capitals, most shorter words are also abbreviations

# Words are taken one at a time, since a list of them would take fifty times the memory of the text.
PLAIN_WORD = re.compile(rb"\S+")
DOTTED_CAPITAL_I, DOTLESS_SMALL_I = "İ".encode(), "ı".encode()


@cython.cfunc
def knows_capitals(core: Core) -> bint:
    if core.memos.knows_capitals is None:
        words = [word for word in core.words(0, SEARCHED_WORDS) if len(word) >= FEWEST_LETTERS]
        raised = [word.upper() for word in words if word.isalpha()]
        judged = [word for word in raised if is_capital(ord(word[0]))][:JUDGED_WORDS]
        known = sum([core.index(word) >= 0 for word in judged])
        core.memos.knows_capitals = known > KNOWN_SHARE * len(judged)
    return core.memos.knows_capitals


@cython.cfunc
def with_plain_spaces(word: bytes) -> bytes:
    span, spelled = Span(word, len(word)), bytearray()
    at: Py_ssize_t = 0
    while at < span.size:
        start = at
        if is_any_space(read_point(span, address(at))):
            spelled.append(PLAIN_SPACE)
        else:
            spelled += word[start:at]
    return bytes(spelled)


@cython.cfunc
def respaced(core: Core, text: bytes) -> bytes:
    mended = bytearray()
    for match in PLAIN_WORD.finditer(text):
        word: bytes = match[0]
        mended += word if core.index(word) >= 0 else with_plain_spaces(word)
        mended.append(PLAIN_SPACE)
    return bytes(mended)


@cython.cfunc
def in_small_letters(core: Core, text: bytes) -> bytes:
    # Where İ is the capital of i, as in Turkish, I is that of ı.
    small_i = DOTLESS_SMALL_I if DOTTED_CAPITAL_I in text else b"i"
    mended = bytearray()
    for match in PLAIN_WORD.finditer(text):
        word: bytes = match[0]
        if core.index(word) < 0:
            word = lowered(word.replace(b"I", small_i).replace(DOTTED_CAPITAL_I, b"i"))
        mended += word
        mended.append(PLAIN_SPACE)
    return bytes(mended)


@cython.cfunc
def mend_texts(core: Core, call: Call, batch: Batch) -> void:
    """Point the call at a mended copy of each text that needs one."""
    load_characters()
    odd = next_oddity(batch, 0)
    while odd.number < batch.size:
        has_odd_case: bint = odd.is_in_capitals and not knows_capitals(core)
        if odd.has_odd_spaces or has_odd_case:
            span = batch.texts[odd.number].spans
            text: bytes = span.data[: span.size]
            if odd.has_odd_spaces:
                text = respaced(core, text)
            if has_odd_case:
                text = in_small_letters(core, text)
            call.pinned.append(view_bytes(text, span))
        odd = next_oddity(batch, odd.number + 1)
