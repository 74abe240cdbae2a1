"""Writing a trained model as fastText's .bin, a block at a time."""

import struct
from typing import IO

import numpy as np

from ftstore.io.disk import StrPath, replacing, start_writeback
from ftstore.sources.fasttext import MAGIC
from ftstore.system.progress import progress
from ftstore.training.corpus import Corpus
from ftstore.training.epochs import COMMON_SHARE, NOISE_WORDS, Schedule
from ftstore.training.tables import Tables

_VERSION = 12
_NEGATIVE_SAMPLING = 2
_MODELS = {"cbow": 1, "skipgram": 2}
_RATE_UPDATES = 100  # fastText's default; no reader uses it
_NOT_PRUNED = -1


def write_bin(path: StrPath, tables: Tables, corpus: Corpus, schedule: Schedule, min_count: int) -> None:
    """The format has a row for every bucket. Those that no word reaches are zeros."""
    words, dim = corpus.words.size, tables.dim
    minn, maxn, buckets = (0, 0, 0) if tables.ngrams is None else tables.ngrams[:3]
    training = (dim, schedule.window, schedule.epochs, min_count, NOISE_WORDS, 1, _NEGATIVE_SAMPLING)
    shape = (_MODELS[schedule.method], buckets, minn, maxn, _RATE_UPDATES, COMMON_SHARE)
    with replacing(path) as file, progress("saving", 2 * words + buckets) as advance:

        def write_rows(rows: np.ndarray) -> None:
            start_writeback(file, file.write(np.ascontiguousarray(rows[:, :dim], "<f4").data))
            advance(len(rows))

        file.write(MAGIC + struct.pack("<13id", _VERSION, *training, *shape))
        _write_dictionary(file, corpus)
        file.write(struct.pack("<?2q", False, words + buckets, dim))
        for block in tables.blocks(words):
            write_rows(tables.inputs[tables.word_rows[block]])
        for block in tables.blocks(buckets):
            first, stop = np.searchsorted(tables.buckets, [block.start, block.stop])
            rows = np.zeros((block.stop - block.start, dim), np.float32)
            rows[tables.buckets[first:stop] - block.start] = tables.inputs[
                tables.bucket_rows[first:stop], :dim
            ]
            write_rows(rows)
        file.write(struct.pack("<?2q", False, words, dim))
        for block in tables.blocks(words):
            write_rows(tables.outputs[block])


def _write_dictionary(file: IO[bytes], corpus: Corpus) -> None:
    file.write(struct.pack("<3i2q", corpus.words.size, corpus.words.size, 0, corpus.length, _NOT_PRUNED))
    for word, count in zip(corpus.words.each(), corpus.counts, strict=True):
        file.write(word + struct.pack("<xqx", count))  # a NUL ends the word, and type 0 is "not a label"
