"""Constructors for the pieces of a `Contents`, shared by the sources and the builder."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from ftstore import kernels
from ftstore.errors import SourceError
from ftstore.format.contents import BucketMap, Classifier, Part, Table, Tier, Vocabulary, Words
from ftstore.kernels import building
from ftstore.system.limits import MAX_VOCABULARY_BYTES

BLOCK_BUCKETS = 256


def pack(words: Iterable[str | bytes]) -> Words:
    encoded = [kernels.encode(word) for word in words]
    lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
    return Words(np.frombuffer(b"".join(encoded), np.uint8), _offsets(lengths))


def gather(data: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> Words:
    """Pack the byte ranges of `data` (uint8) that begin at `starts`."""
    offsets = _offsets(lengths)
    return Words(building.gather_bytes(data, np.ascontiguousarray(starts, np.int64), offsets), offsets)


def take_words(words: Words, indexes: np.ndarray) -> Words:
    starts = words.offsets[indexes]
    return gather(words.data, starts, words.offsets[indexes + 1] - starts)


def unpack(words: Words, indexes: np.ndarray) -> list[bytes]:
    picked = take_words(words, indexes)
    data = picked.data.tobytes()
    return [data[start:stop] for start, stop in pairwise(picked.offsets.tolist())]


def concatenate(parts: Sequence[Words]) -> Words:
    lengths = np.concatenate([np.diff(part.offsets) for part in parts])
    return Words(np.concatenate([part.data for part in parts]), _offsets(lengths))


def _offsets(lengths: np.ndarray) -> np.ndarray:
    ends = np.cumsum(lengths, dtype=np.int64)
    if len(ends) and ends[-1] > MAX_VOCABULARY_BYTES:
        raise SourceError(f"the words take {ends[-1]:,} bytes; the limit is {MAX_VOCABULARY_BYTES:,}")
    return np.concatenate([[0], ends]).astype(np.uint32)


def slot_count(words: int) -> int:
    return words + words // 3 + 1


def vocabulary(
    words: Words, counts: np.ndarray | None = None, *, last_wins: bool = False
) -> tuple[Vocabulary, np.ndarray | None]:
    """Index `words`, dropping repeats. Also returns the positions that were kept, or None for all."""
    slots, first = building.hash_words(words, slot_count(words.size))
    kept = np.flatnonzero(first == np.arange(words.size))
    if len(kept) < words.size:
        if last_wins:
            last = np.zeros(words.size, np.int64)
            np.maximum.at(last, first, np.arange(words.size))
            kept = np.sort(last[kept])
        return vocabulary(take_words(words, kept), None if counts is None else counts[kept])[0], kept
    return Vocabulary(words, slots, *count_runs(counts)), None


def count_runs(counts: np.ndarray | None) -> tuple[np.ndarray | None, np.ndarray | None]:
    """A vocabulary's `count_ends` and `count_values`: runs if those are the smaller form."""
    if counts is None or not len(counts):
        return None, None
    ends = np.append(np.flatnonzero(counts[1:] != counts[:-1]) + 1, len(counts))
    values = np.maximum(counts, 0).astype(np.uint32 if counts.max() < 2**32 else np.uint64)
    return (None, values) if 2 * len(ends) >= len(counts) else (ends.astype(np.uint32), values[ends - 1])


def dense_table(rows: np.ndarray, order: np.ndarray | None = None) -> Table:
    """A table over float32 or float16 `rows` (n, dim), in place. Each row must be contiguous."""
    return Table((Tier(len(rows if order is None else order), (Part(rows),), order=order),))


def take_rows(table: Table, indexes: np.ndarray) -> Table:
    """The rows at `indexes`, with their codes as they are. A row that is taken twice is stored once."""
    places = (indexes if table.places is None else table.places[indexes]).astype(np.int64)
    in_order = table.places is None and (len(table.tiers) == 1 or bool((np.diff(places) > 0).all()))
    stored, inverse = (places, None) if in_order else np.unique(places, return_inverse=True)
    tiers, start = [], 0
    for tier in table.tiers:
        local = stored[(stored >= start) & (stored < start + tier.rows)] - start
        order = local if tier.order is None else tier.order[local]
        tiers.append(tier._replace(rows=len(order), order=order, bounds=None))
        start += tier.rows
    return placed(table._replace(tiers=tuple(tiers), places=None), inverse)


def placed(table: Table, places: np.ndarray | None) -> Table:
    """`table`, whose row i is then its present row places[i]."""
    if places is None or np.array_equal(places, np.arange(table.rows)):
        return table
    return table._replace(places=places.astype(np.uint16 if table.rows <= 2**16 else np.uint32))


def bucket_map(tiers: Sequence[np.ndarray], buckets: int) -> BucketMap:
    """Map buckets to rows, given each tier's buckets in ascending order."""
    edges = np.arange(-(-buckets // BLOCK_BUCKETS) + 1) * BLOCK_BUCKETS
    starts = np.zeros((len(edges), len(tiers)), np.uint32)
    for column, tier in enumerate(tiers):
        starts[:, column] = np.searchsorted(tier, edges)
    every = np.concatenate([np.zeros(0, np.int64), *tiers])
    return BucketMap(starts, every[np.argsort(every // BLOCK_BUCKETS, kind="stable")].astype(np.uint8))


def classifier(labels: Words, counts: np.ndarray, output: Table, loss: str, word_ngrams: int) -> Classifier:
    indexed, kept = vocabulary(labels, counts)
    if kept is not None:
        raise SourceError("the classifier lists a label twice")
    tree = _huffman_tree(counts.tolist()) if loss == "hs" else None
    return Classifier(indexed, output, loss, word_ngrams, tree)


def _huffman_tree(counts: list[int]) -> np.ndarray:
    """fastText's label tree. It is not stored in a .bin, and its ties must fall as they did in training."""
    labels = len(counts)
    weights = counts + [10**15] * (labels - 1)
    tree = np.zeros((labels - 1, 2), np.int32)
    leaf, inner = labels - 1, labels
    for node in range(labels, 2 * labels - 1):
        for side in range(2):
            if leaf >= 0 and (inner == node or weights[leaf] < weights[inner]):
                tree[node - labels, side], leaf = leaf, leaf - 1
            else:
                tree[node - labels, side], inner = inner, inner + 1
        weights[node] = sum(weights[child] for child in tree[node - labels])
    return tree
