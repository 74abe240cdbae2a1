"""A default build: plan by predicted errors, measure the result, and correct until the promise holds."""

from collections.abc import Callable

import numpy as np

from ftstore.builder.codecs import directions
from ftstore.builder.common import Common
from ftstore.builder.material import Material
from ftstore.builder.packing import Packer
from ftstore.builder.planner import Goals, Plan, Planner
from ftstore.builder.report import REPORT_QUERIES, REPORT_WORDS, Gauge, query_count
from ftstore.format.contents import Contents
from ftstore.model import Model, inner
from ftstore.quality import fidelity, neighbours, samples

LIMITS = Goals(text=0.001, vocabulary=0.01, unseen=0.01)  # mean 1 - cosine
MISSED_STORED, MISSED_UNSEEN = 0.05, 0.10  # of the ten nearest neighbours
CHANGED_LABELS = 0.001
_UNSEEN_SHARE = 0.02
_ROUNDS = 10
_SAVING_ROUNDS = 3  # a plan that holds with much to spare is loosened, in these first rounds
_PRUNING_HARM = 0.35  # dropped n-grams shift a vector as a whole, which costs more neighbours than noise does
_WORTH_A_ROUND = 0.03  # of the file's size
_MARGIN = 2.5  # standard errors
_AIM, _WASTEFUL = 0.93, 0.8  # of an allowed error
_CHECK_WORDS, _CHECK_TEXTS = 30_000, 40_000
_EVEN, _COMMON, _UNSEEN = range(3)
_QUERIES = (1600, 300, 1000)
_WORDS_SHARE = 0.75  # the most of an unseen word's allowed misses that the stored words' errors may cause


class NeighbourCheck:
    """Turns missed neighbours into ratios of error: how many times too large it is, for words and n-grams.

    Misses go with the size of an error, which is the root of its energy.
    """

    def __init__(self, reference: Model, material: Material) -> None:
        rng, size = np.random.default_rng(samples.CHECK), len(reference)
        counts = [query_count(count, reference.dim) for count in _QUERIES]
        word = inner(reference).contents.vocabulary.words.at
        evenly = rng.choice(size, min(size, counts[_EVEN]), replace=False)
        # Common words have the vaguest neighbours, and are the ones that people ask about.
        shares = np.sqrt(samples.stored_use(inner(reference).contents.vocabulary).stored)
        common = rng.choice(size, min(size, counts[_COMMON]), p=shares / shares.sum())
        unseen = samples.unseen_words(reference, counts[_UNSEEN], rng) if reference.composes else []
        groups = [list(map(word, evenly)), list(map(word, common)), unseen]
        self.lists = lists = neighbours.Shortlists(reference, groups, material.threads)
        self.groups = [np.flatnonzero(lists.group == group) for group in range(3)]
        self.allowed = [
            self._allowance(limit, at)
            for limit, at in zip((MISSED_STORED, MISSED_STORED, MISSED_UNSEEN), self.groups, strict=True)
        ]

    def _allowance(self, limit: float, at: np.ndarray) -> float:
        """Users compare two float32 searches, whose rounding may already swap nearly equal cosines."""
        rounding = self.lists.missed_by_rounding(at).mean() if len(at) else 0
        return float(np.sqrt(max(limit**2 - 2 * rounding**2, (limit / 3) ** 2)))

    def _ratio(self, group: int, queries: np.ndarray, rows: np.ndarray, step: int = 1) -> float:
        at = self.groups[group][::step]
        if not len(at):
            return 0.0
        # Common words are a guard, and no figure is promised for them alone, so they get no margin.
        missed = self.lists.missed(queries, rows, at)
        upper = missed.mean() if group == _COMMON else _upper_mean(missed, REPORT_QUERIES)
        return float(upper / self.allowed[group]) ** 2

    def ratios(self, model: Model) -> tuple[float, float]:
        queries, rows = self.lists.vectors_of(model)
        words = max(self._ratio(_EVEN, queries, rows), self._ratio(_COMMON, queries, rows))
        both, from_words = self._ratio(_UNSEEN, queries, rows), self._ratio(_UNSEEN, self.lists.queries, rows)
        if both > 1 and from_words > _WORDS_SHARE:
            return max(words, from_words / _WORDS_SHARE), max(both - from_words, 0) / (1 - _WORDS_SHARE)
        return words, max(both - from_words, 0) / max(1 - from_words, 1e-9)

    def figures(self, model: Model) -> dict[str, float]:
        queries, rows = self.lists.vectors_of(model)
        groups = {"stored": self.groups[_EVEN], "unseen": self.groups[_UNSEEN]}
        return {
            name: float(1 - self.lists.missed(queries, rows, at).mean())
            for name, at in groups.items()
            if len(at)
        }

    def guess(self, common: Common) -> tuple[float, float]:
        """The errors of stored and of unseen words that would just do, were they plain noise."""
        lists, rng, step = self.lists, np.random.default_rng(samples.FIT), 2
        used = np.unique(lists.picks[np.concatenate([at[::step] for at in self.groups])])
        noise = directions(rng.standard_normal((1009, lists.rows.shape[1]), np.float32))

        def shaken(vectors: np.ndarray, at: np.ndarray, error: float, shift: int) -> np.ndarray:
            sizes = np.sqrt(2 * error / common.rest * common.telling_energy(vectors[at])).astype(np.float32)
            out = np.zeros(vectors.shape, np.float32)
            out[at] = neighbours.units(vectors[at] + noise[(at + shift) % len(noise)] * sizes[:, None])
            return out

        every = np.arange(len(lists.queries))
        words = LIMITS.vocabulary * common.rest / 4
        for _ in range(3):
            rows = shaken(lists.rows, used, words, 0)
            ratio = self._ratio(_EVEN, shaken(lists.queries, every, words, 500), rows, step)
            words = min(words / max(ratio, 0.1), common.rest)
        unseen = 4 * words
        for _ in range(2 if len(self.groups[_UNSEEN]) else 0):
            ratio = self._ratio(_UNSEEN, shaken(lists.queries, every, unseen, 500), rows, step)
            unseen = min(unseen / max(ratio, 0.1), common.rest)
        return words, unseen * _PRUNING_HARM


