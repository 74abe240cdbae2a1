"""The one catalog file that was at a path when it was opened: reading its commits, and making them.

Readers take no lock and never open LMDB; pages.py says why. They leave own words unread, so a reading does
not grow with them.
"""

import errno
import os
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from ftstore.errors import ClosedError, StoreError
from ftstore.io.disk import BINARY
from ftstore.io.stamps import Stamp, stamp
from ftstore.store.catalog import CATALOG, Catalog, Draft, Listing
from ftstore.store.pages import CatalogFile, Headers, Tree
from ftstore.store.snapshot import Snapshot


class _Reading(NamedTuple):
    """The last reading of the catalog, which holds while the file's stamp and headers stay the same.

    Neither would do alone. Two commits can get one time, and two stores can have equal headers.
    """

    stamp: Stamp
    headers: Headers
    listing: Listing
    snapshot: Snapshot


class Connection:
    """`path` is absolute, with its links unresolved. `name` is how the user wrote it."""

    def __init__(self, path: str, name: str) -> None:
        self.path, self.folder = path, os.path.realpath(path)
        self._by_path, self._in_folder = os.path.join(path, CATALOG), os.path.join(self.folder, CATALOG)
        try:
            self._folder_stamp, self._file_stamp = stamp(self.folder), stamp(self._in_folder)
            self.writable = _is_writable(self._in_folder)
            file = CatalogFile(self._in_folder)
        except (FileNotFoundError, NotADirectoryError):
            cause = f"it has no {CATALOG}" if os.path.isdir(self.folder) else "there is no such folder"
            raise StoreError(f"{name}: not a store: {cause}") from None
        except OSError as error:
            raise StoreError(f"{self._in_folder}: cannot open: {error.strerror}") from None
        self._file: CatalogFile | None = file
        self._last: _Reading | None = None
        self.snapshot()

    @property
    def closed(self) -> bool:
        return self._file is None

    def close(self) -> None:
        self._file = self._last = None

    def _open_file(self) -> CatalogFile:
        file = self._file
        if file is None:
            raise ClosedError(f"{self.folder}: the store is closed")
        return file

    # Reading

    def unchanged_snapshot(self) -> Snapshot | None:
        """The last snapshot, if the path still leads to that very commit. It costs one system call."""
        last = self._last
        if last is None or self._file is None:
            return None
        if last.stamp.is_at(self._by_path) and last.headers.are_unchanged():
            return last.snapshot
        return None

    def snapshot(self) -> Snapshot:
        """Of this file's newest commit. It is the same object for as long as the models and maps are."""
        file, last = self._open_file(), self._last
        before = file.stamp()
        if last is not None and before == last.stamp and last.headers.are_unchanged():
            return last.snapshot
        head, listing = _read_listing(file)
        if last is None:
            snapshot = Snapshot(Catalog(listing, self.folder))
        elif listing == last.listing:
            snapshot = last.snapshot
        else:
            snapshot = last.snapshot.followed_by(Catalog(listing, self.folder))
        self._last = _Reading(before, Headers(file, head), listing, snapshot)
        return snapshot

    def catalog(self) -> Catalog:
        """The newest commit's models and maps."""
        return self.snapshot().catalog

    def whole_catalog(self) -> Catalog:
        """With own words and retired files too. It reads the file as it goes, so hold off writers."""
        self.check_in_place()
        return Catalog(self._tree(), self.folder)

    def _tree(self) -> Tree:
        file = self._open_file()
        return Tree(file, file.head())

    # Where the store is

    def replaced(self) -> bool:
        """Whether the path now leads to another catalog file."""
        found = _stamp_or_none(self._by_path)
        return found is not None and not found.is_same_file(self._file_stamp)

    def in_place(self) -> bool:
        """Whether the path still leads to this folder, and to this catalog file in it."""
        self._open_file()
        return _leads_to(self._by_path, self._file_stamp) and os.path.realpath(self.path) == self.folder

    def check_in_place(self) -> None:
        if not self.in_place():
            raise moved(self.folder)

    def renewed(self) -> "Connection":
        """This store as it is now. After `cp -al`, another writer's commit gives it a new catalog file."""
        if self.in_place():
            return self
        if self.replaced() and _leads_to(self.path, self._folder_stamp):
            fresh = Connection(self.path, self.folder)
            if fresh.folder == self.folder and fresh.catalog().store_id == self.catalog().store_id:
                return fresh
        raise moved(self.folder)

    # Writing

    def write(self, change: Callable[[Draft], object], room: int | None = None) -> None:
        """Commit what `change` writes, which is about `room` bytes. The caller is the sole writer."""
        from ftstore.store import committing

        def change_in_place(draft: Draft) -> None:
            # A commit to a store that has been swapped out would be lost.
            self.check_in_place()
            change(draft)
            self.check_in_place()

        self.check_in_place()
        if committing.part_from_links(self.folder, self.check_in_place):
            # This connection still has the shared file. Its store goes over to the new one at its next call.
            with closing(Connection(self.path, self.folder)) as own:
                own.write(change, room)
        else:
            committing.commit(self.folder, self._tree(), change_in_place, room)


def moved(folder: str) -> StoreError:
    return StoreError(f"{folder}: the store has been moved or deleted while it was in use")


def _read_listing(file: CatalogFile) -> tuple[bytes, Listing]:
    """Read until two readings agree, which takes the place of a lock.

    A commit leaves the pages of the one before it alone. So if the head has not changed by the end of a
    reading, no writer has spoilt it. A copy over the file may, and then the next reading differs.
    """
    previous = None
    while True:
        head = file.head()
        try:
            listing = Listing.of(Tree(file, head))
        except StoreError:
            if file.head() == head:
                raise
            continue
        if (head, listing) == previous:
            return head, listing
        previous = head, listing


def _stamp_or_none(path: str) -> Stamp | None:
    try:
        return stamp(path)
    except OSError:
        return None


def _leads_to(path: str, file: Stamp) -> bool:
    found = _stamp_or_none(path)
    return found is not None and found.is_same_file(file)


def _is_writable(path: str) -> bool:
    try:
        os.close(os.open(path, os.O_RDWR | BINARY))
    except OSError as error:
        # A lack of descriptors passes, and must not leave the store read-only.
        if error.errno in (errno.EMFILE, errno.ENFILE):
            raise
        return False
    return True
