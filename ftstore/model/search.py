"""Nearest neighbours: building a query as gensim does, and sharing the scan out."""

import math
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from ftstore import kernels
from ftstore.errors import OptionError
from ftstore.format.contents import CellIndex
from ftstore.model import rules
from ftstore.model.geometry import unit_vector
from ftstore.system import parallel

Neighbours = list[tuple[str, float]]
Found = list[tuple[float, int]]  # cosines and indexes, in no order

_NUMBERS = (float, int, Real, np.bool_)  # the plain types first, as they are quicker to test
_WORDS_PER_THREAD = 50_000  # fewer are scanned before a thread has started
_QUERIES_FOR_PRODUCT = 64  # from here on, decoding each row once for a matrix product can pay
_UNBOUNDED_QUERIES_FOR_PRODUCT = 3  # without bounds, every single search decodes each row
_ROWLESS_QUERIES_FOR_PRODUCT = 12  # composing a word takes about as long as bounding it so many times
_QUERIES_PER_PRODUCT = 1024
_LEAST_BYTES_DIM = 16  # for a product of bytes
_BLAS_BLOCK_ROWS = 1024
_BLAS_EXTRA_ROWS = 4  # to keep from BLAS, whose rounding may swap near ties
_BLAS_ROUNDING = 2e-6  # of a cosine
_ROWS_PER_CALL = 500_000  # of every word's score: a few ms between looks for Ctrl-C
# What `approximate=True` asks for, and what a sketch index's candidates were measured at.
_USUAL_RECALL = 0.983
_USUAL_WITNESSES = 8  # for that recall among words without rows: see kernels/search/rowless_scan.py
_MOST_WITNESSES = 10_000  # more than any sample has, so the search is exact


class Query(NamedTuple):
    vector: np.ndarray  # float32; unit length, or zeros
    excluded: frozenset[int]  # the query's own words


class RowlessEffort(NamedTuple):
    """The plan for a model in which some words have no row."""

    with_rows: "Effort"
    witnesses: int  # 0: exact


Effort = float | int | RowlessEffort | None


def word_span(size: int, clip_start: int, clip_end: int | None, restrict_vocab: int | None) -> range:
    if restrict_vocab:
        clip_start, clip_end = 0, restrict_vocab
    return range(size)[clip_start : clip_end or size]


def make_query(core: kernels.Core, positive: Any, negative: Any) -> Query:
    core.require_vectors()
    if not core.size:
        raise OptionError(
            f"{core.name}: there is nothing to search, as this model has n-grams and stores no words; "
            "build it with vocab or corpus"
        )
    if type(positive) is int and core.contents.subwords is None:
        positive = core.word(positive)
    # The usual query needs no arithmetic.
    if type(positive) is str and negative is None and core.contents.subwords is None:
        if (vector := core.vector(positive, True)) is None:
            raise KeyError(positive)
        if not math.isfinite(vector.dot(vector)):
            raise OptionError("a query's vectors and weights must be finite")
        return Query(vector, frozenset({core.index(positive)} - {-1}))
    terms = [_weighted(term, 1.0) for term in terms_of(positive)]
    terms += [_weighted(term, -1.0) for term in terms_of(negative)]
    if not terms:
        raise OptionError("a search needs at least one word or vector")
    total, excluded = np.zeros(core.contents.dim), set()
    for key, weight in terms:
        if not math.isfinite(weight):
            raise OptionError("a query's vectors and weights must be finite")
        if core.contents.subwords is not None and isinstance(key, Integral | str | bytes):
            vector, own = _token_term(core, key)
            total += weight * vector.astype(np.float64)
            excluded.add(own)
            continue
        if isinstance(key, Integral):
            key = core.word(int(key))
        if isinstance(key, str | bytes):
            vector = core.vector(key, True)
            if vector is None:
                raise KeyError(key)
            total += weight * vector.astype(np.float64)
            excluded.add(core.index(key))
        elif np.shape(key) == total.shape:
            total += weight * np.asarray(key, np.float64)
        else:
            raise OptionError(f"a query vector must have shape {total.shape}, not {np.shape(key)}")
    if not np.isfinite(total).all():
        raise OptionError("a query's vectors and weights must be finite")
    return Query(unit_vector(total), frozenset(excluded - {-1}))


