"""What a default build promises, and the check of a plan against that.

Each kind of model states its `Promise` as a few measures. steering.py searches for a plan that keeps it.

A trial encodes only the rows that its measures read. The finished file keeps those codes, so it is packed
once and has the trial's figures. A classifier's texts may read any row, so its trials encode them all.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ftstore.builder.candidates import Candidates, PerKind
from ftstore.builder.measuring import REPORT_WORDS, HeldOut, upper_mean
from ftstore.builder.neighbour_check import NeighbourCheck
from ftstore.builder.packing import Built, Packer
from ftstore.builder.planner import Plan, Planner
from ftstore.builder.steering import Steering
from ftstore.format.contents import Contents
from ftstore.model import Model
from ftstore.quality import samples

# How many times too large a packed model's error is, for each kind of word. Up to 1 is within the promise.
Measure = Callable[[Contents], PerKind]


class Promise(NamedTuple):
    measures: Sequence[Measure]  # all of them must hold
    steering: Steering
    reported: NeighbourCheck | None = None  # the measure whose figures the report can give as they are
    asked: Sequence[str | bytes] | None = None  # all the words that the measures look up; None: any


class Reference(NamedTuple):
    """What a promise is measured against: the source, or the best model that the options leave of it.

    What the user prunes or projects away is beyond any codec, so the limits apply on top of it.
    """

    candidates: Candidates
    contents: Contents
    is_source: bool

    @classmethod
    def of(cls, planner: Planner, packer: Packer) -> "Reference":
        candidates = planner.candidates
        if candidates.is_whole:
            return cls(candidates, candidates.contents, is_source=True)
        return cls(candidates, packer.pack(planner.most_exact()), is_source=False)

    @property
    def model(self) -> Model:
        return self.candidates.original if self.is_source else Model.over(self.contents)


class WordCosines:
    """Measures the mean 1 - cosine of each kind of word, on `size` draws of each."""

    def __init__(self, reference: Reference, limits: PerKind, size: int) -> None:
        self.limits = limits._asdict()
        self.held_out = HeldOut(reference.candidates, samples.CHECK, size)
        self.best = {} if reference.is_source else self.held_out.cosines(reference.contents)

    @property
    def asked(self) -> list[bytes]:
        return [word for words in self.held_out.words.values() for word in words]

    def ratios(self, contents: Contents) -> PerKind:
        ratios = dict.fromkeys(PerKind._fields, 0.0)
        for kind, cosines in self.held_out.cosines(contents).items():
            errors = self.best.get(kind, 1) - cosines
            ratios[kind] = upper_mean(errors, min(len(errors), REPORT_WORDS)) / self.limits[kind]
        return PerKind(**ratios)


class PromiseCheck:
    """Tries a plan by encoding the rows that the measures read, which the finished file then keeps."""

    def __init__(self, promise: Promise, reference: Reference, packer: Packer) -> None:
        self.promise, self.reference, self.packer = promise, reference, packer
        self.sample = None if promise.asked is None else packer.sample_for(promise.asked)

    def try_plan(self, plan: Plan) -> PerKind:
        """For each kind of word, the worst of the measures' ratios."""
        contents = self.packer.pack(plan, self.sample)
        worst = np.max([measure(contents) for measure in self.promise.measures], axis=0)
        worst[np.isnan(worst)] = np.inf  # a model that cannot be measured has kept no promise
        return PerKind(*worst.tolist())

    def built(self, plan: Plan) -> Built:
        """The chosen plan's whole model."""
        contents = self.packer.pack(plan)
        if self.promise.reported is None or not self.reference.is_source:
            return Built(contents)
        return Built(contents, self.promise.reported.figures(contents))
