"""Which builds of a classifier get label scores: beside the vectors, or in their place.

Scores need fewer labels than dimensions. Beside the vectors, they also need a build that keeps the whole
source. A default build of a .bin and a float32 build then always get them. Another codec or a .ftz gets them
if they add at most a quarter to the file, and a `size` if they leave room for the words.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ftstore.builder.candidates import Candidates
from ftstore.builder.compressing import compress
from ftstore.builder.objective import Objective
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
    source: Source, options: Options, prepare: Callable[[Source, Options], Candidates]
) -> Candidates:
    """For `predict_only`. The scores are a classifier of their own, which any option can shrink."""
    text = source.contents.text._replace(pooling="mean")
    source = source._replace(contents=source.contents._replace(text=text, semantic=None, search_index=None))
    if not is_worth_folding(source.contents):
        return prepare(source, options)
    exact = not (options.codec or options.prunes or options.reshapes or options.vocab is not None)
    whole = prepare(
        source, Options(tokenizer=options.tokenizer, lower=options.lower, threads=options.threads)
    )
    scores = source.contents.scores or fold(whole, rounded=exact)
    if scores is None:
        return prepare(source, options)
    if not exact and options.budget is None and options.codec is None:
        options = options._replace(codec="float32")
    folded = source._replace(contents=whole.contents._replace(scores=scores).folded())
    candidates = prepare(folded, options)
    fits = options.budget is None or writer.file_size(candidates.contents) <= options.budget
    return replace(candidates, finished=exact and fits)


def compress_with_scores(candidates: Candidates, objective: Objective, given: Scores | None) -> Built:
    """The vectors, and scores if they pay. `given` are the source's, which are truer than its vectors."""
    options, source = candidates.options, candidates.contents
    scores = None
    if candidates.is_whole and is_worth_folding(source):
        scores = given or fold(candidates, rounded=options.codec != "float32")
    if scores is None:
        return compress(candidates, objective)
    size = writer.file_size(source._replace(scores=scores)) - writer.file_size(source) + _HEADER_SLACK

    if options.budget is None:
        built = compress(candidates, objective)
        # Whoever picks a smaller codec, or starts from a quantized model, minds the file's size.
        by_default = options.codec is None and (given is not None or source.is_float32)
        if by_default or options.codec == "float32" or size <= _CHEAP * writer.file_size(built.contents):
            return _joined(built, scores, candidates)
        return built

    if size < _room_for_scores(candidates, options.budget):
        rest = options._replace(size=options.budget - size, min_words="all")
        with suppress(TooSmallError):
            return _joined(compress(replace(candidates, options=rest), objective), scores, candidates)
    return compress(candidates, objective)


def _room_for_scores(candidates: Candidates, budget: int) -> int:
    """Scores get only half of a size in which the vectors alone would keep nearly every label."""
    source, rows = candidates.contents, candidates.words.size + len(candidates.bucket_lengths)
    nearly_exact_size = min(_NEARLY_EXACT_BYTES * source.dim * rows, writer.file_size(source))
    return budget // 2 if budget >= nearly_exact_size else budget


def _joined(built: Built, scores: Scores, candidates: Candidates) -> Built:
    """The words may have been sorted into tiers since."""
    contents: Contents = built.contents
    words = contents.vocabulary.words
    if words is not candidates.contents.vocabulary.words:
        order = np.fromiter(map(candidates.core.index, words.each()), np.int64, words.size)
        scores = scores._replace(words=assemble.take_rows(scores.words, order))
    return built._replace(contents=contents._replace(scores=scores))
