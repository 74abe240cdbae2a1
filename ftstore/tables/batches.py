"""What every reader is asked for, and what it yields."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from ftstore.errors import SourceError, quoted

_COLUMNS_LISTED = 12


class Selection(NamedTuple):
    format: str = "lines"  # or csv, tsv, jsonl, parquet
    column: str = ""
    keep: Sequence[str] = ()  # columns to copy to the output
    delimiter: str | None = None
    quoting: bool = True
    raw_bytes: bool = False
    keep_all: bool = False
    added: Sequence[str] = ()  # the output's own columns; "a.b" is the key b inside a
    optional: Sequence[str] = ()  # those of `keep` that the input may lack, since another shard has them


class Batch(NamedTuple):
    """Consecutive rows of the input. A missing text is None."""

    texts: Any  # a list, or an Arrow array
    kept: dict[str, Any]  # each the same
    lines: list[bytes] | None = None  # whole JSON objects, in place of `kept`
    schema: Any = None  # Arrow's, of `kept`, if the input has one
    left_out: "Batch | None" = None  # rows that are not written, but have a say in the columns' types

    def part(self, rows: slice) -> "Batch":
        kept = {name: values[rows] for name, values in self.kept.items()}
        return Batch(self.texts[rows], kept, self.lines and self.lines[rows], self.schema)

    def only(self, chosen: list[bool]) -> "Batch":
        kept = {name: filtered(values, chosen) for name, values in self.kept.items()}
        return Batch([None] * sum(chosen), kept, self.lines and filtered(self.lines, chosen), self.schema)


def filtered(values: Any, chosen: list[bool]) -> Any:
    if isinstance(values, list):
        return list(compress(values, chosen))
    import pyarrow as pa

    # Arrow's own filter does not take every type.
    runs = np.flatnonzero(np.diff(np.array([False, *chosen, False]))).reshape(-1, 2).tolist()
    return pa.concat_arrays([values[start:stop] for start, stop in runs] or [values[:0]])


class Intake:
    """Follows a reader: how far it is, and which rows it cannot use. This one fails at the first."""

    lenient = False
    bytes_read = rejected = 0
    lacking = 0  # rows without the text's key
    first_fault = ""

    def advance(self, size: int) -> None:
        self.bytes_read += size

    def reject(self, fault: str, row: bytes) -> None:
        if not self.lenient:
            raise SourceError(fault)
        self.first_fault = self.first_fault or fault
        self.rejected += 1


class Skipping(Intake):
    lenient = True


def kept_names(names: Sequence[str], selection: Selection, place: str) -> Sequence[str]:
    """What to copy from a table that has these columns."""
    if not selection.keep_all:
        return selection.keep
    for name in names:
        if name in selection.added:
            raise taken(name, place)
    return names


def taken(name: str, place: str) -> SourceError:
    return SourceError(f"{place} already has a column {name!r}; name the new columns with --as")


def column_position(names: Sequence[str], wanted: str, place: str) -> int:
    found = matching(names, wanted)
    if not found:
        raise no_column(wanted, names, place)
    if len(found) > 1:
        raise SourceError(f"{place} has {len(found)} columns named {wanted!r}")
    return found[0]


def matching(names: Sequence[str], wanted: str) -> list[int]:
    """An exact name wins over one that differs in case or in the spaces around it."""
    exact = [at for at, name in enumerate(names) if name == wanted]
    folded = wanted.strip().casefold()
    return exact or [at for at, name in enumerate(names) if name.strip().casefold() == folded]


def no_column(wanted: str, names: Sequence[str], place: str) -> SourceError:
    return SourceError(f"{place} has no column {wanted!r}; it has {listed(names)}")


def listed(names: Sequence[str]) -> str:
    more = ", ..." if names[_COLUMNS_LISTED:] else ""
    return ", ".join(map(quoted, names[:_COLUMNS_LISTED])) + more or "none"


def is_absent(name: str, names: Sequence[str], selection: Selection) -> bool:
    """Whether a kept column is to be null throughout, in a table that has these columns."""
    return name in selection.optional and not matching(names, name)
