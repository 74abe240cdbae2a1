"""How much each word and each bucket matters: the error that coding or dropping its row would cause."""

from typing import NamedTuple

import numpy as np

from ftstore.builder.codecs import Codec, directions, lengths
from ftstore.builder.material import Material
from ftstore.builder.menus import coding_error
from ftstore.format import assemble
from ftstore.format.contents import Words
from ftstore.kernels import building
from ftstore.model import inner
from ftstore.quality import samples

_MAX_MADE_UP = 300_000
_PRIOR = 0.02  # the share of unseen words' n-grams that are expected to fall on any bucket at all
_PROBES = 2000
# The share of the error of pruning that is assumed to remain after the refit: an estimate.
_AFTER_REFIT = 0.65


class Emphasis(NamedTuple):
    """The weights of three mean errors in the one that a plan minimises."""

    text: float
    vocabulary: float
    unseen: float


class Sparse(NamedTuple):
    """A matrix of counts: row q has a 1 for each of `members[offsets[q]:offsets[q + 1]]`."""

    offsets: np.ndarray  # int64
    members: np.ndarray  # int32

    def times(self, values: np.ndarray) -> np.ndarray:
        scale = float(np.abs(values).max(initial=0)) or 1.0
        column = (values / scale).astype(np.float32)[:, None]
        return building.sum_rows(self.offsets, self.members, column)[:, 0] * np.float64(scale)

    def transposed_times(self, values: np.ndarray, columns: int) -> np.ndarray:
        scale = float(np.abs(values).max(initial=0)) or 1.0
        out, ones = np.zeros((columns, 1), np.float32), np.ones((len(values), 1), np.float32)
        building.normal_product(
            self.offsets, self.members, (values / scale).astype(np.float32), ones, out, True
        )
        return out[:, 0] * np.float64(scale)

    def renumbered(self, columns: np.ndarray) -> "Sparse":
        """Column c becomes `columns[c]`, or goes if that is negative."""
        members = columns.astype(np.int32)[self.members]
        kept = np.rint(self.times(columns >= 0)).astype(np.int64)
        return Sparse(np.concatenate([[0], np.cumsum(kept)]), members[members >= 0])

    def rows(self, picks: np.ndarray) -> "Sparse":
        starts, sizes = self.offsets[picks], self.offsets[picks + 1] - self.offsets[picks]
        offsets = np.concatenate([[0], np.cumsum(sizes)])
        return Sparse(offsets, self.members[np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1])])


