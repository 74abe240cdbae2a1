"""Users' text files: corpora, word lists and word pairs."""

import codecs
import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from ftstore.errors import SourceError, quoted
from ftstore.io.disk import StrPath
from ftstore.sources import streams
from ftstore.sources.base import naming

MAX_LINE_CHARACTERS = 10**9  # the text8 and fil9 corpora are each one line
_ASCII_SPACE = " \t\v\f"
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_SURROGATE = re.compile("[\udc80-\udcff]")
_WIDE_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_NUMBER = r"[-+]?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?"
_COUNTED = re.compile(rf"(.*[^ \t])[ \t]+{_NUMBER}")
# Any of these can be a word, but not most of a list's words.
_NOT_A_WORD = re.compile(
    rf"""\t | [^\ ][,;][^\ ] | ,.*, | .[,:]$ | ^["'\[{{].*["'\]}}]$ | ^{_NUMBER}\  | \ {_NUMBER}$""",
    re.VERBOSE,
)
_SENTENCE_WORDS = 6


@contextmanager
def open_bytes(path: StrPath) -> Iterator[IO[bytes]]:
    """The uncompressed bytes of a text file. "-" is standard input.

    Errors inside the block are put down to this file, so do nothing there but read it.
    """
    with naming(_name(path)), streams.reading(), ExitStack() as stack:
        file = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        yield _unpacked(file, stack)


def read_lines(path: StrPath) -> Iterator[str]:
    """Stream the lines of a UTF-8 file, compressed or not, without their ends. "-" is standard input.

    Bytes that are not UTF-8 pass through as surrogates. Raises SourceError if the file is missing,
    damaged, UTF-16 or binary.
    """
    with open_bytes(path) as stream:
        text = io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape")
        number = 0
        while line := text.readline(MAX_LINE_CHARACTERS + 1):
            number += 1
            if len(line) > MAX_LINE_CHARACTERS:
                raise SourceError(f"line {number:,} is over the limit of {MAX_LINE_CHARACTERS:,} characters")
            yield line.removesuffix("\n")


def read_word_list(path: StrPath) -> list[str]:
    """The words of a file with one on each line, in order, without blank lines and repeats.

    Every word may be followed by its count, as GloVe and gensim write it. Raises SourceError for a file
    in another layout, whose lines would pass for words that no model has.
    """
    lines = list(dict.fromkeys(filter(None, (line.strip(_ASCII_SPACE) for line in read_lines(path)))))
    with naming(_name(path)):
        if not lines:
            raise SourceError("it holds no words")
        counted = [match[1] for match in map(_COUNTED.fullmatch, lines) if match]
        if 2 * len(counted) > len(lines) > len(counted):
            bare = next(line for line in lines if not _COUNTED.fullmatch(line))
            raise SourceError(
                f"most lines end in a count, but {quoted(bare)} does not; give every word a count, or none"
            )
        words = counted if len(counted) == len(lines) else lines
        odd = [line for line, word in zip(lines, words, strict=True) if _is_odd(word, line)]
        if words is lines:  # running text, or all the words on one line
            most = _SENTENCE_WORDS if lines[1:] else 3
            odd = max(odd, [line for line in lines if line.count(" ") + 1 >= most], key=len)
        if 2 * len(odd) > len(lines):
            raise SourceError(
                f"most lines are like {quoted(odd[0])}; a word list has one word on each line, "
                "with no quotes. If these are the words, put a tab and a count after each"
            )
        words = list(dict.fromkeys(words))
        if 2 * len(words) <= len(lines):
            raise SourceError(
                f"the number in {quoted(lines[0])} could be a count, but the words would then repeat; "
                "list each word once, with a tab and a count after it"
            )
    return words


def _is_odd(word: str, line: str) -> bool:
    """A lone tab before the count shows where the word ends, whatever the word looks like."""
    return not (line.startswith("\t", len(word)) and "\t" not in word) and bool(_NOT_A_WORD.search(word))


def _name(path: StrPath) -> str:
    return "standard input" if path == "-" else os.fspath(path)


def check_not_wide(head: bytes) -> None:
    if head.startswith(_WIDE_BOMS):
        raise SourceError("it is UTF-16 or UTF-32 text; save it as UTF-8")


def check_utf8(line: str, number: int) -> None:
    """For files where another encoding would give plausible but wrong results."""
    if not line.isascii() and _SURROGATE.search(line):
        raise SourceError(f"line {number:,} is not UTF-8; save the file as UTF-8")


def is_binary(head: bytes) -> bool:
    """Web text has a stray control byte here and there; in binary data a tenth of the bytes are such."""
    return len(_CONTROL.findall(head)) > 1 + len(head) // 32


class _Peeked(io.RawIOBase):
    """Shows a stream's first bytes without seeking, and without waiting for a pipe to fill a buffer."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.head: bytes = stream.read1(streams.HEAD_BYTES)
        self._unread = io.BytesIO(self.head)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # At a terminal, reading again after the end of input would wait for a second one.
        piece = self.head and (self._unread.read(len(buffer)) or self._stream.read1(len(buffer)))
        buffer[: len(piece)] = piece
        return len(piece)


def _unpacked(file: IO[bytes], stack: ExitStack, layers: int = 0) -> IO[bytes]:
    peeked = _Peeked(file)
    stream = io.BufferedReader(peeked)
    if compression := streams.compression_of(peeked.head):
        inner = streams.decompressing(stream, compression)
    elif peeked.head.startswith(streams.ZIP_MAGIC):
        if layers or not file.seekable():
            raise SourceError("a zip cannot be read from a pipe or from inside another file; unpack it first")
        from ftstore.sources.archives import only_text_member

        inner = only_text_member(file)
    else:
        check_not_wide(peeked.head)
        if is_binary(peeked.head):
            raise SourceError("it is binary data or UTF-16, not UTF-8 text")
        return stream
    streams.check_layers(layers)
    return _unpacked(stack.enter_context(inner), stack, layers + 1)
