"""The passes over a corpus: which pieces, in what order and at what rate, on how many threads."""

import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ftstore.errors import OptionError
from ftstore.kernels import building
from ftstore.system import parallel
from ftstore.system.progress import progress
from ftstore.training.corpus import Corpus
from ftstore.training.tables import Tables

NOISE_WORDS = 5  # for each word to predict; the kernels are written for this many
COMMON_SHARE = 1e-3  # words above this share of the corpus are thinned out (Mikolov et al., 2013)
_LEAST_COMMON = 20  # occurrences; otherwise every word of a tiny corpus is common, and nothing is learnt
_DIVERGED = 1000  # the values of a sound model stay under a hundred or so
_PIECE_TOKENS = 1024
_MOST_PIECES = 2**18  # a large corpus has longer pieces, which a disk can read in any order
_JOB_TOKENS = 32_768


class Schedule(NamedTuple):
    method: str
    window: int
    epochs: int
    learning_rate: float


def learn(tables: Tables, corpus: Corpus, schedule: Schedule, threads: int, rng: np.random.Generator) -> None:
    counts = corpus.counts.astype(np.float64)
    # word2vec's power of 0.75, by square roots because they give the same bits on every machine.
    noise = np.sqrt(counts * np.sqrt(counts))
    learner = building.Learner(tables, _thinning(corpus), noise, schedule.window, schedule.method == "cbow")
    jobs, lock = _jobs(corpus.tokens, schedule, rng), threading.Lock()

    def check_sound(rows: np.ndarray) -> None:
        if not np.abs(rows).max(initial=0) < _DIVERGED:
            raise OptionError(f"training diverged: lower learning_rate from {schedule.learning_rate}")

    def work(_: int) -> None:
        while not learner.stopped:
            with lock:
                job = next(jobs, None)
            if job is None:
                return
            learner.learn(*job)
            check_sound(tables.outputs[0])  # the commonest word meets any NaN soon
            advance(sum(map(len, job[0])))

    with progress("training", schedule.epochs * len(corpus.tokens), " tokens") as advance:
        parallel.run(work, range(threads), threads, lambda: setattr(learner, "stopped", True))
    for block in tables.blocks(len(tables.inputs)):
        check_sound(tables.inputs[block])


def _thinning(corpus: Corpus) -> np.ndarray:
    """For each token number: its word, and 2**32 times the chance that an occurrence is trained."""
    rarity = max(COMMON_SHARE * int(corpus.counts.sum()), _LEAST_COMMON) / corpus.counts
    table = np.zeros((corpus.kinds.size, 2), np.uint32)
    table[corpus.numbers, 0] = np.arange(corpus.words.size)
    table[corpus.numbers, 1] = np.minimum(np.sqrt(rarity) + rarity, 1) * (2**32 - 1)
    return table


def _jobs(
    tokens: np.ndarray, schedule: Schedule, rng: np.random.Generator
) -> Iterator[tuple[list[np.ndarray], list[float], int]]:
    """Pieces of the corpus, the rate for each, and a seed.

    Each epoch has its own cuts and its own order. A corpus is usually sorted by source or subject, and
    read straight through it would leave the model leaning to whatever came last.
    """
    length = max(_PIECE_TOKENS, 64 * schedule.window, len(tokens) // _MOST_PIECES)
    done, total = 0, schedule.epochs * len(tokens)
    for _ in range(schedule.epochs):
        starts = np.arange(-rng.integers(length), len(tokens), length)
        rng.shuffle(starts)
        for job in parallel.slices(len(starts), _JOB_TOKENS // length + 1):
            pieces, rates = [tokens[max(at, 0) : at + length] for at in starts[job].tolist()], []
            for piece in pieces:
                rates.append(schedule.learning_rate * (1 - done / total))
                done += len(piece)
            yield pieces, rates, int(rng.integers(2**63))
