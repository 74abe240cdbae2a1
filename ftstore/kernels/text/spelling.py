"""How likely a stored word is, and the likeliest stored spelling of a word that is not stored."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_uchar, pointer, uchar
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.libc.string import memchr, memcmp, memcpy

from ftstore.kernels.base.characters import APOSTROPHE, CASED, flags_of, read_point, write_case, write_point
from ftstore.kernels.base.spans import Span, hash_step, hash_word
from ftstore.kernels.table.rows import Work
from ftstore.kernels.table.words import ABSENT
from ftstore.kernels.vectors.compose import ModelView, find_entry, guess_entry, index_of_entry

LONGEST_RESPELLED = declare(cython.const[cython.int], 96)  # bytes
# Costs are whole numbers, so that they add up to the same on every machine.
COST_STEPS = declare(cython.const[cython.int], 256)  # to a bit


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
def word_cost(
    model: pointer[ModelView], entry: Py_ssize_t, letters: Py_ssize_t, work: pointer[Work]
) -> cython.int:
    """Minus the logarithm of a stored word's frequency."""
    index = entry if entry < model.size else index_of_entry(model, entry, work)
    frequencies = address(model.frequencies)
    if not 0 <= index < model.vocabulary.size:
        return 6 * COST_STEPS  # a user added it so that it would be found
    if frequencies.counts == cython.NULL:
        if frequencies.ranked:  # Zipf's law
            return bits_of(12 * index + 32)
        # The fewest words, and then the most even ones.
        return 10 * COST_STEPS + COST_STEPS // letters
    if frequencies.ends != cython.NULL:
        low: Py_ssize_t = 0
        size: Py_ssize_t = frequencies.runs
        while size > 1:
            half = size >> 1
            low += half if frequencies.ends[low + half - 1] <= index else 0
            size -= half
        index = low
    count: cython.double = (
        cast(cython.p_ulonglong, frequencies.counts)[index]
        if frequencies.wide
        else cast(cython.p_uint, frequencies.counts)[index]
    )
    return bits_of((frequencies.total + 1) / (count + 0.5))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_commoner(model: pointer[ModelView], entry: Py_ssize_t, other: Py_ssize_t, work: pointer[Work]) -> bint:
    return word_cost(model, entry, 1, work) < word_cost(model, other, 1, work)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find_exact(model: pointer[ModelView], word: Span, work: pointer[Work]) -> Py_ssize_t:
    return find_entry(model, word, hash_word(word), work)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_case(model: pointer[ModelView], word: Span, work: pointer[Work]) -> Py_ssize_t:
    """The commonest of the word in lower case, with a capital, and in capitals; or -1."""
    spelled = declare(uchar[896])
    small: p_uchar = address(spelled[4])
    large: p_uchar = address(spelled[452])
    at: Py_ssize_t = 0
    small_size: Py_ssize_t = 0
    large_size: Py_ssize_t = 0
    small_first: Py_ssize_t = 0
    large_first: Py_ssize_t = 0
    after_cased: bint = False
    while at < word.size:
        start = at
        small_size += write_case(word, address(at), False, address(after_cased), small + small_size)
        large_size += write_case(word, address(start), True, address(after_cased), large + large_size)
        if not small_first:
            small_first, large_first = small_size, large_size
    # All three are hashed before any is sought, so that their cache misses overlap.
    forms = declare(Span[3])
    hashes = declare(uint32_t[3])
    forms[0], forms[2] = Span(small, small_size), Span(large, large_size)
    forms[1] = Span(small + small_first - large_first, small_size - small_first + large_first)
    hashes[0], hashes[1], hashes[2] = (
        hash_word(forms[0]),
        hash_word(Span(large, large_first)),
        hash_word(forms[2]),
    )
    for i in range(small_first, small_size):
        hashes[1] = hash_step(hashes[1], small[i])
    likely: cython.int = 0
    for form in range(3):
        likely |= (guess_entry(model, hashes[form]) != ABSENT) << form
    best: Py_ssize_t = -1
    for form in range(3):
        if not likely >> form & 1:
            continue
        if form == 1:
            memcpy(forms[1].data, large, large_first)
        entry = find_entry(model, forms[form], hashes[form], work)
        if entry >= 0 and (best < 0 or word_cost(model, entry, 1, work) < word_cost(model, best, 1, work)):
            best = entry
    return best


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_with_letter(
    model: pointer[ModelView], word: Span, capital: Span, letter: cython.int, work: pointer[Work]
) -> Py_ssize_t:
    """As `find_case`, with a two-byte `letter` in place of each `capital`; -1 if the word has none."""
    if not memchr(word.data, capital.data[0], word.size):
        return -1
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
    return find_case(model, Span(address(spelled[0]), size), work) if changed else -1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def swap_apostrophes(word: Span, out: p_uchar) -> Span:
    at: Py_ssize_t = 0
    size: Py_ssize_t = 0
    while at < word.size:
        start = at
        point = read_point(word, address(at))
        if point == 0x27 or point == 0x2019:
            size += write_point(0x27 + 0x2019 - point, out + size)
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
        return -1
    entry: Py_ssize_t = -1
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
        other = find_with_letter(model, word, Span(cast(p_uchar, b"I"), 1), 0x131, work)
        if other >= 0 and (entry < 0 or word_cost(model, other, 1, work) < word_cost(model, entry, 1, work)):
            entry = other
        if entry < 0:
            entry = find_with_letter(model, word, Span(cast(p_uchar, b"SS"), 2), 0xDF, work)
    return entry
