"""Guards, which turn any change to a mapped file, and any failed read of it, into an error.

Whatever reads a mapping calls its guard afterwards, and before it hands out what it read. A writer changes
a file's times before its bytes, so a check that passes vouches for every read before it. Guards travel in
a `Contents`, so they cover every view of a file and every build from one.
"""

import mmap
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from ftstore.errors import FileChangedError, WriteError
from ftstore.io.mapping import Watch, map_descriptor
from ftstore.io.stamps import Stamp

_SAMPLES, _SAMPLE_BYTES = 16, 1024


class Guard:
    """Of scratch space, which has no name for another program to write to."""

    def __init__(self, watch: Watch, name: str) -> None:
        self.watch, self.name = watch, name

    def check(self) -> None:
        if self.watch.failed:
            raise WriteError(f"{self.name}: cannot read or write scratch space there; the disk failed")

    def poll(self) -> None:
        """As `check`, but quick enough for a loop: it may put off asking the file system."""
        if self.watch.is_suspect():
            self.check()


class FileGuard(Guard):
    """Maps a file, and follows it through renames. Once it has found a change, every check fails."""

    is_read_at_random = False  # and so the system must not read ahead, even for the first bytes

    def __init__(self, descriptor: int, name: str) -> None:
        self._status = os.fstat(descriptor)
        self._path = name if os.path.isabs(name) else os.path.join(os.getcwd(), name)
        self.stamp = Stamp.of(self._status)  # as it was opened
        self.buffer = map_descriptor(descriptor, self.stamp.size)
        if self.is_read_at_random:
            self.buffer.stop_reading_ahead()
        super().__init__(self.buffer.watch, name)
        self.watch.expect(os.fsencode(self._path), self.stamp, False)

    def check(self) -> None:
        if not self.watch.failed:
            found = self._find()
            path, status = found or (self._path, self._status)
            if _may_be_written(self._status, status) and not self._is_intact(status):
                self.watch.fail()
            self._path, self._status = path, status
            self.watch.expect(os.fsencode(path), Stamp.of(status), found is None)
        if self.watch.failed:
            raise FileChangedError(
                f"{self.name}: the file was overwritten while it was open, or could not be read; "
                "open it again"
            )

    def _is_intact(self, status: os.stat_result) -> bool:
        """Whether the bytes are still those that were opened, though the file's times have changed."""
        raise NotImplementedError

    def _find(self) -> tuple[str, os.stat_result] | None:
        """The file's path and status, unless it has been deleted."""
        for path in self._likely_paths():
            try:
                status = os.stat(path)
            except OSError:
                continue
            if os.path.samestat(status, self._status):
                return path, status
        return None

    def _likely_paths(self) -> Iterator[str]:
        yield self._path
        # Linux says what a mapped file is called now.
        start = self.buffer.address
        end = start + -(-len(self.buffer) // mmap.PAGESIZE) * mmap.PAGESIZE
        with suppress(OSError):
            yield os.readlink(f"/proc/self/map_files/{start:x}-{end:x}")


class SourceGuard(FileGuard):
    """Of a file that has no checksums, so that any write must count as a change."""

    def __init__(self, descriptor: int, name: str) -> None:
        super().__init__(descriptor, name)
        self._samples = self._sample()

    def _sample(self) -> int:
        starts = range(0, len(self.buffer), max(_SAMPLE_BYTES, len(self.buffer) // _SAMPLES))
        return hash(b"".join(self.buffer[start : start + _SAMPLE_BYTES] for start in starts))

    def _is_intact(self, status: os.stat_result) -> bool:
        # A copy can set the old time again, as `cp -p` does.
        now = Stamp.of(status)
        unwritten = (now.size, now.written) == (self.stamp.size, self.stamp.written)
        return unwritten and self._sample() == self._samples


def _may_be_written(before: os.stat_result, now: os.stat_result) -> bool:
    if (now.st_size, now.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
        return True
    # A backup's hard link or a change of owner must not make every model read itself again.
    explains = ("st_nlink", "st_mode", "st_uid", "st_gid")
    is_explained = any(getattr(now, name) != getattr(before, name) for name in explains)
    return now.st_ctime_ns != before.st_ctime_ns and not is_explained


def check_all(guards: Iterable[Guard]) -> None:
    for guard in guards:
        guard.check()


@contextmanager
def explaining(guards: Iterable[Guard]) -> Iterator[None]:
    """A changed file can make a block fail in any way. The guard's error then names the true cause."""
    try:
        yield
    except Exception:
        check_all(guards)
        raise


@contextmanager
def checking(guards: Iterable[Guard]) -> Iterator[None]:
    """For a block that reads mappings outside the kernels, which check for themselves."""
    with explaining(guards):
        yield
    check_all(guards)
