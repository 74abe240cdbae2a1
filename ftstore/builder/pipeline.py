"""`build`: its stages in order. Each takes a value and returns a new one."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, Unpack

from ftstore.builder import floret, folding, measuring
from ftstore.builder.candidates import Candidates
from ftstore.builder.classifiers import TopLabels
from ftstore.builder.compressing import compress
from ftstore.builder.hints import AnySource, BuildOptions
from ftstore.builder.objective import Objective
from ftstore.builder.options import Options, checked_options, listing_options
from ftstore.builder.packing import Built
from ftstore.builder.preparing import prepare
from ftstore.builder.report import Report, describe_space
from ftstore.builder.sentences import with_semantic
from ftstore.builder.token_vectors import TokenVectors, token_options
from ftstore.builder.word_vectors import WordVectors
from ftstore.format import writer
from ftstore.format.contents import Contents, Table
from ftstore.io.disk import StrPath, check_target
from ftstore.io.faults import as_source_error
from ftstore.io.guards import explaining
from ftstore.io.scratch import Scratch
from ftstore.model.description import describe_tiers
from ftstore.quality import noise, samples
from ftstore.sources import Source, open_source
from ftstore.system import parallel
from ftstore.system.progress import stage


@listing_options
def build(source: AnySource, target: StrPath, **keywords: Unpack[BuildOptions]) -> Report:
    """Compress `source` into the model file `target`, which is replaced only on success.

    `source` is a path or URL of any supported format, a gensim object, an open Model, or
    (words, array). With no options every word is kept, in the smallest file that keeps 0.95 of the
    ten nearest neighbours (0.90 for unseen words), at a mean cosine of 0.999 on running text. `size`,
    such as "28MB", asks for the best model that fits. `predict_only` leaves out a classifier's vectors.
    docs/compression.md explains each option.

    Raises OptionError, SourceError or WriteError.
    """
    options = checked_options(keywords)
    started = time.perf_counter()
    scratch = Scratch(os.path.dirname(os.path.realpath(target)))
    opened = _open(source, target, options, scratch)
    # The build has its own threads, over fixed blocks, so the bytes do not depend on the number of cores.
    with _guarding(opened, scratch), parallel.single_threaded_blas():
        objective, options = _choose_objective(opened, options)
        with stage("preparing"):
            opened = _without_noise(opened, options)
            candidates = _prepare(opened, options, objective, scratch)
        built = _compress(opened, candidates, objective)
        with stage("measuring"):
            measured = _measure(opened, candidates, objective, built)
        contents = _with_notes(opened, options, built, measured, scratch)
        digest = writer.write(contents, target)
        return _report(opened, candidates, contents, measured, target, digest, time.perf_counter() - started)


class _Measured(NamedTuple):
    figures: dict[str, Any]  # for the file's notes, under the names of the report's fields
    texts_described: str | None  # those on which labels were compared
    lost_words: int
    lost_share: float | None


def _open(source: AnySource | Source, target: StrPath, options: Options, scratch: Scratch) -> Source:
    """What can be refused is refused first, since opening may mean a long download."""
    inputs = (source, options.basis, options.corpus, options.vocab)
    check_target(target, [path for path in inputs if isinstance(path, str | os.PathLike)])
    if options.corpus is not None:
        samples.check_corpus(options.corpus)
    if not isinstance(source, Source):
        source = open_source(source, scratch, member=options.member, key=options.key)
    check_target(target, source.files)
    return source


@contextmanager
def _guarding(source: Source, scratch: Scratch) -> Iterator[None]:
    """If a mapped file changes during the build, that is the error, whatever else it has caused."""
    with as_source_error(source.name), explaining(source.contents.guards), explaining(scratch.guards):
        yield


def _choose_objective(source: Source, options: Options) -> tuple[Objective, Options]:
    """What the build tries to keep, and the options as this kind of model settles them."""
    objective: Objective
    if source.contents.subwords is not None:
        objective, options = TokenVectors(), token_options(options, source.name)
    elif source.contents.classifier is not None:
        objective = TopLabels()
    elif floret.is_floret(source):
        objective = floret.objective_for(source, options)
    else:
        objective = WordVectors()
    return objective, folding.settle_options(source, options)


def _without_noise(source: Source, options: Options) -> Source:
    """All later stages, and so the promise and the report, take what is left for the original."""
    contents, left_out = source.contents, 0
    if not _may_be_exact(contents, options):
        contents, left_out = noise.without_noise(contents, options.threads)
    return source._replace(contents=contents._replace(notes={noise.NOTE: left_out} if left_out else {}))


def _may_be_exact(contents: Contents, options: Options) -> bool:
    """Whether the options ask for the source's own values: by name, or by a size that they all fit in."""
    if options.codec is not None:
        return options.codec == "float32"
    keeps_all = not (options.prunes or options.reshapes)
    return keeps_all and options.budget is not None and options.budget >= writer.file_size(contents)


