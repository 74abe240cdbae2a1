"""The stage that fits the semantic space, before any row is coded, so that its bytes count against `size`.

The space belongs to the source, so builds of any size or codec share it. A rebuild of an .fts file keeps its
space unless it is given a corpus. After `dim` or `basis`, it keeps only the words' weights.
"""

from dataclasses import replace

import numpy as np

from ftstore import kernels
from ftstore.builder.candidates import Candidates
from ftstore.format import writer
from ftstore.format.contents import Contents, Semantic
from ftstore.model import semantic
from ftstore.model.frequencies import Use
from ftstore.model.geometry import unit_rows

_MOST_UNASKED = 0.02  # of the size
_SAMPLE = 1000  # words, for one mean
_PLAIN_SHARE = 1e-3  # of a word's use, which counts whatever its weight, and so keeps the words in order


def with_semantic(candidates: Candidates, source: Contents) -> Candidates:
    """The space is the source's, whichever of its words are kept and however they are coded."""
    if candidates.subwords is not None:
        return candidates
    options, contents = candidates.options, candidates.contents
    space = source.semantic if options.corpus is None else None
    if space is None or candidates.projection is not None:
        # Only a corpus gives a table without words any that say something of running text.
        own = source.vocabulary.words.size or options.corpus is not None
        core = candidates.core if own else kernels.Core(source)
        fitted = semantic.fit(core, candidates.source_use, candidates.projected)
        space = fitted if space is None else space._replace(mean=fitted.mean, matrix=fitted.matrix)
    text = contents.text._replace(pooling=options.pooling or contents.text.pooling)
    candidates = replace(candidates, contents=contents._replace(semantic=space, text=text))
    if text.pooling == "semantic":
        # A classifier's rows are planned for its labels all the same.
        return _planned_for(candidates, space) if candidates.policy.by_direction else candidates
    plain = without_semantic(candidates)
    cost = writer.file_size(candidates.contents) - writer.file_size(plain.contents)
    return candidates if options.budget is None or cost <= _MOST_UNASKED * options.budget else plain


def without_semantic(candidates: Candidates) -> Candidates:
    return replace(candidates, contents=candidates.contents._replace(semantic=None))


def _planned_for(candidates: Candidates, space: Semantic) -> Candidates:
    """Whitening magnifies errors of coding, but a word cannot be more than lost: so fewer, better words."""
    size, matrix, policy = candidates.words.size, semantic.dense(space), candidates.policy
    units = unit_rows(candidates.word_rows(np.arange(0, size, size // _SAMPLE + 1)))
    signal, noise = np.square((units - space.mean) @ matrix).sum(1).mean(), np.square(matrix).sum(1).mean()
    lost = float(np.clip(signal / noise, policy.drop_errors[0], 1))
    policy = policy._replace(
        drop_errors=(policy.drop_errors[0], lost), unlisted_error=policy.unlisted_error * lost
    )
    return replace(candidates, policy=policy, use=_as_pooled(candidates.use))


def _as_pooled(use: Use) -> Use:
    """A word's coding error reaches a text's vector times its weight, so its energy counts by the square."""
    if not use.known:
        return use
    shares = np.concatenate([use.stored, use.other_shares])
    shares *= np.square(semantic.weights_of(shares)) + _PLAIN_SHARE
    stored, others = np.split(shares / shares.sum(), [len(use.stored)])
    return use._replace(stored=stored, other_shares=others)
