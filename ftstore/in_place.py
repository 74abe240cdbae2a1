"""A model that reads a binary source's rows where they lie, with no build."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ftstore import layout, search
from ftstore.disk import Scratch, StrPath
from ftstore.errors import FormatError, ModelChangedError, SourceError
from ftstore.mapping import SEARCH_PATH
from ftstore.model import Model, Prediction, Word
from ftstore.source_files import SourceFile, check_words, not_finite, stamp

if TYPE_CHECKING:
    from ftstore.sources import Source

_GUARDED_BYTES = 64
_WORD_LIST_BYTES = 64_000_000
# A smaller file can be rewritten within one tick of the file system's clock, and is quick to hash.
_STAMP_TRUSTED_BYTES = 16_000_000
_BUILD = "so it cannot be read in place; run `ftstore build` to make an .fts file of it"


class SourceModel(Model):
    """What `ftstore.open` gives for a source. Only the words, and an index of them, are in memory."""

    def __init__(self, path: StrPath) -> None:
        name = os.fsdecode(path)
        before, source = stamp(name), _read(name)
        contents = source.contents._replace(
            tokenizer=source.tokenizer, notes={"source_format": source.format, "source_size": source.size}
        )
        try:
            core = self._start(contents, name, None)
        except layout.MALFORMED as error:
            raise layout.malformed(name, error) from None
        self.path, self._format, self._size = os.path.abspath(name), source.format, source.size
        self._files: tuple[Any, ...] = tuple(
            SourceFile(file, None if at else core) for at, file in enumerate(source.files)
        )
        self._finite_words = 0
        # Single lookups cannot afford a `stat`, but do notice another model's header.
        for file in [file for file in self._files if len(file.buffer) >= _GUARDED_BYTES][:2]:
            core.guard(file.buffer, bytes(file.buffer[:_GUARDED_BYTES]))
        # The hash must be that of the bytes that were parsed.
        if stamp(name)[:4] != before[:4]:
            raise FormatError(f"{name}: the file changed while it was being opened")

    def _on_first_use(self) -> None:
        """A source's codebooks are in memory already."""

    def _reading_ahead(self, lookups: int | None = None) -> AbstractContextManager[None]:
        """The system reads ahead unasked. Calls on a batch come here, and they can afford a `stat`."""
        self._check_unchanged()
        return nullcontext()

    def _check_unchanged(self) -> None:
        for file in self._files:
            file.check_unchanged()

    @cached_property
    def digest(self) -> str:  # type: ignore[override]
        """A hash of every byte. A source holds none, so the first use reads the whole of it."""
        import xxhash

        self._check_unchanged()
        hashes = [xxhash.xxh3_128_digest(file.buffer) for file in self._open_files()]
        return xxhash.xxh3_128_hexdigest(b"".join(hashes))

    def _stamps(self) -> list[tuple[int, ...]]:
        return [cast(SourceFile, file).stamp for file in self._open_files()]

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.path, self.digest, self._stamps())

    def _source_path(self) -> str:
        """The path to build from, if this model is still what lies there."""
        if self._stamps() != [stamp(file.path) for file in self._files]:
            raise SourceError(f"{self.path}: the file has been replaced since this model was opened")
        return cast(str, self.path)

    def info(self) -> dict[str, Any]:
        """As for an .fts file, with None as the format's version."""
        from ftstore.info import describe

        stored = SimpleNamespace(contents=self._core.contents, version=None, digest=self.digest)
        whole: Any = SimpleNamespace(path=self.path, size=self._size, stored=stored)
        return describe((whole,), len(self))

    def verify(self) -> None:
        """A source has no checksums, so this checks that every value is finite; raises FormatError."""
        self._check_unchanged()
        super().verify()

    def _check_words(self, stop: int) -> None:
        """A build refuses rows that are not finite. Here a search must, or it would score them as -1."""
        if (start := self._finite_words) < stop:
            self._check_unchanged()
            check_words(self._core, range(start, stop))
            self._finite_words = stop

    def similarity(self, first: Word, second: Word) -> float:
        cosine = super().similarity(first, second)
        for word in (first, second) if abs(cosine) == 1 else ():
            if not np.isfinite(self[word]).all():
                raise not_finite(self.name, f"the vector of {word!r}")
        return cosine

    def most_similar(
        self,
        positive: Any = None,
        negative: Any = None,
        topn: int | None = 10,
        clip_start: int = 0,
        clip_end: int | None = None,
        restrict_vocab: int | None = None,
        **options: Any,
    ) -> Any:
        self._check_words(search.word_span(len(self), clip_start, clip_end, restrict_vocab).stop)
        return super().most_similar(positive, negative, topn, clip_start, clip_end, restrict_vocab, **options)

    def most_similar_batch(
        self, queries: Iterable[Any], topn: int = 10, restrict_vocab: int | None = None, **options: Any
    ) -> list[Prediction]:
        self._check_words(search.word_span(len(self), 0, None, restrict_vocab).stop)
        return super().most_similar_batch(queries, topn, restrict_vocab, **options)


