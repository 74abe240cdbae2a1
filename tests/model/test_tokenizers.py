import unicodedata

import pytest
from fasttext_files import random_rows
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import ftstore
from ftstore import kernels
from ftstore.model.rules import tokenize


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ('"Hello, world!"', '" Hello , world ! "'),
        ("don't re-enter the dogs' pen - ever", "don't re-enter the dogs ' pen - ever"),
        ("It cost $3,500.25. Or 3.", "It cost $ 3,500.25 . Or 3 ."),
        ("«Привет», — сказал\xa0он…", "« Привет » , — сказал он …"),
        ("你好，世界。", "你好 ， 世界 。"),
        ("नमस्ते। दुनिया", "नमस्ते । दुनिया"),
        ("ماذا؟ نعم، لا", "ماذا ؟ نعم ، لا"),
        ("¿cafe\u0301?👍🏽ok", "¿ café ? 👍🏽 ok"),
    ],
)
def test_words_splits_off_punctuation_in_any_script(text, tokens):
    assert tokenize([text], "words") == [tokens.split(" ")]


@given(
    st.text(st.characters(exclude_categories=["Z", "C"]))
    | st.binary().map(lambda b: bytes(x for x in b if x > 0xE2))
)
def test_words_loses_no_character(text):
    expected = text if isinstance(text, str) else text.decode("utf-8", "surrogateescape")
    found = "".join(tokenize([text], "words")[0])
    assert unicodedata.normalize("NFD", found) == unicodedata.normalize("NFD", expected)


def test_the_character_table_is_newer_than_some_pythons():
    assert tokenize(["love\U0001fa77you"], "words") == [["love", "\U0001fa77", "you"]]
    assert tokenize(["\ua7cb\U00010d50"], "whitespace", lower=True) == [["\u0264\U00010d70"]]


def test_every_character_is_lowered_and_composed_as_python_does():
    known = [c for c in map(chr, range(33, 0x30000)) if unicodedata.category(c) not in ("Cn", "Cs")]
    assert tokenize([known], None, lower=True) == [[character.lower() for character in known]]
    for text in (" ".join(known), unicodedata.normalize("NFD", " ".join(known))):
        assert kernels.in_nfc(text) == unicodedata.normalize("NFC", text)


@given(
    st.text(
        "ΣσΑİa.'1 \xad\u0301\u0323\u0328\u0344\u0f73e\u1100\u1161\u11a8가\u0b47\u0b3e\0\udcff", max_size=20
    )
)
def test_context_is_lowered_and_composed_as_python_does(text):
    assert tokenize([[text]], None, lower=True) == [[text.lower()]]
    assert kernels.in_nfc(text) == unicodedata.normalize("NFC", text)


def test_auto_without_a_model_normalises_and_splits_as_words():
    assert tokenize(["Ｃafe\u0301,\xa0ﬁ\xadne don't"], "auto") == [["Café", ",", "fine", "don't"]]


def test_raw_text_finds_the_words(lee_lossless):
    model, raw = ftstore.open(lee_lossless), "The FIRE, near Sydney."
    assert model.coverage(raw) == (0.25, 0.75, 0, 4)
    assert model.coverage(raw, tokenizer="words", lower=True) == (1, 0, 0, 4)
    expected = model.embed("the fire near sydney")
    assert_array_equal(model.embed(raw, tokenizer="words", lower=True), expected)
    assert_array_equal(
        model.embed(["The|FIRE|near|Sydney"], tokenizer=lambda t: t.split("|"), lower=True)[0], expected
    )


def test_the_file_records_its_tokenizer_and_stored_punctuation_counts(tmp_path):
    ftstore.build((["ära", ","], random_rows(2, 4)), tmp_path / "m.fts", tokenizer="words", lower=True)
    model = ftstore.open(tmp_path / "m.fts")
    assert_array_equal(model.embed("ÄRA,!"), model.embed([["ära", ","]])[0])
    assert not model.embed("ära,", tokenizer="whitespace").any()


def test_wrong_tokenizers_are_refused(lee_lossless):
    model = ftstore.open(lee_lossless)
    with pytest.raises(ftstore.OptionError, match="unknown tokenizer 'bpe'"):
        model.embed("a", tokenizer="bpe")
    with pytest.raises(TypeError, match="not one string"):
        model.embed("a", tokenizer=str.strip)
