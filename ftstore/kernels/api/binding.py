"""Turns a `Contents` into the C views that the kernels read, and Python text into bytes.

Every size that a kernel trusts is checked here, so a wrong header raises ValueError and never
leads outside an array. Nothing here reads an array's elements, except a source's `order` and a
codebook of pairs.
"""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, address, bint, cast, declare, p_float, p_uchar, p_void, pointer, void
from cython.cimports import numpy as cnp
from cython.cimports.cpython.bytes import PyBytes_AS_STRING, PyBytes_GET_SIZE
from cython.cimports.cpython.unicode import (
    PyUnicode_AsEncodedString,
    PyUnicode_DATA,
    PyUnicode_DecodeUTF8,
    PyUnicode_GET_LENGTH,
)
from cython.cimports.ftstore.kernels.api.strings import is_ascii_str
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t

from ftstore.kernels.api.names import LOSSES
from ftstore.kernels.base.arith import FULL_FLOAT, INT8, line_aligned
from ftstore.kernels.base.lanes.pair_book import PairBook, fill_pair_book
from ftstore.kernels.base.scratch import CACHE_LINE
from ftstore.kernels.base.spans import Span
from ftstore.kernels.search.cell_estimates import CELL_BLOCK
from ftstore.kernels.search.sketch_scan import SKETCH_BITS, SKETCH_WORDS
from ftstore.kernels.table.buckets import BLOCK_BUCKETS, NgramsView
from ftstore.kernels.table.fingerprints import FINGERPRINT_BYTES
from ftstore.kernels.table.rows import PartView, TableView, TierView, can_load_pairs
from ftstore.kernels.table.words import VocabularyView
from ftstore.kernels.text.space import PANEL, SpaceView, panel_rows
from ftstore.kernels.vectors.compose import HIERARCHICAL, CellsView, ClassifierView, IndexView
from ftstore.system.limits import MAX_DIM, MAX_FLORET_NGRAM, MAX_NGRAM, MAX_PARTS, MAX_ROWS, MAX_TIERS

cnp.import_array()

VALUE_TYPES = ("b", "e", "f")  # int8, float16 and float32
UINT32, INT32, INT64 = np.dtype(np.uint32), np.dtype(np.int32), np.dtype(np.int64)
UINT8, FLOAT32, FLOAT64 = np.dtype(np.uint8), np.dtype(np.float32), np.dtype(np.float64)

# The sizes that docs/format.md gives.
BYTE_VALUES = 256  # so many levels has a scale or a bound that is stored as a byte
BOUNDS_A_ROW = 2
GRID_VALUES = 5
MOST_RUNS = 4  # of subspaces
MOST_FLORET_HASHES = 4
MOST_CELLS = 2**16
SKETCH_WORD_BITS = 32
MOST_SKETCH_WORDS = 16  # in an index of cells, where they come in fours
ALLOWANCES_A_RECALL = 3

CODEBOOK_OVERREAD = declare(
    cython.const[cython.int], 16
)  # bytes that the quickest decoder reads past a codebook
MOST_SUMMED_CELLS = declare(cython.const[cython.int], 3)  # as many as `Terms` holds
SHORTEST_SUMMED_ROW = declare(cython.const[cython.int], 16)


@cython.ccall
def encode(word: Any) -> bytes:
    """A word's bytes. Bytes that are not UTF-8 travel through str as surrogate escapes."""
    if isinstance(word, bytes):
        return word if type(word) is bytes else bytes(word)
    if not isinstance(word, str):
        raise TypeError(f"expected a word or text as str or bytes, not {type(word).__name__}")
    try:
        return PyUnicode_AsEncodedString(word, b"utf-8", b"surrogateescape")
    except UnicodeEncodeError:
        # Half of an emoji, as cut text often has, must not fail a whole batch.
        return PyUnicode_AsEncodedString(word, b"utf-8", b"surrogatepass")


@cython.cfunc
@cython.inline
def decode(word: Span) -> str:
    return PyUnicode_DecodeUTF8(cast(cython.p_char, word.data), word.size, b"surrogateescape")


