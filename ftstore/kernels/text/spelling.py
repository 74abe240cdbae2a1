"""How likely a stored word is, and the likeliest stored spelling of a word that is not stored."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_uchar, pointer, uchar, void
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.libc.string import memchr, memcmp, memcpy

from ftstore.kernels.base.characters import (
    APOSTROPHE,
    CASED,
    LONGEST_CHARACTER,
    flags_of,
    read_point,
    write_case,
    write_point,
)
from ftstore.kernels.base.spans import Span, hash_step, hash_word
from ftstore.kernels.table.rows import Work
from ftstore.kernels.table.words import ABSENT
from ftstore.kernels.vectors.compose import Frequencies, ModelView
from ftstore.kernels.vectors.entries import find_any_entry, guess_any_entry, index_of_entry

LONGEST_RESPELLED = declare(cython.const[cython.int], 96)  # bytes
# Costs are whole numbers, so that they add up to the same on every machine.
COST_STEPS = declare(cython.const[cython.int], 256)  # to a bit
OWN_WORD_BITS = declare(cython.const[cython.int], 6)  # few, since a user added it so that it would be found
UNRANKED_WORD_BITS = declare(cython.const[cython.int], 10)
# Zipf's law, for a model that has an order but no counts.
FIRST_WORD_ODDS = declare(cython.const[cython.int], 32)
ODDS_PER_RANK = declare(cython.const[cython.int], 12)

CURLY_APOSTROPHE = declare(cython.const[cython.int], 0x2019)
DOTLESS_I = declare(cython.const[cython.int], 0x131)
SHARP_S = declare(cython.const[cython.int], 0xDF)

IN_SMALL_LETTERS = declare(cython.const[cython.int], 0)
WITH_CAPITAL = declare(cython.const[cython.int], 1)
IN_CAPITALS = declare(cython.const[cython.int], 2)
CASE_FORMS = declare(cython.const[cython.int], 3)
# The second form shares the first one's bytes, and is spelt once `capital` is copied over their start.
CaseForms = cython.struct(words=Span[3], hashes=uint32_t[3], capital=Span, small=uchar[452], large=uchar[448])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def bits_of(odds: cython.float) -> cython.int:
    """The logarithm to base 2, in cost steps: a float's exponent, and a parabola through its fraction."""
    pattern = declare(uint32_t)
    memcpy(address(pattern), address(odds), 4)
    fraction: cython.int = pattern >> 15 & 255
    return cast(cython.int, pattern >> 15) - 127 * COST_STEPS + fraction * (256 - fraction) // 739


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def count_of(frequencies: pointer[Frequencies], index: Py_ssize_t) -> cython.double:
    if frequencies.ends != cython.NULL:
        run: Py_ssize_t = 0
        size: Py_ssize_t = frequencies.runs
        while size > 1:
            half = size >> 1
            run += half if frequencies.ends[run + half - 1] <= index else 0
            size -= half
        index = run
    if frequencies.wide:
        return cast(cython.p_ulonglong, frequencies.counts)[index]
    return cast(cython.p_uint, frequencies.counts)[index]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def word_cost(
    model: pointer[ModelView], entry: Py_ssize_t, letters: Py_ssize_t, work: pointer[Work]
) -> cython.int:
    """Minus the logarithm of a stored word's frequency."""
    is_index: bint = entry < model.size and not model.rowless.size
    index = entry if is_index else index_of_entry(model, entry, work)
    frequencies = address(model.frequencies)
    if not 0 <= index < model.vocabulary.size + model.rowless.size:
        return OWN_WORD_BITS * COST_STEPS
    if frequencies.counts != cython.NULL:
        return bits_of((frequencies.total + 1) / (count_of(frequencies, index) + 0.5))
    if frequencies.ranked:
        return bits_of(FIRST_WORD_ODDS + ODDS_PER_RANK * index)
    # The fewest words, and then the most even ones.
    return UNRANKED_WORD_BITS * COST_STEPS + COST_STEPS // letters


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def is_commoner(model: pointer[ModelView], entry: Py_ssize_t, other: Py_ssize_t, work: pointer[Work]) -> bint:
    return word_cost(model, entry, 1, work) < word_cost(model, other, 1, work)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_exact(model: pointer[ModelView], word: Span, work: pointer[Work]) -> Py_ssize_t:
    return find_any_entry(model, word, hash_word(word), work)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def write_case_forms(word: Span, forms: pointer[CaseForms]) -> void:
    small, large = Span(address(forms.small[LONGEST_CHARACTER]), 0), Span(address(forms.large[0]), 0)
    at: Py_ssize_t = 0
    small_first: Py_ssize_t = 0  # bytes in the first character
    large_first: Py_ssize_t = 0
    after_cased: bint = False
    while at < word.size:
        start = at
        small.size += write_case(word, address(at), False, address(after_cased), small.data + small.size)
        large.size += write_case(word, address(start), True, address(after_cased), large.data + large.size)
        if not small_first:
            small_first, large_first = small.size, large.size
    forms.capital = Span(large.data, large_first)
    forms.words[IN_SMALL_LETTERS], forms.hashes[IN_SMALL_LETTERS] = small, hash_word(small)
    forms.words[IN_CAPITALS], forms.hashes[IN_CAPITALS] = large, hash_word(large)
    hashed = hash_word(forms.capital)
    for i in range(small_first, small.size):
        hashed = hash_step(hashed, small.data[i])
    growth = large_first - small_first
    forms.words[WITH_CAPITAL], forms.hashes[WITH_CAPITAL] = (
        Span(small.data - growth, small.size + growth),
        hashed,
    )


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_case(model: pointer[ModelView], word: Span, work: pointer[Work]) -> Py_ssize_t:
    """The commonest of the word in lower case, with a capital, and in capitals; or ABSENT."""
    forms, guesses = declare(CaseForms), declare(Py_ssize_t[3])
    write_case_forms(word, address(forms))
    # All are guessed at before any is sought, so that their cache misses overlap.
    for form in range(CASE_FORMS):
        guesses[form] = guess_any_entry(model, forms.hashes[form])
    best: Py_ssize_t = ABSENT
    for form in range(CASE_FORMS):
        if guesses[form] == ABSENT:
            continue
        if form == WITH_CAPITAL:
            memcpy(forms.words[form].data, forms.capital.data, forms.capital.size)
        entry = find_any_entry(model, forms.words[form], forms.hashes[form], work)
        if entry >= 0 and (best < 0 or is_commoner(model, entry, best, work)):
            best = entry
    return best


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_with_letter(
    model: pointer[ModelView], word: Span, capital: Span, letter: cython.int, work: pointer[Work]
) -> Py_ssize_t:
    """As `find_case`, with a two-byte `letter` in place of each `capital`; ABSENT if it has none."""
    if not memchr(word.data, capital.data[0], word.size):
        return ABSENT
    spelled = declare(uchar[192])
    at: Py_ssize_t = 0
    size: Py_ssize_t = 0
    changed: bint = False
    while at < word.size:
        if at + capital.size <= word.size and memcmp(word.data + at, capital.data, capital.size) == 0:
            size += write_point(letter, address(spelled[size]))
            at, changed = at + capital.size, True
        else:
            spelled[size] = word.data[at]
            at, size = at + 1, size + 1
    return find_case(model, Span(address(spelled[0]), size), work) if changed else ABSENT


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def swap_apostrophes(word: Span, out: p_uchar) -> Span:
    at: Py_ssize_t = 0
    size: Py_ssize_t = 0
    while at < word.size:
        start = at
        point = read_point(word, address(at))
        if point == ord("'"):
            size += write_point(CURLY_APOSTROPHE, out + size)
        elif point == CURLY_APOSTROPHE:
            size += write_point(ord("'"), out + size)
        else:
            memcpy(out + size, word.data + start, at - start)
            size += at - start
    return Span(out, size)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_spelling(model: pointer[ModelView], word: Span, work: pointer[Work]) -> Py_ssize_t:
    entry = find_exact(model, word, work)
    return entry if entry >= 0 else find_respelled(model, word, flags_of(word), work)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_respelled(
    model: pointer[ModelView], word: Span, flags: cython.int, work: pointer[Work]
) -> Py_ssize_t:
    """The entry of the word with the other kind of apostrophe, or in another case; or < 0."""
    if word.size > LONGEST_RESPELLED:
        return ABSENT
    entry: Py_ssize_t = ABSENT
    swapped = word
    spelled = declare(uchar[288])
    if flags & APOSTROPHE:
        swapped = swap_apostrophes(word, spelled)
        entry = find_exact(model, swapped, work)
    if entry < 0 and flags & CASED:
        entry = find_case(model, word, work)
        if entry < 0 and flags & APOSTROPHE:
            entry = find_case(model, swapped, work)
        # Turkish has I for the capital of ı too, and German has SS for that of ß.
        other = find_with_letter(model, word, Span(cast(p_uchar, b"I"), 1), DOTLESS_I, work)
        if other >= 0 and (entry < 0 or is_commoner(model, other, entry, work)):
            entry = other
        if entry < 0:
            entry = find_with_letter(model, word, Span(cast(p_uchar, b"SS"), 2), SHARP_S, work)
    return entry
