"""A store as one commit left it: its catalog, and the models that have been opened from that."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from ftstore.errors import FileChangedError
from ftstore.format.mapping import MappedFile
from ftstore.model import Model, inner
from ftstore.store.catalog import Catalog, Entry, open_model
from ftstore.store.maps import Maps
from ftstore.store.space import Space

R = TypeVar("R")


class _Opened(NamedTuple):
    entry: Entry
    model: Model
    files: tuple[MappedFile, ...]  # which the model forgets if a caller closes it


class Snapshot:
    """Safe to share between threads: at worst, two of them open the same model."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._opened: dict[str, _Opened] = {}
        self._space: Space | None = None
        # The hashes of files that changed while they were open. Their headers no longer vouch for them.
        self._suspects: set[str] = set()

    def followed_by(self, catalog: Catalog) -> "Snapshot":
        """A later commit's snapshot. The models that it leaves out are unmapped by their last user."""
        later = Snapshot(catalog)
        later._suspects = self._suspects
        self._drop_space()
        for name, opened in self._opened.copy().items():
            if catalog.entry(name) == opened.entry:
                later._opened[name] = opened
            else:
                self._note_failures(opened.files)
        return later

    def model(self, name: str) -> Model:
        """It is opened anew if a caller has closed it, or if one of its files has failed.

        A file that has failed is then verified whole, since its header may still carry the old hash.
        """
        opened = self._opened.get(name)
        if opened is not None:
            has_failed = self._note_failures(opened.files)
            if not has_failed and not opened.model.closed:
                return opened.model
        entry = self.catalog.entry(name)
        if entry is None:
            raise KeyError(name)
        model = open_model(self.catalog.folder, entry, self._suspects)
        self._opened[name] = _Opened(entry, model, inner(model).files)
        return model

    def space(self) -> Space:
        space = self._space
        if space is None:
            space = self._space = Space(Maps.of(self.catalog), self.catalog.version(), self._suspects)
        return space

    def in_space(self, function: Callable[[Space], R]) -> R:
        """If a file turns out to have failed, the function runs again on files that are opened anew."""
        try:
            return function(self.space())
        except FileChangedError:
            self._drop_space()
        return function(self.space())

    def _drop_space(self) -> None:
        space = self._space
        if space is not None:
            self._note_failures(space.open_files)
        self._space = None

    def _note_failures(self, files: Iterable[MappedFile]) -> bool:
        """Whether any of the files has changed, or could not be read, since it was opened."""
        any_failed = False
        for file in files:
            try:
                file.guard.poll()
            except FileChangedError:
                self._suspects.add(file.stored.digest)
                any_failed = True
        return any_failed
