"""What a build returns, measured on the model that it wrote."""

from typing import Any, NamedTuple

import numpy as np

from ftstore import fidelity, samples
from ftstore.builder.material import Material
from ftstore.builder.options import format_size
from ftstore.contents import Contents
from ftstore.model import Model

REPORT_WORDS, _TEXTS = 10_000, 20_000
_NAMES = {"text": "running text", "vocabulary": "the vocabulary", "unseen": "unseen words"}


class Report(NamedTuple):
    target: str
    digest: str
    size: int
    source_size: int
    trained_size: int  # the source's words and trained buckets as float32, without its other rows
    words: int
    source_words: int
    lost_words: int  # dropped words that are left with no vector
    lost_share: float  # their share of running text
    unlisted_words: int  # words of a `vocab` file that the source has no vector for
    ngrams: int
    duplicates: int
    cosines: dict[str, float]  # mean cosine to the original on "text", "vocabulary" and "unseen"
    agreement: float | None  # a classifier's share of unchanged top labels
    agreement_texts: str | None  # what that was measured on
    word_tiers: list[dict[str, Any]]
    ngram_tiers: list[dict[str, Any]]
    seconds: float

    @property
    def ratio(self) -> float:
        return self.source_size / self.size

    def __str__(self) -> str:
        ratio = f"{self.ratio:.1f}× smaller than" if self.ratio >= 1 else f"{1 / self.ratio:.2f}× the size of"
        size = (
            f"{self.target}: {format_size(self.size)}, {ratio} the source's {format_size(self.source_size)}"
        )
        if self.size < self.trained_size < 0.95 * self.source_size:
            size += f" ({self.trained_size / self.size:.1f}× against its trained rows alone)"
        lost = f"{self.lost_words:,} lost ({self.lost_share:.2%} of running text)"
        lines = [
            size,
            f"words: {self.words:,} kept of {self.source_words:,}, {lost}; {_tiers(self.word_tiers)}",
        ]
        if self.ngram_tiers:
            lines.append(f"n-grams: {self.ngrams:,} kept; {_tiers(self.ngram_tiers)}")
        if self.duplicates:
            lines.append(f"duplicates in the source, left out: {self.duplicates:,}")
        if self.unlisted_words:
            lines.append(f"listed words that have no vector, left out: {self.unlisted_words:,}")
        cosines = ", ".join(f"{value:.5f} on {_NAMES[name]}" for name, value in self.cosines.items())
        lines.append(f"mean cosine to the original: {cosines or 'none, as every vector is zero'}")
        if self.agreement is not None:
            lines.append(f"top label unchanged on {self.agreement:.3%} of {self.agreement_texts}")
        return "\n".join(lines)


def _tiers(tiers: list[dict[str, Any]]) -> str:
    return ", ".join(f"{tier['rows']:,} × {tier['row_bytes']} B {tier['codec']}" for tier in tiers)


class Gauge:
    """Samples that no step of the build was fitted to, and the measurements on them."""

    def __init__(self, material: Material, seed: int, size: int = REPORT_WORDS) -> None:
        self.material, original, corpus = material, material.original, material.options.corpus
        self.words = samples.draw(original, material.use, size, seed, material.words)._asdict()
        self.texts: list[str] = []
        self.description = None
        if material.contents.classifier is not None:
            self.texts = samples.texts(original, _TEXTS, seed, corpus)
            self.description = f"{len(self.texts):,} made-up texts"
            if corpus is not None:
                self.texts = list(filter(samples.held_out, self.texts)) or self.texts
                self.description = f"{len(self.texts):,} lines of the corpus"

    def cosines(self, contents: Contents) -> dict[str, np.ndarray]:
        model, original = Model.over(contents), self.material.original
        sets = {name: words for name, words in self.words.items() if name != "unseen" or contents.composes}
        found = {name: fidelity.word_cosines(model, original, words) for name, words in sets.items()}
        if self.texts:
            found["text"] = fidelity.text_cosines(model, original, self.texts)
        return {name: values for name, values in found.items() if len(values)}

    def agreement(self, contents: Contents) -> float | None:
        return (
            fidelity.agreement(Model.over(contents), self.material.original, self.texts)
            if self.texts
            else None
        )


def lost_words(contents: Contents, material: Material) -> tuple[int, float]:
    """How many of the source's words had a vector and now have none, and their share of running text."""
    source = material.original._core
    size = source.contents.vocabulary.words.size
    if contents.vocabulary.words.size == size and material.options.vocab is None:
        return 0, 0.0
    core = Model.over(contents)._core

    def lost(block: slice) -> np.ndarray:
        vectors, indexes = core.vectors(source.words(block.start, block.stop))
        return block.start + np.flatnonzero((indexes < 0) & ~vectors.any(axis=1))

    found = np.concatenate(material.in_blocks("counting lost words", size, lost))
    return len(found), float(material.source_shares[found].sum())
