"""A text's tokens as the model finds them, and the poolings that average their unit vectors."""

import cython
from cython import Py_ssize_t, address, bint, declare, p_double, p_float, pointer, uchar, void
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.libc.string import memchr, memcmp, memcpy

from ftstore.kernels.base.arith import add_floats, clear, inverse_length
from ftstore.kernels.base.characters import FOLDS, UNSETTLED, flags_of, normal_form
from ftstore.kernels.base.interrupts import Watch, spend
from ftstore.kernels.base.spans import Span, hash_word, same_word, slot_among
from ftstore.kernels.subwords.segmenting import Segmenter
from ftstore.kernels.subwords.tokenizing import hand_on_tokens, segment_text
from ftstore.kernels.table.rows import Work
from ftstore.kernels.table.words import GROUP_WORDS, Group
from ftstore.kernels.text.auto import Piece, Pieces, split_chunk
from ftstore.kernels.text.space import SpaceView, importance_of
from ftstore.kernels.text.spelling import find_exact, word_cost
from ftstore.kernels.text.tokens import (
    AUTO,
    CHUNK_BYTES,
    SUBWORDS,
    WHITESPACE,
    WORDS,
    Cursor,
    Text,
    next_token,
    start_cursor,
)
from ftstore.kernels.vectors.compose import ModelView, entry_word, find_group, find_hashed
from ftstore.kernels.vectors.sums import Sum, spill, write_mean, write_word