class Demand:
    """The queries are the candidate words, then a corpus's other words, then made-up unseen words.

    A word model's error is 1 - cosine, so a row matters by its share of a query's vector. A
    classifier adds rows up as they are, so there a row matters by its own effect on the output.
    """

    def __init__(self, material: Material, metric: np.ndarray | None = None) -> None:
        """`metric` (dim, n) maps a classifier's rows to what should stay unchanged; None: themselves."""
        self.material, self.metric = material, metric
        self.supervised = material.contents.classifier is not None
        self.size = material.words.size
        self.buckets = np.flatnonzero(material.bucket_lengths > 0)
        if material.options.max_ngrams == 0:
            self.buckets = self.buckets[:0]
        self.composes = material.contents.composes and len(self.buckets) > 0
        self.drop_factor, self.coding_factor = 0.5, 1.0
        self.queries = self._queries()
        self.hashed_counts, self.counts, self.matrix = self._hash_queries()
        self.energy = self._bucket_energy()
        self.word_energy, self.fallback_error, self.scale = self._measure_queries()
        self.direct = self._classifier_use() if self.supervised else np.zeros(len(self.buckets))

    def _queries(self) -> Words:
        material = self.material
        if not self.composes:
            return material.words
        made_up: list[bytes] = []
        if not self.supervised:
            size = min(_MAX_MADE_UP, max(20_000, material.contents.vocabulary.words.size))
            made_up = samples.unseen_words(material.original, size, np.random.default_rng(samples.FIT))
        return assemble.concatenate([material.words, material.use.others, assemble.pack(made_up)])

    def _hash_queries(self) -> tuple[np.ndarray, np.ndarray, Sparse]:
        """Each query's number of n-grams, how many of them are in its divisor, and their candidates."""
        ngrams = self.material.ngrams
        if ngrams is None:
            empty = Sparse(np.zeros(self.size + 1, np.int64), np.zeros(0, np.int32))
            return np.zeros(self.size), np.zeros(self.size), empty
        members, offsets = building.ngram_buckets(self.queries, ngrams)
        every = Sparse(offsets, members)
        hashed = counts = np.diff(offsets).astype(np.float32)
        if not ngrams.count_missing:
            counts = every.times(self.material.has_row())
        columns = np.full(ngrams.slots, -1, np.int32)
        columns[self.buckets] = np.arange(len(self.buckets))
        return hashed, counts, every.renumbered(columns)

    def _energy_of(self, rows: np.ndarray) -> np.ndarray:
        return self.material.common.telling_energy(rows if self.metric is None else rows @ self.metric)

    def _bucket_energy(self) -> np.ndarray:
        material = self.material
        if self.metric is None and material.projection is None and material.common.axes is None:
            return np.square(material.bucket_lengths[self.buckets])
        parts = material.in_blocks(
            "weighing buckets",
            len(self.buckets),
            lambda at: self._energy_of(material.bucket_rows(self.buckets[at])),
        )
        return np.concatenate([np.zeros(0), *parts])

    def _measure_queries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Per word, what coding errors are multiplied by and what dropping it costs; per query, what
        turns a squared error in its sum of rows into its error."""
        material, total = self.material, self.queries.size
        energy, fallback, scale = np.full(self.size, material.common.rest), np.ones(self.size), np.ones(total)

        def measure(block: slice) -> None:
            picks = np.arange(block.start, block.stop)
            words = picks[picks < self.size]
            vectors = material.word_rows(words)
            means = material.composed(material.hashed, self.queries, picks) if self.composes else 0 * vectors
            if self.supervised:
                counts = self.counts[words, None].astype(np.float32)
                energy[words] = self._energy_of(vectors * (counts + 1))
                fallback[words] = self._energy_of(vectors * (counts + 1) - means[: len(words)] * counts) / 2
                return
            sizes = lengths(means)
            cosines = np.einsum(
                "ij,ij->i", directions(vectors), directions(means[: len(words)]), dtype=np.float64
            )
            fallback[words] = np.clip(1 - cosines, 0, 1)
            if material.options.buckets is not None:
                sizes = lengths(material.composed(inner(material.original).core, self.queries, picks))
            with np.errstate(divide="ignore"):
                scale[block] = np.where(sizes > 0, 1 / np.square(sizes * self.counts[block]), 0)

        if self.composes or self.supervised:
            material.in_blocks("weighing words", total, measure)
        return energy, fallback, scale

    def _classifier_use(self) -> np.ndarray:
        """How often per token each bucket is read as a word n-gram, or by a word that no query covers."""
        material, classifier = self.material, self.material.contents.classifier
        if classifier is None or material.ngrams is None or not len(self.buckets):
            return np.zeros(len(self.buckets))
        # Training moved a row each time that it met it, so a long row is a common one.
        prior = self.energy / max(self.energy.sum(), 1e-300) + 1 / len(self.buckets)
        per_token = max(classifier.word_ngrams - 1, 0) + _PRIOR * max(self.counts.mean(), 1)
        if material.options.corpus is None or classifier.word_ngrams < 2:
            return prior / prior.sum() * per_token
        use = np.zeros(material.ngrams.slots)
        for batch in samples.corpus_batches(material.options.corpus):
            lines = samples.classifier_tokens(
                material.original, [line for line in batch if not samples.held_out(line)]
            )
            tokens = assemble.pack(token for line in lines for token in line)
            ends = np.cumsum([0, *map(len, lines)], dtype=np.int64)
            building.count_word_ngrams(tokens, ends, material.ngrams, classifier.word_ngrams, use)
        seen = use[self.buckets]
        seen += prior / prior.sum() * max(1, (seen == 1).sum())
        return seen / seen.sum() * per_token

    def word_mass(self, emphasis: Emphasis) -> np.ndarray:
        return emphasis.text * self.material.use.stored + emphasis.vocabulary / self.size

    def query_mass(self, emphasis: Emphasis, dropped: np.ndarray) -> np.ndarray:
        """The weight of each query's error when it is composed from n-grams."""
        mass = np.zeros(self.queries.size)
        if not self.composes:
            return mass
        others = self.size + self.material.use.others.size
        # Real unseen words are much like the vocabulary's rare ones, so those stand in for half of them.
        mass[: self.size] = self.word_mass(emphasis) * dropped + emphasis.unseen / 2 / self.size
        mass[self.size : others] = emphasis.text * self.material.use.other_shares
        mass[others:] = emphasis.unseen / 2 / max(1, len(mass) - others)
        return mass

    def bucket_use(self, mass: np.ndarray) -> np.ndarray:
        """What multiplies the squared error of each bucket's row, were errors independent."""
        use = self.matrix.transposed_times(mass * self.scale, len(self.buckets))
        return use + self.unlisted_use(use)

    def unlisted_use(self, use: np.ndarray) -> np.ndarray:
        if self.supervised or not len(use):
            return self.direct
        return np.full(len(use), _PRIOR * float(use @ self.energy) / max(self.energy.sum(), 1e-300) + 1e-300)

    def composed_errors(self, bucket_errors: np.ndarray) -> np.ndarray:
        """The error that each word gets from its n-grams, given each bucket's relative error."""
        return (self.matrix.times(self.energy * bucket_errors) * self.scale)[: self.size]

    def calibrate(self, mass: np.ndarray, kept: np.ndarray, codec: Codec) -> None:
        """Related n-grams have related rows, so their errors are not independent: measure by how much."""
        if self.supervised or not mass.any():
            return
        picks = np.random.default_rng(samples.FIT).choice(len(mass), _PROBES, p=mass / mass.sum())
        probes = self.matrix.rows(picks)
        columns, members = np.unique(probes.members, return_inverse=True)
        if not len(columns):
            return
        rows, members = self.material.bucket_rows(self.buckets[columns]), members.astype(np.int32)
        truth = directions(building.sum_rows(probes.offsets, members, rows))

        def factor(changed: np.ndarray, shares: np.ndarray) -> float:
            gaps = directions(building.sum_rows(probes.offsets, members, changed)) - truth
            predicted = probes.times(self.energy * shares) @ self.scale[picks]
            return float(np.square(lengths(gaps)).sum() / 2 / predicted) if predicted > 0 else 1.0

        self.drop_factor = np.clip(factor(rows * kept[columns, None], ~kept) * _AFTER_REFIT, 0.05, 2)
        shares = np.full(len(kept), coding_error(codec, rows[:: len(rows) // 2000 + 1], self.material.common))
        self.coding_factor = np.clip(factor(codec.round_trip(rows), shares), 0.25, 4)
