"""gensim and fasttext as oracles, for the files and for what is learnt."""

import sys

import fasttext
import numpy as np
import pytest
from gensim.models.fasttext import FastText, load_facebook_model
from instruction_levels import output_on_every_level
from numpy.testing import assert_allclose

import ftstore

TOPICS, TOPIC_WORDS = 30, 40
SETTINGS = {"dim": 24, "buckets": 20_000, "min_count": 2, "epochs": 5, "threads": 1, "codec": "float32"}


@pytest.fixture(scope="module")
def language(tmp_path_factory):
    """A corpus, and its words by topic and rank. Spelling tells nothing of a word's topic."""
    rng = np.random.default_rng(0)
    letters = rng.choice(list("abcdefghijklmnopqrsßéжя中"), (TOPICS * TOPIC_WORDS, 6))
    words = np.array(["".join(row) for row in letters]).reshape(TOPICS, TOPIC_WORDS)
    chances = np.arange(1, TOPIC_WORDS + 1) ** -1.0
    ranks = rng.choice(TOPIC_WORDS, (8000, 10), p=chances / chances.sum())
    strays = rng.random(ranks.shape) < 0.35
    topics = np.where(
        strays, rng.integers(TOPICS, size=ranks.shape), rng.integers(TOPICS, size=(len(ranks), 1))
    )
    path = tmp_path_factory.mktemp("language") / "corpus.txt"
    path.write_text("\n".join(map(" ".join, words[topics, ranks])), "utf-8")
    return path, words


def topic_score(vectors_of, queries, words):
    """How often the nearest of the topics' commonest words is of the query's own topic. Chance is 1 in 30."""
    anchors = vectors_of(words[:, 0].tolist())
    anchors = anchors / np.linalg.norm(anchors, axis=1, keepdims=True)
    nearest = (vectors_of(queries.ravel().tolist()) @ anchors.T).argmax(axis=1)
    return np.mean(nearest == np.arange(TOPICS).repeat(queries.shape[1]))


@pytest.mark.parametrize(("method", "rate"), [("skipgram", 0.025), ("cbow", 0.1)])
def test_learns_common_rare_and_unseen_words_as_well_as_gensim(language, tmp_path, method, rate):
    corpus, words = language
    ftstore.train(corpus, tmp_path / "ours.fts", method=method, learning_rate=rate, **SETTINGS)
    ftstore.train(corpus, tmp_path / "idle.fts", method=method, learning_rate=1e-12, **SETTINGS)
    ours, idle = ftstore.open(tmp_path / "ours.fts"), ftstore.open(tmp_path / "idle.fts")
    lines = [line.split() for line in corpus.read_text("utf-8").splitlines()]
    options = {"vector_size": 24, "bucket": 20_000, "min_count": 2, "epochs": 5, "workers": 1, "alpha": rate}
    theirs = FastText(lines, sg=int(method == "skipgram"), **options).wv
    for queries in (words[:, 1:10], words[:, 30:], np.char.add(words[:, 1:10], "s")):
        score, bar, chance = (
            topic_score(model.__getitem__, queries, words) for model in (ours, theirs, idle)
        )
        assert score >= bar - 0.05
        assert score > 0.5 and chance < 0.15


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "cbow", "minn": 1, "maxn": 2, "buckets": 97}, {"maxn": 0}, {"dim": 100}],
    ids=str,
)
def test_both_peers_load_the_full_model_with_equal_vectors(language, tmp_path, options):
    corpus, options, full = language[0], SETTINGS | {"epochs": 1} | options, str(tmp_path / "full.bin")
    ftstore.train(corpus, tmp_path / "m.fts", save_bin=full, **options)
    ftstore.build(full, tmp_path / "again.fts", codec="float32")
    ours, first, second = (
        ftstore.open(tmp_path / "m.fts"),
        fasttext.load_model(full),
        load_facebook_model(full),
    )
    assert list(ours) == first.words == second.wv.index_to_key
    assert [ours.count(word) for word in ours] == first.get_words(include_freq=True)[1].tolist()
    words = [*ours, *([word + "é" for word in ours] + ["zzzz"] if ours.composes else [])]
    for vectors in (
        [first[word] for word in words],
        second.wv[words],
        ftstore.open(tmp_path / "again.fts")[words],
    ):
        assert_allclose(vectors, ours[words], atol=2e-6)
    assert (second.sg, second.window, second.negative) == ("method" not in options, 5, 5)
    assert np.array_equal(first.get_output_matrix(), second.syn1neg) and second.syn1neg.any(axis=1).all()


def test_every_instruction_level_gives_the_same_bits(language, tmp_path):
    program = (
        "import sys, ftstore\n"
        "for method in 'skipgram', 'cbow':\n"
        "    options = dict(method=method, dim=70, buckets=999, epochs=1, threads=1, codec='float32')\n"
        "    print(ftstore.train(*sys.argv[1:], **options).digest)"
    )
    command = [sys.executable, "-c", program, language[0], tmp_path / "m.fts"]
    assert len(set(output_on_every_level(command))) == 2  # one digest for each method
