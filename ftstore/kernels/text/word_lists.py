"""The vectors of a list of words."""

import cython
from cython import Py_ssize_t, address, bint, declare, p_float, pointer
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memcpy, memset

from ftstore.kernels.base.arith import copy_floats
from ftstore.kernels.base.interrupts import TOKEN_EFFORT, spend
from ftstore.kernels.base.shortcuts import BY_EARLIER_MENTION
from ftstore.kernels.base.spans import Span, hash_word, same_word, slot_among
from ftstore.kernels.table.rows import Work
from ftstore.kernels.table.words import ABSENT, GROUP_WORDS, Group
from ftstore.kernels.text.reading import Reading
from ftstore.kernels.text.token_mean import write_token_mean
from ftstore.kernels.text.tokens import whole_text
from ftstore.kernels.vectors.compose import ModelView, find_group
from ftstore.kernels.vectors.errands import scout_words
from ftstore.kernels.vectors.sums import write_word

COMPOSED_PLACES = declare(cython.const[cython.int], 256)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def earlier_mention(spans: pointer[Span], at: Py_ssize_t, mentions: pointer[Py_ssize_t]) -> Py_ssize_t:
    """Where the word at `at` stood earlier in the list, if `mentions` still has that; or else `at`."""
    mention = mentions + slot_among(hash_word(spans[at]), COMPOSED_PLACES)
    if not same_word(spans[mention[0]], spans[at]):
        mention[0] = at
    return mention[0]


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def write_words(
    model: pointer[ModelView],
    spans: pointer[Span],
    size: Py_ssize_t,
    known: bint,
    rows: p_float,
    entries: pointer[int64_t],
    reading: pointer[Reading],
    work: pointer[Work],
) -> cython.int:
    """As `Core.vectors` says, but gives each word's entry in place of its index."""
    group, watch = declare(Group), address(reading.watch)
    mentions = declare(Py_ssize_t[256])
    memset(mentions, 0, cython.sizeof(mentions))
    first: Py_ssize_t = 0
    scouted: Py_ssize_t = 0
    while first < size:
        if first >= scouted:
            scouted = first + scout_words(model, spans + first, size - first, known, work)
        group.size = min(size - first, GROUP_WORDS)
        memcpy(group.words, spans + first, group.size * cython.sizeof(Span))
        if known:
            find_group(model, address(group), work)
        for i in range(group.size):
            entry: Py_ssize_t = group.entries[i] if known else ABSENT
            at = first + i
            word, out = spans + at, rows + at * model.dim
            entries[at] = max(entry, ABSENT)
            # Composing adds up many rows, so a word that was composed before is copied.
            earlier = earlier_mention(spans, at, mentions) if entry < 0 else at
            if earlier < at:
                copy_floats(out, rows + earlier * model.dim, model.dim)
                work.shortcuts |= BY_EARLIER_MENTION
            elif model.subwords.kind:
                write_token_mean(model, whole_text(word), reading, out, work)
            else:
                write_word(model, entry, word[0], out, reading.totals, work, watch)
            spend(watch, word.size + TOKEN_EFFORT)
        first += group.size
    return 0
