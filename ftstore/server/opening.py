"""The roster for a path that a user gives."""

import os

import ftstore
from ftstore.errors import StoreError
from ftstore.server.roster import FileRoster, Roster


def roster_at(path: str, name: str | None) -> Roster:
    """`name` is a file's name for clients, or the one model of a store to serve."""
    # A folder with no catalog may be spaCy's or navec's.
    if not os.path.isdir(path) or (name is None and not os.path.exists(os.path.join(path, "catalog.mdb"))):
        return FileRoster(path, name)
    from ftstore.server.store_roster import StoreRoster

    if name is not None:
        # So that a mistyped name fails now.
        with ftstore.Store(path, create=False) as store:
            if name not in store:
                raise StoreError(f"{path}: there is no model named {name!r}; `ftstore store list` names them")
            store[name].close()
    return StoreRoster(path, name)
