"""Word vectors from ftstore, gensim and fasttext behind the same few calls, and how far apart two are."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import ftstore
from tools.benchmarks import cache

PEERS = ("gensim", "fasttext")
_SCALE_BYTES = 2  # beside each row


class Contender(NamedTuple):
    model: Any
    word: Callable[[str], Any]
    words: Callable[[list[str]], Any]
    sentence: Callable[[str], Any]
    sentences: Callable[[list[str]], Any]


def load(library: str, path: Path) -> Contender:
    return {"ftstore": _ftstore, "gensim": _gensim, "fasttext": _fasttext}[library](path)


@cache.kept("vectors.kv", made_by=("ftstore", "gensim"))
def gensim_file(target: Path, source: Path) -> None:
    """The words' vectors alone, in gensim's own format."""
    ftstore.open(source).to_gensim().save(str(target))


def gensim_mapped(path: Path) -> Any:
    """gensim's way to serve from disk. Its words still load whole."""
    from gensim.models import KeyedVectors

    return KeyedVectors.load(str(path), mmap="r")


def bytes_of_word_rows(model: ftstore.Model) -> int:
    """Without the words themselves and the n-grams, which a vector library does not hold either."""
    return sum(tier["rows"] * (tier["row_bytes"] + _SCALE_BYTES) for tier in model.info()["word_tiers"])


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-20)


def cosines(vectors: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each row of `truth` that is not zero. A vector that was lost scores 0."""
    return (unit(vectors.astype(np.float64)) * unit(truth.astype(np.float64))).sum(axis=1)[truth.any(axis=1)]


def mean_error(vectors: np.ndarray, truth: np.ndarray) -> float:
    return float(1 - cosines(vectors, truth).mean())


def _ftstore(path: Path) -> Contender:
    model = ftstore.open(path)
    word = model.__getitem__
    return Contender(model, word, word, model.embed, partial(model.embed, threads=1))


def _gensim(path: Path) -> Contender:
    from gensim.models.fasttext import load_facebook_vectors

    logging.disable(logging.WARNING)
    model = load_facebook_vectors(str(path))

    def sentence(text: str) -> Any:
        return model.get_mean_vector(text.split())

    def gather(words: list[str]) -> np.ndarray:
        """What an expert writes in place of gensim's own loop."""
        indexes = model.key_to_index
        try:
            return model.vectors[[indexes[word] for word in words]]
        except KeyError:  # unseen words need its n-grams
            return model[words]

    return Contender(model, model.__getitem__, gather, sentence, _stacked(sentence))


def _fasttext(path: Path) -> Contender:
    import fasttext

    model = fasttext.load_model(str(path))
    word, sentence = model.get_word_vector, model.get_sentence_vector
    return Contender(model, word, _stacked(word), sentence, _stacked(sentence))


def _stacked(function: Callable[[str], Any]) -> Callable[[list[str]], np.ndarray]:
    return lambda items: np.array([function(item) for item in items])
