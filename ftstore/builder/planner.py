"""Chooses the rows to keep and each one's codec, at a price that a size or a promise sets.

Words are dropped by their use times the error of leaving them to their n-grams. A lost word counts as the
largest error. N-grams compose most words so well that error alone would keep few rows, but composing is ten
times slower than reading, so dropping a word's row also carries a charge.

N-grams are dropped by their share in the vectors of dropped words, of the vocabulary, and of made-up typos
and compounds. A dropped n-gram counts as zeros, and stays in the divisor.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ftstore.builder.allocation import CHEAPEST, DROPPED, MUST_GO, MUST_STAY, Allocation, RowCosts, allocate
from ftstore.builder.attaching import SearchParts
from ftstore.builder.rating import Codecs, fit_codecs
from ftstore.builder.rowless import Spellings, Spelt
from ftstore.builder.weighing import Calibration, Importance

BOUNDED_WORDS, _INDEXED_WORDS = 2000, 100_000  # with fewer, a search is quick without; estimates
_DRAFT = 0  # coarse stages: asks for a quick fit
_WORD_STAGES, _NGRAM_STAGES = 3, 2  # the most coarse stages; an unseen word decodes many rows, so fewer
_DRAFT_BUCKETS = 100_000  # a draft speaks for the longest rows, not for untrained ones; an estimate
_WORD_BYTES = 12.0  # about what a word takes for its offset, hash slot and count
_TIER_BYTES, _BOUNDS_BYTES, _BUCKETS_PER_BYTE = 400, 2048, 64  # a tier's header, bound levels and map column
_COMMON_LOSS = 0.1  # the share of a dropped n-gram's common part that counts as an error; an estimate
WORST_WORD_ERROR = 0.15  # a stored vector should be usable: worse codecs serve only if nothing else fits


class Plan(NamedTuple):
    words: Allocation  # over the candidate words
    ngrams: Allocation  # over the candidate buckets
    mass: np.ndarray  # the weight of each query in the refit
    search: SearchParts


class Planner:
    """Starts from draft codecs and guessed costs, and improves both from the plans that it is shown."""

    def __init__(self, importance: Importance) -> None:
        self.importance, self.candidates = importance, importance.candidates
        self.options, self.policy = self.candidates.options, self.candidates.policy
        size, buckets = self.candidates.words.size, len(importance.buckets)
        self.calibration, self.refined, self.unlisted_error = Calibration(), False, 0.0
        self.search = SearchParts(indexed=bool(self.options.index))
        self.spelt: np.ndarray | None = None  # the words that are to be spelt if they get no row
        self.word_codecs = fit_codecs(self.candidates, self.candidates.word_rows, np.arange(size), _DRAFT)
        drafted = np.arange(buckets)
        if buckets > _DRAFT_BUCKETS:
            drafted = np.argsort(-importance.energy, kind="stable")[: max(_DRAFT_BUCKETS, buckets // 4)]
        self.ngram_codecs = self._fit_ngrams(drafted, _DRAFT)
        self.words = self._word_costs(np.zeros(buckets), 0.0)
        self.mass = importance.query_mass(self.words.must_go)
        self.ngrams = self._ngram_costs()

    def _fit_ngrams(self, members: np.ndarray, stages: int) -> Codecs:
        return fit_codecs(
            self.candidates, self.candidates.bucket_rows, self.importance.buckets[members], stages
        )

    def _word_costs(self, bucket_errors: np.ndarray, unlisted_error: float) -> RowCosts:
        """Dropping a word costs less where its n-grams are kept well."""
        importance, options = self.importance, self.options
        use, owners = self.candidates.use, self.candidates.owners
        mass = with_ties_broken(importance.word_mass()) + 1e-30
        errors = importance.fallback_error + importance.composed_errors(bucket_errors)
        self._errors_without_rows = errors
        drop = mass * np.clip(errors, *self.policy.drop_errors)
        drop += unlisted_error * self.policy.emphasis.text * use.stored
        if self.spelt is not None:
            # The spellings were chosen among the words within `max_words`, so no other may take a place.
            drop[self.words.must_go] = MUST_GO
        may_drop = options.size is not None and not options.keeps_all_words and use.known
        fewest = max(int(options.min_words or 0), 1) if may_drop else None
        most = options.max_words if self.policy.stores_words else 0
        drop = _limited(drop, fewest, most)
        if owners is not None:
            # Dropping a shared row loses all of its words.
            others = (owners != np.arange(len(drop))) & (drop > 0) & (drop[owners] > 0)
            drop = drop + np.bincount(owners[others], drop[others], len(drop))
        overhead = np.diff(self.candidates.words.offsets) + _WORD_BYTES
        return RowCosts(self.by_row(mass * importance.word_energy), drop, overhead, owners)

    def _ngram_costs(self) -> RowCosts:
        options, use = self.options, self.importance.bucket_use(self.mass)
        weight = use * self.importance.energy + 1e-80
        dropping = weight * self.calibration.dropping
        if options.size is not None and self.candidates.common.axes is not None:
            # A row's common part tells no words apart, but a word that loses all its rows has no vector.
            whole = np.square(self.candidates.bucket_lengths[self.importance.buckets], dtype=np.float64)
            dropping = np.maximum(dropping, _COMMON_LOSS * use * whole)
        unasked = options.codec is None and options.max_ngrams is None and self.policy.prunes_unasked
        may_drop = options.size is not None or unasked
        drop = _limited(dropping, 0 if may_drop else None, options.max_ngrams)
        return RowCosts(weight * self.calibration.coding, drop, np.ones(len(drop)))

    def by_row(self, weight: np.ndarray) -> np.ndarray:
        """Where words share a row, its owner gets the weight of them all."""
        owners = self.candidates.owners
        return weight if owners is None else np.bincount(owners, weight, len(weight))

    @property
    def word_tier_bytes(self) -> int:
        """The fixed bytes of one more tier."""
        return _TIER_BYTES + (_BOUNDS_BYTES if self.search.bounded else 0)

    @property
    def ngram_tier_bytes(self) -> int:
        return _TIER_BYTES + len(self.candidates.bucket_lengths) // _BUCKETS_PER_BYTE

    def plan(self, words: Allocation, ngrams: Allocation) -> Plan:
        if self.spelt is None:
            return Plan(words, ngrams, self.mass, self.search)
        spelt = Spelt(self.spellings, words.kept, self.spelt & ~words.kept)
        return Plan(words, ngrams, self.mass, self.search._replace(spelt=spelt))

    @cached_property
    def spellings(self) -> Spellings:
        return Spellings(self.candidates)

    @property
    def can_spell(self) -> bool:
        return self.policy.searched and self.importance.composes

    def worth_spelling(self, plan: Plan) -> np.ndarray:
        """The words that could do without a row, best first, if the plan drops any of them."""
        worthy = (self._errors_without_rows < 1) & ~self.words.must_go
        if not (worthy & ~plan.words.kept).any():
            return np.zeros(0, np.int64)
        worth = self.importance.word_mass() / self.spellings.word_bytes
        words = np.flatnonzero(worthy & self.spellings.possible)
        return words[np.argsort(-worth[words], kind="stable")]

    def spell(self, words: np.ndarray) -> None:
        """From now on, a plan keeps the spellings of those of `words` that it drops."""
        self.spelt = np.zeros(self.candidates.words.size, bool)
        self.spelt[words] = True

    def expected_errors(self, plan: Plan) -> np.ndarray:
        """On running text, on the vocabulary and on unseen words, for the plan that it last learnt from."""
        importance, bucket_errors = self.importance, self._bucket_errors(plan)
        coded = plan.words.errors(0) * importance.word_energy
        errors = np.where(plan.words.kept, coded, self._errors_without_rows.clip(max=1))
        unseen = importance.composed_errors(bucket_errors, slice(len(errors), None)).clip(max=1)
        return np.array([self.candidates.use.stored @ errors, errors.mean(), unseen.sum()]) + 1e-30

    def _bucket_errors(self, plan: Plan) -> np.ndarray:
        return plan.ngrams.errors(self.calibration.dropped_error) * self.calibration.coding

    def at(self, price: float, words: Codecs, ngrams: Codecs) -> Plan:
        return self.plan(allocate(self.words, words, price), allocate(self.ngrams, ngrams, price))

    def most_exact(self) -> Plan:
        """The best that the options allow, at any size."""
        return self.at(CHEAPEST, self.word_codecs, self.ngram_codecs)

    def as_told(self) -> Plan:
        """One codec, and the rows that the options keep."""
        self.refine(self.most_exact())
        return self.most_exact()

    def learn_from(self, plan: Plan, unlisted_error: float = 0.0) -> None:
        """Words' costs depend on how well n-grams are kept, and theirs on which words are dropped."""
        self.mass, self.unlisted_error = self.importance.query_mass(~plan.words.kept), unlisted_error
        # Plans with spellings are compared with one without, which a new calibration's chance would blur.
        if plan.ngrams.kept.any() and self.policy.by_direction and self.spelt is None:
            usual = plan.ngrams.codecs[int(plan.ngrams.counts.argmax())].codec
            self.calibration = (
                self.importance.calibrate(self.mass, plan.ngrams.kept, usual) or self.calibration
            )
        self.words = self._word_costs(self._bucket_errors(plan), unlisted_error)
        self.ngrams = self._ngram_costs()

    def refine(self, draft: Plan, needed: float | None = None) -> None:
        """Fit the codecs that learn properly, to the rows that the draft gives them."""
        kept, index, candidates = int(draft.words.kept.sum()), self.options.index, self.candidates
        if index is None:
            index = self.policy.searched and kept >= _INDEXED_WORDS and self.options.codec is None
        self.search = SearchParts(self.policy.searched and kept >= BOUNDED_WORDS, index)
        members = _learnt(draft.words)
        if needed is not None and 2 * len(members) < kept:
            members = np.flatnonzero(draft.words.stored != DROPPED)  # two steps may yet replace int8
        if len(members):
            self.word_codecs = fit_codecs(candidates, candidates.word_rows, members, _WORD_STAGES, needed)
        if len(members := _learnt(draft.ngrams)):
            self.ngram_codecs = self._fit_ngrams(members, _NGRAM_STAGES)
        self.refined = True

    def keep_draft_codecs(self) -> None:
        """In place of `refine`, for plans that keep every word under one codec."""
        self.search = self.search._replace(bounded=self.candidates.words.size >= BOUNDED_WORDS)


def with_ties_broken(weights: np.ndarray) -> np.ndarray:
    """Words of equal count get slightly unequal weights, so that size changes one row at a time."""
    return weights * np.linspace(1, 0.99, len(weights))


def _limited(drop: np.ndarray, floor: int | None, ceiling: int | None) -> np.ndarray:
    """By the error of dropping them, the first `floor` rows (None: all) stay; those past `ceiling` go."""
    limited = drop.copy() if floor is not None else np.full(len(drop), MUST_STAY)
    if floor or ceiling is not None:
        ranked = np.argsort(-drop, kind="stable")
        limited[ranked[: floor or 0]] = MUST_STAY
        if ceiling is not None:
            limited[ranked[ceiling:]] = MUST_GO
    return limited


def _learnt(allocation: Allocation) -> np.ndarray:
    """The rows whose codecs learn from a sample."""
    places = [place for place, rated in enumerate(allocation.codecs) if rated.codec.learns]
    return np.flatnonzero(np.isin(allocation.stored, places))
