"""The roster of a store. It is apart because LMDB turns on the GIL, which serving a file can do without."""

import asyncio
import weakref
from contextlib import suppress

import ftstore
from ftstore.errors import AlignmentError
from ftstore.io.disk import anchored
from ftstore.model import Model, inner
from ftstore.server.roster import AUTO, Roster, Served, refusing_unaligned, served_as
from ftstore.store.routing import CLASSIFIER
from ftstore.store.space import Space
from ftstore.store.store import space_of


class StoreRoster(Roster):
    """The models of whichever store is at one path, or the one named `only`."""

    def __init__(self, folder: str, only: str | None = None) -> None:
        super().__init__()
        self._store, self._only = ftstore.Store(folder, create=False), only
        self._folder = anchored(folder)
        self._watched: weakref.WeakKeyDictionary[Model | Space, list[str]] = weakref.WeakKeyDictionary()

    def _facts(self) -> list[tuple[str, float, int, int, str | None]]:
        entries = self._store.entries()
        if self._routes(AUTO) and space_of(self._store).has_maps:
            with suppress(AlignmentError):
                pivot = space_of(self._store).pivot
                entries = sorted(entries + [e._replace(name=AUTO) for e in entries if e.name == pivot])
        return [(e.name, e.added, e.dim, e.words, e.digest) for e in entries if self._only in (None, e.name)]

    def _routes(self, name: str) -> bool:
        return (
            name == AUTO
            and self._only is None
            and {AUTO, CLASSIFIER} & space_of(self._store).names == {CLASSIFIER}
        )

    def _paths(self, name: str) -> list[str]:
        if self._only not in (None, name):
            raise KeyError(name)
        model = space_of(self._store) if self._routes(name) else self._store[name]
        if (paths := self._watched.get(model)) is None:
            with refusing_unaligned():
                paths = (
                    model.paths if isinstance(model, Space) else [file.path for file in inner(model).files]
                )
            self._watched[model] = paths
            # The store drops a model that is replaced or removed. Ours must go too, though none asks for it.
            weakref.finalize(model, self._look_again, name, asyncio.get_running_loop())
        return paths

    def _look_again(self, name: str, loop: asyncio.AbstractEventLoop) -> None:
        if loop.is_running():
            asyncio.run_coroutine_threadsafe(self.find(name), loop)

    def _open(self, name: str) -> Served:
        # The store's own mapping may be of a damaged file that has since been replaced.
        with ftstore.Store(self._folder, create=False) as store:
            if not self._routes(name):
                return served_as(name, store[name])
            space = space_of(store)
        with refusing_unaligned():
            return served_as(name, space.pivot_model)._replace(
                files=space.open_all(), space=space, slow_tokenizer=space.uses_jieba
            )
