"""The roster of a store."""

import asyncio
from contextlib import suppress
from typing import Any

import ftstore
from ftstore.errors import AlignmentError, FtstoreError
from ftstore.io.disk import anchored
from ftstore.server.roster import AUTO, Roster, Served, opening_of, refusing_unaligned, served_as
from ftstore.store.catalog import Catalog, file_of
from ftstore.store.routing import CLASSIFIER
from ftstore.store.snapshot import Snapshot
from ftstore.store.space import Space
from ftstore.store.store import snapshot_of


class StoreRoster(Roster):
    """The models of whichever store is at one path, or the one named `only`."""

    def __init__(self, folder: str, only: str | None = None) -> None:
        super().__init__()
        self._store, self._only = ftstore.Store(folder, create=False), only
        self._folder = anchored(folder)
        self._seen = snapshot_of(self._store)
        # Both are of that snapshot.
        self._known_paths: dict[str, list[str]] = {}
        self._known_names: list[str] | None = None

    def _snapshot(self) -> Snapshot:
        snapshot = snapshot_of(self._store)
        if snapshot is not self._seen:
            self._seen, self._known_paths, self._known_names = snapshot, {}, None
            self._outdate_auto(snapshot)
            # A model that has been replaced or removed must be unmapped, though no request asks for it.
            for name in self._slots:
                asyncio.run_coroutine_threadsafe(self._renewed(name), asyncio.get_running_loop())
        return snapshot

    def _outdate_auto(self, snapshot: Snapshot) -> None:
        """The space gets a new fingerprint even when a commit brings back the files of an earlier one."""
        slot = self._slots.get(AUTO)
        if slot is not None and slot.served is not None and slot.served.space is not None:
            with suppress(AlignmentError):
                if slot.served.space.fingerprint != snapshot.space().fingerprint:
                    slot.judged = {}

    async def listing(self, only: str | None = None) -> list[dict[str, Any]]:
        listing, snapshot = await super().listing(only), self._snapshot()
        for facts in listing:
            if self._routes(facts["id"], snapshot):
                served = self._slots[AUTO].served if AUTO in self._slots else None
                with refusing_unaligned():
                    facts |= _fingerprints((served and served.space) or snapshot.space())
        return listing

    def names(self) -> list[str]:
        self._snapshot()
        if self._known_names is None:
            self._known_names = super().names()
        return self._known_names

    async def unreadiness(self) -> str | None:
        try:
            names, stale = self.names(), self._snapshot().space().stale
        except (FtstoreError, OSError):
            return "the store's catalog cannot be read"
        if not names:
            return "the store has no model to serve"
        if self._only is None and stale:
            return "a map is stale, so its language has no vectors; `ftstore store list` names it"
        return await super().unreadiness()

    def _facts(self) -> list[tuple[str, float, int, int, str | None]]:
        snapshot = self._snapshot()
        entries = snapshot.catalog.entries()
        if self._routes(AUTO, snapshot) and snapshot.space().has_maps:
            with suppress(AlignmentError):
                pivot = snapshot.space().pivot
                entries = sorted(entries + [e._replace(name=AUTO) for e in entries if e.name == pivot])
        return [(e.name, e.added, e.dim, e.words, e.digest) for e in entries if self._only in (None, e.name)]

    def _routes(self, name: str, snapshot: Snapshot) -> bool:
        """Whether the name stands for all the store's languages."""
        if name != AUTO or self._only is not None:
            return False
        space = snapshot.space()
        return (CLASSIFIER in space.names or space.has_maps) and AUTO not in space.names

    def _paths(self, name: str) -> list[str]:
        if self._only not in (None, name):
            raise KeyError(name)
        snapshot = self._snapshot()
        if name not in self._known_paths:
            self._known_paths[name] = self._paths_in(snapshot, name)
        return self._known_paths[name]

    def _paths_in(self, snapshot: Snapshot, name: str) -> list[str]:
        if self._routes(name, snapshot):
            with refusing_unaligned():
                return list(dict.fromkeys(snapshot.in_space(lambda space: space.paths)))
        entry = snapshot.catalog.entry(name)
        if entry is None:
            raise KeyError(name)
        return [file_of(snapshot.catalog.folder, digest) for digest in entry.digests]

    def _open(self, name: str) -> Served:
        # A store of its own, so that every file is mapped anew.
        with ftstore.Store(self._folder, create=False) as store:
            snapshot = snapshot_of(store)
            if not self._routes(name, snapshot):
                return _vouched(served_as(name, store[name]), snapshot.catalog)
        space = snapshot.space()
        with refusing_unaligned():
            served = served_as(name, space.pivot_model)._replace(
                files=space.open_all(),
                space=space,
                slow_tokenizer=space.uses_jieba,
                opening=opening_of(name, **_fingerprints(space)),
            )
        return _vouched(served, snapshot.catalog)


def _fingerprints(space: Space) -> dict[str, Any]:
    return {"space": space.fingerprint, "spaces": space.fingerprints}


def _vouched(served: Served, catalog: Catalog) -> Served:
    maps = {each.digest for each in catalog.alignments()}  # which are verified as they are opened
    sound = [file for file in served.files if file.stored.digest in maps or catalog.vouches_for(file)]
    return served._replace(vouched=[file.path for file in sound])
