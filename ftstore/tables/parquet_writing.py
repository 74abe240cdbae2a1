"""Kept columns and results as Parquet. Importing this module needs the 'parquet' extra."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import IO, Any

import numpy as np

from ftstore.errors import SourceError
from ftstore.io import jsontext
from ftstore.tables.batches import Batch, taken
from ftstore.tables.json_types import ONE_TYPE, holds_nothing, typed
from ftstore.tables.nesting import no_object
from ftstore.tables.output import Output
from ftstore.tables.parquet import INT96_MARK, pa, pq

_GROUP_BYTES = 32_000_000
_GROUP_ROWS = 100_000


def vector_columns(vectors: np.ndarray) -> list[Any]:
    # pa.array would import pandas.
    values = pa.Array.from_buffers(pa.float32(), vectors.size, [None, pa.py_buffer(vectors)])
    return [pa.FixedSizeListArray.from_arrays(values, vectors.shape[1])]


def label_columns(predictions: list[list[tuple[str, float]]]) -> list[Any]:
    labels = [[jsontext.valid(label) for label, _ in pairs] for pairs in predictions]
    probabilities = [[probability for _, probability in pairs] for pairs in predictions]
    return [pa.array(labels, pa.list_(pa.string())), pa.array(probabilities, pa.list_(pa.float32()))]


def score_columns(scores: Any) -> list[Any]:
    return [vector_columns(np.asarray(scores, np.float32).reshape(-1, 1))[0].values]


def write_parquet(
    output: Output,
    batches: Iterable[tuple[Batch, Any]],
    columns_of: Callable[[Any], list[Any]],
    no_results: Any,
) -> None:
    selection = output.selection
    if selection.format == "jsonl" and (selection.keep_all or selection.keep):
        batches = typed(batches, output.scratch)

    def table_of(batch: Batch, results: Any) -> Any:
        fields, columns = [], list(map(_array, batch.kept.values()))
        for at, (name, values) in enumerate(zip(batch.kept, columns, strict=True)):
            field = pa.field(jsontext.valid(name), values.type)
            fields.append(field if batch.schema is None else batch.schema.field(at))
        for name, values in zip(selection.added, columns_of(results), strict=True):
            _place(fields, columns, name.split("."), values, name)
        return pa.Table.from_arrays(columns, schema=pa.schema(fields, batch.schema and batch.schema.metadata))

    groups = _row_groups(table_of(*pair) for pair in batches)
    try:
        if (group := next(groups, None)) is None:
            group = table_of(Batch([], {name: [] for name in selection.keep}), no_results)
        metadata = dict(group.schema.metadata or {})
        int96 = metadata.pop(INT96_MARK, None) is not None
        schema = group.schema.with_metadata(metadata)
        if not (output.is_shard or (selection.keep_all and selection.format in ("jsonl", "parquet"))):
            schema = pa.schema([f.with_type(pa.string()) if pa.types.is_null(f.type) else f for f in schema])
        with parquet_writer(output.file, schema, selection.added, int96=int96) as writer:
            while group is not None:
                writer.write_table(group if group.schema == schema else group.cast(schema))
                del group  # before the next one is gathered
                group = next(groups, None)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError) as error:
        cause = " ".join(str(error).split())[:200]
        raise SourceError(f"{ONE_TYPE}: {cause}") from None


def parquet_writer(file: IO[bytes], schema: Any, added: Sequence[str], *, int96: bool) -> Any:
    # Vectors and probabilities, the last of the added columns, neither repeat nor compress, and trying
    # takes most of the time.
    packed = [path for path in _leaves(schema) if not f"{path}.".startswith(f"{added[-1]}.")]
    return pq.ParquetWriter(
        file,
        schema,
        use_dictionary=packed,
        compression=dict.fromkeys(packed, "snappy") or "none",
        write_statistics=packed,
        use_deprecated_int96_timestamps=int96,
    )


def _place(fields: list[Any], columns: list[Any], path: list[str], values: Any, name: str) -> None:
    """Add `values` to the columns, inside the structs that `path` leads through."""
    key, names = path[0], [field.name for field in fields]
    at = names.index(key) if key in names else len(names)
    outer = columns[at] if key in names else None
    if path[1:]:
        inner_fields, inner = [], []
        if outer is not None and pa.types.is_struct(outer.type):
            # Where the struct is null it no longer will be, and its fields then are.
            inner_fields, inner = [field.with_nullable(True) for field in outer.type], outer.flatten()
        elif outer is not None and not holds_nothing(outer, as_object=True):
            raise no_object(key, name)
        _place(inner_fields, inner, path[1:], values, name)
        values = pa.StructArray.from_arrays(inner, fields=inner_fields)
    elif outer is not None:
        raise taken(name, "the input")
    fields[at : at + 1], columns[at : at + 1] = [pa.field(key, values.type)], [values]


def _leaves(schema: Any) -> list[str]:
    """The paths by which Parquet's settings name the columns, nested ones included."""
    sink = pa.BufferOutputStream()
    pq.ParquetWriter(sink, schema).close()
    return [column.path for column in pq.ParquetFile(pa.BufferReader(sink.getvalue())).schema]


def _row_groups(tables: Iterator[Any]) -> Iterator[Any]:
    """Only the first can be empty."""
    for number, first in enumerate(tables):
        if number and not first.num_rows:
            continue
        group, size, rows = [], 0, 0
        for table in chain([first], tables):
            if table.num_rows:
                group.append(table)
                size, rows = size + table.nbytes, rows + table.num_rows
            if size >= _GROUP_BYTES or rows >= _GROUP_ROWS:
                break
        yield pa.concat_tables(group or [first], promote_options="permissive")


def _array(values: Any) -> Any:
    """A list holds a text file's cells."""
    if not isinstance(values, list):
        return values
    return pa.array([value and jsontext.valid(value) for value in values], pa.string())
