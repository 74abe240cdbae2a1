"""A request's fields. Each is declared once, for both the checks and the OpenAPI document."""

import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ftstore.server.replies import Refusal, shown

REQUIRED: Any = object()
STRING = {"type": "string"}


class Field(NamedTuple):
    schema: dict[str, Any]
    expected: str  # completes "'name' must be ..."
    accepts: Callable[[Any], bool]
    default: Any = None  # for a field that is left out or null
    description: str = ""
    most: int | None = None  # of a field that is one value or a list of them, and always read as a list


def string(description: str) -> Field:
    return Field(STRING, "a string", lambda value: type(value) is str, None, description)


def flag(description: str, default: bool | None) -> Field:
    return Field(
        {"type": "boolean"}, "true or false", lambda value: type(value) is bool, default, description
    )


def choice(description: str, options: tuple[str, ...], default: str | None) -> Field:
    expected = " or ".join(map(repr, options))
    return Field(STRING | {"enum": options}, expected, options.__contains__, default, description)


def number(description: str, low: float, high: float, default: float | None) -> Field:
    """A whole number if `low` is one."""
    whole = type(low) is int
    kinds = (int,) if whole else (int, float)
    return Field(
        {"type": "integer" if whole else "number", "minimum": low, "maximum": high},
        f"a {'whole ' if whole else ''}number from {low:,} to {high:,}",
        lambda value: type(value) in kinds and low <= value <= high,
        default,
        description,
    )


def strings(description: str, most: int, default: Any = REQUIRED, nulls: bool = False) -> Field:
    kinds = {str, type(None)} if nulls else {str}
    items = {"type": "array", "items": {"type": ["string", "null"]} if nulls else STRING, "maxItems": most}
    return Field(
        {"oneOf": [STRING, items]},
        "a string or a list of strings",
        lambda values: kinds.issuperset(map(type, values)),
        default,
        description,
        most,
    )


def parse(body: bytes, fields: Mapping[str, Field]) -> dict[str, Any]:
    """Every field's checked value; raises Refusal."""
    try:
        # Unlike orjson, this takes half an emoji, which is what JavaScript makes of text that it cuts.
        given = json.loads(body)
    except (ValueError, RecursionError) as error:
        cause = f": {error}" if isinstance(error, json.JSONDecodeError) else ""
        raise Refusal(400, "invalid_json", f"the body is not valid JSON in UTF-8{cause}") from None
    if type(given) is not dict:
        raise Refusal(400, "invalid_json", "the body must be a JSON object")
    for name in given:
        if name not in fields:
            message = f"unknown field {shown(name)}; this route takes {', '.join(fields)}"
            raise Refusal(400, "unknown_field", message, name[:80])
    return {name: _checked(name, field, given.get(name)) for name, field in fields.items()}


def _checked(name: str, field: Field, value: Any) -> Any:
    if value is None:
        if field.default is REQUIRED:
            raise Refusal(400, "missing_field", f"{name!r} is required", name)
        return field.default
    if field.most is not None:
        value = value if type(value) is list else [value]
        if name == "input" and _token_ids(value):
            message = (
                f"{name!r} holds token ids, which mean nothing to this model: send the text "
                "(in LangChain, set check_embedding_ctx_length=False)"
            )
            raise Refusal(400, "token_ids_unsupported", message, name)
        if len(value) > field.most:
            message = f"{name!r} has {len(value):,} items; the limit is {field.most:,}"
            raise Refusal(400, "batch_too_large", message, name)
    if not field.accepts(value):
        raise Refusal(400, "invalid_value", f"{name!r} must be {field.expected}", name)
    return value


def _token_ids(values: list[Any]) -> bool:
    first = values[0] if values else None
    return type(first[0] if type(first) is list and first else first) is int
