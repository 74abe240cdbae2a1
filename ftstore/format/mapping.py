"""An .fts file mapped into memory, and the advice that tells the system how it will be read."""

import mmap
import os
import stat
import sys
from contextlib import AbstractContextManager, nullcontext, suppress

from ftstore.errors import FormatError, MissingFileError, ModelChangedError
from ftstore.format import layout
from ftstore.io import uncached
from ftstore.io.disk import absolute
from ftstore.io.guards import FileGuard, checking
from ftstore.io.mapping import open_to_map

SEARCH_PATH = "FTSTORE_PATH"
_ADVISABLE = hasattr(mmap, "MADV_RANDOM")
# Once a call has a lookup for every this many bytes of the file, reading ahead beats page by page.
_BYTES_PER_BULK_LOOKUP = 64_000


class _ReadingAhead:
    def __init__(self, buffer: mmap.mmap) -> None:
        self.advise = buffer.madvise

    def __enter__(self) -> None:
        self.advise(mmap.MADV_NORMAL)

    def __exit__(self, *_: object) -> None:
        self.advise(mmap.MADV_RANDOM)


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
            with _reading_ahead(self.buffer):
                layout.verify(self.buffer, self.name)


def _reading_ahead(buffer: mmap.mmap) -> AbstractContextManager[None]:
    return _ReadingAhead(buffer) if _ADVISABLE else nullcontext()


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
        self.bulk_lookups = max(256, self.size // _BYTES_PER_BULK_LOOKUP)
        with checking([self.guard]):
            stored = layout.read(self.buffer, self.name)
        self.stored = stored._replace(contents=stored.contents._replace(guards=(self.guard,)))

    def _advise(self, advice: str, *span: int) -> None:
        if _ADVISABLE:
            self.buffer.madvise(getattr(mmap, advice), *span)

    def prefetch_codebooks(self) -> None:
        """Every lookup reads them at random, so fetch them once, in the background."""
        for name, section in self.stored.sections.items():
            if name.endswith((".codebook", ".basis")) and section.size > mmap.PAGESIZE:
                slack = section.offset % mmap.PAGESIZE
                self._advise("MADV_WILLNEED", section.offset - slack, section.size + slack)

    def reading_ahead(self) -> AbstractContextManager[None]:
        """For scans and bulk lookups, which random advice makes many times slower on a cold file."""
        return _reading_ahead(self.buffer)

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
