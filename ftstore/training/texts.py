"""The text of a corpus, be it plain or a column of a table, in blocks that end between tokens."""

import io
import os
import re
from collections.abc import Iterator
from typing import Any

from ftstore.errors import SourceError
from ftstore.io.disk import StrPath
from ftstore.io.lines import NOT_UTF8, check_utf8, open_bytes
from ftstore.system.limits import MAX_WORD_BYTES
from ftstore.system.progress import progress
from ftstore.tables import Selection, read_batches
from ftstore.tables.batches import Intake
from ftstore.tables.corpora import WHOLE_LINES, begins_with_json, without_labels

BLOCK_CHARACTERS = 250_000  # jieba and Ctrl-C both wait for a block; it must hold the longest word twice
_ROWS_AT_ONCE = 2000
_SPACES = " \n\t\v\f"
# Text without spaces is cut after a mark that ends a word for every tokenizer that looks at marks.
_LAST_MARK = re.compile(r"(?s).*[;!?()。，、；！？\u3000](?=\w)")


def blocks(
    path: StrPath, selection: Selection | None, intake: Intake, splits_at_marks: bool
) -> Iterator[str]:
    """The text without its labels, however long its lines are. The last block ends its line."""
    if selection is None or selection.format == "lines":
        pieces = _plain_pieces(path, may_be_json=selection is None)
    else:
        pieces = _column_pieces(path, selection, intake)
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


def _column_pieces(path: StrPath, selection: Selection, intake: Intake) -> Iterator[str]:
    try:
        for batch in read_batches(os.fspath(path), selection, _ROWS_AT_ONCE, intake):
            cells = batch.texts if isinstance(batch.texts, list) else batch.texts.to_pylist()
            text = "".join(map(_as_line, cells))
            for start in range(0, len(text), BLOCK_CHARACTERS):
                yield text[start : start + BLOCK_CHARACTERS]
    except SourceError as error:
        # The readers' advice names --raw-bytes, which training does not have.
        error.args = (str(error).replace(NOT_UTF8, "is not UTF-8; save the file as UTF-8"),)
        raise


def _as_line(cell: Any) -> str:
    """A cell holds a text, a list of words, or nothing. Parquet may have a text as bytes."""
    words = cell if isinstance(cell, list) else [cell or ""]
    texts = (word.decode("utf-8", "surrogateescape") if isinstance(word, bytes) else word for word in words)
    return " ".join(texts) + "\n"
