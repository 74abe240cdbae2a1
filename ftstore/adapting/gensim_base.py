"""The gensim adapter's loaders, its whole arrays, and the calls that gensim itself answers on a copy."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

import numpy as np

from ftstore import kernels
from ftstore.adapting.common import as_word_model
from ftstore.errors import MissingExtraError, OptionError
from ftstore.format.contents import Ngrams
from ftstore.io.disk import StrPath
from ftstore.model import Model, Word, inner
from ftstore.model.hints import ArrowColumn, Float32Array, Int64Array
from ftstore.system import parallel
from ftstore.system.caching import cached_property

if TYPE_CHECKING:
    from gensim.models import KeyedVectors
    from numpy.typing import DTypeLike

T = TypeVar("T")
Key = Word | int | np.integer[Any]  # a word, or its index
Correlation = tuple[float, float]  # a coefficient and its p-value


class KeyedVectorsBase(kernels.Reader):
    """The base of `ftstore.gensim.KeyedVectors`."""

    if TYPE_CHECKING:  # these are the compiled base class's, whose annotations are C types

        def __getitem__(self, key: Key | Iterable[Key] | ArrowColumn) -> Float32Array: ...
        def __len__(self) -> int: ...

        @overload
        def get(self, word: Word, default: None = None) -> Float32Array | None: ...
        @overload
        def get(self, word: Word, default: T) -> Float32Array | T: ...
        def get(self, word: Word, default: object = None) -> object: ...

    def __init__(self, model: Model | StrPath) -> None:
        self.model = as_word_model(model)
        # Indexing with a word, and `len`, are the compiled base class's.
        self._attach(inner(self.model))

    @classmethod
    def load(
        cls, fname: StrPath | None = None, mmap: str | None = None, *, fname_or_handle: StrPath | None = None
    ) -> Self:
        """As `ftstore.gensim.load`. The file is mapped whatever `mmap` says."""
        path = fname_or_handle if fname is None else fname
        if path is None:
            raise TypeError("load() needs the path of a model")
        return cls(path)

    @classmethod
    def load_word2vec_format(
        cls,
        fname: StrPath,
        fvocab: StrPath | None = None,
        binary: bool = False,
        encoding: str = "utf8",
        unicode_errors: str = "strict",
        limit: int | None = None,
        datatype: "DTypeLike" = np.float32,
        no_header: bool = False,
    ) -> Self:
        """As `load`, since the content tells the format. Options that would change the model are refused."""
        if fvocab is not None or encoding.lower().replace("-", "") != "utf8" or np.dtype(datatype) != "f4":
            raise OptionError(f"{fname}: fvocab, encoding and datatype cannot be set; convert it with gensim")
        loaded = cls(fname)
        if limit and limit < len(loaded):
            raise OptionError(
                f"{fname}: rows take no memory, so drop `limit`; "
                "restrict_vocab narrows a search, and `ftstore build --max-words` a model"
            )
        return loaded

    def save_word2vec_format(
        self, fname: StrPath, fvocab: None = None, binary: bool = False, **others: Any
    ) -> None:
        if name := "fvocab" if fvocab is not None else min(others, default=None):
            raise OptionError(f"for {name}, use kv.model.to_gensim().save_word2vec_format")
        from ftstore.exporting import export

        export(self.model, fname, format="binary" if binary else "text")

    def _stored_rows(self, at: slice, unit: bool = False) -> np.ndarray:
        return self._core.rows(np.arange(at.start, at.stop), unit)

    @cached_property
    def vectors(self) -> Float32Array:
        """Every stored row, decoded into memory on first use and then kept."""
        return _frozen(self._stored_rows(slice(0, len(self))))

    def get_normed_vectors(self) -> Float32Array:
        return self._stored_rows(slice(0, len(self)), True)

    @cached_property
    def norms(self) -> Float32Array:
        """Every stored row's length, measured on first use and then kept."""
        norms = np.empty(len(self), np.float32)
        for at in parallel.slices(len(self), 1024):
            norms[at] = np.linalg.norm(self._stored_rows(at).astype(float), axis=1)
        return _frozen(norms)

    def fill_norms(self, force: bool = False) -> None:
        """Nothing needs filling: searches do not use `norms`, which fills itself."""

    def init_sims(self, replace: bool = False) -> None:
        if replace:
            raise OptionError("the model is read-only; use get_vector(key, norm=True) for unit vectors")

    @staticmethod
    def cosine_similarities(vector_1: np.ndarray, vectors_all: np.ndarray) -> np.ndarray:
        lengths = np.linalg.norm(vectors_all, axis=1) * np.linalg.norm(vector_1)
        return np.dot(vectors_all, vector_1) / np.where(lengths == 0, 1, lengths)

    @property
    def next_index(self) -> int:
        return len(self)

    @cached_property
    def expandos(self) -> dict[str, Int64Array]:
        counts = inner(self.model).counts(self._core.contents.vocabulary, len(self))
        return {} if counts is None else {"count": _frozen(counts)}

    @property
    def _ngrams(self) -> Ngrams:
        if (ngrams := self._core.contents.ngrams) is None:
            raise AttributeError(f"{self.model.name}: this model has no n-grams")
        return ngrams

    @property
    def min_n(self) -> int:
        return self._ngrams.minn

    @property
    def max_n(self) -> int:
        return self._ngrams.maxn

    @property
    def bucket(self) -> int:
        return self._ngrams.buckets

    @property
    def compatible_hash(self) -> bool:
        return bool(self._ngrams)

    @cached_property
    def vectors_ngrams(self) -> Float32Array:
        """A row for each bucket, decoded on first use and then kept; zeros for one that was dropped."""
        return _frozen(self._core.bucket_rows(np.arange(self._ngrams.buckets) % self._ngrams.slots))

    def vectors_for_all(
        self, keys: Iterable[Word], allow_inference: bool = True, copy_vecattrs: bool = False
    ) -> "KeyedVectors":
        """gensim's own KeyedVectors, with those of `keys` that have a vector."""
        try:
            from gensim.models import KeyedVectors
        except ModuleNotFoundError:
            raise MissingExtraError.naming("vectors_for_all", "gensim") from None

        kept = [key for key in dict.fromkeys(keys) if key in (self if allow_inference else self.model)]
        result = KeyedVectors(self.model.dim)
        result.vectors, result.index_to_key, result.next_index = self[kept], kept, len(kept)
        result.key_to_index = {key: index for index, key in enumerate(kept)}
        if copy_vecattrs and self.model.count("") is not None:
            result.expandos["count"] = np.array(list(map(self.model.count, kept)), np.int64)
        return result

    def wmdistance(self, document1: Sequence[str], document2: Sequence[str], norm: bool = True) -> float:
        return self.vectors_for_all([*document1, *document2]).wmdistance(document1, document2, norm)

    def _first(self, words: int | None) -> "KeyedVectors":
        return self.vectors_for_all(inner(self.model).words(slice(0, words or len(self))))

    def evaluate_word_pairs(
        self,
        pairs: StrPath,
        delimiter: str = "\t",
        encoding: str = "utf8",
        restrict_vocab: int | None = 300_000,
        case_insensitive: bool = True,
        dummy4unknown: bool = False,
    ) -> tuple[Correlation, Correlation, float]:
        """gensim's scores, on a copy of the first `restrict_vocab` rows. `ftstore.evaluate` needs none."""
        return self._first(restrict_vocab).evaluate_word_pairs(
            pairs, delimiter, encoding, restrict_vocab, case_insensitive, dummy4unknown
        )

    def evaluate_word_analogies(
        self,
        analogies: StrPath,
        restrict_vocab: int | None = 300_000,
        case_insensitive: bool = True,
        dummy4unknown: bool = False,
        similarity_function: str = "most_similar",
    ) -> tuple[float, list[dict[str, Any]]]:
        return self._first(restrict_vocab).evaluate_word_analogies(
            analogies, restrict_vocab, case_insensitive, dummy4unknown, similarity_function
        )


def _frozen(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array
