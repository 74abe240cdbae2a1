"""gzip, bzip2, xz and zstd: known by their content when read, and by a name's suffix when written."""

import io
import os
import re
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import IO, Any

from ftstore.errors import MissingExtraError, SourceError

HEAD_BYTES = 65_536  # enough to tell any format
MAX_STREAM_BYTES = 200 * 10**9  # of a download or an unpacked file
MAX_LAYERS = 3  # of compression, or of archives, one inside another
ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
# Each suffix's module, which is loaded when needed, and first bytes. pzstd begins with a frame to skip.
_FORMATS = {
    ".gz": ("gzip", rb"\x1f\x8b"),
    ".bz2": ("bz2", rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    ".xz": ("lzma", rb"\xfd7zXZ\x00"),
    ".zst": (_ZSTD, rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
}
_SPELLINGS = {".gzip": ".gz", ".bzip2": ".bz2", ".bzip": ".bz2", ".zstd": ".zst"}
_ZSTD_WINDOW_BITS = 31  # `zstd --long=31`, with which large corpora are published


def zstd() -> Any:
    return _module(".zst")


def zstd_errors() -> list[type[Exception]]:
    """None can have been raised unless the module is loaded, and it need not be installed."""
    return [sys.modules[_ZSTD].ZstdError] if _ZSTD in sys.modules else []


def _module(compression: str) -> Any:
    try:
        return import_module(_FORMATS[compression][0])
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith("backports"):
            raise
        raise MissingExtraError.left_out("zstd", _ZSTD) from None


def compression_of(head: bytes) -> str | None:
    return next((suffix for suffix, (_, magic) in _FORMATS.items() if re.match(magic, head)), None)


class Peeked(io.BufferedReader):
    """Shows a stream's first bytes without seeking, and without waiting for a pipe to fill a buffer.

    `advance` is told how many bytes are read. Closing this leaves the stream open.
    """

    def __init__(self, stream: Any, advance: Callable[[int], object] | None = None) -> None:
        self.head: bytes = stream.read1(HEAD_BYTES)
        super().__init__(_Rejoined(self.head, stream, advance))


class _Rejoined(io.RawIOBase):
    def __init__(self, head: bytes, rest: Any, advance: Callable[[int], object] | None) -> None:
        self._head, self._rest, self._advance = io.BytesIO(head), rest, advance
        self._is_empty = not head

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._is_empty:  # at a terminal, reading again after the end of input would wait for a second one
            return 0
        piece = self._head.read(len(buffer)) or self._rest.read1(len(buffer))
        buffer[: len(piece)] = piece
        if self._advance:
            self._advance(len(piece))
        return len(piece)


def unpacked(stream: Peeked) -> Peeked:
    """What is inside every layer of gzip, bzip2, xz and zstd; `stream` itself if it has none."""
    layers = 0
    while compression := compression_of(stream.head):
        check_layers(layers)
        stream, layers = Peeked(_decompressing(stream, compression)), layers + 1
    return stream


def _decompressing(stream: IO[bytes], compression: str) -> IO[bytes]:
    """Read the pieces in `stream` as one. Closing the result leaves `stream` open."""
    module = _module(compression)
    if compression == ".gz":
        return module.open(stream)
    if compression == ".zst":
        options = {module.DecompressionParameter.window_log_max: _ZSTD_WINDOW_BITS}
        return io.BufferedReader(_Pieces(stream, partial(module.ZstdDecompressor, options=options)))
    start = module.BZ2Decompressor if compression == ".bz2" else module.LZMADecompressor
    return io.BufferedReader(_Pieces(stream, start))


class _Pieces(io.RawIOBase):
    """The standard library's readers can take a damaged piece for the end of the file, and say nothing."""

    def __init__(self, stream: Any, start: Callable[[], Any]) -> None:
        self._stream, self._start, self._piece = stream, start, start()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            packed = b""
            if self._piece.eof:
                packed = self._piece.unused_data
                while not (packed := packed.lstrip(b"\0")):  # padding
                    if not (packed := self._stream.read1(HEAD_BYTES)):
                        return 0
                self._piece = self._start()
            elif self._piece.needs_input and not (packed := self._stream.read1(HEAD_BYTES)):
                raise EOFError
            if plain := self._piece.decompress(packed, len(buffer)):
                buffer[: len(plain)] = plain
                return len(plain)


def split_suffixes(name: str) -> tuple[str, str]:
    """What a name says of the content and of its packing: (".csv", ".gz"), or (".csv", "")."""
    stem, suffix = os.path.splitext(name.lower())
    packing = _SPELLINGS.get(suffix, suffix)
    return (os.path.splitext(stem)[1], packing) if packing in (*_FORMATS, ".zip") else (suffix, "")


def unpacked_name(name: str) -> str:
    """The name without the suffix of its packing."""
    return os.path.splitext(name)[0] if split_suffixes(name)[1] else name


def packer(compression: str) -> Callable[[bytes], bytes]:
    """Packs a block alone, for speed and on any thread. Such pieces, end to end, make a valid file."""
    if not compression:
        return bytes
    module = _module(compression)
    if compression == ".zst":  # the others always have a checksum
        return partial(module.compress, options={module.CompressionParameter.checksum_flag: 1})
    settings = {".gz": {"compresslevel": 1, "mtime": 0}, ".bz2": {}, ".xz": {"preset": 1}}
    return partial(module.compress, **settings[compression])


def check_layers(layers: int) -> None:
    if layers >= MAX_LAYERS:
        raise SourceError(f"it is packed more than {MAX_LAYERS} times over")


def check_size(size: int) -> None:
    if size > MAX_STREAM_BYTES:
        raise SourceError(f"it holds more than the limit of {MAX_STREAM_BYTES:,} bytes")
