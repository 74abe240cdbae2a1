"""Files that are slow to make, kept for as long as their inputs and the code that makes them stay the same.

Each has the folder built/RECIPE/VERSION. The recipe is what was asked for. The version is the state of the
input files and of the code, so a changed builder never gets an old file.
"""

import inspect
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import xxhash

from tools.benchmarks import models

FOLDER = models.FOLDER / "built"
# Another checkout may be in the middle of a run on the version that this one has outdated.
OUTDATED_SECONDS = 3600
UNUSED_SECONDS = 30 * 24 * 3600


def kept(name: str, made_by: tuple[str, ...]) -> Callable[[Callable[..., None]], Callable[..., Path]]:
    """Turns `make(target, ...)` into a function of the other arguments that returns the file's path.

    `made_by` names the packages whose code shapes the file. The module of `make` counts too.
    """

    def decorate(make: Callable[..., None]) -> Callable[..., Path]:
        @wraps(make)
        def find(*arguments: Any, **options: Any) -> Path:
            given = [*enumerate(arguments), *sorted(options.items())]
            asked = [(key, _identity(value) if isinstance(value, Path) else value) for key, value in given]
            inputs = [_stamps(value) for _, value in given if isinstance(value, Path)]
            code = [Path(inspect.getfile(make)).read_bytes(), *map(_code_hash, made_by)]
            folder = FOLDER / f"{make.__name__}-{_hash(asked)}" / _hash([inputs, code])
            if not folder.exists():
                _fill(folder, lambda draft: make(draft / name, *arguments, **options))
            os.utime(folder)
            _delete_stale(folder)
            return folder / name

        return find

    return decorate


@kept("model.fts", made_by=("ftstore",))
def built(target: Path, source: Path, **options: Any) -> None:
    import ftstore

    ftstore.build(source, target, **options)


def _hash(value: object) -> str:
    return xxhash.xxh3_64_hexdigest(repr(value).encode())


def _identity(path: Path) -> str:
    """A kept file is known by its recipe, so that what is made from it replaces its own older versions."""
    return path.relative_to(FOLDER).parts[0] if path.is_relative_to(FOLDER) else str(path)


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.rglob("*") if file.is_file() and file.parent.name != "__pycache__")


def _stamps(path: Path) -> list[tuple[str, int, int]]:
    """A source may take gigabytes, so it is not read."""
    return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in _files(path)]


@cache
def _code_hash(package: str) -> str:
    """Of the whole package, with its compiled kernels: a list of the parts that build would go stale."""
    root, digest = Path(find_spec(package).origin).parent, xxhash.xxh3_64()
    for file in _files(root):
        digest.update(bytes(file.relative_to(root)))
        digest.update(file.read_bytes())
    return digest.hexdigest()


def _fill(folder: Path, make: Callable[[Path], None]) -> None:
    """The folder appears whole or not at all."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="draft-", dir=FOLDER) as holder:
        draft = Path(holder, "files")
        draft.mkdir()
        make(draft)
        folder.parent.mkdir(exist_ok=True)
        try:
            draft.rename(folder)
        except OSError:
            if not folder.exists():  # or else another process has made the same meanwhile
                raise


def _delete_stale(current: Path) -> None:
    for recipe in filter(Path.is_dir, FOLDER.iterdir()):
        allowed = OUTDATED_SECONDS if recipe == current.parent else UNUSED_SECONDS
        with suppress(FileNotFoundError):  # another process may be deleting too
            for version in recipe.iterdir():
                if time.time() - version.stat().st_mtime > allowed:
                    shutil.rmtree(version)
