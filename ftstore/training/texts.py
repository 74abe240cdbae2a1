"""The text of a corpus, from files, tables or Python's objects, in blocks that end between tokens."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, Protocol

from ftstore.errors import OptionError, SourceError, quoted
from ftstore.io.disk import StrPath
from ftstore.io.lines import NOT_UTF8, check_utf8, is_utf8, name_of, open_bytes
from ftstore.model.texts import as_texts
from ftstore.system import parallel
from ftstore.system.limits import MAX_WORD_BYTES
from ftstore.system.progress import progress
from ftstore.tables import Selection, read_batches
from ftstore.tables.batches import Intake
from ftstore.tables.corpora import (
    WHOLE_LINES,
    begins_with_json,
    column_in,
    files_of,
    selection_of,
    text_in,
    without_labels,
)

BLOCK_CHARACTERS = 250_000  # jieba and Ctrl-C both wait for a block; it must hold the longest word twice
_ROWS_AT_ONCE = 2000
_SPACES = " \n\t\v\f"
# Text without spaces is cut after a mark that ends a word for every tokenizer that looks at marks.
_LAST_MARK = re.compile(r"(?s).*[;!?()。，、；！？\u3000](?=\w)")
_INNER_SPACE = re.compile(r"\S\s+\S", re.ASCII)


class Indexable(Protocol):
    """A data frame or a column, which need not say that it is iterable."""

    def __getitem__(self, key: Any, /) -> Any: ...


AnyCorpus = StrPath | Iterable[object] | Indexable


class Texts:
    """A corpus as the user gave it. Its options are checked at once, and it is read once, later."""

    def __init__(
        self,
        corpus: AnyCorpus,
        column: str | None = None,
        format: str | None = None,
        delimiter: str | None = None,
        quoting: bool = True,
    ) -> None:
        self._column, self._intake = column, Intake()
        self._files: dict[str, Selection | None] = {}
        self._cells: Iterator[Any] = iter(())
        if isinstance(corpus, str | bytes | os.PathLike):
            path = os.fsdecode(corpus)
            self.name = name_of(path)
            for file in files_of(path, format, column):
                self._files[file] = selection_of(file, column, format, delimiter, quoting)
        elif format is not None or delimiter is not None or not quoting:
            raise OptionError("format, delimiter and quoting are for files, and this corpus is none")
        else:
            self.name, self._cells = "the corpus", iter(_cells(corpus, column))

    @property
    def files(self) -> list[str]:
        return list(self._files)

    def has_token_lists(self) -> bool:
        """Whether the first of Python's texts is split already."""
        first = list(islice(self._cells, 1))
        self._cells = chain(first, self._cells)
        return any(isinstance(cell, Iterable) and not isinstance(cell, str | bytes) for cell in first)

    def blocks(self, splits_at_marks: bool) -> Iterator[str]:
        """The text without its labels, however long its lines are. The last block ends its line."""
        of_files = chain.from_iterable(self._file_pieces(*file) for file in self._files.items())
        return _blocks(of_files if self._files else _in_pieces(_checked_texts(self._cells)), splits_at_marks)

    @property
    def remarks(self) -> tuple[str, ...]:
        """Lines for the report, once the corpus has been read."""
        lacking = self._intake.lacking
        return (f"rows that lack the key {self._column!r}, left out: {lacking:,}",) if lacking else ()

    def _file_pieces(self, path: str, selection: Selection | None) -> Iterator[str]:
        if selection is None or selection.format == "lines":
            yield from _plain_pieces(path, may_be_json=selection is None)
            yield "\n"  # or its last line might run into the next file's first
        else:
            yield from _in_pieces(_column_texts(path, selection, self._intake))


