"""The objective for token models. A text is a plain sum of rows, so a row matters by its length too.

A default build takes the smallest single codec that keeps the promise, which is usually int8. It is checked
on sentences of evenly drawn tokens, so that the promise does not depend on the user's language.
"""

from collections import Counter
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from ftstore import kernels
from ftstore.builder import measuring
from ftstore.builder.candidates import Candidates, PerKind
from ftstore.builder.neighbour_check import NeighbourCheck
from ftstore.builder.options import Options
from ftstore.builder.promise import Promise, Reference
from ftstore.builder.steering import NO_GOAL, Steering
from ftstore.builder.word_vectors import WordVectors
from ftstore.errors import OptionError, SourceError
from ftstore.format.contents import Contents
from ftstore.model import Model, inner
from ftstore.model.geometry import lengths
from ftstore.quality import fidelity, samples

_LIMIT = 0.001  # the promised mean 1 - cosine of a sentence
_SENTENCES, _MOST_TOKENS = 3000, 20  # made up for a check
_FLAT_HEAD = 0.01  # of the ids: special tokens and single letters come first, and are not the commonest


def token_options(options: Options, name: str) -> Options:
    """Every token stays, since a missing one would change how texts are split."""
    given = {"max_words": options.max_words, "vocab": options.vocab}
    if dropping := [option for option, value in given.items() if value is not None]:
        raise OptionError(f"{name}: {dropping[0]} does not apply to a token model, which keeps every token")
    if options.pooling not in (None, "mean"):
        raise OptionError(f"{name}: a token model takes the mean of its tokens, so it has no other pooling")
    if options.tokenizer not in (None, "auto"):
        raise OptionError(
            f"{name}: a token model has its own tokenizer, so it cannot use {options.tokenizer!r}"
        )
    return options._replace(min_words="all")


class TokenVectors(WordVectors):
    """The stages see a table of words. `attach` puts the tokenizer back."""

    def forms(self, candidates: Candidates) -> list[Candidates]:
        size, tokenizer = candidates.words.size, candidates.subwords
        sizes = candidates.work.in_blocks(
            "weighing tokens", size, lambda at: lengths(candidates.word_rows(at))
        )
        weights = 1 if tokenizer is None or tokenizer.weights is None else tokenizer.weights
        shares = _frequencies(candidates) * np.square(np.concatenate(sizes) * weights) + 1e-300
        return [replace(candidates, use=candidates.use._replace(stored=shares / shares.sum(), known=True))]

    def promise(self, reference: Reference) -> Promise:
        candidates = reference.candidates
        neighbours = NeighbourCheck(reference.model, candidates.work.threads)
        sentences = _sentences(candidates, samples.CHECK)

        def sentence_ratios(contents: Contents) -> PerKind:
            errors = 1 - _cosines(candidates, contents, reference.contents, sentences)
            error = measuring.upper_mean(errors, len(errors)) if len(errors) else 0.0
            return PerKind(text=error / _LIMIT, vocabulary=0, unseen=0)

        # No tiers: the rare tokens of one language are the common ones of another.
        steering = Steering(PerKind(text=NO_GOAL, vocabulary=_LIMIT, unseen=NO_GOAL), tiers=False)
        asked = [*chain.from_iterable(sentences), *neighbours.asked]
        return Promise([sentence_ratios, neighbours.ratios], steering, neighbours, asked)

    def report(
        self, held_out: measuring.HeldOut, contents: Contents, kept: dict[str, float] | None
    ) -> dict[str, Any]:
        """Running text is measured by the sentence."""
        figures, candidates = held_out.figures(contents._replace(subwords=None), kept), held_out.candidates
        corpus = candidates.options.corpus
        texts = _sentences(candidates, samples.REPORT)
        if corpus is not None:
            texts = samples.texts(candidates.original, _SENTENCES, samples.REPORT, corpus)
        cosines = _cosines(candidates, contents, candidates.contents, texts)
        of_rows = {name: value for name, value in figures["cosines"].items() if name != "text"}
        return figures | {"cosines": ({"text": float(cosines.mean())} if len(cosines) else {}) | of_rows}


def _with_tokenizer(candidates: Candidates, contents: Contents) -> Model:
    return Model.over(contents._replace(subwords=candidates.subwords), candidates.original.name)


def _cosines(candidates: Candidates, contents: Contents, truth: Contents, texts: list) -> np.ndarray:
    return fidelity.text_cosines(
        _with_tokenizer(candidates, contents), _with_tokenizer(candidates, truth), texts
    )


def _sentences(candidates: Candidates, seed: int) -> list:
    """Lists of tokens that are drawn evenly, and so stand for any language."""
    rng, words = np.random.default_rng(seed), candidates.words
    sizes = rng.integers(1, _MOST_TOKENS + 1, _SENTENCES)
    return [[words.at(i) for i in rng.integers(words.size, size=size)] for size in sizes]


def _frequencies(candidates: Candidates) -> np.ndarray:
    """From a corpus; else by Zipf's law, since tokenizers learn their common pieces first."""
    size, corpus = candidates.words.size, candidates.options.corpus
    prior = 1 / (np.arange(size) + 1 + _FLAT_HEAD * size)
    if corpus is None:
        return prior
    model, seen = inner(_with_tokenizer(candidates, candidates.contents)), Counter[int]()
    for batch in samples.text_batches(corpus, candidates.original):
        seen.update(chain.from_iterable(kernels.tokenize(model.core, batch, model.rule(), True)))
    if not seen:
        raise SourceError(f"{corpus}: this corpus has no token of {model.name}")
    counts = np.bincount(list(seen), list(seen.values()), size)
    # Good-Turing: tokens seen once tell how much of further text will be tokens not seen yet.
    return counts + prior / prior.sum() * max(1, (counts == 1).sum())
