"""One HTTP/1.1 connection. httptools parses; this decides when to read, so that what waits stays unread.

A budget of memory needs control of when a socket is accepted and read, and ASGI gives an application none.
That is why the server has a connection of its own.
"""

import asyncio
from collections import deque
from email.utils import formatdate
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote

import httptools

from ftstore.server.exchange import SLICE_BYTES, Exchange, body_incomplete
from ftstore.server.limits import SMALL_BODY
from ftstore.server.replies import Reply
from ftstore.server.room import Part, overloaded
from ftstore.server.service import Service
from ftstore.server.settings import MAX_KEY_BYTES

MAX_HEAD_BYTES = 64_000
MAX_PIPELINED = 64
HEAD_SECONDS = 20
STALL_SECONDS = 30
IDLE_SECONDS = 75  # longer than clients and proxies keep theirs, so none writes to a closing connection
CROWDED_IDLE_SECONDS = 2
_LARGE_READ = 256_000
_URL_BYTES, _HOST_BYTES = 2000, 300  # any more could name no route, and no host
_STATUS_LINES = {each.value: f"HTTP/1.1 {each.value} {each.phrase}\r\n".encode() for each in HTTPStatus}


class Site:
    """What the connections of one worker share."""

    def __init__(self, service: Service) -> None:
        self.service = service
        self.connections: set[Connection] = set()
        self.has_vacancy = asyncio.Event()
        self.is_crowded = False  # others may be waiting to connect, so no connection is kept for long
        self.is_stopping = False
        # Each read is parsed before the next, so one buffer serves all.
        self.large_buffer = memoryview(bytearray(_LARGE_READ))
        self.small_buffer = self.large_buffer[:SMALL_BODY]
        self.tick(0)

    def tick(self, seconds: float) -> None:
        """One slow clock for all costs less than a timer for each request."""
        self.date = formatdate(usegmt=True).encode()
        for connection in list(self.connections):
            connection.tick(seconds)

    def enter(self, connection: "Connection") -> None:
        self.connections.add(connection)
        self.service.metrics.count_connections(len(self.connections))

    def leave(self, connection: "Connection") -> None:
        self.connections.discard(connection)
        self.service.metrics.count_connections(len(self.connections))
        self.has_vacancy.set()


class _Request(Exchange):
    url = b""
    body = b""  # what has arrived of it, and has not been taken yet
    arrived = 0
    is_complete = False
    is_answered = False  # so that the rest of its body is thrown away
    keeps_alive = False
    awaits_consent = False  # the client holds its body back until it is asked for it
    connection: "Connection"

    async def receive(self) -> bytes:
        while not self.body and not self.is_complete:
            await self.connection.await_body(self)
        piece, self.body = self.body, b""
        return piece

    async def send(self, reply: Reply) -> None:
        await self.connection.send(self, reply)


