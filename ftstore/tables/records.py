"""A key of each object in a JSON Lines file."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from ftstore.errors import SourceError
from ftstore.io.lines import NOT_UTF8, Block
from ftstore.tables.batches import Batch, Intake, Selection, listed, no_column, taken

# Spark leaves out the keys whose value is null, so a key counts as mistyped only after this many.
MAX_RECORDS_WITHOUT_KEY = 10_000
_KEYS_NOTED = 100  # for a message; objects that are used as maps have no end of keys
_KINDS = {dict: "an object", list: "a list", bool: "true or false", float: "a fraction"}
_ONE_OBJECT = "JSON Lines has one whole object on each line"
_ABSENT = object()
_decode_quickly = msgspec.json.Decoder().decode
# Unlike msgspec, this reads what Python writes: NaN, and half an emoji.
_decode = json.JSONDecoder().decode


class _BadRowError(SourceError):
    """Its message follows the line's number."""


def record_batches(blocks: Iterable[Block], selection: Selection, intake: Intake) -> Iterator[Batch]:
    """One row for each line that is not blank. Rows are held back until every key has been seen."""
    column, keep, number = selection.column, selection.keep, 0
    unseen = [column, *(name for name in keep if name not in selection.optional)]
    seen, others, rows = dict[str, Any](), dict[str, Any](), 0
    added = selection.added if selection.keep_all else ()
    batch = _empty(selection)
    for block in blocks:
        for line in block.byte_lines():
            number += 1
            try:
                record = _decode_quickly(line)
            except (ValueError, RecursionError):
                record = None
            text = _value(record, column)
            if type(text) is not str:
                try:
                    if (record := parsed(line, selection.raw_bytes)) is None:
                        continue
                    text = _text(_value(record, column), column)
                except _BadRowError as fault:
                    intake.reject(f"line {number:,}{fault}", line)
                    continue
                if text is None and (instead := _keys_instead(record, column)) is not None:
                    intake.lacking += 1
                    if len(others) < _KEYS_NOTED:
                        others |= dict.fromkeys(instead)
            for name in added:
                if name in record:
                    raise taken(name, f"line {number:,}")
            batch.texts.append(text)
            for name in keep:
                batch.kept[name].append(_value(record, name))
            if batch.lines is not None:
                batch.lines.append(line)
            if unseen:
                seen |= dict.fromkeys(record)
                unseen = [name for name in unseen if _value(record, name, _ABSENT) is _ABSENT]
        if not unseen:
            rows += len(batch.texts)
            yield batch
            batch = _empty(selection)
        elif len(batch.texts) >= MAX_RECORDS_WITHOUT_KEY:
            break
    if batch.texts:
        raise no_column(unseen[0], list(seen), f"up to line {number:,}, it")
    if intake.lacking > rows / 2:
        cause = f"{intake.lacking:,} of its {rows:,} rows lack the key {column!r}"
        raise SourceError(f"{cause}; they have {listed(list(others))}")


def _empty(selection: Selection) -> Batch:
    return Batch([], {name: [] for name in selection.keep}, [] if selection.keep_all else None)


def _value(record: Any, name: str, absent: Any = None) -> Any:
    """A name with dots is a path through nested objects, unless it is a key as it stands."""
    while type(record) is dict:
        if name in record:
            return record[name]
        outer, dot, name = name.partition(".")
        record = record.get(outer) if dot else None
    return absent


def _keys_instead(record: Any, name: str) -> list[str] | None:
    """The keys that stand where `name` should. None if it is there, or an object above it is null."""
    above = ""
    while name not in record:
        outer, dot, name = name.partition(".")
        inner = record.get(outer, _ABSENT) if dot else _ABSENT
        if inner is None:
            break
        if type(inner) is not dict:
            return [above + key for key in record]
        record, above = inner, f"{above}{outer}."
    return None


def record_on(line: bytes, number: int) -> dict[str, Any] | None:
    """The object on the line that has this number; None if it is blank."""
    with suppress(ValueError, RecursionError):
        if type(record := _decode_quickly(line)) is dict:
            return record
    try:
        return parsed(line, raw_bytes=False)
    except _BadRowError as fault:
        raise SourceError(f"line {number:,}{fault}") from None


def parsed(line: bytes, raw_bytes: bool = True) -> Any:
    """The object on a line, with every number exact; None for a blank line."""
    try:
        text = line.decode("utf-8", "surrogateescape" if raw_bytes else "strict").rstrip("\r\n")
        if not text or text.isspace():
            return None
        record = _decode(text)
    except UnicodeDecodeError:
        raise _BadRowError(f" {NOT_UTF8}") from None
    except json.JSONDecodeError as error:
        fault = f"is not JSON ({error.msg.removesuffix(' at')} at character {error.colno:,})"
    except (ValueError, RecursionError):
        fault = "is nested too deeply, or has a number with too many digits"
    else:
        if type(record) is dict:
            return record
        fault = "is not a JSON object"
    raise _BadRowError(f" {fault}; {_ONE_OBJECT}")


def _text(value: Any, column: str) -> Any:
    if value is None or value != value:
        return None
    if type(value) in (str, int):
        return str(value)
    if type(value) is list and all(type(token) is str for token in value):
        return value
    raise _BadRowError(f": {column!r} is {_KINDS[type(value)]}, not a text, a list of words or null")
