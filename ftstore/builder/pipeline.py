"""`build`: the steps in order, and which of them a source and its options need."""

import os
import time
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ftstore.builder import packing
from ftstore.builder.demand import Demand
from ftstore.builder.material import Material
from ftstore.builder.options import Options
from ftstore.builder.packing import Packer
from ftstore.builder.planner import BOUNDED_WORDS, Planner, TooSmallError
from ftstore.builder.promises import keep_decisions, reach_limits
from ftstore.builder.report import Gauge, Report, blank_figures, describe_space, lost_words
from ftstore.format import writer
from ftstore.format.contents import Contents
from ftstore.io.disk import Scratch, StrPath, check_target
from ftstore.model import inner
from ftstore.model.description import describe_tiers
from ftstore.quality import samples
from ftstore.sources import Source, open_source
from ftstore.system import parallel


class Built(NamedTuple):
    contents: Contents
    neighbours: dict[str, float] | None = None  # the shares kept, if the build has had to find them out


def build(
    source: Any,
    target: StrPath,
    *,
    size: str | int | None = None,
    codec: str | None = None,
    code_bytes: int | None = None,
    min_words: int | str | None = None,
    max_words: int | None = None,
    max_ngrams: int | None = None,
    buckets: int | None = None,
    dim: int | None = None,
    basis: StrPath | None = None,
    corpus: StrPath | None = None,
    vocab: StrPath | None = None,
    index: bool | None = None,
    member: str | None = None,
    tokenizer: str | None = None,
    lower: bool | None = None,
    threads: int | None = None,
) -> Report:
    """Compress `source` into the model file `target`, which is replaced only on success.

    `source` is a path or URL of any supported format, a gensim object, an open Model, or
    (words, array). With no options every word is kept, in the smallest file that keeps 0.95 of the
    ten nearest neighbours (0.90 for unseen words), at a mean cosine of 0.999 on running text. `size`,
    such as "28MB", asks for the best model that fits. docs/compression.md explains each option.

    Raises OptionError, SourceError or WriteError.
    """
    started = time.perf_counter()
    options = Options(
        size, codec, code_bytes, min_words, max_words, max_ngrams, buckets, dim, basis, corpus, vocab, index,
        member, tokenizer, lower, threads,
    ).checked()  # fmt: skip
    inputs = [path for path in (source, basis, corpus, vocab) if isinstance(path, str | os.PathLike)]
    check_target(target, inputs)
    scratch = Scratch(os.path.dirname(os.path.realpath(target)))
    opened = source if isinstance(source, Source) else open_source(source, scratch, member=member)
    check_target(target, opened.files)
    # The build has its own threads, over fixed blocks, so the bytes do not depend on the number of cores.
    with parallel.single_threaded_blas():
        material = Material(opened, options, scratch)
        notes = {"source_format": opened.format, "source_size": int(opened.size)}
        contents, kept = _compress(material, notes | blank_figures(material.contents.classifier is not None))
        gauge = Gauge(material, samples.REPORT)
        figures, (lost, lost_share) = gauge.figures(contents, kept), lost_words(contents, material)
    contents = contents._replace(notes=notes | figures)
    digest = writer.write(contents, target)
    return Report(
        target=os.fspath(target),
        digest=digest,
        size=writer.file_size(contents),
        source_size=opened.size,
        trained_size=4 * opened.contents.dim * material.trained_rows,
        words=contents.vocabulary.words.size,
        source_words=opened.contents.vocabulary.words.size,
        lost_words=lost,
        lost_share=lost_share,
        unlisted_words=material.unlisted,
        ngrams=0 if contents.ngrams is None else sum(t.rows for t in contents.ngrams.table.tiers if t.parts),
        duplicates=opened.duplicates,
        remarks=opened.remarks,
        cosines=figures["cosines"],
        neighbours=figures["neighbours"],
        probability_change=figures.get("probability_change"),
        space=describe_space(material, os.fspath(target)),
        agreement=figures.get("agreement"),
        agreement_texts=gauge.description,
        word_tiers=describe_tiers(contents.words),
        ngram_tiers=[] if contents.ngrams is None else describe_tiers(contents.ngrams.table),
        seconds=time.perf_counter() - started,
    )


