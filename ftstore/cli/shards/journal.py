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
    gives a key that is not there. Several commands can add to one journal. Before any work, a line for each
    output says which input it is for, so that no other input's run replaces it.
    """

    def __init__(self, folder: str, recipe: dict[str, Any], jobs: Sequence[Job]) -> None:
        self._path, self._recipe = os.path.join(folder, NAME), sorted(recipe.items())
        self._finished: dict[str, tuple[Counts, Any]] = {}
        # Taken before any reading, so that an input that changes meanwhile is done again.
        self._inputs = {job.source: [os.path.realpath(job.source), _stamp(job.source)] for job in jobs}
        owners: dict[str, str] = {}
        with disk.writing(folder), suppress(FileNotFoundError), open(self._path, "rb") as file:
            for line in file:
                with suppress(ValueError, TypeError):  # a line that a kill has cut short
                    entry = json.loads(line)
                    if isinstance(entry, dict):
                        owners |= entry
                        continue
                    key, read, written, rejected, stamps = entry
                    self._finished[key] = Counts(dict(read), dict(written), int(rejected)), stamps
        claims = {}
        for job in jobs:
            name, source = os.path.relpath(job.target, folder), os.path.realpath(job.source)
            if owners.get(name) != source:
                _check_replaceable(job.target, owners.get(name))
                claims[name] = source
        with disk.writing(folder):
            os.makedirs(folder, exist_ok=True)
        if claims:
            self._append(json.dumps(claims).encode())

    def _append(self, line: bytes) -> None:
        with disk.writing(self._path), open(self._path, "ab", buffering=0) as file:
            file.write(b"\n" + line)

    def finished(self, job: Job) -> Counts | None:
        counts, stamps = self._finished.get(self._key(job), (None, None))
        # Where its bad rows are is no part of the recipe: a shard that had none is the same either way.
        return counts if counts and stamps == _reject_stamps(job, counts) else None

    def add(self, job: Job, counts: Counts) -> None:
        self._append(jsontext.dumps([self._key(job), *counts, _reject_stamps(job, counts)]))

    def _key(self, job: Job) -> str:
        state = [self._recipe, self._inputs[job.source], _stamp(job.target)]
        return xxhash.xxh3_128_hexdigest(jsontext.dumps(state))


def _check_replaceable(target: str, owner: str | None) -> None:
    """An output whose input has gone may be that of the same data, since moved."""
    if os.path.lexists(target) and (owner is None or os.path.exists(owner)):
        cause = "no run over shards has made it" if owner is None else f"it is the output of {owner}"
        raise WriteError(
            f"{target}: cannot write: it exists, and {cause}; remove it, or give -o another folder"
        )


def _reject_stamps(job: Job, counts: Counts) -> list[list[int]]:
    return list(map(_stamp, reject_files(job.rejects))) if counts.rejected and job.rejects else []


def _stamp(path: str) -> list[int]:
    """The time of the last change tells even a file that was given back its old time of writing."""
    try:
        status = os.stat(path)
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
