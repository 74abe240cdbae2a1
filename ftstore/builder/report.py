"""What a build returns, measured on the model that it wrote."""

import os
from typing import Any, NamedTuple

import numpy as np

from ftstore.builder.material import Material
from ftstore.builder.options import format_size
from ftstore.format.contents import Contents
from ftstore.model import Model, inner
from ftstore.quality import fidelity, neighbours, samples

REPORT_WORDS, _TEXTS = 10_000, 20_000
REPORT_QUERIES = 1000
_QUERY_VALUES = 500_000  # fewer queries for very long vectors, to bound the memory of their neighbours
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
    lost_share: float | None  # their share of running text, if the words' use is known
    unlisted_words: int  # words of a `vocab` file that the source has no vector for
    ngrams: int
    duplicates: int
    cosines: dict[str, float]  # mean cosine to the original on "text", "vocabulary" and "unseen"
    agreement: float | None  # a classifier's share of unchanged top labels
    agreement_texts: str | None  # what that was measured on
    word_tiers: list[dict[str, Any]]
    ngram_tiers: list[dict[str, Any]]
    seconds: float
    # New fields go last and have defaults, so that older pickles load.
    neighbours: dict[str, float] | None = (
        None  # share of the ten nearest kept, for "stored" and "unseen" words
    )
    probability_change: dict[str, float] | None = None  # "mean" and "max", of a classifier's top label
    space: str | None = None  # after `dim`, what the vectors can still be compared with
    remarks: tuple[str, ...] = ()  # about keys of the source that were left out or in doubt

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
        lost = f"{self.lost_words:,} lost"
        lost += "" if self.lost_share is None else f" ({self.lost_share:.2%} of running text)"
        lines = [
            size,
            f"words: {self.words:,} kept of {self.source_words:,}, {lost}; {_tiers(self.word_tiers)}",
        ]
        if self.ngram_tiers:
            lines.append(f"n-grams: {self.ngrams:,} kept; {_tiers(self.ngram_tiers)}")
        if self.duplicates:
            lines.append(f"duplicates in the source, left out: {self.duplicates:,}")
        lines += self.remarks
        if self.unlisted_words:
            lines.append(f"listed words that have no vector, left out: {self.unlisted_words:,}")
        cosines = ", ".join(f"{value:.5f} on {_NAMES[name]}" for name, value in self.cosines.items())
        lines.append(f"mean cosine to the original: {cosines or 'none, as every vector is zero'}")
        if self.neighbours:
            kept = ", ".join(f"{value:.3f} for {name} words" for name, value in self.neighbours.items())
            lines.append(f"top-10 neighbours kept: {kept}")
        if self.agreement is not None:
            lines.append(f"top label unchanged on {self.agreement:.3%} of {self.agreement_texts}")
        if self.probability_change is not None:
            lines.append(
                "its probability moved by {mean:.4f} on average, {max:.4f} at most".format(
                    **self.probability_change
                )
            )
        if self.space is not None:
            lines.append(self.space)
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

    def figures(self, contents: Contents, kept: dict[str, float] | None) -> dict[str, Any]:
        """What the report and the file's notes say about quality. `kept`: the neighbours, if known."""
        material, model = self.material, Model.over(contents)
        cosines = {name: float(values.mean()) for name, values in self.cosines(contents).items()}
        if not material.use.known and not self.texts:
            cosines.pop("text", None)
        found: dict[str, Any] = {"cosines": cosines, "neighbours": kept or self._neighbours(model)}
        if self.texts:
            changes = fidelity.probability_changes(model, material.original, self.texts)
            found["agreement"] = fidelity.agreement(model, material.original, self.texts)
            found["probability_change"] = {"mean": float(changes.mean()), "max": float(changes.max())}
        return found

    def _neighbours(self, model: Model) -> dict[str, float]:
        original, words = self.material.original, inner(model).contents.vocabulary.words
        count = query_count(REPORT_QUERIES, original.dim)
        picks = np.random.default_rng(samples.REPORT).choice(
            words.size, min(words.size, count), replace=False
        )
        groups = {
            "stored": list(map(words.at, picks)),
            "unseen": self.words["unseen"][: count * model.composes],
        }
        asked = [*groups["stored"], *groups["unseen"]]
        shares = neighbours.kept_shares(model, original, asked, self.material.threads)
        parts = (part[~np.isnan(part)] for part in np.split(shares, [len(picks)]))
        return {name: float(part.mean()) for name, part in zip(groups, parts, strict=True) if len(part)}


def blank_figures(classifier: bool) -> dict[str, Any]:
    """As many bytes as `Gauge.figures` can take in a file."""
    blank = {"cosines": dict.fromkeys(_NAMES, 0.0), "neighbours": {"stored": 0.0, "unseen": 0.0}}
    return (
        {**blank, "agreement": 0.0, "probability_change": {"mean": 0.0, "max": 0.0}} if classifier else blank
    )


def query_count(wanted: int, dim: int) -> int:
    return max(wanted // 20, min(wanted, wanted * _QUERY_VALUES // (REPORT_QUERIES * dim)))


def describe_space(material: Material, target: str) -> str | None:
    if material.options.dim is None:
        return None
    lender = target if material.options.basis is None else os.fspath(material.options.basis)
    return (
        f"the space has changed, from {material.contents.dim} dimensions to {material.dim}: "
        f"compare these vectors only with {'those of ' + lender + ' and ' if lender != target else ''}"
        f"files built with basis={lender!r}"
    )


def lost_words(contents: Contents, material: Material) -> tuple[int, float | None]:
    """How many of the source's words had a vector and now have none, and their share of running text."""
    source, use = inner(material.original).core, material.source_use
    size = source.contents.vocabulary.words.size
    if contents.vocabulary.words.size == size and material.options.vocab is None:
        return 0, 0.0 if use.known else None
    core = inner(Model.over(contents)).core

    def lost(block: slice) -> np.ndarray:
        vectors, indexes = core.vectors(source.words(block.start, block.stop))
        return block.start + np.flatnonzero((indexes < 0) & ~vectors.any(axis=1))

    found = np.concatenate(material.in_blocks("counting lost words", size, lost))
    return len(found), float(use.stored[found].sum()) if use.known else None
