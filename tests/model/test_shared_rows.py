"""Where words share rows, a search goes by the rows, and must still give the nearest words."""

import numpy as np
import pytest
from fasttext_files import clustered_rows, numbered, random_rows

import ftstore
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
