"""fastText's .bin and .ftz files: versions 11 and 12, the older layout with no magic number, and floret's."""

import struct

import numpy as np

from ftstore.errors import SourceError
from ftstore.format import assemble
from ftstore.format.contents import Ngrams, Part, Table, Tier
from ftstore.io.blobs import Blob
from ftstore.io.faults import CUT_SHORT
from ftstore.sources import parsing_kernels
from ftstore.sources.base import Cursor, Source, check_lengths, check_ngrams, check_range, source_of
from ftstore.system.limits import MAX_DIM, MAX_NGRAM, MAX_ROWS

MAGIC = struct.pack("<i", 793712314)
_LOSSES = {1: "hs", 2: "ns", 3: "softmax", 4: "ova"}
_CBOW, _SUPERVISED = 1, 3
_SMALLEST_ENTRY = 10
_FASTTEXT_MODE, _FLORET_MODE = 1, 2


def matches(head: bytes) -> bool:
    if head.startswith(MAGIC) or len(head) < 32:
        return head.startswith(MAGIC)
    dim, *_, loss, model = struct.unpack_from("<8i", head)
    return 0 < dim <= MAX_DIM and loss in _LOSSES and _CBOW <= model <= _SUPERVISED


def read(blob: Blob) -> Source:
    cursor = Cursor(blob.data)
    version = cursor.fields("4xi", "the version")[0] if blob.head.startswith(MAGIC) else None
    if version not in (None, 11, 12):
        raise SourceError(f"fastText format version {version} is unknown; 11 and 12 can be read")
    dim, word_ngrams, loss, model, buckets, minn, maxn = cursor.fields("i16x6i", "the header")
    if _floret_mode(cursor) == _FLORET_MODE:
        raise _floret_refusal(model == _SUPERVISED)
    cursor.fields("12x", "the header")
    check_range("the dimension", dim, 1, MAX_DIM)
    check_ngrams(minn, maxn, buckets)
    if loss not in _LOSSES or not _CBOW <= model <= _SUPERVISED:
        raise SourceError(f"the header names loss {loss} and model {model}, which fastText does not have")
    supervised = model == _SUPERVISED
    if supervised and version != 12:
        maxn = 0  # older classifiers record n-gram lengths that training ignored
    word_ngrams = max(word_ngrams, 1) if supervised and buckets else 1
    check_range("the longest word n-gram", word_ngrams, 1, MAX_NGRAM)

    entries, labels, pruned = _dictionary(cursor, version)
    quantized = version is not None and cursor.fields("?", "the input matrix")[0]
    if pruned is not None and not quantized:
        raise SourceError("the dictionary is pruned but the matrix is not quantized; fastText refuses it too")
    rows = len(entries) + (buckets if pruned is None else len(pruned))
    inputs = _matrix(cursor, "the input matrix", quantized, rows, dim)
    quantized &= version is not None and cursor.fields("?", "the output matrix")[0]
    outputs = _matrix(cursor, "the output matrix", quantized, len(labels) if supervised else None, dim)
    cursor.finish()

    ngrams = classifier = None
    if buckets and (maxn or word_ngrams > 1):
        ngrams = Ngrams(minn, maxn, buckets, _slice(inputs, len(entries), rows))
        if pruned is not None:
            ngrams = _prune(ngrams, pruned)
    if supervised:
        check_range("the number of labels", len(labels), 1, MAX_ROWS)
        names = assemble.gather(cursor.data, labels[:, 0], labels[:, 1])
        classifier = assemble.classifier(names, labels[:, 2], Table((outputs,)), _LOSSES[loss], word_ngrams)
    return source_of(
        "fasttext",
        dim,
        assemble.gather(cursor.data, entries[:, 0], entries[:, 1]),
        _slice(inputs, 0, len(entries)),
        entries[:, 2],
        size=len(cursor.data),
        last_wins=True,  # fastText's own lookup finds the last of two equal entries
        ngrams=ngrams,
        raw=True,
        classifier=classifier,
    )


def _floret_mode(cursor: Cursor) -> int | None:
    """Read the two fields that floret adds to the header, if they are there: its mode and its hash count.

    floret keeps fastText's magic number and version. Only the place of the dictionary's sizes tells.
    """
    size, words, labels = Cursor(cursor.data, cursor.at).fields("12x3i", "the dictionary")
    if size == words + labels:
        return None
    mode, size, words, labels = Cursor(cursor.data, cursor.at).fields("i16x3i", "the dictionary")
    if size != words + labels or mode not in (_FASTTEXT_MODE, _FLORET_MODE):
        return None
    cursor.fields("8x", "the header")
    return mode


