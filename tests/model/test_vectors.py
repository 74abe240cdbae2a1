"""Word and sentence vectors equal gensim's and fastText's."""

import fasttext
import numpy as np
import pandas as pd
import pytest
from fasttext_files import random_rows, write_bin
from gensim.models.fasttext import ft_ngram_hashes
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import ftstore
from ftstore.errors import CoverageWarning
from ftstore.format import assemble
from ftstore.format.contents import Ngrams, Table
from ftstore.kernels import building

ODD_WORDS = [
    b"</s>",
    b"a\xff",
    b"a\xfe",
    b"\xe4\xb8",
    b"\x80\x80a",
    "głowa".encode(),
    "日本語".encode(),
    b"x" * 600,
]


@pytest.fixture(scope="module")
def model(lee_lossless):
    return ftstore.open(lee_lossless)


@pytest.fixture(scope="module")
def oracle(lee_bin):
    return fasttext.load_model(str(lee_bin))


@pytest.fixture(scope="module", params=[(1, 3), (3, 6), (5, 5)], ids=str)
def odd_pair(request, tmp_path_factory):
    folder, (minn, maxn) = tmp_path_factory.mktemp("odd"), request.param
    source = write_bin(
        folder / "odd.bin", ODD_WORDS, random_rows(len(ODD_WORDS) + 997, 7), minn=minn, maxn=maxn
    )
    ftstore.build(source, folder / "odd.fts", codec="float32")
    return ftstore.open(folder / "odd.fts"), fasttext.load_model(str(source))


@given(st.text(max_size=120), st.integers(0, 8), st.integers(0, 12), st.integers(1, 500_000_000))
@example("głowa日本語😀", 1, 6, 2_000_000)
@example("", 2, 2, 7)
@example("é" * 400, 1, 255, 1000)
def test_ngram_hashes_equal_gensims(word, minn, maxn, buckets):
    found, _ = building.ngram_buckets(assemble.pack([word]), Ngrams(minn, maxn, buckets, Table(())))
    assert found.tolist() == ft_ngram_hashes(word, minn, maxn, buckets)


def test_known_words_equal_gensims(model, lee_gensim):
    assert list(model) == lee_gensim.index_to_key
    assert_allclose(model[list(model)], lee_gensim.vectors, rtol=1e-5, atol=1e-6)
    assert [model.count(word) for word in model] == list(lee_gensim.expandos["count"])
    assert model.count("never-seen") == 0


@given(st.text(max_size=30))
def test_any_word_equals_gensims(model, lee_gensim, word):
    assert_allclose(model[word], lee_gensim[word], rtol=1e-4, atol=1e-6)
    assert_array_equal(model[["the", word]][1], model[word])
    assert (word in model) == (word in lee_gensim.key_to_index)


@given(st.one_of(st.sampled_from(ODD_WORDS), st.binary(max_size=12)))
def test_any_bytes_have_fasttexts_very_bits(odd_pair, word):
    ours, theirs = odd_pair
    assert_array_equal(ours[word], theirs.get_word_vector(word))
    assert_array_equal(ours[word.decode("utf-8", "surrogateescape")], ours[word])


def test_words_that_are_not_utf8_iterate_as_escapes(odd_pair):
    assert [word.encode("utf-8", "surrogateescape") for word in odd_pair[0]] == ODD_WORDS


PIECES = st.sampled_from(
    [
        "the",
        "fire",
        "government",
        "qzx",
        "a",
        "</s>",
        " ",
        " ",
        "\t",
        "\r",
        "\v",
        "\f",
        "\0",
        "\xa0",
        "\u3000",
    ]
)


@given(st.lists(st.one_of(PIECES, st.text(max_size=4)), max_size=30).map("".join))
def test_sentences_equal_fasttexts(model, oracle, text):
    assert_allclose(model.embed(text), oracle.get_sentence_vector(text.replace("\n", " ")), atol=1e-6)


def test_zero_vectors_stay_out_of_a_sentence(odd_pair):
    ours, theirs = odd_pair
    assert_allclose(ours.embed("a głowa b"), theirs.get_sentence_vector("a głowa b"), atol=1e-6)


