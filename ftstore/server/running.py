"""The socket, the event loop, and stopping."""

import logging
import signal
import socket
import sys

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ftstore.errors import OptionError
from ftstore.server.app import create_app
from ftstore.server.catalog import Catalog
from ftstore.server.settings import Settings

GRACE_SECONDS = 25  # orchestrators commonly kill at 30
MAX_HEAD_BYTES = 64_000


class _Protocol(HttpToolsProtocol):
    """httptools keeps a request's line and headers however long they are, before any key is checked."""

    _head_bytes = 0  # since the parser last passed on a request's head or a piece of body

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The request's headers are over the limit of {MAX_HEAD_BYTES} bytes.")

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)


def serve(catalog: Catalog, settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT, then finish the requests under way and return."""
    settings = settings.checked()
    logging.basicConfig(format="%(asctime)s ftstore: %(message)s", level=logging.WARNING)
    config = uvicorn.Config(
        create_app(catalog, settings),
        http=_Protocol,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than clients and proxies keep theirs, so none writes to a closing one
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    server = uvicorn.Server(config)
    # uvicorn raises the signal again once it has stopped, which would end the process as a failure.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    with _listen(settings.host, settings.port) as listener:
        host, port = listener.getsockname()[:2]
        count = len(catalog.names())
        address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        print(f"Serving {count:,} model{'' if count == 1 else 's'} at {address}", file=sys.stderr, flush=True)
        server.run([listener])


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
