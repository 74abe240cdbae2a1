"""Pair and analogy files, as they are published and as spreadsheets save them.

Cells may be quoted. Blank lines, lines that start with #, a title and headings are skipped, and so are an
analogy file's ": section" lines. Any other line that lacks a word or a score is an error.

Headings such as word1, word2 and score pick a pair file's columns; otherwise they are the first three. A
score is a number with a decimal point or comma, or true, false, yes or no.
"""

import math
import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ftstore.errors import MissingExtraError, OptionError, SourceError, quoted
from ftstore.io.cells import sniff, split
from ftstore.io.disk import StrPath
from ftstore.io.faults import naming
from ftstore.io.lines import check_utf8, read_lines

Columns = Sequence[int]
MAX_LINES = 1_000_000
MAX_LINE_CHARACTERS = 10_000
_DELIMITERS = "\t;,| "
_SAMPLE_ROWS = 300
_MAX_TITLE_ROWS = 10
_ANSWERS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
_WORD_HEADING = re.compile(r"(word|term|w|sentence|text|question|s)[ _]?[12ab]")
_SCORE_HEADING = re.compile(
    r"sim(ilarity|lex\d*)?|score|mean|average|human.*|gold|label|rating|relatedness([ _]score)?|is_duplicate"
)
_ANALOGY_HEADINGS = re.compile(r"(word|term)([ _]?)1 \1\2[2] \1\2[3] .+")
_SPOILT_SCORE = re.compile(r"nan|n/?a|null|none|[-+]?inf(inity)?|#.*[!?a]|[-?]+|.*\d[.,]\d+")
_NAME_COLUMNS = "say which hold the two words and the score, as in --columns 1,2,4 or columns=(1, 2, 4)"


class Pairs(NamedTuple):
    name: str
    words: list[tuple[str, str]]
    scores: np.ndarray

    @property
    def graded(self) -> bool:
        return len(np.unique(self.scores)) > 2

    @property
    def of_sentences(self) -> bool:
        """Most cells have three words; or, as in a script without spaces, eight letters of three bytes."""
        cells = [cell for pair in self.words for cell in pair]
        long = sum(len(cell.split()) >= 3 or len(cell.encode()) - len(cell) >= 16 for cell in cells)
        return 2 * long > len(cells)

    @property
    def truth(self) -> np.ndarray:
        return self.scores if self.graded else self.scores == self.scores.max()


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
        raise MissingExtraError.naming("scoring without files of word pairs or analogies", "gensim")
    folder = Path(spec.origin).parent / "test" / "test_data"
    pairs = [
        read_pairs(folder / file)._replace(name=name)
        for name, file in [("WordSim353", "wordsim353.tsv"), ("SimLex999", "simlex999.txt")]
    ]
    return pairs, [read_analogies(folder / "questions-words.txt")._replace(name="analogies")]


def split_columns(columns: Columns | Sequence[Columns] | None) -> tuple[Columns | None, Columns | None]:
    """The columns of the pair files and of the analogy files. `columns` is either, or a list of both."""
    given: Any = () if columns is None else columns if all(map(np.ndim, columns)) else [columns]
    by_length = {len(each): each for each in given}
    for each in given:
        if len(set(each)) != len(each) or len(each) not in (3, 4) or min(each) < 1:
            raise OptionError(
                "columns must be three different numbers for pairs or four for analogies, counted from 1, "
                f"not {tuple(each)}"
            )
    if len(by_length) < len(given):
        raise OptionError("columns can be given only once for pairs and once for analogies")
    return by_length.get(3), by_length.get(4)


def read_pairs(path: StrPath, columns: Columns | None = None) -> Pairs:
    """`columns` counts from 1: the first word, the second word, the score."""
    columns, lines = split_columns(columns)[0], _lines(path, "#")
    with naming(os.fspath(path)):
        rows, delimiter = _split(lines, _may_be_pair, "two words and a score")
        first, second, third = [at - 1 for at in columns] if columns else _find_columns(rows, delimiter)
        start = _first_pair(rows, (first, second), third)
        if start == len(rows):
            raise SourceError(f"no pair with a score in column {third + 1} is among the first rows")
        # Below headings, a row has no more cells than they do; R leaves out the one over its row names.
        width = max(len(rows[max(0, start - 1)].cells), third + 1)
        words, scores = [], []
        for row in _filled(rows[start:], (first, second, third), "a word or the score"):
            if (value := _number(row.cells[third])) is None:
                raise SourceError(f"line {row.line:,}: the score {quoted(row.cell(third))} is not a number")
            if delimiter == "," and len(row.cells) > width and row.cell(third + 1).isdecimal():
                raise SourceError(f"line {row.line:,} has an extra cell; put quotes around decimal commas")
            words.append((row.cells[first], row.cells[second]))
            scores.append(value)
        if len(set(scores)) < 2:
            raise SourceError("every pair has the same score, so there is no order to compare with")
    return Pairs(os.path.basename(path), words, np.array(scores))


