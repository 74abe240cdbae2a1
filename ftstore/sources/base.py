"""What every parser shares. A parser's errors give the place and cause; its caller adds the file."""

import math
import struct
from typing import Any, NamedTuple

import numpy as np

from ftstore.errors import SourceError
from ftstore.format import assemble
from ftstore.format.contents import Contents, Table, TextRule, Words
from ftstore.io.faults import CUT_SHORT
from ftstore.system.limits import MAX_DIM, MAX_NGRAM, MAX_ROWS, MAX_WORD_BYTES


class Source(NamedTuple):
    contents: Contents
    name: str  # for messages: the path, the URL or "KeyedVectors object"
    format: str
    size: int  # bytes of the uncompressed model, side files included
    duplicates: int = 0  # rows dropped because their word was already there
    files: tuple[str, ...] = ()  # every local file that was read

    @property
    def text_rule(self) -> TextRule:
        """The default of a model made from this. Without n-grams, only tokens that fit get a vector."""
        contents = self.contents
        keeps_its_rule = contents.composes or contents.classifier is not None or self.format == "ftstore"
        return contents.text._replace(
            tokenizer=contents.text.tokenizer or (None if keeps_its_rule else "auto")
        )

    remarks: tuple[str, ...] = ()  # lines for the build's report, about keys that were skipped or in doubt


def check_range(what: str, value: int, low: int, high: int) -> None:
    if not low <= value <= high:
        raise SourceError(f"{what} is {value:,}; it must be from {low:,} to {high:,}")


def check_shape(rows: int, dim: int) -> None:
    check_range("the number of rows", rows, 0, MAX_ROWS)
    check_range("the dimension", dim, 1, MAX_DIM)


def check_ngrams(minn: int, maxn: int, buckets: int) -> None:
    check_range("the shortest n-gram", minn, 0, MAX_NGRAM)
    check_range("the longest n-gram", maxn, 0, MAX_NGRAM)
    check_range("the number of buckets", buckets, 0, MAX_ROWS)


def check_lengths(lengths: np.ndarray, before: int = 0) -> None:
    if len(lengths) and lengths.max() > MAX_WORD_BYTES:
        index = int(np.argmax(lengths > MAX_WORD_BYTES))
        raise SourceError(
            f"word {before + index + 1:,} has {lengths[index]:,} bytes; the limit is {MAX_WORD_BYTES:,}"
        )


def check_row_count(declared: int, found: int) -> None:
    if found != declared:
        cause = CUT_SHORT if found < declared else "the header is wrong, or two files were joined"
        advice = f". If these are the rows that you want, change the header's first number to {found}"
        raise SourceError(
            f"the header declares {declared:,} rows but the file has {found:,}; {cause}{advice * bool(found)}"
        )


def source_of(
    format: str,
    dim: int,
    words: Words,
    table: Table,
    counts: np.ndarray | None = None,
    *,
    size: int,
    last_wins: bool = False,
    **fields: Any,
) -> Source:
    """A source, not yet named, with one row of `table` per word. `fields` go to its `Contents`."""
    check_shape(words.size, dim)
    check_lengths(np.diff(words.offsets))
    if table.rows != words.size:
        raise SourceError(f"there are {words.size:,} words but {table.rows:,} vectors")
    if not words.size and fields.get("ngrams") is None:
        raise SourceError("it holds no vectors")
    vocabulary, kept = assemble.vocabulary(words, counts, last_wins=last_wins)
    if kept is not None:
        table = assemble.take_rows(table, kept)
    return Source(Contents(dim, vocabulary, table, **fields), "", format, size, words.size - table.rows)


class Cursor:
    """Reads little-endian fields from a mapping, checking each against its end first."""

    def __init__(self, data: np.ndarray, at: int = 0) -> None:
        self.data = data
        self.at = at

    @property
    def left(self) -> int:
        return len(self.data) - self.at

    def require(self, size: int, what: str) -> None:
        if size > self.left:
            raise SourceError(
                f"{what} at byte {self.at:,} needs {size:,} bytes but {self.left:,} are left; {CUT_SHORT}"
            )

    def array(self, dtype: Any, shape: tuple[int, ...], what: str) -> np.ndarray:
        if min(shape, default=0) < 0:
            raise SourceError(f"{what} at byte {self.at:,} has a negative size; the file is damaged")
        size = math.prod(shape) * np.dtype(dtype).itemsize
        self.require(size, what)
        self.at += size
        return self.data[self.at - size : self.at].view(dtype).reshape(shape)

    def fields(self, layout: str, what: str) -> tuple[Any, ...]:
        return struct.unpack("<" + layout, self.array(np.uint8, (struct.calcsize("<" + layout),), what).data)

    def finish(self) -> None:
        if self.left:
            raise SourceError(f"the model ends at byte {self.at:,} but {self.left:,} more bytes follow")
