"""Measures a packed model against its source: the report's figures, and the samples behind them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ftstore.builder.candidates import Candidates
from ftstore.format.contents import Contents
from ftstore.model import Model, inner
from ftstore.model.frequencies import whole_vocabulary
from ftstore.quality import fidelity, neighbours, samples, stand_ins

REPORT_WORDS, REPORT_QUERIES = 10_000, 1000  # drawn of each kind, as documented
_QUERY_VALUES = 500_000  # fewer queries for very long vectors, to bound the memory of their neighbours
_MARGIN = 2.5  # standard errors, which chance exceeds in under one sample of a hundred


class HeldOut:
    """Samples that no step of the build was fitted to, and the measurements on them."""

    def __init__(
        self, candidates: Candidates, seed: int, size: int = REPORT_WORDS, texts: Sequence = ()
    ) -> None:
        self.candidates, self.original, self.texts = candidates, candidates.original, texts
        self.words = samples.draw(self.original, candidates.use, size, seed, candidates.words)._asdict()

    def cosines(self, contents: Contents) -> dict[str, np.ndarray]:
        model, original = Model.over(contents), self.original
        sets = {name: words for name, words in self.words.items() if name != "unseen" or contents.composes}
        found = {name: fidelity.word_cosines(model, original, words) for name, words in sets.items()}
        if self.texts:
            found["text"] = fidelity.text_cosines(model, original, self.texts)
        return {name: values for name, values in found.items() if len(values)}

    def figures(self, contents: Contents, kept: dict[str, float] | None) -> dict[str, Any]:
        """What the report and the file's notes say about quality. `kept`: the neighbours, if known."""
        model = Model.over(contents)
        cosines = {name: float(values.mean()) for name, values in self.cosines(contents).items()}
        if not self.candidates.use.known and not self.texts:
            cosines.pop("text", None)
        found = {"cosines": cosines, "neighbours": kept or self._neighbours(model)}
        if len(model):
            return found
        # The other words are stand-ins, which the build was fitted to.
        return {name: {k: v for k, v in each.items() if k == "unseen"} for name, each in found.items()}

    def _neighbours(self, model: Model) -> dict[str, float]:
        original, words = self.original, whole_vocabulary(inner(model).contents).words
        count = query_count(REPORT_QUERIES, original.dim)
        if not words.size:
            listed, scratch = self.candidates.words, self.candidates.work.scratch
            model = Model.over(stand_ins.with_words(inner(model).contents, listed, None, scratch))
        rng = np.random.default_rng(samples.REPORT)
        picks = rng.choice(words.size, min(words.size, count), replace=False)
        unseen = self.words["unseen"][:count] if model.composes else []
        asked = [*map(words.at, picks), *unseen]
        shares = neighbours.kept_shares(model, original, asked, self.candidates.work.threads)
        groups = {"stored": shares[: len(picks)], "unseen": shares[len(picks) :]}
        measured = {name: group[~np.isnan(group)] for name, group in groups.items()}
        return {name: float(group.mean()) for name, group in measured.items() if len(group)}


def label_figures(contents: Contents, source: Contents, texts: Sequence[str]) -> dict[str, Any]:
    """The figures that only a classifier has."""
    model, original = Model.over(contents), Model.over(source)
    changes = fidelity.probability_changes(model, original, texts)
    return {
        "agreement": fidelity.agreement(model, original, texts),
        "probability_change": {"mean": float(changes.mean()), "max": float(changes.max())},
    }


def upper_mean(errors: np.ndarray, drawn: int) -> float:
    """The mean plus a margin, so that the limit also holds on other samples of `drawn`, as the report's."""
    return float(errors.mean() + _MARGIN * errors.std() / np.sqrt(drawn))


def query_count(wanted: int, dim: int) -> int:
    """`wanted`, or fewer for very long vectors, but at least a twentieth of it."""
    return max(wanted // 20, min(wanted, wanted * _QUERY_VALUES // (REPORT_QUERIES * dim)))


def lost_words(contents: Contents, candidates: Candidates) -> tuple[int, float | None]:
    """How many of the source's words had a vector and now have none, and their share of running text."""
    source, use = candidates.core, candidates.source_use
    size = source.contents.word_count
    if contents.word_count == size and candidates.options.vocab is None:
        return 0, 0.0 if use.known else None
    core = inner(Model.over(contents)).core

    def lost(picks: np.ndarray) -> np.ndarray:
        vectors, indexes = core.vectors(source.words(picks[0], picks[-1] + 1))
        gone = picks[(indexes < 0) & ~vectors.any(axis=1)]
        return gone[source.rows(gone, False).any(axis=1)] if len(gone) else gone

    found = np.concatenate(candidates.work.in_blocks("counting lost words", size, lost))
    return len(found), float(use.stored[found].sum()) if use.known else None
