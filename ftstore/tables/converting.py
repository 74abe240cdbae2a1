"""One input through a model into one output. A lone file and each shard of a folder go this way."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import compress
from typing import Any, NamedTuple

from ftstore.tables.batches import Batch, Intake, Selection
from ftstore.tables.output import Output, destination, is_file, packed
from ftstore.tables.reading import read_batches
from ftstore.tables.rejects import Rejects, RejectsPlace
from ftstore.tables.scores import Histogram


class Answers(NamedTuple):
    results: Any  # one for each text
    labels: Sequence[str] | None = None  # what each row is counted under
    chosen: list[bool] | None = None  # which rows to write, if not all
    scores: Any = None  # one for each text, to be summed up as thresholds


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
    rejects: RejectsPlace | None
    protected: Sequence[str]  # the model's files and folder
    is_shard: bool = False

    @property
    def infers_types(self) -> bool:
        return (self.selection.format, self.format) == ("jsonl", "parquet")


class Counts(NamedTuple):
    """Rows by their best label, or under "" if they have none."""

    read: dict[str, int]
    written: dict[str, int]
    rejected: int = 0
    rejects: str | None = None  # the stem of the files that hold the bad rows
    lacking: int = 0  # rows without the text's key
    scores: str = ""  # a packed Histogram


def convert(task: Task, job: Job, threads: int | None, report: Callable[[int, int], object]) -> Counts:
    """`report` is given the rows of each batch, and the bytes of the input that have been read so far."""
    read, written, histogram = Counter[str](), Counter[str](), Histogram()

    def answered(intake: Intake) -> Iterator[tuple[Batch, Any]]:
        for batch in read_batches(job.source, job.selection, task.rows, intake):
            results, labels, chosen, scores = task.answer(batch.texts, threads)
            rows = len(results)
            read.update({"": rows} if labels is None else labels)
            if scores is not None:
                histogram.add(scores)
            if chosen is not None:
                left_out = batch.only([not each for each in chosen]) if job.infers_types else None
                batch = batch.only(chosen)._replace(left_out=left_out)
                results = list(compress(results, chosen))
                labels = labels and list(compress(labels, chosen))
            written.update({"": len(results)} if labels is None else labels)
            yield batch, results
            report(rows, intake.bytes_read)

    inputs = [job.source, *job.protected]
    with destination(job.target, inputs, seeks=job.format == "npy") as file, ExitStack() as stack:
        rejects = job.rejects and Rejects(job.rejects, job.source, [job.target, *inputs], stack)
        intake = rejects or Intake()
        scratch = os.path.dirname(os.path.realpath(job.target)) if is_file(job.target) else None
        with packed(file, job.target) as stream:
            task.write(Output(stream, job.format, job.selection, scratch, job.is_shard), answered(intake))
        # The bad rows are saved first: an output must not stand without them.
        stem = rejects.save() if rejects else None
    return Counts(+read, +written, intake.rejected, stem, intake.lacking, histogram.packed())
