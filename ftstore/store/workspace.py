"""Folders inside a store where a writer prepares files. One that is locked is in use."""

import os
import re
import shutil
from contextlib import ExitStack, suppress

from ftstore.errors import StoreError
from ftstore.store.locks import CLAIM_LOCK, claim, sole_writer, unlocking_on_interrupt

PATTERN = re.compile(r"\.work-[0-9a-z-]+")


class Workspace:
    """A workspace with a `label` can be taken up again by a later process."""

    def __init__(self, folder: str, label: str | None = None) -> None:
        self.path = os.path.join(folder, f".work-{label or os.urandom(8).hex()}")
        self._pid, self._claim = os.getpid(), ExitStack()
        # Otherwise `gc` could find the folder between its making and its locking.
        with unlocking_on_interrupt(), sole_writer(folder):
            os.makedirs(self.path, exist_ok=True)
            try:
                self._claim.enter_context(claim(self.path))
            except BlockingIOError:
                raise StoreError(f"{folder}: another writer is already at work on {label}") from None

    def release(self, *, keep: bool = False) -> None:
        remove = not keep and self._pid == os.getpid()
        with self._claim:
            if remove:
                shutil.rmtree(self.path, ignore_errors=True)
        if remove and os.name == "nt":  # the lock file was open until now
            with suppress(OSError):
                os.unlink(os.path.join(self.path, CLAIM_LOCK))
                os.rmdir(self.path)


def in_use(path: str) -> bool:
    """Call with the writer's lock, without which no workspace can be claimed."""
    try:
        with claim(path):
            return False
    except BlockingIOError:
        return True
