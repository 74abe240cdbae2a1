"""Buckets that training never touched."""

import numpy as np
import pytest
from fasttext_files import clustered_rows, write_bin
from gensim.models import FastText
from gensim.models.fasttext import ft_ngram_hashes

import ftstore
from ftstore.format import assemble
from ftstore.io.scratch import Scratch
from ftstore.quality.noise import without_noise
from ftstore.sources import open_source

DIM, BUCKETS = 16, 20_000
WORDS = ["".join(letters) for letters in np.random.default_rng(0).choice(list("abcdefghij"), (200, 6))]


def reached_by(words):
    return np.unique([bucket for word in words for bucket in ft_ngram_hashes(word, 3, 6, BUCKETS)])


def trained_rows():
    """As fastText leaves them after training on WORDS; and the buckets' rows, as a view."""
    rows = np.random.default_rng(1).uniform(-1 / DIM, 1 / DIM, (len(WORDS) + BUCKETS, DIM))
    moved = np.concatenate([np.arange(len(WORDS)), len(WORDS) + reached_by(WORDS)])
    rows[moved] += clustered_rows(len(moved), DIM) * 3
    return rows, rows[len(WORDS) :]


def noise_in(path):
    return without_noise(open_source(path, Scratch()).contents, 1)[1]


def test_a_lossy_build_is_that_of_the_source_without_its_noise(tmp_path):
    rows, buckets = trained_rows()
    source = write_bin(tmp_path / "noisy.bin", WORDS, rows)
    idle = np.setdiff1d(np.arange(BUCKETS), reached_by(WORDS))
    buckets[idle] = 0
    clean = write_bin(tmp_path / "clean.bin", WORDS, rows)
    report, expected = ftstore.build(source, tmp_path / "a.fts"), ftstore.build(clean, tmp_path / "b.fts")
    assert (report.untrained_ngrams, expected.untrained_ngrams) == (len(idle), 0)
    assert f"{len(idle):,}" in str(report)
    assert (report.cosines, report.ngram_tiers) == (expected.cosines, expected.ngram_tiers)

    found = ftstore.evaluate(report.target, source, pairs=[])
    assert found.untrained_ngrams == len(idle) and f"{len(idle):,}" in str(found)
    assert found.cosines == ftstore.evaluate(expected.target, clean, pairs=[]).cosines


@pytest.mark.parametrize("options", [{"codec": "float32"}, {"size": "2MB"}])
def test_an_exact_build_keeps_the_noise_and_is_judged_with_it(tmp_path, options):
    source = write_bin(tmp_path / "m.bin", WORDS, trained_rows()[0])
    report = ftstore.build(source, tmp_path / "m.fts", **options)
    assert (report.untrained_ngrams, report.ngrams) == (0, BUCKETS)
    found = ftstore.evaluate(report.target, source, pairs=[])
    assert found.untrained_ngrams == 0 and found.cosines["unseen"].worst_percentile > 0.99999


def test_what_gensim_starts_from_is_noise(tmp_path):
    model = FastText([WORDS] * 5, vector_size=DIM, bucket=BUCKETS, workers=1, epochs=1)
    report = ftstore.build(model, tmp_path / "m.fts", codec="int8")
    assert report.ngrams == len(reached_by(WORDS)) == BUCKETS - report.untrained_ngrams


def test_the_trained_rows_of_words_that_were_taken_out_are_not_noise(tmp_path):
    rows = trained_rows()[0][100:]
    assert noise_in(write_bin(tmp_path / "m.bin", WORDS[100:], rows)) == BUCKETS - len(reached_by(WORDS))


def test_a_vocab_does_not_make_trained_rows_noise(tmp_path):
    (tmp_path / "vocab.txt").write_text(WORDS[0])
    source = write_bin(tmp_path / "m.bin", WORDS, trained_rows()[0])
    report = ftstore.build(source, tmp_path / "m.fts", vocab=tmp_path / "vocab.txt", codec="int8")
    assert report.ngrams == len(reached_by(WORDS))


@pytest.mark.parametrize("words", [WORDS, WORDS[100:]], ids=["whole", "pruned"])
def test_rows_that_training_hardly_moved_are_told_apart_only_by_a_whole_vocabulary(tmp_path, words):
    rows, buckets = trained_rows()
    buckets[reached_by(WORDS)[::2]] = buckets[np.setdiff1d(np.arange(BUCKETS), reached_by(WORDS))[0]]
    found = noise_in(write_bin(tmp_path / "m.bin", words, rows[len(WORDS) - len(words) :]))
    assert found == (BUCKETS - len(reached_by(WORDS)) if words is WORDS else 0)


def test_small_values_are_not_noise(tmp_path):
    rows = np.random.default_rng(0).normal(0, 0.2 / DIM, (len(WORDS) + BUCKETS, DIM))
    assert noise_in(write_bin(tmp_path / "m.bin", WORDS, rows)) == 0


def test_a_classifier_has_no_noise(tmp_path):
    contents = open_source(write_bin(tmp_path / "m.bin", WORDS, trained_rows()[0]), Scratch()).contents
    labels = assemble.classifier(
        assemble.pack(["__label__a"]),
        np.ones(1, np.int64),
        assemble.dense_table(np.ones((1, DIM), np.float32)),
        "softmax",
        word_ngrams=2,
    )
    assert without_noise(contents, 1)[1] > 0
    assert without_noise(contents._replace(classifier=labels), 1)[1] == 0
