"""The bytes of a file, wherever it is and however it is compressed."""

import io
import os
import stat
from collections.abc import Callable, Generator, Iterator
from functools import cached_property
from typing import IO, Any

import numpy as np

from ftstore.errors import SourceError
from ftstore.io.compression import HEAD_BYTES, Peeked, check_size, compression_of, unpacked
from ftstore.io.faults import reading
from ftstore.io.guards import SourceGuard
from ftstore.io.mapping import open_to_map
from ftstore.io.scratch import Scratch
from ftstore.system.progress import progress

BLOCK_BYTES = 2_000_000


class _View(io.RawIOBase):
    """A seekable file over an array. Unlike BytesIO, it does not copy the array."""

    def __init__(self, data: np.ndarray) -> None:
        self._data = data.data
        self._at = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        at = offset + (0, self._at, len(self._data))[whence]
        if at < 0:
            raise OSError("an offset points before the start of the file")
        self._at = at
        return at

    def readinto(self, buffer: Any) -> int:
        piece = self._data[self._at : self._at + len(buffer)]
        buffer[: len(piece)] = piece
        self._at += len(piece)
        return len(piece)


def view(data: np.ndarray) -> IO[bytes]:
    return io.BufferedReader(_View(data))


def _blocks(stream: IO[bytes] | io.BufferedIOBase, label: str, total: int | None = None) -> Iterator[bytes]:
    size = 0
    with progress(label, total, "B") as advance:
        while block := stream.read(BLOCK_BYTES):
            size += len(block)
            check_size(size)
            advance(len(block))
            yield block


class Blob:
    """One file's bytes, given as a mapping or as a way to stream them. Nothing is unpacked until asked."""

    def __init__(
        self,
        content: np.ndarray | Callable[[], IO[bytes]],
        scratch: Scratch,
        path: str,
        find: Callable[[str], "Blob"],
    ) -> None:
        self._content = content
        self.scratch = scratch
        self.path = path  # on disk, in a URL or in an archive
        self.find = find  # opens another path of the same kind, such as a side file's

    def open(self) -> IO[bytes]:
        return view(self._content) if isinstance(self._content, np.ndarray) else self._content()

    @cached_property
    def head(self) -> bytes:
        with reading(), self.open() as stream:
            return stream.read(HEAD_BYTES)

    def blocks(self, label: str = "unpacking") -> Generator[bytes, None, None]:
        total = len(self._content) if isinstance(self._content, np.ndarray) else None
        with reading(), self.open() as stream:
            yield from _blocks(stream, label, total)

    @property
    def data(self) -> np.ndarray:
        """All the bytes, as a read-only mapping."""
        if not isinstance(self._content, np.ndarray):
            self._content = self.scratch.spool(self.blocks())
        return self._content

    def unpacked(self) -> "Blob":
        """What is inside any gzip, bzip2, xz or zstd compression."""
        if compression_of(self.head) is None:
            return self
        return Blob(lambda: unpacked(Peeked(self.open())), self.scratch, self.path, self.find)


def read_json(blob: Blob, kind: type) -> Any:
    import json

    try:
        value = json.loads(blob.data.tobytes())
    except (ValueError, RecursionError) as error:
        raise SourceError("it is not JSON, or is cut short") from error
    if not isinstance(value, kind):
        raise SourceError(f"it should hold a {kind.__name__}, not a {type(value).__name__}")
    return value


def local_file(path: str, scratch: Scratch, opened: list[str]) -> Blob:
    """Map a file, or spool a pipe. `opened` collects its path and those of the files found through it."""
    with reading(), open(path, "rb", opener=open_to_map) as file:
        status = os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode) and status.st_size:
            guard = SourceGuard(file.fileno(), path)
            scratch.guards.append(guard)
            data = np.frombuffer(guard.buffer, np.uint8)
        elif stat.S_ISCHR(status.st_mode):
            raise SourceError("it is a device, not a file")
        else:
            data = scratch.spool(_blocks(file, "reading"))
    opened.append(path)
    return Blob(data, scratch, path, lambda other: local_file(other, scratch, opened))


def remote_file(url: str, scratch: Scratch) -> Blob:
    from urllib.parse import urlsplit

    from ftstore.io.download import download_to_scratch

    data, parts = download_to_scratch(url, scratch), urlsplit(url)
    return Blob(
        data, scratch, parts.path, lambda path: remote_file(parts._replace(path=path).geturl(), scratch)
    )
