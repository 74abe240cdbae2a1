"""The limits on a connection that uvicorn lacks. They hold before any key is checked."""

from collections import deque
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

ARRIVED = "ftstore.arrived"  # in a request's scope once its whole body is here
MAX_HEAD_BYTES = 64_000
MAX_PIPELINED = 64
HEAD_SECONDS = 20
STALL_SECONDS = 30
IDLE_SECONDS = 75  # longer than clients and proxies keep theirs, so none writes to a closing connection
TICK_SECONDS = 1  # one slow clock for each connection costs less than a timer for each request


class Connection(HttpToolsProtocol):
    _head_bytes = 0  # since the parser last passed on a request's head or a piece of body
    _plain_head = b""  # that of a request that offers another protocol, less the offer
    _stalled = 0  # seconds for which the client has left a reply waiting

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._patience = HEAD_SECONDS  # runs down while no request is being answered
        self._overtaken: deque[Any] = deque(maxlen=MAX_PIPELINED + 1)
        self._clock = self.loop.call_later(TICK_SECONDS, self._tick)

    def connection_lost(self, exc: Exception | None) -> None:
        self._clock.cancel()
        # uvicorn tells only the last of pipelined requests, and the others would write to a closed socket.
        for cycle in self._overtaken:
            cycle.disconnected = True
        super().connection_lost(exc)

    def _tick(self) -> None:
        self._clock = self.loop.call_later(TICK_SECONDS, self._tick)
        if self.transport.get_write_buffer_size():
            self._stalled += TICK_SECONDS
        elif self.cycle is None or self.cycle.response_complete:
            self._patience -= TICK_SECONDS
        if self._stalled > STALL_SECONDS or self._patience < 0:
            self.transport.abort()

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        self._unset_keepalive_if_required()
        while data:
            data = self._parse(data)
        if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The request's headers are over the limit of {MAX_HEAD_BYTES} bytes.")

    def _parse(self, data: bytes) -> bytes:
        """Returns what must be parsed again.

        Java's client and `curl --http2` offer an upgrade, at which the parser stops short of the body.
        """
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError:
            self.send_400_response("Invalid HTTP request received.")
        except httptools.HttpParserUpgrade as stop:
            head, self._plain_head = self._plain_head, b""
            self.parser = httptools.HttpRequestParser(self)
            self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn's own
            return head and head + data[stop.args[0] :]
        return b""

    def on_message_begin(self) -> None:
        self._patience = HEAD_SECONDS
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        if self.parser.should_upgrade() and (method := self.parser.get_method()) != b"CONNECT":
            lines = [b"%b %b HTTP/%b" % (method, self.url, self.parser.get_http_version().encode())]
            lines += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
            self._plain_head = b"\r\n".join([*lines, b"", b""])
            return
        if len(self.pipeline) >= MAX_PIPELINED:
            self.transport.abort()
            return
        if self.cycle is not None and not self.cycle.response_complete:
            self._overtaken.append(self.cycle)
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self._plain_head:
            self.scope[ARRIVED] = True  # type: ignore[literal-required]
            super().on_message_complete()

    def on_response_complete(self) -> None:
        self._patience, self._stalled = IDLE_SECONDS, 0
        super().on_response_complete()

    def resume_writing(self) -> None:
        self._stalled = 0
        super().resume_writing()
