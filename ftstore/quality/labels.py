"""How well a classifier does on each label, and which labels it takes for which."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ftstore.io.display import Part, Table

_CONFUSIONS_KEPT = 20
_LABELS_SHOWN, _CONFUSIONS_SHOWN = 30, 10


class LabelScore(NamedTuple):
    """A figure is 0 where there is nothing to divide by."""

    precision: float
    recall: float
    f1: float
    texts: int  # that have the label


class Confusion(NamedTuple):
    label: str  # a text's own, which was missed
    taken_for: str  # the wrong label that came first
    texts: int


class LabelTally:
    def __init__(self) -> None:
        self._true, self._predicted, self._right = Counter[str](), Counter[str](), Counter[str]()
        self._confused = Counter[tuple[str, str]]()

    def add(self, truth: Collection[str], predicted: Sequence[str]) -> int:
        """Count one text, whose best label is first, and return how many of its labels were found."""
        right = 0
        for label in predicted:
            self._predicted[label] += 1
        for label in truth:
            self._true[label] += 1
            if label in predicted:
                self._right[label] += 1
                right += 1
            elif predicted and predicted[0] not in truth:
                self._confused[label, predicted[0]] += 1
        return right

    def scores(self) -> dict[str, LabelScore]:
        """For each label that some text has or got, the commonest first."""
        found = {}
        for label in sorted(self._true | self._predicted, key=lambda label: (-self._true[label], label)):
            right, true, predicted = self._right[label], self._true[label], self._predicted[label]
            f1 = 2 * right / (true + predicted)
            found[label] = LabelScore(right / max(predicted, 1), right / max(true, 1), f1, true)
        return found

    def confusions(self) -> list[Confusion]:
        return [Confusion(*pair, texts) for pair, texts in self._confused.most_common(_CONFUSIONS_KEPT)]


def label_parts(scores: dict[str, LabelScore], confusions: list[Confusion]) -> list[Part]:
    """For a report."""
    parts: list[Part] = []
    rows = [
        (label, f"{score.precision:.3f}", f"{score.recall:.3f}", f"{score.f1:.3f}", f"{score.texts:,}")
        for label, score in list(scores.items())[:_LABELS_SHOWN]
    ]
    if rows:
        parts.append(Table(("label", "precision", "recall", "F1", "texts"), rows))
    if len(scores) > len(rows):
        parts.append(f"{len(scores) - len(rows):,} more labels are in .labels, and in the output of --json")
    if confusions:
        shown = [(each.label, each.taken_for, f"{each.texts:,}") for each in confusions[:_CONFUSIONS_SHOWN]]
        parts.append(Table(("label", "taken for", "texts"), shown, left=2))
    return parts
