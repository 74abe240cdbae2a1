"""A table of keys and vectors, as `ftstore embed` writes it: one file, or a folder of shards.

Shards are read in the order of their names. That order says nothing of which keys matter, so every key gets
the count 0, which stops this build and any later one from dropping keys to meet a size.
"""

import codecs
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import Any
from uuid import UUID

import numpy as np

from ftstore.errors import SourceError, quoted
from ftstore.format import assemble
from ftstore.format.contents import Words
from ftstore.io.blobs import Blob
from ftstore.io.faults import naming
from ftstore.io.scratch import Scratch
from ftstore.sources import vector_rows
from ftstore.sources.arrays import as_floats
from ftstore.sources.base import Source, check_shape, source_of
from ftstore.tables import corpora, folders, formats

FORMAT = "table"


def matches(head: bytes) -> bool:
    text = head.removeprefix(codecs.BOM_UTF8).decode("utf-8", "replace")
    return head.startswith(vector_rows.PARQUET_MAGIC) or corpora.begins_with_json(text)


def read(blob: Blob, key: str | None) -> Source:
    gatherer = _Gatherer(key)
    return gatherer.source(blob.scratch.spool(gatherer.rows(blob, "")))


def read_folder(folder: str, find: Callable[[str], Blob], scratch: Scratch, key: str | None) -> Source | None:
    """None if the folder has no shards."""
    files = folders.list_inputs([folder]).files
    shards = {name: path for name, path in files.items() if _is_shard(name, path)}
    if not shards:
        return None
    gatherer = _Gatherer(key)

    def rows() -> Iterator[np.ndarray]:
        for name, path in shards.items():
            with naming(name):
                yield from gatherer.rows(find(path).unpacked(), name)

    source = gatherer.source(scratch.spool(rows()))
    if others := [name for name in files if name not in shards]:
        remark = f"files that are no shards, such as {quoted(others[0])}, passed over: {len(others):,}"
        return source._replace(remarks=(*source.remarks, remark))
    return source


def _is_shard(name: str, path: str) -> bool:
    is_table = formats.input_format(name) in ("jsonl", "parquet")
    return is_table and not folders.is_description(name, path, vector_rows.VECTOR)


class _Gatherer:
    """Checks rows on their way to the disk. Only the keys stay in memory."""

    def __init__(self, key: str | None) -> None:
        self._key = key
        self._columns: vector_rows.Columns | None = None  # the first shard settles them for the others
        self._keys: list[Words] = []
        self._shards: list[tuple[int, str]] = []  # the number of rows before each, and its name
        self._count = self._dim = self._zeros = 0
        self._first_zero = ""

    def rows(self, blob: Blob, shard: str) -> Iterator[np.ndarray]:
        before = self._count
        self._shards.append((before, shard))
        for columns, keys, vectors in vector_rows.read(blob, self._key, self._columns):
            self._columns, first_row = columns, self._count - before + 1
            names = [_key_of(key, row) for row, key in enumerate(keys, first_row)]
            matrix = self._matrix(vectors, names, first_row)
            zeros = np.flatnonzero(~matrix.any(axis=1))
            if len(zeros) and not self._zeros:
                self._first_zero = quoted(names[zeros[0]])
            self._zeros += len(zeros)
            self._count += len(names)
            check_shape(self._count, self._dim)
            self._keys.append(assemble.pack(names))
            yield matrix

    def _matrix(self, vectors: Any, keys: list[str | bytes], first_row: int) -> np.ndarray:
        matrix = _as_numbers(vectors)
        if matrix is not None and matrix.ndim == 2 and self._dim in (0, matrix.shape[1]):
            matrix = as_floats(matrix)
            if matrix.size and np.isfinite(matrix).all():
                self._dim = matrix.shape[1]
                return matrix
        for row, (key, vector) in enumerate(zip(keys, vectors, strict=True), first_row):
            if fault := _fault_of(vector, self._dim):
                raise SourceError(f"row {row:,}, with the key {quoted(key)}, {fault}")
            self._dim = len(vector)
        raise AssertionError("sound rows make a matrix")

    def source(self, spooled: np.ndarray) -> Source:
        if self._columns is None:
            raise SourceError("it holds no vectors")
        words = assemble.concatenate(self._keys)
        table = assemble.dense_table(spooled.view("<f4").reshape(-1, self._dim))
        # Counts of zero say that these are no words of a language, so their order shows nothing.
        counts = np.zeros(words.size, np.int64)
        source = source_of(FORMAT, self._dim, words, table, counts, size=spooled.nbytes + words.data.nbytes)
        if source.duplicates:
            raise self._repeated(words, source.duplicates)
        remarks = [f"keys from the column {quoted(self._columns.key)}"]
        if self._zeros:
            remarks.append(f"keys with a zero vector, such as {self._first_zero}, kept: {self._zeros:,}")
        return source._replace(remarks=tuple(remarks))

    def _repeated(self, words: Words, count: int) -> SourceError:
        kept = assemble.vocabulary(words)[1]
        assert kept is not None
        second = int(np.setdiff1d(np.arange(words.size), kept, assume_unique=True)[0])
        key = words.at(second)
        first = next(at for at, other in enumerate(words.each()) if other == key)
        return SourceError(
            f"{self._place(first)} and {self._place(second)} both have the key {quoted(key)}; "
            f"every row needs a key of its own (rows that repeat one: {count:,})"
        )

    def _place(self, index: int) -> str:
        before, shard = self._shards[bisect_right(self._shards, index, key=lambda each: each[0]) - 1]
        return f"row {index - before + 1:,}" + (f" of {shard}" if shard else "")


def _key_of(value: Any, row: int) -> str | bytes:
    if value is None or value in ("", b""):
        raise SourceError(f"row {row:,} has no key")
    if isinstance(value, str | bytes):
        return value
    if type(value) in (int, UUID):
        return str(value)
    raise SourceError(f"row {row:,} has the key {value!r:.60}, which is neither a text nor a whole number")


def _as_numbers(values: Any) -> np.ndarray | None:
    try:
        array = np.asarray(values)
    except ValueError:  # its rows differ in length
        return None
    return array if array.dtype.kind in "fiu" else None


def _fault_of(vector: Any, dim: int) -> str | None:
    """`dim` is that of the rows before, or 0 for the first."""
    if vector is None:
        return "has no vector; leave the row out, or give it zeros"
    values = _as_numbers(vector)
    if values is None or values.ndim != 1 or not len(values):
        return "has a vector that is not a list of numbers, or has a null in it"
    if dim not in (0, len(values)):
        return f"has {len(values):,} values, but the rows before it have {dim:,}"
    if not np.isfinite(as_floats(values)).all():
        return "has NaN in its vector, or a value that is infinite as float32"
    return None
