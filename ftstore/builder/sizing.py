"""A build with a `size`: the search for the plan with the least error that fits."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ftstore.builder import allocation
from ftstore.builder.allocation import CHEAPEST, DEAREST, total_error, without_opened
from ftstore.builder.candidates import UNKNOWN_USE
from ftstore.builder.options import format_size
from ftstore.builder.planner import WORST_WORD_ERROR, Plan, Planner
from ftstore.builder.rating import Codecs
from ftstore.errors import OptionError

_FULL = 0.97  # of the size: what counts as using it; 0.95 is promised
_TOLERANCE = 0.003  # of the size: how near a price must come
_UNFILLED_PENALTY = 2  # of two plans that are about as good, take the one that uses the size
_FEWER_TIERS_ALLOWANCE = 1.5  # times the error; a plan of fewer tiers is quicker to read
_CODEBOOK_SHARES = (1, 0.05, 0.01)  # of the size: the most that one codec's codebook may take
_UNLISTED_RATIO = 25  # a dropped word's charge is at most this many times the file's error; an estimate
# The most that spellings may add to each expected error, so that no real one rises by over a quarter.
_SPELLING_ERROR = 0.16
# A source that has such words is lossy already, and the expected errors leave out what it has lost.
_RESPELLING_ERROR = 1.0
_CHARGE_STEP, _LEAST_CHARGE = 0.8, 0.5  # shares of a dropped word's charge, when rows give way to spellings
_SPELLING_TRIES, _SPELLING_MARGIN = 8, 0.9


class TooSmallError(OptionError):
    """No plan fits the size."""


def plan_for_size(planner: Planner, size_of: Callable[[Plan], int], budget: int) -> Plan:
    """The planner's first costs are guesses, so the size is filled several times as they improve."""
    search = _Search(planner, size_of, budget)
    best = search.fill()
    if not search.fits(best):
        raise _too_small(planner, budget, size_of(best))
    for plan in _better_informed_plans(planner, search, best):
        if not search.fits(plan):
            break
        if search.is_full(plan) or not search.is_full(best):
            best = plan
    return _with_spellings(planner, search, best)


def _with_spellings(planner: Planner, search: "_Search", plan: Plan) -> Plan:
    """Keep the spellings of the words that get no row, as far as the vectors can spare the bytes."""
    if not planner.can_spell or plan.words.kept.all():
        return plan
    charge = planner.unlisted_error
    planner.learn_from(plan, charge)  # first, as it settles which words `max_words` leaves out
    words = planner.worth_spelling(plan)
    dropped = np.flatnonzero(~plan.words.kept[words])  # as places in `words`
    count = len(dropped)
    errors, least_charge = planner.expected_errors(plan), _LEAST_CHARGE * charge
    most_rise = _SPELLING_ERROR if planner.candidates.contents.rowless is None else _RESPELLING_ERROR
    last_rise = np.inf
    for _ in range(_SPELLING_TRIES):
        if not count:
            break
        planner.spell(words if count == len(dropped) else words[: dropped[count]])
        if not search.fits(tried := search.fill()):
            count //= 4
            continue
        planner.learn_from(tried, charge)
        rise = (planner.expected_errors(tried) / errors).max() - 1
        if rise <= most_rise:
            return tried
        # A word that loses its row is only slower, so while that helps, it comes before forgetting any.
        if charge > least_charge and rise < last_rise:
            charge, last_rise = max(charge * _CHARGE_STEP, least_charge), rise
            planner.learn_from(tried, charge)
        else:
            least_charge = charge
            # Error grows with a power of the bytes taken, so its logarithm is nearly in proportion to them.
            count = int(count * _SPELLING_MARGIN * np.log1p(most_rise) / np.log1p(rise))
    return plan


def _better_informed_plans(planner: Planner, search: "_Search", plan: Plan) -> Iterator[Plan]:
    """Each plan is made with what the one before it has taught the planner."""
    # Learn which words are dropped, and how well the n-grams stand in for them.
    planner.learn_from(plan)
    plan = search.fill()
    yield plan

    # The file's error is now known, and with it the charge for a word that is slower to compose than to read.
    unlisted_error = min(planner.policy.unlisted_error, _UNLISTED_RATIO * search.error_of(plan))
    planner.learn_from(plan, unlisted_error)
    plan = search.fill()
    yield plan

    # Fit the codecs properly, to the rows that they will get.
    planner.refine(plan)
    planner.learn_from(plan, unlisted_error)
    plan = search.fill()
    yield plan

    # Learn those codecs' errors.
    planner.learn_from(plan, unlisted_error)
    yield search.fill()


def _too_small(planner: Planner, budget: int, smallest: int) -> TooSmallError:
    candidates = planner.candidates
    message = (
        f"{candidates.original.name} does not fit in {format_size(budget)} with these options: "
        f"the smallest size that works is {smallest} bytes ({format_size(smallest)})"
    )
    could_drop_words = planner.policy.stores_words and not candidates.options.keeps_all_words
    if could_drop_words and not candidates.use.known:
        message += f"; {UNKNOWN_USE}"
    return TooSmallError(message)


