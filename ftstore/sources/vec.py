"""Vectors as text, one word and its numbers on each line: fastText's .vec, word2vec text and GloVe."""

import codecs
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice, takewhile

import numpy as np

from ftstore.errors import SourceError, quoted
from ftstore.format import assemble
from ftstore.io.blobs import Blob
from ftstore.io.disk import Scratch
from ftstore.io.faults import naming
from ftstore.io.packing import HEAD_BYTES
from ftstore.sources import parsing_kernels
from ftstore.sources.base import Source, check_lengths, check_range, check_row_count, check_shape, source_of
from ftstore.system.limits import MAX_ROWS

MAX_LINE_BYTES = 8_000_000
_LINE = re.compile(rb"([^\r\n]*)(\r\n?|\n|)")
_HEADER = re.compile(rb"\s*(\d{1,30})\s+(\d{1,30})\s*")
_WHOLE = re.compile(rb"[-+]?(\d+|\d{1,3}(,\d{3})+)")
_VERSION = re.compile(rb"[1-9]\d*\.\d*")
_NAME = re.compile(rb"Nan|[Ii]nfinity")
_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103


def matches(head: bytes) -> bool:
    """Whether the first line is a header or ends in a number."""
    line = _line_at(head.removeprefix(codecs.BOM_UTF8).lstrip(), 0)[0]
    fields = line.split()
    if len(head) == HEAD_BYTES and head.endswith(line):
        del fields[-1:]  # the head may end inside a number
    return len(fields) > 1 and b"\0" not in line and bool(parsing_kernels.NUMBER_LIKE.fullmatch(fields[-1]))


def has_rows(head: bytes) -> bool:
    """A stricter test, for use among other files: a README's first line may end in a number too."""
    lines = [line for line in head.splitlines() if line.strip()]
    whole = lines[:-1] if len(head) == HEAD_BYTES else lines
    return matches(head) and all(map(matches, whole[:3]))


def read(blob: Blob) -> Source:
    return read_blocks(blob.blocks("parsing"), blob.scratch)


def read_blocks(blocks: Generator[bytes, None, None], scratch: Scratch) -> Source:
    parser = _Parser()
    with closing(blocks):  # clears the progress bar before an error is shown
        rows = scratch.spool(parser.rows(blocks))
    if parser.declared is not None:
        check_row_count(parser.declared, parser.found)
    if not parser.found:
        raise SourceError("it holds no vectors")
    lengths = np.concatenate(parser.lengths)
    words = assemble.gather(np.concatenate(parser.words), np.cumsum(lengths) - lengths, lengths)
    first = list(islice(words.each(), 100))
    fractions = sum(b"." in word and bool(parsing_kernels.NUMBER_LIKE.fullmatch(word)) for word in first)
    if parser.declared is None and 2 * fractions > len(first):
        raise SourceError(f"it is a table of numbers with no words: its first row begins {quoted(first[0])}")
    if first[1:] and all(len(word) > 2 and word[0] == word[-1] == ord('"') for word in first):
        raise SourceError(f"its words are in quotes, as in {quoted(first[0])}; save it without them")
    if 1 < parser.found == parser.numbered_without_tab:
        raise SourceError(
            f"every row has a number too many, as in {quoted(first[0])}; "
            "if the words do end in numbers, put a tab after each"
        )
    table = assemble.dense_table(rows.view("<f4").reshape(-1, parser.dim))
    remark = f"words that end in a number, such as {quoted(parser.first_numbered)}: {parser.numbered:,}"
    source = source_of("text", parser.dim, words, table, size=parser.size)
    return source._replace(remarks=(remark,) if parser.numbered else ())


