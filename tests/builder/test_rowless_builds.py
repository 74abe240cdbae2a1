"""Sized builds keep the spellings of the words that they give no row."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ftstore
from ftstore.builder import sizing
from ftstore.model import inner

SIZE = 265_000  # at 250,000, whether every spelling fits turns on how the BLAS rounded while training


@pytest.fixture(scope="module")
def report(lee_lossless, tmp_path_factory):
    return ftstore.build(lee_lossless, tmp_path_factory.mktemp("sized") / "sized.fts", size=SIZE)


def rowless_words(model):
    with_rows = {word.decode() for word in inner(model).contents.vocabulary.words.each()}
    return [word for word in model if word not in with_rows]


def test_spellings_keep_neighbours_and_add_little_error(report, lee_lossless, tmp_path, monkeypatch):
    monkeypatch.setattr(sizing, "_SPELLING_TRIES", 0)
    without = ftstore.build(lee_lossless, tmp_path / "without.fts", size=SIZE)
    assert 0.95 * SIZE <= report.size <= SIZE
    assert report.words > 0.99 * report.source_words > 1.3 * without.words
    assert report.neighbours["stored"] > without.neighbours["stored"] + 0.15
    for kind, cosine in report.cosines.items():
        assert 1 - cosine <= 1.25 * (1 - without.cosines[kind])
    assert f"{report.rowless_words:,} without a row" in str(report)


def test_the_words_keep_their_order_and_counts(report, lee_lossless):
    model, original = ftstore.open(report.target), ftstore.open(lee_lossless)
    assert list(model) == [word for word in original if word in model]
    assert [model.count(word) for word in model] == [original.count(word) for word in model]
    assert len(rowless_words(model)) == report.rowless_words > 0
    assert model[list(model)].any(axis=1).all()


def test_a_search_of_quantized_ngrams_is_exact(report):
    model = ftstore.open(report.target)
    words = list(model)
    twin = ftstore.Model.over(inner(model).contents)
    for word in words[::200]:
        cosines = np.delete(twin.most_similar(word, topn=None), words.index(word))
        found = [cosine for _, cosine in model.most_similar(word)]
        assert found == pytest.approx(np.sort(cosines)[:-11:-1], abs=1e-6)


def test_a_tight_size_forgets_the_rarest_words(lee_lossless, tmp_path):
    report = ftstore.build(lee_lossless, tmp_path / "tight.fts", size=150_000)
    model, original = ftstore.open(report.target), ftstore.open(lee_lossless)
    forgotten = [word for word in original if word not in model]
    assert report.size <= 150_000
    assert np.mean([*map(original.count, rowless_words(model))]) > np.mean([*map(original.count, forgotten)])


@pytest.mark.parametrize("most", [2900, 3500])
def test_max_words_counts_them(lee_lossless, tmp_path, most):
    report = ftstore.build(lee_lossless, tmp_path / "few.fts", size=SIZE, max_words=most)
    assert report.rowless_words and report.words == len(ftstore.open(report.target)) == most


def test_building_again_changes_nothing(report, tmp_path):
    again = ftstore.build(report.target, tmp_path / "again.fts")
    model, source = ftstore.open(again.target), ftstore.open(report.target)
    assert (list(model), again.rowless_words) == (list(source), report.rowless_words)
    assert [model.count(word) for word in model] == [source.count(word) for word in source]
    assert_array_equal(model[list(model)], source[list(source)])


@pytest.mark.parametrize(
    "options",
    [{"codec": "float32"}, {"codec": "int8", "max_ngrams": 0}, {"max_words": 3000}, {"size": 250_000}],
)
def test_building_again_with_options_keeps_them(report, tmp_path, options):
    again = ftstore.build(report.target, tmp_path / "again.fts", **options)
    model, source = ftstore.open(again.target), ftstore.open(report.target)
    assert list(model) == [word for word in source if word in model]
    assert len(model) >= 0.99 * options.get("max_words", len(source))
    assert again.source_words == len(source)
    assert again.cosines["vocabulary"] > 0.98


def test_vocab_and_corpus_choose_among_them(report, tmp_path):
    source = ftstore.open(report.target)
    listed = ["the", *rowless_words(source)[-5:]]
    (tmp_path / "words.txt").write_text("\n".join(listed))
    ftstore.build(report.target, tmp_path / "listed.fts", vocab=tmp_path / "words.txt", codec="float32")
    model = ftstore.open(tmp_path / "listed.fts")
    assert list(model) == listed
    assert_array_equal(model[listed], source[listed])

    (tmp_path / "corpus.txt").write_text(f"{listed[-1]} " * 50 + "the the")
    ftstore.build(report.target, tmp_path / "sorted.fts", corpus=tmp_path / "corpus.txt")
    model = ftstore.open(tmp_path / "sorted.fts")
    assert list(model)[:2] == [listed[-1], "the"]
    assert {word: model.count(word) for word in model} == {word: source.count(word) for word in source}
    assert_array_equal(model[list(source)], source[list(source)])
