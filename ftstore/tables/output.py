"""Where results go: a file that appears only when it is complete, or a stream."""

import io
import os
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, Any, NamedTuple, cast

from ftstore.errors import WriteError
from ftstore.io import disk
from ftstore.io.compression import packer, split_suffixes, zstd
from ftstore.tables.batches import Selection

_STANDARD_OUTPUT = ("-", "/dev/stdout")


class Output(NamedTuple):
    file: IO[bytes]
    format: str
    selection: Selection
    scratch: str | None  # a folder with room for a copy of the output
    is_shard: bool = False  # then other shards may give a type to a column that has none here


def is_file(target: str) -> bool:
    """Whether output to `target` makes a file, and does not go to a stream."""
    if target in _STANDARD_OUTPUT:
        return False
    status = _status(target, sys.stdout)
    return not (status and (stat.S_ISFIFO(status.st_mode) or stat.S_ISCHR(status.st_mode)))


@contextmanager
def destination(target: str, inputs: Sequence[str], *, seeks: bool = False) -> Iterator[IO[bytes]]:
    """Open `target`, unless it is one of `inputs` or is in a folder among them. "-" is a standard stream."""
    standard = target in _STANDARD_OUTPUT
    name = "standard output" if standard else target
    status = _status("-" if standard else target, sys.stdout)
    for path in inputs:
        other = _status(path, sys.stdin)
        if status and other and stat.S_ISREG(status.st_mode) and os.path.samestat(status, other):
            raise WriteError(f"{name}: cannot write: it is also an input")
    if not standard:
        check_outside(target, inputs)
    if is_file(target):
        with disk.replacing(target) as file:
            yield file
        return
    if seeks:
        raise WriteError(
            f"{name}: cannot write: this format begins with its row count, so -o must name a file"
        )
    try:
        if standard:
            yield sys.stdout.buffer
        else:
            with open(target, "wb") as stream:
                yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        raise WriteError(f"{name}: cannot write: {error.strerror or error}") from error


@contextmanager
def packed(file: IO[bytes], name: str) -> Iterator[IO[bytes]]:
    """`file`, or if its name asks for compression, a file that packs each write into it."""
    compression = split_suffixes(name)[1]
    if compression == ".zst":
        # One frame, since some readers stop after the first without a word. Level 1 takes half the time of 3.
        setting = zstd().CompressionParameter
        frame = zstd().ZstdCompressor(options={setting.compression_level: 1, setting.checksum_flag: 1})
        yield cast(IO[bytes], _Packed(file, partial(frame.compress, mode=frame.FLUSH_BLOCK)))
        send(file, frame.flush())
    else:
        yield cast(IO[bytes], _Packed(file, packer(compression))) if compression else file


class _Packed(io.RawIOBase):
    def __init__(self, file: IO[bytes], pack: Callable[[bytes], bytes]) -> None:
        self._file, self._pack = file, pack
        send(file, pack(b""))  # with no rows, the file must still be valid

    def write(self, data: Any) -> int:
        send(self._file, self._pack(data))
        return len(data)


def send(file: IO[bytes], data: bytes | bytearray | memoryview) -> None:
    """Write a batch now: a reader may be waiting for it, and a disk can start on it."""
    unsent = memoryview(data).cast("B")
    size = len(unsent)
    while unsent:  # under `python -u`, standard output is unbuffered and may take a part only
        unsent = unsent[file.write(unsent) :]
    file.flush()
    with suppress(OSError):  # a pipe has no disk behind it
        disk.start_writeback(file, size)


def _status(path: str, standard: IO[str]) -> os.stat_result | None:
    try:
        return os.stat(standard.fileno() if path == "-" else path)
    except OSError:
        return None


def check_outside(target: str, inputs: Sequence[str]) -> None:
    """A folder among the inputs is a store."""
    for path in filter(os.path.isdir, inputs):
        if is_inside(target, path):
            raise WriteError(f"{target}: cannot write: it is inside the store {path}")


def is_inside(path: str, folder: str) -> bool:
    return os.path.realpath(path).startswith(os.path.join(os.path.realpath(folder), ""))
