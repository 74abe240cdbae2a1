"""Bad rows, set aside in place of an error."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import count, takewhile
from typing import IO, NamedTuple

from ftstore.io import disk
from ftstore.io.hashing import digest
from ftstore.tables.batches import Skipping
from ftstore.tables.output import check_outside


class RejectsPlace(NamedTuple):
    """A stem is the path to which the files of bad rows add their suffixes."""

    stem: str  # gets a number if it is taken, as when two filters are chained
    outdated: str | None = None  # that of the output which is being replaced; no other files ever are


def reject_files(stem: str) -> list[str]:
    """The rows as they were, and a line for each that says where it was and what is wrong."""
    return [f"{stem}.rejected", f"{stem}.rejected.log"]


def stem_of_input(stem: str, source: str) -> str | None:
    """Where a lone file's bad rows went before. It has no record as a shard does, but its log names it."""
    heading = _heading(source)
    for each in takewhile(_is_taken, _numbered(stem)) if _is_lasting(source) else ():
        with suppress(OSError), open(reject_files(each)[1], "rb") as log:
            if log.read(len(heading)) == heading:
                return each
    return None


def remove_rejects(stem: str) -> None:
    for path in reject_files(stem):
        with disk.writing(path), suppress(FileNotFoundError):
            os.unlink(path)


def _numbered(stem: str) -> Iterator[str]:
    return (stem if number == 1 else f"{stem}.{number}" for number in count(1))


def _is_taken(stem: str) -> bool:
    return any(map(os.path.lexists, reject_files(stem)))


def _is_lasting(source: str) -> bool:
    """Whether an input can be read again."""
    return source != "-" and os.path.isfile(source)


def _heading(source: str) -> bytes:
    """The first line of the log."""
    path = "standard input" if source == "-" else os.path.realpath(source)
    return b"bad rows of " + os.fsencode(path) + b"\n"


class Rejects(Skipping):
    """Holds the bad rows in nameless files, which last as long as `stack`, until they are saved."""

    def __init__(self, place: RejectsPlace, source: str, protected: Sequence[str], stack: ExitStack) -> None:
        self._place, self._source, self._stack = place, source, stack
        self._files: list[IO[bytes]] = []
        check_outside(place.stem, protected)
        for path in filter(os.path.exists, reject_files(place.outdated) if place.outdated else ()):
            disk.check_target(path, protected)

    def reject(self, fault: str, row: bytes) -> None:
        super().reject(fault, row)
        with disk.writing(folder := os.path.dirname(self._place.stem)):
            if not self._files:
                os.makedirs(folder, exist_ok=True)
                for _ in reject_files(folder):
                    self._files.append(self._stack.enter_context(tempfile.TemporaryFile(dir=folder)))  # noqa: SIM115
                self._files[1].write(_heading(self._source))
            self._files[0].write(row if row.endswith(b"\n") else row + b"\n")
            self._files[1].write(fault.encode("utf-8", "backslashreplace") + b"\n")

    def save(self) -> str | None:
        """The stem under which the rows now are, if there are any. The outdated ones go."""
        stem, outdated = None, self._place.outdated
        if self._files:
            with disk.writing(os.path.dirname(self._place.stem)):
                stem = outdated or next(filter(self._take, _numbered(self._place.stem)))
            for path, file in zip(reject_files(stem), self._files, strict=True):
                with disk.replacing(path) as saved:
                    file.seek(0)
                    shutil.copyfileobj(file, saved)
        elif outdated:
            remove_rejects(outdated)
        return stem

    def _take(self, stem: str) -> bool:
        """Whether the stem was free, or holds just these rows, as after a kill. No other run then gets it."""
        if not _is_taken(stem):
            with suppress(FileExistsError), open(reject_files(stem)[1], "xb"):
                return True
        with (
            suppress(OSError),
            open(reject_files(stem)[0], "rb") as rows,
            open(reject_files(stem)[1], "rb") as log,
        ):
            return _is_lasting(self._source) and [digest(rows), digest(log)] == list(map(digest, self._files))
        return False