def _token_term(core: kernels.Core, key: Any) -> tuple[np.ndarray, int]:
    """A token model's unit vector for an index or a word, and the token that it is, or -1 if several."""
    if not isinstance(key, Integral) and _spells_bytes(core, key):
        key = core.index(key)
    if isinstance(key, Integral):
        return core.rows([key], True)[0], int(key)
    (tokens,) = kernels.tokenize(core, (key,), rules.resolve(core.contents, lower=False), True)
    return core.vector(key, True), tokens[0] if len(tokens) == 1 else -1


def _spells_bytes(core: kernels.Core, key: Any) -> bool:
    """Whether `key` is a byte-level token such as "Ġhouse", which as a text would be split into others.

    One letter, such as "é", is a word.
    """
    if core.contents.subwords.byte_level is None or not isinstance(key, str):
        return False
    return len(key) > 1 and not key.isascii() and core.index(key) >= 0


def terms_of(value: Any) -> list[Any]:
    if value is None:
        return []
    if isinstance(value, str | bytes | Integral) or (isinstance(value, np.ndarray) and _is_vector(value)):
        return [value]
    terms = list(value)
    # Whole numbers alone are words' indexes, as in gensim.
    return (
        [terms] if all(isinstance(term, Real) for term in terms) and any(map(_is_fraction, terms)) else terms
    )


def _is_fraction(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, Integral)


def _is_vector(array: np.ndarray) -> bool:
    return array.ndim == 1 and array.dtype.kind in "fiu"


def _weighted(term: Any, sign: float) -> tuple[Any, float]:
    """As in gensim, a stated weight is used as it is, among the negative terms too."""
    if (
        isinstance(term, tuple | list)
        and len(term) == 2
        and isinstance(term[1], Real)
        and not _is_fraction(term[0])
    ):
        return term[0], float(term[1])
    return term, sign


def plan(core: kernels.Core, approximate: float, topn: int, span: range) -> Effort:
    """How to use the index: a recall for its cells, or a count of its sketches. None for an exact search."""
    if not approximate:
        return None
    if not (isinstance(approximate, _NUMBERS) and 0 <= approximate <= 1):
        raise OptionError(f"approximate must be True, False or a recall between 0 and 1, not {approximate!r}")
    recall = _USUAL_RECALL if approximate is True or approximate is np.True_ else float(approximate)
    if core.contents.rowless is not None:
        with_rows = plan(core.with_rows, approximate, topn, _span_with_rows(core, span))
        return RowlessEffort(with_rows, _witnesses(recall))
    index, wanted, words = core.contents.search_index, topn + 1, len(span)
    if index is None or recall == 1:
        return None
    if type(index) is CellIndex:
        worthwhile = 4 * words > core.size and 100 * wanted < words
        highest_recall = index.allowances.item(-1, 0)
        return recall if worthwhile and recall <= highest_recall else None
    more = max(1.0, topn / 10) * (1 - _USUAL_RECALL) / (1 - recall)
    candidates = int(index.candidates * more**0.7) + 10 * wanted
    # Past that share of the words, the exact scan is as quick.
    return candidates if 8 * candidates < words else None


def _witnesses(recall: float) -> int:
    if recall == 1:
        return 0
    return min(math.ceil(_USUAL_WITNESSES * ((1 - _USUAL_RECALL) / (1 - recall)) ** 0.7), _MOST_WITNESSES)


