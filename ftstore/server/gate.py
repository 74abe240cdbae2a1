"""Who may ask."""

import hmac
import re
from functools import lru_cache

from ftstore.server.exchange import Exchange
from ftstore.server.replies import Refusal
from ftstore.server.settings import KEY_VARIABLE, Settings, is_loopback

PROBES = ("/health", "/ready")  # which carry no key
_HOST = re.compile(rb"(?:\[([0-9a-fA-F:.]+)\]|([^:]+))(?::[0-9]*)?")


class Gate:
    def __init__(self, settings: Settings) -> None:
        self._key = None if settings.api_key is None else settings.api_key.encode()
        # A program that mounts the application has its own address, and its own rules for it.
        self._loopback_only = self._key is None and settings.host is not None

    def check(self, exchange: Exchange) -> None:
        """Raises Refusal."""
        # A web page can point its own name at 127.0.0.1, but the browser still sends that name.
        if self._loopback_only and not _names_loopback(exchange.host):
            message = f"without {KEY_VARIABLE}, this server answers only to localhost and loopback addresses"
            raise Refusal(403, "host_not_allowed", message)
        if self._key is not None and exchange.path not in PROBES:
            scheme, _, key = exchange.authorization.partition(b" ")
            if not (hmac.compare_digest(key.strip(), self._key) and scheme.lower() == b"bearer"):
                message = "send this server's API key as 'Authorization: Bearer KEY'"
                raise Refusal(401, "invalid_api_key", message, None, {"www-authenticate": "Bearer"})


@lru_cache(16)
def _names_loopback(host: bytes) -> bool:
    match = _HOST.fullmatch(host.strip())
    return match is not None and is_loopback((match[1] or match[2]).decode("latin-1"))
