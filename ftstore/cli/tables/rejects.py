"""Bad rows, set aside in place of an error."""

import os
from contextlib import ExitStack, suppress
from typing import IO

from ftstore.cli.tables.batches import Intake
from ftstore.io import disk


def reject_files(stem: str) -> list[str]:
    """The rows as they were, and a line for each that says where it was and what is wrong."""
    return [f"{stem}.rejected", f"{stem}.rejected.log"]


class Rejects(Intake):
    """The files appear when `stack` ends well, if there was a bad row. Those of an earlier run go."""

    lenient = True

    def __init__(self, stem: str, stack: ExitStack) -> None:
        self._paths, self._stack = reject_files(stem), stack
        self._files: list[IO[bytes]] = []
        stack.push(lambda failure, *_: None if failure or self.rejected else self._remove())

    def reject(self, fault: str, row: bytes) -> None:
        with disk.writing(self._paths[0]):
            if not self._files:
                os.makedirs(os.path.dirname(self._paths[0]), exist_ok=True)
                self._files = [self._stack.enter_context(disk.replacing(path)) for path in self._paths]
            self._files[0].write(row if row.endswith(b"\n") else row + b"\n")
            self._files[1].write(fault.encode("utf-8", "backslashreplace") + b"\n")
        self.rejected += 1

    def _remove(self) -> None:
        for path in self._paths:
            with disk.writing(path), suppress(FileNotFoundError):
                os.unlink(path)
