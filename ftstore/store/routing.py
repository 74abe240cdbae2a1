"""Which of a store's languages each text is in, by its classifier and by the words that its models know.

The classifier is asked first, and the models only where it is in doubt. Each model then says how many bits it
would take to name the text's words. That a model stores a word says little, since large vocabularies hold
many foreign ones, but the word's rank says much.
"""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple
from unicodedata import is_normalized, normalize

import numpy as np

from ftstore import kernels
from ftstore.model import Model, inner, predicting

CLASSIFIER = "lid"
NOWHERE = -1

_CLEARLY = 10  # a text is foreign if another language is so many times as likely as any of the store's
# The classifier's word is taken if its best label has the first probability, and no rival the second.
_SURE, _RIVAL = 0.5, 0.03
_CONTENDING = 0.01  # of the likeliest language's probability; asking the other models seldom pays
_LEAST_CHANCE = 1e-5  # hierarchical softmax gives 0 for less
_WORD_WEIGHT = 2  # against the classifier, which knows far fewer words than a language's own model
# Any run without spaces can be cut into stored characters. So more pieces than this show a language only
# if the classifier gives it this chance.
_FEW_PIECES, _SOME_CHANCE = 2, 1e-3
_NOT_WIDE_MARKS = re.compile("[^\uff01-\uff0f\uff1a-\uff20]+")  # those marks help to tell Chinese

# A language's model and the rule that it embeds by, or None if it cannot be used.
Opener = Callable[[str], tuple[Model, kernels.Rule] | None]


class Routes(NamedTuple):
    numbers: np.ndarray  # each text's index in `Router.languages`, or NOWHERE
    foreign: set[str]  # the languages of the texts that go nowhere


class _Familiarity(NamedTuple):
    """Arrays of (texts, languages), as `kernels.familiarity` fills them."""

    bits: np.ndarray
    stored: np.ndarray
    unstored: np.ndarray
    unspaced: np.ndarray


