"""Pair files whose cells are sentences are scored under both poolings."""

import csv
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import spearmanr

import ftstore
from ftstore.evaluation import datasets


@pytest.fixture
def pairs(lee_sentences):
    """The starts of stories beside pieces that overlap them more or less."""
    return [
        (" ".join(story[:12]) + ", he said.", " ".join(story[n % 12 :][:12]).title(), 12 - n % 12)
        for n, story in enumerate(lee_sentences[:120])
    ] + [("", "", "")]


def saved(path, rows, **dialect):
    with open(path, "w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_each_pooling_gets_the_correlation_of_its_own_vectors(tmp_path, pairs, lee_small, lee_bin, delimiter):
    rows = [("genre", "score", "sentence1", "sentence2"), *(("news", c, a, b) for a, b, c in pairs[:-1])]
    path = saved(tmp_path / "sts.csv", pairs if delimiter == "," else rows, delimiter=delimiter)
    scores = ftstore.evaluate(lee_small, lee_bin, pairs=path).scores
    assert [score.metric for score in scores] == ["Spearman, mean", "Spearman, semantic"]
    lefts, rights, truth = zip(*pairs[:-1], strict=True)
    for score, pooling in zip(scores, ("mean", "semantic"), strict=True):
        for estimate, model in [(score.model, lee_small), (score.original, lee_bin)]:
            left, right = (
                ftstore.open(model).embed(side, pooling=pooling, normalize=True) for side in (lefts, rights)
            )
            assert estimate.value == pytest.approx(
                spearmanr((left * right).sum(1), truth).statistic, abs=1e-3
            )
    assert scores[1].model.value > scores[0].model.value + 0.1


def test_an_older_file_is_scored_as_it_would_be_after_a_rebuild(tmp_path):
    old = Path(__file__).parents[1] / "golden" / "places.fts"
    words = np.random.default_rng(0).choice(list(ftstore.open(old))[:50], (40, 8)).tolist()
    path = saved(
        tmp_path / "sts.csv",
        [(" ".join(w[:4]), " ".join(w[n % 4 :][:4]), -(n % 4)) for n, w in enumerate(words)],
    )
    ftstore.build(old, tmp_path / "new.fts")
    before, after = (ftstore.evaluate(model, pairs=path).scores for model in (old, tmp_path / "new.fts"))
    assert before == after and after[1].model.value > 0.3


@pytest.mark.parametrize(
    ("cell", "sentence"),
    [
        ("A man plays.", True),
        ("一个小孩子在骑马。", True),
        ("New York", False),
        ("电子计算机", False),
        ("государство", False),
    ],
)
def test_sentences_are_told_from_words_and_terms(cell, sentence):
    assert datasets.Pairs("", [(cell, cell)], np.ones(1)).of_sentences == sentence