def _compress(material: Material, notes: dict[str, Any]) -> Built:
    options, budget = material.options, material.options.budget
    quantized, decoded = not packing.is_float32(material.contents), options.codec == "float32"

    def size_of(contents: Contents) -> int:
        return writer.file_size(contents._replace(notes=notes))

    def fits(contents: Contents) -> bool:
        return budget is None or size_of(contents) <= budget

    # The source's own values are the best that any size can buy, and coding codes again only adds error.
    composed = material.listed is not None and material.listed.min() < 0
    keeps_codes = quantized and options.codec is None and not composed
    wanted = keeps_codes or (
        not options.prunes and (decoded or (options.codec is None and budget is not None))
    )
    if wanted and not options.reshapes:
        plan = Planner(Demand(material), lambda _: 0).most_exact() if options.prunes else None
        if material.listed is not None and not decoded:
            # For a few words, plain values are smaller than the codebooks.
            sizes = [
                size_of(packing.unchanged(material, decoded=d, plan=plan, blank_rows=True))
                for d in (False, True)
            ]
            decoded = sizes[1] < sizes[0]
        if budget is None or fits(packing.unchanged(material, decoded=decoded, plan=plan, blank_rows=True)):
            contents = packing.unchanged(material, decoded=decoded, plan=plan)
            index = material.contents.search_index is not None if options.index is None else options.index
            bounds = contents.words.rows >= BOUNDED_WORDS
            contents = packing.searchable(contents, material, bounds=bounds, index=index)
            if fits(contents):
                whole = plan is None and material.listed is None
                kept = dict.fromkeys(("stored", "unseen")[: 1 + contents.composes], 1.0)
                return Built(contents, kept if whole else None)
    built = _planned(material, notes)
    contents = built.contents
    if not quantized or options.codec is not None or budget is not None or options.vocab is not None:
        return built
    # Asking for fewer dimensions or buckets must not make a quantized model grow, nor cost it words.
    index_size = size_of(contents) - size_of(contents._replace(search_index=None))
    ceiling = size_of(material.contents._replace(search_index=None)) + index_size
    if size_of(contents) > ceiling:
        floor, index = contents.vocabulary.words.size, bool(index_size)
        material.options = options._replace(size=ceiling, min_words=floor, index=index)
        with suppress(TooSmallError):
            return _planned(material, notes)
    return built


def _planned(material: Material, notes: dict[str, Any]) -> Built:
    """With few labels, most of a classifier's row has no effect. Under a tight size, that part goes."""
    options, budget = material.options, material.options.budget
    if material.contents.classifier is None or budget is None or options.dim or options.codec:
        return _plan_and_pack(material, notes)
    _, spread, axes = np.linalg.svd(inner(material.original).core.label_rows(), full_matrices=False)
    axes = axes[spread >= 1e-6 * spread[0]]
    if len(axes) > 0.75 * material.dim:
        return _plan_and_pack(material, notes)
    buckets = int((material.bucket_lengths > 0).sum()) if options.max_ngrams is None else options.max_ngrams
    if budget >= 4 * len(axes) * ((options.max_words or material.words.size) + buckets):
        with suppress(TooSmallError):
            return _plan_and_pack(material, notes)
    material.project(axes)
    return _plan_and_pack(material, notes)


def _plan_and_pack(material: Material, notes: dict[str, Any]) -> Built:
    options = material.options
    demand = Demand(material, _classifier_metric(material))
    packer = Packer(demand, notes)
    planner = Planner(demand, packer.size_of)
    kept = None
    if options.budget is not None or options.codec is not None:
        plan = planner.as_told() if options.budget is None else planner.for_size(options.budget)
        contents = packer.pack(plan)
    elif demand.supervised:
        plan, contents = keep_decisions(planner, packer)
    else:
        plan, contents, kept = reach_limits(planner, packer)
    return Built(packing.searchable(contents, material, bounds=plan.bounded, index=plan.indexed), kept)


def _classifier_metric(material: Material) -> np.ndarray | None:
    """Under a size only a classifier's decisions count, so rows are weighed by their effect on its output."""
    classifier, budget = material.contents.classifier, material.options.budget
    if classifier is None or budget is None:
        return None
    output = inner(material.original).core.label_rows().astype(np.float64)
    if classifier.loss == "softmax" and len(output) > 1:
        output -= output.mean(axis=0)
    return np.ascontiguousarray(np.transpose(np.linalg.qr(material.projected(output), "r")), np.float32)
