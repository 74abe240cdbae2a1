"""The transformer's `pooling`."""

import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

import ftstore

clone = pytest.importorskip("sklearn.base").clone
TextVectorizer = pytest.importorskip("ftstore.sklearn").TextVectorizer
TEXTS = ["The fire spread, police said.", None]


def test_it_survives_cloning_and_pickling(lee_small):
    transformer = pickle.loads(pickle.dumps(clone(TextVectorizer(lee_small, pooling="semantic")).fit()))
    assert_array_equal(transformer.transform(TEXTS), ftstore.open(lee_small).embed(TEXTS, pooling="semantic"))


def test_fitting_finds_out_that_a_file_lacks_it():
    with pytest.raises(ftstore.OptionError, match="ftstore build"):
        TextVectorizer(Path(__file__).parents[1] / "golden" / "pq.fts", pooling="semantic").fit()
