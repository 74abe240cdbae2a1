"""Measures the neighbours that a plan misses, as ratios: how many times too large its errors are.

Misses go with the size of an error, which is the root of its energy. So each ratio is a square.

A lightly trained model can keep a mean cosine of 0.999 and only a fifth of its neighbours, which is why both
are promised. The source is searched once, for a shortlist of each query's nearest words. Any plan can then be
judged by decoding only those rows. The first plan's goals come from adding plain noise to them.
"""

from typing import NamedTuple

import numpy as np

from ftstore.builder.candidates import PerKind
from ftstore.builder.common import Common
from ftstore.builder.measuring import REPORT_QUERIES, query_count, upper_mean
from ftstore.format.contents import Contents
from ftstore.model import Model, inner
from ftstore.model.frequencies import whole_vocabulary
from ftstore.model.geometry import unit_rows
from ftstore.quality import neighbours, samples

_STORED_MISSED, _UNSEEN_MISSED = 0.05, 0.10  # the promised share of the ten nearest that may be lost
_EVEN_QUERIES, _COMMON_QUERIES, _UNSEEN_QUERIES = 1600, 300, 1000  # estimates
_WORDS_SHARE = 0.75  # the most of an unseen word's allowed misses that the stored words' errors may cause
_PRUNING_HARM = 0.35  # dropped n-grams shift a vector as a whole, which costs more neighbours than noise does
# A guess only saves rounds, so a few steps on half of the queries do. These are estimates.
_GUESS_STRIDE, _STORED_STEPS, _UNSEEN_STEPS = 2, 3, 2
_NOISE_ROWS, _QUERY_NOISE_SHIFT = 1009, 500  # the shift gives queries other noise than their neighbours


class _Group(NamedTuple):
    at: np.ndarray  # its queries' places in the shortlists
    allowed: float  # the share of their neighbours that they may lose
    with_margin: bool


class NeighbourCheck:
    def __init__(self, reference: Model, threads: int) -> None:
        self.lists = neighbours.Shortlists(reference, _draw_queries(reference), threads)
        even, common, unseen = (np.flatnonzero(self.lists.group == number) for number in range(3))
        self.even = self._group(even, _STORED_MISSED, with_margin=True)
        # Common words are a guard, and no figure is promised for them alone, so they get no margin.
        self.common = self._group(common, _STORED_MISSED, with_margin=False)
        self.unseen = self._group(unseen, _UNSEEN_MISSED, with_margin=True)

    @property
    def asked(self) -> list[str | bytes]:
        """All the words that `ratios` looks up."""
        return [*self.lists.words, *self.lists.listed]

    def _group(self, at: np.ndarray, limit: float, *, with_margin: bool) -> _Group:
        """Users compare two float32 searches, whose rounding may already swap nearly equal cosines."""
        rounding = self.lists.missed_by_rounding(at).mean() if len(at) else 0
        allowed = np.sqrt(max(limit**2 - 2 * rounding**2, (limit / 3) ** 2))
        return _Group(at, float(allowed), with_margin)

    def _ratio(self, group: _Group, queries: np.ndarray, rows: np.ndarray, stride: int = 1) -> float:
        if not len(group.at):
            return 0.0
        missed = self.lists.missed(queries, rows, group.at[::stride])
        share = upper_mean(missed, REPORT_QUERIES) if group.with_margin else missed.mean()
        return float(share / group.allowed) ** 2

    def ratios(self, contents: Contents) -> PerKind:
        queries, rows = self.lists.vectors_of(Model.over(contents))
        stored = max(self._ratio(self.even, queries, rows), self._ratio(self.common, queries, rows))
        # An unseen word misses by its own error, and by that of the stored words around it.
        of_both = self._ratio(self.unseen, queries, rows)
        of_stored = self._ratio(self.unseen, self.lists.queries, rows)
        of_ngrams = max(of_both - of_stored, 0)
        if of_both > 1 and of_stored > _WORDS_SHARE:
            stored = max(stored, of_stored / _WORDS_SHARE)
            left_to_ngrams = 1 - _WORDS_SHARE
        else:
            left_to_ngrams = max(1 - of_stored, 1e-9)
        return PerKind(text=0, vocabulary=stored, unseen=of_ngrams / left_to_ngrams)

    def figures(self, contents: Contents) -> dict[str, float]:
        """The shares of neighbours that are kept, for the report."""
        queries, rows = self.lists.vectors_of(Model.over(contents))
        return {
            name: float(1 - self.lists.missed(queries, rows, group.at).mean())
            for name, group in (("stored", self.even), ("unseen", self.unseen))
            if len(group.at)
        }

    def guess_errors(self, common: Common, limit: float) -> tuple[float, float]:
        """The errors of stored and of unseen words that would just do, were they plain noise."""
        lists, rng = self.lists, np.random.default_rng(samples.FIT)
        asked = np.concatenate([group.at[::_GUESS_STRIDE] for group in (self.even, self.common, self.unseen)])
        listed, every_query = np.unique(lists.picks[asked]), np.arange(len(lists.queries))
        noise = unit_rows(rng.standard_normal((_NOISE_ROWS, lists.rows.shape[1]), np.float32))

        def with_noise(vectors: np.ndarray, at: np.ndarray, error: float, shift: int) -> np.ndarray:
            sizes = np.sqrt(2 * error / common.rest * common.distinct_energy(vectors[at])).astype(np.float32)
            out = np.zeros(vectors.shape, np.float32)
            out[at] = unit_rows(vectors[at] + noise[(at + shift) % len(noise)] * sizes[:, None])
            return out

        def corrected(error: float, group: _Group, rows: np.ndarray) -> float:
            queries = with_noise(lists.queries, every_query, error, _QUERY_NOISE_SHIFT)
            ratio = self._ratio(group, queries, rows, _GUESS_STRIDE)
            return min(error / max(ratio, 0.1), common.rest)

        stored = limit * common.rest / 4
        for _ in range(_STORED_STEPS):
            rows = with_noise(lists.rows, listed, stored, 0)
            stored = corrected(stored, self.even, rows)
        unseen = 4 * stored
        if len(self.unseen.at):
            for _ in range(_UNSEEN_STEPS):
                unseen = corrected(unseen, self.unseen, rows)
        return stored, unseen * _PRUNING_HARM


def _draw_queries(model: Model) -> list[list[bytes]]:
    """Stored words drawn evenly, stored words drawn by their use, and unseen words."""
    rng, size = np.random.default_rng(samples.CHECK), len(model)
    vocabulary = whole_vocabulary(inner(model).contents)
    even = rng.choice(size, min(size, query_count(_EVEN_QUERIES, model.dim)), replace=False)
    # Common words have the vaguest neighbours, and are the ones that people ask about.
    shares = np.sqrt(samples.stored_use(vocabulary).stored)
    common = rng.choice(size, min(size, query_count(_COMMON_QUERIES, model.dim)), p=shares / shares.sum())
    unseen = (
        samples.unseen_words(model, query_count(_UNSEEN_QUERIES, model.dim), rng) if model.composes else []
    )
    return [list(map(vocabulary.words.at, even)), list(map(vocabulary.words.at, common)), unseen]
