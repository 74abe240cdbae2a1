"""Picks the build of the kernels that suits this CPU."""

import os
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from typing import Any

import numpy as np

# What numpy calls each level, before version 2.4 and from it.
_NUMPY_NAMES = {"avx512": {"AVX512_ICL"}, "avx2": {"AVX2", "X86_V3"}}


def available() -> list[str]:
    """The levels that were compiled and that this CPU runs, best first."""
    extensions = np.show_config("dicts").get("SIMD Extensions", {})
    supported = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    levels = [level for level, names in _NUMPY_NAMES.items() if names & supported] + ["baseline"]
    return [level for level in levels if PathFinder.find_spec(f"_loops_{level}", [os.path.dirname(__file__)])]


@cache
def chosen() -> str:
    if not (levels := available()):
        raise ImportError("ftstore's kernels are not compiled: run 'pip install -e .' in its checkout")
    level = os.environ.get("FTSTORE_KERNELS") or levels[0]
    if level not in levels:
        raise ImportError(f"FTSTORE_KERNELS is {level!r}, but this machine can run only: {', '.join(levels)}")
    return level


def addresses(fingerprint: str) -> dict[str, int]:
    """Where the chosen level has each function that a unit imports. tools/joining.py writes the call."""
    tables = import_module(f"ftstore.kernels._loops_{chosen()}").ADDRESSES
    if fingerprint not in tables:
        raise ImportError(f"ftstore's {chosen()} kernels are older than the rest: compile that level again")
    return tables[fingerprint]


def exporter(unit: str, names: dict[str, Any]) -> Callable[[str], Any]:
    """A package's `__getattr__`, which copies what is asked for from a compiled unit into `names`."""

    def export(name: str) -> Any:
        if name.startswith("_"):  # the import system asks for such names, the compiled units' among them
            raise AttributeError(name)
        value = names[name] = getattr(import_module(f"ftstore.kernels._{unit}"), name)
        return value

    return export
