"""word2vec's binary format: a header line, then each word, a space and its float32 values.

Either every row ends in a newline or none does, though the last row is free. A word with a space is refused;
such vectors must be saved as text, or by gensim's `save`.
"""

import codecs
import re
from itertools import islice

import numpy as np

from ftstore.errors import SourceError, quoted
from ftstore.format import assemble
from ftstore.format.contents import Words
from ftstore.io.blobs import Blob
from ftstore.io.faults import CUT_SHORT
from ftstore.sources import parsing_kernels
from ftstore.sources.base import Source, check_lengths, check_row_count, check_shape, source_of

_HEADER = re.compile(rb"[ \t]*(\d{1,30})[ \t]+(\d{1,30})[ \t]*(\r?)\n")
_TEXT_ROW_END = re.compile(rb"[ \t][-+.,\deE]*\d\s*\Z")
_NOT_TEXT = re.compile("[\x00-\x08\x0e-\x1f\ufffd]")
_LONG_WORD_BYTES = 256
_LARGEST_VALUE = 2.0**66  # four small letters, read as a value, make more; its square overflows float32
_SPACE_AND_LINE_END = 2  # the most bytes that a row has beside its word and values
_STRAY_ROWS, _MANY_VALUES = 3, 16


def matches(head: bytes) -> bool:
    """The text format has the same header, and its words may be any bytes; only its rows' ends tell."""
    header = _HEADER.match(head)
    if not header:
        return False
    body = head[header.end() :]
    lines = [line[-100:] for line in body.splitlines() if line.strip()][:9]
    if 2 * sum(bool(_TEXT_ROW_END.search(line)) for line in lines) > len(lines):
        return False
    return not _is_text(body)


def read(blob: Blob) -> Source:
    header = _HEADER.match(blob.head)
    if header is None or header[3]:
        raise SourceError("it is binary but its header ends in CRLF; a transfer in text mode has damaged it")
    declared, dim = int(header[1]), int(header[2])
    check_shape(declared, dim)
    data, row_bytes = blob.data, 4 * dim
    room = len(data) // (row_bytes + 1)
    spans, found, end = parsing_kernels.binary_rows(data, header.end(), min(declared, room), row_bytes)
    check_lengths(spans[:, 1])
    words, order = assemble.gather(data, spans[:, 0], spans[:, 1]), spans.sum(axis=1) + 1
    if found:
        _check_spaces(data, words, order, dim, found > declared)
    check_row_count(declared, found)
    if not found:
        raise SourceError("it holds no vectors")
    _check_rows(data, words, order, row_bytes)
    if len(data) - end > row_bytes or data[end:].tobytes().strip():
        raise SourceError(f"part of a row follows the {declared:,} that the header declares; {CUT_SHORT}")

    # Rows lie at uneven distances, so the view has one starting at every byte, and `order` picks.
    shape = (len(data) - row_bytes + 1, dim)
    rows = np.lib.stride_tricks.as_strided(data[:4].view("<f4"), shape, (1, 4), writeable=False)
    return source_of("word2vec-binary", dim, words, assemble.dense_table(rows, order), size=len(data))


def _check_spaces(data: np.ndarray, words: Words, order: np.ndarray, dim: int, surplus: bool) -> None:
    """Refuse a word with a space in it, which gensim writes although no reader can tell where it ends.

    The rest of the word is read as values, the last values as the start of the next word, and then the
    walk is in step again. So the signs are wild values, or else a next word that alone is not text.
    """
    # The rest of a word can be longer than a short vector, and then makes a row of its own.
    for row in range(words.size if surplus and 4 * dim < _LONG_WORD_BYTES else 0):
        rest = data[order[row] :][: 4 * dim].tobytes()
        if _is_text(rest) and not re.search(rb"[<=>?@]", rest[3::4]):  # the top bytes of ordinary values
            raise _spaced(row, words.at(row) + b" " + rest + b"...")
    doubts, wild_rows = parsing_kernels.later_starts(data, order, dim)
    followers = {row + 1 for row, _, _ in doubts}
    plain = all(_is_text(word) for row, word in enumerate(islice(words.each(), 1000)) if row not in followers)
    for row, skip, wilder in doubts:
        if row + 1 < words.size:
            following = words.at(row + 1)
            spilt = not _is_text(following) and _is_text(following[skip:])
        else:
            spilt = not surplus and len(data) - (order[row] + skip + 4 * dim) < 2 and skip > 1
        # Either sign can be the file's own habit. Many values, all out of line, are never chance.
        sure = wild_rows <= _STRAY_ROWS or (skip % 4 and dim >= _MANY_VALUES)
        if (wilder and (sure or spilt)) or (spilt and plain):
            raise _spaced(row, words.at(row) + b" " + data[order[row] :][: skip - 1].tobytes())


def _check_rows(data: np.ndarray, words: Words, order: np.ndarray, row_bytes: int) -> None:
    """Each row is a word with no line end in it, a vector that starts soundly, and ends as all others do."""
    line_ends = np.flatnonzero(words.data == ord("\n"))[:1]
    broken = np.searchsorted(words.offsets, line_ends, "right") - 1
    sizes = np.abs(data[order[:, None] + np.arange(4)].view("<f4").ravel())
    huge = np.flatnonzero(np.isfinite(sizes) & (sizes > _LARGEST_VALUE))
    endings = np.diff(order) - row_bytes - np.diff(words.offsets)[1:]
    uneven = np.flatnonzero(endings != endings.min(initial=_SPACE_AND_LINE_END)) + 1
    if faulty := [*broken, *huge[:1], *uneven[:1]]:
        raise SourceError(
            f"row {min(faulty) + 1:,}, {quoted(words.at(min(faulty)))}, is out of step: "
            "a word holds white space, which this format cannot store, or the dimension is wrong"
        )


def _is_text(data: bytes) -> bool:
    return not _NOT_TEXT.search(codecs.getincrementaldecoder("utf-8")("replace").decode(data))


def _spaced(row: int, word: bytes) -> SourceError:
    return SourceError(
        f"row {row + 1:,}: the word {quoted(word)} holds a space, which this format cannot store; "
        "save the vectors as text, or with gensim's `save`"
    )
