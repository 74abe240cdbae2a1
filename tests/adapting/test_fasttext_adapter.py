"""Each call is made on the adapter and on the fasttext module."""

import pickle

import fasttext
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ftstore

TEXTS = ["the fire in sydney", "  ", "", "israeli\tpolice said głowa", "__label__t1", "zzzz"]
LINES = [*TEXTS, "a __label__t3 b\0c\xa0d __label__none", "a </s> __label__t1 b"]


@pytest.fixture(scope="module")
def vectors(lee_bin, lee_lossless):
    return ftstore.fasttext.load_model(lee_lossless), fasttext.load_model(str(lee_bin))


@pytest.fixture(scope="module")
def classifiers(classifier_bin, classifier_lossless):
    return ftstore.fasttext.load_model(classifier_lossless), fasttext.load_model(str(classifier_bin))


@pytest.fixture(scope="module")
def classifier_ftz(classifier_bin, tmp_path_factory):
    model, path = fasttext.load_model(str(classifier_bin)), tmp_path_factory.mktemp("ftz") / "model.ftz"
    model.quantize(cutoff=600, qnorm=True, dsub=8)
    model.save_model(str(path))
    return path


@pytest.fixture(scope="module", params=["lee_bin", "classifier_bin", "classifier_ftz"])
def in_place(request):
    path = request.getfixturevalue(request.param)
    return ftstore.fasttext.FastText(path), fasttext.load_model(str(path))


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
    "quantized": lambda ft: ft.is_quantized(),
    "lines": lambda ft: [ft.get_line(LINES), *map(ft.get_line, LINES)],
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
    assert_alike(ours.predict(np.array([TEXTS], object).T), theirs.predict(TEXTS))
    with pytest.raises(TypeError):
        ours.predict({"text": TEXTS})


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


@pytest.mark.parametrize(
    "name", [name for name in CALLS if "neighbours" not in name and "analog" not in name]
)
def test_a_source_answers_as_in_fasttext(in_place, name):
    assert_alike(*map(CALLS[name], in_place))


def test_a_sources_rows_have_fasttexts_numbers(in_place):
    ours, theirs = in_place
    for word in ("the", "głowa", "</s>", "a", ""):
        assert_alike(ours.get_subwords(word), theirs.get_subwords(word))
    for subword in ("a", "<th", "łow", "<the>"):
        assert ours.get_subword_id(subword) == theirs.get_subword_id(subword)
    matrix = ours.get_input_matrix()
    for row in range(0, len(matrix), 37):
        assert (ours.get_input_vector(row) == matrix[row]).all()
        assert_allclose(matrix[row], theirs.get_input_vector(row), rtol=1e-6)
    for row in (-1, len(matrix)):
        with pytest.raises(IndexError):
            ours.get_input_vector(row)
    if not theirs.is_quantized():
        assert (matrix == theirs.get_input_matrix()).all()


def test_a_built_file_has_only_a_classifiers_output_matrix(vectors, classifiers):
    assert_alike(*(model.get_output_matrix() for model in classifiers))
    for call in (vectors[0].get_output_matrix, vectors[0].get_input_matrix):
        with pytest.raises(ftstore.OptionError):
            call()


@pytest.mark.parametrize("text", [*LINES, "a\nb\r\n\n c\n"])
def test_tokenize(text):
    assert ftstore.fasttext.tokenize(text) == fasttext.tokenize(text)


@pytest.fixture(scope="module")
def held_lines(labelled_text, tmp_path_factory):
    """Without one label, and with a line of two labels, a line of none and a line of no words."""
    lines = [line for line in labelled_text.read_text().splitlines()[::9] if "__label__t4" not in line]
    lines += ["__label__t1 __label__t3 the fire", "no label here", "__label__t1"]
    path = tmp_path_factory.mktemp("held") / "lines.txt"
    path.write_text("\n".join(lines) + "\n")
    return str(path)


@pytest.mark.parametrize("options", [{}, {"k": 2, "threshold": 0.2}, {"threshold": 1.1}])
def test_test_label(classifiers, held_lines, options):
    ours, theirs = (model.test_label(held_lines, **options) for model in classifiers)
    assert ours == {label: pytest.approx(scores, nan_ok=True) for label, scores in theirs.items()}
    ours, theirs = (model.test(held_lines, **options) for model in classifiers)
    assert ours == pytest.approx(theirs, nan_ok=True)


@pytest.mark.parametrize("k", [-1, 1])
def test_meter(classifiers, held_lines, k):
    # fasttext's own wrapper of the meter fails under numpy 2.
    ours, theirs = classifiers[0].get_meter(held_lines, k), classifiers[1].get_meter(held_lines, k).m
    label, number = "__label__t3", classifiers[1].get_label_id("__label__t3")
    assert_allclose(
        np.transpose(ours.score_vs_true(label))[:, 0], np.array(theirs.scoreVsTrue(number))[:, 0], atol=1e-4
    )
    assert ours.score_vs_true(label)[1].sum() == sum(right for _, right in theirs.scoreVsTrue(number))
    # Scores that differ only by rounding make one point of the curve, or two.
    for mine, other in [
        (ours.precision_recall_curve(label), theirs.precisionRecallCurveLabel(number)),
        (ours.precision_recall_curve(), theirs.precisionRecallCurve()),
    ]:
        assert len(mine[0]) == pytest.approx(len(other), rel=0.02)
        assert_allclose(np.transpose(mine)[-2:], other[-2:], atol=0.01)
    for level in (0.1, 0.5, 0.9):
        found = [ours.precision_at_recall(level), ours.precision_at_recall(level, label)]
        found += [ours.recall_at_precision(level), ours.recall_at_precision(level, label)]
        wanted = [theirs.precisionAtRecall(level), theirs.precisionAtRecallLabel(number, level)]
        wanted += [theirs.recallAtPrecision(level), theirs.recallAtPrecisionLabel(number, level)]
        assert found == pytest.approx(wanted, abs=0.01)


@pytest.mark.parametrize("lower", [False, True])
def test_a_recorded_auto_means_white_space(classifier_bin, classifiers, tmp_path, lower):
    ftstore.build(classifier_bin, tmp_path / "m.fts", codec="float32", tokenizer="auto", lower=lower)
    ours, theirs = ftstore.fasttext.load_model(tmp_path / "m.fts"), classifiers[1]
    text = "the Fire, in Sydney!"
    seen = text.lower() if lower else text
    assert_alike(ours.predict(text, k=3), theirs.predict(seen, k=3))
    assert_alike(ours.predict([text], k=3), theirs.predict([seen], k=3))
    assert_alike(ours.get_sentence_vector(text), theirs.get_sentence_vector(seen))
