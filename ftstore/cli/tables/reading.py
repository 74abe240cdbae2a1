"""Batches of lines, and the hand-over to the reader of each kind of table."""

import codecs
from collections.abc import Iterable, Iterator
from typing import Any

from ftstore.cli.tables.batches import Batch, Selection
from ftstore.errors import SourceError
from ftstore.sources.text import MAX_LINE_CHARACTERS, open_bytes
from ftstore.system import parallel

_BLOCK_BYTES = 512 * 1024


def read_batches(path: str, selection: Selection, rows: int) -> Iterator[Batch]:
    """Every row of `path` in order, at most `rows` at a time. "-" is standard input.

    A batch holds only what has already arrived, so it never waits for a slow pipe to fill it.
    """
    for batch in _batches(path, selection):
        for part in parallel.slices(len(batch.texts), rows):
            yield batch.part(part)


def _batches(path: str, selection: Selection) -> Iterator[Batch]:
    if selection.format == "parquet":
        from ftstore.cli.tables.parquet import parquet_batches

        yield from parquet_batches(path, selection)
        return
    with open_bytes(path) as stream:
        blocks = _blocks(stream, "surrogateescape" if selection.raw_bytes else "strict")
        if selection.format == "lines":
            yield from (Batch(lines, {}) for lines in _lines(blocks))
        elif selection.format == "jsonl":
            from ftstore.cli.tables.records import record_batches

            yield from record_batches(_lines(blocks), selection)
        else:
            from ftstore.cli.tables.delimited import delimited_batches

            yield from delimited_batches(blocks, selection)


def _blocks(stream: Any, errors: str) -> Iterator[str]:
    """The text, cut after line feeds only. The last block may lack one."""
    lines, pending = 0, bytearray()
    while (piece := stream.read1(_BLOCK_BYTES)) or pending:
        end = piece.rfind(b"\n") + 1
        if piece and not end:
            pending += piece
            if len(pending) > MAX_LINE_CHARACTERS:
                raise SourceError(f"line {lines + 1:,} is over the limit of {MAX_LINE_CHARACTERS:,} bytes")
            continue
        block, pending = pending + piece[:end], bytearray(piece[end:])
        try:
            text = (block if lines else block.removeprefix(codecs.BOM_UTF8)).decode("utf-8", errors)
        except UnicodeDecodeError as error:
            number = lines + error.object.count(b"\n", 0, error.start) + 1
            raise SourceError(
                f"line {number:,} is not UTF-8; save it as UTF-8, or pass --raw-bytes to take it as it is"
            ) from None
        lines += block.count(b"\n")
        if text:
            yield text
        if not piece:
            return


def _lines(blocks: Iterable[str]) -> Iterator[list[str]]:
    """A line feed ends a line, as for fastText, `wc` and `paste`: a stray CR must not shift the rows."""
    for number, block in enumerate(blocks):
        # A file with no line feed at all is one line, or has classic Mac OS line ends.
        end = "\n" if number or "\n" in block else "\r"
        yield block.removesuffix(end).split(end)
