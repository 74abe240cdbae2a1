"""What each POST route computes. Nothing here knows HTTP or threads.

A route is given its texts a piece at a time, with the index of the first. A long text comes alone, as bytes.
"""

from binascii import b2a_base64
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ftstore import kernels
from ftstore.model import inner
from ftstore.server import messages
from ftstore.server.parsing import Parser, as_list, check_batch
from ftstore.server.replies import Refusal, shown
from ftstore.server.roster import AUTO, Served, refusing_unaligned
from ftstore.server.settings import Settings

if TYPE_CHECKING:
    from ftstore.store.space import Embedded, Languages, Space

_STEP = 50_000  # characters copied at a time
_SPACE_OR_X = bytes(ord(" " if bytes([byte]).isspace() else "x") for byte in range(256))
_GUESSING_BYTES = 8_000  # of a long text, which tell its language
# The most JSON, in bytes, for a result without its numbers, a float32, a label's probability and a neighbour.
_FRAME_BYTES, _NUMBER_BYTES, _PROBABILITY_BYTES, _NEIGHBOUR_BYTES = 100, 17, 28, 200

Results = list[dict[str, Any]]


class Operation(NamedTuple):
    summary: str
    parser: Parser
    reply: type[messages.Message]
    check: Callable[[Served, Any, int], None]  # given the number of texts; raises Refusal
    results: Callable[[Served, Any, list[Any], int], Results]
    result_bytes: Callable[[Served, Any], int]  # of JSON for each text, at most
    result_swell: int = 4  # bytes of memory for each byte of that, while it is made
    text_swell: int = 1  # bytes of memory for each byte of a long text
    echo: int = 0  # bytes of reply for each byte of the texts
    counts_tokens: bool = False
    searches: bool = False  # it has no texts, and reads the whole vocabulary


def operations(settings: Settings) -> dict[str, Operation]:
    """By route."""
    parsers = {route: Parser(shape, settings) for route, shape in messages.requests(settings).items()}
    return {
        "embeddings": Operation(
            "Sentence vectors, as in OpenAI's API",
            parsers["embeddings"],
            messages.answer(messages.Embedding, usage=messages.Usage),
            _check_embeddings,
            _embeddings,
            _vector_bytes,
            counts_tokens=True,
        ),
        "vectors": Operation(
            "Word vectors",
            parsers["vectors"],
            messages.answer(messages.WordVector),
            _check_vectors,
            _vectors,
            _vector_bytes,
            text_swell=24,
            echo=3,  # a letter of two bytes may come back as an escape of six
        ),
        "similar": Operation(
            "Nearest neighbours and analogies",
            parsers["similar"],
            messages.answer(messages.Neighbour),
            _check_similar,
            partial(_similar, settings.max_batch),
            _neighbours_bytes,
            searches=True,
        ),
        "predict": Operation(
            "A classifier's labels",
            parsers["predict"],
            messages.answer(messages.Prediction),
            _check_predict,
            _predict,
            _labels_bytes,
            result_swell=7,
            text_swell=16,  # a text in capitals is rewritten, in several steps
        ),
    }


def _for_each(call: Callable[..., Any], texts: list[Any], *arguments: Any, **options: Any) -> Any:
    """A result for each text. A lone one goes by itself, since a batch takes longer to set up than to run."""
    if len(texts) == 1 and texts[0] is not None:
        return [call(texts[0], *arguments, **options)]
    return call(texts, *arguments, threads=1, **options)


def _refuse_auto(served: Served) -> None:
    if served.space is not None:
        raise Refusal(400, "invalid_value", "'auto' gives embeddings only; name a language's model", "model")


def _require_vectors(served: Served) -> None:
    if served.model.predict_only:
        message = f"{shown(served.name)} was built with predict_only, so it has labels and no vectors"
        raise Refusal(400, "no_vectors", message, "model")


# Embeddings


