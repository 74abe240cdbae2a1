"""What a default build promises about neighbours, and how it decides which words are common."""

import copy

import numpy as np
import pytest
from fasttext_files import (
    clustered_rows,
    cosines,
    counted,
    numbered,
    random_rows,
    train_classifier,
    write_bin,
)
from gensim.models import FastText, Word2Vec
from gensim.test.utils import datapath
from numpy.testing import assert_allclose, assert_array_equal

import ftstore
from ftstore.cli import main
from ftstore.format import assemble
from ftstore.model import inner
from ftstore.quality import neighbours, samples


@pytest.fixture
def target(tmp_path):
    return tmp_path / "m.fts"


def unit(rows):
    rows = np.asarray(rows, np.float64)
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def kept(model, words, rows, asked, queries=None):
    """The share of the true ten nearest that `most_similar` returns, by plain float64 numpy."""
    index = {word: i for i, word in enumerate(words)}
    scores = unit(rows[[index[word] for word in asked]] if queries is None else queries) @ unit(rows).T
    shares = []
    for word, row in zip(asked, scores, strict=True):
        truth = [words[i] for i in np.argsort(-row)[:11] if words[i] != word][:10]
        shares.append(len(set(truth) & dict(model.most_similar(word)).keys()) / 10)
    return np.mean(shares)


def typos(words):
    return sorted({word[:3] + word[4:] for word in words if len(word) > 6} - set(words))


def without_noise(vectors):
    """The promise is against the original without its untrained buckets."""
    vectors = copy.deepcopy(vectors)
    reached = np.concatenate(vectors.buckets_word)
    vectors.vectors_ngrams[np.setdiff1d(np.arange(vectors.bucket), reached)] = 0
    return vectors


def test_a_constant_vector_is_far_from_the_shared_model(lee_gensim):
    rows = unit(lee_gensim.vectors)
    assert cosines(rows, rows.mean(axis=0)).mean() < 0.6


@pytest.mark.parametrize("kind", ["word2vec", "fasttext", "shared"])
def test_neighbours_survive_a_default_build(kind, lee_sentences, lee_gensim, target):
    vectors = {
        "word2vec": lambda: Word2Vec(lee_sentences, workers=1).wv,
        "fasttext": lambda: FastText(lee_sentences, bucket=20_000, workers=1).wv,
        "shared": lambda: lee_gensim,
    }[kind]()
    report, words = ftstore.build(vectors, target), vectors.index_to_key
    model = ftstore.open(target)
    stored = kept(model, words, vectors.vectors, words)
    assert min(stored, report.neighbours["stored"]) >= 0.95
    assert report.neighbours["stored"] == pytest.approx(stored, abs=0.025)
    assert model.info()["build"]["neighbours"] == report.neighbours
    if kind != "word2vec":
        unseen = typos(words)
        assert kept(model, words, vectors.vectors, unseen, without_noise(vectors)[unseen]) >= 0.90
        assert report.neighbours["unseen"] >= 0.90
    assert report.size < ftstore.build(vectors, target, codec="int8").size * (
        1.1 if kind == "fasttext" else 1
    )


@pytest.mark.parametrize("axis", [False, True], ids=["mean", "mean and axis"])
def test_a_common_part_costs_few_bytes(axis, target):
    rows = unit(clustered_rows(4000, 64))
    plain = ftstore.build(numbered(rows.astype(np.float32)), target).size
    mean, direction = unit(random_rows(2, 64, 9))
    rows = (rows + 10 * mean + axis * 8 * random_rows(4000, 1, 3) * direction).astype(np.float32)
    report, words = ftstore.build(numbered(rows), target), numbered(rows)[0]
    model = ftstore.open(target)
    assert kept(model, words, rows, words[::4]) >= 0.95
    assert report.size < 1.35 * plain
    assert len(inner(model).contents.words.basis) == 1 + axis
    # The scan's bounds must not lose a neighbour of such rows.
    for word in words[:40]:
        best = np.sort(model.most_similar(word, topn=None))[-11:-1][::-1]
        assert_allclose([score for _, score in model.most_similar(word)], best, atol=1e-6)


def test_a_model_trained_on_a_small_corpus_is_small(target):
    options = {"buckets": 200_000, "tokenizer": "words", "lower": True, "threads": 1}
    report = ftstore.train(datapath("lee_background.cor"), target, **options)
    assert report.size < 1_500_000
    assert report.neighbours["stored"] >= 0.95
    assert report.neighbours["unseen"] >= 0.90


