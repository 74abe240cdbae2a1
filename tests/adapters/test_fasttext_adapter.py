"""Each call is made on the adapter and on the fasttext module."""

import pickle

import fasttext
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ftstore

TEXTS = ["the fire in sydney", "  ", "", "israeli\tpolice said głowa", "__label__t1", "zzzz"]


@pytest.fixture(scope="module")
def vectors(lee_bin, lee_lossless):
    return ftstore.fasttext.load_model(lee_lossless), fasttext.load_model(str(lee_bin))


@pytest.fixture(scope="module")
def classifiers(classifier_bin, classifier_lossless):
    return ftstore.fasttext.load_model(classifier_lossless), fasttext.load_model(str(classifier_bin))


@pytest.fixture(params=["vectors", "classifiers"])
def pair(request):
    return request.getfixturevalue(request.param)


def assert_alike(ours, theirs):
    """Equal in type and shape at every level, and in value up to rounding."""
    assert type(ours) is type(theirs)
    if (
        isinstance(theirs, list)
        and theirs
        and isinstance(theirs[0], tuple)
        and isinstance(theirs[0][0], float)
    ):
        # Neighbours whose scores are tied to within rounding may swap, or give way at the end of the list.
        scores = {word: score for score, word in theirs}
        assert_alike([score for score, _ in ours], list(scores.values()))
        assert_allclose(
            [scores.get(word, theirs[-1][0]) for _, word in ours], list(scores.values()), atol=2e-6
        )
    elif isinstance(theirs, list | tuple):
        for mine, other in zip(ours, theirs, strict=True):
            assert_alike(mine, other)
    elif isinstance(theirs, np.ndarray | float):
        assert np.asarray(ours).dtype == np.asarray(theirs).dtype
        assert_allclose(ours, theirs, atol=1e-4, strict=True)
    else:
        assert ours == theirs


CALLS = {
    "word vectors": lambda ft: [ft.get_word_vector("fire"), ft["firefightings"], ft["głowa"], ft[""]],
    "sentence vectors": lambda ft: [ft.get_sentence_vector(text) for text in TEXTS],
    "neighbours": lambda ft: [ft.get_nearest_neighbors("fire"), ft.get_nearest_neighbors("police", k=3)],
    "analogies": lambda ft: ft.get_analogies("police", "fire", "water", k=4),
    "analogies with an unseen word": lambda ft: ft.get_analogies("police", "firefightings", "water"),
    "dimension": lambda ft: ft.get_dimension(),
    "ids": lambda ft: [ft.get_word_id(word) for word in ("fire", "zzzz", "__label__t3")],
    "in": lambda ft: ["fire" in ft, "zzzz" in ft],
    "words and labels": lambda ft: [ft.words, ft.labels],
    "counts": lambda ft: [ft.get_words(include_freq=True), ft.get_labels(include_freq=True)],
}


@pytest.mark.parametrize("name", CALLS)
def test_answers_as_fasttext_does(pair, name):
    assert_alike(*map(CALLS[name], pair))


@pytest.mark.parametrize("options", [{}, {"k": 3}, {"k": -1}, {"k": 4, "threshold": 0.3}, {"threshold": 1.1}])
def test_predict_has_fasttexts_shapes(classifiers, options):
    for text in [*TEXTS, TEXTS, []]:
        assert_alike(*(model.predict(text, **options) for model in classifiers))


def test_label_ids_and_test(classifiers, labelled_text):
    assert_alike(*([model.get_label_id("__label__t3"), model.get_label_id("x")] for model in classifiers))
    for options in [{}, {"k": 2, "threshold": 0.2}]:
        ours, theirs = (model.test(str(labelled_text), **options) for model in classifiers)
        assert ours == pytest.approx(theirs, abs=1e-3)


def test_predict_takes_newlines_and_missing_texts(classifiers):
    ours, theirs = classifiers
    assert_alike(ours.predict("fire\nin sydney\n"), theirs.predict("fire in sydney"))
    labels, probabilities = ours.predict(np.array([None, "fire", ""], object))
    assert labels == [[], *theirs.predict(["fire", ""])[0]]
    assert [len(each) for each in probabilities] == [0, 1, 1]


def test_refuses_what_fasttext_refuses(vectors, classifiers):
    for model in vectors:
        with pytest.raises(ValueError):
            model.predict("fire")
    for model in classifiers:
        with pytest.raises(ValueError):
            model.predict("fire", k=0)


def test_follows_the_files_tokenizer(classifier_bin, classifiers, tmp_path):
    ftstore.build(classifier_bin, tmp_path / "m.fts", codec="float32", tokenizer="words", lower=True)
    ours, theirs = ftstore.fasttext.load_model(tmp_path / "m.fts"), classifiers[1]
    assert_alike(ours.predict("Fire, in Sydney!"), theirs.predict("fire in sydney"))
    assert_alike(ours.predict(""), theirs.predict(""))
    assert_alike(ours.get_sentence_vector("Fire, in Sydney!"), theirs.get_sentence_vector("fire in sydney"))


def test_pickles_small(classifiers):
    ours, theirs = classifiers
    assert len(ours.words) > 1000 > len(pickle.dumps(ours))
    assert_alike(pickle.loads(pickle.dumps(ours)).predict("fire"), theirs.predict("fire"))
