"""The objective for classifiers: keep the top label. A row matters by its own effect on the output."""

import numpy as np

from ftstore.builder import measuring, weighing
from ftstore.builder.allocation import smallest_within
from ftstore.builder.candidates import Candidates, PerKind, Policy
from ftstore.builder.objective import MOST_ROUNDS, Objective
from ftstore.builder.packing import Built, Packer
from ftstore.builder.planner import Plan, Planner
from ftstore.builder.weighing import Importance
from ftstore.format import assemble
from ftstore.kernels import building
from ftstore.model import Model
from ftstore.quality import fidelity, samples

_CHANGED_LABELS = 0.001 / 2  # half of what is promised, so that it holds on other texts
_CHECK_TEXTS, _REPORT_TEXTS = 40_000, 20_000  # enough to see 20 changed labels at each limit
_FIRST_ERROR, _AIM = 2e-5, 0.4  # the first goal, and the share of the allowed that a retry aims at; estimates
_WORST_ERROR = 0.008  # coarser codecs are not tried by default, even on rare rows; an estimate
_QUICK_SLACK = 20  # times the goal that one quick codec may err by, as the labels are checked; an estimate
_NO_EFFECT = 1e-6  # of the output's largest singular value: less is float32's rounding
_WORD_BYTES = 10  # a word's offset and slots, beside its letters
_WORTH_A_BASIS = 0.75  # of the dimension: a wider span saves too little; an estimate


class Decisions(Objective):
    policy = Policy(
        emphasis=PerKind(text=1, vocabulary=0, unseen=0),
        drop_errors=(1e-40, np.inf),
        unlisted_error=0.0,
        by_direction=False,
        searched=False,
        word_ngrams=True,
        prunes_unasked=False,
        required_words=("</s>",),  # read at the end of every text
    )
    blank_figures = Objective.blank_figures | {
        "agreement": 0.0,
        "probability_change": {"mean": 0.0, "max": 0.0},
    }

    def forms(self, candidates: Candidates) -> list[Candidates]:
        """With few labels, most of a row has no effect. Under a tight size, that part goes."""
        options = candidates.options
        if options.budget is None or options.dim or options.codec:
            return [candidates]
        _, spread, axes = np.linalg.svd(_telling_output(candidates), full_matrices=False)
        axes = axes[spread >= _NO_EFFECT * spread[0]]
        if len(axes) > _WORTH_A_BASIS * candidates.dim:
            return [candidates]
        buckets = (
            int((candidates.bucket_lengths > 0).sum()) if options.max_ngrams is None else options.max_ngrams
        )
        words = options.max_words or candidates.words.size
        spelling = _WORD_BYTES + candidates.words.data.size / candidates.words.size
        roomy = options.budget >= 4 * len(axes) * (words + buckets) + spelling * words
        return [candidates, candidates.on_axes(axes)] if roomy else [candidates.on_axes(axes)]

    def weigh(self, candidates: Candidates, *, sized: bool) -> Importance:
        """Under a size only the decisions count. Otherwise the vectors do too."""
        effect = _effect_on_output(candidates) if sized else None
        base = weighing.read_queries(candidates, effect=effect)
        energy, fallback = np.ones(candidates.words.size), np.ones(candidates.words.size)

        def measure(picks: np.ndarray) -> None:
            words, vectors, means = base.vectors(picks)
            counts = base.counts[words, None].astype(np.float32)
            sums = vectors * (counts + 1)
            energy[words] = weighing.energy_of(candidates, sums, effect)
            fallback[words] = weighing.energy_of(candidates, sums - means[: len(words)] * counts, effect) / 2

        candidates.work.in_blocks("weighing words", base.queries.size, measure)
        return base._replace(word_energy=energy, fallback_error=fallback, direct_use=_direct_use(base))

    def keep_promise(self, planner: Planner, packer: Packer) -> tuple[Plan, Built]:
        """Raise the precision until the top label stays, on the user's lines and on made-up, closer calls."""
        original, options = planner.candidates.original, planner.options
        corpora = dict.fromkeys([None, options.corpus])
        sets = [samples.texts(original, _CHECK_TEXTS, samples.CHECK, corpus) for corpus in corpora]
        reduced = options.prunes or options.reshapes or options.vocab is not None
        best = Model.over(packer.pack(planner.most_exact())) if reduced else original
        check = measuring.NeighbourCheck(best, planner.candidates.work.threads)
        goals = [_FIRST_ERROR, _FIRST_ERROR]
        for _ in range(MOST_ROUNDS):
            plan = _plan_for(planner, *goals)
            model = Model.over(contents := packer.pack(plan))
            # Changed labels go with the size of the error, which is the root of its energy.
            labels = ((1 - min(fidelity.agreement(model, best, t) for t in sets)) / _CHANGED_LABELS) ** 2
            ratios = [max(labels, ratio) for ratio in check.ratios(model)]
            if max(ratios) <= 1:
                return plan, Built(contents)
            goals = [goal * (_AIM / r if r > 1 else 1) for goal, r in zip(goals, ratios, strict=True)]
        return (plan := planner.most_exact()), Built(packer.pack(plan))

    def test_texts(self, candidates: Candidates) -> tuple[list[str], str | None]:
        texts = samples.texts(candidates.original, _REPORT_TEXTS, samples.REPORT, candidates.options.corpus)
        if candidates.options.corpus is None:
            return texts, f"{len(texts):,} made-up texts"
        texts = list(filter(samples.held_out, texts)) or texts
        return texts, f"{len(texts):,} lines of the corpus"


