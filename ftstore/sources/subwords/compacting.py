"""A large tokenizer's trie and scores, in half of the bytes. docs/format.md says what they hold."""

from itertools import pairwise
from typing import Any

import numpy as np

from ftstore.format import assemble
from ftstore.kernels import building

LARGE = 50_000  # pieces; the tables of fewer are small, and need no further feature of a reader

_VALUE_BYTE = 0xFF  # which no UTF-8 has
_HAS_BASE, _HAS_VALUE, _FIELD_SHIFT = 1 << 8, 1 << 9, 10
_MOST_NODES = 1 << (32 - _FIELD_SHIFT)

_SMALLEST_SCORE = np.float64(-(2.0**-64)).view(np.int64)
_EXTRA_BITS = 29  # of a float64's fraction, beyond a float32's
_FORM_BITS, _LISTED = 2, 3


def compact_trie(values: dict[bytes, int]) -> np.ndarray | None:
    """Nodes of four bytes, which hold a base or a value. None if there are too many."""
    keys = sorted(values.keys() - {b""})
    # A node that needs both gets one more child, to hold its value.
    inner = [key for key, following in pairwise(keys) if following.startswith(key)]
    values = values | {key + bytes([_VALUE_BYTE]): values[key] for key in inner}
    keys = sorted(values.keys() - {b""})
    wide = building.pack_trie(assemble.pack(keys), np.array([values[key] for key in keys], np.uint32))
    if wide is None or len(wide) > _MOST_NODES:
        return None
    value, base, byte = wide >> 32, wide >> 8 & 0xFFFFFF, wide & 0xFF
    flags = np.where(base > 0, _HAS_BASE, 0) | np.where((value > 0) & (byte != _VALUE_BYTE), _HAS_VALUE, 0)
    return (np.where(base > 0, base, value) << _FIELD_SHIFT | byte | flags.astype(np.uint64)).astype(
        np.uint32
    )


def compact_scores(scores: np.ndarray) -> dict[str, Any]:
    """The fields of a `Subwords` that hold these float64 scores exactly, in the fewest bytes.

    SentencePiece's scores are float32, but the library's parser may have changed the last of their 64 bits.
    """
    offsets = scores.view(np.int64) - _SMALLEST_SCORE + 1
    steps, forms = offsets >> _EXTRA_BITS, offsets & (1 << _EXTRA_BITS) - 1
    fits = (scores < 0) & (steps >= 0) & (steps < 1 << (32 - _FORM_BITS)) & (forms < _LISTED)
    listed, steps[~fits] = np.unique(scores[~fits], return_inverse=True)
    codes = (steps << _FORM_BITS | np.where(fits, forms, _LISTED)).astype(np.uint32)
    if codes.nbytes + listed.nbytes >= scores.nbytes:
        return {"scores": scores}
    # The list is never empty, so that the reader can keep any place within it.
    return {"score_codes": codes, "scores": listed if len(listed) else scores[-1:].copy()}
