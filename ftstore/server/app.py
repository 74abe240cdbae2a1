"""The ASGI application: its routes, and which thread answers each request."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from ftstore import parallel
from ftstore.errors import FtstoreError
from ftstore.server import fields, openapi
from ftstore.server.catalog import Catalog
from ftstore.server.gate import OPEN_PATH, Gate
from ftstore.server.intake import Intake
from ftstore.server.metrics import Metrics
from ftstore.server.operations import Operation, operations
from ftstore.server.replies import Refusal, reply
from ftstore.server.settings import Settings

# A request within both takes a millisecond or two, and the event loop answers it without a hand-over.
_QUICK_BYTES, _QUICK_COST = 32_000, 40_000


def create_app(catalog: Catalog, settings: Settings) -> ASGIApp:
    service, posts = _Service(catalog, settings), operations(settings)
    document = openapi.document(posts, settings.api_key is not None)
    pages: dict[str, Callable[[Request], Response]] = {
        "/v1/models": lambda _: reply({"object": "list", "data": catalog.listing()}),
        "/v1/models/{name:path}": lambda request: reply(catalog.describe(request.path_params["name"])),
        OPEN_PATH: lambda _: reply({"status": "ok"}),
        "/metrics": lambda _: service.metrics.reply(),
        "/openapi.json": lambda _: reply(document),
    }
    routes = [_route("POST", path, partial(service.answer, operation)) for path, operation in posts.items()]
    routes += [_route("GET", path, partial(_at_once, page)) for path, page in pages.items()]
    app = Starlette(routes=routes, exception_handlers={HTTPException: _no_route})
    # A redirect would be built from the Host header.
    app.router.redirect_slashes = False
    return Gate(app, settings.api_key, service.metrics)


class _Service:
    def __init__(self, catalog: Catalog, settings: Settings) -> None:
        self.metrics = Metrics()
        self._catalog, self._intake = catalog, Intake(settings.max_body)
        # Apart, so that a queue of searches never stands before a batch.
        threads = parallel.thread_count(settings.threads)
        self._searches, self._batches = ThreadPoolExecutor(threads), ThreadPoolExecutor(threads)

    async def answer(self, operation: Operation, request: Request) -> Response:
        body = await self._intake.read(request)
        try:
            given = fields.parse(body, operation.fields)
            served = self._catalog.find(given["model"])

            def work() -> tuple[int, Response]:
                content = {"object": "list", "model": served.name} | operation.answer(served, given)
                return len(content["data"]), reply(content)

            if operation.cost is None:
                results, response = await asyncio.get_running_loop().run_in_executor(self._searches, work)
            elif (
                len(body) > _QUICK_BYTES
                or served.slow_tokenizer
                or operation.cost(served, given) > _QUICK_COST
            ):
                results, response = await asyncio.get_running_loop().run_in_executor(self._batches, work)
            else:
                results, response = work()
            self.metrics.count_results(served.name, results)
            return response
        finally:
            self._intake.release(body)


class _Endpoint:
    """Plain ASGI, which Starlette calls with less ado than a function."""

    def __init__(self, route: str, handler: Callable[[Request], Awaitable[Response]]) -> None:
        self.route, self._handler = route, handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._handler(Request(scope, receive))
        except Refusal as refusal:
            response = refusal.reply()
        except Exception as error:
            # The cause names files, which is for the operator to read and not for clients.
            expected = isinstance(error, FtstoreError)
            logging.getLogger("ftstore").error("%s: %s", self.route, error, exc_info=not expected)
            response = Refusal(
                500, "internal_error", "the request failed; the server's log has the cause"
            ).reply()
        await response(scope, receive, send)


def _route(method: str, path: str, handler: Callable[[Request], Awaitable[Response]]) -> Route:
    return Route(path, _Endpoint(path.replace(":path", ""), handler), methods=[method])


async def _at_once(page: Callable[[Request], Response], request: Request) -> Response:
    return page(request)


async def _no_route(_: Request, error: Any) -> Response:
    code = "method_not_allowed" if error.status_code == 405 else "route_not_found"
    message = f"{code.replace('_', ' ')}; /openapi.json lists the routes"
    return Refusal(error.status_code, code, message, None, error.headers).reply()
