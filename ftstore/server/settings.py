"""How a server is set up, and the checks that need no socket."""

import re
from ipaddress import ip_address
from typing import NamedTuple

from ftstore.errors import OptionError

KEY_VARIABLE = "FTSTORE_API_KEY"


class Settings(NamedTuple):
    host: str = "127.0.0.1"
    port: int = 8000
    api_key: str | None = None
    max_body: int = 16_000_000
    max_batch: int = 2048  # as in OpenAI's API
    max_topn: int = 1000
    normalize: bool = False  # for requests that do not say
    threads: int | None = None

    def checked(self) -> "Settings":
        if self.api_key is not None and not re.fullmatch(r"[!-~]+", self.api_key):
            raise OptionError("the API key must be printable ASCII, with no spaces, and not empty")
        if self.api_key is None and not is_loopback(self.host):
            raise OptionError(
                f"{self.host!r} is not a loopback address, so serving on it needs an API key: "
                f"set {KEY_VARIABLE} or pass --api-key-file"
            )
        if not 0 <= self.port <= 65535:
            raise OptionError(f"the port must be from 0 to 65535, not {self.port}")
        # A resolver could send "localhost" elsewhere.
        return self._replace(host="127.0.0.1") if self.host.lower() == "localhost" else self


def is_loopback(host: str) -> bool:
    """No name is resolved: whoever owns a name decides what it points to."""
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
