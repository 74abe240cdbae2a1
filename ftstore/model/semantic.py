"""The space of semantic sentence vectors: how it is fitted, and how it is joined to a further map.

A word's weight follows word2vec's rule for subsampling. That scores as well as a / (a + frequency), and is
exactly 1 for all but about 800 words. The weights therefore fit in a small table by spelling, which holds
however the vocabulary is pruned or ordered. All axes are whitened, since whitening only the top 32 cost
German 0.03 on STS.
"""

from collections.abc import Callable

import numpy as np

from ftstore import kernels
from ftstore.format import assemble
from ftstore.format.contents import PANEL, Floret, Matrix, Semantic, Words
from ftstore.model.frequencies import Use, random_words, stored_use, whole_vocabulary
from ftstore.model.geometry import unit_rows
from ftstore.system import parallel

_RARE = 1e-4  # of running text; commoner words weigh less, by the rule that word2vec subsamples them with
_DRAWS = 8192
_RIDGE = 0.05  # of the mean variance: smaller axes hold mostly noise, from training or from coding
_MOST_WHITENED = 1024  # dimensions; past that, the matrix would cost a text far more than its words do
_LEAST_VARIANCE = 1e-10  # of unit vectors; below it they differ by rounding alone


def weights_of(shares: np.ndarray) -> np.ndarray:
    """The rarest word has the full weight, as an unseen one has, however small the vocabulary."""
    return np.sqrt(np.minimum(1, max(_RARE, shares.min(initial=1)) / shares))


def fit(
    core: kernels.Core, use: Use | None = None, projected: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> Semantic:
    """For the model's vectors after `projected`. `use` is a corpus's; without one, the model's own."""
    vocabulary = whole_vocabulary(core.contents)
    own = stored_use(vocabulary)
    words, shares, known = vocabulary.words, own.stored, own.known and len(own.stored) > 0
    floret = core.contents.ngrams.floret if core.contents.ngrams else None
    if use is not None and use.tokens:
        words, shares, known = *_with_corpus(words, shares, use, floret), True
    elif floret and not known and (floret.examples is not None or not words.size):
        # The words that are stored with such a table may be any few, or none.
        words = _stand_ins(floret)
        shares = np.full(words.size, 1 / words.size)
    weights = weights_of(shares)
    common = np.flatnonzero(weights < 1)

    # Evenly spaced draws from the words as sentences weigh them. There is no seed, and none is missed
    # that would be drawn once on average.
    ends = np.cumsum(shares * weights)
    marks = (np.arange(_DRAWS if words.size else 0) + 0.5) / _DRAWS * ends[-1:].sum()
    picks, draws = np.unique(ends.searchsorted(marks), return_counts=True)
    step = 1 + len(picks) * core.dim // (_DRAWS * _MOST_WHITENED)
    picks, draws = picks[::step], draws[::step]
    with parallel.single_threaded_blas():
        vectors = core.vectors(assemble.unpack(words, picks))[0]
        vectors[~np.isfinite(vectors).all(axis=1)] = 0
        mean, matrix = _whitening(unit_rows(projected(vectors)), draws, draws / weights[picks])
    return Semantic(
        assemble.vocabulary(assemble.take_words(words, common))[0],
        weights[common].astype(np.float32),
        # In every language common words are short, which is all there is to go by.
        0.0 if known else words.data.size / max(words.size, 1),
        mean,
        matrix,
    )


def _with_corpus(words: Words, own: np.ndarray, use: Use, floret: Floret | None) -> tuple[Words, np.ndarray]:
    """The model's own use counts as so much text that one occurrence never makes a word common."""
    words = assemble.concatenate([words, use.others])
    counts = np.concatenate([use.stored, use.other_shares]) * use.tokens
    if floret is not None:
        # Its stored words may be the corpus's, and so say nothing more of the language.
        seen = set(words.each())
        others = assemble.pack(word for word in _stand_ins(floret).each() if word not in seen)
        words, counts = assemble.concatenate([words, others]), np.pad(counts, (0, others.size))
        own = np.full(words.size, 1 / words.size)
    counts[: len(own)] += own / _RARE
    return words, counts / counts.sum()


def _stand_ins(floret: Floret) -> Words:
    return floret.examples or assemble.pack(random_words(_DRAWS, np.random.default_rng(0)))


def _whitening(units: np.ndarray, weighed: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, Matrix | None]:
    """The mean is that of the words as `weighed`. The spread is that of the words as `used`, so that the
    axes along which function words differ shrink the most."""
    present, dim = units.any(axis=1), units.shape[1]
    weighed, used = (present * counts / max(present @ counts, 1) for counts in (weighed, used))
    mean = np.einsum("i,ij->j", weighed, units).astype(np.float32)
    gaps = (units - mean) * np.sqrt(used, dtype=np.float32)[:, None]
    variance = float(np.einsum("ij,ij->", gaps, gaps, dtype=np.float64))
    if variance < _LEAST_VARIANCE:
        return np.zeros(dim, np.float32), None
    if dim > _MOST_WHITENED:
        return mean, None
    # Few words in many dimensions would all end up equally far apart, so those are whitened less.
    ridge = (_RIDGE + dim / present.sum()) / dim
    spread = (gaps.T @ gaps).astype(np.float64) / variance + ridge * np.eye(dim)
    # Any whitening gives the same cosines, and Cholesky's is triangular: half the bytes and half the time.
    return mean, _in_panels(np.triu(np.linalg.inv(np.linalg.cholesky(spread)).T), triangular=True)


def _in_panels(values: np.ndarray, *, triangular: bool) -> Matrix:
    dim, width = values.shape
    padded = np.pad(values.astype(np.float32), ((0, 0), (0, -width % PANEL)))
    panels = [padded[: at + PANEL if triangular else dim, at : at + PANEL] for at in range(0, width, PANEL)]
    return Matrix(np.concatenate(panels), width, triangular)


def dense(space: Semantic) -> np.ndarray:
    """The space's matrix: float32 (dim, width)."""
    dim, matrix = len(space.mean), space.matrix
    if matrix is None:
        return np.eye(dim, dtype=np.float32)
    heights, values = matrix.heights(dim), np.zeros((dim, matrix.width + PANEL), np.float32)
    for number, panel in enumerate(np.split(matrix.panels, np.cumsum(heights)[:-1])):
        values[: len(panel), number * PANEL : (number + 1) * PANEL] = panel
    return values[:, : matrix.width]


def mapped(space: Semantic, vectors: np.ndarray) -> np.ndarray:
    """Word vectors (n, dim) as the unit vectors of one-word texts. Zeros stay zeros."""
    units = unit_rows(vectors)
    return unit_rows((units - space.mean) * units.any(axis=1, keepdims=True) @ dense(space))


def followed_by(space: Semantic, further: np.ndarray) -> Semantic:
    """The space whose one product also applies `further` (width, any new width)."""
    return space._replace(matrix=_in_panels(dense(space).astype(np.float64) @ further, triangular=False))