def _floret_refusal(is_classifier: bool) -> SourceError:
    if is_classifier:
        return SourceError(
            "this classifier hashes its words in floret mode, which ftstore cannot predict with; "
            "train it again with mode='fasttext'"
        )
    return SourceError(
        "this is a .bin in floret mode; build from its .floret file, which "
        "floret.load_model('NAME.bin').save_floret_vectors('NAME.floret') writes"
    )


def _dictionary(cursor: Cursor, version: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Words and labels as (start, length, count, type) rows, and a pruned model's (bucket, row) pairs."""
    size, words, labels = cursor.fields("3i8x", "the dictionary")
    if size != words + labels or min(words, labels) < 0:
        raise SourceError(f"the dictionary's {size:,} entries are not {words:,} words and {labels:,} labels")
    check_range("the number of dictionary entries", size, 0, MAX_ROWS)
    pairs = -1 if version is None else cursor.fields("q", "the dictionary")[0]
    cursor.require(size * _SMALLEST_ENTRY, f"the dictionary of {size:,} entries")
    entries, cursor.at = parsing_kernels.fasttext_entries(cursor.data, cursor.at, size)
    if len(entries) < size:
        raise SourceError(f"the dictionary ends after {len(entries):,} of {size:,} entries; {CUT_SHORT}")
    misplaced = np.flatnonzero(entries[:, 3] != (np.arange(size) >= words))
    if len(misplaced):
        raise SourceError(f"dictionary entry {misplaced[0] + 1:,} has the wrong type; the file is damaged")
    check_lengths(entries[:, 1])
    pruned = None if pairs < 0 else cursor.array("<i4", (pairs, 2), "the list of kept buckets")
    return entries[:words], entries[words:], pruned


def _matrix(cursor: Cursor, what: str, quantized: bool, rows: int | None, dim: int) -> Tier:
    has_norms = quantized and cursor.fields("?", what)[0]
    shape = cursor.fields("2q", what)
    rows = shape[0] if rows is None else rows
    if shape != (rows, dim):
        raise SourceError(f"{what} is {shape[0]:,} x {shape[1]:,} but should be {rows:,} x {dim:,}")
    if not quantized:
        return Tier(rows, (Part(cursor.array("<f4", shape, what)),))
    codes = cursor.array(np.uint8, cursor.fields("i", what), what)
    codebook, subspaces = _quantizer(cursor, what, dim)
    width = sum(count for count, _ in subspaces)
    if len(codes) != rows * width:
        raise SourceError(f"{what} has {len(codes):,} codes but should have {rows:,} x {width:,}")
    tier = Tier(rows, (Part(codes.reshape(rows, width), codebook, subspaces),))
    if not has_norms:
        return tier
    scales = cursor.array(np.uint8, (rows, 1), what)
    return tier._replace(scales=scales, scale_levels=_quantizer(cursor, what, 1)[0])


def _quantizer(cursor: Cursor, what: str, dim: int) -> tuple[np.ndarray, tuple[tuple[int, int], ...]]:
    what = f"the quantizer of {what}"
    claimed, count, width, last = cursor.fields("4i", what)
    if claimed != dim or min(count, width, last) < 1 or (count - 1) * width + last != dim:
        raise SourceError(f"{what} does not cover {dim:,} dimensions; the file is damaged")
    subspaces = ((count, last),) if count == 1 or width == last else ((count - 1, width), (1, last))
    return cursor.array("<f4", (256 * dim,), what).copy(), subspaces


def _slice(tier: Tier, start: int, stop: int) -> Table:
    (part,) = tier.parts
    scales = None if tier.scales is None else tier.scales[start:stop]
    parts = (part._replace(codes=part.codes[start:stop]),)
    return Table((tier._replace(rows=stop - start, parts=parts, scales=scales),))


def _prune(ngrams: Ngrams, pairs: np.ndarray) -> Ngrams:
    """`quantize -cutoff` keeps some buckets; the others leave the sum and its divisor alike."""
    return keep_buckets(ngrams, pairs[:, 0], pairs[:, 1])._replace(count_missing=False)


def keep_buckets(ngrams: Ngrams, buckets: np.ndarray, rows: np.ndarray) -> Ngrams:
    """Give each of `buckets` its one of `rows`, and the other buckets none."""
    order = np.argsort(buckets)
    buckets, rows = buckets[order].astype(np.int64), rows[order]
    if len(order) and not (
        0 <= buckets[0] <= buckets[-1] < ngrams.buckets
        and 0 <= rows.min() <= rows.max() < ngrams.table.rows
        and np.diff(buckets).all()
    ):
        raise SourceError("the list of kept buckets repeats one or is out of range; the file is damaged")
    table = assemble.take_rows(ngrams.table, rows)
    return ngrams._replace(table=table, map=assemble.bucket_map([buckets], ngrams.buckets))