class _Menu(NamedTuple):
    """The codecs that a plan may choose from."""

    words: Codecs
    ngrams: Codecs


class _Search:
    def __init__(self, planner: Planner, size_of: Callable[[Plan], int], budget: int) -> None:
        self.planner, self.size_of, self.budget = planner, size_of, budget
        self._last_price: float | None = None  # the next one is usually near it

    def fits(self, plan: Plan) -> bool:
        return self.size_of(plan) <= self.budget

    def is_full(self, plan: Plan) -> bool:
        return self.size_of(plan) >= _FULL * self.budget

    def error_of(self, plan: Plan) -> float:
        return total_error(self.planner.words, plan.words) + total_error(self.planner.ngrams, plan.ngrams)

    def fill(self) -> Plan:
        """The best plan within the budget, or else the smallest plan."""
        too_large = []
        for menu in self._menus():
            smallest = self._smallest(menu)
            if self.fits(smallest):
                return min([smallest, *self._plans_from(menu)], key=self._badness)
            too_large.append(smallest)
        return min(too_large, key=self.size_of)

    def _badness(self, plan: Plan) -> float:
        return self.error_of(plan) * (1 if self.is_full(plan) else _UNFILLED_PENALTY)

    def _smallest(self, menu: _Menu) -> Plan:
        return self.planner.at(DEAREST, *menu)

    def _menus(self) -> Iterator[_Menu]:
        """From the menu that is wanted to the last resorts."""
        every, ngrams = self.planner.word_codecs, self.planner.ngram_codecs
        frontier = allocation.frontier(every)
        usable = tuple(rated for rated in every if rated.error <= WORST_WORD_ERROR)
        if usable:
            yield _Menu(usable, ngrams)
        yield _Menu(frontier, ngrams)
        # With few words, the shortest codes are not the smallest file, since codebooks cost bytes too.
        for end in reversed(range(1, len(frontier))):
            yield _Menu(frontier[:end], ngrams)
        for rated in every:
            yield _Menu((rated,), ngrams)

    def _plans_from(self, menu: _Menu) -> Iterator[Plan]:
        """Prices do not see what codebooks cost, so the menu is also tried without the costly ones."""
        tried = set()
        for share in _CODEBOOK_SHARES:
            cheap = _Menu(self._cheap(menu.words, share), self._cheap(menu.ngrams, share))
            serves_all_rows = cheap.words and (cheap.ngrams or not menu.ngrams)
            if cheap not in tried and serves_all_rows and self.fits(self._smallest(cheap)):
                yield from self._plans_by_tiers(cheap)
            tried.add(cheap)

    def _cheap(self, codecs: Codecs, share: float) -> Codecs:
        return tuple(rated for rated in codecs if rated.codec.own_bytes <= share * self.budget)

    def _plans_by_tiers(self, menu: _Menu) -> Iterator[Plan]:
        """Plans of a few tiers and then of any number, until one uses the budget well."""
        planner = self.planner
        price, _ = self._prices_around_budget(menu)
        # Without a small tier, the last bytes may have to come from dropping words.
        tolerable = _FEWER_TIERS_ALLOWANCE * self.error_of(planner.at(price, *menu))
        shortlist = _Menu(
            allocation.shortlist(planner.words, menu.words, price, planner.word_tier_bytes),
            allocation.shortlist(planner.ngrams, menu.ngrams, price, planner.ngram_tier_bytes),
        )
        for each in (shortlist, menu):
            for plan in self._ever_fuller_plans(each):
                yield plan
                if self.is_full(plan) and self.error_of(plan) <= tolerable:
                    return

    def _ever_fuller_plans(self, menu: _Menu) -> Iterator[Plan]:
        """A plan falls short if the next step up opens a tier whose codebook does not fit. Go on without."""
        while menu.words and self.fits(self._smallest(menu)):
            price, too_cheap = self._prices_around_budget(menu)
            plan = self.planner.at(price, *menu)
            yield plan
            over = self.planner.at(too_cheap, *menu)
            shorter = _Menu(
                without_opened(menu.words, plan.words, over.words),
                without_opened(menu.ngrams, plan.ngrams, over.ngrams),
            )
            if shorter == menu:
                return
            menu = shorter

    def _prices_around_budget(self, menu: _Menu) -> tuple[float, float]:
        """The price of a plan that only just fits, and a lower one whose plan is too large."""

        def excess(price: float) -> float:
            return self.size_of(self.planner.at(price, *menu)) / self.budget - 1

        price, too_cheap = allocation.bisect(excess, DEAREST, CHEAPEST, _TOLERANCE, self._last_price)
        self._last_price = price
        return price, too_cheap
