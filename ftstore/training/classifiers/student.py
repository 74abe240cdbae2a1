"""A classifier in training: which features get a row, how wide the rows are, and how it is read as a model.

A row holds a score for each label. Where that would take too much memory it holds fewer numbers, and each
label has a fixed code that reads its score off them.

There is no hidden layer, and rows learn by the squared hinge. A step takes away a fixed share of one text's
error, mostly through its rarer features, so one rate suits every corpus and nothing diverges. On held-out
texts that beats AdaGrad, and with several labels a text it beats a softmax.

A text's sum is divided by the root of its number of rows, which gives a lower log loss than fastText's mean.
A bias needs the mean, so models with several labels a text keep it, as a .bin must.
"""

from typing import NamedTuple

import numpy as np

from ftstore.format import assemble
from ftstore.format.contents import Contents, Ngrams, Table, Vocabulary
from ftstore.kernels import building
from ftstore.system import parallel
from ftstore.system.limits import MAX_WORD_BYTES
from ftstore.training.classifiers.examples import END_OF_TEXT, Examples
from ftstore.training.classifiers.order import Order

_MOST_VALUES = 64_000_000  # in all the rows
_VALUES_FOR_SINGLETONS = 16_000_000  # a model this small also keeps the features that occur once
_NARROWEST_CODED_STRIDE = 64
_SPARE_LANES = 2  # after the scores: the kernels' UNIT_LANE and PACE_LANE
_NARROW_BLOCK, _WIDE_BLOCK = 4, 16  # rows are padded to a multiple of one of these
_CHARACTER_PACE = 0.2  # a word has many character n-grams, which would otherwise outvote it
_COMMON_PART = 0.05  # of a code's squared length
_LONGEST_MARK = 8  # bytes


class Features(NamedTuple):
    word_ngrams: int
    minn: int
    maxn: int  # 0: no character n-grams

    def __str__(self) -> str:
        runs = {1: "words", 2: "words and pairs"}.get(self.word_ngrams, f"1 to {self.word_ngrams} words")
        return runs + (f", and {self.minn} to {self.maxn} characters" if self.maxn else "")


class Student(NamedTuple):
    teacher: "building.Teacher"
    features: Features
    hashing: Ngrams  # its table is empty
    vocabulary: Vocabulary
    buckets: np.ndarray  # those that have a row, ascending
    places: np.ndarray  # int32: the row of each token and then of each bucket, or -1
    rows: np.ndarray  # float32: the words', the buckets', and last a blank one
    width: int
    codes: np.ndarray | None  # (labels, stride); None if a row has a score for each label
    weights: np.ndarray  # float32, of each label
    base: float  # every score starts from this

    @property
    def reading(self) -> np.ndarray:
        """The matrix (labels, width) that takes a row to its scores."""
        return np.eye(self.width, dtype=np.float32) if self.codes is None else self.codes[:, : self.width]


def new_student(
    examples: Examples,
    order: Order,
    features: Features,
    weights: np.ndarray,
    *,
    buckets: int,
    min_count: int = 1,
) -> Student:
    """A model of zeros, for the features of the texts in `order`."""
    kinds, labels = examples.spellings.size, len(weights)
    hashing = Ngrams(features.minn, features.maxn, buckets, Table(()))
    teacher = building.Teacher(examples, hashing, features.word_ngrams)
    counts = of_words = _counts(teacher, order, kinds + buckets)
    if features.maxn:
        spelling_blind = building.Teacher(examples, hashing._replace(maxn=0), features.word_ngrams)
        of_words = _counts(spelling_blind, order, kinds + buckets)
    kept, width = _choose_rows(examples, counts, min_count)
    words = kept[kept < kinds]
    words = words[np.argsort(-counts[words].astype(np.int64), kind="stable")]
    kept = np.concatenate([words, kept[len(words) :]])
    places = np.full(kinds + buckets, -1, np.int32)
    places[kept] = np.arange(len(kept), dtype=np.int32)

    rows = _aligned_zeros(len(kept) + 1, _stride_for(width))
    rows[:, width] = 1
    # Rare features learn faster, which is what weighing them by their inverse frequency comes to.
    rarity = np.log1p(order.size / np.maximum(counts[kept], 1).astype(np.float32))
    rows[:-1, width + 1] = (
        np.where(2 * of_words[kept].astype(np.int64) < counts[kept], _CHARACTER_PACE, 1) * rarity
    )
    return Student(
        teacher,
        features,
        hashing,
        assemble.vocabulary(assemble.take_words(examples.spellings, words), counts[words])[0],
        kept[len(words) :] - kinds,
        places,
        rows,
        width,
        codes=None if width == labels else _codes(labels, width, rows.shape[1], order.rng),
        weights=weights,
        base=2 / labels - 1 if labels > 1 else 0,  # the mean of what the scores aim at
    )


