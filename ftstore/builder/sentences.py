"""The stage that fits the semantic space, before any row is coded, so that its bytes count against `size`."""

from dataclasses import replace

import numpy as np

from ftstore.builder.candidates import Candidates
from ftstore.format import writer
from ftstore.model import semantic
from ftstore.model.frequencies import Use

_MOST_UNASKED = 0.02  # of the size
_PLAIN_SHARE = 1e-3  # of a word's use, which counts whatever its weight, and so keeps the words in order


def with_semantic(candidates: Candidates) -> Candidates:
    """The space is the source's, whichever of its words are kept and however they are coded."""
    options, contents = candidates.options, candidates.contents
    space = contents.semantic
    if space is None or options.corpus is not None or candidates.projection is not None:
        space = semantic.fit(candidates.core, candidates.source_use, candidates.projected)
    text = contents.text._replace(pooling=options.pooling or contents.text.pooling)
    candidates = replace(candidates, contents=contents._replace(semantic=space, text=text))
    if text.pooling == "semantic":
        # A classifier's rows are planned for its labels all the same.
        return (
            replace(candidates, use=_as_pooled(candidates.use))
            if candidates.policy.by_direction
            else candidates
        )
    plain = without_semantic(candidates)
    cost = writer.file_size(candidates.contents) - writer.file_size(plain.contents)
    return candidates if options.budget is None or cost <= _MOST_UNASKED * options.budget else plain


def without_semantic(candidates: Candidates) -> Candidates:
    return replace(candidates, contents=candidates.contents._replace(semantic=None))


def _as_pooled(use: Use) -> Use:
    """A word's coding error reaches a text's vector times its weight, so its energy counts by the square."""
    if not use.known:
        return use
    shares = np.concatenate([use.stored, use.other_shares])
    shares *= np.square(semantic.weights_of(shares)) + _PLAIN_SHARE
    stored, others = np.split(shares / shares.sum(), [len(use.stored)])
    return use._replace(stored=stored, other_shares=others)
