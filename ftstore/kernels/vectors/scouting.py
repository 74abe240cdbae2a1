"""While pages are missing, a scout goes ahead of a call and asks for those that it will read.

A word's pages come in stages, each of which says where the next lies. The scout takes many words through
each stage together, so that the call waits for the disk once for each stage and not once for each page.
It only ever gives hints: the call then runs just as it does on a file that is in memory.
"""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, pointer, sizeof, void
from cython.cimports.libc.stdint import uint32_t

from ftstore.kernels.base.scratch import Arena, release, try_take
from ftstore.kernels.base.spans import Span, hash_word
from ftstore.kernels.table.buckets import (
    BLOCK_BUCKETS,
    SHORT_BLOCK,
    NgramsView,
    Queue,
    block_of,
    enqueue_ngrams,
    find_bucket,
)
from ftstore.kernels.table.pages import (
    PageList,
    fetch_pages,
    note_bytes,
    note_cells,
    note_codebooks,
    note_place,
    note_row,
)
from ftstore.kernels.table.rows import Work
from ftstore.kernels.table.words import ABSENT, VocabularyView, first_tagged, home_slot, word_at
from ftstore.kernels.vectors.compose import ModelView, is_finished
from ftstore.kernels.vectors.sums import LONG_WORD

SCOUTED_WORDS = declare(cython.const[cython.int], 1024)  # at a time. More would not read any faster
SCOUTED_BUCKETS = declare(cython.const[cython.int], 2048)
Scout = cython.struct(
    arena=Arena,  # which holds the scout itself
    model=pointer[ModelView],
    work=pointer[Work],
    reads_rows=bint,  # of stored words
    reads_ngrams=bint,
    reads_spellings=bint,
    reads_cells=bint,
    word_count=Py_ssize_t,
    bucket_count=Py_ssize_t,
    words=Py_ssize_t[1024],  # the stored words that are wanted
    buckets=Py_ssize_t[2048],
    pages=PageList,
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def are_pages_missing(model: pointer[ModelView]) -> bint:
    """It reads a clock, so it belongs outside the innermost loop."""
    return model.pager.credit > 0 or model.pager.notices_waits(model.pager)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def start_scout(model: pointer[ModelView], work: pointer[Work]) -> pointer[Scout]:
    """NULL if no pages are missing, or memory has run out. Any other must be given to `finish_scout`."""
    if not are_pages_missing(model):
        return cython.NULL
    arena = Arena(cython.NULL, cython.NULL, 0)
    scout = cast(pointer[Scout], try_take(address(arena), 1, sizeof(Scout)))
    if scout == cython.NULL:
        return scout
    scout.arena, scout.model, scout.work = arena, model, work
    scout.reads_rows = scout.reads_ngrams = scout.reads_cells = True
    scout.reads_spellings = False
    scout.word_count = scout.bucket_count = scout.pages.size = 0
    scout.pages.pager = model.pager
    return scout


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def finish_scout(scout: pointer[Scout]) -> void:
    fetch_wanted(scout)
    arena = scout.arena
    release(address(arena))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def note_shared_parts(model: pointer[ModelView], pages: pointer[PageList]) -> void:
    """A few hundred words touch every page of these, and whole they are read in a fraction of the time."""
    ngrams = address(model.ngrams)
    note_codebooks(pages, address(model.words), True)
    note_codebooks(pages, address(ngrams.table), False)
    blocks: Py_ssize_t = ((ngrams.fold or ngrams.buckets) + BLOCK_BUCKETS - 1) // BLOCK_BUCKETS
    note_bytes(pages, ngrams.starts, (blocks + 1) * ngrams.table.tier_count * sizeof(uint32_t))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def guess_entries(
    scout: pointer[Scout], words: pointer[Span], count: Py_ssize_t, entries: pointer[Py_ssize_t]
) -> void:
    """Each word's entry by the slots alone, which is nearly always right; or ABSENT."""
    vocabulary, own = address(scout.model.vocabulary), address(scout.model.own_vocabulary)
    for i in range(count):
        hashed = hash_word(words[i])
        note_slot(scout, vocabulary, hashed)
        if own.size:
            note_slot(scout, own, hashed)
    fetch_pages(address(scout.pages))
    for i in range(count):
        hashed = hash_word(words[i])
        own_index: Py_ssize_t = first_tagged(own, hashed) if own.size else ABSENT
        if own_index >= 0:
            entries[i] = vocabulary.size + own_index
        else:
            entries[i] = max(first_tagged(vocabulary, hashed), ABSENT)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def note_slot(scout: pointer[Scout], vocabulary: pointer[VocabularyView], hashed: uint32_t) -> void:
    note_bytes(address(scout.pages), vocabulary.slots + home_slot(vocabulary, hashed), sizeof(uint32_t))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def want_entry(scout: pointer[Scout], entry: Py_ssize_t) -> void:
    """Its row and its spelling, as far as the scout reads those."""
    stored = scout.model.vocabulary.size
    if 0 <= entry < stored:
        if scout.word_count == SCOUTED_WORDS:
            fetch_wanted(scout)
        scout.words[scout.word_count] = entry
        scout.word_count += 1
    elif 0 <= entry - stored < scout.model.own_words.rows and scout.reads_rows:
        note_row(address(scout.pages), address(scout.model.own_words), entry - stored)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def want_bucket(scout: pointer[Scout], bucket: Py_ssize_t) -> void:
    if scout.bucket_count == SCOUTED_BUCKETS:
        fetch_wanted(scout)
    scout.buckets[scout.bucket_count] = bucket
    scout.bucket_count += 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def want_queued(scout: pointer[Scout], queue: pointer[Queue]) -> void:
    for i in range(queue.size):
        want_bucket(scout, queue.buckets[i])
    queue.size = 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def want_vector(scout: pointer[Scout], entry: Py_ssize_t, word: Span) -> void:
    """All that `write_vector` reads."""
    model = scout.model
    want_entry(scout, entry)
    is_read: bint = scout.reads_ngrams and (entry < 0 or scout.reads_rows)
    if not (is_read and model.composes) or is_finished(model, entry):
        return
    if model.pager.credit <= 0:  # the words so far have shown that nothing is missing
        return
    word.size = min(word.size, LONG_WORD)  # nothing can interrupt a scout
    queue = declare(Queue)
    queue.size = 0
    start: Py_ssize_t = 0
    while start >= 0:
        start = enqueue_ngrams(address(model.ngrams), word, start, address(queue))
        want_queued(scout, address(queue))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def fetch_wanted(scout: pointer[Scout]) -> void:
    """Take the wanted words and buckets through their stages. The last stage's pages are not waited for."""
    pages, ngrams = address(scout.pages), address(scout.model.ngrams)
    decodes: bint = scout.reads_rows and scout.reads_cells and scout.word_count + scout.bucket_count > 0
    if decodes and not pages.pager.has_codebooks:
        pages.pager.has_codebooks = True
        note_shared_parts(scout.model, pages)
    note_words_first(scout)
    note_block_starts(scout, ngrams)
    fetch_pages(pages)

    note_words_second(scout)
    note_blocks(scout, ngrams)
    fetch_pages(pages)

    rows = scout.buckets  # each takes the place of its bucket
    for i in range(scout.bucket_count):
        rows[i] = find_bucket(ngrams, scout.buckets[i], scout.work)
        if rows[i] >= 0:
            note_row(pages, address(ngrams.table), rows[i])
    fetch_pages(pages)

    if scout.reads_cells:
        note_wanted_cells(scout)
        fetch_pages(pages)
    scout.word_count = scout.bucket_count = 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def note_words_first(scout: pointer[Scout]) -> void:
    """What a word's index alone leads to."""
    pages, table = address(scout.pages), address(scout.model.words)
    if scout.reads_spellings:
        for i in range(scout.word_count):
            note_bytes(pages, scout.model.vocabulary.offsets + scout.words[i], 2 * sizeof(uint32_t))
    if scout.reads_rows:
        for i in range(scout.word_count):
            if table.places.values == cython.NULL:
                note_row(pages, table, scout.words[i])
            else:
                note_place(pages, table, scout.words[i])


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def note_words_second(scout: pointer[Scout]) -> void:
    """What its offset and its place lead to."""
    pages, table = address(scout.pages), address(scout.model.words)
    if scout.reads_spellings:
        for i in range(scout.word_count):
            word = word_at(address(scout.model.vocabulary), scout.words[i], scout.work)
            note_bytes(pages, word.data, word.size)
    if scout.reads_rows and table.places.values != cython.NULL:
        for i in range(scout.word_count):
            note_row(pages, table, scout.words[i])


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def note_block_starts(scout: pointer[Scout], ngrams: pointer[NgramsView]) -> void:
    if ngrams.starts == cython.NULL:
        return
    tiers = ngrams.table.tier_count
    for i in range(scout.bucket_count):
        starts = ngrams.starts + scout.buckets[i] // BLOCK_BUCKETS * tiers
        note_bytes(address(scout.pages), starts, 2 * tiers * sizeof(uint32_t))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def note_blocks(scout: pointer[Scout], ngrams: pointer[NgramsView]) -> void:
    if ngrams.starts == cython.NULL:
        return
    for i in range(scout.bucket_count):
        block = block_of(ngrams, ngrams.table.tier_count, scout.buckets[i], scout.work)
        note_bytes(address(scout.pages), block.data, max(block.size, SHORT_BLOCK))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def note_wanted_cells(scout: pointer[Scout]) -> void:
    """The buckets have become rows by now."""
    pages, model = address(scout.pages), scout.model
    if scout.reads_rows:
        for i in range(scout.word_count):
            note_cells(pages, address(model.words), scout.words[i], scout.work)
    for i in range(scout.bucket_count):
        if scout.buckets[i] >= 0:
            note_cells(pages, address(model.ngrams.table), scout.buckets[i], scout.work)
