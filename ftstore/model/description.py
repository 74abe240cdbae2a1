"""A model's description, as plain values."""

from typing import Any, NotRequired, TypedDict

from ftstore import kernels
from ftstore.format.contents import CellIndex, Contents, Table
from ftstore.model.hints import Pooling


class TierInfo(TypedDict):
    codec: str
    rows: int
    row_bytes: int


class NgramInfo(TypedDict):
    minn: int
    maxn: int
    hashing: str
    buckets: int
    rows: int
    tiers: list[TierInfo]


class ClassifierInfo(TypedDict):
    labels: int
    loss: str
    word_ngrams: int
    scores: int | None
    predict_only: bool


class SearchIndexInfo(TypedDict):
    cells: int | None
    candidates: int | None
    size: int


class SubwordInfo(TypedDict):
    max_tokens: int | None
    drops_unknown: bool
    normalize: bool


class Info(TypedDict):
    """What `Model.info` gives: four facts of the file, and then those of `describe`."""

    path: str
    size: int
    format_version: int | None  # None for a source that is read in place
    content_hash: str
    dim: int
    original_dim: int
    words: int
    rowless_words: int  # those of `words` that are composed from their n-grams
    own_words: int
    word_tiers: list[TierInfo]
    ngrams: NgramInfo | None
    classifier: ClassifierInfo | None
    search_index: SearchIndexInfo | None
    tokenizer: str
    lower: bool
    pooling: Pooling
    semantic: bool
    build: dict[str, Any]
    subwords: NotRequired[SubwordInfo]  # of a token model


def describe(core: kernels.Core, own_words: int) -> dict[str, Any]:
    contents = core.contents
    info: dict[str, Any] = {
        "dim": contents.dim,
        "original_dim": contents.dim if contents.projection is None else contents.projection.shape[1],
        "words": core.size,
        "rowless_words": contents.word_count - contents.words.rows,
        "own_words": own_words,
        "word_tiers": describe_tiers(contents.words),
        "ngrams": None,
        "classifier": None,
        "search_index": None,
        "tokenizer": contents.text.tokenizer
        or ("auto" if contents.text.pooling == "semantic" else "whitespace"),
        "lower": contents.text.lower,
        "pooling": contents.text.pooling,
        "semantic": contents.semantic is not None,
        "build": contents.notes or {},
    }
    if (own := contents.subwords) is not None:
        info["tokenizer"] = own.kind
        info["subwords"] = {key: getattr(own, key) for key in ("max_tokens", "drops_unknown", "normalize")}
    if (ngrams := contents.ngrams) is not None:
        info["ngrams"] = {
            "minn": ngrams.minn,
            "maxn": ngrams.maxn,
            "hashing": "fasttext" if ngrams.floret is None else "floret",
            "buckets": ngrams.slots,
            "rows": ngrams.table.rows,
            "tiers": describe_tiers(ngrams.table),
        }
    if (classifier := contents.classifier) is not None:
        labels = classifier.labels.words.size
        info["classifier"] = {
            "labels": labels,
            "loss": classifier.loss,
            "word_ngrams": classifier.word_ngrams,
            "scores": None if contents.scores is None else contents.scores.dim,
            "predict_only": contents.predict_only,
        }
    if isinstance(index := contents.search_index, CellIndex):
        info["search_index"] = {
            "cells": len(index.centroids),
            "candidates": None,
            "size": sum(a.nbytes for a in index),
        }
    elif index is not None:
        info["search_index"] = {
            "cells": None,
            "candidates": index.candidates,
            "size": index.sketches.nbytes + index.axes.nbytes,
        }
    return info


def describe_tiers(table: Table) -> list[TierInfo]:
    return [{"codec": tier.codec, "rows": tier.rows, "row_bytes": tier.row_bytes} for tier in table.tiers]


def how_to_add_semantic(contents: Contents, path: str) -> str:
    """A build keeps a file's codes as they are, but would compress float32 rows unless told not to."""
    from shlex import quote

    lossless = " --codec float32" if contents.is_float32 else ""
    return (
        "the file lacks what semantic pooling needs, being older or built to a small size; "
        f"`ftstore build {quote(path)} NEW.fts{lossless}` adds it, and keeps every vector as it is"
    )
