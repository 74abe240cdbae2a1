"""How the lines of a table part into cells, for the command line's tables and for word-pair files."""

import csv
from collections.abc import Callable, Iterable, Sequence
from typing import Any


def reader(lines: Iterable[str], delimiter: str, *, quoting: bool = True, strict: bool = False) -> Any:
    """The csv module's reader. Only a `strict` one refuses broken quotes."""
    quotes: Any = csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE
    return csv.reader(
        lines, delimiter=delimiter, quoting=quotes, skipinitialspace=delimiter != " ", strict=strict
    )


def split(line: str, delimiter: str, *, quoting: bool = True) -> list[str]:
    """The cells of one line, so that a stray quote cannot swallow the next. " " means any run of blanks."""
    if delimiter == " ":
        return list(filter(None, next(reader([line.replace("\t", " ")], " ", quoting=quoting))))
    return next(reader([line], delimiter, quoting=quoting))


def sniff(
    sample: Sequence[str],
    delimiters: str,
    fit: Callable[[list[list[str]], str], Any],
    *,
    quoting: bool = True,
) -> str:
    """The first of the `delimiters` under which the sample's rows fit best."""
    return max(
        delimiters, key=lambda mark: fit([split(line, mark, quoting=quoting) for line in sample], mark)
    )
