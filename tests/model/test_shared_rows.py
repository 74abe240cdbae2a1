"""Where words share rows, a search goes by the rows, and must still give the nearest words."""

import numpy as np
import pytest
from fasttext_files import clustered_rows, numbered, random_rows

import ftstore
from ftstore import kernels
from ftstore.format import writer
from ftstore.model import inner, search

ROWS = 2500


@pytest.fixture(scope="module", params=[{"codec": "float32"}, {"codec": "int8"}, {}], ids=str)
def model(request, tmp_path_factory):
    """Row 0 has hundreds of words, and the others about four."""
    places = np.concatenate(
        [np.arange(ROWS), np.random.default_rng(0).integers(-100, ROWS, 3 * ROWS).clip(0)]
    )
    path = tmp_path_factory.mktemp("shared") / "m.fts"
    ftstore.build(numbered(clustered_rows(ROWS, 40)[places]), path, **request.param)
    model = ftstore.open(path)
    assert inner(model).core.shares_rows
    return model


def nearest(model, vector, topn):
    """Of equals, the earlier word comes first."""
    rows, words = np.unique(model[list(model)].astype(np.float64), axis=0, return_inverse=True)
    cosines = (rows @ vector / np.linalg.norm(rows, axis=1))[words]
    return [f"w{index}" for index in np.argsort(-cosines, kind="stable")[:topn]]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("topn", [1, 10, 400])
def test_the_nearest_rows_give_the_nearest_words(model, monkeypatch, topn, threads):
    monkeypatch.setattr(search, "_WORDS_PER_THREAD", 500)
    for vector in [model["w0"], model["w77"], *random_rows(2, 40, 9)]:
        found = model.most_similar(vector, topn=topn, threads=threads)
        assert [word for word, _ in found] == nearest(model, vector, topn)


@pytest.mark.parametrize("by_bytes", {False, kernels.HAS_BYTE_PRODUCTS})
@pytest.mark.parametrize("threads", [1, 3])
def test_every_kind_of_search_settles_a_tie_alike(model, monkeypatch, threads, by_bytes):
    monkeypatch.setattr(search, "_WORDS_PER_THREAD", 500)
    monkeypatch.setattr(kernels, "HAS_BYTE_PRODUCTS", by_bytes)
    words = [f"w{number}" for number in range(70)]
    expected = [model.most_similar(word, threads=1) for word in words]
    assert model.most_similar_batch(words, threads=threads) == expected
    for word, pairs in zip(words, expected, strict=True):
        if f"w{len(model) - 1}" not in dict(pairs):
            assert model.most_similar(word, restrict_vocab=len(model) - 1, threads=threads) == pairs


def test_rows_of_one_direction_give_their_earliest_words(tmp_path):
    rows = np.eye(40, dtype=np.float32)[np.arange(ROWS) % 40] * 2.0 ** (np.arange(ROWS)[:, None] // 40 - 30)
    places = np.random.default_rng(0).integers(ROWS, size=4 * ROWS)
    ftstore.build(numbered(rows[places]), tmp_path / "m.fts", codec="float32")
    expected = [f"w{index}" for index in np.flatnonzero(places % 40 == 0)[:10]]
    model = ftstore.open(tmp_path / "m.fts")
    assert list(dict(model.most_similar(rows[0]))) == expected
    assert list(dict(ftstore.gensim.KeyedVectors(model).most_similar_cosmul(np.eye(40)[0]))) == expected


def test_more_words_may_be_asked_for_than_there_are_rows(model):
    assert len(dict(model.most_similar("w5", topn=10**9))) == len(model) - 1


def test_rows_that_no_word_has_hide_no_neighbour(model, tmp_path):
    contents, vector = inner(model).contents, model["w77"]
    places = contents.words.places.copy()
    near = places[[int(word[1:]) for word in nearest(model, vector, 150)]]
    places[np.isin(places, near)] = places[0]
    writer.write(contents._replace(words=contents.words._replace(places=places)), tmp_path / "m.fts")
    changed = ftstore.open(tmp_path / "m.fts")
    expected = [changed.similarity(word, "w0") for word in nearest(changed, vector, 10)]
    found = [changed.similarity(word, "w0") for word, _ in changed.most_similar(vector)]
    assert found == expected