def _prepare(source: Source, options: Options, objective: Objective, scratch: Scratch) -> Candidates:
    notes = _notes_on(source) | objective.blank_figures
    candidates_of = partial(prepare, policy=objective.policy, notes=notes, scratch=scratch)
    if options.predict_only:
        return folding.scores_alone(source, options, candidates_of)
    with_words = floret.with_words(source, options, scratch) if floret.is_floret(source) else source
    return with_semantic(candidates_of(with_words, options), source.contents)


def _notes_on(source: Source) -> dict[str, Any]:
    return {"source_format": source.format, "source_size": int(source.size), **(source.contents.notes or {})}


def _compress(source: Source, candidates: Candidates, objective: Objective) -> Built:
    if candidates.finished:
        return Built(candidates.contents)
    if source.contents.classifier is not None and not candidates.options.predict_only:
        return folding.compress_with_scores(candidates, objective, source.contents.scores)
    return compress(candidates, objective)


def _measure(source: Source, candidates: Candidates, objective: Objective, built: Built) -> _Measured:
    contents = built.contents
    texts, texts_described = objective.test_texts(candidates)
    figures: dict[str, Any] = {"cosines": {}, "neighbours": {}}
    if not candidates.options.predict_only:
        held_out = measuring.HeldOut(candidates, samples.REPORT, texts=texts)
        figures = objective.report(held_out, contents, built.neighbours)
    if texts:
        figures |= measuring.label_figures(contents, source.contents._replace(text=contents.text), texts)
    return _Measured(figures, texts_described, *measuring.lost_words(contents, candidates))


def _with_notes(
    source: Source, options: Options, built: Built, measured: _Measured, scratch: Scratch
) -> Contents:
    """The file to write. It carries the guards of all that it was read from, for the writer to ask."""
    return built.contents._replace(
        notes=_notes_on(source) | measured.figures,
        predict_only=bool(options.predict_only),
        guards=(*source.contents.guards, *scratch.guards),
    )


def _report(
    source: Source,
    candidates: Candidates,
    contents: Contents,
    measured: _Measured,
    target: StrPath,
    digest: str,
    seconds: float,
) -> Report:
    ngrams = Table(()) if contents.ngrams is None else contents.ngrams.table
    return Report(
        target=os.fspath(target),
        digest=digest,
        size=writer.file_size(contents),
        source_size=source.size,
        trained_size=4 * source.contents.dim * candidates.trained_rows,
        words=contents.word_count,
        rowless_words=contents.word_count - contents.words.rows,
        source_words=source.contents.word_count,
        lost_words=measured.lost_words,
        lost_share=measured.lost_share,
        unlisted_words=candidates.unlisted,
        ngrams=sum(tier.rows for tier in ngrams.tiers if tier.parts),
        untrained_ngrams=_notes_on(source).get(noise.NOTE, 0),
        duplicates=source.duplicates,
        remarks=source.remarks,
        space=describe_space(candidates.options, source.contents.dim, os.fspath(target)),
        word_tiers=describe_tiers(contents.words),
        ngram_tiers=describe_tiers(ngrams),
        cosines=measured.figures["cosines"],
        neighbours=measured.figures["neighbours"],
        agreement=measured.figures.get("agreement"),
        agreement_texts=measured.texts_described,
        probability_change=measured.figures.get("probability_change"),
        seconds=seconds,
    )
