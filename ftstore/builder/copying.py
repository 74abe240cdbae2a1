"""The short way through a build: keep the source's values, since no size can buy better ones.

A quantized source keeps its codes even when some rows are dropped, unless `vocab` lists a word that has no
row. The file may still be larger than the source, since its words are stored with a hash table.
"""

import numpy as np

from ftstore.builder.attaching import SearchParts, attach
from ftstore.builder.candidates import Candidates
from ftstore.builder.codecs import Float32, Rows
from ftstore.builder.encoding import Encoder
from ftstore.builder.objective import Objective
from ftstore.builder.packing import Built, blank_tier, mapped
from ftstore.builder.planner import BOUNDED_WORDS, Planner
from ftstore.builder.rowless import Spellings, Spelt, words_with_rows
from ftstore.format import assemble, writer
from ftstore.format.contents import Contents, Ngrams, Table

_WORTH_A_MAP = 0.99  # with more of the rows left, a map costs about what the empty rows would save


def copy_source(candidates: Candidates, objective: Objective) -> Built | None:
    """None if the options ask for other values, or the copy does not fit the size."""
    options, budget = candidates.options, candidates.options.budget
    if not _may_copy(candidates):
        return None
    words, buckets = _kept_rows(candidates, objective)
    if candidates.sorts_by_use:
        words = words[np.argsort(-candidates.use.stored[words], kind="stable")]
    spelt = None if options.codec == "float32" else _still_rowless(candidates, words)
    if spelt is not None:
        words = words[spelt.with_row[words]]

    def copy(decoded: bool, blank: bool) -> Contents:
        return _Copier(candidates, decoded, blank).copy(words, buckets)

    decoded = options.codec == "float32"
    if candidates.listed is not None and not decoded:
        # For a few words, plain values are smaller than the codebooks.
        decoded = writer.file_size(copy(True, blank=True)) < writer.file_size(copy(False, blank=True))
    if budget is not None and writer.file_size(copy(decoded, blank=True)) > budget:
        return None
    index = candidates.contents.search_index is not None if options.index is None else options.index
    search = SearchParts(len(words) >= BOUNDED_WORDS, index, spelt)
    contents = attach(copy(decoded, blank=False), candidates, search)
    if budget is not None and writer.file_size(contents) > budget:
        return None
    if options.prunes or candidates.listed is not None:
        return Built(contents)
    return Built(contents, {"stored": 1.0, "unseen": 1.0} if contents.composes else {"stored": 1.0})


def _may_copy(candidates: Candidates) -> bool:
    options = candidates.options
    if options.reshapes or options.codec not in (None, "float32"):
        return False
    plain = all(tier.codec in ("float32", "float16") for tier in candidates.contents.words.tiers)
    if candidates.subwords is not None and plain:  # float16 is how such tables are published
        return options.codec is not None or options.budget is not None
    all_stored = _source_rows(candidates).min(initial=0) >= 0 or _keeps_rowless(candidates)
    if options.codec is None and all_stored and not candidates.contents.is_float32:
        return True  # coding codes again only adds error
    return not options.prunes and (options.codec is not None or options.budget is not None)


def _source_rows(candidates: Candidates) -> np.ndarray:
    """Each candidate word's row in the source's table, or -1 if it must be composed."""
    has_row = words_with_rows(candidates.contents)
    rows = np.where(has_row, has_row.cumsum() - 1, -1)
    return rows if candidates.listed is None else np.append(rows, -1)[candidates.listed]


def _keeps_rowless(candidates: Candidates) -> bool:
    """Whether the source has words without rows that can stay so. Those that `vocab` lists get rows."""
    has_some = candidates.contents.rowless is not None
    return has_some and candidates.listed is None and candidates.stored_ngrams is not None


def _still_rowless(candidates: Candidates, words: np.ndarray) -> Spelt | None:
    if not _keeps_rowless(candidates):
        return None
    kept, has_row = np.isin(np.arange(candidates.words.size), words), _source_rows(candidates) >= 0
    return Spelt(Spellings(candidates), kept & has_row, kept & ~has_row)


def _kept_rows(candidates: Candidates, objective: Objective) -> tuple[np.ndarray, np.ndarray | None]:
    """The words that the options keep, and the buckets if they limit those."""
    if not candidates.options.prunes:
        return np.arange(candidates.words.size if candidates.policy.stores_words else 0), None
    importance = objective.weigh(candidates, sized=False)
    plan = Planner(importance).most_exact()
    buckets = None if candidates.options.max_ngrams is None else importance.buckets[plan.ngrams.kept]
    return np.flatnonzero(plan.words.kept), buckets


class _Copier:
    """Keeps codes as they are, or all `decoded` to float32. `blank` rows serve to learn the size."""

    def __init__(self, candidates: Candidates, decoded: bool, blank: bool) -> None:
        self.candidates, self.source, self.blank = candidates, candidates.contents, blank
        self.decodes = decoded and not self.source.is_float32
        # Finishing raw words makes a known word one row. It would change a quantized source's codes.
        self.finishes = self.source.raw and self.source.composes and (decoded or self.source.is_float32)

    def copy(self, words: np.ndarray, buckets: np.ndarray | None) -> Contents:
        candidates, contents = self.candidates, self._with_words(words)
        is_rearranged = candidates.listed is not None or candidates.sorts_by_use
        if is_rearranged or len(words) < candidates.words.size or contents.rowless is not None:
            contents = contents._replace(vocabulary=candidates.vocabulary(words))
        raw = contents.raw and contents.composes
        return contents._replace(ngrams=self._ngrams(buckets), raw=raw, overlay=None, rowless=None)

    def _with_words(self, kept: np.ndarray) -> Contents:
        candidates, source = self.candidates, self.source
        owners, places = kept, None  # the words whose rows are stored, and each kept word's place among them
        if candidates.owners is not None:
            owners, places = np.unique(candidates.owners[kept], return_inverse=True)
        in_source = _source_rows(candidates)[owners]
        if self.finishes or self.decodes or in_source.min(initial=0) < 0:
            table = assemble.placed(self._float32(candidates.word_rows, owners), places)
            return source._replace(words=table, raw=False, search_index=None)
        whole = len(kept) >= source.words.rows and not candidates.sorts_by_use
        if whole and (places is None or source.words.places is not None):
            return source
        table = assemble.take_rows(source.words, in_source)
        if places is not None:
            places = places if table.places is None else table.places[places]
            table = assemble.placed(table._replace(places=None), places)
        return source._replace(words=table, search_index=None)

    def _ngrams(self, kept: np.ndarray | None) -> Ngrams | None:
        candidates = self.candidates
        if (ngrams := candidates.stored_ngrams) is None:
            return None
        present = candidates.has_row()
        # A row of zeros needs no bytes, unless having a row is what puts it in the divisor.
        needed = np.flatnonzero(candidates.bucket_lengths > 0 if ngrams.count_missing else present)
        kept = needed if kept is None else kept
        if self.decodes:
            return mapped(candidates, ngrams, self._float32(candidates.bucket_rows, kept), [kept])
        if len(kept) < max(_WORTH_A_MAP * present.sum(), len(needed)):
            return mapped(candidates, ngrams, *candidates.bucket_tiers(kept))
        return ngrams

    def _float32(self, rows: Rows, members: np.ndarray) -> Table:
        codec, work = Float32(self.source.dim), self.candidates.work
        if self.blank:
            return Table((blank_tier(codec, len(members)),))
        return Table((Encoder("rows", rows, work).tier(codec, members),))
