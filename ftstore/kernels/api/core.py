"""`Core`: the kernels bound to one model's arrays, with the calls that the package makes on them."""

import sys
from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, address, bint, cast, declare, pointer, void
from cython.cimports import numpy as cnp
from cython.cimports.ftstore.system.paging import Pager
from cython.cimports.ftstore.system.watch import Lookout
from cython.cimports.libc.stdint import int64_t

from ftstore.errors import ClosedError, FormatError, OptionError
from ftstore.kernels.api.binding import (
    INT64,
    UINT32,
    allocate,
    bind_cells,
    bind_classifier,
    bind_fingerprints,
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
from ftstore.kernels.api.call import Call, floats_of, new_vector, new_vectors
from ftstore.kernels.api.memos import Memos
from ftstore.kernels.api.rowless_binding import bind_rowless
from ftstore.kernels.api.subword_binding import bind_subwords
from ftstore.kernels.base.arith import cosine_with_unit, normalize
from ftstore.kernels.base.spans import Span
from ftstore.kernels.table.buckets import find_bucket
from ftstore.kernels.text.equipping import equip_call
from ftstore.kernels.text.tokens import Text
from ftstore.kernels.text.word_lists import write_words
from ftstore.kernels.vectors.compose import ModelView, write_vector
from ftstore.kernels.vectors.entries import word_of_index
from ftstore.kernels.vectors.errands import scout_spellings
from ftstore.kernels.vectors.lookups import (
    BUCKET_ROWS,
    LABEL_ROWS,
    WORD_ROWS,
    entry_of_word,
    has_word,
    index_of_word,
    turn_into_indexes,
    write_numbered_rows,
)
from ftstore.kernels.vectors.sums import LONG_WORD
from ftstore.system.limits import MAX_DIM
from ftstore.system.paging_kernels import Paging

FREE_THREADED = declare(bint, "free-threading" in sys.version)
# A shorter list of words cannot show whether the commonest come first.


@cython.final
@cython.cclass
class Core:
    """Immutable once made. A call in progress holds its Core, which holds the mapping."""

    view: ModelView
    pinned: list
    shared: Call  # see `quick`
    guards: tuple  # of the mappings that it reads
    lookouts: pointer[pointer[Lookout]]  # for each, the quick way to tell whether it needs a check
    has_frequencies: bint
    embeds_unseen: bint  # whether a word that is not stored has a vector
    memos: Memos
    known_words: list  # a token model's tables of recent words that no call is using
    scorer: "Core"  # None, or the classifier over its label scores
    of_rows: "Core"  # see `with_rows`
    own: object
    predict_only: bint
    contents = declare(object, visibility="readonly")
    name = declare(object, visibility="readonly")
    paging = declare(object, visibility="readonly")
    closed = declare(bint, visibility="public")
    shortcuts = declare(cython.ulonglong, visibility="public")  # that calls have taken, for tests

    def __init__(self, contents: Any, name: str = "model", own: Any = None, folded: bint = False) -> None:
        """`own` is the Contents of an overlay of users' own words, which are read first."""
        self.contents, self.name, self.own, self.pinned = contents, name, own, []
        self.bind_guards(contents.guards + (() if own is None else own.guards))
        self.paging = Paging(bool(contents.guards))
        self.view.pager = cast(pointer[Pager], cast(cython.size_t, self.paging.pager))
        self.bind_model(contents)
        if own is not None:
            self.bind_own_words(own)
            require(folded or self.view.own_words.rank == 0, "own words have a basis")
        self.place_coefficients()
        self.shared, self.memos, self.known_words = self.start(), Memos(), []
        if contents.scores is not None:
            if own is not None:
                own = own._replace(words=contents.folded_rows(own.words, self.label_rows()))
            self.scorer = Core(contents.folded(), name, own, True)

    @cython.cfunc
    def bind_model(self, contents: Any) -> void:
        view, pinned = address(self.view), self.pinned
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
        if contents.rowless is not None:
            is_plain = contents.classifier is None and contents.composes and not contents.raw
            require(is_plain, "this kind of model cannot have words without rows")
            bind_rowless(address(view.rowless), contents.rowless, view.vocabulary.size, pinned)
        view.size = view.vocabulary.size + view.rowless.size
        self.embeds_unseen = view.composes or contents.subwords is not None

    @cython.cfunc
    def bind_own_words(self, own: Any) -> void:
        view = address(self.view)
        bind_words(address(view.own_vocabulary), own.vocabulary.words, own.vocabulary.slots, self.pinned)
        bind_table(address(view.own_words), own.words, view.dim, self.pinned)
        require(view.own_words.rows == view.own_vocabulary.size, "own words and their rows differ in number")
        require(0 <= own.overlay.added <= view.own_vocabulary.size, "the count of added words is wrong")
        view.size += own.overlay.added

    @cython.cfunc
    def place_coefficients(self) -> void:
        """Give each table its own part of `Work.coefficients`."""
        view = address(self.view)
        view.ngrams.table.pending = view.words.rank
        view.own_words.pending = view.ngrams.table.pending + view.ngrams.table.rank
        view.classifier.output.pending = view.own_words.pending + view.own_words.rank

    @cython.cfunc
    def bind_guards(self, guards: tuple) -> void:
        self.guards = tuple([guard for guard in guards if guard.watch.lookout])
        size = len(self.guards) * cython.sizeof(cython.p_void)
        self.lookouts = cast(pointer[pointer[Lookout]], allocate(size, self.pinned))
        for i in range(len(self.guards)):
            self.lookouts[i] = cast(pointer[Lookout], cast(cython.size_t, self.guards[i].watch.lookout))

    def use_fingerprints(self, columns: tuple) -> None:
        """Those of the file that the contents were read from. This comes before any call."""
        self.pinned.append(columns)
        bind_fingerprints(address(self.view.words), columns)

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
        return not (self.view.raw or self.view.own_vocabulary.size or self.view.rowless.size)

    @property
    def with_rows(self) -> "Core":
        """The model less its words without rows. It serves to search the others, and has no true counts."""
        with cython.critical_section(self):
            core = self.of_rows
        if core is None:
            core = Core(self.contents._replace(rowless=None), self.name, self.own)
            with cython.critical_section(self):
                self.of_rows = core
        return core

    @property
    def shares_rows(self) -> bool:
        """Whether words that have one place in the table have the very same vector."""
        placed: bint = self.view.words.places.values != cython.NULL
        return placed and self.view.subwords.weights == cython.NULL and self.by_row

    @cython.ccall
    @cython.exceptval(-1, check=False)
    def check_files(self) -> cython.int:
        """Raises if a file has changed or failed. It follows the reads that it vouches for."""
        for i in range(len(self.guards)):
            if self.lookouts[i].is_suspect(self.lookouts[i]):
                self.guards[i].check()
        return 0

    def fetch(self, *arrays: Any) -> None:
        """Comes before Python reads the whole of some of the model's arrays. Any may be None."""
        for array in arrays:
            if array is not None:
                self.paging.fetch(cast(cython.size_t, cnp.PyArray_DATA(array)), array.nbytes)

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
        equip_call(address(self.view), address(call.reading), address(call.work), address(call.arena))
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
        out, call = new_vector(self.view.dim), self.quick()
        entry = entry_of_word(address(self.view), span, address(call.work))
        if entry < 0 and not self.embeds_unseen:
            self.finish(call)
            return None
        if span.size > LONG_WORD or self.view.subwords.kind:
            out = self.vectors((word,))[0][0]
        else:
            write_vector(address(self.view), entry, span, floats_of(out), address(call.work))
        if unit:
            normalize(floats_of(out), self.view.dim)
        self.finish(call)
        return out

    @cython.cfunc
    def has(self, word: Any) -> bint:
        span = declare(Span)
        _owner = view_bytes(word, address(span))
        call = self.quick()
        found: bint = has_word(address(self.view), span, address(call.work))
        self.finish(call)
        return found

    @cython.ccall
    def index(self, word: Any) -> Py_ssize_t:
        """A stored word's index, or -1."""
        span = declare(Span)
        _owner = view_bytes(word, address(span))
        call = self.quick()
        index = index_of_word(address(self.view), span, address(call.work))
        self.finish(call)
        return index

    def word(self, index: Py_ssize_t) -> str:
        if not 0 <= index < self.view.size:
            raise IndexError(f"word index {index} is out of range")
        call = self.quick()
        word = decode(word_of_index(address(self.view), index, address(call.work)))
        self.finish(call)
        return word

    def words(self, start: Py_ssize_t, stop: Py_ssize_t) -> list:
        call = self.start()
        view, work = address(self.view), address(call.work)
        scout_spellings(view, start, stop, work)
        words = [decode(word_of_index(view, i, work)) for i in range(max(start, 0), min(stop, view.size))]
        self.finish(call)
        return words

    def similarity(self, first: Any, second: Any) -> float:
        left, right = self.vector(first, True), self.vector(second)
        if left is None or right is None:
            raise KeyError(first if left is None else second)
        return cosine_with_unit(floats_of(left), floats_of(right), self.view.dim)

    @cython.ccall
    def vectors(self, words: Any, known: bint = True, numbered: bint = True) -> tuple:
        """The words' vectors (n, dim), and each one's index, which is -1 for an unseen word.

        A word that the model can give no vector gets zeros. With `known` off, all count as unseen.
        With `numbered` off, which is quicker, an index only tells whether the word has a row.
        """
        self.require_vectors()
        call, listed = self.start(), declare(Text)
        call.list_words(words, False, address(listed))
        size = listed.count
        out, indexes = new_vectors(size, self.view.dim), np.empty(size, INT64)
        rows, entries = floats_of(out), cast(pointer[int64_t], cnp.PyArray_DATA(indexes))
        view, reading, work = address(self.view), address(call.reading), address(call.work)
        with cython.nogil:
            write_words(view, listed.spans, size, known, rows, entries, reading, work)
            if known and numbered:
                turn_into_indexes(view, listed.spans, entries, size, work, address(reading.watch))
        self.finish(call)
        return out, indexes

    @cython.ccall
    def strict_vectors(self, words: Any) -> Any:
        """As `vectors`, but raises KeyError for the first word that the model can give no vector."""
        out, indexes = self.vectors(words, True, False)
        if not self.embeds_unseen:
            found = cast(pointer[int64_t], cnp.PyArray_DATA(indexes))
            for i in range(len(out)):
                if found[i] < 0:
                    raise KeyError(words[i])
        return out

    def rows(self, indexes: Any, unit: bint = False) -> Any:
        """The vectors of the words at `indexes`, a 1-D integer array."""
        return self.decode_rows(WORD_ROWS, indexes, self.view.size, unit)

    def bucket_rows(self, buckets: Any) -> Any:
        """The rows of `buckets`, after any folding; zeros for those that have none."""
        return self.decode_rows(
            BUCKET_ROWS, buckets, self.view.ngrams.fold or self.view.ngrams.buckets, False
        )

    def label_rows(self) -> Any:
        labels = self.view.classifier.labels.size
        return self.decode_rows(LABEL_ROWS, np.arange(labels), labels, False)

    @cython.cfunc
    def decode_rows(self, kind: cython.int, indexes: Any, limit: Py_ssize_t, unit: bint) -> Any:
        self.require_vectors()
        indexes = np.array(indexes, INT64)
        size: Py_ssize_t = indexes.size
        at = cast(pointer[int64_t], data_of(indexes, INT64, size))
        for i in range(size):
            if not 0 <= at[i] < limit:
                raise IndexError(f"index {at[i]} is out of range")
        call, out = self.start(), new_vectors(size, self.view.dim)
        view, work, rows = address(self.view), address(call.work), floats_of(out)
        watch = address(call.reading.watch)
        with cython.nogil:
            write_numbered_rows(view, kind, at, size, unit, rows, work, watch)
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
    def need_frequencies(self) -> void:
        with cython.critical_section(self):
            if not self.has_frequencies:
                self.bind_frequencies()

    @cython.cfunc
    def bind_frequencies(self) -> void:
        vocabulary, view = self.contents.vocabulary, address(self.view.frequencies)
        counts, ends = vocabulary.count_values, vocabulary.count_ends
        if counts is None or not counts.size:
            view.ranked = vocabulary.words.rank_settles_splits()
        else:
            self.fetch(counts, ends)
            view.runs = self.contents.word_count if ends is None else ends.size
            if counts.dtype.kind not in "iu" or counts.itemsize < 4 or counts.shape != (view.runs,):
                raise FormatError(f"{self.name}: the file is damaged: its counts do not fit its words")
            if ends is not None:
                view.ends = cast(cython.p_uint, pin(ends, UINT32, view.runs, self.pinned))
            view.wide, view.total = counts.itemsize == 8, vocabulary.total_count()
            view.counts = pin(counts, counts.dtype, view.runs, self.pinned)
        self.has_frequencies = True
