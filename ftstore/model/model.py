"""`Model`: what users call."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypeVar, cast, overload

import numpy as np

from ftstore import kernels
from ftstore.errors import MissingExtraError, OptionError
from ftstore.format.contents import Contents
from ftstore.format.mapping import MappedFile, locate
from ftstore.io.guards import checking
from ftstore.model import predicting, search
from ftstore.model.backing import Inner
from ftstore.model.description import Info
from ftstore.model.hints import (
    ArrowColumn,
    Float32Array,
    ManyTexts,
    ManyWords,
    Neighbours,
    OneText,
    Pooling,
    Prediction,
    Query,
    Tokenizer,
    Word,
)
from ftstore.model.texts import as_batch, as_sequence, is_one_text, usual_length
from ftstore.system import parallel

if TYPE_CHECKING:
    from gensim.models import KeyedVectors

R = TypeVar("R")

_CHUNK_CHARACTERS = 32_000  # about a millisecond of work: fine enough to share out and to interrupt
_CHUNK_TEXTS = 2048


class Coverage(NamedTuple):
    """Shares of the tokens that are stored, composed from n-grams, and left without a vector."""

    known: float
    composed: float
    lost: float
    tokens: int


class Model(kernels.Reader):
    """Word vectors read from a mapped file. Safe to share between threads and across forks.

    `model[word]` is float32 (dim,) and `model[words]` is (n, dim); the caller owns both. An unseen
    word is composed from its n-grams, and raises KeyError in a model that has none. `in`, `len` and
    iteration cover the stored words, most frequent first if the source had them so.
    """

    name: str
    dim: int
    path: str | None
    digest: str | None

    if TYPE_CHECKING:  # these are the compiled base class's, whose annotations are C types

        def __getitem__(self, key: Word | ManyWords) -> Float32Array: ...
        def __contains__(self, word: object) -> bool: ...
        def __len__(self) -> int: ...

        @overload
        def get(self, word: Word, default: None = None) -> Float32Array | None: ...
        @overload
        def get(self, word: Word, default: R) -> Float32Array | R: ...
        def get(self, word: Word, default: object = None) -> object:
            """The word's vector, or `default` where `model[word]` raises KeyError."""

    def __init__(self, file: MappedFile, own_words: MappedFile | None = None) -> None:
        """Use `ftstore.open` or a `Store`."""
        self._start(Inner.of_files(file, own_words))
        self.path, self.digest = file.path, file.stored.digest

    @classmethod
    def over(cls, contents: Contents, name: str = "model") -> Self:
        """A model over arrays that are not an .fts file, such as a source's. It cannot be pickled."""
        model = cls.__new__(cls)
        model._start(Inner(contents, name))  # noqa: SLF001
        model.path = model.digest = None
        return model

    def _start(self, backing: Inner) -> None:
        self._inner, self.name = backing, backing.name
        self.dim = self._attach(backing).dim

    def close(self) -> None:
        """Release the file. Later calls, and those under way in other threads, raise ClosedError."""
        self._detach()
        self._inner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, tuple((file.path, file.stored.digest) for file in self._inner.open_files())

    def __repr__(self) -> str:
        state = "closed" if self.closed else f"{len(self):,} words, dim {self.dim}"
        return f"<ftstore.Model {self.name!r}: {state}>"

    def __iter__(self) -> Iterator[str]:
        return (word for chunk in parallel.slices(len(self), 4096) for word in self._inner.words(chunk))

    def _vectors(self, key: ManyWords) -> Float32Array:
        if not hasattr(key, "__iter__"):
            raise TypeError(f"index a model with a word or a list of words, not {type(key).__name__}")
        return self._core.strict_vectors(as_sequence(key))

    @property
    def composes(self) -> bool:
        """Whether unseen words get a vector from their n-grams, or from their tokens."""
        contents = self._core.contents
        return contents.composes or contents.subwords is not None

    @property
    def labels(self) -> list[str]:
        """A classifier's labels; empty for other models."""
        core = self._core
        if core.contents.classifier is None:
            return []
        labels = list(core.contents.classifier.labels.words.each())
        core.check_files()
        return [label.decode("utf-8", "surrogateescape") for label in labels]

    @property
    def predict_only(self) -> bool:
        """Whether this is a classifier that was built without its vectors."""
        return bool(self._core.contents.predict_only)

    def count(self, word: Word) -> int | None:
        """How often training saw the word: 0 if it is not stored, None if the model has no counts."""
        core = self._core
        index, vocabulary = core.index(word), core.contents.vocabulary
        if vocabulary.count_values is None:
            return None
        if not 0 <= index < core.contents.word_count:
            return 0
        if vocabulary.count_ends is not None:
            # A Python int would make numpy convert the whole array.
            index = vocabulary.count_ends[:-1].searchsorted(np.uint32(index), "right")
        count = int(vocabulary.count_values[index])
        core.check_files()
        return count

    def info(self) -> Info:
        """What `ftstore info --json` prints."""
        with checking(self._core.contents.guards):
            return cast(Info, self._inner.describe())

    def verify(self) -> None:
        """Check every checksum; raises FormatError."""
        for file in self._inner.open_files():
            file.verify()

    def _in_chunks(
        self,
        function: Callable[[slice], R],
        texts: Sequence[Any],
        rule: kernels.Rule,
        threads: int | None,
        tally: kernels.Tally,
    ) -> list[R]:
        length, threads = 1 + usual_length(texts), parallel.thread_count(threads)
        # A longer chunk decodes the common words less often, so take it if every thread still gets several.
        characters = min(max(len(texts) * length // (4 * threads), _CHUNK_CHARACTERS), 4 * _CHUNK_CHARACTERS)
        chunks = parallel.slices(len(texts), max(1, min(_CHUNK_TEXTS, characters // length)))
        # A user's tokenizer holds the GIL, and need not be thread-safe.
        threads = threads if rule.function is None else 1
        results = parallel.run(function, chunks, threads, lambda: setattr(tally, "stopped", True))
        # A user's tokenizer may give phrases on purpose.
        if tally.phrases and rule.function is None:
            self._inner.monitor.check_phrases(tally)
        return results

    @overload
    def tokenize(  # type: ignore[overload-overlap]
        self,
        texts: OneText,
        *,
        tokenizer: Tokenizer | None = None,
        lower: bool | None = None,
        pooling: Pooling | None = None,
    ) -> list[str]: ...

    @overload
    def tokenize(
        self,
        texts: ManyTexts,
        *,
        tokenizer: Tokenizer | None = None,
        lower: bool | None = None,
        pooling: Pooling | None = None,
    ) -> list[list[str]]: ...

    def tokenize(
        self,
        texts: OneText | ManyTexts,
        *,
        tokenizer: Tokenizer | None = None,
        lower: bool | None = None,
        pooling: Pooling | None = None,
    ) -> list[str] | list[list[str]]:
        """The tokens that `embed` looks up: a list for one string, else a list of lists."""
        core, rule = self._core, self._inner.rule(tokenizer, lower, pooling)
        if is_one_text(texts):
            return kernels.tokenize(core, (texts,), rule)[0]
        return kernels.tokenize(core, as_batch(texts), rule)

    def embed(
        self,
        texts: OneText | ManyTexts,
        *,
        tokenizer: Tokenizer | None = None,
        lower: bool | None = None,
        pooling: Pooling | None = None,
        normalize: bool = False,
        out: Float32Array | None = None,
        threads: int | None = None,
    ) -> Float32Array:
        """Sentence vectors: float32 (dim,) for one string, else (n, dim).

        `texts` is a string, or an iterable of strings or of token lists. None, NaN and pd.NA give a
        zero row. `tokenizer` is "auto", "whitespace", "words", "jieba" or a function. `pooling` is "mean",
        the source's own rule, or "semantic", which gives unit vectors that suit search. Both, and `lower`,
        default to what the file records. `normalize` scales each result to unit length.
        """
        return self._embed(texts, self._inner.rule(tokenizer, lower, pooling), normalize, out, threads)

    def _embed(
        self, texts: Any, rule: kernels.Rule, normalize: bool, out: np.ndarray | None, threads: int | None
    ) -> np.ndarray:
        core, monitor, width = self._core, self._inner.monitor, rule.width or self.dim
        one = is_one_text(texts)
        items = (texts,) if one else as_batch(texts)
        shape = (width,) if one else (len(items), width)
        if out is not None and not (isinstance(out, np.ndarray) and out.shape == shape and out.dtype == "f4"):
            raise OptionError(f"out must be a float32 array of shape {shape}")
        rows = out if out is not None and out.flags.carray else np.empty(shape, np.float32)
        if one:
            # Counted straight into the total: a tally of its own would slow a short text by a fifth.
            tokens, lost = (total := monitor.total).tokens, total.lost
            kernels.embed(core, items, rule, normalize, rows, total)
            if total.lost > lost:
                monitor.check_lost(total.tokens - tokens, total.lost - lost)
        else:
            tally = kernels.Tally()
            self._in_chunks(
                lambda at: kernels.embed(core, items[at], rule, normalize, rows[at], tally),
                items,
                rule,
                threads,
                tally,
            )
            if monitor.add(tally.tokens, tally.lost):
                monitor.check_lost(tally.tokens, tally.lost)
        if out is None or out is rows:
            return rows
        out[...] = rows
        return out

    def coverage(
        self,
        texts: OneText | ManyTexts,
        *,
        tokenizer: Tokenizer | None = None,
        lower: bool | None = None,
        pooling: Pooling | None = None,
        threads: int | None = None,
    ) -> Coverage:
        """How well the model covers `texts`, which are split as in `embed`."""
        core, rule, tally = self._core, self._inner.rule(tokenizer, lower, pooling), kernels.Tally()
        items = (texts,) if is_one_text(texts) else as_batch(texts)
        self._in_chunks(
            lambda at: kernels.count_tokens(core, items[at], rule, tally), items, rule, threads, tally
        )
        known, total = tally.tokens - tally.composed - tally.lost, tally.tokens or 1
        return Coverage(known / total, tally.composed / total, tally.lost / total, tally.tokens)

    @overload
    def predict(  # type: ignore[overload-overlap]
        self,
        texts: OneText,
        k: int = 1,
        threshold: float = 0.0,
        *,
        tokenizer: Tokenizer | None = None,
        lower: bool | None = None,
        threads: int | None = None,
    ) -> Prediction: ...

    @overload
    def predict(
        self,
        texts: ManyTexts,
        k: int = 1,
        threshold: float = 0.0,
        *,
        tokenizer: Tokenizer | None = None,
        lower: bool | None = None,
        threads: int | None = None,
    ) -> list[Prediction]: ...

    def predict(
        self,
        texts: OneText | ManyTexts,
        k: int = 1,
        threshold: float = 0.0,
        *,
        tokenizer: Tokenizer | None = None,
        lower: bool | None = None,
        threads: int | None = None,
    ) -> Prediction | list[Prediction]:
        """A classifier's best (label, probability) pairs: a list for one string, else a list of lists.

        k=-1 asks for all labels. An empty or missing text gets an empty list. A text in capitals, or with
        no-break spaces only, is read as an ordinary one, unless `lower` is False.
        """
        if type(texts) is str or is_one_text(texts):
            rule, mends = self._inner.rule(tokenizer, lower), lower is not False
            return kernels.predict(self._core, (texts,), rule, mends, k, threshold)[0]
        return predicting.Batch(self, texts, tokenizer, lower, threads).predictions(k, threshold)

    @overload
    def predict_proba(  # type: ignore[overload-overlap]
        self,
        texts: OneText,
        labels: str,
        *,
        tokenizer: Tokenizer | None = None,
        lower: bool | None = None,
        threads: int | None = None,
    ) -> np.float32: ...

    @overload
    def predict_proba(
        self,
        texts: OneText | ManyTexts,
        labels: str | Iterable[str] | None = None,
        *,
        tokenizer: Tokenizer | None = None,
        lower: bool | None = None,
        threads: int | None = None,
    ) -> Float32Array: ...

    def predict_proba(
        self,
        texts: OneText | ManyTexts,
        labels: str | Iterable[str] | None = None,
        *,
        tokenizer: Tokenizer | None = None,
        lower: bool | None = None,
        threads: int | None = None,
    ) -> np.float32 | Float32Array:
        """Float32 (texts, labels), for `labels` or else `model.labels`. An empty or missing text gets zeros.

        One string for `texts` or for `labels` leaves out that axis.
        """
        return predicting.Batch(self, texts, tokenizer, lower, threads).probabilities(labels)

    def predict_columns(
        self,
        texts: OneText | ManyTexts,
        k: int = 1,
        threshold: float = 0.0,
        *,
        tokenizer: Tokenizer | None = None,
        lower: bool | None = None,
        threads: int | None = None,
    ) -> dict[str, np.ndarray]:
        """`predict` as the columns of a table: "label", "probability", "label_2", "probability_2" and so on.

        Where a text has fewer than k labels, the label is "" and the probability 0.
        """
        return predicting.Batch(self, texts, tokenizer, lower, threads).columns(k, threshold)

    def similarity(self, first: Word, second: Word) -> float:
        """The cosine of two words' vectors; 0 if either is all zeros."""
        return self._core.similarity(first, second)

    @overload
    def most_similar(
        self,
        positive: Query | None = None,
        negative: Query | None = None,
        topn: int = 10,
        clip_start: int = 0,
        clip_end: int | None = None,
        restrict_vocab: int | None = None,
        *,
        approximate: bool | float = False,
        threads: int | None = None,
    ) -> Neighbours: ...

    @overload
    def most_similar(
        self,
        positive: Query | None = None,
        negative: Query | None = None,
        topn: None = ...,
        clip_start: int = 0,
        clip_end: int | None = None,
        restrict_vocab: int | None = None,
        *,
        approximate: bool | float = False,
        threads: int | None = None,
    ) -> Float32Array: ...

    def most_similar(
        self,
        positive: Query | None = None,
        negative: Query | None = None,
        topn: int | None = 10,
        clip_start: int = 0,
        clip_end: int | None = None,
        restrict_vocab: int | None = None,
        *,
        approximate: bool | float = False,
        threads: int | None = None,
    ) -> Neighbours | Float32Array:
        """The nearest (word, cosine) pairs, best first, with gensim's meaning for each argument.

        Words are made unit length before they are averaged; vectors are taken as given. With
        topn=None the result is an array of every word's cosine.
        """
        core = self._core
        span = search.word_span(core.size, clip_start, clip_end, restrict_vocab)
        query = search.make_query(core, positive, negative)
        if topn is None:
            self._inner.check_searchable(span)
            return search.cosines(core, query.vector[None], span, threads)[0]
        effort = search.plan(core, approximate, topn, span)
        self._inner.check_searchable(span)
        return search.neighbours(core, query, topn, span, effort, threads)

    def most_similar_batch(
        self,
        queries: Iterable[Query],
        topn: int = 10,
        restrict_vocab: int | None = None,
        *,
        approximate: bool | float = False,
        threads: int | None = None,
    ) -> list[Neighbours]:
        """`most_similar(query)` for each query: a word, a vector, or a list of them or of (word, weight)."""
        if isinstance(queries, str | bytes):
            raise TypeError("most_similar_batch takes a list of queries, not one word")
        core, span = self._core, search.word_span(len(self), 0, None, restrict_vocab)
        made = [search.make_query(core, query, None) for query in queries]
        self._inner.check_searchable(span)
        return search.batch_neighbours(core, made, topn, span, approximate, threads)

    @overload
    def embedding_matrix(
        self,
        words: Iterable[str] | ArrowColumn,
        *,
        unknown: Literal["random", "zeros"] = "random",
        seed: int = 0,
    ) -> tuple[Float32Array, dict[str, int]]: ...

    @overload
    def embedding_matrix(
        self, words: Iterable[Word], *, unknown: Literal["random", "zeros"] = "random", seed: int = 0
    ) -> tuple[Float32Array, dict[Word, int]]: ...

    def embedding_matrix(
        self, words: ManyWords, *, unknown: Literal["random", "zeros"] = "random", seed: int = 0
    ) -> tuple[Float32Array, dict[Any, int]]:
        """A float32 matrix for an embedding layer, and each distinct word's row. Row 0 is padding.

        A word that the model can give no vector gets seeded uniform(-0.25, 0.25) values, or zeros
        with unknown="zeros".
        """
        if unknown not in ("random", "zeros"):
            raise OptionError(f"unknown must be 'random' or 'zeros', not {unknown!r}")
        if isinstance(words, str | bytes):
            raise TypeError("embedding_matrix takes a list of words, not one string")
        distinct = list(dict.fromkeys(as_sequence(words)))
        matrix, indexes = self._inner.lookup([b"", *distinct])
        matrix[0], indexes[0] = 0, 0
        if unknown == "random" and len(unseen := np.flatnonzero(indexes < 0)):
            lost = unseen[~matrix[unseen].any(axis=1)]
            matrix[lost] = np.random.default_rng(seed).uniform(-0.25, 0.25, (len(lost), self.dim))
        return matrix, dict(zip(distinct, range(1, len(distinct) + 1), strict=True))

    def to_gensim(self) -> "KeyedVectors":
        """gensim's KeyedVectors: the stored words with their vectors and counts, and no n-grams."""
        try:
            from gensim.models import KeyedVectors
        except ModuleNotFoundError:
            raise MissingExtraError.naming("to_gensim", "gensim") from None

        core, size, result = self._core, len(self), KeyedVectors(self.dim)
        result.vectors, result.index_to_key = core.rows(np.arange(size)), core.words(0, size)
        result.key_to_index, result.next_index = (
            dict(zip(result.index_to_key, range(size), strict=True)),
            size,
        )
        if (counts := self._inner.counts(core.contents.vocabulary, size)) is not None:
            result.expandos["count"] = counts
        return result


def inner(model: Model) -> Inner:
    """The package's own way into a model. It is not public."""
    return model._inner  # noqa: SLF001


def embed_by(
    model: Model, rule: kernels.Rule, texts: Any, out: np.ndarray | None = None, threads: int | None = None
) -> np.ndarray:
    """`embed` under a rule from `Inner.rule`, which may lead into another space. It is not public."""
    return model._embed(texts, rule, False, out, threads)  # noqa: SLF001


def _reopen(*versions: tuple[str, str]) -> Model:
    return Model(*(locate(path, digest) for path, digest in versions))
