"""The one space of a store's languages, as one commit left it."""

from collections.abc import Container, Iterable, KeysView, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ftstore import kernels
from ftstore.errors import AlignmentError, OptionError, quoted
from ftstore.format.contents import Semantic
from ftstore.format.mapping import MappedFile
from ftstore.io.guards import checking
from ftstore.model import Model, Word, embed_by, inner, semantic
from ftstore.model.predicting import nearest_labels
from ftstore.model.texts import as_sequence
from ftstore.store import maps, versions
from ftstore.store.catalog import UnknownNameError, Version, file_of, open_model
from ftstore.store.routing import CLASSIFIER, NOWHERE, Router
from ftstore.system import parallel
from ftstore.system.caching import cached_property

Languages = str | Iterable[str | None] | None

_BATCH_VALUES = 300_000  # of one language's vectors, for each thread, before they go to their rows
_CANDIDATES = 200  # words that `translate` scores exactly, from each of two searches
_COMMON_WORDS = 30_000


class Embedded(NamedTuple):
    vectors: np.ndarray
    languages: list[str | None]
    foreign: set[str]  # the languages of the texts that got none


def lacking(folder: str, language: str) -> str:
    return f"{folder}: the store has no model for {language!r}, so texts in that language get zero vectors"


class _Member(NamedTuple):
    model: Model
    files: tuple[MappedFile, ...]  # the model's, and its map's
    space: Semantic
    rule: kernels.Rule

    def embed(self, texts: Any, out: np.ndarray | None = None, threads: int | None = None) -> np.ndarray:
        vectors = embed_by(self.model, self.rule, texts, out, threads)
        # The kernels ask the model's guards, but read the map through a rule, which has none.
        self.files[-1].guard.poll()
        return vectors


