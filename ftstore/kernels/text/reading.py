"""A text's tokens as the model finds them, a group at a time, by any of the tokenizers."""

import cython
from cython import Py_ssize_t, address, bint, declare, p_double, p_float, pointer, void
from cython.cimports.libc.stdint import uint32_t

from ftstore.kernels.base.interrupts import TOKEN_EFFORT, Watch, spend
from ftstore.kernels.base.spans import Span, has_label_prefix, hash_word
from ftstore.kernels.subwords.block_words import segment_block
from ftstore.kernels.subwords.segmenting import NOT_SEGMENTED, Segmenter
from ftstore.kernels.subwords.text_blocks import (
    SHORTEST_LONE_TEXT,
    add_to_block,
    is_next_in_block,
    start_block,
    take_from_block,
)
from ftstore.kernels.subwords.tokenizing import hand_on_tokens, segment_text
from ftstore.kernels.table.rows import Work
from ftstore.kernels.table.words import ABSENT, GROUP_WORDS, Group
from ftstore.kernels.text.auto import split_chunk
from ftstore.kernels.text.auto_pieces import AutoTokenizer, is_borrowed
from ftstore.kernels.text.better_forms import prefer_bare, prefer_nfc
from ftstore.kernels.text.kept_rows import KeptRows
from ftstore.kernels.text.phrases import breaks_in, is_too_long_for_name
from ftstore.kernels.text.space import SpaceView
from ftstore.kernels.text.text_errands import Outlook, scout_found_tokens, scout_texts, scout_tokenizer
from ftstore.kernels.text.tokens import (
    AUTO,
    SUBWORDS,
    WHITESPACE,
    WORDS,
    Cursor,
    Text,
    next_token,
    start_cursor,
)
from ftstore.kernels.vectors.compose import (
    ModelView,
    entry_word,
    find_group,
    find_hashed,
    is_classifier,
    is_rowless,
)
from ftstore.kernels.vectors.entries import find_rowless_in_group
from ftstore.kernels.vectors.scouting import are_pages_missing

