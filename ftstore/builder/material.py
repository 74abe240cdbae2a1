"""What a build works on: the candidate words and buckets of a source, and their rows after any reshaping."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from ftstore import kernels
from ftstore.builder.codecs import directions, lengths
from ftstore.builder.common import Common, find_common
from ftstore.builder.options import Options
from ftstore.errors import FormatError, OptionError, SourceError
from ftstore.format import assemble
from ftstore.format.contents import Ngrams, Table, Words
from ftstore.format.mapping import MappedFile
from ftstore.io.disk import Scratch, StrPath
from ftstore.kernels import building
from ftstore.model import Model, inner
from ftstore.model.rules import overruled
from ftstore.quality import samples
from ftstore.sources import Source
from ftstore.sources.text import read_word_list
from ftstore.system import parallel
from ftstore.system.progress import progress

R = TypeVar("R")
UNKNOWN_USE = (
    "it has no counts, and its order does not show which words are common, "
    "so dropping words needs a corpus (or list the words to keep with vocab)"
)
_BLOCK_VALUES = 600_000
_MOST_THREADS = 8
_COMMON_SAMPLE_VALUES = 1_200_000
_LEAST_SHARING = 0.05  # fewer repeats save less than it costs to say where each word's row is


class Material:
    def __init__(self, source: Source, options: Options, scratch: Scratch) -> None:
        self.options, self.scratch, self.name = options, scratch, source.name
        self.contents = source.contents._replace(
            text=overruled(source.text_rule, options.tokenizer, options.lower)
        )
        # Each thread holds blocks of rows, so their number bounds the build's memory.
        self.threads = options.threads or min(parallel.thread_count(None), _MOST_THREADS)
        self.block_rows = _BLOCK_VALUES // self.contents.dim + 1
        self._check_options()
        if self.contents.classifier is None and not self.contents.composes:
            self.contents = self.contents._replace(ngrams=None)  # nothing could reach those buckets
        self.original = Model.over(self.contents, source.name)
        self.words, self.counts = self.contents.vocabulary.words, self.contents.vocabulary.counts()
        self.prints = self._word_prints()
        self.use = samples.use_of(self.original, options.corpus)
        self.source_use = self.use
        self.unlisted = 0
        self.listed: np.ndarray | None = None  # with `vocab`, each word's index in the source, or -1
        self.projection: np.ndarray | None = None  # (dim, source's dim): rows are coded after it
        self.dim = self.contents.dim
        self.hashed = inner(self.original).core  # the source's n-grams, or the rehashed ones
        self.bucket_lengths = np.zeros(0)
        if (ngrams := self.ngrams) is not None:
            self.bucket_lengths = self._checked_lengths("bucket", ngrams.slots, self.hashed.bucket_rows)
        if (classifier := self.contents.classifier) is not None:
            labels = inner(self.original).core.label_rows()
            self._checked_lengths("label", classifier.output.rows, labels.__getitem__)
        self.options = options = self._effective_options()
        self.trained_rows = self.words.size + self._trained_buckets()
        if options.vocab is not None:
            self._keep_listed(read_word_list(options.vocab))
        if options.buckets is not None:
            self._rehash(options.buckets)
        if options.basis is not None:
            self.project(self._borrowed_axes(options.basis))
            self.options = options._replace(dim=self.dim)
        elif options.dim is not None:
            self.project(self._principal_axes(options.dim))
        if options.max_words is not None and not self.use.known:
            raise OptionError(f"{self.name}: max_words cannot choose: {UNKNOWN_USE}")
        self.owners = self._owners()
        if self.owners is not None and not self.use.known:
            # A table that shares rows gives common words their own, so it is the rows that weigh evenly.
            shares = 1 / np.bincount(self.owners)[self.owners]
            self.use = self.use._replace(stored=shares / shares.sum())

    @cached_property
    def common(self) -> Common:
        """A classifier adds its rows up as they are, so no part of them matters less."""
        if self.contents.classifier is not None:
            return Common()
        size = min(self.words.size, max(100, _COMMON_SAMPLE_VALUES // self.dim))
        return find_common(
            self.word_rows(np.random.default_rng(0).choice(self.words.size, size, replace=False))
        )

    @property
    def ngrams(self) -> Ngrams | None:
        return self.hashed.contents.ngrams

    def has_row(self) -> np.ndarray:
        """For each bucket, whether it has a row, even one of zeros."""
        return self.hashed.find_buckets(np.arange(len(self.bucket_lengths))) >= 0

    def _check_options(self) -> None:
        options, contents = self.options, self.contents
        if not contents.vocabulary.words.size:
            raise SourceError(f"{self.name}: the model has no words")
        if options.dim is not None and options.dim > contents.dim:
            raise OptionError(f"dim is {options.dim}, but {self.name} has only {contents.dim} dimensions")
        if options.code_bytes is not None and options.code_bytes > contents.dim:
            raise OptionError(f"code_bytes is too long: {self.name} has only {contents.dim} dimensions")
        if options.buckets is not None:
            slots = 0 if contents.ngrams is None else contents.ngrams.slots
            if options.buckets > slots:
                raise OptionError(f"buckets is {options.buckets:,}, but {self.name} has only {slots:,}")
            if contents.ngrams is not None and (contents.ngrams.fold or not contents.ngrams.count_missing):
                raise OptionError(f"{self.name} is already rehashed or cut off: rehash the original model")

    def _effective_options(self) -> Options:
        """A limit that the source already meets asks for nothing."""
        options, buckets = self.options, int((self.bucket_lengths > 0).sum())
        idle = {
            "max_words": (options.max_words or 0) >= self.words.size,
            "max_ngrams": (options.max_ngrams or 0) >= buckets
            and (options.max_ngrams or self.ngrams is None),
            "buckets": options.buckets == len(self.bucket_lengths),
            "dim": options.dim == self.dim and options.basis is None,
        }
        cleared: dict[str, Any] = {name: None for name, is_idle in idle.items() if is_idle}
        return options._replace(**cleared)

    def in_blocks(self, label: str, size: int, function: Callable[[slice], R]) -> list[R]:
        """`function` of each block of `size` rows. Blocks do not depend on the number of threads."""
        with progress(label, size) as advance:

            def step(block: slice) -> R:
                result = function(block)
                advance(block.stop - block.start)
                return result

            return parallel.run(step, parallel.slices(size, self.block_rows), self.threads)

    def _checked_lengths(self, kind: str, size: int, rows: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        parts = self.in_blocks(
            f"reading {kind}s", size, lambda at: lengths(rows(np.arange(at.start, at.stop)))
        )
        found = np.concatenate(parts)
        if len(bad := np.flatnonzero(~np.isfinite(found))):
            place = repr(inner(self.original).core.word(bad[0])) if kind == "word" else bad[0]
            raise SourceError(f"{self.name}: the vector of {kind} {place} holds NaN or infinity")
        return found

    def _word_prints(self) -> np.ndarray:
        """Check the words' rows, and give each a number that equal rows have in common."""
        prints = np.zeros(self.words.size, np.uint64)

        def rows(picks: np.ndarray) -> np.ndarray:
            values = inner(self.original).core.rows(picks)
            bits = values.view(np.uint32)[:, :: values.shape[1] // 16 + 1].astype(np.uint64)
            prints[picks] = bits @ np.cumprod(np.full(bits.shape[1], 0x9E3779B97F4A7C15, np.uint64))
            return values

        return prints + self._checked_lengths("word", self.words.size, rows).view(np.uint64)

    def _owners(self) -> np.ndarray | None:
        """For each word, the most used word that has the very same row; None if few words share one."""
        if self.contents.composes or self.contents.classifier is not None:
            return None
        size, ranked = self.words.size, np.sort(self.prints)
        if np.count_nonzero(ranked[1:] == ranked[:-1]) <= _LEAST_SHARING * size:
            return None
        by_use = np.argsort(-self.use.stored, kind="stable")
        _, firsts, groups = np.unique(self.prints[by_use], return_index=True, return_inverse=True)
        owners = np.empty(size, np.int64)
        owners[by_use] = by_use[firsts[groups]]

        def confirm(at: slice) -> np.ndarray:
            words = np.arange(at.start, at.stop)
            return np.where(
                (self.word_rows(words) == self.word_rows(owners[at])).all(axis=1), owners[at], words
            )

        return np.concatenate(self.in_blocks("finding shared rows", size, confirm))

    def _borrowed_axes(self, path: StrPath) -> np.ndarray:
        try:
            axes = MappedFile(path).stored.contents.projection
        except FormatError as error:
            raise OptionError(f"basis must be an .fts file that was built with dim: {error}") from None
        if axes is None:
            raise OptionError(f"{path}: this file was not built with dim, so it has no basis to lend")
        if self.contents.projection is not None:
            raise OptionError(f"{self.name} is already reduced: give the basis to the original model")
        if axes.shape[1] != self.dim or self.options.dim not in (None, len(axes)):
            wanted = f"{self.dim}" + (f" to {self.options.dim}" if self.options.dim else "")
            raise OptionError(
                f"{path}: its basis takes dimension {axes.shape[1]} to {len(axes)}, not {wanted}"
            )
        return np.array(axes)

    def _trained_buckets(self) -> int:
        # fastText starts rows at uniform(-1/dim, 1/dim) or at zero; most buckets of a small corpus stay so.
        untrained = 1.25 / np.sqrt(3 * self.contents.dim)
        return int((self.bucket_lengths > untrained).sum())

    def _keep_listed(self, listed: list[str]) -> None:
        core = inner(self.original).core
        # A classifier reads this token at the end of every text, whatever the task's words are.
        if self.contents.classifier is not None and core.index("</s>") >= 0 and "</s>" not in listed:
            listed = [*listed, "</s>"]

        def look_up(at: slice) -> tuple[np.ndarray, np.ndarray]:
            vectors, indexes = core.vectors(listed[at])
            return lengths(vectors), indexes

        found = self.in_blocks("reading listed words", len(listed), look_up) or [
            (np.zeros(0), np.zeros(0, int))
        ]
        sizes, indexes = map(np.concatenate, zip(*found, strict=True))
        kept = np.flatnonzero((indexes >= 0) | (sizes > 0))
        if not len(kept):
            raise SourceError(f"{self.options.vocab}: no listed word has a vector in {self.name}")
        kept = kept[np.argsort(np.where(indexes >= 0, indexes, self.words.size)[kept], kind="stable")]
        self.unlisted, indexes = len(listed) - len(kept), indexes[kept]
        self.words = assemble.pack(listed[i] for i in kept)
        if self.counts is not None:
            self.counts = np.where(indexes >= 0, self.counts[indexes], 0)
        shares = np.where(indexes >= 0, self.use.stored[indexes], self.use.stored.min())
        self.use = samples.Use(shares / shares.sum(), assemble.pack([]), np.zeros(0), self.use.known)
        self.prints, self.listed = self.prints[indexes], indexes

    def _rehash(self, buckets: int) -> None:
        """Each new row starts as the mean of the rows that fall on it, weighted by their use."""
        ngrams = self.ngrams
        if ngrams is None:
            return
        use = np.full(ngrams.slots, 1e-3) * (self.bucket_lengths > 0)
        use += np.bincount(building.ngram_buckets(self.words, ngrams)[0], minlength=ngrams.slots)
        if self.contents.classifier is not None:
            use += np.square(self.bucket_lengths) / max(np.square(self.bucket_lengths).mean(), 1e-300)
        folds = np.arange(ngrams.slots) % buckets
        shares = (use / np.maximum(np.bincount(folds, use), 1e-300)[folds]).astype(np.float32)
        rows = self.scratch.zeros((buckets, self.dim), np.float32)
        with progress("rehashing", ngrams.slots) as advance:
            for block in parallel.slices(ngrams.slots, min(buckets, self.block_rows)):
                old = np.arange(block.start, block.stop)
                rows[old % buckets] += self.hashed.bucket_rows(old) * shares[block, None]
                advance(len(old))
        folded = ngrams._replace(table=assemble.dense_table(rows), map=None, fold=buckets)
        self.hashed = kernels.Core(self.contents._replace(ngrams=folded), self.name)
        self.bucket_lengths = self._checked_lengths("bucket", buckets, self.hashed.bucket_rows)

    def _principal_axes(self, dim: int) -> np.ndarray:
        """The truncated SVD of unit word vectors, drawn half by use and half evenly."""
        shares = self.use.stored / self.use.stored.sum() + 1 / self.words.size
        picks = np.random.default_rng(0).choice(self.words.size, 40_000, p=shares / shares.sum())
        moments = np.zeros((self.dim, self.dim))
        for block in parallel.slices(len(picks), self.block_rows):
            rows = directions(self.word_rows(picks[block]))
            moments += rows.T @ rows
        return np.linalg.eigh(moments)[1][:, ::-1][:, :dim].T

    def project(self, axes: np.ndarray) -> None:
        """Code rows as their coordinates on orthonormal `axes` (dim, source's dim)."""
        self.projection, self.dim = np.ascontiguousarray(axes, np.float32), len(axes)

    def projected(self, rows: np.ndarray) -> np.ndarray:
        if self.projection is None:
            return rows
        with np.errstate(over="ignore", invalid="ignore"):
            projected = rows @ self.projection.T
        if not np.isfinite(projected).all():
            raise SourceError(f"{self.name}: its values are too near the limit of float32 to be projected")
        return projected

    def word_rows(self, picks: np.ndarray) -> np.ndarray:
        """The finished vectors of the candidates at `picks`."""
        if self.options.vocab is None:
            return self.projected(inner(self.original).core.rows(picks))
        return self.composed(inner(self.original).core, self.words, picks, known=True)

    def bucket_rows(self, buckets: np.ndarray) -> np.ndarray:
        return self.projected(self.hashed.bucket_rows(buckets))

    def composed(
        self, core: kernels.Core, words: Words, picks: np.ndarray, *, known: bool = False
    ) -> np.ndarray:
        """The mean of each picked word's n-grams in `core`; with `known`, its stored vector if it has one."""
        return self.projected(core.vectors(assemble.unpack(words, picks), known)[0])

    def bucket_tiers(self, buckets: np.ndarray) -> tuple[Table, list[np.ndarray]]:
        """The rows of these ascending `buckets`, with their codes as they are, and each tier's buckets."""
        table, rows = self.hashed.contents.ngrams.table, self.hashed.find_buckets(buckets)
        edges = np.cumsum([0, *(tier.rows for tier in table.tiers)])
        tiers = [buckets[(rows >= start) & (rows < stop)] for start, stop in pairwise(edges)]
        return assemble.take_rows(table, np.sort(rows[rows >= 0])), tiers

    def with_buckets(self, buckets: np.ndarray) -> Ngrams:
        """The n-grams with only these ascending `buckets` left."""
        ngrams, (table, tiers) = self.hashed.contents.ngrams, self.bucket_tiers(buckets)
        return ngrams._replace(table=table, map=assemble.bucket_map(tiers, ngrams.slots))
