"""The decoded rows that a long call keeps, so that it decodes a common word once."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, pointer, uchar
from cython.cimports.libc.string import memcpy

from ftstore.kernels.base.scratch import Arena, take
from ftstore.kernels.base.spans import Span, hash_word, same_word, slot_among

# Half of a text's tokens are among a few hundred words, which most models have first. So each of
# these places keeps the lowest entry that has fallen on it.
KEPT_ROWS = declare(cython.const[cython.int], 512)
RAREST_KEPT = declare(cython.const[cython.int], 8192)  # a later entry is not worth a place
# Then come places for the last words that were composed: a rare word is often used again soon.
COMPOSED_ROWS = declare(cython.const[cython.int], 32)
LONGEST_KEPT_WORD = declare(cython.const[cython.int], 32)  # bytes
NO_PLACE = declare(cython.const[cython.int], -1)

# A word's vector, and what it is multiplied by. `inverse_length` is 0 if it has no direction.
Decoded = cython.struct(vector=p_float, inverse_length=cython.float, importance=cython.float)
KeptWord = cython.struct(size=Py_ssize_t, text=uchar[32])
KeptRows = cython.struct(
    entries=Py_ssize_t[512],
    composed=KeptWord[32],
    rows=Decoded[544],  # for the places of both kinds
)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=True)
def new_kept_rows(arena: pointer[Arena], dim: Py_ssize_t) -> pointer[KeptRows]:
    kept = cast(pointer[KeptRows], take(arena, 1, cython.sizeof(KeptRows)))
    places: Py_ssize_t = KEPT_ROWS + COMPOSED_ROWS
    step = (dim + 15) & ~15  # whole cache lines
    vectors = cast(p_float, take(arena, places * step, cython.sizeof(cython.float)))
    for place in range(places):
        kept.rows[place].vector = vectors + place * step
    for place in range(KEPT_ROWS):
        kept.entries[place] = RAREST_KEPT + place + 1  # an entry that never falls on this place
    for place in range(COMPOSED_ROWS):
        kept.composed[place].size = -1
    return kept


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def claim_place(kept: pointer[KeptRows], entry: Py_ssize_t, word: Span, filled: pointer[bint]) -> Py_ssize_t:
    """Where a word's row is to be kept, or NO_PLACE. `filled` says whether it is there already."""
    if entry >= 0:
        place = entry & (KEPT_ROWS - 1)
        if entry > kept.entries[place]:
            return NO_PLACE
        filled[0] = entry == kept.entries[place]
        kept.entries[place] = entry
        return place
    if word.size > LONGEST_KEPT_WORD:
        return NO_PLACE
    place = slot_among(hash_word(word), COMPOSED_ROWS)
    last = address(kept.composed[place])
    filled[0] = same_word(Span(address(last.text[0]), last.size), word)
    last.size = word.size
    memcpy(last.text, word.data, word.size)
    return KEPT_ROWS + place
