"""The socket, a worker's event loop, and stopping."""

import asyncio
import ctypes
import logging
import signal
import socket
import sys
from contextlib import suppress
from functools import partial

from ftstore.errors import OptionError
from ftstore.server import workers
from ftstore.server.connection import Connection, Site
from ftstore.server.roster import Roster
from ftstore.server.service import Service
from ftstore.server.settings import Settings

GRACE_SECONDS = 25  # orchestrators commonly kill at 30
TICK_SECONDS = 0.25
_GIVE_WAY_SECONDS = 0.002
_BACKLOG = 4096  # connections that wait in the system, at no cost to this process
# Some freed memory is kept for the next request: this fraction of the room for work, up to so many bytes.
_KEPT_PART, _MOST_KEPT = 8, 16_000_000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def serve(roster: Roster, settings: Settings) -> None:
    """Serve until SIGTERM, SIGINT or Ctrl-Break, then finish the requests under way and return."""
    settings = settings.checked()
    logging.basicConfig(format="%(asctime)s ftstore: %(message)s", level=logging.WARNING)
    _return_freed_memory(settings.limits.work)
    service, stop = Service(roster, settings), workers.Stop()
    service.metrics.reply()  # its imports happen now, once for all the workers
    for name in "SIGINT", "SIGTERM", "SIGBREAK":
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), stop.ask)
    with _listen(str(settings.host), settings.port) as listener:
        host, port = listener.getsockname()[:2]
        count = len(roster.names())
        address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        print(f"Serving {count:,} model{'' if count == 1 else 's'} at {address}", file=sys.stderr, flush=True)

        def work(number: int) -> None:
            service.metrics.count_as(number)
            with asyncio.Runner(loop_factory=new_event_loop) as runner:
                runner.run(run_site(Site(service), listener, stop))

        if settings.workers == 1:
            work(0)
        else:
            workers.supervise(work, settings.workers, stop, listener)


def new_event_loop() -> asyncio.AbstractEventLoop:
    try:
        import uvloop
    except ImportError:  # as on Windows
        return asyncio.new_event_loop()
    return uvloop.new_event_loop()


async def run_site(site: Site, listener: socket.socket, stop: workers.Stop) -> None:
    listener.setblocking(False)
    accepting = asyncio.create_task(_accept(site, listener))
    while not stop.is_asked and not accepting.done():
        await asyncio.sleep(TICK_SECONDS)
        site.tick(TICK_SECONDS)
    accepting.cancel()
    with suppress(asyncio.CancelledError):
        await accepting
    listener.close()
    site.is_stopping, loop = True, asyncio.get_running_loop()
    deadline = loop.time() + GRACE_SECONDS
    while site.connections and loop.time() < deadline and not stop.is_urgent:
        site.tick(TICK_SECONDS / 10)
        await asyncio.sleep(TICK_SECONDS / 10)
    for connection in list(site.connections):
        connection.abort()


async def _accept(site: Site, listener: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    while True:
        site.is_crowded = len(site.connections) >= site.service.limits.connections
        if site.is_crowded:
            site.has_vacancy.clear()
            await site.has_vacancy.wait()
            continue
        # Or whichever worker woke first would take all of a proxy's connections, and keep them.
        if len(site.connections) > site.service.metrics.fewest_connections() + 1:
            await asyncio.sleep(_GIVE_WAY_SECONDS)
        try:
            client, _ = await loop.sock_accept(listener)
            await loop.connect_accepted_socket(partial(Connection, site), client)
        except ConnectionError:
            pass  # the client has left already
        except OSError:  # there is no descriptor for it, until a connection closes
            site.is_crowded = True
            await asyncio.sleep(TICK_SECONDS)


def _return_freed_memory(work: int) -> None:
    """Left alone, glibc keeps freed blocks of up to 32 MB, and keeps them apart for each thread."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        kept = min(work // _KEPT_PART, _MOST_KEPT)
        mallopt(_M_TRIM_THRESHOLD, kept)
        mallopt(_M_MMAP_THRESHOLD, kept // 4)  # a larger block goes back to the system as soon as it is freed
        mallopt(_M_ARENA_MAX, 1)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise OptionError(f"cannot listen on {host} port {port}: {cause}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
