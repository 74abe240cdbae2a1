"""The bytes of a file, wherever it is and however it is compressed."""

import io
import os
import re
import stat
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import IO, Any
from urllib.parse import urlsplit

import numpy as np

from ftstore.errors import FtstoreError, SourceError
from ftstore.format.mapping import map_descriptor
from ftstore.io.disk import Scratch
from ftstore.sources.base import CUT_SHORT
from ftstore.system.progress import progress

HEAD_BYTES = 65_536
BLOCK_BYTES = 2_000_000
MAX_STREAM_BYTES = 200 * 10**9  # of a download or an unpacked file
MAX_LAYERS = 3  # of compression, or of archives, one inside another
TIMEOUT_SECONDS = 60
ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
_COMPRESSIONS = {
    ".gz": re.compile(rb"\x1f\x8b"),
    ".bz2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    ".xz": re.compile(rb"\xfd7zXZ\x00"),
}


class MissingFileError(SourceError):
    """There is no such file, or no such member in an archive."""


@contextmanager
def reading() -> Iterator[None]:
    """Turn what files, decompressors and archives raise into a SourceError."""
    try:
        yield
    except FileNotFoundError as error:
        raise MissingFileError("there is no such file") from error
    except EOFError as error:
        raise SourceError(f"the compressed data ends early; {CUT_SHORT}") from error
    except Exception as error:
        if not _is_damage(error):
            raise
        cause = getattr(error, "strerror", None) or " ".join(str(error).split()) or type(error).__name__
        raise SourceError(f"cannot read: {cause}") from error


def _is_damage(error: Exception) -> bool:
    import lzma
    import tarfile
    import zipfile
    import zlib

    # zipfile raises RuntimeError for a password or an unknown method, and ValueError for bad offsets.
    general = (OSError, OverflowError, MemoryError, RuntimeError, ValueError)
    damage = (*general, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)
    return isinstance(error, damage) and not isinstance(error, FtstoreError)


def compression_of(head: bytes) -> str | None:
    return next((suffix for suffix, magic in _COMPRESSIONS.items() if magic.match(head)), None)


def decompressing(stream: IO[bytes], compression: str) -> IO[bytes]:
    from smart_open.compression import compression_wrapper

    return compression_wrapper(stream, "rb", compression)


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
            if size > MAX_STREAM_BYTES:
                raise SourceError(f"it holds more than the limit of {MAX_STREAM_BYTES:,} bytes")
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

    def unpacked(self, layers: int = 0) -> "Blob":
        """What is inside any gzip, bzip2 or xz compression."""
        compression = compression_of(self.head)
        if compression is None:
            return self
        check_layers(layers)
        inner = Blob(lambda: decompressing(self.open(), compression), self.scratch, self.path, self.find)
        return inner.unpacked(layers + 1)


def check_layers(layers: int) -> None:
    if layers >= MAX_LAYERS:
        raise SourceError(f"it is packed more than {MAX_LAYERS} times over")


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
    with reading(), open(path, "rb") as file:
        status = os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode) and status.st_size:
            data = np.frombuffer(map_descriptor(file.fileno(), status.st_size), np.uint8)
        elif stat.S_ISCHR(status.st_mode):
            raise SourceError("it is a device, not a file")
        else:
            data = scratch.spool(_blocks(file, "reading"))
    opened.append(path)
    return Blob(data, scratch, path, lambda other: local_file(other, scratch, opened))


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def without_secrets(url: str) -> str:
    """The URL with no password and no query, which often holds a signature."""
    return re.sub(r"(?<=://)[^/]*@|[?#].*", "", url, flags=re.DOTALL)


def download(url: str, scratch: Scratch) -> Blob:
    import smart_open.http
    import urllib3

    try:
        parts = urlsplit(url)
        with smart_open.http.open(url, "rb", timeout=TIMEOUT_SECONDS) as stream:
            total = getattr(stream, "content_length", None)
            data = scratch.spool(_blocks(stream, "downloading", total if total and total > 0 else None))
    except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
        raise SourceError(f"cannot download: {network_cause(error)}") from error
    return Blob(data, scratch, parts.path, lambda path: download(parts._replace(path=path).geturl(), scratch))


def network_cause(error: BaseException) -> str:
    """The root of the error; the messages around it are long and repeat the URL's secrets."""
    response = getattr(error, "response", None)
    if response is not None:
        return f"the server answered {response.status_code} {response.reason}"
    while cause := error.__cause__ or error.__context__:
        error = cause
    if type(error).__name__ == "IncompleteRead":
        return "the server closed the connection before the end of the file"
    if isinstance(error, ValueError) and not isinstance(error, OSError):
        return "the URL is not valid"
    return getattr(error, "strerror", None) or re.sub(
        r"https?://\S+", "the URL", " ".join(str(error).split())
    )
