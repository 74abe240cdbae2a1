"""Whether this is a toy run, and the sizes that follow from that."""

import os
from typing import TypeVar

T = TypeVar("T")

KB, MB, GB = 10**3, 10**6, 10**9
# The runner sets it, so that every process of a run agrees.
TOY_VARIABLE = "FTSTORE_BENCH_TOY"
TOY = bool(os.environ.get(TOY_VARIABLE))
_TOY_MEGABYTE = 5 * KB


def pick(real: T, *, toy: T) -> T:
    return toy if TOY else real


def file_size(megabytes: int) -> int:
    """A build's `size`, which shrinks with the models so that it still forces a choice."""
    return megabytes * pick(MB, toy=_TOY_MEGABYTE)
