"""The "auto" tokenizer: from a chunk of text that the model does not store to pieces that it does.

Each step tries the whole before its parts: the chunk, the chunk without its outer punctuation, its
words, their parts between hyphens and apostrophes, and last the words of a script without spaces.
"""

import cython
from cython import Py_ssize_t, address, bint, declare, p_uchar, pointer, uchar, void
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.libc.string import memchr, memcmp, memcpy

from ftstore.kernels.base.characters import (
    APOSTROPHE,
    DIGIT,
    FOLDS,
    MARK,
    SYMBOL,
    UNSETTLED,
    UNSPACED,
    character,
    flags_of,
    normal_form,
    read_kind,
    read_point,
)
from ftstore.kernels.base.spans import HASH_START, Span, hash_step
from ftstore.kernels.table.rows import Work
from ftstore.kernels.table.words import ABSENT
from ftstore.kernels.text.spelling import COST_STEPS, find_exact, find_respelled, find_spelling, word_cost
from ftstore.kernels.text.tokens import CHUNK_BYTES, WORDS, Text, next_word, start_cursor
from ftstore.kernels.vectors.compose import ModelView, entry_word, find_entry, guess_entry

Piece = cython.struct(word=Span, entry=Py_ssize_t)
# A place between two letters, with the cheapest way to split the text from there on.
Place = cython.struct(at=cython.int, weight=cython.int, cost=cython.int, next=cython.int, entry=Py_ssize_t)
NORMAL_BYTES = declare(
    cython.const[cython.int], 2048
)  # a chunk has room to double when it is normalised, and each byte may be a piece
Pieces = cython.struct(
    model=pointer[ModelView],
    work=pointer[Work],
    size=Py_ssize_t,
    flags=cython.int,  # of the chunk's characters
    items=Piece[2048],
    places=Place[2049],
    points=cython.int[4096],
    composed=uchar[2048],
    folded=uchar[2048],
)
WORD_WEIGHT = declare(
    cython.const[cython.int], 24
)  # the longest word that is sought: 8 Chinese characters, or 24 Thai letters
SPACED_WEIGHT = declare(cython.const[cython.int], 4)  # of a run of other letters or digits


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def normal_token(pieces: pointer[Pieces], token: Span, fold: bint) -> Span:
    """The token in NFC. The result is `token` itself, or lasts until the next call with this `fold`."""
    if token.size > (NORMAL_BYTES if fold else CHUNK_BYTES):
        return token
    if not flags_of(token) & (FOLDS if fold else UNSETTLED):
        return token
    out: p_uchar = address(pieces.folded[0]) if fold else address(pieces.composed[0])
    normal = normal_form(token, fold, pieces.points, out, NORMAL_BYTES - CHUNK_BYTES // 2)
    return token if normal.size == token.size and memcmp(normal.data, token.data, token.size) == 0 else normal


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_piece(pieces: pointer[Pieces], word: Span, entry: Py_ssize_t) -> void:
    if word.size and pieces.size < NORMAL_BYTES:
        pieces.items[pieces.size] = Piece(word, entry)
        pieces.size += 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_if_stored(pieces: pointer[Pieces], word: Span) -> bint:
    entry = find_spelling(pieces.model, word, pieces.work)
    if entry >= 0:
        add_piece(pieces, word, entry)
    return entry >= 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_mark(pieces: pointer[Pieces], mark: Span) -> void:
    """Punctuation says nothing of a text's subject, but a classifier may have learnt from it."""
    at: Py_ssize_t = 0
    symbol: bint = mark.size and read_kind(mark, address(at)) == SYMBOL
    if not (symbol or (mark.size and pieces.model.classifier.loss)) or add_if_stored(pieces, mark):
        return
    # An emoji may be stored without its skin tone, and with or without the selector of its coloured form.
    spelled = declare(uchar[8])
    memcpy(spelled, mark.data, at)
    memcpy(address(spelled[at]), b"\xef\xb8\x8f", 3)
    for k in range(2 if symbol and at > 2 else 0):
        entry = find_exact(pieces.model, Span(address(spelled[0]), at + 3 * k), pieces.work)
        if entry >= 0:
            add_piece(pieces, mark, entry)
            return


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def list_places(pieces: pointer[Pieces], run: Span) -> Py_ssize_t:
    """A word may start at each unspaced letter and after it, but never at a combining mark."""
    size: Py_ssize_t = 0
    at: Py_ssize_t = 0
    spaced: bint = False
    while at < run.size:
        start = at
        record = character(read_point(run, address(at)))
        if size == 0 or record.weight or (record.kind != MARK and not spaced):
            spaced = record.weight == 0
            pieces.places[size] = Place(start, 0 if spaced else record.weight, 0, 0, -1)
            size += 1
    pieces.places[size] = Place(run.size, 0, 0, 0, -1)
    return size


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def plan_split(pieces: pointer[Pieces], run: Span, size: Py_ssize_t, exact: bint) -> void:
    """Find each place's cheapest way on. Unless `exact`, a word counts as stored if its hash's tag fits."""
    model, work = pieces.model, pieces.work
    places: pointer[Place] = pieces.places
    hashes = declare(uint32_t[25])
    lasts = declare(Py_ssize_t[25])
    guesses = declare(Py_ssize_t[25])
    for first in range(size - 1, -1, -1):
        place = places + first
        # List the words that may be stored before seeking any, so that the cache misses overlap.
        hashed: uint32_t = HASH_START
        weight: cython.int = 0
        count: Py_ssize_t = 0
        for last in range(first, size):
            weight += places[last].weight if places[last].weight else SPACED_WEIGHT
            if weight > WORD_WEIGHT:
                break
            for i in range(places[last].at, places[last + 1].at):
                hashed = hash_step(hashed, run.data[i])
            hashes[count], lasts[count], guesses[count] = hashed, last, guess_entry(model, hashed)
            count += (guesses[count] != ABSENT) | (count + place.weight == 0)
        place.cost, place.next, place.entry = places[first + 1].cost + 70 * COST_STEPS, first + 1, -1
        for k in range(count):
            last, entry = lasts[k], guesses[k]
            word = Span(run.data + place.at, places[last + 1].at - place.at)
            if last == first and not place.weight:
                entry = find_spelling(model, word, work)
            elif exact or entry < 0:
                entry = find_entry(model, word, hashes[k], work)
            if entry >= 0:
                cost: cython.int = places[last + 1].cost + word_cost(model, entry, last + 1 - first, work)
                if cost <= place.cost:
                    place.cost, place.next, place.entry = cost, last + 1, entry


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def is_plan_stored(pieces: pointer[Pieces], run: Span) -> bint:
    place: pointer[Place] = pieces.places
    right: bint = True
    while place.at < run.size:
        after: pointer[Place] = address(pieces.places[place.next])
        if place.entry >= 0 and (place.weight or after > place + 1):
            word = entry_word(pieces.model, place.entry, pieces.work)
            right &= (
                word.size == after.at - place.at and memcmp(word.data, run.data + place.at, word.size) == 0
            )
        place = after
    return right


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_unspaced(pieces: pointer[Pieces], run: Span) -> void:
    """Split a run into the stored words whose frequencies have the greatest product."""
    size = list_places(pieces, run)
    # Reading a word costs two more cache misses than guessing at it, so only the chosen ones are read.
    plan_split(pieces, run, size, False)
    if not is_plan_stored(pieces, run):
        plan_split(pieces, run, size, True)
    places: pointer[Place] = pieces.places
    place = places
    while place.at < run.size:
        after = places + place.next
        # Unknown letters in a row are more likely one unknown word than several.
        while place.entry < 0 and place.weight and after.entry < 0 and after.weight:
            after += 1
        add_piece(pieces, Span(run.data + place.at, after.at - place.at), place.entry)
        place = after


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_unknown(pieces: pointer[Pieces], part: Span) -> void:
    if pieces.flags & (UNSPACED | FOLDS) and flags_of(part) & UNSPACED:
        add_unspaced(pieces, part)
    else:
        add_piece(pieces, part, -1)


@cython.cfunc
@cython.inline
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
@cython.nogil
@cython.exceptval(check=False)
def add_clitic(pieces: pointer[Pieces], left: Span, mark: Span, right: Span) -> cython.int:
    """Keep an apostrophe on the side where the model stores it. Returns how many sides were added."""
    model, work = pieces.model, pieces.work
    if (
        left.size > 1
        and right.size == 1
        and left.data[left.size - 1] | 32 == 110
        and right.data[0] | 32 == 116
    ):
        # The Penn Treebank's rule, which GloVe and spaCy follow: do n't.
        before, stem, ending = pieces.size, Span(left.data, left.size - 1), Span(mark.data - 1, mark.size + 2)
        if add_if_stored(pieces, stem) and add_if_stored(pieces, ending):
            return 2
        pieces.size = before
    elided, suffix = Span(left.data, left.size + mark.size), Span(mark.data, mark.size + right.size)
    first: Py_ssize_t = find_spelling(model, elided, work) if left.size else -1
    second = find_spelling(model, suffix, work)
    if first >= 0 and second >= 0:
        # The commoner one, or else the shorter.
        lead = word_cost(model, first, 1, work) - word_cost(model, second, 1, work)
        if (lead if lead else left.size - right.size) > 0:
            first = -1
    if first >= 0:
        add_piece(pieces, elided, first)
        return 1
    if second < 0:
        return 0
    if left.size and not add_if_stored(pieces, left):
        add_unknown(pieces, left)
    add_piece(pieces, suffix, second)
    return 2


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_parts(pieces: pointer[Pieces], word: Span) -> void:
    """Split a word that is not stored."""
    start: Py_ssize_t = 0
    mark = next_joiner(word, 0)
    while start < word.size:
        left = Span(word.data + start, mark.data - word.data - start)
        start += left.size + mark.size
        following = next_joiner(word, start)
        right = Span(word.data + start, following.data - word.data - start)
        added: cython.int = add_clitic(pieces, left, mark, right) if flags_of(mark) & APOSTROPHE else 0
        if added == 2:
            start += right.size
        elif not added:
            if left.size and (left.size == word.size or not add_if_stored(pieces, left)):
                add_unknown(pieces, left)
            add_mark(pieces, mark)
        # What follows l' may be stored with its own hyphen or apostrophe.
        rest = Span(word.data + start, word.size - start)
        elided: bint = added < 2 and flags_of(mark) & APOSTROPHE
        if elided and following.size and rest.size < 64 and add_if_stored(pieces, rest):
            return
        mark = following


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_words(pieces: pointer[Pieces], text: Span, sought: bint) -> void:
    """Split as the "words" tokenizer does. `sought`: the text as a whole is known not to be stored."""
    cursor = start_cursor(Text(address(text), 1, True, False), WORDS, False)
    while next_word(address(cursor)):
        if cursor.punctuation:
            add_mark(pieces, cursor.token)
        elif (sought and cursor.token.size == text.size) or not add_if_stored(pieces, cursor.token):
            add_parts(pieces, cursor.token)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_initials(pieces: pointer[Pieces], part: Span) -> Py_ssize_t:
    """The entry of a short word with a point inside, whose last point may have been taken off; or < 0."""
    if not (2 < part.size < 8 and memchr(part.data + 1, 46, part.size - 2)):
        return -1
    entry = find_spelling(pieces.model, part, pieces.work)
    spelled = declare(uchar[8])
    memcpy(spelled, part.data, part.size)
    spelled[part.size] = 46
    pointed = Span(address(spelled[0]), part.size + 1)
    return entry if entry >= 0 else find_spelling(pieces.model, pointed, pieces.work)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_around_initials(pieces: pointer[Pieces], text: Span) -> void:
    """As `add_words`, but stored initials stay whole, as in U.S.-based, anti-U.S. and a.m./p.m."""
    done: Py_ssize_t = 0
    start: Py_ssize_t = 0
    at: Py_ssize_t = 0 if memchr(text.data, 46, text.size) else text.size
    elided: bint = False  # the part follows an apostrophe
    while at < text.size:
        stop = at
        parts: bint = read_kind(text, address(at)) > DIGIT and text.data[stop] != 46
        if not parts and at < text.size:
            continue
        part = Span(text.data + start, (stop if parts else at) - start)
        # In don't.I the small letter ends a word. In l'U.E. the capital starts one.
        entry: Py_ssize_t = -1 if elided and 97 <= part.data[0] <= 122 else find_initials(pieces, part)
        elided = flags_of(Span(text.data + stop, at - stop)) & APOSTROPHE != 0
        if entry >= 0:
            add_words(pieces, Span(text.data + done, start - done), False)
            add_piece(pieces, part, entry)
            done = start + part.size
            rest = Span(text.data + done, text.size - done)
            if flags_of(next_joiner(rest, 0)) & APOSTROPHE and add_if_stored(pieces, rest):
                return
        start = at
    add_words(pieces, Span(text.data + done, text.size - done), done == 0)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def with_own_marks(chunk: Span, inner: Span) -> Span:
    """`inner` with the marks beside it that may be part of its name, as in #tag, .NET, C# and U.S."""
    start: Py_ssize_t = inner.data - chunk.data
    stop: Py_ssize_t = start + inner.size
    if start and memchr(b"#@.", chunk.data[start - 1], 3) and (start == 1 or chunk.data[start - 2] != 46):
        start -= 1
    if stop < chunk.size:
        mark = chunk.data[stop]
        stop += mark == 35 or mark == 37 or (mark == 46 and inner.size > 2 and chunk.data[stop - 2] == 46)
    return Span(chunk.data + start, stop - start)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_inner(pieces: pointer[Pieces], chunk: Span, inner: Span, flags: cython.int) -> Piece:
    """The stored word that a chunk is, but for its outer punctuation; or `inner` with no entry."""
    model, work = pieces.model, pieces.work
    word = with_own_marks(chunk, inner)
    entry: Py_ssize_t = find_spelling(model, word, work) if word.size > inner.size else -1
    if entry >= 0:
        return Piece(word, entry)
    if inner.size < chunk.size:
        entry = find_exact(model, inner, work)
    if entry < 0:
        entry = find_respelled(model, inner, flags, work)
    # Any other point ends a sentence, unless the word is stored only with it.
    word = Span(inner.data, inner.size + 1)
    if entry < 0 and word.data + word.size <= chunk.data + chunk.size and inner.data[inner.size] == 46:
        entry = find_spelling(model, word, work)
        return Piece(word if entry >= 0 else inner, entry)
    return Piece(inner, entry)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def without_punctuation(chunk: Span, flags: cython.p_int) -> Span:
    """Also gathers the characters' flags."""
    start: Py_ssize_t = -1
    stop: Py_ssize_t = 0
    at: Py_ssize_t = 0
    seen: cython.int = 0
    while at < chunk.size:
        before = at
        record = character(read_point(chunk, address(at)))
        seen |= record.flags
        if record.kind <= SYMBOL:
            start, stop = before if start < 0 else start, at
    flags[0] = seen
    return Span(chunk.data + max(start, 0), stop - max(start, 0))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def split_chunk(pieces: pointer[Pieces], token: Span, rule: cython.int) -> void:
    """Replace the pieces with those of a token that is not stored."""
    pieces.size = 0
    flags: cython.int = 0
    inner = without_punctuation(token, address(flags))
    pieces.flags = flags
    chunk = normal_token(pieces, token, False) if flags & UNSETTLED else token
    entry: Py_ssize_t = -1 if chunk.data == token.data else find_exact(pieces.model, chunk, pieces.work)
    if entry >= 0 or rule == WORDS:
        add_piece(pieces, chunk, entry)
        return
    if chunk.data != token.data:
        inner = without_punctuation(chunk, address(flags))
    pieces.flags |= flags
    found = find_inner(pieces, chunk, inner, flags) if inner.size else Piece(inner, -1)
    before: Py_ssize_t = found.word.data - chunk.data
    after: Py_ssize_t = before + found.word.size
    marks: bint = pieces.model.classifier.loss != 0
    if marks:
        add_words(pieces, Span(chunk.data, before), False)
    if found.entry >= 0:
        add_piece(pieces, found.word, found.entry)
    elif inner.size:
        plain = normal_token(pieces, inner, True) if flags & FOLDS else inner
        if plain.data == inner.data or (plain.size and not add_if_stored(pieces, plain)):
            add_around_initials(pieces, plain)
    if marks:
        add_words(pieces, Span(chunk.data + after, chunk.size - after), False)
