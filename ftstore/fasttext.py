"""The fasttext module's API over a mapped file, in its return shapes."""

from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

import numpy as np

from ftstore import kernels
from ftstore.adapting.common import Absent, as_word_model, lacking
from ftstore.errors import OptionError
from ftstore.format.contents import Vocabulary
from ftstore.io.disk import StrPath
from ftstore.model import Model, inner, predicting, rules
from ftstore.model.hints import (
    Float32Array,
    Float64Array,
    Int64Array,
    ManyTexts,
    ManyWords,
    OneText,
    TokenizerName,
)
from ftstore.model.texts import as_sequence, is_one_text
from ftstore.system.caching import cached_property

if TYPE_CHECKING:
    from ftstore.adapting.fasttext_matrix import InputMatrix
    from ftstore.adapting.fasttext_meter import LabelScores, Meter
    from ftstore.adapting.fasttext_training import SupervisedArguments

Counted = tuple[list[str], Int64Array]
# Labels and their probabilities.
OneAnswer = tuple[tuple[str, ...], Float64Array]
ManyAnswers = tuple[list[list[str]], list[Float32Array]]
# Words and labels.
OneLine = tuple[list[str], list[str]]
ManyLines = tuple[list[list[str]], list[list[str]]]

EOS, BOW, EOW = "</s>", "<", ">"

_BLANK = " \t\n\r\v\f\0"
_NO_TEXT = [EOS]  # all that fastText reads on an empty line
_MENDS = False  # fastText reads capitals and no-break spaces as they are
_ABSENT_FUNCTIONS = {
    **dict.fromkeys(("train_unsupervised", "cbow", "skipgram"), "use ftstore.train"),
    "supervised": "use train_supervised",
}


