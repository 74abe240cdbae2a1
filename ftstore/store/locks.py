"""The locks of a store. Take them in this order: `sole_writer` or `no_writer`, then LONG, then BRIEF.

File locks are flock's: the system drops them when their holder dies, however it dies. Anyone can delete a
lock file, after which two processes lock two files. So what keeps data safe is locked on things that cannot
go while the store stays: the folder, for a writer's turn, and the catalog, for a read or a commit.
"""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from ftstore.io.disk import writing

WRITER_LOCK = "writer.lock"  # what backups and release 0.1 lock
COMMIT_LOCK = "commit.lock"

# Held for a whole write or scan of a catalog, so that a fork waits for its end.
LONG = threading.RLock()
# Held to open, resize or close a catalog, and for the microseconds of a plain read.
BRIEF = threading.RLock()

_held: dict[object, int] = {}


@contextmanager
def _holding(path: str, operation: int, flags: int = 0) -> Iterator[None]:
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
                _unlock(descriptor)  # a child that is between fork and exec still shares it
                os.close(_held.pop(token))


def _unlock(descriptor: int) -> None:
    with suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_UN)


@contextmanager
def sole_writer(folder: str) -> Iterator[None]:
    """Wait until no one else commits to this store or collects its garbage, and keep it so."""
    with (
        writing(folder),
        _holding(os.path.join(folder, WRITER_LOCK), fcntl.LOCK_EX, os.O_CREAT),
        _holding(folder, fcntl.LOCK_EX),
    ):
        yield


@contextmanager
def no_writer(folder: str) -> Iterator[None]:
    """Hold off writers. This needs no write permission."""
    with ExitStack() as stack:
        for path in (os.path.join(folder, WRITER_LOCK), folder):
            # The file may be missing, and a medium that has no locks has no writer to hold off.
            with suppress(OSError):
                stack.enter_context(_holding(path, fcntl.LOCK_SH))
        yield


@contextmanager
def claim(folder: str) -> Iterator[None]:
    """Mark a folder as in use. Raises BlockingIOError if it already is."""
    with _holding(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
        yield


@contextmanager
def no_commit(catalog: int) -> Iterator[None]:
    """Keep the catalog's newest snapshot the newest, so that no writer reuses its pages. Call with BRIEF."""
    with suppress(OSError):
        fcntl.flock(catalog, fcntl.LOCK_SH)
    try:
        yield
    finally:
        _unlock(catalog)


@contextmanager
def no_reader(folder: str, catalog: int) -> Iterator[None]:
    """Wait for the reads in progress, and hold off new ones. The caller is the sole writer."""
    sign = os.path.join(folder, COMMIT_LOCK)
    with ExitStack() as stack:
        # flock lets readers overtake a waiting writer for ever, so a sign asks them to wait. It is only a
        # courtesy, and a full disk may have no room for it.
        with suppress(OSError):
            stack.enter_context(_holding(sign, fcntl.LOCK_EX, os.O_CREAT))
            stack.callback(_take_down, sign)
        fcntl.flock(catalog, fcntl.LOCK_EX)
        stack.callback(_unlock, catalog)
        yield


def _take_down(sign: str) -> None:
    with suppress(OSError):
        os.unlink(sign)


def give_way(folder: str) -> None:
    """Before a read, let a writer that is waiting to commit go first. Call without BRIEF."""
    sign = f"{folder}{os.sep}{COMMIT_LOCK}"
    if os.access(sign, os.F_OK):
        with suppress(OSError), _holding(sign, fcntl.LOCK_SH):
            pass


def drop_inherited() -> None:
    """In a forked child: its copies would keep the locks of a parent that has been killed."""
    while _held:
        os.close(_held.popitem()[1])
