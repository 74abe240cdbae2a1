"""`evaluate`: which measurements a model gets, and on what samples.

Cosines are measured on up to 10,000 words of each kind, and agreement on up to 20,000 texts, drawn with a
seed that no build uses. A model built with `dim` is compared through the basis that it keeps. Analogies are
answered among the source's words, so that dropping rare words cannot raise a model's score.
"""

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple, Unpack

import numpy as np

from ftstore import kernels, sources
from ftstore.builder.hints import AnySource
from ftstore.errors import MissingExtraError, OptionError, SourceError
from ftstore.evaluation import datasets, labelling, statistics, tasks
from ftstore.evaluation.results import Cosines, Evaluation
from ftstore.evaluation.statistics import Metric, Outcomes
from ftstore.format.contents import TextRule
from ftstore.io.disk import StrPath
from ftstore.io.lines import read_lines
from ftstore.io.scratch import Scratch
from ftstore.model import Model, inner
from ftstore.model.rules import POOLINGS
from ftstore.quality import fidelity, noise, samples, stand_ins
from ftstore.quality.labels import LabelTally
from ftstore.system import parallel
from ftstore.tables.corpora import CorpusFormat
from ftstore.tables.labelled import LABEL_PREFIX, LabelledSource, LabelledTexts, TableOptions, split_lines

Files = StrPath | Iterable[StrPath] | None
Columns = Sequence[int] | Sequence[Sequence[int]] | None

_WORDS, _TEXTS, _QUERIES = 10_000, 20_000, 500
_GRADED = {"Spearman": statistics.spearman}
_YES_OR_NO = {"2·AUC−1": statistics.gini, "average precision": statistics.average_precision}


class EvaluationOptions(TableOptions, total=False):
    """The keywords of `Evaluator`."""

    corpus: StrPath | None
    pairs: Files
    analogies: Files
    columns: Columns
    labelled: LabelledSource | None
    k: int
    threshold: float
    member: str | None
    threads: int | None


class _Task(NamedTuple):
    name: str  # of the file
    label: str  # of the metric
    metric: Metric
    outcomes: Outcomes
    tally: LabelTally | None = None


def evaluate(
    model: AnySource, against: AnySource | None = None, **options: Unpack[EvaluationOptions]
) -> Evaluation:
    """Measure `model`, and compare it with `against`, the source that it was built from.

    Either may be an open Model or anything that `build` takes. The options are `Evaluator`'s.
    Raises OptionError or SourceError.
    """
    # The model is opened first: a slip in its name should not wait for a large source.
    opened, size = _open(model)
    return Evaluator(against, **options).measure(opened, size)


