"""Turns plain word vectors into a fastText model of the shape of `cc.*.300.bin`, without training one."""

import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

import ftstore

NGRAM_LENGTH = 5
SHRINKAGE = 40  # from the lengths of spaCy's vectors to those of fastText's
ROUNDS = 3
COLUMNS_PER_BLOCK = 30
MAGIC, VERSION = 793712314, 12
NEGATIVE_SAMPLING, SKIPGRAM = 2, 2
WORD_ENTRY, NOT_PRUNED = 0, -1


def write_model(source: Path, target: Path, buckets: int) -> None:
    """Each word keeps its direction. Buckets that no word reaches stay as fastText's first noise."""
    with ftstore.open(source) as model:
        words = list(filter(_is_ordinary, model))
        vectors = model[words] / SHRINKAGE
    reach = _reach(words, buckets)
    bucket_rows = _fitted_buckets(reach, vectors)
    # fastText takes the mean of a word's own row and its n-grams' rows.
    own_rows = vectors * (reach.sum(axis=1)[:, None] + 1) - reach @ bucket_rows
    with open(target, "wb") as file:
        _write_settings(file, vectors.shape[1], buckets)
        _write_dictionary(file, words)
        _write_matrix(file, own_rows, bucket_rows)
        _write_matrix(file, np.zeros_like(vectors))


def _is_ordinary(word: str) -> bool:
    """fastText splits at white space and NUL, and gives the end of a sentence no n-grams."""
    return word.split() == [word] and "\0" not in word and word != "</s>"


def _reach(words: list[str], buckets: int) -> Any:
    """A sparse matrix of how often each word's n-grams fall into each bucket."""
    from gensim.models.fasttext import ft_ngram_hashes
    from scipy.sparse import coo_array

    by_word = [ft_ngram_hashes(word, NGRAM_LENGTH, NGRAM_LENGTH, buckets) for word in words]
    owners = np.repeat(np.arange(len(words)), [len(hashes) for hashes in by_word])
    reached = np.array([bucket for hashes in by_word for bucket in hashes], np.int64)
    return coo_array((np.ones(len(owners), np.float32), (owners, reached)), (len(words), buckets)).tocsr()


def _fitted_buckets(reach: Any, vectors: np.ndarray) -> np.ndarray:
    """In each round, a bucket moves by most of the mean error of the words that reach it."""
    dim = vectors.shape[1]
    rows = np.random.default_rng(0).random((reach.shape[1], dim), np.float32)
    rows -= 0.5
    rows *= 2 / dim
    ngrams_of_word, uses_of_bucket = np.maximum(reach.sum(axis=1), 1)[:, None], reach.sum(axis=0)[:, None]
    for _ in range(ROUNDS):
        errors = vectors - reach @ rows / ngrams_of_word
        for first in range(0, dim, COLUMNS_PER_BLOCK):  # all at once would take a second table of memory
            block = slice(first, first + COLUMNS_PER_BLOCK)
            rows[:, block] += reach.T @ errors[:, block] / (uses_of_bucket + 1)
    return rows


def _write_settings(file: BinaryIO, dim: int, buckets: int) -> None:
    settings = {
        "dim": dim,
        "ws": 5,
        "epoch": 1,
        "minCount": 5,
        "neg": 10,
        "wordNgrams": 1,
        "loss": NEGATIVE_SAMPLING,
        "model": SKIPGRAM,
        "bucket": buckets,
        "minn": NGRAM_LENGTH,
        "maxn": NGRAM_LENGTH,
        "lrUpdateRate": 100,
    }
    sampling_threshold = 1e-4
    file.write(np.array([MAGIC, VERSION, *settings.values()], "<i4").tobytes())
    file.write(struct.pack("<d", sampling_threshold))


def _write_dictionary(file: BinaryIO, words: list[str]) -> None:
    """The counts follow Zipf's law."""
    counts = [10**9 // rank for rank in range(3, len(words) + 3)]
    labels = 0
    file.write(struct.pack("<iiiqq", len(words), len(words), labels, sum(counts), NOT_PRUNED))
    for word, count in zip(words, counts, strict=True):
        file.write(word.encode() + b"\0" + struct.pack("<qb", count, WORD_ENTRY))


def _write_matrix(file: BinaryIO, *blocks: np.ndarray) -> None:
    is_quantized = False
    file.write(struct.pack("<?qq", is_quantized, sum(map(len, blocks)), blocks[0].shape[1]))
    for block in blocks:
        file.write(np.ascontiguousarray(block, "<f4").data)
