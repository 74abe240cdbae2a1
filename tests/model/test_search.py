"""Search gives gensim's answers over the stored vectors, whatever their codec."""

import numpy as np
import pytest
from fasttext_files import clustered_rows, numbered, random_rows
from gensim.models import KeyedVectors
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import ftstore
from ftstore.model import search

SIZE, DIM = 6000, 37
BUILDS = {
    "tiers": {"size": "330KB", "min_words": "all"},
    "pq": {"code_bytes": 19},
    "int8": {"codec": "int8"},
    "float16": {"codec": "float16"},
}


@pytest.fixture(scope="module", params=BUILDS)
def pair(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("search") / "m.fts"
    ftstore.build(numbered(clustered_rows(SIZE, DIM)), path, index=True, **BUILDS[request.param])
    model, oracle = ftstore.open(path), KeyedVectors(DIM)
    oracle.add_vectors(list(model), model[list(model)])
    return model, oracle


def assert_same(found, expected):
    assert_allclose([score for _, score in found], [score for _, score in expected], atol=2e-6)
    # Words may swap only with others of all but the same cosine.
    clear = {word for word, score in expected if score > expected[-1][1] + 4e-6}
    assert clear <= {word for word, _ in found}


WORDS = st.integers(0, SIZE - 1).map("w{}".format)
TERMS = st.one_of(
    WORDS, st.tuples(WORDS, st.floats(0.1, 3)), st.integers(0, 99).map(lambda s: random_rows(1, DIM, s)[0])
)


@settings(max_examples=120)
@given(
    st.lists(TERMS, min_size=1, max_size=3),
    st.lists(st.just("w77"), max_size=1),
    st.sampled_from([1, 10, 200, 4000]),
    st.sampled_from([None, 5, 3000]),
)
def test_exact_search_equals_gensims(pair, positive, negative, topn, restrict):
    model, oracle = pair
    if any(isinstance(term, str) and term == "w77" for term in positive):
        negative = []
    expected = oracle.most_similar(positive, negative, topn, restrict_vocab=restrict)
    assert_same(model.most_similar(positive, negative, topn, restrict_vocab=restrict), expected)


def test_clipping_all_cosines_and_indexes(pair):
    model, oracle = pair
    assert_same(
        model.most_similar("w5", clip_start=900, clip_end=4000),
        oracle.most_similar("w5", clip_start=900, clip_end=4000),
    )
    assert_allclose(model.most_similar("w5", topn=None), oracle.most_similar("w5", topn=None), atol=2e-6)
    assert_same(model.most_similar(model["w5"] * np.float64(1e200)), model.most_similar(model["w5"]))
    assert model.most_similar(5) == model.most_similar("w5")
    assert model.most_similar("w5", topn=0) == []
    assert len(model.most_similar("w5", topn=10**12)) == SIZE - 1
    assert model.similarity("w5", "w9") == pytest.approx(oracle.similarity("w5", "w9"), abs=1e-6)


def test_threads_share_one_scan(pair, monkeypatch):
    monkeypatch.setattr(search, "_WORDS_PER_THREAD", 1000)
    assert pair[0].most_similar("w5", threads=4) == pair[0].most_similar("w5", threads=1)


@pytest.mark.parametrize("size", [2, 100])
def test_a_batch_equals_its_queries(pair, size):
    model, _ = pair
    queries = [f"w{i}" for i in range(size)] + [["w1", ("w2", -1.0)], model["w3"]]
    for found, query in zip(model.most_similar_batch(queries, 7), queries, strict=True):
        assert_same(found, model.most_similar(query, topn=7))


def test_approximate_search_checks_few_words_and_finds_the_neighbours(pair):
    model, _ = pair
    index, queries = model.info()["search_index"], [f"w{i}" for i in range(1, SIZE, 20)]
    assert index["cells"] or index["candidates"] < SIZE / 10
    found, exact = (model.most_similar_batch(queries, approximate=flag) for flag in (True, False))
    assert np.mean([len(dict(a).keys() & dict(b).keys()) for a, b in zip(found, exact, strict=True)]) >= 9.7
    assert len(model.most_similar("w1", topn=3000, approximate=True)) == 3000


def test_without_an_index_approximate_is_exact(lee_small):
    model = ftstore.open(lee_small)
    assert model.info()["search_index"] is None
    assert model.most_similar("fire", approximate=True) == model.most_similar("fire")


def test_unseen_queries(lee_lossless, lee_gensim, lee_words_only):
    assert_same(
        ftstore.open(lee_lossless).most_similar("firefightish"), lee_gensim.most_similar("firefightish")
    )
    with pytest.raises(KeyError, match="firefightish"):
        ftstore.open(lee_words_only).most_similar("firefightish")


def test_zero_vectors_have_cosine_zero(tmp_path):
    ftstore.build(
        (["a", "zero", "b", "same"], np.float32([[9, 0], [0, 0], [-2, 0], [1e-3, 0]])), tmp_path / "m.fts"
    )
    model = ftstore.open(tmp_path / "m.fts")
    assert model.most_similar("a") == [("same", pytest.approx(1)), ("zero", 0), ("b", pytest.approx(-1))]
    assert model.most_similar("zero", topn=2) == []


@pytest.mark.parametrize("query", [None, np.zeros(3), np.full(DIM, np.nan), [("w1", np.inf)]])
def test_bad_queries_are_refused(pair, query):
    with pytest.raises(ftstore.OptionError):
        pair[0].most_similar(query)
