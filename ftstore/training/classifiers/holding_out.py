"""Which texts judge a classifier. A text's copies are held out with it, or it would be known by heart."""

from typing import NamedTuple

import numpy as np

from ftstore.system import parallel
from ftstore.training.classifiers.examples import Examples

_TEXTS_PER_HELD_OUT = 10
_FEWEST_HELD_OUT, _MOST_HELD_OUT = 10, 10_000
_HELD_OUT_SCORES, _HELD_OUT_BYTES, _ENOUGH_HELD_OUT = 2_000_000, 5_000_000, 500


class HeldOut(NamedTuple):
    texts: np.ndarray  # ascending, with every copy
    judges: np.ndarray  # one copy of each, in a random order. If none is held out, some of the others


def hold_out(examples: Examples, rng: np.random.Generator, threads: int) -> HeldOut:
    """Those with the lowest fingerprints, so a text's chance does not grow with its copies."""
    fingerprints = _fingerprints(examples, rng, threads)
    lowest = _lowest_distinct(fingerprints, _TEXTS_PER_HELD_OUT * _most_held_out(examples))
    count = len(lowest) // _TEXTS_PER_HELD_OUT
    if count < _FEWEST_HELD_OUT:
        judges = rng.choice(examples.size, min(examples.size, _ENOUGH_HELD_OUT), replace=False)
        return HeldOut(judges[:0], judges)
    texts = np.flatnonzero(fingerprints < lowest[count])
    shuffled = rng.permutation(texts)  # copies may differ in their labels
    return HeldOut(texts, shuffled[np.unique(fingerprints[shuffled], return_index=True)[1]])


def _most_held_out(examples: Examples) -> int:
    affordable = min(
        _HELD_OUT_SCORES // len(examples.label_names), _HELD_OUT_BYTES * examples.size // examples.text_bytes
    )
    return min(_MOST_HELD_OUT, max(affordable, _ENOUGH_HELD_OUT))


def _fingerprints(examples: Examples, rng: np.random.Generator, threads: int) -> np.ndarray:
    """Each text's sum of a random number for each token. So the same tokens in any order are a copy."""
    of_tokens = rng.integers(2**64, size=examples.spellings.size, dtype=np.uint64)
    sums = np.empty(examples.size, np.uint64)

    def add_up(at: slice) -> None:
        ends = examples.token_ends[at.start : at.stop + 1]
        sums[at] = np.add.reduceat(of_tokens.take(examples.tokens[ends[0] : ends[-1]]), ends[:-1] - ends[0])

    parallel.run(add_up, parallel.row_blocks(examples.size, len(examples.tokens) // examples.size), threads)
    return sums


def _lowest_distinct(values: np.ndarray, count: int) -> np.ndarray:
    lowest = values[:0]
    for at in parallel.row_blocks(len(values), 1):
        rising = np.sort(np.concatenate([lowest, values[at]]))
        lowest = rising[np.append(True, rising[1:] != rising[:-1])][:count]
    return lowest
