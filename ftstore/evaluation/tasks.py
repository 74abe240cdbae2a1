"""What a model does with pairs, analogies and neighbour searches."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import numpy as np

from ftstore import kernels
from ftstore.evaluation.datasets import Analogies, Pairs
from ftstore.evaluation.statistics import Outcomes
from ftstore.format import assemble
from ftstore.format.tokenizer import text_of
from ftstore.io.scratch import Scratch
from ftstore.model import Model, inner
from ftstore.model.frequencies import whole_vocabulary
from ftstore.model.geometry import unit_rows
from ftstore.quality import stand_ins
from ftstore.system import parallel

CANDIDATES = 300_000  # an analogy's answer is sought among this many words, as in gensim
_QUESTIONS_AT_ONCE = 20_000


def speller(reference: Model) -> Callable[[str], str]:
    """Maps a file's word to the form to look up, so that "Paris" finds a lower-cased model's "paris"."""
    lower_cased = inner(reference).contents.text.lower or all(w == w.lower() for w in islice(reference, 2000))

    def spell(word: str) -> str:
        if word in reference:
            return word
        word = unicodedata.normalize("NFC", word)
        lower = word.lower()
        return lower if word not in reference and (lower_cased or lower in reference) else word

    return spell


def unit_vectors(model: Model, words: Sequence[str]) -> np.ndarray:
    """Zeros for a word that the model can give no vector."""
    return unit_rows(inner(model).lookup(words)[0])


def pair_outcomes(model: Model, pairs: Pairs, spell: Callable[[str], str]) -> Outcomes:
    covered, cosines = np.zeros(len(pairs.words), bool), np.zeros(len(pairs.words))
    for at in parallel.row_blocks(len(pairs.words), model.dim):
        left, right = (
            unit_vectors(model, list(map(spell, side))) for side in zip(*pairs.words[at], strict=True)
        )
        covered[at], cosines[at] = left.any(axis=1) & right.any(axis=1), np.einsum("ij,ij->i", left, right)
    return Outcomes(covered, cosines, pairs.truth)


def sentence_outcomes(model: Model, pairs: Pairs, pooling: str) -> Outcomes:
    """Every pair is scored, as a search would meet it: one with a text that has no vector gets 0."""
    if pooling == "semantic" and not inner(model).pools_semantically:
        model = Model.over(inner(model).contents, model.name)
    cosines, rule = np.zeros(len(pairs.words)), inner(model).rule(pooling=pooling)
    for at in parallel.row_blocks(len(pairs.words), model.dim):
        left, right = (
            kernels.embed(inner(model).core, side, rule, True, np.empty((len(side), model.dim), np.float32))
            for side in zip(*pairs.words[at], strict=True)
        )
        cosines[at] = np.einsum("ij,ij->i", left, right)
    return Outcomes(np.ones(len(cosines), bool), cosines, pairs.truth)


def analogy_outcomes(model: Model, analogies: Analogies, reference: Model) -> Outcomes:
    """Whether the nearest of `reference`'s words to b - a + c, by `model`'s vectors, is d in any case."""
    candidates, spell = _whole_words(reference), speller(reference)
    parts = [
        _answer(model, analogies.questions[at], candidates, spell)
        for at in parallel.slices(len(analogies.questions), _QUESTIONS_AT_ONCE)
    ]
    covered, correct = map(np.concatenate, zip(*parts, strict=True))
    return Outcomes(covered, correct, np.ones(len(covered)))


def _whole_words(model: Model) -> list[str]:
    """Of a token model, the tokens that start a word, without the mark for that."""
    words = list(islice(model, CANDIDATES))
    if (subwords := inner(model).contents.subwords) is None:
        return words
    if subwords.byte_level is not None:
        return [text_of(word[1:]) for word in words if word.startswith("Ġ") and text_of(word[1:]).strip()]
    marked = [word[1:] for word in words if word.startswith("▁")]
    inner_mark = subwords.prefix or "▁"
    return marked if 10 * len(marked) > len(words) else [w for w in words if not w.startswith(inner_mark)]


def _answer(
    model: Model, questions: Sequence[Sequence[str]], candidates: list[str], spell: Callable[[str], str]
) -> tuple[np.ndarray, np.ndarray]:
    """Questions share their words, so a block of candidates is multiplied by each word only once."""
    numbers: dict[str, int] = {}
    asked = np.array([[numbers.setdefault(word, len(numbers)) for word in words] for words in questions])
    words = list(map(spell, numbers))
    vectors = unit_vectors(model, words)
    # A family is one word in all its cases. Only candidates in some question's family need special care.
    families = {word.lower(): number for number, word in enumerate(words)}
    family_of_candidate = np.array([families.get(word.lower(), -1) for word in candidates], int)
    family = np.array([families[word.lower()] for word in words])[asked]
    related = np.flatnonzero(family_of_candidate >= 0)
    usable = np.isin(family, family_of_candidate[related]) & np.take(vectors.any(axis=1), asked)
    covered = usable.sum(axis=1) == 4
    expected = np.full(len(asked), -np.inf, np.float32)  # the score of the right answer
    rival = expected.copy()

    def scores(at: np.ndarray, block: np.ndarray) -> np.ndarray:
        needed, places = np.unique(asked[at, :3], return_inverse=True)
        cosines = vectors[needed] @ unit_vectors(model, [candidates[i] for i in block.tolist()]).T
        a, b, c = places.reshape(-1, 3).T
        total = cosines[b]
        total -= cosines[a]
        total += cosines[c]
        return total

    open_questions = np.flatnonzero(covered)
    for block in _blocks(related):
        found, own = (
            scores(open_questions, block),
            family[open_questions, :, None] == family_of_candidate[block],
        )
        found[own[:, :3].any(axis=1)] = -np.inf
        for best, counted in [(expected, own[:, 3]), (rival, ~own[:, 3])]:
            best[open_questions] = np.maximum(
                best[open_questions], np.where(counted, found, -np.inf).max(axis=1)
            )
    open_questions = np.flatnonzero(expected > rival)
    for block in _blocks(np.flatnonzero(family_of_candidate < 0)):
        # A question is settled as soon as any word beats its answer.
        if len(open_questions):
            open_questions = open_questions[
                scores(open_questions, block).max(axis=1) < expected[open_questions]
            ]
    return covered, np.isin(np.arange(len(asked)), open_questions)


def _blocks(indexes: np.ndarray) -> Iterable[np.ndarray]:
    return (indexes[at] for at in parallel.slices(len(indexes), 512))


def nearest_words(model: Model, words: Sequence[str], threads: int | None) -> list[set[str]]:
    """Each word's ten nearest neighbours; none for a word without a vector."""
    return _nearest(model, words, inner(model).lookup(words)[0], threads)


