"""How a server is set up, and the checks that need no socket."""

import os
import re
from ipaddress import ip_address
from typing import NamedTuple

from ftstore.errors import OptionError
from ftstore.server.limits import Limits

KEY_VARIABLE = "FTSTORE_API_KEY"
MAX_KEY_BYTES = 4096


class Settings(NamedTuple):
    host: str | None = "127.0.0.1"  # None in another program's server
    port: int = 8000
    api_key: str | None = None
    memory: int | None = None
    workers: int = 1
    max_body: int | None = None
    max_batch: int = 2048  # as in OpenAI's API
    max_topn: int = 1000
    normalize: bool = False  # for requests that do not say
    threads: int | None = None
    access_log: bool = False

    @property
    def limits(self) -> Limits:
        return Limits.within(self.memory, self.workers, self.max_body)

    def checked(self) -> "Settings":
        if self.api_key is not None and not re.fullmatch(rf"[!-~]{{1,{MAX_KEY_BYTES}}}", self.api_key):
            raise OptionError(
                f"the API key must be up to {MAX_KEY_BYTES:,} characters of printable ASCII, "
                "with no spaces, and not empty"
            )
        if self.api_key is None and self.host is not None and not is_loopback(self.host):
            raise OptionError(
                f"{self.host!r} is not a loopback address, so serving on it needs an API key: "
                f"set {KEY_VARIABLE} or pass --api-key-file"
            )
        if not 0 <= self.port <= 65535:
            raise OptionError(f"the port must be from 0 to 65535, not {self.port}")
        if min(self.max_batch, self.max_topn) < 1:
            raise OptionError("max_batch and max_topn must be at least 1")
        if self.workers > 1 and not hasattr(os, "fork"):
            raise OptionError("--workers needs a system that can fork: run several servers on one store")
        Limits.within(self.memory, self.workers, self.max_body)
        # A resolver could send "localhost" elsewhere.
        return self._replace(host="127.0.0.1") if str(self.host).lower() == "localhost" else self


def is_loopback(host: str) -> bool:
    """No name is resolved: whoever owns a name decides what it points to."""
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
