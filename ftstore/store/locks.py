"""The locks by which a store's writers take turns. Readers take none.

- The writer's turn is held to commit, to collect garbage and to make a workspace.
- A claim marks a workspace as in use, so that `gc` can tell it from one that a killed writer left.
- NO_FORK keeps a fork from copying half-done work into a child. Never wait for a file's lock under it.

The system drops a file's lock when its holder dies, however it dies. But if a lock file is deleted, two
processes go on to lock two files. So POSIX locks the folders themselves. Windows cannot, but lets nobody
delete a lock file that is open.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from ftstore.io.disk import writing

WRITER_LOCK = "writer.lock"  # backups lock it too
CLAIM_LOCK = "claim.lock"  # in a workspace, on Windows
NO_FORK = threading.RLock()

_WINDOWS = sys.platform == "win32"

if sys.platform == "win32":
    from filelock import lock_descriptor, unlock_descriptor

    def _lock(descriptor: int, *, shared: bool, wait: bool) -> None:
        """Every lock is exclusive, since the library has no shared one."""
        if not lock_descriptor(descriptor, blocking=wait, poll_interval=0.001):
            raise BlockingIOError

    def _unlock(descriptor: int) -> None:
        unlock_descriptor(descriptor)

else:
    import fcntl

    def _lock(descriptor: int, *, shared: bool, wait: bool) -> None:
        kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        fcntl.flock(descriptor, kind if wait else kind | fcntl.LOCK_NB)

    def _unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


@contextmanager
def sole_writer(folder: str) -> Iterator[None]:
    """Wait for the writer's turn, and hold it. An OSError in the block becomes a WriteError."""
    with writing(folder), ExitStack() as turn:
        turn.enter_context(_holding(os.path.join(folder, WRITER_LOCK), create=True))
        if not _WINDOWS:
            turn.enter_context(_holding(folder))
        yield


@contextmanager
def no_writer(folder: str) -> Iterator[None]:
    """Keep everyone from the writer's turn. This needs no write permission."""
    with ExitStack() as turn:
        # A medium that has no locks has no writer to hold off.
        with suppress(OSError):
            if _WINDOWS:
                turn.enter_context(_holding(os.path.join(folder, WRITER_LOCK), create=True))
            else:
                turn.enter_context(_holding(folder, shared=True))
        yield


@contextmanager
def claim(workspace: str) -> Iterator[None]:
    """Mark a folder as in use. Raises BlockingIOError if it already is."""
    path = os.path.join(workspace, CLAIM_LOCK) if _WINDOWS else workspace
    with _holding(path, create=_WINDOWS, wait=False):
        yield


@contextmanager
def unlocking_on_interrupt() -> Iterator[None]:
    """Goes around code that takes locks. Ctrl-C can cut short a lock's own clean-up, but not this too."""
    before = _held.copy()
    try:
        yield
    except BaseException:
        for hold in _held.copy() - before:
            if hold.thread == threading.get_ident():
                hold.release()
        raise


class _Hold:
    """The descriptor of one lock. Each has its own, so threads exclude each other as processes do."""

    def __init__(self, path: str, create: bool) -> None:
        self.thread = threading.get_ident()
        with NO_FORK:
            self.descriptor = os.open(path, os.O_RDONLY | (os.O_CREAT if create else 0), 0o666)
            _held.add(self)

    def release(self) -> None:
        if self not in _held:  # it has been released, or this is a forked child
            return
        # Closing is not enough: a child that is between fork and exec has a copy.
        with suppress(OSError):
            _unlock(self.descriptor)
        with NO_FORK:
            _held.remove(self)
            os.close(self.descriptor)


_held: set[_Hold] = set()


@contextmanager
def _holding(path: str, *, create: bool = False, shared: bool = False, wait: bool = True) -> Iterator[None]:
    hold = _Hold(path, create)
    try:
        _lock(hold.descriptor, shared=shared, wait=wait)
        yield
    finally:
        hold.release()


def _start_child() -> None:
    """Its copies of the descriptors would keep the locks of a parent that has been killed."""
    while _held:
        os.close(_held.pop().descriptor)
    NO_FORK.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=NO_FORK.acquire, after_in_parent=NO_FORK.release, after_in_child=_start_child)
