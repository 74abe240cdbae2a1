"""Loads each library's model behind the same few calls. Each loader imports only its own library."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import models
import numpy as np


class Contender(NamedTuple):
    model: Any
    word: Callable[[str], Any]
    words: Callable[[list[str]], Any]
    sentence: Callable[[str], Any]
    sentences: Callable[[list[str]], Any]


def load(library: str, path: Path) -> Contender:
    return {"ftstore": _ftstore, "gensim": _gensim, "fasttext": _fasttext}[library](path)


def _ftstore(path: Path) -> Contender:
    import ftstore

    model = ftstore.open(path)
    return Contender(
        model, model.__getitem__, model.__getitem__, model.embed, lambda texts: model.embed(texts, threads=1)
    )


def load_gensim(path: Path) -> Any:
    """From a fastText .bin; for German, from the same vectors in gensim's own, quickest format."""
    from gensim.models import KeyedVectors, fasttext

    logging.disable(logging.WARNING)
    return (
        KeyedVectors.load(str(gensim_german()))
        if path == models.GERMAN
        else fasttext.load_facebook_vectors(str(path))
    )


def load_gensim_vectors(source: Path) -> Any:
    """The words' vectors alone, in gensim's own format and mapped: its way to serve from disk."""
    from gensim.models import KeyedVectors

    import ftstore

    if not (path := models.CACHE / f"{source.stem}.kv").exists():
        ftstore.open(source).to_gensim().save(str(path))
    return KeyedVectors.load(str(path), mmap="r")


def gensim_german() -> Path:
    path = models.CACHE / "german.kv"
    if not path.exists():
        import ftstore

        ftstore.open(models.built(models.GERMAN, codec="float32")).to_gensim().save(str(path))
    return path


def _gensim(path: Path) -> Contender:
    model = load_gensim(path)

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
