"""`Store`: what users call."""

import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import numpy as np

from ftstore.errors import ClosedError, MissingFileError, StoreError
from ftstore.mapping import SEARCH_PATH
from ftstore.model import Model, Word
from ftstore.store.catalog import Catalog, Entry, file_of, open_model
from ftstore.store.environment import CATALOG, Environment

if TYPE_CHECKING:
    from ftstore.builder.report import Report
    from ftstore.store.transaction import Choice, Transaction
    from ftstore.store.upkeep import Collected

R = TypeVar("R")


class _Opened(NamedTuple):
    version: int  # of the catalog, when it was last seen to name this model
    model: Model
    entry: Entry


class Store(Mapping[str, Model]):
    """Named models in one folder, opened on first use. Safe to share between threads and across forks.

    `store[name]` is the model as last committed by any process, and keeps giving the same vectors
    whatever happens to the store later. `read_only` defaults to whether the files allow writing. A
    missing store is made, unless `create` is false or `read_only` is true. Raises StoreError.
    """

    def __init__(
        self, folder: str | os.PathLike[str], *, read_only: bool | None = None, create: bool = True
    ) -> None:
        self.folder = os.path.realpath(os.fsdecode(folder))
        self._read_only = read_only
        self._opened: dict[str, _Opened] = {}
        self._swept = 0
        self._shared: Environment | None = None
        environment = self._connect(os.fsdecode(folder), create and not read_only)
        self._shared, self._release = environment, weakref.finalize(self, environment.release)
        self.read_only = bool(read_only) or not environment.writable
        try:
            environment.settle()
            self._id = self._read(lambda catalog: catalog.store_id)
            if read_only is False:
                self._check_writable()
        except BaseException:
            self.close()
            raise

    def _connect(self, name: str, create: bool) -> Environment:
        if not name or (os.path.exists(self.folder) and not os.path.isdir(self.folder)):
            raise StoreError(f"{name or repr(name)}: not a store: it is not a folder")
        path = os.path.join(self.folder, CATALOG)
        if create and not os.path.lexists(path):
            from ftstore.store import upkeep

            upkeep.create(self.folder)
        try:
            return Environment.acquire(self.folder)
        except FileNotFoundError:
            cause = f"it has no {CATALOG}" if os.path.isdir(self.folder) else "there is no such folder"
            raise StoreError(f"{name}: not a store: {cause}") from None
        except OSError as error:
            raise StoreError(f"{path}: cannot open: {error.strerror}") from None

    def _environment(self) -> Environment:
        if (shared := self._shared) is None:
            raise ClosedError(f"{self.folder}: the store is closed")
        return shared

    def _read(self, function: Callable[[Catalog], R]) -> R:
        return self._environment().read(lambda txn: function(Catalog(txn, self.folder)))

    def _scan(self, function: Callable[[Catalog], R]) -> R:
        return self._environment().scan(lambda txn: function(Catalog(txn, self.folder)))

    def _write(self, function: Callable[[Catalog], R], room: int | None = None) -> R:
        return self._environment().write(lambda txn: function(Catalog(txn, self.folder)), room)

    def _check_writable(self) -> None:
        if not self._environment().writable:
            raise StoreError(
                f"{self.folder}: the store is read-only: its catalog cannot be opened for writing"
            )
        if self.read_only:
            raise StoreError(f"{self.folder}: the store was opened read-only")

    def _find(self, name: str) -> Entry | None:
        return self._read(lambda catalog: catalog.entry(name))

    def __getitem__(self, name: str) -> Model:
        version = self._environment().version()
        opened = self._opened.get(name)
        if opened is None or opened.version != version or opened.model.closed:
            self._sweep()
            opened = self._opened.get(name)
            if opened is None or opened.version < version or opened.model.closed:
                opened = self._opened[name] = self._open(name)
        return opened.model

    def _open(self, name: str) -> _Opened:
        tried = None
        while True:
            version, entry = self._read(lambda catalog: (catalog.version, catalog.entry(name)))
            if entry is None:
                raise KeyError(name)
            try:
                return _Opened(version, open_model(self.folder, entry), entry)
            except MissingFileError:
                # Since the catalog was read, another process may have replaced the model and run `gc`.
                if version == tried:
                    raise
                tried = version

    def _sweep(self) -> None:
        """Let go of the models that a commit has replaced or removed: their last user then unmaps them."""
        if self._swept == self._environment().version():
            return
        held = self._opened.copy()
        version, entries = self._read(lambda catalog: (catalog.version, list(map(catalog.entry, held))))
        for (name, opened), entry in zip(held.items(), entries, strict=True):
            if entry == opened.entry:
                self._opened[name] = opened._replace(version=version)
            else:
                self._opened.pop(name, None)
        self._swept = version

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._find(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter([entry.name for entry in self.entries()])

    def __len__(self) -> int:
        return len(self.entries())

    # Mapping's comparison would open every model.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def entries(self) -> list[Entry]:
        """Every model's description, sorted by name, from one commit. No model is opened."""
        self._sweep()
        return self._read(Catalog.entries)

    def files(self, name: str) -> list[str]:
        """The paths that a pickle of `store[name]` needs: the model's file, and that of any own words."""
        if (entry := self._find(name)) is None:
            raise KeyError(name)
        return [file_of(self.folder, digest) for digest in entry.digests]

    def own_words(self, name: str) -> dict[str, np.ndarray]:
        """The words that `set_words` gave a model, with their vectors."""
        from ftstore.store.own_words import published

        return published(self[name])

    def transaction(self) -> "Transaction":
        """A context manager with `add`, `remove`, `set_words` and `delete_words`, which commit together."""
        from ftstore.store.transaction import Transaction

        self._check_writable()
        self._environment().settle()
        return Transaction(self)

    def add(self, name: str, source: Any, *, own_words: "Choice" = None, **options: Any) -> "Report | None":
        """Add or replace a model, and return the build's report if there was a build.

        An .fts file is copied and verified. Any other source, or any source with `options`, goes through
        `ftstore.build`. If the model that it replaces has own words, `own_words` must be "keep" or "drop".
        """
        with self.transaction() as changes:
            return changes.add(name, source, own_words=own_words, **options)

    def remove(self, name: str) -> None:
        """Remove a model and its own words. Its files stay until `gc`."""
        with self.transaction() as changes:
            changes.remove(name)

    def set_words(self, name: str, vectors: Any) -> None:
        """Give words vectors of your own, from a mapping or from (word, vector) pairs.

        Each commit rewrites the file of all the model's own words, so set many in one call or transaction.
        """
        with self.transaction() as changes:
            changes.set_words(name, vectors)

    def delete_words(self, name: str, words: Word | Iterable[Word]) -> None:
        """Undo `set_words` for one word or many. A word that is not an own word is left as it is."""
        with self.transaction() as changes:
            changes.delete_words(name, words)

    def verify(self) -> None:
        """Check the catalog and every byte of every model. Raises StoreError, naming each damaged model."""
        from ftstore.store import upkeep

        upkeep.verify(self)

    def gc(self, older_than: float = 0) -> "Collected":
        """Delete the files that no name has used for `older_than` seconds, and what killed writers left."""
        from ftstore.store import upkeep

        self._check_writable()
        return upkeep.collect(self, older_than)

    def close(self) -> None:
        """Release the catalog. Models that were handed out stay open until they are closed or dropped."""
        self._shared = None
        self._opened.clear()
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        self._environment()
        return _reopen, (self.folder, self._id, self._read_only or None)

    def __repr__(self) -> str:
        state = "closed" if self._shared is None else "read-only" if self.read_only else "writable"
        return f"<ftstore.Store {self.folder!r}: {state}>"


def _reopen(folder: str, store_id: str | None, read_only: bool | None) -> Store:
    """The store at the pickled path or, if there is none, a copy of that same store on the search path."""
    if os.path.exists(os.path.join(folder, CATALOG)):
        return Store(folder, read_only=read_only, create=False)
    for place in [*filter(None, os.environ.get(SEARCH_PATH, "").split(os.pathsep)), os.curdir]:
        for candidate in (place, os.path.join(place, os.path.basename(folder))):
            with suppress(StoreError):
                store = Store(candidate, read_only=read_only, create=False)
                if store._id == store_id:
                    return store
                store.close()
    raise StoreError(
        f"{folder}: the pickled store is not there, and no copy is in the working folder or on {SEARCH_PATH}"
    )
