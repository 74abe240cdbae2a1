"""Turns a plan into a `Contents`: with real rows, or with blank ones to learn the file's size."""

from collections.abc import Callable

import numpy as np

from ftstore import assemble, writer
from ftstore.builder import indexing
from ftstore.builder.allocation import Allocation
from ftstore.builder.codecs import Codec, Float32
from ftstore.builder.demand import Demand
from ftstore.builder.indexing import blank
from ftstore.builder.material import Material
from ftstore.builder.menus import Rows
from ftstore.builder.planner import Plan
from ftstore.builder.refit import refit
from ftstore.contents import BucketMap, Contents, Ngrams, Table, Tier, Vocabulary, Words


class Packer:
    def __init__(self, demand: Demand, notes: dict[str, object]) -> None:
        self.demand, self.material, self.notes = demand, demand.material, notes
        # A classifier's rows may be coded in the span of its output; its vectors keep their length.
        self.basis = self.material.projection if self.material.options.dim is None else None
        self.counted = np.zeros(0, np.int64)  # buckets that must stay in the divisor if they lose their row
        if (ngrams := self.material.ngrams) is not None and not ngrams.count_missing:
            self.counted = np.flatnonzero(self.material.has_row())
        self.frame = self._frame()
        self.word_bytes = np.diff(self.material.words.offsets).astype(np.int64)
        self._last_words: tuple[Plan, Table] | None = None

    def _frame(self) -> Contents:
        """Everything that no plan changes."""
        material = self.material
        frame = material.contents._replace(raw=False, search_index=None, overlay=None, notes=self.notes)
        if material.options.dim is None or material.projection is None:
            return frame
        classifier = frame.classifier
        if classifier is not None:
            output = material.projected(material.original._core.label_rows())
            classifier = classifier._replace(output=assemble.dense_table(output))
        projection = (
            material.projection if frame.projection is None else material.projection @ frame.projection
        )
        return frame._replace(dim=material.dim, classifier=classifier, projection=projection)

    def _kept_words(self, plan: Plan) -> np.ndarray:
        """Tier after tier; within one by use, or in the source's order for a classifier."""
        kept = (
            np.flatnonzero(plan.words.kept)
            if self.demand.supervised
            else plan.order[plan.words.kept[plan.order]]
        )
        return kept[np.argsort(plan.words.choice[kept], kind="stable")]

    def size_of(self, plan: Plan) -> int:
        """Never below the real file's size, and equal to it but for a few bytes of the header."""
        kept = self._kept_words(plan)
        size = len(kept)
        words = Words(blank((int(self.word_bytes[kept].sum()),), np.uint8), blank((size + 1,), np.uint32))
        counts = assemble.count_runs(None if self.material.counts is None else self.material.counts[kept])
        table = self._table(plan.words, lambda codec, place, rows: _blank_tier(codec, rows))
        if plan.bounded:
            table = _with_bounds(table, indexing.blank_bounds)
        ngram_table = self._table(plan.ngrams, lambda codec, place, rows: _blank_tier(codec, rows))
        contents = self.frame._replace(
            vocabulary=Vocabulary(words, blank((assemble.slot_count(size),), np.uint32), *counts),
            words=table,
            ngrams=self._ngrams(ngram_table, None),
            search_index=indexing.blank_index(size, self.frame.dim) if plan.indexed else None,
        )
        return writer.file_size(contents)

    def pack(self, plan: Plan) -> Contents:
        """The encoded model, without bounds and index: `searchable` adds those."""
        material, demand = self.material, self.demand
        kept = self._kept_words(plan)
        counts = None if material.counts is None else material.counts[kept]
        vocabulary = assemble.vocabulary(assemble.take_words(material.words, kept), counts)[0]
        corrections = refit(demand, plan)

        def bucket_rows(candidates: np.ndarray) -> np.ndarray:
            rows = material.bucket_rows(demand.buckets[candidates])
            return rows if corrections is None else corrections.apply(candidates, rows)

        members = [np.flatnonzero(plan.ngrams.choice == place) for place in range(len(plan.ngrams.menu))]
        table = self._table(
            plan.ngrams, lambda codec, place, _: encode(codec, bucket_rows, members[place], material)
        )
        buckets = [demand.buckets[candidates] for candidates in members if len(candidates)]
        return self.frame._replace(
            vocabulary=vocabulary, words=self._words(plan, kept), ngrams=self._ngrams(table, buckets)
        )

    def _words(self, plan: Plan, kept: np.ndarray) -> Table:
        if self._last_words is not None:
            last, table = self._last_words
            same = np.array_equal(last.words.choice, plan.words.choice) and np.array_equal(
                last.order, plan.order
            )
            if same and last.words.menu == plan.words.menu:
                return table
        material, choice = self.material, plan.words.choice[kept]
        table = self._table(
            plan.words,
            lambda codec, place, _: encode(codec, material.word_rows, kept[choice == place], material),
        )
        self._last_words = plan, table
        return table

    def _table(self, allocation: Allocation, make: Callable[[Codec, int, int], Tier]) -> Table:
        counts = enumerate(zip(allocation.menu, allocation.counts.tolist(), strict=True))
        tiers = [make(offer.codec, place, rows) for place, (offer, rows) in counts if rows]
        if self.basis is not None:
            tiers = [
                tier._replace(parts=tuple(part._replace(in_basis=True) for part in tier.parts))
                for tier in tiers
            ]
        return Table(tuple(tiers), self.basis)

    def _ngrams(self, table: Table, buckets: list[np.ndarray] | None) -> Ngrams | None:
        """`buckets` are each tier's; None asks for a blank map."""
        ngrams = self.material.ngrams
        if ngrams is None or (self.material.options.max_ngrams == 0 and not self.demand.supervised):
            return None
        if (emptied := len(self.counted) - table.rows) > 0:
            table = table._replace(tiers=(*table.tiers, Tier(emptied, ())))
            if buckets is not None:
                buckets = [*buckets, np.setdiff1d(self.counted, np.concatenate([self.counted[:0], *buckets]))]
        if len(table.tiers) == 1 and table.rows == ngrams.slots:
            return ngrams._replace(table=table, map=None)
        if buckets is not None:
            return ngrams._replace(table=table, map=assemble.bucket_map(buckets, ngrams.slots))
        starts = blank((-(-ngrams.slots // assemble.BLOCK_BUCKETS) + 1, len(table.tiers)), np.uint32)
        return ngrams._replace(table=table, map=BucketMap(starts, blank((table.rows,), np.uint8)))


def _blank_tier(codec: Codec, rows: int) -> Tier:
    return codec.tier([blank((rows, width), dtype) for dtype, width in codec.columns])


def _with_bounds(table: Table, make: Callable) -> Table:
    tiers = [
        t._replace(bounds=make(t)) if t.bounds is None and indexing.takes_bounds(t) else t
        for t in table.tiers
    ]
    return table._replace(tiers=tuple(tiers))


def encode(codec: Codec, rows: Rows, members: np.ndarray, material: Material) -> Tier:
    columns = [material.scratch.zeros((len(members), width), dtype) for dtype, width in codec.columns]

    def fill(block: slice) -> None:
        for column, values in zip(columns, codec.encode(rows(members[block])), strict=True):
            column[block] = values

    material.in_blocks("encoding", len(members), fill)
    return codec.tier(columns)


def searchable(contents: Contents, material: Material, *, bounds: bool, index: bool) -> Contents:
    if bounds and not contents.raw:
        contents = contents._replace(
            words=_with_bounds(contents.words, lambda tier: indexing.fit_bounds(tier, material))
        )
    if not index:
        return contents._replace(search_index=None)
    return contents._replace(search_index=contents.search_index or indexing.fit_index(contents, material))


def is_float32(contents: Contents) -> bool:
    tables = [contents.words] + ([] if contents.ngrams is None else [contents.ngrams.table])
    return all(tier.codec == "float32" for table in tables for tier in table.tiers)


def unchanged(material: Material, *, decoded: bool, blank_rows: bool = False) -> Contents:
    """The source's values exactly: its codes as they are, or all `decoded` to float32."""
    contents, codec = material.contents._replace(overlay=None), Float32(material.dim)

    def copied(rows: Rows, members: np.ndarray) -> Table:
        return Table(
            (_blank_tier(codec, len(members)) if blank_rows else encode(codec, rows, members, material),)
        )

    # Finishing raw words makes a known word one row. It would change a quantized source's codes.
    finish = contents.raw and contents.composes and (decoded or is_float32(contents))
    if finish or material.options.vocab is not None or (decoded and not is_float32(contents)):
        words = copied(material.word_rows, np.arange(material.words.size))
        contents = contents._replace(words=words, raw=False, search_index=None)
    if material.options.vocab is not None:
        contents = contents._replace(vocabulary=assemble.vocabulary(material.words, material.counts)[0])
    contents = contents._replace(raw=contents.raw and contents.composes)
    if (ngrams := contents.ngrams) is None:
        return contents
    present = material.has_row()
    # A row of zeros needs no bytes, unless having a row is what puts it in the divisor.
    buckets = np.flatnonzero(material.bucket_lengths > 0 if ngrams.count_missing else present)
    if decoded and not is_float32(material.contents):
        ngrams = ngrams._replace(
            table=copied(material.bucket_rows, buckets), map=assemble.bucket_map([buckets], ngrams.slots)
        )
    elif len(buckets) < 0.99 * present.sum():
        ngrams = material.with_buckets(buckets)
    return contents._replace(ngrams=ngrams)
