"""The keys and records of a store's catalog. docs/format.md is the specification."""

import os
import re
import zlib
from bisect import bisect_left
from collections.abc import Container, Iterator
from typing import Any, NamedTuple, Protocol

import msgpack

from ftstore.errors import OptionError, StoreError
from ftstore.format.mapping import MappedFile
from ftstore.io.stamps import Stamp
from ftstore.model import Model

CATALOG = "catalog.mdb"
VERSION = 1
MAX_NAME_BYTES = 500  # LMDB's keys stop at 511
FILE_PATTERN = re.compile(r"([0-9a-f]{32})\.(?:fts|map|pairs)")

_HEADER, _ALIGNMENT, _MODEL, _RETIRED, _VERIFIED, _WORD = b"store", b"a", b"m", b"r", b"v", b"w"
_SPACE = b"space"


class Entry(NamedTuple):
    """What the catalog says of a model."""

    name: str
    digest: str  # the model file's content hash
    size: int  # of that file, in bytes
    dim: int
    words: int  # in that file
    added: float  # seconds since 1970
    origin: str | None = None  # what `pull` built it from
    own_digest: str | None = None  # the content hash of the file of own words
    own_words: int = 0
    own_effect: str | None = None  # a hash of those own words that change a vector; empty if none does
    is_collection: bool = False  # its words are the keys of a table

    @property
    def digests(self) -> tuple[str, ...]:
        return (self.digest,) if self.own_digest is None else (self.digest, self.own_digest)


class Alignment(NamedTuple):
    """What the catalog says of a map from one model into another's space."""

    name: str
    to: str
    method: str  # "spelling", "dictionary", "parallel", or "dictionary and parallel"
    pairs: int  # that were fitted
    held_out: int  # words or sentences that were not
    accuracy: float  # the share of those whose nearest candidate was a right translation
    pivot: str  # the model whose space it leads into: `to`, unless that has a map itself
    digest: str  # the content hash of the map's file, and then of those three models
    source_digest: str
    target_digest: str
    pivot_digest: str
    stale: bool = False  # never stored
    skipped: int = 0  # odd lines of the dictionary or the parallel sentences
    pairs_digest: str | None = None  # the content hash of the file that keeps those

    @property
    def digests(self) -> tuple[str, ...]:
        return (self.digest,) if self.pairs_digest is None else (self.digest, self.pairs_digest)

    @property
    def is_repeatable(self) -> bool:
        """Release 0.2 kept no pairs."""
        return self.method == "spelling" or self.pairs_digest is not None

    @property
    def models(self) -> dict[str, str]:
        return {self.name: self.source_digest, self.to: self.target_digest, self.pivot: self.pivot_digest}

    def __str__(self) -> str:
        skipped = f"; {self.skipped:,} odd line{'s' * (self.skipped > 1)} skipped" if self.skipped else ""
        return (
            f"{self.name!r} to {self.to!r} by {self.method}: {self.pairs:,} pairs fitted, and "
            f"{self.accuracy:.1%} of {self.held_out:,} others translated right"
            f"{skipped}{'; stale' * self.stale}"
        )

    def __repr__(self) -> str:
        return f"<Alignment {self}>"


class Version(NamedTuple):
    """What the catalog remembers of the one space. versions.py makes these hashes."""

    fingerprint: str
    pivot: str  # of the pivot's model and map
    languages: dict[str, str]  # each as it last was under that pivot, removed ones too


_STORED_OF_ALIGNMENT = [field for field in Alignment._fields if field not in ("name", "stale")]


class UnknownNameError(StoreError, KeyError):
    """A change names a model that the store lacks."""

    __str__ = StoreError.__str__

    @classmethod
    def naming(cls, folder: str, name: object) -> "UnknownNameError":
        return cls(f"{folder}: there is no model named {name!r}")


def is_name(name: object) -> bool:
    try:
        return isinstance(name, str) and 0 < len(name.encode()) <= MAX_NAME_BYTES
    except UnicodeEncodeError:
        return False


def check_name(name: object) -> None:
    if not is_name(name):
        raise OptionError(f"a model's name is text of 1 to {MAX_NAME_BYTES} bytes in UTF-8, not {name!r:.60}")


