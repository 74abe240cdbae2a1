"""Chooses the rows to keep and each one's codec: for a size, for a quality, or as the options say."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ftstore.builder.allocation import (
    CHEAPEST,
    DEAREST,
    DROPPED,
    Allocation,
    Stakes,
    allocate,
    bisect,
    frontier,
    shortlist,
    total_error,
    without_opened,
)
from ftstore.builder.demand import Demand, Emphasis
from ftstore.builder.material import UNKNOWN_USE
from ftstore.builder.menus import Menu, Offer, fit_menu
from ftstore.builder.options import format_size
from ftstore.errors import OptionError

# Under a size. Running text weighs most because a few words make most of it and are cheap to get right.
BALANCED = Emphasis(text=6, vocabulary=1, unseen=1)
_BY_USE = Emphasis(text=1, vocabulary=0, unseen=0)
_INDEXED_WORDS = 100_000
BOUNDED_WORDS = 2000
_WORD_STAGES, _NGRAM_STAGES = 3, 2
_MOST_TIERS = 5
_BALANCES = (0.005, 10.0)  # the range of the vocabulary's weight against that of running text
_FULL = 0.97  # of a size
# A stored word's vector should be usable: worse codecs serve only if words that must stay do not fit.
_WORST_WORD_ERROR = 0.15
# A dropped word may keep a fine vector, but it is slower to look up and no search finds it.
# That counts as this much error, but as less in a file whose other errors are far smaller.
_UNLISTED_ERROR, _UNLISTED_RATIO = 0.042, 25
_WORST_CLASSIFIER_ERROR = 0.008


class TooSmallError(OptionError):
    """No plan fits the size."""


class Plan(NamedTuple):
    words: Allocation  # over the candidate words
    ngrams: Allocation  # over the candidate buckets
    mass: np.ndarray  # the weight of each query in the refit
    indexed: bool
    bounded: bool


class Goals(NamedTuple):
    """Mean errors, as the planner predicts them, that a default build must not exceed."""

    text: float
    vocabulary: float
    unseen: float


class Planner:
    def __init__(self, demand: Demand, size_of: Callable[[Plan], int]) -> None:
        self.demand, self.size_of = demand, size_of
        self.material, self.options = demand.material, demand.material.options
        self.emphasis = _BY_USE if demand.supervised else BALANCED
        self.dropped = np.zeros(demand.size, bool)
        self.bucket_errors = np.zeros(len(demand.buckets))
        self.index, self.bounds = bool(self.options.index), False
        self.word_menu = self._fit_words(np.arange(demand.size), 0)
        self.ngram_menu = self._fit_ngrams(np.arange(len(demand.buckets)), 0)
        self.refined, self.unlisted_error = False, 0.0
        self.last_price: float | None = None
        self._weigh()
        if self.options.max_words is not None:
            self.dropped = self.words.drop < 0
            self._weigh()

    def _fit_words(self, members: np.ndarray, stages: int, needed: float | None = None) -> Menu:
        material = self.material
        return fit_menu(
            material.word_rows, members, material.dim, self.options, stages, material.common, needed
        )

    def _fit_ngrams(self, members: np.ndarray, stages: int) -> Menu:
        material, buckets = self.material, self.demand.buckets
        if not stages and len(members) > 100_000:
            # A draft should speak for the rows that are likely to stay, not for untrained ones.
            members = np.argsort(-self.demand.energy, kind="stable")[: max(100_000, len(members) // 4)]
        return fit_menu(
            material.bucket_rows, buckets[members], material.dim, self.options, stages, material.common
        )

    def _weigh(self) -> None:
        """Words' stakes depend on how well n-grams are kept, and theirs on which words are dropped."""
        demand, options = self.demand, self.options
        # The tilt breaks ties between words of equal count, so that size changes one row at a time.
        mass = demand.word_mass(self.emphasis) * np.linspace(1, 0.99, demand.size) + 1e-30
        errors = demand.fallback_error + demand.composed_errors(self.bucket_errors)
        if demand.supervised:
            drop = mass * np.maximum(errors, 1e-40)
        else:
            unlisted = self.unlisted_error * self.emphasis.text * self.material.use.stored
            drop = mass * np.clip(errors, 1e-9, 1) + unlisted
        free = options.size is not None and options.vocab is None and options.min_words != "all"
        floor = max(int(options.min_words or 0), 1) if free and self.material.use.known else None
        drop = _limited(drop, floor, options.max_words)
        overhead = np.diff(self.material.words.offsets) + 12.0
        if (owners := self.material.owners) is not None:
            # Dropping a shared row loses all of its words.
            others = (owners != np.arange(demand.size)) & (drop > 0) & (drop[owners] > 0)
            drop = drop + np.bincount(owners[others], drop[others], demand.size)
        self.words = Stakes(self._by_row(mass * demand.word_energy), drop, overhead, owners)

        self.mass = demand.query_mass(self.emphasis, self.dropped)
        weight = demand.bucket_use(self.mass) * demand.energy + 1e-80
        unasked = options.codec is None and options.max_ngrams is None and not demand.supervised
        floor = 0 if options.size is not None or unasked else None
        drop = _limited(weight * demand.drop_factor, floor, options.max_ngrams)
        self.ngrams = Stakes(weight * demand.coding_factor, drop, np.ones(len(drop)))

    def _by_row(self, weight: np.ndarray) -> np.ndarray:
        owners = self.material.owners
        return weight if owners is None else np.bincount(owners, weight, len(weight))

    def _plan(self, words: Allocation, ngrams: Allocation) -> Plan:
        return Plan(words, ngrams, self.mass, self.index, self.bounds)

    def _at(self, price: float, word_menu: Menu, ngram_menu: Menu) -> Plan:
        return self._plan(allocate(self.words, word_menu, price), allocate(self.ngrams, ngram_menu, price))

    def _learn_from(self, plan: Plan) -> None:
        demand = self.demand
        self.dropped = ~plan.words.kept
        if plan.ngrams.kept.any():
            usual = plan.ngrams.menu[int(plan.ngrams.counts.argmax())].codec
            demand.calibrate(demand.query_mass(self.emphasis, self.dropped), plan.ngrams.kept, usual)
        self.bucket_errors = (
            plan.ngrams.errors(demand.drop_factor / demand.coding_factor) * demand.coding_factor
        )
        self._weigh()

    def _refine(self, draft: Plan, needed: float | None = None) -> None:
        """Fit the quantizers properly, to the rows that the draft gives them."""
        kept = int(draft.words.kept.sum())
        self.bounds = kept >= BOUNDED_WORDS and not self.demand.supervised
        if self.options.index is None:
            self.index = kept >= _INDEXED_WORDS and self.options.codec is None and not self.demand.supervised
        members = _quantized(draft.words)
        if needed is not None and 2 * len(members) < kept:
            members = np.flatnonzero(draft.words.stored != DROPPED)  # two steps may yet replace int8
        if len(members):
            self.word_menu = self._fit_words(members, _WORD_STAGES, needed)
        if len(members := _quantized(draft.ngrams)):
            self.ngram_menu = self._fit_ngrams(members, _NGRAM_STAGES)
        self.refined = True

    def _tier_bytes(self, words: bool) -> int:
        ngrams = self.material.ngrams
        return 400 + (2048 * self.bounds if words else 0 if ngrams is None else ngrams.slots // 64)

    def as_told(self) -> Plan:
        """One codec, and the rows that the options keep."""
        self._refine(self.most_exact())
        return self.most_exact()

    def most_exact(self) -> Plan:
        """The best that the options allow, at any size."""
        return self._at(CHEAPEST, self.word_menu, self.ngram_menu)

    def for_size(self, budget: int) -> Plan:
        """The plan with the least error that fits."""
        plan = self._fill(budget)
        if (smallest := self.size_of(plan)) > budget:
            stuck = (
                not self.material.use.known and self.options.vocab is None and self.options.min_words != "all"
            )
            raise TooSmallError(
                f"{self.material.name} does not fit in {format_size(budget)} with these options: "
                f"the smallest size that works is {smallest} bytes ({format_size(smallest)})"
                + (f"; {UNKNOWN_USE}" if stuck else "")
            )
        best = plan
        for step in range(4):
            if step == 1:
                self.unlisted_error = min(_UNLISTED_ERROR, _UNLISTED_RATIO * self._predicted_error(plan))
            if step == 2:
                self._refine(plan)
            self._learn_from(plan)
            plan = self._fill(budget)
            size = self.size_of(plan)
            if size > budget:
                break
            if size >= _FULL * budget or self.size_of(best) < _FULL * budget:
                best = plan
        return best

    def _fill(self, budget: int) -> Plan:
        """The best plan within the budget, or else the smallest plan."""
        usable = tuple(offer for offer in self.word_menu if offer.error <= _WORST_WORD_ERROR)
        # With few words, the smallest codes are not the smallest file, since codebooks cost bytes too.
        hull = frontier(self.word_menu)
        tries = [usable or hull, hull, *(hull[:end] for end in range(len(hull) - 1, 0, -1))]
        floors = []
        for words in [*tries, *((offer,) for offer in self.word_menu)]:
            floors.append(self._at(DEAREST, words, self.ngram_menu))
            if self.size_of(floors[-1]) <= budget:
                break
        else:
            return min(floors, key=self.size_of)
        # Prices do not see what a codebook costs, so a small file also tries without the costly ones.
        menus = dict.fromkeys(
            tuple(
                tuple(o for o in menu if o.codec.own_bytes <= share * budget)
                for menu in (words, self.ngram_menu)
            )
            for share in (1, 0.05, 0.01)
        )
        plans = [floors[-1]]
        for word_menu, ngram_menu in menus:
            if word_menu and (ngram_menu or not self.ngram_menu):
                plans += self._plans_within(budget, word_menu, ngram_menu)
        # Of two that are about as good, take the one that uses the budget.
        return min(
            plans, key=lambda p: self._predicted_error(p) * (1 if self.size_of(p) >= _FULL * budget else 2)
        )

    def _predicted_error(self, plan: Plan) -> float:
        return total_error(self.words, plan.words) + total_error(self.ngrams, plan.ngrams)

    def _plans_within(self, budget: int, word_menu: Menu, ngram_menu: Menu) -> Iterator[Plan]:
        """Plans over ever fewer tiers, until one uses the budget."""
        if self.size_of(self._at(DEAREST, word_menu, ngram_menu)) > budget:
            return
        price = self._bisect_size(budget, word_menu, ngram_menu)[0]
        short_words = shortlist(self.words, word_menu, price, self._tier_bytes(True), _MOST_TIERS)
        short_ngrams = shortlist(self.ngrams, ngram_menu, price, self._tier_bytes(False), _MOST_TIERS)
        for words, ngrams in [(short_words, short_ngrams), (word_menu, ngram_menu)]:
            while words and self.size_of(self._at(DEAREST, words, ngrams)) <= budget:
                _, plan, over = self._bisect_size(budget, words, ngrams)
                yield plan
                if self.size_of(plan) >= _FULL * budget:
                    return
                # The next step up opens a tier whose codebook does not fit: go on without it.
                fewer = (
                    without_opened(words, plan.words, over.words),
                    without_opened(ngrams, plan.ngrams, over.ngrams),
                )
                if fewer == (words, ngrams):
                    break
                words, ngrams = fewer

    def _bisect_size(self, budget: int, words: Menu, ngrams: Menu) -> tuple[float, Plan, Plan]:
        def excess(price: float) -> float:
            return self.size_of(self._at(price, words, ngrams)) / budget - 1

        good, bad = bisect(excess, DEAREST, CHEAPEST, 0.003, self.last_price)
        self.last_price = good
        return good, self._at(good, words, ngrams), self._at(bad, words, ngrams)

    def for_goals(self, goals: Goals) -> Plan:
        """The smallest plan whose predicted errors meet the goals."""
        if not self.refined:
            for step in range(2):
                draft = self._meet(goals)
                if step:
                    self._refine(draft, None if self.demand.supervised else self._needed(goals))
                self._learn_from(draft)
        return self._meet(goals)

    def _needed(self, goals: Goals) -> float:
        """The relative error that most words must reach."""
        bulk = goals.vocabulary if self.material.use.known else min(goals.text, goals.vocabulary)
        return bulk / self.material.common.rest

    def _meet(self, goals: Goals) -> Plan:
        if self.demand.supervised:
            return self._keep_precision(goals)
        size, shares, rest = self.demand.size, self.material.use.stored, self.material.common.rest
        limits = [(shares, goals.text / rest), (np.ones(size), goals.vocabulary / rest)]
        # Of the quantizers in two steps, only the one that most words need: common words then get the
        # plain codecs, which are twice as quick to read.
        slow = [offer for offer in self.word_menu if offer.codec.steps > 1]
        unneeded = [offer for offer in slow if offer.error <= self._needed(goals)][1:]
        menu = tuple(o for o in self.word_menu if o.error <= _WORST_WORD_ERROR and o not in unneeded)

        def words_at(balance: float) -> Allocation:
            weight = self._by_row((shares + balance / size) * np.linspace(1, 0.99, size))
            return self._within(self.words._replace(weight=weight), menu, True, limits, None)

        # The smallest plan only just meets both goals, so shift weight to the one that it is nearer.
        (low, high), tries = _BALANCES, []
        for _ in range(10 if self.refined else 1):
            balance = (low * high) ** 0.5
            tries.append(words := words_at(balance))
            text, vocabulary = (w @ words.errors(0) / (limit * w.sum()) for w, limit in limits)
            low, high = (low, balance) if text > vocabulary else (balance, high)
            if min(text, vocabulary) > 0.95:
                break
        counted = self._counted()
        share = goals.unseen * self.mass.sum() / max(counted.sum(), 1e-300)
        dropped = self.demand.drop_factor / self.demand.coding_factor
        ngrams = self._within(self.ngrams, self.ngram_menu, False, [(counted, share)], dropped)
        return self._plan(min(tries, key=lambda words: words.size), ngrams)

    def _counted(self) -> np.ndarray:
        """Rows that the options rule out are lost at any price, so they do not count against a goal."""
        return np.where(self.ngrams.drop < 0, 0, self.ngrams.weight)

    def errors_of(self, plan: Plan) -> Goals:
        """What `for_goals` predicts for a plan. It may be well under the goals that it was made for."""
        words = plan.words.errors(0) * self.material.common.rest
        ngrams = plan.ngrams.errors(self.demand.drop_factor / self.demand.coding_factor)
        unseen = float(self._counted() @ ngrams) / max(float(self.mass.sum()), 1e-300)
        return Goals(float(self.material.use.stored @ words), float(words.mean()), unseen)

    def single_codecs(self) -> Iterator[Plan]:
        """For each codec, the plan that gives it to every row that the options keep."""

        def alike(offer: Offer, other: Offer) -> bool:
            return type(offer.codec) is type(other.codec) and offer.codec.name == other.codec.name

        for offer in self.word_menu:
            twins = [other for other in self.ngram_menu if alike(offer, other)]
            twins.sort(key=lambda other: abs(other.codec.row_bytes - offer.codec.row_bytes))
            yield self._at(CHEAPEST, (offer,), tuple(twins[:1]))

    def _keep_precision(self, goals: Goals) -> Plan:
        words = self._within(self.words, self.word_menu, True, [(self.words.weight, goals.vocabulary)], None)
        menu, ngrams, error = self.ngram_menu, self.material.ngrams, goals.unseen
        if ngrams is not None and (self.ngrams.drop > 0).sum() == ngrams.slots:
            # Under a single codec, a table of every bucket needs no map, which saves a third of the time.
            menu = tuple(o for o in menu if o.codec.name == "int8" and o.error <= 20 * error) or menu
        return self._plan(words, self._within(self.ngrams, menu, False, [(self.ngrams.weight, error)], None))

    def _within(
        self,
        stakes: Stakes,
        menu: Menu,
        words: bool,
        limits: list[tuple[np.ndarray, float]],
        dropped: float | None,
    ) -> Allocation:
        """The smallest allocation that keeps each (weights, limit) pair's mean error in its limit."""
        if self.demand.supervised:
            menu = tuple(offer for offer in menu if offer.error <= _WORST_CLASSIFIER_ERROR)

        def price_for(offers: Menu) -> tuple[float, float]:
            def excess(price: float) -> float:
                errors = allocate(stakes, offers, price).errors(dropped or 0)
                return max(float(w @ errors) / max(limit * float(w.sum()), 1e-300) for w, limit in limits) - 1

            price = bisect(excess, CHEAPEST, DEAREST, 0.005)[0]
            return price, excess(price)

        def cheapest(offers: Menu) -> Allocation:
            price, _ = price_for(offers)
            short = shortlist(stakes, offers, price, self._tier_bytes(words), _MOST_TIERS)
            short_price, over = price_for(short)
            return allocate(stakes, short, short_price) if over <= 0 else allocate(stakes, offers, price)

        best = cheapest(menu)
        if 20 * best.codebook_bytes < best.size:
            return best
        # Prices do not see what codebooks cost, and a small table may do better with none.
        plain = cheapest(tuple(offer for offer in menu if not offer.codec.own_bytes))
        return min(best, plain, key=lambda allocation: allocation.size)


def _limited(drop: np.ndarray, floor: int | None, ceiling: int | None) -> np.ndarray:
    """By the error of dropping them, the first `floor` rows (None: all) stay; those past `ceiling` go."""
    limited = drop.copy() if floor is not None else np.full(len(drop), np.inf)
    if floor or ceiling is not None:
        ranked = np.argsort(-drop, kind="stable")
        limited[ranked[: floor or 0]] = np.inf
        if ceiling is not None:
            limited[ranked[ceiling:]] = -1
    return limited


def _quantized(allocation: Allocation) -> np.ndarray:
    places = [place for place, offer in enumerate(allocation.menu) if offer.codec.name == "pq"]
    return np.flatnonzero(np.isin(allocation.stored, places))
