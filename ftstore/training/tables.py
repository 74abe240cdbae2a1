"""A model in training. Only the buckets that some word's n-grams reach take memory.

Rows that the very same words use get the very same updates, so one stands for them all. A rare word's own row
and most of its long n-grams are such a set, and they are the rows that no cache would hold.
"""

from typing import NamedTuple

import numpy as np

from ftstore.format import assemble
from ftstore.format.contents import Contents, Ngrams, Table, Words
from ftstore.kernels import building
from ftstore.system import parallel

_LANES = 16  # the kernels take rows in whole blocks of so many floats, which is one cache line


class Tables(NamedTuple):
    dim: int
    ngrams: Ngrams | None  # how n-grams are hashed; its table is empty
    inputs: np.ndarray  # padded with zeros
    outputs: np.ndarray  # each word's row as the one to predict; padded likewise
    word_rows: np.ndarray  # each word's own row in `inputs`
    buckets: np.ndarray  # those that are reached, ascending
    bucket_rows: np.ndarray  # and their rows in `inputs`
    # With at = offsets[w]:offsets[w + 1], word w's vector is shares[at] @ inputs[members[at]].
    offsets: np.ndarray
    members: np.ndarray
    shares: np.ndarray

    def blocks(self, rows: int) -> list[slice]:
        return parallel.row_blocks(rows, self.dim)


def new_tables(
    words: Words, dim: int, minn: int, maxn: int, buckets: int, rng: np.random.Generator
) -> Tables:
    ngrams = Ngrams(minn, maxn, buckets, Table(())) if maxn else None
    reached, used, sizes = _rows_used(words, ngrams)
    users = np.repeat(np.arange(words.size, dtype=np.int32), sizes)
    # Rows have the same users if the sums of their users' random numbers agree.
    prints = np.zeros(words.size + len(reached), np.uint64)
    np.add.at(prints, used, rng.integers(2**64, size=words.size, dtype=np.uint64)[users])
    _, firsts, rows, copies = np.unique(prints, return_index=True, return_inverse=True, return_counts=True)
    stands_for_set = np.zeros(len(rows), bool)
    stands_for_set[firsts] = True
    kept = stands_for_set[used]
    users, members = users[kept], rows[used[kept]].astype(np.int32)
    tables = Tables(
        dim,
        ngrams,
        inputs=_zeros(len(firsts), dim),
        outputs=_zeros(words.size, dim),
        word_rows=rows[: words.size],
        buckets=reached,
        bucket_rows=rows[words.size :],
        offsets=np.searchsorted(users, np.arange(words.size + 1, dtype=np.int32)),
        members=members,
        shares=(copies[members] / sizes[users]).astype(np.float32),
    )
    for block in tables.blocks(len(firsts)):
        # fastText starts a row within 1 / dim of zero. A set starts as the mean of so many such rows would.
        values = rng.random((block.stop - block.start, dim), np.float32) - 0.5
        tables.inputs[block, :dim] = values * (2 / dim / np.sqrt(copies[block, None])).astype(np.float32)
    return tables


def _rows_used(words: Words, ngrams: Ngrams | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The buckets reached; each word's rows, end to end, numbering words and then those buckets; how many."""
    own = np.arange(words.size, dtype=np.int32)
    if ngrams is None:
        return own[:0], own, np.ones(words.size, np.int64)
    hashed, ends = building.ngram_buckets(words, ngrams)
    reached, places = np.unique(hashed, return_inverse=True)
    return reached, np.insert(places.astype(np.int32) + words.size, ends[:-1], own), np.diff(ends) + 1


def _zeros(rows: int, dim: int) -> np.ndarray:
    """Padded rows that start on cache lines."""
    stride = dim + -dim % _LANES
    values = np.zeros(rows * stride + _LANES, np.float32)
    start = -(values.ctypes.data // 4) % _LANES
    return values[start : start + rows * stride].reshape(rows, stride)


def as_contents(tables: Tables, words: Words, counts: np.ndarray) -> Contents:
    """The model as the builder takes it, with no copy of its rows."""
    rows, ngrams = tables.inputs[:, : tables.dim], tables.ngrams
    if ngrams is not None:
        ngrams = ngrams._replace(
            table=assemble.dense_table(rows, tables.bucket_rows),
            map=assemble.bucket_map([tables.buckets], ngrams.buckets),
        )
    vocabulary, own = assemble.vocabulary(words, counts)[0], assemble.dense_table(rows, tables.word_rows)
    return Contents(tables.dim, vocabulary, own, ngrams, raw=ngrams is not None)
