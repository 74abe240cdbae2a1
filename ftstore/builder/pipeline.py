"""`build`: its stages in order. Each takes a value and returns a new one."""

import os
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from ftstore.builder import copying, floret, folding, measuring
from ftstore.builder.attaching import attach
from ftstore.builder.candidates import Candidates
from ftstore.builder.classifiers import Decisions
from ftstore.builder.hints import AnySource, BuildOptions
from ftstore.builder.objective import Objective
from ftstore.builder.options import Options, checked_options, listing_options
from ftstore.builder.packing import Built, Packer
from ftstore.builder.planner import Planner
from ftstore.builder.preparing import prepare
from ftstore.builder.report import Report, describe_space
from ftstore.builder.sentences import with_semantic, without_semantic
from ftstore.builder.sizing import TooSmallError, plan_for_size
from ftstore.builder.token_vectors import TokenVectors, token_options
from ftstore.builder.word_vectors import WordVectors
from ftstore.format import writer
from ftstore.io.disk import Scratch, StrPath, check_target
from ftstore.io.faults import as_source_error
from ftstore.io.guards import explaining
from ftstore.model.description import describe_tiers
from ftstore.quality import samples, stand_ins
from ftstore.sources import Source, open_source
from ftstore.system import parallel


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
    inputs = (source, options.basis, options.corpus, options.vocab)
    check_target(target, [path for path in inputs if isinstance(path, str | os.PathLike)])
    scratch = Scratch(os.path.dirname(os.path.realpath(target)))
    opened = source if isinstance(source, Source) else open_source(source, scratch, member=options.member)
    check_target(target, opened.files)
    with as_source_error(opened.name), explaining(opened.contents.guards), explaining(scratch.guards):
        report = _build_opened(opened, target, options, scratch)
    return report._replace(seconds=time.perf_counter() - started)


def _build_opened(opened: Source, target: StrPath, options: Options, scratch: Scratch) -> Report:
    objective: Objective = WordVectors() if opened.contents.classifier is None else Decisions()
    if opened.contents.subwords is not None:
        objective, options = TokenVectors(), token_options(options, opened.name)
    notes = {"source_format": opened.format, "source_size": int(opened.size)}
    options, furnished = folding.settle_options(opened, options), opened
    if opened.contents.classifier is None and stand_ins.floret_of(opened.contents) is not None:
        furnished, objective = floret.furnished(opened, options, scratch)
    prepared = partial(
        prepare, policy=objective.policy, notes=notes | objective.blank_figures, scratch=scratch
    )
    compress = partial(_copy_or_encode, objective=objective)
    # The build has its own threads, over fixed blocks, so the bytes do not depend on the number of cores.
    with parallel.single_threaded_blas():
        if options.predict_only:
            candidates, (contents, neighbours) = folding.scores_alone(opened, options, prepared, compress)
            figures: dict[str, Any] = {"cosines": {}, "neighbours": {}}
        else:
            candidates = with_semantic(prepared(furnished, options), opened.contents)
            contents, neighbours = folding.with_scores(candidates, opened.contents.scores, compress)
        texts, texts_described = objective.test_texts(candidates)
        if not options.predict_only:
            held_out = measuring.HeldOut(candidates, samples.REPORT, texts=texts)
            figures = objective.report(held_out, contents, neighbours)
        if texts:
            figures |= measuring.decisions(contents, opened.contents._replace(text=contents.text), texts)
        lost, lost_share = measuring.lost_words(contents, candidates)
    contents = contents._replace(notes=notes | figures, predict_only=bool(options.predict_only))
    contents = contents._replace(guards=(*opened.contents.guards, *scratch.guards))
    return Report(
        target=os.fspath(target),
        digest=writer.write(contents, target),
        size=writer.file_size(contents),
        source_size=opened.size,
        trained_size=4 * opened.contents.dim * candidates.trained_rows,
        words=contents.vocabulary.words.size,
        source_words=opened.contents.vocabulary.words.size,
        lost_words=lost,
        lost_share=lost_share,
        unlisted_words=candidates.unlisted,
        ngrams=0 if contents.ngrams is None else sum(t.rows for t in contents.ngrams.table.tiers if t.parts),
        duplicates=opened.duplicates,
        remarks=opened.remarks,
        space=describe_space(candidates.options, opened.contents.dim, os.fspath(target)),
        agreement_texts=texts_described,
        word_tiers=describe_tiers(contents.words),
        ngram_tiers=[] if contents.ngrams is None else describe_tiers(contents.ngrams.table),
        seconds=0.0,
        agreement=figures.pop("agreement", None),
        **figures,
    )


def _copy_or_encode(candidates: Candidates, objective: Objective) -> Built:
    """A semantic space that nobody asked for is never the reason why a model does not fit."""
    try:
        return copying.copy_source(candidates, objective) or _encode(candidates, objective)
    except TooSmallError:
        if candidates.contents.semantic is None or candidates.contents.text.pooling == "semantic":
            raise
    return _copy_or_encode(without_semantic(candidates), objective)


def _encode(candidates: Candidates, objective: Objective) -> Built:
    """Code the rows anew. Fewer dimensions or buckets must not make a quantized source grow."""
    built, options, source = _first_that_fits(candidates, objective), candidates.options, candidates.contents
    if source.is_float32 or options.codec or options.budget or options.vocab is not None:
        return built
    source = source._replace(subwords=candidates.subwords)
    rows_size, ceiling = (writer.file_size(c._replace(search_index=None)) for c in (built.contents, source))
    if rows_size > ceiling:
        index_size, words = writer.file_size(built.contents) - rows_size, built.contents.vocabulary.words.size
        capped = options._replace(size=ceiling + index_size, min_words=words, index=bool(index_size))
        with suppress(TooSmallError):
            return _first_that_fits(replace(candidates, options=capped), objective)
    return built


def _first_that_fits(candidates: Candidates, objective: Objective) -> Built:
    *preferred, last = objective.forms(candidates)
    for form in preferred:
        with suppress(TooSmallError):
            return _plan_and_pack(form, objective)
    return _plan_and_pack(last, objective)


def _plan_and_pack(candidates: Candidates, objective: Objective) -> Built:
    budget = candidates.options.budget
    importance = objective.weigh(candidates, sized=budget is not None)
    planner, packer = Planner(importance), Packer(importance)
    if budget is None and candidates.options.codec is None:
        plan, built = objective.keep_promise(planner, packer)
    else:
        plan = planner.as_told() if budget is None else plan_for_size(planner, packer.size_of, budget)
        built = Built(packer.pack(plan))
    return built._replace(contents=attach(built.contents, candidates, plan.search))