def _blocks(pieces: Iterator[str], splits_at_marks: bool) -> Iterator[str]:
    rest = ""
    with progress("reading", None, " characters") as advance:
        for piece in pieces:
            advance(len(piece))
            text = rest + piece.replace("\0", " ")  # as fastText splits; in its files, a NUL ends the word
            end = max(map(text.rfind, _SPACES)) + 1
            if len(text) - end > BLOCK_CHARACTERS and splits_at_marks:
                mark = _LAST_MARK.match(text, len(rest))
                end = len(text) if mark is None else mark.end()
            # A run that is too long to be a word stays so without its middle.
            rest = text[end:] if splits_at_marks else text[end : end + MAX_WORD_BYTES + 1]
            yield without_labels(text[:end])
    yield without_labels(rest) + "\n"


def _plain_pieces(path: StrPath, may_be_json: bool) -> Iterator[str]:
    lines = 0
    with open_bytes(path) as stream:
        file = io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape")
        while piece := file.read(BLOCK_CHARACTERS):
            if may_be_json and begins_with_json(piece):
                raise SourceError(
                    "it begins with a JSON object; name the key that holds the text with --from jsonl "
                    f'--column KEY (format="jsonl", column=), {WHOLE_LINES}'
                )
            may_be_json = False
            try:
                piece.encode()
            except UnicodeEncodeError as error:
                check_utf8(piece[error.start], lines + piece.count("\n", 0, error.start) + 1)
            lines += piece.count("\n")
            yield piece


def _column_texts(path: str, selection: Selection, intake: Intake) -> Iterator[str]:
    try:
        for batch in read_batches(path, selection, _ROWS_AT_ONCE, intake):
            yield from map(text_in, as_texts(batch.texts))
    except SourceError as error:
        # The readers' advice names --raw-bytes, which training does not have.
        error.args = (str(error).replace(NOT_UTF8, "is not UTF-8; save the file as UTF-8"),)
        raise


def _cells(corpus: Any, column: str | None) -> Iterable[Any]:
    """What holds each text, without a copy of the whole."""
    kind = type(corpus)
    if isinstance(corpus, Mapping) or hasattr(kind, "columns") or hasattr(kind, "column_names"):
        if column is None:
            raise OptionError("the corpus is a table: name the column that holds the text with column=")
        corpus = column_in(corpus, column)
    elif column is not None:
        raise OptionError(f"a column needs a table, and the corpus is a {kind.__name__}")
    if hasattr(type(corpus), "to_pylist") or tuple(getattr(corpus, "shape", ()))[1:] == (1,):
        # These would give Arrow's own scalars, or each text as a list of one.
        return chain.from_iterable(as_texts(corpus[at]) for at in parallel.slices(len(corpus), _ROWS_AT_ONCE))
    if not isinstance(corpus, Iterable):
        raise OptionError(f"a corpus is a path, a column or an iterable of texts, not {quoted(repr(corpus))}")
    return corpus


def _checked_texts(cells: Iterable[Any]) -> Iterator[str]:
    for number, cell in enumerate(cells, 1):
        try:
            text = text_in(cell)
            if not is_utf8(text):
                raise SourceError("it is not UTF-8; decode it first")
            if isinstance(cell, list | tuple) and text.count(" ") >= len(cell):
                _check_tokens(cell)
        except SourceError as error:
            raise SourceError(f"the corpus: text {number:,}: {error}") from None
        yield text


def _check_tokens(tokens: Iterable[Any]) -> None:
    """A token with a space would be learnt as two words, and be missing from the model."""
    for token in map(text_in, tokens):
        if _INNER_SPACE.search(token):
            raise SourceError(
                f"the token {quoted(token)} has a space in it; join a phrase's words with _, "
                "or pass each text as one string"
            )


def _in_pieces(texts: Iterator[str]) -> Iterator[str]:
    """Each text as a line, in pieces of about a block."""
    lines: list[str] = []
    size = 0
    for text in texts:
        lines.append(text)
        size += len(text) + 1
        if size >= BLOCK_CHARACTERS:
            joined, lines, size = "\n".join(lines) + "\n", [], 0
            yield from (joined[at] for at in parallel.slices(len(joined), BLOCK_CHARACTERS))
    yield "\n".join(lines) + "\n"
