"""Batches of lines, and the hand-over to the reader of each kind of table."""

from collections.abc import Iterator

from ftstore.cli.tables.batches import Batch, Selection
from ftstore.io.lines import open_bytes, split_lines, text_blocks
from ftstore.system import parallel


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
        blocks = text_blocks(stream, "surrogateescape" if selection.raw_bytes else "strict")
        if selection.format == "lines":
            yield from (Batch(lines, {}) for lines in split_lines(blocks))
        elif selection.format == "jsonl":
            from ftstore.cli.tables.records import record_batches

            yield from record_batches(split_lines(blocks), selection)
        else:
            from ftstore.cli.tables.delimited import delimited_batches

            yield from delimited_batches(blocks, selection)
