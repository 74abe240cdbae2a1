"""The objective for word vectors: keep cosines and neighbours. A row matters by its share of a vector."""

import numpy as np

from ftstore.builder import measuring, weighing
from ftstore.builder.allocation import CHEAPEST, Allocation, smallest_within
from ftstore.builder.candidates import Candidates, PerKind, Policy
from ftstore.builder.objective import MOST_ROUNDS, Objective
from ftstore.builder.packing import Built, Packer
from ftstore.builder.planner import WORST_WORD_ERROR, Plan, Planner, tilted
from ftstore.format.contents import Contents
from ftstore.model import Model
from ftstore.model.geometry import lengths, unit_rows
from ftstore.quality import samples

_UNSEEN_SHARE = 0.02  # of real text, as the promise allows; text drawn from the counts has none
# The numbers below are estimates. They decide a build's time and size, and never whether the promise holds.
_FEWEST_MADE_UP, _MOST_MADE_UP = 20_000, 300_000  # unseen words, else as many as the stored ones
_CHECK_WORDS = 30_000  # three times the report's, so that chance is mostly on its side
_AIM, _TIGHTENING = 0.93, 0.9  # of an allowed error, and of that again in each round after the second
_WASTEFUL = 0.88  # a plan under this share of a limit is loosened
_LOOSEST_STEP, _LOOSEST_GOAL = 10.0, 10  # times the last goal, and times the limit
_WORTH_A_ROUND = 0.01  # of the file's size
_HOPELESS = 2  # times the error of a plan that only just holds: not worth packing
_BALANCES = (0.005, 10.0)  # the range of the vocabulary's weight against that of running text
_BALANCE_STEPS, _BALANCED = 10, 0.95  # bisect it until both errors are at this share of their goals


class WordVectors(Objective):
    policy = Policy(
        # Running text weighs most because a few words make most of it and are cheap to get right.
        emphasis=PerKind(text=6, vocabulary=1, unseen=1),
        drop_errors=(1e-9, 1),
        unlisted_error=0.042,  # an estimate; with none, English kept under 6,000 words in 14 MB
        by_direction=True,
        searched=True,
        word_ngrams=False,
        prunes_unasked=True,
    )
    limits = PerKind(text=0.001, vocabulary=0.01, unseen=0.01)  # the promised mean 1 - cosine

    def weigh(self, candidates: Candidates, *, sized: bool) -> weighing.Importance:
        made_up = min(_MOST_MADE_UP, max(_FEWEST_MADE_UP, len(candidates.original)))
        base = weighing.read_queries(candidates, made_up)
        fallback, scale = base.fallback_error.copy(), base.scale.copy()

        def measure(picks: np.ndarray) -> None:
            words, vectors, means = base.vectors(picks)
            cosines = np.einsum("ij,ij->i", unit_rows(vectors), unit_rows(means[: len(words)]), dtype=float)
            fallback[words] = np.clip(1 - cosines, 0, 1)
            if candidates.options.buckets is not None:
                means = candidates.composed(candidates.core, base.queries, picks)
            sizes = lengths(means)
            with np.errstate(divide="ignore"):
                scale[picks] = np.where(sizes > 0, 1 / np.square(sizes * base.counts[picks]), 0)

        if base.composes:
            candidates.work.in_blocks("weighing words", base.queries.size, measure)
        return base._replace(fallback_error=fallback, scale=scale)

    def keep_promise(self, planner: Planner, packer: Packer) -> tuple[Plan, Built]:
        check = _PromiseCheck(planner, packer, self.limits)
        plan, contents = _or_one_codec(planner, packer, check, _smallest_mix(planner, packer, check))
        return plan, Built(contents, check.neighbours.figures(contents) if check.against_source else None)


class _PromiseCheck:
    def __init__(self, planner: Planner, packer: Packer, limits: PerKind) -> None:
        candidates, options = planner.candidates, planner.options
        self.held_out = measuring.HeldOut(candidates, samples.CHECK, _CHECK_WORDS)
        # What the user prunes or projects away is beyond any codec, so the limits apply on top of it.
        reduced = options.prunes or options.reshapes
        exact = packer.pack(planner.most_exact()) if reduced or options.vocab is not None else None
        self.against_source = exact is None
        self.best = self.held_out.cosines(exact) if exact is not None and reduced else {}
        reference = candidates.original if exact is None else Model.over(exact)
        self.neighbours = measuring.NeighbourCheck(reference, candidates.work.threads)
        self.limits = limits
        if candidates.contents.composes and options.corpus is None:
            self.limits = limits._replace(text=limits.text - _UNSEEN_SHARE * limits.unseen)

    def ratios(self, contents: Contents) -> np.ndarray:
        """How many times too large the error of each kind is."""
        errors = dict.fromkeys(PerKind._fields, 0.0)
        for kind, cosines in self.held_out.cosines(contents).items():
            drawn = min(len(cosines), measuring.REPORT_WORDS)
            errors[kind] = measuring.upper_mean(self.best.get(kind, 1) - cosines, drawn)
        of_cosines = np.divide(list(errors.values()), self.limits)
        return np.fmax(of_cosines, [-np.inf, *self.neighbours.ratios(Model.over(contents))])


