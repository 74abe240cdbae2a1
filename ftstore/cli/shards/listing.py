"""Which files a folder or pattern stands for, and whether their outputs would be safe."""

import glob
import os
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import PurePath
from typing import NamedTuple, NoReturn

from ftstore.errors import OptionError, SourceError, WriteError
from ftstore.io.disk import absolute
from ftstore.tables.converting import Job
from ftstore.tables.output import is_inside

# What Spark and Hadoop leave beside their shards.
_BOOKKEEPING = {"_SUCCESS", "_temporary", "_metadata", "_common_metadata"}


class Listing(NamedTuple):
    files: dict[str, str]  # paths, by their names relative to the folder above all the inputs
    searched: list[tuple[str, bool]]  # folders, and whether their subfolders are searched too


def list_inputs(inputs: Sequence[str]) -> Listing:
    paths: list[str] = []
    searched = []
    for name in inputs:
        if os.path.exists(name):
            matches, deep = [name], os.path.isdir(name)
            root = name if deep else os.path.dirname(name)
        else:
            parts = PurePath(name).parts
            fixed = list(takewhile(lambda part: not any(sign in part for sign in "*?["), parts))
            if len(fixed) == len(parts):
                raise SourceError(f"{name}: there is no such file or folder")
            root = os.path.join("", *fixed)
            matches = [
                path
                for path in glob.glob(name, recursive=True)
                if _BOOKKEEPING.isdisjoint(PurePath(path).parts[len(fixed) :])
            ]
            if not matches:
                raise SourceError(f"{name}: no file matches this pattern")
            deep = len(parts) > len(fixed) + 1 or any(map(os.path.isdir, matches))
        searched.append((root or os.curdir, deep))
        paths += [path for match in matches for path in _files(match, ())]
    try:
        top = os.path.commonpath([absolute(root) for root, _ in searched])
    except ValueError:
        raise OptionError("the inputs are on different drives; run the command once for each") from None
    return Listing(dict(sorted((os.path.relpath(absolute(path), top), path) for path in paths)), searched)


def _files(path: str, above: tuple[str, ...]) -> Iterator[str]:
    """Links are followed, except back to a folder above. A broken one is listed, and so fails as a shard."""
    if not os.path.isdir(path):
        if os.path.isfile(path) or not os.path.exists(path):
            yield path
    elif (real := os.path.realpath(path)) not in above:
        for name in os.listdir(path):
            if not name.startswith(".") and name not in _BOOKKEEPING:
                yield from _files(os.path.join(path, name), (*above, real))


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
    for job in jobs:
        real = os.path.realpath(job.target)
        if real in inputs or real.startswith(below):
            _refuse(job.target, "the input", "-o")
        if (other := makers.setdefault(os.path.normcase(real), job.source)) != job.source:
            raise WriteError(f"{job.target}: cannot write: both {other} and {job.source} would go there")


def _refuse(path: str, root: str, flag: str) -> NoReturn:
    raise WriteError(
        f"{path}: cannot write: it is among the shards of {root}; give {flag} a folder elsewhere"
    )