def nearest_kept_words(
    model: Model, original: Model, words: Sequence[str], threads: int | None
) -> list[set[str]]:
    """The neighbours by `original`'s vectors, among only the words that `model` stores."""
    contents = inner(original).contents
    if contents.rowless is not None:
        contents = stand_ins.with_words(contents, whole_vocabulary(contents).words, None, Scratch())
    indexes = np.fromiter(map(inner(original).core.index, model), np.int64, len(model))
    indexes = np.sort(indexes[(indexes >= 0) & (indexes < contents.vocabulary.words.size)])
    if not len(indexes):
        return [set() for _ in words]
    kept = contents._replace(
        vocabulary=assemble.vocabulary(assemble.take_words(contents.vocabulary.words, indexes))[0],
        words=assemble.take_rows(contents.words, indexes),
        search_index=None,
    )
    return _nearest(Model.over(kept), words, inner(original).lookup(words)[0], threads)


def _nearest(model: Model, words: Sequence[str], vectors: np.ndarray, threads: int | None) -> list[set[str]]:
    found = model.most_similar_batch(vectors, 11, threads=threads)
    return [
        set([other for other, _ in neighbours if other != word][:10]) if vector.any() else set()
        for word, vector, neighbours in zip(words, vectors, found, strict=True)
    ]


def overlap(ours: Sequence[set[str]], theirs: Sequence[set[str]]) -> float:
    return sum(len(a & b) for a, b in zip(ours, theirs, strict=True)) / max(1, sum(map(len, theirs)))
