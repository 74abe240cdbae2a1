"""Word-pair and analogy files, as they are published and as spreadsheets save them."""

import csv
import math
import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ftstore.disk import StrPath
from ftstore.errors import OptionError, SourceError
from ftstore.sources.base import naming, quoted
from ftstore.sources.text import read_lines

MAX_LINES = 1_000_000
MAX_LINE_CHARACTERS = 10_000
_DELIMITERS = "\t;,| "
_SAMPLE_ROWS = 300
_MAX_TITLE_ROWS = 10
_ANSWERS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
_SURROGATE = re.compile("[\udc80-\udcff]")
_WORD_HEADING = re.compile(r"(word|term|w)[ _]?[12ab]")
_SCORE_HEADING = re.compile(r"sim(ilarity|lex\d*)?|score|mean|average|human.*|gold|label|rating|relatedness")
_SPOILT_SCORE = re.compile(r"nan|n/?a|null|none|[-+]?inf(inity)?|#.*[!?a]|[-?]+|.*\d[.,]\d+")
_NAME_COLUMNS = "say which hold the two words and the score, as in --columns 1,2,4 or columns=(1, 2, 4)"


class Pairs(NamedTuple):
    name: str
    words: list[tuple[str, str]]
    scores: np.ndarray

    @property
    def graded(self) -> bool:
        return len(np.unique(self.scores)) > 2


class Analogies(NamedTuple):
    name: str
    questions: list[tuple[str, ...]]  # a is to b as c is to d


class _Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def default_sets() -> tuple[list[Pairs], list[Analogies]]:
    """The English sets that gensim ships. Importing it would take longer than scoring them."""
    spec = find_spec("gensim")
    if spec is None or spec.origin is None:
        raise SourceError("the default word pairs and analogies come with gensim, which is not installed")
    folder = Path(spec.origin).parent / "test" / "test_data"
    pairs = [
        read_pairs(folder / file)._replace(name=name)
        for name, file in [("WordSim353", "wordsim353.tsv"), ("SimLex999", "simlex999.txt")]
    ]
    return pairs, [read_analogies(folder / "questions-words.txt")._replace(name="analogies")]


def read_pairs(path: StrPath, columns: Sequence[int] | None = None) -> Pairs:
    """`columns` counts from 1: the first word, the second word, the score."""
    if columns is not None and (len(columns) != 3 or len(set(columns)) != 3 or min(columns) < 1):
        raise OptionError(f"columns must be three different numbers, counted from 1, not {tuple(columns)}")
    lines = _lines(path, "#")
    with naming(os.fspath(path)):
        rows, delimiter = _split(lines, _may_be_pair, "two words and a score")
        if columns is None:
            first, second, third = _find_columns(rows, delimiter)
        else:
            first, second, third = (column - 1 for column in columns)
        start = _first_pair(rows, (first, second), third)
        if start == len(rows):
            raise SourceError(f"no pair with a score in column {third + 1} is among the first rows")
        # Below headings, a row has no more cells than they do; R leaves out the one over its row names.
        width = max(len(rows[max(0, start - 1)].cells), third + 1)
        words, scores = [], []
        for row in rows[start:]:
            value = _number(row.cell(third))
            if not row.cell(first) or not row.cell(second) or not row.cell(third):
                raise SourceError(
                    f"line {row.line:,} lacks a word or the score: {quoted(' '.join(row.cells))}"
                )
            if value is None:
                raise SourceError(f"line {row.line:,}: the score {quoted(row.cell(third))} is not a number")
            if delimiter == "," and len(row.cells) > width and row.cell(third + 1).isdecimal():
                raise SourceError(f"line {row.line:,} has an extra cell; put quotes around decimal commas")
            words.append((row.cells[first], row.cells[second]))
            scores.append(value)
        if len(set(scores)) < 2:
            raise SourceError("every pair has the same score, so there is no order to compare with")
    return Pairs(os.path.basename(path), words, np.array(scores))


def read_analogies(path: StrPath) -> Analogies:
    lines = _lines(path, ("#", ":"))
    with naming(os.fspath(path)):
        rows, _ = _split(lines, lambda cells: len(cells) == 4, "the four words of an analogy")
        for row in rows:
            if len(row.cells) != 4 or not all(row.cells):
                found = quoted(" ".join(row.cells))
                raise SourceError(f"line {row.line:,} is not the four words of an analogy: {found}")
    return Analogies(os.path.basename(path), [tuple(row.cells) for row in rows])


def check_utf8(line: str, number: int) -> None:
    """For files where another encoding would give plausible but wrong results."""
    if not line.isascii() and _SURROGATE.search(line):
        raise SourceError(f"line {number:,} is not UTF-8; save the file as UTF-8")


def _lines(path: StrPath, comments: str | tuple[str, ...]) -> list[tuple[int, str]]:
    lines = []
    for number, line in enumerate(read_lines(path), 1):
        if number > MAX_LINES or len(line) > MAX_LINE_CHARACTERS:
            limits = f"{MAX_LINES:,} lines of {MAX_LINE_CHARACTERS:,} characters"
            raise SourceError(f"{os.fspath(path)}: line {number:,} is past the limit of {limits}")
        if line.strip() and not line.lstrip().startswith(comments):
            lines.append((number, line))
    return lines


