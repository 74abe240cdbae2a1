"""A model's words as a sequence and as a mapping, for the gensim adapter."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, SupportsIndex, overload

from ftstore.model import Model, inner


class Keys(Sequence[str]):
    """`index_to_key`, read from the file on demand."""

    def __init__(self, model: Model) -> None:
        self._model, self._word = model, inner(model).core.word

    def __len__(self) -> int:
        return len(self._model)

    @overload
    def __getitem__(self, at: SupportsIndex) -> str: ...
    @overload
    def __getitem__(self, at: slice) -> list[str]: ...
    def __getitem__(self, at: Any) -> str | list[str]:
        if not isinstance(at, slice):
            return self._word(at if at >= 0 else at + len(self._model))
        span = range(len(self._model))[at]
        return (
            inner(self._model).words(slice(span.start, span.stop))
            if span.step == 1
            else list(map(self._word, span))
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self._model)

    def __contains__(self, word: object) -> bool:
        return word in self._model

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Keys | list) and len(other) == len(self) and list(other) == list(self)

    def copy(self) -> list[str]:
        return list(self)

    def __add__(self, other: list[str]) -> list[str]:
        return list(self) + other

    def __radd__(self, other: list[str]) -> list[str]:
        return other + list(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Keys, (self._model,)

    def index(self, word: Any, start: int = 0, stop: int | None = None) -> int:
        if (
            word in self._model
            and (found := inner(self._model).core.index(word)) in range(len(self))[start:stop]
        ):
            return found
        raise ValueError(f"{word!r} is not in the vocabulary")


class Indexes(Mapping[str, int]):
    """`key_to_index`, read from the file on demand."""

    def __init__(self, model: Model) -> None:
        self._model, self._index = model, inner(model).core.index

    def __len__(self) -> int:
        return len(self._model)

    def __getitem__(self, word: str) -> int:
        if isinstance(word, (str, bytes)) and (found := self._index(word)) >= 0:
            return found
        raise KeyError(word)

    def __iter__(self) -> Iterator[str]:
        return iter(self._model)

    def __contains__(self, word: object) -> bool:
        return word in self._model

    def copy(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self)}

    def __reduce__(self) -> tuple[Any, ...]:
        return Indexes, (self._model,)
