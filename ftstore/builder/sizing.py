"""A build with a `size`: the search for the plan with the least error that fits."""

from collections.abc import Callable, Iterator

from ftstore.builder import allocation
from ftstore.builder.allocation import CHEAPEST, DEAREST, total_error, without_opened
from ftstore.builder.candidates import UNKNOWN_USE
from ftstore.builder.options import format_size
from ftstore.builder.planner import WORST_WORD_ERROR, Plan, Planner
from ftstore.builder.rating import Codecs
from ftstore.errors import OptionError

_FULL, _TOLERANCE = 0.97, 0.003  # of the size: what counts as using it (0.95 is promised), and the aim
_UNFILLED_PENALTY = 2  # of two plans that are about as good, take the one that uses the size
_FEWER_TIERS_ALLOWANCE = 1.5  # times the error; a plan of fewer tiers is quicker to read
_CODEBOOK_SHARES = (1, 0.05, 0.01)  # prices do not see codebooks, so also try without the costly ones
_UNLISTED_RATIO = 25  # a dropped word's charge is at most this many times the file's error; an estimate


class TooSmallError(OptionError):
    """No plan fits the size."""


def plan_for_size(planner: Planner, size_of: Callable[[Plan], int], budget: int) -> Plan:
    search, candidates = _Search(planner, size_of, budget), planner.candidates
    best = plan = search.fill()
    if (smallest := size_of(plan)) > budget:
        stuck = (
            not candidates.use.known
            and not candidates.options.keeps_all_words
            and planner.policy.stores_words
        )
        raise TooSmallError(
            f"{candidates.original.name} does not fit in {format_size(budget)} with these options: "
            f"the smallest size that works is {smallest} bytes ({format_size(smallest)})"
            + (f"; {UNKNOWN_USE}" if stuck else "")
        )
    unlisted_error = 0.0
    for step in ("learn", "charge", "refine", "learn"):
        if step == "charge":
            unlisted_error = min(planner.policy.unlisted_error, _UNLISTED_RATIO * search.error_of(plan))
        if step == "refine":
            planner.refine(plan)
        planner.learn_from(plan, unlisted_error)
        if not search.fits(plan := search.fill()):
            break
        if search.is_full(plan) or not search.is_full(best):
            best = plan
    return best


class _Search:
    def __init__(self, planner: Planner, size_of: Callable[[Plan], int], budget: int) -> None:
        self.planner, self.size_of, self.budget = planner, size_of, budget
        self.price: float | None = None  # the last one found

    def fits(self, plan: Plan) -> bool:
        return self.size_of(plan) <= self.budget

    def is_full(self, plan: Plan) -> bool:
        return self.size_of(plan) >= _FULL * self.budget

    def error_of(self, plan: Plan) -> float:
        return total_error(self.planner.words, plan.words) + total_error(self.planner.ngrams, plan.ngrams)

    def fill(self) -> Plan:
        """The best plan within the budget, or else the smallest plan."""
        every, ngrams = self.planner.word_codecs, self.planner.ngram_codecs
        usable, hull = tuple(r for r in every if r.error <= WORST_WORD_ERROR), allocation.frontier(every)
        # With few words, the smallest codes are not the smallest file, since codebooks cost bytes too.
        tries = [usable or hull, hull, *(hull[:end] for end in range(len(hull) - 1, 0, -1))]
        floors = []
        for words in [*tries, *((rated,) for rated in every)]:
            floors.append(self.planner.at(DEAREST, words, ngrams))
            if self.fits(floors[-1]):
                break
        else:
            return min(floors, key=self.size_of)
        plans, pairs = (
            [floors[-1]],
            [(self._cheap(words, s), self._cheap(ngrams, s)) for s in _CODEBOOK_SHARES],
        )
        for cheap_words, cheap_ngrams in dict.fromkeys(pairs):
            if cheap_words and (cheap_ngrams or not ngrams):
                plans += self._plans_within(cheap_words, cheap_ngrams)
        return min(plans, key=lambda p: self.error_of(p) * (1 if self.is_full(p) else _UNFILLED_PENALTY))

    def _cheap(self, codecs: Codecs, share: float) -> Codecs:
        return tuple(rated for rated in codecs if rated.codec.own_bytes <= share * self.budget)

    def _plans_within(self, all_words: Codecs, all_ngrams: Codecs) -> Iterator[Plan]:
        """Plans over ever fewer tiers, until one uses the budget."""
        planner, (word_tier, ngram_tier) = self.planner, self.planner.tier_bytes()
        if not self.fits(planner.at(DEAREST, all_words, all_ngrams)):
            return
        price = self._bisect(all_words, all_ngrams)[0]
        # Without a small tier, the last bytes may have to come from dropping words.
        tolerable = _FEWER_TIERS_ALLOWANCE * self.error_of(planner.at(price, all_words, all_ngrams))
        short_words = allocation.shortlist(planner.words, all_words, price, word_tier)
        short_ngrams = allocation.shortlist(planner.ngrams, all_ngrams, price, ngram_tier)
        for words, ngrams in [(short_words, short_ngrams), (all_words, all_ngrams)]:
            while words and self.fits(planner.at(DEAREST, words, ngrams)):
                plan, over = (planner.at(price, words, ngrams) for price in self._bisect(words, ngrams))
                yield plan
                if self.is_full(plan) and self.error_of(plan) <= tolerable:
                    return
                # The next step up opens a tier whose codebook does not fit: go on without it.
                before, words = (words, ngrams), without_opened(words, plan.words, over.words)
                ngrams = without_opened(ngrams, plan.ngrams, over.ngrams)
                if (words, ngrams) == before:
                    break

    def _bisect(self, words: Codecs, ngrams: Codecs) -> tuple[float, float]:
        def excess(price: float) -> float:
            return self.size_of(self.planner.at(price, words, ngrams)) / self.budget - 1

        self.price, over = allocation.bisect(excess, DEAREST, CHEAPEST, _TOLERANCE, self.price)
        return self.price, over