def file_of(folder: str, digest: str) -> str:
    return os.path.join(folder, f"{digest}.fts")


def open_model(folder: str, entry: Entry, suspects: Container[str] = ()) -> Model:
    """A file whose hash is among the `suspects` is verified whole, and any other by its header."""
    files = [MappedFile(file_of(folder, digest)) for digest in entry.digests]
    for file, digest in zip(files, entry.digests, strict=True):
        if file.stored.digest != digest:
            raise StoreError(f"{file.name}: the file has been overwritten with another model")
        if digest in suspects:
            file.verify()
    return Model(*files)


def new_header() -> tuple[bytes, bytes]:
    """The one record of an empty store."""
    return _HEADER, _sealed(_HEADER, {"format": VERSION, "id": os.urandom(16).hex()})


def _sealed(key: bytes, value: Any) -> bytes:
    """LMDB has no checksums, and a flipped bit must not become a wrong vector."""
    packed = msgpack.packb(value)
    return packed + zlib.crc32(packed, zlib.crc32(key)).to_bytes(4, "little")


def _short_hash(data: bytes) -> bytes:
    import hashlib

    return hashlib.sha256(data).digest()[:16]


def _words_prefix(name: str) -> bytes:
    return _WORD + _short_hash(name.encode())


def _state_of(file: Stamp) -> list[int]:
    """What any write changes. The device and the inode are left out, since a new mount may renumber them."""
    return [file.size, file.written, file.changed]