@cython.cfunc
@cython.inline
def view_bytes(word: Any, span: pointer[Span]) -> Any:
    """Point `span` at a word's bytes, and return the object that must outlive it."""
    if type(word) is str and is_ascii_str(word):  # which is its own UTF-8
        span.data, span.size = cast(p_uchar, PyUnicode_DATA(word)), PyUnicode_GET_LENGTH(word)
        return word
    # Not PyUnicode_AsUTF8: that would leave a second copy attached to each of the caller's strings.
    data = encode(word)
    span.data, span.size = cast(p_uchar, PyBytes_AS_STRING(data)), PyBytes_GET_SIZE(data)
    return data


@cython.cfunc
def require(holds: bint, what: str) -> void:
    if not holds:
        raise ValueError(what)


@cython.cfunc
def data_of(array: Any, dtype: Any, size: Py_ssize_t) -> p_void:
    """The elements of an aligned C-order array that has exactly this type and size."""
    if not isinstance(array, cnp.ndarray) or array.dtype != dtype or array.size != size:
        raise ValueError(f"expected an array of {size} {dtype} values")
    require(cnp.PyArray_ISCARRAY_RO(array), "expected an aligned array in C order")
    return cnp.PyArray_DATA(array)


@cython.cfunc
def pin(array: Any, dtype: Any, size: Py_ssize_t, pinned: list) -> p_void:
    """As `data_of`, but copies a source's small unaligned array, and keeps the array alive."""
    if isinstance(array, cnp.ndarray) and not cnp.PyArray_ISCARRAY_RO(array):
        array = array.copy()
    pinned.append(array)
    return data_of(array, dtype, size)


@cython.cfunc
def allocate(size: Py_ssize_t, pinned: list) -> p_void:
    """Zeros, from the start of a cache line, that last as long as `pinned`."""
    block = np.zeros(size + CACHE_LINE, UINT8)
    return line_aligned(pin(block, UINT8, block.size, pinned))


@cython.cfunc
@cython.exceptval(-1)
def record_stride(column: Any, records: Py_ssize_t) -> Py_ssize_t:
    require(
        isinstance(column, cnp.ndarray) and column.ndim == 2 and column.dtype.isnative, "rows are no matrix"
    )
    require(len(column) >= records and column.shape[1] > 0, "a tier has fewer rows than it claims")
    contiguous = records == 0 or column.shape[1] == 1 or column.strides[1] == column.itemsize
    require(contiguous and column.strides[0] >= 0, "a row is not contiguous")
    return column.strides[0]


@cython.cfunc
def bind_quantizer(view: pointer[PartView], part: Any) -> void:
    require(part.codes.dtype.char in ("B", "H"), "codes are not uint8 or uint16")
    require(0 < len(part.subspaces) <= MOST_RUNS, "a quantizer needs 1 to 4 runs of subspaces")
    for count, width in part.subspaces:
        require(0 < count <= MAX_DIM and 0 < width <= MAX_DIM, "a subspace is out of range")
        view.run_count[view.runs], view.run_width[view.runs] = count, width
        view.runs += 1
        view.subspaces += count
    require(view.subspaces == part.codes.shape[1], "a quantizer's codes and subspaces differ in number")
    view.centroids, codebook = part.centroids, part.codebook
    require(view.centroids > 0 and codebook.flags.c_contiguous, "a codebook is empty or scattered")
    view.codebook = cast(p_uchar, cnp.PyArray_DATA(codebook))
    whole = codebook.base  # for a file's section, all of the file
    if isinstance(whole, cnp.ndarray) and whole.flags.c_contiguous:
        end = cast(p_uchar, cnp.PyArray_DATA(whole)) + cast(Py_ssize_t, whole.nbytes)
        view.padded = view.codebook + cast(Py_ssize_t, codebook.nbytes) + CODEBOOK_OVERREAD <= end


@cython.cfunc
def bind_part(view: pointer[PartView], part: Any, records: Py_ssize_t, pinned: list) -> void:
    view.stride = record_stride(part.codes, records)
    view.codes = cast(p_uchar, cnp.PyArray_DATA(part.codes))
    view.code_bytes, view.in_basis, view.shared = part.codes.itemsize, bool(part.in_basis), bool(part.shared)
    if part.codebook is None:
        require(not part.subspaces, "subspaces without a codebook")
        values = part.codes
    else:
        bind_quantizer(view, part)
        values = part.codebook
    require(
        values.dtype.char in VALUE_TYPES and values.dtype.isnative, "values are not int8, float16 or float32"
    )
    view.element, view.width = values.itemsize, part.width
    if part.gain is not None:
        view.gain = cast(p_float, pin(part.gain, FLOAT32, view.width, pinned))
    if can_load_pairs(view):
        view.pair_book = cast(pointer[PairBook], allocate(cython.sizeof(PairBook), pinned))
        fill_pair_book(view.codebook, view.pair_book)


