"""How close a model is to the one that it was built from."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ftstore import kernels
from ftstore.errors import OptionError
from ftstore.model import Model, inner
from ftstore.system import parallel

_LABELS = 5  # a label further down counts as having no probability


def word_cosines(model: Model, original: Model, words: Sequence[str | bytes]) -> np.ndarray:
    """Each word's cosine to its original vector. A lost word scores 0; one with no original is left out."""
    return _compare(model, original, words, lambda each, block: inner(each).lookup(block)[0])


def text_cosines(model: Model, original: Model, texts: Sequence[str]) -> np.ndarray:
    return _compare(model, original, texts, _embed)


def _embed(model: Model, texts: Sequence[str]) -> np.ndarray:
    """`Model.embed` would warn of tokens with no vector, which are part of what is measured here."""
    rows = np.empty((len(texts), model.dim), np.float32)
    kernels.embed(inner(model).core, texts, inner(model).rule(), False, rows, kernels.Tally())
    return rows


def _compare(model: Model, original: Model, items: Sequence[Any], vectors: Callable) -> np.ndarray:
    blocks = (items[at] for at in parallel.row_blocks(len(items), original.dim))
    parts = [_cosines(model, original, vectors(model, block), vectors(original, block)) for block in blocks]
    return np.concatenate([np.zeros(0), *parts])


def agreement(model: Model, original: Model, texts: Sequence[str]) -> float:
    """The share of texts on which two classifiers give the same top label, or both give none."""
    pairs = zip(model.predict(texts), original.predict(texts), strict=True)
    return sum(dict(ours).keys() == dict(theirs).keys() for ours, theirs in pairs) / len(texts)


def probability_changes(model: Model, original: Model, texts: Sequence[str]) -> np.ndarray:
    """For each text, the most that the probability of either classifier's top label moved."""
    changes = []
    for pair in zip(model.predict(texts, _LABELS), original.predict(texts, _LABELS), strict=True):
        ours, theirs = map(dict, pair)
        tops = [ranked[0][0] for ranked in pair if ranked]
        changes.append(max((abs(ours.get(top, 0) - theirs.get(top, 0)) for top in tops), default=0))
    return np.array(changes)


def _cosines(model: Model, original: Model, vectors: np.ndarray, truth: np.ndarray) -> np.ndarray:
    bases: list[Any] = [inner(each).contents.projection for each in (model, original)]
    if not np.array_equal(*bases):
        vectors, truth = _unprojected(model, vectors), _unprojected(original, truth)
    if vectors.shape != truth.shape:
        raise OptionError(f"{model.name} has dimension {model.dim}, but {original.name} has {original.dim}")
    products, ours, theirs = (
        np.einsum("ij,ij->i", left, right, dtype=np.float64)
        for left, right in [(vectors, truth), (vectors, vectors), (truth, truth)]
    )
    lengths = np.sqrt(ours) * np.sqrt(theirs)
    return np.clip(products / np.where(lengths > 0, lengths, 1), -1, 1)[theirs > 0]


def _unprojected(model: Model, vectors: np.ndarray) -> np.ndarray:
    projection = inner(model).contents.projection
    return vectors if projection is None else vectors @ projection