def test_blank_and_missing_texts_are_zero_rows(model):
    vectors = model.embed(["", " \n\t", None, "fire", float("nan"), pd.NA, np.float32("nan"), []])
    assert np.flatnonzero(vectors.any(axis=1)).tolist() == [3]
    assert not model.embed(None).any()


@pytest.mark.parametrize(
    "wrap",
    [
        tuple,
        iter,
        np.array,
        pd.Series,
        lambda t: pd.Series(t, [7, 3], "string"),
        lambda t: [x.split() for x in t],
        lambda t: [x.encode() for x in t],
    ],
)
def test_any_iterable_of_texts(model, wrap):
    texts = ["the fire spread", "naïve unseenword"]
    assert_array_equal(model.embed(wrap(texts)), [model.embed(text) for text in texts])


@pytest.mark.parametrize(
    "texts", [[1], [["fire", 2]], [{"text": "fire"}], pd.DataFrame({"text": ["fire"]}), 3]
)
def test_other_types_are_refused(model, texts):
    with pytest.raises(TypeError):
        model.embed(texts)


def test_tokens_are_not_split_again(model):
    vector = model["new york"]
    with pytest.warns(CoverageWarning, match="hold a space"):
        assert_allclose(model.embed([["new york"]])[0], vector / np.linalg.norm(vector), atol=1e-6)


def test_threads_normalize_and_out(model, lee_sentences):
    texts = [" ".join(tokens) for tokens in lee_sentences]
    plain = model.embed(texts, threads=1)
    assert_array_equal(model.embed(texts, threads=4), plain)
    assert_allclose(
        model.embed(texts, normalize=True), plain / np.linalg.norm(plain, axis=1)[:, None], atol=1e-6
    )
    for out in (np.empty_like(plain), np.empty_like(plain, order="F")):
        assert model.embed(texts, out=out) is out
        assert_array_equal(out, plain)
    with pytest.raises(ftstore.OptionError, match="float32 array of shape"):
        model.embed(texts, out=np.empty(plain.shape))
    with pytest.raises(ftstore.OptionError, match="threads"):
        model.embed(texts, threads=0)
    assert model.embed([]).shape == model[[]].shape == (0, model.dim)


@pytest.mark.parametrize("word", ["ab" * 500_000, "\ud83d", "a\0b"], ids=["1 MB", "lone surrogate", "NUL"])
def test_hostile_words_get_a_vector(model, word):
    assert np.isfinite(model[word]).all()
    assert model[word].any()
    assert word not in model


def test_a_model_without_ngrams(lee_words_only):
    model = ftstore.open(lee_words_only)
    for key in ("qzxqzx", ["fire", "qzxqzx"]):
        with pytest.raises(KeyError, match="qzxqzx"):
            model[key]
    assert model.get("qzxqzx", 5) == 5
    assert model.count("fire") is None
    assert_array_equal(model.embed("fire qzxqzx"), model.embed("fire"))
    assert model.coverage(["fire qzxqzx the the"]) == (0.75, 0, 0.25, 4)


def test_the_caller_owns_each_vector(model):
    before = model["fire"].copy()
    model["fire"][:] = 0
    assert_array_equal(model["fire"], before)


def test_embedding_matrix(model, lee_words_only):
    matrix, rows = model.embedding_matrix(["fire", "qzxqzx", "fire"])
    assert rows == {"fire": 1, "qzxqzx": 2}
    assert_array_equal(matrix, [np.zeros(model.dim), model["fire"], model["qzxqzx"]])
    plain = ftstore.open(lee_words_only)
    drawn = plain.embedding_matrix(["fire", "qzxqzx"])[0]
    assert_array_equal(drawn, plain.embedding_matrix(["fire", "qzxqzx"])[0])
    assert_array_equal(drawn[:2], [np.zeros(model.dim), plain["fire"]])
    assert 0.2 < np.abs(drawn[2]).max() <= 0.25
    assert (drawn[2] != plain.embedding_matrix(["fire", "qzxqzx"], seed=1)[0][2]).all()
    assert not plain.embedding_matrix(["qzxqzx"], unknown="zeros")[0].any()