class Router:
    """A language is one of `names` that is also one of the classifier's labels.

    `unaligned` are the store's other models. Text that is clearly in one of their languages stays foreign.
    """

    def __init__(self, classifier: Model, names: Collection[str], unaligned: Collection[str]) -> None:
        self.classifier = classifier
        self._labels = [label for label in classifier.labels if _name(label) in names]
        self.languages = list(map(_name, self._labels))
        self.label_names = list(map(_name, classifier.labels))
        # Each has one more entry, for the index -1 that stands for no label.
        places = {name: at for at, name in enumerate(self.languages)}
        self._numbers = np.array([*(places.get(name, NOWHERE) for name in self.label_names), NOWHERE])
        self._is_unaligned = np.array([*(name in unaligned for name in self.label_names), False])

    def named(self, names: Collection[str]) -> list[str]:
        """Those of the names that the classifier has a label for."""
        return [name for name in self.label_names if name in names]

    def route(self, texts: Sequence[Any], opener: Opener, threads: int | None) -> Routes:
        """Only the texts that leave the classifier in doubt are shown to the models."""
        labels, chances = self._classified(texts, threads).top_labels(2, _RIVAL)
        numbers = self._numbers[labels[:, 0]]
        has_rival = (self._numbers[labels[:, 1:]] != NOWHERE).any(axis=1)
        doubtful = np.flatnonzero((numbers == NOWHERE) | (chances[:, 0] < _SURE) | has_rival)
        if not len(doubtful):
            return Routes(numbers, set())
        numbers[doubtful], foreign = self.weigh(
            [texts[at] for at in doubtful.tolist()], opener, threads, _CONTENDING
        )
        return Routes(numbers, foreign)

    def weigh(
        self, texts: Sequence[Any], opener: Opener, threads: int | None, contending: float = 0
    ) -> Routes:
        """Route by both kinds of evidence. By default every model is asked, however unlikely."""
        every = self._classified(texts, threads)
        labels, best = (column[:, 0] for column in every.top_labels(1, 0))
        chances = every.probabilities(self._labels)
        is_foreign = best > _CLEARLY * chances.max(axis=1)
        numbers = np.full(len(texts), NOWHERE)

        rows = np.flatnonzero((best > 0) & ~is_foreign)
        numbers[rows] = self._likeliest(
            [texts[at] for at in rows.tolist()], chances[rows], opener, contending
        )
        rows = np.flatnonzero(is_foreign & ~self._is_unaligned[labels])
        numbers[rows] = self._storing_all([texts[at] for at in rows.tolist()], chances[rows], opener)

        lacking = set(labels[is_foreign & (numbers == NOWHERE)].tolist())
        return Routes(numbers, {self.label_names[label] for label in lacking})

    def _classified(self, texts: Sequence[Any], threads: int | None) -> predicting.Batch:
        texts = [_plain(t) if isinstance(t, str) and not is_normalized("NFKC", t) else t for t in texts]
        # Capitals say little of a language, and lid.176 is misled even by a heading's.
        return predicting.Batch(self.classifier, texts, lower=True, threads=threads)

    def _likeliest(
        self, texts: list[Any], chances: np.ndarray, opener: Opener, contending: float
    ) -> np.ndarray:
        asked = chances >= contending * chances.max(axis=1, keepdims=True)
        known, silent = self._familiarity(texts, asked, opener, until_unstored=False)
        # A model that cannot speak for itself is taken to know the words as well as any.
        most = known.bits.max(initial=0)
        known.bits[:, silent] = known.bits.min(axis=1, keepdims=True, where=asked & ~silent, initial=most)
        has_words = known.stored > 0
        is_stranger = has_words.any(axis=1, keepdims=True) & ~has_words & ~silent
        return np.where(asked & ~is_stranger, _scores(chances, known), -np.inf).argmax(axis=1)

    def _storing_all(self, texts: list[Any], chances: np.ndarray, opener: Opener) -> np.ndarray:
        """For each text, the likeliest language whose model stores all its words, or NOWHERE."""
        known, _ = self._familiarity(texts, np.ones(chances.shape, bool), opener, until_unstored=True)
        convincing = (known.unspaced <= _FEW_PIECES) | (chances >= _SOME_CHANCE)
        stores_all = (known.stored > 0) & (known.unstored == 0) & convincing
        scores = np.where(stores_all, _scores(chances, known), -np.inf)
        return np.where(stores_all.any(axis=1), scores.argmax(axis=1), NOWHERE)

    def _familiarity(
        self, texts: list[Any], asked: np.ndarray, opener: Opener, until_unstored: bool
    ) -> tuple[_Familiarity, np.ndarray]:
        """Also which languages are silent: their model cannot be used or, as floret's, stores no words."""
        counts = np.zeros((len(_Familiarity._fields), len(texts), len(self.languages)), np.float32)
        silent = np.ones(len(self.languages), bool)
        # A word in capitals is rare in every language, or not stored at all.
        texts = [text.lower() if isinstance(text, str) and text.isupper() else text for text in texts]
        for number, language in enumerate(self.languages):
            rows = np.flatnonzero(asked[:, number])
            if len(rows) and (opened := opener(language)) is not None and len(opened[0]):
                (model, rule), shown = opened, [texts[at] for at in rows.tolist()]
                counts[:, rows, number] = kernels.familiarity(
                    inner(model).core, shown, rule, until_unstored
                ).T
                silent[number] = False
        return _Familiarity(*counts), silent


def _scores(chances: np.ndarray, known: _Familiarity) -> np.ndarray:
    return np.log2(chances + _LEAST_CHANCE) - _WORD_WEIGHT * known.bits


def _plain(text: str) -> str:
    """A classifier splits at ASCII spaces alone, and knows no full-width or decomposed letters."""
    return _NOT_WIDE_MARKS.sub(lambda run: normalize("NFKC", run[0]), text)


def _name(label: str) -> str:
    return label.removeprefix("__label__")
