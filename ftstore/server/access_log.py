"""One line of JSON for each request, on standard output. It never holds a body, a query or a key.

Its keys are time, client, method, path, model, status, bytes and seconds.
"""

import json
import os
from contextlib import suppress
from datetime import UTC, datetime

from ftstore.server.exchange import Exchange
from ftstore.server.replies import Reply

_STANDARD_OUTPUT = 1
_LONGEST = 120  # characters of a client's text. A pipe keeps short lines from several workers apart


def write(exchange: Exchange, reply: Reply, seconds: float) -> None:
    fields = {
        "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "client": exchange.client,
        "method": exchange.method,
        "path": exchange.path[:_LONGEST],
        "model": exchange.model and exchange.model[:_LONGEST],
        "status": reply.status,
        "bytes": len(reply.body),
        "seconds": round(seconds, 6),
    }
    line = json.dumps(fields, ensure_ascii=False)
    if not line.isprintable():
        # JSON lets some characters through that would end a line, steer a terminal or turn the text around.
        line = "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in line)
    # A full disk, or a reader that has left, must not stop the answers.
    with suppress(OSError):
        os.write(_STANDARD_OUTPUT, f"{line}\n".encode())
