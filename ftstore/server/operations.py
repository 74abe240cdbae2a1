"""What each POST route computes. Nothing here knows HTTP or threads."""

from binascii import b2a_base64
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ftstore import kernels
from ftstore.model import Model, inner
from ftstore.server import messages
from ftstore.server.parsing import Parser, check_batch
from ftstore.server.replies import Refusal, shown
from ftstore.server.roster import Served, refusing_unaligned
from ftstore.server.settings import Settings

if TYPE_CHECKING:
    from ftstore.store.space import Embedded, Space

MAX_PREDICTIONS = 400_000  # labels in one reply
_STEP = 50_000  # characters copied at a time
_SPACE_OR_X = bytes(ord(" " if bytes([byte]).isspace() else "x") for byte in range(256))


class Operation(NamedTuple):
    summary: str
    parser: Parser
    reply: type[messages.Message]
    answer: Callable[[Served, Any], dict[str, Any]]
    # About how many numbers it computes and formats; None for a search, which reads the whole vocabulary.
    cost: Callable[[Served, Any], int] | None
    routes: bool = False  # whether the model "auto" can answer it


def operations(settings: Settings) -> dict[str, Operation]:
    """By route."""
    parsers = {
        route: Parser(shape, settings.max_batch) for route, shape in messages.requests(settings).items()
    }
    return {
        "embeddings": Operation(
            "Sentence vectors, as in OpenAI's API",
            parsers["embeddings"],
            messages.listed(messages.Embedding, model=str, usage=messages.Usage),
            _embeddings,
            lambda served, given: len(_many(given.input)) * served.model.dim,
            routes=True,
        ),
        "vectors": Operation(
            "Word vectors",
            parsers["vectors"],
            messages.listed(messages.WordVector, model=str),
            _vectors,
            lambda served, given: len(_many(given.words)) * served.model.dim,
        ),
        "similar": Operation(
            "Nearest neighbours and analogies",
            parsers["similar"],
            messages.listed(messages.Neighbour, model=str),
            partial(_similar, settings.max_batch),
            None,
        ),
        "predict": Operation(
            "A classifier's labels",
            parsers["predict"],
            messages.listed(messages.Prediction, model=str),
            _predict,
            lambda served, given: len(_many(given.input)) * served.labels,
        ),
    }


def _many(value: Any) -> list[Any]:
    return [value] if type(value) is str else value


def _for_each(call: Callable[..., Any], texts: list[Any], *arguments: Any, **options: Any) -> Any:
    """A result for each text. A lone one goes by itself, since a batch takes longer to set up than to run."""
    if len(texts) == 1 and texts[0] is not None:
        return [call(texts[0], *arguments, **options)]
    return call(texts, *arguments, threads=1, **options)


def _with_vectors(served: Served) -> Model:
    if served.model.predict_only:
        message = f"{shown(served.name)} was built with predict_only, so it has labels and no vectors"
        raise Refusal(400, "no_vectors", message, "model")
    return served.model


def _embeddings(served: Served, given: Any) -> dict[str, Any]:
    model, texts = _with_vectors(served), _many(given.input)
    if given.dimensions not in (None, model.dim):
        message = f"{shown(served.name)} has {model.dim} dimensions, and its vectors cannot be shortened"
        raise Refusal(400, "dimensions_unsupported", message, "dimensions")
    if inner(model).contents.subwords is not None:
        for name, own in (("tokenizer", "auto"), ("pooling", "mean")):
            if getattr(given, name) not in (None, own):
                message = f"{shown(served.name)} is a token model, which has its own {name}"
                raise Refusal(400, f"{name}_unsupported", message, name)
    if given.pooling == "semantic" and not inner(model).pools_semantically:
        message = f"{shown(served.name)} lacks semantic pooling; `ftstore build` adds it to the model's file"
        raise Refusal(400, "pooling_unsupported", message, "pooling")
    options = {name: getattr(given, name) for name in ("tokenizer", "lower", "pooling", "normalize")}
    languages: list[str | None] = []
    if served.space is None:
        vectors = _for_each(model.embed, texts, **options)
    else:
        vectors, languages, _ = _in_one_space(served.space, texts, given)
    data = [
        {"object": "embedding", "index": index, "embedding": vector}
        for index, vector in enumerate(_encoded(vectors, given))
    ]
    for item, language in zip(data, languages, strict=False):
        item["language"] = language
    tokens = _count_tokens(texts)
    return {"data": data, "usage": {"prompt_tokens": tokens, "total_tokens": tokens}}


