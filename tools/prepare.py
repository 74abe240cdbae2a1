"""Makes the benchmark models that need code: python tools/prepare.py chapters|quality|wide|full-scale"""

import random
import struct
import sys
from pathlib import Path

import handbook
import models
import numpy as np


def classifier(lines: list[str], trained: int, paths: tuple[Path, Path, Path], **settings: float) -> None:
    """Train on so many of the labelled lines, and keep the others for tests."""
    import fasttext

    model, train, test = paths
    random.Random(0).shuffle(lines)
    held_out = len(lines) - trained
    test.write_text("".join(lines[:held_out]), "utf-8")
    train.write_text("".join(lines[held_out:]), "utf-8")
    # fastText fills a tenth of its input matrix per thread, and leaves the rest as it found it.
    fasttext.train_supervised(str(train), thread=11, **settings).save_model(str(model))


def chapters() -> None:
    """A dense 800 MB classifier: which chapter of the handbook is a paragraph from?"""
    lines = [f"__label__{paragraph.chapter} {paragraph.text}\n" for paragraph in handbook.paragraphs()]
    paths = models.CHAPTERS, models.CHAPTERS_TRAIN, models.CHAPTERS_TEST
    classifier(lines, len(lines) - len(lines) // 5, paths, dim=100, wordNgrams=2, epoch=25, lr=0.5)


def quality() -> None:
    """The shape of a two-label data filter: which half of the English corpus is a line from?"""
    texts = models.CORPUS.read_text("utf-8").split("\n")[:-1]
    lines = [f"__label__{'hq' if 2 * n < len(texts) else 'cc'} {text}\n" for n, text in enumerate(texts)]
    paths = models.QUALITY, models.QUALITY_TRAIN, models.QUALITY_TEST
    classifier(lines, 150_000, paths, dim=100, wordNgrams=2, epoch=3, lr=0.5)


def wide() -> None:
    """The shape of GlotLID, for timing only: each of the handbook's languages is cut into 77 labels."""
    lines = [f"__label__{p.language}_{n % 77} {p.text}\n" for n, p in enumerate(handbook.paragraphs())]
    paths = models.WIDE, models.WIDE_TRAIN, models.WIDE_TEST
    settings = {"dim": 256, "minn": 2, "maxn": 5, "bucket": 1_000_000, "minCount": 5, "epoch": 4, "lr": 4}
    classifier(lines, len(lines) // 3, paths, **settings)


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
    recipes = {"chapters": chapters, "quality": quality, "wide": wide}
    {**recipes, "full-scale": lambda: synthetic(models.FULL_SCALE, 2_000_000)}[sys.argv[1]]()