def test_a_sized_build_counts_dropped_words_as_missed(lee_bin, lee_gensim, target, capsys):
    report = ftstore.build(lee_bin, target, max_words=1000, codec="float32")
    model = ftstore.open(target)
    expected = kept(model, lee_gensim.index_to_key, lee_gensim.vectors, list(model))
    assert report.neighbours["stored"] == pytest.approx(expected, abs=0.002)
    assert expected < 0.5
    assert f"top-10 neighbours kept: {report.neighbours['stored']:.3f}" in str(report)
    main(["info", str(target)])
    assert f"stored words {report.neighbours['stored']:.3f}" in capsys.readouterr().out


@pytest.mark.parametrize("kind", ["sparse", "shared rows"])
def test_words_that_tie_do_not_hide_those_that_overtake_them(kind, target):
    rng = np.random.default_rng(0)
    if kind == "sparse":
        rows = np.abs(rng.normal(size=(6000, 37))) * (rng.random((6000, 37)) < 0.06)
    else:
        rows = np.vstack([np.repeat(rng.normal(size=(200, 50)), 25, axis=0), rng.normal(size=(3000, 50))])
    words, rows = numbered(rows[rows.any(axis=1)].astype(np.float32))
    report, model, shares = ftstore.build((words, rows), target), ftstore.open(target), []
    for index, cosines_to in zip(range(0, len(rows), 3), unit(rows[::3]) @ unit(rows).T, strict=True):
        cosines_to[index] = -1
        found = [int(word[1:]) for word, _ in model.most_similar(words[index])]
        shares.append(np.mean(cosines_to[found] >= np.partition(cosines_to, -10)[-10] - 1e-6))
    assert np.mean(shares) >= max(0.95, report.neighbours["stored"] - 0.015)


def test_a_constant_model_keeps_no_neighbours(lee_words_only, target):
    original = ftstore.open(lee_words_only)
    words = [word.encode() for word in original]
    ftstore.build((words, np.ones((len(words), 48), np.float32)), target, codec="float32")
    constant = ftstore.open(target)
    assert neighbours.kept_shares(constant, original, words[::20], 1).mean() < 0.05
    lists = neighbours.Shortlists(original, [words[::20]], 1)
    assert lists.missed(*lists.vectors_of(constant), np.arange(len(lists.words))).mean() == 1


def test_a_classifier_reports_how_far_probabilities_moved(classifier_bin, labelled_text, target):
    report = ftstore.build(classifier_bin, target, size="60KB", corpus=labelled_text)
    lines = list(filter(samples.held_out, labelled_text.read_text().splitlines()))
    ours, theirs = ftstore.open(target).predict(lines, -1), ftstore.open(classifier_bin).predict(lines, 1)
    moved = [abs(dict(pairs)[top] - score) for pairs, [(top, score)] in zip(ours, theirs, strict=True)]
    assert report.probability_change["mean"] == pytest.approx(np.mean(moved), rel=0.4)
    assert report.probability_change["max"] >= max(moved) - 1e-6 > 0.01
    assert "probability moved" in str(report)


@pytest.mark.parametrize(
    ("arrange", "shown"),
    [
        (list, True),
        (sorted, False),
        (lambda words: sorted(words, reverse=True), False),
        (lambda words: words[::-1], False),
        (lambda words: np.random.default_rng(0).permutation(words).tolist(), False),
        (lambda words: [f"{n}" for n in sorted(map(str, range(400)))] + sorted(words), False),
        (lambda words: sorted(words[:300]) + sorted("я" + word * 2 for word in words), False),
    ],
    ids=["frequency", "alphabet", "backwards", "rarest first", "shuffled", "digits first", "two scripts"],
)
def test_rank_stands_for_frequency_only_on_evidence(lee_gensim, arrange, shown):
    assert assemble.pack(arrange(lee_gensim.index_to_key)).ordered_by_frequency() == shown


@pytest.mark.parametrize(
    "key",
    [
        str,
        "u_{}".format,
        "{}:x".format,
        lambda n: f"Q{n * 37 + n % 11}",
        lambda n: f"{'ux'[: 1 + n % 2]}{n // 2}",
        lambda n: str(n).translate(str.maketrans("0123456789", "abcdefghij")),
        lambda n: str(n) if n < 2000 else "x" * (5 + n % 7) + chr(0x4E00 + n * 7919 % 20_000),
    ],
    ids=["numbers", "prefix", "suffix", "gaps", "two kinds", "letters", "before words"],
)
def test_ids_are_no_evidence_of_frequency(key):
    assert not assemble.pack([key(n) for n in range(20_000)]).ordered_by_frequency()


