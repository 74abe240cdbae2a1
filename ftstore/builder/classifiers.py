"""The objective for classifiers: keep the top label. A row matters by its own effect on the output.

A default build keeps every bucket, under one codec where int8 is exact enough. Tiers would make the file a
third smaller, but their map makes `predict` half again as slow.

The labels are checked on made-up texts, which mix stored words with typos and compounds, and on the lines of
`corpus`. A fifth of those lines are never fitted to, so that the report can be measured on them.
"""

import numpy as np

from ftstore.builder import weighing
from ftstore.builder.candidates import Candidates, PerKind, Policy
from ftstore.builder.neighbour_check import NeighbourCheck
from ftstore.builder.objective import Objective
from ftstore.builder.promise import Promise, Reference
from ftstore.builder.steering import NO_GOAL, Steering
from ftstore.builder.weighing import Importance
from ftstore.format import assemble
from ftstore.format.contents import Contents
from ftstore.kernels import building
from ftstore.model import Model
from ftstore.quality import fidelity, samples

_CHANGED_LABELS = 0.001 / 2  # half of what is promised, so that it holds on other texts
_CHECK_TEXTS, _REPORT_TEXTS = 40_000, 20_000  # enough to see 20 changed labels at each limit
_FIRST_GOAL = 2e-5  # an estimate
_AIM = 0.7  # the ratio that a retry aims at: low, since counts of changed labels are noisy; an estimate
_WORST_ERROR = 0.008  # coarser codecs are not tried by default, even on rare rows; an estimate
_QUICK_SLACK = 20  # times the goal that one quick codec may err by, as the labels are checked; an estimate
_NO_EFFECT = 1e-6  # of the output's largest singular value: less is float32's rounding
_WORD_BYTES = 10  # a word's offset and slots, beside its letters
_WORTH_A_BASIS = 0.75  # of the dimension: a wider span saves too little; an estimate


class TopLabels(Objective):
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
        _, spread, axes = np.linalg.svd(_effective_output(candidates), full_matrices=False)
        axes = axes[spread >= _NO_EFFECT * spread[0]]
        if len(axes) > _WORTH_A_BASIS * candidates.dim:
            return [candidates]
        reduced = candidates.on_axes(axes)
        if options.budget < _float32_size(candidates, len(axes)):
            return [reduced]
        return [candidates, reduced]

    def weigh(self, candidates: Candidates, *, sized: bool) -> Importance:
        """Under a size only the labels count. Otherwise the vectors do too."""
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

    def promise(self, reference: Reference) -> Promise:
        """The top label stays on made-up texts, which are close calls, and on the user's own lines."""
        candidates, best = reference.candidates, reference.model
        text_sets = [samples.texts(candidates.original, _CHECK_TEXTS, samples.CHECK)]
        if (corpus := candidates.options.corpus) is not None:
            text_sets.append(samples.texts(candidates.original, _CHECK_TEXTS, samples.CHECK, corpus))

        def label_ratios(contents: Contents) -> PerKind:
            model = Model.over(contents)
            changed = 1 - min(fidelity.agreement(model, best, texts) for texts in text_sets)
            # Changed labels go with the size of the error, which is the root of its energy.
            ratio = (changed / _CHANGED_LABELS) ** 2
            return PerKind(text=ratio, vocabulary=0, unseen=ratio)  # the words or the buckets may be to blame

        neighbours = NeighbourCheck(best, candidates.work.threads)

        steering = Steering(
            # Rare words get a goal of their own only once their neighbours have been missed.
            first_goals=PerKind(text=_FIRST_GOAL, vocabulary=NO_GOAL, unseen=_FIRST_GOAL),
            aim=_AIM,
            one_codec=False,
            worst_error=_WORST_ERROR,
            quick_slack=_QUICK_SLACK,
        )
        return Promise([label_ratios, neighbours.ratios], steering)

    def test_texts(self, candidates: Candidates) -> tuple[list[str], str | None]:
        texts = samples.texts(candidates.original, _REPORT_TEXTS, samples.REPORT, candidates.options.corpus)
        if candidates.options.corpus is None:
            return texts, f"{len(texts):,} made-up texts"
        texts = list(filter(samples.held_out, texts)) or texts
        return texts, f"{len(texts):,} lines of the corpus"


def _float32_size(candidates: Candidates, dim: int) -> float:
    """About the bytes of all the rows that the options keep, at this dimension, and of their words."""
    options = candidates.options
    buckets = int((candidates.bucket_lengths > 0).sum()) if options.max_ngrams is None else options.max_ngrams
    words = options.max_words or candidates.words.size
    spelling = _WORD_BYTES + candidates.words.data.size / candidates.words.size
    return 4 * dim * (words + buckets) + spelling * words


def _effective_output(candidates: Candidates) -> np.ndarray:
    """The output rows, less what a softmax cannot see: the part that they all have in common."""
    output = candidates.core.label_rows().astype(np.float64)
    if candidates.core.contents.classifier.loss == "softmax" and len(output) > 1:
        output -= output.mean(axis=0)
    return output


def _effect_on_output(candidates: Candidates) -> np.ndarray:
    """A matrix (dim, n) that takes a row to a vector as long as its effect on the labels' scores."""
    output = _effective_output(candidates)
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
