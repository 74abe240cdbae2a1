"""Users' text files, as blocks or lines: UTF-8, with or without a BOM, compressed or not."""

import codecs
import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any, NamedTuple

import numpy as np

from ftstore.errors import SourceError
from ftstore.io.compression import ZIP_MAGIC, Peeked, split_suffixes, unpacked
from ftstore.io.disk import StrPath
from ftstore.io.faults import CUT_SHORT, naming, reading

MAX_LINE_BYTES = 10**9  # the text8 and fil9 corpora are each one line
NOT_UTF8 = "is not UTF-8; save it as UTF-8, or pass --raw-bytes to take it as it is"
BOM = "\ufeff"
_LF, _CR = b"\n", b"\r"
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
        if split_suffixes(os.fspath(path))[1]:
            _check_downloaded(file)
        stream = Peeked(file, advance)
        if stream.head.startswith(ZIP_MAGIC) and file.seekable():
            from ftstore.io.archives import only_text_member

            stream = Peeked(stack.enter_context(only_text_member(file)))
        stream = unpacked(stream)
        _check_text(stream.head)
        yield stream


def _check_text(head: bytes) -> None:
    if head.startswith(ZIP_MAGIC):
        raise SourceError("a zip cannot be read from a pipe or from inside another file; unpack it first")
    check_not_wide(head)
    if is_binary(head):
        raise SourceError("it is binary data or UTF-16, not UTF-8 text")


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
        for block in line_blocks(as_it_arrives(stream)):
            lines = block.text_lines()
            yield from lines if keep_marks else (line.removeprefix(BOM) for line in lines)


class Block(NamedTuple):
    """Whole lines. Only a file's last line may lack its end."""

    data: bytes
    lines_before: int
    line_end: bytes  # LF, as for fastText and `wc`, so that a stray CR shifts no rows; CR if there is no LF

    def byte_lines(self) -> list[bytes]:
        """Each with its end."""
        if self.line_end == _LF:
            return io.BytesIO(self.data).readlines()  # several times as fast as split
        return self.data.splitlines(keepends=True)

    def text(self, errors: str = "surrogateescape") -> str:
        try:
            return self.data.decode("utf-8", errors)
        except UnicodeDecodeError as error:
            number = self.lines_before + self.data.count(self.line_end, 0, error.start) + 1
            raise SourceError(f"line {number:,} {NOT_UTF8}") from None

    def text_lines(self, errors: str = "surrogateescape") -> list[str]:
        """Each without its end, be that LF, CRLF or CR."""
        lines = self.text(errors).split(self.line_end.decode())
        if not lines[-1]:
            lines.pop()
        return [line.removesuffix("\r") for line in lines] if _CR in self.data else lines


def as_it_arrives(stream: Any) -> Iterator[bytes]:
    """A stream's bytes, with no wait for a slow pipe to fill a buffer."""
    while piece := stream.read1(_BLOCK_BYTES):
        yield piece


def line_blocks(pieces: Iterable[bytes], limit: int | None = None) -> Iterator[Block]:
    """The one line splitter: cuts `pieces` anew after line ends, and drops a BOM. `limit` is for a line."""
    lines, pending, line_end = 0, bytearray(), _LF
    limit = limit or MAX_LINE_BYTES
    patience = min(_WAIT_FOR_LINE_FEED_BYTES, limit // 2)
    for piece in pieces:
        if not lines and len(pending) > patience and _LF not in piece and _CR in piece[:-1]:
            line_end = _CR
        if end := piece.rfind(line_end) + 1:
            block = _block(b"".join((pending, memoryview(piece)[:end])), lines, line_end)
            yield block
            # Several times as fast as bytes.count.
            lines += int(np.count_nonzero(np.frombuffer(block.data, np.uint8) == line_end[0]))
            pending.clear()
        pending += piece[end:]
        if len(pending) > limit:
            raise SourceError(f"line {lines + 1:,} is over the limit of {limit:,} bytes")
    # A file with no line feed is one line, or has the line ends of classic Mac OS.
    last = _block(bytes(pending), lines, line_end if lines else _CR)
    if last.data:
        yield last


def _block(data: bytes, lines_before: int, line_end: bytes) -> Block:
    return Block(data if lines_before else data.removeprefix(codecs.BOM_UTF8), lines_before, line_end)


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
