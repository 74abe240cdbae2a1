"""Extending a model: find the corpus's new words, estimate their vectors, judge the estimates, and write."""

import os
import time
from collections.abc import Iterator

import numpy as np

from ftstore.builder.appending import check_room, with_words
from ftstore.builder.candidates import Workspace
from ftstore.builder.hints import AnySource
from ftstore.errors import SourceError
from ftstore.format import assemble, writer
from ftstore.format.contents import Contents, Table, Vocabulary
from ftstore.io.disk import StrPath, check_target
from ftstore.io.faults import as_source_error, naming
from ftstore.io.guards import explaining
from ftstore.io.scratch import Scratch
from ftstore.model import Model, inner, semantic
from ftstore.model.geometry import unit_rows
from ftstore.model.hints import TokenizerName
from ftstore.model.rules import splitter
from ftstore.quality.neighbours import TOP
from ftstore.sources import Source, open_source
from ftstore.sources.in_place_files import check_words
from ftstore.system import parallel
from ftstore.training.corpus import Corpus, read_corpus
from ftstore.training.extending import regression
from ftstore.training.extending.evidence import Evidence, Known
from ftstore.training.extending.report import ExtensionReport
from ftstore.training.texts import Texts

_MAX_DIM = 2048  # the map's equations grow with the square of it
_FEWEST_KNOWN = 20
_FEWEST_FITTED, _MOST_FITTED = 2000, 15_000  # rarer words than min_count make up the first; estimates
_MOST_HELD_OUT, _KNOWN_PER_HELD_OUT = 300, 10
_TRUSTED_USES = 100  # a known word weighs by the root of its uses, up to these
_WORDS_AT_ONCE = 1024
_EXAMPLES = 5
_ROUNDING = 1e-5  # of a cosine, so that words that share a vector are equally near


def extend_model(
    source: AnySource,
    texts: Texts,
    target: StrPath,
    *,
    min_count: int,
    tokenizer: TokenizerName | None,
    lower: bool | None,
    threads: int | None,
    seed: int,
) -> ExtensionReport:
    started, scratch = time.perf_counter(), Scratch(os.path.dirname(os.path.realpath(target)))
    opened = open_source(source, scratch)
    check_target(target, opened.files)
    with explaining(scratch.guards), parallel.single_threaded_blas():
        contents = _extensible(opened)
        model, rng = Model.over(contents, opened.name), np.random.default_rng(seed)
        work = Workspace(scratch, parallel.thread_count(threads), _WORDS_AT_ONCE)
        corpus = _read(texts, model, tokenizer, lower, min_count, scratch)
        known, new = _known_and_new(corpus, model)
        if len(known.numbers) < _FEWEST_KNOWN:
            raise SourceError(
                f"{texts.name}: {opened.name} stores only {len(known.numbers)} of its words, and it takes "
                f"{_FEWEST_KNOWN} to place new ones; check the language, the tokenizer and lower"
            )
        added, vectors, held_out, found = new, np.zeros((0, model.dim), np.float32), 0, None
        if len(new):
            estimator = _Estimator(corpus, model, known, new, min_count, work, rng)
            added, vectors = estimator.new_vectors()
            held_out, found = len(estimator.held_out.numbers), estimator.share_found()
        words = assemble.take_words(corpus.kinds, added)
        extended = with_words(contents, words, vectors, work)._replace(guards=tuple(scratch.guards))
        _check_same_splits(contents.vocabulary, extended.vocabulary, opened.name)
        digest = writer.write(extended, target)
    return ExtensionReport(
        target=os.fspath(target),
        digest=digest,
        size=writer.file_size(extended),
        words=len(model) + words.size,
        added=words.size,
        examples=tuple(words.at(i).decode("utf-8", "replace") for i in range(min(words.size, _EXAMPLES))),
        without_context=len(new) - len(added),
        held_out=held_out,
        found=found,
        seconds=time.perf_counter() - started,
        remarks=(*opened.remarks, *texts.remarks),
    )


def _extensible(source: Source) -> Contents:
    """The model as a file must hold it to give the same answers. Raises SourceError."""
    contents = source.contents
    with naming(source.name):
        if contents.subwords is not None:
            raise SourceError("a token model spells every word with its tokens, so no word is new to it")
        if contents.classifier is not None:
            raise SourceError("a classifier cannot be extended: its rows serve its labels, so train it again")
        if not contents.vocabulary.words.size:
            raise SourceError("it stores no words, so none can be told to be new; build it with a vocab")
        if contents.dim > _MAX_DIM:
            raise SourceError(f"it has {contents.dim:,} dimensions; the limit for extending is {_MAX_DIM:,}")
        check_room(contents)
    if source.format == "ftstore":
        return contents
    with as_source_error(source.name):
        model = Model.over(contents, source.name)
        check_words(inner(model).core, range(len(model)))
    # Fitted before the new words come, so that it is the space that the source has when it is opened.
    space = semantic.fit(inner(model).core)
    notes = {"source_format": source.format, "source_size": int(source.size)}
    words = _with_shared_rows(contents.words)
    return contents._replace(words=words, text=source.text_rule, semantic=space, notes=notes)


def _check_same_splits(old: Vocabulary, new: Vocabulary, name: str) -> None:
    """Without counts, the reader guesses from all the words whether the commonest come first."""
    if old.count_values is None and old.words.rank_settles_splits() != new.words.rank_settles_splits():
        raise SourceError(
            f"{name}: it has no word counts, and with {new.words.size - old.words.size:,} more words it "
            "would split some other texts differently; raise min_count to add fewer, or build it again "
            "from (words, vectors, counts)"
        )


