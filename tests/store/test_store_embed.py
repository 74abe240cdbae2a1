"""Texts of several languages in one space: routing, refusals, translation, and the ways to reach them."""

import json
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import store_samples
from languages import dictionary, lid_file, make_store, model_file, sentences, vectors, word, words
from store_samples import in_fork
from test_docs import examples

import ftstore
from ftstore import AlignmentError, CoverageWarning, OptionError
from ftstore.cli import main
from ftstore.store import space
from ftstore.store.store import space_of

LANGUAGES = ["en", "de", "fr"] * 20
TEXTS = [sentences(language)[at] for at, language in enumerate(LANGUAGES)]
DOUBTFUL = " ".join(words("nl")[:4] + words("de")[:3])


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with make_store(tmp_path_factory.mktemp("languages")) as store:
        yield store


def test_mixed_texts_come_back_in_order(store, monkeypatch):
    monkeypatch.setattr(space, "_BATCH_VALUES", 100)
    result, languages = store.embed(iter(TEXTS), return_languages=True)
    assert languages == LANGUAGES and result.dtype == np.float32
    assert np.allclose(np.linalg.norm(result, axis=1), 1, atol=1e-6)
    assert (result @ store.embed(sentences("fr")).T).argmax(axis=1).tolist() == list(range(60))
    assert np.array_equal(result, [store.embed(*pair) for pair in zip(TEXTS, LANGUAGES, strict=True)])
    for given in LANGUAGES, np.array(LANGUAGES), iter(LANGUAGES), [None, "de", float("nan")] * 20:
        assert np.array_equal(store.embed(TEXTS, given, threads=2), result)
    assert store.embed(TEXTS[1], return_languages=True)[1] == "de" and store.embed([]).shape == (0, 24)


def test_capitals_are_routed_like_any_text(store):
    assert store["lid"].predict(TEXTS[1].upper(), lower=False)[0][0] == "__label__fr"
    result, languages = store.embed([text.upper() for text in TEXTS], return_languages=True)
    assert languages == LANGUAGES and np.allclose(result, store.embed(TEXTS), atol=1e-6)


def test_other_spaces_are_routed_like_plain_ones(store):
    for space_character in "\xa0\u202f\u3000":
        result, languages = store.embed(
            [t.replace(" ", space_character) for t in TEXTS], return_languages=True
        )
        assert languages == LANGUAGES and np.allclose(result, store.embed(TEXTS), atol=1e-6)


def test_a_text_with_no_known_word_has_no_language(store):
    result, languages = store.embed(["12345", *TEXTS], return_languages=True)
    assert languages == [None, *LANGUAGES] and not result[0].any()
    assert store.embed(["12345"] * 2 + TEXTS, [None, "de", *LANGUAGES], return_languages=True)[1][:2] == [
        None,
        "de",
    ]


def test_a_file_of_the_first_release_says_how_to_renew_it_in_the_store(tmp_path):
    with ftstore.Store(tmp_path / "old") as store:
        store.add("de", store_samples.model_file(tmp_path, 1))
        with pytest.raises(
            AlignmentError, match=r"model 'de': .* FOLDER/\w+\.fts .* store add FOLDER de NEW"
        ):
            store.embed("a", "de")


def test_a_language_that_the_store_lacks_is_flagged(store):
    assert store["lid"].predict(DOUBTFUL)[0][0] == "__label__nl"
    with pytest.warns(CoverageWarning) as caught:
        result, languages = store.embed(
            [sentences("ru")[0], DOUBTFUL, None, "", TEXTS[0]], return_languages=True
        )
    assert languages == [None, "de", None, None, "en"]
    assert result.any(axis=1).tolist() == [False, True, False, False, True]
    assert sum("no model for 'ru'" in str(each.message) for each in caught) == 1


def test_languages_must_fit_the_texts(store):
    with pytest.raises(OptionError, match="2 languages for 60 texts"):
        store.embed(TEXTS, ["en", "de"])
    for languages in "it", ["it"], [3]:
        with pytest.raises(KeyError, match="no model named"):
            store.embed(["a"], languages)


@pytest.mark.filterwarnings("ignore::ftstore.CoverageWarning")
def test_models_that_share_no_space_are_refused(tmp_path):
    with make_store(tmp_path, ("en", "de", "nl", "ru"), ()) as store:
        with pytest.raises(AlignmentError, match="share no space"):
            store.embed(sentences("de"), "de")
        store.align("de", to="en")
        # Even alone, or the next call's vectors would be compared with them.
        for use in lambda: store.embed(sentences("nl")), lambda: store.translate(word("nl", 0), "nl", "en"):
            with pytest.raises(AlignmentError, match="'nl' and 'en' share no space"):
                use()
        assert store.embed(DOUBTFUL, return_languages=True)[1] == "de"
        store.align("ru", to="nl", dictionary=dictionary("ru", "nl"))
        assert store.translate(word("nl", 0), "nl", "ru")[0][0] == word("ru", 0)
        with pytest.raises(AlignmentError, match="'en' and 'nl' share no space") as caught:
            store.embed(sentences("de"))
        assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_routing_needs_a_classifier_that_knows_the_names(tmp_path):
    with ftstore.Store(tmp_path / "store") as store:
        store.add("german", model_file(tmp_path, "de"))
        assert np.array_equal(
            store.embed(TEXTS[1], "german"), store["german"].embed(TEXTS[1], pooling="semantic")
        )
        with pytest.raises(AlignmentError, match="no classifier named 'lid'"):
            store.embed(TEXTS)
        store.add("lid", lid_file(tmp_path / "lid.fts"))
        with pytest.raises(AlignmentError, match="no aligned model is named for a label"):
            store.embed(TEXTS)


