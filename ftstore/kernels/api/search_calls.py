"""The search kernels' entry points."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, address, bint, cast, declare, p_float, pointer, sizeof
from cython.cimports.ftstore.kernels.base.hints import prefetch
from cython.cimports.libc.stdint import int64_t

from ftstore.kernels.api.binding import FLOAT32, INT64, data_of, decode, require
from ftstore.kernels.api.call import Call
from ftstore.kernels.api.core import Core
from ftstore.kernels.base.arith import cosine_with_unit
from ftstore.kernels.base.heap import Heap, Scored, offer_word, sort_scored
from ftstore.kernels.base.scratch import take
from ftstore.kernels.search.batch_scan import Heaps, find_for_many, has_byte_products, keep_best_scores
from ftstore.kernels.search.cell_scan import find_by_cells
from ftstore.kernels.search.every_cosine import Cosines, fill_row_cosines, fill_word_cosines
from ftstore.kernels.search.exact_scan import find_nearest
from ftstore.kernels.search.rowless_scan import find_nearest_rowless
from ftstore.kernels.search.shared_rows import FoundRow, find_nearest_rows, find_words_of_rows
from ftstore.kernels.search.sketch_scan import find_by_sketches
from ftstore.kernels.search.task import Search
from ftstore.kernels.table.rowless import rows_before_index
from ftstore.kernels.vectors.entries import index_of_entry, word_of_index
from ftstore.kernels.vectors.errands import scout_found_words

SCORED = np.dtype([("score", np.float32), ("index", np.int32)])
HAS_BYTE_PRODUCTS = has_byte_products()
MAX_BATCH_DIM = 16384  # above it, a sum of products of bytes could overflow
OUT_OF_RANGE = "a search is out of range"


@cython.cfunc
def search_of(core: Core, call: Call) -> Search:
    return Search(address(core.view), address(call.work), address(call.reading.watch), address(call.arena))


@cython.cfunc
def empty_heap(call: Call, k: Py_ssize_t) -> Heap:
    return Heap(cast(pointer[Scored], take(address(call.arena), k + 1, sizeof(Scored))), 0, k)


@cython.cfunc
def view_heaps(heaps: Any, sizes: Any, queries: Py_ssize_t) -> Heaps:
    """`heaps` is SCORED (queries, k + 1), and `sizes` is int64 (queries,), at first zeros."""
    room: Py_ssize_t = heaps.shape[1]
    entries = cast(pointer[Scored], data_of(heaps, SCORED, queries * room))
    return Heaps(entries, cast(pointer[int64_t], data_of(sizes, INT64, queries)), queries, room)


@cython.cfunc
def scored_pairs(entries: pointer[Scored], count: Py_ssize_t) -> list:
    return [(entries[i].score, entries[i].index) for i in range(count)]


def nearest(
    core: Core, query: Any, k: Py_ssize_t, start: Py_ssize_t, stop: Py_ssize_t, effort: Any = None
) -> list:
    """The k (cosine, index) pairs nearest a unit query among words [start, stop), in no order.

    `effort` uses the search index: how many sketches' words to read, or the recall to ask of cells.
    """
    view = address(core.view)
    require(0 < k <= view.size and start >= 0 and not view.rowless.size, OUT_OF_RANGE)
    unit = cast(p_float, data_of(query, FLOAT32, view.dim))
    call = core.start()
    search, heap = search_of(core, call), empty_heap(call, k)
    if view.cells.count and effort is not None:
        recall: cython.float = effort
        with cython.nogil:
            find_by_cells(address(search), unit, address(heap), start, stop, recall)
    elif view.index.sketches != cython.NULL and effort:
        candidates: Py_ssize_t = min(effort, view.size)
        require(candidates > 0, OUT_OF_RANGE)
        with cython.nogil:
            find_by_sketches(address(search), unit, address(heap), start, stop, candidates)
    else:
        with cython.nogil:
            find_nearest(address(search), unit, address(heap), start, stop)
    core.finish(call)
    return scored_pairs(heap.entries, heap.size)


def index_with_rows(core: Core, index: Py_ssize_t) -> int:
    """Where the words from `index` on start in `core.with_rows`."""
    rowless = address(core.view.rowless)
    require(0 <= index <= core.view.size, OUT_OF_RANGE)
    if index >= rowless.words:
        return index - rowless.size
    call = core.quick()
    rows = rows_before_index(rowless, index, address(call.work))
    core.finish(call)
    return rows


def nearest_rowless(
    core: Core,
    query: Any,
    k: Py_ssize_t,
    start: Py_ssize_t,
    stop: Py_ssize_t,
    found: list,
    witnesses: cython.int,
) -> list:
    """As `nearest`, for a model with words that have no row. `found` is the answer of `core.with_rows`."""
    view = address(core.view)
    require(0 < k <= view.size and 0 <= start <= stop and view.rowless.size and witnesses >= 0, OUT_OF_RANGE)
    unit = cast(p_float, data_of(query, FLOAT32, view.dim))
    call = core.start()
    search, heap = search_of(core, call), empty_heap(call, k)
    for score, entry in found:
        require(0 <= entry < view.size - view.rowless.size, OUT_OF_RANGE)
        offer_word(address(heap), score, index_of_entry(view, entry, search.work))
    with cython.nogil:
        find_nearest_rowless(address(search), unit, address(heap), start, stop, witnesses)
    core.finish(call)
    return scored_pairs(heap.entries, heap.size)


def nearest_rows(core: Core, query: Any, k: Py_ssize_t, start: Py_ssize_t, stop: Py_ssize_t) -> list:
    """As `nearest`, but among the table's rows [start, stop), as if each were one word's."""
    require(0 < k <= core.view.size and start >= 0 and core.shares_rows, OUT_OF_RANGE)
    unit = cast(p_float, data_of(query, FLOAT32, core.view.dim))
    call = core.start()
    search, heap = search_of(core, call), empty_heap(call, k)
    with cython.nogil:
        find_nearest_rows(address(search), unit, address(heap), start, stop)
    core.finish(call)
    return scored_pairs(heap.entries, heap.size)


def words_of_rows(core: Core, rows: list, k: Py_ssize_t) -> list:
    """From (cosine, row) pairs, the (cosine, index) pairs of the first k words of each row."""
    require(0 < k <= core.view.size and core.shares_rows, OUT_OF_RANGE)
    call, count = core.start(), len(rows)
    search = search_of(core, call)
    found = cast(pointer[FoundRow], take(search.arena, count, sizeof(FoundRow)))
    for i in range(count):
        score, row = rows[i]
        found[i] = FoundRow(row, k, score)
    words = cast(pointer[Scored], take(search.arena, min(count * k, core.view.size), sizeof(Scored)))
    size = find_words_of_rows(address(search), found, count, words)
    core.finish(call)
    return scored_pairs(words, size)


def nearest_to_many(
    core: Core, queries: Any, start: Py_ssize_t, stop: Py_ssize_t, heaps: Any, sizes: Any
) -> None:
    """Fold the words [start, stop) into each unit query's heap. See `view_heaps`."""
    require(0 <= start <= stop <= core.view.size and core.view.dim <= MAX_BATCH_DIM, OUT_OF_RANGE)
    best = view_heaps(heaps, sizes, len(queries))
    units = cast(p_float, data_of(queries, FLOAT32, best.count * core.view.dim))
    call = core.start()
    search = search_of(core, call)
    with cython.nogil:
        find_for_many(address(search), units, address(best), start, stop)
    core.finish(call)


