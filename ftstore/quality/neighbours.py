"""How many of a word's ten nearest neighbours survive a build.

Mean cosine is blind where vectors share a direction, and this is not. Such vectors' cosines can also
differ by less than float32 resolves, so everything here works on distances between unit vectors.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ftstore import kernels
from ftstore.model import Model, inner
from ftstore.model.geometry import unit_rows
from ftstore.system import parallel
from ftstore.system.progress import progress

TOP = 10
_SHORTLIST = 24  # a coded model that keeps most neighbours takes the others from just behind them
_DEEP = 20  # an intruder from this far down says that others come from beyond the shortlist
_TIED = 1 + 1e-5  # of the tenth's squared distance: words that share a row are equally right
_RANGES = 8  # fixed, so that the result is the same on any number of threads
_LEAST_RANGE = 8192


def nearest(
    model: Model,
    queries: np.ndarray,
    own: np.ndarray,
    k: int,
    threads: int | None,
    among: np.ndarray | None = None,
) -> np.ndarray:
    """The indexes (n, at most k) of the words nearest each unit query, but for its `own` index."""
    among = np.arange(len(model)) if among is None else among
    core, size = inner(model).core, len(among)
    room = min(k + 1, size)
    centre = core.rows(among[:: size // 256 + 1].copy(), True).mean(axis=0)
    # The last column takes off half of a row's squared length. Halved, all scores lie within [-1, 1].
    left = np.hstack([queries - centre, np.ones((len(queries), 1), np.float32)]) / 2

    def search(span: slice) -> np.ndarray:
        heaps: Any = np.zeros((len(queries), room + 1), kernels.SCORED)
        sizes = np.zeros(len(queries), np.int64)
        for at in parallel.slices(span.stop - span.start, min(1024, parallel.block_rows(model.dim))):
            rows = core.rows(among[span][at], True)
            right = np.empty((len(rows), model.dim + 1), np.float32)
            centred = np.subtract(rows, centre, out=right[:, :-1])
            right[:, -1] = -(np.einsum("ij,ij->i", centred, centred) + ~rows.any(axis=1)) / 2
            for group in parallel.slices(len(queries), 512):
                kernels.keep_best(left[group] @ right.T, span.start + at.start, heaps[group], sizes[group])
            advance(len(rows))
        return heaps[:, : min(room, span.stop - span.start)]

    spans = parallel.slices(size, max(_LEAST_RANGE, -(-size // _RANGES)))
    with progress("finding neighbours", size) as advance:
        found = np.hstack(parallel.run(search, spans, threads))
    indexes = among[found["index"]]
    scores = np.where(indexes == own[:, None], -np.inf, found["score"])
    return np.take_along_axis(indexes, np.lexsort((indexes, -scores))[:, : room - 1], axis=1)


def _first_of_equals(model: Model, threads: int | None) -> np.ndarray:
    """For each word, the first word that has the same unit vector, by a hash of its bits."""
    core = inner(model).core
    factors = np.random.default_rng(0).integers(2**64, size=model.dim, dtype=np.uint64)

    def hashes(at: slice) -> np.ndarray:
        return np.einsum("ij,j->i", core.rows(np.arange(at.start, at.stop), True).view(np.uint32), factors)

    blocks = parallel.run(hashes, parallel.row_blocks(len(model), model.dim), threads)
    _, firsts, kinds = np.unique(np.concatenate(blocks), return_index=True, return_inverse=True)
    return firsts[kinds]


def _distances(queries: np.ndarray, rows: np.ndarray, picks: np.ndarray) -> np.ndarray:
    """From each unit query to the unit `rows` at its `picks`: 2 - 2 * cosine, and so 2 for a zero vector."""
    out, empty = np.empty(picks.shape, np.float32), np.asarray(~rows.any(axis=1))
    for at in parallel.row_blocks(len(queries), picks.shape[1] * rows.shape[1]):
        gaps = rows[picks[at]]
        gaps -= queries[at, None]
        out[at] = np.einsum("ijk,ijk->ij", gaps, gaps) + empty[picks[at]]
    return out


class _Queries(NamedTuple):
    words: list[bytes]
    vectors: np.ndarray  # of length 1
    indexes: np.ndarray  # -1 for an unseen word


def _askable(original: Model, words: Sequence[bytes]) -> _Queries:
    """The words that have a vector in the original."""
    vectors, indexes = inner(original).lookup(words)
    live = np.flatnonzero(vectors.any(axis=1))
    return _Queries([words[i] for i in live.tolist()], unit_rows(vectors[live]), indexes[live])


def kept_shares(model: Model, original: Model, words: Sequence[bytes], threads: int | None) -> np.ndarray:
    """For each word, the share of its neighbours in `original` that a search of `model` finds.

    Both searches are exact. A neighbour that `model` dropped is missed, and a word with no original
    vector gets NaN.
    """
    shares = np.full(len(words), np.nan)
    live = np.flatnonzero(inner(original).lookup(words)[0].any(axis=1))
    asked, queries, own = _askable(original, words)
    if not asked or len(original) < 2:
        return shares
    truth = nearest(original, queries, own, TOP, threads)
    vectors, indexes = inner(model).lookup(asked)
    found = nearest(model, unit_rows(vectors), indexes, TOP, threads)
    rows, there = inner(original).lookup([inner(model).core.word(i) for i in found.ravel().tolist()])
    places = np.arange(found.size).reshape(found.shape)
    distances = np.where(there[places] >= 0, _distances(queries, unit_rows(rows), places), np.inf)
    rows = unit_rows(inner(original).core.rows(truth.ravel()))
    tenth = _distances(queries, rows, np.arange(truth.size).reshape(truth.shape)).max(axis=1, keepdims=True)
    hits = np.minimum((distances <= tenth * _TIED).sum(axis=1), truth.shape[1])
    shares[live] = hits / truth.shape[1] * vectors.any(axis=1)
    return shares


class Shortlists:
    """Some words' nearest words in the original, searched once, on which any coding of it can be judged.

    It never flatters: a word whose neighbours are too shuffled for its shortlist counts as all missed.
    Words with the same direction are listed once, with their number, or they could fill a list and hide
    the rivals that may overtake them.
    """

    def __init__(self, original: Model, groups: Sequence[Sequence[bytes]], threads: int | None) -> None:
        asked = [_askable(original, words) for words in groups]
        self.words = [word for each in asked for word in each.words]
        self.group = np.repeat(np.arange(len(groups)), [len(each.words) for each in asked])
        self.queries = np.concatenate([each.vectors for each in asked])

        # Search among the first words of each direction. A query is left out only if it has no equal.
        firsts = _first_of_equals(original, threads)
        copies = np.bincount(firsts)
        distinct = np.flatnonzero(copies)
        own = np.concatenate([each.indexes for each in asked])
        own = np.where(own < 0, -1, firsts[own])
        alone = np.where(copies[own] == 1, own, -1)
        found = nearest(original, self.queries, alone, _SHORTLIST, threads, distinct)

        # Keep each listed word once.
        indexes, picks = np.unique(found, return_inverse=True)
        picks = picks.reshape(found.shape)
        self.listed = [inner(original).core.word(i) for i in indexes.tolist()]
        self.rows = unit_rows(inner(original).core.rows(indexes))

        # A list has the farthest first, so that a tie, as between equal vectors, falls the wrong way.
        distances = _distances(self.queries, self.rows, picks)
        order = np.argsort(-distances, axis=1, kind="stable")
        distances = np.take_along_axis(distances, order, axis=1)
        self.picks = np.take_along_axis(picks, order, axis=1)  # each entry's place in `rows`
        others = copies[found] - (found == own[:, None])
        self.copies = np.take_along_axis(others, order, axis=1)  # the words that it stands for

        in_top = _taken(self.copies[:, ::-1])[:, ::-1] > 0
        tenth = distances.max(axis=1, keepdims=True, initial=0, where=in_top)
        self.right = distances <= tenth * _TIED  # whether it is a true neighbour
        ranks = np.arange(found.shape[1], 0, -1)
        some_are_unlisted = len(distinct) > _SHORTLIST + 1
        self.deep = (ranks > _DEEP) & ~self.right & some_are_unlisted

    def vectors_of(self, model: Model) -> tuple[np.ndarray, np.ndarray]:
        """The queries and the listed rows as `model` has them."""
        return unit_rows(inner(model).lookup(self.words)[0]), unit_rows(inner(model).lookup(self.listed)[0])

    def missed(self, queries: np.ndarray, rows: np.ndarray, at: np.ndarray) -> np.ndarray:
        """The share of its neighbours that each of the queries at `at` loses, given these unit vectors."""
        shares = self._missed(_distances(queries[at], rows, self.picks[at]), at)
        return np.where(queries[at].any(axis=1), shares, 1)

    def missed_by_rounding(self, at: np.ndarray) -> np.ndarray:
        """What a search of the original itself loses, because its cosines are float32."""
        cosines = [np.einsum("jk,k->j", self.rows[self.picks[i]], self.queries[i]) for i in at]
        return self._missed(-np.array(cosines).reshape(self.picks[at].shape), at)

    def _missed(self, distances: np.ndarray, at: np.ndarray) -> np.ndarray:
        order = np.argsort(distances, axis=1, kind="stable")
        copies, right, deep = (
            np.take_along_axis(values[at], order, axis=1) for values in (self.copies, self.right, self.deep)
        )
        taken = _taken(copies)
        missed = taken.sum(axis=1, where=~right) / np.maximum(taken.sum(axis=1), 1)
        return np.where(taken.sum(axis=1, where=deep) > 1, 1, missed)


def _taken(copies: np.ndarray) -> np.ndarray:
    """How many of the first ten words each entry of a list supplies."""
    return np.diff(np.minimum(copies.cumsum(axis=1), TOP), axis=1, prepend=0)