def test_the_advice_quotes_one_of_the_classifiers_own_labels(tmp_path):
    with ftstore.Store(tmp_path / "store") as store:
        store.add("en", model_file(tmp_path, "en"))
        store.add("lid", lid_file(tmp_path / "lid.fts", {"deu_Latn": words("de"), "eng_Latn": words("en")}))
        with pytest.raises(AlignmentError, match="use names such as 'eng_Latn'"):
            store.embed(TEXTS)


def test_translations_are_the_nearest_words_in_the_space(store):
    every = store.embed([[each] for each in words("fr")], "fr")
    for thing in range(0, 400, 40):
        cosines = every @ store.embed([[word("de", thing)]], "de")[0]
        expected = [(word("fr", at), pytest.approx(cosines[at], abs=1e-5)) for at in np.argsort(-cosines)[:5]]
        assert store.translate(word("de", thing), "de", "fr") == expected and expected[0][0] == word(
            "fr", thing
        )
    assert store.translate(word("en", 1).upper(), "en", "de", topn=1)[0][0] == word("de", 1)
    for unknown in "nothing", "":
        with pytest.raises(KeyError):
            store.translate(unknown, "de", "en")


def test_unseen_words_are_aligned(tmp_path, lee_lossless, lee_gensim):
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal((48, 48)))[0].astype(np.float32)
    with ftstore.Store(tmp_path / "store") as store:
        store.add("subwords", lee_lossless)
        store.add("turned", (lee_gensim.index_to_key[:800], lee_gensim.vectors[:800] @ turn), codec="float32")
        store.align("subwords", to="turned")
        assert "governmentt" not in store["subwords"]
        assert store.translate("governmentt", "subwords", "turned")[0][0] == "government"


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        return capsys.readouterr()

    return run


def test_the_commands(run, tmp_path):
    store = make_store(tmp_path, ("en", "de", "ru"), ())
    texts = [sentences(language)[0] for language in ("ru", "el", "de", "el")]
    (tmp_path / "texts").write_text("\n".join(texts), "utf-8")
    (tmp_path / "pairs").write_text("\n".join(map("\t".join, dictionary("ru"))), "utf-8")
    assert "share no space: align one to the other; or pick" in run("embed", "store", "texts", status=1).err
    assert run("store", "align", "store", "de", "--to", "en").out.startswith(
        "aligned 'de' to 'en' by spelling: 70 "
    )
    assert "--dictionary" in run("store", "align", "store", "ru", "--to", "en", status=1).err
    run("store", "align", "store", "ru", "--to", "en", "--dictionary", "pairs")
    assert "\n'ru' to 'en' by dictionary: " in run("store", "list", "store").out
    assert json.loads(run("store", "list", "store", "--json").out)[0]["alignment"]["stale"] is False
    out, err = run("embed", "store", "texts", "--language-column", "language")
    rows = list(map(json.loads, out.splitlines()))
    assert [row["language"] for row in rows] == ["ru", None, "de", None] and err.count(
        "no model for 'el'"
    ) == 1
    assert np.array_equal(np.float32([row["vector"] for row in rows[::2]]), store.embed(texts[::2]))
    run("embed", "store", "texts", "--language", "de", "-o", "out.npy")
    assert np.load("out.npy").any(axis=1).tolist() == [False, False, True, False]
    assert (
        "no room for --language-column"
        in run("embed", "store", "texts", "--language-column", "x", "-o", "x.npy", status=1).err
    )
    assert "--name" in run("embed", "store", "texts", "--pooling", "mean", status=1).err
    assert "--language" in run("embed", "store", "texts", "--name", "de", "--language", "de", status=1).err
    run("store", "unalign", "store", "ru")
    assert "'ru' and 'en' share no space" in run("embed", "store", "texts", "-o", "new.npy", status=1).err
    assert not (tmp_path / "new.npy").exists()


