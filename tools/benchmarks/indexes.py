"""The peers' indexes for approximate search. They take minutes to build, so they are kept."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tools.benchmarks import cache, peers
from tools.benchmarks.scale import pick

NEAREST = 11  # the word itself, and ten neighbours
_TRAINING_ROWS = 60_000
_NARROWEST_RABITQ = 64


class Searcher(NamedTuple):
    size: int
    efforts: Sequence[float]  # rising
    search: Callable[[Any], Sequence[Any]]  # every query's neighbours, at one effort
    row_of: Callable[[Any], int] = int  # of a neighbour; this is not timed


def _cells(rows: np.ndarray) -> int:
    return pick(int(2 * len(rows) ** 0.5), toy=16)


def _training_rows(rows: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(rows[:: max(len(rows) // _TRAINING_ROWS, 1)])


def _widened(rows: np.ndarray) -> np.ndarray:
    """The toys have too few dimensions for rabitqlib. Zeros change no distance."""
    return np.pad(rows, [(0, 0), (0, max(_NARROWEST_RABITQ - rows.shape[1], 0))])


@cache.kept("index", made_by=("rabitqlib",))
def _rabitq_file(target: Path, units: Path) -> None:
    rows = _widened(np.load(units))
    index = peers.load("rabitqlib").IvfIndex(rows.shape[1], _cells(rows), nbits=8, seed=0)
    index.train(_training_rows(rows))
    index.add(rows)
    index.save(target)


def _rabitq(units: Path, asked: np.ndarray) -> Searcher:
    library = peers.load("rabitqlib")
    path, queries = _rabitq_file(units), _widened(asked)[:, None]
    index = library.IvfIndex.load(path)

    def search(probes: int) -> list[Any]:
        return [index.search(query, NEAREST, probes, num_threads=1)[0][0] for query in queries]

    return Searcher(path.stat().st_size, [int(8 * 1.5**step) for step in range(12)], search)


@cache.kept("index", made_by=("faiss",))
def _faiss_file(target: Path, units: Path) -> None:
    faiss, rows = peers.load("faiss"), np.load(units)
    dim = rows.shape[1]
    index = faiss.index_factory(dim, f"IVF{_cells(rows)},PQ{dim // 3}x4fs,Refine(SQ8)")
    index.train(_training_rows(rows))
    index.add(rows)
    faiss.write_index(index, str(target))


def _faiss(units: Path, asked: np.ndarray) -> Searcher:
    faiss = peers.load("faiss")
    path, queries = _faiss_file(units), asked[:, None]
    index = faiss.read_index(str(path))

    def search(probes: int) -> list[Any]:
        faiss.extract_index_ivf(index).nprobe, index.k_factor = probes, 2 * probes**0.5
        return [index.search(query, NEAREST)[1][0] for query in queries]

    return Searcher(path.stat().st_size, [int(16 * 1.5**step) for step in range(10)], search)


@cache.kept("index", made_by=("usearch",))
def _usearch_file(target: Path, units: Path) -> None:
    from usearch.index import Index

    rows = np.load(units)
    index = Index(ndim=rows.shape[1], metric="cos", dtype="i8")
    index.add(np.arange(len(rows)), rows)
    index.save(target)


def _usearch(units: Path, asked: np.ndarray) -> Searcher:
    peers.load("usearch")
    from usearch.index import Index

    path = _usearch_file(units)
    index = Index.restore(path)

    def search(expansion: int) -> list[Any]:
        index.expansion_search = expansion
        return [index.search(query, NEAREST, threads=1).keys for query in asked]

    return Searcher(path.stat().st_size, [24, 40, 64, 128, 256, 512], search)


# Each takes the file of all the unit rows, and the queries.
SEARCHERS = {"rabitqlib": _rabitq, "faiss": _faiss, "usearch": _usearch}
