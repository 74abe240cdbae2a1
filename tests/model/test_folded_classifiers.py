"""Label scores, `predict_only` and remembered tokens change no answer. fasttext is the oracle."""

import pickle
import random

import fasttext
import numpy as np
import pytest
from fasttext_files import train_classifier
from numpy.testing import assert_allclose, assert_array_equal

import ftstore
import ftstore.fasttext
from ftstore.cli import main
from ftstore.format import writer
from ftstore.model import inner

ODD_TEXTS = [
    "costarring liquid liquid costarring",  # the two words have one hash
    "głowa 日本語のテキストには空白がありませんのでとても長い単語になります \x01a\x1fb a\0b",
    "the __label__t0 fire </s> is never read",
    "x" * 5000 + " fire " + "é" * 41,
    *("w" * size + " " * size + "the" for size in (15, 16, 17, 40, 41, 63, 64, 65)),
    *(" ".join(["fire"] * count) for count in (31, 32, 33, 64, 129)),
]


def train(labelled_text, folder, labels=6, prefix="__label__", **settings):
    lines = [line.split(" ", 1) for line in labelled_text.read_text().splitlines()]
    names = sorted({label for label, _ in lines})
    relabelled = [f"{prefix}t{names.index(label) % labels} {text}\n" for label, text in lines]
    (folder / "train.txt").write_text("".join(relabelled))
    settings = {"dim": 16, "bucket": 3000, "minCount": 8, "epoch": 4, "lr": 0.5, **settings}
    return train_classifier(folder / "train.txt", folder / "m.bin", label=prefix, **settings)


def built(source, name="m.fts", **options):
    ftstore.build(source, source.with_name(name), **options)
    return ftstore.open(source.with_name(name))


def expected(theirs, texts, labels):
    ranked = [dict(zip(*pair, strict=True)) for pair in zip(*theirs.predict(texts, -1), strict=True)]
    return np.minimum([[each.get(label, 0) for label in labels] for each in ranked], 1)


@pytest.fixture(scope="module")
def texts(labelled_text):
    lines = [line.split(" ", 1)[1] for line in labelled_text.read_text().splitlines()]
    return [*lines[::20], " ".join(lines[:80]), *ODD_TEXTS]


@pytest.fixture(scope="module")
def source(labelled_text, tmp_path_factory):
    """Two labels, word bigrams and character n-grams."""
    folder = tmp_path_factory.mktemp("folded")
    model = train(labelled_text, folder, 2, wordNgrams=2, minn=2, maxn=4)
    model.quantize(cutoff=900, qnorm=True)
    model.save_model(str(folder / "m.ftz"))
    return folder / "m.bin"


@pytest.mark.parametrize(
    ("loss", "labels", "settings", "row_bytes"),
    [
        ("softmax", 1, {}, 3),
        ("softmax", 2, {"wordNgrams": 2}, 3),
        ("softmax", 6, {"minn": 1, "maxn": 3}, 20),
        ("hs", 4, {"wordNgrams": 3, "minn": 3, "maxn": 5}, 9),
        ("ova", 3, {"wordNgrams": 2}, 12),
        ("ns", 6, {"minn": 2, "maxn": 4}, 24),
    ],
)
def test_scores_give_fasttexts_probabilities(
    labelled_text, texts, tmp_path, loss, labels, settings, row_bytes
):
    theirs = train(labelled_text, tmp_path, labels, loss=loss, **settings)
    whole = built(tmp_path / "m.bin", codec="int8")
    alone = built(tmp_path / "m.bin", "p.fts", predict_only=True)
    if row_bytes > 3:  # too long to be added to a chosen codec's rows
        assert whole.info()["classifier"]["scores"] is None
        whole = built(tmp_path / "m.bin", "default.fts")
    assert [tier["row_bytes"] for tier in alone.info()["word_tiers"]] == [row_bytes]
    found = whole.predict_proba(texts)
    assert_array_equal(alone.predict_proba(texts), found)
    wrong = np.abs(found - expected(theirs, texts, whole.labels)) > 1e-4
    # A logit on the edge of a step of fastText's sigmoid table may round to either side.
    assert wrong.sum() <= (loss in ("ova", "ns"))
    assert_allclose(whole.embed(texts[0]), theirs.get_sentence_vector(texts[0]), atol=0.02)


