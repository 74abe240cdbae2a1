"""Learns the map from one model's semantic vectors to another's, and judges it on pairs that it never saw.

Two kinds of useless map would pass that test, so they are refused beforehand. One is fitted on a model's
foreign words, as with equal spellings across scripts. The other is fitted on fewer sentences than there are
dimensions. A model that stores few words or none, as floret's do, is fitted on the given pairs alone.
"""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ftstore.errors import AlignmentError
from ftstore.model import Model, inner
from ftstore.model.frequencies import stored_use, whole_vocabulary
from ftstore.model.geometry import unit_rows
from ftstore.store import fitting
from ftstore.store.fitting import Moments, Solution
from ftstore.store.pairs import Evidence, Pair
from ftstore.system.parallel import slices

_NEAR = 10  # a held-out translation is near if it is among so many of the nearest candidates
_RIVALS_EACH = 20  # with fewer candidates than this for each of those places, there are fewer places
_MIN_NEAR = 0.3  # the share of the translations that must be near
_MIN_ENTRIES = 30  # words or sentences with different vectors, on each side of the pairs
_HELD_OUT = 10, 500  # a tenth of those, within these bounds
_JUDGED_WORDS = 5_000  # words are held out among so many of the commonest, since texts are made of those
_SPELT_WORDS = 50_000  # of each model, that are searched for equal spellings
_MAIN_SCRIPT = 0.25  # a script's least share of a model's common words
_RANK_OFFSET = 1_000  # a pair of words counts as 1 / (this + the rank of the rarer one)
_BATCH = 4096

_ADVICE = {
    "spelling": "supply a dictionary of a few thousand common words (dictionary=, --dictionary), "
    "or as many parallel sentences (parallel=, --parallel)",
    "dictionary": "supply a dictionary of a few thousand common words, with this model's words first",
    "parallel": "supply a few thousand pairs with this model's sentence first in each, or a dictionary",
}


class Fit(NamedTuple):
    solution: Solution
    method: str
    pairs: int
    held_out: int
    accuracy: float
    skipped: int


