"""Which builds of a classifier get label scores: beside the vectors, or in their place."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ftstore.builder.candidates import Candidates
from ftstore.builder.options import Options
from ftstore.builder.packing import Built
from ftstore.builder.scores import fold, is_worth_folding
from ftstore.builder.sizing import TooSmallError
from ftstore.errors import OptionError
from ftstore.format import assemble, writer
from ftstore.format.contents import Contents, Scores
from ftstore.sources import Source

_HEADER_SLACK = 256  # bytes by which the sections' offsets may grow as they are written out
_CHEAP = 0.25  # of the file without them
_NEARLY_EXACT_BYTES = 2  # for a value: float16 rows change next to no label


def settle_options(source: Source, options: Options) -> Options:
    """`options` with `predict_only` as the source implies it; raises OptionError."""
    if source.contents.predict_only and options.predict_only is False:
        raise OptionError(f"{source.name}: it was built with predict_only, so it has no vectors to keep")
    if not (options.predict_only or source.contents.predict_only):
        return options
    if source.contents.classifier is None:
        raise OptionError(f"{source.name}: predict_only is for classifiers, and this model has no labels")
    for name in ("dim", "basis", "index", "pooling"):
        if getattr(options, name) not in (None, False, "mean"):
            raise OptionError(
                f"options contradict each other: {name} is for vectors, which predict_only leaves out"
            )
    return options._replace(predict_only=True)


def scores_alone(
    source: Source,
    options: Options,
    prepare: Callable[[Source, Options], Candidates],
    compress: Callable[[Candidates], Built],
) -> tuple[Candidates, Built]:
    """A `predict_only` build. The scores are a classifier of their own, which any option can shrink."""
    text = source.contents.text._replace(pooling="mean")
    source = source._replace(contents=source.contents._replace(text=text, semantic=None, search_index=None))
    exact = not (options.codec or options.prunes or options.reshapes or options.vocab is not None)
    if is_worth_folding(source.contents):
        whole = prepare(
            source, Options(tokenizer=options.tokenizer, lower=options.lower, threads=options.threads)
        )
        if (scores := source.contents.scores or fold(whole, rounded=exact)) is not None:
            source = source._replace(contents=whole.contents._replace(scores=scores).folded())
            if not exact and not options.budget:
                options = options._replace(codec=options.codec or "float32")
            candidates = prepare(source, options)
            fits = options.budget is None or writer.file_size(candidates.contents) <= options.budget
            return candidates, Built(candidates.contents) if exact and fits else compress(candidates)
    candidates = prepare(source, options)
    return candidates, compress(candidates)


def with_scores(
    candidates: Candidates, given: Scores | None, compress: Callable[[Candidates], Built]
) -> Built:
    """Any other build. `given` are the source's scores, which are truer than its vectors."""
    options, source = candidates.options, candidates.contents
    whole = not (options.prunes or options.reshapes or options.vocab is not None)
    if not whole or not is_worth_folding(source):
        return compress(candidates)
    if (scores := given or fold(candidates, rounded=options.codec != "float32")) is None:
        return compress(candidates)
    size = writer.file_size(source._replace(scores=scores)) - writer.file_size(source) + _HEADER_SLACK
    if options.budget is None:
        built = compress(candidates)
        # Whoever picks a smaller codec, or starts from a quantized model, minds the file's size.
        by_default = options.codec is None and (given is not None or source.is_float32)
        if by_default or options.codec == "float32" or size <= _CHEAP * writer.file_size(built.contents):
            return _joined(built, scores, candidates)
        return built
    rows = candidates.words.size + len(candidates.bucket_lengths)
    vectors_do = options.budget >= min(_NEARLY_EXACT_BYTES * source.dim * rows, writer.file_size(source))
    if size < (options.budget // 2 if vectors_do else options.budget):
        rest = options._replace(size=options.budget - size, min_words="all")
        with suppress(TooSmallError):
            return _joined(compress(replace(candidates, options=rest)), scores, candidates)
    return compress(candidates)


def _joined(built: Built, scores: Scores, candidates: Candidates) -> Built:
    """The words may have been sorted into tiers since."""
    contents: Contents = built.contents
    words = contents.vocabulary.words
    if words is not candidates.contents.vocabulary.words:
        order = np.fromiter(map(candidates.core.index, words.each()), np.int64, words.size)
        scores = scores._replace(words=assemble.take_rows(scores.words, order))
    return built._replace(contents=contents._replace(scores=scores))
