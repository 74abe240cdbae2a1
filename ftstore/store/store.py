"""`Store`: what users call."""

import os
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, Unpack, overload

from ftstore.errors import ClosedError, CoverageWarning, MissingFileError, OptionError, StoreError
from ftstore.format.mapping import SEARCH_PATH
from ftstore.io.disk import anchored
from ftstore.model import Model, Word
from ftstore.model.hints import Float32Array, ManyTexts, OneText, WordVectors
from ftstore.model.texts import as_sequence, as_texts, is_one_text
from ftstore.store.catalog import CATALOG, Alignment, Entry, UnknownNameError, file_of
from ftstore.store.connection import Connection
from ftstore.store.maps import Maps
from ftstore.store.snapshot import Snapshot
from ftstore.store.space import Languages, Space, lacking

if TYPE_CHECKING:
    from ftstore.builder.hints import AnySource, BuildOptions
    from ftstore.builder.report import Report
    from ftstore.store.pairs import Given
    from ftstore.store.transaction import Choice, Transaction
    from ftstore.store.verify_and_gc import Collected

R = TypeVar("R")

_SWAP_SECONDS = 0.5  # how long the path may lead nowhere, between the two renames of a swap


class Store(Mapping[str, Model]):
    """Named models in one folder, opened on first use. Safe to share between threads and across forks.

    `store[name]` is the model as last committed by any process, and keeps giving the same vectors
    whatever happens to the store later. If another store takes the folder's path, calls go to that one.
    `read_only` defaults to whether the files allow writing. A missing store is made, unless `create` is
    false or `read_only` is true. Raises StoreError.

    A name is any text of 1 to 500 bytes, and never becomes part of a path. Names are iterated in sorted
    order. An open store holds one file descriptor, and its models hold none.

    Between the two renames of a swap, open models go on being served, and a call that needs the folder waits
    up to half a second. If the new store cannot be opened, the "ftstore" logger gets one warning, writes
    raise, and every call tries again. A transaction or `gc` that a swap overtakes raises and commits nothing.
    """

    def __init__(
        self, folder: str | os.PathLike[str], *, read_only: bool | None = None, create: bool = True
    ) -> None:
        self._name = name = os.fsdecode(folder)
        self._path = anchored(name)
        self._read_only = read_only
        self._is_closed = False
        self._complaint = ""
        self._patience: float | None = None  # until when to wait for a store at the path
        if not name or (os.path.exists(name) and not os.path.isdir(name)):
            raise StoreError(f"{name or repr(name)}: not a store: it is not a folder")
        if create and not read_only and not os.path.lexists(os.path.join(name, CATALOG)):
            from ftstore.store import creation

            creation.create(os.path.realpath(name))
        self._connection = Connection(self._path, name)
        if read_only is False and not self._connection.writable:
            self.close()
            raise self._unwritable()

    @property
    def folder(self) -> str:
        """Where the store is now, with links resolved."""
        return os.path.realpath(self._path)

    @property
    def read_only(self) -> bool:
        return bool(self._read_only) or not self._connection.writable

    def _follow(self) -> Connection:
        """Go over to the store that is at the path now. The old one closes when its last call ends."""
        found = Connection(self._path, self._name)
        self._connection, self._complaint, self._patience = found, "", None
        if self._is_closed:  # perhaps by another thread, just now
            found.close()
            raise ClosedError(f"{found.folder}: the store is closed")
        return found

    def _in_place(self) -> Connection:
        """The store at the path, for a call that needs its folder."""
        if (connection := self._connection).in_place():
            self._patience = None
            return connection
        self._patience = patience = self._patience or time.monotonic() + _SWAP_SECONDS
        _await_store(self._path, patience)
        return self._follow()

    def _snapshot(self) -> Snapshot:
        """The newest commit of the store at the path or, until one can be opened there, the last store."""
        connection = self._connection
        if (snapshot := connection.unchanged_snapshot()) is not None:
            return snapshot
        if connection.replaced() and not connection.closed:
            try:
                connection = self._follow()
            except StoreError as error:
                self._complain(str(error))
        return connection.snapshot()

    def _with_files(self, function: Callable[[Snapshot, Any], R], argument: Any) -> R:
        """Run a function that may open the files of the newest commit."""
        snapshot = self._snapshot()
        while True:
            try:
                return function(snapshot, argument)
            except (StoreError, MissingFileError):
                # Meanwhile the folder may have been swapped, or a model replaced and its file collected.
                tried, snapshot = snapshot, self._in_place().snapshot()
                if snapshot is tried:
                    raise

    def _complain(self, cause: str) -> None:
        import logging

        if cause != self._complaint:
            self._complaint = cause
            logging.getLogger("ftstore").warning("%s; still reading the store that was there before", cause)

    def _unwritable(self) -> StoreError:
        return StoreError(f"{self.folder}: the store is read-only: its catalog cannot be opened for writing")

    def _for_writing(self) -> Connection:
        if not (connection := self._in_place()).writable:
            raise self._unwritable()
        if self._read_only:
            raise StoreError(f"{self.folder}: the store was opened read-only")
        return connection

    def __getitem__(self, name: str) -> Model:
        return self._with_files(Snapshot.model, name)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._snapshot().catalog.entry(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter([entry.name for entry in self.entries()])

    def __len__(self) -> int:
        return len(self.entries())

    # Mapping's comparison would open every model.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def entries(self) -> list[Entry]:
        """Every model's description, sorted by name, from one commit. No model is opened."""
        return self._snapshot().catalog.entries()

    def files(self, name: str) -> list[str]:
        """The paths that a pickle of `store[name]` needs: the model's file, and that of any own words."""
        if (entry := self._snapshot().catalog.entry(name)) is None:
            raise KeyError(name)
        return [file_of(self.folder, digest) for digest in entry.digests]

    def own_words(self, name: str) -> dict[str, Float32Array]:
        """The words that `set_words` gave a model, with their vectors."""
        from ftstore.store.own_words import published

        return published(self[name])

    def transaction(self) -> "Transaction":
        """A context manager with the calls from `add` to `unalign`, which commit together.

        Copies and builds happen at each call and lock nothing. The store shows the old state until the
        commit. A transaction that sets words fails if another writer replaces that model first.
        """
        from ftstore.store.transaction import Transaction

        return Transaction(self._for_writing())

    def add(
        self,
        name: str,
        source: "AnySource",
        *,
        own_words: "Choice" = None,
        align_to: str | None = None,
        dictionary: "Given | None" = None,
        parallel: "Given | None" = None,
        **options: "Unpack[BuildOptions]",
    ) -> "Report | None":
        """Add or replace a model, and return the build's report if there was a build.

        An .fts file is copied and verified. Any other source, or any source with `options`, goes through
        `ftstore.build`. If the model that it replaces has own words, `own_words` must be "keep" or "drop".
        The maps from and to that model are learnt again, as they were, in the same commit. `align_to`, with
        any `dictionary` or `parallel`, makes a new map as `align` does. With neither, a map that the model
        already has to that target keeps its method. AlignmentError leaves all as it was.
        """
        from ftstore.store.pairs import read_evidence

        # What can be refused is refused before a long build.
        if align_to is None and (dictionary is not None or parallel is not None):
            raise OptionError("a dictionary or parallel sentences need align_to (--align-to)")
        if align_to is not None and align_to not in self:
            raise UnknownNameError.naming(self.folder, align_to)
        evidence = read_evidence(dictionary, parallel)
        # Running the same call again must not trade a map's dictionary for mere spelling.
        has_map = any(
            (each.name, each.to, each.stale) == (name, align_to, False) for each in self.alignments()
        )
        with self.transaction() as changes:
            report = changes.add(name, source, own_words=own_words, **options)
            if align_to is not None and (evidence or not has_map):
                changes.align_by(name, align_to, evidence)
        return report

    def remove(self, name: str) -> None:
        """Remove a model, its own words, and the maps from and to it. Its files stay until `gc`."""
        with self.transaction() as changes:
            changes.remove(name)

    def set_words(self, name: str, vectors: WordVectors) -> None:
        """Give words vectors of your own, from a mapping or from (word, vector) pairs.

        Each commit rewrites the file of all the model's own words, so set many in one call or transaction.

        Vectors are kept as float32, and must be finite and have the model's `dim`. New words come after the
        model's, in the order of their bytes.
        """
        with self.transaction() as changes:
            changes.set_words(name, vectors)

    def delete_words(self, name: str, words: Word | Iterable[Word]) -> None:
        """Undo `set_words` for one word or many. A word that is not an own word is left as it is."""
        with self.transaction() as changes:
            changes.delete_words(name, words)

    def align(
        self, name: str, to: str, dictionary: "Given | None" = None, parallel: "Given | None" = None
    ) -> Alignment:
        """Learn the map from one model into another's space, and return its report. No model changes.

        `dictionary` holds pairs of words, and `parallel` pairs of sentences, each as a file or a list.
        With neither, equally spelled words serve. Raises AlignmentError if the map is too weak to use.

        You may give both kinds. A file may be compressed, and a dictionary's two words may be separated by a
        tab, space, comma, semicolon or bar. Lines that are no pair are skipped, but more than one in twenty
        are an error.

        A tenth of the words or sentences, from 10 to 500, are held out. `accuracy` is the share whose
        translation is nearer than the target's 16,000 commonest words, or than up to 4,096 other sentences.
        It understates a map, since a right translation that is not listed counts as wrong.
        """
        with self.transaction() as changes:
            return changes.align(name, to, dictionary, parallel)

    def unalign(self, name: str) -> None:
        """Delete a model's map, or a pivot's own once no other leads to it."""
        with self.transaction() as changes:
            changes.unalign(name)

    def alignments(self) -> list[Alignment]:
        """Every map's report, sorted by name, with whether it is stale."""
        return Maps.of(self._snapshot().catalog).listing()

    @property
    def space(self) -> str:
        """A fingerprint that stays the same for as long as all that `embed` has given can be compared.

        Raises AlignmentError if the store's models have no one space.

        Copies of a store share the fingerprint, but a store that is built anew has another. It never returns
        to an earlier value. The fingerprints in `spaces` are hashes of files, and are the same in any store.
        """
        return self._snapshot().space().fingerprint

    @property
    def spaces(self) -> dict[str, str]:
        """A fingerprint for each language in the space. If one changes, embed that language's texts again."""
        return dict(self._snapshot().space().fingerprints)

    @overload
    def embed(
        self,
        texts: OneText | ManyTexts,
        languages: Languages = None,
        *,
        return_languages: Literal[False] = False,
        threads: int | None = None,
    ) -> Float32Array: ...

    @overload
    def embed(  # type: ignore[overload-overlap]
        self,
        texts: OneText,
        languages: Languages = None,
        *,
        return_languages: Literal[True],
        threads: int | None = None,
    ) -> tuple[Float32Array, str | None]: ...

    @overload
    def embed(
        self,
        texts: ManyTexts,
        languages: Languages = None,
        *,
        return_languages: Literal[True],
        threads: int | None = None,
    ) -> tuple[Float32Array, list[str | None]]: ...

    @overload
    def embed(
        self,
        texts: OneText | ManyTexts,
        languages: Languages = None,
        *,
        return_languages: bool,
        threads: int | None = None,
    ) -> Float32Array | tuple[Float32Array, Any]: ...

    def embed(
        self,
        texts: OneText | ManyTexts,
        languages: Languages = None,
        *,
        return_languages: bool = False,
        threads: int | None = None,
    ) -> Float32Array | tuple[Float32Array, Any]:
        """Semantic unit vectors of texts in any of the store's languages, all in one space.

        `languages` is one model's name, or one for each text; for None, the classifier named "lid" decides.
        A text that is clearly in another language gets zeros, the language None and a CoverageWarning.
        With `return_languages` the result is (vectors, languages). Raises AlignmentError.

        AlignmentError means that a text is in the language of a model that is not aligned or whose map is
        stale, or that the maps lead to two pivots. A store with one model, besides "lid" and any built from
        tables, needs no map.
        """
        one = is_one_text(texts)
        items = (texts,) if one else as_texts(texts)
        given = languages if languages is None or isinstance(languages, str) else as_sequence(languages)
        vectors, found, foreign = self._in_space(lambda space: space.embed(items, given, threads))
        for language in sorted(foreign):
            warnings.warn(lacking(self._name, language), CoverageWarning, stacklevel=2)
        result = (vectors[0], found[0]) if one else (vectors, found)
        return result if return_languages else result[0]

    def translate(self, word: Word, source: str, target: str, topn: int = 5) -> list[tuple[str, float]]:
        """The target model's nearest (word, cosine) pairs. Raises KeyError if `word` has no vector.

        It rescores a few hundred candidates, so it can miss a word.
        """
        return self._in_space(lambda space: space.translate(word, source, target, topn))

    def _in_space(self, function: Callable[[Space], R]) -> R:
        return self._with_files(Snapshot.in_space, function)

    def verify(self) -> None:
        """Check the catalog and every byte of every model. Raises StoreError, naming each damaged model."""
        from ftstore.store import verify_and_gc

        verify_and_gc.verify(self._in_place())

    def gc(self, older_than: float = 0) -> "Collected":
        """Delete the files that no name has used for `older_than` seconds, and what killed writers left.

        It leaves alone what a live writer is preparing, and any file that is not the store's.
        """
        from ftstore.store import verify_and_gc

        return verify_and_gc.collect(self._for_writing(), older_than)

    def close(self) -> None:
        """Release the catalog. Models that were handed out stay open until they are closed or dropped."""
        self._is_closed = True
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        store_id = self._snapshot().catalog.store_id
        return _reopen, (self.folder, store_id, self._read_only or None, self._path)

    def __repr__(self) -> str:
        state = "closed" if self._connection.closed else "read-only" if self.read_only else "writable"
        return f"<ftstore.Store {self.folder!r}: {state}>"


def snapshot_of(store: Store) -> Snapshot:
    """The newest commit. It is not public."""
    return store._snapshot()  # noqa: SLF001


def space_of(store: Store) -> Space:
    """For a job whose vectors must all come from one commit. It is not public."""
    return snapshot_of(store).space()


def _await_store(path: str, until: float) -> bool:
    """Whether a store is at the path by then. Between the two renames of a swap there is none."""
    while not (found := os.path.exists(os.path.join(path, CATALOG))) and time.monotonic() < until:
        time.sleep(0.002)
    return found


def _reopen(folder: str, store_id: str | None, read_only: bool | None, path: str | None = None) -> Store:
    """The store at the pickled path or, if there is none, a copy of that same store on the search path."""
    for candidate in (path or folder, folder):
        if os.path.exists(os.path.join(candidate, CATALOG)):
            return Store(candidate, read_only=read_only, create=False)
    for place in [*filter(None, os.environ.get(SEARCH_PATH, "").split(os.pathsep)), os.curdir]:
        for candidate in (place, os.path.join(place, os.path.basename(folder))):
            with suppress(StoreError):
                store = Store(candidate, read_only=read_only, create=False)
                if snapshot_of(store).catalog.store_id == store_id:
                    return store
                store.close()
    if _await_store(path or folder, time.monotonic() + _SWAP_SECONDS):
        return Store(path or folder, read_only=read_only, create=False)
    raise StoreError(
        f"{folder}: the pickled store is not there, and no copy is in the working folder or on {SEARCH_PATH}"
    )
