"""From a body to a checked request, or to a refusal that says what to change."""

import json
import re
from typing import Any

import msgspec

from ftstore.server import messages
from ftstore.server.replies import Refusal, shown
from ftstore.system.limits import MAX_DIM

_TOKEN_IDS = re.compile(rb'"input"\s*+:[\s\[]*+\d')
_UP_TO_NEXT_VALUE = rb'(?:[^",\[{]++|"(?:[^"\\]++|\\.)*+")*+[,\[{]'


class Parser:
    def __init__(self, shape: type[messages.Message], max_batch: int) -> None:
        self.schema, self._shape, self._max_batch = messages.schema(shape), shape, max_batch
        self._decode = msgspec.json.Decoder(shape).decode
        self._types = {field.name: field.type for field in msgspec.structs.fields(shape)}
        self._max_values = 2 * (max_batch + MAX_DIM) + 100
        self._crowded = re.compile(b"(?:%b){%d}+" % (_UP_TO_NEXT_VALUE, self._max_values), re.DOTALL).match

    def parse(self, body: bytes) -> Any:
        """Raises Refusal."""
        # A value of two bytes becomes an object of sixty, so they are counted before any is made.
        most = self._max_values
        if len(body) > most and sum(map(body.count, b",[{")) >= most and self._crowded(body):
            param = next((name for name in ("input", "words") if name in self._types), None)
            message = f"the body has over {most:,} values; a batch's limit is {self._max_batch:,}"
            raise _token_ids(body) or Refusal(400, "batch_too_large", message, param)
        try:
            return self._decode(body)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            pass
        # msgspec takes no byte order mark, and no lone surrogate: a stray byte of a word, or the half
        # of an emoji that JavaScript leaves when it cuts a text.
        given = _loads(body)
        for name in given:
            if name not in self._types:
                message = f"unknown field {shown(name)}; this route takes {', '.join(self._types)}"
                raise Refusal(400, "unknown_field", message, name[:80])
        for name in self.schema["required"]:
            if given.get(name) is None:
                raise Refusal(400, "missing_field", f"{name!r} is required", name)
        return self._shape(**{k: self._checked(k, v, body) for k, v in given.items() if v is not None})

    def _checked(self, name: str, value: Any, body: bytes) -> Any:
        try:
            return msgspec.convert(value, self._types[name])
        except (msgspec.ValidationError, UnicodeError):
            if name == "input" and (refusal := _token_ids(body)):
                raise refusal from None
            if name in ("input", "words") and type(value) is list:
                check_batch(name, value, self._max_batch)
            message = f"{name!r} must be {_expected(self.schema['properties'][name])}"
            raise Refusal(400, "invalid_value", message, name) from None


def weight(request: messages.Message) -> int:
    """About the bytes that it takes in memory, where one emoji makes a text four times its size."""
    items = [
        item
        for value in msgspec.structs.astuple(request)
        for item in (value if type(value) is list else [value])
    ]
    return sum(32 * len(item) if type(item) is list else 8 + item.__sizeof__() for item in items)


def check_batch(name: str, items: list[Any], most: int) -> None:
    if len(items) > most:
        raise Refusal(
            400, "batch_too_large", f"{name!r} has {len(items):,} items; the limit is {most:,}", name
        )


def _loads(body: bytes) -> dict[str, Any]:
    try:
        given = json.loads(body.decode("utf-8-sig", "surrogatepass"))
    except (ValueError, RecursionError) as error:
        cause = f": {error}" if isinstance(error, json.JSONDecodeError) else ""
        raise Refusal(400, "invalid_json", f"the body is not valid JSON in UTF-8{cause}") from None
    if type(given) is not dict:
        raise Refusal(400, "invalid_json", "the body must be a JSON object")
    return given


def _token_ids(body: bytes) -> Refusal | None:
    message = (
        "'input' holds token ids, which mean nothing to this model: send the text "
        "(in LangChain, set check_embedding_ctx_length=False)"
    )
    return Refusal(400, "token_ids_unsupported", message, "input") if _TOKEN_IDS.search(body) else None


def _expected(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(_expected(one) for one in schema["anyOf"] if one.get("type") != "null")
    if "enum" in schema:
        return " or ".join(map(repr, schema["enum"]))
    if "minimum" in schema:
        whole = "whole " if schema["type"] == "integer" else ""
        return f"a {whole}number from {schema['minimum']:,} to {schema['maximum']:,}"
    return schema.get("title") or {"string": "a string", "boolean": "true or false"}[schema["type"]]
