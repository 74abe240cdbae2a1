"""Bad rows, set aside in place of an error."""

import os
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count
from typing import IO

from ftstore.errors import WriteError
from ftstore.io import disk
from ftstore.tables.batches import Intake


def reject_files(stem: str) -> list[str]:
    """The rows as they were, and a line for each that says where it was and what is wrong."""
    return [f"{stem}.rejected", f"{stem}.rejected.log"]


def reject_stem(folder: str, name: str, source: str) -> str:
    """Inputs often share a name, as when two filters are chained. A number keeps their bad rows apart."""
    stems = (os.path.join(folder, name if number == 1 else f"{name}.{number}") for number in count(1))
    return next(stem for stem in stems if _is_open_to(stem, source))


def _heading(source: str) -> bytes:
    """The first line of the log."""
    path = "standard input" if source == "-" else os.path.realpath(source)
    return b"bad rows of " + os.fsencode(path) + b"\n"


def _is_open_to(stem: str, source: str) -> bool:
    """Whether no files are there, or only the rows of an input that can be read again."""
    rows, log = reject_files(stem)
    if not (os.path.lexists(rows) or os.path.lexists(log)):
        return True
    if source == "-" or not (os.path.isfile(source) and os.path.isfile(log)):
        return False
    heading = _heading(source)
    with disk.writing(log), open(log, "rb") as file:
        return file.read(len(heading)) == heading


class Rejects(Intake):
    """The files appear when `stack` ends well, if there was a bad row. Those of an earlier run go."""

    lenient = True

    def __init__(self, stem: str, source: str, stack: ExitStack) -> None:
        self._paths, self._source, self._stack = reject_files(stem), source, stack
        self._is_ours = partial(_is_open_to, stem, source)
        self._files: list[IO[bytes]] = []
        stack.push(lambda failure, *_: None if failure or self.rejected else self._remove())

    def reject(self, fault: str, row: bytes) -> None:
        with disk.writing(self._paths[0]):
            if not self._files:
                os.makedirs(os.path.dirname(self._paths[0]), exist_ok=True)
                self._files = [self._stack.enter_context(disk.replacing(path)) for path in self._paths]
                self._files[1].write(_heading(self._source))
                self._stack.push(lambda failure, *_: None if failure else self._check_place())
            self._files[0].write(row if row.endswith(b"\n") else row + b"\n")
            self._files[1].write(fault.encode("utf-8", "backslashreplace") + b"\n")
        self.rejected += 1

    def _check_place(self) -> None:
        if not self._is_ours():
            cause = "another run has just put its bad rows there; run this one again"
            raise WriteError(f"{self._paths[0]}: cannot write: {cause}")

    def _remove(self) -> None:
        for path in self._paths if self._is_ours() else ():
            with disk.writing(path), suppress(FileNotFoundError):
                os.unlink(path)
