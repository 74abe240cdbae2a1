"""What each POST route takes, computes and returns. Nothing here knows HTTP or threads."""

from binascii import b2a_base64
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ftstore import kernels
from ftstore.limits import MAX_DIM, MAX_ROWS
from ftstore.server import fields
from ftstore.server.catalog import Served
from ftstore.server.fields import STRING, Field
from ftstore.server.replies import Refusal, shown
from ftstore.server.settings import Settings

Given = dict[str, Any]

MAX_PREDICTIONS = 400_000  # labels in one reply
_SPACE_OR_X = bytes(ord(" " if bytes([byte]).isspace() else "x") for byte in range(256))
_NUMBERS = {"type": "array", "items": {"type": "number"}}
_INTEGER = {"type": "integer"}


class Operation(NamedTuple):
    summary: str
    fields: dict[str, Field]
    item: dict[str, Any]  # the schema of each property of an element of the reply's "data"
    answer: Callable[[Served, Given], dict[str, Any]]
    # About how many numbers it computes and formats; None for a search, which reads the whole vocabulary.
    cost: Callable[[Served, Given], int] | None


def operations(settings: Settings) -> dict[str, Operation]:
    """By path."""
    model = {"model": fields.string("May be left out if the server has one model.")}
    texts = {
        "input": fields.strings("A null counts as an empty text.", settings.max_batch, nulls=True),
        "tokenizer": fields.choice("Default: as recorded in the model.", ("whitespace", "words"), None),
        "lower": fields.flag("Lower-case the texts first. Default: as recorded in the model.", None),
    }
    encoding = {
        "encoding_format": fields.choice("base64 is of little-endian float32.", ("float", "base64"), "float")
    }
    embeddings = {
        "normalize": fields.flag("Scale each vector to unit length.", settings.normalize),
        "dimensions": fields.number("Must be the model's own.", 1, MAX_DIM, None),
        "user": fields.string("Ignored."),
    }
    words = {"words": fields.strings("Looked up as they are.", settings.max_batch)}
    search = {
        "positive": fields.strings("Words to be near.", settings.max_batch, ()),
        "negative": fields.strings("Words to be far from.", settings.max_batch, ()),
        "topn": fields.number("How many neighbours.", 1, settings.max_topn, min(10, settings.max_topn)),
        "restrict_vocab": fields.number("Search this many of the most frequent words.", 1, MAX_ROWS, None),
        "approximate": fields.flag("Use the model's search index, if it has one.", False),
    }
    labels = {
        "k": fields.number("Labels for each text; -1 for all.", -1, MAX_ROWS, 1),
        "threshold": fields.number("Leave out less probable labels.", 0.0, 1.0, 0.0),
    }
    return {
        "/v1/embeddings": Operation(
            "Sentence vectors, as in OpenAI's API",
            model | texts | encoding | embeddings,
            {"object": {"const": "embedding"}, "index": _INTEGER, "embedding": {"oneOf": [_NUMBERS, STRING]}},
            _embeddings,
            lambda served, given: len(given["input"]) * served.model.dim,
        ),
        "/v1/vectors": Operation(
            "Word vectors",
            model | words | encoding,
            {
                "word": STRING,
                "known": {"type": "boolean"},
                "vector": {"oneOf": [_NUMBERS, STRING, {"type": "null"}]},
            },
            _vectors,
            lambda served, given: len(given["words"]) * served.model.dim,
        ),
        "/v1/similar": Operation(
            "Nearest neighbours and analogies",
            model | search,
            {"word": STRING, "cosine": {"type": "number"}},
            _similar,
            None,
        ),
        "/v1/predict": Operation(
            "A classifier's labels",
            model | texts | labels,
            {"index": _INTEGER, "labels": {"type": "array", "items": STRING}, "probabilities": _NUMBERS},
            _predict,
            lambda served, given: len(given["input"]) * served.labels,
        ),
    }


def _embeddings(served: Served, given: Given) -> dict[str, Any]:
    model, texts = served.model, given["input"]
    if given["dimensions"] not in (None, model.dim):
        message = f"{shown(served.name)} has {model.dim} dimensions, and its vectors cannot be shortened"
        raise Refusal(400, "dimensions_unsupported", message, "dimensions")
    vectors = model.embed(
        texts, tokenizer=given["tokenizer"], lower=given["lower"], normalize=given["normalize"], threads=1
    )
    tokens = _count_tokens(texts)
    return {
        "data": [
            {"object": "embedding", "index": index, "embedding": vector}
            for index, vector in enumerate(_encoded(vectors, given))
        ],
        "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
    }


def _count_tokens(texts: list[str | None]) -> int:
    """The pieces between white space, counted without making a string of each."""
    return kernels.encode(" ".join(["", *filter(None, texts)])).translate(_SPACE_OR_X).count(b" x")


def _encoded(vectors: Iterable[np.ndarray | None], given: Given) -> Iterable[Any]:
    if given["encoding_format"] == "float":
        return vectors
    return [None if vector is None else b2a_base64(vector.data, newline=False).decode() for vector in vectors]


def _vectors(served: Served, given: Given) -> dict[str, Any]:
    model, words = served.model, given["words"]
    pairs = zip(words, _encoded(map(model.get, words), given), strict=True)
    return {"data": [{"word": word, "known": word in model, "vector": vector} for word, vector in pairs]}


def _similar(served: Served, given: Given) -> dict[str, Any]:
    positive, negative = given["positive"], given["negative"]
    if not positive and not negative:
        raise Refusal(400, "missing_field", "a search needs a word in 'positive' or 'negative'", "positive")
    for side in ("positive", "negative"):
        for word in given[side]:
            if (vector := served.model.get(word)) is None or not vector.any():
                raise Refusal(404, "word_not_found", f"the model has no vector for {shown(word)}", side)
    options = {name: given[name] for name in ("topn", "restrict_vocab", "approximate")}
    neighbours = served.model.most_similar(positive, negative, threads=1, **options)
    return {"data": [{"word": word, "cosine": cosine} for word, cosine in neighbours]}


def _predict(served: Served, given: Given) -> dict[str, Any]:
    texts, k = given["input"], served.labels if given["k"] < 0 else min(given["k"], served.labels)
    if not served.labels:
        raise Refusal(400, "not_a_classifier", f"{shown(served.name)} has word vectors only", "model")
    if not k:
        raise Refusal(400, "invalid_value", "'k' must be at least 1, or -1 for all labels", "k")
    if k * len(texts) > MAX_PREDICTIONS:
        message = f"the reply would hold {k * len(texts):,} labels; the limit is {MAX_PREDICTIONS:,}"
        raise Refusal(400, "batch_too_large", message, "k")
    predictions = served.model.predict(
        texts, k, given["threshold"], tokenizer=given["tokenizer"], lower=given["lower"], threads=1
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
