"""`build`: the steps in order, and which of them a source and its options need."""

import os
import time
from contextlib import suppress
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ftstore import samples, writer
from ftstore.builder import packing
from ftstore.builder.demand import Demand
from ftstore.builder.material import Material
from ftstore.builder.options import Options
from ftstore.builder.packing import Packer
from ftstore.builder.planner import BOUNDED_WORDS, Planner, TooSmallError
from ftstore.builder.promises import LIMITS, keep_decisions, reach_limits
from ftstore.builder.report import Gauge, Report, lost_words
from ftstore.contents import Contents
from ftstore.disk import Scratch, StrPath, check_target
from ftstore.info import describe_tiers
from ftstore.sources import Source, open_source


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
    (words, array). With no options every word is kept, in the smallest file whose mean cosine to the
    original is 0.999 on running text and 0.99 on the vocabulary and on unseen words. `size`, such
    as "28MB", asks for the best model that fits. docs/compression.md explains each option.

    Raises OptionError, SourceError or WriteError.
    """
    started = time.perf_counter()
    options = Options(
        size, codec, code_bytes, min_words, max_words, max_ngrams, buckets, dim, corpus, vocab, index, member,
        tokenizer, lower, threads,
    ).checked()  # fmt: skip
    inputs = [path for path in (source, corpus, vocab) if isinstance(path, str | os.PathLike)]
    check_target(target, inputs)
    scratch = Scratch(os.path.dirname(os.path.realpath(target)))
    opened = source if isinstance(source, Source) else open_source(source, scratch, member=member)
    check_target(target, opened.files)
    # The build has its own threads, over fixed blocks, so the bytes do not depend on the number of cores.
    with threadpool_limits(1, "blas"):
        material = Material(opened, options, scratch)
        notes = {
            "source_format": opened.format,
            "source_size": int(opened.size),
            "cosines": dict.fromkeys(LIMITS._fields, 0.0),
        }
        if material.contents.classifier is not None:
            notes["agreement"] = 0.0
        contents = _compress(material, notes)
        gauge = Gauge(material, samples.REPORT)
        cosines = {name: float(values.mean()) for name, values in gauge.cosines(contents).items()}
        agreement, (lost, lost_share) = gauge.agreement(contents), lost_words(contents, material)
    notes |= {"cosines": cosines} if agreement is None else {"cosines": cosines, "agreement": agreement}
    contents = contents._replace(notes=notes)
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
        cosines=cosines,
        agreement=agreement,
        agreement_texts=gauge.description,
        word_tiers=describe_tiers(contents.words),
        ngram_tiers=[] if contents.ngrams is None else describe_tiers(contents.ngrams.table),
        seconds=time.perf_counter() - started,
    )


def _compress(material: Material, notes: dict[str, Any]) -> Contents:
    options, budget = material.options, material.options.budget
    quantized, decoded = not packing.is_float32(material.contents), options.codec == "float32"

    def size_of(contents: Contents) -> int:
        return writer.file_size(contents._replace(notes=notes))

    def fits(contents: Contents) -> bool:
        return budget is None or size_of(contents) <= budget

    # The source's own values are the best that any size can buy, and a quantized source's default.
    best_wanted = budget is not None or (quantized and options.vocab is None)
    exact = (
        (decoded or (options.codec is None and best_wanted)) and not options.prunes and not options.reshapes
    )
    if exact and (budget is None or fits(packing.unchanged(material, decoded=decoded, blank_rows=True))):
        contents = packing.unchanged(material, decoded=decoded)
        index = contents.search_index is not None if options.index is None else options.index
        contents = packing.searchable(
            contents, material, bounds=material.words.size >= BOUNDED_WORDS, index=index
        )
        if fits(contents):
            return contents
    contents = _planned(material, notes)
    if not quantized or options.codec is not None or budget is not None or options.vocab is not None:
        return contents
    # Asking for fewer words or dimensions must not make a quantized model grow, nor cost it more words.
    index_size = size_of(contents) - size_of(contents._replace(search_index=None))
    ceiling = size_of(material.contents._replace(search_index=None)) + index_size
    if size_of(contents) > ceiling:
        floor, index = contents.vocabulary.words.size, bool(index_size)
        material.options = options._replace(size=ceiling, min_words=floor, index=index)
        with suppress(TooSmallError):
            return _planned(material, notes)
    return contents


def _planned(material: Material, notes: dict[str, Any]) -> Contents:
    """With few labels, most of a classifier's row has no effect. Under a tight size, that part goes."""
    options, budget = material.options, material.options.budget
    if material.contents.classifier is None or budget is None or options.dim or options.codec:
        return _plan_and_pack(material, notes)
    _, spread, axes = np.linalg.svd(material.original._core.label_rows(), full_matrices=False)
    axes = axes[spread >= 1e-6 * spread[0]]
    if len(axes) > 0.75 * material.dim:
        return _plan_and_pack(material, notes)
    buckets = int((material.bucket_lengths > 0).sum()) if options.max_ngrams is None else options.max_ngrams
    if budget >= 4 * len(axes) * ((options.max_words or material.words.size) + buckets):
        with suppress(TooSmallError):
            return _plan_and_pack(material, notes)
    material.project(axes)
    return _plan_and_pack(material, notes)


def _plan_and_pack(material: Material, notes: dict[str, Any]) -> Contents:
    options = material.options
    demand = Demand(material, _classifier_metric(material))
    packer = Packer(demand, notes)
    planner = Planner(demand, packer.size_of)
    if options.budget is None and options.codec is None:
        plan, contents = (keep_decisions if demand.supervised else reach_limits)(planner, packer)
    else:
        plan = planner.as_told() if options.budget is None else planner.for_size(options.budget)
        contents = packer.pack(plan)
    return packing.searchable(contents, material, bounds=plan.bounded, index=plan.indexed)


def _classifier_metric(material: Material) -> np.ndarray | None:
    """Under a size only a classifier's decisions count, so rows are weighed by their effect on its output."""
    classifier, budget = material.contents.classifier, material.options.budget
    if classifier is None or budget is None:
        return None
    output = material.original._core.label_rows().astype(np.float64)
    if classifier.loss == "softmax" and len(output) > 1:
        output -= output.mean(axis=0)
    return np.ascontiguousarray(np.transpose(np.linalg.qr(material.projected(output), "r")), np.float32)