# Decoded rows of common words. Half of a text's tokens are among a few hundred words, which most
# models have first, so each place keeps the lowest entry that has fallen on it.
KEPT_ROWS = declare(cython.const[cython.int], 512)
# Then come places for the last words that were composed: a rare word is often used again soon.
COMPOSED_ROWS = declare(cython.const[cython.int], 32)
RECENT_TOKENS = declare(cython.const[cython.int], 2048)
# A token that was not stored, and its pieces if they are few. It has the place that its hash picks.
Recent = cython.struct(token=Span, size=Py_ssize_t, items=Piece[3])
Kept = cython.struct(
    entries=Py_ssize_t[544],  # for a composed word, its size
    spellings=uchar[1024],  # 32 bytes for each composed word
    weights=cython.float[544],
    importances=cython.float[544],
    rows=p_float,
    recent=Recent[2048],
)
# One call's way through its texts.
Reading = cython.struct(
    rule=cython.int,
    pooling=cython.int,
    space=pointer[SpaceView],  # NULL unless the pooling is semantic
    spells=bint,  # a stored piece must be spelt as the model has it, not only found
    cursor=Cursor,
    segmenter=Segmenter,
    ahead=Group,  # tokens by their characters alone, of which `taken` have been handed on
    taken=Py_ssize_t,
    # Those of the last token that was not stored, of which `given` have been handed on.
    pieces=pointer[Pieces],
    given=Py_ssize_t,
    totals=p_double,  # (2, dim): for a text, and for a word in it
    summed=p_float,  # (dim,): aligned, which a row of the output is not
    watch=Watch,
    kept=pointer[Kept],  # NULL in a short call
    memo=cython.p_void,  # a classifier's Memo
    counting=bint,  # only the counts are wanted, so known words stay undecoded
    tokens=Py_ssize_t,
    composed=Py_ssize_t,
    lost=Py_ssize_t,
    listed=Py_ssize_t,  # tokens that came in lists
    phrases=Py_ssize_t,  # those of them that are not stored, and are several words
    sentences=Py_ssize_t,  # the phrases that are too long to be names
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def has_label_prefix(token: Span) -> bint:
    return token.size >= 9 and memcmp(token.data, b"__label__", 9) == 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_wide_stop(three: cython.p_uchar) -> bint:
    """The full stop or the comma of Chinese and Japanese, whose sentences have no spaces."""
    return three[0] >= 0xE3 and (
        memcmp(three, b"\xe3\x80\x82", 3) == 0 or memcmp(three, b"\xef\xbc\x8c", 3) == 0
    )


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def start_reading(model: pointer[ModelView], reading: pointer[Reading], text: Text) -> void:
    reading.cursor = start_cursor(text, reading.rule, model.classifier.loss != 0)
    reading.ahead.size = reading.taken = reading.given = 0
    reading.segmenter.given = -1
    if reading.pieces != cython.NULL:
        reading.pieces.size = 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def fill_group(
    model: pointer[ModelView], reading: pointer[Reading], group: pointer[Group], work: pointer[Work]
) -> cython.int:
    cursor = address(reading.cursor)
    effort: Py_ssize_t = 0
    group.size, cursor.cut = 0, False
    while group.size < GROUP_WORDS and not cursor.cut and next_token(cursor):
        group.words[group.size], group.punctuation[group.size] = cursor.token, cursor.punctuation
        group.hashes[group.size] = cursor.hashed
        group.size += 1
        effort += cursor.token.size + 4
    if cursor.rule != WORDS and cursor.text.split:
        find_hashed(model, group, work)
    else:
        find_group(model, group, work)
    return spend(address(reading.watch), effort)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def prefer_composed(
    model: pointer[ModelView], group: pointer[Group], pieces: pointer[Pieces], work: pointer[Work]
) -> void:
    """Models of web text store many words with decomposed accents too, as rare words with poor vectors."""
    start, last = group.words[0].data, group.words[group.size - 1]
    suspect: uchar = 0
    for i in range(last.data + last.size - start):
        # NFC changes nothing below U+0300, nor in Cyrillic.
        suspect |= (start[i] >= 0xCC) & (start[i] & 0xFE != 0xD0)
    spelled = declare(uchar[512])
    for i in range(group.size if suspect else 0):
        word = group.words[i]
        if group.entries[i] >= 0 and word.size <= 256 and flags_of(word) & UNSETTLED:
            entry = find_exact(model, normal_form(word, False, pieces.points, spelled, 512), work)
            if entry >= 0:
                group.entries[i], group.words[i] = entry, entry_word(model, entry, work)
                group.hashes[i] = hash_word(group.words[i])


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def prefer_bare(model: pointer[ModelView], group: pointer[Group], work: pointer[Work]) -> void:
    """Many models store "guitar." beside "guitar", as a rare word that would get a rare word's weight."""
    for i in range(group.size):
        word = group.words[i]
        while (
            word.size > 1 and word.data[word.size - 1] < 64 and memchr(b".,;:!?", word.data[word.size - 1], 6)
        ):
            word.size -= 1
        if word.size < group.words[i].size and group.entries[i] >= 0:
            entry = find_exact(model, word, work)
            if entry >= 0 and word_cost(model, entry, 1, work) <= word_cost(model, group.entries[i], 1, work):
                group.entries[i], group.words[i] = entry, word


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def split_or_recall(reading: pointer[Reading], token: Span, hashed: uint32_t) -> void:
    pieces = reading.pieces
    if reading.kept == cython.NULL or reading.rule != AUTO:
        split_chunk(pieces, token, reading.rule)
        return
    recent = address(reading.kept.recent[(hashed ^ hashed >> 16) & (RECENT_TOKENS - 1)])
    if same_word(recent.token, token):
        pieces.size = recent.size
        memcpy(pieces.items, recent.items, cython.sizeof(recent.items))
        return
    split_chunk(pieces, token, AUTO)
    # A normalised piece lies in scratch space, and those of a cut token must show where they start.
    if pieces.size <= 3 and not pieces.flags & (UNSETTLED | FOLDS) and token.size < CHUNK_BYTES // 2:
        recent.token, recent.size = token, pieces.size
        memcpy(recent.items, pieces.items, cython.sizeof(recent.items))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def take_back(reading: pointer[Reading], chunk: Span) -> void:
    """A cut may have fallen inside a word, so the pieces near it are read again with what follows."""
    pieces = reading.pieces
    for i in range(pieces.size):
        start: Py_ssize_t = pieces.items[i].word.data - chunk.data
        if max(chunk.size - 128, 1) <= start < chunk.size:
            pieces.size = i
            reading.cursor.at -= chunk.size - start
            return


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def next_group(
    model: pointer[ModelView], reading: pointer[Reading], group: pointer[Group], work: pointer[Work]
) -> cython.int:
    """Take the next tokens, and return how many: 0 at the text's end. They last until the next call."""
    if reading.cursor.rule == SUBWORDS:
        if reading.segmenter.given < 0:
            unknown = segment_text(address(reading.segmenter), reading.cursor.text.spans[0])
            reading.tokens, reading.lost = reading.tokens + unknown, reading.lost + unknown
        return hand_on_tokens(address(reading.segmenter), group, reading.spells)
    if reading.cursor.rule == WHITESPACE:
        fill_group(model, reading, group, work)
        for i in range(0 if reading.cursor.text.split else group.size):
            word = group.words[i]
            reading.listed += 1
            spaces: Py_ssize_t = 0
            stops: Py_ssize_t = 0
            for k in range(1, word.size - 1 if group.entries[i] < 0 else 0):
                spaces += word.data[k] == 32 and word.data[k - 1] != 32
                stops += k > 6 and is_wide_stop(word.data + k - 1)
            reading.phrases += spaces + stops > 0
            spaces += 3 * stops if word.size > 24 else 0  # up to eight characters may be a name or a number
            # A name among other tokens may have several words too.
            reading.sentences += spaces > (1 if reading.cursor.text.count == 1 else 4)
        return group.size
    ahead, pieces = address(reading.ahead), reading.pieces
    size: cython.int = 0
    borrowed: bint = False  # whether the group points into what the next split overwrites
    while size < GROUP_WORDS:
        if reading.given < pieces.size:
            piece = pieces.items[reading.given]
            reading.given += 1
            word = entry_word(model, piece.entry, work) if piece.entry >= 0 and reading.spells else piece.word
            borrowed |= piece.entry < 0 and pieces.composed <= word.data < pieces.folded + 2 * CHUNK_BYTES
            group.words[size], group.entries[size] = word, piece.entry
            group.hashes[size] = hash_word(word) if model.classifier.loss else 0
            size += 1
            continue
        if reading.taken == ahead.size:
            fill_group(model, reading, ahead, work)
            reading.taken = 0
            if not ahead.size:
                break
            prefer_composed(model, ahead, pieces, work)
            if reading.space != cython.NULL and reading.rule == AUTO:
                prefer_bare(model, ahead, work)
        at = reading.taken
        if ahead.entries[at] >= 0:
            while at < ahead.size and size < GROUP_WORDS and ahead.entries[at] >= 0:
                group.words[size], group.entries[size] = ahead.words[at], ahead.entries[at]
                group.hashes[size] = ahead.hashes[at]
                size, at = size + 1, at + 1
            reading.taken = at
            continue
        word = ahead.words[at]
        if model.classifier.loss and has_label_prefix(word):
            group.words[size], group.entries[size], group.hashes[size] = word, -1, ahead.hashes[at]
            size += 1
        elif borrowed:
            break
        else:
            split_or_recall(reading, word, ahead.hashes[at])
            reading.given = 0
            # The n-grams of a comma that the model never saw would only add noise.
            if reading.rule == WORDS and ahead.punctuation[at] and pieces.items[0].entry < 0:
                pieces.size = 0
            if reading.cursor.cut and at == ahead.size - 1:
                take_back(reading, word)
        reading.taken += 1
    group.size = size
    return size


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def claim_place(kept: pointer[Kept], entry: Py_ssize_t, word: Span, filled: pointer[bint]) -> Py_ssize_t:
    """Where a word's row is to be kept, or -1. `filled` says whether it is there already."""
    if entry >= 0:
        place = entry & (KEPT_ROWS - 1)
        if entry > kept.entries[place]:
            return -1
        filled[0], kept.entries[place] = entry == kept.entries[place], entry
        return place
    if word.size > 32:
        return -1
    place = slot_among(hash_word(word), COMPOSED_ROWS)
    spelling = address(kept.spellings[32 * place])
    filled[0] = same_word(Span(spelling, kept.entries[KEPT_ROWS + place]), word)
    kept.entries[KEPT_ROWS + place] = word.size
    memcpy(spelling, word.data, word.size)
    return KEPT_ROWS + place


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def write_sentence(
    model: pointer[ModelView], text: Text, reading: pointer[Reading], out: p_float, work: pointer[Work]
) -> cython.int:
    """The mean of the tokens' unit vectors, leaving out those that have none.

    In a semantic space they are weighed and centred, and the result is yet to be mapped into it.
    """
    start_reading(model, reading, text)
    clear(reading.summed, model.dim)
    rows, watch, kept = (
        Sum(reading.summed, reading.totals, 0, 4096, False),
        address(reading.watch),
        reading.kept,
    )
    group = declare(Group)
    space = reading.space
    total: cython.double = 0
    while next_group(model, reading, address(group), work):
        for i in range(group.size):
            entry = group.entries[i]
            if space != cython.NULL and entry < 0 and has_label_prefix(group.words[i]):
                continue
            weight: cython.float = 0
            importance: cython.float = 1
            has_vector: bint = not reading.counting if entry >= 0 else model.composes
            filled: bint = False
            place: Py_ssize_t = -1
            if kept != cython.NULL and has_vector:
                place = claim_place(kept, entry, group.words[i], address(filled))
            vector = work.vector if place < 0 else kept.rows + place * ((model.dim + 15) & ~15)
            if filled:
                weight, importance = kept.weights[place], kept.importances[place]
            elif has_vector:
                write_word(model, entry, group.words[i], vector, reading.totals + model.dim, work, watch)
                weight = inverse_length(vector, model.dim)
                if space != cython.NULL:
                    word = entry_word(model, entry, work) if entry >= 0 else group.words[i]
                    importance = importance_of(space, word, work)
                if place >= 0:
                    kept.weights[place], kept.importances[place] = weight, importance
            if weight != 0:
                add_floats(rows.out, vector, weight * importance, model.dim)
                rows.count += 1
                total += importance
            reading.tokens += 1
            reading.composed += entry < 0 and weight != 0
            reading.lost += entry < 0 and weight == 0
        if rows.count >= rows.limit:
            spill(model, address(rows), work)
    write_mean(model, address(rows), work)
    if space != cython.NULL and rows.count:
        add_floats(rows.out, space.mean, -total / rows.count, model.dim)
    memcpy(out, rows.out, 4 * model.dim)
    return rows.count > 0
