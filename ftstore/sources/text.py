"""Word lists."""

import re
from collections.abc import Container

from ftstore.errors import SourceError, quoted
from ftstore.io.disk import StrPath
from ftstore.io.faults import naming
from ftstore.io.lines import BOM, is_utf8, name_of, read_lines

_ASCII_SPACE = " \t\v\f"
_NUMBER = r"[-+]?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?"
_COUNTED = re.compile(rf"(.*[^ \t])[ \t]+{_NUMBER}")
# Any of these can be in a word, but not in most of a list's words.
_MARK_OF_COLUMNS = re.compile(r"""[\t,;:|"\[\]{}]|^'.*'$""")
_SENTENCE_WORDS = 6


def read_word_list(path: StrPath, stored: Container[str] = ()) -> list[str]:
    """The words of a file with one on each line, in order, without blank lines and repeats.

    Every word may be followed by its count, as GloVe and gensim write it. Raises SourceError for a file
    in another layout, whose lines would pass for words that no model has. A word that is `stored` may look
    like anything, and have bytes that are not UTF-8.
    """
    # No word holds a CR, so a stray one parts two words.
    entries = (entry for line in read_lines(path, keep_marks=True) for entry in line.split("\r"))
    readings = (each.strip(_ASCII_SPACE) for entry in entries for each in _readings(entry, stored))
    lines = list(dict.fromkeys(filter(None, readings)))
    with naming(name_of(path)):
        if not lines:
            raise SourceError("it holds no words")
        words = lines if 2 * sum(line in stored for line in lines) > len(lines) else _words_of(lines, stored)
        if broken := next((word for word in words if not is_utf8(word) and word not in stored), None):
            raise SourceError(f"the word {quoted(broken)} is not UTF-8; save the file as UTF-8")
    return words


def _readings(line: str, stored: Container[str]) -> list[str]:
    """A BOM may be left by `cat`, but web-trained models also store words that start with one."""
    if not line.startswith(BOM):
        return [line]
    word = match[1] if (match := _COUNTED.fullmatch(line.rstrip(_ASCII_SPACE))) else line.rstrip(_ASCII_SPACE)
    if word not in stored:
        return [line[1:]]
    return [line, line[1:]] if word[1:] and word[1:] in stored else [line]


def _words_of(lines: list[str], stored: Container[str]) -> list[str]:
    """By the looks of the lines."""
    counted = [match[1] for match in map(_COUNTED.fullmatch, lines) if match]
    if 2 * len(counted) > len(lines) > len(counted):
        bare = next(line for line in lines if not _COUNTED.fullmatch(line))
        raise SourceError(
            f"most lines end in a count, but {quoted(bare)} does not; give every word a count, or none"
        )
    words = counted if len(counted) == len(lines) else lines
    odd = [
        line for line, word in zip(lines, words, strict=True) if _is_odd(word, line) and word not in stored
    ]
    if words is lines:  # running text, or all the words on one line
        most = _SENTENCE_WORDS if lines[1:] else 3
        odd = max(odd, [line for line in lines if line.count(" ") + 1 >= most], key=len)
    if 2 * len(odd) > len(lines):
        raise SourceError(
            f"most lines are like {quoted(odd[0])}; a word list has one word on each line, "
            "with no quotes. If these are the words, put a tab and a count after each"
        )
    words = list(dict.fromkeys(words))
    if 2 * len(words) <= len(lines):
        raise SourceError(
            f"the number in {quoted(lines[0])} could be a count, but the words would then repeat; "
            "list each word once, with a tab and a count after it"
        )
    return words


def _is_odd(word: str, line: str) -> bool:
    """A lone tab before the count shows where the word ends, whatever the word looks like."""
    if line.startswith("\t", len(word)) and "\t" not in word:
        return False
    parts = word.split(" ")
    has_number = len(parts) > 1 and any(re.fullmatch(_NUMBER, part) for part in parts)
    return has_number or (len(word) > 1 and bool(_MARK_OF_COLUMNS.search(word)))
