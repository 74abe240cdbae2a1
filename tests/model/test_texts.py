"""Inputs that once gave a wrong answer in silence, or could not be stopped."""

import os
import shutil
import signal
import threading
import time
import warnings
from collections import UserDict

import numpy as np
import pandas as pd
import pytest
from fasttext_files import random_rows
from numpy.testing import assert_allclose, assert_array_equal

import ftstore
from ftstore.cli import main
from ftstore.errors import CoverageWarning

TEXTS = ["the fire near sydney", "police said"]


@pytest.fixture
def model(lee_lossless):
    return ftstore.open(lee_lossless)


@pytest.fixture
def tagged(tmp_path):
    ftstore.build((["/c/en/boat", "/c/en/sea"], random_rows(2, 4)), tmp_path / "tagged.fts")
    return str(tmp_path / "tagged.fts")


def test_lost_tokens_warn_once(tagged):
    model = ftstore.open(tagged)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.embed(["/c/en/boat /c/en/sea", "", None, "/c/en/sea ship"])
        model.embed("ship")
        assert not caught
        model.embed(["a boat on the sea"] * 2)
        model.embed(["a boat on the sea"] * 2)
    [warning] = caught
    assert "tagged.fts: 10 of 10 tokens had no vector" in str(warning.message)
    assert warning.filename == __file__


@pytest.mark.parametrize("options", [[], ["--words"]])
def test_the_command_reports_lost_tokens(tagged, tmp_path, capfd, options):
    for text, said in [("boat\n\nsea\n", "2 of 2 tokens had no vector"), ("/c/en/boat\n", "")]:
        (tmp_path / "in.txt").write_text(text)
        assert main(["embed", tagged, str(tmp_path / "in.txt"), *options]) == 0
        error = capfd.readouterr().err
        assert said in error
        assert error.count("\n") == bool(said)


def test_an_array_of_one_column_is_a_column(model):
    frame = pd.DataFrame({"text": [*TEXTS, None]})
    assert_array_equal(model.embed(frame[["text"]].to_numpy()), model.embed([*TEXTS, None]))
    assert model.coverage(np.array(TEXTS)[:, None]) == model.coverage(TEXTS)
    assert_array_equal(model.embed(np.array([["police", "said"]])), model.embed(TEXTS[1:]))


@pytest.mark.parametrize(
    "texts",
    [
        {"id": [1], "text": ["a"]},
        UserDict(text=["a"]),
        [UserDict(text="a")],
        [[text] for text in TEXTS],
        [("1", " ".join(TEXTS * 2))],
        np.array([[" ".join(TEXTS * 2), TEXTS[0]]] * 2),
    ],
)
def test_tables_are_not_texts(model, classifier_lossless, texts):
    for call in (model.embed, model.coverage, ftstore.open(classifier_lossless).predict):
        with pytest.raises(TypeError):
            call(texts)


def test_phrases_that_are_stored_or_asked_for_pass(tmp_path):
    ftstore.build((["new york city", "a"], random_rows(2, 4)), tmp_path / "m.fts")
    model = ftstore.open(tmp_path / "m.fts")
    with warnings.catch_warnings(action="error"):
        assert model.embed([["new york city"]]).any()
        assert model.embed(["a|b c d"], tokenizer=lambda text: text.split("|")).any()
    with pytest.warns(CoverageWarning, match="hold a space"):
        model.embed([["a", "a", "b c d"]])


def test_a_long_text_equals_a_short_copy(model, classifier_lossless):
    text = "the fire near sydney "
    assert_allclose(model.embed(text * 200_000), model.embed(text), atol=1e-6)
    assert_allclose(model["ab" * 1_000_000], model["ab" * 500_000], atol=1e-4)
    classifier = ftstore.open(classifier_lossless)
    assert_allclose(classifier.embed(text * 1_000_000), classifier.embed(text * 500_000), atol=1e-4)


def test_a_batch_gives_the_bits_of_single_texts(lee_small, lee_sentences):
    model, texts = ftstore.open(lee_small), [" ".join(story) for story in lee_sentences[:60]]
    assert_array_equal(model.embed(texts), [model.embed(text) for text in texts])


