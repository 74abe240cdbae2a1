"""Every vector file that gensim ships for its own tests."""

from pathlib import Path

import fasttext
import numpy as np
import pytest
from gensim.models import KeyedVectors
from gensim.models.fasttext import ft_ngram_hashes, load_facebook_vectors
from gensim.test.utils import datapath
from gensim.utils import SaveLoad
from source_samples import UNSEEN, opened, refusal

from ftstore.errors import SourceError
from ftstore.io.scratch import Scratch
from ftstore.sources import open_source

DATA = Path(datapath(""))


def named(*patterns):
    return [path.relative_to(DATA).as_posix() for pattern in patterns for path in sorted(DATA.glob(pattern))]


FASTTEXT = named("*fasttext*.bin", "toy-model*.bin", "crime-and-punishment.bin")
BINARY = named("*_vectors.bin", "high_precision.kv.bin")
TEXT = named(
    "*[lte].vec",
    "*.cbow1_*.txt",
    "high_precision.kv.txt",
    "word2vec_pre_kv_c",
    "*.modeldata",
    "test_glove.txt",
)
SAVED = named(
    "compatible-hash-true.model", "*.w2v", "old_keyedvectors_320.dat", "poincare_test_3.4.0", "word2vec_3.3",
    "word2vec_old", "word2vec_old_sep", "old_w2v_models/w2v_0.13.4.mdl", "old_w2v_models/w2v_[1-3]*",
)  # fmt: skip
# gensim 4 cannot load these, but their vectors are plain to see.
OLDER = named(
    "w2v-lee-v0.12.0",
    "word2vec_pre_kv*_py?",
    "word2vec_pre_kv*_py3_4",
    "old_w2v_models/w2v_0.1[23].[0-3]*",
    "old_w2v_models/w2v_0.12.4*",
)
DOC2VEC = named("d2v-lee*", "doc2vec_old", "doc2vec_old_sep", "*_tag_doc_*", "old_d2v_models/*")


@pytest.mark.parametrize("name", FASTTEXT)
def test_fasttext_files(name):
    model = opened(DATA / name)[1]
    if name.startswith("pang_lee"):  # a classifier, which gensim does not load
        expected = fasttext.load_model(datapath(name))
        words = [word.encode("utf-8", "surrogateescape") for word in model]
        assert list(model) == expected.get_words(on_unicode_error="surrogateescape")
        np.testing.assert_array_equal(model[words], [expected.get_word_vector(word) for word in words])
        return
    expected = load_facebook_vectors(datapath(name))
    spelled = [word.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace") for word in model]
    assert spelled == expected.index_to_key
    # gensim hashes the escaped spelling of a word that is not UTF-8, and gives `</s>` n-grams.
    words = [word for word in model if word in expected.key_to_index and word != "</s>"]
    assert [model.count(word) for word in words] == [expected.get_vecattr(word, "count") for word in words]
    np.testing.assert_allclose(model[words + UNSEEN], expected[words + UNSEEN], atol=1e-6)


@pytest.mark.parametrize("name", BINARY + TEXT)
def test_word2vec_files(name):
    expected = KeyedVectors.load_word2vec_format(
        datapath(name), binary=name in BINARY, no_header="glove" in name, unicode_errors="surrogateescape"
    )
    model = opened(DATA / name)[1]
    assert list(model) == expected.index_to_key
    np.testing.assert_array_equal(model[list(model)], expected.vectors)


@pytest.mark.parametrize("name", SAVED)
def test_saved_models(name):
    loaded = SaveLoad.load(datapath(name))
    expected = getattr(loaded, "wv", getattr(loaded, "kv", loaded))
    model = opened(DATA / name)[1]
    assert list(model) == expected.index_to_key
    np.testing.assert_array_equal(model[list(model)], expected.vectors.astype(np.float32))


def test_the_packed_ngrams_of_gensim_3_7():
    # gensim 4 ignores `hash2index`, so it gives this model's unseen words the wrong rows.
    saved = SaveLoad.load(datapath("compatible-hash-true.model")).wv
    hashes = ft_ngram_hashes("houseboat", saved.min_n, saved.max_n, saved.bucket)
    rows = [saved.hash2index[bucket] for bucket in hashes if bucket in saved.hash2index]
    model = opened(DATA / "compatible-hash-true.model")[1]
    np.testing.assert_allclose(model["houseboat"], saved.vectors_ngrams[rows].mean(axis=0), atol=1e-7)


@pytest.mark.parametrize("name", ["word2vec_pre_kv_sep_py2", "word2vec_pre_kv_sep_py3_4"])
def test_saves_older_than_gensim_reads(name):
    model = opened(DATA / name)[1]
    np.testing.assert_array_equal(model[list(model)], np.load(DATA / f"{name}.syn0.npy"))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("pretrained.vec", "declares 3 rows but the file has 1"),
        ("ft_kv_3.6.0.model.gz", "does not use fastText's hash"),
        ("ft_model_2.3.0", "does not use fastText's hash"),
        ("lda_3_0_1_model", "'LdaModel' holds no word vectors"),
        ("lee_background.cor", "not a model"),
    ],
)
def test_refusals(name, cause):
    assert cause in refusal(DATA / name)


def test_doc2vec_of_every_version_is_refused():
    assert DOC2VEC and all("Doc2Vec model has two sets" in refusal(DATA / name) for name in DOC2VEC)


def test_nothing_else_is_taken_for_a_model():
    accepted = set()
    for name in named("**/*"):
        try:
            open_source(DATA / name, Scratch())
        except SourceError:
            continue
        accepted.add(name)
    # A list of words with counts is a GloVe file to the letter, and so is a table that begins with 1 and 0s.
    tables = ["w2v_keyedvectors_load_test.vocab", "similarities0-1.txt"]
    assert accepted == {*FASTTEXT, *BINARY, *TEXT, *SAVED, *OLDER, *tables}
