"""What a vocabulary says about how common its words are."""

from itertools import pairwise

import numpy as np

from ftstore.contents import Vocabulary, Words

_HEAD = 256
_TOO_FEW_TO_TELL = 1000


def total_count(vocabulary: Vocabulary) -> float:
    values, ends = vocabulary.count_values, vocabulary.count_ends
    assert values is not None
    return float(values.sum(dtype=float) if ends is None else (np.diff(ends, prepend=0.0) * values).sum())


def is_ranked(words: Words) -> bool:
    """Whether common words seem to come first: the order is not alphabetical, and starts with short words."""
    size = words.size
    sample = [words.at(index).lower() for index in range(0, size, size // 32 + 1)]
    rising = sum(first <= second for first, second in pairwise(sample))
    if not 0.1 * (len(sample) - 1) < rising < 0.9 * (len(sample) - 1):
        return False
    if size < _TOO_FEW_TO_TELL:
        return True
    head = int(words.offsets[_HEAD]) / _HEAD
    return head < 0.85 * words.data.size / size