@cython.cfunc
def bind_scales(view: pointer[TierView], tier: Any, records: Py_ssize_t, pinned: list) -> void:
    view.scale_stride = record_stride(tier.scales, records)
    view.scales = cast(p_uchar, cnp.PyArray_DATA(tier.scales))
    wanted = "H" if tier.scale_levels is None else "B"
    require(tier.scales.dtype.char == wanted, "scales have the wrong type")
    if tier.scale_levels is not None:
        view.scale_levels = cast(p_float, pin(tier.scale_levels, FLOAT32, BYTE_VALUES, pinned))


@cython.cfunc
def bind_bounds(view: pointer[TierView], bounds: Any, pinned: list) -> void:
    view.bounds = cast(p_uchar, pin(bounds.codes, UINT8, BOUNDS_A_ROW * view.rows, pinned))
    view.bound_levels = cast(p_float, pin(bounds.levels, FLOAT32, BOUNDS_A_ROW * BYTE_VALUES, pinned))
    if bounds.lengths is not None:
        view.lengths = cast(p_float, pin(bounds.lengths, FLOAT32, view.rows, pinned))
    if bounds.grid is not None:
        view.grid = cast(p_float, pin(bounds.grid, FLOAT32, GRID_VALUES, pinned))


@cython.cfunc
@cython.exceptval(check=False)
def is_summable(part: pointer[PartView], gain: p_float) -> bint:
    """Whether it is a cell of int8 under this gain."""
    is_cell: bint = part.subspaces == 1 and part.element == INT8 and not part.in_basis
    return is_cell and part.width >= SHORTEST_SUMMED_ROW and part.gain != cython.NULL and part.gain == gain


@cython.cfunc
def find_summed_parts(view: pointer[TierView]) -> void:
    """Set `summed` and `fine`, if the tier has such parts."""
    cells: cython.int = 0
    while cells < min(view.part_count, MOST_SUMMED_CELLS) and is_summable(
        view.parts + cells, view.parts.gain
    ):
        cells += 1
    fine = cells
    while fine < view.part_count and view.parts[fine].in_basis:
        fine += 1
    if fine < view.part_count and view.parts[fine].element == FULL_FLOAT and view.parts[fine].gain:
        view.summed, view.fine = cells, fine


@cython.cfunc
def bind_tier(view: pointer[TierView], tier: Any, pinned: list) -> void:
    require(0 <= tier.rows <= MAX_ROWS and len(tier.parts) <= MAX_PARTS, "a tier is too large")
    view.rows, view.part_count = tier.rows, len(tier.parts)
    records: Py_ssize_t = view.rows
    if tier.order is not None and view.rows:
        view.order = cast(pointer[int64_t], pin(tier.order, INT64, view.rows, pinned))
        require(tier.order.min() >= 0, "a row's position is negative")
        records = tier.order.max() + 1
    if tier.scales is not None:
        bind_scales(view, tier, records, pinned)
    if tier.bounds is not None:
        bind_bounds(view, tier.bounds, pinned)
    view.parts = cast(pointer[PartView], allocate(view.part_count * cython.sizeof(PartView), pinned))
    for p in range(view.part_count):
        bind_part(view.parts + p, tier.parts[p], records, pinned)
    find_summed_parts(view)


@cython.cfunc
def bind_places(view: pointer[TableView], places: Any, pinned: list) -> void:
    view.places.limit, view.places.wide = view.rows, places.itemsize == UINT32.itemsize
    view.rows = places.size
    require(0 < view.rows <= MAX_ROWS and view.places.limit > 0, "a table's places have no rows")
    view.places.values = pin(places, UINT32 if view.places.wide else np.uint16, view.rows, pinned)
    for t in range(view.tier_count):
        view.tiers[t].places = view.places


