"""Which files get a fingerprint of each word at the end of its record. docs/format.md defines them.

A word's slot, offset, spelling and row lie in four pages, and a fingerprint leaves two of them to read.
Together with the slot's tag, it takes fewer than one absent word in 10**14 for a stored one, in a model of
four million words. `in` still compares spellings, which fill far fewer pages than the rows do.
"""

import numpy as np

from ftstore.format.contents import Contents
from ftstore.format.layout import FINGERPRINT_BYTES
from ftstore.kernels import building

# They save a cold lookup two pages. A smaller table's spellings are soon all in memory anyway.
_LEAST_TABLE_BYTES = 32_000_000
# Shorter rows are of files that must be small, and a search would have much more to read.
_LEAST_ROW_BYTES = 25 * FINGERPRINT_BYTES


def pays(contents: Contents) -> bool:
    """Only the shapes of the words and their rows are read."""
    table, words = contents.words, contents.vocabulary.words.size
    table_bytes = sum(tier.rows * tier.row_bytes for tier in table.tiers)
    if contents.subwords is not None or table_bytes < max(_LEAST_TABLE_BYTES, words * _LEAST_ROW_BYTES):
        return False
    rows = sum(tier.rows for tier in table.tiers)
    rows_are_shared = table.places is not None and np.bincount(table.places).max() > 1
    return rows == words and not rows_are_shared


def of_tiers(contents: Contents) -> list[np.ndarray]:
    """For each tier of the words' table, uint8 (rows, FINGERPRINT_BYTES)."""
    table, of_words = contents.words, building.fingerprints(contents.vocabulary.words)
    of_rows = of_words if table.places is None else of_words[np.argsort(table.places)]
    low_bytes = of_rows.astype("<u8").view(np.uint8).reshape(-1, 8)[:, :FINGERPRINT_BYTES]
    return np.split(low_bytes, np.cumsum([tier.rows for tier in table.tiers[:-1]], dtype=np.int64))
