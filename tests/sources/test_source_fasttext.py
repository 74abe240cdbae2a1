"""fastText's .bin and .ftz files, against the fasttext module."""

import struct

import fasttext
import numpy as np
import pytest
from source_samples import UNSEEN, WORDS, classifier_bin, fasttext_bin, opened, refusal, write_ftz, written

TEXTS = ["the house of the mouse", "głowa houseboat 日本語", "x", "boat a boat a"]


def assert_same_vectors(path, words):
    model, expected = opened(path)[1], fasttext.load_model(str(path))
    for word in words:
        np.testing.assert_allclose(model[word], expected.get_word_vector(word), atol=1e-6)
    return model, expected


def assert_same_predictions(model, expected):
    for text in TEXTS:
        np.testing.assert_allclose(model.embed(text), expected.get_sentence_vector(text), atol=1e-6)
        (probability, label), *_ = expected.f.predict(text + "\n", 1, 0.0, "strict")
        assert model.predict(text) == [(label, pytest.approx(probability, abs=1e-4))]


@pytest.mark.parametrize("version", [11, 12])
@pytest.mark.parametrize("dim", [1, 5, 301])
def test_known_and_unseen_words(tmp_path, version, dim):
    path = written(tmp_path, fasttext_bin(["</s>", *WORDS], version=version, dim=dim))
    model, expected = assert_same_vectors(path, ["</s>", *WORDS, *UNSEEN])
    words, counts = expected.get_words(include_freq=True)
    assert list(model) == words
    assert [model.count(word) for word in words] == counts.tolist()


def test_florets_files_in_fasttext_mode_are_fasttexts(tmp_path):
    model = opened(written(tmp_path, classifier_bin(floret_mode=1), "floret"))[1]
    assert_same_predictions(model, fasttext.load_model(str(written(tmp_path, classifier_bin()))))
    model = opened(written(tmp_path, fasttext_bin(floret_mode=1), "floret"))[1]
    expected = opened(written(tmp_path, fasttext_bin()))[1]
    np.testing.assert_array_equal(model[[*WORDS, *UNSEEN]], expected[[*WORDS, *UNSEEN]])


def test_source_describes_the_file(tmp_path):
    path = written(tmp_path, fasttext_bin())
    source = opened(path)[0]
    assert source[1:6] == (str(path), "fasttext", path.stat().st_size, 0, (str(path),))
    rows = source.contents.ngrams.table.tiers[0].parts[0].codes
    assert not rows.flags.owndata and not rows.flags.writeable


def test_no_magic_number(tmp_path):
    old = opened(written(tmp_path, fasttext_bin(version=None), "old"))[1]
    new = opened(written(tmp_path, fasttext_bin(), "new"))[1]
    np.testing.assert_array_equal(old[WORDS + UNSEEN], new[WORDS + UNSEEN])


def test_words_that_are_not_utf8(tmp_path):
    words = [b"a\xff", b"a\xfe"]
    model, _ = assert_same_vectors(written(tmp_path, fasttext_bin(words)), words)
    assert list(model) == ["a\udcff", "a\udcfe"]
    np.testing.assert_array_equal(model["a\udcff"], model[b"a\xff"])


@pytest.mark.parametrize("options", [{"buckets": 0, "minn": 0, "maxn": 0}, {"maxn": 0}])
def test_no_ngrams(tmp_path, options):
    model, _ = assert_same_vectors(written(tmp_path, fasttext_bin(**options)), WORDS)
    with pytest.raises(KeyError):
        model["houseboat"]


def test_labels_are_not_words(tmp_path):
    path = written(tmp_path, fasttext_bin(labels=["__label__a"]))
    assert list(assert_same_vectors(path, WORDS + UNSEEN)[0]) == WORDS


def test_the_last_duplicate_wins(tmp_path):
    path = written(tmp_path, fasttext_bin(["a", "b", "a", "c"]))
    assert_same_vectors(path, "abc")
    assert opened(path)[0].duplicates == 1


@pytest.mark.parametrize("loss", ["softmax", "hs", "ova", "ns"])
@pytest.mark.parametrize(
    "options", [{}, {"maxn": 0}, {"version": 11}, {"maxn": 0, "buckets": 0, "word_ngrams": 1}]
)
def test_classifiers(tmp_path, loss, options):
    model, expected = assert_same_vectors(written(tmp_path, classifier_bin(5, loss=loss, **options)), WORDS)
    assert list(model) == ["</s>", *WORDS]
    assert_same_predictions(model, expected)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dsub": 5},
        {"dsub": 9},
        {"qnorm": True},
        {"cutoff": 300, "qnorm": True},
        {"qout": True, "labels": 260},
    ],
)
def test_quantized_classifiers_keep_their_codes(tmp_path, options):
    path = write_ftz(tmp_path / "model.ftz", **options)
    words = fasttext.load_model(str(path)).get_words()
    assert_same_predictions(*assert_same_vectors(path, words + UNSEEN))
    contents = opened(path)[0].contents
    assert contents.words.tiers[0].codec == contents.ngrams.table.tiers[0].codec == "pq"
    assert contents.ngrams.count_missing == ("cutoff" not in options)


def patched(offset, layout, *values):
    content = bytearray(fasttext_bin())
    struct.pack_into(layout, content, offset, *values)
    return bytes(content)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (fasttext_bin(floret_mode=2), "save_floret_vectors"),
        (classifier_bin(floret_mode=2), "train it again with mode='fasttext'"),
        (fasttext_bin(version=13), "version 13"),
        (fasttext_bin() + b"\0", "1 more bytes follow"),
        (fasttext_bin(["a" * 70_000]), "word 1 has 70,000 bytes; the limit is 65,536"),
        (fasttext_bin(maxn=256), "longest n-gram is 256"),
        (patched(8, "<i", 2**20), "dimension is 1,048,576"),
        (patched(8, "<i", 6), "is 50 x 5 but should be 50 x 6"),
        (patched(32, "<i", 9), "loss 9"),
        (patched(40, "<i", -1), "buckets is -1"),
        (patched(64, "<2i", 4 * 10**8, 4 * 10**8), "needs 4,000,000,000 bytes"),
        (patched(84, "<q", 0), "pruned but the matrix is not quantized"),
        (patched(84, "<q", 2**40), "list of kept buckets"),
        (patched(104, "<b", 1), "entry 1 has the wrong type"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(tmp_path, content, cause):
    path = written(tmp_path, content)
    message = refusal(path)
    assert message.startswith(f"{path}: ") and cause in message