def fit(source: Model, target: Model, evidence: Evidence, place: str) -> Fit:
    """The models must be the caller's own. Raises AlignmentError, after `place`, if the map is too weak."""
    first, second = _Side(source), _Side(target)
    listed = {method: each.pairs for method, each in evidence.items()}
    listed = listed or {"spelling": _equal_spellings(first, second, place)}
    seeds = [_Seeds(first, second, method, each, place) for method, each in listed.items()]
    moments = reduce(Moments.plus, (each.moments() for each in seeds))
    solution = fitting.refine(moments, first.common, second.common, trusted="spelling" not in listed)
    ranks = np.concatenate([each.ranks(solution) for each in seeds])
    places = int(np.clip(min(len(each.rivals) for each in seeds) // _RIVALS_EACH, 1, _NEAR))
    # A dictionary lists few of a word's right translations, so first places would understate a good map.
    if (near := np.mean(ranks < places)) < _MIN_NEAR:
        raise AlignmentError(
            place,
            f"the map is too weak to use: {int(100 * near)}% of {len(ranks):,} held-out translations are "
            f"among the nearest {places}, and {_MIN_NEAR:.0%} must be: {_ADVICE[seeds[0].method]}",
        )
    fitted = sum(len(each.fitted) for each in seeds)
    skipped = sum(each.skipped for each in evidence.values())
    return Fit(solution, " and ".join(listed), fitted, len(ranks), float(np.mean(ranks == 0)), skipped)


class _Side:
    """A model, with its words ranked by use and the vectors of the commonest."""

    def __init__(self, model: Model) -> None:
        self._model, self._core, self.dim = model, inner(model).core, model.dim
        # Any dictionary has words that the model lacks.
        inner(model).monitor.warned_of_lost = True
        order = np.argsort(-stored_use(whole_vocabulary(self._core.contents)).stored, kind="stable")
        self._ranks = np.argsort(order)
        self.words = [self._core.word(index) for index in order[:_SPELT_WORDS].tolist()]
        self.common = _distinct(self.vectors(self.words[: fitting.COMMON_WORDS]))

    def vectors(self, entries: Sequence[str]) -> np.ndarray:
        """A stored word is taken whole, and anything else is split as a text is."""
        texts: list[Any] = [[entry] if entry in self._model else entry for entry in entries]
        return self._model.embed(texts, pooling="semantic")

    def keys(self, entries: Sequence[str]) -> list[int | None]:
        """A hash of each entry's vector, or None if it has none."""
        batches = (self.vectors(entries[at]) for at in slices(len(entries), _BATCH))
        return [hash(_key(row)) if row.any() else None for rows in batches for row in rows]

    def ranks(self, words: Sequence[str]) -> np.ndarray:
        """An unseen word comes far behind. A dictionary may be in another case than the model."""
        size, index = len(self._ranks), self._core.index
        found = (next((at for form in _cases(word) if 0 <= (at := index(form)) < size), -1) for word in words)
        return np.append(self._ranks, size + _SPELT_WORDS)[np.fromiter(found, np.int64, len(words))]

    def scripts(self) -> set[str]:
        counts = Counter(filter(None, map(_script, self.words[:_JUDGED_WORDS])))
        return {name for name, count in counts.items() if count >= _MAIN_SCRIPT * counts.total()}


def _key(row: np.ndarray) -> bytes:
    """Equal for vectors that differ by rounding alone."""
    return row.round(3).tobytes()


def _distinct(rows: np.ndarray) -> np.ndarray:
    """Words that share a row would crowd each other out."""
    return rows[sorted({_key(row): at for at, row in reversed(list(enumerate(rows)))}.values())]


def _cases(word: str) -> tuple[str, ...]:
    return word, word.lower(), word.title()


def _script(word: str) -> str:
    """Of its first letter, such as "LATIN" or "CJK"; empty if it has none."""
    return next((unicodedata.name(letter, "?").split()[0] for letter in word if letter.isalpha()), "")


def _scripts_differ(ours: set[str], theirs: set[str]) -> bool:
    return bool(ours and theirs and not ours & theirs)


def _equal_spellings(source: _Side, target: _Side, place: str) -> list[Pair]:
    """Foreign words in a model lie apart from its own, so they would pass the test with a useless map."""
    ours, theirs = source.scripts(), target.scripts()
    if _scripts_differ(ours, theirs):
        scripts = " and ".join("/".join(sorted(each)) for each in (ours, theirs))
        raise AlignmentError(place, f"equal spellings fail across scripts ({scripts}): {_ADVICE['spelling']}")
    known, scripts_shared = set(target.words), ours & theirs | {""}
    spelt = ((word, word if word in known else word.lower()) for word in source.words)
    return [pair for pair in spelt if pair[1] in known and _script(pair[0]) in scripts_shared]


class _Covered(NamedTuple):
    """A pair with a vector on both sides, and the keys of those vectors."""

    pair: Pair
    source_key: int
    target_key: int


class _Seeds:
    """Pairs of one kind, parted into those to fit and those to judge by."""

    def __init__(self, source: _Side, target: _Side, method: str, listed: list[Pair], place: str) -> None:
        self._source, self._target, self.method = source, target, method
        if method == "dictionary":
            self._check_order(listed[:: len(listed) // _BATCH + 1], place)
        covered = self._with_vectors(self._translated(listed))
        if method == "parallel":
            covered = _first_for_each_target(covered)
        self._check_enough(covered, len(listed), place)
        usable = [each.pair for each in covered]
        # All the translations of an entry go the same way, or a fitted one would give the others away.
        held = self._entries_to_hold_out(usable)
        self.fitted = [pair for pair in usable if _entry(pair) not in held]
        self._held = [pair for pair in usable if _entry(pair) in held]
        self.rivals = self._find_rivals()

    def _translated(self, listed: list[Pair]) -> list[Pair]:
        """An untranslated pair joins one model's foreign words to the other's own, as equal spellings do."""
        if not _scripts_differ(self._source.scripts(), self._target.scripts()):
            return listed
        return [(first, second) for first, second in listed if first.casefold() != second.casefold()]

    def _with_vectors(self, listed: list[Pair]) -> list[_Covered]:
        firsts, seconds = _sides(listed)
        keyed = zip(listed, self._source.keys(firsts), self._target.keys(seconds), strict=True)
        return [
            _Covered(pair, source_key, target_key)
            for pair, source_key, target_key in keyed
            if source_key is not None and target_key is not None
        ]

    def _check_enough(self, covered: list[_Covered], listed: int, place: str) -> None:
        needed = _MIN_ENTRIES
        if self.method == "parallel":
            # A few sentences can be told from each other by a map that is right for no others.
            needed = max(needed, min(self._source.dim, self._target.dim))
        distinct = min(
            len({_entry(each.pair) for each in covered}),
            len({each.source_key for each in covered}),
            len({each.target_key for each in covered}),
        )
        if distinct < needed:
            raise AlignmentError(
                place,
                f"only {distinct:,} of {listed:,} entries can be used and told apart, and {needed} are "
                f"needed: {_ADVICE[self.method]}",
            )

    def _entries_to_hold_out(self, usable: list[Pair]) -> set[str]:
        entries = list(dict.fromkeys(map(_entry, usable)))
        count = int(np.clip(len(entries) // 10, *_HELD_OUT))
        if self.method != "parallel":
            commonest_first = np.argsort(-self._weights(usable), kind="stable")
            entries = list(dict.fromkeys(_entry(usable[at]) for at in commonest_first))[:_JUDGED_WORDS]
        return {entries[at] for at in np.random.default_rng(0).choice(len(entries), count, replace=False)}

    def _find_rivals(self) -> np.ndarray:
        """The wrong candidates: the target's common words, unless these are sentences, and translations."""
        common = self._target.common[:0] if self.method == "parallel" else self._target.common
        if len(common) >= _BATCH:
            return common
        translations = list(dict.fromkeys(second for _, second in self._held + self.fitted))
        return _distinct(np.concatenate([common, self._target.vectors(translations[:_BATCH])]))

    def _check_order(self, sample: list[Pair], place: str) -> None:
        """Each language's model knows some of the other's words, and a map of only those can look good."""
        if (
            self._weights([(second, first) for first, second in sample]).sum()
            > 2 * self._weights(sample).sum()
        ):
            raise AlignmentError(place, "the dictionary is the wrong way round: put this model's words first")

    def _weights(self, listed: list[Pair]) -> np.ndarray:
        if self.method == "parallel":
            return np.ones(len(listed))
        firsts, seconds = _sides(listed)
        return 1 / (_RANK_OFFSET + np.maximum(self._source.ranks(firsts), self._target.ranks(seconds)))

    def moments(self) -> Moments:
        firsts, seconds = _sides(self.fitted)
        translations = Counter(firsts)
        weights = self._weights(self.fitted) / np.sqrt([translations[first] for first in firsts])
        # Scaled so that their sum is the number of equal pairs that would be as informative.
        weights *= weights.sum() / (weights @ weights)
        return reduce(
            Moments.plus,
            (
                Moments.of(self._source.vectors(firsts[at]), self._target.vectors(seconds[at]), weights[at])
                for at in slices(len(firsts), _BATCH)
            ),
        )

    def ranks(self, solution: Solution) -> np.ndarray:
        """For each held-out entry, how many wrong candidates are nearer than its nearest translation."""
        firsts, seconds = _sides(self._held)
        numbers: dict[str, int] = {}
        owners = np.array([numbers.setdefault(first.casefold(), len(numbers)) for first in firsts])
        # An entry that is listed in two cases is asked for in the first.
        asked = [firsts[at] for at in np.unique(owners, return_index=True)[1]]
        queries = unit_rows(self._source.vectors(asked) @ solution.source)
        right = np.full(len(asked), -np.inf, np.float32)
        for at in slices(len(seconds), _BATCH):
            translations = unit_rows(self._target.vectors(seconds[at]) @ solution.target)
            np.maximum.at(right, owners[at], np.einsum("ij,ij->i", queries[owners[at]], translations))
        leads = queries @ unit_rows(self.rivals @ solution.target).T - right[:, None]
        # One tie is the translation itself. Under a map that has collapsed, everything ties.
        return np.maximum((leads > 1e-5).sum(axis=1), (leads > -1e-5).sum(axis=1) - 1)


def _entry(pair: Pair) -> str:
    return pair[0].casefold()


def _first_for_each_target(covered: list[_Covered]) -> list[_Covered]:
    """A sentence that answers many others would be found by any map."""
    firsts = {each.target_key: each for each in reversed(covered)}
    return list(reversed(firsts.values()))


def _sides(listed: list[Pair]) -> tuple[list[str], list[str]]:
    return [first for first, _ in listed], [second for _, second in listed]
