"""Tokens that the model stores, but for which it has a better form too."""

import cython
from cython import bint, declare, p_uchar, pointer, uchar, void

from ftstore.kernels.base.characters import UNSETTLED, flags_of, normal_form
from ftstore.kernels.base.spans import hash_word
from ftstore.kernels.table.rows import Work
from ftstore.kernels.table.words import Group
from ftstore.kernels.text.spelling import find_exact, is_commoner
from ftstore.kernels.vectors.compose import ModelView, entry_word, is_rowless

LONGEST_RECOMPOSED = declare(cython.const[cython.int], 256)  # bytes
FIRST_MARK_BYTE = declare(
    cython.const[cython.int], 0xCC
)  # the first byte of U+0300, below which NFC changes nothing
CYRILLIC_BYTES = declare(
    cython.const[cython.int], 0xD0
)  # with the next one, the first bytes of Cyrillic letters


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def may_have_accents(start: p_uchar, end: p_uchar) -> bint:
    """Whether NFC could change these bytes. The loop has no branch, so that it is vectorised."""
    suspect: uchar = 0
    for i in range(end - start):
        suspect |= (start[i] >= FIRST_MARK_BYTE) & (start[i] & 0xFE != CYRILLIC_BYTES)
    return suspect


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def prefer_nfc(
    model: pointer[ModelView], group: pointer[Group], points: cython.p_int, work: pointer[Work]
) -> void:
    """Models of web text store many words with decomposed accents too, as rare words with poor vectors."""
    last = group.words[group.size - 1]
    if not may_have_accents(group.words[0].data, last.data + last.size):
        return
    spelled = declare(uchar[512])
    for i in range(group.size):
        word = group.words[i]
        if group.entries[i] >= 0 and word.size <= LONGEST_RECOMPOSED and flags_of(word) & UNSETTLED:
            entry = find_exact(model, normal_form(word, False, points, spelled, cython.sizeof(spelled)), work)
            if entry >= 0:
                group.entries[i] = entry
            if entry >= 0 and not is_rowless(model, entry):
                group.words[i] = entry_word(model, entry, work)
                group.hashes[i] = hash_word(group.words[i])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def ends_clause(byte: uchar) -> bint:
    return byte in (ord("."), ord(","), ord(";"), ord(":"), ord("!"), ord("?"))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def prefer_bare(model: pointer[ModelView], group: pointer[Group], work: pointer[Work]) -> void:
    """Many models store "guitar." beside "guitar", as a rare word that would get a rare word's weight."""
    for i in range(group.size):
        word = group.words[i]
        while word.size > 1 and ends_clause(word.data[word.size - 1]):
            word.size -= 1
        if word.size < group.words[i].size and group.entries[i] >= 0:
            entry = find_exact(model, word, work)
            if entry >= 0 and not is_commoner(model, group.entries[i], entry, work):
                group.entries[i], group.words[i] = entry, word
