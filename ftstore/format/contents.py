"""What a model is made of, as numpy views and plain values.

A source, the builder's result and an open .fts file are all a `Contents`, so one set of kernels
reads them all. Arrays are little-endian, may be unaligned, and are usually views of a mapping.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ftstore.format.tokenizer import Subwords
from ftstore.io.guards import Guard

PANEL = 32  # columns of a Matrix that lie together
_SHORTER = 0.85  # the commonest words' length against the others' is 0.4 to 0.7 in published models
_FALLING = 0.05  # of the words in a list by frequency, far more than this share are shorter than the last
_FEWEST_WORDS_FOR_ORDER = 1000
_WORDS_SAMPLED = 64
_LENGTHS_SAMPLED = 4096


class Words(NamedTuple):
    """Byte strings packed end to end: word i is `data[offsets[i]:offsets[i + 1]]`."""

    data: np.ndarray  # uint8
    offsets: np.ndarray  # uint32 (n + 1,)

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    def at(self, index: int) -> bytes:
        return self.data[self.offsets[index] : self.offsets[index + 1]].tobytes()

    def each(self) -> Iterator[bytes]:
        return map(self.at, range(self.size))

    def ordered_by_frequency(self) -> bool:
        """In every language common words are short, so such a list starts with short words and grows."""
        edges = [0, int(self.size**0.4), int(self.size**0.7), self.size]
        if len(set(edges)) < 4:
            return False
        ends = self.offsets[edges].astype(np.float64)
        first, following, rest = np.diff(ends) / np.diff(edges)
        spread = np.diff(self.offsets[: min(self.size, _LENGTHS_SAMPLED) + 1]).std()
        beyond_chance = rest - (ends[2] - ends[0]) / edges[2] > 3 * spread / edges[2] ** 0.5
        if not (beyond_chance and first <= min(following, _SHORTER * rest)):
            return False
        # Other orders start with short words too.
        numbered = self._numbered(edges[2]) or self._numbered(self.size)
        return not (numbered or self._sorted_by_length() or self._alphabetical())

    def rank_settles_splits(self) -> bool:
        """In a model with no counts. Little hangs on it, so a short list gets the benefit of the doubt."""
        return self.size < _FEWEST_WORDS_FOR_ORDER or self.ordered_by_frequency()

    def _sample(self, stop: int) -> list[str]:
        """Evenly spaced words from among the first `stop`."""
        return [self.at(i).decode("utf-8", "replace") for i in range(0, stop, stop // _WORDS_SAMPLED + 1)]

    def _numbered(self, stop: int) -> bool:
        """Whether most of the first `stop` are ids, such as user_7, which grow because their numbers do."""
        sample = self._sample(stop)
        return 2 * sum(any(map(str.isdecimal, word)) for word in sample) > len(sample)

    def _sorted_by_length(self) -> bool:
        """As any count is, whatever its digits: a, b, ... z, aa, ab."""
        lengths = np.diff(self.offsets[self.size // 2 :][:_LENGTHS_SAMPLED])
        return int(np.count_nonzero(lengths[1:] < lengths[:-1])) < _FALLING * len(lengths)

    def _alphabetical(self) -> bool:
        """Sorting can put short words first too: digits before letters, or Latin before Cyrillic."""
        # Only where the next word is shorter, since a list such as w1, w2, w10 has its short words first.
        pairs = [(a, b) for a, b in pairwise(self._sample(self.size)) if len(b) < len(a)]
        rising = [sum(key(a) < key(b) for a, b in pairs) for key in (str, str.casefold)]
        return len(pairs) >= 8 and max(*rising, *(len(pairs) - n for n in rising)) >= 0.9 * len(pairs)


class Vocabulary(NamedTuple):
    """Distinct words, a hash table over them, and their counts if the model has any."""

    words: Words
    slots: np.ndarray  # uint32
    count_ends: np.ndarray | None = None  # uint32: where each run of equal counts ends; None: no runs
    count_values: np.ndarray | None = None  # uint32 or uint64

    def counts(self) -> np.ndarray | None:
        """One count per word. This grows with the model, so only the builder asks."""
        if self.count_ends is None or self.count_values is None:
            return self.count_values
        return np.repeat(self.count_values, np.diff(self.count_ends, prepend=0))

    @property
    def is_collection(self) -> bool:
        """Counts that are all zero mark keys, such as those of documents, which no text uses as words."""
        return self.count_values is not None and not self.count_values.any()

    def total_count(self) -> float:
        if self.count_ends is None or self.count_values is None:
            return 0 if self.count_values is None else float(self.count_values.sum(dtype=float))
        return float((np.diff(self.count_ends, prepend=0.0) * self.count_values).sum())


class Rowless(NamedTuple):
    """Words that have no row, and are composed from their n-grams. They lie among the vocabulary's words."""

    has_row: np.ndarray  # uint64: a bit for each of the model's words
    rows_before: np.ndarray  # uint32: how many bits are set before each 64
    symbols: np.ndarray  # uint8 (256, 8): up to 7 bytes of text; then its size, plus 128 if it ends a word
    codes: np.ndarray  # uint8: the words' symbols, end to end
    blocks: np.ndarray  # uint32: where each 32 words' codes start
    list_starts: np.ndarray  # uint32 (lists + 1,): a word's hash picks a list of hints
    hints: np.ndarray  # uint8: packed bits. Each hint is a block, and a tag from the hash of a word in it
    lengths: np.ndarray  # uint8 (n,): indexes into `length_levels`
    length_levels: np.ndarray  # float32 (256,): at most the length of the sum of a word's n-grams

    @property
    def size(self) -> int:
        return self.lengths.size


