"""Turns a plan into a `Contents`: with real rows, or with blank ones to learn the file's size."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ftstore.builder.allocation import Allocation
from ftstore.builder.attaching import attach
from ftstore.builder.candidates import Candidates
from ftstore.builder.codecs import Codec
from ftstore.builder.encoding import Encoder
from ftstore.builder.indexing import blank
from ftstore.builder.planner import Plan
from ftstore.builder.refit import refit, same_refit
from ftstore.builder.weighing import Importance
from ftstore.format import assemble, writer
from ftstore.format.contents import BucketMap, Contents, Ngrams, Table, Tier, Vocabulary, Words
from ftstore.kernels import building


class Built(NamedTuple):
    contents: Contents
    neighbours: dict[str, float] | None = None  # the shares kept, if the build has had to find them out


class Sample(NamedTuple):
    """The rows that a trial reads, as masks over a plan's words and n-grams."""

    words: np.ndarray
    ngrams: np.ndarray


class Packer:
    """A default build tries several similar plans, so this keeps the rows that it has coded."""

    def __init__(self, importance: Importance) -> None:
        candidates = importance.candidates
        self.importance, self.candidates = importance, candidates
        self.template = _template(candidates)
        # Rows that are projected though `dim` asks for nothing keep their length, through a basis.
        self.basis = candidates.projection if candidates.options.dim is None else None
        self.rows_in_divisor = len(_in_divisor(candidates))
        self.word_bytes = np.diff(candidates.words.offsets).astype(np.int64)
        # Only the source's order is worth the bytes that say where each word's row is.
        self.keeps_order = candidates.policy.searched and not candidates.sorts_by_use
        self.order = np.arange(candidates.words.size)
        if candidates.sorts_by_use:
            self.order = np.argsort(-candidates.use.stored, kind="stable")
        self._words = Encoder("words", candidates.word_rows, candidates.work)
        self._refitted: tuple[Plan, Encoder] | None = None

    def size_of(self, plan: Plan) -> int:
        """Never below the finished file's size, and equal to it but for a few bytes of the header."""
        kept, _, places = self._arranged(plan.words)
        size, counts = len(kept), self.candidates.counts
        words = Words(blank((int(self.word_bytes[kept].sum()),), np.uint8), blank((size + 1,), np.uint32))
        runs = assemble.count_runs(None if counts is None else counts[kept])
        contents = self.template._replace(
            vocabulary=Vocabulary(words, blank((assemble.slot_count(size),), np.uint32), *runs),
            words=assemble.placed(self._table(plan.words), places),
            ngrams=self._ngrams(self._table(plan.ngrams), None),
        )
        return writer.file_size(attach(contents, self.candidates, plan.search, blank=True))

    def pack(self, plan: Plan, sample: Sample | None = None) -> Contents:
        """The encoded model, without what `attach` adds. With a `sample`, only its rows are right.

        A row keeps the codes that it first got, so the whole model gives a sample's words the same vectors.
        """
        kept, stored, places = self._arranged(plan.words)
        vocabulary, choice = self.candidates.vocabulary(kept), plan.words.choice[stored]
        wanted = None if sample is None else sample.words
        words = self._table(
            plan.words, lambda codec, place: self._words.tier(codec, stored[choice == place], wanted)
        )
        ngrams = self._encode_ngrams(plan, None if sample is None else sample.ngrams)
        return self.template._replace(
            vocabulary=vocabulary, words=assemble.placed(words, places), ngrams=ngrams
        )

    def sample_for(self, asked: Iterable[str | bytes]) -> Sample:
        """The rows that these words may be made of, under any plan."""
        candidates, size, composed = self.candidates, self.candidates.words.size, assemble.pack(asked)
        # Listed after the candidates, a word first occurs at its own index if it is one of them.
        both = assemble.concatenate([candidates.words, composed])
        indexes = building.hash_words(both, assemble.slot_count(both.size))[1][size:]
        stored = indexes[indexes < size]
        words, buckets = np.zeros(size, bool), np.zeros(len(candidates.bucket_lengths), bool)
        words[stored if candidates.owners is None else candidates.owners[stored]] = True
        if candidates.options.max_words is None and candidates.policy.stores_words:
            composed = assemble.take_words(composed, np.flatnonzero(indexes >= size))
        if candidates.ngrams is not None:
            buckets[building.ngram_buckets(composed, candidates.ngrams)[0]] = True
        return Sample(words, buckets[self.importance.buckets])

    def _arranged(self, words: Allocation) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The kept words in the file's order; those that have a row, tier after tier; and each word's row."""
        kept = self.order[words.kept[self.order]]
        stored = kept if words.owners is None else kept[words.owners[kept] == kept]
        if words.owners is None and (np.diff(words.choice[kept]) >= 0).all():
            return kept, kept, None
        stored = stored[np.argsort(words.choice[stored], kind="stable")]
        if words.owners is None and not self.keeps_order:
            return stored, stored, None
        rows = np.zeros(len(words.choice), np.int64)
        rows[stored] = np.arange(len(stored))
        return kept, stored, rows[kept if words.owners is None else words.owners[kept]]

    def _encode_ngrams(self, plan: Plan, wanted: np.ndarray | None) -> Ngrams | None:
        importance = self.importance
        if self._refitted is None or not same_refit(importance, plan, self._refitted[0]):
            self._refitted = plan, Encoder("n-grams", refit(importance, plan), self.candidates.work)
        encoder = self._refitted[1]
        members = [np.flatnonzero(plan.ngrams.choice == place) for place in range(len(plan.ngrams.codecs))]
        table = self._table(plan.ngrams, lambda codec, place: encoder.tier(codec, members[place], wanted))
        return self._ngrams(table, [importance.buckets[picks] for picks in members if len(picks)])

    def _table(self, allocation: Allocation, encoded: Callable[[Codec, int], Tier] | None = None) -> Table:
        """A tier for each codec in use; blank, unless `encoded` gives the tier of a codec and its place."""
        tiers, basis = [], None
        for place, count in enumerate(allocation.counts.tolist()):
            if not count:
                continue
            codec = allocation.codecs[place].codec
            tiers.append(blank_tier(codec, count) if encoded is None else encoded(codec, place))
            if basis is None:
                basis = codec.basis
        if self.basis is None:
            return Table(tuple(tiers), basis)
        tiers = [t._replace(parts=tuple(part._replace(in_basis=True) for part in t.parts)) for t in tiers]
        return Table(tuple(tiers), self.basis)

    def _ngrams(self, table: Table, buckets: list[np.ndarray] | None) -> Ngrams | None:
        """`buckets` are each tier's; None asks for a blank map."""
        if (ngrams := self.candidates.stored_ngrams) is None:
            return None
        whole = _with_empty_rows(table, self.rows_in_divisor - table.rows)
        if len(whole.tiers) == 1 and whole.rows == ngrams.slots:
            return ngrams._replace(table=whole, map=None)
        if buckets is not None:
            return mapped(self.candidates, ngrams, table, buckets)
        starts = blank((-(-ngrams.slots // assemble.BLOCK_BUCKETS) + 1, len(whole.tiers)), np.uint32)
        return ngrams._replace(table=whole, map=BucketMap(starts, blank((whole.rows,), np.uint8)))


def _template(candidates: Candidates) -> Contents:
    """Everything that no plan changes."""
    source = candidates.contents._replace(raw=False, search_index=None, overlay=None, rowless=None)
    axes = candidates.projection
    if candidates.options.dim is None or axes is None:
        return source
    if source.classifier is not None:
        output = assemble.dense_table(candidates.projected(candidates.core.label_rows()))
        source = source._replace(classifier=source.classifier._replace(output=output))
    projection = axes if source.projection is None else axes @ source.projection
    return source._replace(dim=len(axes), projection=projection)


def _in_divisor(candidates: Candidates) -> np.ndarray:
    """The buckets that must keep an empty row if they lose theirs, since only rows count in the divisor."""
    if candidates.ngrams is None or candidates.ngrams.count_missing:
        return np.zeros(0, np.int64)
    return np.flatnonzero(candidates.has_row())


def _with_empty_rows(table: Table, rows: int) -> Table:
    return table._replace(tiers=(*table.tiers, Tier(rows, ()))) if rows > 0 else table


def mapped(candidates: Candidates, ngrams: Ngrams, table: Table, buckets: list[np.ndarray]) -> Ngrams:
    """`ngrams` with only the rows of `table`, whose tiers hold these `buckets`."""
    counted = _in_divisor(candidates)
    if len(counted) and len(emptied := np.setdiff1d(counted, np.concatenate([counted[:0], *buckets]))):
        table, buckets = _with_empty_rows(table, len(emptied)), [*buckets, emptied]
    return ngrams._replace(table=table, map=assemble.bucket_map(buckets, ngrams.slots))


def blank_tier(codec: Codec, rows: int) -> Tier:
    return codec.tier([blank((rows, width), dtype) for dtype, width in codec.columns])