class Connection(asyncio.BufferedProtocol):
    def __init__(self, site: Site) -> None:
        self._site, self._service = site, site.service
        self._parser: Any = self._new_parser()
        self._arriving: Any = None  # the request that the parser is in
        self._offering: _Request | None = None  # one that offered another protocol, and whose body is to come
        self._queue: deque[_Request] = deque()  # those whose heads are whole, and that have no answer yet
        self._task: asyncio.Task[None] | None = None  # which answers the first of them
        self._wakeup: asyncio.Future[None] | None = None  # of that task
        self._head_bytes = 0  # since the parser last passed on a request's head or a piece of body
        self._large_head = Part(self._service.bodies)
        self._is_reading, self._wants_body, self._is_blocked, self._is_lost = True, False, False, False
        self._patience: float = HEAD_SECONDS  # how long it may go on with no request to answer
        self._waited = 0.0  # for the client, to send or to read

    def _new_parser(self) -> Any:
        parser = httptools.HttpRequestParser(self)
        parser.set_dangerous_leniencies(lenient_data_after_close=True)  # such data is ignored
        return parser

    # The event loop calls these.

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        self._client = (transport.get_extra_info("peername") or [None])[0]
        transport.set_write_buffer_limits(0)  # so that `pause_writing` tells of every byte that is left over
        self._site.enter(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._is_lost, self._is_blocked = True, False
        for request in self._queue:
            request.is_gone = True
        # These point back here, and would keep their bytes until Python next collects cycles.
        self._parser = self._arriving = None
        self._queue.clear()
        self._large_head.resize(0)
        self._wake()
        if self._task is None:
            self._site.leave(self)

    def get_buffer(self, sizehint: int) -> memoryview:
        request = self._arriving
        if request is not None and request.length and (self._wants_body or request.is_answered):
            # Not past the body's end, since the next request has no room yet.
            return self._site.large_buffer[: request.length - request.arrived]
        return self._site.small_buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._head_bytes += nbytes
        data: Any = self._site.large_buffer[:nbytes]
        while data:
            data = self._parse(data)
        if self._head_bytes > SMALL_BODY:
            self._check_head()
        elif self._large_head.size:
            self._large_head.resize(0)
        if len(self._queue) > MAX_PIPELINED:
            self._transport.abort()
        elif self._task is None:
            self._advance()
        else:
            if self._wants_body and (self._queue[0].body or self._queue[0].is_complete):
                self._wants_body = False
                self._wake()
            self._read_if_wanted()

    def pause_writing(self) -> None:
        self._is_blocked, self._waited = True, 0

    def resume_writing(self) -> None:
        self._is_blocked, self._waited = False, 0
        if self._task is None:
            # Not from here, where the transport may be in the middle of a write.
            asyncio.get_running_loop().call_soon(self._advance)
        self._wake()

    def tick(self, seconds: float) -> None:
        if self._is_blocked:
            patience: float = STALL_SECONDS
        elif self._task is not None:
            return
        elif self._arriving is None and self._site.is_stopping:
            patience = 0
        elif self._arriving is None and self._site.is_crowded:
            patience = CROWDED_IDLE_SECONDS
        else:
            patience = self._patience
        self._waited += seconds
        if self._waited > patience:
            self._transport.abort()

    def abort(self) -> None:
        self._transport.abort()

    # Parsing

    def _parse(self, data: Any) -> bytes:
        """Returns what must be parsed again."""
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserError:
            self._refuse(_plain_refusal("The request is not valid HTTP."))
        except httptools.HttpParserUpgrade as stop:
            # Java's client and `curl --http2` offer an upgrade, at which the parser stops short of the body.
            # A new one is told only how that body is framed.
            self._parser, self._offering = self._new_parser(), self._arriving
            length = self._arriving.length
            framing = b"transfer-encoding: chunked" if length is None else b"content-length: %d" % length
            return b"POST / HTTP/1.1\r\n%b\r\n\r\n%b" % (framing, data[stop.args[0] :])
        return b""

    def _check_head(self) -> None:
        if self._head_bytes > MAX_HEAD_BYTES:
            self._refuse(_plain_refusal(f"The headers are over the limit of {MAX_HEAD_BYTES} bytes."))
        elif self._large_head.size or self._service.bodies.fits(MAX_HEAD_BYTES):
            self._large_head.resize(MAX_HEAD_BYTES)
        else:
            self._refuse(overloaded().reply())

    def on_message_begin(self) -> None:
        self._arriving = request = _Request()
        request.connection, request.client = self, self._client
        if not self._is_blocked:
            self._patience, self._waited = HEAD_SECONDS, 0

    def on_url(self, url: bytes) -> None:
        self._arriving.url = (self._arriving.url + url)[:_URL_BYTES]

    def on_header(self, name: bytes, value: bytes) -> None:
        request, name = self._arriving, name.lower()
        if request.method:
            return  # a trailer has no say
        if name == b"content-length":
            request.length = int(value)
        elif name == b"host":
            request.host = value[:_HOST_BYTES]
        elif name == b"authorization":
            request.authorization = value[: 2 * MAX_KEY_BYTES]
        elif name == b"transfer-encoding":
            request.length = None
        elif name == b"expect":
            request.awaits_consent = value.strip().lower() == b"100-continue"

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        if self._offering is not None:
            self._arriving, self._offering = self._offering, None
            return
        request, parser = self._arriving, self._parser
        request.method = parser.get_method().decode()
        if parser.get_http_version() == "1.1":
            request.keeps_alive = parser.should_keep_alive()
        else:
            request.awaits_consent = False  # an older client would take "100 Continue" for its reply
        path = (httptools.parse_url(request.url).path or b"/").decode("ascii")
        request.path = unquote(path) if "%" in path else path
        if len(self._queue) <= MAX_PIPELINED:  # with one more than that, the connection is closed
            self._queue.append(request)

    def on_body(self, body: bytes) -> None:
        request, self._head_bytes = self._arriving, 0
        request.arrived += len(body)
        if not request.is_answered:
            request.awaits_consent = False  # it has not waited, or has given up waiting
            request.body += body

    def on_message_complete(self) -> None:
        if self._parser.should_upgrade():
            return
        request, self._arriving, self._head_bytes = self._arriving, None, 0
        request.is_complete = True
        if request.is_answered and not request.keeps_alive:
            self._transport.close()

    # Answering

    def _advance(self) -> None:
        """Answer the requests that are waiting, in order, until one needs a task or the client must read."""
        queue, service = self._queue, self._service
        while queue and self._task is None and not self._is_blocked and not self._transport.is_closing():
            request = queue[0]
            reply = service.at_once(request, request.body) if request.is_complete else None
            if reply is None:
                self._task = asyncio.get_running_loop().create_task(self._handle(request))
                break
            self._transport.write(self._head(request, reply) + reply.body)
            service.record(request, reply)
            self._finish(request)
        self._read_if_wanted()

    async def _handle(self, request: _Request) -> None:
        try:
            await self._service.handle(request)
        finally:
            self._task = None
            if self._is_lost:
                self._site.leave(self)
        if not self._is_lost:
            self._finish(request)
            self._advance()

    def _finish(self, request: _Request) -> None:
        self._queue.popleft()
        request.is_answered, request.body = True, b""
        self._patience, self._waited = IDLE_SECONDS if self._arriving is None else HEAD_SECONDS, 0
        # Closing while a body is still on its way could lose the reply.
        if not request.keeps_alive and (request.is_complete or request.awaits_consent):
            self._transport.close()

    async def await_body(self, request: _Request) -> None:
        if self._is_lost or self._transport.is_closing():
            raise body_incomplete()
        if request.awaits_consent:
            request.awaits_consent = False
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        self._wants_body = True
        self._read_if_wanted()
        try:
            await self._sleep()
        finally:
            self._wants_body = False
            self._read_if_wanted()

    async def send(self, request: _Request, reply: Reply) -> None:
        if request.awaits_consent or reply.status == HTTPStatus.REQUEST_TIMEOUT:
            # Whether the body will still come, nobody can tell.
            request.keeps_alive, request.awaits_consent = False, True
        head, body = self._head(request, reply), memoryview(b"" if request.method == "HEAD" else reply.body)
        for at in range(0, len(body) or 1, SLICE_BYTES):
            if self._is_lost or self._transport.is_closing():
                return
            piece = body[at : at + SLICE_BYTES]
            self._transport.write(piece if at else head + piece)
            while self._is_blocked:
                await self._sleep()

    def _head(self, request: _Request, reply: Reply) -> bytes:
        site, more = self._site, b""
        if site.is_crowded or site.is_stopping or not request.keeps_alive:
            request.keeps_alive, more = False, b"connection: close\r\n"
        if reply.headers:
            more += "".join(f"{name}: {value}\r\n" for name, value in reply.headers.items()).encode()
        form = b"%bdate: %b\r\ncontent-type: %b\r\ncontent-length: %d\r\n%b\r\n"
        return form % (_STATUS_LINES[reply.status], site.date, reply.kind, len(reply.body), more)

    def _refuse(self, reply: Reply) -> None:
        if not self._transport.is_closing():
            self._transport.write(self._head(_Request(), reply) + reply.body)
            self._transport.close()

    def _read_if_wanted(self) -> None:
        if self._queue:
            # While a lone request is answered, reading shows whether its client is still there.
            wanted = self._wants_body or (len(self._queue) == 1 and self._arriving is None)
        else:
            wanted = not self._is_blocked
        if wanted != self._is_reading and not self._transport.is_closing():
            self._is_reading = wanted
            if wanted:
                self._transport.resume_reading()
            else:
                self._transport.pause_reading()

    async def _sleep(self) -> None:
        self._wakeup = asyncio.get_running_loop().create_future()
        await self._wakeup

    def _wake(self) -> None:
        if self._wakeup is not None and not self._wakeup.done():
            self._wakeup.set_result(None)


def _plain_refusal(message: str) -> Reply:
    return Reply(message.encode(), HTTPStatus.BAD_REQUEST, b"text/plain; charset=utf-8")
