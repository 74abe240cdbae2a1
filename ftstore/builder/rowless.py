"""Keeps the spellings of words that get no row, so that they still count as the model's words.

They keep the source's order, since `restrict_vocab` and the counts rely on it. Front coding needs the
alphabet's order, and the way back from that would cost about what it saves. So each word is coded by itself
(symbols.py), in about 5 bytes. Its hash leads to a block of words, for under 3 bytes where a slot and an
offset take 9. A vector needs none of this, so only calls that ask whether a word is stored pay for it.

A word that is lost or too long is not spelt, and nor are the rarest and longest when sizing.py cannot spare
their bytes. Such a word keeps any composed vector, but no search returns it.
"""

from typing import NamedTuple

import numpy as np

from ftstore import kernels
from ftstore.builder import symbols
from ftstore.builder.candidates import Candidates, Workspace
from ftstore.builder.indexing import blank, lower_levels
from ftstore.format import assemble
from ftstore.format.contents import Contents, Ngrams, Rowless, Words
from ftstore.kernels import building
from ftstore.model.geometry import lengths

LONGEST_WORD = 240  # bytes
_BLOCK_WORDS, _TAG_BITS = 32, 7  # the format's
_LIST_WORDS = 16  # on average; one absent word in eight then has a block read in vain
_OTHER_BYTES = 4.0  # about what a word takes for its hint, its length and its share of the directories


class Spellings:
    """The candidate words as they would be spelt in the file."""

    def __init__(self, candidates: Candidates) -> None:
        words = candidates.words
        self.possible = np.diff(words.offsets) <= LONGEST_WORD
        short = assemble.gather(words.data, words.offsets[:-1], np.diff(words.offsets) * self.possible)
        self.symbols = symbols.fit(short)
        self.coded = symbols.encode(short, self.symbols)
        self.code_bytes = np.diff(self.coded.offsets).astype(np.int64)
        self.order = np.arange(words.size)
        if candidates.sorts_by_use:
            self.order = np.argsort(-candidates.use.stored, kind="stable")

    @property
    def word_bytes(self) -> np.ndarray:
        return self.code_bytes + _OTHER_BYTES


class Spelt(NamedTuple):
    """Which of the candidate words are in a file, and how."""

    spellings: Spellings
    with_row: np.ndarray
    rowless: np.ndarray


def with_rowless(
    contents: Contents, candidates: Candidates, spelt: Spelt, work: Workspace | None
) -> Contents:
    """`contents` has the words with rows. Without `work`, the others are blank."""
    spellings, order, rowless = spelt.spellings, spelt.spellings.order, spelt.rowless.copy()
    picks = order[rowless[order]]
    if not len(picks) or contents.ngrams is None:
        return contents
    if work is not None:
        sum_lengths = _sum_lengths(
            contents, contents.ngrams, assemble.take_words(candidates.words, picks), work
        )
        # A word that has no vector is lost, and must not seem to be stored.
        rowless[picks] = usable = (sum_lengths > 0) & (sum_lengths < np.finfo(np.float32).max)
        picks, sum_lengths = picks[usable], sum_lengths[usable]
        if not len(picks):
            return contents
    listed = order[(spelt.with_row | rowless)[order]]
    has_row, vocabulary = spelt.with_row[listed], contents.vocabulary
    if candidates.counts is not None:
        counts = candidates.counts[listed]
        counts[has_row] = vocabulary.counts()  # their tiers may have reordered those words
        ends, values = assemble.count_runs(counts)
        vocabulary = vocabulary._replace(count_ends=ends, count_values=values)
    if work is None:
        arrays = _blank(len(listed), len(picks), int(spellings.code_bytes[picks].sum()))
    else:
        arrays = _packed(candidates.words, spellings, picks, has_row, sum_lengths)
    return contents._replace(vocabulary=vocabulary, rowless=arrays)


def _sum_lengths(contents: Contents, ngrams: Ngrams, words: Words, work: Workspace) -> np.ndarray:
    """The length of the sum of each word's n-grams."""
    core = kernels.Core(contents._replace(ngrams=ngrams._replace(count_missing=True)))

    def measure(picks: np.ndarray) -> np.ndarray:
        divisors = np.diff(building.ngram_buckets(assemble.take_words(words, picks), ngrams)[1])
        return lengths(core.vectors(assemble.unpack(words, picks), False)[0]) * divisors

    return np.concatenate(work.in_blocks("composing words", words.size, measure))


def _blank(words: int, size: int, code_bytes: int) -> Rowless:
    blocks = -(-size // _BLOCK_WORDS)
    return Rowless(
        has_row=blank((words // 64 + 1,), np.uint64),
        rows_before=blank((words // 64 + 1,), np.uint32),
        symbols=blank((256, 8), np.uint8),
        codes=blank((code_bytes,), np.uint8),
        blocks=blank((blocks,), np.uint32),
        list_starts=blank((size // _LIST_WORDS + 2,), np.uint32),
        hints=blank((size * (_TAG_BITS + blocks.bit_length()) // 8 + 8,), np.uint8),
        lengths=blank((size,), np.uint8),
        length_levels=blank((256,), np.float32),
    )


def _packed(
    words: Words, spellings: Spellings, picks: np.ndarray, has_row: np.ndarray, sum_lengths: np.ndarray
) -> Rowless:
    shapes, coded = _blank(len(has_row), len(picks), 0), assemble.take_words(spellings.coded, picks)
    bits, rows_before = _packed_marks(has_row)
    list_count = len(shapes.list_starts) - 1
    lists, hints = building.rowless_hints(assemble.take_words(words, picks), list_count)
    hint_bits = _TAG_BITS + len(shapes.blocks).bit_length()
    hint_bytes = hints[np.argsort(lists, kind="stable")].view(np.uint8).reshape(-1, 4)
    packed = np.packbits(np.unpackbits(hint_bytes, 1, hint_bits, "little"), bitorder="little")
    levels = lower_levels(sum_lengths)
    return Rowless(
        has_row=bits,
        rows_before=rows_before,
        symbols=np.pad(spellings.symbols, (0, 256 - len(spellings.symbols))).view(np.uint8).reshape(256, 8),
        codes=coded.data,
        blocks=coded.offsets[:-1:_BLOCK_WORDS].copy(),
        list_starts=_starts(np.bincount(lists, minlength=list_count)),
        hints=np.pad(packed, (0, len(shapes.hints) - len(packed))),
        lengths=(levels.searchsorted(sum_lengths, "right") - 1).clip(0).astype(np.uint8),
        length_levels=levels,
    )


def _packed_marks(has_row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    bits = np.pad(has_row, (0, 64 - len(has_row) % 64)).reshape(-1, 64)
    return np.packbits(bits, bitorder="little").view(np.uint64), _starts(bits.sum(axis=1))[:-1]


def words_with_rows(contents: Contents) -> np.ndarray:
    """For each of a model's words, whether it has a row."""
    if contents.rowless is None:
        return np.ones(contents.word_count, bool)
    marks = contents.rowless.has_row.view(np.uint8)
    return np.unpackbits(marks, count=contents.word_count, bitorder="little").astype(bool)


def before_more_rows(contents: Contents, count: int) -> Rowless | None:
    """The model's words without rows, once so many words with rows have been added at its end."""
    if contents.rowless is None:
        return None
    bits, rows_before = _packed_marks(np.pad(words_with_rows(contents), (0, count), constant_values=True))
    return contents.rowless._replace(has_row=bits, rows_before=rows_before)


def _starts(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.uint32)
