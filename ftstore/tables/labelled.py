"""Texts with their labels, a batch at a time: from fastText's lines, tables, folders or Python objects."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from numbers import Integral, Real
from typing import Any, NamedTuple, Protocol, TypedDict

import numpy as np

from ftstore import kernels
from ftstore.errors import OptionError, SourceError, quoted
from ftstore.io.disk import StrPath
from ftstore.io.lines import BOM, NOT_UTF8, name_of, read_lines
from ftstore.model.texts import as_sequence, as_texts
from ftstore.system import parallel
from ftstore.tables.batches import Selection
from ftstore.tables.corpora import CorpusFormat, column_in, files_of, format_by_name, selection_of, text_in
from ftstore.tables.reading import read_batches

LABEL_PREFIX = "__label__"
_ROWS_AT_ONCE = 4000
_NO_SOURCE = (
    "expected a path, a data frame, or the pair (texts, labels); "
    "for rows of (text, label), give tuple(zip(*rows))"
)
_TOKEN = re.compile(r"[^\s\0]+", re.ASCII)


class Frame(Protocol):
    """A data frame, or anything else that gives a column for its name."""

    def __getitem__(self, name: Any, /) -> Any: ...


# The tuple is (texts, labels).
LabelledSource = StrPath | tuple[Iterable[Any], Iterable[Any]] | Frame
Labels = tuple[str, ...] | None  # None where a row has nothing in the place of its labels


class TableOptions(TypedDict, total=False):
    """Where a table has its texts and labels."""

    column: str | None
    label: str | None
    separator: str | None
    format: CorpusFormat | None
    delimiter: str | None
    quoting: bool


class LabelledBatch(NamedTuple):
    texts: list[str]  # a missing one is empty
    labels: list[Labels]
    where: str  # such as "a.txt: line"
    before: int  # lines or rows

    def place(self, index: int) -> str:
        return f"{self.where} {self.before + index + 1:,}"


class LabelledTexts:
    """Checks its options when it is made, and reads the source anew for each call of `batches`."""

    def __init__(
        self,
        source: LabelledSource,
        *,
        column: str | None = None,
        label: str | None = None,
        separator: str | None = None,
        format: CorpusFormat | None = None,
        delimiter: str | None = None,
        quoting: bool = True,
        prefix: str = LABEL_PREFIX,
        raw_bytes: bool = False,
    ) -> None:
        if separator == "":
            raise OptionError("separator must not be empty")
        self._column, self._label = column or "text", label or "label"
        self._separator, self._prefix = separator, prefix
        self._selections: dict[str, Selection] = {}
        if not isinstance(source, str | os.PathLike):
            self.name, self._columns = "the labelled texts", self._columns_of(source)
            return
        self.name = name_of(source)
        for path in files_of(os.fspath(source), format, self._column):
            kind = format or _format_of(path, prefix)
            is_lines = kind == "lines"
            named = (column or label or separator) if is_lines else self._column
            selection = selection_of(path, named, kind, delimiter, quoting) or Selection()
            keep = () if is_lines else (self._label,)
            self._selections[path] = selection._replace(keep=keep, raw_bytes=raw_bytes)

    @property
    def files(self) -> list[str]:
        return list(self._selections)

    def batches(self, known: Collection[str] = ()) -> Iterator[LabelledBatch]:
        """In a line that has no token with the prefix, those that are `known` are its labels."""
        if not self._selections:
            texts, labels = self._columns
            for at in parallel.slices(len(texts), _ROWS_AT_ONCE):
                yield self._of_cells(texts[at], labels[at], f"{self.name}: row", at.start)
        for path, selection in self._selections.items():
            try:
                yield from self._read(path, selection, known)
            except SourceError as error:
                # The readers' advice names --raw-bytes, which is no option here.
                error.args = (str(error).replace(NOT_UTF8, "is not UTF-8; save the file as UTF-8"),)
                raise

    def _read(self, path: str, selection: Selection, known: Collection[str]) -> Iterator[LabelledBatch]:
        before = 0
        for batch in read_batches(path, selection, _ROWS_AT_ONCE):
            if selection.format == "lines":
                texts, labels = split_lines(batch.texts, self._prefix, known)
                yield LabelledBatch(texts, labels, f"{name_of(path)}: line", before)
            else:
                yield self._of_cells(batch.texts, batch.kept[self._label], f"{name_of(path)}: row", before)
            before += len(batch.texts)

    def _columns_of(self, source: Any) -> tuple[Any, Any]:
        if not hasattr(source, "__getitem__"):
            raise OptionError(_NO_SOURCE)
        if isinstance(source, tuple | list):
            if len(source) != 2 or any(isinstance(part, str | bytes | os.PathLike) for part in source):
                raise OptionError(_NO_SOURCE)
            texts, labels = source
        else:
            texts, labels = column_in(source, self._column), column_in(source, self._label)
        if isinstance(labels, np.ndarray) and labels.shape[1:] > (1,) and labels.dtype.kind in "biuf":
            raise OptionError("the labels are a matrix; give each text's label, or a list of its labels")
        texts, labels = as_texts(texts), as_texts(labels)
        if len(texts) != len(labels):
            raise OptionError(f"there are {len(texts):,} texts but {len(labels):,} labels")
        return texts, labels

    def _of_cells(self, texts: Any, labels: Any, where: str, before: int) -> LabelledBatch:
        batch = LabelledBatch([], [], where, before)
        for index, (text, cell) in enumerate(zip(as_sequence(texts), as_sequence(labels), strict=True)):
            try:
                batch.texts.append(text_in(text))
                batch.labels.append(_labels_in(cell, self._separator))
            except SourceError as error:
                raise SourceError(f"{batch.place(index)}: {error}") from None
        return batch


def split_lines(lines: list[str], prefix: str, known: Collection[str]) -> tuple[list[str], list[Labels]]:
    """Each line's text, and its labels, which fastText allows anywhere in it."""
    texts: list[str] = []
    labels: list[Labels] = []
    for line in lines:
        first, _, text = line.partition(" ")
        if first.startswith(prefix) and first.isprintable() and prefix not in text:
            texts.append(text)
            labels.append((first,))
            continue
        tokens = _TOKEN.findall(line.removeprefix(BOM))
        found = [token for token in tokens if token.startswith(prefix)]
        found = found or [token for token in tokens if token in known]
        texts.append(" ".join([token for token in tokens if token not in found]))
        labels.append(tuple(dict.fromkeys(found)) or None)
    return texts, labels


