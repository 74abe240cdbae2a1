"""What a build returns, measured on the model that it wrote."""

import os
from typing import NamedTuple

from ftstore.builder.options import Options, format_size
from ftstore.io.display import as_html
from ftstore.model.description import TierInfo

_NAMES = {"text": "running text", "vocabulary": "the vocabulary", "unseen": "unseen words"}


class Report(NamedTuple):
    """What `build` and `train` return. docs/compression.md explains the main fields.

    `target`, `digest` and `seconds` are the file, its content hash and the time taken. `word_tiers` and
    `ngram_tiers` list the rows by codec. Of the `source_words`, the `duplicates` were left out.
    `unlisted_words` counts the words of a `vocab` file that have no vector. `remarks` are lines about the
    source's keys, and `space` says what the vectors can be compared with after `dim` or `basis`.

    `neighbours` is estimated from about 1,000 words of each kind, or from those that a default build checked
    its promise on. A neighbour that the file does not store is a miss, and a tie with the tenth is a hit.
    `cosines` come from up to 10,000 draws of each kind that the build was not fitted to. `agreement_texts`
    names the texts behind a classifier's `agreement`.
    """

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
    word_tiers: list[TierInfo]
    ngram_tiers: list[TierInfo]
    seconds: float
    neighbours: dict[str, float]  # the share kept of the ten nearest, for "stored" and "unseen" words
    probability_change: dict[str, float] | None = None  # "mean" and "max", of a classifier's top label
    space: str | None = None  # after `dim`, what the vectors can still be compared with
    remarks: tuple[str, ...] = ()  # about keys of the source that were left out or in doubt
    training_seconds: float | None = None  # from `train`: reading and learning, before the build's `seconds`
    untrained_ngrams: int = 0  # left out as noise; the figures are against the source without them
    rowless_words: int = 0  # those of `words` that are only spelt, and are composed from their n-grams

    @property
    def ratio(self) -> float:
        return self.source_size / self.size

    def _repr_html_(self) -> str:
        return as_html([str(self)])

    def __repr__(self) -> str:
        ratio = f"{self.ratio:.1f}× smaller than" if self.ratio >= 1 else f"{1 / self.ratio:.2f}× the size of"
        source = format_size(self.source_size)
        size = f"{self.target}: {format_size(self.size)}, {ratio} the source's {source}"
        if self.size < self.trained_size < 0.95 * self.source_size:
            size += f" ({self.trained_size / self.size:.1f}× against its trained rows alone)"
        lost = f"{self.lost_words:,} lost"
        lost += "" if self.lost_share is None else f" ({self.lost_share:.2%} of running text)"
        lines = [
            size,
            f"words: {self.words:,} kept of {self.source_words:,}, {lost}; {_tiers(self.word_tiers)}",
        ]
        if self.rowless_words:
            lines[1] += f", {self.rowless_words:,} without a row"
        if not self.words:
            lines[1] = "words: none, so there is nothing to search; vocab or corpus would store some"
        elif not self.source_words:
            lines[1] = f"words: {self.words:,} made from the n-grams; {_tiers(self.word_tiers)}"
        if self.ngram_tiers:
            lines.append(f"n-grams: {self.ngrams:,} kept; {_tiers(self.ngram_tiers)}")
        if self.untrained_ngrams:
            lines.append(
                f"untrained n-grams, left out of the file and of the figures below: {self.untrained_ngrams:,}"
            )
        if self.duplicates:
            lines.append(f"duplicates in the source, left out: {self.duplicates:,}")
        lines += self.remarks
        if self.unlisted_words:
            lines.append(f"listed words that have no vector, left out: {self.unlisted_words:,}")
        cosines = ", ".join(f"{value:.5f} on {_NAMES[name]}" for name, value in self.cosines.items())
        if cosines or self.agreement is None:  # a classifier may have no vectors
            lines.append(f"mean cosine to the original: {cosines or 'none, as every vector is zero'}")
        if self.neighbours:
            kept = ", ".join(f"{value:.3f} for {name} words" for name, value in self.neighbours.items())
            lines.append(f"top-10 neighbours kept: {kept}")
        if self.agreement is not None:
            lines.append(f"top label unchanged on {self.agreement:.3%} of {self.agreement_texts}")
        if (change := self.probability_change) is not None:
            lines.append(
                f"its probability moved by {change['mean']:.4f} on average, {change['max']:.4f} at most"
            )
        if self.space is not None:
            lines.append(self.space)
        if self.training_seconds is not None:
            lines.append(f"trained in {self.training_seconds:.1f} s, then built in {self.seconds:.1f} s")
        return "\n".join(lines)


def _tiers(tiers: list[TierInfo]) -> str:
    return ", ".join(f"{tier['rows']:,} × {tier['row_bytes']} B {tier['codec']}" for tier in tiers)


def describe_space(options: Options, source_dim: int, target: str) -> str | None:
    if options.dim is None:
        return None
    lender = target if options.basis is None else os.fspath(options.basis)
    return (
        f"the space has changed, from {source_dim} dimensions to {options.dim}: "
        f"compare these vectors only with {'those of ' + lender + ' and ' if lender != target else ''}"
        f"files built with basis={lender!r}"
    )