class Part(NamedTuple):
    """One additive piece of each row of a tier: plain values, or product-quantizer codes."""

    # (rows, n) with any row stride: float32, float16 or int8 values; with a codebook, uint8 or uint16.
    codes: np.ndarray
    # Flat float32, float16 or int8: subspace after subspace, each as (centroids, its width).
    codebook: np.ndarray | None = None
    subspaces: tuple[tuple[int, int], ...] = ()  # runs of (how many, width)
    gain: np.ndarray | None = None  # float32, multiplies each decoded column
    in_basis: bool = False  # the values are coefficients of the table's basis
    shared: bool = False  # the subspaces of a run all use one set of centroids

    @property
    def width(self) -> int:
        return sum(n * width for n, width in self.subspaces) if self.subspaces else self.codes.shape[1]

    @property
    def centroids(self) -> int:
        width = sum(width for _, width in self.subspaces) if self.shared else self.width
        return 0 if self.codebook is None else self.codebook.size // width


class Bounds(NamedTuple):
    """Lengths of each row before scaling, rounded outward, that let a search skip rows unread."""

    codes: np.ndarray  # uint8 (rows, 2): indexes into the two rows of `levels`
    levels: np.ndarray  # float32 (2, 256): at most the row's length; at least its last part's
    lengths: np.ndarray | None = None  # float32 (rows,): the lengths themselves; 0 for a row of zeros
    # float32 (5,): a start and a step for each half of the last part's codes, and how far a row may miss them
    grid: np.ndarray | None = None


class Tier(NamedTuple):
    """A run of rows under one codec. A row is its scale times the sum of its parts."""

    rows: int
    parts: tuple[Part, ...]
    # (n, 1): uint16 holding bits 15 to 30 of a float32, or uint8 indexes into `scale_levels`.
    scales: np.ndarray | None = None
    scale_levels: np.ndarray | None = None  # float32 (256,)
    bounds: Bounds | None = None
    # int64 (rows,): row i is at index order[i] of the parts and scales. Never in a file: it lets a
    # source skip, repeat or permute rows without copying them.
    order: np.ndarray | None = None

    @property
    def codec(self) -> str:
        if any(part.codebook is not None for part in self.parts):
            return "pq"
        if all(part.in_basis for part in self.parts):
            return "basis" if self.parts else "zero"
        return self.parts[-1].codes.dtype.name

    @property
    def columns(self) -> list[np.ndarray]:
        """The arrays that make up a row's record, in file order."""
        return ([] if self.scales is None else [self.scales]) + [part.codes for part in self.parts]

    @property
    def row_bytes(self) -> int:
        return sum(column.shape[1] * column.itemsize for column in self.columns)


