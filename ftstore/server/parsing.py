"""From a body to a checked request, or to a refusal that says what to change."""

import json
import re
from typing import Any

import msgspec

from ftstore.server import messages
from ftstore.server.replies import Refusal, shown
from ftstore.server.settings import Settings

STRING = rb'"(?:[^"\\]++|\\.)*+"'
_TOKEN_IDS = re.compile(rb'"input"\s*+:[\s\[]*+\d')
_UP_TO_NEXT_VALUE = rb'(?:[^",\[{]++|%b)*+[,\[{]' % STRING
_BYTES_PER_VALUE = 16  # of the limit on a body's fields, for each value that they may have


class Parser:
    def __init__(self, shape: type[messages.Message], settings: Settings) -> None:
        self.schema, self._shape, self._max_batch = messages.schema(shape), shape, settings.max_batch
        self._decode = msgspec.json.Decoder(shape).decode
        self._types = {field.name: field.type for field in msgspec.structs.fields(shape)}
        self.field = next((name for name in ("input", "words") if name in self._types), None)  # of the texts
        self._max_bytes = settings.limits.fields
        self._max_values = max(self._max_bytes // _BYTES_PER_VALUE, 2 * settings.max_batch + 100)
        self._crowded = re.compile(b"(?:%b){%d}+" % (_UP_TO_NEXT_VALUE, self._max_values), re.DOTALL).match
        self._always_fits = min(self._max_bytes, self._max_values)

    def texts_of(self, given: Any) -> list[Any]:
        return [] if self.field is None else as_list(getattr(given, self.field))

    def check_count(self, texts: int) -> None:
        check_batch(str(self.field), texts, self._max_batch)

    def check_size(self, body: bytes, parsed_bytes: int) -> None:
        # A value of two bytes becomes an object of sixty, so they are counted before any is made.
        most = self._max_values
        if parsed_bytes > most and sum(map(body.count, b",[{")) >= most and self._crowded(body):
            message = f"the body has over {most:,} values; a batch's limit is {self._max_batch:,}"
            raise _token_ids(body) or Refusal(400, "batch_too_large", message, self.field)
        if parsed_bytes > self._max_bytes:
            message = f"apart from a list of texts, the body is over the limit of {self._max_bytes:,} bytes"
            raise _token_ids(body) or Refusal(413, "body_too_large", message)

    def parse(self, body: bytes) -> Any:
        """Raises Refusal."""
        if len(body) > self._always_fits:
            self.check_size(body, len(body))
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
            if name == self.field and type(value) is list:
                self.check_count(len(value))
            message = f"{name!r} must be {_expected(self.schema['properties'][name])}"
            raise Refusal(400, "invalid_value", message, name) from None


def as_list(value: Any) -> list[Any]:
    return [value] if type(value) is str else value


def check_batch(name: str, count: int, most: int) -> None:
    if count > most:
        raise Refusal(400, "batch_too_large", f"{name!r} has more than the limit of {most:,} items", name)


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