def test_the_language_is_a_parquet_column(run, store, tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    (tmp_path / "in.csv").write_text(f"id,text\n1,{TEXTS[1]}\n2,\n", "utf-8")
    run(
        "embed",
        store.folder,
        "in.csv",
        "-c",
        "text",
        "--keep",
        "id",
        "--language-column",
        "language",
        "-o",
        "out.parquet",
    )
    assert parquet.read_table("out.parquet", columns=["id", "language"]).to_pydict() == {
        "id": ["1", "2"],
        "language": ["de", None],
    }


def test_shards_are_embedded_again_when_a_map_changes(run, tmp_path):
    store = make_store(tmp_path)
    (tmp_path / "in").mkdir()
    for name in "a.txt", "b.txt":
        (tmp_path / "in" / name).write_text("\n".join(TEXTS), "utf-8")
    for threads, dictionary_step in (2, 2), (1, 3):
        store.align("de", to="en", dictionary=dictionary("de", step=dictionary_step))
        options = "--to", "npy", "--threads", threads, "--overwrite"
        assert "40  de" in run("embed", "store", "in", "-o", "out", *options).err
        assert np.array_equal(np.load("out/b.npy"), store.embed(TEXTS))


def test_a_workers_copy_outlasts_a_collection(tmp_path):
    store = make_store(tmp_path)
    expected, copy = store.embed(TEXTS), pickle.loads(pickle.dumps(space_of(store)))
    for name in list(store):
        store.remove(name)
    store.gc()
    assert np.array_equal(copy.embed(TEXTS, None, 1).vectors, expected)


def test_a_child_embeds_though_a_thread_was_doing_so_at_the_fork(tmp_path, monkeypatch):
    store, inside, go, router = make_store(tmp_path), threading.Event(), threading.Event(), space.Router

    def slow(*arguments):
        if not inside.is_set():
            inside.set()
            go.wait(60)
        return router(*arguments)

    monkeypatch.setattr(space, "Router", slow)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(store.embed, TEXTS)
        try:
            assert inside.wait(30)
            in_fork(store.embed, TEXTS)
        finally:
            go.set()


def test_each_lacking_language_is_named_and_no_reject_enters_the_store(run, store, tmp_path):
    (tmp_path / "in").mkdir()
    for language in "ru", "nl":
        (tmp_path / "in" / f"{language}.txt").write_text(sentences(language)[0], "utf-8")
    warned = run("embed", store.folder, "in", "-o", "out", "--threads", 2).err
    assert "no model for 'ru'" in warned and "no model for 'nl'" in warned
    assert main(["embed", store.folder, "in/ru.txt", "--rejects", store.folder]) == 1


def test_langchain_searches_with_it(store, tmp_path):
    stores = pytest.importorskip("langchain_core.vectorstores")
    for source in store, store.folder:
        embeddings = pickle.loads(pickle.dumps(ftstore.langchain.Embeddings(source)))
        index = stores.InMemoryVectorStore.from_texts(TEXTS, embeddings)
        assert (
            index.as_retriever(search_kwargs={"k": 1}).invoke(sentences("fr")[7])[0].page_content == TEXTS[7]
        )
    for source in store["de"], model_file(tmp_path, "de"):
        expected = store["de"].embed(TEXTS[1], pooling="semantic").tolist()
        assert ftstore.langchain.Embeddings(source).embed_query(TEXTS[1]) == expected
    expected = store["de"].embed([TEXTS[1]], normalize=True).tolist()
    assert ftstore.langchain.Embeddings(store["de"], pooling="mean").embed_documents([TEXTS[1]]) == expected
    with pytest.raises(KeyError, match="'it'"):
        ftstore.langchain.Embeddings(store, languages="it")


GUIDE_WORDS = {
    "en": [
        "my",
        "password",
        "is",
        "wrong",
        "the",
        "parcel",
        "never",
        "arrived",
        "invoice",
        "too",
        "high",
        "forgot",
        "where",
        "refund",
    ],
    "de": [
        "mein",
        "Passwort",
        "ist",
        "falsch",
        "das",
        "Paket",
        "nie",
        "angekommen",
        "Rechnung",
        "zu",
        "hoch",
        "vergessen",
        "wo",
        "Erstattung",
    ],
    "fr": [
        "mon",
        "passe",
        "est",
        "faux",
        "le",
        "colis",
        "jamais",
        "arrivé",
        "facture",
        "trop",
        "élevée",
        "oublié",
        "où",
        "remboursement",
    ],
}


def test_the_guide(tmp_path, monkeypatch):
    pytest.importorskip("langchain_core")
    pytest.importorskip("faiss")
    monkeypatch.chdir(tmp_path)
    spelt = {language: real + words(language)[len(real) :] for language, real in GUIDE_WORDS.items()}
    for language, listed in spelt.items():
        ftstore.build((listed, vectors(language)), f"{language}.fts", codec="float32")
    lid_file("lid.176.ftz", spelt | {"ru": ["где", "моя", "посылка"]})
    names = {}
    with pytest.warns(CoverageWarning, match="no model for 'ru'"):
        for example in examples("across-languages.md"):
            exec(example, names)
    assert names["languages"] == ["en", "de", "fr", None]
    queries = ["Passwort vergessen", "where is my parcel", "Rechnung zu hoch"]
    assert [names["search"](query)[0][0] for query in queries] == names["tickets"][:3]
    assert names["documents"][0].page_content == names["tickets"][2]
