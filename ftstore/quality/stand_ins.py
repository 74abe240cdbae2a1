"""Words for a floret table, which has none of its own to be searched or measured by."""

import numpy as np

from ftstore import kernels
from ftstore.format import assemble
from ftstore.format.contents import Contents, Floret, Words
from ftstore.io.scratch import Scratch
from ftstore.model.frequencies import random_words, whole_vocabulary
from ftstore.system import parallel

_STAND_IN_VALUES, _FEWEST, _MOST = 18_000_000, 2000, 60_000  # bounds the scratch space


def floret_of(contents: Contents) -> Floret | None:
    return None if contents.ngrams is None else contents.ngrams.floret


def word_pool(contents: Contents, rng: np.random.Generator) -> Words:
    """The words that unseen ones are made from. Those stored with a floret table may be any few."""
    stored = whole_vocabulary(contents).words
    if (floret := floret_of(contents)) is None:
        return stored
    others = assemble.pack(random_words(_MOST // 3, rng)) if floret.examples is None else floret.examples
    return assemble.concatenate([stored, others])


def with_words(contents: Contents, words: Words, counts: np.ndarray | None, scratch: Scratch) -> Contents:
    """`contents` with these distinct words in place of its own, each with its finished float32 row."""
    core, rows = kernels.Core(contents), scratch.zeros((words.size, contents.dim), np.float32)
    for at in parallel.row_blocks(words.size, contents.dim):
        rows[at] = core.vectors(assemble.unpack(words, np.arange(at.start, at.stop)))[0]
    vocabulary = assemble.vocabulary(words, counts)[0]
    return contents._replace(
        vocabulary=vocabulary, words=assemble.dense_table(rows), search_index=None, rowless=None
    )


def with_stand_ins(contents: Contents, scratch: Scratch) -> Contents:
    """With words that came with the table, or else with made-up ones."""
    rng, floret = np.random.default_rng(0), floret_of(contents)
    rows = 0 if contents.ngrams is None else contents.ngrams.slots
    size = max(_FEWEST, min(_MOST, rows, _STAND_IN_VALUES // contents.dim))
    if floret is None or floret.examples is None:
        words = assemble.pack(dict.fromkeys(random_words(size, rng)))
    else:
        words = assemble.take_words(floret.examples, rng.permutation(floret.examples.size)[:size])
    return with_words(contents, words, None, scratch)