# One call's way through its texts.
Reading = cython.struct(
    rule=cython.int,
    pooling=cython.int,
    space=pointer[SpaceView],  # NULL unless the pooling is semantic
    spells=bint,  # a stored piece must be spelt as the model has it, not only found, if it has a row
    cursor=Cursor,
    outlook=Outlook,
    segmenter=Segmenter,
    ahead=Group,  # tokens by their characters alone, of which `taken` have been handed on
    taken=Py_ssize_t,
    # It holds the pieces of the last token that was not stored, of which `given` have been handed on.
    auto_tokenizer=pointer[AutoTokenizer],
    given=Py_ssize_t,
    totals=p_double,  # (2, dim): for a text, and for a word in it
    summed=p_float,  # (dim,): aligned, which a row of the output is not
    watch=Watch,
    kept=pointer[KeptRows],  # NULL in a short call
    memo=cython.p_void,  # a classifier's Memo
    counting=bint,  # only the counts are wanted, so known words stay undecoded
    tokens=Py_ssize_t,
    composed=Py_ssize_t,
    lost=Py_ssize_t,
    listed=Py_ssize_t,  # tokens that came in lists
    phrases=Py_ssize_t,  # those of them that are not stored, and are several words
    sentences=Py_ssize_t,  # the phrases that are too long to be names
)
REREAD_BYTES = declare(
    cython.const[cython.int], 128
)  # before a cut: more than any word that it may have fallen in


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def expect_texts(reading: pointer[Reading], later: pointer[Text], count: Py_ssize_t) -> void:
    """The call is about to read a text, and then these."""
    reading.outlook.later_texts, reading.outlook.later_count = later, count


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def look_ahead(model: pointer[ModelView], reading: pointer[Reading], work: pointer[Work]) -> void:
    """Comes before a group is cut. Its size must then be taken from `outlook.served`."""
    outlook = address(reading.outlook)
    if outlook.served <= 0 and outlook.later_texts != cython.NULL and are_pages_missing(model):
        send_scout(model, reading, work)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def send_scout(model: pointer[ModelView], reading: pointer[Reading], work: pointer[Work]) -> void:
    outlook = address(reading.outlook)
    outlook.rule, outlook.space = reading.rule, reading.space
    outlook.reads_stored = not (reading.counting or outlook.only_finds)
    has_runs: bint = model.classifier.word_ngrams > 1 and model.ngrams.buckets > 0
    outlook.reads_runs = has_runs and reading.memo != cython.NULL and not outlook.only_finds
    scout_texts(model, outlook, reading.cursor, work)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def start_reading(model: pointer[ModelView], reading: pointer[Reading], text: Text) -> void:
    reading.cursor = start_cursor(text, reading.rule, is_classifier(model))
    reading.ahead.size = reading.taken = reading.given = 0
    reading.segmenter.given = NOT_SEGMENTED
    if reading.auto_tokenizer != cython.NULL:
        reading.auto_tokenizer.size = 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def next_group(
    model: pointer[ModelView], reading: pointer[Reading], group: pointer[Group], work: pointer[Work]
) -> cython.int:
    """Take the next tokens, and return how many: 0 at the text's end. They last until the next call."""
    if reading.cursor.rule == SUBWORDS:
        fill_with_subwords(model, reading, group)
    elif reading.cursor.rule == WHITESPACE:
        fill_with_tokens(model, reading, group, work)
        if not reading.cursor.text.split:
            count_phrases(reading, group)
    else:
        fill_with_pieces(model, reading, group, work)
    return group.size


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def segment_with_later(reading: pointer[Reading], text: Span) -> cython.int:
    """As `segment_text`, but together with the call's next texts where that is possible."""
    segmenter, later = address(reading.segmenter), reading.outlook.later_texts
    if not is_next_in_block(segmenter, text):
        is_worth_it: bint = reading.outlook.later_count > 0 or text.size >= SHORTEST_LONE_TEXT
        if not (is_worth_it and start_block(segmenter) and add_to_block(segmenter, text)):
            return segment_text(segmenter, text)
        for i in range(reading.outlook.later_count):
            if not (later[i].split and add_to_block(segmenter, later[i].spans[0])):
                break
        segment_block(segmenter)
    return take_from_block(segmenter)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def fill_with_subwords(
    model: pointer[ModelView], reading: pointer[Reading], group: pointer[Group]
) -> cython.int:
    """A token model splits the whole text at once."""
    segmenter = address(reading.segmenter)
    if segmenter.given == NOT_SEGMENTED:
        if model.pager.credit > 0:
            scout_tokenizer(model, reading.cursor.text.spans[0], segmenter.work)
        unknown = segment_with_later(reading, reading.cursor.text.spans[0])
        reading.tokens += unknown
        reading.lost += unknown
        reads_rows: bint = not (reading.counting or reading.outlook.only_finds)
        if reads_rows and reading.outlook.later_texts != cython.NULL:
            scout_found_tokens(model, segmenter)
    return hand_on_tokens(segmenter, group, reading.spells)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def fill_with_tokens(
    model: pointer[ModelView], reading: pointer[Reading], group: pointer[Group], work: pointer[Work]
) -> cython.int:
    """Cut tokens by their characters alone, and look them up. One that was cut short ends the group."""
    cursor = address(reading.cursor)
    effort: Py_ssize_t = 0
    look_ahead(model, reading, work)
    group.size, cursor.cut = 0, False
    while group.size < GROUP_WORDS and not cursor.cut and next_token(cursor):
        group.words[group.size] = cursor.token
        group.punctuation[group.size] = cursor.punctuation
        group.hashes[group.size] = cursor.hashed
        group.size += 1
        effort += cursor.token.size + TOKEN_EFFORT
    reading.outlook.served -= group.size
    are_hashed: bint = cursor.rule != WORDS and cursor.text.split
    if are_hashed:
        find_hashed(model, group, work)
    else:
        find_group(model, group, work)
    return spend(address(reading.watch), effort)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def count_phrases(reading: pointer[Reading], group: pointer[Group]) -> void:
    """For tokens that the caller listed."""
    reading.listed += group.size
    for i in range(group.size):
        if group.entries[i] >= 0:
            continue
        breaks = breaks_in(group.words[i])
        if breaks.spaces or breaks.wide_stops:
            reading.phrases += 1
        if is_too_long_for_name(group.words[i], breaks, reading.cursor.text.count == 1):
            reading.sentences += 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def fill_with_pieces(
    model: pointer[ModelView], reading: pointer[Reading], group: pointer[Group], work: pointer[Work]
) -> cython.int:
    """For "auto" and "words": a stored token passes as it is, and any other gives way to its pieces."""
    ahead, tokenizer = address(reading.ahead), reading.auto_tokenizer
    borrows: bint = False  # whether the group points into what the next split overwrites
    group.size = 0
    while group.size < GROUP_WORDS:
        if reading.given < tokenizer.size:
            borrows |= is_borrowed(tokenizer, tokenizer.pieces[reading.given])
            hand_on_piece(model, reading, group, work)
        elif reading.taken == ahead.size:
            if not read_ahead(model, reading, work):
                break
        elif ahead.entries[reading.taken] >= 0:
            hand_on_stored(reading, group)
        elif is_classifier(model) and has_label_prefix(ahead.words[reading.taken]):
            add_to_group(group, ahead.words[reading.taken], ABSENT, ahead.hashes[reading.taken])
            reading.taken += 1
        elif borrows:
            break
        else:
            split_next_token(reading)
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def read_ahead(model: pointer[ModelView], reading: pointer[Reading], work: pointer[Work]) -> cython.int:
    """Returns whether the text had any token left."""
    ahead = address(reading.ahead)
    fill_with_tokens(model, reading, ahead, work)
    reading.taken = 0
    if not ahead.size:
        return False
    find_rowless_in_group(model, ahead, work)
    prefer_nfc(model, ahead, reading.auto_tokenizer.points, work)
    if reading.space != cython.NULL and reading.rule == AUTO:
        prefer_bare(model, ahead, work)
    return True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_to_group(group: pointer[Group], word: Span, entry: Py_ssize_t, hashed: uint32_t) -> void:
    at = group.size
    group.words[at], group.entries[at], group.hashes[at] = word, entry, hashed
    group.size = at + 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def hand_on_stored(reading: pointer[Reading], group: pointer[Group]) -> void:
    """Up to the next token that is not stored."""
    ahead, at = address(reading.ahead), reading.taken
    stop = min(ahead.size, at + GROUP_WORDS - group.size)
    while at < stop and ahead.entries[at] >= 0:
        add_to_group(group, ahead.words[at], ahead.entries[at], ahead.hashes[at])
        at += 1
    reading.taken = at


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def hand_on_piece(
    model: pointer[ModelView], reading: pointer[Reading], group: pointer[Group], work: pointer[Work]
) -> void:
    piece = reading.auto_tokenizer.pieces[reading.given]
    reading.given += 1
    if piece.entry >= 0 and reading.spells and not is_rowless(model, piece.entry):
        piece.word = entry_word(model, piece.entry, work)
    hashed: uint32_t = hash_word(piece.word) if is_classifier(model) else 0
    add_to_group(group, piece.word, piece.entry, hashed)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def split_next_token(reading: pointer[Reading]) -> void:
    ahead, tokenizer, at = address(reading.ahead), reading.auto_tokenizer, reading.taken
    split_chunk(tokenizer, ahead.words[at], reading.rule)
    reading.taken, reading.given = at + 1, 0
    # The n-grams of a comma that the model never saw would only add noise.
    if reading.rule == WORDS and ahead.punctuation[at] and tokenizer.pieces[0].entry < 0:
        tokenizer.size = 0
    if reading.cursor.cut and reading.taken == ahead.size:
        take_back(reading, ahead.words[at])


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def take_back(reading: pointer[Reading], chunk: Span) -> void:
    """A cut may have fallen inside a word, so the pieces near it are read again with what follows."""
    tokenizer = reading.auto_tokenizer
    for i in range(tokenizer.size):
        start: Py_ssize_t = tokenizer.pieces[i].word.data - chunk.data
        if max(chunk.size - REREAD_BYTES, 1) <= start < chunk.size:
            tokenizer.size = i
            reading.cursor.at -= chunk.size - start
            return
