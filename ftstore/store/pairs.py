"""Dictionaries and parallel sentences, from a file or a list."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from ftstore.errors import OptionError, SourceError, quoted
from ftstore.io import cells
from ftstore.io.disk import StrPath
from ftstore.io.faults import naming
from ftstore.io.lines import check_utf8, name_of, read_lines

Pair = tuple[str, str]
Given = StrPath | Iterable[Pair] | Mapping[str, str]

MAX_PAIRS = 200_000  # a map has fewer unknowns than this, so more pairs would only cost memory
MAX_CHARACTERS = 100_000_000
_SAMPLE_LINES = 300


def read(given: Given, *, sentences: bool) -> list[Pair]:
    """The first distinct pairs. A pair with an empty side is left out."""
    is_path = isinstance(given, str | bytes | os.PathLike)
    found: dict[Pair, None] = {}
    characters = 0
    for first, second in _of_file(os.fsdecode(given), sentences) if is_path else _of_list(given):  # type: ignore[arg-type]
        pair = unicodedata.normalize("NFC", first.strip()), unicodedata.normalize("NFC", second.strip())
        if all(pair):
            found[pair] = None
            characters += len(first) + len(second)
            if len(found) == MAX_PAIRS or characters > MAX_CHARACTERS:
                break
    return list(found)


def _of_list(given: Any) -> Iterator[Pair]:
    if hasattr(given, "columns"):
        given = given.to_numpy()
    if not isinstance(given, Iterable):
        raise OptionError(f"expected a file or a list of pairs, not {type(given).__name__}")
    for number, pair in enumerate(given.items() if isinstance(given, Mapping) else given):
        sides = tuple(pair) if isinstance(pair, Iterable) and not isinstance(pair, str) else ()
        if len(sides) != 2 or not all(isinstance(side, str) for side in sides):
            raise OptionError(f"pair {number:,} is not two strings: {pair!r:.60}")
        yield sides[0], sides[1]


def _of_file(path: str, sentences: bool) -> Iterator[Pair]:
    lines = ((number, line) for number, line in enumerate(read_lines(path), 1) if line.strip())
    # A sentence may well start with "#", and hold any quotes and punctuation.
    lines = lines if sentences else (each for each in lines if not each[1].startswith("# "))
    head = list(islice(lines, _SAMPLE_LINES))
    delimiter = "\t" if sentences else cells.sniff([line for _, line in head], "\t;,| ", _fitting)
    expected = "two sentences with a tab between them" if sentences else "a word and its translation"
    for number, line in chain(head, lines):
        with naming(name_of(path)):
            check_utf8(line, number)
            row = (
                line.split("\t")
                if delimiter == "\t"
                else cells.split(line, delimiter, quoting=delimiter != " ")
            )
            # Spreadsheets pad their rows with empty cells.
            if len(row) < 2 or any(map(str.strip, row[2:])):
                raise SourceError(f"line {number:,} is not {expected}: {quoted(line)}")
        yield row[0], row[1]


def _fitting(rows: list[list[str]], _: str) -> int:
    return sum(len(row) > 1 and not any(row[2:]) for row in rows)
