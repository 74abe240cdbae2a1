"""How often running text uses each of a model's words, and words for a model that has none."""

from typing import NamedTuple

import numpy as np

from ftstore import kernels
from ftstore.format import assemble
from ftstore.format.contents import Contents, Vocabulary, Words

_LONGEST_MADE_UP = 14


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
    elif known := not vocabulary.is_collection and vocabulary.words.ordered_by_frequency():
        weights = 1 / (np.arange(size) + 2.7)
    else:
        weights = np.ones(size)
    return Use(weights / weights.sum(), assemble.pack([]), np.zeros(0), known)


def random_words(size: int, rng: np.random.Generator) -> list[bytes]:
    """They read rows evenly, as the words of an unknown language must be taken to."""
    letters = rng.integers(ord("a"), ord("z") + 1, (size, _LONGEST_MADE_UP), np.uint8)
    lengths = rng.integers(3, _LONGEST_MADE_UP + 1, size).tolist()
    return [row[:length].tobytes() for row, length in zip(letters, lengths, strict=True)]


def whole_vocabulary(contents: Contents) -> Vocabulary:
    """With the words that have no row. Those must all be decoded, so no lookup or search asks for this."""
    if contents.rowless is None:
        return contents.vocabulary
    words = assemble.pack(kernels.Core(contents).words(0, contents.word_count))
    return assemble.vocabulary(words, contents.vocabulary.counts())[0]
