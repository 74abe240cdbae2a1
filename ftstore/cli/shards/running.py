"""A run over shards, from the list of files to the closing count."""

import argparse
import glob
import os
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from ftstore.cli.shards.claims import claiming
from ftstore.cli.shards.journal import Journal
from ftstore.cli.shards.listing import check_apart, list_inputs
from ftstore.cli.shards.workers import Event, run_jobs
from ftstore.errors import OptionError, SourceError, WriteError
from ftstore.system import parallel
from ftstore.system.progress import progress
from ftstore.tables import formats
from ftstore.tables.converting import Counts, Job, Task
from ftstore.tables.output import is_inside

_LABELS_LISTED = 200


def process_shards(
    args: argparse.Namespace, task: Task, job_of: Callable[[str, str], Job], recipe: dict[str, Any]
) -> None:
    """`job_of` takes a shard's path and relative name. `recipe` is all else that its output depends on."""
    jobs = _jobs(args, job_of)
    journal = Journal(args.output, recipe, jobs)
    earlier = {job.source: counts for job in jobs if (counts := journal.finished(job))}
    sizes = {job.source: _size(job.source) for job in jobs if job.source not in earlier}
    # The largest go first, so that no core is left with one at the end.
    pending = sorted((job for job in jobs if job.source in sizes), key=lambda job: -sizes[job.source])
    done, shown, litter = list(earlier.values()), Counter[str](), _staged_files(pending)
    with claiming(args.output, jobs), progress(args.output, sum(sizes.values()), "B") as advance:

        def tell(job: Job, event: Event) -> None:
            reached = min(event, sizes[job.source]) if isinstance(event, int) else sizes[job.source]
            advance(reached - shown[job.source])
            shown[job.source] = reached
            if isinstance(event, Counts):
                journal.add(job, event)
                done.append(event)
            elif isinstance(event, str):
                from tqdm import tqdm

                tqdm.write(event, sys.stderr)  # above the bar

        run_jobs(task, pending, parallel.thread_count(args.threads), tell)
    for path, _ in litter & _staged_files(pending):
        with suppress(OSError):
            os.unlink(path)
    if len(done) == len(jobs):
        _warn_of_other_columns(jobs)
    print(_summary(done, len(earlier), args.rejects), file=sys.stderr)
    if failed := len(jobs) - len(done):
        raise SourceError(
            f"{failed:,} of {_some(len(jobs), 'shard')} failed; the same command tries them again"
        )


def _jobs(args: argparse.Namespace, job_of: Callable[[str, str], Job]) -> list[Job]:
    listing = list_inputs(args.inputs)
    if args.output == "-":
        raise OptionError("each shard gets an output of its own: name a folder with -o")
    # A folder of shards often has a README too, or a list of checksums.
    wanted = ("lines",) if args.column is None else ("jsonl", "parquet", "csv", "tsv")
    jobs, others = [], []
    for name, path in listing.files.items():
        if args.input_format or formats.input_format(name) in wanted:
            jobs.append(job_of(path, name))
        else:
            others.append(name)
    if not jobs:
        kind = "a table" if args.column is not None else "text; tables need --column"
        fault = (
            f"no file has the suffix of {kind}, and other files need --from" if others else "it has no files"
        )
        raise SourceError(f"{args.inputs[0]}: {fault}")
    folders = {"-o": args.output} | ({"--rejects": args.rejects} if args.rejects else {})
    check_apart(listing, jobs, folders)
    for folder in folders.values():
        if is_inside(os.path.join(folder, "shard"), args.model):
            raise WriteError(f"{folder}: cannot write: it is inside the store {args.model}")
    if others:
        listed = ", ".join(map(repr, others[:3])) + (", ..." if others[3:] else "")
        print(
            f"ftstore: warning: left out {_some(len(others), 'file')} of other kinds: {listed}",
            file=sys.stderr,
        )
    largest = max((job.source for job in reversed(jobs) if job.infers_types), key=_size, default=None)
    return [job._replace(example=largest) if job.infers_types else job for job in jobs]


def _warn_of_other_columns(jobs: Sequence[Job]) -> None:
    """Each shard of JSON Lines gets the types of its own rows."""
    typed = [job.target for job in jobs if job.infers_types]
    if len(typed) < 2:
        return
    from ftstore.tables.parquet import columns_in

    first = columns_in(typed[0])
    if other := next((path for path in typed if columns_in(path) != first), None):
        print(
            f"ftstore: warning: {typed[0]} and {other} have different columns or types, "
            "since their inputs do; pandas and polars must read such files one by one",
            file=sys.stderr,
        )


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0  # the shard's reader will say why


def _staged_files(jobs: Sequence[Job]) -> set[tuple[str, int]]:
    """Where files cannot be nameless, a kill leaves these. One that a run finds unchanged is dead."""
    folders = {os.path.dirname(job.target) for job in jobs}
    found = set()
    for folder in folders:
        for path in glob.glob(os.path.join(glob.escape(folder), ".ftstore-*.tmp")):
            with suppress(OSError):
                found.add((path, os.stat(path).st_mtime_ns))
    return found


def _summary(done: Sequence[Counts], earlier: int, rejects: str | None) -> str:
    read, written = Counter[str](), Counter[str]()
    for counts in done:
        read.update(counts.read)
        written.update(counts.written)
    head = f"{_some(len(done), 'shard')} finished" + (f", {earlier:,} of them earlier" if earlier else "")
    head += f": {_some(read.total(), 'row')} read, {written.total():,} written"
    if rejected := sum(counts.rejected for counts in done):
        head += f"; {_some(rejected, 'bad row')} set aside in {rejects}"
    if not any(read):
        return head
    labels = sorted(read, key=lambda label: (-read[label], label))
    rows = [("read", "written", "best label")]
    rows += [(f"{read[x]:,}", f"{written[x]:,}", x or "(none)") for x in labels[:_LABELS_LISTED]]
    if rest := labels[_LABELS_LISTED:]:
        sums = (sum(counter[label] for label in rest) for counter in (read, written))
        rows.append((f"{next(sums):,}", f"{next(sums):,}", f"({len(rest):,} more)"))
    return "\n".join([head, *(f"{first:>14} {second:>14}  {label}" for first, second, label in rows)])


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