@cython.cfunc
def bind_table(view: pointer[TableView], table: Any, dim: Py_ssize_t, pinned: list) -> void:
    require(len(table.tiers) <= MAX_TIERS, "a table has too many tiers")
    view.dim, view.tier_count = dim, len(table.tiers)
    if table.basis is not None:
        require(len(table.basis) <= MAX_DIM, "a basis is too large")
        view.rank = len(table.basis)
        view.basis = cast(p_float, pin(table.basis, FLOAT32, view.rank * dim, pinned))
    view.tiers = cast(pointer[TierView], allocate(view.tier_count * cython.sizeof(TierView), pinned))
    for t in range(view.tier_count):
        tier = view.tiers + t
        bind_tier(tier, table.tiers[t], pinned)
        tier.first = view.rows
        view.rows += tier.rows
        for p in range(tier.part_count):
            part = tier.parts + p
            require(
                part.width <= view.rank if part.in_basis else part.width == dim, "rows have the wrong width"
            )
    require(view.rows <= MAX_ROWS, "a table has too many rows")
    if table.places is not None:
        bind_places(view, table.places, pinned)


@cython.cfunc
def bind_fingerprints(view: pointer[TableView], columns: tuple) -> void:
    require(len(columns) == view.tier_count, "a tier has no fingerprints")
    for t in range(view.tier_count):
        tier, column = view.tiers + t, columns[t]
        require(column.shape == (tier.rows, FINGERPRINT_BYTES), "the fingerprints have a wrong shape")
        tier.fingerprints = cast(p_uchar, cnp.PyArray_DATA(column))
        tier.fingerprint_stride = record_stride(column, tier.rows)
    view.has_fingerprints = True


@cython.cfunc
def bind_list(view: pointer[VocabularyView], words: Any, pinned: list) -> void:
    view.size, view.data_size = words.size, words.data.size
    view.data = cast(p_uchar, pin(words.data, UINT8, view.data_size, pinned))
    view.offsets = cast(pointer[uint32_t], pin(words.offsets, UINT32, view.size + 1, pinned))


@cython.cfunc
def bind_words(view: pointer[VocabularyView], words: Any, slots: Any, pinned: list) -> void:
    require(0 <= words.size <= MAX_ROWS and words.size < slots.size < 2**32, "a vocabulary's size is wrong")
    bind_list(view, words, pinned)
    view.slot_count = slots.size
    view.slots = cast(pointer[uint32_t], pin(slots, UINT32, view.slot_count, pinned))
    view.index_mask = (1 << words.size.bit_length()) - 1


@cython.cfunc
def bind_floret(view: pointer[NgramsView], floret: Any) -> void:
    in_range = 0 < floret.hashes <= MOST_FLORET_HASHES and view.maxn <= MAX_FLORET_NGRAM
    require(in_range, "floret's hashing is out of range")
    require(len(floret.bow) == len(floret.eow) == 1, "a mark around a word is not one character")
    opening, closing = encode(floret.bow), encode(floret.eow)
    view.floret.hashes, view.floret.seed = floret.hashes, floret.seed
    view.floret.opening, view.floret.closing = len(opening), len(closing)
    for at, byte in enumerate(opening + closing):
        view.floret.marks[at] = byte


@cython.cfunc
def bind_hashing(view: pointer[NgramsView], ngrams: Any) -> void:
    require(
        0 < ngrams.buckets <= MAX_ROWS and 0 <= ngrams.fold <= ngrams.buckets, "the bucket count is wrong"
    )
    require(0 <= ngrams.minn < 2**31 and 0 <= ngrams.maxn <= MAX_NGRAM, "the n-gram lengths are out of range")
    view.minn, view.maxn, view.buckets, view.fold = ngrams.minn, ngrams.maxn, ngrams.buckets, ngrams.fold
    view.inverse, view.count_missing = 2**32 // int(ngrams.buckets), bool(ngrams.count_missing)
    view.floret.hashes = 0
    if ngrams.floret is not None:
        bind_floret(view, ngrams.floret)


@cython.cfunc
def bind_ngrams(view: pointer[NgramsView], ngrams: Any, dim: Py_ssize_t, pinned: list) -> void:
    bind_hashing(view, ngrams)
    require(ngrams.table.places is None, "buckets have places")
    bind_table(address(view.table), ngrams.table, dim, pinned)
    if ngrams.map is None:
        require(view.table.rows == ngrams.slots, "buckets and their rows differ in number")
        return
    blocks = (ngrams.slots + BLOCK_BUCKETS - 1) // BLOCK_BUCKETS
    size = (blocks + 1) * view.table.tier_count
    view.starts = cast(pointer[uint32_t], pin(ngrams.map.starts, UINT32, size, pinned))
    view.lows = cast(p_uchar, pin(ngrams.map.lows, UINT8, view.table.rows, pinned))


