"""Where the classifier is in doubt or wrong, the words that the store's models know decide."""

import shutil

import numpy as np
import pytest
from languages import lid_file, model_file, replace_leaving_maps, words

import ftstore
from ftstore import AlignmentError, CoverageWarning

KANA = "あいうえお"
# Each model's words, by their rank in it.
STORED = {
    "en": {0: "bill", 398: "facture"},
    "fr": {0: "facture", 1: "mot", 2: "de", 3: "passe", 5: "colis", 6: "perdu"},
    "zh": {0: "男人", 1: "唱歌", 2: "在", **dict(enumerate(KANA, 10))},
    "ja": {396: "男", 397: "人", 398: "在"},
}
# What the classifier takes each for. Those that it has under two labels leave it in doubt.
VOTES = {
    "en": ["facture", "bill", "colis"],
    "fr": ["facture"],
    "ja": ["男人在唱歌"],
    "zh": ["男人在唱歌", "在唱歌"],
    "ca": ["mot", "de", "passe", "paraula"],
    "ko": [KANA, "男人"],
    "nl": ["perdu"],
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("routing")
    with ftstore.Store(folder / "store") as store:
        # Three votes leave the other labels no chance.
        store.add("lid", lid_file(folder / "lid.fts", {label: 3 * each for label, each in VOTES.items()}))
        store.add("nl", model_file(folder, "nl"))
        for language, special in STORED.items():
            spelt = [special.get(rank, word) for rank, word in enumerate(words("en"))]
            store.add(language, model_file(folder, language, spelt=spelt))
            if language != "en":
                store.align(language, to="en")
        yield store


@pytest.mark.parametrize(
    ("text", "classified", "language"),
    [
        ("男人在唱歌", {"ja", "zh"}, "zh"),
        ("facture", {"en", "fr"}, "fr"),
        ("FACTURE", {"en", "fr"}, "fr"),
        ("bill", {"en"}, "en"),
        ("colis", {"en"}, "fr"),
        ("mot de passe", {"ca"}, "fr"),
        ("Mot\xa0de\xa0passe", {"ca"}, "fr"),
        (["mot", "de", "passe"], {"ca"}, "fr"),
        ("男人", {"ko"}, "zh"),
    ],
)
def test_the_model_that_knows_the_words_gets_the_text(store, text, classified, language):
    (pairs,) = store["lid"].predict([text], -1, 0.01, lower=True)
    assert {label.removeprefix("__label__") for label, _ in pairs} == classified
    expected = store.embed([text], language)[0]
    assert expected.any()
    for given in None, ["zh", None, None]:
        vectors, languages = store.embed(["在", text, ""], given, return_languages=True)
        assert languages[1:] == [language, None] and np.array_equal(vectors[1], expected)


@pytest.mark.parametrize(("text", "foreign"), [("paraula de passe", "ca"), (KANA, "ko")])
def test_some_stored_words_or_letters_do_not_make_a_text_the_stores(store, text, foreign):
    with pytest.warns(CoverageWarning, match=f"no model for '{foreign}'"):
        vector, language = store.embed(text, return_languages=True)
    assert language is None and not vector.any()


def test_a_stale_model_is_refused_only_for_its_own_texts(store, tmp_path):
    with ftstore.Store(shutil.copytree(store.folder, tmp_path / "copy")) as copy:
        replace_leaving_maps(copy, "zh", model_file(tmp_path, "zh", seed=1, spelt=words("en")))
        assert copy.embed(["facture", "mot de passe"], return_languages=True)[1] == ["fr", "fr"]
        with pytest.raises(AlignmentError, match="stale"):
            copy.embed("在唱歌")


def test_the_language_of_a_model_that_is_not_aligned_is_still_refused(store):
    with pytest.raises(AlignmentError, match="'nl' and 'en' share no space"):
        store.embed("perdu")
