"""The output folder's record of which shards are finished, and from what."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import xxhash

from ftstore.io import disk, jsontext
from ftstore.tables.converting import Counts, Job
from ftstore.tables.rejects import reject_files

NAME = ".ftstore-shards"


class Journal:
    """A line is added once a shard's output is in place, so a kill can only cause work to be repeated.

    Its key is a hash of the recipe and of the state of the input and the output. A change to any of them
    gives a key that is not there. Several commands can add to one journal.
    """

    def __init__(self, folder: str, recipe: dict[str, Any], jobs: Sequence[Job]) -> None:
        self._folder, self._recipe = folder, sorted(recipe.items())
        self._finished: dict[str, tuple[Counts, Any]] = {}
        # Taken before any reading, so that an input that changes meanwhile is done again.
        self._inputs = {job.source: [os.path.realpath(job.source), stamp(job.source)] for job in jobs}
        for entry in entries(folder):
            if isinstance(entry, list):
                key, read, written, rejected, stamps = entry
                self._finished[key] = Counts(dict(read), dict(written), int(rejected)), stamps

    def finished(self, job: Job) -> Counts | None:
        counts, stamps = self._finished.get(self._key(job), (None, None))
        # Where its bad rows are is no part of the recipe: a shard that had none is the same either way.
        return counts if counts and stamps == _reject_stamps(job, counts) else None

    def add(self, job: Job, counts: Counts) -> None:
        append(self._folder, [self._key(job), *counts, _reject_stamps(job, counts)])

    def _key(self, job: Job) -> str:
        state = [self._recipe, self._inputs[job.source], stamp(job.target)]
        return xxhash.xxh3_128_hexdigest(jsontext.dumps(state))


def entries(folder: str) -> Iterator[Any]:
    path = os.path.join(folder, NAME)
    with disk.writing(folder), suppress(FileNotFoundError), open(path, "rb") as file:
        for line in file:
            with suppress(ValueError):  # a line that a kill has cut short
                yield json.loads(line)


def append(folder: str, entry: Any) -> None:
    with disk.writing(folder):
        os.makedirs(folder, exist_ok=True)
        with open(os.path.join(folder, NAME), "ab", buffering=0) as file:
            file.write(b"\n" + json.dumps(entry).encode())


def _reject_stamps(job: Job, counts: Counts) -> list[list[int]]:
    return list(map(stamp, reject_files(job.rejects))) if counts.rejected and job.rejects else []


def stamp(path: str) -> list[int]:
    """The time of the last change tells even a file that was given back its old time of writing."""
    try:
        status = os.stat(path)
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