class Evaluator:
    """Evaluates any number of models, doing the work on their source only once.

    `pairs` and `analogies` are a path or several; with neither, word vectors get WordSim353, SimLex999
    and Google's analogies. Pairs of sentences are scored under each pooling.
    `columns` says which to read: three of pair files, four of analogies, or both.
    `corpus` supplies real running text. `labelled`, `k` and `threshold` test a classifier as fastText does.
    `labelled` may be whatever `train_classifier` takes, with the same options for a table.
    """

    def __init__(
        self,
        against: AnySource | None = None,
        *,
        corpus: StrPath | None = None,
        pairs: Files = None,
        analogies: Files = None,
        columns: Columns = None,
        labelled: LabelledSource | None = None,
        column: str | None = None,
        label: str | None = None,
        separator: str | None = None,
        format: CorpusFormat | None = None,
        delimiter: str | None = None,
        quoting: bool = True,
        k: int = 1,
        threshold: float = 0.0,
        member: str | None = None,
        threads: int | None = None,
    ) -> None:
        if against is None and (corpus is not None or member is not None):
            raise OptionError(
                "corpus and member are for a comparison with the source: name it with 'against'"
            )
        if corpus == "-" or (isinstance(labelled, str) and labelled == "-"):
            raise OptionError("corpus and labelled must be files, not standard input: they are read again")
        self._corpus, self._k, self._threshold = corpus, k, threshold
        self._labelled = None
        if labelled is not None:
            self._labelled = LabelledTexts(
                labelled,
                column=column,
                label=label,
                separator=separator,
                format=format,
                delimiter=delimiter,
                quoting=quoting,
                raw_bytes=True,
            )
            next(self._labelled.batches(), None)
        elif column or label or separator or format or delimiter or not quoting:
            raise OptionError("column, label and the other options for a table need 'labelled' (--labelled)")
        self._threads = parallel.thread_count(threads)
        self._defaults = pairs is None and analogies is None
        of_pairs, of_analogies = datasets.split_columns(columns)
        if of_analogies and analogies is None:
            raise OptionError("four columns are for analogy files; those of pair files are three")
        self._pairs = [datasets.read_pairs(path, of_pairs) for path in _paths(pairs)]
        self._analogies = [datasets.read_analogies(path, of_analogies) for path in _paths(analogies)]
        if corpus is not None:
            samples.check_corpus(corpus)
            next(read_lines(corpus), None)
        self._source = None if against is None else _open(against, member)[0]
        source = self._source
        self._stands_in = (
            source is not None and not len(source) and bool(stand_ins.floret_of(inner(source).contents))
        )
        if source is not None and self._stands_in:
            self._source = Model.over(
                stand_ins.with_stand_ins(inner(source).contents, Scratch()), source.name
            )
        self._baselines: dict[tuple[TextRule, bool], _Baseline] = {}

    def __call__(self, model: AnySource) -> Evaluation:
        return self.measure(*_open(model))

    def measure(self, model: Model, size: int) -> Evaluation:
        if self._labelled is not None and not model.labels:
            raise OptionError(f"{model.name}: a labelled file tests a classifier, and this model is not one")
        if self._defaults and not model.labels:
            try:
                self._pairs, self._analogies = datasets.default_sets()
            except MissingExtraError as error:
                if self._source is None:
                    raise
                warnings.warn(f"{error}; comparing with the source only", stacklevel=2)
            self._defaults = False
        result = Evaluation(model.name, size, len(model), None, {}, {}, None, None, [], {}, [])
        if self._source is None:
            runs = [self._tasks(model, model)]
        else:
            baseline = self._baseline(model, self._source)
            if self._stands_in:  # neighbours are compared among the same words
                words = inner(self._source).contents.vocabulary.words
                model = Model.over(
                    stand_ins.with_words(inner(model).contents, words, None, Scratch()), model.name
                )
            result = baseline.compare(model, result)
            baseline.tasks = baseline.tasks or self._tasks(baseline.source, baseline.source)
            runs = [self._tasks(model, baseline.source), baseline.tasks]
        scores = [
            statistics.score(alike[0].name, alike[0].label, alike[0].metric, [run.outcomes for run in alike])
            for alike in zip(*runs, strict=True)
        ]
        if self._labelled is not None and (tally := runs[0][-1].tally) is not None:
            result = result._replace(labels=tally.scores(), confusions=tally.confusions())
        return result._replace(scores=scores)

    def _baseline(self, model: Model, source: Model) -> "_Baseline":
        """The source must split text as the model does, or the comparison would be of tokenizers."""
        if bool(model.labels) != bool(source.labels):
            raise OptionError(f"of {model.name} and {source.name}, only one is a classifier")
        contents = inner(source).contents
        rule = inner(model).contents.text
        drops_noise = noise.NOTE in (inner(model).contents.notes or {})
        key = rule, drops_noise
        if key not in self._baselines:
            if rule != contents.text:
                source = Model.over(contents._replace(text=rule), source.name)
            self._baselines[key] = _Baseline(source, drops_noise, self._corpus, self._labelled, self._threads)
        return self._baselines[key]

    def _tasks(self, model: Model, reference: Model) -> list[_Task]:
        found: list[_Task] = []
        spell = tasks.speller(reference)
        for pairs in self._pairs:
            if pairs.of_sentences:
                poolings = POOLINGS if inner(model).contents.subwords is None else ("mean",)
                runs = {f", {name}": tasks.sentence_outcomes(model, pairs, name) for name in poolings}
            else:
                runs = {"": tasks.pair_outcomes(model, pairs, spell)}
            for label, metric in (_GRADED if pairs.graded else _YES_OR_NO).items():
                found += [_Task(pairs.name, label + how, metric, outcomes) for how, outcomes in runs.items()]
        for each in self._analogies:
            found.append(
                _Task(each.name, "accuracy", statistics.ratio, tasks.analogy_outcomes(model, each, reference))
            )
        if self._labelled is not None:
            labelled = labelling.label_outcomes(
                model, self._labelled, self._k, self._threshold, self._threads
            )
            name, at = _short_name(self._labelled), "" if self._k == -1 else f"@{self._k}"
            found.append(_Task(name, "precision" + at, statistics.ratio, labelled.precision))
            found.append(_Task(name, "recall" + at, statistics.ratio, labelled.recall, labelled.tally))
        return found