class _Parser:
    """Turns blocks of text into blocks of rows, and keeps the words."""

    def __init__(self) -> None:
        self.dim = self.found = self.size = self.lines = 0
        self.declared: int | None = None
        self.doubt = ""  # for messages, if a bad first row may have given a wrong dimension
        self.words: list[np.ndarray] = []
        self.lengths: list[np.ndarray] = []
        self.first_row = b""  # shows how this file is written
        self.numbered = self.numbered_without_tab = 0  # words of several fields, the last a number
        self.first_numbered = b""

    def rows(self, blocks: Iterator[bytes]) -> Iterator[np.ndarray]:
        for text in self._whole_lines(blocks):
            at = 0 if self.dim else self._start(text)
            if not self.first_row:
                self.first_row = _line_at(text[at:].lstrip(), 0)[0].rstrip()
            while at < len(text):
                data = np.frombuffer(text, np.uint8, offset=at)
                rows, spans, lines, end = parsing_kernels.text_rows(data, self.dim)
                self.lines, at = self.lines + lines, at + end
                self._keep(assemble.gather(data, spans[:, 0], spans[:, 1]).data, spans[:, 1].copy())
                yield rows
                if at < len(text):
                    line, at = _line_at(text, at)
                    yield self._numbered_row(line.strip())

    def _keep(self, words: np.ndarray, lengths: np.ndarray) -> None:
        check_lengths(lengths, self.found)
        self.words.append(words)
        self.lengths.append(lengths)
        self.found += len(lengths)
        check_range("the number of rows", self.found, 0, MAX_ROWS)

    def _numbered_row(self, line: bytes) -> np.ndarray:
        """A line at which the scanner stopped: an error, unless its word ends in a number (`Apollo 11`)."""
        self.lines += 1
        word, *values = line.rsplit(None, self.dim)
        rows = parsing_kernels.text_rows(
            np.frombuffer(b" ".join([b"w", *values, b"\n"]), np.uint8), self.dim
        )[0]
        tabbed = _tab_follows(word, line)
        first_word, *first_values = self.first_row.rsplit(None, self.dim)
        if len(rows) != 1 or len(values) < self.dim or b"\t" in word:
            settled = False
        elif tabbed and self.found and _tab_follows(first_word, self.first_row):
            settled = True
        elif tabbed:
            settled = _tab_ends_word(line, first_values)
        else:
            settled = self.declared is not None and _ends_unlike(word, values + first_values)
        if not settled:
            raise SourceError(f"line {self.lines:,}: {_fault(line.split(), self.dim)}{self.doubt}")
        self._keep(np.frombuffer(word, np.uint8), np.array([len(word)]))
        self.first_numbered = self.first_numbered or word
        self.numbered += 1
        self.numbered_without_tab += not tabbed
        return rows

    def _whole_lines(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        rest = b""
        for block in blocks:
            text = rest + (block if self.size else block.removeprefix(codecs.BOM_UTF8))
            self.size += len(block)
            # A CR at the very end may be half of a CRLF.
            end = (text.rfind(b"\n") + 1) or (text.rfind(b"\r", 0, -1) + 1)
            rest = text[end:]
            yield text[:end]
            if len(rest) > MAX_LINE_BYTES:
                raise SourceError(f"line {self.lines + 1:,} is over the limit of {MAX_LINE_BYTES:,} bytes")
        yield rest + b"\n"

    def _start(self, text: bytes) -> int:
        """Learn the dimension from the first line that is not blank. Returns where the rows begin."""
        at = 0
        while at < len(text) and not self.dim:
            line, end = _line_at(text, at)
            fields = line.split()
            with naming(f"line {self.lines + 1:,}"):
                if header := _HEADER.fullmatch(line):
                    self.declared, self.dim = int(header[1]), int(header[2])
                    check_shape(self.declared, self.dim)
                elif fields and not _numbers_columns(fields, _line_at(text, end)[0]):
                    self.dim = _final_numbers(fields)
                    after_tab = len(line.strip().partition(b"\t")[2].split())
                    if 0 < after_tab < self.dim and _tab_ends_word(line.strip(), []):
                        self.dim = after_tab
                    check_shape(0, self.dim)
                    if len(fields) > self.dim + 1:
                        word = quoted(b" ".join(fields[: -self.dim]))
                        self.doubt = f" (the word on line {self.lines + 1:,} was taken to be {word})"
                    break
            self.lines += 1
            at = end
        return at


def _line_at(text: bytes, at: int) -> tuple[bytes, int]:
    """The line that starts at `at`, and where the next one starts."""
    match = next(_LINE.finditer(text, at))
    return match[1], match.end()


def _numbers_columns(fields: list[bytes], following: bytes) -> bool:
    """pandas heads a table with 0, 1, 2 and so on, after the name of its index if it has one."""
    numbers = fields if fields[0] == b"0" else fields[1:]
    return len(numbers) > 2 and numbers == [b"%d" % n for n in range(len(numbers))] and b"." in following


def _final_numbers(fields: list[bytes]) -> int:
    return sum(1 for _ in takewhile(parsing_kernels.NUMBER_LIKE.fullmatch, reversed(fields[1:])))


def _tab_follows(word: bytes, line: bytes) -> bool:
    return line[len(word) :].lstrip(b" ").startswith(b"\t")


def _tab_ends_word(line: bytes, other_values: list[bytes]) -> bool:
    """Some files have a space after the word and tabs between the values, so a first tab is no proof."""
    word, _, rest = line.partition(b"\t")
    values = rest.split()
    return (len(values) > 1 and b"\t" not in rest.strip()) or _ends_unlike(word, values + other_values)


def _ends_unlike(word: bytes, values: list[bytes]) -> bool:
    """Whether the numbers at the end of `word` are all written otherwise than `values`."""
    decimals = sorted(len(value.partition(b".")[2]) for value in values)
    fields = word.split()

    def unlike(field: bytes) -> bool:
        if _WHOLE.fullmatch(field):  # %g writes a zero so, among values that have decimals
            return decimals[(len(values) - 1) // 4] > 0 and field not in values
        if _VERSION.fullmatch(field):
            return len(field.partition(b".")[2]) + 2 <= decimals[(len(values) - 1) // 2]
        return bool(_NAME.fullmatch(field))

    return all(map(unlike, fields[len(fields) - _final_numbers(fields) :]))


def _fault(fields: list[bytes], dim: int) -> str:
    """Why the scanner stopped at this line."""
    word, numbers = quoted(fields[0]), _final_numbers(fields)
    for field in fields[max(1, len(fields) - dim) :]:
        if not parsing_kernels.NUMBER_LIKE.fullmatch(field):
            return f"{word} should have {dim:,} values, but {quoted(field)} is not a number"
        if b"," in field:
            return f"{word} has the value {quoted(field)}; write numbers with a decimal point, not a comma"
        if not abs(float(field)) < _FLOAT32_OVERFLOW:
            return f"{word} has the value {quoted(field)}, which is not a finite float32"
    if numbers == dim:
        return f"{word} has an extra column, {quoted(fields[-dim - 1])}, before its last {dim:,} values"
    cause = "a number could be a value or part of the word, so put a tab after each word"
    if numbers < dim:
        cause = "the file may be cut short. If you cut it yourself, remove this line"
    return f"{word} should have {dim:,} values but has {numbers:,}; {cause}"
