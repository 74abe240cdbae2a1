"""From a word's evidence to its vector: a linear map, fitted on known words (Khodak et al., 2018).

In a model with n-grams, the word's composed vector is then mixed in, with a fixed share.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ftstore.model.geometry import lengths, unit_rows

_PRIOR_WORDS = 1500  # the plain sum of the evidence is trusted as much as so many words; an estimate
_COMPOSED_SHARE = 0.3  # of a vector, where the model composes; chosen on words that it had never seen


class Examples(NamedTuple):
    """A block of known words."""

    evidence: np.ndarray  # (n, kinds, dim)
    vectors: np.ndarray
    weights: np.ndarray


class Regression(NamedTuple):
    matrix: np.ndarray  # (kinds * dim, dim)
    offset: np.ndarray  # the mean evidence times the matrix
    centre: np.ndarray  # of the known words' unit vectors
    spread: float  # how far they usually lie from it
    length: float  # of their vectors, usually

    def estimate(self, evidence: np.ndarray, composed: np.ndarray | None = None) -> np.ndarray:
        """`composed` are the vectors that the words' n-grams give, or zeros."""
        away = unit_rows(evidence.reshape(len(evidence), -1) @ self.matrix - self.offset)
        if composed is not None:
            # The map cannot learn this share: known words' n-grams were trained on those very words.
            spelt = unit_rows(unit_rows(composed) - self.centre) * composed.any(axis=1, keepdims=True)
            away = unit_rows((1 - _COMPOSED_SHARE) * away + _COMPOSED_SHARE * spelt)
        # Least squares leaves its estimates near the centre, where they would be neighbours of every word.
        return unit_rows(self.centre + self.spread * away) * np.float32(self.length)


def fit(blocks: Iterable[Examples], kinds: int, dim: int) -> Regression:
    width = kinds * dim
    # Weighted sums over the words, of their evidence beside their unit vectors and of its products.
    products, sums = np.zeros((width + dim, width + dim), np.float32), np.zeros(width + dim)
    sizes: list[np.ndarray] = []
    total = 0.0
    for evidence, vectors, weights in blocks:
        both = np.hstack([evidence.reshape(len(evidence), width), unit_rows(vectors)])
        if not sizes:
            origin = both.mean(axis=0)  # near the mean, so that float32 keeps the differences
        both -= origin
        sums += weights @ both
        both *= np.sqrt(weights, dtype=np.float32)[:, None]
        products += both.T @ both
        total += weights.sum()
        sizes.append(lengths(vectors))
    shift, known = (sums / total).astype(np.float32), np.concatenate(sizes)
    products /= total
    products -= np.outer(shift, shift)
    mean, gram, cross = origin + shift, products[:width, :width], products[:width, width:]

    # A small corpus can settle one factor for each kind of evidence. A large one corrects that.
    plain = _plain_sum(gram, cross, kinds, dim)
    left = cross - gram @ plain
    gram[np.diag_indices(width)] += _PRIOR_WORDS / len(known) * (np.trace(gram) / width or 1)
    matrix = plain + np.linalg.solve(gram, left)
    spread = float(np.sqrt(max(np.trace(products[width:, width:]), 0)))
    return Regression(matrix, mean[:width] @ matrix, mean[width:], spread, float(np.median(known)))


def _plain_sum(gram: np.ndarray, cross: np.ndarray, kinds: int, dim: int) -> np.ndarray:
    """The best matrix among those that multiply each kind of evidence by one number."""
    between = np.einsum("aibi->ab", gram.reshape(kinds, dim, kinds, dim))
    with_vectors = np.einsum("aii->a", cross.reshape(kinds, dim, dim))
    factors = np.linalg.lstsq(between, with_vectors, rcond=1e-3)[0]
    return np.kron(factors[:, None], np.eye(dim, dtype=np.float32))