def _with_shared_rows(table: Table) -> Table:
    """A source may give one row to many words, as spaCy does. The file then stores it once."""
    tier = table.tiers[0]
    if len(table.tiers) > 1 or table.places is not None or tier.order is None:
        return table
    order, places = np.unique(tier.order, return_inverse=True)
    if len(order) == tier.rows:
        return table
    return assemble.placed(table._replace(tiers=(tier._replace(rows=len(order), order=order),)), places)


def _read(
    texts: Texts,
    model: Model,
    tokenizer: TokenizerName | None,
    lower: bool | None,
    min_count: int,
    scratch: Scratch,
) -> Corpus:
    """Split as the model splits. Under "auto", a word that it stores in another case is not new."""
    rule = inner(model).contents.text
    name = tokenizer or ("whitespace" if texts.has_token_lists() else rule.tokenizer or "auto")
    lower = rule.lower if lower is None else lower
    splitter(name, False)  # a missing extra shows here

    def by_model(lines: list[str]) -> list[list[str]]:
        return model.tokenize(lines, tokenizer="auto", lower=lower)

    return read_corpus(texts, name, lower, min_count, scratch, by_model if name == "auto" else None)


def _known_and_new(corpus: Corpus, model: Model) -> tuple[Known, np.ndarray]:
    """The new words are those that are common enough, the commonest first."""
    core, size = inner(model).core, corpus.kinds.size
    indexes, has_vector = np.full(size, -1, np.int64), np.zeros(size, bool)
    for at in parallel.row_blocks(size, model.dim):
        indexes[at] = list(map(core.index, assemble.unpack(corpus.kinds, np.arange(at.start, at.stop))))
        stored = at.start + np.flatnonzero(indexes[at] >= 0)
        has_vector[stored] = core.rows(indexes[stored]).any(axis=1)
    has_vector[0] = False  # a line's end
    numbers = np.flatnonzero(has_vector)
    return Known(numbers, indexes[numbers]), corpus.numbers[indexes[corpus.numbers] < 0]


class _Estimator:
    """The map for one corpus, fitted on all but a few of its known words."""

    def __init__(
        self,
        corpus: Corpus,
        model: Model,
        known: Known,
        new: np.ndarray,
        min_count: int,
        work: Workspace,
        rng: np.random.Generator,
    ) -> None:
        self._corpus, self._model, self._new, self._work = corpus, model, new, work
        self._core, counts = inner(model).core, corpus.kind_counts
        self.held_out, fitted = (
            Known(known.numbers[picks], known.indexes[picks])
            for picks in _held_out_and_fitted(counts[known.numbers], counts[new], min_count, rng)
        )
        asked = np.concatenate([new, self.held_out.numbers, fitted.numbers])
        self._evidence = Evidence(corpus, self._core, known, asked, work.scratch, rng)
        self._map = regression.fit(self._examples(fitted), self._evidence.kinds, model.dim)

    def _examples(self, words: Known) -> Iterator[regression.Examples]:
        for at in parallel.slices(len(words.numbers), _WORDS_AT_ONCE):
            numbers = words.numbers[at]
            weights = np.sqrt(np.minimum(self._corpus.kind_counts[numbers], _TRUSTED_USES), dtype=np.float32)
            yield regression.Examples(self._evidence.of(numbers), self._core.rows(words.indexes[at]), weights)

    def new_vectors(self) -> tuple[np.ndarray, np.ndarray]:
        """The new words that have a known word near them, and their vectors."""
        new, dim = self._new, self._model.dim
        vectors = self._work.scratch.zeros((len(new), dim), np.float32)

        def estimate(block: np.ndarray) -> np.ndarray:
            evidence, composed = self._evidence.of(new[block]), None
            if self._model.composes:
                composed = self._core.vectors(assemble.unpack(self._corpus.kinds, new[block]))[0]
            vectors[block] = self._map.estimate(evidence, composed)
            return block[evidence[:, 0].any(axis=1)]

        kept = np.concatenate(self._work.in_blocks("placing new words", len(new), estimate))
        for at in parallel.row_blocks(len(kept), dim):
            vectors[at] = vectors[kept[at]]
        return new[kept], vectors[: len(kept)]

    def share_found(self) -> float:
        """Without the held-out words' own n-grams, which were trained on them and would give them away."""
        numbers, indexes = self.held_out
        estimates = unit_rows(self._map.estimate(self._evidence.of(numbers)))
        cosines = np.einsum("ij,ij->i", estimates, self._core.rows(indexes, True))
        nearest = self._model.most_similar_batch(estimates, TOP, threads=self._work.threads)
        return float(np.mean(cosines + _ROUNDING >= [found[-1][1] for found in nearest]))


def _held_out_and_fitted(
    counts: np.ndarray, new_counts: np.ndarray, min_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Positions in `counts`. Those that are held out have about the counts of the new words."""
    shuffled = rng.permutation(len(counts))
    rising = shuffled[np.argsort(counts[shuffled], kind="stable")]
    steps = np.arange(min(_MOST_HELD_OUT, len(counts) // _KNOWN_PER_HELD_OUT))
    wanted = np.quantile(new_counts, (steps + 0.5) / len(steps), method="nearest")
    # Each takes the first word of its count that is still free, and leaves room for those after it.
    firsts = np.maximum.accumulate(counts[rising].searchsorted(wanted) - steps)
    taken = np.minimum(firsts, len(counts) - len(steps)) + steps
    others = np.delete(rising, taken)
    common = max(int(np.count_nonzero(counts[others] >= min_count)), _FEWEST_FITTED)
    return rising[taken], rng.permutation(others[-common:])[:_MOST_FITTED]
