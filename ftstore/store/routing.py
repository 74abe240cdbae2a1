"""Which of a store's languages each text is in."""

from collections.abc import Collection, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np

from ftstore.model import Model

CLASSIFIER = "lid"
NOWHERE = -1
_CLEARLY = 10  # a text is foreign if another language is so many times as likely as any of the store's


class Router:
    """A language is one of `names` that is also one of the classifier's labels."""

    def __init__(self, classifier: Model, names: Collection[str]) -> None:
        self.classifier = classifier
        labels = [label for label in classifier.labels if _name(label) in names]
        self.languages, self._numbers = (
            list(map(_name, labels)),
            {label: at for at, label in enumerate(labels)},
        )

    def named(self, names: Collection[str]) -> list[str]:
        """Those of the names that the classifier has a label for."""
        return [name for name in map(_name, self.classifier.labels) if name in names]

    def route(self, texts: Sequence[Any], threads: int | None) -> tuple[np.ndarray, set[str]]:
        """Each text's index in `languages` or NOWHERE, and the foreign languages that were found."""
        # It splits at ASCII spaces alone, and knows neither no-break spaces nor full-width letters.
        texts = [normalize("NFKC", text) if isinstance(text, str) else text for text in texts]
        # lid.176 has seen few capitals: it gets most text in them wrong, and loses nothing by lower case.
        best = self.classifier.predict_columns(texts, lower=True, threads=threads)
        labels, chances = best["label"], best["probability"]
        numbers = np.array([self._numbers.get(label, NOWHERE) for label in labels.tolist()], np.int32)
        others = np.flatnonzero((numbers == NOWHERE) & (chances > 0))
        if not len(others):
            return numbers, set()
        again = [texts[at] for at in others.tolist()]
        ours = self.classifier.predict_proba(again, list(self._numbers), lower=True, threads=threads)
        foreign = chances[others] > _CLEARLY * ours.max(axis=1)
        numbers[others] = np.where(foreign, NOWHERE, ours.argmax(axis=1))
        return numbers, set(map(_name, set(labels[others[foreign]])))


def _name(label: str) -> str:
    return label.removeprefix("__label__")
