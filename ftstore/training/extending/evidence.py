"""What a corpus says of a word, as sums of the vectors of other words, which the model knows.

A word is never evidence for itself, so a known word is described just as a new one is. Words are named by
their numbers in the corpus.
"""

from typing import NamedTuple

import numpy as np

from ftstore import kernels
from ftstore.format import assemble
from ftstore.io.scratch import Scratch
from ftstore.kernels import building
from ftstore.model.geometry import unit_rows
from ftstore.system import parallel
from ftstore.training.corpus import Corpus

# These were chosen on known words of two English models that were treated as new.
_WINDOW = 10  # words on each side
_MOST_USES = 200  # of a word, on average; more tell little
_CHANCE_MULTIPLE = 50  # a context counts little unless it is met about so much more often than by chance
_ALIKE = 3  # words on each side in alphabetical order
_LEAST_SHARED, _MOST_SHARED = 3, 24  # characters at the start or the end of a word
_RIDGE = 0.05  # of the mean variance: smaller axes hold mostly noise
_DRAWS = 8000  # of contexts, to whiten by
_COMMON = 1e-4  # of running text; commoner words are drawn less
_CONTEXT_KINDS = 3
_TOKENS_AT_ONCE = 1 << 20
_LINE_END, _UNKNOWN = 0, -1


class Known(NamedTuple):
    """The corpus's words that the model has a vector for."""

    numbers: np.ndarray
    indexes: np.ndarray  # in the model


class _Spellings(NamedTuple):
    """The known words in alphabetical order, read from one of their ends."""

    backwards: bool
    keys: np.ndarray
    rows: np.ndarray


