"""From two names in a store to the records and staged files of a map between them."""

import os

import numpy as np

from ftstore.errors import OptionError
from ftstore.format.mapping import MappedFile
from ftstore.model import Model, inner, semantic
from ftstore.store import fitting, kept_pairs, learning, maps
from ftstore.store.catalog import Alignment, Entry, file_of
from ftstore.store.pairs import Evidence
from ftstore.system.parallel import single_threaded_blas


def align(state: maps.Maps, name: str, to: str, evidence: Evidence, work: str) -> list[Alignment]:
    """The model's map and, if `to` is the pivot, the pivot's own. New files go to `work`."""
    place = f"{state.folder}: cannot align {name!r} to {to!r}"
    if name == to:
        raise OptionError(f"{place}: a model is in its own space already")
    onward = state.way_through(name, to)
    first, second = state.entries[name], state.entries[to]
    pivot = second if onward is None else state.entries[onward.pivot]
    # On a busy machine BLAS's threads wait for each other, and the many small factorisations take minutes.
    with (
        single_threaded_blas(),
        _opened(first, state.folder, work) as source,
        _opened(second, state.folder, work) as target,
    ):
        solution, *report, skipped = learning.fit(source, target, evidence, place)
        matrix = solution.source
        if onward is not None:
            staged = os.path.exists(maps.file_of(work, onward.digest))
            joined = maps.shared_space(
                target, maps.open_file(work if staged else state.folder, onward), pivot.dim
            )
            further = np.linalg.solve(semantic.dense(inner(target).semantic()), semantic.dense(joined))
            # The new map weighs the axes already.
            matrix = matrix @ fitting.rotation(further)
        digests = maps.write(source, matrix, work), first.digest, second.digest, pivot.digest
        made = Alignment(name, to, *report, pivot.name, *digests)  # type: ignore[call-arg, arg-type]
        kept = kept_pairs.write(evidence, work) if evidence else None
        made = made._replace(skipped=skipped, pairs_digest=kept)
        if onward is not None:
            return [made]
        own = maps.write(target, solution.target, work)
        return [made, made._replace(name=to, digest=own, source_digest=second.digest, pairs_digest=None)]


def _opened(entry: Entry, folder: str, work: str) -> Model:
    """Without own words, since a map outlasts changes to them."""
    staged = file_of(work, entry.digest)
    model = Model(MappedFile(staged if os.path.exists(staged) else file_of(folder, entry.digest)))
    maps.own_space(model, folder, entry.name)  # an older file is refused before any work
    return model
