"""An .fts file mapped into memory."""

import os
import stat
import sys
from contextlib import suppress

from ftstore.errors import FormatError, MissingFileError, ModelChangedError
from ftstore.format import layout
from ftstore.io import uncached
from ftstore.io.disk import absolute
from ftstore.io.guards import FileGuard, checking
from ftstore.io.mapping import open_to_map

SEARCH_PATH = "FTSTORE_PATH"


class _ChecksumGuard(FileGuard):
    """A file whose time has changed, as by `touch`, stays in use if its checksums hold."""

    is_read_at_random = True

    def _is_intact(self, status: os.stat_result) -> bool:
        # The watch has seen that the preamble, which has the hash of the whole file, is as it was.
        try:
            self.verify()
        except FormatError:
            return False
        return status.st_size == len(self.buffer)

    def verify(self) -> None:
        """Past the page cache, or one large file would push every other model out of memory."""
        path, _ = self._find() or (self._path, None)
        try:
            with uncached.reading(path, self.stamp) as blocks:
                layout.verify(self.buffer, self.name, blocks)
        except OSError:
            # The file has no name any more, or its system has no such reads. The watch sees a disk's error.
            layout.verify(self.buffer, self.name, self.buffer.blocks)


def _map(name: str) -> _ChecksumGuard:
    try:
        # Opening a pipe by mistake must not hang.
        descriptor = open_to_map(name, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0))
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or device"
                raise FormatError(f"{name}: this is {kind}, not a model file")
            if not status.st_size:
                raise FormatError(f"{name}: the file is empty")
            return _ChecksumGuard(descriptor, name)
        finally:
            os.close(descriptor)
    except FileNotFoundError:
        raise MissingFileError(f"{name}: no such file") from None
    except OSError as error:
        if os.path.isdir(name):  # Windows opens none
            raise FormatError(f"{name}: this is a folder, not a model file") from None
        raise FormatError(f"{name}: cannot open: {error.strerror}") from None


class MappedFile:
    """The mapping lasts as long as this object or any array that views it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fsdecode(path)
        self.path = absolute(self.name)
        self.guard = _map(self.name)
        self.buffer = self.guard.buffer
        self.size = len(self.buffer)
        with checking([self.guard]):
            stored = layout.read(self.buffer, self.name)
        self.stored = stored._replace(contents=stored.contents._replace(guards=(self.guard,)))

    def verify(self) -> None:
        with checking([self.guard]):
            self.guard.verify()


def locate(path: str, digest: str) -> MappedFile:
    """Open the version that a pickle names: where it was, or under its name or hash on the search path."""
    for candidate in places(path, f"{digest}.fts"):
        with suppress(FormatError):
            if (file := MappedFile(candidate)).stored.digest == digest:
                return file
    raise not_located(path, digest)


def places(path: str, *other_names: str) -> list[str]:
    # Dask and Spark put the folder that they ship files into on a worker's `sys.path`.
    folders = [*filter(None, os.environ.get(SEARCH_PATH, "").split(os.pathsep)), os.curdir, *sys.path]
    names = (os.path.basename(path), *other_names)
    return [path, *(os.path.join(folder, name) for folder in folders for name in names)]


def not_located(path: str, digest: str) -> ModelChangedError:
    fault = "another file is there now" if os.path.exists(path) else "it is not there"
    return ModelChangedError(
        f"{path}: the pickled model has content hash {digest}, but {fault}, "
        f"and no copy is in the working folder, on sys.path or on {SEARCH_PATH}"
    )