@lacking(
    {
        "quantize save_model": "use ftstore.build(source, target), which compresses and saves",
        "set_args set_matrices": "the model is read-only; change it with fasttext",
        "f": "there is no C++ object; ft.model.info() gives the model's settings",
    }
)
class FastText:
    """Answers as a model from `fasttext.load_model` does. docs/migrating.md lists the main differences.

    These are the smaller ones:

    - `on_unicode_error` has no effect: bytes that are not UTF-8 come back as surrogate escapes.
    - `get_line` splits as fastText does, whatever tokenizer the file records.
    - `test` counts a label once, even if it is twice on a line.
    - `is_quantized` is true for any file with rows that are not float32, and its matrices are decoded.
    - `get_output_matrix` raises OptionError for a model that is no classifier.
    """

    def __init__(self, model: Model | StrPath, threads: int | None = None) -> None:
        model = as_word_model(model)
        self.model, self.threads = model, threads
        # A build records "auto" unasked, so only the other tokenizers overrule fastText's.
        self._tokenizer: TokenizerName | None = (
            "whitespace" if inner(model).contents.text.tokenizer == "auto" else None
        )
        # Model checks and arranges each call, which takes as long as a short line's prediction.
        self._core = core = inner(model).core
        self._vector, self._index, self._rule = core.vector, core.index, inner(model).rule(self._tokenizer)
        self._classifier = core.contents.classifier

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.threads)

    def __repr__(self) -> str:
        return f"<ftstore.fasttext.FastText over {self.model!r}>"

    def __contains__(self, word: object) -> bool:
        return word in self.model

    def get_dimension(self) -> int:
        return self.model.dim

    def is_quantized(self) -> bool:
        """Whether any row is stored as something other than float32."""
        contents = inner(self.model).contents
        tiers = contents.words.tiers + (() if contents.ngrams is None else contents.ngrams.table.tiers)
        return any(tier.codec not in ("float32", "zero") for tier in tiers)

    def get_word_vector(self, word: str) -> Float32Array:
        vector = self._vector(word)
        return np.zeros(self.model.dim, np.float32) if vector is None else vector

    __getitem__ = get_word_vector
    # Without this, Python would iterate by indexing with 0, 1, 2 and so on.
    __iter__ = None

    def get_sentence_vector(self, text: str) -> Float32Array:
        return kernels.embed(self._core, (text,), self._rule, False, np.empty(self._core.dim, np.float32))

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

    @overload
    def get_words(
        self, include_freq: Literal[False] = False, on_unicode_error: str = "strict"
    ) -> list[str]: ...
    @overload
    def get_words(self, include_freq: Literal[True], on_unicode_error: str = "strict") -> Counted: ...
    @overload
    def get_words(self, include_freq: bool, on_unicode_error: str = "strict") -> list[str] | Counted: ...
    def get_words(self, include_freq: bool = False, on_unicode_error: str = "strict") -> list[str] | Counted:
        words = inner(self.model).words(slice(0, len(self.model)))
        vocabulary = inner(self.model).contents.vocabulary
        return (words, _counts(self.model, vocabulary, len(words))) if include_freq else words

    @overload
    def get_labels(
        self, include_freq: Literal[False] = False, on_unicode_error: str = "strict"
    ) -> list[str]: ...
    @overload
    def get_labels(self, include_freq: Literal[True], on_unicode_error: str = "strict") -> Counted: ...
    @overload
    def get_labels(self, include_freq: bool, on_unicode_error: str = "strict") -> list[str] | Counted: ...
    def get_labels(self, include_freq: bool = False, on_unicode_error: str = "strict") -> list[str] | Counted:
        """As in fasttext, a model that is no classifier gives its words."""
        if self._classifier is None:
            return self.get_words(include_freq)
        labels = self.model.labels
        return (labels, _counts(self.model, self._classifier.labels, len(labels))) if include_freq else labels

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

    @overload
    def predict(  # type: ignore[overload-overlap]
        self, text: OneText, k: int = 1, threshold: float = 0.0, on_unicode_error: str = "strict"
    ) -> OneAnswer: ...

    @overload
    def predict(
        self, text: ManyTexts, k: int = 1, threshold: float = 0.0, on_unicode_error: str = "strict"
    ) -> ManyAnswers: ...

    def predict(
        self, text: OneText | ManyTexts, k: int = 1, threshold: float = 0.0, on_unicode_error: str = "strict"
    ) -> OneAnswer | ManyAnswers:
        """(labels, probabilities): a tuple and an array, or for a list of texts, a list and an array each."""
        if not isinstance(text, str) and not is_one_text(text) and hasattr(text, "__iter__"):
            found = self._predictions(text, k, threshold, kernels.ONE_OF_MANY)
            return [labels for labels, _ in found], [probabilities for _, probabilities in found]
        one = kernels.predict(
            self._core, (text,), self._rule, _MENDS, k, threshold, None, kernels.ONE_OF_ONE
        )[0]
        return one if one[0] or not _is_blank(text) else self._blank(k, threshold, kernels.ONE_OF_ONE)

    def _blank(self, k: int, threshold: float, shape: int) -> Any:
        return kernels.predict(self._core, (_NO_TEXT,), self._rule, _MENDS, k, threshold, None, shape)[0]

    def _predictions(self, texts: Any, k: int, threshold: float, shape: int) -> list[Any]:
        batch = predicting.Batch(self.model, texts, self._tokenizer, threads=self.threads, as_written=True)
        found = batch.predictions(k, threshold, shape)
        for at in [at for at, one in enumerate(found) if not (one and one[0])]:
            if _is_blank(batch.texts[at]):
                found[at] = self._blank(k, threshold, shape)
        return found

    def test(self, path: StrPath, k: int = 1, threshold: float = 0.0) -> tuple[int, float, float]:
        """The number of labelled lines in a file, and the precision and recall on them."""
        return self._measure(path, k, threshold, scored=False).overall()

    def test_label(self, path: StrPath, k: int = 1, threshold: float = 0.0) -> dict[str, "LabelScores"]:
        """Each label's "precision", "recall" and "f1score"; NaN where there is nothing to divide by."""
        return self._measure(path, k, threshold, scored=False).by_label()

    def get_meter(self, path: StrPath, k: int = -1) -> "Meter":
        return self._measure(path, k, 0.0, scored=True)

    def _measure(self, path: StrPath, k: int, threshold: float, scored: bool) -> "Meter":
        from ftstore.adapting.fasttext_meter import Meter

        return Meter(
            self.model, lambda texts: self._predictions(texts, k, threshold, kernels.PAIRS), path, scored
        )

    @overload
    def get_line(  # type: ignore[overload-overlap]
        self, text: str, on_unicode_error: str = "strict"
    ) -> OneLine: ...

    @overload
    def get_line(self, text: ManyWords, on_unicode_error: str = "strict") -> ManyLines: ...

    def get_line(self, text: str | ManyWords, on_unicode_error: str = "strict") -> OneLine | ManyLines:
        """A line's words, up to and with "</s>", and those of its labels that the model has."""
        if not isinstance(text, str):
            lines: list[OneLine] = [self.get_line(line) for line in as_sequence(text)]
            return [words for words, _ in lines], [labels for _, labels in lines]
        tokens = [*tokenize(text.replace("\n", " ")), EOS]
        tokens = tokens[: tokens.index(EOS) + 1]
        labels = self._label_ids
        words = [t for t in tokens if t not in labels and (not t.startswith("__label__") or t in self.model)]
        return words, [token for token in tokens if token in labels]

    @cached_property
    def _input(self) -> "InputMatrix":
        from ftstore.adapting.fasttext_matrix import InputMatrix

        return InputMatrix(self.model)

    def get_subwords(self, word: str, on_unicode_error: str = "strict") -> tuple[list[str], Int64Array]:
        """The word, if it is stored, and its n-grams; and their rows. Like the next three, for a source."""
        return self._input.subwords(word)

    def get_subword_id(self, subword: str) -> int:
        return self._input.subword_id(subword)

    def get_input_vector(self, ind: int) -> Float32Array:
        return self._input.take(range(ind, ind + 1))[0]

    def get_input_matrix(self) -> Float32Array:
        return self._input.take(range(self._input.rows))

    def get_output_matrix(self) -> Float32Array:
        """A classifier's; that of other models serves only training, and is not read."""
        if self._classifier is None:
            raise OptionError(f"{self.model.name}: only a classifier's output matrix is read")
        return inner(self.model).core.label_rows()


