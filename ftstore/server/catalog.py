"""The models that a server offers, each looked up afresh for every request."""

import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import ftstore
from ftstore.errors import FormatError
from ftstore.model import Model
from ftstore.server.replies import Refusal, shown

_NAMES_LISTED = 20


class Served(NamedTuple):
    """One version of a model. A request keeps it to the end, whatever is swapped meanwhile."""

    name: str
    model: Model
    labels: int  # 0 unless it is a classifier
    slow_tokenizer: bool


class Catalog:
    def __init__(self, models: Mapping[str, Model], only: str | None = None) -> None:
        self._models, self._only = models, only

    def names(self) -> list[str]:
        return sorted(name for name in self._models if self._only in (None, name))

    def find(self, name: str | None) -> Served:
        """A request may leave the name out while there is one model."""
        if name is None:
            if len(names := self.names()) != 1:
                raise Refusal(400, "missing_field", f"'model' is required; {self._offer()}", "model")
            name = names[0]
        model = self._models.get(name) if self._only in (None, name) else None
        if model is None:
            raise self._not_found(name)
        contents = model._core.contents
        labels = 0 if contents.classifier is None else contents.classifier.labels.words.size
        return Served(name, model, labels, contents.tokenizer == "jieba")

    def listing(self) -> list[dict[str, Any]]:
        """Each model as OpenAI's API lists it, with its shape and version. A store's stay unopened."""
        if isinstance(self._models, ftstore.Store):
            facts = [(e.name, e.added, e.dim, e.words, e.digest) for e in self._models.entries()]
        else:
            facts = [(name, _modified(m), m.dim, len(m), m.digest or "") for name, m in self._models.items()]
        return [
            {"id": name, "object": "model", "created": int(created), "owned_by": "ftstore"}
            | {"dim": dim, "words": words, "content_hash": digest}
            for name, created, dim, words, digest in facts
            if self._only in (None, name)
        ]

    def describe(self, name: str) -> dict[str, Any]:
        for entry in self.listing():
            if entry["id"] == name:
                return entry
        raise self._not_found(name)

    def _not_found(self, name: str) -> Refusal:
        return Refusal(404, "model_not_found", f"there is no model {shown(name)}; {self._offer()}", "model")

    def _offer(self) -> str:
        names = self.names()
        listed = ", ".join(map(shown, names[:_NAMES_LISTED])) + (", ..." if names[_NAMES_LISTED:] else "")
        return f"this server has {listed or 'none'}"


def _modified(model: Model) -> float:
    try:
        return os.path.getmtime(model.path or "")
    except OSError:
        return 0


class WatchedFile(Mapping[str, Model]):
    """One .fts file under one name. When another is renamed into its place, that one is served."""

    def __init__(self, path: str, name: str | None = None) -> None:
        self._path, self._name = path, Path(path).stem if name is None else name
        self._seen = self._version()
        self._model = ftstore.open(path)

    def __iter__(self) -> Iterator[str]:
        yield self._name

    def __len__(self) -> int:
        return 1

    def __getitem__(self, name: str) -> Model:
        if name != self._name:
            raise KeyError(name)
        if (version := self._version()) != self._seen:
            self._seen = version
            try:
                self._model = ftstore.open(self._path)
            except FormatError as error:
                logging.getLogger("ftstore").warning("%s; still serving the previous version", error)
        return self._model

    def _version(self) -> tuple[int, ...] | None:
        try:
            status = os.stat(self._path)
        except OSError:
            return None
        return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns
