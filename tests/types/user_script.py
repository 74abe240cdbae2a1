"""A user's program, which `.ci/types` gives to mypy and pyright.

`assert_type` fails on Any, and both checkers fail on a `type: ignore` whose line they have nothing against.
test_types.py runs all but `mistakes`, and holds each asserted type to the real value.
"""

from pathlib import Path
from typing import Any, assert_type

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from gensim.models import KeyedVectors
from numpy.typing import NDArray

import ftstore
from ftstore.builder import BuildOptions, Report
from ftstore.datatrove import FastTextClassifierFilter, LanguageFilter
from ftstore.evaluation import Estimate, Evaluation, Evaluator, Sweep
from ftstore.langchain import Embeddings
from ftstore.model import Coverage, Pooling
from ftstore.model2vec import StaticModel
from ftstore.server.asgi import Application
from ftstore.sklearn import TextVectorizer
from ftstore.store import Alignment, Entry

Floats = NDArray[np.float32]
Pairs = list[tuple[str, float]]


def words(path: Path) -> None:
    with ftstore.open(path) as model:
        assert_type(model, ftstore.Model)
        assert_type(model["fire"], Floats)
        assert_type(model[b"fire"], Floats)
        assert_type(model[["fire", "water"]], Floats)
        assert_type(model[np.array(["fire"])], Floats)
        assert_type(model[pl.Series(["fire"])], Floats)
        assert_type(model.get("fire"), Floats | None)
        assert_type(model.get("fire", 0), Floats | int)
        assert_type("fire" in model, bool)
        assert_type(list(model), list[str])
        assert_type(model.closed, bool)
        assert_type(model.count("fire"), int | None)
        assert_type(model.similarity("fire", "water"), float)
        assert_type(model.info()["word_tiers"][0]["rows"], int)
        assert_type(model.embedding_matrix(["fire"], unknown="zeros"), tuple[Floats, dict[str, int]])

        assert_type(model.most_similar("fire"), Pairs)
        assert_type(model.most_similar(model["fire"], topn=3, approximate=0.9), Pairs)
        mixed = ["fire", ("water", 0.5), model["the"], 3]
        assert_type(model.most_similar(mixed, ["the"]), Pairs)
        assert_type(model.most_similar("fire", topn=None), Floats)
        assert_type(model.most_similar("fire", None, None), Floats)
        assert_type(model.most_similar_batch(["fire", ["fire", "water"]]), list[Pairs])


def texts(model: ftstore.Model) -> None:
    cells = ["a fire", None, float("nan"), pd.NA]
    table = pd.DataFrame({"text": ["a fire"]})
    assert_type(model.embed("a fire", tokenizer="words", pooling="semantic"), Floats)
    poolings: list[Pooling] = ["mean", "semantic"]
    assert_type([model.embed("a fire", pooling=pooling) for pooling in poolings], list[Floats])
    assert_type(model.embed([["a", "fire"]], out=np.empty((1, model.dim), np.float32)), Floats)
    assert_type(model.embed(cells, tokenizer=str.split), Floats)
    assert_type(model.embed(text for text in ["a fire"]), Floats)
    assert_type(model.embed(np.array(["a fire"])), Floats)
    assert_type(model.embed(table["text"]), Floats)
    assert_type(model.embed(pl.Series(["a fire"])), Floats)
    assert_type(model.embed(pa.array(["a fire"])), Floats)
    assert_type(model.tokenize("a fire"), list[str])
    assert_type(model.tokenize(["a fire"]), list[list[str]])
    assert_type(model.coverage(cells), Coverage)


def predictions(classifier: ftstore.Model) -> None:
    label = classifier.labels[0]
    assert_type(classifier.predict("a fire", k=2), Pairs)
    assert_type(classifier.predict(None), Pairs)
    assert_type(classifier.predict(["a fire", None]), list[Pairs])
    assert_type(classifier.predict(np.array(["a fire"])), list[Pairs])
    assert_type(classifier.predict(pl.Series(["a fire"])), list[Pairs])
    assert_type(classifier.predict_proba("a fire", label), np.float32)
    assert_type(classifier.predict_proba("a fire"), Floats)
    assert_type(classifier.predict_proba(["a fire"], label), Floats)
    assert_type(classifier.predict_columns(["a fire"]), dict[str, NDArray[Any]])


