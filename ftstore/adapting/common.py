"""What the gensim and fasttext adapters share."""

import os
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from ftstore import opening
from ftstore.errors import OptionError
from ftstore.io.disk import StrPath
from ftstore.model import Model, inner

T = TypeVar("T", bound=type)


def as_model(model: Model | StrPath) -> Model:
    if isinstance(model, Model):
        return model
    if isinstance(model, str | bytes | os.PathLike):
        return opening.open(model)
    raise TypeError(f"an adapter takes a path or an ftstore.Model, not {type(model).__name__}")


def as_word_model(given: Model | StrPath) -> Model:
    """gensim's and fastText's calls take a key for its row, which a token's spelling is not."""
    model = as_model(given)
    if inner(model).contents.subwords is not None:
        raise OptionError(f"{model.name}: this is a token model; use ftstore.open or ftstore.model2vec")
    return model


class Absent:
    """A name that the adapted library has and the adapter lacks. Reading it says what to use."""

    def __init__(self, name: str, advice: str) -> None:
        self.message = f"ftstore has no `{name}`: {advice}"

    def __get__(self, instance: Any, owner: Any = None) -> NoReturn:
        raise AttributeError(self.message)


def lacking(absent: dict[str, str]) -> Callable[[T], T]:
    """`absent` maps names, separated by spaces, to advice. A `__getattr__` would slow every call."""

    def decorate(cls: T) -> T:
        for names, advice in absent.items():
            for name in names.split():
                setattr(cls, name, Absent(name, advice))
        return cls

    return decorate
