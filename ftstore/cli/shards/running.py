"""A run over shards, from the list of files to the closing count."""

import argparse
import glob
import os
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Any

from ftstore.cli import summary
from ftstore.cli.shards.listing import check_apart
from ftstore.cli.shards.planning import Plan
from ftstore.cli.shards.records import FOLDER, File, Finish
from ftstore.cli.shards.workers import Event, run_jobs
from ftstore.errors import OptionError, SourceError, WriteError
from ftstore.io.stamps import Stamp, stamp
from ftstore.system import parallel
from ftstore.system.progress import progress
from ftstore.tables import formats, read_batches
from ftstore.tables.batches import Skipping
from ftstore.tables.converting import Job, Task
from ftstore.tables.folders import is_description, list_inputs
from ftstore.tables.output import is_inside

_NAMES_LISTED = 3


def process_shards(
    args: argparse.Namespace, task: Task, job_of: Callable[[str, str], Job], recipe: dict[str, Any]
) -> None:
    """`job_of` takes a shard's path and relative name. `recipe` is all else that its output depends on."""
    jobs = _jobs(args, job_of)
    plan = Plan(args.output, jobs, recipe, overwrite=args.overwrite)
    sizes = {job.source: _size(job.source) for job in plan.pending}
    optional = [name for name in args.keep if plan.pending and any(_has(job, name) for job in jobs)]
    # The largest go first, so that no core is left with one at the end.
    pending = [
        job._replace(selection=job.selection._replace(optional=optional))
        for job in sorted(plan.pending, key=lambda job: -sizes[job.source])
    ]
    folders = {os.path.join(args.output, FOLDER), *(os.path.dirname(job.target) for job in jobs)}
    done, shown, litter = list(plan.earlier), Counter[str](), _staged_files(folders)
    with plan.begun(), progress(args.output, sum(sizes.values()), "B") as advance:

        def tell(job: Job, event: Event) -> None:
            reached = min(event, sizes[job.source]) if isinstance(event, int) else sizes[job.source]
            advance(reached - shown[job.source])
            shown[job.source] = reached
            if isinstance(event, Finish):
                plan.finish(job, event)
                done.append(event.counts)
            elif isinstance(event, str):
                from tqdm import tqdm

                tqdm.write(event, sys.stderr)  # above the bar

        run_jobs(task, pending, parallel.thread_count(args.threads), tell)
    for path, _ in litter & _staged_files(folders) if pending else ():
        with suppress(OSError):
            os.unlink(path)
    print("\n".join(summary.of_shards(done, len(plan.earlier), args.column, args.rejects)), file=sys.stderr)
    if failed := len(jobs) - len(done):
        raise SourceError(
            f"{failed:,} of {summary.some(len(jobs), 'shard')} failed; the same command tries them again"
        )
    if any(job.format == "parquet" for job in jobs):
        _give_one_schema(plan, jobs[0].selection.added)


def _jobs(args: argparse.Namespace, job_of: Callable[[str, str], Job]) -> list[Job]:
    listing = list_inputs(args.inputs)
    if args.output == "-":
        raise OptionError("each shard gets an output of its own: name a folder with -o")
    # A folder of shards often has a README too, or a list of checksums.
    wanted = ("lines",) if args.column is None else ("jsonl", "parquet", "csv", "tsv")
    jobs, others = [], []
    for name, path in listing.files.items():
        is_wanted = args.input_format or formats.input_format(name) in wanted
        if is_wanted and not is_description(name, path, args.column):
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
    _warn_left_out(others, "of other kinds")
    _warn_left_out(listing.links, "that another name already stands for")
    return jobs


def _warn_left_out(names: Sequence[str], why: str) -> None:
    if names:
        listed = ", ".join(map(repr, names[:_NAMES_LISTED])) + (", ..." if names[_NAMES_LISTED:] else "")
        print(
            f"ftstore: warning: left out {summary.some(len(names), 'file')} {why}: {listed}", file=sys.stderr
        )


def _has(job: Job, column: str) -> bool:
    """Whether a shard shows that a kept column is no typo. The others may then lack it."""
    selection = job.selection._replace(keep=[column])
    with suppress(SourceError), closing(read_batches(job.source, selection, 1, Skipping())) as batches:
        return next(batches, None) is not None
    return False


def _give_one_schema(plan: Plan, added: Sequence[str]) -> None:
    """A shard's own rows give its columns, so the whole folder's are known only now.

    Other machines may be adding outputs, so this goes on until it finds them all alike.

    This costs nothing when the shards agree. A first pass would parse every input twice, and still miss the
    shards that come later.
    """
    from ftstore.tables.widening import common_type, widen

    widened: set[tuple[str, Any]] = set()
    while True:
        records = {
            plan.records.target(record): record
            for name, record in sorted(plan.records.read().items())
            if record.counts and record.recipe == plan.recipe and _is_parquet(plan.records.target(record))
        }
        whole, narrow = common_type(list(records), added)
        if not (narrow := [path for path in narrow if (path, whole) not in widened]):
            break
        for path in narrow:
            # Either version of the file is good, should a kill come between.
            plan.records.write(records[path]._replace(output=None))
            try:
                widen(path, whole, added)
            finally:
                plan.records.write(records[path]._replace(output=File.seen(path).hashed()))
            widened.add((path, whole))
    if count := len({path for path, _ in widened}):
        print(
            f"{summary.some(count, 'output')} got the columns and types of the other shards", file=sys.stderr
        )


def _is_parquet(path: str) -> bool:
    """By content, since under --from a name need not tell."""
    with suppress(OSError), open(path, "rb") as file:
        return file.read(4) == b"PAR1"
    return False


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0  # the shard's reader will say why


def _staged_files(folders: set[str]) -> set[tuple[str, Stamp]]:
    """Where files cannot be nameless, a kill leaves these. One that a run finds unchanged is dead."""
    found = set()
    for folder in folders:
        for path in glob.glob(os.path.join(glob.escape(folder), ".ftstore-*.tmp")):
            with suppress(OSError):
                found.add((path, stamp(path)))
    return found
