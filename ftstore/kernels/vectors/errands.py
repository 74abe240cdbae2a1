"""What a scout fetches for each kind of call on words. While no page is missing, these do nothing."""

import cython
from cython import Py_ssize_t, address, bint, declare, p_void, pointer, sizeof, void
from cython.cimports.libc.stdint import int64_t, uint32_t

from ftstore.kernels.base.heap import Scored
from ftstore.kernels.base.spans import Span
from ftstore.kernels.table.pages import note_bytes, note_codebooks, note_records
from ftstore.kernels.table.rowless_pages import fetch_rowless
from ftstore.kernels.table.rows import TableView, TierView, Work
from ftstore.kernels.table.words import ABSENT, word_at
from ftstore.kernels.vectors.compose import ModelView, entry_word
from ftstore.kernels.vectors.entries import unreplaced_entry
from ftstore.kernels.vectors.scouting import (
    SCOUTED_WORDS,
    Scout,
    are_pages_missing,
    finish_scout,
    guess_entries,
    start_scout,
    want_bucket,
    want_entry,
    want_vector,
)

ROWS_BETWEEN_LOOKS = declare(cython.const[cython.int], 256)  # for missing pages, in a scan
SCANNED_VALUES = declare(cython.const[cython.int], 1 << 21)  # a scan's scout keeps at least so far ahead
STREAMED_BYTES = declare(cython.const[cython.int], 24 << 20)  # or so far, where that reads huge pages


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def scout_words(
    model: pointer[ModelView], words: pointer[Span], count: Py_ssize_t, known: bint, work: pointer[Work]
) -> Py_ssize_t:
    """For the vectors of the first words, which are all unseen unless `known`. Returns how many it served."""
    scout = start_scout(model, work)
    if scout == cython.NULL:
        return 0
    count, entries = min(count, SCOUTED_WORDS), declare(Py_ssize_t[1024])
    scout.reads_spellings = not model.words.has_fingerprints
    if known:
        guess_entries(scout, words, count, entries)
    for i in range(count):
        want_vector(scout, entries[i] if known else ABSENT, words[i])
    finish_scout(scout)
    return count


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def scout_unfound_words(
    model: pointer[ModelView],
    words: pointer[Span],
    entries: pointer[int64_t],
    count: Py_ssize_t,
    work: pointer[Work],
) -> void:
    """For seeking those of the first words that have no entry yet among the words without a row."""
    scout = start_scout(model, work)
    if scout != cython.NULL:
        found = cython.cast(pointer[Py_ssize_t], entries)
        fetch_rowless(address(scout.pages), address(model.rowless), words, found, min(count, SCOUTED_WORDS))
        finish_scout(scout)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def want_stored_vector(scout: pointer[Scout], entry: Py_ssize_t) -> void:
    if scout.model.raw and entry < scout.model.vocabulary.size:
        want_vector(scout, entry, entry_word(scout.model, entry, scout.work))
    else:
        want_entry(scout, entry)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def scout_numbered(
    model: pointer[ModelView],
    numbers: pointer[int64_t],
    count: Py_ssize_t,
    are_buckets: bint,
    work: pointer[Work],
) -> Py_ssize_t:
    """For the first of these words or buckets. Returns how many it served."""
    scout = start_scout(model, work)
    if scout == cython.NULL:
        return 0
    count = min(count, SCOUTED_WORDS)
    for i in range(count):
        if are_buckets:
            want_bucket(scout, numbers[i])
        else:
            want_stored_vector(scout, unreplaced_entry(model, numbers[i], work))
    finish_scout(scout)
    return count


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def scout_spellings(
    model: pointer[ModelView], start: Py_ssize_t, stop: Py_ssize_t, work: pointer[Work]
) -> void:
    """Of the stored words [start, stop)."""
    vocabulary = address(model.vocabulary)
    start, stop = max(start, 0), min(stop, vocabulary.size)
    if start < stop:
        scout_bytes(model, vocabulary.offsets + start, (stop - start + 1) * sizeof(uint32_t), work)
        first, last = word_at(vocabulary, start, work), word_at(vocabulary, stop - 1, work)
        scout_bytes(model, first.data, last.data + last.size - first.data, work)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def scout_found_words(
    model: pointer[ModelView], found: pointer[Scored], count: Py_ssize_t, work: pointer[Work]
) -> void:
    """The spellings of a search's results."""
    scout = start_scout(model, work)
    if scout != cython.NULL:
        scout.reads_rows, scout.reads_spellings = False, True
        for i in range(count):
            want_entry(scout, found[i].index)
        finish_scout(scout)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def scout_bytes(model: pointer[ModelView], data: p_void, size: Py_ssize_t, work: pointer[Work]) -> void:
    scout = start_scout(model, work)
    if scout != cython.NULL:
        note_bytes(address(scout.pages), data, size)
        finish_scout(scout)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def scout_codebooks(model: pointer[ModelView], work: pointer[Work]) -> void:
    """The words', all of which a search reads."""
    scout = start_scout(model, work)
    if scout != cython.NULL:
        note_codebooks(address(scout.pages), address(model.words), True)
        finish_scout(scout)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def scout_whole_table(model: pointer[ModelView], table: pointer[TableView], work: pointer[Work]) -> void:
    scout = start_scout(model, work)
    if scout != cython.NULL:
        note_codebooks(address(scout.pages), table, True)
        for t in range(table.tier_count):
            note_tier_rows(scout, table.tiers + t, 0, table.tiers[t].rows)
        finish_scout(scout)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def scout_rowless(model: pointer[ModelView], work: pointer[Work]) -> void:
    """For a search of many words without rows, which reads every n-gram."""
    scout_whole_table(model, address(model.ngrams.table), work)
    scout_bytes(model, model.rowless.codes, model.rowless.code_count, work)
    scout_bytes(model, model.rowless.lengths, model.rowless.size, work)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def note_tier_rows(
    scout: pointer[Scout], tier: pointer[TierView], start: Py_ssize_t, stop: Py_ssize_t
) -> void:
    """With what a search reads beside their records. The rows are numbered within the tier."""
    pages = address(scout.pages)
    start, stop = max(start, 0), min(stop, tier.rows)
    if start >= stop:
        return
    if tier.order == cython.NULL:
        note_records(pages, tier, start, stop - start)
    else:
        for row in range(start, stop):
            note_records(pages, tier, tier.order[row], 1)
    if tier.bounds != cython.NULL:
        note_bytes(pages, tier.bounds + 2 * start, 2 * (stop - start))
    if tier.lengths != cython.NULL:
        note_bytes(pages, tier.lengths + start, sizeof(cython.float) * (stop - start))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def scout_scan(
    model: pointer[ModelView], at: Py_ssize_t, stop: Py_ssize_t, by_words: bint, work: pointer[Work]
) -> void:
    """For a call that reads [at, stop) in order: words, or else the rows of their table."""
    if at >= work.next_look:
        work.next_look = at + ROWS_BETWEEN_LOOKS
        keep_ahead_of_scan(model, at, stop, by_words, work)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def lead_of_scan(model: pointer[ModelView], is_by_entry: bint) -> Py_ssize_t:
    """In rows."""
    if model.raw:  # a raw word's n-grams are many more rows
        return ROWS_BETWEEN_LOOKS
    lead: Py_ssize_t = max(SCANNED_VALUES // model.dim, ROWS_BETWEEN_LOOKS)
    if is_by_entry:
        return lead
    table_bytes: Py_ssize_t = 1
    for t in range(model.words.tier_count):
        tier = model.words.tiers + t
        if tier.order != cython.NULL:
            return lead
        if tier.part_count:
            table_bytes += tier.rows * tier.parts[tier.part_count - 1].stride
    return max(lead, model.words.rows * STREAMED_BYTES // table_bytes)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def keep_ahead_of_scan(
    model: pointer[ModelView], at: Py_ssize_t, stop: Py_ssize_t, by_words: bint, work: pointer[Work]
) -> void:
    """The disk reads one stretch while the scan is in the one before. So a table need not fit in memory."""
    if not are_pages_missing(model):
        return
    is_by_entry: bint = by_words and (model.raw or model.words.places.values != cython.NULL)
    lead = lead_of_scan(model, is_by_entry)
    start, end = max(at, work.scouted), min(at + 2 * lead, stop)
    if start > at + lead or start >= end:
        return
    scout, table = start_scout(model, work), address(model.words)
    if scout == cython.NULL:
        return
    if not work.scouted:
        note_codebooks(address(scout.pages), table, True)
    work.scouted, scout.reads_cells = end, False
    if is_by_entry:
        for index in range(start, end):
            want_stored_vector(scout, index)
    else:
        for t in range(table.tier_count):
            tier = table.tiers + t
            note_tier_rows(scout, tier, start - tier.first, end - tier.first)
    finish_scout(scout)
