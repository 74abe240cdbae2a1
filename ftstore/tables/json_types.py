"""JSON's values as Arrow's typed columns. Importing this module needs the 'parquet' extra."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

from ftstore.errors import SourceError
from ftstore.io import jsontext
from ftstore.tables.batches import Batch
from ftstore.tables.parquet import pa
from ftstore.tables.records import parsed

ONE_TYPE = "a kept column needs one type to be written as Parquet"
_KINDS = {
    str: "texts",
    int: "numbers",
    float: "numbers",
    bool: "true or false",
    list: "lists",
    dict: "objects",
}
# Parquet has no struct without fields, so an object that is always empty is the text "{}".
_TYPES: dict[Any, str] = {
    None: "null",
    str: "string",
    dict: "string",
    int: "int64",
    float: "float64",
    bool: "bool",
}
# Objects that are used as maps, with other keys in each row, would need a column for every key.
MAX_KEYS = 10_000
MAX_DEPTH = 30  # Parquet's readers refuse a schema that is much deeper


class _Shape:
    """What has been seen at one place in the objects."""

    def __init__(self, name: str, depth: int, count: list[int]) -> None:
        self.name, self.depth, self.count = name, depth, count
        self.kind: type | None = None
        self.unsigned = False  # as hashes often are
        self.inner: dict[str, _Shape] = {}  # a list's items are under ""

    def take(self, value: Any) -> None:
        if value is None or value != value:  # Python writes NaN for a gap in a column of any type
            return
        if (kind := type(value)) is not self.kind:
            if self.kind and _KINDS[self.kind] != _KINDS[kind]:
                kinds = " and ".join(sorted([_KINDS[self.kind], _KINDS[kind]]))
                raise SourceError(f"{ONE_TYPE}: {self.name!r} holds {kinds}")
            self.kind = float if self.kind else kind
        if kind is int:
            self.unsigned |= value >= 2**63
        elif kind is dict:
            for key, item in value.items():
                self._at(key).take(item)
        elif kind is list:
            items = self._at("")
            for item in value:
                items.take(item)

    def _at(self, key: str) -> "_Shape":
        if key not in self.inner:
            self.count[0] += 1
            if self.count[0] > MAX_KEYS or self.depth >= MAX_DEPTH:
                raise SourceError(
                    f"the objects have over {MAX_KEYS:,} different keys or {MAX_DEPTH} levels, "
                    "too many for Parquet; write JSON Lines, or choose columns with --keep"
                )
            self.inner[key] = _Shape(f"{self.name}.{key}".strip("."), self.depth + 1, self.count)
        return self.inner[key]

    def arrow(self) -> Any:
        if self.kind is list:
            return pa.list_(self.inner[""].arrow())
        if self.inner:
            return pa.struct([(jsontext.valid(key), shape.arrow()) for key, shape in self.inner.items()])
        return pa.uint64() if self.unsigned and self.kind is int else pa.type_for_alias(_TYPES[self.kind])

    def fitted(self, value: Any) -> Any:
        if type(value) is str:
            return jsontext.valid(value)
        if type(value) is list:
            return list(map(self.inner[""].fitted, value))
        if type(value) is not dict:
            return value if value == value or self.kind is float else None
        if not self.inner:
            return "{}"
        return {jsontext.valid(key): self.inner[key].fitted(item) for key, item in value.items()}

    def column(self, values: list[Any], kind: Any) -> Any:
        try:
            return pa.array(list(map(self.fitted, values)), kind)
        except (OverflowError, pa.ArrowInvalid):
            raise SourceError(
                f"{self.name!r} holds numbers that no one type of Parquet's keeps exactly"
            ) from None


def holds_nothing(values: Any, *, as_object: bool) -> bool:
    """Whether a column has only nulls or, if it is to hold objects, the text that stands for an empty one."""
    if values.null_count == len(values):
        return True
    return as_object and pa.types.is_string(values.type) and set(values.to_pylist()) <= {None, "{}"}


def _records(batch: Batch) -> list[dict[str, Any]]:
    if batch.lines is not None:
        return list(map(parsed, batch.lines))
    rows = zip(*batch.kept.values(), strict=True)
    return [dict(zip(batch.kept, map(_cell, row), strict=True)) for row in rows]


def _cell(value: Any) -> Any:
    # JSON's lists and objects can differ in shape from row to row, which no one type covers.
    if isinstance(value, list | dict):
        return jsontext.dumps(value).decode()
    return value if value == value else None


def typed(batches: Iterable[tuple[Batch, Any]], scratch: str | None) -> Iterator[tuple[Batch, Any]]:
    """The last line can add a key or a type, and Parquet needs those first. So the rows wait on disk."""
    whole, count = _Shape("", 0, [0]), 0
    with tempfile.TemporaryFile(dir=scratch) as file:
        for batch, results in batches:
            records = _records(batch)
            for record in records + (_records(batch.left_out) if batch.left_out else []):
                whole.take(record)
            pickle.dump((records, results), file)
            count += 1
        file.seek(0)
        schema = pa.schema(list(whole.arrow()) if whole.inner else [])
        for _ in range(count):
            records, results = pickle.load(file)
            kept = {
                key: shape.column([record.get(key) for record in records], field.type)
                for (key, shape), field in zip(whole.inner.items(), schema, strict=True)
            }
            yield Batch(records, kept, None, schema), results