def as_contents(
    student: Student, examples: Examples, output: np.ndarray, loss: str, rows: np.ndarray | None = None
) -> Contents:
    """The model, with no copy of its rows. `output` may have one more column than the width, for a bias."""
    dim, words = output.shape[1], student.vocabulary.words.size
    rows = (student.rows if rows is None else rows)[:, :dim]
    has_bias, ngrams = dim > student.width, None
    if student.features.maxn or student.features.word_ngrams > 1:
        ngrams = student.hashing._replace(
            table=assemble.dense_table(rows[words:-1]),
            map=assemble.bucket_map([student.buckets], student.hashing.buckets),
            # Unknown features make a softmax less sure, as they should. They would also thin out a bias.
            count_missing=not has_bias,
        )
    names, outputs = assemble.pack(examples.label_names), assemble.dense_table(output)
    classifier = assemble.classifier(
        names, examples.label_counts, outputs, loss, student.features.word_ngrams
    )
    # As in training, so that a long text counts as more evidence. But a bias needs the mean to stay the same.
    classifier = classifier._replace(root_divisor=not has_bias)
    own = assemble.dense_table(rows[:words])
    return Contents(dim, student.vocabulary, own, ngrams, raw=True, classifier=classifier, text=examples.rule)


def for_fasttext(contents: Contents, student: Student) -> Contents:
    """It takes the mean of a text's rows, and every bucket has one. Those that had none share the blank."""
    assert contents.classifier is not None
    contents = contents._replace(classifier=contents.classifier._replace(root_divisor=False))
    if contents.ngrams is None:
        return contents
    places = student.places[-student.hashing.buckets :].astype(np.int64)
    places[places < 0] = len(student.rows) - 1
    table = assemble.dense_table(student.rows[:, : contents.dim], places)
    return contents._replace(ngrams=student.hashing._replace(table=table))


def _counts(teacher: "building.Teacher", order: Order, features: int) -> np.ndarray:
    counts = np.zeros(features, np.uint32)
    order.visit("counting", lambda texts, _: teacher.count(texts, counts), shuffled=False)
    return counts


def _choose_rows(examples: Examples, counts: np.ndarray, min_count: int) -> tuple[np.ndarray, int]:
    """The features that get a row, ascending, and the number of scores in it."""
    kinds, width = examples.spellings.size, len(examples.label_names)
    wanted = counts > (np.count_nonzero(counts) * _stride_for(width) > _VALUES_FOR_SINGLETONS)
    wanted[:kinds] &= (counts[:kinds] >= min_count) & (np.diff(examples.spellings.offsets) <= MAX_WORD_BYTES)
    kept = np.flatnonzero(wanted)
    affordable = max(_MOST_VALUES // max(len(kept), 1) // _WIDE_BLOCK * _WIDE_BLOCK, _NARROWEST_CODED_STRIDE)
    if _stride_for(width) > affordable:
        width = affordable - _SPARE_LANES
    if len(kept) > (most := _MOST_VALUES // _stride_for(width)):
        wanted[kept[np.argsort(counts[kept], kind="stable")[:-most]]] = False
    wanted[_needed_words(examples, np.flatnonzero((counts[:kinds] > 0) & ~wanted[:kinds]))] = True
    wanted[END_OF_TEXT] = True
    return np.flatnonzero(wanted), width


def _needed_words(examples: Examples, rare: np.ndarray) -> np.ndarray:
    """Those that a classifier skips unless it stores them: punctuation, and words that are also labels."""
    labels = {name.encode("utf-8", "surrogateescape") for name in examples.label_names}
    sizes = np.diff(examples.spellings.offsets)[rare]
    splits_marks = examples.rule.tokenizer == "words"
    rare = rare[np.isin(sizes, list(map(len, labels))) | (splits_marks & (sizes <= _LONGEST_MARK))]
    needed = [
        word in labels or (splits_marks and not word.decode("utf-8", "replace")[0].isalnum())
        for at in parallel.row_blocks(len(rare), _LONGEST_MARK)
        for word in assemble.unpack(examples.spellings, rare[at])
    ]
    return rare[np.array(needed, bool)]


def _stride_for(width: int) -> int:
    lanes = width + _SPARE_LANES
    return lanes + -lanes % (_NARROW_BLOCK if lanes < _WIDE_BLOCK else _WIDE_BLOCK)


def _aligned_zeros(rows: int, stride: int) -> np.ndarray:
    values = np.zeros(rows * stride + _WIDE_BLOCK, np.float32)
    start = -(values.ctypes.data // 4) % _WIDE_BLOCK
    return values[start : start + rows * stride].reshape(rows, stride)


def _codes(labels: int, width: int, stride: int, rng: np.random.Generator) -> np.ndarray:
    """Unit vectors that are nearly at right angles, but for a part in common that can lower every score."""
    codes = np.zeros((labels, stride), np.float32)
    own = np.linalg.qr(rng.standard_normal((labels, width - 1)))[0]
    codes[:, 1:width] = own / np.linalg.norm(own, axis=1, keepdims=True) * np.sqrt(1 - _COMMON_PART)
    codes[:, 0] = np.sqrt(_COMMON_PART)
    return codes
