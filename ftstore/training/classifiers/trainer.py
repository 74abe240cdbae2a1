"""`train_classifier`: check the options, read the texts, learn, measure, and write the file."""

import os
import tempfile
import time
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, Literal, Unpack, get_args

import numpy as np

from ftstore import builder, opening
from ftstore.builder.hints import Size
from ftstore.builder.options import Options
from ftstore.errors import OptionError
from ftstore.format import writer
from ftstore.format.contents import Contents, TextRule
from ftstore.io.disk import StrPath, check_target, writing
from ftstore.io.guards import explaining
from ftstore.io.scratch import Scratch
from ftstore.model import inner
from ftstore.model.predicting import no_such_label
from ftstore.model.rules import splitter
from ftstore.quality.labels import LabelTally
from ftstore.sources import Source
from ftstore.system import parallel
from ftstore.tables.labelled import LABEL_PREFIX, LabelledSource, LabelledTexts, TableOptions
from ftstore.training.classifiers.examples import Examples, read_examples
from ftstore.training.classifiers.report import THRESHOLD, ClassifierReport
from ftstore.training.classifiers.schooling import Plan, School, for_split_texts

Weights = Mapping[Any, float] | Literal["balanced"]
# Not "auto", whose pieces depend on the words that the finished model stores.
Tokenizer = Literal["words", "whitespace", "jieba"]
TOKENIZERS: tuple[Tokenizer, ...] = get_args(Tokenizer)
_HEAVIEST = 3.0  # times the usual step, which then takes away nearly all of a text's error
_BYTES_TO_COMPRESS_BY = 5_000_000  # of text


def train_classifier(
    source: LabelledSource,
    target: StrPath,
    *,
    size: Size | None = None,
    weights: Weights | None = None,
    tokenizer: Tokenizer = "words",
    lower: bool = True,
    threads: int | None = None,
    seed: int = 1,
    **table: Unpack[TableOptions],
) -> ClassifierReport:
    """Learn to label texts, and write the classifier `target`, which is replaced only on success.

    `source` is a file of fastText's __label__ lines; a CSV, TSV, JSON Lines or Parquet table; a folder or
    pattern of those; a data frame; or (texts, labels). A table's texts are in `column`, by default "text",
    and its labels in `label`, by default "label". A text may have a list of labels, or several in one cell
    with `separator` between them.

    `weights` says how much each named label's texts count, or is "balanced". `size` is as in `build`.
    With `threads=1`, the same seed gives the same bytes.

    Raises OptionError, SourceError or WriteError, before the training starts wherever it can.
    """
    started = time.perf_counter()
    if unknown := table.keys() - TableOptions.__annotations__.keys():
        raise OptionError(f"train_classifier has no option {min(unknown)!r}")
    if tokenizer not in TOKENIZERS:
        raise OptionError(f"tokenizer must be one of {', '.join(TOKENIZERS)}, not {tokenizer!r}")
    if not isinstance(seed, Integral) or seed < 0:
        raise OptionError(f"seed must be a whole number of at least 0, not {seed!r}")
    _check_weights(weights)
    budget = Options(size=size, lower=lower, threads=threads).checked().budget
    splitter(tokenizer, False)  # a missing extra shows here
    labelled = LabelledTexts(source, **table)
    check_target(target, labelled.files)

    scratch = Scratch(os.path.dirname(os.path.realpath(target)))
    with explaining(scratch.guards), parallel.single_threaded_blas():
        threads = parallel.thread_count(threads)
        examples = read_examples(labelled, TextRule(tokenizer, bool(lower)), scratch, threads=threads)
        loss = "softmax" if examples.has_one_label_each else "ova"
        school = School(examples, Plan(loss, _weights(examples, weights), threads, seed))
        school.study()
        halves = scratch.zeros(school.student.rows.shape, np.float16)
        contents = school.contents(halves)._replace(predict_only=True, guards=tuple(scratch.guards))
        if budget is None or writer.file_size(contents) <= budget:
            figures = _measure(school, school.contents())
            school.study_held_out()
            np.copyto(halves, school.student.rows, casting="same_kind")
            digest = writer.write(contents, target)
        else:
            # The held-out texts stay unlearnt, so that they can tell what the compression has cost.
            digest = _compress(school, target, budget, scratch)
            with opening.open(target) as built:
                figures = _measure(school, inner(built).contents)
    return ClassifierReport(
        target=os.fspath(target),
        digest=digest,
        size=os.path.getsize(target),
        texts=examples.size,
        left_out=examples.left_out,
        held_out=len(school.exam.texts) if len(school.held_out) else 0,
        features=str(school.student.features),
        epochs=school.epochs,
        multi_label=not examples.has_one_label_each,
        seconds=time.perf_counter() - started,
        **figures,
    )


