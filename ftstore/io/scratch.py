"""Temporary arrays that live on disk, so that a large job needs little memory."""

import os
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import IO, Any

import numpy as np

from ftstore.io.disk import StrPath, writing
from ftstore.io.guards import Guard
from ftstore.io.mapping import map_descriptor

_IN_MEMORY_BYTES = 16_000_000


class Scratch:
    """Arrays on disk in `folder`. Their files have no names, and vanish with their last view."""

    def __init__(self, folder: StrPath | None = None) -> None:
        self.folder = os.fspath(tempfile.gettempdir() if folder is None else folder)
        self.guards: list[Guard] = []  # of these arrays, and of the sources that were opened with them

    def _map(self, file: IO[bytes], size: int, dtype: Any, writable: bool) -> np.ndarray:
        mapping = map_descriptor(file.fileno(), size, writable=writable)
        self.guards.append(Guard(mapping.watch, self.folder))
        return np.frombuffer(mapping, dtype)

    def filled(self, fill: Callable[[IO[bytes]], object]) -> np.ndarray:
        """Map what `fill` writes to a new file, read-only, as uint8."""
        with writing(self.folder):
            file = tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115
        try:
            fill(file)  # outside `writing`: an error in reading the content is not a write error
            with writing(self.folder):
                file.flush()
                if not file.tell():
                    return np.zeros(0, np.uint8)
                return self._map(file, os.fstat(file.fileno()).st_size, np.uint8, False)
        finally:
            with suppress(OSError):
                file.close()

    def spool(self, blocks: Iterable[Any]) -> np.ndarray:
        """Write buffers end to end and map them."""

        def fill(file: IO[bytes]) -> None:
            for block in blocks:
                with writing(self.folder):
                    file.write(block)

        return self.filled(fill)

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """A writable array that does not count as private memory when it is large."""
        size = int(np.prod(shape, dtype=np.int64)) * np.dtype(dtype).itemsize
        if size <= _IN_MEMORY_BYTES:
            return np.zeros(shape, dtype)
        with writing(self.folder), tempfile.TemporaryFile(dir=self.folder) as file:
            # Reserve the blocks now: a full disk under a mapping would show only at the end of the job.
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size)
            else:
                for start in range(0, size, _IN_MEMORY_BYTES):
                    file.write(bytes(min(_IN_MEMORY_BYTES, size - start)))
                file.flush()
            return self._map(file, size, dtype, True).reshape(shape)
