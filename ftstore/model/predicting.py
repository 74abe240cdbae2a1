"""A classifier's answers for a batch of texts, as lists and as arrays."""

from collections.abc import Callable, Iterable
from heapq import nlargest
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from ftstore import kernels
from ftstore.errors import OptionError, quoted
from ftstore.model.hints import Tokenizer
from ftstore.model.texts import as_batch, is_one_text

R = TypeVar("R")

_SUGGESTED_LABELS = 3


class Batch:
    """Texts for a `Model` to label, with the options of `Model.predict`."""

    def __init__(
        self,
        model: Any,
        texts: Any,
        tokenizer: Tokenizer | None = None,
        lower: bool | None = None,
        threads: int | None = None,
        as_written: bool = False,
    ) -> None:
        self.model, self.threads, self.tally = model, threads, kernels.Tally()
        self.core, self.rule = model._core, model._inner.rule(tokenizer, lower)  # noqa: SLF001
        self.mends = lower is not False and not as_written
        kernels.check_classifier(self.core)
        self.one = is_one_text(texts)
        self.texts = (texts,) if self.one else as_batch(texts)
        self.label_count: int = self.core.contents.classifier.labels.words.size

    def _run(self, function: Callable[[slice], R]) -> list[R]:
        return self.model._in_chunks(function, self.texts, self.rule, self.threads, self.tally)  # noqa: SLF001

    def predictions(self, k: int, threshold: float, shape: int | None = None) -> list[Any]:
        """`shape` is one of those of `kernels.predict`; pairs by default."""
        kernels.check_classifier(self.core, k)
        core, texts, shape = self.core, self.texts, kernels.PAIRS if shape is None else shape
        chunks = self._run(
            lambda at: kernels.predict(
                core, texts[at], self.rule, self.mends, k, threshold, self.tally, shape
            )
        )
        return list(chain.from_iterable(chunks))

    def top_labels(self, k: int, threshold: float) -> tuple[np.ndarray, np.ndarray]:
        """Int32 indexes of labels and float32 probabilities, both (texts, k); -1 and 0 for no label."""
        kernels.check_classifier(self.core, k)
        shape = len(self.texts), self.label_count if k < 0 else min(k, self.label_count)
        indexes, out = np.empty(shape, np.int32), np.empty(shape, np.float32)
        self._run(
            lambda at: kernels.write_top_labels(
                self.core, self.texts[at], self.rule, self.mends, threshold, indexes[at], out[at], self.tally
            )
        )
        return indexes, out

    def columns(self, k: int, threshold: float) -> dict[str, np.ndarray]:
        indexes, probabilities = self.top_labels(k, threshold)
        # Not None for a missing label: polars takes no such array for strings. Nor an empty one of objects.
        names = np.array([*self.model.labels, ""], object if len(indexes) else str)
        found = {}
        for rank in range(indexes.shape[1]):
            suffix = f"_{rank + 1}" if rank else ""
            found[f"label{suffix}"] = names[indexes[:, rank]]
            found[f"probability{suffix}"] = np.ascontiguousarray(probabilities[:, rank])
        return found

    def probabilities(self, labels: str | Iterable[str] | None) -> np.ndarray:
        if labels is None:
            wanted = np.arange(self.label_count, dtype=np.int32)
        else:
            names = [labels] if isinstance(labels, str | bytes) else labels
            wanted = np.array([self._index(label) for label in names], np.int32)
        out = np.empty((len(self.texts), len(wanted)), np.float32)
        self._run(
            lambda at: kernels.write_probabilities(
                self.core, self.texts[at], self.rule, self.mends, wanted, out[at], self.tally
            )
        )
        return out[0 if self.one else slice(None), 0 if isinstance(labels, str | bytes) else slice(None)]

    def _index(self, label: str | bytes) -> int:
        if (index := kernels.label_index(self.core, label)) < 0:
            raise no_such_label(self.core.name, label, self.model.labels)
        return index


def nearest_labels(wanted: str, labels: list[str], count: int) -> list[str]:
    """Those that are spelt most like `wanted`, in any case. First come its longer and shorter forms."""
    from difflib import SequenceMatcher

    def bare(label: str) -> str:
        return label.removeprefix("__label__").casefold()

    def likeness(label: str) -> tuple[bool, float]:
        ours, theirs = bare(wanted), bare(label)
        return ours.startswith(theirs) or theirs.startswith(ours), SequenceMatcher(None, ours, theirs).ratio()

    return nlargest(count, labels, likeness)


def no_such_label(name: str, label: str | bytes, labels: list[str]) -> OptionError:
    wanted = label.decode("utf-8", "replace") if isinstance(label, bytes) else label
    nearest = ", ".join(map(quoted, nearest_labels(wanted, labels, _SUGGESTED_LABELS)))
    return OptionError(f"{name}: it has no label {quoted(label)}; the nearest are {nearest}")