def _check_embeddings(served: Served, given: Any, count: int) -> None:
    _require_vectors(served)
    model = served.model
    if given.dimensions not in (None, model.dim):
        message = f"{shown(served.name)} has {model.dim} dimensions, and its vectors cannot be shortened"
        raise Refusal(400, "dimensions_unsupported", message, "dimensions")
    if served.space is not None:
        _check_auto(given, count)
        if given.language is not None:
            _check_spelling(as_list(given.language), served.space.names)
    elif given.language is not None:
        message = f"only the model 'auto' takes a language, and {shown(served.name)} has its own"
        raise Refusal(400, "invalid_value", message, "language")
    elif inner(model).contents.subwords is not None:
        for name, own in (("tokenizer", "auto"), ("pooling", "mean")):
            if getattr(given, name) not in (None, own):
                message = f"{shown(served.name)} is a token model, which has its own {name}"
                raise Refusal(400, f"{name}_unsupported", message, name)
    elif given.pooling == "semantic" and not inner(model).pools_semantically:
        message = f"{shown(served.name)} lacks semantic pooling; `ftstore build` adds it to the model's file"
        raise Refusal(400, "pooling_unsupported", message, "pooling")


def _check_auto(given: Any, count: int) -> None:
    for name in ("tokenizer", "lower", "pooling"):
        if getattr(given, name) not in (None, "semantic"):
            message = (
                f"'auto' pools semantically, and splits each text as its own model does: leave out {name!r}"
            )
            raise Refusal(400, "invalid_value", message, name)
    if type(given.language) is list and len(given.language) != count:
        message = f"there are {len(given.language):,} languages for {count:,} texts"
        raise Refusal(400, "invalid_value", message, "language")


def _check_spelling(languages: list[str | None], models: Collection[str]) -> None:
    """Else these would count as languages that the store lacks, and texts that it can embed get zeros."""
    for name in dict.fromkeys(languages):
        if name is None or name in models:
            continue
        plain = name.strip().lower().replace("_", "-").partition("-")[0]
        if plain in ("", AUTO):
            message = f"{shown(name)} is no language: give null, and the language is guessed"
            raise Refusal(400, "invalid_value", message, "language")
        if plain in models:
            message = f"a language is a model's exact name: give {shown(plain)} for {shown(name)}"
            raise Refusal(400, "invalid_value", message, "language")


def _embeddings(served: Served, given: Any, texts: list[Any], first: int) -> Results:
    if served.space is None:
        languages: list[str | None] = []
        vectors = _for_each(
            served.model.embed,
            texts,
            tokenizer=given.tokenizer,
            lower=given.lower,
            pooling=given.pooling,
            normalize=given.normalize,
        )
    else:
        said = given.language[first : first + len(texts)] if type(given.language) is list else given.language
        with refusing_unaligned():
            vectors, languages, _ = _in_one_space(served.space, texts, said)
    data = [
        {"object": "embedding", "index": index, "embedding": vector}
        for index, vector in enumerate(_encoded(vectors, given), first)
    ]
    if languages:
        for item, language in zip(data, languages, strict=True):
            item["language"] = language
    return data


def _in_one_space(space: "Space", texts: list[Any], said: "Languages") -> "Embedded":
    if type(texts[0]) is bytes and said in (None, [None]):
        start = texts[0][:_GUESSING_BYTES].decode(errors="ignore")
        guess = space.embed([start], None, 1, lenient=True)
        if guess.languages == [None]:
            return guess
        said = guess.languages
    return space.embed(texts, said, 1, lenient=True)


def count_tokens(texts: list[Any]) -> int:
    """The pieces between white space, counted without making a string of each."""
    text, count, marks = texts[0] if len(texts) == 1 else " ".join(filter(None, texts)), 0, b" "
    for at in range(0, len(text or ""), _STEP):
        marks = marks[-1:] + kernels.encode(text[at : at + _STEP]).translate(_SPACE_OR_X)
        count += marks.count(b" x")
    return count


