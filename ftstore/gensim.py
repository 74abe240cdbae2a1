"""gensim's read API over a mapped file: change the line that loads the model, and keep the rest."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from numbers import Integral
from typing import Any, Protocol, Self, TypeVar, Unpack, overload

import numpy as np

from ftstore import kernels
from ftstore.adapting.common import lacking
from ftstore.adapting.gensim_base import Key, KeyedVectorsBase
from ftstore.adapting.gensim_views import Indexes, Keys
from ftstore.errors import OptionError
from ftstore.io.disk import StrPath
from ftstore.model import Model, inner, search
from ftstore.model.geometry import unit_vector
from ftstore.model.hints import Float32Array, Neighbours, Query, SearchOptions, Vector
from ftstore.model.texts import as_sequence
from ftstore.sources.in_place import SourceModel
from ftstore.sources.in_place_files import not_finite

T = TypeVar("T")
K = TypeVar("K", bound=Key)

_FEW = 10  # up to this many pairs take less time one by one than numpy takes to start
_NEAR = 500  # up to this rank, a search that skips rows is quicker than scoring every word


class Indexer(Protocol):
    """Such as gensim's AnnoyIndexer."""

    def most_similar(self, vector: Any, num_neighbors: int, /) -> Any: ...


@lacking(
    {
        "add_vector add_vectors allocate_vecattrs set_vecattr resize_vectors intersect_word2vec_format "
        "sort_by_descending_frequency unit_normalize_all adjust_vectors init_post_load "
        "recalc_char_ngram_buckets add_lifecycle_event lifecycle_events": (
            "the model is read-only; kv.model.to_gensim() gives a copy that can change"
        ),
        "save": "use ftstore.build(source, target), or pickle the adapter, which holds only the path",
        "buckets_word vectors_vocab": "a stored word's n-grams are already in its vector; use kv.vectors",
        "vectors_lockf vectors_vocab_lockf vectors_ngrams_lockf": "it serves only training",
        "mapfile_path": "use kv.model.path",
        "log_accuracy log_evaluate_word_pairs": "the evaluate methods log through gensim",
        "similarity_unseen_docs": "it belongs to Doc2Vec",
        "index2word index2entity": "gensim 4 removed it; use index_to_key",
        "vocab": "gensim 4 removed it; use key_to_index and get_vecattr",
        "vectors_norm": "gensim 4 removed it; use get_normed_vectors()",
    }
)
class KeyedVectors(KeyedVectorsBase):
    """Answers as gensim's KeyedVectors does, or its FastTextKeyedVectors if the model has n-grams.

    As in gensim, a key is a word or a word's index. docs/migrating.md lists the main differences.

    These are the smaller ones:

    - A returned vector is the caller's own copy, and a score is a Python float.
    - Among neighbours with equal scores, the earlier word comes first.
    - `distances` composes an unseen word among `other_words`, where gensim raises KeyError.
    - In a model with buckets but maxn=0, `in` is true only for stored words.
    - `next_index` is the number of words, and `norms` is measured on first use.
    - `vectors_for_all(copy_vecattrs=True)` gives an unseen word a count of 0.
    - `init_sims(replace=True)` raises OptionError. So does `load_word2vec_format` with `limit`, `fvocab`,
      `encoding` or `datatype`.
    - gensim itself runs the two evaluate methods, on a copy of the first `restrict_vocab` rows.
    """

    # On a compiled base class, slots are quicker to read than other attributes.
    __slots__ = ("_composes", "_index", "_similarity", "_vector")

    def __init__(self, model: Model | StrPath) -> None:
        super().__init__(model)
        model, core = self.model, inner(self.model).core
        self.name, self.vector_size = model.name, model.dim
        self.index_to_key, self.key_to_index = Keys(model), Indexes(model)
        self._composes = model.composes
        self._vector, self._index, self._similarity = core.vector, core.index, core.similarity
        if isinstance(model, SourceModel):
            self._similarity = model.similarity

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model,)

    def __repr__(self) -> str:
        return f"<ftstore.gensim.KeyedVectors over {self.model!r}>"

    def __iter__(self) -> Iterator[str]:
        return iter(self.model)

    def __contains__(self, key: object) -> bool:
        return self._composes or self.has_index_for(key)

    @property
    def wv(self) -> Self:
        """For code that loaded a whole Word2Vec or FastText model."""
        return self

    def _word(self, key: Any) -> Any:
        return self._core.word(self.get_index(key)) if isinstance(key, Integral) else key

    def _vectors(self, key: Any) -> np.ndarray:
        if isinstance(key, Integral):
            return self.get_vector(int(key))
        keys = as_sequence(key)
        try:
            return self.model[keys]
        except TypeError:
            return self.model[list(map(self._word, keys))]

    @overload
    def get_index(self, key: object, default: None = None) -> int: ...
    @overload
    def get_index(self, key: object, default: T) -> int | T: ...
    def get_index(self, key: object, default: object = None) -> object:
        if isinstance(key, (str, bytes)):
            if (index := self._index(key)) >= 0:
                return index
        elif isinstance(key, Integral) and 0 <= int(key) < len(self):
            return key
        if default is None:
            raise KeyError(key)
        return default

    def has_index_for(self, key: object) -> bool:
        return self._index(key) >= 0 if isinstance(key, str) else self.get_index(key, -1) >= 0

    def get_vector(self, key: Key | None = None, norm: bool = False, word: Key | None = None) -> Float32Array:
        """gensim calls the key `word` in a model with n-grams."""
        if key is None:
            key = word
        try:
            vector = self._vector(key, norm)
        except TypeError:
            vector = self._vector(self._word(key), norm)
        if vector is None:
            raise KeyError(key)
        return vector

    word_vec = get_vector

    def get_vecattr(self, key: Key, attr: str) -> int:
        """Only "count" is stored."""
        count = self.model.count(self._word(self.get_index(key)))
        if attr != "count" or count is None:
            raise KeyError(attr)
        return count

    def _is_key(self, key: Any) -> bool:
        """As in gensim, what could not be in a dict is a mistake, and not a missing word."""
        hash(key)
        return isinstance(key, str | bytes) or self.has_index_for(key)

    def _rows(self, keys: Sequence[Any], unit: bool, ignore_missing: bool) -> tuple[np.ndarray, np.ndarray]:
        """A row for each key or vector, and whether it has one. `unit` leaves vectors as they are."""
        given = {}
        try:
            rows, indexes = self._core.vectors(keys)
        except TypeError:
            given = {at: key for at, key in enumerate(keys) if isinstance(key, np.ndarray)}
            absent = [at for at, key in enumerate(keys) if at not in given and not self._is_key(key)]
            blank = {*given, *absent}
            rows, indexes = self._core.vectors(
                ["" if at in blank else self._word(k) for at, k in enumerate(keys)]
            )
            rows[absent], indexes[absent] = 0, -2
        if isinstance(self.model, SourceModel) and not (finite := np.isfinite(rows).all(axis=1)).all():
            raise not_finite(self.name, f"the vector of {keys[int(finite.argmin())]!r}")
        if unit:
            rows /= _lengths(rows)
        for at, vector in given.items():
            rows[at], indexes[at] = vector, 0
        present = indexes >= (-1 if self._composes else 0)
        if not ignore_missing and not present.all():
            raise KeyError(keys[int(present.argmin())])
        return rows, present

    def get_mean_vector(
        self,
        keys: Iterable[Key | np.ndarray],
        weights: Vector | None = None,
        pre_normalize: bool = True,
        post_normalize: bool = False,
        ignore_missing: bool = True,
    ) -> Float32Array:
        keys = list(keys)
        if not keys:
            raise OptionError("a mean needs at least one word or vector")
        if weights is not None and np.shape(weights) != (len(keys),):
            raise OptionError(f"there are {len(keys)} keys but the weights have shape {np.shape(weights)}")
        rows, present = self._rows(keys, pre_normalize, ignore_missing)
        if weights is None:
            mean = present.astype(np.float32) @ rows / (int(np.count_nonzero(present)) or 1)
        else:
            shares = present * np.asarray(weights, np.float32)
            mean = shares @ rows / (np.abs(shares).sum() or 1)
        return unit_vector(mean) if post_normalize else mean

    def get_sentence_vector(self, sentence: str | Iterable[str]) -> Float32Array:
        """A string is split into words; gensim would average its letters."""
        if isinstance(sentence, str):
            sentence = self.model.tokenize(sentence, pooling="mean")
        return self.get_mean_vector(sentence)

    def similarity(self, w1: Key, w2: Key) -> float:
        try:
            return self._similarity(w1, w2)
        except TypeError:
            return self._similarity(self._word(w1), self._word(w2))

    def distance(self, w1: Key, w2: Key) -> float:
        return 1 - self.similarity(w1, w2)

    def n_similarity(self, ws1: Collection[Key], ws2: Collection[Key]) -> float:
        if not len(ws1) or not len(ws2):
            raise ZeroDivisionError("n_similarity needs at least one word on each side")
        left, right = (
            self._rows(list(words), False, True)[0].sum(axis=0, dtype=float) for words in (ws1, ws2)
        )
        return float(left.dot(right)) / ((float(left.dot(left)) * float(right.dot(right))) ** 0.5 or 1)

    def _direction(self, key: Any) -> np.ndarray:
        if isinstance(key, (str, bytes, Integral)):
            return self.get_vector(self._word(key), norm=True)
        return search.make_query(self._core, [np.asarray(key, np.float32)], None).vector

    def _cosines(self, vectors: np.ndarray, restrict_vocab: int | None = None) -> np.ndarray:
        span = search.word_span(len(self), 0, None, restrict_vocab)
        inner(self.model).check_searchable(span)
        return search.cosines(self._core, vectors, span)

    def distances(self, word_or_vector: Key | Vector, other_words: Iterable[Key] = ()) -> Float32Array:
        others = list(other_words)
        if not others:
            return 1 - self._cosines(self._direction(word_or_vector)[None])[0]
        if isinstance(word_or_vector, str) and len(others) <= _FEW:
            return np.array([1 - self.similarity(word_or_vector, other) for other in others], np.float32)
        return 1 - self._rows(others, True, False)[0] @ self._direction(word_or_vector)

    @overload
    def most_similar(
        self,
        positive: Query | None = None,
        negative: Query | None = None,
        topn: int = 10,
        clip_start: int = 0,
        clip_end: int | None = None,
        restrict_vocab: int | None = None,
        indexer: Indexer | None = None,
        **options: Unpack[SearchOptions],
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
        indexer: Indexer | None = None,
        **options: Unpack[SearchOptions],
    ) -> Float32Array: ...

    def most_similar(
        self,
        positive: Query | None = None,
        negative: Query | None = None,
        topn: int | None = 10,
        clip_start: int = 0,
        clip_end: int | None = None,
        restrict_vocab: int | None = None,
        indexer: Indexer | None = None,
        **options: Unpack[SearchOptions],
    ) -> Neighbours | Float32Array:
        """`options` are Model.most_similar's: `approximate` and `threads`."""
        if indexer is not None and topn is not None:
            return indexer.most_similar(search.make_query(self._core, positive, negative).vector, topn)
        # mypy gives up on matching so many unions against the overloads.
        most_similar: Callable[..., Neighbours | Float32Array] = self.model.most_similar
        return most_similar(positive, negative, topn, clip_start, clip_end, restrict_vocab, **options)

    @overload
    def similar_by_key(
        self, key: Key | Vector, topn: int = 10, restrict_vocab: int | None = None
    ) -> Neighbours: ...
    @overload
    def similar_by_key(
        self, key: Key | Vector, topn: None = ..., restrict_vocab: int | None = None
    ) -> Float32Array: ...
    def similar_by_key(
        self, key: Key | Vector, topn: int | None = 10, restrict_vocab: int | None = None
    ) -> Neighbours | Float32Array:
        return self.model.most_similar([key], topn=topn, restrict_vocab=restrict_vocab)

    @overload
    def similar_by_word(self, word: Key, topn: int = 10, restrict_vocab: int | None = None) -> Neighbours: ...
    @overload
    def similar_by_word(
        self, word: Key, topn: None = ..., restrict_vocab: int | None = None
    ) -> Float32Array: ...
    def similar_by_word(
        self, word: Key, topn: int | None = 10, restrict_vocab: int | None = None
    ) -> Neighbours | Float32Array:
        return self.similar_by_key(word, topn, restrict_vocab)

    @overload
    def similar_by_vector(
        self, vector: Vector, topn: int = 10, restrict_vocab: int | None = None
    ) -> Neighbours: ...
    @overload
    def similar_by_vector(
        self, vector: Vector, topn: None = ..., restrict_vocab: int | None = None
    ) -> Float32Array: ...
    def similar_by_vector(
        self, vector: Vector, topn: int | None = 10, restrict_vocab: int | None = None
    ) -> Neighbours | Float32Array:
        return self.similar_by_key(vector, topn, restrict_vocab)

    @overload
    def most_similar_cosmul(
        self,
        positive: Query | None = None,
        negative: Query | None = None,
        topn: int = 10,
        restrict_vocab: int | None = None,
    ) -> Neighbours: ...

    @overload
    def most_similar_cosmul(
        self,
        positive: Query | None = None,
        negative: Query | None = None,
        topn: None = ...,
        restrict_vocab: int | None = None,
    ) -> Float32Array: ...

    def most_similar_cosmul(
        self,
        positive: Query | None = None,
        negative: Query | None = None,
        topn: int | None = 10,
        restrict_vocab: int | None = None,
    ) -> Neighbours | Float32Array:
        if topn is not None and topn < 1:
            return []
        wanted, unwanted = search.terms_of(positive), search.terms_of(negative)
        if not wanted:
            raise OptionError("a search needs at least one positive word or vector")
        terms = wanted + unwanted
        vectors = self._rows(terms, True, False)[0]
        # A vector counts with its length, as in gensim, but the scan takes unit vectors.
        lengths = _lengths(vectors)
        shifted = (1 + lengths * self._cosines(vectors / lengths, restrict_vocab)) / 2
        scores = shifted[: len(wanted)].prod(axis=0) / (shifted[len(wanted) :].prod(axis=0) + 1e-6)
        if topn is None:
            return scores
        excluded = frozenset(self.get_index(term, -1) for term in terms)
        rank = max(len(scores) - topn - len(excluded), 0)
        best = np.flatnonzero(scores >= np.partition(scores, rank)[rank : rank + 1])
        found = list(zip(scores[best].tolist(), best.tolist(), strict=True))
        return kernels.ranked(self._core, found, excluded, min(topn, len(found)))

    def relative_cosine_similarity(self, wa: Key, wb: Key, topn: int = 10) -> float:
        """The words' cosine, over the sum of `wa`'s cosines with its `topn` neighbours."""
        if not (nearest := self.similar_by_key(wa, topn)):
            raise OptionError(f"{wa!r} has no neighbours to compare with")
        return self.similarity(wa, wb) / sum(cosine for _, cosine in nearest)

    def most_similar_to_given(self, key1: Key, keys_list: Sequence[K] | np.ndarray) -> K:
        if not len(keys_list):
            raise OptionError("there are no keys to choose from")
        return keys_list[int(self.distances(key1, keys_list).argmin())]

    def rank_by_centrality(self, words: Iterable[str], use_norm: bool = True) -> list[tuple[float, str]]:
        used = [word for word in words if word in self]
        if not used:
            raise OptionError("none of the words has a vector")
        rows = self._rows(used, use_norm, True)[0]
        return sorted(zip((rows @ unit_vector(rows.sum(axis=0))).tolist(), used, strict=True), reverse=True)

    def doesnt_match(self, words: Iterable[str]) -> str:
        return self.rank_by_centrality(words)[-1][1]

    def _closer(self, key1: Key, key2: Key) -> np.ndarray:
        """The indexes of the other words that are closer to `key1` than `key2` is, ascending."""
        first, second, direction = self.get_index(key1), self.get_index(key2), self._direction(key1)
        # A small sample tells whether `key2` can be that near, and so whether the search is worth a try.
        sample = self._core.rows(np.arange(0, len(self), len(self) // 256 + 1), True) @ direction
        if np.count_nonzero(sample > self.similarity(key1, key2)) * len(self) <= _NEAR * len(sample):
            near = dict(self.model.most_similar([direction], topn=_NEAR))
            if (limit := near.get(self._core.word(second))) is not None:
                closer = np.array(sorted(self._index(word) for word in near if near[word] > limit), int)
                return closer[closer != first]
        cosines = self._cosines(direction[None])[0]
        closer = np.flatnonzero(cosines > cosines[second])
        return closer[closer != first]

    def closer_than(self, key1: Key, key2: Key) -> list[str]:
        return list(map(self._core.word, self._closer(key1, key2).tolist()))

    def words_closer_than(self, word1: Key, word2: Key) -> list[str]:
        return self.closer_than(word1, word2)

    def rank(self, key1: Key, key2: Key) -> int:
        return len(self._closer(key1, key2)) + 1


def _lengths(rows: np.ndarray) -> np.ndarray:
    """A column to divide the rows by. Their squares may not fit float32."""
    return np.maximum(np.sqrt(np.vecdot(rows, rows, dtype=float)), 1e-45).astype(np.float32)[:, None]


def load(path: StrPath) -> KeyedVectors:
    """Open an .fts file, or a binary source in place. For a store's, use `KeyedVectors(store[name])`."""
    return KeyedVectors(path)
