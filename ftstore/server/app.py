"""The ASGI application: its routes, and which thread answers each request."""

import logging
from asyncio import get_running_loop
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ftstore.errors import FormatError, FtstoreError
from ftstore.server import openapi
from ftstore.server.exchange import Exchange, Room
from ftstore.server.gate import OPEN_PATH, Gate
from ftstore.server.metrics import Metrics
from ftstore.server.operations import Operation, operations
from ftstore.server.parsing import weight
from ftstore.server.replies import Refusal, reply
from ftstore.server.roster import Roster, Served
from ftstore.server.settings import Settings
from ftstore.system import parallel

# A request within both takes a millisecond or two, and the event loop answers it without a hand-over.
_QUICK_BYTES, _QUICK_COST = 32_000, 40_000
_ONE_MODEL = "/v1/models/"  # the rest of the path is its name, which may have slashes

Handler = Callable[[Exchange], Awaitable[Response]]


def create_app(roster: Roster, settings: Settings) -> ASGIApp:
    service, posts = _Service(roster, settings), operations(settings)
    document = openapi.document(posts, settings.api_key is not None)
    pages: dict[str, Handler] = {
        "/v1/models": service.models,
        _ONE_MODEL + "{name}": service.models,
        OPEN_PATH: partial(_at_once, lambda: reply({"status": "ok"})),
        "/metrics": partial(_at_once, service.metrics.reply),
        "/openapi.json": partial(_at_once, lambda: reply(document)),
    }
    room = Room(settings.max_body)
    endpoints = {path: _Endpoint(path, ("GET", "HEAD"), page, room) for path, page in pages.items()}
    for name, post in posts.items():
        endpoints[f"/v1/{name}"] = _Endpoint(f"/v1/{name}", ("POST",), partial(service.answer, post), room)
    return Gate(partial(_route, endpoints), settings.api_key, service.metrics)


def _route(endpoints: dict[str, "_Endpoint"], scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
    """One lookup. Starlette's router and middleware would take longer than a small model's answer."""
    path = scope["path"]
    endpoint = scope["endpoint"] = endpoints.get(
        _ONE_MODEL + "{name}" if path.startswith(_ONE_MODEL) else path
    )
    if endpoint is None:
        return _no_route(404, "route_not_found").reply()(scope, receive, send)
    if scope["method"] not in endpoint.methods:
        allowed = {"allow": ", ".join(endpoint.methods)}
        return _no_route(405, "method_not_allowed", allowed).reply()(scope, receive, send)
    return endpoint(scope, receive, send)


class _Service:
    def __init__(self, roster: Roster, settings: Settings) -> None:
        self.metrics, self._roster = Metrics(), roster
        # Apart, so that a queue of searches never stands before a batch.
        threads = parallel.thread_count(settings.threads)
        self._searches, self._batches = ThreadPoolExecutor(threads), ThreadPoolExecutor(threads)

    async def models(self, exchange: Exchange) -> Response:
        path = exchange.scope["path"]
        name = path.removeprefix(_ONE_MODEL) if path.startswith(_ONE_MODEL) else None
        listing = await self._roster.listing(name)
        return reply({"object": "list", "data": listing} if name is None else listing[0])

    async def answer(self, operation: Operation, exchange: Exchange) -> Response:
        body = await exchange.read()
        given, large = operation.parser.parse(body), len(body) > _QUICK_BYTES
        if large:
            exchange.hold(weight(given) - len(body))
        del body
        served = await self._roster.find(given.model)
        if served.space is not None and not operation.routes:
            raise Refusal(
                400, "invalid_value", "'auto' gives embeddings only; name a language's model", "model"
            )
        try:
            return await self._run(operation, served, given, exchange, large)
        except FormatError:
            # The file may have been overwritten since it was looked up.
            served = await self._roster.find(served.name, served)
            return await self._run(operation, served, given, exchange, large)

    async def _run(
        self, operation: Operation, served: Served, given: Any, exchange: Exchange, large: bool
    ) -> Response:
        def work(batch: bool) -> tuple[int, Response]:
            # Replies may have filled the room while this request waited for a thread.
            exchange.room.check(batch)
            content = {"object": "list", "model": served.name} | operation.answer(served, given)
            return len(content["data"]), exchange.hold_reply(reply(content))

        if operation.cost is None:
            results, response = await get_running_loop().run_in_executor(self._searches, work, False)
        elif large or served.slow_tokenizer or operation.cost(served, given) > _QUICK_COST:
            results, response = await get_running_loop().run_in_executor(self._batches, work, True)
        else:
            results, response = work(False)
        self.metrics.count_results(served.name, results)
        return response


class _Endpoint:
    def __init__(self, route: str, methods: tuple[str, ...], handler: Handler, room: Room) -> None:
        self.route, self.methods, self._handler, self._room = route, methods, handler, room

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(self._room, scope, receive)
        try:
            await exchange.send(await self._response(exchange), send)
        finally:
            exchange.release()

    async def _response(self, exchange: Exchange) -> Response:
        try:
            return await self._handler(exchange)
        except Refusal as refusal:
            # Its frames hold the body and point back to it, which only a later collection would undo.
            return refusal.with_traceback(None).reply()
        except Exception as error:
            # The cause names files, which is for the operator to read and not for clients.
            expected = isinstance(error, FtstoreError)
            logging.getLogger("ftstore").error("%s: %s", self.route, error, exc_info=not expected)
            return Refusal(
                500, "internal_error", "the request failed; the server's log has the cause"
            ).reply()


async def _at_once(page: Callable[[], Response], _: Exchange) -> Response:
    return page()


def _no_route(status: int, code: str, headers: dict[str, str] | None = None) -> Refusal:
    return Refusal(status, code, f"{code.replace('_', ' ')}; /openapi.json lists the routes", None, headers)