def _shares(span: range, threads: int | None, least: int) -> list[range]:
    count = max(1, min(parallel.thread_count(threads), len(span) // least))
    return [span[part] for part in parallel.slices(len(span), -(-len(span) // count))]


def _scan(
    nearest: Callable[..., Found],
    core: kernels.Core,
    vector: np.ndarray,
    wanted: int,
    span: range,
    threads: int | None,
) -> Found:
    parts = _shares(span, threads, _WORDS_PER_THREAD)
    results = parallel.run(
        lambda part: nearest(core, vector, wanted, part.start, part.stop), parts, len(parts)
    )
    return [pair for result in results for pair in result]


def _by_shared_rows(core: kernels.Core, vector: np.ndarray, wanted: int, threads: int | None) -> Found:
    """Nothing if the rows that beat all others have too few words: they may tie, or belong to no word."""
    every_row = range(sum(tier.rows for tier in core.contents.words.tiers))
    rows = sorted(_scan(kernels.nearest_rows, core, vector, min(wanted + 1, core.size), every_row, threads))
    if len(rows) > wanted:
        rows = [pair for pair in rows[-wanted:] if pair[0] > rows[-wanted - 1][0]]
    found = kernels.words_of_rows(core, rows, wanted)
    return found if len(found) >= wanted else []


def _span_with_rows(core: kernels.Core, span: range) -> range:
    return range(kernels.index_with_rows(core, span.start), kernels.index_with_rows(core, span.stop))


def _nearest(
    core: kernels.Core,
    vector: np.ndarray,
    wanted: int,
    span: range,
    effort: Effort,
    threads: int | None,
) -> Found:
    if core.contents.rowless is not None:
        # The words with rows go first, so that few of the others can still be neighbours.
        rows = _span_with_rows(core, span)
        effort, witnesses = effort if isinstance(effort, RowlessEffort) else (None, 0)
        found = (
            _nearest(core.with_rows, vector, min(wanted, len(rows)), rows, effort, threads) if rows else []
        )
        return kernels.nearest_rowless(core, vector, wanted, span.start, span.stop, found, witnesses)
    if effort is not None:
        return kernels.nearest(core, vector, wanted, span.start, span.stop, effort)
    by_rows = core.shares_rows and len(span) == core.size
    found = _by_shared_rows(core, vector, wanted, threads) if by_rows else []
    return found or _scan(kernels.nearest, core, vector, wanted, span, threads)


def neighbours(
    core: kernels.Core, query: Query, topn: int, span: range, effort: Effort, threads: int | None
) -> Neighbours:
    vector, excluded = query
    wanted = min(topn + len(excluded), len(span))
    if topn < 1 or not wanted or not vector.dot(vector):
        return []
    found = _nearest(core, vector, wanted, span, effort, threads)
    return kernels.ranked(core, found, excluded, min(topn, wanted))


def batch_neighbours(
    core: kernels.Core,
    queries: Sequence[Query],
    topn: int,
    span: range,
    approximate: float,
    threads: int | None,
) -> list[Neighbours]:
    effort = plan(core, approximate, topn, span)
    bounded = all(tier.bounds is not None for tier in core.contents.words.tiers)
    few = len(queries) < (_QUERIES_FOR_PRODUCT if bounded else _UNBOUNDED_QUERIES_FOR_PRODUCT)
    if core.contents.rowless is not None:
        one_by_one = len(queries) < _ROWLESS_QUERIES_FOR_PRODUCT
    else:
        one_by_one = few or effort is not None
    if one_by_one or topn < 1 or not span:
        return parallel.run(lambda query: neighbours(core, query, topn, span, effort, 1), queries, threads)
    groups = parallel.slices(len(queries), _QUERIES_PER_PRODUCT)
    return [result for group in groups for result in _by_product(core, queries[group], topn, span, threads)]


def _by_product(
    core: kernels.Core, queries: Sequence[Query], topn: int, span: range, threads: int | None
) -> list[Neighbours]:
    """Decode each row once, for a product with all the queries: of bytes if the CPU can, else by BLAS."""
    wanted = min(topn + max(len(query.excluded) for query in queries), len(span))
    vectors = np.stack([query.vector for query in queries])
    # Bytes cannot tell apart rows that are mostly their common part.
    bytes_serve = core.contents.words.basis is None and _LEAST_BYTES_DIM <= core.dim <= kernels.MAX_BATCH_DIM
    if kernels.HAS_BYTE_PRODUCTS and bytes_serve:
        found = _by_bytes(core, vectors, wanted, span, threads)
    else:
        found = _by_blas(core, vectors, wanted, span)  # which has its own threads
    return [
        kernels.ranked(core, pairs, query.excluded, min(topn, wanted)) if query.vector.any() else []
        for pairs, query in zip(found, queries, strict=True)
    ]


def _empty_heaps(count: int, kept: int) -> tuple[np.ndarray, np.ndarray]:
    """The entries and the sizes of `count` heaps. Each needs room for one more than it keeps."""
    return np.zeros((count, kept + 1), kernels.SCORED), np.zeros(count, np.int64)


def _by_bytes(
    core: kernels.Core, vectors: np.ndarray, wanted: int, span: range, threads: int | None
) -> list[Found]:
    def search(part: range) -> list[Found]:
        heaps, sizes = _empty_heaps(len(vectors), wanted)
        kernels.nearest_to_many(core, vectors, part.start, part.stop, heaps, sizes)
        return [heap[:size].tolist() for heap, size in zip(heaps, sizes, strict=True)]

    parts = _shares(span, threads, _WORDS_PER_THREAD // 10)
    by_query = zip(*parallel.run(search, parts, len(parts)), strict=True)
    return [[pair for pairs in by_part for pair in pairs] for by_part in by_query]


def _by_blas(core: kernels.Core, vectors: np.ndarray, wanted: int, span: range) -> list[Found]:
    heaps, sizes = _empty_heaps(len(vectors), wanted + _BLAS_EXTRA_ROWS)
    for at in parallel.slices(len(span), min(_BLAS_BLOCK_ROWS, parallel.block_rows(core.dim))):
        block = span[at]
        rows = core.rows(np.arange(block.start, block.stop), True)
        kernels.keep_best(vectors @ rows.T, block.start, heaps, sizes)
    return [
        _rescored(core, vector, heap[:size], wanted, span)
        for vector, heap, size in zip(vectors, heaps, sizes, strict=True)
    ]


def _rescored(core: kernels.Core, vector: np.ndarray, kept: np.ndarray, wanted: int, span: range) -> Found:
    """BLAS sums in an order of its own, so the few that are left are scored as any search scores them."""
    scores = np.sort(kept["score"])
    tie_may_reach_further = len(kept) < len(span) and scores[_BLAS_EXTRA_ROWS] - scores[0] < _BLAS_ROUNDING
    if tie_may_reach_further:
        return _nearest(core, vector, wanted, span, None, 1)
    return kernels.score_words(core, vector, kept["index"].tolist())


def cosines(core: kernels.Core, vectors: np.ndarray, span: range, threads: int | None = None) -> np.ndarray:
    """The cosine of each unit vector (n, dim) with each word of `span`, as float32 (n, words)."""
    table, rows = core.contents.words, span
    places = table.places if core.by_row else None
    if places is not None:
        rows = range(sum(tier.rows for tier in table.tiers))
    units, out = np.ascontiguousarray(vectors, np.float32), np.empty((len(vectors), len(rows)), np.float32)
    shares = _shares(rows, threads, _WORDS_PER_THREAD // 5) if rows else []
    parts = [share[at] for share in shares for at in parallel.slices(len(share), _ROWS_PER_CALL)]
    parallel.run(
        lambda part: kernels.write_cosines(core, units, part.start, len(part), out, part.start - rows.start),
        parts,
        threads,
    )
    if places is not None:
        out = out.take(places[span.start : span.stop], axis=1, mode="clip")
        core.check_files()
    return out
