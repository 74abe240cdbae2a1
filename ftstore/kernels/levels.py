"""Picks the build of the kernels that suits this CPU."""

import os
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from typing import Any

import numpy as np

# What numpy calls each level, before version 2.4 and from it.
_NUMPY_NAMES = {"avx512": {"AVX512_ICL"}, "avx2": {"AVX2", "X86_V3"}, "neon": {"ASIMDDP"}}


def runnable() -> list[str]:
    """The levels that this CPU runs, best first."""
    extensions = np.show_config("dicts").get("SIMD Extensions", {})
    supported = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    return [level for level, names in _NUMPY_NAMES.items() if names & supported] + ["baseline"]


def available() -> list[str]:
    """Those of them that were compiled."""
    folder = [os.path.dirname(__file__)]
    return [level for level in runnable() if PathFinder.find_spec(f"_api_loops_{level}", folder)]


@cache
def chosen() -> str:
    if not (levels := available()):
        raise ImportError("ftstore's kernels are not compiled: run 'pip install -e .' in its checkout")
    level = os.environ.get("FTSTORE_KERNELS") or levels[0]
    if level not in levels:
        raise ImportError(f"FTSTORE_KERNELS is {level!r}, but this machine can run only: {', '.join(levels)}")
    return level


def addresses(room: str, fingerprint: str) -> dict[str, int]:
    """Where the chosen level has each function that a room imports. tools/joining.py writes the call."""
    loops = import_module(f"ftstore.kernels._{room}_loops_{chosen()}")
    if fingerprint != loops.FINGERPRINT:
        raise ImportError(f"ftstore's {chosen()} kernels are older than the rest: compile that level again")
    return loops.ADDRESSES


def exporter(unit: str, names: dict[str, Any]) -> Callable[[str], Any]:
    """A package's `__getattr__`, which copies what is asked for from a compiled unit into `names`."""

    def export(name: str) -> Any:
        if name.startswith("_"):  # the import system asks for such names, the compiled units' among them
            raise AttributeError(name)
        value = names[name] = getattr(import_module(f"ftstore.kernels._{unit}"), name)
        return value

    return export