def making(folder: Path, corpus: Path) -> None:
    rows, target = np.random.default_rng(0).random((3, 8)), folder / "made.fts"
    vectors = KeyedVectors(8)
    vectors.add_vectors(["a", "b", "c"], rows)
    assert_type(ftstore.build(vectors, target, min_words="all", size=10**6), Report)
    report = ftstore.build((["a", "b", "c"], rows), target, codec="int8", size="1MB", index=None)
    options: BuildOptions = {"codec": "int8", "max_words": 3}
    assert_type(ftstore.build(target, folder / "again.fts", **options), Report)
    assert_type(report.neighbours, dict[str, float])
    assert_type(report.word_tiers[0]["codec"], str)
    assert_type(ftstore.export(target, folder / "made.vec", format="text", odd_words="skip").words, int)

    trained = ftstore.train(corpus, folder / "trained.fts", method="cbow", dim=8, maxn=0, codec="float16")
    assert_type(trained, Report)
    frame = pd.DataFrame({"body": ["a fire", "the sea"], "label": ["hot", "wet"]})
    taught = ftstore.train_classifier(frame, folder / "taught.fts", column="body", weights={"hot": 2})
    assert_type(taught.precision_at_1, float | None)
    judged = ftstore.evaluate(taught.target, labelled=(frame["body"], ["hot", "wet"]))
    assert_type(judged.labels["hot"].recall, float)
    ftstore.fasttext.train_supervised(corpus, wordNgrams=2, epoch=1).save_model(folder / "taught.bin")
    texts = [[f"w{n}", f"w{n + 1}"] for n in range(30)] * 5
    assert_type(ftstore.train(iter(texts), folder / "listed.fts", dim=8, maxn=0, codec="float16"), Report)
    extended = ftstore.train([*texts, ["w1", "new"]], folder / "more.fts", extend=folder / "listed.fts")
    assert_type(extended.found, float | None)
    assert_type(ftstore.evaluate(target, folder / "made.vec", pairs=[]), Evaluation)
    scores = Evaluator(pairs=[])(ftstore.open(target)).scores
    assert_type([score.model for score in scores], list[Estimate | None])
    assert_type(ftstore.sweep(target, ["1MB", 10**5], ["auto", "int8"], pairs=[], lower=True), Sweep)
    assert_type(ftstore.sweep(target, "1MB", {"mine": {"codec": "int8"}}, pairs=[]).points[0].budget, int)


def stores(folder: Path, path: Path) -> None:
    with ftstore.Store(folder / "store") as store:
        assert_type(store.add("en", path), Report | None)
        with store.transaction() as changes:
            assert_type(changes.add("de", store["en"], own_words="drop", codec="int8"), Report | None)
            assert_type(changes.align("de", to="en"), Alignment)
        assert_type(store.embed("a fire", "en"), Floats)
        assert_type(store.embed(["a fire", None], ["en", "de"]), Floats)
        assert_type(store.embed("a fire", "en", return_languages=True), tuple[Floats, str | None])
        assert_type(store.embed(["a fire"], "en", return_languages=True), tuple[Floats, list[str | None]])
        assert_type(store.space, str)
        assert_type(store.spaces, dict[str, str])
        assert_type(store.translate("fire", "de", "en"), Pairs)
        store.set_words("en", {"new": store["en"]["fire"]})
        store.set_words("en", [(b"newer", [0.5] * store["en"].dim)])
        assert_type(store.own_words("en"), dict[str, Floats])
        assert_type(store.get("fr"), ftstore.Model | None)
        assert_type(store.entries(), list[Entry])
        assert_type(store.gc().files, int)
    assert_type(ftstore.server.app(path, memory="64MB"), Application)


def gensim_adapter(path: Path) -> None:
    kv = ftstore.gensim.load(path)
    assert_type(kv["fire"], Floats)
    assert_type(kv[[0, "fire"]], Floats)
    assert_type(kv.get_vector("fire", norm=True), Floats)
    assert_type(kv.get_mean_vector(["fire", kv["water"]], [1, 0.5]), Floats)
    assert_type(kv.get_index("fire"), int)
    assert_type(kv.index_to_key[0], str)
    assert_type(kv.index_to_key[:2], list[str])
    assert_type(kv.key_to_index["fire"], int)
    assert_type(kv.vectors, Floats)
    assert_type(kv.vector_size, int)
    assert_type(kv.min_n, int)
    assert_type(kv.distances("fire", ["water"]), Floats)
    assert_type(kv.most_similar(["fire"], ["water"], approximate=True), Pairs)
    assert_type(kv.most_similar("fire", topn=None), Floats)
    assert_type(kv.most_similar_cosmul("fire", topn=None), Floats)
    assert_type(kv.similar_by_vector(kv["fire"]), Pairs)
    assert_type(kv.most_similar_to_given("fire", ["water", "the"]), str)


def fasttext_adapter(classifier: ftstore.Model) -> None:
    ft = ftstore.fasttext.FastText(classifier)
    assert_type(ft["fire"], Floats)
    assert_type(ft.get_sentence_vector("a fire"), Floats)
    assert_type(ft.predict("a fire"), tuple[tuple[str, ...], NDArray[np.float64]])
    assert_type(ft.predict(["a fire"]), tuple[list[list[str]], list[Floats]])
    assert_type(ft.words, list[str])
    assert_type(ft.get_labels(), list[str])
    assert_type(ft.get_words(include_freq=True), tuple[list[str], NDArray[np.int64]])
    assert_type(ft.get_line("a fire"), tuple[list[str], list[str]])
    assert_type(ft.get_line(["a fire"]), tuple[list[list[str]], list[list[str]]])


def model2vec_adapter(token_model: Path) -> None:
    static = StaticModel.from_pretrained(token_model, max_length=None)
    assert_type(static.encode(["a fire"], show_progress_bar=False), Floats)
    assert_type(static.encode_as_sequence("a fire"), Floats)
    assert_type(static.encode_as_sequence(["a fire"]), list[Floats])
    assert_type(static.tokenize(["a fire"]), list[list[int]])


def other_adapters(path: Path, classifier: ftstore.Model) -> None:
    vectorizer = TextVectorizer(path, tokenizer="words")
    assert_type(vectorizer.fit(["a fire"]).transform(pd.DataFrame({"text": ["a fire"]})), Floats)
    assert_type(vectorizer.fit_transform(["a fire"]), Floats)
    assert_type(Embeddings(path, pooling="mean").embed_query("a fire"), list[float])
    assert_type(LanguageFilter(["t1"], 0.5, model=classifier), LanguageFilter)
    assert_type(FastTextClassifierFilter(classifier, keep_labels=("t1", 0.5)).model.labels, list[str])


def mistakes(model: ftstore.Model, store: ftstore.Store) -> None:
    ftstore.biuld("a.bin", "a.fts")  # type: ignore
    ftstore.build("a.bin", "a.fts", codec="in8")  # type: ignore
    ftstore.build("a.bin", "a.fts", sise=1)  # type: ignore
    ftstore.build("a.bin", "a.fts", "28MB")  # type: ignore
    ftstore.build(np.eye(3), "a.fts")  # type: ignore
    ftstore.train("a.txt", "a.fts", method="skipgrams")  # type: ignore
    ftstore.train("a.txt", "a.fts", basis="b.fts")  # type: ignore
    ftstore.train_classifier("a.csv", "a.fts", labels="kind")  # type: ignore
    ftstore.fasttext.train_supervised("a.txt", epochs=5)  # type: ignore
    ftstore.train("a.txt", "a.fts", extend="b.fts", dim=8)  # type: ignore
    ftstore.evaluate("a.fts", pair="a.csv")  # type: ignore
    ftstore.sweep("a.bin", methods=["in8"])  # type: ignore
    ftstore.sweep("a.bin", size="1MB")  # type: ignore
    ftstore.export("a.fts", "a.vec", format="txt")  # type: ignore

    model.embedd("a fire")  # type: ignore
    model.embed("a fire", pooling="semantc")  # type: ignore
    model.embed("a fire", tokenizer="word")  # type: ignore
    model.embed(3)  # type: ignore
    print(model[3])  # type: ignore
    model.get("fire").sum()  # type: ignore
    print(model.info()["dimm"])  # type: ignore

    store.add("en", "a.bin", sise=1)  # type: ignore
    store.add("de", "a.bin", align_to=["en"], dictionary="de-en.txt")  # type: ignore
    store.add("en", "a.bin", own_words="kept")  # type: ignore
    store.transaction().add("en", "a.bin", codec="in8")  # type: ignore

    ftstore.server.app("a.fts", memry="64MB")  # type: ignore
    ftstore.gensim.load("a.fts").most_similar("fire", top_n=3)  # type: ignore
    ftstore.gensim.load("a.fts").most_similiar("fire")  # type: ignore
    ftstore.fasttext.load_modle("a.fts")  # type: ignore
    StaticModel.from_pretrained("a", quantize_to="in8")  # type: ignore
    TextVectorizer("a.fts", pooling="semantc")  # type: ignore
    Embeddings("a.fts", poling="mean")  # type: ignore
    LanguageFilter(langauges=["en"])  # type: ignore
    FastTextClassifierFilter(model, keep_label=("hq", 0.5))  # type: ignore
