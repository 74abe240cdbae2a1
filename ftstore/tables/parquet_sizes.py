"""How many rows of a Parquet file to read at a time, so that they are small once decoded.

A row group's stated size counts a repeated value once, so it does not tell how long its rows can be.
"""

import re
from contextlib import suppress
from typing import IO, Any

import numpy as np

_ROWS_READ = 2048
_BYTES_READ = 4_000_000
_MOST_BYTES_READ = 32_000_000  # if every row held the longest value of its column's dictionary
_ROWS_OF_UNKNOWN_SIZE = 64
# A dictionary page's header in Thrift's compact form: its kind, two sizes, perhaps a checksum, and then
# the number of its values.
_NUMBER = rb"[\x80-\xff]*[\x00-\x7f]"
_DICTIONARY_HEADER = re.compile(rb"\x15\x04(?:\x15%b){2,3}[\x3c\x4c]\x15(%b)" % (_NUMBER, _NUMBER))
_HEADER_BYTES = 32


def rows_at_a_time(file: IO[bytes], undecoded: Any, group: int, paths: dict[int, str]) -> int:
    """`undecoded` is `file`, opened to give as dictionaries the columns of strings that `paths` names."""
    stated = undecoded.metadata.row_group(group)
    step = min(_ROWS_READ, 1 + _BYTES_READ * max(0, stated.num_rows) // max(1, stated.total_byte_size))
    for at, path in paths.items():
        chunk = stated.column(at)
        # No value is longer than its whole chunk.
        copies = min(step, stated.num_rows, 1 + chunk.num_values - _distinct_values(file, chunk))
        if chunk.total_uncompressed_size * copies <= _MOST_BYTES_READ:
            continue
        if "DELTA_BYTE_ARRAY" in chunk.encodings:  # each value may repeat the one before it
            step = min(step, _ROWS_OF_UNKNOWN_SIZE)
        elif any("DICTIONARY" in encoding for encoding in chunk.encodings):
            longest = _longest(undecoded, group, path) * max(1, chunk.num_values // stated.num_rows)
            step = min(step, 1 + _MOST_BYTES_READ // longest if longest else _ROWS_OF_UNKNOWN_SIZE)
    return int(step)


def _distinct_values(file: IO[bytes], chunk: Any) -> int:
    """The length of a chunk's dictionary, or 0. Its header spares decoding a column of documents twice."""
    if not chunk.has_dictionary_page:
        return 0
    file.seek(chunk.dictionary_page_offset)
    if not (header := _DICTIONARY_HEADER.match(file.read(_HEADER_BYTES))):
        return 0
    # Seven bits to a byte, the lowest first. The lowest of all is the sign.
    count = sum((byte & 0x7F) << 7 * at for at, byte in enumerate(header[1])) >> 1
    # A pandas category can have more values than there are rows.
    return count if count <= chunk.num_values else 0


def _longest(undecoded: Any, group: int, path: str) -> int:
    """The most bytes of any value in a column's dictionary, which comes with its first row. 0 if unknown."""
    import pyarrow as pa

    with suppress(pa.ArrowException, AttributeError, StopIteration):
        values = next(undecoded.iter_batches(1, [group], [path], use_threads=False)).column(0)
        while not pa.types.is_dictionary(values.type):
            values = values.field(0) if pa.types.is_struct(values.type) else values.values
        if len(words := values.dictionary):
            width = np.int64 if str(words.type).startswith("large_") else np.int32
            return 1 + int(np.diff(np.frombuffer(words.buffers()[1], width, len(words) + 1)).max())
    return 0
