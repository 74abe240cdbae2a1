"""`Teacher` binds the arrays that `training/classifiers` makes, and runs `learning/labelling.py` on them."""

from typing import Any

import cython
from cython import Py_ssize_t, address, cast, p_float, pointer
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t

from ftstore.kernels.api.binding import (
    FLOAT32,
    INT32,
    INT64,
    UINT32,
    allocate,
    bind_hashing,
    bind_list,
    data_of,
    pin,
)
from ftstore.kernels.base.scratch import Arena, release, take
from ftstore.kernels.learning.labelling import (
    MOST_FEATURES,
    Desk,
    Lessons,
    Pupil,
    count_features,
    hash_spellings,
    learn_texts,
)


@cython.final
@cython.cclass
class Teacher:
    """Reads the examples by one choice of features. Any number of threads may call it at once."""

    lessons: Lessons
    pinned: list

    def __init__(self, examples: Any, ngrams: Any, word_ngrams: cython.int) -> None:
        lessons, self.pinned = address(self.lessons), []
        tokens, labels, ends = examples.tokens, examples.labels, len(examples.token_ends)
        bind_list(address(lessons.spellings), examples.spellings, self.pinned)
        bind_hashing(address(lessons.ngrams), ngrams)
        hash_bytes = lessons.spellings.size * cython.sizeof(uint32_t)
        lessons.hashes = cast(pointer[uint32_t], allocate(hash_bytes, self.pinned))
        hash_spellings(lessons)
        lessons.word_ngrams = word_ngrams
        lessons.tokens = cast(pointer[uint32_t], pin(tokens, UINT32, len(tokens), self.pinned))
        lessons.token_ends = cast(pointer[int64_t], pin(examples.token_ends, INT64, ends, self.pinned))
        lessons.labels = cast(pointer[int32_t], pin(labels, INT32, len(labels), self.pinned))
        lessons.label_ends = cast(pointer[int64_t], pin(examples.label_ends, INT64, ends, self.pinned))

    def count(self, texts: Any, counts: Any) -> None:
        """Add the features of the int64 `texts` to their uint32 `counts`."""
        size: Py_ssize_t = len(texts)
        picks = cast(pointer[int64_t], data_of(texts, INT64, size))
        feature_count = self.lessons.spellings.size + self.lessons.ngrams.buckets
        out = cast(pointer[uint32_t], data_of(counts, UINT32, feature_count))
        arena = Arena(cython.NULL, cython.NULL, 0)
        features = cast(pointer[int32_t], take(address(arena), MOST_FEATURES, cython.sizeof(int32_t)))
        with cython.nogil:
            for i in range(size):
                count_features(address(self.lessons), picks[i], features, out)
        release(address(arena))

    def teach(self, student: Any, texts: Any, rate: cython.float) -> None:
        """Train `student.rows` in place on the int64 `texts`, in their order."""
        size: Py_ssize_t = len(texts)
        picks = cast(pointer[int64_t], data_of(texts, INT64, size))
        pupil = pupil_of(student, self.lessons.spellings.size + self.lessons.ngrams.buckets)
        desk, arena = cython.declare(Desk), Arena(cython.NULL, cython.NULL, 0)
        try:
            desk.features = cast(
                pointer[int32_t], take(address(arena), MOST_FEATURES, cython.sizeof(int32_t))
            )
            desk.summed = cast(p_float, take(address(arena), pupil.stride, cython.sizeof(cython.float)))
            desk.move = cast(p_float, take(address(arena), pupil.stride, cython.sizeof(cython.float)))
            desk.errors = cast(p_float, take(address(arena), pupil.label_count, cython.sizeof(cython.float)))
            with cython.nogil:
                learn_texts(address(self.lessons), address(pupil), address(desk), picks, size, rate)
        finally:
            release(address(arena))


@cython.cfunc
def pupil_of(student: Any, feature_count: Py_ssize_t) -> Pupil:
    pupil = cython.declare(Pupil)
    pupil.width, pupil.stride, pupil.label_count = student.width, student.rows.shape[1], len(student.weights)
    pupil.base, pupil.is_coded, pupil.codes = student.base, student.codes is not None, cython.NULL
    pupil.places = cast(pointer[int32_t], data_of(student.places, INT32, feature_count))
    pupil.rows = cast(p_float, data_of(student.rows, FLOAT32, student.rows.size))
    pupil.label_weights = cast(p_float, data_of(student.weights, FLOAT32, pupil.label_count))
    if pupil.is_coded:
        pupil.codes = cast(p_float, data_of(student.codes, FLOAT32, pupil.label_count * pupil.stride))
    return pupil
