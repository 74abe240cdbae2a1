"""The output folder's record of which shards are finished, and from what."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import xxhash

from ftstore.cli.tables.converting import Counts, Job
from ftstore.cli.tables.rejects import reject_files
from ftstore.errors import WriteError
from ftstore.io import disk, jsontext

NAME = ".ftstore-shards"


class Journal:
    """A line is added once a shard's output is in place, so a kill can only cause work to be repeated.

    Its key is a hash of the recipe and of the state of the input and the output. A change to any of them
    gives a key that is not there. Several commands can add to one journal.
    """

    def __init__(self, folder: str, recipe: dict[str, Any], jobs: Sequence[Job]) -> None:
        self._path, self._recipe = os.path.join(folder, NAME), sorted(recipe.items())
        self._finished: dict[str, tuple[Counts, Any]] = {}
        # Taken before any reading, so that an input that changes meanwhile is done again.
        self._inputs = {job.source: [os.path.realpath(job.source), _stamp(job.source)] for job in jobs}
        if not os.path.exists(self._path):
            for job in jobs:
                if os.path.lexists(job.target):
                    raise WriteError(
                        f"{job.target}: cannot write: it exists, and no run over shards has made this "
                        "folder; remove the file, or give -o another folder"
                    )
        with disk.writing(folder):
            os.makedirs(folder, exist_ok=True)
            with open(self._path, "a+b") as file:
                file.seek(0)
                for line in file:
                    with suppress(ValueError, TypeError):  # a line that a kill has cut short
                        key, read, written, rejected, stamps = json.loads(line)
                        self._finished[key] = Counts(dict(read), dict(written), int(rejected)), stamps

    def finished(self, job: Job) -> Counts | None:
        counts, stamps = self._finished.get(self._key(job), (None, None))
        # Where its bad rows are is no part of the recipe: a shard that had none is the same either way.
        return counts if counts and stamps == _reject_stamps(job, counts) else None

    def add(self, job: Job, counts: Counts) -> None:
        entry = [self._key(job), *counts, _reject_stamps(job, counts)]
        with disk.writing(self._path), open(self._path, "ab", buffering=0) as file:
            file.write(b"\n" + jsontext.dumps(entry))

    def _key(self, job: Job) -> str:
        state = [self._recipe, self._inputs[job.source], _stamp(job.target)]
        return xxhash.xxh3_128_hexdigest(jsontext.dumps(state))


def _reject_stamps(job: Job, counts: Counts) -> list[list[int]]:
    return list(map(_stamp, reject_files(job.rejects))) if counts.rejected and job.rejects else []


def _stamp(path: str) -> list[int]:
    """The time of the last change tells even a file that was given back its old time of writing."""
    try:
        status = os.stat(path)
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
