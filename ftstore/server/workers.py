"""Several processes on one socket. They are forked, and so share the libraries as well as the models."""

import gc
import logging
import os
import signal
import socket
import time
from collections.abc import Callable

_POLL_SECONDS = 0.1
_RESTART_SECONDS = 1  # so that a worker that fails at once does not take a core with its restarts


class Stop:
    """Whether this process should stop. Signal handlers call `ask`."""

    def __init__(self) -> None:
        self._asked, self.is_urgent = False, False
        self.supervisor: int | None = None

    def ask(self, number: int = 0, *_: object) -> None:
        # A second Ctrl-C waits for no request. A worker may hear of the first from its supervisor too.
        self.is_urgent |= self._asked and number == signal.SIGINT and self.supervisor is None
        self._asked = True

    @property
    def is_asked(self) -> bool:
        """A worker whose supervisor has been killed stops too, or it would hold the port for ever."""
        return self._asked or (self.supervisor is not None and self.supervisor != os.getppid())


def supervise(work: Callable[[int], None], count: int, stop: Stop, listener: socket.socket) -> None:
    """Keep `count` processes at `work`, each with its number, until `stop` is asked and they have ended."""
    gc.freeze()  # a collection would write to every object, and so copy its page into each worker
    numbers = {_start(work, number, stop): number for number in range(count)}
    while not stop.is_asked:
        time.sleep(_POLL_SECONDS)
        for process, status in _ended(list(numbers)):
            number = numbers.pop(process)
            if not stop.is_asked:
                logging.getLogger("ftstore").error(
                    "worker %d ended with %d; starting another", number, status
                )
                time.sleep(_RESTART_SECONDS)
                numbers[_start(work, number, stop)] = number
    listener.close()
    while numbers:
        for process in numbers:
            os.kill(process, signal.SIGKILL if stop.is_urgent else signal.SIGTERM)
        time.sleep(_POLL_SECONDS)
        for process, _ in _ended(list(numbers)):
            del numbers[process]


def _start(work: Callable[[int], None], number: int, stop: Stop) -> int:
    supervisor = os.getpid()
    if process := os.fork():
        return process
    status = 1
    try:
        stop.supervisor = supervisor
        work(number)
        status = 0
    except Exception:
        logging.getLogger("ftstore").exception("worker %d failed", number)
    finally:
        os._exit(status)  # it must never return into the supervisor's loop


def _ended(processes: list[int]) -> list[tuple[int, int]]:
    """Each with its exit status, which is negative after a signal."""
    waited = (os.waitpid(process, os.WNOHANG) for process in processes)
    return [(process, os.waitstatus_to_exitcode(status)) for process, status in waited if process]
