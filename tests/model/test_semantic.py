"""Semantic pooling: its formula, its worth against the mean, and the models that could trip it."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from fasttext_files import clustered_rows, numbered, random_rows, write_bin
from numpy.testing import assert_allclose, assert_array_equal

import ftstore
from ftstore.format import writer
from ftstore.model import embed_by, inner, semantic

pytestmark = pytest.mark.filterwarnings("ignore::ftstore.CoverageWarning")
TEXTS = [
    "The fire spread, police said.",
    "",
    "the the of",
    "bushfirez near Sydney",
    None,
    "rain " * 5000,
    "an",
]


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def built(folder, source, **options):
    ftstore.build(source, folder / "model.fts", **{"codec": "float32"} | options)
    return ftstore.open(folder / "model.fts")


def halves_found(model, stories, pooling):
    """The share of the stories whose first words are nearest to their own last words."""
    first, last = (
        model.embed([" ".join(story[part]) for story in stories], pooling=pooling, normalize=True)
        for part in (slice(20), slice(-20, None))
    )
    return ((first @ last.T).argmax(axis=1) == np.arange(len(stories))).mean()


@pytest.mark.parametrize("dim", [5, 32, 77])
def test_cosines_are_those_of_weighed_centred_and_whitened_words(tmp_path, dim):
    words, rows = numbered(clustered_rows(600, dim) * np.linspace(0.3, 2, dim, dtype="f4") + 0.5)
    counts = 10**6 // np.arange(1, 601)
    model = ftstore.open(
        write_bin(tmp_path / "model.bin", words, rows, minn=0, maxn=0, counts=counts.tolist())
    )
    shares, units = counts / counts.sum(), unit(rows.astype(float))
    weights = np.sqrt(shares.min() / shares)
    gaps = units - np.average(units, 0, shares * weights)
    variances, axes = np.linalg.eigh(gaps.T @ (gaps * shares[:, None]))
    mapped = gaps @ axes / np.sqrt(variances + (0.05 + dim / 600) * variances.mean())
    picks = np.random.default_rng(0).choice(600, (50, 6), p=shares)
    expected = unit((weights[:, None] * mapped)[picks].sum(axis=1))
    found = model.embed([[words[i] for i in text] for text in picks], pooling="semantic")
    assert_allclose(found @ found.T, expected @ expected.T, atol=0.02)


def test_vectors_are_unit_or_zero_and_the_same_in_any_batch(lee_small):
    model = ftstore.open(lee_small)
    alone = np.array([model.embed(text, pooling="semantic") for text in TEXTS])
    assert_allclose(np.linalg.norm(alone, axis=1), [1, 0, 1, 1, 0, 1, 1], atol=1e-6)
    assert_allclose(alone[5], model.embed("rain", pooling="semantic"), atol=1e-3)
    for copies, threads in [(1, 1), (3, 1), (40, 2)]:
        batch = model.embed(TEXTS * copies, pooling="semantic", threads=threads, normalize=copies == 3)
        assert batch.tobytes() == np.tile(alone, (copies, 1)).tobytes()


def test_it_finds_a_storys_other_half_better_than_the_mean(lee_small, lee_sentences):
    model = ftstore.open(lee_small)
    assert halves_found(model, lee_sentences, "semantic") > halves_found(model, lee_sentences, "mean") + 0.03
    vectors = model.embed(lee_sentences, pooling="semantic")
    assert abs((vectors[:150] @ vectors[150:].T).mean()) < 0.15


@pytest.mark.parametrize("order", ["by frequency", "alphabetical"])
def test_a_list_without_counts_gains_in_any_order(tmp_path, lee_gensim, lee_sentences, order):
    words = sorted(lee_gensim.index_to_key) if order == "alphabetical" else lee_gensim.index_to_key
    model = built(tmp_path, (words, lee_gensim[words]))
    assert halves_found(model, lee_sentences, "semantic") > halves_found(model, lee_sentences, "mean") + 0.02
    both, rare, common = model.embed(["of firefighters", "firefighters", "of"], pooling="semantic")
    assert both @ rare > 0.9 > both @ common


@pytest.mark.parametrize("options", [{"codec": "float32"}, {"codec": None}])
def test_nearly_collinear_vectors_are_told_apart(tmp_path, options):
    words, rows = numbered(unit(clustered_rows(800, 32)))
    model = built(tmp_path, (words, (1 + 0.01 * rows).astype("f4")), **options)
    assert model.similarity("w1", "w2") > 0.9999
    vectors = model.embed(words[:200], pooling="semantic")
    assert np.corrcoef((vectors @ vectors.T).ravel(), (rows[:200] @ rows[:200].T).ravel())[0, 1] > 0.7


def test_few_words_in_many_dimensions_keep_their_likeness(tmp_path):
    rows = np.repeat(random_rows(10, 200), 2, axis=0) + 0.5 * random_rows(20, 200, 1)
    vectors = built(tmp_path, numbered(rows)).embed(["w10", "w11", "w12"], pooling="semantic")
    assert vectors[0] @ vectors[1] > 0.5 > abs(vectors[0] @ vectors[2])


@pytest.mark.parametrize(
    "rows",
    [
        np.ones((1, 3)),
        np.ones((50, 8)),
        np.eye(3) * 1e30,
        np.eye(3) * 1e-30,
        [[1], [-2], [3]],
        random_rows(9, 1100),
    ],
)
def test_odd_tables_give_unit_vectors(tmp_path, rows):
    vector = built(tmp_path, numbered(np.array(rows, "f4"))).embed("w0", pooling="semantic")
    assert np.linalg.norm(vector) == pytest.approx(1)


def test_a_table_of_zeros_gives_zeros(tmp_path):
    assert not built(tmp_path, numbered(np.zeros((4, 3), "f4"))).embed("w0", pooling="semantic").any()


def test_text_is_split_by_auto_unless_the_call_or_the_file_says_otherwise(tmp_path, lee_lossless, lee_bin):
    model, text = ftstore.open(lee_lossless), "Fire, Police!"
    assert model.tokenize(text, pooling="semantic") == ["fire", "police"] != model.tokenize(text)
    assert model.coverage(text, pooling="semantic").known == 1
    split, raw = model.embed([["fire", "police"], text.split()], pooling="semantic")
    assert_array_equal(model.embed(text, pooling="semantic"), split)
    assert_array_equal(model.embed(text, pooling="semantic", tokenizer=str.split), raw)
    assert_array_equal(built(tmp_path, lee_bin, tokenizer="whitespace").embed(text, pooling="semantic"), raw)


def test_a_stored_word_with_its_full_stop_counts_as_the_commoner_bare_word(tmp_path):
    words = ["guitar", "U.S.", "C", "guitar.", "U.S", "C++", "?!"]
    model = ftstore.open(write_bin(tmp_path / "model.bin", words, random_rows(7, 8), minn=0, maxn=0))
    assert model.tokenize("guitar. U.S. C++ ?!", pooling="semantic") == ["guitar", "U.S.", "C++", "?!"]


def test_a_source_in_place_has_the_space_of_its_build(lee_bin, lee_lossless):
    model, expected = ftstore.open(lee_bin), ftstore.open(lee_lossless).embed(TEXTS, pooling="semantic")
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert_array_equal(each.embed(TEXTS, pooling="semantic"), expected)


def test_a_row_that_is_not_finite_spoils_no_other_text(tmp_path):
    words, rows = numbered(random_rows(50, 8))
    rows[7] = np.nan
    model = ftstore.open(write_bin(tmp_path / "model.bin", words, rows, minn=0, maxn=0))
    assert np.linalg.norm(model.embed("w1 w2", pooling="semantic")) == pytest.approx(1)


def test_own_words_count_as_rare_words_and_a_replaced_one_keeps_its_weight(tmp_path, lee_lossless):
    base = ftstore.open(lee_lossless)
    with ftstore.Store(tmp_path / "store") as store:
        store.add("en", lee_lossless)
        store.set_words("en", {"zzyzx": base["firefighters"], "the": base["cricket"]})
        model = store["en"]
        own, replaced, both = model.embed(["zzyzx", "the", "the zzyzx"], pooling="semantic")
    assert_allclose([own, replaced], base.embed(["firefighters", "cricket"], pooling="semantic"), atol=1e-5)
    assert both @ own > 0.98


def test_a_classifier_predicts_as_before_and_ignores_labels(tmp_path, classifier_bin, classifier_lossless):
    model, plain = built(tmp_path, classifier_bin, pooling="semantic"), ftstore.open(classifier_lossless)
    assert model.predict(TEXTS, 2) == plain.predict(TEXTS, 2)
    assert_array_equal(model.embed(TEXTS, pooling="mean"), plain.embed(TEXTS))
    assert_array_equal(
        model.embed("__label__t1 fire, police"), plain.embed("fire police", pooling="semantic")
    )


def test_a_further_map_joins_the_one_product(lee_small):
    model, words = ftstore.open(lee_small), ["fire", "the", "police", "rain", "cricket"]
    space, further = inner(model).semantic(), random_rows(model.dim, 70)
    own = model.embed(words, pooling="semantic")
    assert_allclose(semantic.mapped(space, model[words]), own, atol=1e-5)
    rule = inner(model).rule(space=semantic.followed_by(space, further))
    assert_allclose(embed_by(model, rule, words), unit(own @ further), atol=1e-5)


@pytest.mark.parametrize("pooling", ["max", "", 1, ["mean"]])
def test_an_unknown_pooling_is_refused(lee_small, pooling):
    with pytest.raises(ftstore.OptionError, match="mean, semantic"):
        ftstore.open(lee_small).embed("fire", pooling=pooling)


def test_closing_lets_go_of_the_file(tmp_path, lee_bin):
    model = built(tmp_path, lee_bin)
    model.embed("fire", pooling="semantic")
    model.close()
    with pytest.raises(ftstore.ClosedError):
        model.embed("fire", pooling="semantic")
    maps = Path("/proc/self/maps")
    assert not maps.exists() or str(tmp_path / "model.fts") not in maps.read_text()


@pytest.mark.parametrize("field", ["mean", "weights", "matrix"])
def test_a_space_of_the_wrong_shape_is_refused_on_opening(tmp_path, lee_small, field):
    contents = inner(ftstore.open(lee_small)).contents
    whole = getattr(contents.semantic, field)
    short = whole._replace(panels=whole.panels[1:]) if field == "matrix" else whole[1:]
    writer.write(
        contents._replace(semantic=contents.semantic._replace(**{field: short})), tmp_path / "bad.fts"
    )
    with pytest.raises(ftstore.FormatError, match="malformed"):
        ftstore.open(tmp_path / "bad.fts")
