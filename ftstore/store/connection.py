"""The one store that was at a path when it was opened, and the models that have been opened from it."""

import os
import weakref
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple, TypeVar

from ftstore.errors import ClosedError, MissingFileError, StoreError
from ftstore.model import Model
from ftstore.store.catalog import Catalog, Entry, open_model
from ftstore.store.environment import CATALOG, Environment, inode_of, moved, part_from_links
from ftstore.store.space import Space

R = TypeVar("R")


class Opened(NamedTuple):
    version: int  # of the catalog, when it was last seen to name this model
    model: Model
    entry: Entry


class Connection:
    """`path` is absolute, with its links unresolved. `name` is how the user wrote it."""

    def __init__(self, path: str, name: str) -> None:
        self.path, self.folder = path, os.path.realpath(path)
        self._catalog = os.path.join(path, CATALOG)
        self._home = inode_of(self.folder)
        self._opened: dict[str, Opened] = {}
        self._swept = 0
        self._space: Space | None = None
        try:
            shared = Environment.acquire(self.folder)
        except (FileNotFoundError, NotADirectoryError):
            cause = f"it has no {CATALOG}" if os.path.isdir(self.folder) else "there is no such folder"
            raise StoreError(f"{name}: not a store: {cause}") from None
        except OSError as error:
            raise StoreError(f"{os.path.join(self.folder, CATALOG)}: cannot open: {error.strerror}") from None
        self._shared: Environment | None = shared
        self._release = weakref.finalize(self, shared.release)
        self.writable = shared.writable
        try:
            self.id = self.read(lambda catalog: catalog.store_id)
        except BaseException:
            self.close()
            raise

    @property
    def closed(self) -> bool:
        return self._shared is None

    def close(self) -> None:
        self._shared = self._space = None
        self._opened.clear()
        self._release()

    def environment(self) -> Environment:
        if (shared := self._shared) is None:
            raise ClosedError(f"{self.folder}: the store is closed")
        # A copy made of hard links has the same environment, and may have left its own folder there.
        if shared.folder != self.folder and inode_of(os.path.join(self.folder, CATALOG)) == shared.inode:
            shared.folder = self.folder
        return shared

    def replaced(self) -> bool:
        """Whether the path now leads to another catalog. It costs one system call."""
        return inode_of(self._catalog) not in (self.environment().inode, None)

    def in_place(self) -> bool:
        """Whether the path and the folder both still lead to this store."""
        shared = self.environment()
        return (
            inode_of(self._catalog) == shared.inode
            and os.path.realpath(self.path) == self.folder
            and shared.in_place()
        )

    def check_in_place(self) -> None:
        if not self.in_place():
            raise moved(self.folder)

    def renewed(self) -> "Connection":
        """This store as it is now. After `cp -al`, another writer's commit gives it a new catalog file."""
        if self.in_place():
            return self
        if self.replaced() and inode_of(self.path) == self._home:
            fresh = Connection(self.path, self.folder)
            if (fresh.folder, fresh.id) == (self.folder, self.id):
                return fresh
        raise moved(self.folder)

    def read(self, function: Callable[[Catalog], R]) -> R:
        return self.environment().read(lambda txn: function(Catalog(txn, self.folder)))

    def scan(self, function: Callable[[Catalog], R]) -> R:
        """The caller holds off writers, by a lock that it took through the folder's path."""
        self.check_in_place()
        return self.environment().scan(lambda txn: function(Catalog(txn, self.folder)))

    def write(self, function: Callable[[Catalog], object], room: int | None = None) -> None:
        """The caller is the sole writer. A commit to a store that has been swapped out would be lost."""
        self.check_in_place()
        if not part_from_links(self.folder, self.check_in_place):
            self._commit(function, room)
            return
        # This connection still has the shared catalog. Its store goes over to the new one at its next call.
        with closing(Connection(self.path, self.folder)) as own:
            own._commit(function, room)  # noqa: SLF001

    def _commit(self, function: Callable[[Catalog], object], room: int | None) -> None:
        def change(catalog: Catalog) -> None:
            function(catalog)
            self.check_in_place()

        self.environment().write(lambda txn: change(Catalog(txn, self.folder)), room)

    def find(self, name: str) -> Entry | None:
        return self.read(lambda catalog: catalog.entry(name))

    def entries(self) -> list[Entry]:
        self.sweep()
        return self.read(Catalog.entries)

    def model(self, name: str) -> Model:
        version = self.environment().version()
        opened = self._opened.get(name)
        if opened is None or opened.version != version or opened.model.closed:
            self.sweep()
            opened = self._opened.get(name)
            if opened is None or opened.version < version or opened.model.closed:
                opened = self._opened[name] = self.open(name)
        return opened.model

    def space(self) -> Space:
        if (space := self._space) is None or space.version != self.environment().version():
            space = self._space = self.read(Space.of)
        return space

    def open(self, name: str) -> Opened:
        tried = None
        while True:
            version, entry = self.read(lambda catalog: (catalog.version, catalog.entry(name)))
            if entry is None:
                raise KeyError(name)
            try:
                return Opened(version, open_model(self.folder, entry), entry)
            except MissingFileError:
                # Since the catalog was read, another process may have replaced the model and run `gc`.
                if version == tried:
                    raise
                tried = version

    def sweep(self) -> None:
        """Let go of the models that a commit has replaced or removed: their last user then unmaps them."""
        if (space := self._space) is not None and space.version != self.environment().version():
            self._space = None
        if not self._opened or self._swept == self.environment().version():
            return
        held = self._opened.copy()
        version, entries = self.read(lambda catalog: (catalog.version, list(map(catalog.entry, held))))
        for (name, opened), entry in zip(held.items(), entries, strict=True):
            if entry == opened.entry:
                self._opened[name] = opened._replace(version=version)
            else:
                self._opened.pop(name, None)
        self._swept = version
