"""A classifier reads a text in capitals, or with other spaces, as the ordinary text that it is."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from fasttext_files import train_classifier
from shortcuts import shortcuts_of

import ftstore
from ftstore.fasttext import FastText

SENTENCES = {
    "en": "the parcel never arrived here",
    "fr": "votre facture était très élevée",
    "de": "diese straße führt zum großen haus",
    "ru": "где моя новая посылка",
    "el": "ένας μικρός δρόμος εκεί",
    "tr": "kırmızı ışık için bilet aldım",
    "chr": "ᎣᏏᏲ ᏙᎯᏧ ᏣᎳᎩ",
    "ja": "今日は 天気が いい",
}
SPACES = "\xa0\u202f\u2009\u2003\u3000\u200b"


def in_capitals(language):
    text = SENTENCES[language].replace("i", "İ") if language == "tr" else SENTENCES[language]
    return "ß".join(part.upper() for part in text.split("ß"))


def trained(folder, lines):
    (folder / "lines").write_text("".join(f"{line}\n" for line in lines * 20), "utf-8")
    settings = {"dim": 10, "bucket": 2000, "minn": 2, "maxn": 4, "minCount": 1, "epoch": 20, "lr": 0.5}
    return train_classifier(folder / "lines", folder / "m.bin", **settings)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("mended")


@pytest.fixture(scope="module")
def peer(folder):
    lines = [f"__label__{language} {text}" for language, text in SENTENCES.items()]
    return trained(folder, [*lines, "__label__en NASA", "__label__fr très\xa0bien"])


@pytest.fixture(scope="module", params=["in place", "built"])
def model(request, peer, folder):
    if request.param == "in place":
        return ftstore.open(folder / "m.bin")
    ftstore.build(folder / "m.bin", folder / "m.fts", codec="float32")
    return ftstore.open(folder / "m.fts")


def test_capitals_of_any_script_get_the_ordinary_answer(model):
    texts, expected = list(map(in_capitals, SENTENCES)), model.predict(list(SENTENCES.values()))
    assert [pairs[0][0] for pairs in expected] == [f"__label__{language}" for language in SENTENCES]
    assert model.predict(texts) == list(map(model.predict, texts)) == expected
    assert model.predict([text.encode() for text in texts]) == expected
    assert model.predict_columns(pa.array(texts))["probability"].tolist() == [p[0][1] for p in expected]
    assert np.array_equal(model.predict_proba(texts), model.predict_proba(list(SENTENCES.values())))


@pytest.mark.parametrize("space", SPACES, ids=ascii)
def test_other_spaces_get_the_ordinary_answer(model, space):
    for language in SENTENCES.keys() - {"ja"}:
        expected = model.predict(SENTENCES[language], -1)
        for text in SENTENCES[language], in_capitals(language):
            assert model.predict(f" {text.replace(' ', space)}\n", -1) == expected


def test_a_glance_passes_a_text_in_small_ascii(model):
    assert "BY_GLANCE" in shortcuts_of(model, lambda: model.predict(SENTENCES["en"]))
    assert "BY_GLANCE" not in shortcuts_of(model, lambda: model.predict(in_capitals("en")))


def test_the_texts_of_a_batch_share_their_passes_and_their_labels(model):
    shared = {"BY_BLOCK_OF_TEXTS", "BY_DECODED_LABEL"}
    assert shared <= shortcuts_of(model, lambda: model.predict([SENTENCES["en"]] * 9, threads=1))
    assert not shared & shortcuts_of(model, lambda: model.predict(SENTENCES["en"]))


def test_a_few_small_letters_do_not_hide_the_capitals(model):
    assert model.predict("THE PARCEL never ARRIVED HERE") == model.predict(SENTENCES["en"])


def test_stored_words_stay(model):
    assert model.predict("NASA NEVER ARRIVED") == model.predict("NASA never arrived", lower=False)
    assert model.predict("très\xa0bien") == model.predict("très\xa0bien", lower=False)
    assert model.predict("très\xa0bien") != model.predict("très bien")


ORDINARY = [
    "The Parcel Never Arrived",
    "THE PARCEL never arrived here",
    "votre facture\xa0: 10\u202f000\xa0euros, était très élevée",
    "élevée\xa0!",
    "今日は\u3000天気が\u3000いい",
    "IBMの今日は天気がいい",
    SENTENCES["chr"],
]


def assert_as_fasttext(found, peer, text):
    expected = {
        label: min(probability, 1) for probability, label in peer.f.predict(f"{text}\n", -1, 0, "strict")
    }
    assert dict(found) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_keeps_fasttexts_probabilities(model, peer, text):
    assert_as_fasttext(model.predict(text, -1), peer, text)


@pytest.mark.parametrize("text", [in_capitals("ru"), SENTENCES["en"].replace(" ", "\xa0")])
def test_the_adapter_and_lower_false_read_what_is_written(model, peer, text):
    assert_as_fasttext(model.predict(text, -1, lower=False), peer, text)
    assert_as_fasttext(model.predict([text], -1, lower=False)[0], peer, text)
    assert_as_fasttext(zip(*FastText(model).predict(text, -1), strict=True), peer, text)
    (labels,), (probabilities,) = FastText(model).predict([text], -1)
    assert_as_fasttext(zip(labels, probabilities, strict=True), peer, text)


def test_a_model_that_knows_capitals_sees_them_in_unseen_words_too(tmp_path):
    peer = trained(tmp_path, [f"__label__calm {SENTENCES['en']}", f"__label__loud {in_capitals('en')}"])
    model, text = ftstore.open(tmp_path / "m.bin"), "PARCELS ARRIVE THERE"
    assert [model.predict(each)[0][0] for each in (text, text.lower())] == ["__label__loud", "__label__calm"]
    assert_as_fasttext(model.predict(text, -1), peer, text)


def test_stray_bytes_pass_through(model):
    assert model.predict(b"THE\xc2\xa0PARCELS\xff\x80\xc2") == model.predict(b"the parcels\xff\x80\xc2")
    assert model.predict(b"\x80" * 70) == model.predict(b"\x80" * 70, lower=False)


def test_mending_takes_memory_in_proportion_to_the_text(model):
    text = "AB\xa0CD EF " * 20_000
    model.predict(text)
    tracemalloc.start()
    model.predict(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(text) < peak < 8 * len(text)
