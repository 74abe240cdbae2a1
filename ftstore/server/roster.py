"""The models that a server offers. Every request looks for a new version, which is verified before use.

A store's file was verified when it was added, and is trusted while it has the size and times that it had
then. Any other file is read whole, past the page cache, while only the requests for that model wait.

If the new version is damaged, the previous one stays in service until the file changes again. If it merely
cannot be opened, each request tries again. With no previous version, the answer is 500.
"""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import xxhash  # noqa: F401  # `verify` would import it later, when no descriptor may be left

import ftstore
from ftstore.errors import AlignmentError, FileChangedError, FormatError, FtstoreError
from ftstore.format.mapping import MappedFile
from ftstore.io import jsontext
from ftstore.io.disk import anchored
from ftstore.io.guards import check_all
from ftstore.io.stamps import Stamp, stamp
from ftstore.model import Model, inner
from ftstore.server.replies import Refusal, shown
from ftstore.server.room import Part, Room

if TYPE_CHECKING:
    from ftstore.store.space import Space

AUTO = "auto"  # all of a store's languages, unless it has a model of this name
_NAMES_LISTED = 20
_PROBE_SECONDS = 0.5
_LABELS_MEASURED = 1000

Stamps = dict[str, Stamp]  # by path


class Served(NamedTuple):
    """One version of a model. A request keeps it to the end, whatever is swapped meanwhile."""

    name: str
    model: Model
    labels: int  # 0 unless it is a classifier
    label_bytes: int  # of the longest among the first labels
    slow_tokenizer: bool
    opening: bytes  # of each reply, up to its first result
    files: Sequence[MappedFile]
    space: "Space | None" = None  # for AUTO, whose `model` is the one that the others are aligned to
    vouched: Sequence[str] = ()  # the paths of the files that are known to be sound


@dataclass
class _Slot:
    served: Served | None = None
    stamps: Stamps = field(default_factory=dict)  # of the files in service
    judged: Stamps = field(default_factory=dict)  # of the files last verified, sound or not
    fault: str = ""
    has_failed: bool = False  # in service, so that no earlier check counts
    turn: Room = field(default_factory=lambda: Room(1))  # to open and verify it

    def empty(self) -> None:
        """The next request opens and verifies the files anew, whether or not they have changed."""
        self.served, self.stamps, self.judged = None, {}, {}
        self.has_failed = True


