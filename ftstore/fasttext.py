"""The fasttext module's read API over an .fts file, in its return shapes."""

from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

import ftstore
from ftstore.contents import Vocabulary
from ftstore.disk import StrPath
from ftstore.model import Model, as_sequence

_BLANK = " \t\n\r\v\f\0"
_NO_TEXT = ["</s>"]  # all that fastText reads on an empty line


class FastText:
    """Answers as a model from `fasttext.load_model` does. docs/migrating.md lists the differences.

    `on_unicode_error` is accepted and has no use: bytes that are not UTF-8 come back as surrogates.
    """

    def __init__(self, model: Model, threads: int | None = None) -> None:
        self.model, self.threads = model, threads
        core, split = model._core, model._splitter(None, None)
        self._vector, self._index, self._embed, self._predict = (
            core.vector,
            core.index,
            core.embed,
            core.predict,
        )
        # Model checks and arranges each call, which takes as long as a short line's prediction.
        self._plain = split.function is None and split.classes is None and not split.lower
        self._classifier = core.contents.classifier

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.threads)

    def __repr__(self) -> str:
        return f"<ftstore.fasttext.FastText over {self.model!r}>"

    def __contains__(self, word: object) -> bool:
        return word in self.model

    def get_dimension(self) -> int:
        return self.model.dim

    def get_word_vector(self, word: str) -> np.ndarray:
        vector = self._vector(word)
        return np.zeros(self.model.dim, np.float32) if vector is None else vector

    __getitem__ = get_word_vector
    # Without this, Python would iterate by indexing with 0, 1, 2 and so on.
    __iter__ = None

    def get_sentence_vector(self, text: str) -> np.ndarray:
        if self._plain:
            return self._embed((text,), None, False, False, np.empty(self.model.dim, np.float32))
        return self.model.embed([text])[0]

    def get_word_id(self, word: str) -> int:
        """-1 for an unseen word. Labels are numbered after the words."""
        index = self._index(word)
        if index < 0 and word in self._label_ids:
            return len(self.model) + self._label_ids[word]
        return index

    def get_label_id(self, label: str) -> int:
        return self._label_ids.get(label, -1)

    @cached_property
    def _label_ids(self) -> dict[str, int]:
        return {label: index for index, label in enumerate(self.model.labels)}

    @cached_property
    def words(self) -> list[str]:
        """A list, as in fasttext: it takes memory from its first use on."""
        return self.get_words()

    @cached_property
    def labels(self) -> list[str]:
        return self.get_labels()

    def get_words(self, include_freq: bool = False, on_unicode_error: str = "strict") -> Any:
        words = self.model._words(slice(0, len(self.model)))
        return (words, _counts(self.model._core.contents.vocabulary, len(words))) if include_freq else words

    def get_labels(self, include_freq: bool = False, on_unicode_error: str = "strict") -> Any:
        """As in fasttext, a model that is no classifier gives its words."""
        if self._classifier is None:
            return self.get_words(include_freq)
        labels = self.model.labels
        return (labels, _counts(self._classifier.labels, len(labels))) if include_freq else labels

    def get_nearest_neighbors(
        self, word: str, k: int = 10, on_unicode_error: str = "strict"
    ) -> list[tuple[float, str]]:
        return self._nearest([word], [], k)

    def get_analogies(
        self, wordA: str, wordB: str, wordC: str, k: int = 10, on_unicode_error: str = "strict"
    ) -> list[tuple[float, str]]:
        """The words nearest to A - B + C."""
        return self._nearest([wordA, wordC], [wordB], k)

    def _nearest(self, positive: list[str], negative: list[str], k: int) -> list[tuple[float, str]]:
        # A word without a vector counts as zeros here, where Model raises KeyError.
        terms = [
            [word if self.model.composes or word in self.model else self[word] for word in side]
            for side in (positive, negative)
        ]
        found = self.model.most_similar(terms[0], terms[1], k, threads=self.threads)
        return [(score, word) for word, score in found]

    def predict(self, text: Any, k: int = 1, threshold: float = 0.0, on_unicode_error: str = "strict") -> Any:
        """(labels, probabilities): a tuple and an array, or for a list of texts, a list and an array each."""
        if not isinstance(text, str):
            if hasattr(text, "__iter__") and not isinstance(text, bytes):
                return self._predict_many(text, k, threshold)
            pairs = self.model.predict(text, k, threshold)
        elif self._plain and self._classifier is not None and (k > 0 or k == -1):
            pairs = self._predict((text,), None, False, k, threshold)[0]
        else:
            pairs = self.model.predict(text, k, threshold)
        if not pairs and _is_blank(text):
            pairs = self.model.predict([_NO_TEXT], k, threshold)[0]
        if len(pairs) == 1:
            return pairs[0][:1], np.array(pairs[0][1:])
        return tuple([label for label, _ in pairs]), np.array([probability for _, probability in pairs])

    def _predict_many(self, texts: Any, k: int, threshold: float) -> tuple[list[list[str]], list[np.ndarray]]:
        texts = as_sequence(texts)
        found = self.model.predict(texts, k, threshold, threads=self.threads)
        if not all(found):
            blank = self.model.predict([_NO_TEXT], k, threshold)[0]
            found = [pairs or (blank if _is_blank(t) else []) for t, pairs in zip(texts, found, strict=True)]
        # One array cut into views costs far less than an array for each text.
        labels = [label for pairs in found for label, _ in pairs]
        probabilities = np.array([probability for pairs in found for _, probability in pairs], np.float32)
        spans = [slice(*ends) for ends in pairwise(accumulate(map(len, found), initial=0))]
        return [labels[at] for at in spans], [probabilities[at] for at in spans]

    def test(self, path: StrPath, k: int = 1, threshold: float = 0.0) -> tuple[int, float, float]:
        """The number of labelled lines in a file, and the precision and recall on them."""
        from ftstore.evaluation.tasks import label_outcomes

        precision, recall = label_outcomes(self.model, path, k, threshold, self.threads)
        correct, predicted = int(recall.found.sum()), int(precision.truth[precision.covered].sum())
        share = correct / predicted if predicted else float("nan")
        return int(recall.covered.sum()), share, correct / int(recall.truth.sum())


def _counts(vocabulary: Vocabulary, size: int) -> np.ndarray:
    """Zeros stand for the counts that the source lacked, and for words that a store's user added."""
    counts, stored = np.zeros(size, np.int64), vocabulary.counts()
    if stored is not None:
        counts[: len(stored)] = stored
    return counts


def _is_blank(text: Any) -> bool:
    return isinstance(text, str) and not text.strip(_BLANK)


def load_model(path: StrPath, *, threads: int | None = None) -> FastText:
    """Open an .fts file. For a store's model, use `FastText(store[name])`.

    `threads` is for searches and for predictions on a list; by default they use every core.
    """
    return FastText(ftstore.open(path), threads)
