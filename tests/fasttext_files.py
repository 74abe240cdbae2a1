"""Makes fastText .bin files: with any words and values, or by training that gives the same bytes each run."""

import os
import platform
import struct
import subprocess
import sys

import numpy as np


def write_bin(path, words, rows, *, minn=3, maxn=6, counts=None):
    """`rows` holds the words' own rows and then the buckets'."""
    rows = np.asarray(rows, "<f4")
    dim, buckets = rows.shape[1], len(rows) - len(words)
    counts = range(len(words), 0, -1) if counts is None else counts
    with open(path, "wb") as file:
        file.write(
            struct.pack("<14id", 793712314, 12, dim, 5, 1, 1, 5, 1, 2, 2, buckets, minn, maxn, 100, 1e-4)
        )
        file.write(struct.pack("<3i2q", len(words), len(words), 0, sum(counts), -1))
        for word, count in zip(words, counts, strict=True):
            file.write((word if isinstance(word, bytes) else word.encode()) + struct.pack("<xqb", count, 0))
        for matrix in (rows, np.zeros((len(words), dim), "<f4")):
            file.write(struct.pack("<b2q", 0, *matrix.shape) + matrix.tobytes())
    return path


TRAINER = """
import fasttext, numpy as np
model = fasttext.train_supervised({text!r}, verbose=0, **{settings!r})
rows = model.get_input_matrix()
unset = ~rows.any(axis=1)
rows[unset] = np.random.default_rng(0).uniform(-1, 1, rows[unset].shape) / rows.shape[1]
model.set_matrices(rows, model.get_output_matrix())
model.save_model({path!r})
"""


def train_classifier(text, path, **settings):
    """Train with fasttext, save at `path`, and return fasttext's model.

    Only one thread trains repeatably, but each thread fills just a tenth of the input matrix, and leaves
    the rest as malloc gave it. glibc can be told to give zeros. Elsewhere it takes eleven threads.
    """
    import fasttext

    settings["thread"] = 1 if platform.libc_ver()[0] == "glibc" else 11
    # A preloaded sanitizer would bring its own malloc.
    environment = {**os.environ, "MALLOC_PERTURB_": "255", "LD_PRELOAD": ""}
    program = TRAINER.format(text=str(text), settings=settings, path=str(path))
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    return fasttext.load_model(str(path))


def random_rows(rows, dim, seed=0):
    return np.random.default_rng(seed).standard_normal((rows, dim), np.float32)


def clustered_rows(rows, dim, seed=0):
    """Rows with neighbours and with unequal lengths, as real vectors have."""
    rng = np.random.default_rng(seed)
    centres = random_rows(max(1, rows // 40), dim, seed + 1)[rng.integers(max(1, rows // 40), size=rows)]
    return ((centres + 0.6 * random_rows(rows, dim, seed + 2)) * rng.lognormal(0, 1, (rows, 1))).astype(
        np.float32
    )


def numbered(rows):
    """A source of the words w0, w1, ... with these vectors."""
    return [f"w{i}" for i in range(len(rows))], rows


def counted(rows):
    """As `numbered`, with counts that follow Zipf's law. Ids alone do not say which words are common."""
    return *numbered(rows), (1e6 / (np.arange(len(rows)) + 2.7)).astype(np.int64)


def cosines(left, right):
    left, right = np.asarray(left, np.float64), np.asarray(right, np.float64)
    return (left * right).sum(-1) / np.linalg.norm(left, axis=-1) / np.linalg.norm(right, axis=-1)
