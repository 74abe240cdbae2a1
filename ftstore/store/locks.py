"""The locks of a store. Take them in this order: file locks, then LONG, then BRIEF.

File locks are flock's: the system drops them when their holder dies, however it dies.
"""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from ftstore.disk import writing

WRITER_LOCK = "writer.lock"

# Held for a whole write or scan of a catalog, so that a fork waits for its end.
LONG = threading.RLock()
# Held to open, resize or close a catalog, and for the microseconds of a plain read.
BRIEF = threading.RLock()

_held: dict[object, int] = {}


@contextmanager
def holding(path: str, operation: int, flags: int = 0) -> Iterator[None]:
    """Lock a file or folder. Each call has its own descriptor, so threads exclude each other too."""
    token = object()
    with BRIEF:
        descriptor = _held[token] = os.open(path, os.O_RDONLY | flags, 0o666)
    try:
        fcntl.flock(descriptor, operation)
        yield
    finally:
        with BRIEF:
            if token in _held:
                # A child that is between fork and exec still shares the descriptor.
                with suppress(OSError):
                    fcntl.flock(descriptor, fcntl.LOCK_UN)
                os.close(_held.pop(token))


@contextmanager
def sole_writer(folder: str, *, wait: bool = True) -> Iterator[None]:
    """Wait until no one else commits to this store or collects its garbage, and keep it so."""
    operation = fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB
    with writing(folder), holding(os.path.join(folder, WRITER_LOCK), operation, os.O_CREAT):
        yield


@contextmanager
def no_writer(folder: str) -> Iterator[None]:
    """Hold off commits. This needs no write permission."""
    with ExitStack() as stack:
        # Without the file, or on a medium that has no locks, there is no writer to hold off.
        with suppress(OSError):
            stack.enter_context(holding(os.path.join(folder, WRITER_LOCK), fcntl.LOCK_SH))
        yield


def drop_inherited() -> None:
    """In a forked child: its copies would keep the locks of a parent that has been killed."""
    while _held:
        os.close(_held.popitem()[1])
