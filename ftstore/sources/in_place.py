"""A model that reads a binary source's rows where they lie, with no build."""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, cast

import numpy as np

from ftstore.errors import FormatError, SourceError
from ftstore.format import layout
from ftstore.format.mapping import not_located, places
from ftstore.io.compression import ZIP_MAGIC, compression_of
from ftstore.io.disk import StrPath, absolute
from ftstore.io.guards import FileGuard, checking
from ftstore.io.scratch import Scratch
from ftstore.io.stamps import Stamp, stamp
from ftstore.io.urls import is_on_hub, is_url, without_secrets
from ftstore.model import Inner, Model, Word, description, inner
from ftstore.sources.base import Source
from ftstore.sources.in_place_files import SourceFile, check_words, not_finite
from ftstore.system.caching import cached_property

_WORD_LIST_BYTES = 64_000_000
# A smaller file can be rewritten within one tick of the file system's clock, and is quick to hash.
_STAMP_TRUSTED_BYTES = 16_000_000
_BUILD = "so it cannot be read in place; run `ftstore build` to make an .fts file of it"


class SourceInner(Inner):
    def __init__(self, name: str, source: Source) -> None:
        notes = {"source_format": source.format, "source_size": source.size}
        try:
            super().__init__(source.contents._replace(text=source.text_rule, notes=notes), name)
        except layout.MALFORMED as error:
            raise layout.malformed(name, error) from None
        self.path, self.format, self.size, core = absolute(name), source.format, source.size, self.core
        guards = [guard for guard in source.contents.guards if isinstance(guard, FileGuard)]
        self.files = tuple(SourceFile(guard, None if at else core) for at, guard in enumerate(guards))
        for guard in guards:
            guard.buffer.stop_reading_ahead()
        self._finite_words = 0

    def check_searchable(self, span: range) -> None:
        """A build refuses rows that are not finite. Here a search must, or it would score them as -1."""
        if self._finite_words < span.stop:
            check_words(self.core, range(self._finite_words, span.stop))
            self._finite_words = span.stop

    @cached_property
    def digest(self) -> str:
        """A hash of every byte. A source holds none, so the first use reads the whole of it."""
        import xxhash

        with checking(self.contents.guards):
            hashes = [file.checksum() for file in self.open_files()]
        return xxhash.xxh3_128_hexdigest(b"".join(hashes))

    def stamps(self) -> list[Stamp]:
        return [file.guard.stamp for file in self.open_files()]

    def source_path(self) -> str:
        with suppress(OSError):
            if self.stamps() == [stamp(file.path) for file in self.files]:
                return self.path
        raise SourceError(f"{self.path}: the file has been replaced since this model was opened")

    def describe(self) -> dict[str, Any]:
        facts = {"path": self.path, "size": self.size, "format_version": None, "content_hash": self.digest}
        return {**facts, **description.describe(self.core, 0)}


class SourceModel(Model):
    """What `ftstore.open` gives for a source. Only the words, and an index of them, are in memory."""

    _inner: SourceInner

    def __init__(self, path: StrPath) -> None:
        name = os.fsdecode(path)
        self._start(SourceInner(name, _read(name)))
        self.path = self._inner.path

    @property
    def digest(self) -> str:  # type: ignore[override]
        return self._inner.digest

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.path, self.digest, [tuple(each) for each in self._inner.stamps()])

    def similarity(self, first: Word, second: Word) -> float:
        cosine = super().similarity(first, second)
        for word in (first, second) if abs(cosine) == 1 else ():
            if not np.isfinite(self[word]).all():
                raise not_finite(self.name, f"the vector of {word!r}")
        return cosine


class _NoScratch(Scratch):
    """Takes the place of the disk, and holds `room` bytes in memory."""

    def __init__(self, room: int) -> None:
        self.room, self.used, self.guards = room, False, []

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
    if is_url(name) or is_on_hub(name) or os.path.isdir(name):
        return True
    return not layout.MAGIC.startswith(_head(name)[: len(layout.MAGIC)])


def _head(name: str) -> bytes:
    # Reading a pipe could hang.
    if os.path.isfile(name):
        with suppress(OSError), open(name, "rb") as file:
            return file.read(512)
    return b""


def _read(name: str) -> Source:
    from ftstore.io import archives
    from ftstore.sources import open_source, static

    if is_url(name) or is_on_hub(name):
        raise FormatError(f"{without_secrets(name)}: it is a URL, {_BUILD}")
    head = _head(name)
    if static.matches(head) or static.tables_in(name):
        raise FormatError(f"{name}: a static model's tokenizer has to be compiled, {_BUILD}")
    if compression_of(head) or head.startswith(ZIP_MAGIC):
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
    for candidate in places(path):
        with suppress(FormatError):
            if may_be_source(candidate):
                model = SourceModel(candidate)
                backing = cast(SourceInner, inner(model))
                if backing.size > _STAMP_TRUSTED_BYTES and backing.stamps() == stamps:
                    backing.digest = digest
                if model.digest == digest:
                    return model
    raise not_located(path, digest)
