"""One request and its reply, as the service sees them, whichever server carries them."""

from abc import ABC, abstractmethod
from time import perf_counter

from ftstore.server.metrics import OTHER
from ftstore.server.replies import Refusal, Reply

SLICE_BYTES = 512_000  # of a reply. Each waits for the client to take the one before it


class Exchange(ABC):
    method = ""
    prefix = ""  # under which the application is mounted
    path = ""  # below that
    host = b"localhost"
    authorization = b""
    length: int | None = 0  # of the body; None if the request does not say
    client: str | None = None  # its address
    is_gone = False  # whether the client is known to have left

    # The service fills these in, for the metrics and the access log.
    route = OTHER
    model: str | None = None

    def __init__(self) -> None:
        self.started = perf_counter()

    @abstractmethod
    async def receive(self) -> bytes:
        """The next part of the body, or nothing at its end. Until this is called, the body stays unread."""

    @abstractmethod
    async def send(self, reply: Reply) -> None:
        """Return once the client has taken the reply, or is gone."""


def body_incomplete() -> Refusal:
    return Refusal(400, "body_incomplete", "the connection closed before the end of the body")
