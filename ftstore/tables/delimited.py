"""A column of a CSV or TSV file."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from ftstore.errors import SourceError
from ftstore.io import cells
from ftstore.io.lines import NOT_UTF8, is_utf8
from ftstore.tables.batches import Batch, Intake, Selection, column_position, is_absent, kept_names, matching

MAX_CELL_CHARACTERS = 100_000_000
_DELIMITERS = ",\t;|"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')


class _Lines:
    """Feeds the csv module, and shows whether the next line has arrived yet."""

    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks = blocks
        self.arrived: deque[str] = deque()
        self.blocks_read = 0
        self.before_row = 0  # how many lines precede the row that is being read
        self.row: list[str] = []  # its lines so far

    def __iter__(self) -> Iterator[str]:
        while self.arrived or self.wait():
            self.row.append(line := self.arrived.popleft())
            yield line

    def wait(self) -> bool:
        self.arrived.extend(io.StringIO(next(self._blocks, ""), newline=""))
        self.blocks_read += 1
        return bool(self.arrived)

    def end_row(self) -> None:
        self.before_row += len(self.row)
        self.row.clear()

    @property
    def place(self) -> str:
        return f"line {self.before_row + 1:,}"


class _Columns(NamedTuple):
    """Where the wanted columns are in a row."""

    text: int
    kept: dict[str, int | None]  # None for a column that only other shards have

    def batch(self, rows: list[list[str]]) -> Batch:
        def column(at: int | None) -> list[Any]:
            return [None] * len(rows) if at is None else [row[at] for row in rows]

        return Batch(column(self.text), {name: column(at) for name, at in self.kept.items()})


def delimited_batches(blocks: Iterator[str], selection: Selection, intake: Intake) -> Iterator[Batch]:
    """The rows under the header. A blank line is not a row, as in pandas and Spark."""
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    lines = _Lines(blocks)
    delimiter = _skip_to_header(lines, selection)
    try:
        yield from _Table(lines, delimiter, selection, intake).batches()
    except csv.Error as error:
        raise SourceError(
            f"{lines.place}: {_cause(error)}; if quotes in this file are plain text, pass --no-quoting"
        ) from None


def _skip_to_header(lines: _Lines, selection: Selection) -> str:
    """Pass over blank lines and Excel's `sep=` line, and return the table's delimiter."""
    delimiter = selection.delimiter
    for line in lines:
        if hint := _EXCEL_HINT.fullmatch(line):
            delimiter = delimiter or hint[1]
        elif line.strip():
            lines.arrived.appendleft(lines.row.pop())
            return delimiter or _delimiter(line, selection)
        lines.end_row()
    raise SourceError("it is empty; a table needs a header")


class _Table:
    """Reads the header when it is made, and then the rows."""

    def __init__(self, lines: _Lines, delimiter: str, selection: Selection, intake: Intake) -> None:
        self._lines, self._delimiter, self._selection, self._intake = lines, delimiter, selection, intake
        self._reader = cells.reader(lines, delimiter, quoting=selection.quoting, strict=True)
        header = _named(next(self._reader))
        self._width = len(header)
        self._columns = _columns_of(header, selection, f"{lines.place}, the header,")
        if len(lines.row) > 1:
            self._check_quotes(header)
        lines.end_row()

    def batches(self) -> Iterator[Batch]:
        lines, rows, blocks_read = self._lines, [], self._lines.blocks_read
        for row in self._reader:
            if self._accepts(row):
                rows.append(row)
            lines.end_row()
            # The second test ends batches even if every block ends inside a quoted cell.
            if not lines.arrived or lines.blocks_read != blocks_read:
                yield self._columns.batch(rows)
                rows, blocks_read = [], lines.blocks_read
        if self._selection.keep_all:
            yield self._columns.batch([])  # a table with no rows still has its columns

    def _accepts(self, row: list[str]) -> bool:
        """False for a blank line, and for a bad row, which goes to the intake."""
        lines, width = self._lines, self._width
        if len(lines.row) > 1:
            self._check_quotes(row)
        # A lenient intake has let bytes that are not UTF-8 through the decoder.
        if self._intake.lenient and not self._selection.raw_bytes and not all(map(is_utf8, lines.row)):
            self._reject(NOT_UTF8)
            return False
        if len(row) == width or (len(row) > width and not any(row[width:])):
            return True
        if len(row) > 1 or (row and row[0].strip()):
            self._reject(
                f"has {len(row):,} field{'s' * (len(row) > 1)}, but the header has {width:,}; "
                "quote cells that hold a delimiter or a line break, or set --delimiter"
            )
        return False

    def _reject(self, fault: str) -> None:
        raw = "".join(self._lines.row).encode("utf-8", "surrogateescape")
        self._intake.reject(f"{self._lines.place} {fault}", raw)

    def _check_quotes(self, row: list[str]) -> None:
        """For a row of several lines. A user who names both the format and the delimiter trusts them."""
        if self._selection.format != "csv" or self._selection.delimiter is None:
            _check_not_joined(row, self._delimiter, self._width, self._lines.before_row + 1)


def _columns_of(header: list[str], selection: Selection, place: str) -> _Columns:
    names = kept_names(header, selection, place)
    text = column_position(header, selection.column, place)
    kept = {
        name: None if is_absent(name, header, selection) else column_position(header, name, place)
        for name in names
    }
    return _Columns(text, kept)


def _named(header: list[str]) -> list[str]:
    """Spreadsheets save columns that have no name. Several are told apart by the names that pandas gives."""
    if sum(not name.strip() for name in header) < 2:
        return header
    return [name if name.strip() else f"Unnamed: {at}" for at, name in enumerate(header)]


def _check_not_joined(row: list[str], delimiter: str, width: int, number: int) -> None:
    """Refuse a row of several lines that are also whole rows, joined by two quotes meant as plain text.

    Tabs and bars are rare in a text, so their count tells. Commas are not, so row numbers must tell too.
    """
    lines = [line for line in re.split(r"[\r\n]+", delimiter.join(row)) if line.strip(" ")]
    if delimiter in "\t|":
        joined = len(lines) > 1 and all(line.count(delimiter) + 1 >= width for line in (lines[0], lines[-1]))
    else:
        joined = min(len(lines), width) > 1 and all(
            line.count(delimiter) + 1 == width and line.partition(delimiter)[0].isdecimal() for line in lines
        )
    if joined:
        name = "tab" if delimiter == "\t" else repr(delimiter)
        raise SourceError(
            f"line {number:,}: a quote joins {len(lines):,} lines that look like whole rows; "
            f"pass --no-quoting if quotes are plain text here, or --from csv --delimiter {name} if not"
        )


def _delimiter(header: str, selection: Selection) -> str:
    """The one that makes the wanted column a field of the header; else the one that splits it most."""

    def fit(rows: list[list[str]], _: str) -> tuple[bool, int]:
        return bool(matching(rows[0], selection.column)), len(rows[0])

    usual = "\t" if selection.format == "tsv" else ","
    return cells.sniff([header], usual + _DELIMITERS, fit, quoting=selection.quoting)


def _cause(error: csv.Error) -> str:
    if "end of data" in str(error):
        return "a quote is never closed"
    if "field limit" in str(error):
        return f"a cell is over the limit of {MAX_CELL_CHARACTERS:,} characters, or a quote is never closed"
    return "a quoted cell goes on after its closing quote" if "expected after" in str(error) else str(error)
