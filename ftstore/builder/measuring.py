"""Measures a packed model against its source: for the report, and for a default build's promise."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ftstore.builder.candidates import Candidates
from ftstore.builder.common import Common
from ftstore.format.contents import Contents
from ftstore.model import Model, inner
from ftstore.model.geometry import unit_rows
from ftstore.quality import fidelity, neighbours, samples, stand_ins

REPORT_WORDS, _REPORT_QUERIES = 10_000, 1000  # drawn of each kind, as documented
_QUERY_VALUES = 500_000  # fewer queries for very long vectors, to bound the memory of their neighbours
_EVEN, _COMMON, _UNSEEN = range(3)  # the groups of queries in a check
_QUERIES = (1600, 300, 1000)  # in each; estimates
_MISSED = (0.05, 0.05, 0.10)  # the promised share of the ten nearest neighbours that each may lose
_MARGIN = 2.5  # standard errors, which chance exceeds in under one sample of a hundred
_WORDS_SHARE = 0.75  # the most of an unseen word's allowed misses that the stored words' errors may cause
_PRUNING_HARM = 0.35  # dropped n-grams shift a vector as a whole, which costs more neighbours than noise does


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
        original, words = self.original, inner(model).contents.vocabulary.words
        count = _query_count(_REPORT_QUERIES, original.dim)
        if not words.size:
            listed, scratch = self.candidates.words, self.candidates.work.scratch
            model = Model.over(stand_ins.with_words(inner(model).contents, listed, None, scratch))
        rng = np.random.default_rng(samples.REPORT)
        picks = rng.choice(words.size, min(words.size, count), replace=False)
        asked = [*map(words.at, picks), *self.words["unseen"][: count * model.composes]]
        shares = neighbours.kept_shares(model, original, asked, self.candidates.work.threads)
        parts = (part[~np.isnan(part)] for part in np.split(shares, [len(picks)]))
        return {
            name: float(part.mean())
            for name, part in zip(("stored", "unseen"), parts, strict=True)
            if len(part)
        }


class NeighbourCheck:
    """Turns missed neighbours into ratios of error: how many times too large it is, for words and n-grams.

    Misses go with the size of an error, which is the root of its energy.
    """

    def __init__(self, reference: Model, threads: int) -> None:
        rng, size = np.random.default_rng(samples.CHECK), len(reference)
        counts = [_query_count(count, reference.dim) for count in _QUERIES]
        word = inner(reference).contents.vocabulary.words.at
        evenly = rng.choice(size, min(size, counts[_EVEN]), replace=False)
        # Common words have the vaguest neighbours, and are the ones that people ask about.
        shares = np.sqrt(samples.stored_use(inner(reference).contents.vocabulary).stored)
        common = rng.choice(size, min(size, counts[_COMMON]), p=shares / shares.sum())
        unseen = samples.unseen_words(reference, counts[_UNSEEN], rng) if reference.composes else []
        groups = [list(map(word, evenly)), list(map(word, common)), unseen]
        self.lists = lists = neighbours.Shortlists(reference, groups, threads)
        self.groups = [np.flatnonzero(lists.group == group) for group in range(3)]
        self.allowed = list(map(self._allowance, _MISSED, self.groups))

    def _allowance(self, limit: float, at: np.ndarray) -> float:
        """Users compare two float32 searches, whose rounding may already swap nearly equal cosines."""
        rounding = self.lists.missed_by_rounding(at).mean() if len(at) else 0
        return float(np.sqrt(max(limit**2 - 2 * rounding**2, (limit / 3) ** 2)))

    def _ratio(self, group: int, queries: np.ndarray, rows: np.ndarray, step: int = 1) -> float:
        at = self.groups[group][::step]
        if not len(at):
            return 0.0
        # Common words are a guard, and no figure is promised for them alone, so they get no margin.
        missed = self.lists.missed(queries, rows, at)
        upper = missed.mean() if group == _COMMON else upper_mean(missed, _REPORT_QUERIES)
        return float(upper / self.allowed[group]) ** 2

    def ratios(self, model: Model) -> tuple[float, float]:
        queries, rows = self.lists.vectors_of(model)
        words = max(self._ratio(_EVEN, queries, rows), self._ratio(_COMMON, queries, rows))
        both, from_words = self._ratio(_UNSEEN, queries, rows), self._ratio(_UNSEEN, self.lists.queries, rows)
        if both > 1 and from_words > _WORDS_SHARE:
            return max(words, from_words / _WORDS_SHARE), max(both - from_words, 0) / (1 - _WORDS_SHARE)
        return words, max(both - from_words, 0) / max(1 - from_words, 1e-9)

    def figures(self, contents: Contents) -> dict[str, float]:
        queries, rows = self.lists.vectors_of(Model.over(contents))
        groups = {"stored": self.groups[_EVEN], "unseen": self.groups[_UNSEEN]}
        return {
            k: float(1 - self.lists.missed(queries, rows, at).mean()) for k, at in groups.items() if len(at)
        }

    def guess(self, common: Common, limit: float) -> tuple[float, float]:
        """The errors of stored and of unseen words that would just do, were they plain noise.

        It only saves rounds, so a few steps on half of the queries do; their numbers are estimates.
        """
        lists, rng, step = self.lists, np.random.default_rng(samples.FIT), 2
        used = np.unique(lists.picks[np.concatenate([at[::step] for at in self.groups])])
        noise = unit_rows(rng.standard_normal((1009, lists.rows.shape[1]), np.float32))

        def shaken(vectors: np.ndarray, at: np.ndarray, error: float, shift: int) -> np.ndarray:
            sizes = np.sqrt(2 * error / common.rest * common.telling_energy(vectors[at])).astype(np.float32)
            out = np.zeros(vectors.shape, np.float32)
            out[at] = unit_rows(vectors[at] + noise[(at + shift) % len(noise)] * sizes[:, None])
            return out

        every = np.arange(len(lists.queries))
        words = limit * common.rest / 4
        for _ in range(3):
            rows = shaken(lists.rows, used, words, 0)
            ratio = self._ratio(_EVEN, shaken(lists.queries, every, words, 500), rows, step)
            words = min(words / max(ratio, 0.1), common.rest)
        unseen = 4 * words
        for _ in range(2 if len(self.groups[_UNSEEN]) else 0):
            ratio = self._ratio(_UNSEEN, shaken(lists.queries, every, unseen, 500), rows, step)
            unseen = min(unseen / max(ratio, 0.1), common.rest)
        return words, unseen * _PRUNING_HARM


def decisions(contents: Contents, source: Contents, texts: Sequence[str]) -> dict[str, Any]:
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


def _query_count(wanted: int, dim: int) -> int:
    return max(wanted // 20, min(wanted, wanted * _QUERY_VALUES // (_REPORT_QUERIES * dim)))


def lost_words(contents: Contents, candidates: Candidates) -> tuple[int, float | None]:
    """How many of the source's words had a vector and now have none, and their share of running text."""
    source, use = candidates.core, candidates.source_use
    size = source.contents.vocabulary.words.size
    if contents.vocabulary.words.size == size and candidates.options.vocab is None:
        return 0, 0.0 if use.known else None
    core = inner(Model.over(contents)).core

    def lost(picks: np.ndarray) -> np.ndarray:
        vectors, indexes = core.vectors(source.words(picks[0], picks[-1] + 1))
        gone = picks[(indexes < 0) & ~vectors.any(axis=1)]
        return gone[source.rows(gone, False).any(axis=1)] if len(gone) else gone

    found = np.concatenate(candidates.work.in_blocks("counting lost words", size, lost))
    return len(found), float(use.stored[found].sum()) if use.known else None