@lacking({"quantize": "call save_model(path), and then ftstore.build(path, target, size=...) to compress it"})
class TrainedFastText(FastText):
    """What `train_supervised` returns. It is held in memory, and can be saved."""

    def __init__(self, model: Model, threads: int | None = None, epoch: int = 0) -> None:
        super().__init__(model, threads)
        self.epoch = epoch

    def save_model(self, path: StrPath) -> None:
        """Write a .bin, which fastText loads too. `ftstore.build` makes a smaller file of it."""
        from ftstore.training.fasttext_file import write_classifier

        write_classifier(path, inner(self.model).contents, self.epoch)


def _counts(model: Model, vocabulary: Vocabulary, size: int) -> np.ndarray:
    """Zeros stand for the counts that the source lacked."""
    counts = inner(model).counts(vocabulary, size)
    return np.zeros(size, np.int64) if counts is None else counts


def _is_blank(text: Any) -> bool:
    return isinstance(text, str) and not text.strip(_BLANK)


def tokenize(text: str) -> list[str]:
    """Split at white space and NUL, with "</s>" for each newline."""
    return rules.tokenize([text.replace("\0", " ").replace("\n", f" {EOS} ")], "whitespace")[0]


def load_model(path: StrPath, *, threads: int | None = None) -> FastText:
    """Open an .fts file, or a .bin or .ftz in place. For a store's model, use `FastText(store[name])`.

    `threads` is for searches and for predictions on a list; by default they use every core.
    """
    return FastText(path, threads)


def train_supervised(
    input: StrPath, *positional: Any, **arguments: "Unpack[SupervisedArguments]"
) -> TrainedFastText:
    """Train on a file of __label__ lines, which are split at white space and keep their case.

    The method is that of `ftstore.train_classifier`, which needs no arguments and is more accurate on raw
    text. So lr, dim, ws, neg, t, lrUpdateRate, minCountLabel, pretrainedVectors and autotune's settings
    have no effect, and nor has verbose. The others are as in fastText, except for these:

    - thread defaults to every core.
    - loss: "softmax" and "hs" give probabilities that add up to 1. "ova" and "ns" give each label its own.
    - bucket is an upper limit. A small corpus gets fewer, and so does one with over 100 labels.
    - autotuneValidationFile is not read. The features and epochs that you leave out are chosen on a share of
      `input`.

    A vector of the model holds the labels' scores, so its dimension follows from their number.
    """
    from ftstore.adapting.fasttext_training import by_name, train

    given = by_name(positional, arguments)
    contents, epochs = train(input, given)
    return TrainedFastText(Model.over(contents, "the trained model"), given.get("thread"), epochs)


if not TYPE_CHECKING:  # or a type checker would take any misspelt name for one of this module

    def __getattr__(name: str) -> object:
        if name in _ABSENT_FUNCTIONS:
            raise AttributeError(Absent(name, _ABSENT_FUNCTIONS[name]).message)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
