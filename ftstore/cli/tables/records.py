"""A key of each object in a JSON Lines file."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from ftstore.cli.tables.batches import Batch, Selection, no_column
from ftstore.errors import SourceError

# Spark leaves out the keys whose value is null, so a key counts as mistyped only after this many.
MAX_RECORDS_WITHOUT_KEY = 10_000
_KINDS = {dict: "an object", list: "a list", bool: "true or false", float: "a fraction"}
# Unlike orjson, this reads what Python writes: NaN, half an emoji, and integers of any size.
_decode = json.JSONDecoder().decode


def record_batches(blocks: Iterable[list[str]], selection: Selection) -> Iterator[Batch]:
    """One row for each line that is not blank. Rows are held back until every key has been seen."""
    column, number = selection.column, 0
    unseen, seen = [column, *selection.keep], dict[str, Any]()
    batch = _empty(selection)
    for lines in blocks:
        records = []
        for line in lines:
            number += 1
            if line and not line.isspace():
                records.append(record := _record(line, number))
                text = record.get(column)
                batch.texts.append(text if type(text) is str else _text(text, column, number))
        for name, values in batch.kept.items():
            values += [record.get(name) for record in records]
        for record in records:
            if not unseen:
                break
            seen |= dict.fromkeys(record)
            unseen = [name for name in unseen if name not in seen]
        if not unseen:
            yield batch
            batch = _empty(selection)
        elif len(batch.texts) >= MAX_RECORDS_WITHOUT_KEY:
            break
    if batch.texts:
        raise no_column(unseen[0], list(seen), f"up to line {number:,}, it")


def _empty(selection: Selection) -> Batch:
    return Batch([], {name: [] for name in selection.keep})


def _record(line: str, number: int) -> dict[str, Any]:
    try:
        record = _decode(line)
    except json.JSONDecodeError as error:
        fault = f"is not JSON ({error.msg.removesuffix(' at')} at character {error.colno:,})"
    except (ValueError, RecursionError):
        fault = "is nested too deeply, or has a number with too many digits"
    else:
        if type(record) is dict:
            return record
        fault = "is not a JSON object"
    raise SourceError(f"line {number:,} {fault}; JSON Lines has one whole object on each line")


def _text(value: Any, column: str, number: int) -> Any:
    if value is None or value != value:
        return None
    if type(value) is int:
        return str(value)
    if type(value) is list and all(type(token) is str for token in value):
        return value
    raise SourceError(
        f"line {number:,}: {column!r} is {_KINDS[type(value)]}, not a text, a list of words or null"
    )
