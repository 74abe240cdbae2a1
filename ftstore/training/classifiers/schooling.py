"""Training without tuning: held-out texts choose the features, end the passes and set the probabilities."""

from typing import NamedTuple

import numpy as np

from ftstore.format.contents import Contents, TextRule
from ftstore.model import Model
from ftstore.system.limits import MAX_ROWS
from ftstore.training.classifiers.calibration import Calibration, calibrate
from ftstore.training.classifiers.examples import Examples
from ftstore.training.classifiers.holding_out import hold_out
from ftstore.training.classifiers.order import Order
from ftstore.training.classifiers.student import (
    Features,
    Student,
    as_contents,
    for_fasttext,
    new_student,
)

# The first is taken unless another is clearly better. The second suits scripts without spaces.
_CHOICES = (Features(2, 2, 5), Features(2, 1, 3), Features(2, 0, 0))
_CLEARLY_BETTER = 0.97  # of the first one's loss
_TRIAL_BYTES, _TRIAL_BYTE_LABELS, _TRIAL_EPOCHS, _TRIAL_HELD_OUT = 500_000, 100_000_000, 2, 1000

_FIRST_RATE = 0.3  # the share of a text's error that one step takes away
_HALVING_EPOCHS = 2  # after so many, the rate is half of that; after twice as many, a third
_FEWEST_EPOCHS, _MOST_EPOCHS, _CATCHING_UP_EPOCHS = 2, 12, 2
_WORTH_AN_EPOCH = 0.995  # of the loss before it
_BUCKETS_A_BYTE, _FEWEST_BUCKETS, _MOST_BUCKETS = 4, 2**16, 2**23


class Plan(NamedTuple):
    """None is left to the held-out texts."""

    loss: str  # "softmax" or "ova"
    weights: np.ndarray
    threads: int
    seed: int
    features: Features | None = None
    epochs: int | None = None
    min_count: int = 1
    most_buckets: int = MAX_ROWS
    for_fasttext: bool = False  # the model must fit its format


class Exam(NamedTuple):
    """Texts to judge a model by."""

    texts: list[bytes]  # their tokens, with spaces between
    truth: np.ndarray  # bool (texts, labels)
    weights: np.ndarray

    @classmethod
    def of(cls, examples: Examples, picks: np.ndarray, weights: np.ndarray) -> "Exam":
        truth = np.zeros((len(picks), len(weights)), bool)
        for row, labels in zip(truth, examples.labels_of(picks), strict=True):
            row[labels] = True
        own = np.where(truth.any(axis=1), (truth * weights).max(axis=1), weights.min())
        return cls(examples.texts(picks), truth, own)

    def first(self, count: int) -> "Exam":
        return Exam(self.texts[:count], self.truth[:count], self.weights[:count])


class School:
    """Trains one classifier: `study`, and then `study_held_out` once those texts have served to judge it."""

    def __init__(self, examples: Examples, plan: Plan) -> None:
        self.examples, self.plan = examples, plan
        rng, text_bytes = np.random.default_rng(plan.seed), examples.text_bytes / examples.size
        self.held_out, judges = hold_out(examples, rng, plan.threads)
        self._all = Order(range(examples.size), self.held_out[:0], text_bytes, plan.threads, rng)
        self._rest = self._all._replace(without=self.held_out)
        self.exam = Exam.of(examples, judges, plan.weights)
        self.student = self._enrol(self._all, plan.features or self._choose_features())
        self.epochs, self._calibration = 0, Calibration(1, 0, np.inf)

    def study(self) -> None:
        """Every epoch but the last."""
        for _ in range(_FEWEST_EPOCHS if self.plan.epochs is None else max(self.plan.epochs - 1, 1)):
            self._next_epoch(self._rest)
        self._calibration = self._judge(self.student, self.exam)
        while self.plan.epochs is None and self.epochs < _MOST_EPOCHS:
            self._next_epoch(self._rest)
            before = self._calibration
            self._calibration = self._judge(self.student, self.exam, before)
            if self._calibration.loss > _WORTH_AN_EPOCH * before.loss:
                return

    def study_held_out(self) -> None:
        """They catch up, and then the last epoch is on all the texts. The calibration hardly changes."""
        for _ in range(min(self.epochs, _CATCHING_UP_EPOCHS)):
            _teach(self.student, self._all.only(self.held_out), self.epochs)
        if self.epochs != self.plan.epochs:
            self._next_epoch(self._all)

    def sample(self, size: int) -> np.ndarray:
        """Up to so many of the texts that are not held out."""
        picks = self._all.rng.choice(self.examples.size, min(size, self.examples.size), replace=False)
        return np.setdiff1d(picks, self.held_out)

    def contents(self, rows: np.ndarray | None = None) -> Contents:
        """The calibrated model. `rows` may be the student's in another type."""
        return self._contents(self.student, self._calibration, rows)

    def _next_epoch(self, order: Order) -> None:
        _teach(self.student, order, self.epochs)
        self.epochs += 1

    def _enrol(self, order: Order, features: Features) -> Student:
        buckets = int(
            np.clip(_BUCKETS_A_BYTE * order.size * order.text_bytes, _FEWEST_BUCKETS, _MOST_BUCKETS)
        )
        buckets = min(buckets | 1, self.plan.most_buckets)
        return new_student(
            self.examples, order, features, self.plan.weights, buckets=buckets, min_count=self.plan.min_count
        )

    def _choose_features(self) -> Features:
        """By a short trial of each choice on a sample."""
        sample_bytes = min(_TRIAL_BYTES, _TRIAL_BYTE_LABELS / len(self.plan.weights))
        order = self._all.only(
            self.sample(max(int(sample_bytes / self._all.text_bytes), _TRIAL_HELD_OUT // 5))
        )
        exam, losses = self.exam.first(_TRIAL_HELD_OUT), []
        for features in _CHOICES:
            student = self._enrol(order, features)
            for epoch in range(_TRIAL_EPOCHS):
                _teach(student, order, epoch)
            losses.append(self._judge(student, exam).loss)
        losses[0] *= _CLEARLY_BETTER
        return _CHOICES[int(np.argmin(losses))]

    def _contents(
        self, student: Student, calibration: Calibration, rows: np.ndarray | None = None
    ) -> Contents:
        output = student.reading * np.float32(calibration.slope)
        if self.plan.loss == "ova":
            output = np.column_stack([output, np.full(len(output), calibration.bias, np.float32)])
        contents = as_contents(student, self.examples, output, self.plan.loss, rows)
        return for_fasttext(contents, student) if self.plan.for_fasttext else contents

    def _judge(self, student: Student, exam: Exam, start: Calibration | None = None) -> Calibration:
        """The texts go through the reader's own kernels, so this sees what `predict` will."""
        model = for_split_texts(self._contents(student, Calibration(1, 0, np.inf)))
        means = model.embed(exam.texts, threads=self.plan.threads)[:, : student.width]
        scores = means if student.codes is None else means @ student.reading.T
        return calibrate(scores, exam.truth, exam.weights, self.plan.loss, start)


def for_split_texts(contents: Contents) -> Model:
    """A model for the texts of an `Exam`."""
    return Model.over(contents._replace(text=TextRule("whitespace")))


def _teach(student: Student, order: Order, epoch: int) -> None:
    def take(texts: np.ndarray, share_done: float) -> None:
        student.teacher.teach(student, texts, _FIRST_RATE / (1 + (epoch + share_done) / _HALVING_EPOCHS))

    order.visit(f"epoch {epoch + 1}", take)
