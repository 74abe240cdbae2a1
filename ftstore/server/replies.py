"""JSON replies, and errors in OpenAI's shape."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ftstore.io import jsontext


class Reply(NamedTuple):
    body: bytes
    status: int = 200
    kind: bytes = b"application/json"
    headers: Mapping[str, str] | None = None  # beyond its type and length


class Refusal(Exception):
    """A request that gets an error status."""

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        param: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.param, self.headers = status, code, param, headers

    def reply(self) -> Reply:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        error = {"message": str(self), "type": kind, "param": self.param, "code": self.code}
        return Reply(jsontext.dumps({"error": error}), self.status, headers=self.headers)


def reply(content: Any) -> Reply:
    return Reply(jsontext.dumps(content))


def shown(text: str) -> str:
    """A client's text, short enough to quote back."""
    return repr(text if len(text) <= 80 else text[:80] + "...")
