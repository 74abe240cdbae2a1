"""Many models in one folder: an LMDB catalog of names, over immutable files named by content hash."""

from ftstore.store.catalog import Alignment, Entry
from ftstore.store.store import Store

__all__ = ["Alignment", "Entry", "Store"]
