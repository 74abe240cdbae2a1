"""Changes to a store: prepared at leisure with no lock on the catalog, then committed all at once."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

from ftstore.errors import ClosedError, OptionError, StoreError
from ftstore.format.mapping import MappedFile
from ftstore.io.disk import replace, sync_folder, writing
from ftstore.io.scratch import Scratch
from ftstore.io.stamps import Stamp
from ftstore.model import Model, Word
from ftstore.model.hints import WordVectors
from ftstore.store import maps, versions
from ftstore.store import own_words as own
from ftstore.store.catalog import Alignment, Draft, Entry, UnknownNameError, check_name, file_of
from ftstore.store.connection import Connection, moved
from ftstore.store.locks import sole_writer, unlocking_on_interrupt
from ftstore.store.staging import install, stage
from ftstore.store.workspace import Workspace

if TYPE_CHECKING:
    from ftstore.builder.hints import AnySource, BuildOptions
    from ftstore.builder.report import Report
    from ftstore.store.pairs import Evidence, Given

Choice = Literal["keep", "drop"] | None
_ENTRY_BYTES, _WORD_BYTES = 1000, 60  # of catalog, beyond a name's or a word's own


@dataclass
class _Change:
    """The net effect of a transaction on one name."""

    model: Entry | None = None  # a new model, whose file is staged
    removed: bool = False
    drop: bool = False  # the own words that the catalog holds
    keep: bool = False  # carry them over to the new model
    words: dict[bytes, bytes | None] = field(default_factory=dict)  # None deletes
    meant_for: str | None = None  # the stored model that the new vectors were checked against

    @property
    def room(self) -> int:
        words = sum(len(word) + len(values) + _WORD_BYTES for word, values in self.words.items() if values)
        # LMDB's pages are at least half full.
        return 2 * words + (0 if self.removed else _ENTRY_BYTES)


class Transaction:
    """From `Store.transaction()`. Leaving its `with` block commits every change, or on an error none."""

    def __init__(self, store: Connection) -> None:
        self._store, self._folder = store, store.folder
        self._store_id = store.catalog().store_id
        self._changes: dict[str, _Change] = {}
        self._maps: dict[str, Alignment | None] = {}  # None deletes
        self._checked: dict[str, Stamp] = {}  # of the staged models, by content hash
        self._workspace: Workspace | None = None
        self._pid: int | None = None

    def __enter__(self) -> Self:
        if self._pid is not None:
            raise StoreError(f"{self._folder}: this transaction has already begun")
        self._pid = os.getpid()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None and (self._changes or self._maps) and self._pid == os.getpid():
                self._commit()
        finally:
            workspace, self._workspace, self._changes, self._pid = self._workspace, None, {}, None
            self._maps = {}
            if workspace is not None:
                workspace.release()

    def _follow_store(self) -> None:
        # A backup that has been restored into the folder is the same store too, but lacks the staged files.
        if self._workspace is not None and not os.path.isdir(self._workspace.path):
            raise moved(self._folder)
        self._store = self._store.renewed()
        if self._store.catalog().store_id != self._store_id:  # another store has been copied over it
            raise moved(self._folder)

    def _work_folder(self) -> str:
        self._follow_store()
        if self._workspace is None:
            self._workspace = Workspace(self._folder)
        return self._workspace.path

    def _place(self, name: str) -> str:
        return f"{self._folder}: model {name!r}"

    def _pending(self, name: str) -> _Change:
        if self._pid != os.getpid():
            raise ClosedError(f"{self._folder}: a transaction works only in its `with` block and its process")
        check_name(name)
        if self._store.replaced():
            self._follow_store()
        return self._changes.get(name) or _Change()

    def _current(self, name: str, change: _Change) -> Entry:
        entry = None if change.removed else change.model or self._store.catalog().entry(name)
        if entry is None:
            raise UnknownNameError.naming(self._folder, name)
        return entry

    def add(
        self, name: str, source: "AnySource", *, own_words: Choice = None, **options: "Unpack[BuildOptions]"
    ) -> "Report | None":
        """As `Store.add`. In place of `align_to`, call `align` next."""
        return self.add_with_origin(name, source, own_words, dict(options), None)

    def check_add(self, name: str, own_words: Choice) -> Entry | None:
        """The model whose own words would be carried over, if any. Raises if the caller has to choose."""
        change = self._pending(name)
        if own_words not in (None, "keep", "drop"):
            raise OptionError(f"own_words must be 'keep' or 'drop', not {own_words!r}")
        stored = None if change.drop else self._store.catalog().entry(name)
        if own_words == "drop" or not (any(change.words.values()) or (stored and stored.own_words)):
            return None
        if own_words is None:
            raise self._undecided(name)
        return self._current(name, change)

    def add_with_origin(
        self, name: str, source: Any, own_words: Choice, options: dict[str, Any], origin: str | None
    ) -> "Report | None":
        replaced = self.check_add(name, own_words)
        staged = os.path.join(self._work_folder(), "staged")
        report = stage(source, staged, options)
        file = MappedFile(staged)
        contents, digest = file.stored.contents, file.stored.digest
        entry = Entry(name, digest, file.size, contents.dim, contents.word_count, 0.0, origin)
        entry = entry._replace(is_collection=contents.vocabulary.is_collection)
        if replaced is not None:
            self._check_dim(replaced, entry)
        with writing(self._folder):
            replace(staged, file_of(self._work_folder(), digest))
        self._checked[digest] = file.guard.stamp
        change = self._changes[name] = self._pending(name)
        change.model, change.removed, change.meant_for = entry, False, None
        change.keep = own_words == "keep"
        if own_words == "drop":
            change.drop, change.words = True, {}
        return None if report is None else report._replace(target=file_of(self._folder, digest))

    def remove(self, name: str) -> None:
        """As `Store.remove`."""
        self._current(name, self._pending(name))
        self._changes[name] = _Change(removed=True, drop=True)
        for each in self._maps.values():
            if each is not None and name in each.models:
                self._maps[each.name] = None

    def set_words(self, name: str, vectors: WordVectors) -> None:
        """As `Store.set_words`."""
        change = self._pending(name)
        entry = self._current(name, change)
        if change.meant_for not in (None, entry.digest):
            raise self._replaced(name)
        change.words.update(own.encoded_vectors(vectors, entry.dim, self._place(name)))
        if change.model is None:
            change.meant_for = entry.digest
        self._changes[name] = change

    def delete_words(self, name: str, words: Word | Iterable[Word]) -> None:
        """As `Store.delete_words`."""
        change = self._pending(name)
        self._current(name, change)
        change.words.update(dict.fromkeys(own.encoded_words(words)))
        self._changes[name] = change

    def align(
        self, name: str, to: str, dictionary: "Given | None" = None, parallel: "Given | None" = None
    ) -> Alignment:
        """As `Store.align`. It takes the models as this transaction has left them so far."""
        from ftstore.store.pairs import read_evidence

        return self.align_by(name, to, read_evidence(dictionary, parallel))

    def align_by(self, name: str, to: str, evidence: "Evidence") -> Alignment:
        from ftstore.store import aligning

        for each in name, to:
            self._current(each, self._pending(each))
        made = aligning.align(self._state(), name, to, evidence, self._work_folder())
        self._maps.update({each.name: each for each in made})
        return made[0]

    def unalign(self, name: str) -> None:
        """As `Store.unalign`."""
        self._current(name, self._pending(name))
        old = (maps.Maps.of(self._store.catalog()).alignments | self._maps).get(name)
        if old is None or (old.to == name and self._state().leading_to(name)):
            raise StoreError(f"{self._place(name)} has no map to another")
        self._maps[name] = None

    def _state(self) -> maps.Maps:
        state = maps.Maps.of(self._store.catalog())
        for name, change in self._changes.items():
            if change.removed:
                state.entries.pop(name, None)
            elif change.model is not None:
                state.entries[name] = change.model
        return state.after(self._maps)

    def _undecided(self, name: str) -> StoreError:
        return StoreError(
            f"{self._place(name)} has own words, which may not fit another model's vectors: "
            "say own_words='keep' or 'drop' (--own-words)"
        )

    def _replaced(self, name: str) -> StoreError:
        return StoreError(f"{self._place(name)} was replaced while its own words were being set")

    def _check_dim(self, old: Entry, new: Entry) -> None:
        if old.dim != new.dim:
            raise StoreError(
                f"{self._place(old.name)}: cannot keep own words of dimension {old.dim} "
                f"in a model of dimension {new.dim}"
            )

    def _realign(self) -> None:
        """Left to the end, so that a map which the caller makes or deletes is not learnt for nothing."""
        replaced = {name for name, change in self._changes.items() if change.model is not None}
        if not replaced:
            return
        work, state = self._work_folder(), self._state()
        if any(each.stale for each in state.listing()):
            from ftstore.store.realigning import realign

            self._maps |= realign(maps.Maps.of(self._store.catalog()), state, replaced, work)

    def _commit(self) -> None:
        self._realign()
        room = sum(change.room for change in self._changes.values())
        room += 3 * _ENTRY_BYTES * len(list(filter(None, self._maps.values())))
        # A removal asks for no space, not even a folder's, so that it works on a full disk.
        work = self._work_folder() if room else self._folder
        with unlocking_on_interrupt(), sole_writer(self._folder):
            self._follow_store()
            self._store.write(lambda catalog: self._apply(catalog, work), room or None)
        # This lets go of replaced models. The commit stands, whatever has happened to the folder since.
        with suppress(StoreError):
            self._store.snapshot()

    def _apply(self, catalog: Draft, work: str) -> None:
        """Runs again if LMDB's map turns out too small."""
        now, digests = time.time(), set[str]()
        before = maps.Maps.of(catalog)
        version = versions.updated(catalog.version(), before)
        for name, change in self._changes.items():
            old = catalog.entry(name)
            new = self._applied(catalog, name, old, change, work)
            if new is None:
                catalog.delete(name)
            else:
                catalog.put(new._replace(added=new.added or now))
                digests.update(new.digests)
            for digest in set(old.digests if old else ()).difference(new.digests if new else ()):
                catalog.retire(digest, now)
        if self._maps or any(change.removed for change in self._changes.values()):
            maps.commit(catalog, self._maps, work, now)
        after = maps.Maps.of(catalog)
        maps.check_none_spoilt(before, after)
        catalog.put_version(versions.updated(version, after))
        # Files first: a kill before the commit then leaves only garbage, never a name with no file.
        for digest in digests:
            if os.path.exists(staged := file_of(work, digest)):
                install(catalog, staged, digest, self._checked.get(digest))
        catalog.prune_verified()
        sync_folder(self._folder)

    def _applied(
        self, catalog: Draft, name: str, old: Entry | None, change: _Change, work: str
    ) -> Entry | None:
        """Check the change against what other writers have done since, and bring the own words in line."""
        if change.drop:
            catalog.clear_words(name)
        if change.removed:
            return None
        new = change.model or old
        if new is None:
            raise UnknownNameError.naming(self._folder, name)
        if change.meant_for not in (None, new.digest):
            raise self._replaced(name)
        carried = False
        if change.model is not None and old is not None and old.own_words and not change.drop:
            if not change.keep:
                raise self._undecided(name)
            self._check_dim(old, new)
            carried = True
        if not carried and not change.words:
            return new
        catalog.change_words(name, change.words)
        staged = file_of(work, new.digest)
        base = Model(MappedFile(staged if os.path.exists(staged) else file_of(self._folder, new.digest)))
        target = os.path.join(work, "own-words")
        new = own.publish(catalog, new, base, Scratch(work), target)
        if new.own_digest is not None:
            replace(target, file_of(work, new.own_digest))
        return new
