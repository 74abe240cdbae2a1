"""The ways to split a text into tokens."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ftstore import kernels
from ftstore.errors import MissingExtraError, OptionError

Tokenizer = str | Callable[[str], Iterable[str]]
NAMES = ("whitespace", "words", "jieba")

# The classes that kernels/tokens.py reads. No punctuation lies beyond the first two Unicode planes.
_LETTER, _SPACE, _MARK, _DIGIT, _PUNCTUATION, _WORD_JOINER, _DIGIT_JOINER = range(7)
_CLASSIFIED = 0x20000


class Splitter(NamedTuple):
    """A tokenizer as the kernels take it: their own rule by `classes`, or a Python `function` first."""

    classes: np.ndarray | None
    function: Callable[[str], Iterable[str]] | None
    lower: bool

    def arguments(self, texts: Iterable[Any]) -> tuple[tuple[Any, ...], np.ndarray | None, bool]:
        if self.function is None:
            return tuple(texts), self.classes, self.lower
        return tuple(map(self._apply, texts)), None, self.lower

    def _apply(self, text: Any) -> Any:
        if isinstance(text, bytes):
            text = text.decode("utf-8", "surrogateescape")
        if self.function is None or not isinstance(text, str):
            return text
        tokens = self.function(text.lower() if self.lower else text)
        if isinstance(tokens, str | bytes):
            raise TypeError("a tokenizer must return the tokens, not one string")
        return tokens


def splitter(tokenizer: Tokenizer | None, lower: bool) -> Splitter:
    if tokenizer is None or tokenizer == "whitespace":
        return Splitter(None, None, lower)
    if tokenizer == "words":
        return Splitter(_character_classes(), None, lower)
    if tokenizer == "jieba":
        return Splitter(None, _jieba(), lower)
    if callable(tokenizer):
        return Splitter(None, tokenizer, lower)
    raise OptionError(f"unknown tokenizer {tokenizer!r}: use a function or one of {', '.join(NAMES)}")


def tokenize(texts: Iterable[Any], tokenizer: Tokenizer | None, lower: bool = False) -> list[list[str]]:
    """Each text's tokens, just as `embed` sees them."""
    return kernels.split_texts(*splitter(tokenizer, lower).arguments(texts))


@cache
def _character_classes() -> np.ndarray:
    from unicodedata import category

    by_group = {"P": _PUNCTUATION, "S": _PUNCTUATION, "M": _MARK, "N": _DIGIT, "Z": _SPACE}
    classes = np.array(
        [by_group.get(category(chr(point))[0], _LETTER) for point in range(_CLASSIFIED)], np.uint8
    )
    classes[:33] = classes[0x7F:0xA0] = _SPACE
    classes[0x1F3FB:0x1F400] = _MARK  # skin tones
    for characters, kind in [
        ("\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e\ufeff", _SPACE),
        ("\u200c\u200d", _MARK),
        ("'’-‐‑_·׳״", _WORD_JOINER),
        (".,", _DIGIT_JOINER),
    ]:
        classes[list(map(ord, characters))] = kind
    return classes


@cache
def _jieba() -> Callable[[str], list[str]]:
    try:
        import jieba
    except ImportError:
        raise MissingExtraError.naming("the jieba tokenizer", "jieba") from None
    jieba.setLogLevel("WARNING")
    return lambda text: [token for token in jieba.cut(text) if not token.isspace()]