def test_a_vector_may_be_a_list(model):
    vector = model["fire"]
    for query in (vector.tolist(), tuple(vector), [vector.tolist()], pd.Series(vector)):
        assert model.most_similar(query) == model.most_similar(vector)
    assert model.most_similar_batch([vector.tolist()]) == [model.most_similar(vector)]
    assert model.most_similar("police", vector.tolist()) == model.most_similar("police", vector)
    with pytest.raises(ftstore.OptionError, match=r"shape \(48,\), not \(47,\)"):
        model.most_similar(vector[1:].tolist())


def test_a_zero_query_has_no_neighbours(model):
    assert model.most_similar(np.zeros(model.dim)) == model.most_similar("fire", "fire") == []
    found = model.most_similar_batch([[0.0] * model.dim, "fire"] * 40)
    assert [len(neighbours) for neighbours in found] == [0, 10] * 40


@pytest.mark.skipif(os.name == "nt", reason="Windows refuses to overwrite a mapped file")
def test_an_overwritten_file_raises(tmp_path, lee_lossless, tagged):
    path = shutil.copyfile(lee_lossless, tmp_path / "a.fts")
    model = ftstore.open(path)
    adapter = ftstore.fasttext.FastText(model)
    shutil.copyfile(tagged, path)  # far shorter, so a read of the old rows would kill the process
    for call in (
        model.__getitem__,
        model.embed,
        model.most_similar,
        model.__contains__,
        adapter.get_word_vector,
    ):
        with pytest.raises(ftstore.FormatError, match=r"a\.fts: the file was overwritten"):
            call("fire")
    with pytest.raises(ftstore.FormatError, match="overwritten"):
        model.verify()


def interrupted_share(call):
    """The processor time of a call that gets Ctrl-C early, as a share of the whole call's."""
    start = time.process_time()
    call()
    whole = time.process_time() - start

    def interrupt():
        while time.process_time() < start + whole / 10:
            time.sleep(0.001)
        signal.raise_signal(signal.SIGINT)

    start, others = time.process_time(), set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        threading.Thread(target=interrupt).start()
        call()
    for thread in set(threading.enumerate()) - others:
        thread.join()
    return (time.process_time() - start) / whole


@pytest.mark.parametrize(
    "call",
    [
        lambda model, word: model[[f"{word}{number}" for number in range(30_000)]],
        lambda model, word: model[word * 30_000],
        lambda model, word: model.embed(f"{word} " * 30_000),
        lambda model, word: model.embed([f"{word} " * 15_000] * 2, threads=2),
        lambda model, word: model.coverage(f"{word}, " * 30_000, tokenizer="auto"),
    ],
)
def test_ctrl_c_stops_a_long_call(model, call):
    assert interrupted_share(lambda: call(model, "unseen" * 40)) < 0.7


@pytest.mark.skipif(os.name == "nt", reason="Windows refuses to overwrite a mapped file")
def test_a_sound_model_copied_over_an_open_one_does_not_verify(tmp_path, lee_lossless):
    model = ftstore.open(path := shutil.copyfile(lee_lossless, tmp_path / "a.fts"))
    ftstore.build(lee_lossless, tmp_path / "b.fts", codec="float32", lower=True)
    shutil.copyfile(tmp_path / "b.fts", path)
    for call in model.verify, model.info:
        with pytest.raises(ftstore.FormatError, match="overwritten"):
            call()


def test_a_name_among_tokens_is_no_sentence_and_a_chinese_sentence_is(lee_lossless):
    model = ftstore.open(lee_lossless)
    with pytest.warns(CoverageWarning, match="hold a space"):
        assert model.embed([["New York City", "police"]]).any()
    assert model.embed([["モーニング娘。"], ["1，000，000"]]).shape == (2, model.dim)
    with pytest.raises(ftstore.OptionError, match="whole texts"):
        model.embed([["我们喜欢北京的天气。"]])
    assert model.embed(["one long phrase here"], tokenizer=lambda text: [text]).any()