def _smallest_mix(planner: Planner, packer: Packer, check: _PromiseCheck) -> tuple[Plan, Contents] | None:
    """Tighten the goals that miss and loosen the wasteful ones. None if no round keeps the promise."""
    guessed = check.neighbours.guess(planner.candidates.common, check.limits.vocabulary)
    goals, best = _AIM * np.minimum(check.limits, [1, *guessed]), None
    too_loose = np.full(3, np.inf)  # the tightest goals that have missed
    for attempt in range(MOST_ROUNDS):
        plan = _plan_for(planner, PerKind(*goals.tolist()))
        if best is not None and packer.size_of(plan) > (1 - _WORTH_A_ROUND) * packer.size_of(best[0]):
            break
        contents = packer.pack(plan)
        ratios, predicted = check.ratios(contents), _predicted_errors(planner, plan)
        missed = ratios > 1
        # A goal that the plan is far under is not what sets its size, so loosening it saves nothing.
        may_loosen = (predicted > _WASTEFUL * goals) & (goals < _LOOSEST_GOAL * np.array(check.limits))
        wasteful = (ratios > 0) & (ratios < _WASTEFUL) & may_loosen & [False, True, True]
        best = (plan, contents) if (holds := ratios.max() <= 1) else best
        if holds and not wasteful.any():
            break
        aim = _AIM * _TIGHTENING ** (max(0, attempt - 1) if best is None else 0)
        factors = np.minimum(np.divide(aim, ratios, out=np.ones(3), where=missed | wasteful), _LOOSEST_STEP)
        if (planner.candidates.use.others.size or not plan.words.kept.all()) and min(factors[:2]) < 1:
            # Then part of the text and of the vocabulary is composed from n-grams too.
            factors[2] = min(factors[2], min(factors[:2]) ** 2)
        goals = np.where((factors < 1) & (predicted > 0), np.minimum(goals, predicted), goals)
        too_loose = np.where(missed, np.minimum(too_loose, goals), too_loose)
        goals = np.minimum(goals * factors, np.sqrt(goals * too_loose))
    return best


def _or_one_codec(
    planner: Planner, packer: Packer, check: _PromiseCheck, best: tuple[Plan, Contents] | None
) -> tuple[Plan, Contents]:
    """Tiers cost fixed bytes, so one codec may be smaller. The last of them, float32, always holds."""
    singles = []
    for rated in planner.word_codecs:
        twins = [other for other in planner.ngram_codecs if other.codec.family == rated.codec.family]
        twins.sort(key=lambda other: abs(other.codec.row_bytes - rated.codec.row_bytes))
        singles.append(planner.at(CHEAPEST, (rated,), tuple(twins[:1])))
    if best is not None:
        size, errors = packer.size_of(best[0]), _predicted_errors(planner, best[0])
        errors = _HOPELESS * errors / np.maximum(check.ratios(best[1]), 1 / _LOOSEST_STEP) + 1e-12
        singles = [
            p for p in singles if (_predicted_errors(planner, p) <= errors).all() and packer.size_of(p) < size
        ]
    for plan in sorted(singles, key=packer.size_of):
        if check.ratios(contents := packer.pack(plan)).max() <= 1:
            return plan, contents
    return best or ((plan := planner.most_exact()), packer.pack(plan))


def _plan_for(planner: Planner, goals: PerKind) -> Plan:
    """The smallest plan whose predicted errors meet the goals."""
    bulk = goals.vocabulary if planner.candidates.use.known else min(goals.text, goals.vocabulary)
    needed = bulk / planner.candidates.common.rest  # the relative error that most words must reach

    def make() -> Plan:
        words, weights = _words_for(planner, goals, needed), _ngram_weights(planner)
        limits = [(weights, goals.unseen * planner.mass.sum() / max(weights.sum(), 1e-300))]
        tier_bytes, dropped = planner.tier_bytes()[1], planner.calibration.dropped_error
        return planner.plan(
            words, smallest_within(planner.ngrams, planner.ngram_codecs, limits, tier_bytes, dropped)
        )

    return planner.settled(make, needed)


def _words_for(planner: Planner, goals: PerKind, needed: float) -> Allocation:
    shares, rest = planner.candidates.use.stored, planner.candidates.common.rest
    limits = [(shares, goals.text / rest), (np.ones(len(shares)), goals.vocabulary / rest)]
    # Of the quantizers in two steps, only the one that most words need: common words then get the
    # plain codecs, which are twice as quick to read.
    unneeded = [rated for rated in planner.word_codecs if rated.codec.steps > 1 and rated.error <= needed][1:]
    codecs = tuple(r for r in planner.word_codecs if r.error <= WORST_WORD_ERROR and r not in unneeded)
    # The smallest plan only just meets both goals, so shift weight to the one that it is nearer.
    (low, high), tries = _BALANCES, []
    for _ in range(_BALANCE_STEPS if planner.refined else 1):
        balance = (low * high) ** 0.5
        costs = planner.words._replace(weight=planner.by_row(tilted(shares + balance / len(shares))))
        tries.append(words := smallest_within(costs, codecs, limits, planner.tier_bytes()[0]))
        text, vocabulary = (w @ words.errors(0) / (limit * w.sum()) for w, limit in limits)
        low, high = (low, balance) if text > vocabulary else (balance, high)
        if min(text, vocabulary) > _BALANCED:
            break
    return min(tries, key=lambda words: words.size)


def _ngram_weights(planner: Planner) -> np.ndarray:
    """Rows that the options rule out are lost at any price, so they do not count against a goal."""
    return np.where(planner.ngrams.drop < 0, 0, planner.ngrams.weight)


def _predicted_errors(planner: Planner, plan: Plan) -> np.ndarray:
    """The error of each kind. It may be well under the goal that the plan was made for."""
    words = plan.words.errors(0) * planner.candidates.common.rest
    ngrams = _ngram_weights(planner) @ plan.ngrams.errors(planner.calibration.dropped_error)
    return np.array(
        [planner.candidates.use.stored @ words, words.mean(), ngrams / max(planner.mass.sum(), 1e-300)]
    )
