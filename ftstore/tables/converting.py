"""One input through a model into one output. A lone file and each shard of a folder go this way."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import compress, islice
from typing import Any, NamedTuple

from ftstore.errors import SourceError
from ftstore.io import disk
from ftstore.tables.batches import Batch, Intake, Selection, Skipping
from ftstore.tables.output import Output, check_outside, destination, is_file, packed
from ftstore.tables.reading import read_batches
from ftstore.tables.rejects import Rejects, reject_files


class Answers(NamedTuple):
    results: Any  # one for each text
    labels: Sequence[str] | None = None  # what each row is counted under
    chosen: list[bool] | None = None  # which rows to write, if not all


class Task(NamedTuple):
    """What a command does with texts. It can be pickled."""

    answer: Callable[[Any, int | None], Answers]  # given texts and a number of threads
    write: Callable[[Output, Iterable[tuple[Batch, Any]]], None]
    rows: int  # the most to answer at a time


class Job(NamedTuple):
    source: str
    selection: Selection
    target: str
    format: str
    rejects: str | None  # the path to which the files of bad rows add their suffixes
    protected: Sequence[str]  # the model's files and folder
    example: str | None = None  # a shard like it, which lends its columns if this one has no rows

    @property
    def infers_types(self) -> bool:
        return (self.selection.format, self.format) == ("jsonl", "parquet")


class Counts(NamedTuple):
    """Rows by their best label, or under "" if they have none."""

    read: dict[str, int]
    written: dict[str, int]
    rejected: int


def convert(task: Task, job: Job, threads: int | None, report: Callable[[int, int], object]) -> Counts:
    """`report` is given the rows of each batch, and the bytes of the input that have been read so far."""
    read, written = Counter[str](), Counter[str]()

    def answered(intake: Intake) -> Iterator[tuple[Batch, Any]]:
        for batch in read_batches(job.source, job.selection, task.rows, intake):
            results, labels, chosen = task.answer(batch.texts, threads)
            rows = len(results)
            read.update({"": rows} if labels is None else labels)
            if chosen is not None and labels is not None:
                left_out = batch.only([not each for each in chosen]) if job.infers_types else None
                batch = batch.only(chosen)._replace(left_out=left_out)
                results = list(compress(results, chosen))
                labels = list(compress(labels, chosen))
            written.update({"": rows} if labels is None else labels)
            yield batch, results
            report(rows, intake.bytes_read)
        # A folder's readers take its columns from the first file.
        if job.example and not read.total():
            with suppress(SourceError):  # that shard's own job reports it
                for batch in islice(read_batches(job.example, job.selection, task.rows, Skipping()), 1):
                    nothing = batch.only([False] * len(batch.texts))._replace(left_out=batch)
                    yield nothing, task.answer([], threads).results

    inputs = [job.source, *job.protected]
    for path in reject_files(job.rejects) if job.rejects else ():
        check_outside(path, job.protected)
        if os.path.exists(path):
            disk.check_target(path, [*inputs, job.target])
    # The bad rows are saved first: an output must not stand without them.
    with destination(job.target, inputs, seeks=job.format == "npy") as file, ExitStack() as stack:
        intake = Rejects(job.rejects, job.source, stack) if job.rejects else Intake()
        scratch = os.path.dirname(os.path.realpath(job.target)) if is_file(job.target) else None
        with packed(file, job.target) as stream:
            task.write(Output(stream, job.format, job.selection, scratch), answered(intake))
    return Counts(+read, +written, intake.rejected)
