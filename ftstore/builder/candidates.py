"""What every stage works on: the words and buckets that may enter the file, and their rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from ftstore import kernels
from ftstore.builder.common import Common, find_common
from ftstore.builder.options import Options
from ftstore.errors import SourceError
from ftstore.format import assemble
from ftstore.format.contents import Contents, Ngrams, Table, Vocabulary, Words
from ftstore.format.tokenizer import Subwords
from ftstore.io.scratch import Scratch
from ftstore.model import Model, inner
from ftstore.model.frequencies import Use
from ftstore.system import parallel
from ftstore.system.progress import progress

R = TypeVar("R")
UNKNOWN_USE = (
    "it has no counts, and its order does not show which words are common, "
    "so dropping words needs a corpus (or list the words to keep with vocab)"
)


class PerKind(NamedTuple):
    """A weight, an error or a limit for each kind of word that users ask about."""

    text: float
    vocabulary: float
    unseen: float


class Policy(NamedTuple):
    """The choices that an objective makes for the stages that all objectives share."""

    emphasis: PerKind  # the weights of three mean errors in the one that a plan minimises
    drop_errors: tuple[float, float]  # the least and the most error of a dropped word
    unlisted_error: float  # the most that is added to it because composing the word is slow
    by_direction: bool  # rows are compared by cosine, and not added up as they are
    searched: bool  # so the file gets bounds and an index, and the words' order is worth bytes
    word_ngrams: bool  # buckets are also read for runs of words
    prunes_unasked: bool  # a default build may drop n-grams
    required_words: tuple[str, ...] = ()  # kept even if `vocab` does not list them
    stores_words: bool = True  # if not, the words only show what the n-grams will be asked for


class Workspace(NamedTuple):
    scratch: Scratch
    threads: int
    block_rows: int

    def in_blocks(self, label: str, size: int, function: Callable[[np.ndarray], R]) -> list[R]:
        """`function` of each block of the indexes below `size`. Blocks do not depend on the threads."""
        with progress(label, size) as advance:

            def step(block: slice) -> R:
                result = function(np.arange(block.start, block.stop))
                advance(block.stop - block.start)
                return result

            return parallel.run(step, parallel.slices(size, self.block_rows), self.threads)


@dataclass(frozen=True, eq=False)
class Candidates:
    options: Options  # less the limits that the source already meets
    policy: Policy
    work: Workspace
    contents: Contents  # the source, with the new file's text rule and room for its notes
    original: Model  # reads `contents`
    source_use: Use
    trained_rows: int
    words: Words
    counts: np.ndarray | None
    use: Use
    hashed: kernels.Core  # reads the source's n-grams, or the rehashed ones
    bucket_lengths: np.ndarray
    listed: np.ndarray | None = None  # with `vocab`, each word's index in the source, or -1
    unlisted: int = 0  # the words of `vocab` that have no vector
    projection: np.ndarray | None = None  # (dim, source's dim): rows are coded after it
    owners: np.ndarray | None = None  # if many words share rows, the most used word with each one's row
    subwords: Subwords | None = None  # a token model's tokenizer, which `contents` is without
    finished: bool = False  # `contents` can be written as it is

    @property
    def core(self) -> kernels.Core:
        return inner(self.original).core

    @property
    def dim(self) -> int:
        return self.contents.dim if self.projection is None else len(self.projection)

    @property
    def ngrams(self) -> Ngrams | None:
        return self.hashed.contents.ngrams

    @property
    def stored_ngrams(self) -> Ngrams | None:
        """`ngrams`, unless the file is to have none."""
        return None if self.options.max_ngrams == 0 and not self.policy.word_ngrams else self.ngrams

    @property
    def is_whole(self) -> bool:
        """Whether the options leave all of the source's rows, in their own space."""
        return not (self.options.prunes or self.options.reshapes or self.options.vocab is not None)

    @property
    def sorts_by_use(self) -> bool:
        """Whether the file has a corpus's most used words first. A token's place is its id."""
        return self.policy.searched and self.options.corpus is not None and self.subwords is None

    @cached_property
    def common(self) -> Common:
        if not self.policy.by_direction:
            return Common()
        return find_common(self.word_rows, self.words.size, self.dim)

    def on_axes(self, axes: np.ndarray) -> "Candidates":
        """With rows as their coordinates on orthonormal `axes` (dim, source's dim)."""
        return replace(self, projection=np.ascontiguousarray(axes, np.float32))

    def projected(self, rows: np.ndarray) -> np.ndarray:
        if self.projection is None:
            return rows
        with np.errstate(over="ignore", invalid="ignore"):
            projected = rows @ self.projection.T
        if not np.isfinite(projected).all():
            name = self.original.name
            raise SourceError(f"{name}: its values are too near the limit of float32 to be projected")
        return projected

    def word_rows(self, picks: np.ndarray) -> np.ndarray:
        """The finished vectors of the words at `picks`."""
        if self.listed is None:
            return self.projected(self.core.rows(picks))
        return self.projected(self.core.vectors(assemble.unpack(self.words, picks))[0])

    def bucket_rows(self, buckets: np.ndarray) -> np.ndarray:
        return self.projected(self.hashed.bucket_rows(buckets))

    def composed(self, core: kernels.Core, words: Words, picks: np.ndarray) -> np.ndarray:
        """The mean of each picked word's n-grams in `core`."""
        return self.projected(core.vectors(assemble.unpack(words, picks), False)[0])

    def has_row(self) -> np.ndarray:
        """For each bucket, whether it has a row, even one of zeros."""
        return self.hashed.find_buckets(np.arange(len(self.bucket_lengths))) >= 0

    def vocabulary(self, kept: np.ndarray) -> Vocabulary:
        counts = None if self.counts is None else self.counts[kept]
        return assemble.vocabulary(assemble.take_words(self.words, kept), counts)[0]

    def bucket_tiers(self, buckets: np.ndarray) -> tuple[Table, list[np.ndarray]]:
        """The rows of these ascending `buckets`, with their codes as they are, and each tier's buckets."""
        table, rows = self.hashed.contents.ngrams.table, self.hashed.find_buckets(buckets)
        edges = np.cumsum([0, *(tier.rows for tier in table.tiers)])
        tiers = [buckets[(rows >= start) & (rows < stop)] for start, stop in pairwise(edges)]
        return assemble.take_rows(table, np.sort(rows[rows >= 0])), tiers
