"""The search of a default build, for every kind of model: plan, try, correct, until the promise holds.

A *goal* is the mean error that a plan is made for, as the planner predicts it. A *ratio* is what trying
the plan shows: how many times too large the real error is. There is one of each for each kind of word.

The loop makes the smallest plan that is predicted to meet the goals, and tries it. It then tightens the goals
that missed, and loosens the wasteful ones.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ftstore.builder.allocation import CHEAPEST, Allocation, Limit, smallest_within
from ftstore.builder.candidates import PerKind
from ftstore.builder.planner import WORST_WORD_ERROR, Plan, Planner, with_ties_broken
from ftstore.builder.rating import Codecs

# All the numbers here are estimates. They decide a build's time and size, and never if the promise holds.
AIM = 0.93  # the ratio that a plan usually aims at
NO_GOAL = math.inf
_MOST_ROUNDS = 10  # before a build gives up on tiers
_TIGHTENING = 0.9  # of the aim, for each miss after the second
_SETS_SIZE = 0.88  # the share of its goal from which a plan is held back by that goal
_LOOSEST_STEP = 10.0  # times the last goal
_WORTH_A_ROUND = 0.01  # of the file's size
_HOPELESS = 2  # times the error of a plan that only just holds: not worth trying
_BALANCES = (0.005, 10.0)  # the range of the vocabulary's weight against that of running text
_BALANCE_STEPS = 10
_BALANCED = 0.95  # the share of its goal that each of those two errors should reach


class Steering(NamedTuple):
    """Where the search starts for one kind of model, and which plans it may make."""

    first_goals: PerKind
    loosest_goals: PerKind = PerKind(0, 0, 0)  # only a goal below this is ever loosened
    aim: float = AIM
    wasteful: float = 0.88  # a smaller ratio is worth another round, with a looser goal
    tiers: bool = True  # try plans that give rows different codecs
    one_codec: bool = True  # try plans that give all rows the same
    worst_error: float = math.inf  # coarser codecs are not tried, even on rare rows
    quick_slack: float = 0.0  # times their goal that the n-grams may err by, for a codec that is quick
    stray_share: float = 0.0  # the use of n-grams by words that no query stands for, against the queries'


class _Trial(NamedTuple):
    plan: Plan
    ratios: PerKind
    predicted: PerKind  # its errors, which may be well under the goals that it was made for


def holds(ratios: PerKind) -> bool:
    return max(ratios) <= 1


def keep_promise(
    planner: Planner,
    steering: Steering,
    size_of: Callable[[Plan], int],
    try_plan: Callable[[Plan], PerKind],
) -> Plan:
    """The smallest plan found whose ratios hold, or else the most exact one.

    All that the search knows of real errors comes from `try_plan`, which returns a plan's ratios.
    """

    def trial_of(plan: Plan) -> _Trial:
        return _Trial(plan, try_plan(plan), _predicted_errors(planner, steering, plan))

    best = None
    if steering.tiers:
        best = _best_with_tiers(planner, steering, size_of, trial_of)
    else:
        planner.keep_draft_codecs()
    if steering.one_codec:
        for plan in _rivals_of_one_codec(planner, steering, size_of, best):
            if holds(try_plan(plan)):
                return plan
    return planner.most_exact() if best is None else best.plan


def _best_with_tiers(
    planner: Planner, steering: Steering, size_of: Callable[[Plan], int], trial_of: Callable[[Plan], _Trial]
) -> _Trial | None:
    """Tighten the goals that miss and loosen the wasteful ones. None if no round keeps the promise."""
    goals = list(map(_Goal, steering.first_goals, steering.loosest_goals))
    best: _Trial | None = None
    for earlier_rounds in range(_MOST_ROUNDS):
        plan = _plan_for(planner, steering, PerKind(*(goal.error for goal in goals)))
        if best is not None and size_of(plan) > (1 - _WORTH_A_ROUND) * size_of(best.plan):
            break
        trial = trial_of(plan)
        if holds(trial.ratios):
            best = trial
        aim = steering.aim
        if best is None:
            aim *= _TIGHTENING ** max(0, earlier_rounds - 1)
        factors = _corrections(planner, goals, trial, aim, steering.wasteful)
        if all(factor == 1 for factor in factors):
            break
        for goal, factor, ratio, predicted in zip(goals, factors, trial.ratios, trial.predicted, strict=True):
            goal.move(factor, ratio, predicted)
    return best


@dataclass
class _Goal:
    """The goal for one kind of word, as the rounds correct it."""

    error: float
    loosest: float
    too_loose: float = math.inf  # the tightest error that has missed

    def correction(self, ratio: float, predicted: float, aim: float, wasteful: float) -> float:
        """What to multiply the goal by: under 1 after a miss, over 1 if it wastes bytes, and else 1."""
        missed = ratio > 1
        # A goal that the plan is far under is not what sets its size, so loosening it saves nothing.
        sets_size = predicted > _SETS_SIZE * self.error
        wastes = 0 < ratio < wasteful and sets_size and self.error < self.loosest
        return min(aim / ratio, _LOOSEST_STEP) if missed or wastes else 1.0

    def move(self, factor: float, ratio: float, predicted: float) -> None:
        if factor < 1 and predicted > 0:
            # Tighten from the error that the plan had, or the next plan might be the same one.
            self.error = min(self.error, predicted)
        if ratio > 1:
            self.too_loose = min(self.too_loose, self.error)
        halfway_to_a_miss = math.sqrt(self.error * self.too_loose)
        self.error = min(self.error * factor, halfway_to_a_miss)


def _corrections(planner: Planner, goals: list[_Goal], trial: _Trial, aim: float, wasteful: float) -> PerKind:
    """What to multiply each goal by after this trial."""
    each = zip(goals, trial.ratios, trial.predicted, strict=True)
    factors = PerKind(*(goal.correction(ratio, predicted, aim, wasteful) for goal, ratio, predicted in each))
    of_words = min(factors.text, factors.vocabulary)
    some_are_composed = planner.candidates.use.others.size or not trial.plan.words.kept.all()
    if of_words < 1 and some_are_composed and planner.policy.by_direction:
        # Those words' cosines depend on the n-grams, whose goal is the one for unseen words.
        return factors._replace(unseen=min(factors.unseen, of_words**2))
    return factors


def _rivals_of_one_codec(
    planner: Planner, steering: Steering, size_of: Callable[[Plan], int], best: _Trial | None
) -> list[Plan]:
    """Tiers cost fixed bytes, so one codec may be smaller. Those worth trying, the smallest first."""
    if best is None:
        most_bytes, most_errors = math.inf, list(steering.first_goals)
    else:
        most_bytes = size_of(best.plan)
        most_errors = [
            _HOPELESS * error / max(ratio, 1 / _LOOSEST_STEP) + 1e-12
            for error, ratio in zip(best.predicted, best.ratios, strict=True)
        ]
    rivals = []
    for rated in planner.word_codecs:
        alike = [other for other in planner.ngram_codecs if other.codec.family == rated.codec.family]
        alike.sort(key=lambda other: abs(other.codec.row_bytes - rated.codec.row_bytes))
        plan = planner.at(CHEAPEST, (rated,), tuple(alike[:1]))
        may_hold = np.less_equal(_predicted_errors(planner, steering, plan), most_errors).all()
        if may_hold and size_of(plan) < most_bytes:
            rivals.append(plan)
    return sorted(rivals, key=size_of)


def _plan_for(planner: Planner, steering: Steering, goals: PerKind) -> Plan:
    """The smallest plan whose predicted errors meet the goals."""
    needed = _error_of_most_words(planner, goals)

    def draft() -> Plan:
        words = _words_for(planner, _word_codecs(planner, steering, needed), goals)
        return planner.plan(words, _ngrams_for(planner, steering, goals.unseen))

    if not planner.refined:
        planner.learn_from(draft())
        second = draft()
        planner.refine(second, needed)
        planner.learn_from(second)
    return draft()


def _error_of_most_words(planner: Planner, goals: PerKind) -> float | None:
    """The error of a codec that would do for the bulk of the words; None if they have no goal."""
    if goals.vocabulary == NO_GOAL:
        return None
    candidates = planner.candidates
    goal = goals.vocabulary if candidates.use.known else min(goals.text, goals.vocabulary)
    return goal / candidates.common.rest


def _word_codecs(planner: Planner, steering: Steering, needed: float | None) -> Codecs:
    usable = [r for r in planner.word_codecs if r.error <= min(WORST_WORD_ERROR, steering.worst_error)]
    # Of the quantizers in two steps, only the first that most words need: common words then get the
    # plain codecs, which are twice as quick to read.
    enough = [r for r in usable if r.codec.steps > 1 and needed is not None and r.error <= needed]
    return tuple(rated for rated in usable if rated not in enough[1:])


def _words_for(planner: Planner, codecs: Codecs, goals: PerKind) -> Allocation:
    shares, rest = _text_shares(planner), planner.candidates.common.rest
    text = Limit(shares, goals.text / rest)
    if goals.vocabulary == NO_GOAL:
        return smallest_within(planner.words, codecs, [text], planner.word_tier_bytes)
    vocabulary = Limit(np.ones(len(shares)), goals.vocabulary / rest)

    # The smallest plan only just meets both goals, so shift weight to the one that it is nearer.
    low, high = _BALANCES
    tried = []
    for _ in range(_BALANCE_STEPS if planner.refined else 1):
        balance = math.sqrt(low * high)
        weights = planner.by_row(with_ties_broken(shares + balance / len(shares)))
        costs = planner.words._replace(weight=weights)
        words = smallest_within(costs, codecs, [text, vocabulary], planner.word_tier_bytes)
        tried.append(words)
        errors = words.errors(0)
        of_text, of_vocabulary = text.used_by(errors), vocabulary.used_by(errors)
        if min(of_text, of_vocabulary) > _BALANCED:
            break
        if of_text > of_vocabulary:
            high = balance
        else:
            low = balance
    return min(tried, key=lambda words: words.size)


def _ngrams_for(planner: Planner, steering: Steering, goal: float) -> Allocation:
    codecs = planner.ngram_codecs
    keeps_every_bucket = (planner.ngrams.drop > 0).sum() == len(planner.candidates.bucket_lengths)
    if keeps_every_bucket:
        # Under a single codec, such a table needs no map, which saves a third of the time to read it.
        quick = tuple(r for r in codecs if r.codec.quick and r.error <= steering.quick_slack * goal)
        codecs = quick or codecs
    codecs = tuple(rated for rated in codecs if rated.error <= steering.worst_error)
    weights, total = _ngram_weights(planner, steering)
    limit = Limit(weights, goal * total / max(weights.sum(), 1e-300))
    dropped = planner.calibration.dropped_error
    return smallest_within(planner.ngrams, codecs, [limit], planner.ngram_tier_bytes, dropped)


def _predicted_errors(planner: Planner, steering: Steering, plan: Plan) -> PerKind:
    words = plan.words.errors(0) * planner.candidates.common.rest
    ngrams = plan.ngrams.errors(planner.calibration.dropped_error)
    weights, total = _ngram_weights(planner, steering)
    return PerKind(
        text=float(_text_shares(planner) @ words),
        vocabulary=float(words.mean()),
        unseen=float(weights @ ngrams) / max(total, 1e-300),
    )


def _text_shares(planner: Planner) -> np.ndarray:
    """Each stored word's share in the error of running text."""
    shares = planner.candidates.use.stored
    if planner.policy.by_direction:
        return shares
    weights = shares * planner.importance.word_energy  # rows are added up, so the long ones count for more
    return weights / max(weights.sum(), 1e-300)


def _ngram_weights(planner: Planner, steering: Steering) -> tuple[np.ndarray, float]:
    """The weight of each bucket's error, and what to divide their sum by for the mean error."""
    # Rows that the options rule out are lost at any price, so they do not count against a goal.
    weights = np.where(planner.ngrams.must_go, 0, planner.ngrams.weight)
    if planner.policy.by_direction:
        return weights, float(planner.mass.sum()) * (1 + steering.stray_share)
    return weights, float(planner.ngrams.weight.sum())
