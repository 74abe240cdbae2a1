"""Files that format version 1 wrote. Every later release must read them as they are: never remake them."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ftstore
from ftstore.format import layout

GOLDEN = Path(__file__).parents[1] / "golden"
EXPECTED = json.loads((GOLDEN / "expected.json").read_text())


@pytest.mark.parametrize("name", sorted(EXPECTED.keys() | {path.stem for path in GOLDEN.glob("*.fts")}))
def test_a_released_file_gives_the_same_answers(name):
    model, expected = ftstore.open(GOLDEN / f"{name}.fts"), EXPECTED[name]
    model.verify()
    assert (model.digest, len(model)) == (expected["digest"], expected["size"])
    assert {word: model.count(word) for word in expected["counts"]} == expected["counts"]
    if model.predict_only:
        assert dict(model.predict(expected["text"], 3)) == pytest.approx(dict(expected["labels"]), abs=1e-5)
        return
    assert_allclose(model[list(expected["vectors"])], list(expected["vectors"].values()), atol=1e-6)
    assert_allclose(model.embed(expected["text"]), expected["sentence"], atol=1e-6)
    ranked = {
        "neighbours": model.most_similar("house", topn=3),
        "approximate": model.most_similar("house", topn=3, approximate=True),
        "labels": model.predict(expected["text"], 3) if model.labels else [],
    }
    for kind, pairs in ranked.items():
        assert dict(pairs) == pytest.approx(dict(expected[kind] or []), abs=1e-5)


def test_a_release_without_the_root_divisor_refuses_a_trained_classifier(monkeypatch):
    monkeypatch.setattr(layout, "FEATURES", layout.FEATURES - {"root_divisor"})
    with pytest.raises(ftstore.FormatError, match=r"upgrade it.*root_divisor"):
        ftstore.open(GOLDEN / "root_divisor.fts")


@pytest.mark.parametrize(
    ("feature", "user"),
    [
        ("byte_level", "byte_bpe"),
        ("shared_spaces", "byte_bpe"),
        ("compact_trie", "compact"),
        ("score_codes", "compact"),
    ],
)
def test_a_release_without_a_tokenizers_feature_refuses_its_file(feature, user, monkeypatch, tmp_path):
    for name in ("bpe", user):
        ftstore.build(GOLDEN / f"{name}.fts", tmp_path / f"{name}.fts", codec="float32")
    monkeypatch.setattr(layout, "FEATURES", layout.FEATURES - {feature})
    assert ftstore.open(tmp_path / "bpe.fts").tokenize("house") == ["▁house"]
    with pytest.raises(ftstore.FormatError, match=f"upgrade it.*{feature}"):
        ftstore.open(tmp_path / f"{user}.fts")


def test_a_released_tokenizer_finds_a_token_in_the_space_that_the_last_one_took():
    assert ftstore.open(GOLDEN / "byte_bpe.fts").tokenize("the king    x") == ["the king", "  x"]


def test_a_released_classifier_splits_texts_as_it_was_trained_to():
    model, text = ftstore.open(GOLDEN / "trained.fts"), "The HOUSE,garden;boat!"
    assert model.predict(text, -1) == model.predict("the house , garden ; boat !", -1, tokenizer="whitespace")
    assert [label for label, _ in model.predict(text, -1, threshold=0.5)] == ["home", "sea"]


def test_a_released_collection_is_known_as_one(tmp_path):
    with ftstore.Store(tmp_path / "store") as store:
        for name in ("collection", "extended"):  # some of the second's counts are 0 too
            store.add(name, GOLDEN / f"{name}.fts")
        assert [entry.is_collection for entry in store.entries()] == [True, False]


def test_a_released_extension_is_searched_and_takes_more_words_in_its_last_tier(tmp_path):
    old = ftstore.open(GOLDEN / "extended.fts")
    assert list(old)[-3:] == ["veranda", "dinghy", "strudel"]
    assert old.most_similar([old["dinghy"]], approximate=True)[0][0] == "dinghy"
    corpus = [[word, "pantry", "kitchen"] for word in old] * 20
    new = ftstore.open(ftstore.train(corpus, tmp_path / "more.fts", extend=old).target)
    assert [tier["rows"] for tier in new.info()["word_tiers"]] == [43, 4]
    assert_array_equal(new[list(old)], old[list(old)])
