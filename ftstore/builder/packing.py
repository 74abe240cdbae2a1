"""Turns a plan into a `Contents`: with real rows, or with blank ones to learn the file's size."""

from collections.abc import Callable

import numpy as np

from ftstore.builder import indexing
from ftstore.builder.allocation import Allocation
from ftstore.builder.codecs import Codec, Float32
from ftstore.builder.demand import Demand
from ftstore.builder.indexing import blank
from ftstore.builder.material import Material
from ftstore.builder.menus import Rows
from ftstore.builder.planner import Plan
from ftstore.builder.refit import refit
from ftstore.format import assemble, writer
from ftstore.format.contents import BucketMap, Contents, Ngrams, Table, Tier, Vocabulary, Words
from ftstore.model import inner


class Packer:
    def __init__(self, demand: Demand, notes: dict[str, object]) -> None:
        self.demand, self.material, self.notes = demand, demand.material, notes
        material = self.material
        # A classifier's rows may be coded in the span of its output; its vectors keep their length.
        self.basis = self.material.projection if self.material.options.dim is None else None
        self.counted = np.zeros(0, np.int64)  # buckets that must stay in the divisor if they lose their row
        if (ngrams := self.material.ngrams) is not None and not ngrams.count_missing:
            self.counted = np.flatnonzero(self.material.has_row())
        self.frame = self._frame()
        self.word_bytes = np.diff(self.material.words.offsets).astype(np.int64)
        by_use = material.options.corpus is not None and not demand.supervised
        self.order = np.argsort(-material.use.stored, kind="stable") if by_use else np.arange(demand.size)
        self._last_ngrams: tuple[Plan, Ngrams | None] | None = None
        self._coded_words: dict[Codec, tuple[np.ndarray, list[np.ndarray]]] = {}

    def _frame(self) -> Contents:
        """Everything that no plan changes."""
        material = self.material
        frame = material.contents._replace(raw=False, search_index=None, overlay=None, notes=self.notes)
        if material.options.dim is None or material.projection is None:
            return frame
        classifier = frame.classifier
        if classifier is not None:
            output = material.projected(inner(material.original).core.label_rows())
            classifier = classifier._replace(output=assemble.dense_table(output))
        projection = (
            material.projection if frame.projection is None else material.projection @ frame.projection
        )
        return frame._replace(dim=material.dim, classifier=classifier, projection=projection)

    def _arranged(self, words: Allocation) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The kept words in the file's order; those that have a row, tier after tier; and each word's row."""
        kept = self.order[words.kept[self.order]]
        stored = kept if words.owners is None else kept[words.owners[kept] == kept]
        if words.owners is None and (np.diff(words.choice[kept]) >= 0).all():
            return kept, kept, None
        stored = stored[np.argsort(words.choice[stored], kind="stable")]
        # Only the source's order is worth the bytes that say where each word's row is.
        if words.owners is None and (self.demand.supervised or self.material.options.corpus is not None):
            return stored, stored, None
        rows = np.zeros(len(words.choice), np.int64)
        rows[stored] = np.arange(len(stored))
        return kept, stored, rows[kept if words.owners is None else words.owners[kept]]

    def size_of(self, plan: Plan) -> int:
        """Never below the real file's size, and equal to it but for a few bytes of the header."""
        kept, _, places = self._arranged(plan.words)
        size = len(kept)
        words = Words(blank((int(self.word_bytes[kept].sum()),), np.uint8), blank((size + 1,), np.uint32))
        counts = assemble.count_runs(None if self.material.counts is None else self.material.counts[kept])
        table = self._table(plan.words, lambda codec, place, rows: _blank_tier(codec, rows))
        if plan.bounded:
            table = _with_bounds(table, indexing.blank_bounds)
        ngram_table = self._table(plan.ngrams, lambda codec, place, rows: _blank_tier(codec, rows))
        contents = self.frame._replace(
            vocabulary=Vocabulary(words, blank((assemble.slot_count(size),), np.uint32), *counts),
            words=assemble.placed(table, places),
            ngrams=self._ngrams(ngram_table, None),
            search_index=indexing.blank_index(size, self.frame.dim) if plan.indexed else None,
        )
        return writer.file_size(contents)

    def pack(self, plan: Plan) -> Contents:
        """The encoded model, without bounds and index: `searchable` adds those."""
        material = self.material
        kept, stored, places = self._arranged(plan.words)
        counts = None if material.counts is None else material.counts[kept]
        vocabulary = assemble.vocabulary(assemble.take_words(material.words, kept), counts)[0]
        choice = plan.words.choice[stored]
        words = self._table(
            plan.words, lambda codec, place, _: self._word_tier(codec, stored[choice == place])
        )
        return self.frame._replace(
            vocabulary=vocabulary, words=assemble.placed(words, places), ngrams=self._packed_ngrams(plan)
        )

    def _packed_ngrams(self, plan: Plan) -> Ngrams | None:
        material, demand = self.material, self.demand
        if self._last_ngrams is not None:
            last, ngrams = self._last_ngrams
            same = (
                np.array_equal(last.ngrams.choice, plan.ngrams.choice)
                and last.ngrams.menu == plan.ngrams.menu
            )
            if same and np.array_equal(last.words.kept, plan.words.kept) and last.mass is plan.mass:
                return ngrams
        corrections = refit(demand, plan)

        def bucket_rows(candidates: np.ndarray) -> np.ndarray:
            rows = material.bucket_rows(demand.buckets[candidates])
            return rows if corrections is None else corrections.apply(candidates, rows)

        members = [np.flatnonzero(plan.ngrams.choice == place) for place in range(len(plan.ngrams.menu))]
        table = self._table(
            plan.ngrams,
            lambda codec, place, _: codec.tier(encode(codec, bucket_rows, members[place], material)),
        )
        buckets = [demand.buckets[candidates] for candidates in members if len(candidates)]
        self._last_ngrams = plan, self._ngrams(table, buckets)
        return self._last_ngrams[1]

    def _word_tier(self, codec: Codec, members: np.ndarray) -> Tier:
        """A default build packs several similar plans, so only words that are new to a codec are coded."""
        before, columns = self._coded_words.get(codec, (members[:0], []))
        if not np.array_equal(before, members):
            rows = np.full(self.demand.size, -1)
            rows[before] = np.arange(len(before))
            columns = encode(codec, self.material.word_rows, members, self.material, (rows[members], columns))
            self._coded_words[codec] = members, columns
        return codec.tier(columns)

    def _table(self, allocation: Allocation, make: Callable[[Codec, int, int], Tier]) -> Table:
        counts = allocation.counts.tolist()
        codecs = {place: offer.codec for place, offer in enumerate(allocation.menu) if counts[place]}
        tiers = [make(codec, place, counts[place]) for place, codec in codecs.items()]
        if self.basis is not None:
            tiers = [
                tier._replace(parts=tuple(part._replace(in_basis=True) for part in tier.parts))
                for tier in tiers
            ]
            return Table(tuple(tiers), self.basis)
        return Table(tuple(tiers), next((c.basis for c in codecs.values() if c.basis is not None), None))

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