class Table(NamedTuple):
    """Rows, numbered through its tiers in order."""

    tiers: tuple[Tier, ...]
    basis: np.ndarray | None = None  # float32 (rank, dim), C order
    # uint16 or uint32: row i is the tiers' row places[i]. Words may then share a row, and be in any order.
    places: np.ndarray | None = None

    @property
    def rows(self) -> int:
        return sum(tier.rows for tier in self.tiers) if self.places is None else len(self.places)


class BucketMap(NamedTuple):
    """Which buckets have a row, by blocks of 256. Within a tier, rows are in bucket order.

    With two million buckets this takes 31 KB for each tier, and a byte for each row. A bitmap with rank
    counts would take 375 KB however few rows are kept, and more for tiers.
    """

    starts: np.ndarray  # uint32 (blocks + 1, tiers): rows of each tier before each block
    lows: np.ndarray  # uint8: each block's low bucket bytes, tier after tier


class Floret(NamedTuple):
    """floret's hashing: a word between two marks, and each of its n-grams, has several rows."""

    hashes: int  # 1 to 4
    seed: int
    bow: str  # one character each
    eow: str
    examples: Words | None = None  # words of the table's language, to build and measure by; never in a file


class Ngrams(NamedTuple):
    """fastText's hashed rows, for character n-grams and a classifier's word n-grams."""

    minn: int
    maxn: int  # 0: no character n-grams
    buckets: int  # the hash's modulus; above 0
    table: Table
    map: BucketMap | None = None  # None: bucket b is row b
    count_missing: bool = True  # a bucket with no row stays in the divisor; .ftz drops it
    fold: int = 0  # if not 0, a second modulus, applied after `buckets`
    floret: Floret | None = None  # None: the hashing is fastText's

    @property
    def slots(self) -> int:
        return self.fold or self.buckets


