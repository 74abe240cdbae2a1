"""Each quick way to search is taken where it should be. Other tests show that it gives the right answers."""

import numpy as np
import pytest
from fasttext_files import clustered_rows, numbered
from shortcuts import shortcuts_of

import ftstore
from ftstore import kernels
from ftstore.kernels import levels

SIZE = 6000
WORDS = [f"w{number}" for number in range(70)]


def built(folders, rows, **options):
    path = folders.mktemp("shortcuts") / "m.fts"
    ftstore.build(numbered(rows), path, **options)
    return ftstore.open(path)


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """As a large default file: a code for each two dimensions, and each row's length."""
    return built(tmp_path_factory, clustered_rows(SIZE, 64), code_bytes=32, index=True)


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    return built(tmp_path_factory, clustered_rows(SIZE, 32), codec="int8", index=True)


@pytest.fixture(scope="module")
def sketches(tmp_path_factory):
    return built(tmp_path_factory, clustered_rows(SIZE, 37), size="330KB", min_words="all", index=True)


def taken(model, **options):
    return shortcuts_of(model, lambda: model.most_similar("w5", **options))


def taken_by_batch(model, **options):
    return shortcuts_of(model, lambda: model.most_similar_batch(WORDS, threads=1, **options))


def test_bounds_rule_rows_of_int8_out(cells):
    assert "BY_BOUNDS" in taken(cells)


def test_the_grid_rules_rows_of_pairs_out(pairs):
    assert "BY_GRID" in taken(pairs)


def test_a_row_of_wide_subspaces_is_dropped_before_its_end(tmp_path_factory):
    model = built(tmp_path_factory, clustered_rows(SIZE, 120), code_bytes=15)
    assert "BY_CAUCHY_SCHWARZ" in taken(model)


def test_many_subspaces_are_looked_up_in_columns_where_the_cpu_can(tmp_path_factory):
    model = built(tmp_path_factory, clustered_rows(SIZE, 64), code_bytes=16)
    assert ("BY_CAUCHY_SCHWARZ" if levels.chosen() == "baseline" else "BY_COLUMNS") in taken(model)


def test_pairs_are_decoded_in_registers(pairs):
    assert "BY_PAIR_DECODER" in shortcuts_of(pairs, lambda: pairs["w5000"])


@pytest.mark.parametrize("codes", ["pairs", "sketches"])
def test_every_score_comes_from_the_codes(request, codes):
    assert "BY_CODED_COSINES" in taken(request.getfixturevalue(codes), topn=None)


@pytest.mark.parametrize(("index", "shortcut"), [("cells", "BY_CELLS"), ("sketches", "BY_SKETCHES")])
def test_only_an_approximate_search_uses_the_index(request, index, shortcut):
    model = request.getfixturevalue(index)
    assert shortcut in taken(model, approximate=True)
    assert shortcut in taken_by_batch(model, approximate=True)
    assert shortcut not in taken(model) | taken(model, approximate=1)


def test_shared_rows_are_searched_in_place_of_their_words(tmp_path_factory, monkeypatch):
    model = built(tmp_path_factory, clustered_rows(SIZE, 16)[np.arange(4 * SIZE) % SIZE], codec="int8")
    monkeypatch.setattr(kernels, "nearest", lambda *_: pytest.fail("every word was searched"))
    assert {"BY_SHARED_ROWS", "BY_BOUNDS"} <= taken(model)


def test_a_large_batch_is_a_product_of_bytes_where_the_cpu_can(cells):
    assert ("BY_BATCH_OF_BYTES" in taken_by_batch(cells)) == (levels.chosen() != "baseline")


def test_elsewhere_a_large_batch_is_a_product_by_blas(cells, monkeypatch):
    expected = [cells.most_similar(word) for word in WORDS]
    monkeypatch.setattr(kernels, "HAS_BYTE_PRODUCTS", False)
    monkeypatch.setattr(kernels, "nearest", lambda *_: pytest.fail("a query was searched by itself"))
    monkeypatch.setattr(kernels, "nearest_to_many", lambda *_: pytest.fail("bytes were multiplied"))
    assert cells.most_similar_batch(WORDS) == expected
