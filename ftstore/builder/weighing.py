"""How much each word and each bucket matters: the error that coding or dropping its row would cause."""

from typing import NamedTuple

import numpy as np

from ftstore.builder.candidates import Candidates
from ftstore.builder.codecs import Codec
from ftstore.builder.rating import coding_error
from ftstore.format import assemble
from ftstore.format.contents import Words
from ftstore.kernels import building
from ftstore.model.geometry import lengths, unit_rows
from ftstore.quality import samples

STRAY_SHARE = 0.02  # of unseen words' n-grams, expected to fall on any bucket at all; an estimate
_PROBES = 2000  # queries and rows behind a calibration; an estimate
_AFTER_REFIT = 0.65  # the share of the error of pruning that remains after the refit; an estimate
_DROPPING_RANGE, _CODING_RANGE = (0.05, 2), (0.25, 4)  # factors beyond these are taken for chance


class Calibration(NamedTuple):
    """What to multiply the errors of n-grams by, since those of related ones are not independent."""

    dropping: float = 0.5
    coding: float = 1.0

    @property
    def dropped_error(self) -> float:
        """A dropped row's error, on the scale of the codecs' errors."""
        return self.dropping / self.coding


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
        building.normal_product(*self, (values / scale).astype(np.float32), ones, out, True)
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


