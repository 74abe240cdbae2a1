"""The "auto" tokenizer's last step: the words of a script that is written without spaces."""

import cython
from cython import Py_ssize_t, address, bint, declare, pointer, void
from cython.cimports.libc.stdint import uint32_t

from ftstore.kernels.base.characters import MARK, character, read_point
from ftstore.kernels.base.spans import HASH_START, Span, hash_step
from ftstore.kernels.table.words import ABSENT
from ftstore.kernels.text.auto_pieces import AutoTokenizer, Place, add_piece
from ftstore.kernels.text.spelling import COST_STEPS, find_spelling, word_cost
from ftstore.kernels.vectors.entries import find_any_entry, guess_any_entry

WORD_WEIGHT = declare(
    cython.const[cython.int], 24
)  # of the longest word that is sought: 8 Chinese characters, or 24 Thai letters
SPACED_WEIGHT = declare(cython.const[cython.int], 4)  # of a run of other letters or digits
UNKNOWN_LETTER_BITS = declare(cython.const[cython.int], 70)  # far more than any stored word costs
# The words that start at one place and may be stored: each one's hash and last place.
PossibleWords = cython.struct(count=Py_ssize_t, hashes=uint32_t[25], lasts=Py_ssize_t[25])


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def list_places(tokenizer: pointer[AutoTokenizer], run: Span) -> Py_ssize_t:
    """A word may start at each unspaced letter and after it, but never at a combining mark."""
    size: Py_ssize_t = 0
    at: Py_ssize_t = 0
    spaced: bint = False
    while at < run.size:
        start = at
        record = character(read_point(run, address(at)))
        if size == 0 or record.weight or (record.kind != MARK and not spaced):
            spaced = record.weight == 0
            tokenizer.places[size] = Place(at=start, weight=record.weight, cost=0, next=0, entry=ABSENT)
            size += 1
    tokenizer.places[size] = Place(at=run.size, weight=0, cost=0, next=0, entry=ABSENT)
    return size


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def list_possible_words(
    tokenizer: pointer[AutoTokenizer],
    run: Span,
    first: Py_ssize_t,
    size: Py_ssize_t,
    words: pointer[PossibleWords],
) -> void:
    """All are listed before any is sought, so that their cache misses overlap."""
    places: pointer[Place] = tokenizer.places
    hashed: uint32_t = HASH_START
    weight: cython.int = 0
    count: Py_ssize_t = 0
    for last in range(first, size):
        weight += places[last].weight if places[last].weight else SPACED_WEIGHT
        if weight > WORD_WEIGHT:
            break
        for i in range(places[last].at, places[last + 1].at):
            hashed = hash_step(hashed, run.data[i])
        words.hashes[count], words.lasts[count] = hashed, last
        may_be_stored: bint = guess_any_entry(tokenizer.model, hashed) != ABSENT
        may_be_respelled: bint = last == first and not places[first].weight
        count += may_be_stored | may_be_respelled  # a branch would wait for the guess
    words.count = count


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def plan_split(tokenizer: pointer[AutoTokenizer], run: Span, size: Py_ssize_t) -> void:
    """Find each place's cheapest way on."""
    model, work = tokenizer.model, tokenizer.work
    places: pointer[Place] = tokenizer.places
    words = declare(PossibleWords)
    for first in range(size - 1, -1, -1):
        list_possible_words(tokenizer, run, first, size, address(words))
        place = places + first
        place.cost = places[first + 1].cost + UNKNOWN_LETTER_BITS * COST_STEPS
        place.next, place.entry = first + 1, ABSENT
        for k in range(words.count):
            last = words.lasts[k]
            word = Span(run.data + place.at, places[last + 1].at - place.at)
            if last == first and not place.weight:
                entry = find_spelling(model, word, work)
            else:
                entry = find_any_entry(model, word, words.hashes[k], work)
            if entry >= 0:
                cost: cython.int = places[last + 1].cost + word_cost(model, entry, last + 1 - first, work)
                if cost <= place.cost:
                    place.cost, place.next, place.entry = cost, last + 1, entry


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_unspaced(tokenizer: pointer[AutoTokenizer], run: Span) -> void:
    """Split a run into the stored words whose frequencies have the greatest product."""
    size = list_places(tokenizer, run)
    plan_split(tokenizer, run, size)
    places: pointer[Place] = tokenizer.places
    place = places
    while place.at < run.size:
        after = places + place.next
        # Unknown letters in a row are more likely one unknown word than several.
        while place.entry < 0 and place.weight and after.entry < 0 and after.weight:
            after += 1
        add_piece(tokenizer, Span(run.data + place.at, after.at - place.at), place.entry)
        place = after
