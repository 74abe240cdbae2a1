"""Builds of a table that has no words."""

import numpy as np
import pytest
from floret_files import buckets, floret_text, pipeline, table, vector
from gensim.models.fasttext import load_facebook_vectors
from numpy.testing import assert_allclose, assert_array_equal

import ftstore
from ftstore.builder.options import parse_size
from ftstore.evaluation import sweeping
from ftstore.model import inner

SIZE = 3000


@pytest.fixture(scope="module")
def trained(tmp_path_factory, lee_bin):
    """A pipeline whose rows are the means of the vectors of the words that read them, and other words."""
    vectors, rng = load_facebook_vectors(str(lee_bin)), np.random.default_rng(0)
    words, units = vectors.index_to_key, vectors.get_normed_vectors()
    rows = rng.normal(0, 0.02, (SIZE, vectors.vector_size)).astype(np.float32)
    for word, unit in zip(words, units - units.mean(axis=0), strict=True):
        rows[buckets(word, SIZE)] += unit
    strings = [word + ending for word in words[::2] for ending in ("", "s", "ed", "ing", "ly", "er")]
    return pipeline(tmp_path_factory.mktemp("nlp"), rows, strings), words[1::2]


def mean_cosine(path, source, words):
    ours, theirs = ftstore.open(path)[words], ftstore.open(source)[words]
    lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
    return np.mean((ours * theirs).sum(1) / np.maximum(lengths, 1e-30))


@pytest.mark.parametrize("has_examples", [True, False])
def test_a_default_build_keeps_its_promise_on_words_that_it_never_saw(tmp_path, trained, has_examples):
    source, words = trained
    if not has_examples:
        source = pipeline(tmp_path / "bare", np.load(source / "vocab" / "vectors"))
    report = ftstore.build(source, tmp_path / "m.fts")
    assert 0.999 <= mean_cosine(report.target, source, words) < 1 - 1e-6
    assert (report.words, report.source_words, report.ngrams) == (0, 0, SIZE)
    assert report.ratio > 2.5
    assert report.cosines.keys() == report.neighbours.keys() == {"unseen"}
    assert report.neighbours["unseen"] >= 0.95
    assert "nothing to search" in str(report)


@pytest.mark.parametrize(
    ("options", "least"),
    [
        ({"codec": "float16"}, 0.99999),
        ({"codec": "int8"}, 0.9999),
        ({"codec": "pq"}, 0.95),
        ({"size": "80KB"}, 0.95),
        ({"size": "10KB"}, 0.6),
        ({"size": "10MB"}, 0.999999),
        ({"max_ngrams": 2000}, 0.95),
        ({"buckets": 2000}, 0.6),
    ],
    ids=str,
)
def test_every_codec_and_size(tmp_path, trained, options, least):
    source, words = trained
    report = ftstore.build(source, tmp_path / "m.fts", **options)
    assert mean_cosine(report.target, source, words) > least
    assert report.words == 0
    assert report.size <= parse_size(options.get("size", report.source_size))


def test_a_size_that_is_too_small_asks_for_no_corpus(tmp_path):
    with pytest.raises(ftstore.OptionError, match=r"the smallest size that works is [^;]*$"):
        ftstore.build(pipeline(tmp_path, table()), tmp_path / "m.fts", size=100)


def test_the_semantic_space_is_the_languages_whatever_words_are_stored(tmp_path, trained):
    (tmp_path / "words").write_text("police\nfire\n")
    texts, source = ["the police said", "a fire in the town"], ftstore.open(trained[0])
    expected = source.embed(texts, pooling="semantic")
    assert np.abs(expected - source.embed(texts, normalize=True)).max() > 0.1
    for vocab in None, tmp_path / "words":
        ftstore.build(trained[0], tmp_path / "m.fts", codec="float32", vocab=vocab)
        assert_allclose(
            ftstore.open(tmp_path / "m.fts").embed(texts, pooling="semantic"), expected, atol=1e-4
        )


def test_a_short_corpus_changes_the_semantic_space_little(tmp_path, trained):
    (tmp_path / "corpus").write_text("a short line about fires\n")
    ftstore.build(trained[0], tmp_path / "m.fts", codec="float32", corpus=tmp_path / "corpus")
    ours, theirs = (
        ftstore.open(each).embed(trained[1], pooling="semantic") for each in (tmp_path / "m.fts", trained[0])
    )
    assert (ours * theirs).sum(axis=1).mean() > 0.97 and (ours @ ours.T).mean() < 0.5


def test_fewer_dimensions(tmp_path, trained):
    report = ftstore.build(trained[0], tmp_path / "m.fts", dim=24)
    assert ftstore.open(report.target)["house"].shape == (24,)
    assert report.cosines["unseen"] > 0.8


def test_float32_is_lossless_and_a_built_file_is_a_source(tmp_path):
    (tmp_path / "t.floret").write_bytes(floret_text(table(), hash_count=3, bow="«"))
    ftstore.build(tmp_path / "t.floret", tmp_path / "a.fts", codec="float32")
    assert_allclose(
        ftstore.open(tmp_path / "a.fts")["yö"], vector("yö", table(), hash_count=3, bow="«"), atol=1e-6
    )
    ftstore.build(tmp_path / "a.fts", tmp_path / "b.fts", codec="int8")
    ftstore.build(tmp_path / "b.fts", tmp_path / "c.fts")
    assert_array_equal(ftstore.open(tmp_path / "c.fts")["yö"], ftstore.open(tmp_path / "b.fts")["yö"])


@pytest.mark.parametrize("options", [{}, {"codec": "float32"}, {"size": "200KB"}], ids=str)
def test_a_few_listed_words_are_searchable_and_cost_other_words_little(tmp_path, trained, options):
    source, others = trained
    (tmp_path / "words").write_text("police\nfire\nfires\nyö\n")
    report = ftstore.build(source, tmp_path / "m.fts", vocab=tmp_path / "words", **options)
    model = ftstore.open(report.target)
    assert list(model) == ["police", "fire", "fires", "yö"]
    assert model.most_similar("fire", topn=1)[0][0] == "fires"
    assert mean_cosine(report.target, source, list(model)) > 0.999
    assert mean_cosine(report.target, source, others) > 0.998


def test_a_corpus_gives_its_words_by_frequency(tmp_path, trained, lee_sentences):
    (corpus := tmp_path / "corpus").write_text("\n".join(", ".join(line) for line in lee_sentences[:60]))
    report = ftstore.build(trained[0], tmp_path / "m.fts", corpus=corpus, max_words=500)
    model = ftstore.open(report.target)
    assert (len(model), next(iter(model))) == (500, "the")
    assert model.count("the") == sum(line.count("the") for line in lee_sentences[:60])
    assert model.most_similar("palestinians", topn=1)[0][0] == "palestinian"
    assert report.cosines["text"] > 0.999


def test_a_search_says_why_it_cannot_work_until_the_store_has_own_words(tmp_path):
    source = pipeline(tmp_path / "nlp", table())
    store = ftstore.Store(tmp_path / "store")
    store.add("fi", ftstore.build(source, tmp_path / "m.fts", codec="float32").target)
    for model in ftstore.open(source), store["fi"]:
        assert_allclose(model["talo"], vector("talo", table()), atol=1e-6)
        with pytest.raises(ftstore.OptionError, match=r"stores no words.*vocab or corpus"):
            model.most_similar("talo")
        with pytest.raises(ftstore.OptionError, match="stores no words"):
            model.most_similar_batch(["talo"])
    store.set_words("fi", {"oma": vector("talo", table())})
    assert store["fi"].most_similar("talo")[0] == ("oma", pytest.approx(1))


@pytest.mark.parametrize("options", [{"max_words": 5}, {"min_words": 5}, {"index": True}, {"max_ngrams": 0}])
def test_options_about_words_need_some(tmp_path, options):
    with pytest.raises(ftstore.OptionError, match="needs vocab or corpus"):
        ftstore.build(pipeline(tmp_path, table()), tmp_path / "m.fts", **options)


def test_a_row_that_is_not_finite_is_named(tmp_path):
    rows = table()
    rows[7, 2] = np.nan
    with pytest.raises(ftstore.SourceError, match="bucket 7 holds NaN"):
        ftstore.build(pipeline(tmp_path, rows), tmp_path / "m.fts")


@pytest.mark.parametrize("listed", [False, True])
def test_evaluation_compares_with_the_table(tmp_path, trained, listed):
    source, words = trained
    (tmp_path / "words").write_text("\n".join(words))
    ftstore.build(source, tmp_path / "m.fts", codec="pq", vocab=tmp_path / "words" if listed else None)
    result = ftstore.evaluate(tmp_path / "m.fts", against=source)
    assert 0.95 < result.cosines["unseen"].mean < 0.9999
    assert 0.5 < result.neighbours["all"] < 1


def test_a_table_without_words_is_swept_but_not_exported(tmp_path, trained):
    model = ftstore.open(trained[0])
    assert min(sweeping._default_sizes(inner(model).contents)) > SIZE
    with pytest.raises(ftstore.OptionError, match="no words to export"):
        ftstore.export(model, tmp_path / "m.vec")
