"""How often running text uses each of a model's words."""

from typing import NamedTuple

import numpy as np

from ftstore.format.assemble import pack
from ftstore.format.contents import Vocabulary, Words


class Use(NamedTuple):
    """Shares of running text: of each stored word, and of a corpus's other words."""

    stored: np.ndarray  # float64
    others: Words
    other_shares: np.ndarray
    known: bool = True  # if not, nothing says which words are common, and the shares are even
    tokens: float = 0  # in the corpus, if there is one


def stored_use(vocabulary: Vocabulary) -> Use:
    """From the counts; else from rank by the Zipf-Mandelbrot law, if the order shows frequency."""
    counts, size, known = vocabulary.counts(), vocabulary.words.size, True
    if counts is not None and size and counts.min() < counts.max():
        weights = np.maximum(counts, 1).astype(np.float64)
    elif known := vocabulary.words.ordered_by_frequency():
        weights = 1 / (np.arange(size) + 2.7)
    else:
        weights = np.ones(size)
    return Use(weights / weights.sum(), pack([]), np.zeros(0), known)
