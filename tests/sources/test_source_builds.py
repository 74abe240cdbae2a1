"""Sources taken all the way to an .fts file."""

import numpy as np
import pytest
import source_samples as samples
from source_samples import UNSEEN, WORDS, opened, refusal, rows, written

import ftstore

SOURCES = {
    "fasttext": lambda folder: written(folder, samples.fasttext_bin()),
    "ftz": lambda folder: samples.write_ftz(folder / "ftz", cutoff=300, qnorm=True),
    "word2vec": lambda folder: written(folder, samples.word2vec_binary(WORDS + WORDS[:1], rows(11, 3))),
    "text": lambda folder: written(folder, samples.word2vec_text(WORDS, rows(10, 3))),
    "gensim": lambda _: samples.gensim_fasttext(),
    "svd": lambda _: samples.compressed_fasttext("svd"),
    "pruned-pq": lambda _: samples.compressed_fasttext("pruned-pq"),
    "navec": lambda folder: written(folder, samples.tar_of(samples.navec_members())),
    "spacy": lambda folder: samples.write_folder(folder / "vocab", samples.spacy_members()),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_a_float32_build_has_the_vectors_of_its_source(tmp_path, kind):
    source = SOURCES[kind](tmp_path)
    expected = opened(source)[1]
    ftstore.build(source, tmp_path / "out.fts", codec="float32")
    with ftstore.open(tmp_path / "out.fts") as model:
        assert list(model) == list(expected)
        words = list(model) + (UNSEEN if expected.composes else [])
        np.testing.assert_allclose(model[words], expected[words], atol=1e-6)


@pytest.mark.parametrize("codec", ["float32", "float16", "int8", "pq"])
@pytest.mark.parametrize("dim", [1, 301])
def test_a_long_word_and_a_zero_row_in_a_small_model(tmp_path, codec, dim):
    words, vectors = ["ż" * 300, *WORDS[1:]], rows(10, dim)
    vectors[3] = 0
    ftstore.build(written(tmp_path, samples.word2vec_text(words, vectors)), tmp_path / "out.fts", codec=codec)
    with ftstore.open(tmp_path / "out.fts") as model:
        assert list(model) == words
        assert np.linalg.norm(model[words] - vectors) < (0.3 if codec == "pq" else 0.02) * np.linalg.norm(
            vectors
        )
        assert not model[words[3]].any()


def test_the_report_counts_duplicates(tmp_path):
    source = written(tmp_path, b"3 2\na 1 2\na 3 4\nb 5 6\n")
    assert ftstore.build(source, tmp_path / "out.fts", codec="float32").duplicates == 1


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_binary_row_that_is_not_finite_is_named(tmp_path, value):
    vectors = rows(10, 3)
    vectors[4, 1] = value
    source = written(tmp_path, samples.word2vec_binary(WORDS, vectors))
    with pytest.raises(ftstore.SourceError, match="'house'"):
        ftstore.build(source, tmp_path / "out.fts")
    assert list(tmp_path.iterdir()) == [source]


def test_a_cut_source_leaves_no_output(tmp_path):
    source = written(tmp_path, samples.fasttext_bin()[:-1])
    with pytest.raises(ftstore.SourceError, match="cut short"):
        ftstore.build(source, tmp_path / "out.fts")
    assert list(tmp_path.iterdir()) == [source]


@pytest.fixture
def built(tmp_path):
    ftstore.build(written(tmp_path, samples.fasttext_bin()), tmp_path / "in.fts", codec="int8")
    return tmp_path / "in.fts"


def test_an_fts_file_or_open_model_is_a_source(built):
    with ftstore.open(built) as expected:
        for given in (built, expected):
            source, model = opened(given)
            assert source[2:6] == ("ftstore", built.stat().st_size, 0, (str(built),))
            np.testing.assert_array_equal(model[WORDS + UNSEEN], expected[WORDS + UNSEEN])


def test_a_damaged_fts_file_is_not_copied(tmp_path, built):
    content = bytearray(built.read_bytes())
    content[70] ^= 1
    assert "checksum" in refusal(written(tmp_path, content))


def test_an_open_model_whose_file_is_another_or_none(built):
    with ftstore.open(built) as model:
        ftstore.build((WORDS, rows(10, 2)), built)
        assert "has been replaced" in refusal(model)
    assert "not one file" in refusal(opened(built)[1])


def test_the_report_counts_words_that_end_in_a_number(tmp_path):
    (tmp_path / "m.vec").write_bytes(b"2 2\na 0.1 0.2\nApollo 11 0.3 0.4\n")
    assert "such as 'Apollo 11': 1" in str(ftstore.build(tmp_path / "m.vec", tmp_path / "out.fts"))
