"""JSON for commands and the server: float32 arrays at speed, and any word without an error.

msgspec knows only doubles, so a kernel writes float32 values as their shortest digits. orjson could do both
jobs, but has no build for free-threaded Python.
"""

import datetime
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ftstore.io.number_kernels import number_text


@cache
def _encoder() -> Callable[[Any], bytes]:
    import msgspec  # only when needed: it would add a tenth to a short command

    def convert(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype == np.float32:
            return msgspec.Raw(number_text(value, b"[", ord(","), b"]"))
        return _plain(value)

    return msgspec.json.Encoder(enc_hook=convert).encode


def dumps(value: Any) -> bytes:
    r"""A byte of a word that is not UTF-8 becomes an escape from \udc80 to \udcff, as in Python."""
    try:
        return _encoder()(value)
    except UnicodeEncodeError:  # msgspec refuses lone surrogates
        import json

        # Read back, because json would leave NaN and Infinity as words that JSON lacks.
        plain = json.loads(json.dumps(value, default=_plain), parse_constant=lambda _: None)
        return json.dumps(plain, separators=(",", ":")).encode()


def valid(text: str) -> str:
    """For formats that hold Unicode only: lone surrogates are spelled out as escapes."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def textual(value: Any) -> Any:
    """A table's cell, with its bytes and times as people write them. `dumps` would give bytes as base64."""
    if isinstance(value, list | tuple):
        return list(map(textual, value))
    if isinstance(value, dict):
        return {key: textual(item) for key, item in value.items()}
    if isinstance(value, bytes):
        return value.decode("utf-8", "surrogateescape")
    if type(value) is datetime.datetime:
        return value.isoformat()
    return str(value) if isinstance(value, datetime.timedelta) else value


def _plain(value: Any) -> Any:
    if isinstance(value, np.float32):
        return float(str(value))  # its own few digits, not a double's
    if isinstance(value, np.ndarray) and value.ndim:
        return list(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)
