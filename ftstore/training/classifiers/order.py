"""Passes over some of the texts: in what order, and on how many threads."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ftstore.system import parallel
from ftstore.system.progress import progress

_MOST_PIECES = 2**20  # of consecutive texts. More texts make longer pieces, which a disk reads in any order
_FEWEST_PIECES_IN_JOB = 256
_CALL_BYTES = 100_000  # of text; Ctrl-C waits for one call


class Order(NamedTuple):
    """The texts in `among`, less those in `without`, which is sorted."""

    among: range | np.ndarray
    without: np.ndarray
    text_bytes: float  # on average
    threads: int
    rng: np.random.Generator

    @property
    def size(self) -> int:
        return len(self.among) - len(self.without)

    def only(self, texts: np.ndarray) -> "Order":
        return self._replace(among=texts, without=self.without[:0])

    def visit(
        self, label: str, take: Callable[[np.ndarray, float], object], *, shuffled: bool = True
    ) -> None:
        """Call `take` with a few texts' numbers at a time, and the share of the pass that came before them.

        Input is often sorted by label, and read straight through it would leave a model of the last one.
        """
        length = len(self.among) // _MOST_PIECES + 1
        starts = np.arange(0, len(self.among), length)
        if shuffled:
            self.rng.shuffle(starts)
        at_once = int(_CALL_BYTES // self.text_bytes) + 1
        jobs = parallel.slices(len(starts), at_once if length == 1 else max(at_once, _FEWEST_PIECES_IN_JOB))
        seed = int(self.rng.integers(2**63))

        def work(job: slice) -> None:
            places = (starts[job, None] + np.arange(length)).ravel()
            places = places[places < len(self.among)]
            texts = places if isinstance(self.among, range) else self.among[places]
            if len(self.without):
                nearest = np.minimum(np.searchsorted(self.without, texts), len(self.without) - 1)
                texts = texts[self.without[nearest] != texts]
            if shuffled and length > 1:
                np.random.default_rng([seed, job.start]).shuffle(texts)
            for some in parallel.slices(len(texts), at_once):
                take(texts[some].astype(np.int64), job.start / len(starts))
            advance(len(texts))

        with progress(label, self.size, " texts") as advance:
            parallel.run(work, jobs, self.threads)