def _in_one_space(space: "Space", texts: list[str | None], given: Any) -> "Embedded":
    for name in ("tokenizer", "lower", "pooling"):
        if getattr(given, name) not in (None, "semantic"):
            message = (
                f"'auto' pools semantically, and splits each text as its own model does: leave out {name!r}"
            )
            raise Refusal(400, "invalid_value", message, name)
    with refusing_unaligned():
        return space.embed(texts, None, 1)


def _count_tokens(texts: list[str | None]) -> int:
    """The pieces between white space, counted without making a string of each."""
    given, count = list(filter(None, texts)), 0
    for text in [" ".join(given)] if sum(map(len, given)) < _STEP else given:
        marks = b" "
        for at in range(0, len(text), _STEP):
            marks = marks[-1:] + kernels.encode(text[at : at + _STEP]).translate(_SPACE_OR_X)
            count += marks.count(b" x")
    return count


def _encoded(vectors: Iterable[np.ndarray | None], given: Any) -> Iterable[Any]:
    if given.encoding_format == "float":
        return vectors
    return [None if vector is None else b2a_base64(vector.data, newline=False).decode() for vector in vectors]


def _vectors(served: Served, given: Any) -> dict[str, Any]:
    model, words = _with_vectors(served), _many(given.words)
    pairs = zip(words, _encoded(map(model.get, words), given), strict=True)
    return {"data": [{"word": word, "known": word in model, "vector": vector} for word, vector in pairs]}


def _similar(most: int, served: Served, given: Any) -> dict[str, Any]:
    if not len(model := _with_vectors(served)):
        message = f"{shown(served.name)} stores no words to search; build it with vocab or corpus"
        raise Refusal(400, "no_vectors", message, "model")
    positive, negative = (
        _terms(served, side, getattr(given, side), most) for side in ("positive", "negative")
    )
    if not positive and not negative:
        message = "a search needs a word or a vector in 'positive' or 'negative'"
        raise Refusal(400, "missing_field", message, "positive")
    options = {name: getattr(given, name) for name in ("topn", "restrict_vocab", "approximate")}
    neighbours = model.most_similar(positive, negative, threads=1, **options)
    return {"data": [{"word": word, "cosine": cosine} for word, cosine in neighbours]}


def _terms(served: Served, side: str, value: Any, most: int) -> list[str | np.ndarray]:
    terms = _many(value)
    terms = [terms] if terms and all(type(term) is float for term in terms) else terms
    check_batch(side, terms, most)
    for term in terms:
        if type(term) is str:
            if (vector := served.model.get(term)) is None or not vector.any():
                raise Refusal(404, "word_not_found", f"the model has no vector for {shown(term)}", side)
        elif type(term) is float or len(term) != served.model.dim:
            message = f"a vector in {side!r} must be a list of {served.model.dim} numbers"
            raise Refusal(400, "invalid_value", message, side)
    return [term if type(term) is str else np.array(term) for term in terms]


def _predict(served: Served, given: Any) -> dict[str, Any]:
    texts, k = _many(given.input), served.labels if given.k < 0 else min(given.k, served.labels)
    if not served.labels:
        raise Refusal(400, "not_a_classifier", f"{shown(served.name)} has word vectors only", "model")
    if not k:
        raise Refusal(400, "invalid_value", "'k' must be at least 1, or -1 for all labels", "k")
    if k * len(texts) > MAX_PREDICTIONS:
        message = f"the reply would hold {k * len(texts):,} labels; the limit is {MAX_PREDICTIONS:,}"
        raise Refusal(400, "batch_too_large", message, "k")
    predictions = _for_each(
        served.model.predict, texts, k, given.threshold, tokenizer=given.tokenizer, lower=given.lower
    )
    return {
        "data": [
            {
                "index": index,
                "labels": [pair[0] for pair in pairs],
                "probabilities": [pair[1] for pair in pairs],
            }
            for index, pairs in enumerate(predictions)
        ]
    }
