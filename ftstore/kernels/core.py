"""`Core`: the kernels bound to one model's arrays, with the calls that the package makes on them."""

from typing import Any

import cython
import numpy as np
from cython.cimports import numpy as cnp
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.stdlib import malloc
from cython.cimports.libc.string import memset

from ftstore.errors import ClosedError, FormatError
from ftstore.kernels.arith import clear, cosine_with_unit, normalize
from ftstore.kernels.binding import (
    FLOAT32,
    FLOAT64,
    INT64,
    bind_classifier,
    bind_index,
    bind_ngrams,
    bind_table,
    bind_words,
    data_of,
    decode,
    require,
    view_bytes,
)
from ftstore.kernels.buckets import find_bucket
from ftstore.kernels.call import Call, class_table, floats_of, new_vectors
from ftstore.kernels.classify import rank_labels, write_hidden
from ftstore.kernels.compose import (
    GROUP_WORDS,
    Group,
    ModelView,
    entry_of_index,
    entry_word,
    find_entry,
    find_group,
    index_of_entry,
    write_entry,
    write_vector,
)
from ftstore.kernels.heap import Heap, Scored
from ftstore.kernels.rows import add_row, settle
from ftstore.kernels.tokens import write_sentence
from ftstore.kernels.words import Span, hash_word, word_at
from ftstore.limits import MAX_DIM


