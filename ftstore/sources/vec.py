"""Vectors as text, one word and its numbers on each line: fastText's .vec, word2vec text and GloVe.

A word may end in a number if a tab follows it and spaces part the values. Otherwise a header or a tab must
show where the word ends, and its number must have far fewer decimals than the values. If every word would end
in a number, the file has a column too many, unless they are a series such as Node 1, Node 2.

Any line ends, a BOM, blank lines, extra spaces and pandas' line of column numbers change nothing. Values are
rounded to float32 exactly as gensim rounds them.
"""

import codecs
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice, takewhile

import numpy as np

from ftstore.errors import SourceError, quoted
from ftstore.format import assemble
from ftstore.io.blobs import Blob
from ftstore.io.compression import HEAD_BYTES
from ftstore.io.faults import naming
from ftstore.io.lines import line_blocks
from ftstore.io.scratch import Scratch
from ftstore.sources import parsing_kernels
from ftstore.sources.base import Source, check_lengths, check_range, check_row_count, check_shape, source_of
from ftstore.system.limits import MAX_ROWS

MAX_LINE_BYTES = 8_000_000
_LINE = re.compile(rb"([^\r\n]*)(\r\n?|\n|)")
_HEADER = re.compile(rb"\s*(\d{1,30})\s+(\d{1,30})\s*")
_WHOLE = re.compile(rb"[-+]?\d+")
# Numbers that names end in: Apollo 11, Fortune 1,000, Web 2.0, Li Nan.
_NUMBER_IN_NAME = re.compile(rb"[-+]?\d+(,\d{3})*|[1-9]\d*\.\d*|Nan|[Ii]nfinity")
_MORE_DECIMALS = 3  # times as many as a number in a name has; no program writes values so unevenly
_DISTINCT = (
    0.9  # if this share of the words differ without their numbers, the numbers are not what names them
)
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
    parser.check_numbered(first)
    parser.check_repeats(first)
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
        self.unless_series = ""  # the fault of a row that is sound only if all the words are numbered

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
        if len(rows) != 1 or len(values) < self.dim or b"\t" in word:
            raise SourceError(self._fault_of(line))
        tabbed = _tab_follows(word, line)
        marked = tabbed or self.declared is not None  # a tab or the header says where the word ends
        first_values = self.first_row.rsplit(None, self.dim)[1:]
        if not (tabbed and self._tabs_end_words(line)) and not (
            marked and _is_name(word, values + first_values)
        ):
            if not (marked and self.numbered == self.found and _WHOLE.fullmatch(word.split()[-1])):
                raise SourceError(self._fault_of(line))
            self.unless_series = self.unless_series or self._fault_of(line)
        self._keep(np.frombuffer(word, np.uint8), np.array([len(word)]))
        self.first_numbered = self.first_numbered or word
        self.numbered += 1
        self.numbered_without_tab += not tabbed
        return rows

    def _fault_of(self, line: bytes) -> str:
        return f"line {self.lines:,}: {_fault(line, self.dim)}{self.doubt}"

    def _tabs_end_words(self, line: bytes) -> bool:
        """Some files have a space after the word and tabs between the values, so a first tab is no proof."""
        first_word = self.first_row.rsplit(None, self.dim)[0]
        first_row_shows = _tab_follows(first_word, self.first_row) and not _final_numbers(first_word.split())
        return first_row_shows or _has_lone_tab(line)

    def check_numbered(self, first_words: list[bytes]) -> None:
        """If every word ends in a number, they must be a series (Node 1, Node 2), or that is a column."""
        stems = set(map(_stem, first_words))
        if self.numbered == self.found and len(stems) < _DISTINCT * len(first_words):
            return
        if self.unless_series:
            raise SourceError(self.unless_series)
        if 1 < self.found == self.numbered_without_tab:
            raise SourceError(
                f"every row has a number too many, as in {quoted(first_words[0])}; "
                "if the words do end in numbers, put a tab after each"
            )

    def check_repeats(self, first_words: list[bytes]) -> None:
        """With no header, the numbers of Node 1 and Node 2 pass for values, and the words for duplicates."""
        word, *values = self.first_row.rsplit(None, self.dim - 1)
        repeats = 2 * len(set(first_words)) <= len(first_words)
        if self.declared is None and repeats and values and _is_name(word, values):
            raise SourceError(
                f"most of its words repeat, so {quoted(word)} may be one name; "
                "put a tab after each word, or add a header with the number of rows and the dimension"
            )

    def _whole_lines(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        for block in line_blocks(map(self._counted, blocks), MAX_LINE_BYTES):
            # The scanner takes a row only when it sees its end.
            yield block.data if block.data.endswith(b"\n") else block.data + b"\n"

    def _counted(self, block: bytes) -> bytes:
        self.size += len(block)
        return block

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
                    self.dim = _dimension(line.strip(), _line_at(text, end)[0])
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


def _dimension(line: bytes, following: bytes) -> int:
    """Of a file with no header: the numbers that end its first row, but for those of a name before a tab."""
    numbers = _final_numbers(line.split())
    word, _, rest = line.partition(b"\t")
    values = rest.split()
    if not 0 < len(values) < numbers:
        return numbers
    is_series = _stem(word) == _stem(following.partition(b"\t")[0]) and _WHOLE.fullmatch(word.split()[-1])
    return len(values) if _has_lone_tab(line) or _is_name(word, values) or is_series else numbers


def _has_lone_tab(line: bytes) -> bool:
    """Whether spaces part the values, so that the tab can only be there to end the word."""
    rest = line.partition(b"\t")[2].strip()
    return len(rest.split()) > 1 and b"\t" not in rest


def _stem(word: bytes) -> bytes:
    """Without its last field."""
    return b" ".join(word.split()[:-1])


def _is_name(word: bytes, values: list[bytes]) -> bool:
    """Whether the numbers at the end of `word` have too few decimals to be more of these `values`."""
    # With an exponent, even 1e-05 is not written as in a name.
    fewest = min((_decimals(value) for value in values if b"e" not in value.lower()), default=_MORE_DECIMALS)
    fields = word.split()
    return fewest > 0 and all(
        _NUMBER_IN_NAME.fullmatch(number) and _MORE_DECIMALS * _decimals(number) <= fewest
        for number in fields[len(fields) - _final_numbers(fields) :]
    )


def _decimals(number: bytes) -> int:
    return len(number.partition(b".")[2])


def _fault(line: bytes, dim: int) -> str:
    """Why the scanner stopped at this line."""
    fields = line.split()
    word, numbers = quoted(fields[0]), _final_numbers(fields)
    name, *cells = line.split(b"\t")
    for cell in cells if len(fields) > dim + 1 else ():
        if not all(map(parsing_kernels.NUMBER_LIKE.fullmatch, cell.split())):
            return f"{quoted(name)} has the cell {quoted(cell)}; only numbers may follow a tab"
    for field in fields[max(1, len(fields) - dim) :]:
        if not parsing_kernels.NUMBER_LIKE.fullmatch(field):
            return f"{word} should have {dim:,} values, but {quoted(field)} is not a number"
        if b"," in field:
            return f"{word} has the value {quoted(field)}; write numbers with a decimal point, not a comma"
        if not abs(float(field)) < _FLOAT32_OVERFLOW:
            return f"{word} has the value {quoted(field)}, which is not a finite float32"
    cause = "a number could be a value or part of the word, so put a tab after each word, and nowhere else"
    if numbers < dim:
        cause = "the file may be cut short. If you cut it yourself, remove this line"
    return f"{word} should have {dim:,} values but has {numbers:,}; {cause}"
