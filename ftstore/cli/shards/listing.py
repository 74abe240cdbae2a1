"""Whether the outputs for a folder of shards would be safe."""

import os
from collections.abc import Sequence
from typing import NoReturn

from ftstore.errors import SourceError, WriteError
from ftstore.io.compression import unpacked_name
from ftstore.tables.converting import Job
from ftstore.tables.folders import Listing
from ftstore.tables.output import is_inside


def check_apart(listing: Listing, jobs: Sequence[Job], folders: dict[str, str]) -> None:
    """Nothing written may replace an input or another output, or be taken for an input by the next run.

    `folders` are those that are written to, by their flags.
    """
    for flag, folder in folders.items():
        if os.path.exists(folder) and not os.path.isdir(folder):
            raise WriteError(f"{folder}: cannot write: it is a file, and for shards {flag} names a folder")
        for root, deep in listing.searched:
            if os.path.realpath(folder) == os.path.realpath(root) or (deep and is_inside(folder, root)):
                _refuse(folder, root, flag)
    inputs = {os.path.realpath(path) for path in listing.files.values()}
    below = tuple(os.path.join(os.path.realpath(root), "") for root, deep in listing.searched if deep)
    makers: dict[str, str] = {}
    unpacked: dict[str, str] = {}
    for job in jobs:
        if (other := unpacked.setdefault(unpacked_name(job.source), job.source)) != job.source:
            raise SourceError(
                f"{other} and {job.source} look like one shard, packed in two ways, whose rows would be "
                "written twice; remove or rename one, or choose with a pattern"
            )
        real = os.path.realpath(job.target)
        if real in inputs or real.startswith(below):
            _refuse(job.target, "the input", "-o")
        if (other := makers.setdefault(os.path.normcase(real), job.source)) != job.source:
            raise WriteError(f"{job.target}: cannot write: both {other} and {job.source} would go there")


def _refuse(path: str, root: str, flag: str) -> NoReturn:
    raise WriteError(
        f"{path}: cannot write: it is among the shards of {root}; give {flag} a folder elsewhere"
    )
