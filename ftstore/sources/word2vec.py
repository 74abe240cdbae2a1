"""word2vec's binary format: a header line, then each word, a space and its float32 values."""

import codecs
import re

import numpy as np

from ftstore import assemble
from ftstore.errors import SourceError
from ftstore.sources import scanning
from ftstore.sources.base import (
    CUT_SHORT,
    Source,
    check_lengths,
    check_row_count,
    check_shape,
    quoted,
    source_of,
)
from ftstore.sources.streams import Blob

_HEADER = re.compile(rb"[ \t]*(\d{1,30})[ \t]+(\d{1,30})[ \t]*(\r?)\n")
_TEXT_ROW_END = re.compile(rb"[ \t][-+.,\deE]*\d\s*\Z")
_NOT_TEXT = re.compile("[\x00-\x08\x0e-\x1f\ufffd]")


def matches(head: bytes) -> bool:
    """The text format has the same header, and its words may be any bytes; only its rows' ends tell."""
    header = _HEADER.match(head)
    if not header:
        return False
    body = head[header.end() :]
    lines = [line[-100:] for line in body.splitlines() if line.strip()][:9]
    if 2 * sum(bool(_TEXT_ROW_END.search(line)) for line in lines) > len(lines):
        return False
    return bool(_NOT_TEXT.search(codecs.getincrementaldecoder("utf-8")("replace").decode(body)))


def read(blob: Blob) -> Source:
    header = _HEADER.match(blob.head)
    if header is None or header[3]:
        raise SourceError("it is binary but its header ends in CRLF; a transfer in text mode has damaged it")
    declared, dim = int(header[1]), int(header[2])
    check_shape(declared, dim)
    data, row_bytes = blob.data, 4 * dim
    room = len(data) // (row_bytes + 1)
    spans, found, end = scanning.binary_rows(data, header.end(), min(declared, room), row_bytes)
    check_row_count(declared, found)
    if len(data) - end > row_bytes or data[end:].tobytes().strip():
        raise SourceError(f"part of a row follows the {declared:,} that the header declares; {CUT_SHORT}")
    if not found:
        raise SourceError("it holds no vectors")
    check_lengths(spans[:, 1])
    words = assemble.gather(data, spans[:, 0], spans[:, 1])

    # Rows lie at uneven distances, so the view has one starting at every byte, and `order` picks.
    shape = (len(data) - row_bytes + 1, dim)
    rows = np.lib.stride_tricks.as_strided(data[:4].view("<f4"), shape, (1, 4), writeable=False)
    order = spans.sum(axis=1) + 1

    # A space inside a word shifts its vector, and the walk then falls back into step unnoticed. The
    # signs are a row's line end inside the next word, or letters as a first value (above 1e20).
    first_bytes = data[order[:, None] + np.arange(4)]
    lettered = np.flatnonzero(((first_bytes >= ord("a")) & (first_bytes <= ord("z"))).all(axis=1))
    broken = np.searchsorted(words.offsets, np.flatnonzero(words.data == ord("\n"))[:1], "right") - 2
    if suspects := [*lettered[:1], *np.maximum(broken, 0)]:
        raise SourceError(
            f"row {min(suspects) + 1:,}, {quoted(words.at(min(suspects)))}, is out of step: "
            "a word holds white space, which this format cannot store, or the dimension is wrong"
        )
    return source_of("word2vec-binary", dim, words, assemble.dense_table(rows, order), size=len(data))
