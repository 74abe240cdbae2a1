"""Which input each output of a folder is for, so that no other input's run replaces it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ftstore.cli.shards.journal import append, entries, stamp
from ftstore.errors import WriteError
from ftstore.io.disk import absolute
from ftstore.tables.converting import Job


class _Claim(NamedTuple):
    source: str  # empty if nobody has it
    state: list[int]  # the input's size and time of writing
    open: bool  # its run has not ended, or was killed
    route: str  # from the real output folder to the input, whose own links are not followed

    def is_under_way(self, other: "_Claim") -> bool:
        return self.open and not self._has_path_of(other) and os.path.exists(self.source)

    def has_input_of(self, other: "_Claim") -> bool:
        """The same path, or the same file since moved."""
        return self._has_path_of(other) or (self.state == other.state and not os.path.exists(self.source))

    def _has_path_of(self, other: "_Claim") -> bool:
        """A link may have been pointed at a new version, or both folders copied together."""
        return self.source == other.source or self.route == other.route


_NOBODY = _Claim("", [], False, "")


@contextmanager
def claiming(folder: str, jobs: Sequence[Job]) -> Iterator[None]:
    """Raise unless every output may be written. One that the block leaves alone goes back to its owner."""
    before, targets, ours = _claims(folder), {}, {}
    for job in jobs:
        name = os.path.relpath(job.target, folder)
        targets[name], route = job.target, _route(folder, job.source)
        ours[name] = _Claim(os.path.realpath(job.source), stamp(job.source)[:2], True, route)
        _check(job.target, ours[name], before.get(name, _NOBODY))
    stamps = {name: stamp(target) for name, target in targets.items()}
    append(folder, ours)
    # Of two runs that start together, the one whose line came first wins.
    held = _claims(folder)
    try:
        for name, claim in ours.items():
            _check(targets[name], claim, held[name])
        yield
    finally:
        owners = {name: claim for name, claim in ours.items() if held[name] == claim}
        for name in owners:
            if stamp(targets[name]) == stamps[name]:
                owners[name] = before.get(name, _NOBODY)
        append(folder, {name: claim._replace(open=False) for name, claim in owners.items()})


def _route(folder: str, source: str) -> str:
    source = absolute(source)
    try:
        shared = os.path.commonpath([source, absolute(folder)])
        start = os.path.join(os.path.realpath(shared), os.path.relpath(source, shared))
        return os.path.relpath(start, os.path.realpath(folder))
    except ValueError:  # on another drive
        return source


def _claims(folder: str) -> dict[str, _Claim]:
    found: dict[str, _Claim] = {}
    for entry in entries(folder):
        for name, fields in entry.items() if isinstance(entry, dict) else ():
            claim = _Claim(*fields)
            if not (claim.open and found.get(name, _NOBODY).is_under_way(claim)):
                found[name] = claim
    return found


def _check(target: str, ours: _Claim, held: _Claim) -> None:
    if held.is_under_way(ours):
        cause = f"an unfinished run is making it from {held.source}; finish that"
    elif not os.path.lexists(target) or (held.source and held.has_input_of(ours)):
        return
    elif held.source:
        cause = f"it is the output of {held.source}; remove it"
    else:
        cause = "it exists, and no run over shards has made it; remove it"
    raise WriteError(f"{target}: cannot write: {cause}, or give -o another folder")
