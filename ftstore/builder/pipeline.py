"""`build`: the steps in order, and which of them a source and its options need."""

import os
import time
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ftstore import fidelity, samples, writer
from ftstore.builder import packing
from ftstore.builder.demand import Demand
from ftstore.builder.material import Material
from ftstore.builder.options import Options
from ftstore.builder.packing import Packer
from ftstore.builder.planner import Goals, Planner
from ftstore.builder.report import Gauge, Report, lost_words
from ftstore.contents import Contents
from ftstore.disk import Scratch, StrPath, check_target
from ftstore.info import describe_tiers
from ftstore.model import Model
from ftstore.sources import Source, open_source

# What a default build promises: mean 1 - cosine, and for a classifier the share of changed top labels.
LIMITS = Goals(text=0.001, vocabulary=0.01, unseen=0.01)
CHANGED_LABELS = 0.001
_ROUNDS = 6
_CHECK_WORDS = 30_000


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
    options, quantized = material.options, not packing.is_float32(material.contents)
    budget, whole = options.budget, not options.prunes and not options.reshapes

    def size_of(contents: Contents) -> int:
        return writer.file_size(contents._replace(notes=notes))

    def unchanged(decoded: bool) -> Contents:
        contents = packing.unchanged(material, decoded=decoded)
        index = contents.search_index is not None if options.index is None else options.index
        return packing.searchable(contents, material, bounds=material.words.size >= 2000, index=index)

    # The source's own values are the best that any size can buy, and a quantized source's default.
    exact = options.codec == "float32" or (options.codec is None and (budget is not None or quantized))
    decoded = options.codec == "float32"
    if (
        whole
        and exact
        and (
            budget is None or size_of(packing.unchanged(material, decoded=decoded, blank_rows=True)) <= budget
        )
    ):
        contents = unchanged(decoded)
        if budget is None or size_of(contents) <= budget:
            if decoded or options.vocab is None or budget is not None:
                return contents
    contents = _plan_and_pack(material, notes)
    if (
        quantized
        and options.codec is None
        and budget is None
        and size_of(contents) > (before := size_of(material.contents))
    ):
        # Asking for fewer words or dimensions must not make a quantized model grow.
        material.options = options._replace(size=before)
        return _plan_and_pack(material, notes)
    return contents


def _plan_and_pack(material: Material, notes: dict[str, Any]) -> Contents:
    options = material.options
    demand = Demand(material, _classifier_metric(material))
    packer = Packer(demand, notes)
    planner = Planner(demand, packer.size_of)
    if options.budget is not None:
        plan = planner.for_size(options.budget)
    elif options.codec is not None:
        plan = planner.as_told()
    elif demand.supervised:
        return _keep_decisions(planner, packer)
    else:
        return _reach_limits(planner, packer)
    return packing.searchable(packer.pack(plan), material, bounds=plan.bounds, index=plan.index)


def _classifier_metric(material: Material) -> np.ndarray | None:
    """Under a size only a classifier's decisions count, so rows are weighed by their effect on its output."""
    classifier, budget = material.contents.classifier, material.options.budget
    if classifier is None or budget is None:
        return None
    output = material.original._core.label_rows().astype(np.float64)
    _, spread, axes = np.linalg.svd(output, full_matrices=False)
    axes = axes[spread >= 1e-6 * spread[0]]
    # With few labels, most of a row has no effect at all. It goes, unless there is room to spare.
    rows = material.words.size + int((material.bucket_lengths > 0).sum())
    free = material.options.dim is None and material.options.codec is None and material.projection is None
    if free and len(axes) <= 0.75 * material.dim and budget < 4 * len(axes) * rows:
        material.project(axes)
    if classifier.loss == "softmax" and len(output) > 1:
        output -= output.mean(axis=0)
    return np.ascontiguousarray(np.linalg.qr(material.projected(output), "r").T, np.float32)


def _reach_limits(planner: Planner, packer: Packer) -> Contents:
    """Plan by predicted errors, measure the result, and correct the goals until it is just inside the limits."""
    material = packer.material
    goals = Goals(*(0.93 * limit for limit in LIMITS))
    # What the user prunes or projects away is beyond any codec, so there the prediction stands.
    gauge = (
        None
        if material.options.prunes or material.options.reshapes
        else Gauge(material, samples.CHECK, _CHECK_WORDS)
    )
    for attempt in range(_ROUNDS):
        plan = planner.for_goals(goals)
        contents = packer.pack(plan)
        measured = {} if gauge is None else gauge.cosines(contents)
        # With a margin for other samples, including the smaller ones of the report.
        ratios = {
            name: (1 - values.mean() + 3 * values.std() / np.sqrt(min(len(values), 10_000)))
            / getattr(LIMITS, name)
            for name, values in measured.items()
        }
        wasteful = attempt < 2 and ratios.get("unseen", 1) < 0.85 and plan.ngrams.kept.sum() > 1000
        if max(ratios.values(), default=0) <= 1 and not wasteful:
            return packing.searchable(contents, material, bounds=plan.bounds, index=plan.index)
        factors = {name: 0.96 ** (attempt + 1) / ratio for name, ratio in ratios.items() if ratio > 1}
        if wasteful:
            factors["unseen"] = min(3.0, 0.95 / max(ratios["unseen"], 1e-9))
        if "text" in factors and material.use.others.size:
            factors["unseen"] = factors["text"] ** 2  # the corpus's unseen words are part of its text
        goals = goals._replace(**{name: getattr(goals, name) * factor for name, factor in factors.items()})
    return _lossless(material)


def _keep_decisions(planner: Planner, packer: Packer) -> Contents:
    """Raise the precision until the top label stays on the user's lines and on made-up, closer calls."""
    material, options = packer.material, packer.material.options
    sets = [samples.texts(material.original, 40_000, samples.CHECK)]
    if options.corpus is not None:
        sets.append(samples.texts(material.original, 40_000, samples.CHECK, options.corpus))
    error = 1e-4
    for _ in range(_ROUNDS):
        plan = planner.for_goals(Goals(error, error, error))
        contents = packer.pack(plan)
        changed = 1 - min(
            fidelity.agreement(Model.over(contents), material.original, texts) for texts in sets
        )
        if changed <= CHANGED_LABELS / 2 or options.prunes or options.reshapes or options.vocab is not None:
            return packing.searchable(contents, material, bounds=plan.bounds, index=plan.index)
        # Changed labels go with the size of the error, which is the root of its energy.
        error *= 0.5 * (CHANGED_LABELS / 2 / changed) ** 2
    return _lossless(material)


def _lossless(material: Material) -> Contents:
    contents = packing.unchanged(material, decoded=True)
    return packing.searchable(contents, material, bounds=False, index=bool(material.options.index))
