"""What every reader is asked for, and what it yields."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ftstore.errors import SourceError, quoted

_COLUMNS_LISTED = 12


class Selection(NamedTuple):
    format: str = "lines"  # or csv, tsv, jsonl, parquet
    column: str = ""
    keep: Sequence[str] = ()  # columns to copy to the output
    delimiter: str | None = None
    quoting: bool = True
    raw_bytes: bool = False


class Batch(NamedTuple):
    """Consecutive rows of the input. A missing text is None."""

    texts: list[Any]
    kept: dict[str, Any]  # each a list, or an Arrow array

    def part(self, rows: slice) -> "Batch":
        return Batch(self.texts[rows], {name: values[rows] for name, values in self.kept.items()})


def column_positions(names: Sequence[str], selection: Selection, place: str) -> list[int]:
    """Where the text's column is among `names`, then each kept one."""
    positions = []
    for wanted in (selection.column, *selection.keep):
        found = matching(names, wanted)
        if not found:
            raise no_column(wanted, names, place)
        if len(found) > 1:
            raise SourceError(f"{place} has {len(found)} columns named {wanted!r}")
        positions.append(found[0])
    return positions


def matching(names: Sequence[str], wanted: str) -> list[int]:
    """An exact name wins over one that differs in case or in the spaces around it."""
    exact = [at for at, name in enumerate(names) if name == wanted]
    folded = wanted.strip().casefold()
    return exact or [at for at, name in enumerate(names) if name.strip().casefold() == folded]


def no_column(wanted: str, names: Sequence[str], place: str) -> SourceError:
    listed = ", ".join(map(quoted, names[:_COLUMNS_LISTED])) + (", ..." if names[_COLUMNS_LISTED:] else "")
    return SourceError(f"{place} has no column {wanted!r}; it has {listed or 'none'}")
