"""Reading request bodies within limits on each one's size and time, and on all of them together."""

import asyncio

from starlette.requests import Request
from starlette.types import Message

from ftstore.server.replies import Refusal

BODY_SECONDS = 60.0
MAX_HELD_BYTES = 256_000_000
_REQUEST_BYTES = 64_000  # counted for each request, so that small ones cannot pile up without end


class Intake:
    """Used from the event loop only. Call `release` with each body once it is answered."""

    def __init__(self, max_body: int) -> None:
        self._max_body = max_body
        self._room = max(MAX_HELD_BYTES, 2 * max_body)

    async def read(self, request: Request) -> bytes:
        self._check_size(int(request.headers.get("content-length", 0)))
        pieces: list[bytes] = []
        size, deadline = 0, asyncio.get_running_loop().time() + BODY_SECONDS
        try:
            while True:
                # Until the first piece no memory is held, and a timer would slow every small request.
                message = await (_before(deadline, request) if pieces else request.receive())
                if message["type"] != "http.request":
                    raise Refusal(400, "body_incomplete", "the connection closed before the end of the body")
                self._room -= len(piece := message.get("body", b"")) + (0 if pieces else _REQUEST_BYTES)
                pieces.append(piece)
                size += len(piece)
                self._check_size(size)
                if self._room < 0:
                    busy = {"retry-after": "1"}
                    raise Refusal(503, "overloaded", "too many requests are waiting", None, busy)
                if not message.get("more_body"):
                    return b"".join(pieces)
        except BaseException:
            self._room += size + (_REQUEST_BYTES if pieces else 0)
            raise

    def release(self, body: bytes) -> None:
        self._room += _REQUEST_BYTES + len(body)

    def _check_size(self, size: int) -> None:
        if size > self._max_body:
            raise Refusal(413, "body_too_large", f"the body is over the limit of {self._max_body:,} bytes")


async def _before(deadline: float, request: Request) -> Message:
    try:
        async with asyncio.timeout_at(deadline):
            return await request.receive()
    except TimeoutError:
        message = f"the body took more than {BODY_SECONDS:g} seconds to arrive"
        raise Refusal(408, "body_timeout", message, None, {"connection": "close"}) from None
