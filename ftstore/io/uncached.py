"""Reading a file straight from its disk, so that the page cache stays as it is.

To read it as usual and drop its pages afterwards, one would have to know which were there before. `mincore`
does not tell that of another user's files.
"""

import mmap
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ftstore.io.stamps import Stamp, stamp

# The bytes from a start to a stop, in blocks. Each block holds until the next is asked for.
Blocks = Callable[[int, int], Iterator[memoryview]]

_BLOCK_BYTES = 1 << 20  # direct reads must start at a multiple of the disk's own block


@contextmanager
def reading(path: str, file: Stamp) -> Iterator[Blocks]:
    """Raises OSError unless the path leads to that file, and its system can read past the cache."""
    descriptor = _open(path)
    try:
        if not stamp(descriptor).is_same_file(file):
            raise FileNotFoundError(path)
        yield _Reader(descriptor).blocks
    finally:
        os.close(descriptor)


def _open(path: str) -> int:
    # A pipe may have taken the file's place, and must not make this wait.
    if sys.platform == "linux":
        return os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_DIRECT)
    if sys.platform == "darwin":
        import fcntl

        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        fcntl.fcntl(descriptor, fcntl.F_NOCACHE, 1)
        return descriptor
    raise OSError("this system reads through its cache")


class _Reader:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._buffer = memoryview(mmap.mmap(-1, _BLOCK_BYTES))  # aligned, as direct reads need
        self._start = self._stop = 0  # of the file's bytes that are in the buffer

    def blocks(self, start: int, stop: int) -> Iterator[memoryview]:
        while start < stop:
            if not self._start <= start < self._stop:
                self._start = start - start % _BLOCK_BYTES
                self._stop = self._start + os.preadv(self._descriptor, [self._buffer], self._start)
                if self._stop <= start:
                    raise OSError("the file has been cut short")
            end = min(stop, self._stop)
            yield self._buffer[start - self._start : end - self._start]
            start = end