@cython.cfunc
def bind_classifier(view: pointer[ClassifierView], classifier: Any, dim: Py_ssize_t, pinned: list) -> void:
    require(classifier.loss in LOSSES, "the loss is unknown")
    require(0 <= classifier.word_ngrams <= MAX_NGRAM, "the word n-gram length is out of range")
    view.loss, view.word_ngrams = LOSSES[classifier.loss], classifier.word_ngrams
    view.root_divisor = classifier.root_divisor
    bind_words(address(view.labels), classifier.labels.words, classifier.labels.slots, pinned)
    bind_table(address(view.output), classifier.output, dim, pinned)
    require(view.output.rows == view.labels.size > 0, "labels and output rows differ in number")
    if view.loss == HIERARCHICAL:
        view.tree = cast(pointer[int32_t], pin(classifier.tree, INT32, 2 * view.labels.size - 2, pinned))


@cython.cfunc
def bind_index(
    view: pointer[IndexView], index: Any, dim: Py_ssize_t, words: Py_ssize_t, pinned: list
) -> void:
    require(0 < index.candidates <= MAX_ROWS, "the search index is malformed")
    view.axes = cast(p_float, pin(index.axes, FLOAT32, SKETCH_BITS * dim, pinned))
    view.centres = cast(p_float, pin(index.centres, FLOAT32, SKETCH_BITS, pinned))
    view.sketches = cast(pointer[uint32_t], pin(index.sketches, UINT32, SKETCH_WORDS * words, pinned))


@cython.cfunc
def bind_space(view: pointer[SpaceView], space: Any, pinned: list) -> void:
    bind_words(address(view.common), space.common.words, space.common.slots, pinned)
    view.weights = cast(p_float, pin(space.weights, FLOAT32, view.common.size, pinned))
    view.dim = view.width = space.mean.size
    view.full_size, view.mean = space.full_size, cast(p_float, pin(space.mean, FLOAT32, view.dim, pinned))
    if space.matrix is not None:
        require(0 < space.matrix.width <= MAX_DIM, "the width of the semantic space is out of range")
        view.width, view.triangular = space.matrix.width, bool(space.matrix.triangular)
        rows: Py_ssize_t = 0
        for number in range((view.width + PANEL - 1) // PANEL):
            rows += panel_rows(view, number * PANEL)
        view.panels = cast(p_float, pin(space.matrix.panels, FLOAT32, rows * PANEL, pinned))


@cython.cfunc
def bind_cells(
    view: pointer[CellsView], index: Any, dim: Py_ssize_t, words: Py_ssize_t, pinned: list
) -> void:
    view.count, view.width = len(index.centroids), len(index.axes) // SKETCH_WORD_BITS
    allowances, malformed = index.allowances, "the search index is malformed"
    require(0 < view.count <= MOST_CELLS, malformed)
    require(0 < view.width <= MOST_SKETCH_WORDS and view.width % 4 == 0, malformed)
    require(allowances.shape[1:] == (ALLOWANCES_A_RECALL,) and allowances.size, malformed)
    padded = (words + CELL_BLOCK - 1) // CELL_BLOCK * CELL_BLOCK
    view.axes = cast(p_uchar, pin(index.axes, np.int8, SKETCH_WORD_BITS * view.width * dim, pinned))
    view.centroids = cast(p_uchar, pin(index.centroids, np.int8, view.count * dim, pinned))
    view.sizes = cast(p_float, pin(index.sizes, FLOAT32, 2 * view.count, pinned))
    view.steps = cast(p_float, pin(index.steps, FLOAT32, 2, pinned))
    view.recalls = len(allowances)
    view.allowances = cast(p_float, pin(allowances, FLOAT32, allowances.size, pinned))
    view.starts = cast(pointer[uint32_t], pin(index.starts, UINT32, view.count + 1, pinned))
    view.words = cast(pointer[uint32_t], pin(index.words, UINT32, words, pinned))
    view.factors = cast(p_uchar, pin(index.factors, UINT8, padded, pinned))
    view.sketches = cast(pointer[uint32_t], pin(index.sketches, UINT32, padded * view.width, pinned))
