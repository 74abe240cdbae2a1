"""The locks of a store. Take them in this order: `sole_writer` or `no_writer`, then LONG, then BRIEF.

The system drops a file lock when its holder dies, however it dies. But if a lock file is deleted, two
processes go on to lock two files. So what keeps data safe is locked on things that cannot go while they are
needed. On POSIX those are the folder, for a writer's turn, and the catalog, for a read or a commit. Windows
can lock neither, but lets nobody delete a lock file that is open.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from typing import TypeVar

from ftstore.io.disk import writing

R = TypeVar("R")

WRITER_LOCK = "writer.lock"  # what backups and release 0.1 lock
COMMIT_LOCK = "commit.lock"
CLAIM_LOCK = "claim.lock"  # in a workspace, on Windows

# Held for a whole write or scan of a catalog, so that a fork waits for its end.
LONG = threading.RLock()
# Held to open, resize or close a catalog, and for the microseconds of a plain read.
BRIEF = threading.RLock()

_WINDOWS = sys.platform == "win32"
_held: dict[tuple[int, object], int] = {}  # descriptors, by their thread and a token

if sys.platform == "win32":
    from filelock import lock_descriptor, unlock_descriptor

    def _lock(descriptor: int, *, shared: bool = False, wait: bool = True) -> None:
        """Readers take turns too, since the library has no shared lock."""
        if not lock_descriptor(descriptor, blocking=wait, poll_interval=0.001):
            raise BlockingIOError

    def _unlocker(descriptor: int) -> Callable[[], object]:
        return partial(unlock_descriptor, descriptor)

    def open_catalog_lock(catalog: str) -> int:
        """What `without_commit` and `no_reader` take. A lock on the catalog would stop LMDB's writes."""
        try:
            return os.open(f"{catalog}-turn.lock", os.O_RDONLY | os.O_CREAT)
        except PermissionError:  # a read-only copy, which no writer here has ever opened
            return os.open(os.devnull, os.O_RDONLY)

else:
    import fcntl

    def _lock(descriptor: int, *, shared: bool = False, wait: bool = True) -> None:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))

    def _unlocker(descriptor: int) -> Callable[[], object]:
        return partial(fcntl.flock, descriptor, fcntl.LOCK_UN)

    def open_catalog_lock(catalog: str) -> int:
        """What `without_commit` and `no_reader` take."""
        return os.open(catalog, os.O_RDONLY)


@contextmanager
def _holding(path: str, *, create: bool = False, shared: bool = False, wait: bool = True) -> Iterator[None]:
    """Lock a file or folder. Each call has its own descriptor, so threads exclude each other too."""
    token = threading.get_ident(), object()
    with BRIEF:
        descriptor = _held[token] = os.open(path, os.O_RDONLY | (os.O_CREAT if create else 0), 0o666)
    try:
        _lock(descriptor, shared=shared, wait=wait)
        yield
    finally:
        _release(token)


def _release(token: tuple[int, object]) -> None:
    with BRIEF:
        if token in _held:
            _unlock(_held[token])  # a child that is between fork and exec still shares it
            os.close(_held.pop(token))


@contextmanager
def interruptible() -> Iterator[None]:
    """Goes around code that takes locks. Ctrl-C can cut short a lock's own clean-up, but not this too."""
    before = set(_held.copy())
    try:
        yield
    except BaseException:
        for token in _held.copy().keys() - before:
            if token[0] == threading.get_ident():
                _release(token)
        raise


def _unlock(descriptor: int) -> None:
    with suppress(OSError):
        _unlocker(descriptor)()


@contextmanager
def sole_writer(folder: str) -> Iterator[None]:
    """Wait until no one else commits to this store or collects its garbage, and keep it so."""
    with (
        writing(folder),
        _holding(os.path.join(folder, WRITER_LOCK), create=True),
        nullcontext() if _WINDOWS else _holding(folder),
    ):
        yield


@contextmanager
def no_writer(folder: str) -> Iterator[None]:
    """Hold off writers. This needs no write permission."""
    with ExitStack() as stack:
        for path in (os.path.join(folder, WRITER_LOCK), folder):
            # The file may be missing, and a medium that has no locks has no writer to hold off.
            with suppress(OSError):
                stack.enter_context(_holding(path, shared=True, create=_WINDOWS))
        yield


@contextmanager
def claim(folder: str) -> Iterator[None]:
    """Mark a folder as in use. Raises BlockingIOError if it already is."""
    with _holding(os.path.join(folder, CLAIM_LOCK) if _WINDOWS else folder, create=_WINDOWS, wait=False):
        yield


def without_commit(catalog: int, function: Callable[[], R]) -> R:
    """Keep the catalog's newest snapshot the newest, so that no writer reuses its pages. Call with BRIEF.

    Ctrl-C can strike as any Python function starts, and a lock left held would stop every process on the
    store. So no such function, not even a context manager's, comes between the read and the unlocking.
    """
    unlock = _unlocker(catalog)
    try:
        with suppress(OSError):
            _lock(catalog, shared=True)
        return function()
    finally:
        try:  # noqa: SIM105
            unlock()
        except OSError:
            pass


@contextmanager
def no_reader(folder: str, catalog: int) -> Iterator[None]:
    """Wait for the reads in progress, and hold off new ones. The caller is the sole writer."""
    sign = os.path.join(folder, COMMIT_LOCK)
    with ExitStack() as stack:
        # Readers could overtake a waiting writer for ever, so a sign asks them to wait. It is only a
        # courtesy, and a full disk may have no room for it.
        with suppress(OSError):
            stack.callback(_take_down, sign)
            stack.enter_context(_holding(sign, create=True))
        _lock(catalog)
        stack.callback(_unlock, catalog)
        yield


def _take_down(sign: str) -> None:
    with suppress(OSError):
        os.unlink(sign)


def give_way(folder: str) -> None:
    """Before a read, let a writer that is waiting to commit go first. Call without BRIEF."""
    sign = f"{folder}{os.sep}{COMMIT_LOCK}"
    if os.access(sign, os.F_OK):
        with suppress(OSError), interruptible(), _holding(sign, shared=True):
            pass


def drop_inherited() -> None:
    """In a forked child: its copies would keep the locks of a parent that has been killed."""
    while _held:
        os.close(_held.popitem()[1])