def _vector_bytes(served: Served, given: Any) -> int:
    dim = served.model.dim
    return _FRAME_BYTES + (dim * _NUMBER_BYTES if given.encoding_format == "float" else dim * 16 // 3)


def _encoded(vectors: Iterable[np.ndarray | None], given: Any) -> Iterable[Any]:
    if given.encoding_format == "float":
        return vectors
    return [None if vector is None else b2a_base64(vector.data, newline=False).decode() for vector in vectors]


# Word vectors


def _check_vectors(served: Served, *_: object) -> None:
    _refuse_auto(served)
    _require_vectors(served)


def _vectors(served: Served, given: Any, words: list[Any], _: int) -> Results:
    if words and type(words[0]) is bytes:
        words = [words[0].decode(errors="surrogateescape")]
    model = served.model
    pairs = zip(words, _encoded(map(model.get, words), given), strict=True)
    return [{"word": word, "known": word in model, "vector": vector} for word, vector in pairs]


# Neighbours


def _check_similar(served: Served, *_: object) -> None:
    _check_vectors(served)
    if not len(served.model):
        message = f"{shown(served.name)} stores no words to search; build it with vocab or corpus"
        raise Refusal(400, "no_vectors", message, "model")


def _similar(most: int, served: Served, given: Any, *_: object) -> Results:
    positive, negative = (
        _terms(served, side, getattr(given, side), most) for side in ("positive", "negative")
    )
    if not positive and not negative:
        message = "a search needs a word or a vector in 'positive' or 'negative'"
        raise Refusal(400, "missing_field", message, "positive")
    options = {name: getattr(given, name) for name in ("topn", "restrict_vocab", "approximate")}
    neighbours = served.model.most_similar(positive, negative, threads=1, **options)
    return [{"word": word, "cosine": cosine} for word, cosine in neighbours]


def _neighbours_bytes(served: Served, given: Any) -> int:
    """The vectors of its words are no part of the reply, but take memory in the same way."""
    words = sum(type(term) is str for side in (given.positive, given.negative) for term in as_list(side))
    return min(given.topn, len(served.model) + 1) * _NEIGHBOUR_BYTES + 2 * words * served.model.dim


def _terms(served: Served, side: str, value: Any, most: int) -> list[str | np.ndarray]:
    terms = as_list(value)
    terms = [terms] if terms and all(type(term) is float for term in terms) else terms
    check_batch(side, len(terms), most)
    for term in terms:
        if type(term) is str:
            if (vector := served.model.get(term)) is None or not vector.any():
                raise Refusal(404, "word_not_found", f"the model has no vector for {shown(term)}", side)
        elif type(term) is float or len(term) != served.model.dim:
            message = f"a vector in {side!r} must be a list of {served.model.dim} numbers"
            raise Refusal(400, "invalid_value", message, side)
    return [term if type(term) is str else np.array(term) for term in terms]


# Labels


def _check_predict(served: Served, given: Any, _: int) -> None:
    _refuse_auto(served)
    if not served.labels:
        raise Refusal(400, "not_a_classifier", f"{shown(served.name)} has word vectors only", "model")
    if not given.k:
        raise Refusal(400, "invalid_value", "'k' must be at least 1, or -1 for all labels", "k")


def _label_count(served: Served, given: Any) -> int:
    return given.k if 0 <= given.k < served.labels else served.labels


def _labels_bytes(served: Served, given: Any) -> int:
    return _FRAME_BYTES + _label_count(served, given) * (served.label_bytes + _PROBABILITY_BYTES)


def _predict(served: Served, given: Any, texts: list[Any], first: int) -> Results:
    k = _label_count(served, given)
    predictions = _for_each(
        served.model.predict, texts, k, given.threshold, tokenizer=given.tokenizer, lower=given.lower
    )
    return [
        {"index": index, "labels": [pair[0] for pair in pairs], "probabilities": [pair[1] for pair in pairs]}
        for index, pairs in enumerate(predictions, first)
    ]
