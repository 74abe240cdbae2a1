"""The service as an ASGI application, for another program's server or a serverless handler."""

import os
from collections.abc import Awaitable, Callable, MutableMapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ftstore.errors import MissingExtraError
from ftstore.server.exchange import SLICE_BYTES, Exchange, body_incomplete
from ftstore.server.replies import Reply
from ftstore.server.settings import KEY_VARIABLE, Settings

if TYPE_CHECKING:
    from ftstore.server.service import Service

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


def app(
    model: str | os.PathLike[str],
    *,
    name: str | None = None,
    api_key: str | None = None,
    memory: int | str | None = None,
    max_body: int | str | None = None,
    max_batch: int = 2048,
    max_topn: int = 1000,
    normalize: bool = False,
    threads: int | None = None,
    access_log: bool = False,
) -> "Application":
    """The routes of `ftstore serve` for a model's file or a store's folder, with that command's options.

    It works under any prefix, and needs no lifespan events. `api_key` defaults to $FTSTORE_API_KEY. With
    neither, it answers everyone whom the program around it lets through.
    """
    if not find_spec("prometheus_client"):
        raise MissingExtraError.naming("ftstore.server.app", "serve")
    from ftstore.builder.options import parse_size
    from ftstore.server.opening import roster_at
    from ftstore.server.service import Service

    settings = Settings(
        host=None,
        api_key=os.environ.get(KEY_VARIABLE) if api_key is None else api_key,
        memory=None if memory is None else parse_size(memory),
        max_body=None if max_body is None else parse_size(max_body),
        max_batch=max_batch,
        max_topn=max_topn,
        normalize=normalize,
        threads=threads,
        access_log=access_log,
    ).checked()
    return Application(Service(roster_at(os.fspath(model), name), settings))


class Application:
    def __init__(self, service: "Service") -> None:
        self._service = service

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self._service.handle(_AsgiExchange(scope, receive, send))
        elif scope["type"] == "lifespan":
            # There is nothing to start or to stop, but a server may insist on being told so.
            for _ in "startup", "shutdown":
                await send({"type": f"{(await receive())['type']}.complete"})
        else:
            await send({"type": "websocket.close"})


class _AsgiExchange(Exchange):
    def __init__(self, scope: Message, receive: Receive, send: Send) -> None:
        super().__init__()
        self._receive, self._send, self._has_more = receive, send, True
        self.method, self.path, self.prefix = scope["method"], scope["path"], scope.get("root_path", "")
        # Some servers and routers leave the prefix in the path, and others take it out.
        if self.path.startswith(f"{self.prefix.rstrip('/')}/"):
            self.path = self.path.removeprefix(self.prefix.rstrip("/"))
        headers = dict(scope["headers"])
        self.authorization = headers.get(b"authorization", b"")
        length = headers.get(b"content-length", b"")
        self.length = int(length) if length.isdigit() else None
        self.client = (scope.get("client") or [None])[0]

    async def receive(self) -> bytes:
        while self._has_more:
            message = await self._receive()
            if message["type"] != "http.request":
                raise body_incomplete()
            self._has_more = message.get("more_body", False)
            if piece := message.get("body"):
                return piece
        return b""

    async def send(self, reply: Reply) -> None:
        headers = [(b"content-type", reply.kind), (b"content-length", b"%d" % len(reply.body))]
        headers += [(name.encode(), value.encode()) for name, value in (reply.headers or {}).items()]
        await self._send({"type": "http.response.start", "status": reply.status, "headers": headers})
        body = b"" if self.method == "HEAD" else reply.body
        for at in range(0, len(body) or 1, SLICE_BYTES):
            piece, more = body[at : at + SLICE_BYTES], at + SLICE_BYTES < len(body)
            await self._send({"type": "http.response.body", "body": piece, "more_body": more})
