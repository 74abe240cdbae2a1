"""Buckets that training never touched, whose rows are only the random values that it started from.

fastText and gensim draw each of those values evenly from within 1 / dim of zero. ftstore's own training
gives such buckets no row.
"""

import numpy as np

from ftstore import kernels
from ftstore.format import assemble
from ftstore.format.contents import Contents
from ftstore.kernels import building
from ftstore.model.frequencies import whole_vocabulary
from ftstore.system import parallel
from ftstore.system.progress import progress

NOTE = "untrained_ngrams"  # in a file's notes: how many such rows its build left out
_ROUNDING = 1 + 1e-6  # of the bound on the starting values, which is not a float32
_SAMPLE = 2000  # rows
_BINS = 10
_CHANCE = 5  # standard errors by which a bin's count may differ from an even share
_LOOKALIKES = 0.01  # the share of trained rows that may look untrained, if only their values can tell


def without_noise(contents: Contents, threads: int | None) -> tuple[Contents, int]:
    """`contents` with no row for its untrained buckets, and their number. No stored word's vector changes."""
    ngrams = contents.ngrams
    if ngrams is None or not _words_show_training(contents):
        return contents, 0
    core = kernels.Core(contents)
    reached = np.zeros(ngrams.slots, bool)
    reached[building.ngram_buckets(whole_vocabulary(contents).words, ngrams)[0]] = True
    noise = _untrained(core, reached, threads)
    if not len(noise):
        return contents, 0
    rows = core.find_buckets(np.arange(ngrams.slots))
    rows[noise] = -1
    kept = np.flatnonzero(rows >= 0)
    table, buckets = assemble.take_rows(ngrams.table, rows[kept]), assemble.bucket_map([kept], ngrams.slots)
    return contents._replace(ngrams=ngrams._replace(table=table, map=buckets)), len(noise)


def _words_show_training(contents: Contents) -> bool:
    """Whether the rows are as training left them, and it moved only those of the vocabulary's n-grams.

    A classifier also trains runs of words, and words too rare to be listed. floret fills its whole table.
    """
    ngrams = contents.ngrams
    if ngrams is None or not contents.composes or contents.classifier is not None:
        return False
    is_plain = contents.is_float32 and len(ngrams.table.tiers) == 1 and ngrams.count_missing
    return is_plain and ngrams.floret is None and not ngrams.fold


def _untrained(core: kernels.Core, reached: np.ndarray, threads: int | None) -> np.ndarray:
    idle = np.flatnonzero(~reached)
    peaks = _peaks(core, idle, threads)
    noise = idle[(peaks > 0) & (peaks <= _ROUNDING)]
    if not len(noise) or not _evenly_spread(core.bucket_rows(_some(noise)) * core.dim):
        return noise[:0]
    # Trained rows that no word reaches show that words were taken out, whose other rows may look untrained.
    if (peaks > _ROUNDING).any():
        lookalikes = _peaks(core, _some(np.flatnonzero(reached)), threads) <= _ROUNDING
        if lookalikes.sum() >= _LOOKALIKES * len(lookalikes):
            return noise[:0]
    return noise


def _some(buckets: np.ndarray) -> np.ndarray:
    return buckets[:: len(buckets) // _SAMPLE + 1].copy()


def _peaks(core: kernels.Core, buckets: np.ndarray, threads: int | None) -> np.ndarray:
    """Each row's largest value, as a multiple of the largest that training starts from."""
    with progress("finding untrained buckets", len(buckets)) as advance:

        def measure(block: slice) -> np.ndarray:
            rows = core.bucket_rows(buckets[block])
            advance(len(rows))
            return np.abs(rows, out=rows).max(axis=1)

        peaks = parallel.run(measure, parallel.row_blocks(len(buckets), core.dim), threads)
    return np.concatenate([np.zeros(0), *peaks]) * core.dim


def _evenly_spread(values: np.ndarray) -> bool:
    """From -1 to 1. Trained values that are merely small, as in a model that was scaled down, are not."""
    counts = np.histogram(values, _BINS, (-_ROUNDING, _ROUNDING))[0]
    expected = values.size / _BINS
    return bool(counts.all() and np.abs(counts - expected).max() <= _CHANCE * np.sqrt(expected))
