"""Makes the two benchmark models that need code: python tools/prepare.py chapters|full-scale"""

import random
import struct
import sys
from pathlib import Path

import handbook
import models
import numpy as np


def chapters() -> None:
    """A dense 800 MB classifier: which chapter of the handbook is a paragraph from?"""
    import fasttext

    lines = [f"__label__{paragraph.chapter} {paragraph.text}\n" for paragraph in handbook.paragraphs()]
    random.Random(0).shuffle(lines)
    split = len(lines) // 5
    models.CHAPTERS_TEST.write_text("".join(lines[:split]), "utf-8")
    models.CHAPTERS_TRAIN.write_text("".join(lines[split:]), "utf-8")
    # fastText fills a tenth of its input matrix per thread, and leaves the rest as it found it.
    model = fasttext.train_supervised(
        str(models.CHAPTERS_TRAIN), dim=100, wordNgrams=2, bucket=2_000_000, epoch=25, lr=0.5, thread=11
    )
    model.save_model(str(models.CHAPTERS))


def synthetic(path: Path, rows: int, dim: int = 300) -> None:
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


if __name__ == "__main__":
    {"chapters": chapters, "full-scale": lambda: synthetic(models.FULL_SCALE, 2_000_000)}[sys.argv[1]]()