class Classifier(NamedTuple):
    labels: Vocabulary
    output: Table  # one row per label
    loss: str  # "softmax", "hs", "ova" or "ns"
    word_ngrams: int
    tree: np.ndarray | None = None  # int32 (labels - 1, 2): children of each inner node, for "hs"
    root_divisor: bool = False  # a text's sum is divided by the square root of its number of rows

    def factors(self, output: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From the output rows, the matrix (scores, dim) that scores a row, and those scores' output rows."""
        labels = len(output)
        if labels > 1 and self.loss == "softmax":  # only the differences count
            return output[1:] - output[0], np.eye(labels, labels - 1, -1, np.float32)
        if labels > 1 and self.loss == "hs":  # the last row belongs to no node
            return output[:-1], np.eye(labels, labels - 1, 0, np.float32)
        return output, np.eye(labels, dtype=np.float32)


class Scores(NamedTuple):
    """A classifier's rows times its output matrix: shorter rows that give the same probabilities."""

    dim: int
    words: Table  # finished rows
    ngrams: Ngrams | None
    output: Table  # says which score is which label's


class SearchIndex(NamedTuple):
    """A 128-bit sketch of each word, for approximate search: which side of 128 planes it lies on."""

    axes: np.ndarray  # float32 (128, dim)
    centres: np.ndarray  # float32 (128,): bit b is set if axes[b] @ unit vector > centres[b]
    sketches: np.ndarray  # uint32 (4, words): bit b is bit b % 32 of row b // 32
    candidates: int  # how many of the best-matching sketches a query checks


class CellIndex(NamedTuple):
    """A larger and quicker index: words in cells, each with a sketch of how it differs from its cell."""

    centroids: np.ndarray  # int8 (cells, dim)
    sizes: np.ndarray  # float32 (cells, 2): a centroid's step, and the usual length of its words' differences
    starts: np.ndarray  # uint32 (cells + 1,): where each cell's words start
    words: np.ndarray  # uint32: the words' indexes, cell after cell
    axes: np.ndarray  # int8 (bits, dim)
    sketches: np.ndarray  # uint32 (blocks of 16 words, bits / 2): each 32 bits of all 16, in turn
    factors: (
        np.ndarray
    )  # uint8 (16 * blocks,): what turns a product with a sketch into one with the difference
    steps: np.ndarray  # float32 (2,): of the axes, and of the factors
    allowances: np.ndarray  # float32 (n, 3): rising recalls, and what each needs for cells and for rows


class Overlay(NamedTuple):
    """Marks a file of users' own words: first those that its base model lacks, then replacements."""

    base: str  # the base model's content hash
    added: int


class Matrix(NamedTuple):
    """A float32 matrix (dim, width), laid out so that a product reads it from start to end."""

    panels: np.ndarray  # (n, PANEL): the first columns of every row, then the next; zeros past `width`
    width: int
    triangular: bool = False  # a panel lacks the rows below its last column, which are zeros

    def heights(self, dim: int) -> list[int]:
        return [min(dim, at + PANEL) if self.triangular else dim for at in range(0, self.width, PANEL)]


class Semantic(NamedTuple):
    """A text's semantic vector is the direction of sum(weight * (unit word vector - mean)) @ matrix."""

    common: Vocabulary  # words with a weight of their own, whether or not the model stores them
    weights: np.ndarray  # float32
    full_size: float  # any other word weighs 1; or, if it has fewer bytes than this, less in proportion
    mean: np.ndarray  # float32 (dim,)
    matrix: Matrix | None = None


class TextRule(NamedTuple):
    """How a text becomes rows, and how those are pooled, unless a call says otherwise."""

    tokenizer: str | None = None  # None is fastText's rule
    lower: bool = False
    pooling: str = "mean"  # the source's own rule, or "semantic"


class Contents(NamedTuple):
    dim: int
    vocabulary: Vocabulary
    words: Table
    ngrams: Ngrams | None = None
    raw: bool = False  # word rows still have to be averaged with their n-grams' rows
    classifier: Classifier | None = None
    search_index: SearchIndex | CellIndex | None = None
    projection: np.ndarray | None = None  # float32 (dim, original dim): the basis of a truncated SVD
    text: TextRule = TextRule()
    overlay: Overlay | None = None
    notes: dict[str, Any] | None = None  # shown by `ftstore info`; never affects a vector
    subwords: Subwords | None = None  # a token model's tokenizer; its tokens are the words
    semantic: Semantic | None = None
    scores: Scores | None = None
    predict_only: bool = False  # a classifier's rows are not to be handed out as vectors
    rowless: Rowless | None = None  # the vocabulary's counts are then those of all the words
    guards: tuple[Guard, ...] = ()  # of the mappings that the arrays view

    @property
    def word_count(self) -> int:
        """With the words that have no row."""
        return self.vocabulary.words.size + (0 if self.rowless is None else self.rowless.size)

    @property
    def composes(self) -> bool:
        """Whether unseen words get a vector."""
        ngrams = self.ngrams
        return ngrams is not None and (ngrams.maxn >= max(ngrams.minn, 1) or ngrams.floret is not None)

    @property
    def is_float32(self) -> bool:
        tables = [self.words] + ([] if self.ngrams is None else [self.ngrams.table])
        return all(tier.codec == "float32" for table in tables for tier in table.tiers)

    def folded(self) -> "Contents":
        """The classifier whose rows are this one's label scores."""
        if self.scores is None or self.classifier is None:
            raise ValueError("only a classifier has label scores")
        dim, words, ngrams, output = self.scores
        classifier = self.classifier._replace(output=output)
        return Contents(
            dim, self.vocabulary, words, ngrams, classifier=classifier, text=self.text, guards=self.guards
        )

    def folded_rows(self, table: Table, output: np.ndarray) -> Table:
        """Own words' vectors, left where they lie, as coefficients of a basis that makes them scores."""
        if self.classifier is None:
            raise ValueError("only a classifier has label scores")
        tiers = (t._replace(parts=tuple(p._replace(in_basis=True) for p in t.parts)) for t in table.tiers)
        return Table(tuple(tiers), np.ascontiguousarray(self.classifier.factors(output)[0].T), table.places)