def _format_of(path: str, prefix: str) -> str:
    """Files of fastText's lines are often named .csv or .tsv."""
    kind = format_by_name(path)
    if kind != "parquet" and os.path.isfile(path) and next(read_lines(path), "").startswith(prefix):
        return "lines"
    return kind


def _labels_in(cell: Any, separator: str | None) -> Labels:
    """An empty list says that no label applies, which is not the same as a missing one."""
    if isinstance(cell, str):
        if cell.startswith("['") or cell.startswith('["'):
            raise SourceError(
                f"the label {quoted(cell)} is a list that was saved as text; join each text's labels "
                "with a character such as |, and name it with --separator (separator=)"
            )
        names = [name.strip() for name in (cell.split(separator) if separator else [cell])]
    elif kernels.is_missing(cell):
        return None
    elif isinstance(cell, Iterable) and not isinstance(cell, bytes | dict):
        # A set's order changes from run to run.
        names = [_label_name(each) for each in (sorted(cell, key=str) if isinstance(cell, set) else cell)]
        if not names:
            return ()
    else:
        names = [_label_name(cell)]
    return tuple(dict.fromkeys(filter(None, names))) or None


def _label_name(value: Any) -> str:
    value = value.item() if hasattr(value, "item") else value  # one of numpy's scalars
    if isinstance(value, str | bytes | Integral):
        return text_in(value).strip()
    if isinstance(value, Real) and float(value).is_integer():  # pandas turns a column with a gap into floats
        return str(int(float(value)))
    raise SourceError(f"the label is {quoted(repr(value))}, not a string, a whole number or a list of those")
