"""The types of what a model takes and gives, as users' editors show them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypedDict

import numpy as np

# As numpy.typing's NDArray, which a reader would have to import.
Float32Array = np.ndarray[tuple[Any, ...], np.dtype[np.float32]]
Float64Array = np.ndarray[tuple[Any, ...], np.dtype[np.float64]]
Int64Array = np.ndarray[tuple[Any, ...], np.dtype[np.int64]]


class ArrowColumn(Protocol):
    """pyarrow's columns iterate as its own scalars, and not as strings."""

    def to_pylist(self) -> list[Any]: ...


Word = str | bytes
ManyWords = Iterable[Word] | ArrowColumn

Vector = np.ndarray | Sequence[float]
WordVectors = Mapping[Any, Vector] | Iterable[tuple[Word, Vector]]  # a mapping's keys are words

OneText = str | bytes | None
# Strings, token lists, and any library's mark for a missing cell. mypy takes a mixed list for one of objects.
ManyTexts = Iterable[object]

# A word, a word's index, a vector, or a list of them or of (term, weight), which may be mixed too.
Query = Word | int | np.integer[Any] | Iterable[object]

Neighbours = list[tuple[str, float]]  # words and cosines, best first
Prediction = list[tuple[str, float]]  # labels and probabilities, best first

Pooling = Literal["mean", "semantic"]
TokenizerName = Literal["whitespace", "words", "auto", "jieba"]
TokenizerFunction = Callable[[str], Iterable[str]]
Tokenizer = TokenizerName | TokenizerFunction


class SearchOptions(TypedDict, total=False):
    approximate: bool | float
    threads: int | None