def reach_limits(planner: Planner, packer: Packer) -> tuple[Plan, Contents, dict[str, float] | None]:
    """Also returns the neighbours kept, if they were measured against the source itself."""
    material, options = packer.material, packer.material.options
    gauge = Gauge(material, samples.CHECK, _CHECK_WORDS)
    # What the user prunes or projects away is beyond any codec, so the limits apply on top of it.
    reduced = options.prunes or options.reshapes
    exact = packer.pack(planner.most_exact()) if reduced or options.vocab is not None else None
    best = gauge.cosines(exact) if exact is not None and reduced else {}
    check = NeighbourCheck(material.original if exact is None else Model.over(exact), material)
    limits = LIMITS
    if material.contents.composes and options.corpus is None:
        # Text drawn from the counts has no unseen words, but real text does: leave room for them.
        limits = LIMITS._replace(text=LIMITS.text - _UNSEEN_SHARE * LIMITS.unseen)

    def ratios_of(contents: Contents) -> Goals:
        """How many times too large each error is."""
        cosines = {
            name: _upper_mean(best.get(name, 1) - values, min(len(values), REPORT_WORDS))
            / getattr(limits, name)
            for name, values in gauge.cosines(contents).items()
        }
        words, unseen = check.ratios(Model.over(contents))
        return Goals(
            cosines.get("text", 0),
            max(cosines.get("vocabulary", 0), words),
            max(cosines.get("unseen", 0), unseen),
        )

    words, unseen = check.guess(material.common)
    goals = Goals(*(_AIM * min(pair) for pair in zip(limits, (1, words, unseen), strict=True)))
    kept: list[tuple[Plan, Contents]] = []
    for attempt in range(_ROUNDS):
        plan = planner.for_goals(goals)
        if kept and packer.size_of(plan) > (1 - _WORTH_A_ROUND) * packer.size_of(kept[-1][0]):
            break
        contents = packer.pack(plan)
        ratios, predicted = ratios_of(contents), planner.errors_of(plan)
        holds = max(ratios) <= 1
        # A goal that the plan is far under is not what sets its size, so loosening it saves nothing.
        loose = [
            attempt < _SAVING_ROUNDS
            and 0 < ratio < _WASTEFUL
            and error > _WASTEFUL * goal
            and goal < 10 * limit
            for ratio, error, goal, limit in zip(ratios, predicted, goals, limits, strict=True)
        ]
        loose[0] = False
        kept += [(plan, contents)] * holds
        if (holds and not any(loose)) or (kept and attempt >= _SAVING_ROUNDS):
            break
        aim = _AIM * 0.9 ** max(0, attempt - 1)
        factors = [
            min(3.0, aim / ratio) if ratio > 1 or loosen else 1.0
            for ratio, loosen in zip(ratios, loose, strict=True)
        ]
        if (material.use.others.size or not plan.words.kept.all()) and min(factors[:2]) < 1:
            # Then part of the text and of the vocabulary is composed from n-grams too.
            factors[2] = min(factors[2], min(factors[:2]) ** 2)
        goals = Goals(
            *(
                goal * factor if factor >= 1 else min(goal, error or goal) * factor
                for goal, error, factor in zip(goals, predicted, factors, strict=True)
            )
        )
    smallest = min(kept, key=lambda pair: packer.size_of(pair[0])) if kept else None
    plan, contents = _or_one_codec(planner, packer, smallest, ratios_of)
    return plan, contents, check.figures(Model.over(contents)) if exact is None else None


