"""One record for each output of a folder: what it is made from, and how.

A record is a small file of its own, which is replaced whole. So any number of machines can keep records in
one folder without a lock, and a rerun adds nothing.

A record is begun before any work, so that a run with other options stops, and is finished once the output is
in place. It holds hashes of the model, the input and the output. Names and sizes would not do, since shards
of different crawls often share both.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import xxhash

from ftstore.io import disk
from ftstore.io.hashing import digest
from ftstore.io.stamps import Stamp, stamp
from ftstore.tables.converting import Counts

FOLDER = ".ftstore-records"
_UNKNOWN = Stamp(0, 0, 0, 0, 0)
_JOURNAL_OF_0_2 = ".ftstore-shards"


class File(NamedTuple):
    """A file as it once was. While its stamp stays, its content need not be read to know that it has too."""

    path: str  # with no links
    stamp: Stamp = _UNKNOWN  # with no device or inode, which differ between machines that share a folder
    digest: str = ""  # if it has been read

    @classmethod
    def seen(cls, path: str) -> "File":
        real = os.path.realpath(path)
        try:
            return cls(real, stamp(path)._replace(device=0, inode=0))
        except OSError:
            return cls(real)  # whoever reads it will say why

    @classmethod
    def loaded(cls, path: str, numbers: list[int], digest: str) -> "File":
        return cls(path, Stamp(*numbers), digest)

    @property
    def size(self) -> int:
        return self.stamp.size

    def hashed(self) -> "File":
        with suppress(OSError), open(self.path, "rb") as file:
            return self._replace(digest=digest(file))
        return self

    def is_untouched(self, now: "File") -> bool:
        return (self.path, self.stamp) == (now.path, now.stamp)


class Finish(NamedTuple):
    """What a worker knows of a shard that it has done."""

    source: File
    output: File
    counts: Counts
    rejects: File | None


class Record(NamedTuple):
    name: str  # the output's, within the folder
    recipe: dict[str, Any]  # all that the output depends on, but for its input
    source: File
    output: File | None = None  # None while a run is writing it
    counts: Counts | None = None  # None until its rows are written
    rejects: File | None = None


class Records:
    def __init__(self, folder: str) -> None:
        self.folder, self._home = folder, os.path.join(folder, FOLDER)

    def target(self, record: Record) -> str:
        return os.path.normpath(os.path.join(self.folder, record.name))

    def name(self, target: str) -> str:
        return os.path.relpath(target, self.folder).replace(os.sep, "/")

    def read(self) -> dict[str, Record]:
        """By name. A finished record counts only as long as its output is there."""
        found = dict(self._left_by_0_2())
        with disk.writing(self.folder):
            for entry in os.listdir(self._home) if os.path.isdir(self._home) else ():
                if not entry.startswith(".") and (record := _load(os.path.join(self._home, entry))):
                    found[record.name] = record
        return {
            name: record
            for name, record in found.items()
            if ".." not in name.split("/") and not os.path.isabs(name)
            if record.counts is None or os.path.lexists(self.target(record))
        }

    def write(self, record: Record) -> None:
        with self._staged(record) as staged:
            disk.replace(staged, self._path(record.name))

    def begin(self, record: Record) -> bool:
        """Write the record of an output that has none that counts. False if another run has just done so."""
        path = self._path(record.name)
        with self._staged(record) as staged:
            try:
                os.link(staged, path)
            except OSError:  # there is a record, or this file system has no hard links
                if (other := _load(path)) and (other.counts is None or os.path.lexists(self.target(other))):
                    return False
                disk.replace(staged, path)
        return True

    def get(self, name: str) -> Record | None:
        with disk.writing(self.folder):
            return _load(self._path(name))

    def remove(self, name: str) -> None:
        with disk.writing(self.folder), suppress(FileNotFoundError):
            os.unlink(self._path(name))

    def _path(self, name: str) -> str:
        return os.path.join(self._home, xxhash.xxh3_128_hexdigest(json.dumps(name).encode()))

    @contextmanager
    def _staged(self, record: Record) -> Iterator[str]:
        # Not synced, which would double a small shard's time. A lost record stops a run, but loses no row.
        path = os.path.join(self._home, f".ftstore-{os.urandom(8).hex()}.tmp")
        try:
            with disk.writing(self.folder):
                os.makedirs(self._home, exist_ok=True)
                with open(path, "xb") as file:
                    file.write(json.dumps(record).encode())
                yield path
        finally:
            with suppress(OSError):
                os.unlink(path)

    def _left_by_0_2(self) -> Iterator[tuple[str, Record]]:
        """That release noted each output's input, and only a hash of the rest. Its outputs never match."""
        path, unknown = os.path.join(self.folder, _JOURNAL_OF_0_2), File("")
        with disk.writing(self.folder), suppress(FileNotFoundError), open(path, "rb") as file:
            for line in file:
                with suppress(ValueError, AttributeError):  # cut short, or a line of hashes
                    for name, (source, *_) in json.loads(line).items():
                        if source:
                            name = name.replace(os.sep, "/")
                            yield name, Record(name, {}, File(source), unknown, Counts({}, {}))


def _load(path: str) -> Record | None:
    """None if there is none, or if a power cut has left it empty."""
    with suppress(FileNotFoundError, ValueError, TypeError), open(path, "rb") as file:
        name, recipe, source, output, counts, rejects = json.load(file)
        return Record(
            name,
            recipe,
            File.loaded(*source),
            output and File.loaded(*output),
            counts and Counts(*counts),
            rejects and File.loaded(*rejects),
        )
    return None
