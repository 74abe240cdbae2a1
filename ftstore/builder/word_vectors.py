"""The objective for word vectors: keep cosines and neighbours. A row matters by its share of a vector."""

import numpy as np

from ftstore.builder import weighing
from ftstore.builder.candidates import Candidates, PerKind, Policy
from ftstore.builder.neighbour_check import NeighbourCheck
from ftstore.builder.objective import Objective
from ftstore.builder.promise import Promise, Reference, WordCosines
from ftstore.builder.steering import AIM, Steering
from ftstore.model.geometry import lengths, unit_rows

_UNSEEN_SHARE = 0.02  # of real text, as the promise allows; text drawn from the counts has none
# The numbers below are estimates. They decide a build's time and size, and never whether the promise holds.
_FEWEST_MADE_UP, _MOST_MADE_UP = 20_000, 300_000  # unseen words, else as many as the stored ones
_CHECK_WORDS = 30_000  # three times the report's, so that chance is mostly on its side
_LOOSEST_GOAL = 10  # times the limit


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

    def promise(self, reference: Reference) -> Promise:
        candidates, limits = reference.candidates, self.limits
        if candidates.contents.composes and candidates.options.corpus is None:
            limits = limits._replace(text=limits.text - _UNSEEN_SHARE * limits.unseen)
        cosines = WordCosines(reference, limits, _CHECK_WORDS)
        neighbours = NeighbourCheck(reference.model, candidates.work.threads)
        stored_error, unseen_error = neighbours.guess_errors(candidates.common, limits.vocabulary)
        steering = Steering(
            first_goals=PerKind(
                text=AIM * limits.text,
                vocabulary=AIM * min(limits.vocabulary, stored_error),
                unseen=AIM * min(limits.unseen, unseen_error),
            ),
            # The error of running text is predicted well, so its first goal is never too tight.
            loosest_goals=PerKind(0, _LOOSEST_GOAL * limits.vocabulary, _LOOSEST_GOAL * limits.unseen),
        )
        asked = [*cosines.asked, *neighbours.asked]
        return Promise([cosines.ratios, neighbours.ratios], steering, neighbours, asked)
