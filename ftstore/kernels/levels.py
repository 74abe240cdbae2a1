"""Picks the build of the kernels that suits this CPU."""

import os
from importlib import import_module
from importlib.machinery import PathFinder
from types import ModuleType

from numpy._core._multiarray_umath import __cpu_features__

_NEEDS = {
    "avx512": ("AVX512F", "AVX512BW", "AVX512DQ", "AVX512VL"),
    "avx2": ("AVX2",),
    "baseline": (),
}


def available() -> list[str]:
    """The levels that were compiled and that this CPU runs, best first."""
    return [
        level
        for level, needs in _NEEDS.items()
        if all(map(__cpu_features__.get, needs))
        and PathFinder.find_spec(f"ftstore.kernels._{level}", [os.path.dirname(__file__)])
    ]


def load() -> ModuleType:
    levels = available()
    if not levels:
        raise ImportError("ftstore's kernels are not compiled: run 'pip install -e .' in its checkout")
    level = os.environ.get("FTSTORE_KERNELS") or levels[0]
    if level not in levels:
        raise ImportError(f"FTSTORE_KERNELS is {level!r}, but this machine can run only: {', '.join(levels)}")
    return import_module(f"ftstore.kernels._{level}")