def encode(
    codec: Codec,
    rows: Rows,
    members: np.ndarray,
    material: Material,
    coded: tuple[np.ndarray, list[np.ndarray]] | None = None,
) -> list[np.ndarray]:
    """The codec's columns. `coded` has earlier columns, and each member's row in them or -1."""
    columns = [material.scratch.zeros((len(members), width), dtype) for dtype, width in codec.columns]

    def fill(block: slice) -> None:
        new: slice | np.ndarray = slice(None)
        if coded is not None and (coded[0][block] >= 0).any():
            new = np.flatnonzero(coded[0][block] < 0)
            for column, earlier in zip(columns, coded[1], strict=True):
                column[block] = earlier[coded[0][block]]
        if len(picks := members[block][new]):
            for column, values in zip(columns, codec.encode(rows(picks)), strict=True):
                column[block][new] = values

    material.in_blocks("encoding", len(members), fill)
    return columns


def searchable(contents: Contents, material: Material, *, bounds: bool, index: bool) -> Contents:
    if bounds and not contents.raw:
        contents = contents._replace(
            words=_with_bounds(
                contents.words, lambda tier: indexing.fit_bounds(tier, contents.words.basis, material)
            )
        )
    if not index:
        return contents._replace(search_index=None)
    return contents._replace(search_index=contents.search_index or indexing.fit_index(contents, material))


