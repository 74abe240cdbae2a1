"""datatrove's two fastText filters, with ftstore in the place of fasttext. Needs the 'datatrove' extra.

They inherit every rule from datatrove's own, and replace only the model.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, Self

from ftstore.adapting.common import as_model
from ftstore.errors import MissingExtraError
from ftstore.fasttext import FastText
from ftstore.io.disk import StrPath
from ftstore.model import Model
from ftstore.model.predicting import no_such_label

try:
    from datatrove.io import cached_asset_path_or_download
    from datatrove.pipeline import filters
    from datatrove.pipeline.writers.disk_base import DiskWriter
    from datatrove.utils.lid import FastTextLID
except ImportError as error:
    raise MissingExtraError.naming("ftstore.datatrove", "datatrove") from error

__all__ = ["FastTextClassifierFilter", "LanguageFilter"]

LabelScores = tuple[str, float] | list[tuple[str, float]]


class _WithoutFastText:
    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # datatrove's own would refuse to make the step unless fasttext is installed.
        return object.__new__(cls)


class LanguageFilter(_WithoutFastText, filters.LanguageFilter):
    """Takes datatrove's arguments. `model` is a path, URL or `Model` to use in place of the backend's."""

    model: Any

    if TYPE_CHECKING:  # spelt out for editors only, so that the defaults stay datatrove's

        def __init__(
            self,
            languages: list[str] | str | None = ...,
            language_threshold: float = ...,
            exclusion_writer: DiskWriter | None = ...,
            backend: Literal["ft176", "glotlid"] = ...,
            label_only: bool = ...,
            keep_top_pairs_threshold: float = ...,
            *,
            model: Model | StrPath | None = None,
        ) -> None: ...

    else:

        def __init__(self, *args: Any, model: Model | StrPath | None = None, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            self.model = _Identifier(self.model, model)


class FastTextClassifierFilter(_WithoutFastText, filters.FastTextClassifierFilter):
    """Takes datatrove's arguments. `model_url` may also be an .fts file or a `Model`."""

    _model: FastText | None

    if TYPE_CHECKING:  # datatrove's own says that `model_url` is a string

        def __init__(
            self,
            model_url: Model | StrPath,
            keep_labels: LabelScores | None = ...,
            remove_labels: LabelScores | None = ...,
            save_labels_in_metadata: bool = ...,
            exclusion_writer: DiskWriter | None = ...,
            newline_replacement: str = ...,
            filter_mode: str = ...,
        ) -> None: ...

    @property
    def model(self) -> FastText:
        if self._model is None:
            model = _opened(self.model_url, "filters", "fasttext")
            _check_labels(model, [label for label, _ in self.keep_labels or self.remove_labels or ()])
            self._model = model
        return self._model


class _Identifier(FastTextLID):
    _model: FastText | None

    def __init__(self, backend: FastTextLID, source: Model | StrPath | None) -> None:
        super().__init__(backend.languages, backend.k)
        self.source, self.folder = backend.MODEL_URL if source is None else source, backend.MODEL_SUBFOLDER

    @property
    def model(self) -> FastText:
        if self._model is None:
            model = _opened(self.source, "lid", self.folder)
            _check_labels(model, self.languages or ())
            self._model = model
        return self._model


def _check_labels(model: FastText, wanted: Iterable[str]) -> None:
    """A label that the model lacks would match no document, and a whole run would keep none or all."""
    labels = [label.removeprefix("__label__") for label in model.labels]
    for label in wanted:
        if label not in labels:
            raise no_such_label(model.model.name, str(label), labels)


def _opened(source: Model | StrPath, namespace: str, folder: str) -> FastText:
    """A URL is downloaded to where datatrove's own steps keep it. A file is mapped where it lies."""
    if isinstance(source, str) and "://" in source:
        source = cached_asset_path_or_download(source, namespace=namespace, subfolder=folder, desc="model")
    model = as_model(source)
    model.predict([])  # refuses a model that is no classifier
    return FastText(model)