class Roster(ABC):
    """Used from the event loop only."""

    def __init__(self) -> None:
        self._slots: dict[str, _Slot] = {}

    @abstractmethod
    def _facts(self) -> list[tuple[str, float, int, int, str | None]]:
        """Each model's name, time, dim, words and content hash, sorted."""

    @abstractmethod
    def _paths(self, name: str) -> list[str]:
        """The files of a model's latest version; raises KeyError."""

    @abstractmethod
    def _open(self, name: str) -> Served:
        """A new mapping of those files."""

    def names(self) -> list[str]:
        return [facts[0] for facts in self._facts()]

    def in_service(self, name: str | None) -> Served | None:
        """What `find` would give without any work, or None. It may raise KeyError."""
        if name is None:
            if len(names := self.names()) != 1:
                return None
            name = names[0]
        slot, paths = self._slots[name], self._paths(name)
        if len(paths) != len(slot.judged):
            return None
        for path in paths:
            if not slot.judged[path].is_at(path):
                return None
        return slot.served

    async def unreadiness(self) -> str | None:
        """Why some requests would fail, if they would. Anyone may ask, so it names no model."""
        for name, slot in list(self._slots.items()):
            # A probe must not wait for a verification.
            if not slot.turn.fits(1):
                continue
            try:
                await asyncio.wait_for(asyncio.shield(self._renewed(name)), _PROBE_SECONDS)
            except TimeoutError:
                continue
            if name in self._slots and slot.served is None and slot.fault:
                return "a model cannot be served; `ftstore verify` or `ftstore store verify` says why"
        return None

    async def _renewed(self, name: str) -> None:
        with suppress(Refusal, FtstoreError):
            await self.find(name)

    async def find(self, name: str | None, failed: Served | None = None) -> Served:
        """A request may leave the name out while there is one model. `failed` is not given again."""
        if name is None:
            if len(names := self.names()) != 1:
                raise Refusal(400, "missing_field", f"'model' is required; {self._offer()}", "model")
            name = names[0]
        slot = self._slots.get(name) or _Slot()
        if failed is not None and slot.served is failed:
            slot.empty()
        try:
            if self._stamps(name) != slot.judged:
                with Part(self._slots.setdefault(name, slot).turn) as turn:
                    await turn.take(1, patient=True)
                    await self._renew(name, slot)
        except KeyError:
            self._slots.pop(name, None)
            raise self._not_found(name) from None
        except (FtstoreError, OSError) as error:
            await _drop_if_overwritten(slot)
            # Unless the files were judged, the next request tries again: the cause may pass.
            if slot.served is not None and slot.fault != str(error):
                logging.getLogger("ftstore").warning("%s; still serving the previous version", error)
            slot.fault = str(error)
        if slot.served is None:
            raise FormatError(slot.fault)
        return slot.served

    def _stamps(self, name: str) -> Stamps:
        return {path: stamp(path) for path in self._paths(name)}

    async def _renew(self, name: str, slot: _Slot) -> None:
        if (stamps := self._stamps(name)) == slot.judged:
            return
        served = self._open(name)
        # A commit since the stamps were taken leaves them naming other files.
        stamps = stamps if self._stamps(name) == stamps else {}
        sound = [path for path in stamps if stamps[path] == slot.stamps.get(path)]
        if not slot.has_failed:
            sound += served.vouched
        try:
            await asyncio.to_thread(_verify, served, sound)
        except FileChangedError:
            raise  # a failed read is no verdict on the file
        except FormatError:
            await _drop_if_overwritten(slot)
            slot.judged = stamps
            raise
        slot.served, slot.stamps, slot.judged, slot.fault = served, stamps, stamps, ""
        slot.has_failed = False

    async def listing(self, only: str | None = None) -> list[dict[str, Any]]:
        """Each model as OpenAI's API lists it, with the shape and version in service. None is opened anew."""
        listing = []
        for name, created, dim, words, digest in self._facts():
            if only not in (None, name):
                continue
            with suppress(Refusal, FtstoreError):
                if name in self._slots and (model := (await self.find(name)).model).digest != digest:
                    dim, words, digest = model.dim, len(model), model.digest
            basics = {"id": name, "object": "model", "created": int(created), "owned_by": "ftstore"}
            listing.append(basics | {"dim": dim, "words": words, "content_hash": digest or ""})
        if only is not None and not listing:
            raise self._not_found(only)
        return listing

    def _not_found(self, name: str) -> Refusal:
        return Refusal(404, "model_not_found", f"there is no model {shown(name)}; {self._offer()}", "model")

    def _offer(self) -> str:
        names = self.names()
        listed = ", ".join(map(shown, names[:_NAMES_LISTED])) + (", ..." if names[_NAMES_LISTED:] else "")
        return f"this server has {listed or 'none'}"


class FileRoster(Roster):
    """Whichever file is at one path, under one name."""

    def __init__(self, path: str, name: str | None = None) -> None:
        super().__init__()
        self._path, self._name = anchored(path), Path(path).stem if name is None else name
        ftstore.open(path).close()  # for the plainer error
        stamps = self._stamps(self._name)
        _verify(served := self._open(self._name), [])
        self._slots[self._name] = _Slot(served, stamps, stamps)

    def _facts(self) -> list[tuple[str, float, int, int, str | None]]:
        changed = max((each.changed for each in self._slots[self._name].stamps.values()), default=0)
        return [(self._name, changed / 1e9, 0, 0, "")]

    def _paths(self, name: str) -> list[str]:
        return [{self._name: self._path}[name]]

    def _open(self, name: str) -> Served:
        return served_as(name, ftstore.open(self._path))


@contextmanager
def refusing_unaligned() -> Iterator[None]:
    """With the cause, but not the place, which is for the operator alone."""
    try:
        yield
    except AlignmentError as error:
        raise Refusal(409, "not_aligned", error.args[-1], "model") from None


def _verify(served: Served, sound: list[str]) -> None:
    for file in served.files:
        if file.path not in sound:
            file.verify()


def served_as(name: str, model: Model) -> Served:
    contents, labels, label_bytes = inner(model).contents, 0, 0
    if contents.classifier is not None:
        names = contents.classifier.labels.words
        labels, label_bytes = names.size, max(map(len, islice(names.each(), _LABELS_MEASURED)), default=0)
    opening = opening_of(name, content_hash=model.digest or "")
    uses_jieba = contents.text.tokenizer == "jieba"
    return Served(name, model, labels, label_bytes, uses_jieba, opening, inner(model).files)


def opening_of(name: str, **version: Any) -> bytes:
    return jsontext.dumps({"object": "list", "model": name, **version, "data": []}).removesuffix(b"]}")


async def _drop_if_overwritten(slot: _Slot) -> None:
    """The previous version is no refuge if the bad bytes were written into its own file."""
    if slot.served is not None:
        try:
            await asyncio.to_thread(check_all, [file.guard for file in slot.served.files])
        except FormatError:
            slot.empty()
