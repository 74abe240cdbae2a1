"""How to read a corpus, and what in it is not running text: a table's syntax, and fastText's labels."""

import os
import re
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, Literal, get_args

from ftstore import kernels
from ftstore.errors import OptionError, SourceError, quoted
from ftstore.io.disk import StrPath
from ftstore.io.lines import name_of
from ftstore.tables.batches import Selection, no_column
from ftstore.tables.folders import is_description, list_inputs
from ftstore.tables.formats import input_format

CorpusFormat = Literal["lines", "csv", "tsv", "jsonl", "parquet"]
FORMATS: tuple[CorpusFormat, ...] = get_args(CorpusFormat)
WHOLE_LINES = 'or learn from its lines as they are with --from lines (format="lines")'
# The prefix comes before the test of what precedes it, since a search for a literal is far quicker.
_LABEL = re.compile(r"__label__(?<!\S__label__)\S*", re.ASCII)
_JSON_OBJECT = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_NOTES = ("readme", "license", "licence")  # how the names start of what lies beside a data set's shards


def files_of(name: str, format: str | None, column: str | None) -> list[str]:
    """A folder or pattern stands for its tables or, if it has none, for its other files."""
    if name == "-" or (os.path.exists(name) and not os.path.isdir(name)):
        return [name]
    paths = [
        path
        for relative, path in list_inputs([name]).files.items()
        if not is_description(relative, path, column)
        and not os.path.basename(path).lower().startswith(_NOTES)
    ]
    if not paths:
        raise SourceError(f"{name}: it has no files of texts")
    tables = [path for path in paths if format_by_name(path) != "lines"]
    return paths if format or not tables else tables


def column_in(frame: Any, name: str) -> Any:
    """Of a data frame, an Arrow table, or a mapping from names to columns."""
    names = getattr(frame, "column_names", None) or getattr(frame, "columns", frame)
    if name not in names:
        raise no_column(name, list(map(str, names)), "the data frame")
    return frame[name]


def text_in(cell: Any) -> str:
    """A cell holds a text, a list of words, or nothing. Parquet may have a text as bytes."""
    if isinstance(cell, str):
        return cell
    if kernels.is_missing(cell):
        return ""
    if isinstance(cell, bytes):
        return cell.decode("utf-8", "surrogateescape")
    if isinstance(cell, Integral):
        return str(cell)
    if isinstance(cell, Iterable) and not isinstance(cell, Mapping):
        return " ".join([word if type(word) is str else text_in(word) for word in cell])
    raise SourceError(f"the text is {quoted(repr(cell))}, not a string or a list of words")


def format_by_name(path: StrPath) -> str:
    """The kind of table that the name says, or else "lines"."""
    return input_format(os.fspath(path)) or "lines"


def selection_of(
    path: StrPath, column: str | None, format: str | None, delimiter: str | None, quoting: bool
) -> Selection | None:
    """How to read the corpus. None is plain text that only its name vouches for."""
    if format is not None and format not in FORMATS:
        raise OptionError(f"format must be one of {', '.join(FORMATS)}, not {format!r}")
    name, kind = name_of(path), format or format_by_name(path)
    if kind not in ("csv", "tsv") and (delimiter is not None or not quoting):
        raise OptionError(f"{name}: a delimiter and quoting are for CSV and TSV")
    delimiter = "\t" if delimiter in ("tab", r"\t") else delimiter
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise OptionError(f"delimiter must be one character or 'tab', not {delimiter!r}")
    if kind == "lines":
        if column is not None:
            raise OptionError(f"{name}: a column needs a table; say which kind with --from (format=)")
        return Selection() if format else None
    if column is None:
        advice = "" if kind == "parquet" else f", {WHOLE_LINES}"
        raise OptionError(
            f"{name}: name the {kind} column that holds the text with --column (column=){advice}"
        )
    if kind == "parquet" and path == "-":
        raise OptionError("Parquet cannot be read from standard input: name the file")
    return Selection(kind, column, delimiter=delimiter, quoting=quoting)


def begins_with_json(text: str) -> bool:
    return _JSON_OBJECT.match(text) is not None


def without_labels(text: str) -> str:
    return _LABEL.sub("", text)