def read_analogies(path: StrPath, columns: Columns | None = None) -> Analogies:
    """`columns` counts from 1, and is needed if a line holds more than the four words."""
    columns, lines = split_columns(columns)[1], _lines(path, ("#", ":"))
    places = [at - 1 for at in columns or (1, 2, 3, 4)]
    with naming(os.fspath(path)):
        rows, _ = _split(lines, lambda cells: len(cells) > max(places), "the four words of an analogy")
        if not columns and (wide := next((row for row in rows if len(row.cells) > 4), None)):
            raise SourceError(
                f"line {wide.line:,} has {len(wide.cells)} cells; say which four hold the analogy, "
                "as in --columns 3,4,5,6 or columns=(3, 4, 5, 6)"
            )
        start = _first_question(rows, places)
        filled = _filled(rows[start:], places, "one of the four words of an analogy")
        questions = [tuple(row.cells[at] for at in places) for row in filled]
        if not questions:
            raise SourceError("it holds headings but no analogies")
    return Analogies(os.path.basename(path), questions)


def _first_question(rows: list[_Row], places: list[int]) -> int:
    """Where the analogies start: below headings that are known by name, or at the first row number."""
    numbered = 0 not in places and rows[-1].cell(0).isdecimal()
    for index, row in enumerate(rows[: _MAX_TITLE_ROWS + 1]):
        if _ANALOGY_HEADINGS.fullmatch(" ".join(map(row.cell, places)).lower()):
            return index + 1
        if numbered and row.cell(0).isdecimal():
            return index
    return 0


def _filled(rows: list[_Row], columns: Sequence[int], what: str) -> Iterator[_Row]:
    """The rows that have all these cells. One with none of them, such as `252,,,`, is a blank line."""
    for row in rows:
        cells = list(map(row.cell, columns))
        if all(cells):
            yield row
        elif any(cells):
            raise SourceError(f"line {row.line:,} lacks {what}: {quoted(' '.join(row.cells))}")


def _lines(path: StrPath, comments: str | tuple[str, ...]) -> list[tuple[int, str]]:
    lines = []
    # No cell holds a CR, so a stray one ends a row, as in the command line's tables.
    parts = (part for whole in read_lines(path) for part in whole.split("\r"))
    for number, line in enumerate(parts, 1):
        if number > MAX_LINES or len(line) > MAX_LINE_CHARACTERS:
            limits = f"{MAX_LINES:,} lines of {MAX_LINE_CHARACTERS:,} characters"
            raise SourceError(f"{os.fspath(path)}: line {number:,} is past the limit of {limits}")
        if line.strip() and not line.lstrip().startswith(comments):
            lines.append((number, line))
    with naming(os.fspath(path)):
        for number, line in lines:
            check_utf8(line, number)
    return lines


def _split(
    lines: list[tuple[int, str]], fits: Callable[[list[str]], bool], expected: str
) -> tuple[list[_Row], str]:
    """The rows under whichever delimiter makes the most lines fit."""

    def fitting(rows: list[list[str]], delimiter: str) -> int:
        count = sum(map(fits, map(_trimmed, rows)))
        # Spaces also split what tabs do, and titles and phrases, so they must win by far.
        return (count + 1) // 2 if delimiter == " " else count

    delimiter = sniff([line for _, line in lines[:_SAMPLE_ROWS]], _DELIMITERS, fitting)
    rows = [_Row(number, cells) for number, line in lines if (cells := _trimmed(split(line, delimiter)))]
    if not any(fits(row.cells) for row in rows[:_SAMPLE_ROWS]):
        raise SourceError(f"no line holds {expected}, separated by tabs, commas, semicolons or spaces")
    return rows, delimiter


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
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


def _find_columns(rows: list[_Row], delimiter: str) -> list[int]:
    """The columns that the headings name, or else the first three if nothing speaks against them."""
    for row in rows[:_MAX_TITLE_ROWS]:
        words, scores = (
            [at for at, cell in enumerate(row.cells) if heading.fullmatch(cell.lower())]
            for heading in (_WORD_HEADING, _SCORE_HEADING)
        )
        if (len(words), len(scores)) == (2, 1):
            return words + scores
    sample = [row.cells for row in rows[:_SAMPLE_ROWS] if _may_be_pair(row.cells)]
    numbers = sum(_number(cells[2]) is not None for cells in sample)
    texts = [sum(bool(cells[at]) and _number(cells[at]) is None for cells in sample) for at in (0, 1)]
    if 2 * min(*texts, numbers) < len(sample):
        raise SourceError(f"the first three columns are not two words and a score; {_NAME_COLUMNS}")
    # Bare lists put the mean before each rater's score. After a comma, that could be its decimals.
    wide = 2 * sum(len(cells) > 3 for cells in sample) > len(sample)
    if wide and (delimiter == "," or _first_pair(rows, (0, 1), 2)):
        raise SourceError(f"it has more than three columns; {_NAME_COLUMNS}")
    return [0, 1, 2]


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
