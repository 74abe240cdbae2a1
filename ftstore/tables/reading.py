"""Batches of lines, and the hand-over to the reader of each kind of table."""

from collections.abc import Generator, Iterator

from ftstore.errors import SourceError
from ftstore.io.lines import NOT_UTF8, Block, as_it_arrives, is_utf8, line_blocks, name_of, open_bytes
from ftstore.system import parallel
from ftstore.tables.batches import Batch, Intake, Selection, kept_names

_FEW_BAD_ROWS = 100  # in a small file, these may well be most of the rows


def read_batches(
    path: str, selection: Selection, rows: int, intake: Intake | None = None
) -> Generator[Batch, None, None]:
    """Every row of `path` in order, at most `rows` at a time. "-" is standard input.

    A batch holds only what has already arrived, so it never waits for a slow pipe to fill it. It is empty
    only to tell the columns of a table that may have no rows.
    """
    intake, good = intake or Intake(), 0
    for batch in _batches(path, selection, intake):
        good += len(batch.texts)
        if not len(batch.texts) and (selection.keep_all or batch.schema is not None):
            yield batch
        for part in parallel.slices(len(batch.texts), rows):
            yield batch.part(part)
    if intake.rejected > (max(good, _FEW_BAD_ROWS) if good else 0):
        raise SourceError(
            f"{name_of(path)}: {intake.rejected:,} of its {intake.rejected + good:,} rows are bad, "
            f"too many to set aside; {intake.first_fault}"
        )


def _batches(path: str, selection: Selection, intake: Intake) -> Iterator[Batch]:
    if selection.format == "parquet":
        from ftstore.tables.parquet import parquet_batches

        yield from parquet_batches(path, selection, intake)
        return
    with open_bytes(path, intake.advance) as stream:
        blocks = line_blocks(as_it_arrives(stream))
        errors = "surrogateescape" if selection.raw_bytes or intake.lenient else "strict"
        if selection.format == "jsonl":
            from ftstore.tables.records import record_batches

            yield from record_batches(blocks, selection, intake)
        elif selection.format == "lines":
            yield from _line_batches(blocks, errors, selection, intake)
        else:
            from ftstore.tables.delimited import delimited_batches

            yield from delimited_batches((block.text(errors) for block in blocks), selection, intake)


def _line_batches(
    blocks: Iterator[Block], errors: str, selection: Selection, intake: Intake
) -> Iterator[Batch]:
    keep = kept_names(["text"], selection, "it")
    for block in blocks:
        lines = block.text_lines(errors)
        texts = lines
        if intake.lenient and not selection.raw_bytes:
            texts = []
            for number, line in enumerate(lines, block.lines_before + 1):
                if is_utf8(line):
                    texts.append(line)
                else:
                    intake.reject(f"line {number:,} {NOT_UTF8}", line.encode("utf-8", "surrogateescape"))
        yield Batch(texts, dict.fromkeys(keep, texts))