@pytest.mark.parametrize("name", ["m.bin", "m.ftz"])
@pytest.mark.parametrize("options", [None, {}, {"predict_only": True}], ids=["in place", "default", "alone"])
def test_no_bit_depends_on_what_came_before(source, texts, name, options):
    path = source.with_name(name)
    model = ftstore.open(path) if options is None else built(path, **options)
    first = np.array([ftstore.open(model.path).predict_proba(text) for text in texts])
    assert_allclose(first, expected(fasttext.load_model(str(path)), texts, model.labels), atol=1e-4)
    rng = random.Random(0)
    # More distinct tokens than there are places, so that the memo is overwritten.
    model.predict([" ".join(f"{rng.random():.6f}" for _ in range(500)) for _ in range(60)])
    order = rng.choices(range(len(texts)), k=3000)
    assert_array_equal(model.predict_proba([texts[i] for i in order], threads=4), first[order])
    assert_array_equal(model.predict_proba(model.tokenize(texts)), first)
    by_words = model.predict_proba(texts, tokenizer="words")
    assert_array_equal(model.predict_proba(model.tokenize(texts, tokenizer="words")), by_words)


def test_a_huge_text_does_not_drift(source):
    model, text = built(source, predict_only=True), "the fire spread to the government"
    short, long = (model.predict_proba(" ".join([text] * count)) for count in (20_000, 200_000))
    assert_allclose(long, short, atol=2e-5)


def test_labels_without_the_usual_prefix_are_left_out(labelled_text, tmp_path):
    train(labelled_text, tmp_path, prefix="#", wordNgrams=2)
    model, theirs = ftstore.open(tmp_path / "m.bin"), fasttext.load_model(str(tmp_path / "m.bin"))
    texts = ["the #t1 fire", "the #unknown fire"]
    assert_allclose(model.predict_proba(texts), expected(theirs, texts, model.labels), atol=1e-6)


def test_many_labels_are_not_folded(labelled_text, texts, tmp_path):
    lines = labelled_text.read_text().splitlines()
    many = [f"__label__{len(line) % 53} {line.split(' ', 1)[1]}\n" for line in lines]
    (tmp_path / "many.txt").write_text("".join(many))
    theirs = train_classifier(tmp_path / "many.txt", tmp_path / "m.bin", dim=20, lr=1)
    model = built(tmp_path / "m.bin", codec="float32", predict_only=True)
    assert (model.dim, model.predict_only) == (20, True)
    assert_allclose(model.predict_proba(texts), expected(theirs, texts, model.labels), atol=1e-5)


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model["fire"],
        lambda model: model[["fire"]],
        lambda model: model.get("fire"),
        lambda model: model.embed("fire"),
        lambda model: model.embed(["fire"], pooling="semantic"),
        lambda model: model.similarity("fire", "the"),
        lambda model: model.most_similar("fire"),
        lambda model: model.most_similar([np.ones(model.dim)]),
        lambda model: model.most_similar_batch([np.ones(model.dim)] * 50),
        lambda model: model.embedding_matrix(["fire"]),
        lambda model: model.to_gensim(),
        lambda model: ftstore.fasttext.FastText(model).get_sentence_vector("fire"),
        lambda model: ftstore.fasttext.FastText(model).get_output_matrix(),
        lambda model: ftstore.export(model, model.path + ".vec"),
        lambda model: ftstore.build(model, model.path + "2", predict_only=False),
    ],
)
def test_without_vectors_calls_on_them_say_why(source, call):
    path = source.with_name("alone.fts")
    model = ftstore.open(path) if path.exists() else built(source, path.name, predict_only=True)
    with pytest.raises(ftstore.OptionError, match=r"alone\.fts: .*built with predict_only"):
        call(model)


def test_without_vectors_the_rest_works(source, texts, capsys):
    target = source.with_name("command.fts")
    assert not main(["build", str(source), str(target), "--predict-only"])
    assert "cosine" not in capsys.readouterr().out
    model = ftstore.open(target)
    model.verify()
    assert model.predict_only
    assert "fire" in model
    assert model.coverage("the fire").known == 1
    assert pickle.loads(pickle.dumps(model)).predict(texts) == model.predict(texts)
    assert ftstore.fasttext.FastText(model).predict("fire")[0] == (model.predict("fire")[0][0],)


