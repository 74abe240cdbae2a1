"""The routes, and how each request gets its memory and its thread.

A request takes room for its body before that is read, and then room for its work and its reply. Whoever holds
the second waits for no more, so requests cannot hold each other up for ever.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from time import perf_counter

from ftstore.errors import FormatError, FtstoreError
from ftstore.server import access_log, openapi
from ftstore.server.bodies import Body
from ftstore.server.exchange import Exchange
from ftstore.server.gate import Gate
from ftstore.server.jobs import Job, whole_reply
from ftstore.server.limits import SMALL_BODY, SMALL_REPLY
from ftstore.server.metrics import Metrics
from ftstore.server.operations import Operation, operations
from ftstore.server.replies import Refusal, Reply, reply
from ftstore.server.room import Part, Room
from ftstore.server.roster import Roster, Served
from ftstore.server.settings import Settings
from ftstore.system import parallel

BODY_SECONDS = 60.0
_ONE_MODEL = "/v1/models/"  # the rest of the path is its name, which may have slashes
_SPARE_PART = 25  # large work leaves this fraction of its room to small requests

Page = Callable[[Exchange], Awaitable[Reply]]


class Service:
    def __init__(self, roster: Roster, settings: Settings) -> None:
        self.limits = limits = settings.limits
        self._roster, self._gate, self._logs = roster, Gate(settings), settings.access_log
        self._operations = {f"/v1/{name}": each for name, each in operations(settings).items()}
        self._document = openapi.document(self._operations, settings.api_key is not None)
        self._pages: dict[str, Page] = {
            "/v1/models": self._models,
            _ONE_MODEL + "{name}": self._one_model,
            "/health": self._health,
            "/ready": self._ready,
            "/metrics": self._metrics,
            "/openapi.json": self._openapi,
        }
        self.metrics = Metrics([*self._operations, *self._pages], settings.workers)
        self.bodies, self._work = Room(limits.bodies), Room(limits.work, limits.work // _SPARE_PART)
        threads = parallel.thread_count(settings.threads)
        if settings.threads is None:
            threads = min(-(-threads // settings.workers), limits.threads)
        # Apart, so that a queue of searches never stands before a batch.
        self._search_threads, self._batch_threads = ThreadPoolExecutor(threads), ThreadPoolExecutor(threads)
        self._search_turns = Room(2 * threads)  # one is ready for each thread, and the others hold no memory

    def at_once(self, exchange: Exchange, body: bytes) -> Reply | None:
        """The reply to a small request that needs no waiting, or None if it must go to `handle`.

        Starting a task would take longer than such an answer. The caller sends it, and calls `record`.
        """
        operation = self._operations.get(exchange.path)
        if operation is None or operation.searches or exchange.method != "POST":
            return None
        try:
            self._gate.check(exchange)
            self._check_size(len(body))
            given = operation.parser.parse(body)
            served, texts = self._roster.in_service(given.model), operation.parser.texts_of(given)
            if served is None or served.slow_tokenizer or len(body) > SMALL_BODY:
                return None
            if len(texts) * operation.result_bytes(served, given) > SMALL_REPLY:
                return None
            results, content = whole_reply(operation, served, given, len(texts), (texts,))
        except Exception:
            return None  # `handle` meets it again, and is the one place that knows what to say
        exchange.route, exchange.model = exchange.path, served.name
        self.metrics.count_results(served.name, results)
        return Reply(content)

    async def handle(self, exchange: Exchange) -> None:
        with Part(self._work) as work:
            answer = await self._reply_or_error(exchange, work)
            work.resize(len(answer.body))
            await exchange.send(answer)
        self.record(exchange, answer)

    def record(self, exchange: Exchange, answer: Reply) -> None:
        seconds = perf_counter() - exchange.started
        self.metrics.count_request(exchange.route, answer.status, seconds)
        if self._logs:
            access_log.write(exchange, answer, seconds)

    async def _reply_or_error(self, exchange: Exchange, work: Part) -> Reply:
        try:
            return await self._reply(exchange, work)
        except Refusal as refusal:
            # Its frames hold the body and may point back to it, which only a later collection would undo.
            refusal.__context__ = None
            return refusal.with_traceback(None).reply()
        except Exception as error:
            # The cause names files, which is for the operator to read and not for clients.
            expected = isinstance(error, FtstoreError)
            logging.getLogger("ftstore").error("%s: %s", exchange.route, error, exc_info=not expected)
            error.__traceback__ = None
            message = "the request failed; the server's log has the cause"
            return Refusal(500, "internal_error", message).reply()

    async def _reply(self, exchange: Exchange, work: Part) -> Reply:
        self._gate.check(exchange)
        route = _ONE_MODEL + "{name}" if exchange.path.startswith(_ONE_MODEL) else exchange.path
        if route not in self._operations and route not in self._pages:
            raise _no_route(404, "route_not_found")
        exchange.route, methods = route, ("GET", "HEAD") if route in self._pages else ("POST",)
        if exchange.method not in methods:
            raise _no_route(405, "method_not_allowed", {"allow": ", ".join(methods)})
        if route in self._operations:
            return await self._post(self._operations[route], exchange, work)
        while True:
            page = await self._pages[route](exchange)
            if (size := len(page.body)) <= max(SMALL_REPLY, work.size) or self._work.fits(size):
                return page
            del page  # it is made again once there is room for it
            work.resize(0)
            await work.take(size)

    # POST

    async def _post(self, operation: Operation, exchange: Exchange, work: Part) -> Reply:
        with Part(self.bodies) as held:
            body = Body(await self._read(exchange, held), operation.parser, self.limits)
            if held.size:
                held.resize(body.size)
            served = await self._roster.find(body.model)
            exchange.model = served.name
            try:
                return await self._run(operation, served, body, exchange, work)
            except FormatError:
                work.resize(0)
            # The file may have been overwritten since it was looked up.
            served = await self._roster.find(served.name, served)
            return await self._run(operation, served, body, exchange, work)

    async def _read(self, exchange: Exchange, held: Part) -> bytes:
        if exchange.length is not None:
            self._check_size(exchange.length)
            if exchange.length > SMALL_BODY:
                await held.take(exchange.length)
        body = BytesIO()
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while piece := await exchange.receive():
                    self._check_size(size := body.tell() + len(piece))
                    if size > SMALL_BODY and not held.size:  # it has not said how large it is
                        await held.take(self.limits.body)
                    body.write(piece)
        except TimeoutError:
            cause = f"the body took more than {BODY_SECONDS:g} seconds to arrive"
            raise Refusal(408, "body_timeout", cause) from None
        return body.getvalue()

    def _check_size(self, size: int) -> None:
        if size > self.limits.body:
            raise Refusal(413, "body_too_large", f"the body is over the limit of {self.limits.body:,} bytes")

    async def _run(
        self, operation: Operation, served: Served, body: Body, exchange: Exchange, work: Part
    ) -> Reply:
        job = Job(operation, served, body, self.limits)
        job.check_fits(self._work.largest)
        with Part(self._search_turns) as turn:
            if operation.searches:
                await turn.take(1, patient=True)
            await work.take(job.memory)
            if exchange.is_gone:
                raise Refusal(400, "body_incomplete", "the connection closed before the reply")
            if job.is_quick:
                results, content = job.run()
            else:
                threads = self._search_threads if operation.searches else self._batch_threads
                results, content = await asyncio.get_running_loop().run_in_executor(threads, job.run)
        self.metrics.count_results(served.name, results)
        return Reply(content)

    # GET

    async def _models(self, _: Exchange) -> Reply:
        return reply({"object": "list", "data": await self._roster.listing()})

    async def _one_model(self, exchange: Exchange) -> Reply:
        (facts,) = await self._roster.listing(exchange.path.removeprefix(_ONE_MODEL))
        return reply(facts)

    async def _health(self, _: Exchange) -> Reply:
        return reply({"status": "ok"})

    async def _ready(self, _: Exchange) -> Reply:
        if (cause := await self._roster.unreadiness()) is not None:
            raise Refusal(503, "not_ready", cause)
        return reply({"status": "ready"})

    async def _metrics(self, _: Exchange) -> Reply:
        return self.metrics.reply()

    async def _openapi(self, exchange: Exchange) -> Reply:
        return reply(self._document | {"servers": [{"url": exchange.prefix or "/"}]})


def _no_route(status: int, code: str, headers: dict[str, str] | None = None) -> Refusal:
    return Refusal(status, code, f"{code.replace('_', ' ')}; /openapi.json lists the routes", None, headers)
