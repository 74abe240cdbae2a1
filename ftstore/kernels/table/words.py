"""The vocabulary: each word's bytes, and the hash table that finds its index."""

import cython
from cython import Py_ssize_t, bint, cast, declare, p_uchar, pointer
from cython.cimports.libc.stdint import uint32_t

from ftstore.kernels.base.spans import GOLDEN, Span, same_word, slot_among
from ftstore.kernels.table.rows import Work

VocabularyView = cython.struct(
    size=Py_ssize_t,
    data=p_uchar,
    data_size=Py_ssize_t,
    offsets=pointer[uint32_t],
    slots=pointer[uint32_t],
    slot_count=Py_ssize_t,
    index_mask=uint32_t,  # a slot's low bits hold index + 1; the others hold a tag from the hash
)
# Words are looked up a group at a time, stage by stage, so that their cache misses overlap.
Group = cython.struct(
    size=Py_ssize_t, words=Span[32], punctuation=bint[32], hashes=uint32_t[32], entries=Py_ssize_t[32]
)
GROUP_WORDS = declare(cython.const[cython.int], 32)

ABSENT = declare(cython.const[cython.int], -1)
UNSURE = declare(cython.const[cython.int], -2)
GUESSED_SLOTS = declare(cython.const[cython.int], 32)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def word_at(vocabulary: pointer[VocabularyView], index: Py_ssize_t, work: pointer[Work]) -> Span:
    start: Py_ssize_t = vocabulary.offsets[index]
    stop: Py_ssize_t = vocabulary.offsets[index + 1]
    if start > stop or stop > vocabulary.data_size:
        work.damaged = True
        start = stop = 0
    return Span(vocabulary.data + start, stop - start)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def slot_tag(vocabulary: pointer[VocabularyView], hashed: uint32_t) -> uint32_t:
    return cast(uint32_t, hashed * GOLDEN) & ~vocabulary.index_mask


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def home_slot(vocabulary: pointer[VocabularyView], hashed: uint32_t) -> Py_ssize_t:
    return slot_among(hashed, vocabulary.slot_count)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find_word(
    vocabulary: pointer[VocabularyView], word: Span, hashed: uint32_t, work: pointer[Work]
) -> Py_ssize_t:
    """The word's index; or, if it is absent, -1 minus the free slot where it would go."""
    tag = slot_tag(vocabulary, hashed)
    at = home_slot(vocabulary, hashed)
    for _ in range(vocabulary.slot_count):
        slot = vocabulary.slots[at]
        if slot == 0:
            return -1 - at
        if slot & ~vocabulary.index_mask == tag:
            index = cast(Py_ssize_t, slot & vocabulary.index_mask) - 1
            if index < 0 or index >= vocabulary.size:
                break
            if same_word(word_at(vocabulary, index, work), word):
                return index
        at = at + 1 if at + 1 < vocabulary.slot_count else 0
    work.damaged = True
    return -1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def guess_word(vocabulary: pointer[VocabularyView], hashed: uint32_t) -> Py_ssize_t:
    """A look at the slots alone, without branches: ABSENT, UNSURE, or the first word whose tag fits."""
    tag, at = slot_tag(vocabulary, hashed), home_slot(vocabulary, hashed)
    if at + GUESSED_SLOTS > vocabulary.slot_count:
        return UNSURE
    first: uint32_t = 0xFFFFFFFF
    lowest: uint32_t = 0xFFFFFFFF
    slots = vocabulary.slots + at
    for k in range(GUESSED_SLOTS):
        first = min(first, (slots[k] ^ tag) - cast(uint32_t, 1))
        lowest = min(lowest, slots[k])
    # With no free slot among these, the word may lie further on.
    missing: Py_ssize_t = ABSENT if lowest == 0 else UNSURE
    return cast(Py_ssize_t, first) if first < vocabulary.size else missing


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def likely_index(vocabulary: pointer[VocabularyView], hashed: uint32_t) -> Py_ssize_t:
    """The word in the hash's first slot if its tag fits, else word 0: a guess at what to fetch early."""
    slot = vocabulary.slots[home_slot(vocabulary, hashed)]
    index: uint32_t = (slot ^ slot_tag(vocabulary, hashed)) - cast(uint32_t, 1)
    return index if index < vocabulary.size else 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def first_tagged(vocabulary: pointer[VocabularyView], hashed: uint32_t) -> Py_ssize_t:
    """The first word that `find_word` would compare, or else ABSENT. UNSURE in a damaged table."""
    tag, at = slot_tag(vocabulary, hashed), home_slot(vocabulary, hashed)
    for _ in range(vocabulary.slot_count):
        slot = vocabulary.slots[at]
        if slot == 0:
            return ABSENT
        if slot & ~vocabulary.index_mask == tag:
            index = cast(Py_ssize_t, slot & vocabulary.index_mask) - 1
            return index if 0 <= index < vocabulary.size else UNSURE
        at = at + 1 if at + 1 < vocabulary.slot_count else 0
    return UNSURE