def test_evaluation_compares_labels_alone(source):
    result = ftstore.evaluate(built(source, predict_only=True).path, source)
    assert result.agreement > 0.999
    assert not result.cosines
    assert "top label" in str(result)


def test_own_words_are_scored_too(source, texts, tmp_path):
    with ftstore.Store(tmp_path / "store") as store:
        store.add("m", built(source, codec="int8").path)
        before = store["m"].predict_proba([*texts[:20], "fire"])
        store.set_words("m", {"qzxv": ftstore.open(source)["fire"] * 3})
        model = store["m"]
        assert_allclose(model.predict_proba([*texts[:20], "fire"]), before, atol=1e-6)
        logits = inner(model).core.label_rows() @ model.embed("qzxv " * 99)
        assert_allclose(model.predict_proba("qzxv " * 99), np.exp(logits) / np.exp(logits).sum(), atol=2e-3)
        assert np.abs(model.predict_proba("qzxv " * 99) - before[-1]).max() > 0.01


def test_wrong_options_are_refused(source, tmp_path):
    with pytest.raises(ftstore.OptionError, match="predict_only is for classifiers"):
        ftstore.build((["a", "b"], np.eye(2)), tmp_path / "m.fts", predict_only=True)
    for option in ({"dim": 4}, {"index": True}, {"pooling": "semantic"}):
        with pytest.raises(ftstore.OptionError, match="is for vectors"):
            ftstore.build(source, tmp_path / "m.fts", predict_only=True, **option)


@pytest.mark.parametrize("options", [{}, {"predict_only": True}, {"size": "70KB"}])
def test_a_rebuild_keeps_the_scores(source, texts, options):
    first = built(source, "first.fts", codec="int8")
    again = built(source.with_name("first.fts"), "again.fts", **options)
    assert_array_equal(again.predict_proba(texts), first.predict_proba(texts))
    assert built(source.with_name("again.fts"), "third.fts").predict_only == again.predict_only


@pytest.mark.parametrize(
    "options",
    [{"size": "20KB"}, {"max_words": 500}, {"max_ngrams": 2500}, {"buckets": 2900}, {"codec": "float16"}],
)
def test_scores_alone_shrink_further(source, texts, options):
    report = ftstore.build(source, source.with_name("less.fts"), predict_only=True, **options)
    model = ftstore.open(report.target)
    assert (model.dim, model.predict_only) == (1, True)
    assert report.size <= (20_000 if "size" in options else 50_000)
    ours, theirs = (each.predict_proba(texts)[:, 0] for each in (model, ftstore.open(source)))
    assert np.corrcoef(ours, theirs)[0, 1] > (0.3 if "buckets" in options else 0.9)


def test_a_size_buys_exact_scores_if_it_can(source, texts):
    truth = ftstore.open(source).predict_proba(texts)
    roomy, tight = built(source, "roomy.fts", size="70KB"), built(source, "tight.fts", size="20KB")
    assert roomy.info()["size"] <= 70_000
    assert_allclose(roomy.predict_proba(texts), truth, atol=1e-4)
    assert tight.info()["size"] <= 20_000
    assert tight.info()["classifier"]["scores"] is None
    assert len(inner(tight).contents.words.basis) == 1


def test_one_large_score_costs_the_others_no_digits(source, texts, tmp_path):
    theirs = fasttext.load_model(str(source))
    rows = theirs.get_input_matrix()
    rows[theirs.get_word_id("fire")] *= 1e8
    theirs.set_matrices(rows, theirs.get_output_matrix())
    theirs.save_model(str(tmp_path / "m.bin"))
    model, theirs = built(tmp_path / "m.bin", predict_only=True), fasttext.load_model(str(tmp_path / "m.bin"))
    assert model.info()["word_tiers"][0]["codec"] == "float32"
    assert_allclose(model.predict_proba(texts), expected(theirs, texts, model.labels), atol=1e-4)


def test_a_damaged_bucket_map_is_reported(source, tmp_path):
    contents = inner(ftstore.open(source.with_name("m.ftz"))).contents
    where = contents.ngrams.map
    for damaged in (where._replace(lows=where.lows[::-1].copy()), where._replace(starts=where.starts + 5)):
        writer.write(contents._replace(ngrams=contents.ngrams._replace(map=damaged)), tmp_path / "m.fts")
        with pytest.raises(ftstore.FormatError, match="damaged"):
            ftstore.open(tmp_path / "m.fts").predict("fire")
