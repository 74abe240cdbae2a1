"""How a label's probability is spread over the rows, in the same memory for any number of them."""

import binascii
import zlib
from functools import cache

import numpy as np

HIGHEST_SCORE = 1.00001  # fastText adds 1e-5 to each probability
_UNITS = 10_000_000  # to a probability of 1; float32 tells no finer steps apart there
# How far from 0 or 1 each step is used, in those units. A sure classifier's scores crowd at both ends.
_STEPS = {1_000: 1, 10_000: 10, 100_000: 100, _UNITS // 2: 1_000}


@cache
def _edges() -> np.ndarray:
    """The thresholds that can be offered, in rising order."""
    low = np.concatenate([np.arange(0, reach + 1, step) for reach, step in _STEPS.items()])
    over_one = np.arange(_UNITS, round(HIGHEST_SCORE * _UNITS) + 1)
    return np.unique(np.concatenate([low, _UNITS - low, over_one])) / _UNITS


class Histogram:
    """Those of several shards add up to that of all their rows."""

    def __init__(self) -> None:
        self._counts: np.ndarray | None = None

    def add(self, scores: np.ndarray) -> None:
        bins = np.searchsorted(_edges().astype(np.float32), scores, "right") - 1
        self._add_counts(np.bincount(bins, minlength=len(_edges())))

    def add_packed(self, text: str) -> None:
        if text:
            self._add_counts(np.frombuffer(zlib.decompress(binascii.a2b_base64(text)), "<i8"))

    def _add_counts(self, counts: np.ndarray) -> None:
        self._counts = counts if self._counts is None else self._counts + counts

    def packed(self) -> str:
        if self._counts is None or not self._counts.any():
            return ""
        return binascii.b2a_base64(zlib.compress(self._counts.astype("<i8").data), newline=False).decode()

    def cut(self, share: float) -> tuple[float, int] | None:
        """The threshold that keeps some rows and most nearly this share, and how many. None with no rows."""
        if self._counts is None:
            return None
        filled = np.flatnonzero(self._counts)
        kept = self._counts[filled][::-1].cumsum()[::-1]
        best = np.abs(kept - share * kept[0]).argmin()
        return float(_edges()[filled[best]]), int(kept[best])