class _Baseline:
    """The original, samples that no build has seen, and the original's answers to them.

    The original is what the build took for it: the source, perhaps without its untrained n-grams.
    """

    def __init__(
        self,
        source: Model,
        drops_noise: bool,
        corpus: StrPath | None,
        labelled: LabelledTexts | None,
        threads: int,
    ) -> None:
        if not len(source):
            raise SourceError(f"{source.name}: the model has no words")
        self.source, original, self.untrained = source, source, 0
        if drops_noise:
            contents, self.untrained = noise.without_noise(inner(source).contents, threads)
            original = Model.over(contents, source.name)
        self.original, self.threads = original, threads
        self.tasks: list[_Task] = []
        use = samples.use_of(original)
        self.words = samples.draw(original, use, _WORDS, samples.EVALUATE)._asdict()
        self.texts: list[str] = []
        self.description = ""
        if original.labels:
            self.texts, self.description = _classifier_texts(original, corpus, labelled)
        elif corpus is not None:
            self.words |= _corpus_words(original, corpus)
        # Words as often as people use them, since those are what they search for.
        common = [word.decode("utf-8", "surrogateescape") for word in dict.fromkeys(self.words["text"])]
        self.queries = common[:_QUERIES]
        if corpus is None and not use.known:
            del self.words["text"]

    @cached_property
    def neighbours(self) -> list[set[str]]:
        return tasks.nearest_words(self.original, self.queries, self.threads)

    def compare(self, model: Model, result: Evaluation) -> Evaluation:
        original = self.original
        if self.texts:
            has_vectors = not (model.predict_only or original.predict_only)
            found = {"text": fidelity.text_cosines(model, original, self.texts)} if has_vectors else {}
            agreement = fidelity.agreement(model, original, self.texts)
            result = result._replace(agreement=agreement, agreement_texts=self.description)
        else:
            found = {
                name: fidelity.word_cosines(model, original, words) for name, words in self.words.items()
            }
            ours, among_kept = tasks.nearest_words(model, self.queries, self.threads), self.neighbours
            if len(model) < len(original):
                among_kept = tasks.nearest_kept_words(model, original, self.queries, self.threads)
            overlaps = {"all": tasks.overlap(ours, self.neighbours), "kept": tasks.overlap(ours, among_kept)}
            result = result._replace(neighbours=overlaps)
        cosines = {
            name: Cosines(float(values.mean()), float(np.percentile(values, 1)), len(values))
            for name, values in found.items()
            if len(values)
        }
        return result._replace(source=original.name, cosines=cosines, untrained_ngrams=self.untrained)


def _corpus_words(original: Model, corpus: StrPath) -> dict[str, list[bytes]]:
    """Tokens of lines drawn evenly from the corpus, and those of its words that the original never saw."""
    counts = Counter[str]()
    lines = samples.texts(original, _TEXTS, samples.EVALUATE, corpus)
    for at in parallel.slices(len(lines), 200):
        for tokens in original.tokenize(lines[at], pooling="mean"):
            counts.update(tokens)
    unseen = [kernels.encode(word) for word in counts if word not in original]
    if len(unseen) == len(counts) and not (unseen and original.composes):
        raise SourceError(f"{os.fspath(corpus)}: no word of this corpus has a vector in {original.name}")
    rng, words = np.random.default_rng(samples.EVALUATE), list(counts)
    picks = rng.choice(len(words), _WORDS, p=np.array(list(counts.values())) / counts.total())
    return {
        "text": [kernels.encode(words[i]) for i in picks],
        "corpus_unseen": [unseen[i] for i in rng.permutation(len(unseen))[:_WORDS]],
    }


def _classifier_texts(
    original: Model, corpus: StrPath | None, labelled: LabelledTexts | None
) -> tuple[list[str], str]:
    if corpus is not None:
        name, texts = os.path.basename(corpus), samples.texts(original, _TEXTS, samples.EVALUATE, corpus)
        # The builder may have been given this corpus too, and never fits these lines.
        texts = list(filter(samples.held_out, texts)) or texts
        texts = list(filter(str.strip, split_lines(texts, LABEL_PREFIX, ())[0]))
    elif labelled is not None:
        name, texts = _short_name(labelled), labelling.drawn_texts(original, labelled, _TEXTS)
    else:
        texts = samples.texts(original, _TEXTS, samples.EVALUATE)
        return texts, f"{len(texts):,} made-up texts"
    if not texts:
        raise SourceError(f"{name}: its lines hold labels but no text")
    return texts, f"{len(texts):,} lines of {name}"


def _short_name(labelled: LabelledTexts) -> str:
    return os.path.basename(os.path.normpath(labelled.name))


def _open(model: AnySource, member: str | None = None) -> tuple[Model, int]:
    """A model of any format, and its size in bytes."""
    if isinstance(model, Model):
        return model, 0 if model.path is None else model.info()["size"]
    source = (
        model if isinstance(model, sources.Source) else sources.open_source(model, Scratch(), member=member)
    )
    return Model.over(source.contents._replace(text=source.text_rule), source.name), source.size


def _paths(files: Files) -> list[StrPath]:
    return [files] if isinstance(files, str | os.PathLike) else list(files or ())
