"""Parquet, in and out. Importing this module needs the 'parquet' extra."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import starmap
from typing import IO, Any

import numpy as np

from ftstore.cli.tables.batches import Batch, Selection, column_positions
from ftstore.errors import MissingExtraError, SourceError
from ftstore.io import jsontext
from ftstore.io.faults import naming, reading

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError:
    raise MissingExtraError.naming("Parquet", "parquet") from None

_ROWS_READ = 2048
_GROUP_BYTES = 32_000_000
_GROUP_ROWS = 100_000
_KINDS = {str: "texts", list: "texts", dict: "texts", int: "numbers", float: "numbers", bool: "true or false"}
_ONE_TYPE = "a kept column needs one type to be written as Parquet"


def parquet_batches(path: str, selection: Selection) -> Iterator[Batch]:
    # Given a name, pyarrow would take it for a URL if it looked like one.
    with naming(path), reading(), open(path, "rb") as file:
        try:
            table = pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
            schema = table.schema_arrow
            fields = [schema.field(at) for at in column_positions(schema.names, selection, "it")]
            names = [field.name for field in fields]
            texts_of = _converter(fields[0])
            for rows in table.iter_batches(_ROWS_READ, columns=list(dict.fromkeys(names)), use_threads=False):
                texts, *kept = map(rows.column, names)
                yield Batch(texts_of(texts), dict(zip(selection.keep, kept, strict=True)))
        except pa.ArrowException as error:
            raise SourceError(f"cannot read it as Parquet: {' '.join(str(error).split())}") from None


def _converter(field: Any) -> Callable[[Any], list[Any]]:
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if _is_text(kind):
        return lambda values: values.to_pylist()
    if pa.types.is_integer(kind):
        return lambda values: values.cast(pa.string()).to_pylist()
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and _is_text(kind.value_type):
        return lambda values: [tokens and list(filter(None, tokens)) for tokens in values.to_pylist()]
    raise SourceError(f"column {field.name!r} holds {kind}, not texts or lists of words")


def _is_text(kind: Any) -> bool:
    return str(kind).removeprefix("large_").removesuffix("_view") in ("string", "binary", "null")


def vector_columns(vectors: np.ndarray) -> dict[str, Any]:
    # pa.array would import pandas.
    values = pa.Array.from_buffers(pa.float32(), vectors.size, [None, pa.py_buffer(vectors)])
    return {"vector": pa.FixedSizeListArray.from_arrays(values, vectors.shape[1])}


def label_columns(predictions: list[list[tuple[str, float]]]) -> dict[str, Any]:
    labels = [[jsontext.valid(label) for label, _ in pairs] for pairs in predictions]
    probabilities = [[probability for _, probability in pairs] for pairs in predictions]
    return {
        "labels": pa.array(labels, pa.list_(pa.string())),
        "probabilities": pa.array(probabilities, pa.list_(pa.float32())),
    }


def write_parquet(
    file: IO[bytes],
    batches: Iterable[tuple[dict[str, Any], Any]],
    keep: Sequence[str],
    columns_of: Callable[[Any], dict[str, Any]],
    no_results: Any,
) -> None:
    """The first row group settles the types of the kept columns."""
    kinds: dict[str, set[str]] = {name: set() for name in keep}

    def table_of(kept: dict[str, Any], results: Any) -> Any:
        # Arrow's casts would turn "007" into 7 and true into 1, wherever a batch happens to end.
        for name, values in kept.items():
            if isinstance(values, list):
                kinds[name] |= {_KINDS[type(v)] for v in values if v is not None and v == v}
            if len(kinds[name]) > 1:
                raise SourceError(f"{_ONE_TYPE}: {name!r} holds {' and '.join(sorted(kinds[name]))}")
        columns = {name: _array(values) for name, values in kept.items()} | columns_of(results)
        return pa.Table.from_arrays(list(columns.values()), list(columns))

    groups = _row_groups(starmap(table_of, batches))
    try:
        group = next(groups, None) or table_of({name: [] for name in keep}, no_results)
        schema = pa.schema(
            [(f.name, pa.string() if pa.types.is_null(f.type) else f.type) for f in group.schema]
        )
        # Vectors neither repeat nor compress, and trying takes most of the time.
        with pq.ParquetWriter(
            file,
            schema,
            use_dictionary=[*keep, "labels.list.element"],
            compression=dict.fromkeys(keep, "snappy") or "none",
            write_statistics=list(keep),
        ) as writer:
            while group is not None:
                writer.write_table(group if group.schema == schema else group.cast(schema))
                del group  # before the next one is gathered
                group = next(groups, None)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError) as error:
        cause = " ".join(str(error).split())[:200]
        raise SourceError(f"{_ONE_TYPE}: {cause}") from None


def _row_groups(tables: Iterator[Any]) -> Iterator[Any]:
    for first in tables:
        group, size, rows = [first], first.nbytes, first.num_rows
        while size < _GROUP_BYTES and rows < _GROUP_ROWS and (table := next(tables, None)) is not None:
            group.append(table)
            size, rows = size + table.nbytes, rows + table.num_rows
        yield pa.concat_tables(group, promote_options="permissive")


def _array(values: Any) -> Any:
    return pa.array(list(map(_cell, values)), from_pandas=True) if isinstance(values, list) else values


def _cell(value: Any) -> Any:
    # JSON's lists and objects can differ in shape from row to row, which no one type covers.
    if isinstance(value, list | dict):
        return jsontext.dumps(value).decode()
    return jsontext.valid(value) if isinstance(value, str) else value
