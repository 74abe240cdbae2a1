"""Many models in one folder: an LMDB catalog of names, over immutable files named by content hash.

Rows stay in mapped files, because an unseen word needs some twenty of them: an LMDB `get` for each would be
slow, and one large value would have every page touched. LMDB holds what changes, the names and users' own
words, since it gives transactions across processes. docs/design.md draws the protocol.
"""

from ftstore.store.catalog import Alignment, Entry
from ftstore.store.store import Store

__all__ = ["Alignment", "Entry", "Store"]
