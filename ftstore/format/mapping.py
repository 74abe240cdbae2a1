"""An .fts file mapped into memory, and the advice that tells the system how it will be read."""

import ctypes
import mmap
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ftstore.errors import FormatError, MissingFileError, ModelChangedError
from ftstore.format import layout

SEARCH_PATH = "FTSTORE_PATH"
_ADVISABLE = hasattr(mmap, "MADV_RANDOM")
# Once a call has a lookup for every this many bytes of the file, reading ahead beats page by page.
_BYTES_PER_BULK_LOOKUP = 64_000


class MappedFile:
    """The mapping lasts as long as this object or any array that views it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fsdecode(path)
        self.path = os.path.abspath(self.name)
        self.buffer = map_file(self.name)
        self.size = len(self.buffer)
        self.bulk_lookups = max(256, self.size // _BYTES_PER_BULK_LOOKUP)
        self._advise("MADV_RANDOM")
        self.stored = layout.read(self.buffer, self.name)

    def _advise(self, advice: str, *span: int) -> None:
        if _ADVISABLE:
            self.buffer.madvise(getattr(mmap, advice), *span)

    def prefetch_codebooks(self) -> None:
        """Every lookup reads them at random, so fetch them once, in the background."""
        for name, section in self.stored.sections.items():
            if name.endswith((".codebook", ".basis")) and section.size > mmap.PAGESIZE:
                slack = section.offset % mmap.PAGESIZE
                self._advise("MADV_WILLNEED", section.offset - slack, section.size + slack)

    @contextmanager
    def reading_ahead(self) -> Iterator[None]:
        """For scans and bulk lookups, which random advice makes many times slower on a cold file."""
        self._advise("MADV_NORMAL")
        try:
            yield
        finally:
            self._advise("MADV_RANDOM")

    def preamble(self) -> bytes:
        """With the hash that was read at first, in case the file has been overwritten since."""
        now = bytes(self.buffer[: layout.PREAMBLE.size])
        return now[:24] + bytes.fromhex(self.stored.digest) + now[40:]

    def verify(self) -> None:
        with self.reading_ahead():
            layout.verify(self.buffer, self.name)


def map_file(path: str | os.PathLike[str]) -> mmap.mmap:
    """A whole file, read-only, with no descriptor kept open. Raises FormatError."""
    name = os.fsdecode(path)
    try:
        # O_NONBLOCK: opening a pipe by mistake must not hang.
        descriptor = os.open(name, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0))
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or device"
                raise FormatError(f"{name}: this is {kind}, not a model file")
            if not status.st_size:
                raise FormatError(f"{name}: the file is empty")
            return map_descriptor(descriptor, status.st_size)
        finally:
            os.close(descriptor)
    except FileNotFoundError:
        raise MissingFileError(f"{name}: no such file") from None
    except OSError as error:
        raise FormatError(f"{name}: cannot open: {error.strerror}") from None


if sys.platform == "win32":

    def map_descriptor(descriptor: int, size: int) -> mmap.mmap:
        # This keeps a handle, of which a process may have millions.
        return mmap.mmap(descriptor, size, access=mmap.ACCESS_READ)

elif sys.version_info >= (3, 13):

    def map_descriptor(descriptor: int, size: int) -> mmap.mmap:
        return mmap.mmap(descriptor, size, access=mmap.ACCESS_READ, trackfd=False)

else:
    _MAP_FIXED = 0x10  # on Linux, macOS and the BSDs
    _system_mmap = ctypes.CDLL(None, use_errno=True).mmap
    _system_mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)
    _system_mmap.restype = ctypes.c_void_p

    def map_descriptor(descriptor: int, size: int) -> mmap.mmap:
        # Python would keep a copy of the descriptor. So it maps empty addresses, which it goes on to own
        # and unmap, and the file is laid over them.
        mapping = mmap.mmap(-1, size, mmap.MAP_PRIVATE, mmap.PROT_READ)
        address = np.frombuffer(mapping, np.uint8).__array_interface__["data"][0]
        if (
            _system_mmap(address, size, mmap.PROT_READ, mmap.MAP_SHARED | _MAP_FIXED, descriptor, 0)
            != address
        ):
            raise OSError(code := ctypes.get_errno(), os.strerror(code))
        return mapping


def locate(path: str, digest: str) -> MappedFile:
    """Open the version that a pickle names: where it was, or under its name or hash on the search path."""
    folders = [*filter(None, os.environ.get(SEARCH_PATH, "").split(os.pathsep)), os.curdir]
    names = (os.path.basename(path), f"{digest}.fts")
    for candidate in [path, *(os.path.join(folder, name) for folder in folders for name in names)]:
        try:
            file = MappedFile(candidate)
        except FormatError:
            continue
        if file.stored.digest == digest:
            return file
    fault = "another file is there now" if os.path.exists(path) else "it is not there"
    raise ModelChangedError(
        f"{path}: the pickled model has content hash {digest}, but {fault}, "
        f"and no copy is in the working folder or on {SEARCH_PATH}"
    )
