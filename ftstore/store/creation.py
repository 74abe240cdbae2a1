"""Making a new, empty store."""

import os

from ftstore.errors import StoreError
from ftstore.io.disk import sync_folder, writing
from ftstore.store import committing, locks, workspace
from ftstore.store.catalog import CATALOG, FILE_PATTERN


def create(folder: str) -> None:
    """The catalog appears whole or not at all, however many processes try at once."""
    with writing(folder):
        os.makedirs(folder, exist_ok=True)
        work = workspace.Workspace(folder)
    try:
        staged, path = (os.path.join(parent, CATALOG) for parent in (work.path, folder))
        with locks.unlocking_on_interrupt(), locks.sole_writer(folder):
            if os.path.lexists(path):
                return
            # Under a new, empty catalog the next `gc` would delete them all.
            if any(map(FILE_PATTERN.fullmatch, os.listdir(folder))):
                raise StoreError(f"{folder}: it has a store's model files, but {CATALOG} is missing")
            committing.create(staged)
            os.replace(staged, path)
            sync_folder(folder)
            sync_folder(os.path.dirname(folder))
    finally:
        work.release()