class _NoScratch(Scratch):
    """Takes the place of the disk, and holds `room` bytes in memory."""

    def __init__(self, room: int) -> None:
        self.room, self.used = room, False

    def spool(self, blocks: Iterable[Any]) -> np.ndarray:
        self.used, kept = True, bytearray()
        for block in blocks if self.room else ():
            kept.extend(bytes(block))
            if len(kept) > self.room:
                break
        if not kept or len(kept) > self.room:
            raise _NotInPlaceError
        return np.frombuffer(kept, np.uint8)


class _NotInPlaceError(Exception):
    """A parser asked for scratch space."""


def may_be_source(name: str) -> bool:
    """False where the refusal of `name` as an .fts file says best what is wrong."""
    from ftstore.sources import streams

    if streams.is_url(name) or os.path.isdir(name):
        return True
    return not layout.MAGIC.startswith(_head(name)[: len(layout.MAGIC)])


def _head(name: str) -> bytes:
    # Reading a pipe could hang.
    if os.path.isfile(name):
        with suppress(OSError), open(name, "rb") as file:
            return file.read(512)
    return b""


def _read(name: str) -> "Source":
    from ftstore.sources import archives, open_source, streams

    if streams.is_url(name):
        raise FormatError(f"{streams.without_secrets(name)}: it is a URL, {_BUILD}")
    head = _head(name)
    if streams.compression_of(head) or head.startswith(streams.ZIP_MAGIC):
        raise FormatError(f"{name}: it is compressed, {_BUILD}")
    # navec's rows lie open in its tar or folder, but its list of words is compressed.
    scratch = _NoScratch(_WORD_LIST_BYTES if os.path.isdir(name) or archives.matches(head) else 0)
    try:
        source = open_source(name, scratch)
        if not scratch.used or source.format == "navec":
            return source
    except _NotInPlaceError:
        pass
    except SourceError as error:
        shown = name if name.isprintable() else ascii(name)
        cause = str(error).removeprefix(f"{shown}: ")
        raise FormatError(f"{shown}: not an ftstore model, nor a readable source: {cause}") from None
    raise FormatError(f"{name}: its rows are text, compressed or not float32, {_BUILD}")


def _reopen(path: str, digest: str, stamps: list[tuple[int, ...]]) -> SourceModel:
    """The version that a pickle names: where it was, or under its name on the search path."""
    folders = [*filter(None, os.environ.get(SEARCH_PATH, "").split(os.pathsep)), os.curdir]
    for candidate in [path, *(os.path.join(folder, os.path.basename(path)) for folder in folders)]:
        with suppress(FormatError):
            if may_be_source(candidate):
                model = SourceModel(candidate)
                if model._size > _STAMP_TRUSTED_BYTES and model._stamps() == stamps:
                    model.digest = digest
                if model.digest == digest:
                    return model
    fault = "another file is there now" if os.path.exists(path) else "it is not there"
    raise ModelChangedError(
        f"{path}: the pickled model has content hash {digest}, but {fault}, "
        f"and no copy is in the working folder or on {SEARCH_PATH}"
    )
