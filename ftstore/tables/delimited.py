"""A column of a CSV or TSV file."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator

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
        self.row: list[str] = []  # the lines given out since this was last cleared

    def __iter__(self) -> Iterator[str]:
        while self.arrived or self.wait():
            self.row.append(line := self.arrived.popleft())
            yield line

    def wait(self) -> bool:
        self.arrived.extend(io.StringIO(next(self._blocks, ""), newline=""))
        self.blocks_read += 1
        return bool(self.arrived)


def delimited_batches(blocks: Iterator[str], selection: Selection, intake: Intake) -> Iterator[Batch]:
    """The rows under the header. A blank line is not a row, as in pandas and Spark."""
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    lines, skipped, delimiter = _Lines(blocks), 0, selection.delimiter
    for line in lines:
        if hint := _EXCEL_HINT.fullmatch(line):
            delimiter = delimiter or hint[1]
        elif line.strip():
            break
        skipped += 1
    else:
        raise SourceError("it is empty; a table needs a header")
    lines.arrived.appendleft(line)
    delimiter = delimiter or _delimiter(line, selection)
    reader = cells.reader(lines, delimiter, quoting=selection.quoting, strict=True)
    trusted = selection.format == "csv" and selection.delimiter is not None
    done = skipped  # lines before the row that is being read
    try:
        header = _named(next(reader))
        place = f"line {done + 1:,}, the header,"
        keep = kept_names(header, selection, place)
        present = [name for name in keep if not is_absent(name, header, selection)]
        positions = [column_position(header, name, place) for name in (selection.column, *present)]
        if reader.line_num > 1 and not trusted:
            _check_not_joined(header, delimiter, len(header), done + 1)
        rows, width, done = [], len(header), skipped + reader.line_num
        blocks_read, unchecked = lines.blocks_read, intake.lenient and not selection.raw_bytes
        lines.row.clear()
        for row in reader:
            if skipped + reader.line_num > done + 1 and not trusted:
                _check_not_joined(row, delimiter, width, done + 1)
            fault = ""
            if unchecked and not all(map(is_utf8, lines.row)):
                fault = NOT_UTF8
            elif len(row) == width or (len(row) > width and not any(row[width:])):
                rows.append(row)
            elif len(row) > 1 or (row and row[0].strip()):
                fault = (
                    f"has {len(row):,} field{'s' * (len(row) > 1)}, but the header "
                    f"has {width:,}; quote cells that hold a delimiter or a line break, or set --delimiter"
                )
            if fault:
                raw = "".join(lines.row).encode("utf-8", "surrogateescape")
                intake.reject(f"line {done + 1:,} {fault}", raw)
            lines.row.clear()
            done = skipped + reader.line_num
            # The second test ends batches even if every block ends inside a quoted cell.
            if not lines.arrived or lines.blocks_read != blocks_read:
                texts, *kept = ([row[at] for row in rows] for at in positions)
                nulls = dict.fromkeys(keep, [None] * len(rows))
                yield Batch(texts, nulls | dict(zip(present, kept, strict=True)))
                rows, blocks_read = [], lines.blocks_read
        if selection.keep_all and not rows:
            yield Batch([], {name: [] for name in keep})  # a table with no rows still has its columns
    except csv.Error as error:
        raise SourceError(
            f"line {done + 1:,}: {_cause(error)}; if quotes in this file are plain text, pass --no-quoting"
        ) from None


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