@cython.final
@cython.cclass
class Core:
    """Immutable once made. A call in progress holds its Core, which holds the mapping."""

    view: ModelView
    pinned: list
    quick: Call  # for calls that hold the GIL throughout
    scratch_floats: cython.Py_ssize_t
    coefficient_floats: cython.Py_ssize_t
    contents = cython.declare(object, visibility="readonly")
    name = cython.declare(object, visibility="readonly")
    closed = cython.declare(cython.bint, visibility="public")

    def __init__(self, contents: Any, name: str = "model", own: Any = None) -> None:
        """`own` is the Contents of an overlay of users' own words, which are read first."""
        self.contents, self.name, self.pinned = contents, name, [own]
        view, pinned = cython.address(self.view), self.pinned
        require(0 < contents.dim <= MAX_DIM, "the dimension is out of range")
        view.dim, view.raw, view.composes = contents.dim, bool(contents.raw), contents.composes
        bind_words(
            cython.address(view.vocabulary), contents.vocabulary.words, contents.vocabulary.slots, pinned
        )
        bind_table(cython.address(view.words), contents.words, view.dim, pinned)
        require(view.words.rows == view.vocabulary.size, "words and their rows differ in number")
        if contents.ngrams is not None:
            bind_ngrams(cython.address(view.ngrams), contents.ngrams, view.dim, pinned)
        if contents.classifier is not None:
            bind_classifier(cython.address(view.classifier), contents.classifier, view.dim, pinned)
        if contents.search_index is not None:
            bind_index(
                cython.address(view.index), contents.search_index, view.dim, view.vocabulary.size, pinned
            )
        view.size = view.vocabulary.size
        if own is not None:
            bind_words(
                cython.address(view.own_vocabulary), own.vocabulary.words, own.vocabulary.slots, pinned
            )
            bind_table(cython.address(view.own_words), own.words, view.dim, pinned)
            require(
                view.own_words.rows == view.own_vocabulary.size, "own words and their rows differ in number"
            )
            require(view.own_words.rank == 0, "own words have a basis")
            require(0 <= own.overlay.added <= view.own_vocabulary.size, "the count of added words is wrong")
            view.size += own.overlay.added
        view.ngrams.table.pending = view.words.rank
        view.classifier.output.pending = view.words.rank + view.ngrams.table.rank
        self.coefficient_floats = view.classifier.output.pending + view.classifier.output.rank
        self.scratch_floats = (max(view.dim, self.coefficient_floats) + 15) & ~15
        self.quick = self.start()

    @cython.cfunc
    def start(self) -> Call:
        call: Call = Call.__new__(Call)
        call.block = malloc(4 * (2 * self.scratch_floats + self.coefficient_floats) + 64)
        if call.block == cython.NULL:
            raise MemoryError
        aligned = (cython.cast(cython.size_t, call.block) + 63) & ~cython.cast(cython.size_t, 63)
        call.work.vector = cython.cast(cython.p_float, aligned)
        call.work.gathered = cython.cast(cython.p_uchar, call.work.vector + self.scratch_floats)
        call.work.coefficients = call.work.vector + 2 * self.scratch_floats
        memset(call.work.coefficients, 0, 4 * self.coefficient_floats)
        return call

    @cython.cfunc
    @cython.inline
    def finish(self, call: Call) -> cython.void:
        if call.work.damaged:
            call.work.damaged = False
            raise FormatError(f"{self.name}: the file is damaged: an index in it is out of range")
        if self.closed:
            raise ClosedError(f"{self.name}: the model was closed during the call")

    @cython.cfunc
    @cython.inline
    def entry(self, word: Span) -> cython.Py_ssize_t:
        return find_entry(cython.address(self.view), word, hash_word(word), cython.address(self.quick.work))

    @cython.ccall
    def vector(self, word: Any, unit: cython.bint = False) -> Any:
        """A word's vector, or None if the model can give it none."""
        span = cython.declare(Span)
        _owner = view_bytes(word, cython.address(span))
        out = new_vectors(-1, self.view.dim)
        entry = self.entry(span)
        present: cython.bint = entry >= 0 or self.view.composes
        if present:
            write_vector(
                cython.address(self.view), entry, span, floats_of(out), cython.address(self.quick.work)
            )
            if unit:
                normalize(floats_of(out), self.view.dim)
        self.finish(self.quick)
        return out if present else None

    @cython.ccall
    def index(self, word: Any) -> cython.Py_ssize_t:
        """A stored word's index, or -1."""
        span = cython.declare(Span)
        _owner = view_bytes(word, cython.address(span))
        index = index_of_entry(cython.address(self.view), self.entry(span), cython.address(self.quick.work))
        self.finish(self.quick)
        return max(index, -1)

    def word(self, index: cython.Py_ssize_t) -> str:
        if not 0 <= index < self.view.size:
            raise IndexError(f"word index {index} is out of range")
        span = entry_word(cython.address(self.view), index, cython.address(self.quick.work))
        self.finish(self.quick)
        return decode(span)

    def words(self, start: cython.Py_ssize_t, stop: cython.Py_ssize_t) -> list:
        view, work = cython.address(self.view), cython.address(self.quick.work)
        words = [decode(entry_word(view, i, work)) for i in range(max(start, 0), min(stop, view.size))]
        self.finish(self.quick)
        return words

    def similarity(self, first: Any, second: Any) -> float:
        left, right = self.vector(first, True), self.vector(second)
        if left is None or right is None:
            raise KeyError(first if left is None else second)
        return cosine_with_unit(floats_of(left), floats_of(right), self.view.dim)

    @cython.ccall
    def vectors(self, words: Any, known: cython.bint = True) -> tuple:
        """The words' vectors (n, dim), and each one's index, which is -1 for an unseen word.

        A word that the model can give no vector gets zeros. With `known` off, all count as unseen.
        """
        call = self.start()
        for word in words:
            call.add_span(word)
        size = call.span_count
        out, indexes = new_vectors(size, self.view.dim), np.empty(size, INT64)
        rows, entries = floats_of(out), cython.cast(cython.pointer[int64_t], cnp.PyArray_DATA(indexes))
        view, work, spans = cython.address(self.view), cython.address(call.work), call.spans
        group = cython.declare(Group)
        with cython.nogil:
            for number in range((size + GROUP_WORDS - 1) // GROUP_WORDS):
                first = number * GROUP_WORDS
                group.size = min(GROUP_WORDS, size - first)
                for i in range(group.size):
                    group.words[i], group.entries[i] = spans[first + i], -1
                if known:
                    find_group(view, cython.address(group), work)
                for i in range(group.size):
                    write_vector(view, group.entries[i], group.words[i], rows + (first + i) * view.dim, work)
                    entries[first + i] = max(index_of_entry(view, group.entries[i], work), -1)
        self.finish(call)
        return out, indexes

    @cython.ccall
    def strict_vectors(self, words: Any) -> Any:
        """As `vectors`, but raises KeyError for the first word that the model can give no vector."""
        out, indexes = self.vectors(words)
        found = cython.cast(cython.pointer[int64_t], cnp.PyArray_DATA(indexes))
        for i in range(0 if self.view.composes else len(out)):
            if found[i] < 0:
                raise KeyError(words[i])
        return out

    def rows(self, indexes: Any, unit: cython.bint = False) -> Any:
        """The vectors of the words at `indexes`, a 1-D integer array."""
        return self.decode_rows(indexes, self.view.size, 0, unit)

    def bucket_rows(self, buckets: Any) -> Any:
        """The rows of `buckets`, after any folding; zeros for those that have none."""
        return self.decode_rows(buckets, self.view.ngrams.fold or self.view.ngrams.buckets, 1, False)

    def label_rows(self) -> Any:
        labels = self.view.classifier.labels.size
        return self.decode_rows(np.arange(labels), labels, 2, False)

    @cython.cfunc
    def decode_rows(self, indexes: Any, limit: cython.Py_ssize_t, kind: cython.int, unit: cython.bint) -> Any:
        indexes = np.array(indexes, INT64)
        size: cython.Py_ssize_t = indexes.size
        at = cython.cast(cython.pointer[int64_t], data_of(indexes, INT64, size))
        for i in range(size):
            if not 0 <= at[i] < limit:
                raise IndexError(f"index {at[i]} is out of range")
        call, out = self.start(), new_vectors(size, self.view.dim)
        view, work, rows = cython.address(self.view), cython.address(call.work), floats_of(out)
        table = cython.address(view.ngrams.table) if kind == 1 else cython.address(view.classifier.output)
        with cython.nogil:
            for i in range(size):
                vector = rows + i * view.dim
                if kind == 0:
                    write_entry(view, entry_of_index(view, at[i], work), vector, work)
                else:
                    row = find_bucket(cython.address(view.ngrams), at[i], work) if kind == 1 else at[i]
                    clear(vector, view.dim)
                    if row >= 0:
                        add_row(table, row, 1, vector, work)
                        settle(table, vector, work)
                if unit:
                    normalize(vector, view.dim)
        self.finish(call)
        return out

    def find_buckets(self, buckets: Any) -> Any:
        """Each bucket's row number, or -1."""
        rows = np.array(buckets, INT64)
        size: cython.Py_ssize_t = rows.size
        at = cython.cast(cython.pointer[int64_t], data_of(rows, INT64, size))
        ngrams = cython.address(self.view.ngrams)
        for i in range(size):
            require(0 <= at[i] < (ngrams.fold or ngrams.buckets), "a bucket is out of range")
            at[i] = find_bucket(ngrams, at[i], cython.address(self.quick.work))
        self.finish(self.quick)
        return rows

    @cython.cfunc
    def start_texts(self, texts: tuple, lower: cython.bint) -> Call:
        call = self.start()
        call.add_texts(texts, lower)
        return call

    def embed(
        self,
        texts: tuple,
        classes: Any,
        lower: cython.bint,
        unit: cython.bint,
        out: Any = None,
        use: Any = None,
    ) -> Any:
        """Sentence vectors by the model's own rule. `use`, float64, counts each bucket's readings."""
        size = len(texts)
        call = self.start_texts(texts, lower)
        view, work, items = cython.address(self.view), cython.address(call.work), call.texts
        if out is None:
            out = new_vectors(size, view.dim)
            rows = floats_of(out)
        else:
            rows = cython.cast(cython.p_float, data_of(out, FLOAT32, size * view.dim))
            require(out.flags.writeable, "the output is read-only")
        if use is not None:
            slots = view.ngrams.fold or view.ngrams.buckets
            work.bucket_use = cython.cast(cython.p_double, data_of(use, FLOAT64, slots))
        table = class_table(classes)
        with cython.nogil:
            for i in range(size):
                if view.classifier.loss:
                    write_hidden(view, items[i], table, rows + i * view.dim, work)
                else:
                    write_sentence(view, items[i], table, rows + i * view.dim, work)
                if unit:
                    normalize(rows + i * view.dim, view.dim)
        self.finish(call)
        return out

    def coverage(self, texts: tuple, classes: Any, lower: cython.bint) -> tuple:
        """How many of the texts' tokens are known, composed from n-grams, and lost."""
        size = len(texts)
        call, out = self.start_texts(texts, lower), new_vectors(-1, self.view.dim)
        view, work, items = cython.address(self.view), cython.address(call.work), call.texts
        table, vector, work.counting = class_table(classes), floats_of(out), True
        with cython.nogil:
            for i in range(size):
                write_sentence(view, items[i], table, vector, work)
        self.finish(call)
        return work.known, work.composed, work.lost

    def predict(
        self, texts: tuple, classes: Any, lower: cython.bint, k: cython.Py_ssize_t, threshold: cython.float
    ) -> list:
        """For each text, its best (label, probability) pairs."""
        view = cython.address(self.view)
        labels = view.classifier.labels.size
        require(labels > 0 and k != 0, "no labels to predict")
        k = labels if k < 0 else min(k, labels)
        size = len(texts)
        call = self.start_texts(texts, lower)
        work, items, table = cython.address(call.work), call.texts, class_table(classes)
        room = size * (k + 1)
        entries = cython.cast(cython.pointer[Scored], call.reserve(8 * (room + labels + 1) + 4 * view.dim))
        hidden = cython.cast(cython.p_float, entries + room + labels + 1)
        heap = cython.declare(Heap)
        with cython.nogil:
            for i in range(size):
                heap = Heap(entries + i * (k + 1), 0, k)
                if write_hidden(view, items[i], table, hidden, work):
                    rank_labels(view, hidden, threshold, cython.address(heap), entries + room, work)
                heap.entries[heap.size].index = -1
        results = []
        for i in range(size):
            pairs, entry = [], entries + i * (k + 1)
            while entry.index >= 0:
                label = word_at(cython.address(view.classifier.labels), entry.index, work)
                pairs.append((decode(label), min(entry.score, 1.0)))
                entry += 1
            results.append(pairs)
        self.finish(call)
        return results