class Records(Protocol):
    def under(self, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
        """The keys that start with `prefix`, in order, each with its value."""


class WritableRecords(Records, Protocol):
    def put(self, key: bytes, value: bytes) -> None: ...
    def delete(self, key: bytes) -> None: ...
    def delete_under(self, prefix: bytes) -> None: ...


class Listing(NamedTuple):
    """A copy of the few records that readers need. Own words, which may be millions, are not among them."""

    records: list[tuple[bytes, bytes]]  # sorted

    @classmethod
    def of(cls, source: Records) -> "Listing":
        prefixes = _ALIGNMENT, _MODEL, _SPACE, _HEADER, _VERIFIED
        return cls([record for prefix in prefixes for record in source.under(prefix)])

    def under(self, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
        at = bisect_left(self.records, (prefix, b""))
        while at < len(self.records) and self.records[at][0].startswith(prefix):
            yield self.records[at]
            at += 1


class Catalog:
    """What the records of one commit say."""

    def __init__(self, records: Records, folder: str) -> None:
        self._records, self.folder = records, folder
        # Checked every time: a later release may take the store over while this process runs.
        header = self._get(_HEADER)
        if not isinstance(header, dict) or not isinstance(header.get("format"), int):
            raise StoreError(f"{folder}: its LMDB file is not a store's catalog")
        if header["format"] > VERSION:
            raise StoreError(
                f"{folder}: store format {header['format']} is newer than this ftstore reads ({VERSION})"
            )
        self.store_id: str | None = header.get("id")

    def _damaged(self, key: bytes) -> StoreError:
        return StoreError(f"{self.folder}: the catalog is damaged at key {key[:40]!r}")

    def _unsealed(self, key: bytes, record: bytes) -> Any:
        packed = record[:-4]
        if zlib.crc32(packed, zlib.crc32(key)).to_bytes(4, "little") != record[-4:]:
            raise self._damaged(key)
        try:
            return msgpack.unpackb(packed)
        except (ValueError, msgpack.UnpackException):
            raise self._damaged(key) from None

    def _get(self, key: bytes) -> Any:
        first, record = next(self._records.under(key), (None, b""))
        return self._unsealed(key, record) if first == key else None

    def _under(self, prefix: bytes) -> Iterator[tuple[bytes, Any]]:
        for key, record in self._records.under(prefix):
            yield key, self._unsealed(key, record)

    def _entry(self, key: bytes, fields: Any) -> Entry:
        try:
            known = {field: fields[field] for field in Entry._fields[1:] if field in fields}
            entry = Entry(key[1:].decode(), **known)
        except (TypeError, ValueError):
            raise self._damaged(key) from None
        # A hash becomes part of a path.
        if not all(FILE_PATTERN.fullmatch(f"{digest}.fts") for digest in entry.digests):
            raise self._damaged(key)
        return entry

    def entry(self, name: str) -> Entry | None:
        if not is_name(name):
            return None
        key = _MODEL + name.encode()
        fields = self._get(key)
        return None if fields is None else self._entry(key, fields)

    def entries(self) -> list[Entry]:
        return [self._entry(key, fields) for key, fields in self._under(_MODEL)]

    def alignments(self) -> list[Alignment]:
        return [self._alignment(key, fields) for key, fields in self._under(_ALIGNMENT)]

    def _alignment(self, key: bytes, fields: Any) -> Alignment:
        try:
            known = {field: fields[field] for field in _STORED_OF_ALIGNMENT if field in fields}
            alignment = Alignment(key[1:].decode(), **known)
        except (TypeError, ValueError):
            raise self._damaged(key) from None
        if not all(FILE_PATTERN.fullmatch(f"{digest}.map") for digest in alignment.digests):
            raise self._damaged(key)
        return alignment

    def version(self) -> Version:
        """As last recorded. It starts from the store's id, since two stores may differ in any language."""
        fields = self._get(_SPACE)
        if fields is None:
            return Version(self.store_id or "", "", {})
        try:
            return Version(*(fields[field] for field in Version._fields))
        except (TypeError, KeyError):
            raise self._damaged(_SPACE) from None

    def vouches_for(self, file: MappedFile) -> bool:
        """Whether the file was sound when it was added, and was still unchanged when it was opened."""
        return self._get(_VERIFIED + bytes.fromhex(file.stored.digest)) == _state_of(file.guard.stamp)

    def retired(self) -> dict[str, float]:
        """When a name last stopped using each file that has not been collected."""
        return {key[1:].hex(): when for key, when in self._under(_RETIRED)}

    def words(self, name: str) -> Iterator[tuple[bytes, bytes]]:
        """A model's own words with their float32 values, in no useful order."""
        return (record for _, record in self._under(_words_prefix(name)))


class Draft(Catalog):
    """A commit in the making. It must not outlive its LMDB transaction."""

    _records: WritableRecords

    def _put(self, key: bytes, value: Any) -> None:
        self._records.put(key, _sealed(key, value))

    def put(self, entry: Entry) -> None:
        self._put(_MODEL + entry.name.encode(), dict(zip(Entry._fields[1:], entry[1:], strict=True)))

    def delete(self, name: str) -> None:
        self._records.delete(_MODEL + name.encode())

    def put_alignment(self, alignment: Alignment) -> None:
        fields = {field: getattr(alignment, field) for field in _STORED_OF_ALIGNMENT}
        self._put(_ALIGNMENT + alignment.name.encode(), fields)

    def delete_alignment(self, name: str) -> None:
        self._records.delete(_ALIGNMENT + name.encode())

    def put_version(self, version: Version) -> None:
        self._put(_SPACE, version._asdict())

    def put_verified(self, digest: str, file: Stamp) -> None:
        self._put(_VERIFIED + bytes.fromhex(digest), _state_of(file))

    def prune_verified(self) -> None:
        """Readers copy these records, so none is kept for a file that no name uses."""
        used = {digest for entry in self.entries() for digest in entry.digests}
        for key, _ in list(self._records.under(_VERIFIED)):
            if key[1:].hex() not in used:
                self._records.delete(key)

    def retire(self, digest: str, when: float) -> None:
        self._put(_RETIRED + bytes.fromhex(digest), when)

    def forget(self, digest: str) -> None:
        self._records.delete(_RETIRED + bytes.fromhex(digest))

    def change_words(self, name: str, changes: dict[bytes, bytes | None]) -> None:
        """Set each word's values, or delete it if they are None."""
        prefix = _words_prefix(name)
        # Keyed by hash, since LMDB refuses empty and long keys. In key order, its pages fill up.
        for key, word in sorted((prefix + _short_hash(word), word) for word in changes):
            if (values := changes[word]) is None:
                self._records.delete(key)
            else:
                self._put(key, (word, values))

    def clear_words(self, name: str) -> None:
        self._records.delete_under(_words_prefix(name))
