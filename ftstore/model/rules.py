"""Text rules: from the names that files and users give, to what the kernels take."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any, get_args

from ftstore import kernels
from ftstore.errors import MissingExtraError, OptionError
from ftstore.format.contents import Contents, Semantic, TextRule
from ftstore.model.hints import Pooling, TokenizerFunction, TokenizerName

AnyTokenizer = str | TokenizerFunction  # a name from a file or a user is checked by `splitter`
NAMES: tuple[TokenizerName, ...] = get_args(TokenizerName)
POOLINGS: tuple[Pooling, ...] = get_args(Pooling)


def check_pooling(pooling: Any) -> None:
    if pooling is not None and not (isinstance(pooling, str) and pooling in POOLINGS):
        raise OptionError(f"pooling must be one of {', '.join(POOLINGS)}, not {pooling!r}")


def overruled(rule: TextRule, tokenizer: Any = None, lower: bool | None = None) -> TextRule:
    return rule._replace(
        tokenizer=rule.tokenizer if tokenizer is None else tokenizer,
        lower=rule.lower if lower is None else lower,
    )


def resolve(
    contents: Contents,
    tokenizer: AnyTokenizer | None = None,
    lower: bool | None = None,
    space: Semantic | None = None,
) -> kernels.Rule:
    """The one place that picks a model's splitting and pooling kernels. A `space` makes it semantic."""
    rule = overruled(contents.text, tokenizer, lower)
    if contents.subwords is not None:
        return _token_rule(rule)
    if space is not None:
        return splitter("auto" if rule.tokenizer is None else rule.tokenizer, rule.lower, space=space)
    return splitter(rule.tokenizer, rule.lower, "unit words" if contents.classifier is None else "all rows")


def _token_rule(rule: TextRule) -> kernels.Rule:
    """For a token model, "auto" is its own tokenizer. A function must give that one's tokens."""
    if isinstance(rule.tokenizer, str) and rule.tokenizer != "auto":
        raise OptionError(f"a token model has its own tokenizer, so it cannot use {rule.tokenizer!r}")
    return splitter(rule.tokenizer or "auto", rule.lower, "token mean")


def splitter(
    tokenizer: AnyTokenizer | None, lower: bool, pooling: str = "unit words", space: Semantic | None = None
) -> kernels.Rule:
    if tokenizer is None or (isinstance(tokenizer, str) and tokenizer in kernels.SPLITTINGS):
        return kernels.Rule(tokenizer or "whitespace", lower, pooling, None, space)
    function = _jieba() if tokenizer == "jieba" else tokenizer
    if not callable(function):
        raise OptionError(f"unknown tokenizer {tokenizer!r}: use a function or one of {', '.join(NAMES)}")
    return kernels.Rule("whitespace", lower, pooling, partial(_apply, function, lower), space)


def _apply(function: TokenizerFunction, lower: bool, text: str | bytes) -> Iterable[str]:
    text = kernels.lowered(text) if lower else text
    tokens = function(text.decode("utf-8", "surrogateescape") if isinstance(text, bytes) else text)
    if isinstance(tokens, str | bytes):
        raise TypeError("a tokenizer must return the tokens, not one string")
    return tokens


def tokenize(texts: Iterable[Any], tokenizer: AnyTokenizer | None, lower: bool = False) -> list[list[str]]:
    """Each text's tokens without a model. "auto" then normalises, and splits as "words" does."""
    return kernels.split_texts(list(texts), splitter(tokenizer, lower))


@cache
def _jieba() -> Callable[[str], list[str]]:
    try:
        import jieba
    except ImportError:
        raise MissingExtraError.naming("the jieba tokenizer", "jieba") from None
    jieba.setLogLevel("WARNING")
    return lambda text: [token for token in jieba.cut(kernels.in_nfc(text)) if not token.isspace()]
