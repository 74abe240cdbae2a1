"""Writing the catalog, which is LMDB's one job here. It is opened for one commit, by the sole writer.

That makes LMDB's own locks needless, so it runs without its lock file.

The catalog grows by itself, to about twice the size of the own words. It reuses freed space, but never
shrinks.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress

import lmdb

from ftstore.errors import WriteError
from ftstore.io.disk import BINARY, replace, replacing, sync_folder
from ftstore.store.catalog import CATALOG, Draft, new_header
from ftstore.store.locks import NO_FORK
from ftstore.store.pages import Tree

_GRAIN = 1 << 16  # a multiple of every page size
_SPARE_PAGES = 24  # kept free, so that a model can be removed from a full disk


class _Records:
    """Those of one LMDB transaction, as a `Draft` takes them."""

    def __init__(self, transaction: lmdb.Transaction) -> None:
        self._transaction = transaction

    def under(self, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
        cursor = self._transaction.cursor()
        if cursor.set_range(prefix):
            for key, value in cursor:
                if not bytes(key).startswith(prefix):
                    return
                yield bytes(key), bytes(value)

    def put(self, key: bytes, value: bytes) -> None:
        self._transaction.put(key, value)

    def delete(self, key: bytes) -> None:
        self._transaction.delete(key)

    def delete_under(self, prefix: bytes) -> None:
        cursor = self._transaction.cursor()
        if cursor.set_range(prefix):
            while bytes(cursor.key()).startswith(prefix):
                cursor.delete()


def create(path: str) -> None:
    """Write a new catalog at a path that no one else knows."""
    try:
        _transact(path, 2 * _GRAIN, lambda records: records.put(*new_header()))
    except lmdb.Error as error:
        raise OSError(_cause(error)) from None


def commit(folder: str, tree: Tree, change: Callable[[Draft], None], room: int | None) -> None:
    """Commit what `change` writes to the catalog, which is now as `tree` says.

    `room` guesses the bytes that it adds; if that is too few, it runs again in a larger file.
    """
    path = os.path.join(folder, CATALOG)
    # Earlier releases left this behind. py-lmdb would note its inode, and refuse any other file that has it.
    with suppress(OSError):
        os.unlink(f"{path}-lock")
    wanted = 0 if room is None else tree.used_bytes + room + _SPARE_PAGES * tree.page_size
    while True:
        size = _reserve(path, wanted)
        try:
            _transact(path, size, lambda records: change(Draft(records, folder)))
            return
        except lmdb.MapFullError:
            wanted = size + size // 2
        except lmdb.Error as error:
            raise WriteError(f"{folder}: cannot write: {_cause(error)}") from None


def _transact(path: str, size: int, change: Callable[[_Records], None]) -> None:
    # lib_version: whatever the environment asks for, the file has the format that `pages` reads.
    with (
        NO_FORK,
        lmdb.open(path, size, subdir=False, lock=False, mode=0o666, lib_version=0) as environment,
        environment.begin(write=True) as transaction,
    ):
        change(_Records(transaction))


def _reserve(path: str, wanted: int) -> int:
    """Make the file at least so long, and return its size. A commit then never meets a full disk."""
    descriptor = os.open(path, os.O_RDWR | BINARY)
    try:
        size = os.fstat(descriptor).st_size
        if size < wanted:
            size = -(-wanted // _GRAIN) * _GRAIN
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(descriptor, 0, size)
            else:
                os.ftruncate(descriptor, size)
        return size
    finally:
        os.close(descriptor)


def part_from_links(folder: str, check: Callable[[], object]) -> bool:
    """Give a store a catalog of its own if it shares one, as after `cp -al`, and say whether it did.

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
    replace(staged, path)
    sync_folder(folder)
    return True


def _cause(error: lmdb.Error) -> str:
    return str(error).rpartition(": ")[2]
