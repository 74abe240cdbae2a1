"""A default build: plan by predicted errors, measure the result, and correct until the promise holds."""

import numpy as np

from ftstore import fidelity, samples
from ftstore.builder.packing import Packer
from ftstore.builder.planner import Goals, Plan, Planner
from ftstore.builder.report import REPORT_WORDS, Gauge
from ftstore.contents import Contents
from ftstore.model import Model

LIMITS = Goals(text=0.001, vocabulary=0.01, unseen=0.01)  # mean 1 - cosine
CHANGED_LABELS = 0.001
_UNSEEN_SHARE = 0.02
_ROUNDS = 6
_CHECK_WORDS, _CHECK_TEXTS = 30_000, 40_000


def reach_limits(planner: Planner, packer: Packer) -> tuple[Plan, Contents]:
    material = packer.material
    gauge = Gauge(material, samples.CHECK, _CHECK_WORDS)
    # What the user prunes or projects away is beyond any codec, so the limits apply on top of it.
    reduced = material.options.prunes or material.options.reshapes
    best = gauge.cosines(packer.pack(planner.most_exact())) if reduced else {}
    limits = LIMITS
    if material.contents.composes and material.options.corpus is None:
        # Text drawn from the counts has no unseen words, but real text does: leave room for them.
        limits = LIMITS._replace(text=LIMITS.text - _UNSEEN_SHARE * LIMITS.unseen)
    goals = Goals(*(0.93 * limit for limit in limits))
    for attempt in range(_ROUNDS):
        plan = planner.for_goals(goals)
        contents = packer.pack(plan)
        ratios = {
            name: _upper_mean(best.get(name, 1) - cosines) / getattr(limits, name)
            for name, cosines in gauge.cosines(contents).items()
        }
        # Errors of words are predicted closely; those of pruned and refitted n-grams are not.
        wasteful = attempt < 2 and ratios.get("unseen", 1) < 0.85 and not reduced
        if max(ratios.values(), default=0) <= 1 and not wasteful:
            return plan, contents
        factors = {name: 0.96 ** (attempt + 1) / ratio for name, ratio in ratios.items() if ratio > 1}
        if wasteful:
            factors["unseen"] = min(3.0, 0.95 / max(ratios["unseen"], 1e-9))
        if material.use.others.size or not plan.words.kept.all():
            # Then part of the text and of the vocabulary is composed from n-grams too.
            factors["unseen"] = min(factors.values()) ** 2 if min(factors.values()) < 1 else factors["unseen"]
        goals = goals._replace(**{name: getattr(goals, name) * factor for name, factor in factors.items()})
    return (plan := planner.most_exact()), packer.pack(plan)


def _upper_mean(errors: np.ndarray) -> float:
    """The mean plus a margin, so that the limit also holds on other samples, such as the report's."""
    return float(errors.mean() + 3 * errors.std() / np.sqrt(min(len(errors), REPORT_WORDS)))


def keep_decisions(planner: Planner, packer: Packer) -> tuple[Plan, Contents]:
    """Raise the precision until the top label stays, on the user's lines and on made-up, closer calls."""
    material, options = packer.material, packer.material.options
    corpora = [None] if options.corpus is None else [None, options.corpus]
    sets = [samples.texts(material.original, _CHECK_TEXTS, samples.CHECK, corpus) for corpus in corpora]
    reduced = options.prunes or options.reshapes or options.vocab is not None
    best = Model.over(packer.pack(planner.most_exact())) if reduced else material.original
    allowed, error = CHANGED_LABELS / 2, 2e-5
    for _ in range(_ROUNDS):
        plan = planner.for_goals(Goals(error, error, error))
        contents = packer.pack(plan)
        changed = 1 - min(fidelity.agreement(Model.over(contents), best, texts) for texts in sets)
        if changed <= allowed:
            return plan, contents
        # Changed labels go with the size of the error, which is the root of its energy.
        error *= 0.4 * (allowed / changed) ** 2
    return (plan := planner.most_exact()), packer.pack(plan)
