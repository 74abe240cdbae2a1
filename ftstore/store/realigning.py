"""Keeps maps fresh through a transaction that replaces their models."""

import os

from ftstore.errors import AlignmentError
from ftstore.store import aligning, kept_pairs
from ftstore.store.catalog import Alignment
from ftstore.store.maps import Maps, check_repeatable, pairs_file_of


def realign(before: Maps, state: Maps, replaced: set[str], work: str) -> dict[str, Alignment]:
    """The maps that the `replaced` models need. `state` is `before` as the transaction leaves it.

    Raises AlignmentError if one cannot be learnt as it was, or turns out too weak.
    """
    already_stale = {each.name for each in before.listing() if each.stale}
    due = {each.name: each for each in state.listing() if each.stale and each.models.keys() & replaced}
    made: dict[str, Alignment] = {}
    while due:
        # A map that leads through another waits for that one.
        old = min(due.values(), key=lambda each: (each.to in due, each.name))
        del due[old.name]
        try:
            # The first map to a new pivot brings the pivot's own, and the later ones leave that.
            made = {each.name: each for each in _again(old, state.after(made), work)} | made
        except AlignmentError:
            # A map that was of no use before is no reason to refuse a model.
            if old.name not in already_stale:
                raise
    return made


def _again(old: Alignment, state: Maps, work: str) -> list[Alignment]:
    # It leads into the pivot's space whatever has become of a model in between, so its vectors can stay.
    relinked = old._replace(target_digest=state.entries[old.to].digest, stale=False)
    if old.to != old.pivot and state.changed(relinked) is None:
        return [relinked]
    check_repeatable(old, state.folder)
    if old.pivot not in state.entries or state.pivot_of(old.to) != state.pivot_of(old.pivot):
        cause = f"{old.name!r} was aligned through {old.to!r}, which has left the space of {old.pivot!r}"
        raise AlignmentError(state.folder, f"{cause}: align {old.name!r} to another model, or unalign it")
    evidence = {}
    if old.pairs_digest is not None:
        staged = os.path.exists(pairs_file_of(work, old.pairs_digest))
        evidence = kept_pairs.read(work if staged else state.folder, old.pairs_digest)
    try:
        return aligning.align(state, old.name, old.to, evidence, work)
    except AlignmentError as error:
        raise AlignmentError(*error.args[:-1], f"{error.args[-1]}; so nothing was replaced") from None
