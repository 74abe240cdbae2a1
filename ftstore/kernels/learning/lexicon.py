"""Numbering words by a hash table that is still being filled: a list's words, or a corpus's tokens."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, pointer, void
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.base.spans import Span, hash_word, slot_among
from ftstore.kernels.table.fingerprints import fingerprint_of
from ftstore.kernels.table.rowless import BLOCK_WORDS, TAG_BITS, rowless_tag
from ftstore.kernels.table.rows import Work
from ftstore.kernels.table.words import VocabularyView, find_word, slot_tag, word_at
from ftstore.kernels.text.auto_pieces import AutoTokenizer
from ftstore.kernels.text.normal_forms import token_without_model
from ftstore.kernels.text.tokens import Cursor, next_token

LINE_END = declare(cython.const[cython.uint], 0)  # the number of the empty token, which ends each line
NO_ROOM = declare(cython.const[cython.int], -1)
LexiconView = cython.struct(
    words=VocabularyView,
    room=Py_ssize_t,  # for words
    counts=pointer[int64_t],
    splitting=cython.int,
    tokenizer=pointer[AutoTokenizer],
    work=Work,
)
# The numbers of a text's tokens so far.
Numbered = cython.struct(numbers=pointer[uint32_t], size=Py_ssize_t)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def claim_slot(
    words: pointer[VocabularyView], missed: Py_ssize_t, hashed: uint32_t, index: Py_ssize_t
) -> void:
    """`missed` is what `find_word` returned for the absent word."""
    words.slots[-1 - missed] = slot_tag(words, hashed) | cast(uint32_t, index + 1)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def fill_fingerprints(words: pointer[VocabularyView], out: pointer[uint64_t], work: pointer[Work]) -> void:
    for index in range(words.size):
        out[index] = fingerprint_of(word_at(words, index, work))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def fill_slots(words: pointer[VocabularyView], firsts: pointer[int64_t], work: pointer[Work]) -> void:
    """Put the words in their empty table. `firsts` gets the index at which each first occurs."""
    for index in range(words.size):
        word = word_at(words, index, work)
        hashed = hash_word(word)
        firsts[index] = find_word(words, word, hashed, work)
        if firsts[index] < 0:
            claim_slot(words, firsts[index], hashed, index)
            firsts[index] = index


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def number_of_token(lexicon: pointer[LexiconView], token: Span) -> Py_ssize_t:
    """A new token gets the next number, unless there is NO_ROOM."""
    words, hashed = address(lexicon.words), hash_word(token)
    found = find_word(words, token, hashed, address(lexicon.work))
    if found >= 0:
        return found
    index = words.size
    start: Py_ssize_t = words.offsets[index]
    if index == lexicon.room or start + token.size > words.data_size:
        return NO_ROOM
    memcpy(words.data + start, token.data, token.size)
    words.size, words.offsets[index + 1] = index + 1, start + token.size
    claim_slot(words, found, hashed, index)
    return index


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def number_tokens(lexicon: pointer[LexiconView], cursor: pointer[Cursor], out: pointer[Numbered]) -> bint:
    """Whether it got to the end. If not, there was no room for `cursor.token`, which will be read again."""
    resume = cursor.at
    while next_token(cursor):
        token = token_without_model(lexicon.tokenizer, cursor.token, lexicon.splitting)
        if token.size:
            number = number_of_token(lexicon, token)
            if number == NO_ROOM:
                cursor.token, cursor.at = token, resume
                return False
            out.numbers[out.size] = number
            out.size += 1
        resume = cursor.at
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def count_numbers(lexicon: pointer[LexiconView], numbered: Numbered) -> void:
    for i in range(numbered.size):
        lexicon.counts[numbered.numbers[i]] += 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def write_hints(
    words: pointer[VocabularyView],
    list_count: Py_ssize_t,
    lists: pointer[uint32_t],
    hints: pointer[uint32_t],
    work: pointer[Work],
) -> void:
    """What `find_rowless` will look for, and in which list."""
    for number in range(words.size):
        hashed = hash_word(word_at(words, number, work))
        lists[number] = slot_among(hashed, list_count)
        hints[number] = (number // BLOCK_WORDS) << TAG_BITS | rowless_tag(hashed)
