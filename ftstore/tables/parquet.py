"""A column of a Parquet file. Importing this module needs the 'parquet' extra."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import Any

from ftstore.errors import MissingExtraError, SourceError
from ftstore.io.faults import naming, reading
from ftstore.tables.batches import (
    Batch,
    Intake,
    Selection,
    column_position,
    filtered,
    is_absent,
    kept_names,
    matching,
)
from ftstore.tables.parquet_sizes import rows_at_a_time

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError:
    raise MissingExtraError.naming("Parquet", "parquet") from None

# Readers trust these copies of the schema more than the file's own, and would not see the new columns.
_SCHEMA_COPIES = (b"org.apache.spark.sql.parquet.row.metadata", b"parquet.avro.schema", b"iceberg.schema")
INT96_MARK = b"ftstore.int96"  # tells the writer that times are stored in Spark's way


def parquet_batches(path: str, selection: Selection, intake: Intake) -> Iterator[Batch]:
    # Given a name, pyarrow would take it for a URL if it looked like one.
    with naming(path), reading(), open(path, "rb") as file:
        try:
            table = open_table(file)
            whole, index = with_index(table)
            keep = kept_names(whole.names, selection, "it")
            absent = [name for name in keep if _lacks(whole, name, selection)]
            whole = pa.schema([*whole, *(pa.field(name, pa.null()) for name in absent)], whole.metadata)
            text, *kept = (_fields(list(whole), name) for name in (selection.column, *keep))
            fields = [
                path[-1].with_name(name).with_nullable(any(field.nullable for field in path))
                for name, path in zip(keep, kept, strict=True)
            ]
            schema = pa.schema(fields, _metadata(table, whole) if selection.keep_all else None)
            texts_of = _converter(text[-1])
            # Even with no rows, the output has the columns.
            yield Batch([], {field.name: pa.nulls(0, field.type) for field in fields}, None, schema)
            wanted = dict.fromkeys(path[0].name for path in (text, *kept))
            names = [name for name in wanted if name not in index and name not in absent]
            index = {name: values for name, values in index.items() if name in wanted}
            size, done = os.fstat(file.fileno()).st_size, 0
            for rows in bounded_batches(file, table, names):
                for name in absent:
                    rows = rows.append_column(name, pa.nulls(rows.num_rows))
                for name, values in index.items():
                    rows = rows.append_column(name, pa.array(values[done : done + rows.num_rows], pa.int64()))
                texts, columns = _column(rows, text), [_column(rows, path) for path in kept]
                sound = None if selection.raw_bytes else _sound(texts, done, intake)
                if sound is not None:
                    texts, *columns = (filtered(values, sound) for values in (texts, *columns))
                done += rows.num_rows
                intake.bytes_read = size * done // max(done, table.metadata.num_rows, 1)
                yield Batch(texts_of(texts), dict(zip(keep, columns, strict=True)), None, schema)
        except pa.ArrowException as error:
            raise SourceError(f"cannot read it as Parquet: {' '.join(str(error).split())}") from None


def open_table(file: Any, **options: Any) -> Any:
    # In nanoseconds, Spark's times would wrap around after the year 2262.
    return pq.ParquetFile(
        file, pre_buffer=False, buffer_size=1 << 20, coerce_int96_timestamp_unit="us", **options
    )


def _lacks(schema: Any, name: str, selection: Selection) -> bool:
    return is_absent(name, schema.names, selection) and not matching(schema.names, name.partition(".")[0])


def with_index(table: Any) -> tuple[Any, dict[str, range]]:
    """The schema, and the values of a column that is added to it.

    pandas stores a named index of evenly spaced numbers in the metadata alone, where it would not survive
    a filter or another format.
    """
    schema = table.schema_arrow
    with suppress(ValueError, LookupError, TypeError):
        described = schema.pandas_metadata
        (index,) = described["index_columns"]
        name, values = index["name"], range(index["start"], index["stop"], index["step"])
        if isinstance(name, str) and name not in schema.names and len(values) == table.metadata.num_rows:
            column = {"name": name, "field_name": name, "pandas_type": "int64", "numpy_type": "int64"}
            described["columns"].append(column | {"metadata": None})
            metadata = schema.metadata | {b"pandas": json.dumps(described | {"index_columns": [name]})}
            return schema.append(pa.field(name, pa.int64())).with_metadata(metadata), {name: values}
    return schema, {}


def _metadata(table: Any, schema: Any) -> dict[bytes, bytes] | None:
    pairs = (schema.metadata or {}).items()
    kept = {key: value for key, value in pairs if key not in _SCHEMA_COPIES}
    kinds = {kind for column in table.schema for kind in (column.physical_type, column.logical_type.type)}
    return kept | {INT96_MARK: b""} if "INT96" in kinds and "TIMESTAMP" not in kinds else kept or None


def bounded_batches(file: Any, table: Any, names: list[str]) -> Iterator[Any]:
    """These columns of `table`, which is open on `file`, in batches that are small once decoded."""
    paths = {
        at: column.path
        for at, column in enumerate(table.schema)
        if column.physical_type == "BYTE_ARRAY" and any(f"{column.path}.".startswith(f"{x}.") for x in names)
    }
    undecoded = open_table(file, metadata=table.metadata, read_dictionary=list(paths.values()))
    step_of = partial(rows_at_a_time, file, undecoded, paths=paths)
    for step, groups in groupby(range(table.num_row_groups), step_of):
        yield from table.iter_batches(step, list(groups), names, use_threads=False)


def _fields(fields: list[Any], name: str, place: str = "it") -> list[Any]:
    """From the outside in. A name with dots is a path through structs, unless it is a column as it stands."""
    names = [field.name for field in fields]
    outer, dot, rest = name.partition(".")
    if dot and not matching(names, name) and matching(names, outer):
        field = fields[column_position(names, outer, place)]
        if pa.types.is_struct(field.type):
            return [field, *_fields(list(field.type), rest, f"its column {outer!r}")]
    return [fields[column_position(names, name, place)]]


def _column(rows: Any, path: list[Any]) -> Any:
    values = rows.column(path[0].name)
    for field in path[1:]:
        # Unlike `field`, this gives a null where the struct is one.
        values = values.flatten()[values.type.get_field_index(field.name)]
    return values


def _sound(texts: Any, done: int, intake: Intake) -> list[bool] | None:
    """Which of the texts are UTF-8, as Parquet's strings must be; None if all are."""
    if _is_valid(texts):
        return None
    sound = []
    for at in range(len(texts)):
        try:
            texts[at].as_py()
            sound.append(True)
        except UnicodeDecodeError as error:
            intake.reject(
                f"row {done + at + 1:,} is not UTF-8; pass --raw-bytes to take it as it is", error.object
            )
            sound.append(False)
    return sound


def _is_valid(values: Any) -> bool:
    try:
        values.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _converter(field: Any) -> Callable[[Any], list[Any]]:
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if _is_text(kind):
        return lambda values: values
    if pa.types.is_integer(kind):
        return lambda values: values.cast(pa.string())
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and _is_text(kind.value_type):
        return lambda values: [tokens and list(filter(None, tokens)) for tokens in values.to_pylist()]
    raise SourceError(f"column {field.name!r} holds {kind}, not texts or lists of words")


def _is_text(kind: Any) -> bool:
    return str(kind).removeprefix("large_").removesuffix("_view") in ("string", "binary", "null")
