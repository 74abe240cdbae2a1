"""Dictionaries and parallel sentences, from a file or a list."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, NamedTuple

from ftstore.errors import FtstoreError, OptionError, SourceError, quoted
from ftstore.io import cells
from ftstore.io.disk import StrPath
from ftstore.io.faults import naming
from ftstore.io.lines import check_utf8, name_of, read_lines

Pair = tuple[str, str]
Given = StrPath | Iterable[Pair] | Mapping[str, str]

MAX_PAIRS = 200_000  # a map has fewer unknowns than this, so more pairs would only cost memory
MAX_CHARACTERS = 100_000_000
_SAMPLE_LINES = 300
_MOST_ODD = 0.05  # of the entries; more are not slips, but another format


class Listed(NamedTuple):
    pairs: list[Pair]
    skipped: int  # odd entries


Evidence = dict[str, Listed]  # by method; empty where equal spellings are to serve


def read_evidence(dictionary: Given | None, parallel: Given | None) -> Evidence:
    given = {"dictionary": dictionary, "parallel": parallel}
    return {
        method: read(each, sentences=method == "parallel")
        for method, each in given.items()
        if each is not None
    }


def read(given: Given, *, sentences: bool) -> Listed:
    """The first distinct pairs. A pair with an empty side is left out, and a few odd entries are skipped."""
    is_path = isinstance(given, str | bytes | os.PathLike)
    found: dict[Pair, None] = {}
    characters = sound = skipped = 0
    first_fault = None
    for entry in _of_file(os.fsdecode(given), sentences) if is_path else _of_list(given):  # type: ignore[arg-type]
        if isinstance(entry, FtstoreError):
            first_fault = first_fault or entry
            skipped += 1
            if skipped > _MOST_ODD * MAX_PAIRS:
                raise first_fault
            continue
        first, second = entry
        sound += 1
        pair = unicodedata.normalize("NFC", first.strip()), unicodedata.normalize("NFC", second.strip())
        if all(pair):
            found[pair] = None
            characters += len(first) + len(second)
            if len(found) == MAX_PAIRS or characters > MAX_CHARACTERS:
                break
    if first_fault is not None and skipped > _MOST_ODD * (sound + skipped):
        raise first_fault
    return Listed(list(found), skipped)


def _of_list(given: Any) -> Iterator[Pair | FtstoreError]:
    if hasattr(given, "columns"):
        given = given.to_numpy()
    if not isinstance(given, Iterable):
        raise OptionError(f"expected a file or a list of pairs, not {type(given).__name__}")
    for number, pair in enumerate(given.items() if isinstance(given, Mapping) else given):
        sides = tuple(pair) if isinstance(pair, Iterable) and not isinstance(pair, str) else ()
        if len(sides) != 2 or not all(isinstance(side, str) for side in sides):
            yield OptionError(f"pair {number:,} is not two strings: {pair!r:.60}")
        else:
            yield sides[0], sides[1]


def _of_file(path: str, sentences: bool) -> Iterator[Pair | FtstoreError]:
    lines = ((number, line) for number, line in enumerate(read_lines(path), 1) if line.strip())
    # A sentence may well start with "#", and hold any quotes and punctuation.
    lines = lines if sentences else (each for each in lines if not each[1].startswith("# "))
    head = list(islice(lines, _SAMPLE_LINES))
    delimiter = "\t" if sentences else cells.sniff([line for _, line in head], "\t;,| ", _fitting)
    expected = "two sentences with a tab between them" if sentences else "a word and its translation"
    for number, line in chain(head, lines):
        try:
            with naming(name_of(path)):
                pair = _of_line(line, number, delimiter, expected)
        except SourceError as fault:
            yield fault
        else:
            yield pair


def _of_line(line: str, number: int, delimiter: str, expected: str) -> Pair:
    check_utf8(line, number)
    row = line.split("\t") if delimiter == "\t" else cells.split(line, delimiter, quoting=delimiter != " ")
    # Spreadsheets pad their rows with empty cells.
    if len(row) < 2 or any(map(str.strip, row[2:])):
        raise SourceError(f"line {number:,} is not {expected}: {quoted(line)}")
    return row[0], row[1]


def _fitting(rows: list[list[str]], _: str) -> int:
    return sum(len(row) > 1 and not any(row[2:]) for row in rows)