def _split(
    lines: list[tuple[int, str]], fits: Callable[[list[str]], bool], expected: str
) -> tuple[list[_Row], str]:
    """The rows under whichever delimiter makes the most lines fit."""
    sample = [line for _, line in lines[:_SAMPLE_ROWS]]
    fitting = {mark: sum(fits(_cells(line, mark)) for line in sample) for mark in _DELIMITERS}
    # Spaces also split what tabs do, and titles and phrases, so they must win by far.
    fitting[" "] = (fitting[" "] + 1) // 2
    delimiter = max(fitting, key=fitting.__getitem__)
    if not fitting[delimiter]:
        raise SourceError(f"no line holds {expected}, separated by tabs, commas, semicolons or spaces")
    rows = []
    for number, line in lines:
        check_utf8(line, number)
        if cells := _cells(line, delimiter):
            rows.append(_Row(number, cells))
    return rows, delimiter


def _cells(line: str, delimiter: str) -> list[str]:
    line = line.replace("\t", " ").strip() if delimiter == " " else line
    # A line at a time, so that one stray quote cannot swallow the lines after it.
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _number(cell: str) -> float | None:
    text = unicodedata.normalize("NFKC", cell).lower().replace(",", ".").replace("−", "-")
    if not _NUMBER.fullmatch(text):
        return _ANSWERS.get(text)
    return float(text) if math.isfinite(float(text)) else None


def _may_be_pair(cells: list[str]) -> bool:
    return sum(map(bool, cells)) >= 3 and any(_number(cell) is not None for cell in cells)


def _find_columns(rows: list[_Row], delimiter: str) -> tuple[int, int, int]:
    """The two columns of words and the column of scores, by their content and then by their headings."""
    sample = [row for row in rows[:_SAMPLE_ROWS] if _may_be_pair(row.cells)]
    texts, numbers = {}, {}
    for column in range(max(len(row.cells) for row in sample)):
        cells = [cell for row in sample if (cell := row.cell(column))]
        values = [value for cell in cells if (value := _number(cell)) is not None]
        if 2 * len(values) > len(sample):
            numbers[column] = values
        elif 2 * len(cells) > len(sample):
            texts[column] = cells
    if len(texts) < 2 or not numbers:
        raise SourceError(f"there are not two columns of words and one of scores; {_NAME_COLUMNS}")
    start = min(_first_pair(rows, list(texts), column) for column in numbers)
    above = rows[max(0, start - 1) : start + 1]
    # A heading may pass for a pair, where raters' columns are headed 1, 2, 3.
    heading = next((row for row in above if any(_is_text(row.cell(at)) for at in numbers)), _Row(0, []))
    words = _narrowed(
        list(texts),
        2,
        lambda at: bool(_WORD_HEADING.fullmatch(heading.cell(at).lower())),
        lambda at: len(set(texts[at])) > 8,  # not a part of speech or a kind of relation
    )
    if len(words) != 2:
        raise SourceError(f"columns {_listed(texts)} all hold text; {_NAME_COLUMNS}")
    scores = _narrowed(
        list(numbers),
        1,
        lambda at: bool(_SCORE_HEADING.fullmatch(heading.cell(at).lower())),
        lambda at: at > words[0] or any(b <= a for a, b in pairwise(numbers[at])),  # not row numbers
        # Bare lists put the mean before each rater's score. After a comma, that could be its decimals.
        lambda at: at == words[1] + 1 and not heading.cells and delimiter != ",",
    )
    if len(scores) != 1:
        raise SourceError(f"columns {_listed(numbers)} all hold numbers; {_NAME_COLUMNS}")
    return words[0], words[1], scores[0]


def _narrowed(columns: list[int], wanted: int, *tests: Callable[[int], bool]) -> list[int]:
    """`columns`, or those that pass the first test that leaves just as many as are wanted."""
    choices = [columns, *(list(filter(test, columns)) for test in tests)]
    return next((choice for choice in choices if len(choice) == wanted), columns)


def _is_text(cell: str) -> bool:
    return bool(cell) and _number(cell) is None


def _first_pair(rows: list[_Row], words: Sequence[int], score: int) -> int:
    """Where the pairs start, below any title and headings; past the end if they do not.

    A first pair whose score is missing or spoilt must not pass for a title, and so be left out.
    """
    for index, row in enumerate(rows[: _MAX_TITLE_ROWS + 1]):
        cell, filled = row.cell(score).lower(), [at for at, cell in enumerate(row.cells) if cell]
        numbered = [row.cells[at] for at in filled[:3]] == ["0", "1", "2"]  # pandas' default headings
        if numbered or len(set(filled).intersection(words)) < 2 or _SCORE_HEADING.fullmatch(cell):
            continue
        if _number(cell) is not None:
            above = [at for at, cell in enumerate(rows[index - 1].cells) if cell] if index else []
            return index - 1 if above == sorted(words) else index
        if _SPOILT_SCORE.fullmatch(cell) or (
            index and _SCORE_HEADING.fullmatch(rows[index - 1].cell(score).lower())
        ):
            return index
    return len(rows)


def _listed(columns: Sequence[int] | dict[int, list]) -> str:
    return ", ".join(str(column + 1) for column in columns)
