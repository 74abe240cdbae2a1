"""A scikit-learn transformer from texts to vectors."""

import os
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ftstore import opening
from ftstore.errors import MissingExtraError, ModelChangedError, OptionError
from ftstore.io.disk import StrPath
from ftstore.model import Model, inner
from ftstore.model.hints import Float32Array, ManyTexts, Pooling, Tokenizer
from ftstore.model.rules import splitter
from ftstore.system import parallel

try:
    from sklearn.base import BaseEstimator, TransformerMixin
except ImportError:
    raise MissingExtraError.naming("ftstore.sklearn", "sklearn") from None


class TextVectorizer(TransformerMixin, BaseEstimator):
    """Turns a column of texts into float32 (n, dim) with `Model.embed`, whose options these are.

    `model` is the path of an .fts file, or an open Model. A pickle holds no vectors. Fitting learns
    nothing, but notes the file's digest: the later steps of a pipeline are only right for those vectors.
    """

    pooling: Pooling | None = None  # for pickles from before the option

    def __init__(
        self,
        model: Model | StrPath,
        *,
        tokenizer: Tokenizer | None = None,
        lower: bool | None = None,
        pooling: Pooling | None = None,
        normalize: bool = False,
        threads: int | None = None,
    ) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self.lower = lower
        self.pooling = pooling
        self.normalize = normalize
        self.threads = threads

    def fit(self, X: ManyTexts | None = None, y: object = None) -> Self:
        splitter(self.tokenizer, False)
        parallel.thread_count(self.threads)
        self._opened: dict[str, Model] = {}
        inner(self._open()).rule(pooling=self.pooling)  # a file that cannot pool so says it now
        self.digest_ = self._open().digest
        return self

    if TYPE_CHECKING:  # scikit-learn's own has no annotations

        def fit_transform(self, X: ManyTexts, y: object = None, **fit_params: Any) -> Float32Array: ...

    def transform(self, X: ManyTexts) -> Float32Array:
        model = self._open()
        if getattr(self, "digest_", model.digest) != model.digest:
            raise ModelChangedError(
                f"{model.name}: this is not the model that the transformer was fitted with"
            )
        options = {
            name: getattr(self, name) for name in ("tokenizer", "lower", "pooling", "normalize", "threads")
        }
        return model.embed(_column(X), **options)

    def get_feature_names_out(
        self, input_features: object = None
    ) -> np.ndarray[tuple[int], np.dtype[np.object_]]:
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{index}" for index in range(self._open().dim)], object)

    def _open(self) -> Model:
        if isinstance(self.model, Model):
            return self.model
        path = os.fspath(self.model)
        if path not in getattr(self, "_opened", ()):
            self._opened = {path: opening.open(path)}
        return self._opened[path]

    def __getstate__(self) -> dict[str, Any]:
        # The path is opened again on first use, so a pipeline can move to where the file has another path.
        return {name: value for name, value in super().__getstate__().items() if name != "_opened"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.string = tags.input_tags.one_d_array = tags.input_tags.allow_nan = True
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = []
        return tags


def _column(texts: Any) -> Any:
    """A table of one column, as ColumnTransformer passes, would otherwise be read as lists of one token."""
    if isinstance(texts, str | bytes) or not hasattr(texts, "__iter__"):
        raise OptionError(f"expected a list or column of texts, not one {type(texts).__name__}")
    shape = getattr(texts, "shape", ())
    if len(shape) < 2:
        return texts
    if shape[1:] != (1,):
        raise OptionError(f"expected one column of texts, not a table of shape {shape}")
    return np.asarray(texts, object)[:, 0]
