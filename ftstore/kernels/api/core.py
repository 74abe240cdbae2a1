"""`Core`: the kernels bound to one model's arrays, with the calls that the package makes on them."""

import sys
from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, address, bint, cast, declare, p_double, p_float, p_uchar, pointer, void
from cython.cimports import numpy as cnp
from cython.cimports.ftstore.system.watch import Lookout
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.stdlib import malloc
from cython.cimports.libc.string import memset

from ftstore.errors import ClosedError, FormatError, OptionError
from ftstore.kernels.api.binding import (
    INT64,
    UINT32,
    allocate,
    bind_cells,
    bind_classifier,
    bind_index,
    bind_ngrams,
    bind_table,
    bind_words,
    data_of,
    decode,
    pin,
    require,
    view_bytes,
)
from ftstore.kernels.api.call import Call, floats_of, new_vectors
from ftstore.kernels.api.memos import Memos
from ftstore.kernels.api.subword_binding import bind_subwords
from ftstore.kernels.base.arith import clear, cosine_with_unit, line_aligned, normalize
from ftstore.kernels.base.interrupts import spend
from ftstore.kernels.base.spans import Span, hash_word
from ftstore.kernels.table.buckets import find_bucket
from ftstore.kernels.table.rows import add_row, settle
from ftstore.kernels.text.token_mean import start_segmenter
from ftstore.kernels.text.word_lists import write_words
from ftstore.kernels.vectors.compose import (
    ModelView,
    entry_of_index,
    entry_word,
    find_entry,
    index_of_entry,
    write_entry,
    write_vector,
)
from ftstore.kernels.vectors.sums import LONG_WORD
from ftstore.system.limits import MAX_DIM

FREE_THREADED = declare(bint, "free-threading" in sys.version)


