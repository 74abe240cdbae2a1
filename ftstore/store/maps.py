"""Maps into a shared space: their files, when they are stale, and how a commit changes them.

The pivot is the model that the others are aligned to. The first map to it also weighs the pivot's own axes,
which finds more translations. Those weights then stay, so that later maps change no vector that a user has
stored.
"""

import os
from collections.abc import Iterable, Mapping

import numpy as np

from ftstore.errors import AlignmentError, StoreError
from ftstore.format.contents import Contents, Matrix, Semantic
from ftstore.format.mapping import MappedFile
from ftstore.io.disk import replace
from ftstore.model import Model, inner, semantic
from ftstore.model.description import how_to_add_semantic
from ftstore.store.catalog import Alignment, Catalog, Draft, Entry
from ftstore.store.routing import CLASSIFIER

# Common words are the ones that align best, so a shared space turns them down less than one language does.
_COMMON_WORD_GAIN = 2


def file_of(folder: str, digest: str) -> str:
    """Not an .fts name, or release 0.1's `gc` would take the file for a model that no name uses."""
    return os.path.join(folder, f"{digest}.map")


def pairs_file_of(folder: str, digest: str) -> str:
    return os.path.join(folder, f"{digest}.pairs")


def write(model: Model, matrix: np.ndarray, folder: str) -> str:
    """Store `matrix`, joined to the model's own so that a text takes one product, and return its hash.

    The file has a model's format, with the rows' numbers for words, and is mapped and checked like one.
    """
    from ftstore.format import assemble, writer

    joined = semantic.followed_by(inner(model).semantic(), matrix).matrix
    assert joined is not None
    numbers = assemble.vocabulary(assemble.pack(map(str, range(len(joined.panels)))))[0]
    staged = os.path.join(folder, "map")
    digest = writer.write(
        Contents(joined.panels.shape[1], numbers, assemble.dense_table(joined.panels)), staged
    )
    replace(staged, file_of(folder, digest))
    return digest


def open_file(folder: str, alignment: Alignment) -> MappedFile:
    """Verified whole, since it is small and every vector passes through all of it."""
    file = MappedFile(file_of(folder, alignment.digest))
    if file.stored.digest != alignment.digest:
        raise StoreError(f"{file.name}: the file has been overwritten with another")
    file.verify()
    return file


def own_space(model: Model, folder: str, name: str) -> Semantic:
    """The server shows the cause to its clients, so that has no path."""
    backing = inner(model)
    if not backing.pools_semantically and backing.contents.subwords is None:
        advice = how_to_add_semantic(backing.contents, f"FOLDER/{os.path.basename(backing.files[0].path)}")
        then = f"`ftstore store add FOLDER {name} NEW.fts --own-words keep`"
        raise AlignmentError(folder, f"model {name!r}: {advice}; then run {then}")
    return backing.semantic()


def shared_space(model: Model, file: MappedFile, dim: int) -> Semantic:
    """What the model pools by, to give vectors in the shared space. The matrix stays in its file."""
    own, panels = inner(model).semantic(), file.stored.contents.words.tiers[0].parts[0].codes
    return own._replace(weights=np.minimum(1, _COMMON_WORD_GAIN * own.weights), matrix=Matrix(panels, dim))


