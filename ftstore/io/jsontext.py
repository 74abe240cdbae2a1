"""JSON for commands and the server: float32 arrays at speed, and any word without an error."""

from typing import Any

import orjson


def dumps(value: Any) -> bytes:
    r"""A byte of a word that is not UTF-8 becomes an escape from \udc80 to \udcff, as in Python."""
    try:
        return orjson.dumps(value, _plain, orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONEncodeError:
        # orjson refuses lone surrogates, and integers beyond 64 bits.
        import json

        return json.dumps(value, default=_plain, separators=(",", ":")).encode()


def valid(text: str) -> str:
    """For formats that hold Unicode only: lone surrogates are spelled out as escapes."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    return value.decode("utf-8", "surrogateescape") if isinstance(value, bytes) else str(value)
