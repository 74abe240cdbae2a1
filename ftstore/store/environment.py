"""A store's LMDB environment, made safe to open twice, to fork, to grow and to read without write access."""

import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import TypeVar

import lmdb

from ftstore.errors import StoreError, WriteError
from ftstore.store import locks
from ftstore.store.locks import BRIEF, LONG

R = TypeVar("R")

CATALOG = "catalog.mdb"
MAX_READERS = 1024  # at one instant: a process holds a slot only while it reads
_LOCK_FILE_BYTES = 64 * MAX_READERS + 128
_GRAIN = 1 << 16  # a multiple of every page size
_SPARE_PAGES = 24  # kept free, so that a model can be removed from a full disk

_by_inode: "weakref.WeakValueDictionary[tuple[int, int], Environment]" = weakref.WeakValueDictionary()


class Environment:
    """One for each catalog file in a process: LMDB's locks break if a process opens it twice."""

    def __init__(self, folder: str, inode: tuple[int, int]) -> None:
        self.folder, self._inode = folder, inode
        self._env: lmdb.Environment | None = None
        self._users = 0
        # While LMDB is closed, as after a fork, this keeps the inode's number from going to another store.
        self._descriptor = os.open(self.path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self.writable = False

    @classmethod
    def acquire(cls, folder: str) -> "Environment":
        """Pair each call with one of `release`."""
        with BRIEF:
            inode = _inode_of(os.path.join(folder, CATALOG))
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

    def _close(self) -> None:
        env, self._env = self._env, None
        if env is not None:
            env.close()

    def _check_in_place(self) -> None:
        if not os.path.exists(self.path) or _inode_of(self.path) != self._inode:
            raise StoreError(f"{self.folder}: the store has been moved or deleted since it was opened")

    def _open(self, *, to_write: bool = False) -> lmdb.Environment:
        """For reading, until a write needs more: LMDB's tables for writing would cost each worker 2 MB."""
        if to_write and self._env is not None and self._env.flags()["readonly"]:
            self._close()
        if self._env is None:
            self._check_in_place()
            if not self._size:
                raise StoreError(f"{self.path}: the catalog is empty")
            env = _open_lmdb(self.path, self._size, writable=to_write, lock=self.writable)
            # LMDB would die of SIGBUS on a page that lies past the end of the file.
            if _used(env) > self._size:
                env.close()
                raise StoreError(f"{self.path}: the catalog is cut short")
            if self.writable:
                env.reader_check()
            self._env = env
        return self._env

    def _begin(self) -> lmdb.Transaction:
        """Call with BRIEF, which rules out any transaction that resizing would end."""
        env = self._open()
        while True:
            try:
                return env.begin()
            except lmdb.MapResizedError:
                env.set_mapsize(self._size)
                if _used(env) > self._size:
                    raise
            except lmdb.ReadersFullError:
                if not env.reader_check():
                    raise

    def version(self) -> int:
        """A number that every commit raises. It is in LMDB's header, so it needs no lock against writers."""
        with BRIEF:
            try:
                with self._begin() as txn:
                    return txn.id()
            except lmdb.Error as error:
                raise self._unreadable(error) from None

    def _unreadable(self, error: lmdb.Error) -> StoreError:
        return StoreError(f"{self.path}: cannot read the catalog: {_cause(error)}")

    def read(self, function: Callable[[lmdb.Transaction], R]) -> R:
        """Run a quick function on a snapshot."""
        # With no slot in LMDB's table of readers, only our own lock keeps a writer off the snapshot's pages.
        with nullcontext() if self.writable else locks.no_writer(self.folder), BRIEF:
            try:
                with self._begin() as txn:
                    return function(txn)
            except lmdb.Error as error:
                raise self._unreadable(error) from None

    @contextmanager
    def _in_long_use(self) -> Iterator[None]:
        with LONG:
            with BRIEF:
                self._users += 1
            try:
                yield
            finally:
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

    def write(self, function: Callable[[lmdb.Transaction], R], room: int | None = None) -> R:
        """Commit what `function` writes. The caller is the sole writer.

        `room` guesses the bytes that it adds; if that is too few, it runs again in a larger map.
        """
        with self._in_long_use():
            try:
                with BRIEF:
                    self._check_in_place()
                    env = self._open(to_write=True)
                    env.reader_check()
                wanted = 0 if room is None else _used(env) + room + _SPARE_PAGES * env.stat()["psize"]
                while True:
                    self._resize(env, wanted)
                    try:
                        with env.begin(write=True) as txn:
                            return function(txn)
                    except lmdb.MapFullError:
                        wanted = self._size + self._size // 2
            except lmdb.Error as error:
                raise WriteError(f"{self.folder}: cannot write: {_cause(error)}") from None

    def settle(self) -> None:
        """Show readers a commit that reached the disk just as its writer was killed.

        LMDB does so only when its write lock is next taken. If a writer is at work, that one takes it.
        """
        if self.writable and self.read(lambda txn: txn.id() < self._open().info()["last_txnid"]):
            with suppress(WriteError), locks.sole_writer(self.folder, wait=False):
                self.write(lambda _: None)

    def _resize(self, env: lmdb.Environment, wanted: int) -> None:
        """The map is as long as the file, whose blocks are reserved before any commit needs them."""
        if wanted > self._size:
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
        os.close(os.open(path, os.O_RDWR))
        # LMDB makes its lock file sparse and writes to it through a mapping: a SIGBUS on a full disk.
        _reserve(path + "-lock", _LOCK_FILE_BYTES)
    except OSError:
        return False
    return True


def _reserve(path: str, size: int) -> None:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        status = os.fstat(descriptor)
        if hasattr(os, "posix_fallocate") and min(status.st_size, 512 * status.st_blocks) < size:
            os.posix_fallocate(descriptor, 0, size)
        elif status.st_size < size:
            os.ftruncate(descriptor, size)
    finally:
        os.close(descriptor)


def _inode_of(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def _used(env: lmdb.Environment) -> int:
    return (env.info()["last_pgno"] + 1) * env.stat()["psize"]


def _cause(error: lmdb.Error) -> str:
    return str(error).rpartition(": ")[2]


def _before_fork() -> None:
    """A child that closed an inherited environment would free its parent's reader slots."""
    LONG.acquire()
    BRIEF.acquire()
    for environment in list(_by_inode.values()):
        environment._close()


def _after_fork() -> None:
    BRIEF.release()
    LONG.release()


def _in_child() -> None:
    locks.drop_inherited()
    _after_fork()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
