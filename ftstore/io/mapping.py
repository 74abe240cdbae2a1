"""Mapping a file into memory, watched, and without keeping its descriptor, of which a process has few."""

import ctypes
import mmap
import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from ftstore.system.paging_kernels import Paging

if sys.platform == "win32":

    class Watch:
        """Windows lets nobody write to a file that `open_to_map` has opened, so there is nothing to see."""

        failed, lookout = False, 0

        def __init__(self, start: int, size: int, writable: bool) -> None: ...
        def release(self) -> None: ...
        def expect(self, path: bytes, stamp: Any, lost: bool) -> None: ...
        def fail(self) -> None: ...
        def is_suspect(self) -> bool:
            return False

else:
    from ftstore.system.watch_kernels import Watch

_MAP_FIXED = 0x10  # on Linux, macOS and the BSDs
_BLOCK_BYTES = 4 << 20


class Mapping(mmap.mmap):
    """It lasts as long as any array that views it. A read that fails gives zeros, and sets `watch.failed`."""

    watch: Watch | Any = None

    @property
    def address(self) -> int:
        return int(np.frombuffer(self, np.uint8).__array_interface__["data"][0])

    def stop_reading_ahead(self) -> None:
        """Or the system reads a hundred pages for each that a lookup touches."""
        if hasattr(mmap, "MADV_RANDOM"):
            self.madvise(mmap.MADV_RANDOM)

    def blocks(self, start: int, stop: int) -> Iterator[memoryview]:
        """The bytes from `start` to `stop`. The disk reads each block while the one before it is in use."""
        address, data = self.address, memoryview(self)
        for at in range(start, stop, _BLOCK_BYTES):
            Paging().fetch(address + at, min(2 * _BLOCK_BYTES, stop - at))
            yield data[at : min(at + _BLOCK_BYTES, stop)]

    def __del__(self) -> None:
        if self.watch is not None:
            self.watch.release()


def map_descriptor(descriptor: int, size: int, *, writable: bool = False) -> Mapping:
    mapping = _map(descriptor, size, writable)
    mapping.watch = Watch(mapping.address, size, writable)
    return mapping


if sys.platform == "win32":
    from ftstore.io.windows import open_unwritable as open_to_map

    def _map(descriptor: int, size: int, writable: bool) -> Mapping:
        # This keeps a handle, of which a process may have millions.
        return Mapping(descriptor, size, access=mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ)

else:

    def open_to_map(name: str, flags: int) -> int:
        return os.open(name, flags)

    def _map(descriptor: int, size: int, writable: bool) -> Mapping:
        if writable:
            return Mapping(descriptor, size)
        if sys.version_info >= (3, 13):
            return Mapping(descriptor, size, access=mmap.ACCESS_READ, trackfd=False)
        # Python would keep a copy of the descriptor. So it maps empty addresses, which it goes on to own
        # and unmap, and the file is laid over them.
        mapping = Mapping(-1, size, mmap.MAP_PRIVATE, mmap.PROT_READ)
        address = mapping.address
        if (
            _system_mmap(address, size, mmap.PROT_READ, mmap.MAP_SHARED | _MAP_FIXED, descriptor, 0)
            != address
        ):
            raise OSError(code := ctypes.get_errno(), os.strerror(code))
        return mapping

    _system_mmap = ctypes.CDLL(None, use_errno=True).mmap
    _system_mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)
    _system_mmap.restype = ctypes.c_void_p