def _plan_for(planner: Planner, word_error: float, ngram_error: float) -> Plan:
    def make() -> Plan:
        codecs, costs = planner.ngram_codecs, (planner.words, planner.ngrams)
        if (planner.ngrams.drop > 0).sum() == len(planner.candidates.bucket_lengths):
            # Under a single codec, a table of every bucket needs no map, which saves a third of the time.
            codecs = (
                tuple(r for r in codecs if r.codec.quick and r.error <= _QUICK_SLACK * ngram_error) or codecs
            )
        usable = [tuple(r for r in each if r.error <= _WORST_ERROR) for each in (planner.word_codecs, codecs)]
        limits = [(planner.words.weight, word_error)], [(planner.ngrams.weight, ngram_error)]
        return planner.plan(*map(smallest_within, costs, usable, limits, planner.tier_bytes()))

    return planner.settled(make)


def _telling_output(candidates: Candidates) -> np.ndarray:
    """The output rows, less what a softmax cannot see: the part that they all have in common."""
    output = candidates.core.label_rows().astype(np.float64)
    if candidates.core.contents.classifier.loss == "softmax" and len(output) > 1:
        output -= output.mean(axis=0)
    return output


def _effect_on_output(candidates: Candidates) -> np.ndarray:
    """A matrix (dim, n) that takes a row to a vector as long as its effect on the labels' scores."""
    output = _telling_output(candidates)
    return np.ascontiguousarray(np.transpose(np.linalg.qr(candidates.projected(output), "r")), np.float32)


def _direct_use(importance: Importance) -> np.ndarray:
    """How often per token each bucket is read as a word n-gram, or by a word that no query covers."""
    candidates, buckets, energy = importance.candidates, importance.buckets, importance.energy
    if (ngrams := candidates.ngrams) is None or not len(buckets):
        return np.zeros(len(buckets))
    longest, corpus = candidates.core.contents.classifier.word_ngrams, candidates.options.corpus
    # Training moved a row each time that it met it, so a long row is a common one.
    prior = energy / max(energy.sum(), 1e-300) + 1 / len(buckets)
    per_token = max(longest - 1, 0) + weighing.STRAY_SHARE * max(importance.counts.mean(), 1)
    if corpus is None or longest < 2:
        return prior / prior.sum() * per_token
    use = np.zeros(ngrams.slots)
    for batch in samples.corpus_batches(corpus):
        lines = samples.classifier_tokens(candidates.original, [t for t in batch if not samples.held_out(t)])
        tokens = assemble.pack(token for line in lines for token in line)
        building.count_word_ngrams(
            tokens, np.cumsum([0, *map(len, lines)], dtype=np.int64), ngrams, longest, use
        )
    seen = use[buckets]
    seen += prior / prior.sum() * max(1, (seen == 1).sum())
    return seen / seen.sum() * per_token
