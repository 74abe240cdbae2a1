"""A column of a CSV or TSV file."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from typing import Any

from ftstore.errors import SourceError
from ftstore.streams.batches import Batch, Selection, column_positions, matching

MAX_CELL_CHARACTERS = 100_000_000
_DELIMITERS = ",\t;|"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')


class _Lines:
    """Feeds the csv module, and shows whether the next line has arrived yet."""

    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks = blocks
        self.arrived: deque[str] = deque()
        self.blocks_read = 0

    def __iter__(self) -> Iterator[str]:
        while self.arrived or self.wait():
            yield self.arrived.popleft()

    def wait(self) -> bool:
        self.arrived.extend(io.StringIO(next(self._blocks, ""), newline=""))
        self.blocks_read += 1
        return bool(self.arrived)


def delimited_batches(blocks: Iterator[str], selection: Selection) -> Iterator[Batch]:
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
    reader = _reader(lines, delimiter or _delimiter(line, selection), selection, strict=True)
    done = skipped  # lines before the row that is being read
    try:
        header = next(reader)
        positions = column_positions(header, selection, f"line {done + 1:,}, the header,")
        rows, width, done = [], len(header), skipped + reader.line_num
        blocks_read = lines.blocks_read
        for row in reader:
            if len(row) == width or (len(row) > width and not any(row[width:])):
                rows.append(row)
            elif len(row) > 1 or (row and row[0].strip()):
                raise SourceError(
                    f"line {done + 1:,} has {len(row):,} field{'s' * (len(row) > 1)}, but the header "
                    f"has {width:,}; quote cells that hold a delimiter or a line break, or set --delimiter"
                )
            done = skipped + reader.line_num
            # The second test ends batches even if every block ends inside a quoted cell.
            if not lines.arrived or lines.blocks_read != blocks_read:
                texts, *kept = ([row[at] for row in rows] for at in positions)
                yield Batch(texts, dict(zip(selection.keep, kept, strict=True)))
                rows, blocks_read = [], lines.blocks_read
    except csv.Error as error:
        raise SourceError(
            f"line {done + 1:,}: {_cause(error)}; if quotes in this file are plain text, pass --no-quoting"
        ) from None


def _reader(lines: Any, delimiter: str, selection: Selection, strict: bool) -> Any:
    quoting: Any = csv.QUOTE_MINIMAL if selection.quoting else csv.QUOTE_NONE
    return csv.reader(
        lines, delimiter=delimiter, quoting=quoting, skipinitialspace=delimiter != " ", strict=strict
    )


def _delimiter(header: str, selection: Selection) -> str:
    """The one that makes the wanted column a field of the header; else the one that splits it most."""

    def fit(delimiter: str) -> tuple[bool, int]:
        names = next(_reader([header], delimiter, selection, strict=False))
        return bool(matching(names, selection.column)), len(names)

    return max(("\t" if selection.format == "tsv" else ",") + _DELIMITERS, key=fit)


def _cause(error: csv.Error) -> str:
    if "end of data" in str(error):
        return "a quote is never closed"
    if "field limit" in str(error):
        return f"a cell is over the limit of {MAX_CELL_CHARACTERS:,} characters, or a quote is never closed"
    return "a quoted cell goes on after its closing quote" if "expected after" in str(error) else str(error)
