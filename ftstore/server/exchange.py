"""Bodies in and replies out, within limits on each one and on the memory of all of them together."""

import asyncio
import threading
from io import BytesIO

from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from ftstore.server.connection import ARRIVED
from ftstore.server.replies import Refusal

BODY_SECONDS = 60.0
MAX_HELD_BYTES = 256_000_000
_REQUEST_BYTES = 64_000  # counted for each request, so that small ones cannot pile up without end
_PIECE_BYTES = 512_000


class Room:
    """The bytes that requests and replies may still take."""

    def __init__(self, max_body: int) -> None:
        self.max_body, self.left = max_body, max(MAX_HELD_BYTES, 5 * max_body)
        self.lock = threading.Lock()

    def check(self, batch: bool = False) -> None:
        """Batches stop early, so that their unread replies leave room for small requests."""
        if self.left < (MAX_HELD_BYTES // 8 if batch else 0):
            message = "too many requests and replies are waiting"
            raise Refusal(503, "overloaded", message, None, {"retry-after": "1"})


class Exchange:
    """One request and its reply, which take up room until `release`."""

    def __init__(self, room: Room, scope: Scope, receive: Receive) -> None:
        self.room, self.scope, self._receive, self._held = room, scope, receive, 0
        self._reply: Response | None = None

    def hold(self, size: int) -> None:
        with self.room.lock:
            self._held += size
            self.room.left -= size

    def hold_reply(self, response: Response) -> Response:
        """Threads call this at once, or they would make many more replies before the event loop's turn."""
        if response is not self._reply:
            self._reply = response
            self.hold(len(response.body))
        return response

    def release(self) -> None:
        self.hold(-self._held)

    async def read(self) -> bytes:
        self.hold(_REQUEST_BYTES)
        # A timer would slow every small request.
        if ARRIVED in self.scope:
            return self._take(await self._receive(), 0)
        self._check_size(int(dict(self.scope["headers"]).get(b"content-length", 0)))
        body = BytesIO()
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while True:
                    body.write(self._take(message := await self._receive(), body.tell()))
                    if not message.get("more_body"):
                        return body.getvalue()
        except TimeoutError:
            cause = f"the body took more than {BODY_SECONDS:g} seconds to arrive"
            raise Refusal(408, "body_timeout", cause, None, {"connection": "close"}) from None

    def _take(self, message: Message, before: int) -> bytes:
        if message["type"] != "http.request":
            raise Refusal(400, "body_incomplete", "the connection closed before the end of the body")
        self.hold(len(piece := message.get("body", b"")))
        self._check_size(before + len(piece))
        self.room.check()
        return piece

    def _check_size(self, size: int) -> None:
        if size > (most := self.room.max_body):
            raise Refusal(413, "body_too_large", f"the body is over the limit of {most:,} bytes")

    async def send(self, response: Response, send: Send) -> None:
        """Return once the client has taken all but a small rest, or is gone."""
        body = self.hold_reply(response).body
        await send(
            {"type": "http.response.start", "status": response.status_code, "headers": response.raw_headers}
        )
        if len(body) > _REQUEST_BYTES:
            # Each message waits for the one before it to drain.
            for at in range(0, len(body), _PIECE_BYTES):
                await send(
                    {"type": "http.response.body", "body": body[at : at + _PIECE_BYTES], "more_body": True}
                )
            body = b""
        await send({"type": "http.response.body", "body": body})
