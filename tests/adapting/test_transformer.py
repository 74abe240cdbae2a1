import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import ftstore

pytest.importorskip("sklearn")
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline

from ftstore.sklearn import TextVectorizer

TEXTS = ["Fire in Sydney!", None, "the police, today"]


@pytest.fixture(params=["path", "model"])
def model(request, lee_lossless):
    return lee_lossless if request.param == "path" else ftstore.open(lee_lossless)


def test_is_embed_with_its_options(model, lee_lossless):
    options = {"tokenizer": "words", "lower": True, "normalize": True}
    expected = ftstore.open(lee_lossless).embed(TEXTS, **options)
    transformer = TextVectorizer(model, **options)
    assert_array_equal(make_pipeline(transformer).transform(TEXTS), expected)
    assert_array_equal(clone(transformer).fit_transform(iter(TEXTS)), expected)
    data = pickle.dumps(transformer.fit(TEXTS))
    assert len(data) < 1000
    assert_array_equal(pickle.loads(data).transform(TEXTS), expected)


def test_grid_search_in_two_processes_finds_the_better_setting(lee_words_only, lee_sentences):
    stories = lee_sentences[:160]
    texts = [" ".join(story).upper() for story in stories]
    labels = ["australia" in story or "australian" in story for story in stories]
    steps = [
        ("vectors", TextVectorizer(lee_words_only, tokenizer="words")),
        ("classifier", RidgeClassifier(0.01)),
    ]
    search = GridSearchCV(
        Pipeline(steps), {"vectors__lower": [False, True]}, cv=2, n_jobs=2, error_score="raise"
    )
    assert search.fit(texts, labels).best_params_ == {"vectors__lower": True}


def test_pandas_output_keeps_the_index(model):
    column = pd.Series(TEXTS, index=[7, 8, 9])
    frame = TextVectorizer(model).set_output(transform="pandas").fit_transform(column)
    assert list(frame.index) == [7, 8, 9]
    assert list(frame.columns) == [f"textvectorizer{i}" for i in range(48)]
    assert_array_equal(frame.to_numpy(), TextVectorizer(model).transform(TEXTS))


def test_a_table_of_one_column_is_that_column(model):
    table, expected = pd.DataFrame({"text": TEXTS, "n": 1}), TextVectorizer(model).transform(TEXTS)
    for columns in ("text", ["text"]):
        assert_array_equal(
            make_column_transformer((TextVectorizer(model), columns)).fit_transform(table), expected
        )
    assert_array_equal(TextVectorizer(model).transform(np.array(TEXTS, object)[:, None]), expected)


@pytest.mark.parametrize("texts", ["one text", None, pd.DataFrame({"a": TEXTS, "b": TEXTS})])
def test_refuses_what_is_not_a_column(lee_lossless, texts):
    with pytest.raises(ValueError, match="expected"):
        TextVectorizer(lee_lossless).transform(texts)


def test_fit_checks_the_options(lee_lossless, tmp_path):
    with pytest.raises(ftstore.OptionError, match="tokenizer"):
        TextVectorizer(lee_lossless, tokenizer="wrods").fit()
    with pytest.raises(FileNotFoundError):
        TextVectorizer(tmp_path / "absent.fts").fit()


def test_a_fitted_transformer_follows_a_moved_file_but_not_another_model(
    lee_lossless, lee_words_only, tmp_path
):
    path = shutil.copy(lee_lossless, tmp_path / "a.fts")
    fitted = TextVectorizer(path).fit()
    expected, data = fitted.transform(TEXTS), pickle.dumps(fitted)
    moved = path.rename(tmp_path / "b.fts")
    assert_array_equal(pickle.loads(data).set_params(model=moved).transform(TEXTS), expected)
    shutil.copy(lee_words_only, path)
    with pytest.raises(ftstore.ModelChangedError):
        pickle.loads(data).transform(TEXTS)
    assert_array_equal(fitted.fit().transform(TEXTS), ftstore.open(lee_words_only).embed(TEXTS))
