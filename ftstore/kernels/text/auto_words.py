"""The "auto" tokenizer's middle steps: a chunk's words, and their parts between hyphens and apostrophes."""

import cython
from cython import Py_ssize_t, address, bint, declare, pointer, uchar, void
from cython.cimports.libc.string import memchr, memcpy

from ftstore.kernels.base.characters import APOSTROPHE, DIGIT, FOLDS, UNSPACED, flags_of, read_kind
from ftstore.kernels.base.spans import Span
from ftstore.kernels.table.words import ABSENT
from ftstore.kernels.text.auto_pieces import AutoTokenizer, add_if_stored, add_mark, add_piece
from ftstore.kernels.text.auto_unspaced import add_unspaced
from ftstore.kernels.text.spelling import find_spelling, word_cost
from ftstore.kernels.text.tokens import WORDS, next_word, start_cursor, whole_text

# How much around an apostrophe has been added.
NEITHER_SIDE = declare(cython.const[cython.int], 0)
LEFT_SIDE = declare(cython.const[cython.int], 1)
BOTH_SIDES = declare(cython.const[cython.int], 2)
LONGEST_AFTER_ELISION = declare(cython.const[cython.int], 63)  # bytes
SHORTEST_INITIALS = declare(cython.const[cython.int], 3)
LONGEST_INITIALS = declare(cython.const[cython.int], 7)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_unknown(tokenizer: pointer[AutoTokenizer], part: Span) -> void:
    if tokenizer.flags & (UNSPACED | FOLDS) and flags_of(part) & UNSPACED:
        add_unspaced(tokenizer, part)
    else:
        add_piece(tokenizer, part, ABSENT)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def next_joiner(word: Span, at: Py_ssize_t) -> Span:
    """The next hyphen, apostrophe or the like; or an empty span at the word's end."""
    while at < word.size:
        start = at
        if read_kind(word, address(at)) > DIGIT:
            return Span(word.data + start, at - start)
    return Span(word.data + word.size, 0)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_negation(tokenizer: pointer[AutoTokenizer], left: Span, mark: Span, right: Span) -> bint:
    """The Penn Treebank's rule, which GloVe and spaCy follow: do n't. Returns whether it applied."""
    if left.size < 2 or left.data[left.size - 1] not in (ord("n"), ord("N")):
        return False
    if right.size != 1 or right.data[0] not in (ord("t"), ord("T")):
        return False
    before = tokenizer.size
    stem, ending = Span(left.data, left.size - 1), Span(mark.data - 1, mark.size + 2)
    if add_if_stored(tokenizer, stem) and add_if_stored(tokenizer, ending):
        return True
    tokenizer.size = before
    return False


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_clitic(tokenizer: pointer[AutoTokenizer], left: Span, mark: Span, right: Span) -> cython.int:
    """Keep an apostrophe on the side where the model stores it. Returns which sides were added."""
    if add_negation(tokenizer, left, mark, right):
        return BOTH_SIDES
    model, work = tokenizer.model, tokenizer.work
    elided, suffix = Span(left.data, left.size + mark.size), Span(mark.data, mark.size + right.size)
    elided_entry: Py_ssize_t = find_spelling(model, elided, work) if left.size else ABSENT
    suffix_entry = find_spelling(model, suffix, work)
    if elided_entry >= 0 and suffix_entry >= 0:
        # The commoner one, or else the shorter.
        lead = word_cost(model, elided_entry, 1, work) - word_cost(model, suffix_entry, 1, work)
        if lead > 0 or (lead == 0 and left.size > right.size):
            elided_entry = ABSENT
    if elided_entry >= 0:
        add_piece(tokenizer, elided, elided_entry)
        return LEFT_SIDE
    if suffix_entry < 0:
        return NEITHER_SIDE
    if left.size and not add_if_stored(tokenizer, left):
        add_unknown(tokenizer, left)
    add_piece(tokenizer, suffix, suffix_entry)
    return BOTH_SIDES


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_parts(tokenizer: pointer[AutoTokenizer], word: Span) -> void:
    """Split a word that is not stored."""
    start: Py_ssize_t = 0
    mark = next_joiner(word, 0)
    while start < word.size:
        left = Span(word.data + start, mark.data - word.data - start)
        start += left.size + mark.size
        following = next_joiner(word, start)
        right = Span(word.data + start, following.data - word.data - start)
        is_apostrophe: bint = flags_of(mark) & APOSTROPHE
        added: cython.int = add_clitic(tokenizer, left, mark, right) if is_apostrophe else NEITHER_SIDE
        if added == NEITHER_SIDE:
            if left.size and (left.size == word.size or not add_if_stored(tokenizer, left)):
                add_unknown(tokenizer, left)
            add_mark(tokenizer, mark)
        if added == BOTH_SIDES:
            start += right.size
        elif is_apostrophe and following.size:
            # What follows l' may be stored with its own hyphen or apostrophe.
            rest = Span(word.data + start, word.size - start)
            if rest.size <= LONGEST_AFTER_ELISION and add_if_stored(tokenizer, rest):
                return
        mark = following


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_words(tokenizer: pointer[AutoTokenizer], text: Span, sought: bint) -> void:
    """Split as the "words" tokenizer does. `sought`: the text as a whole is known not to be stored."""
    cursor = start_cursor(whole_text(address(text)), WORDS, False)
    while next_word(address(cursor)):
        if cursor.punctuation:
            add_mark(tokenizer, cursor.token)
        elif (sought and cursor.token.size == text.size) or not add_if_stored(tokenizer, cursor.token):
            add_parts(tokenizer, cursor.token)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_initials(tokenizer: pointer[AutoTokenizer], part: Span) -> Py_ssize_t:
    """The entry of a short word with a point inside, whose last point may have been taken off; or < 0."""
    if not SHORTEST_INITIALS <= part.size <= LONGEST_INITIALS:
        return ABSENT
    if not memchr(part.data + 1, ord("."), part.size - 2):
        return ABSENT
    entry = find_spelling(tokenizer.model, part, tokenizer.work)
    if entry >= 0:
        return entry
    spelled = declare(uchar[8])
    memcpy(spelled, part.data, part.size)
    spelled[part.size] = ord(".")
    return find_spelling(tokenizer.model, Span(address(spelled[0]), part.size + 1), tokenizer.work)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_around_initials(tokenizer: pointer[AutoTokenizer], text: Span) -> void:
    """As `add_words`, but stored initials stay whole, as in U.S.-based, anti-U.S. and a.m./p.m."""
    if not memchr(text.data, ord("."), text.size):
        add_words(tokenizer, text, True)
        return
    done: Py_ssize_t = 0
    start: Py_ssize_t = 0
    at: Py_ssize_t = 0
    follows_apostrophe: bint = False
    while at < text.size:
        stop = at
        ends_part: bint = read_kind(text, address(at)) > DIGIT and text.data[stop] != ord(".")
        if not ends_part and at < text.size:
            continue
        part = Span(text.data + start, (stop if ends_part else at) - start)
        # In don't.I the small letter ends a word. In l'U.E. the capital starts one.
        ends_word: bint = follows_apostrophe and ord("a") <= part.data[0] <= ord("z")
        entry: Py_ssize_t = ABSENT if ends_word else find_initials(tokenizer, part)
        follows_apostrophe = flags_of(Span(text.data + stop, at - stop)) & APOSTROPHE != 0
        if entry >= 0:
            add_words(tokenizer, Span(text.data + done, start - done), False)
            add_piece(tokenizer, part, entry)
            done = start + part.size
            rest = Span(text.data + done, text.size - done)
            if flags_of(next_joiner(rest, 0)) & APOSTROPHE and add_if_stored(tokenizer, rest):
                return
        start = at
    add_words(tokenizer, Span(text.data + done, text.size - done), done == 0)
