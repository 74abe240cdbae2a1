"""Which of a store's languages each text is in."""

import re
from collections.abc import Collection, Sequence
from typing import Any
from unicodedata import is_normalized, normalize

import numpy as np

from ftstore.model import Model

CLASSIFIER = "lid"
NOWHERE = -1
_CLEARLY = 10  # a text is foreign if another language is so many times as likely as any of the store's
_NOT_WIDE_MARKS = re.compile("[^\uff01-\uff0f\uff1a-\uff20]+")  # those marks help to tell Chinese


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
        texts = [_plain(t) if isinstance(t, str) and not is_normalized("NFKC", t) else t for t in texts]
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


def _plain(text: str) -> str:
    """A classifier splits at ASCII spaces alone, and knows no full-width or decomposed letters."""
    return _NOT_WIDE_MARKS.sub(lambda run: normalize("NFKC", run[0]), text)


def _name(label: str) -> str:
    return label.removeprefix("__label__")
