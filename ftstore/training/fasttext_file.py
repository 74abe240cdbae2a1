"""Writing a trained model as fastText's .bin, a block at a time."""

import struct
from typing import IO

import numpy as np

from ftstore.format.contents import Contents
from ftstore.io.disk import StrPath, replacing, start_writeback
from ftstore.sources.fasttext import MAGIC
from ftstore.system import parallel
from ftstore.system.progress import progress
from ftstore.training.corpus import Corpus
from ftstore.training.epochs import COMMON_SHARE, NOISE_WORDS, Schedule
from ftstore.training.tables import Tables

Entries = list[tuple[bytes, int]]  # spellings and their counts
_VERSION = 12
_LOSSES = {"ns": 2, "softmax": 3, "ova": 4}
_MODELS = {"cbow": 1, "skipgram": 2, "supervised": 3}
_RATE_UPDATES, _WINDOW = 100, 5  # fastText's defaults; no reader uses them
_NOT_PRUNED = -1


def write_bin(path: StrPath, tables: Tables, corpus: Corpus, schedule: Schedule, min_count: int) -> None:
    """The format has a row for every bucket. Those that no word reaches are zeros."""
    words, dim = corpus.words.size, tables.dim
    minn, maxn, buckets = (0, 0, 0) if tables.ngrams is None else tables.ngrams[:3]
    training = (dim, schedule.window, schedule.epochs, min_count, NOISE_WORDS, 1, _LOSSES["ns"])
    shape = (_MODELS[schedule.method], buckets, minn, maxn, _RATE_UPDATES, COMMON_SHARE)
    with replacing(path) as file, progress("saving", 2 * words + buckets) as advance:

        def write_rows(rows: np.ndarray) -> None:
            start_writeback(file, file.write(np.ascontiguousarray(rows[:, :dim], "<f4").data))
            advance(len(rows))

        file.write(MAGIC + struct.pack("<13id", _VERSION, *training, *shape))
        _write_dictionary(file, list(zip(corpus.words.each(), corpus.counts, strict=True)), [], corpus.length)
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


def write_classifier(path: StrPath, contents: Contents, epochs: int) -> None:
    """For a classifier as training leaves it: in float32, with a row for every bucket."""
    classifier, ngrams, dim = contents.classifier, contents.ngrams, contents.dim
    assert classifier is not None
    minn, maxn, buckets = (0, 0, 0) if ngrams is None else ngrams[:3]
    training = (dim, _WINDOW, epochs, 1, NOISE_WORDS, classifier.word_ngrams, _LOSSES[classifier.loss])
    shape = (_MODELS["supervised"], buckets, minn, maxn, _RATE_UPDATES, COMMON_SHARE)
    words, labels = (
        list(zip(each.words.each(), np.asarray(each.counts()).tolist(), strict=True))
        for each in (contents.vocabulary, classifier.labels)
    )
    inputs = [contents.words] if ngrams is None else [contents.words, ngrams.table]
    with replacing(path) as file:
        file.write(MAGIC + struct.pack("<13id", _VERSION, *training, *shape))
        _write_dictionary(file, words, labels, sum(count for _, count in words + labels))
        for tables in (inputs, [classifier.output]):
            file.write(struct.pack("<?2q", False, sum(table.rows for table in tables), dim))
            for (tier,) in (table.tiers for table in tables):
                for block in parallel.row_blocks(tier.rows, dim):
                    rows = tier.parts[0].codes[block if tier.order is None else tier.order[block]]
                    start_writeback(file, file.write(np.ascontiguousarray(rows, "<f4").data))


def _write_dictionary(file: IO[bytes], words: Entries, labels: Entries, tokens: int) -> None:
    file.write(struct.pack("<3i2q", len(words) + len(labels), len(words), len(labels), tokens, _NOT_PRUNED))
    for is_label, entries in ((False, words), (True, labels)):
        file.writelines(spelling + struct.pack("<xq?", count, is_label) for spelling, count in entries)