@cython.final
@cython.cclass
class Core:
    """Immutable once made. A call in progress holds its Core, which holds the mapping."""

    view: ModelView
    pinned: list
    shared: Call  # see `quick`
    scratch_floats: Py_ssize_t
    coefficient_floats: Py_ssize_t
    guards: tuple  # of the mappings that it reads
    lookouts: pointer[pointer[Lookout]]  # for each, the quick way to tell whether it needs a check
    has_frequencies: bint
    memos: Memos
    known_words: list  # a token model's tables of recent words that no call is using
    scorer: "Core"  # None, or the classifier over its label scores
    predict_only: bint
    contents = declare(object, visibility="readonly")
    name = declare(object, visibility="readonly")
    closed = declare(bint, visibility="public")
    shortcuts = declare(cython.uint, visibility="public")  # that calls have taken, for tests

    def __init__(self, contents: Any, name: str = "model", own: Any = None, folded: bint = False) -> None:
        """`own` is the Contents of an overlay of users' own words, which are read first."""
        self.contents, self.name, self.pinned = contents, name, [own]
        view, pinned = address(self.view), self.pinned
        self.bind_guards(contents.guards + (() if own is None else own.guards))
        require(0 < contents.dim <= MAX_DIM, "the dimension is out of range")
        view.dim, view.raw, view.composes = contents.dim, bool(contents.raw), contents.composes
        bind_words(address(view.vocabulary), contents.vocabulary.words, contents.vocabulary.slots, pinned)
        bind_table(address(view.words), contents.words, view.dim, pinned)
        require(view.words.rows == view.vocabulary.size, "words and their rows differ in number")
        if contents.ngrams is not None:
            bind_ngrams(address(view.ngrams), contents.ngrams, view.dim, pinned)
        if contents.classifier is not None:
            bind_classifier(address(view.classifier), contents.classifier, view.dim, pinned)
            self.predict_only = contents.predict_only
        if hasattr(contents.search_index, "centroids"):
            bind_cells(address(view.cells), contents.search_index, view.dim, view.vocabulary.size, pinned)
        elif contents.search_index is not None:
            bind_index(address(view.index), contents.search_index, view.dim, view.vocabulary.size, pinned)
        if contents.subwords is not None:
            require(contents.ngrams is None and contents.classifier is None, "a token model has other parts")
            bind_subwords(address(view.subwords), contents.subwords, view.vocabulary.size, pinned)
        view.size = view.vocabulary.size
        if own is not None:
            bind_words(address(view.own_vocabulary), own.vocabulary.words, own.vocabulary.slots, pinned)
            bind_table(address(view.own_words), own.words, view.dim, pinned)
            require(
                view.own_words.rows == view.own_vocabulary.size, "own words and their rows differ in number"
            )
            require(folded or view.own_words.rank == 0, "own words have a basis")
            require(0 <= own.overlay.added <= view.own_vocabulary.size, "the count of added words is wrong")
            view.size += own.overlay.added
        view.ngrams.table.pending = view.words.rank
        view.own_words.pending = view.words.rank + view.ngrams.table.rank
        view.classifier.output.pending = view.own_words.pending + view.own_words.rank
        self.coefficient_floats = view.classifier.output.pending + view.classifier.output.rank
        self.scratch_floats = (max(view.dim, self.coefficient_floats) + 15) & ~15
        self.shared, self.memos, self.known_words = self.start(), Memos(), []
        if contents.scores is not None:
            scored = (
                None
                if own is None
                else own._replace(words=contents.folded_rows(own.words, self.label_rows()))
            )
            self.scorer = Core(contents.folded(), name, scored, True)

    @property
    def dim(self) -> int:
        return self.view.dim

    @property
    def size(self) -> int:
        """The number of words, with users' own."""
        return self.view.size

    @property
    def by_row(self) -> bool:
        """Whether each word's vector is just its row in the table."""
        return not (self.view.raw or self.view.own_vocabulary.size)

    @property
    def shares_rows(self) -> bool:
        """Whether words that have one place in the table have the very same vector."""
        placed: bint = self.view.words.places.values != cython.NULL
        return placed and self.view.subwords.weights == cython.NULL and self.by_row

    @cython.cfunc
    def bind_guards(self, guards: tuple) -> void:
        self.guards = tuple([guard for guard in guards if guard.watch.lookout])
        size = len(self.guards) * cython.sizeof(cython.p_void)
        self.lookouts = cast(pointer[pointer[Lookout]], allocate(size, self.pinned))
        for i in range(len(self.guards)):
            self.lookouts[i] = cast(pointer[Lookout], cast(cython.size_t, self.guards[i].watch.lookout))

    @cython.ccall
    @cython.exceptval(-1, check=False)
    def check_files(self) -> cython.int:
        """Raises if a file has changed or failed. It follows the reads that it vouches for."""
        for i in range(len(self.guards)):
            if self.lookouts[i].is_suspect(self.lookouts[i]):
                self.guards[i].check()
        return 0

    @cython.ccall
    def require_vectors(self) -> void:
        if self.predict_only:
            raise OptionError(
                f"{self.name}: this model was built with predict_only, so it has no vectors; "
                "build it from its source without that option"
            )

    @cython.cfunc
    def start(self) -> Call:
        call: Call = Call.__new__(Call)
        call.block = malloc(
            4 * (3 * self.scratch_floats + self.coefficient_floats) + 16 * self.view.dim + 128
        )
        if call.block == cython.NULL:
            raise MemoryError
        call.reading.totals = cast(p_double, line_aligned(call.block))
        call.work.vector = cast(p_float, call.reading.totals + ((2 * self.view.dim + 7) & ~7))
        call.work.gathered = cast(p_uchar, call.work.vector + self.scratch_floats)
        call.reading.summed = call.work.vector + 2 * self.scratch_floats
        call.work.coefficients = call.work.vector + 3 * self.scratch_floats
        memset(call.work.coefficients, 0, 4 * self.coefficient_floats)
        if self.view.subwords.kind:
            start_segmenter(address(self.view), address(call.reading), address(call.work))
        return call

    @cython.cfunc
    @cython.inline
    def finish(self, call: Call) -> void:
        damaged: bint = call.work.damaged
        call.work.damaged = False  # before the check, in which another thread may take over a shared call
        if call.work.shortcuts:
            self.shortcuts, call.work.shortcuts = self.shortcuts | call.work.shortcuts, 0
        self.check_files()
        if damaged:
            raise FormatError(f"{self.name}: the file is damaged: an index in it is out of range")
        if self.closed:
            raise ClosedError(f"{self.name}: the model was closed during the call")

    @cython.cfunc
    @cython.inline
    def quick(self) -> Call:
        """For a call that holds the GIL throughout. Where there is a GIL, all such calls share one."""
        if FREE_THREADED:
            return self.start()
        return self.shared

    @cython.ccall
    def vector(self, word: Any, unit: bint = False) -> Any:
        """A word's vector, or None if the model can give it none."""
        self.require_vectors()
        span = declare(Span)
        _owner = view_bytes(word, address(span))
        out = new_vectors(-1, self.view.dim)
        call = self.quick()
        entry = find_entry(address(self.view), span, hash_word(span), address(call.work))
        present: bint = entry >= 0 or self.view.composes or self.view.subwords.kind
        if present and (span.size > LONG_WORD or self.view.subwords.kind):
            out = self.vectors((word,))[0][0]
        elif present:
            write_vector(address(self.view), entry, span, floats_of(out), address(call.work))
        if present and unit:
            normalize(floats_of(out), self.view.dim)
        self.finish(call)
        return out if present else None

    @cython.ccall
    def index(self, word: Any) -> Py_ssize_t:
        """A stored word's index, or -1."""
        span = declare(Span)
        _owner = view_bytes(word, address(span))
        call = self.quick()
        entry = find_entry(address(self.view), span, hash_word(span), address(call.work))
        index = index_of_entry(address(self.view), entry, address(call.work))
        self.finish(call)
        return max(index, -1)

    def word(self, index: Py_ssize_t) -> str:
        if not 0 <= index < self.view.size:
            raise IndexError(f"word index {index} is out of range")
        call = self.quick()
        word = decode(entry_word(address(self.view), index, address(call.work)))
        self.finish(call)
        return word

    def words(self, start: Py_ssize_t, stop: Py_ssize_t) -> list:
        call = self.quick()
        view, work = address(self.view), address(call.work)
        words = [decode(entry_word(view, i, work)) for i in range(max(start, 0), min(stop, view.size))]
        self.finish(call)
        return words

    def similarity(self, first: Any, second: Any) -> float:
        left, right = self.vector(first, True), self.vector(second)
        if left is None or right is None:
            raise KeyError(first if left is None else second)
        return cosine_with_unit(floats_of(left), floats_of(right), self.view.dim)

    @cython.ccall
    def vectors(self, words: Any, known: bint = True) -> tuple:
        """The words' vectors (n, dim), and each one's index, which is -1 for an unseen word.

        A word that the model can give no vector gets zeros. With `known` off, all count as unseen.
        """
        self.require_vectors()
        call = self.start()
        for word in words:
            call.add_span(word)
        size = call.span_count
        out, indexes = new_vectors(size, self.view.dim), np.empty(size, INT64)
        rows, entries = floats_of(out), cast(pointer[int64_t], cnp.PyArray_DATA(indexes))
        view, reading = address(self.view), address(call.reading)
        with cython.nogil:
            write_words(view, call.spans, size, known, rows, entries, reading, address(call.work))
        self.finish(call)
        return out, indexes

    @cython.ccall
    def strict_vectors(self, words: Any) -> Any:
        """As `vectors`, but raises KeyError for the first word that the model can give no vector."""
        out, indexes = self.vectors(words)
        found = cast(pointer[int64_t], cnp.PyArray_DATA(indexes))
        for i in range(0 if self.view.composes or self.view.subwords.kind else len(out)):
            if found[i] < 0:
                raise KeyError(words[i])
        return out

    def rows(self, indexes: Any, unit: bint = False) -> Any:
        """The vectors of the words at `indexes`, a 1-D integer array."""
        return self.decode_rows(indexes, self.view.size, 0, unit)

    def bucket_rows(self, buckets: Any) -> Any:
        """The rows of `buckets`, after any folding; zeros for those that have none."""
        return self.decode_rows(buckets, self.view.ngrams.fold or self.view.ngrams.buckets, 1, False)

    def label_rows(self) -> Any:
        labels = self.view.classifier.labels.size
        return self.decode_rows(np.arange(labels), labels, 2, False)

    @cython.cfunc
    def decode_rows(self, indexes: Any, limit: Py_ssize_t, kind: cython.int, unit: bint) -> Any:
        self.require_vectors()
        indexes = np.array(indexes, INT64)
        size: Py_ssize_t = indexes.size
        at = cast(pointer[int64_t], data_of(indexes, INT64, size))
        for i in range(size):
            if not 0 <= at[i] < limit:
                raise IndexError(f"index {at[i]} is out of range")
        call, out = self.start(), new_vectors(size, self.view.dim)
        view, work, rows = address(self.view), address(call.work), floats_of(out)
        table = address(view.ngrams.table) if kind == 1 else address(view.classifier.output)
        watch = address(call.reading.watch)
        with cython.nogil:
            for i in range(size):
                spend(watch, 4)
                vector = rows + i * view.dim
                if kind == 0:
                    write_entry(view, entry_of_index(view, at[i], work), vector, work)
                else:
                    row = find_bucket(address(view.ngrams), at[i], work) if kind == 1 else at[i]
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
        size: Py_ssize_t = rows.size
        at = cast(pointer[int64_t], data_of(rows, INT64, size))
        call, ngrams = self.quick(), address(self.view.ngrams)
        for i in range(size):
            require(0 <= at[i] < (ngrams.fold or ngrams.buckets), "a bucket is out of range")
            at[i] = find_bucket(ngrams, at[i], address(call.work))
        self.finish(call)
        return rows

    @cython.cfunc
    def bind_frequencies(self) -> void:
        vocabulary, view = self.contents.vocabulary, address(self.view.frequencies)
        counts, ends = vocabulary.count_values, vocabulary.count_ends
        if counts is None or not counts.size:
            # A short list cannot show its order, and rank only settles which split to take.
            view.ranked = vocabulary.words.size < 1000 or vocabulary.words.ordered_by_frequency()
        else:
            view.runs = self.view.vocabulary.size if ends is None else ends.size
            if counts.dtype.kind not in "iu" or counts.itemsize < 4 or counts.shape != (view.runs,):
                raise FormatError(f"{self.name}: the file is damaged: its counts do not fit its words")
            if ends is not None:
                view.ends = cast(cython.p_uint, pin(ends, UINT32, view.runs, self.pinned))
            view.wide, view.total = counts.itemsize == 8, vocabulary.total_count()
            view.counts = pin(counts, counts.dtype, view.runs, self.pinned)
        self.has_frequencies = True