def _or_one_codec(
    planner: Planner,
    packer: Packer,
    best: tuple[Plan, Contents] | None,
    ratios_of: Callable[[Contents], Goals],
) -> tuple[Plan, Contents]:
    """Tiers cost fixed bytes, so one codec may be smaller. The last of them, float32, always holds."""
    ceiling = None if best is None else (packer.size_of(best[0]), planner.errors_of(best[0]))
    for single in sorted(planner.single_codecs(), key=packer.size_of):
        if ceiling is not None:
            # With twice the error of a plan that only just holds, it is not worth packing.
            hopeless = any(
                a > 2 * b + 1e-12 for a, b in zip(planner.errors_of(single), ceiling[1], strict=True)
            )
            if hopeless or packer.size_of(single) >= ceiling[0]:
                continue
        packed = packer.pack(single)
        if max(ratios_of(packed)) <= 1:
            return single, packed
    return best or ((plan := planner.most_exact()), packer.pack(plan))


def _upper_mean(errors: np.ndarray, drawn: int) -> float:
    """The mean plus a margin, so that the limit also holds on other samples of `drawn`, as the report's."""
    return float(errors.mean() + _MARGIN * errors.std() / np.sqrt(drawn))


def keep_decisions(planner: Planner, packer: Packer) -> tuple[Plan, Contents]:
    """Raise the precision until the top label stays, on the user's lines and on made-up, closer calls."""
    material, options = packer.material, packer.material.options
    corpora = [None] if options.corpus is None else [None, options.corpus]
    sets = [samples.texts(material.original, _CHECK_TEXTS, samples.CHECK, corpus) for corpus in corpora]
    reduced = options.prunes or options.reshapes or options.vocab is not None
    best = Model.over(packer.pack(planner.most_exact())) if reduced else material.original
    check = NeighbourCheck(best, material)
    allowed, words, ngrams = CHANGED_LABELS / 2, 2e-5, 2e-5
    for _ in range(_ROUNDS):
        plan = planner.for_goals(Goals(words, words, ngrams))
        contents = packer.pack(plan)
        model = Model.over(contents)
        # Changed labels go with the size of the error, which is the root of its energy.
        labels = ((1 - min(fidelity.agreement(model, best, texts) for texts in sets)) / allowed) ** 2
        of_words, of_ngrams = (max(labels, ratio) for ratio in check.ratios(model))
        if max(of_words, of_ngrams) <= 1:
            return plan, contents
        words *= 0.4 / of_words if of_words > 1 else 1
        ngrams *= 0.4 / of_ngrams if of_ngrams > 1 else 1
    return (plan := planner.most_exact()), packer.pack(plan)
