"""Results under nested keys of JSON objects, as `--as metadata.language` asks."""

import json
import re
from typing import Any

from ftstore.errors import SourceError
from ftstore.io import jsontext
from ftstore.tables.batches import taken

_decode_at = json.JSONDecoder().raw_decode
_BETWEEN_VALUES = re.compile(r"[ \t\r\n:,]*")


def nested_lines(lines: list[bytes] | None, kept: dict[str, Any], results: dict[str, Any]) -> bytes:
    """JSON Lines: each of the `lines`, or else each row of `kept`, with its row of `results` put in."""
    if lines is None:
        rows = range(len(next(iter(results.values()))))
        lines = [jsontext.dumps({name: values[at] for name, values in kept.items()}) for at in rows]
    # In Latin-1 each byte is a character, so the bytes around the new keys stay as they are.
    texts = [line[: line.rindex(b"}") + 1].decode("latin-1") for line in lines]
    for name, values in results.items():
        path = name.split(".")
        texts = [
            _placed(text, path, jsontext.dumps(value).decode("latin-1"), name)
            for text, value in zip(texts, values, strict=True)
        ]
    return "\n".join([*texts, ""]).encode("latin-1")


def no_object(key: str, name: str) -> SourceError:
    return SourceError(f"{key!r} does not hold objects, so {name!r} cannot go inside it; change --as")


def _placed(text: str, path: list[str], value: str, name: str) -> str:
    """The object `text`, with `value` at `path`."""
    key, spans = path[0], _spans(text)
    if key not in spans:
        member = jsontext.dumps(key).decode("latin-1") + ":"
        member += _placed("{}", path[1:], value, name) if path[1:] else value
        return f"{text[:-1]}{',' if spans else ''}{member}}}"
    if not path[1:]:
        raise taken(name, "the input")
    start, end = spans[key]
    inner = "{}" if text[start:end] in ("null", "NaN") else text[start:end]
    if not inner.startswith("{"):
        raise no_object(key, name)
    return text[:start] + _placed(inner, path[1:], value, name) + text[end:]


def _spans(text: str) -> dict[str, tuple[int, int]]:
    """Where each key's value starts and ends, in an object that is known to be sound."""
    spans, at = {}, _skip(text, text.index("{") + 1)
    while text[at] != "}":
        key, end = _decode_at(text, at)
        if not key.isascii():
            key = json.loads(text[at:end].encode("latin-1").decode("utf-8", "surrogateescape"))
        start = _skip(text, end)
        end = _decode_at(text, start)[1]
        spans[key], at = (start, end), _skip(text, end)
    return spans


def _skip(text: str, at: int) -> int:
    between = _BETWEEN_VALUES.match(text, at)
    return between.end() if between else at
