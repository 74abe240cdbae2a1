"""Finding the peers, and racing those that cannot share a process."""

import shutil
import sys
from collections.abc import Callable, Iterable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from tools.benchmarks import models
from tools.benchmarks.processes import isolated
from tools.benchmarks.table import OURS

Races = dict[str, dict[str, float]]  # for each job, each contestant's seconds

_PROGRAMS = {"wrk": "wrk", "the fasttext program": "fasttext"}
_REPLACES = {"fasttext-turbo": "fasttext"}  # its module has another peer's name, so it needs its own folder


def installed(name: str) -> bool:
    if name in _PROGRAMS:
        return shutil.which(_PROGRAMS[name]) is not None
    if (models.PEERS / name).is_dir():
        return True
    return name not in _REPLACES and find_spec(name.replace("-", "_")) is not None


def load(name: str) -> Any:
    """A peer's module, from its own folder if it has one, and otherwise from the environment."""
    if (folder := models.PEERS / name).is_dir():
        sys.path.insert(0, str(folder))
    return import_module(_REPLACES.get(name, name.replace("-", "_")))


class Contest:
    """Calls `measure(peer, *arguments)` in a fresh process for each installed peer, to race it with ftstore.

    If none is installed, it is called once with None, to time ftstore alone.
    """

    def __init__(self, peers: Iterable[str], measure: Callable[..., Races], *arguments: Any) -> None:
        self._peers = list(peers)
        present = list(filter(installed, self._peers)) or [None]
        self._races = {peer: isolated(measure, peer, *arguments) for peer in present}
        self.jobs = list(self._races[present[0]])

    def times(self, job: str, ours: str = OURS) -> dict[str, float | None]:
        """For `Table.speed`. ftstore's time is that of `ours`, in the race with the fastest peer."""
        theirs = {peer: races[job][peer] for peer, races in self._races.items() if peer is not None}
        fastest = min(theirs, key=theirs.__getitem__, default=None)
        return {OURS: self._races[fastest][job][ours]} | {peer: theirs.get(peer) for peer in self._peers}