def keep_best(scores: Any, first: Py_ssize_t, heaps: Any, sizes: Any) -> None:
    """Fold `scores` (queries, words), whose words start at index `first`, into each query's heap."""
    best = view_heaps(heaps, sizes, len(scores))
    words: Py_ssize_t = scores.shape[1]
    values = cast(p_float, data_of(scores, FLOAT32, best.count * words))
    with cython.nogil:
        keep_best_scores(values, words, first, address(best))


def write_cosines(
    core: Core, queries: Any, first: Py_ssize_t, size: Py_ssize_t, out: Any, at: Py_ssize_t
) -> None:
    """The cosines of unit `queries` to `size` rows from `first` on, into `out` (queries, n) from column `at`.

    They are the table's stored rows, unless the model is raw or has own words: then they are its words.
    """
    view = address(core.view)
    by_row: bint = core.by_row
    rows = view.words.places.limit if by_row and view.words.places.values != cython.NULL else view.size
    cosines = declare(Cosines)
    cosines.count, cosines.stride, cosines.first = len(queries), out.shape[1], first
    require(0 <= first <= rows - size and 0 <= at <= cosines.stride - size, OUT_OF_RANGE)
    cosines.units = cast(p_float, data_of(queries, FLOAT32, cosines.count * view.dim))
    cosines.out = cast(p_float, data_of(out, FLOAT32, cosines.count * cosines.stride)) + at
    call = core.start()
    search = search_of(core, call)
    with cython.nogil:
        if by_row:
            fill_row_cosines(address(search), address(cosines), size)
        else:
            fill_word_cosines(address(search), address(cosines), size)
    core.finish(call)


def ranked(core: Core, found: list, excluded: frozenset, topn: Py_ssize_t) -> list:
    """The best (word, cosine) pairs among (cosine, index) pairs. Of equals, the lower index goes first."""
    view, call = address(core.view), core.start()
    entries = cast(pointer[Scored], take(address(call.arena), len(found), sizeof(Scored)))
    count: Py_ssize_t = 0
    for score, index in found:
        if index not in excluded:
            entries[count] = Scored(score, index)
            require(0 <= entries[count].index < view.size, OUT_OF_RANGE)
            prefetch(view.vocabulary.offsets + entries[count].index)
            count += 1
    sort_scored(entries, count)
    count, work = min(count, topn), address(call.work)
    if not view.rowless.size:  # or an index is no entry
        scout_found_words(view, entries, count, work)
    for i in range(count):
        prefetch(word_of_index(view, entries[i].index, work).data)
    pairs = [(decode(word_of_index(view, entries[i].index, work)), entries[i].score) for i in range(count)]
    core.finish(call)
    return pairs


def score_words(core: Core, query: Any, indexes: list) -> list:
    """The (cosine, index) pairs of these words."""
    rows = core.rows(indexes)
    unit, dim = cast(p_float, data_of(query, FLOAT32, core.view.dim)), core.view.dim
    values = cast(p_float, data_of(rows, FLOAT32, len(indexes) * dim))
    return [(cosine_with_unit(unit, values + i * dim, dim), indexes[i]) for i in range(len(indexes))]
