"""Mapping a file into memory without keeping its descriptor, of which a process has few."""

import ctypes
import mmap
import os
import stat
import sys

import numpy as np

from ftstore.errors import FormatError, MissingFileError


def map_file(path: str | os.PathLike[str]) -> mmap.mmap:
    """A whole file, read-only, with no descriptor kept open. Raises FormatError."""
    name = os.fsdecode(path)
    try:
        descriptor = _open(name)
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
        if os.path.isdir(name):  # Windows opens none
            raise FormatError(f"{name}: this is a folder, not a model file") from None
        raise FormatError(f"{name}: cannot open: {error.strerror}") from None


if sys.platform == "win32":
    from ftstore.io.windows import open_movable as _open
else:

    def _open(name: str) -> int:
        return os.open(name, os.O_RDONLY | os.O_NONBLOCK)  # opening a pipe by mistake must not hang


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