class Importance(NamedTuple):
    """The queries are the candidate words, then a corpus's other words, then made-up unseen words."""

    candidates: Candidates
    buckets: np.ndarray  # those that may be kept
    energy: np.ndarray  # of each one's row
    composes: bool  # whether queries are made of them
    queries: Words
    hashed_counts: np.ndarray  # each query's number of n-grams
    counts: np.ndarray  # how many of those are in its divisor
    matrix: Sparse  # and their places in `buckets`
    # The objective measures the rest.
    scale: np.ndarray  # per query, what turns a squared error in its sum of rows into its error
    word_energy: np.ndarray  # per word, what coding errors are multiplied by
    fallback_error: np.ndarray  # per word, the error of leaving it to its n-grams
    direct_use: np.ndarray | None = None  # per bucket, its use beside the queries, if that is known

    def vectors(self, picks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The words among these queries, their vectors, and the mean of every query's n-grams."""
        candidates = self.candidates
        words = picks[picks < candidates.words.size]
        vectors = candidates.word_rows(words)
        means = candidates.composed(candidates.hashed, self.queries, picks) if self.composes else 0 * vectors
        return words, vectors, means

    def word_mass(self) -> np.ndarray:
        emphasis, shares = self.candidates.policy.emphasis, self.candidates.use.stored
        return emphasis.text * shares + emphasis.vocabulary / len(shares)

    def query_mass(self, dropped: np.ndarray) -> np.ndarray:
        """The weight of each query's error when it is composed from n-grams."""
        emphasis, use = self.candidates.policy.emphasis, self.candidates.use
        mass = np.zeros(self.queries.size)
        if not self.composes:
            return mass
        size, others = len(dropped), len(dropped) + use.others.size
        # Real unseen words are much like the vocabulary's rare ones, so those stand in for half of them.
        mass[:size] = self.word_mass() * dropped + emphasis.unseen / 2 / size
        mass[size:others] = emphasis.text * use.other_shares
        mass[others:] = emphasis.unseen / 2 / max(1, len(mass) - others)
        return mass

    def bucket_use(self, mass: np.ndarray) -> np.ndarray:
        """What multiplies the squared error of each bucket's row, were errors independent."""
        use = self.matrix.transposed_times(mass * self.scale, len(self.buckets))
        return use + self.other_use(use)

    def other_use(self, use: np.ndarray) -> np.ndarray | float:
        """Each bucket's use beside this `use` by the queries."""
        if self.direct_use is not None:
            return self.direct_use
        return STRAY_SHARE * float(use @ self.energy) / max(self.energy.sum(), 1e-300) + 1e-300

    def composed_errors(self, bucket_errors: np.ndarray, queries: slice | None = None) -> np.ndarray:
        """The error that each word, or each of these queries, gets from its buckets' relative errors."""
        errors = self.matrix.times(self.energy * bucket_errors) * self.scale
        return errors[queries or slice(self.candidates.words.size)]

    def calibrate(self, mass: np.ndarray, kept: np.ndarray, codec: Codec) -> Calibration | None:
        """Compare real cosines with predicted ones, on a sample of the queries; None if they read no row."""
        if not mass.any():
            return None
        picks = np.random.default_rng(samples.FIT).choice(len(mass), _PROBES, p=mass / mass.sum())
        probes = self.matrix.rows(picks)
        columns, members = np.unique(probes.members, return_inverse=True)
        if not len(columns):
            return None
        rows, members = self.candidates.bucket_rows(self.buckets[columns]), members.astype(np.int32)
        truth = unit_rows(building.sum_rows(probes.offsets, members, rows))

        def factor(changed: np.ndarray, shares: np.ndarray | float) -> float:
            gaps = unit_rows(building.sum_rows(probes.offsets, members, changed)) - truth
            predicted = probes.times(self.energy * shares) @ self.scale[picks]
            return float(np.square(lengths(gaps)).sum() / 2 / predicted) if predicted > 0 else 1.0

        dropping = np.clip(factor(rows * kept[columns, None], ~kept) * _AFTER_REFIT, *_DROPPING_RANGE)
        error = coding_error(codec, rows[:: len(rows) // _PROBES + 1], self.candidates.common)
        return Calibration(dropping, np.clip(factor(codec.round_trip(rows), error), *_CODING_RANGE))


def read_queries(candidates: Candidates, made_up: int = 0, effect: np.ndarray | None = None) -> Importance:
    """Which buckets each query reads, with about `made_up` unseen words. `effect` is as in `energy_of`."""
    buckets = np.flatnonzero((candidates.bucket_lengths > 0) & (candidates.options.max_ngrams != 0))
    composes = candidates.contents.composes and len(buckets) > 0
    queries = candidates.words
    if composes:
        unseen = samples.unseen_words(candidates.original, made_up, np.random.default_rng(samples.FIT))
        queries = assemble.concatenate([queries, candidates.use.others, assemble.pack(unseen)])
    hashed_counts, counts, matrix = _hash(candidates, queries, buckets)
    return Importance(
        candidates=candidates,
        buckets=buckets,
        energy=_bucket_energy(candidates, buckets, effect),
        composes=composes,
        queries=queries,
        hashed_counts=hashed_counts,
        counts=counts,
        matrix=matrix,
        scale=np.ones(queries.size),
        word_energy=np.full(candidates.words.size, candidates.common.rest),
        fallback_error=np.ones(candidates.words.size),
    )


def _hash(
    candidates: Candidates, queries: Words, buckets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Sparse]:
    if (ngrams := candidates.ngrams) is None:
        empty = Sparse(np.zeros(queries.size + 1, np.int64), np.zeros(0, np.int32))
        return np.zeros(queries.size), np.zeros(queries.size), empty
    members, offsets = building.ngram_buckets(queries, ngrams)
    every, hashed = Sparse(offsets, members), np.diff(offsets).astype(np.float32)
    columns = np.full(ngrams.slots, -1, np.int32)
    columns[buckets] = np.arange(len(buckets))
    in_divisor = hashed if ngrams.count_missing else every.times(candidates.has_row())
    return hashed, in_divisor, every.renumbered(columns)


def energy_of(candidates: Candidates, rows: np.ndarray, effect: np.ndarray | None) -> np.ndarray:
    """`effect` (dim, n) maps rows to what should stay unchanged; None: themselves."""
    return candidates.common.distinct_energy(rows if effect is None else rows @ effect)


def _bucket_energy(candidates: Candidates, buckets: np.ndarray, effect: np.ndarray | None) -> np.ndarray:
    if candidates.common.axes is None and effect is None and candidates.projection is None:
        return np.square(candidates.bucket_lengths[buckets])

    def measure(picks: np.ndarray) -> np.ndarray:
        return energy_of(candidates, candidates.bucket_rows(buckets[picks]), effect)

    return np.concatenate(
        [np.zeros(0), *candidates.work.in_blocks("weighing buckets", len(buckets), measure)]
    )
