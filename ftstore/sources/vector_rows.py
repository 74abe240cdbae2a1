"""Finds the keys and the vectors in a Parquet or JSON Lines file, and reads them a batch at a time."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from ftstore.errors import SourceError
from ftstore.io.blobs import Blob, view
from ftstore.io.lines import line_blocks
from ftstore.sources.vec import MAX_LINE_BYTES
from ftstore.tables import records
from ftstore.tables.batches import column_position, listed, matching

PARQUET_MAGIC = b"PAR1\x15"
VECTOR = "vector"  # as `ftstore embed` names it
_USUAL_KEYS = ("id", "key", "word")


class Columns(NamedTuple):
    key: str
    vector: str


class Rows(NamedTuple):
    """At least one row. Nothing in it has been checked."""

    columns: Columns
    keys: list[Any]
    vectors: Any  # a matrix, or a list of whatever the cells hold


def read(blob: Blob, key: str | None, columns: Columns | None) -> Iterator[Rows]:
    """`columns` are those of earlier shards. Without them, `key` names the keys' column, if it is given."""
    reader = _of_parquet if blob.head.startswith(PARQUET_MAGIC) else _of_json_lines
    return (rows for rows in reader(blob, key, columns) if rows.keys)


def _choose(names: Sequence[str], lists: Sequence[str], key: str | None) -> Columns:
    """`lists` are those of the columns that hold lists of numbers."""
    vectors = [VECTOR] if VECTOR in names else lists
    if not vectors:
        raise SourceError(
            f"it is a table with no column of vectors, only {listed(names)}; `ftstore embed` adds one"
        )
    if len(vectors) > 1:
        raise SourceError(f"it has vectors in {listed(vectors)}; rename the column to use as {VECTOR!r}")
    others = [name for name in names if name != vectors[0]]
    if key is not None:
        return Columns(others[column_position(others, key, "beside its vectors, it")], vectors[0])
    if not others:
        raise SourceError("it has vectors and no keys; `ftstore embed --keep COLUMN` writes both")
    usual = [others[at] for name in _USUAL_KEYS for at in matching(others, name)]
    if len(keys := usual or others) > 1:
        raise SourceError(f"any of {listed(keys)} could hold its keys; name the column with --key")
    return Columns(keys[0], vectors[0])


def _of_json_lines(blob: Blob, key: str | None, columns: Columns | None) -> Iterator[Rows]:
    number = 0
    with closing(blob.blocks("parsing")) as pieces:  # clears the progress bar before an error is shown
        for block in line_blocks(pieces, MAX_LINE_BYTES):
            keys, vectors = [], []
            for line in block.byte_lines():
                number += 1
                if (record := records.record_on(line, number)) is None:
                    continue
                columns = columns or _choose(list(record), _lists_in(record), key)
                keys.append(record.get(columns.key))
                vectors.append(record.get(columns.vector))
            if columns is not None:
                yield Rows(columns, keys, vectors)


def _lists_in(record: dict[str, Any]) -> list[str]:
    lists = {name: value for name, value in record.items() if type(value) is list and value}
    return [name for name, value in lists.items() if type(value[0]) in (int, float)]


def _of_parquet(blob: Blob, key: str | None, columns: Columns | None) -> Iterator[Rows]:
    from ftstore.tables import parquet

    file, done = view(blob.data), 0
    try:
        table = parquet.open_table(file)
        if not table.metadata.num_rows:  # its columns may have no types
            return
        schema, index = parquet.with_index(table)
        lists = [field.name for field in schema if _holds_vectors(field.type)]
        columns = columns or _choose(schema.names, lists, key)
        key_name, vector_name = (schema.names[column_position(schema.names, name, "it")] for name in columns)
        stored = [name for name in (key_name, vector_name) if name not in index]
        for rows in parquet.bounded_batches(file, table, stored):
            if key_name in index:
                keys = list(index[key_name][done : done + rows.num_rows])
            else:
                keys = rows.column(key_name).to_pylist()
            done += rows.num_rows
            yield Rows(columns, keys, _vectors_of(rows.column(vector_name)))
    except (parquet.pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise SourceError(f"cannot read it as Parquet: {' '.join(str(error).split())}") from None


def _holds_vectors(kind: Any) -> bool:
    import pyarrow as pa

    is_list = isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return is_list and (pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type))


def _vectors_of(column: Any) -> Any:
    """A matrix over Arrow's own values, if the rows make one."""
    if _holds_vectors(column.type) and len(column) and not column.null_count:
        import pyarrow.compute

        lengths, values = pyarrow.compute.list_value_length(column).to_numpy(), column.flatten()
        if lengths.min() == lengths.max() and not values.null_count:
            return values.to_numpy().reshape(len(column), lengths[0])
    return column.to_pylist()