def is_float32(contents: Contents) -> bool:
    tables = [contents.words] + ([] if contents.ngrams is None else [contents.ngrams.table])
    return all(tier.codec == "float32" for table in tables for tier in table.tiers)


def unchanged(
    material: Material, *, decoded: bool, plan: Plan | None = None, blank_rows: bool = False
) -> Contents:
    """The source's values exactly: its codes as they are, or all `decoded` to float32.

    With `plan`, which must be made from `material`, only the rows that it keeps.
    """
    contents, codec = material.contents._replace(overlay=None), Float32(material.dim)
    kept = np.arange(material.words.size) if plan is None else np.flatnonzero(plan.words.kept)
    owners, places = kept, None
    if material.owners is not None:
        owners, places = np.unique(material.owners[kept], return_inverse=True)

    def copied(rows: Rows, members: np.ndarray) -> Table:
        size = len(members)
        return Table(
            (_blank_tier(codec, size) if blank_rows else codec.tier(encode(codec, rows, members, material)),)
        )

    sources = owners if material.listed is None else material.listed[owners]
    # Finishing raw words makes a known word one row. It would change a quantized source's codes.
    finish = contents.raw and contents.composes and (decoded or is_float32(contents))
    if finish or sources.min() < 0 or (decoded and not is_float32(contents)):
        words = assemble.placed(copied(material.word_rows, owners), places)
        contents = contents._replace(words=words, raw=False, search_index=None)
    elif len(kept) < contents.words.rows or (places is not None and contents.words.places is None):
        words = assemble.take_rows(contents.words, sources)
        if places is not None:
            words = assemble.placed(
                words._replace(places=None), places if words.places is None else words.places[places]
            )
        contents = contents._replace(words=words, search_index=None)
    if material.listed is not None or len(kept) < material.words.size:
        counts = None if material.counts is None else material.counts[kept]
        vocabulary = assemble.vocabulary(assemble.take_words(material.words, kept), counts)[0]
        contents = contents._replace(vocabulary=vocabulary)
    contents = contents._replace(raw=contents.raw and contents.composes)
    return contents._replace(ngrams=_unchanged_ngrams(material, plan, copied if decoded else None))


def _unchanged_ngrams(
    material: Material, plan: Plan | None, copied: Callable[[Rows, np.ndarray], Table] | None
) -> Ngrams | None:
    ngrams, options = material.contents.ngrams, material.options
    if ngrams is None or (options.max_ngrams == 0 and material.contents.classifier is None):
        return None
    present = material.has_row()
    # A row of zeros needs no bytes, unless having a row is what puts it in the divisor.
    counted = buckets = np.flatnonzero(material.bucket_lengths > 0 if ngrams.count_missing else present)
    if plan is not None and options.max_ngrams is not None:
        buckets = np.flatnonzero(material.bucket_lengths > 0)[: len(plan.ngrams.kept)][plan.ngrams.kept]
    if copied is not None and not is_float32(material.contents):
        tiers = [buckets]
        table = copied(material.bucket_rows, buckets)
    elif len(buckets) < 0.99 * present.sum() or len(buckets) < len(counted):
        table, tiers = material.bucket_tiers(buckets)
    else:
        return ngrams
    if not ngrams.count_missing and len(emptied := np.setdiff1d(counted, buckets)):
        table, tiers = table._replace(tiers=(*table.tiers, Tier(len(emptied), ()))), [*tiers, emptied]
    return ngrams._replace(table=table, map=assemble.bucket_map(tiers, ngrams.slots))
