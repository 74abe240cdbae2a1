"""Making a new, empty store."""

import os

from ftstore.errors import StoreError
from ftstore.io.disk import sync_folder, writing
from ftstore.store import environment, locks, workspace
from ftstore.store.catalog import FILE_PATTERN, write_header


def create(folder: str) -> None:
    """The catalog appears whole or not at all, however many processes try at once."""
    with writing(folder):
        os.makedirs(folder, exist_ok=True)
        work = workspace.Workspace(folder)
    try:
        staged, path = (os.path.join(parent, environment.CATALOG) for parent in (work.path, folder))
        with locks.interruptible(), locks.sole_writer(folder):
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
