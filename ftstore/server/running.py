"""The socket, the event loop, and stopping."""

import logging
import signal
import socket
import sys

import uvicorn

from ftstore.errors import OptionError
from ftstore.server.app import create_app
from ftstore.server.connection import IDLE_SECONDS, Connection
from ftstore.server.roster import Roster
from ftstore.server.settings import Settings

GRACE_SECONDS = 25  # orchestrators commonly kill at 30


def serve(roster: Roster, settings: Settings) -> None:
    """Serve until SIGTERM, SIGINT or Ctrl-Break, then finish the requests under way and return."""
    settings = settings.checked()
    logging.basicConfig(format="%(asctime)s ftstore: %(message)s", level=logging.WARNING)
    server = uvicorn.Server(_config(roster, settings))
    # uvicorn raises the signal again once it has stopped, which would end the process as a failure.
    for number in uvicorn.server.HANDLED_SIGNALS:
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    with _listen(settings.host, settings.port) as listener:
        host, port = listener.getsockname()[:2]
        count = len(roster.names())
        address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        print(f"Serving {count:,} model{'' if count == 1 else 's'} at {address}", file=sys.stderr, flush=True)
        server.run([listener])


def _config(roster: Roster, settings: Settings) -> uvicorn.Config:
    return uvicorn.Config(
        create_app(roster, settings),
        http=Connection,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise OptionError(f"cannot listen on {host} port {port}: {cause}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
