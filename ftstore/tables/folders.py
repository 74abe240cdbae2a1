"""Which files a folder or pattern stands for."""

import glob
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import PurePath
from typing import NamedTuple

from ftstore.errors import OptionError, SourceError
from ftstore.io.disk import absolute

# What Spark and Hadoop leave beside their shards.
_BOOKKEEPING = {"_SUCCESS", "_temporary", "_metadata", "_common_metadata"}
_MAX_DESCRIPTION_BYTES = 16_000_000


class Listing(NamedTuple):
    files: dict[str, str]  # paths, by their names relative to the folder above all the inputs
    searched: list[tuple[str, bool]]  # folders, and whether their subfolders are searched too
    links: list[str]  # other names of the files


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
    named = {os.path.relpath(absolute(path), top): path for path in paths}
    files, links = _once_each(named, os.path.realpath(top))
    return Listing(files, searched, links)


def _once_each(named: dict[str, str], top: str) -> tuple[dict[str, str], list[str]]:
    """A file that has several names, as through `latest -> 2024`, keeps one: if it can, that with no link."""
    real = {name: os.path.realpath(path) for name, path in named.items()}
    chosen: dict[object, str] = {}
    for name in sorted(named, key=lambda name: (real[name] != os.path.join(top, name), name)):
        identity: object = real[name]
        with suppress(OSError):
            if (status := os.stat(real[name])).st_nlink > 1 and status.st_ino:
                identity = status.st_dev, status.st_ino
        chosen.setdefault(identity, name)
    files = {name: named[name] for name in sorted(chosen.values())}
    return files, sorted(named.keys() - files.keys())


def is_description(name: str, path: str, column: str | None) -> bool:
    """Whether a file tells of the shards and is none, as `_delta_log/0.json` and `dataset_info.json` do."""
    # Spark's rule. A partition's column may start with an underscore too.
    if any(folder.startswith("_") and "=" not in folder for folder in PurePath(name).parts[:-1]):
        return True
    if column is None or not name.lower().endswith(".json"):
        return False
    with suppress(OSError, ValueError, RecursionError), open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size <= _MAX_DESCRIPTION_BYTES:
            whole = json.load(file)
            return isinstance(whole, dict) and whole.keys().isdisjoint([column, column.partition(".")[0]])
    return False


def _files(path: str, above: tuple[str, ...]) -> Iterator[str]:
    """Links are followed, except back to a folder above. A broken one is listed, and so fails as a shard."""
    if not os.path.isdir(path):
        if os.path.isfile(path) or not os.path.exists(path):
            yield path
    elif (real := os.path.realpath(path)) not in above:
        for name in os.listdir(path):
            if not name.startswith(".") and name not in _BOOKKEEPING:
                yield from _files(os.path.join(path, name), (*above, real))
