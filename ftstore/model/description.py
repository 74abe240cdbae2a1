"""A model's description, as plain values."""

from typing import Any

from ftstore import kernels
from ftstore.format.contents import CellIndex, Contents, Table


def describe(core: kernels.Core, own_words: int) -> dict[str, Any]:
    contents = core.contents
    info: dict[str, Any] = {
        "dim": contents.dim,
        "original_dim": contents.dim if contents.projection is None else contents.projection.shape[1],
        "words": core.size,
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


def describe_tiers(table: Table) -> list[dict[str, Any]]:
    return [{"codec": tier.codec, "rows": tier.rows, "row_bytes": tier.row_bytes} for tier in table.tiers]


def how_to_add_semantic(contents: Contents, path: str) -> str:
    """A build keeps a file's codes as they are, but would compress float32 rows unless told not to."""
    from shlex import quote

    lossless = " --codec float32" if contents.is_float32 else ""
    return (
        "the file lacks what semantic pooling needs, being older or built to a small size; "
        f"`ftstore build {quote(path)} NEW.fts{lossless}` adds it, and keeps every vector as it is"
    )
