"""What every request passes first: who may ask, and the count of what was answered."""

import hmac
import re
from functools import lru_cache
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ftstore.server.metrics import OTHER, Metrics
from ftstore.server.replies import Refusal
from ftstore.server.settings import KEY_VARIABLE, is_loopback

OPEN_PATH = "/health"  # probes carry no key
_HOST = re.compile(rb"(?:\[([0-9a-fA-F:.]+)\]|([^:]+))(?::[0-9]*)?")


class Gate:
    def __init__(self, app: ASGIApp, api_key: str | None, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics
        self._key = None if api_key is None else api_key.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, status = perf_counter(), 500

        async def watched(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        refusal = self._refusal(scope)
        try:
            await (self._app if refusal is None else refusal.reply())(scope, receive, watched)
        finally:
            route = getattr(scope.get("endpoint"), "route", OTHER)
            self._metrics.count_request(route, status, perf_counter() - start)

    def _refusal(self, scope: Scope) -> Refusal | None:
        headers = dict(scope["headers"])
        if self._key is None:
            # A web page can point its own name at 127.0.0.1, but the browser still sends that name.
            if _names_loopback(headers.get(b"host", b"localhost")[:300]):
                return None
            message = f"without {KEY_VARIABLE}, this server answers only to localhost and loopback addresses"
            return Refusal(403, "host_not_allowed", message)
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        if scope["path"] == OPEN_PATH or (
            hmac.compare_digest(key.strip(), self._key) and scheme.lower() == b"bearer"
        ):
            return None
        message = "send this server's API key as 'Authorization: Bearer KEY'"
        return Refusal(401, "invalid_api_key", message, None, {"www-authenticate": "Bearer"})


@lru_cache(16)
def _names_loopback(host: bytes) -> bool:
    match = _HOST.fullmatch(host)
    return match is not None and is_loopback((match[1] or match[2]).decode("latin-1"))
