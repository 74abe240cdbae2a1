"""One schema for a folder of Parquet files, since its readers take the first file's for all.

Importing this module needs the 'parquet' extra.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ftstore.errors import SourceError
from ftstore.io import disk
from ftstore.io.faults import naming, reading
from ftstore.tables.json_types import holds_nothing
from ftstore.tables.parquet import open_table, pa
from ftstore.tables.parquet_writing import parquet_writer

_ADVICE = "a folder of Parquet needs one type for each column; write JSON Lines, or choose others with --keep"


def common_type(paths: Sequence[str], added: Sequence[str]) -> tuple[Any, list[str]]:
    """A struct of the columns of all these files, and the files that have others."""
    groups: dict[Any, list[str]] = {}
    for path in paths:
        with _opened(path) as table:
            groups.setdefault(pa.struct(list(table.schema_arrow)), []).append(path)
    whole = pa.null()
    for kind, (path, *_) in groups.items():
        with naming(path):
            whole = _merged(whole, kind, "")
    whole = pa.struct(sorted(whole, key=lambda field: field.name in added))
    return whole, sorted(path for kind, group in groups.items() if kind != whole for path in group)


def widen(path: str, whole: Any, added: Sequence[str]) -> None:
    """Write a file again with the columns of `whole`. Its rows and values stay, or else the file does."""
    with disk.replacing(path) as file, _opened(path) as table:
        schema = pa.schema(list(whole), table.schema_arrow.metadata)
        int96 = any(column.physical_type == "INT96" for column in table.schema)
        with parquet_writer(file, schema, added, int96=int96) as writer:
            for group in range(table.num_row_groups):
                rows = table.read_row_group(group, use_threads=False).combine_chunks().to_batches()
                for batch in rows:
                    columns = _fitted(batch.to_struct_array(), whole, "").flatten()
                    with disk.writing(path):
                        writer.write_table(pa.Table.from_arrays(columns, schema=schema))


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    with naming(path), reading(), open(path, "rb") as file:
        yield open_table(file)


def _merged(first: Any, second: Any, name: str) -> Any:
    if first == second or pa.types.is_null(second):
        return first
    if pa.types.is_null(first):
        return second
    kinds = first, second
    if all(map(pa.types.is_struct, kinds)):
        fields = {field.name: field.type for field in first}
        for field in second:
            known = fields.get(field.name, pa.null())
            fields[field.name] = _merged(known, field.type, f"{name}.{field.name}".lstrip("."))
        return pa.struct(fields)
    if all(map(pa.types.is_list, kinds)):
        return pa.list_(_merged(first.value_type, second.value_type, name))
    if any(map(pa.types.is_dictionary, kinds)):
        first, second = (kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds)
        return _merged(first, second, name)
    if set(kinds) == {pa.int64(), pa.uint64()}:  # as hashes often are
        return pa.uint64()
    try:
        schemas = [pa.schema({name: kind}) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        # Strings may stand for nothing, or for empty objects. Their values will tell.
        if pa.string() in kinds:
            return second if first == pa.string() else first
        raise _conflict(name, second, first) from None


def _fitted(values: Any, kind: Any, name: str) -> Any:
    if values.type == kind:
        return values
    gaps = values.is_null()
    if pa.types.is_struct(kind):
        if pa.types.is_struct(values.type):
            present = {field.name: each for field, each in zip(values.type, values.flatten(), strict=True)}
        elif holds_nothing(values, as_object=True):
            present = {}
        else:
            raise _conflict(name, values.type, kind)
        nothing = pa.nulls(len(values))
        columns = [
            _fitted(present.get(field.name, nothing), field.type, f"{name}.{field.name}".lstrip("."))
            for field in kind
        ]
        return pa.StructArray.from_arrays(columns, fields=list(kind), mask=gaps)
    if holds_nothing(values, as_object=False):
        return pa.nulls(len(values), kind)
    if pa.types.is_list(kind) and pa.types.is_list(values.type):
        return pa.ListArray.from_arrays(
            values.offsets, _fitted(values.values, kind.value_type, name), mask=gaps
        )
    if pa.types.is_dictionary(values.type):
        return _fitted(values.dictionary_decode(), kind, name)
    # Arrow would read "007" as the number 7.
    if pa.types.is_string(values.type) and not ("string" in str(kind) or "binary" in str(kind)):
        raise _conflict(name, values.type, kind)
    try:
        return values.cast(kind)  # which fails if a value would change
    except pa.ArrowException:
        raise _conflict(name, values.type, kind) from None


def _conflict(name: str, here: Any, elsewhere: Any) -> SourceError:
    return SourceError(f"{name!r} holds {here} here, but {elsewhere} in other shards; {_ADVICE}")