def test_a_size_drops_no_ids(target):
    source = [f"user_{n}" for n in range(2000)], np.random.default_rng(0).normal(size=(2000, 16))
    with pytest.raises(ftstore.OptionError, match="corpus"):
        ftstore.build(source, target, size="20KB")


def test_without_evidence_no_word_is_dropped_unasked(lee_gensim, tmp_path, target):
    words = sorted(lee_gensim.index_to_key)
    source = words, lee_gensim[words]
    for options in ({"max_words": 500}, {"size": "40KB"}):
        with pytest.raises(ftstore.OptionError, match="needs a corpus"):
            ftstore.build(source, target, **options)
    report = ftstore.build(source, target, size="150KB")
    assert list(ftstore.open(target)) == words
    assert "text" not in report.cosines
    assert "running text" not in str(report)
    assert "text" not in ftstore.evaluate(target, source, pairs=[], analogies=[]).cosines
    # Any of the words may be the common ones, so all of them are held to the limit for running text.
    assert ftstore.build(source, target).cosines["vocabulary"] >= 0.999
    report = ftstore.build(source, target, size="40KB", corpus=datapath("lee_background.cor"))
    assert {"the", "of", "is"} <= set(ftstore.open(target))
    assert 0 < report.lost_share < 0.5


@pytest.mark.parametrize("options", [{}, {"size": "140KB"}, {"codec": "int8"}, {"codec": "float32"}], ids=str)
def test_words_keep_their_order_whatever_their_counts(target, options):
    words, rows = numbered(clustered_rows(3000, 32))
    counts = np.random.default_rng(0).permutation(10**6 // np.arange(1, 3001))
    ftstore.build((words, rows, counts), target, **options)
    model = ftstore.open(target)
    stored = [int(word[1:]) for word in model]
    assert stored == sorted(stored)
    assert [model.count(word) for word in model] == counts[stored].tolist()
    assert cosines(model[list(model)], rows[stored]).mean() > 0.9
    best = np.argsort(-model.most_similar(rows[5], topn=None), kind="stable")[:10]
    assert [word for word, _ in model.most_similar(rows[5])] == [words[stored[i]] for i in best]


@pytest.mark.parametrize(
    "options",
    [{}, {"codec": "float32"}, {"codec": "pq"}, {"size": "150KB"}, {"max_words": 4000}, {"index": True}],
    ids=str,
)
def test_a_shared_row_is_stored_once(tmp_path, target, options):
    distinct = clustered_rows(300, 64)
    owners = np.concatenate([np.arange(300), np.random.default_rng(0).integers(300, size=7700)])
    words, rows, counts = counted(distinct[owners])
    report = ftstore.build((words, rows, counts), target, **options)
    model = ftstore.open(target)
    stored = [int(word[1:]) for word in model]
    assert sum(tier["rows"] for tier in report.word_tiers) <= 300 < len(model)
    index = model.info()["search_index"] or {"size": 0, "cells": None}
    assert report.size - index["size"] < rows.nbytes / 6
    assert_array_equal(model[list(model)], model[[words[owners[i]] for i in stored]])
    assert cosines(model[list(model)], rows[stored]).mean() > 0.95
    for approximate in (False, True):
        found = model.most_similar("w7", topn=40, approximate=approximate)
        best = np.sort(model.most_similar("w7", topn=None))[::-1][1:41]
        assert_allclose([score for _, score in found], best, atol=1e-6)
        assert_allclose([model.similarity("w7", word) for word, _ in found], best, atol=1e-6)
    again = ftstore.build(target, tmp_path / "again.fts", max_words=len(model) - 50)
    assert sum(tier["rows"] for tier in again.word_tiers) <= 300
    assert again.size < report.size or "size" in options  # which left no room for semantic pooling
    assert bool(index["cells"]) == bool((ftstore.open(again.target).info()["search_index"] or index)["cells"])


@pytest.mark.parametrize("option", ["max_words", "max_ngrams", "vocab"])
def test_dropping_rows_keeps_the_codes_of_the_others(lee_small, tmp_path, target, option):
    before = ftstore.open(lee_small)
    (tmp_path / "words.txt").write_text("\n".join(list(before)[::2]))
    value = {"max_words": 3000, "max_ngrams": 5000, "vocab": tmp_path / "words.txt"}[option]
    report = ftstore.build(lee_small, target, **{option: value})
    after = ftstore.open(target)
    assert_array_equal(after[list(after)], before[list(after)])
    assert report.size < lee_small.stat().st_size
    buckets = np.arange(20_000)
    old, new = inner(before).core.bucket_rows(buckets), inner(after).core.bucket_rows(buckets)
    assert_array_equal(new[new.any(axis=1)], old[new.any(axis=1)])
    assert new.any(axis=1).sum() == (5000 if option == "max_ngrams" else old.any(axis=1).sum())


def test_a_borrowed_basis_keeps_two_files_in_one_space(tmp_path):
    first = clustered_rows(1000, 64)
    second = (unit(first) + 0.02 * random_rows(1000, 64, 5)).astype(np.float32)
    paths = [tmp_path / name for name in ("first.fts", "second.fts")]
    assert "space has changed" in str(ftstore.build(counted(first), paths[0], dim=32))

    def accuracy():
        left, right = (unit(ftstore.open(path)[numbered(first)[0]]) for path in paths)
        return ((left @ right.T).argmax(axis=1) == np.arange(1000)).mean()

    ftstore.build(counted(second), paths[1], dim=32)
    assert accuracy() < 0.8
    assert "first.fts" in ftstore.build(numbered(second), paths[1], basis=paths[0]).space
    assert accuracy() > 0.99
    with pytest.raises(ftstore.OptionError, match="64 to 32, not 64 to 16"):
        ftstore.build(numbered(second), paths[1], basis=paths[0], dim=16)
    with pytest.raises(ftstore.OptionError, match="64 to 32, not 20"):
        ftstore.build(numbered(random_rows(50, 20)), paths[1], basis=paths[0])
    assert ftstore.build(numbered(second), paths[1]).space is None
    with pytest.raises(ftstore.OptionError, match="no basis to lend"):
        ftstore.build(numbered(first), paths[0], basis=paths[1])


def test_auto_is_the_default_only_for_new_builds_without_ngrams(
    lee_small, lee_words_only, classifier_lossless, tmp_path, target
):
    assert ftstore.open(lee_words_only).info()["tokenizer"] == "auto"
    assert ftstore.open(lee_small).info()["tokenizer"] == "whitespace"
    assert ftstore.open(classifier_lossless).info()["tokenizer"] == "whitespace"
    ftstore.build(write_bin(tmp_path / "m.bin", ["a", "b"], random_rows(2, 4), maxn=0), target)
    assert ftstore.open(target).info()["tokenizer"] == "auto"
    ftstore.build(lee_small, tmp_path / "words.fts", max_ngrams=0)
    ftstore.build(tmp_path / "words.fts", target)
    assert ftstore.open(target).info()["tokenizer"] == "whitespace"


def test_a_tight_size_keeps_vectors_for_all_words_of_a_lightly_trained_model(lee_sentences, target):
    """Its n-grams are nearly all common part, but a word that is left with none has no vector."""
    source = FastText(lee_sentences, vector_size=32, bucket=20_000, epochs=2, workers=1).wv
    report = ftstore.build(source, target, size="60KB")
    assert report.words < len(source) and report.lost_words < 0.03 * len(source)
    assert report.cosines["unseen"] > 0.85 and report.neighbours["stored"] > 0.1


@pytest.mark.parametrize("min_count", [1, 500], ids=["words", "no words"])
def test_a_classifiers_report_sees_the_loss_of_its_character_ngrams(tmp_path, target, min_count):
    rng, alphabets = np.random.default_rng(0), ["abcdefgh", "ijklmnop", "qrstuvwx"] * 300
    lines = [f"__label__{each} {''.join(rng.choice(list(each), 6))}\n" for each in alphabets]
    (tmp_path / "lines").write_text("".join(lines))
    settings = {"dim": 8, "minn": 1, "maxn": 3, "bucket": 5000, "epoch": 10, "lr": 1, "minCount": min_count}
    train_classifier(tmp_path / "lines", source := tmp_path / "c.bin", **settings)
    assert ftstore.build(source, target, codec="float32").agreement > 0.999
    assert ftstore.build(source, target, codec="float32", max_ngrams=0).agreement < 0.9


def test_a_word_that_had_no_vector_is_not_lost(tmp_path, target):
    (tmp_path / "words").write_text("a\n")
    source = ["a", "b", "c"], np.array([[1, 0], [0, 0], [0, 1]], "f4")
    assert ftstore.build(source, target, vocab=tmp_path / "words").lost_words == 1
