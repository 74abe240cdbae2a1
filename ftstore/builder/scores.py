"""A classifier is linear, so each row can be multiplied by the output matrix once, at build time.

The results are label scores: a second, narrower classifier over the same vocabulary, so neither the kernels
nor the builder need a second path. With few labels a score takes three bytes, a quarter less than float32.
"""

from collections.abc import Callable

import numpy as np

from ftstore.builder.candidates import Candidates, Workspace
from ftstore.format import assemble
from ftstore.format.contents import Contents, Part, Scores, Table, Tier

# Scores of few labels may be three int8 digits. Half of this step moves a probability by under 5e-5.
_WIDEST_STEP, _MOST_STEPS, _NARROW = 2e-4, 127 << 16, 4


def is_worth_folding(contents: Contents) -> bool:
    return contents.classifier is not None and contents.classifier.labels.words.size < contents.dim


def fold(candidates: Candidates, *, rounded: bool) -> Scores | None:
    """The scores of all the source's rows; None if some do not fit float32. `rounded` allows three bytes."""
    core, work, ngrams = candidates.core, candidates.work, candidates.contents.ngrams
    classifier = core.contents.classifier
    matrix, output = classifier.factors(core.label_rows().astype(np.float64))
    # These losses read the sigmoid from a table, where the least error may cost a whole step.
    rounded &= len(matrix) <= _NARROW and classifier.loss not in ("ova", "ns")

    def table(rows: Callable[[np.ndarray], np.ndarray], members: np.ndarray) -> Table:
        values = work.scratch.zeros((len(members), len(matrix)), np.float32)

        def fill(picks: np.ndarray) -> float:
            scores = rows(members[picks]) @ matrix.T
            if (largest := float(np.abs(scores).max())) > float(np.finfo(np.float32).max):
                raise OverflowError
            values[picks] = scores
            return largest

        step = max([1e-20, *work.in_blocks("folding", len(members), fill)]) / _MOST_STEPS
        return (
            _in_digits(values, step, work)
            if rounded and step <= _WIDEST_STEP
            else assemble.dense_table(values)
        )

    try:
        words = table(core.rows, np.arange(core.size))
        if ngrams is not None:
            buckets = np.flatnonzero(core.find_buckets(np.arange(ngrams.slots)) >= 0)
            where = None if len(buckets) == ngrams.slots else assemble.bucket_map([buckets], ngrams.slots)
            ngrams = ngrams._replace(table=table(core.bucket_rows, buckets), map=where)
    except OverflowError:
        return None
    return Scores(len(matrix), words, ngrams, assemble.dense_table(output))


def _in_digits(values: np.ndarray, step: float, work: Workspace) -> Table:
    """Whole numbers of steps in base 256, highest digit first. The digits of a row lie side by side."""
    (rows, width), unit = values.shape, np.float32(step)
    records = work.scratch.zeros((rows, 3 * width), np.int8)
    digits = np.split(records, 3, axis=1)

    def fill(picks: np.ndarray) -> None:
        rest = np.rint(values[picks] / np.float64(unit)).astype(np.int64)
        for column in reversed(digits):
            column[picks] = digit = (rest + 128) % 256 - 128
            rest = (rest - digit) >> 8

    work.in_blocks("rounding scores", rows, fill)
    gains = [np.full(width, unit * 256**place, np.float32) for place in (2, 1, 0)]
    return Table((Tier(rows, tuple(Part(c, gain=gain) for c, gain in zip(digits, gains, strict=True))),))