class Space:
    """Files are opened on first use, and kept. Safe to share between threads.

    A file whose hash is among the `suspects` is verified whole as it is opened.
    """

    def __init__(self, state: maps.Maps, version: Version, suspects: Container[str] = ()) -> None:
        self.folder, self._maps, self._version, self._suspects = state.folder, state, version, suspects
        self._members: dict[str, _Member] = {}
        self._classifier_files: tuple[MappedFile, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return _opened, (self._maps, self._version)

    def _pivot_of(self, name: Any) -> str:
        if not isinstance(name, str) or name not in self._maps.entries:
            raise UnknownNameError.naming(self.folder, name)
        return self._maps.pivot_of(name)

    def _member(self, name: str) -> _Member:
        if name not in self._members:
            alignment = self._maps.fresh(name)
            model = open_model(self.folder, self._maps.entries[name], self._suspects)
            files, space = inner(model).files, maps.own_space(model, self.folder, name)
            if alignment is not None:
                files += (maps.open_file(self.folder, alignment),)
                space = maps.shared_space(model, files[-1], self._maps.entries[alignment.pivot].dim)
            self._members[name] = _Member(
                model, files, space, inner(model).rule(None, None, "semantic", space)
            )
        return self._members[name]

    @cached_property
    def pivot(self) -> str:
        return self._maps.pivot()

    @cached_property
    def fingerprint(self) -> str:
        """As `Store.space`. The record may be behind, if an earlier release has written since."""
        return versions.following(self._version, self._maps).fingerprint

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """As `Store.spaces`. Its keys are the languages that can be embedded."""
        return versions.of_languages(self._maps)

    @property
    def stale(self) -> list[str]:
        """The models whose maps are stale."""
        return [each.name for each in self._maps.listing() if each.stale]

    @property
    def dim(self) -> int:
        return self._maps.entries[self.pivot].dim

    @cached_property
    def router(self) -> Router:
        entry, otherwise = self._maps.entries.get(CLASSIFIER), "or say which language the texts are in"
        classifier = None if entry is None else open_model(self.folder, entry, self._suspects)
        if classifier is None or not classifier.labels:
            cause = f"there is no classifier named {CLASSIFIER!r}: add one such as lid.176.ftz"
            raise AlignmentError(self.folder, f"{cause}, {otherwise}")
        self._classifier_files = inner(classifier).files
        aligned = {self.pivot, *(each.name for each in self._maps.listing())}
        router = Router(classifier, aligned, self.names - aligned)
        if not router.languages:
            (example,) = nearest_labels(self.pivot, router.label_names, 1)
            cause = f"no aligned model is named for a label of {CLASSIFIER!r}"
            cause += f": use names such as {quoted(example)}"
            raise AlignmentError(self.folder, f"{cause}, {otherwise}")
        return router

    def _language(self, name: str) -> _Member:
        pivot = self._pivot_of(name)
        self._maps.fresh(name)
        if pivot != self.pivot:
            raise self._maps.apart(name, self.pivot)
        return self._member(name)

    def _reader(self, name: str) -> tuple[Model, kernels.Rule] | None:
        """For the router. A model that cannot be used is refused only if a text is in its language."""
        try:
            member = self._language(name)
        except AlignmentError:
            return None
        return member.model, member.rule

    @property
    def names(self) -> KeysView[str]:
        return self._maps.entries.keys()

    @property
    def has_maps(self) -> bool:
        """A pivot's own counts too."""
        return bool(self._maps.alignments)

    @property
    def uses_jieba(self) -> bool:
        """Among the models that are open."""
        return any(inner(each.model).contents.text.tokenizer == "jieba" for each in self._members.values())

    @property
    def pivot_model(self) -> Model:
        return self._language(self.pivot).model

    @property
    def paths(self) -> list[str]:
        """Of every file that has a say in what `embed` gives."""
        names = [CLASSIFIER, *self.router.named(self.names)] if CLASSIFIER in self._maps.entries else []
        entries = [
            self._maps.entries[name] for name in dict.fromkeys([*names, self.pivot, *self._maps.alignments])
        ]
        models = [file_of(self.folder, digest) for entry in entries for digest in entry.digests]
        return models + [maps.file_of(self.folder, each.digest) for each in self._maps.alignments.values()]

    @property
    def open_files(self) -> list[MappedFile]:
        """Those that have been opened so far."""
        members = self._members.copy().values()
        return [*self._classifier_files, *(file for member in members for file in member.files)]

    def open_all(self) -> list[MappedFile]:
        """Open every file that `embed` can use, so that no later `gc` can take one away."""
        files = list(inner(self.router.classifier).files if CLASSIFIER in self._maps.entries else ())
        for name in dict.fromkeys([self.pivot, *self._maps.alignments]):
            # It is raised again if a text is in that language.
            with suppress(AlignmentError):
                files += self._language(name).files
        return files

    def embed(
        self, texts: Sequence[Any], languages: Languages, threads: int | None, *, lenient: bool = False
    ) -> Embedded:
        """If `lenient`, a text whose language is missing, unaligned or stale gets zeros and no language."""
        vectors = np.zeros((len(texts), self.dim), np.float32)
        names, numbers, foreign, guessed = self._route(texts, languages, threads)
        # Every refusal comes before any work.
        if lenient:
            foreign |= self._turn_away(names, numbers)
        elif unaligned := foreign & self.names:
            raise self._maps.apart(min(unaligned), self.pivot)
        elif isinstance(languages, str):
            self._language(languages)
        self._fill(vectors, texts, names, numbers, threads)
        # Where the classifier was sure, no model was asked, and the one that it chose may know no word.
        routed = guessed & (numbers != NOWHERE)
        if routed.any() and len(empty := np.flatnonzero(routed & _are_zero(vectors))):
            again = [texts[at] for at in empty.tolist()]
            numbers[empty] = self.router.weigh(again, self._reader, threads).numbers
            if lenient:
                foreign |= self._turn_away(names, numbers)
            vectors[empty] = self._fill(vectors[empty], again, names, numbers[empty], threads)
            # A guess means nothing for a text of which no word is known.
            numbers[empty[_are_zero(vectors[empty])]] = NOWHERE
        return Embedded(vectors, np.array([*names, None], object)[numbers].tolist(), foreign)

    def _turn_away(self, names: list[str], numbers: np.ndarray) -> set[str]:
        """Send nowhere the texts whose language is not in the space, and return those languages."""
        turned_away = set()
        for number, name in enumerate(names):
            if name not in self.fingerprints and (rows := numbers == number).any():
                numbers[rows] = NOWHERE
                turned_away.add(name)
        return turned_away

    def _fill(
        self,
        vectors: np.ndarray,
        texts: Sequence[Any],
        names: list[str],
        numbers: np.ndarray,
        threads: int | None,
    ) -> np.ndarray:
        """Embed each text by the language that has its number, and return `vectors`."""
        members = {at: self._language(names[at]) for at in set(numbers.tolist()) - {NOWHERE}}
        step = _BATCH_VALUES * parallel.thread_count(threads) // self.dim + 1
        for number, member in members.items():
            rows = np.flatnonzero(numbers == number)
            if len(rows) == len(texts):
                member.embed(texts, vectors, threads)
                break
            for batch in map(rows.__getitem__, parallel.slices(len(rows), step)):
                vectors[batch] = member.embed([texts[at] for at in batch.tolist()], None, threads)
        return vectors

    def _route(
        self, texts: Sequence[Any], languages: Languages, threads: int | None
    ) -> tuple[list[str], np.ndarray, set[str], np.ndarray]:
        """The languages, each text's index among them, the foreign ones, and which texts' were guessed."""
        guessed = np.full(len(texts), languages is None)
        if languages is None:
            return self.router.languages, *self.router.route(texts, self._reader, threads), guessed
        if isinstance(languages, str):
            return [languages], np.zeros(len(texts), np.int32), set(), guessed
        given = [None if kernels.is_missing(name) else name for name in as_sequence(languages)]
        if len(given) != len(texts):
            raise OptionError(f"there are {len(given):,} languages for {len(texts):,} texts")
        unsaid, foreign = [at for at, name in enumerate(given) if name is None], set[str]()
        places = {name: at for at, name in enumerate(self.router.languages if unsaid else ())}
        said = [NOWHERE if name is None else places.setdefault(name, len(places)) for name in given]
        numbers = np.array(said, np.int32)
        if unsaid:
            guessed[unsaid] = True
            numbers[unsaid], foreign = self.router.route([texts[at] for at in unsaid], self._reader, threads)
        return list(places), numbers, foreign, guessed

    def translate(self, word: Word, source: str, target: str, topn: int) -> list[tuple[str, float]]:
        if self._pivot_of(source) != self._pivot_of(target):
            raise self._maps.apart(source, target)
        if topn < 1:
            raise OptionError(f"topn must be at least 1, not {topn}")
        if not isinstance(word, str | bytes):
            raise TypeError(f"translate takes one word, not {type(word).__name__}")
        origin, destination = self._member(source), self._member(target)
        with checking([file.guard for file in origin.files + destination.files]):
            return _nearest_words(destination, _word_vector(origin, word), topn)


def _word_vector(member: _Member, word: Word) -> np.ndarray:
    """In the shared space. Raises KeyError if the word has none."""
    if word in member.model:
        vector = semantic.mapped(member.space, member.model[[word]])[0]
    elif member.model.coverage(word, pooling="semantic").lost < 1:
        vector = member.embed(word)
    else:
        raise KeyError(word)
    if not vector.any():
        raise KeyError(word)
    return vector


def _nearest_words(member: _Member, query: np.ndarray, topn: int) -> list[tuple[str, float]]:
    model, space = member.model, member.space
    # The scan ranks words by their product with the query in the shared space, but not by their length
    # there. That favours rare words, so the common ones get a search of their own.
    back, wanted = semantic.dense(space) @ query, max(_CANDIDATES, 4 * topn)
    ends = [None, _COMMON_WORDS] if len(model) > _COMMON_WORDS else [None]
    found = (pair[0] for end in ends for pair in model.most_similar(back, topn=wanted, restrict_vocab=end))
    words = list(dict.fromkeys(found))
    scores = np.einsum("ij,j->i", semantic.mapped(space, model[words]), query).clip(-1, 1)
    return [(words[at], float(scores[at])) for at in np.argsort(-scores, kind="stable")[:topn]]


def _are_zero(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", vectors, vectors) == 0


def _opened(state: maps.Maps, version: Version) -> Space:
    """A worker's copy. It opens its files at once, since a `gc` may come before their first use."""
    space = Space(state, version)
    space.open_all()
    return space
