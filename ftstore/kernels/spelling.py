"""How likely a stored word is, and the likeliest stored spelling of a word that is not stored."""

import cython
from cython.cimports.libc.math import log
from cython.cimports.libc.string import memcmp, memcpy

from ftstore.kernels.characters import APOSTROPHE, CASED, flags_of, read_point, write_case, write_point
from ftstore.kernels.compose import ModelView, find_entry, index_of_entry
from ftstore.kernels.rows import Work
from ftstore.kernels.words import Span, hash_word

LONGEST_RESPELLED = cython.declare(cython.const[cython.int], 96)  # bytes
COST_STEPS = cython.declare(
    cython.const[cython.int], 256
)  # to a nat. Whole numbers add up to the same on every machine.


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def word_cost(
    model: cython.pointer[ModelView],
    entry: cython.Py_ssize_t,
    letters: cython.Py_ssize_t,
    work: cython.pointer[Work],
) -> cython.int:
    """Minus the logarithm of a stored word's frequency."""
    index, frequencies = index_of_entry(model, entry, work), cython.address(model.frequencies)
    if not 0 <= index < model.vocabulary.size:
        return 4 * COST_STEPS  # a user added it so that it would be found
    if frequencies.counts == cython.NULL:
        if frequencies.ranked:  # Zipf's law
            return cython.cast(cython.int, COST_STEPS * log(12 * (index + 2.7)))
        # The fewest words, and then the most even ones.
        return 10 * COST_STEPS + COST_STEPS // letters
    if frequencies.ends != cython.NULL:
        low: cython.Py_ssize_t = 0
        size: cython.Py_ssize_t = frequencies.runs
        while size > 1:
            half = size >> 1
            low += half if frequencies.ends[low + half - 1] <= index else 0
            size -= half
        index = low
    count: cython.double = (
        cython.cast(cython.p_ulonglong, frequencies.counts)[index]
        if frequencies.wide
        else cython.cast(cython.p_uint, frequencies.counts)[index]
    )
    return cython.cast(cython.int, COST_STEPS * log((frequencies.total + 1) / (count + 0.5)))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find_exact(model: cython.pointer[ModelView], word: Span, work: cython.pointer[Work]) -> cython.Py_ssize_t:
    return find_entry(model, word, hash_word(word), work)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_case(model: cython.pointer[ModelView], word: Span, work: cython.pointer[Work]) -> cython.Py_ssize_t:
    """The commonest of the word in lower case, with a capital, and in capitals; or -1."""
    spelled = cython.declare(cython.uchar[448])
    best: cython.Py_ssize_t = -1
    for form in range(3):
        at: cython.Py_ssize_t = 0
        size: cython.Py_ssize_t = 0
        after_cased: cython.bint = False
        while at < word.size:
            upper: cython.bint = form == 2 or (form == 1 and at == 0)
            size += write_case(
                word, cython.address(at), upper, cython.address(after_cased), cython.address(spelled[size])
            )
        if size == word.size and memcmp(spelled, word.data, size) == 0:
            continue
        entry = find_exact(model, Span(cython.address(spelled[0]), size), work)
        if entry >= 0 and (best < 0 or word_cost(model, entry, 1, work) < word_cost(model, best, 1, work)):
            best = entry
    return best


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def swap_apostrophes(word: Span, out: cython.p_uchar) -> Span:
    at: cython.Py_ssize_t = 0
    size: cython.Py_ssize_t = 0
    while at < word.size:
        start = at
        point = read_point(word, cython.address(at))
        if point == 0x27 or point == 0x2019:
            size += write_point(0x27 + 0x2019 - point, out + size)
        else:
            memcpy(out + size, word.data + start, at - start)
            size += at - start
    return Span(out, size)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_spelling(
    model: cython.pointer[ModelView], word: Span, work: cython.pointer[Work]
) -> cython.Py_ssize_t:
    """The entry of the word as it is, with the other kind of apostrophe, or in another case; or < 0."""
    entry = find_exact(model, word, work)
    if entry >= 0 or word.size > LONGEST_RESPELLED:
        return entry
    flags, swapped = flags_of(word), word
    spelled = cython.declare(cython.uchar[288])
    if flags & APOSTROPHE:
        swapped = swap_apostrophes(word, spelled)
        entry = find_exact(model, swapped, work)
    if entry < 0 and flags & CASED:
        entry = find_case(model, word, work)
        if entry < 0 and flags & APOSTROPHE:
            entry = find_case(model, swapped, work)
    return entry
