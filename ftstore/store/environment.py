"""A store's LMDB environment, made safe to open twice, to fork, to grow and to read without write access.

LMDB's lock file holds the number of the last commit, so a process that keeps one open after it is deleted
goes on from an old commit. Readers therefore never open it, and a writer opens it for one commit.
"""

import errno
import os
import shutil
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar

import lmdb

from ftstore.errors import StoreError, WriteError
from ftstore.io.disk import BINARY, replace, replacing, sync_folder
from ftstore.store import locks
from ftstore.store.locks import BRIEF, LONG

R = TypeVar("R")

CATALOG = "catalog.mdb"
MAX_READERS = 1024  # the slots in the lock file, which readers of release 0.1 take
_LOCK_FILE_BYTES = 64 * MAX_READERS + 128
_GRAIN = 1 << 16  # a multiple of every page size
_SPARE_PAGES = 24  # kept free, so that a model can be removed from a full disk

_by_inode: "weakref.WeakValueDictionary[tuple[int, int], Environment]" = weakref.WeakValueDictionary()


class Environment:
    """One for each catalog file in a process: LMDB's locks break if a process opens it twice."""

    def __init__(self, folder: str, inode: tuple[int, int]) -> None:
        self.folder, self.inode = folder, inode
        self._env: lmdb.Environment | None = None
        self._lock = -1  # a descriptor, open with `_env`, so that no child shares its locks
        self._writing = False
        self._users = 0
        self._long_uses = 0  # writes and scans, which go on outside BRIEF
        self._last_version = 0
        # While LMDB is closed, as after a fork, this keeps the inode's number from going to another store.
        self._descriptor = os.open(self.path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self.writable = False

    @classmethod
    def acquire(cls, folder: str) -> "Environment":
        """Pair each call with one of `release`."""
        with BRIEF:
            status = os.stat(os.path.join(folder, CATALOG))
            inode = status.st_dev, status.st_ino
            shared = _by_inode.get(inode)
            if shared is None:
                shared = _by_inode[inode] = cls(folder, inode)
            shared.folder = folder
            if not shared._users:  # one that was closed may linger until it is collected
                shared.writable = _prepare_for_writing(shared.path)
            shared._users += 1
            return shared

    def release(self) -> None:
        with BRIEF:
            self._users -= 1
            if not self._users:
                self._close()

    @property
    def path(self) -> str:
        return os.path.join(self.folder, CATALOG)

    @property
    def _size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def in_place(self) -> bool:
        return inode_of(self.path) == self.inode

    def _check_in_place(self) -> None:
        if not self.in_place():
            raise moved(self.folder)

    def _open_beside_others(self, to_write: bool) -> lmdb.Environment:
        """If need be the process's other catalogs are closed, to open again at their next use.

        py-lmdb notes the inode of the lock file even if it does not open it, and refuses any other catalog
        that has it: one that was renamed over ours, or a stranger that was given a deleted file's number.
        """
        try:
            return _open_lmdb(self.path, self._size, writable=to_write, lock=to_write)
        except lmdb.Error as error:
            if "already open" not in str(error):
                raise
        for other in list(_by_inode.values()):
            if not other._long_uses:  # noqa: SLF001
                other._close()  # noqa: SLF001
        return _open_lmdb(self.path, self._size, writable=to_write, lock=to_write)

    def _close(self) -> None:
        env, self._env, self._writing = self._env, None, False
        if env is not None:
            env.close()
            os.close(self._lock)

    def _open(self, *, to_write: bool = False) -> lmdb.Environment:
        self._close()
        self._check_in_place()
        if not self._size:
            raise StoreError(f"{self.path}: the catalog is empty")
        with ExitStack() as undo:
            lock = locks.open_catalog_lock(self.path)
            undo.callback(os.close, lock)
            env = undo.enter_context(self._open_beside_others(to_write))
            self._check_in_place()
            # LMDB would die of SIGBUS on a page that lies past the end of the file.
            if _used(env) > self._size:
                raise StoreError(f"{self.path}: the catalog is cut short")
            undo.pop_all()
        self._env, self._lock, self._writing = env, lock, to_write
        return env

    def _open_to_write(self) -> lmdb.Environment:
        while True:
            self._close()
            _reserve_lock_file(self.path)
            env = self._open(to_write=True)
            env.reader_check()
            trial = env.begin(write=True)
            current = trial.id() == env.info()["last_txnid"] + 1
            trial.abort()
            if current:
                return env
            # Some program keeps this lock file alive, though a commit was made through another.
            with suppress(FileNotFoundError):
                os.unlink(f"{self.path}-lock")

    def _begin(self) -> lmdb.Transaction:
        """Call with BRIEF, which rules out any transaction that resizing would end."""
        env = self._env or self._open()
        while True:
            try:
                return env.begin()
            except lmdb.MapResizedError:
                env.set_mapsize(self._size)
                if _used(env) > self._size:
                    raise

    def version(self) -> int:
        """A number that every commit raises. It is in LMDB's header, so it needs no lock against writers."""
        with BRIEF:
            # A catalog that has lost its name cannot be opened again, but its open models can be served.
            if self._env is None and not self.in_place():
                return self._last_version
            try:
                with self._begin() as txn:
                    self._last_version = txn.id()
                return self._last_version
            except (lmdb.Error, OSError) as error:
                raise self._unreadable(error) from None

    def _unreadable(self, error: Exception) -> StoreError:
        return StoreError(f"{self.path}: cannot read the catalog: {_cause(error)}")

    def read(self, function: Callable[[lmdb.Transaction], R]) -> R:
        """Run a quick function on a snapshot."""

        def on_snapshot() -> R:
            with self._begin() as txn:
                return function(txn)

        locks.give_way(self.folder)
        with BRIEF:
            try:
                if self._env is None:
                    self._open()
                # While this process is the writer, LMDB's own table of readers guards the snapshot.
                return on_snapshot() if self._writing else locks.without_commit(self._lock, on_snapshot)
            except (lmdb.Error, OSError) as error:
                raise self._unreadable(error) from None

    @contextmanager
    def _in_long_use(self) -> Iterator[None]:
        with LONG:
            with BRIEF:
                self._users += 1
                self._long_uses += 1
            try:
                yield
            finally:
                with BRIEF:
                    self._long_uses -= 1
                self.release()

    def scan(self, function: Callable[[lmdb.Transaction], R]) -> R:
        """Run a slow function on a snapshot, beside other threads' reads. The caller holds off commits."""
        with self._in_long_use():
            try:
                with BRIEF:
                    txn = self._begin()
                with txn:
                    return function(txn)
            except lmdb.Error as error:
                raise self._unreadable(error) from None

    def write(self, function: Callable[[lmdb.Transaction], None], room: int | None = None) -> None:
        """Commit what `function` writes. The caller is the sole writer.

        `room` guesses the bytes that it adds; if that is too few, it runs again in a larger map.
        """
        with self._in_long_use():
            try:
                with BRIEF:
                    env = self._open_to_write()
                wanted = 0 if room is None else _used(env) + room + _SPARE_PAGES * env.stat()["psize"]
                while True:
                    self._resize(env, wanted)
                    try:
                        # The transaction commits as its block ends, just before readers are let in again.
                        with ExitStack() as stack, env.begin(write=True) as txn:
                            function(txn)
                            stack.enter_context(locks.no_reader(self.folder, self._lock))
                        return
                    except lmdb.MapFullError:
                        wanted = self._size + self._size // 2
            except lmdb.Error as error:
                raise WriteError(f"{self.folder}: cannot write: {_cause(error)}") from None
            finally:
                # For reading again. If that fails, the next read says why.
                with BRIEF, suppress(StoreError, lmdb.Error, OSError):
                    self._open()

    def _resize(self, env: lmdb.Environment, wanted: int) -> None:
        """The map is as long as the file, whose blocks are reserved before any commit needs them."""
        if wanted > self._size:
            self._check_in_place()
            _reserve(self.path, -(-wanted // _GRAIN) * _GRAIN)
        with BRIEF:
            if env.info()["map_size"] != self._size:
                env.set_mapsize(self._size)


def create(path: str, function: Callable[[lmdb.Transaction], object]) -> None:
    """Write a new catalog at a path that no one else knows."""
    try:
        with _open_lmdb(path, 2 * _GRAIN, writable=True, lock=False) as env, env.begin(write=True) as txn:
            function(txn)
    except lmdb.Error as error:
        raise OSError(_cause(error)) from None


def part_from_links(folder: str, check: Callable[[], object]) -> bool:
    """Give a store a catalog of its own if it shares one, as after `cp -al`. The caller is the sole writer.

    Commits are written in place, and would change the other store too. `check` may stop the change.
    """
    path = os.path.join(folder, CATALOG)
    staged = f"{path}-copy"
    with suppress(FileNotFoundError):
        os.unlink(staged)
    if os.stat(path).st_nlink < 2:
        return False
    os.link(path, staged)  # so that the copy inherits the owner and the permissions
    with open(path, "rb") as old, replacing(staged) as new:
        shutil.copyfileobj(old, new)
    check()
    with suppress(FileNotFoundError):
        os.unlink(f"{path}-lock")
    replace(staged, path)
    sync_folder(folder)
    return True


def _open_lmdb(path: str, size: int, *, writable: bool, lock: bool) -> lmdb.Environment:
    # lib_version: whatever the environment asks for, the file has the format that every py-lmdb reads.
    return lmdb.open(
        path,
        size,
        subdir=False,
        readonly=not writable,
        lock=lock,
        mode=0o666,
        max_readers=MAX_READERS,
        lib_version=0,
    )


def _prepare_for_writing(path: str) -> bool:
    """Whether this process may write the catalog. Call before LMDB opens: a close here drops its locks."""
    try:
        os.close(os.open(path, os.O_RDWR | BINARY))
        _reserve_lock_file(path)
    except OSError as error:
        # That passes, and must not leave the store read-only.
        if error.errno in (errno.EMFILE, errno.ENFILE):
            raise
        return False
    return True


def _reserve_lock_file(catalog: str) -> None:
    """LMDB would make it sparse and write to it through a mapping: a SIGBUS on a full disk."""
    _reserve(f"{catalog}-lock", _LOCK_FILE_BYTES)


def _reserve(path: str, size: int) -> None:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | BINARY, 0o666)
    try:
        status = os.fstat(descriptor)
        if hasattr(os, "posix_fallocate") and min(status.st_size, 512 * status.st_blocks) < size:
            os.posix_fallocate(descriptor, 0, size)
        elif status.st_size < size:
            os.ftruncate(descriptor, size)
    finally:
        os.close(descriptor)


def inode_of(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def moved(folder: str) -> StoreError:
    return StoreError(f"{folder}: the store has been moved or deleted while it was in use")


def _used(env: lmdb.Environment) -> int:
    return (env.info()["last_pgno"] + 1) * env.stat()["psize"]


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error).rpartition(": ")[2]


def _before_fork() -> None:
    """A child must not use an environment that it inherits, or share its parent's locks."""
    LONG.acquire()
    BRIEF.acquire()
    for environment in list(_by_inode.values()):
        environment._close()  # noqa: SLF001


def _after_fork() -> None:
    BRIEF.release()
    LONG.release()


def _in_child() -> None:
    locks.drop_inherited()
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
