"""Users' text files, as blocks or lines: UTF-8, with or without a BOM, compressed or not."""

import codecs
import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

import numpy as np

from ftstore.errors import SourceError
from ftstore.io import packing
from ftstore.io.disk import StrPath
from ftstore.io.faults import CUT_SHORT, naming, reading

MAX_LINE_BYTES = 10**9  # the text8 and fil9 corpora are each one line
NOT_UTF8 = "is not UTF-8; save it as UTF-8, or pass --raw-bytes to take it as it is"
BOM = "\ufeff"
_BLOCK_BYTES = 512 * 1024
_WAIT_FOR_LINE_FEED_BYTES = 64_000_000  # after this many without one, a file's CRs are its line ends
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_WEB_PAGE = re.compile(rb"\s*<(!doctype html|html|\?xml)", re.IGNORECASE)
_SURROGATE = re.compile("[\udc80-\udcff]")
_WIDE_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


@contextmanager
def open_bytes(path: StrPath, advance: Callable[[int], object] | None = None) -> Iterator[IO[bytes]]:
    """The uncompressed bytes of a text file. "-" is standard input. `advance` counts the bytes read from it.

    Errors inside the block are put down to this file, so do nothing there but read it.
    """
    with naming(name_of(path)), reading(), ExitStack() as stack:
        file = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        if packing.split_suffixes(os.fspath(path))[1]:
            _check_downloaded(file)
        yield _unpacked(file, stack, advance=advance)


def _check_downloaded(file: Any) -> None:
    """What a failed download leaves under the name of a compressed file would pass for plain text."""
    if not (head := file.peek(1)):
        raise SourceError(f"it has no bytes, which no compressed file does; {CUT_SHORT}")
    if _WEB_PAGE.match(head):
        raise SourceError("it is a web page, not a compressed file; its download may have failed")


def read_lines(path: StrPath, *, keep_marks: bool = False) -> Iterator[str]:
    """Stream the lines of a file, without their ends. "-" is standard input.

    Bytes that are not UTF-8 pass through as surrogates. Raises SourceError if the file is missing,
    damaged, UTF-16 or binary. `cat` leaves each file's BOM at the start of a line; `keep_marks` keeps those.
    """
    with open_bytes(path) as stream:
        for lines in split_lines(text_blocks(stream)):
            yield from lines if keep_marks else (line.removeprefix(BOM) for line in lines)


def byte_blocks(stream: Any) -> Iterator[tuple[int, bytes]]:
    """What has arrived, cut after line ends, with the number of lines before it. The last may lack an end."""
    lines, pending, mark = 0, bytearray(), b"\n"
    while (piece := stream.read1(_BLOCK_BYTES)) or pending:
        if (
            not lines
            and len(pending) > _WAIT_FOR_LINE_FEED_BYTES
            and b"\n" not in piece
            and b"\r" in piece[:-1]
        ):
            mark = b"\r"
        end = piece.rfind(mark) + 1
        if piece and not end:
            pending += piece
            if len(pending) > MAX_LINE_BYTES:
                raise SourceError(f"line {lines + 1:,} is over the limit of {MAX_LINE_BYTES:,} bytes")
            continue
        block = b"".join((pending, memoryview(piece)[:end]))
        pending = bytearray(piece[end:])
        if block := block if lines else block.removeprefix(codecs.BOM_UTF8):
            yield lines, block
        if not piece:
            return
        # Several times as fast as bytes.count.
        lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == mark[0]))


def text_blocks(stream: Any, errors: str = "surrogateescape") -> Iterator[str]:
    """As `byte_blocks`, but decoded."""
    for lines, block in byte_blocks(stream):
        try:
            text = block.decode("utf-8", errors)
        except UnicodeDecodeError as error:
            number = lines + block.count(b"\n" if b"\n" in block else b"\r", 0, error.start) + 1
            raise SourceError(f"line {number:,} {NOT_UTF8}") from None
        yield text


def split_lines(blocks: Iterable[str]) -> Iterator[list[str]]:
    """LF or CRLF ends a line, as for fastText, `wc` and `paste`: a stray CR must not shift the rows."""
    mark = ""
    for block in blocks:
        # A file with no line feed is one line, or has classic Mac OS line ends.
        mark = mark or ("\n" if "\n" in block else "\r")
        lines = block.split(mark)
        if not lines[-1]:
            lines.pop()
        yield [line.removesuffix("\r") for line in lines] if "\r" in block else lines


def name_of(path: StrPath) -> str:
    return "standard input" if path == "-" else os.fspath(path)


def check_not_wide(head: bytes) -> None:
    if head.startswith(_WIDE_BOMS):
        raise SourceError("it is UTF-16 or UTF-32 text; save it as UTF-8")


def is_utf8(line: str) -> bool:
    """Whether a line was decoded without escaping any byte."""
    return line.isascii() or not _SURROGATE.search(line)


def check_utf8(line: str, number: int) -> None:
    """For files where another encoding would give plausible but wrong results."""
    if not is_utf8(line):
        raise SourceError(f"line {number:,} is not UTF-8; save the file as UTF-8")


def is_binary(head: bytes) -> bool:
    """Web text has a stray control byte here and there; in binary data a tenth of the bytes are such."""
    return len(_CONTROL.findall(head)) > 1 + len(head) // 32


class _Peeked(io.RawIOBase):
    """Shows a stream's first bytes without seeking, and without waiting for a pipe to fill a buffer."""

    def __init__(self, stream: Any, advance: Callable[[int], object] | None) -> None:
        self._stream, self._advance = stream, advance
        self.head: bytes = stream.read1(packing.HEAD_BYTES)
        self._unread = io.BytesIO(self.head)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # At a terminal, reading again after the end of input would wait for a second one.
        piece = self.head and (self._unread.read(len(buffer)) or self._stream.read1(len(buffer)))
        buffer[: len(piece)] = piece
        if self._advance:
            self._advance(len(piece))
        return len(piece)


def _unpacked(
    file: IO[bytes], stack: ExitStack, layers: int = 0, advance: Callable[[int], object] | None = None
) -> IO[bytes]:
    peeked = _Peeked(file, advance)
    stream = io.BufferedReader(peeked)
    if compression := packing.compression_of(peeked.head):
        inner = packing.decompressing(stream, compression)
    elif peeked.head.startswith(packing.ZIP_MAGIC):
        if layers or not file.seekable():
            raise SourceError("a zip cannot be read from a pipe or from inside another file; unpack it first")
        from ftstore.io.archives import only_text_member

        inner = only_text_member(file)
    else:
        check_not_wide(peeked.head)
        if is_binary(peeked.head):
            raise SourceError("it is binary data or UTF-16, not UTF-8 text")
        return stream
    packing.check_layers(layers)
    return _unpacked(stack.enter_context(inner), stack, layers + 1)
