"""Checking a store, and deleting what it no longer needs."""

import os
import shutil
import time
from contextlib import suppress
from typing import NamedTuple

from ftstore.errors import FormatError, MissingFileError, OptionError, StoreError, WriteError
from ftstore.io import disk
from ftstore.store import kept_pairs, locks, maps, own_words, workspace
from ftstore.store.catalog import CATALOG, FILE_PATTERN, open_model
from ftstore.store.connection import Connection


class Collected(NamedTuple):
    """What `gc` deleted."""

    files: int
    size: int  # in bytes


@locks.unlocking_on_interrupt()
def verify(store: Connection) -> None:
    with locks.no_writer(store.folder):
        store = store.renewed()
        _verify_pages(os.path.join(store.folder, CATALOG))
    faults = []
    for name in [entry.name for entry in store.catalog().entries()]:
        try:
            # The files first, so that damage to one is called by its name. Writers need not wait for this.
            _verify_files(store, name)
            with locks.no_writer(store.folder):
                store = store.renewed()
                _verify_words(store, name)
        except (FormatError, StoreError) as error:
            faults.append(f"model {name!r}: {error}")
    for alignment in store.catalog().alignments():
        try:
            maps.open_file(store.folder, alignment)
            if alignment.pairs_digest is not None:
                kept_pairs.read(store.folder, alignment.pairs_digest)
        except (FormatError, StoreError) as error:
            # Another process may have replaced the map since, and run `gc`.
            if alignment in store.catalog().alignments():
                faults.append(f"the map of {alignment.name!r}: {error}")
    if faults:
        store.check_in_place()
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


def _verify_files(store: Connection, name: str) -> None:
    while (entry := store.catalog().entry(name)) is not None:
        try:
            open_model(store.folder, entry).verify()
            return
        except MissingFileError:
            # Another process may have replaced the model since, and run `gc`.
            if store.catalog().entry(name) == entry:
                raise


def _verify_words(store: Connection, name: str) -> None:
    catalog = store.whole_catalog()
    if (entry := catalog.entry(name)) is not None:
        own_words.check(catalog, entry)


@locks.unlocking_on_interrupt()
def collect(store: Connection, older_than: float) -> Collected:
    if not older_than >= 0:
        raise OptionError(f"older_than must be zero or more seconds, not {older_than!r}")
    sizes: list[int] = []
    with locks.sole_writer(store.folder):
        store = store.renewed()
        # Against a damaged catalog, files that are in use could look like garbage.
        _verify_pages(os.path.join(store.folder, CATALOG))
        catalog = store.whole_catalog()
        retired = catalog.retired()
        used = {digest for entry in catalog.entries() for digest in entry.digests}
        used.update(digest for each in catalog.alignments() for digest in each.digests)
        before = time.time() - older_than if older_than else float("inf")
        for item in list(os.scandir(store.folder)):
            if match := FILE_PATTERN.fullmatch(item.name):
                if match[1] in used or retired.get(match[1], item.stat().st_mtime) > before:
                    retired.pop(match[1], None)
                else:
                    # A store that has been swapped in since may be using a file of this name.
                    store.check_in_place()
                    size = item.stat().st_size
                    if disk.remove(item.path):
                        sizes.append(size)
                    else:  # it is in use, and stays retired for the next run
                        retired.pop(match[1], None)
            elif workspace.PATTERN.fullmatch(item.name):
                store.check_in_place()
                # A writer removes its own workspace without waiting for the lock.
                with suppress(FileNotFoundError):
                    sizes += _collect_workspace(item.path, before)
        disk.remove_displaced(store.folder)
        if retired:
            # The space is freed either way, and the next run tries again.
            with suppress(WriteError):
                store.write(lambda draft: list(map(draft.forget, retired)))
    return Collected(len(sizes), sum(sizes))


def _collect_workspace(path: str, before: float) -> list[int]:
    if workspace.in_use(path):
        return []
    files = [item.stat() for item in os.scandir(path) if item.name != locks.CLAIM_LOCK]
    if any(status.st_mtime > before for status in files):
        return []
    shutil.rmtree(path)
    return [status.st_size for status in files]
