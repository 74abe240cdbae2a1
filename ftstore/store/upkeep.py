"""Creating a store, checking it, and deleting what it no longer needs."""

import os
import shutil
import time
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from ftstore.disk import sync_folder, writing
from ftstore.errors import FormatError, OptionError, StoreError, WriteError
from ftstore.store import environment, locks, own_words, workspace
from ftstore.store.catalog import FILE_PATTERN, Catalog, write_header

if TYPE_CHECKING:
    from ftstore.store.store import Store


class Collected(NamedTuple):
    """What `gc` deleted."""

    files: int
    size: int  # in bytes


def create(folder: str) -> None:
    """The catalog appears whole or not at all, however many processes try at once."""
    with writing(folder):
        os.makedirs(folder, exist_ok=True)
        work = workspace.Workspace(folder)
    try:
        staged, path = (os.path.join(parent, environment.CATALOG) for parent in (work.path, folder))
        with locks.sole_writer(folder):
            if os.path.lexists(path):
                return
            # Under a new, empty catalog the next `gc` would delete them all.
            if any(map(FILE_PATTERN.fullmatch, os.listdir(folder))):
                raise StoreError(
                    f"{folder}: it has a store's model files, but {environment.CATALOG} is missing"
                )
            environment.create(staged, write_header)
            os.replace(staged, path)
            sync_folder(folder)
            sync_folder(os.path.dirname(folder))
    finally:
        work.release()


def verify(store: "Store") -> None:
    with locks.no_writer(store.folder):
        _verify_pages(os.path.join(store.folder, environment.CATALOG))
    faults = []
    for name in store:
        try:
            # The files first, so that damage to one is called by its name. Writers need not wait for this.
            with suppress(KeyError):
                store._open(name)[1].verify()
            with locks.no_writer(store.folder):
                store._scan(partial(_verify_words, name=name))
        except (FormatError, StoreError) as error:
            faults.append(f"model {name!r}: {error}")
    if faults:
        raise StoreError(f"{store.folder}: {'; '.join(faults)}")


def _verify_pages(path: str) -> None:
    """LMDB trusts its pages, so a reader that does not goes first."""
    from lmdb.verify import VerifyError, verify

    try:
        faults = verify(path, subdir=False)
    except (VerifyError, OSError) as error:
        faults = [str(error)]
    if faults:
        raise StoreError(f"{path}: the catalog is damaged: {faults[0]}")


def _verify_words(catalog: Catalog, name: str) -> None:
    if (entry := catalog.entry(name)) is not None:
        own_words.check(catalog, entry)


def collect(store: "Store", older_than: float) -> Collected:
    if not older_than >= 0:
        raise OptionError(f"older_than must be zero or more seconds, not {older_than!r}")
    sizes: list[int] = []
    with locks.sole_writer(store.folder):
        # Against a damaged catalog, files that are in use could look like garbage.
        _verify_pages(os.path.join(store.folder, environment.CATALOG))
        # As a writer, since a reader may not yet see the last commit of one that was killed.
        entries, retired = store._write(lambda catalog: (catalog.entries(), catalog.retired()))
        used = {digest for entry in entries for digest in entry.digests}
        before = time.time() - older_than if older_than else float("inf")
        for item in list(os.scandir(store.folder)):
            if match := FILE_PATTERN.fullmatch(item.name):
                if match[1] in used or retired.get(match[1], item.stat().st_mtime) > before:
                    retired.pop(match[1], None)
                else:
                    sizes.append(item.stat().st_size)
                    os.unlink(item.path)
            elif workspace.PATTERN.fullmatch(item.name):
                # A writer removes its own workspace without waiting for the lock.
                with suppress(FileNotFoundError):
                    sizes += _collect_workspace(item.path, before)
        if retired:
            # The space is freed either way, and the next run tries again.
            with suppress(WriteError):
                store._write(lambda catalog: list(map(catalog.forget, retired)))
    return Collected(len(sizes), sum(sizes))


def _collect_workspace(path: str, before: float) -> list[int]:
    if workspace.in_use(path):
        return []
    files = [item.stat() for item in os.scandir(path)]
    if any(status.st_mtime > before for status in files):
        return []
    shutil.rmtree(path)
    return [status.st_size for status in files]