class Evidence:
    """Its kinds are the words around, the word before, the word after, and words that start or end alike.

    A model with n-grams gets no evidence from spelling. Its rare words' vectors are mostly their spelling, so
    the map would learn to ignore the contexts, and add nothing to what the n-grams give.
    """

    def __init__(
        self,
        corpus: Corpus,
        core: kernels.Core,
        known: Known,
        asked: np.ndarray,
        scratch: Scratch,
        rng: np.random.Generator,
    ) -> None:
        """Only the words in `asked` can be described."""
        self._corpus, self._counts = corpus, corpus.kind_counts[known.numbers]
        self._row_of = np.full(corpus.kinds.size, _UNKNOWN, np.int32)
        self._row_of[known.numbers] = np.arange(len(known.numbers))
        self._rows = _whitened_rows(core, known.indexes, self._counts / corpus.length, scratch, rng)
        self._starts, self._places = _uses(corpus, asked, rng)
        self._spellings = []
        if not core.contents.composes:
            self._spellings = [self._in_order(known.numbers, backwards) for backwards in (False, True)]
        self.kinds = _CONTEXT_KINDS + len(self._spellings)

    def of(self, words: np.ndarray) -> np.ndarray:
        """Float32 (words, kinds, dim). The first kind is zeros if no known word is near."""
        uses = self._starts[words + 1] - self._starts[words]
        owners = np.repeat(np.arange(len(words)), uses)
        within = np.arange(len(owners)) - np.repeat(np.cumsum(uses) - uses, uses)
        places = self._places[self._starts[words][owners] + within]
        before, after = (self._beside(places, step) for step in (-1, 1))
        around = self._around(owners, np.hstack([before, after]), uses)
        # Halved, they are held more firmly by the regression's ridge.
        next_to = [
            unit_rows(self._sums(owners, side[:, 0], np.ones(len(owners)), len(words))) / 2
            for side in (before, after)
        ]
        alike = [self._spelt_alike(words, spellings) for spellings in self._spellings]
        return np.stack([around, *next_to, *alike], axis=1)

    def _beside(self, places: np.ndarray, step: int) -> np.ndarray:
        """The rows (places, window) of the words on one side, nearest first, up to the line's end."""
        tokens = self._corpus.tokens
        # The corpus ends with a line's end, so that is also what lies before its start.
        numbers = tokens[(places[:, None] + step * np.arange(1, _WINDOW + 1)) % len(tokens)]
        in_line = np.logical_and.accumulate(numbers != _LINE_END, axis=1)
        return np.where(in_line & (numbers != tokens[places, None]), self._row_of[numbers], _UNKNOWN)

    def _around(self, owners: np.ndarray, rows: np.ndarray, uses: np.ndarray) -> np.ndarray:
        """A context weighs by how near it is, and by how much more often it is met than by chance."""
        uses_at, columns = np.nonzero(rows != _UNKNOWN)
        pairs, pair_of = np.unique(
            owners[uses_at] * len(self._rows) + rows[uses_at, columns], return_inverse=True
        )
        met = np.bincount(pair_of, 1 / np.sqrt(columns % _WINDOW + 1))
        words, contexts = np.divmod(pairs, len(self._rows))
        by_chance = uses[words] * (self._counts[contexts] / self._corpus.length)
        weights = np.sqrt(met) * np.log1p(met / (_CHANCE_MULTIPLE * by_chance))
        return unit_rows(self._sums(words, contexts, weights, len(uses)))

    def _spelt_alike(self, words: np.ndarray, known: _Spellings) -> np.ndarray:
        """A word nearby in alphabetical order weighs by how much of both spellings is the same."""
        keys, steps = self._keys(words, known.backwards), np.arange(_ALIKE)
        first, stop = (known.keys.searchsorted(keys, side)[:, None] for side in ("left", "right"))
        nearby = np.hstack([first - 1 - steps, stop + steps])
        exists = (nearby >= 0) & (nearby < len(known.keys))
        nearby = nearby.clip(0, len(known.keys) - 1)
        ours, theirs = _code_points(keys[:, None]), _code_points(known.keys[nearby])
        shared = np.logical_and.accumulate((ours == theirs) & (ours > 0), axis=2).sum(axis=2)
        likeness = np.square(shared) / (np.count_nonzero(ours, axis=2) * np.count_nonzero(theirs, axis=2))
        weights = np.where(exists & (shared >= _LEAST_SHARED), np.square(likeness), 0)
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1)
        owners = np.repeat(np.arange(len(words)), nearby.shape[1])
        return self._sums(owners, known.rows[nearby].ravel(), weights.ravel(), len(words))

    def _in_order(self, words: np.ndarray, backwards: bool) -> _Spellings:
        keys = self._keys(words, backwards)
        order = np.argsort(keys, kind="stable")
        return _Spellings(backwards, keys[order], order)

    def _keys(self, words: np.ndarray, backwards: bool) -> np.ndarray:
        spelt = [word.decode("utf-8", "replace") for word in assemble.unpack(self._corpus.kinds, words)]
        return np.array([word[::-1] for word in spelt] if backwards else spelt, f"U{_MOST_SHARED}")

    def _sums(self, owners: np.ndarray, rows: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
        """For each of `size` owners, which are in ascending order, the weighted sum of its known rows."""
        kept = rows != _UNKNOWN
        offsets = owners[kept].searchsorted(np.arange(size + 1)).astype(np.int64)
        members, weights = rows[kept].astype(np.int32), weights[kept].astype(np.float32)
        return building.weigh_rows(offsets, members, weights, self._rows)


def _code_points(keys: np.ndarray) -> np.ndarray:
    return keys.reshape(-1).view(np.uint32).reshape(*keys.shape, _MOST_SHARED)


def _whitened_rows(
    core: kernels.Core, indexes: np.ndarray, shares: np.ndarray, scratch: Scratch, rng: np.random.Generator
) -> np.ndarray:
    """Unit rows without the directions that all contexts have, which would drown the telling ones."""
    chances = shares * np.sqrt(np.minimum(1, _COMMON / shares))
    drawn = rng.choice(indexes, _DRAWS, p=chances / chances.sum())
    sample = core.rows(drawn, True)
    mean = sample.mean(axis=0)
    sample -= mean
    variances, axes = np.linalg.eigh((sample.T @ sample).astype(np.float64))
    # Few words cannot show the spread in many dimensions, so those are whitened less.
    ridge = _RIDGE + core.dim / len(np.unique(drawn))
    factors = 1 / np.sqrt(variances / (variances.mean() or 1) + ridge)
    whitening = (axes * factors @ axes.T).astype(np.float32)
    rows = scratch.zeros((len(indexes), core.dim), np.float32)
    for at in parallel.row_blocks(len(indexes), core.dim):
        rows[at] = unit_rows((core.rows(indexes[at], True) - mean) @ whitening)
    return rows


def _uses(corpus: Corpus, words: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Places in the corpus, drawn evenly: those of word w are `places[starts[w]:starts[w + 1]]`."""
    chances = np.zeros(corpus.kinds.size, np.float32)
    chances[words] = _MOST_USES / corpus.kind_counts[words]
    found = [
        at.start + np.flatnonzero(rng.random(at.stop - at.start, np.float32) < chances[corpus.tokens[at]])
        for at in parallel.slices(len(corpus.tokens), _TOKENS_AT_ONCE)
    ]
    places = np.concatenate(found)
    owners = corpus.tokens[places]
    order = np.argsort(owners, kind="stable")
    return owners[order].searchsorted(np.arange(corpus.kinds.size + 1, dtype=np.uint32)), places[order]
