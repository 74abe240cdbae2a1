"""A fastText model of any size, for time and memory only."""

import struct
from pathlib import Path

import numpy as np

from tools.benchmarks import cache
from tools.benchmarks.scale import pick

FULL_SCALE_ROWS = pick(2_000_000, toy=2000)
DIM = pick(300, toy=12)


@cache.kept("made-up.bin", made_by=())
def model(path: Path, rows: int, dim: int = DIM) -> None:
    """A .bin shaped like cc.*.300.bin, with `rows` words and as many buckets. Its values mean nothing."""
    rng = np.random.default_rng(0)
    syllables = [c + v for c in ["", *"bdfghklmnprstvwz", "sch", "ст"] for v in [*"aeiouä", "en", "er"]]
    words: dict[str, None] = {}
    while len(words) < rows:
        for picks in rng.integers(len(syllables), size=(rows - len(words), 5)).tolist():
            words["".join(syllables[i] for i in picks[: 2 + sum(picks) % 4])] = None
    centres = rng.standard_normal((4096, dim), np.float32)
    with path.open("wb") as file:
        file.write(struct.pack("<14id", 793712314, 12, dim, 5, 1, 5, 10, 1, 2, 1, rows, 5, 5, 100, 1e-4))
        file.write(struct.pack("<3i2q", rows, rows, 0, 10**10, -1))
        for rank, word in enumerate(words):
            file.write(word.encode() + struct.pack("<xqb", 10**9 // (rank + 3), 0))
        for size in (2 * rows, rows):
            file.write(struct.pack("<b2q", 0, size, dim))
            for start in range(0, size, 20_000):
                block = rng.random((min(20_000, size - start), dim), np.float32) * 4 - 2
                block += centres[rng.integers(len(centres), size=len(block))]
                file.write(block * rng.lognormal(-3, 0.5, (len(block), 1)).astype(np.float32))
