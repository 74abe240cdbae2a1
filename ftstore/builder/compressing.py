"""From candidates to the rows of a file: copied if that is allowed, and else weighed, planned and packed."""

from contextlib import suppress
from dataclasses import replace

from ftstore.builder import copying
from ftstore.builder.attaching import attach
from ftstore.builder.candidates import Candidates
from ftstore.builder.objective import Objective
from ftstore.builder.packing import Built, Packer
from ftstore.builder.planner import Planner
from ftstore.builder.promise import PromiseCheck, Reference
from ftstore.builder.sentences import without_semantic
from ftstore.builder.sizing import TooSmallError, plan_for_size
from ftstore.builder.steering import keep_promise
from ftstore.format import writer
from ftstore.format.contents import Contents
from ftstore.system.progress import stage


def compress(candidates: Candidates, objective: Objective) -> Built:
    """Raises TooSmallError if nothing fits the size."""
    try:
        return copying.copy_source(candidates, objective) or _encode_without_growing(candidates, objective)
    except TooSmallError:
        # A semantic space that nobody asked for is never the reason why a model does not fit.
        if candidates.contents.semantic is None or candidates.contents.text.pooling == "semantic":
            raise
    return compress(without_semantic(candidates), objective)


def _encode_without_growing(candidates: Candidates, objective: Objective) -> Built:
    """Fewer dimensions or buckets must not make a quantized source larger than it was."""
    options, source = candidates.options, candidates.contents
    built = _encode_first_form_that_fits(candidates, objective)
    if source.is_float32 or options.codec or options.budget or options.vocab is not None:
        return built
    size = _size_without_index(built.contents)
    ceiling = _size_without_index(source._replace(subwords=candidates.subwords))
    if size <= ceiling:
        return built
    index_size = writer.file_size(built.contents) - size
    words = built.contents.vocabulary.words.size
    capped = options._replace(size=ceiling + index_size, min_words=words, index=bool(index_size))
    try:
        return _encode_first_form_that_fits(replace(candidates, options=capped), objective)
    except TooSmallError:
        return built


def _size_without_index(contents: Contents) -> int:
    return writer.file_size(contents._replace(search_index=None))


def _encode_first_form_that_fits(candidates: Candidates, objective: Objective) -> Built:
    *preferred, last = objective.forms(candidates)
    for form in preferred:
        with suppress(TooSmallError):
            return _encode(form, objective)
    return _encode(last, objective)


def _encode(candidates: Candidates, objective: Objective) -> Built:
    """Weigh the rows, plan, pack, and attach the derived parts."""
    options = candidates.options
    with stage("weighing"):
        importance = objective.weigh(candidates, sized=options.budget is not None)
    check = None
    with stage("planning"):
        planner, packer = Planner(importance), Packer(importance)
        if options.budget is not None:
            plan = plan_for_size(planner, packer.size_of, options.budget)
        elif options.codec is not None:
            plan = planner.as_told()
        else:
            reference = Reference.of(planner, packer)
            promise = objective.promise(reference)
            check = PromiseCheck(promise, reference, packer)
            plan = keep_promise(planner, promise.steering, packer.size_of, check.try_plan)
    with stage("packing"):
        built = Built(packer.pack(plan)) if check is None else check.built(plan)
        return built._replace(contents=attach(built.contents, candidates, plan.search))