class Maps:
    """The models and maps of one state of a store. A pivot has a map to itself, which weighs its axes."""

    def __init__(self, folder: str, entries: Iterable[Entry], alignments: Iterable[Alignment]) -> None:
        self.folder, self.entries = folder, {entry.name: entry for entry in entries}
        # Release 0.1 removes a model without its map, which then counts for nothing.
        self.alignments = {each.name: each for each in alignments if each.name in self.entries}
        self._drop_outdated_pivots()

    def _drop_outdated_pivots(self) -> None:
        """A pivot that has been replaced, and that no map leads to, is a model like any other."""
        for each in list(self.alignments.values()):
            if each.name == each.to and self.changed(each) is not None and not self.leading_to(each.name):
                del self.alignments[each.name]

    def leading_to(self, pivot: str) -> list[Alignment]:
        return [each for each in self.listing() if each.pivot == pivot]

    @classmethod
    def of(cls, catalog: Catalog) -> "Maps":
        return cls(catalog.folder, catalog.entries(), catalog.alignments())

    def changed(self, alignment: Alignment) -> str | None:
        """The name of a model that is no longer what the map was fitted on."""
        for name, digest in alignment.models.items():
            if name not in self.entries or self.entries[name].digest != digest:
                return name
        base = self.alignments.get(alignment.pivot)
        sound = base is not None and base.models == {alignment.pivot: alignment.pivot_digest}
        return None if sound else alignment.pivot

    def listing(self) -> list[Alignment]:
        listed = (each for each in self.alignments.values() if each.name != each.to)
        return [each._replace(stale=self.changed(each) is not None) for each in listed]

    def fresh(self, name: str) -> Alignment | None:
        """The model's map, if it has one. Raises if that is stale."""
        alignment = self.alignments.get(name)
        if alignment is None or (changed := self.changed(alignment)) is None:
            return alignment
        if alignment.to == name:
            cause = (
                f"the maps to {name!r} are stale, because it has changed since: align each model to it again"
            )
        else:
            cause = (
                f"the map from {name!r} to {alignment.to!r} is stale, because {changed!r} has changed since: "
                f"align {name!r} again"
            )
        raise AlignmentError(self.folder, cause)

    def apart(self, first: str, second: str) -> AlignmentError:
        return AlignmentError(self.folder, f"{first!r} and {second!r} share no space: align one to the other")

    def pivot_of(self, name: str) -> str:
        return self.alignments[name].pivot if name in self.alignments else name

    def pivot(self) -> str:
        """The model whose space is the store's. No call has a say in it, so all calls' vectors compare."""
        listed = self.listing()
        if listed and all(each.stale for each in listed):
            self.fresh(listed[0].name)
        pivots = {each.pivot for each in listed if not each.stale}
        models = self.entries.keys() - {CLASSIFIER}
        languages = {name for name in models if not self.entries[name].is_collection}
        # With no other map left, a former pivot still has its own.
        names = sorted(pivots or self.alignments.keys() or languages or models)
        if not names:
            raise AlignmentError(self.folder, "the store has no word vectors")
        if len(names) > 1:
            raise self.apart(*names[:2])
        return names[0]

    def members(self) -> list[str]:
        """The models that give vectors in the store's space, sorted."""
        return sorted([self.pivot(), *(each.name for each in self.listing() if not each.stale)])

    def way_through(self, name: str, to: str) -> Alignment | None:
        """The map that would take `name` on from `to` to a pivot, or None if `to` is to be the pivot."""
        members = [each.name for each in self.leading_to(name) if not each.stale]
        if members:
            raise AlignmentError(
                self.folder,
                f"{members[0]!r} is in the space of {name!r}, so {name!r} cannot move to another: "
                f"unalign {members[0]!r} first",
            )
        onward = self.alignments.get(to)
        return None if onward is None or onward.pivot in (to, name) else self.fresh(to)

    def after(self, changes: Mapping[str, Alignment | None]) -> "Maps":
        """A map goes when either of its models does. So a pivot's own outlasts all that led to it."""
        after = Maps(self.folder, self.entries.values(), self.alignments.values())
        for name, new in changes.items():
            old = after.alignments.pop(name, None)
            # A pivot keeps the weights that it has, so that the vectors which users have stored stay right.
            if kept := old if old and new and new.to == name and old.models == new.models else new:
                after.alignments[name] = kept
        left = [each for each in after.alignments.values() if {each.name, each.to} <= self.entries.keys()]
        return Maps(self.folder, self.entries.values(), left)


def commit(catalog: Draft, changes: Mapping[str, Alignment | None], work: str, now: float) -> None:
    """Call once the models are as the commit leaves them."""
    old, before = {each.name: each for each in catalog.alignments()}, Maps.of(catalog)
    after = before.after(changes)
    for name, each in changes.items():
        if each is None or name == each.to:
            continue
        if (changed := after.changed(each)) is not None:
            raise AlignmentError(catalog.folder, f"{changed!r} was changed while {name!r} was being aligned")
    for name in old.keys() - after.alignments.keys():
        catalog.delete_alignment(name)
    for name, each in after.alignments.items():
        if each != old.get(name):
            catalog.put_alignment(each)
        # Even if the record is unchanged, since that repairs a damaged file.
        for staged in _paths(work, each):
            if os.path.exists(staged):
                replace(staged, os.path.join(catalog.folder, os.path.basename(staged)))
    for digest in _digests(old.values()) - _digests(after.alignments.values()):
        catalog.retire(digest, now)


def _paths(folder: str, alignment: Alignment) -> list[str]:
    paths = [file_of(folder, alignment.digest)]
    if alignment.pairs_digest is not None:
        paths.append(pairs_file_of(folder, alignment.pairs_digest))
    return paths


def _digests(alignments: Iterable[Alignment]) -> set[str]:
    return {digest for each in alignments for digest in each.digests}


def check_none_spoilt(before: Maps, after: Maps) -> None:
    """A transaction realigns with no lock held, so another writer may have made a map meanwhile."""
    were_fresh = {each.name for each in before.listing() if not each.stale}
    for each in after.listing():
        if each.stale and each.name in were_fresh and each.pivot in after.entries:
            cause = f"{each.name!r} was aligned while {after.changed(each)!r} was being replaced: try again"
            raise AlignmentError(after.folder, cause)


def check_repeatable(alignment: Alignment, folder: str) -> None:
    if not alignment.is_repeatable:
        name, to = alignment.name, alignment.to
        raise AlignmentError(
            folder,
            f"the map from {name!r} to {to!r} would have to be learnt again, but an earlier release made it, "
            f"and kept no pairs: first align {name!r} again by {alignment.method}, or unalign it",
        )
