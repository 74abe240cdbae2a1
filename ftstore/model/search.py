"""Nearest neighbours: building a query as gensim does, and sharing the scan out."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from ftstore import kernels
from ftstore.errors import OptionError
from ftstore.model import rules
from ftstore.system import parallel

Neighbours = list[tuple[str, float]]

_WORDS_PER_THREAD = 50_000  # fewer are scanned before a thread has started
_QUERIES_FOR_PRODUCT = 64  # from here on, decoding each row once for a matrix product can pay
_QUERIES_PER_PRODUCT = 1024
_BLOCK_VALUES = 300_000


class Query(NamedTuple):
    vector: np.ndarray  # float32; unit length, or zeros
    excluded: frozenset[int]  # the query's own words


def word_span(size: int, clip_start: int, clip_end: int | None, restrict_vocab: int | None) -> range:
    if restrict_vocab:
        clip_start, clip_end = 0, restrict_vocab
    return range(size)[clip_start : clip_end or size]


def unit(vector: np.ndarray) -> np.ndarray:
    vector = vector.astype(np.float64) / (np.abs(vector).max() or 1)
    return (vector / (np.sqrt(vector @ vector) or 1)).astype(np.float32)


def make_query(core: kernels.Core, positive: Any, negative: Any) -> Query:
    if not core.size:
        raise OptionError(
            f"{core.name}: there is nothing to search, as this model has n-grams and stores no words; "
            "build it with vocab or corpus"
        )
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
    return Query(unit(total), frozenset(excluded - {-1}))


def _token_term(core: kernels.Core, key: Any) -> tuple[np.ndarray, int]:
    """A token model's unit vector for an index or a word, and the token that it is, or -1 if several."""
    if isinstance(key, Integral):
        return core.rows([key], True)[0], int(key)
    (tokens,) = kernels.tokenize(core, (key,), rules.resolve(core.contents, lower=False), True)
    return core.vector(key, True), tokens[0] if len(tokens) == 1 else -1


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


def neighbours(
    core: kernels.Core, query: Query, topn: int, span: range, approximate: bool, threads: int | None
) -> Neighbours:
    wanted = min(topn + len(query.excluded), len(span))
    if topn < 1 or not wanted or not query.vector.any():
        return []
    index = core.contents.search_index
    if approximate and index is not None:
        candidates = int(index.candidates * max(1.0, topn / 10) ** 0.7) + 10 * wanted
        # Past that share of the words, the exact scan is as quick.
        if 4 * candidates < len(span):
            found = kernels.nearest(core, query.vector, wanted, span.start, span.stop, candidates)
            return ranked(core, found, query, topn)
    shares = max(1, min(parallel.thread_count(threads), len(span) // _WORDS_PER_THREAD))
    parts = [span[part] for part in parallel.slices(len(span), -(-len(span) // shares))]
    results = parallel.run(
        lambda part: kernels.nearest(core, query.vector, wanted, part.start, part.stop, 0), parts, shares
    )
    return ranked(core, [pair for result in results for pair in result], query, topn)


def ranked(core: kernels.Core, found: list[tuple[float, int]], query: Query, topn: int) -> Neighbours:
    found.sort(key=lambda pair: (-pair[0], pair[1]))
    return [(core.word(index), score) for score, index in found if index not in query.excluded][:topn]


def batch_neighbours(
    core: kernels.Core,
    queries: Sequence[Query],
    topn: int,
    span: range,
    approximate: bool,
    threads: int | None,
) -> list[Neighbours]:
    indexed = approximate and core.contents.search_index is not None
    bounded = all(tier.bounds is not None for tier in core.contents.words.tiers)
    if indexed or topn < 1 or not span or len(queries) < (_QUERIES_FOR_PRODUCT if bounded else 3):
        return parallel.run(
            lambda query: neighbours(core, query, topn, span, approximate, 1), queries, threads
        )
    groups = parallel.slices(len(queries), _QUERIES_PER_PRODUCT)
    return [result for group in groups for result in _by_product(core, queries[group], topn, span)]


def _by_product(core: kernels.Core, queries: Sequence[Query], topn: int, span: range) -> list[Neighbours]:
    """Decode a block of rows at a time and leave the rest to BLAS, which has its own threads."""
    wanted = min(topn + max(len(query.excluded) for query in queries), len(span))
    vectors = np.stack([query.vector for query in queries])
    heaps: Any = np.zeros((len(queries), wanted + 1), kernels.SCORED)
    sizes = np.zeros(len(queries), np.int64)
    for at in parallel.slices(len(span), min(1024, _BLOCK_VALUES // core.contents.dim + 1)):
        block = span[at]
        rows = core.rows(np.arange(block.start, block.stop), True)
        kernels.keep_best(vectors @ rows.T, block.start, heaps, sizes)
    return [
        ranked(core, heap[:size].tolist(), query, topn) if query.vector.any() else []
        for heap, size, query in zip(heaps, sizes, queries, strict=True)
    ]


def cosines(core: kernels.Core, vectors: np.ndarray, span: range, threads: int | None = None) -> np.ndarray:
    """The cosine of each unit vector (n, dim) with each word of `span`, as float32 (n, words)."""
    units, out = np.ascontiguousarray(vectors, np.float32), np.empty((len(span), len(vectors)), np.float32)
    blocks = parallel.slices(len(span), 20_000)
    parallel.run(
        lambda at: kernels.write_cosines(core, units, span.start + at.start, out[at]), blocks, threads
    )
    return np.ascontiguousarray(out.T)
