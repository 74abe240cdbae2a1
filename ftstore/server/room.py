"""An amount that requests take parts of, and wait for. It is used from the event loop only."""

import asyncio
from contextlib import suppress
from typing import Self

from ftstore.server.replies import Refusal

WAIT_SECONDS = 30.0


class Room:
    """Whoever fits goes first, so that a small request never stands behind a large one.

    A part that is larger than `spare` must leave that much free. Unlike asyncio's own locks, a room belongs
    to no event loop, of which a serverless handler may start one for each request.
    """

    def __init__(self, size: int, spare: int = 0) -> None:
        self.left, self.largest, self._spare = size, size - spare, spare
        self._waiting: dict[asyncio.Future[None], tuple[Part, int]] = {}

    def fits(self, size: int) -> bool:
        return size <= self.left - (self._spare if size > self._spare else 0) or not size

    async def wait(self, part: "Part", size: int, seconds: float | None) -> None:
        turn = asyncio.get_running_loop().create_future()
        self._waiting[turn] = part, size
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(turn, seconds)
        finally:
            del self._waiting[turn]
        if part.size != size:
            raise overloaded()

    def admit_waiting(self) -> None:
        for turn, (part, size) in self._waiting.items():
            if not turn.done() and self.fits(size):
                part.resize(size)
                turn.set_result(None)


class Part:
    """What one request holds of a room. It starts empty, and leaving its `with` block empties it again."""

    def __init__(self, room: Room) -> None:
        self._room, self.size = room, 0

    async def take(self, size: int, *, patient: bool = False) -> None:
        """Raises Refusal after WAIT_SECONDS, unless it is `patient`."""
        if self._room.fits(size):
            self.resize(size)
        else:
            await self._room.wait(self, size, None if patient else WAIT_SECONDS)

    def resize(self, size: int) -> None:
        """To what is really in use, whether or not that fits."""
        freed, self.size = self.size - size, size
        self._room.left += freed
        if freed > 0:
            self._room.admit_waiting()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.resize(0)


def overloaded() -> Refusal:
    message = "too many requests and replies are waiting"
    return Refusal(503, "overloaded", message, None, {"retry-after": "1"})