def _check_weights(weights: Any) -> None:
    if isinstance(weights, Mapping):
        for label, weight in weights.items():
            if not isinstance(weight, Real) or not 0 < float(weight) < np.inf:
                raise OptionError(f"the weight of {label!r} must be a number above 0, not {weight!r}")
    elif weights is not None and not (isinstance(weights, str) and weights == "balanced"):
        raise OptionError(f"weights must be 'balanced' or a dict from labels to numbers, not {weights!r}")


def _weights(examples: Examples, given: Weights | None) -> np.ndarray:
    """Each label's share of a usual step. Only their ratios matter."""
    names, counts = examples.label_names, examples.label_counts
    weights = 1 / counts if given == "balanced" else np.ones(len(names))
    if isinstance(given, Mapping):
        numbers = {name: number for number, name in enumerate(names)}
        for label, weight in given.items():
            number = numbers.get(str(label), numbers.get(f"{LABEL_PREFIX}{label}"))
            if number is None:
                raise no_such_label(examples.name, str(label), names)
            weights[number] = weight
    return (weights / max(weights @ counts / counts.sum(), weights.max() / _HEAVIEST)).astype(np.float32)


def _measure(school: School, contents: Contents) -> dict[str, Any]:
    """The report's figures."""
    if not len(school.held_out):
        return {"precision_at_1": None, "log_loss": None, "labels": {}, "confusions": []}
    texts, truth, _ = school.exam
    names, is_single = np.array(school.examples.label_names, object), school.examples.has_one_label_each
    model = for_split_texts(contents)
    probabilities = model.predict_proba(texts, lower=False, threads=school.plan.threads)
    tally, best = LabelTally(), probabilities.argmax(axis=1)
    for own, row, first in zip(truth, probabilities, best.tolist(), strict=True):
        likely = [first] if is_single else sorted(np.flatnonzero(row >= THRESHOLD), key=lambda at: -row[at])
        tally.add(names[own].tolist(), [names[at] for at in likely])
    return {
        "precision_at_1": float(truth[np.arange(len(texts)), best].mean()),
        "log_loss": float(-np.log(np.maximum(probabilities[truth], 1e-5)).mean()) if is_single else None,
        "labels": tally.scores(),
        "confusions": tally.confusions(),
    }


def _compress(school: School, target: StrPath, budget: int, scratch: Scratch) -> str:
    """The builder weighs the rows by a sample of the texts. Returns the file's digest."""
    examples, contents = school.examples, school.contents()._replace(guards=tuple(scratch.guards))
    texts = examples.texts(school.sample(_BYTES_TO_COMPRESS_BY * examples.size // examples.text_bytes + 1))
    source = Source(contents, "the trained classifier", "trained", writer.file_size(contents))
    with writing(scratch.folder):
        folder = tempfile.TemporaryDirectory(prefix=".ftstore-", dir=scratch.folder)
    with folder:
        corpus = os.path.join(folder.name, "sample.txt")
        with writing(scratch.folder), open(corpus, "wb") as file:
            # The blank line keeps a first text that is JSON from passing for a table.
            file.write(b"\n" * 10 + b"\n".join(texts))
        options: dict[str, Any] = {"size": budget, "corpus": corpus, "threads": school.plan.threads}
        return builder.build(source, target, predict_only=True, **options).digest
