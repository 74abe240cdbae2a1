"""A classifier's results on a labelled file, label by label, counted as fastText counts them."""

import math
import os
from array import array
from collections import Counter
from collections.abc import Callable
from typing import TypedDict

import numpy as np

from ftstore.errors import OptionError, SourceError
from ftstore.io.disk import StrPath
from ftstore.model import Model, Prediction
from ftstore.model.hints import Float64Array
from ftstore.quality import samples
from ftstore.tables.labelled import LABEL_PREFIX, split_lines

_MISSED = -1.0  # the score of a true label that was not predicted


class LabelScores(TypedDict):
    precision: float
    recall: float
    f1score: float


class Meter:
    """What `get_meter` returns. The curves need `scored`, which keeps five bytes for each prediction."""

    def __init__(
        self, model: Model, predict: Callable[[list[str]], list[Prediction]], path: StrPath, scored: bool
    ) -> None:
        labels = set(model.labels)
        if not labels:
            raise OptionError(f"{model.name}: this model has word vectors only; it is not a classifier")
        self._lines = 0
        self._true: Counter[str] = Counter()
        self._predicted: Counter[str] = Counter()
        self._correct: Counter[str] = Counter()
        self._scores = {label: (array("f"), array("b")) for label in model.labels}
        for batch in samples.corpus_batches(path):
            # As in fastText, a line with no known label is left out.
            texts, named = split_lines(batch, LABEL_PREFIX, labels)
            lines = [(labels.intersection(own or ()), text) for own, text in zip(named, texts, strict=True)]
            lines = [line for line in lines if line[0]]
            self._lines += len(lines)
            for (truth, _), pairs in zip(lines, predict([text for _, text in lines]), strict=True):
                self._count(truth, dict(pairs), scored)
        if not self._lines:
            raise SourceError(
                f"{os.fspath(path)}: no line carries a label of {model.name}, such as {model.labels[0]!r}"
            )

    def _count(self, truth: set[str], found: dict[str, float], scored: bool) -> None:
        for label in truth:
            self._true[label] += 1
            self._correct[label] += label in found
        for label in found:
            self._predicted[label] += 1
        for label in truth.union(found) if scored else ():
            scores, rights = self._scores[label]
            scores.append(found.get(label, _MISSED))
            rights.append(label in truth)

    def overall(self) -> tuple[int, float, float]:
        correct = self._correct.total()
        return self._lines, _share(correct, self._predicted.total()), _share(correct, self._true.total())

    def by_label(self) -> dict[str, LabelScores]:
        return {
            label: {
                "precision": _share(self._correct[label], self._predicted[label]),
                "recall": _share(self._correct[label], self._true[label]),
                "f1score": _share(2 * self._correct[label], self._predicted[label] + self._true[label]),
            }
            for label in self._scores
        }

    def score_vs_true(self, label: str | None) -> tuple[Float64Array, Float64Array]:
        """The label's scores in rising order, and 1 or 0 for whether each was right. None takes all."""
        chosen = [pair for name, pair in self._scores.items() if not label or name == label]
        scores, rights = (np.concatenate([[], *(pair[side] for pair in chosen)]) for side in (0, 1))
        order = np.lexsort((rights, scores))
        return scores[order], rights[order]

    def precision_recall_curve(self, label: str | None = None) -> tuple[Float64Array, Float64Array]:
        """A point for each distinct score from the highest down, until all is recalled; then (1, 0)."""
        scores, rights = (values[::-1] for values in self.score_vs_true(label))
        ends = np.flatnonzero((np.diff(scores, append=-2) < 0) & (scores >= 0))
        if not len(ends):
            return np.zeros(0), np.zeros(0)
        true, correct = rights.sum(), rights.cumsum()[ends]
        kept = slice(correct.searchsorted(true) + 1)
        return np.append((correct / (ends + 1))[kept], 1), np.append((correct / (true or math.nan))[kept], 0)

    def precision_at_recall(self, recall: float, label: str | None = None) -> float:
        precisions, recalls = self.precision_recall_curve(label)
        return float(precisions[recalls >= recall].max(initial=0))

    def recall_at_precision(self, precision: float, label: str | None = None) -> float:
        precisions, recalls = self.precision_recall_curve(label)
        return float(np.fmax.reduce(recalls[precisions >= precision], initial=0))


def _share(part: int, whole: int) -> float:
    return part / whole if whole else math.nan
