"""The ways to split a text into tokens."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

from ftstore import kernels
from ftstore.errors import MissingExtraError, OptionError

Tokenizer = str | Callable[[str], Iterable[str]]
NAMES = ("whitespace", "words", "auto", "jieba")
_RULES = {"whitespace": None, "words": 1, "auto": 2}  # as in kernels/tokens.py


class Splitter(NamedTuple):
    """A tokenizer as the kernels take it: one of their own rules, or a Python `function` first."""

    classes: int | None  # which rule reads the characters' classes; None splits at ASCII white space
    function: Callable[[str], Iterable[str]] | None
    lower: bool

    def arguments(self, texts: Iterable[Any]) -> tuple[tuple[Any, ...], int | None, bool]:
        if self.function is None:
            return tuple(texts), self.classes, self.lower
        return tuple(map(self._apply, texts)), None, self.lower

    def _apply(self, text: Any) -> Any:
        if self.function is None or not isinstance(text, str | bytes):
            return text
        if self.lower:
            text = kernels.lowered(text)
        tokens = self.function(text.decode("utf-8", "surrogateescape") if isinstance(text, bytes) else text)
        if isinstance(tokens, str | bytes):
            raise TypeError("a tokenizer must return the tokens, not one string")
        return tokens


def splitter(tokenizer: Tokenizer | None, lower: bool) -> Splitter:
    if tokenizer is None or (isinstance(tokenizer, str) and tokenizer in _RULES):
        return Splitter(_RULES[tokenizer or "whitespace"], None, lower)
    if tokenizer == "jieba":
        return Splitter(None, _jieba(), lower)
    if callable(tokenizer):
        return Splitter(None, tokenizer, lower)
    raise OptionError(f"unknown tokenizer {tokenizer!r}: use a function or one of {', '.join(NAMES)}")


def tokenize(texts: Iterable[Any], tokenizer: Tokenizer | None, lower: bool = False) -> list[list[str]]:
    """Each text's tokens without a model. "auto" then normalises, and splits as "words" does."""
    return kernels.split_texts(*splitter(tokenizer, lower).arguments(texts))


@cache
def _jieba() -> Callable[[str], list[str]]:
    try:
        import jieba
    except ImportError:
        raise MissingExtraError.naming("the jieba tokenizer", "jieba") from None
    jieba.setLogLevel("WARNING")
    return lambda text: [token for token in jieba.cut(kernels.composed(text)) if not token.isspace()]
