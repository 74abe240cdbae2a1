"""Classifiers give the fasttext module's labels, probabilities and sentence vectors."""

import re

import fasttext
import numpy as np
import pandas as pd
import pytest
from fasttext_files import train_classifier
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import ftstore
from ftstore.model import inner
from ftstore.quality import samples

FEATURES = {
    "words": {},
    "char": {"minn": 1, "maxn": 4},
    "trigrams": {"wordNgrams": 3},
    "both": {"minn": 3, "maxn": 5, "wordNgrams": 2},
}
CASES = [(loss, name) for loss in ("softmax", "hs", "ova", "ns") for name in FEATURES]
PIECES = [
    "the",
    "fire",
    "government",
    "palestinian",
    "qzx",
    "głowa",
    "</s>",
    "__label__t0",
    "__label__x",
    "\0",
    "\t",
    "\n",
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=60).map(
    lambda pieces: " ".join(["a", *pieces])
)


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def pairs(request, labelled_text, tmp_path_factory):
    """(ours, fasttext's) for a dense model, and for the same one quantized."""
    (loss, name), folder = request.param, tmp_path_factory.mktemp("classifier")
    settings = {"dim": 6, "bucket": 1000, "minCount": 25, "epoch": 4, "lr": 0.4, **FEATURES[name]}
    trained = train_classifier(labelled_text, folder / "m.bin", loss=loss, **settings)
    trained.quantize(dsub=4, qnorm=loss != "ns", cutoff=0 if loss == "ova" else 300)
    trained.save_model(str(folder / "m.ftz"))
    ftstore.build(folder / "m.bin", folder / "bin.fts", codec="float32")
    ftstore.build(folder / "m.ftz", folder / "ftz.fts")
    ftstore.build(folder / "m.ftz", folder / "decoded.fts", codec="float32")
    dense, quantized = (fasttext.load_model(str(folder / name)) for name in ("m.bin", "m.ftz"))
    oracles = {"bin.fts": dense, "ftz.fts": quantized, "decoded.fts": quantized}
    return [(ftstore.open(folder / name), theirs) for name, theirs in oracles.items()]


@settings(max_examples=25)
@given(TEXTS, st.sampled_from([1, 3, -1]), st.sampled_from([0.0, 0.2]))
def test_predictions_equal_fasttexts(pairs, text, k, threshold):
    line = text.replace("\n", " ")
    for ours, theirs in pairs:
        assert_allclose(ours.embed(text), theirs.get_sentence_vector(line), atol=2e-5)
        labels, probabilities = theirs.predict(line, k, threshold)
        found = ours.predict(text, k, threshold)
        # A logit on the edge of a step of fastText's sigmoid table may round to either side.
        stepped = ours.info()["classifier"]["loss"] in ("ova", "ns")
        logits = 32 * inner(ours).core.label_rows() @ ours.embed(text)
        if stepped and np.abs(logits - logits.round()).min() < 1e-3:
            continue
        assert_allclose([p for _, p in found], np.minimum(probabilities, 1), atol=1e-4)
        every = dict(zip(*theirs.predict(line, -1), strict=True))
        for (label, _), expected in zip(found, labels, strict=True):
            assert label == expected or (not stepped and abs(every[label] - every[expected]) < 1e-6)


def test_batches_and_missing_texts(classifier_lossless, labelled_text):
    model, lines = ftstore.open(classifier_lossless), labelled_text.read_text().splitlines()
    assert model.predict(lines, 2, threads=3) == [model.predict(line, 2) for line in lines]
    assert max(pairs[0][1] for pairs in model.predict(lines)) <= 1
    found = model.predict(["", " \n", None, pd.NA, "the fire", float("nan")])
    assert [len(pairs) for pairs in found] == [0, 0, 0, 0, 1, 0]
    assert sorted(model.labels) == sorted({line.split()[0] for line in lines})
    assert not set(model.labels) & set(model)


def test_wrong_calls_are_refused(classifier_lossless, lee_small):
    with pytest.raises(ftstore.OptionError, match="not a classifier"):
        ftstore.open(lee_small).predict("fire")
    with pytest.raises(ftstore.OptionError, match="k must be"):
        ftstore.open(classifier_lossless).predict("fire", 0)


def agreement(path, source, lines):
    expected = fasttext.load_model(str(source)).predict(lines)[0]
    return np.mean(
        [
            ours[0][0] == theirs[0]
            for ours, theirs in zip(ftstore.open(path).predict(lines), expected, strict=True)
        ]
    )


@pytest.mark.parametrize("with_corpus", [False, True])
def test_a_default_build_keeps_the_decisions(classifier_bin, labelled_text, tmp_path, with_corpus):
    report = ftstore.build(classifier_bin, tmp_path / "m.fts", corpus=labelled_text if with_corpus else None)
    assert report.agreement >= 0.999
    assert ("corpus" in report.agreement_texts) == with_corpus
    assert agreement(tmp_path / "m.fts", classifier_bin, labelled_text.read_text().splitlines()) >= 0.999
    assert report.words == report.source_words
    assert report.size - 4 * 5 * (report.words + 20_000) < 0.7 * report.source_size  # less the label scores
    assert min(report.cosines.values()) > 0.99


@pytest.mark.parametrize("options", [{}, {"dim": 8}, {"buckets": 15_000}, {"corpus": True}])
def test_a_sized_build_reports_its_agreement(classifier_bin, labelled_text, tmp_path, options):
    options = {"corpus": labelled_text} if "corpus" in options else options
    report = ftstore.build(classifier_bin, tmp_path / "m.fts", size="200KB", **options)
    assert 190_000 <= (tmp_path / "m.fts").stat().st_size <= 200_000
    assert agreement(tmp_path / "m.fts", classifier_bin, labelled_text.read_text().splitlines()) > 0.95
    assert 0.8 < report.agreement <= 1
    assert ("corpus" in report.agreement_texts) == ("corpus" in options)


def test_a_cut_off_ftz_shrinks_further_without_changing_its_divisor(classifier_bin, tmp_path):
    quantized = fasttext.load_model(str(classifier_bin))
    quantized.quantize(cutoff=3000, dsub=8)
    quantized.save_model(str(tmp_path / "m.ftz"))
    whole = ftstore.build(tmp_path / "m.ftz", tmp_path / "whole.fts")
    ftstore.build(tmp_path / "m.ftz", tmp_path / "less.fts", codec="float32", max_ngrams=whole.ngrams - 20)
    before, after = (ftstore.open(tmp_path / name)._core for name in ("whole.fts", "less.fts"))
    buckets = np.arange(20_000)
    # In a cut-off model, a bucket is in the divisor if it has a row, even a row of zeros.
    assert ((before.find_buckets(buckets) >= 0) == (after.find_buckets(buckets) >= 0)).all()
    changed = (before.bucket_rows(buckets) != after.bucket_rows(buckets)).any(axis=1)
    assert changed.sum() == 20
    assert not after.bucket_rows(buckets[changed]).any()


def test_vocab_keeps_the_end_of_sentence(classifier_bin, tmp_path):
    (tmp_path / "words.txt").write_text("fire\n")
    ftstore.build(classifier_bin, tmp_path / "m.fts", vocab=tmp_path / "words.txt", codec="int8")
    assert sorted(ftstore.open(tmp_path / "m.fts")) == ["</s>", "fire"]


def test_the_smallest_size_that_is_quoted_works(classifier_bin, tmp_path):
    options = {"min_words": "all", "max_ngrams": 0}
    with pytest.raises(ftstore.OptionError, match="smallest size") as refusal:
        ftstore.build(classifier_bin, tmp_path / "m.fts", size=1, **options)
    smallest = int(re.search(r"works is (\d+) bytes", str(refusal.value))[1])
    assert ftstore.build(classifier_bin, tmp_path / "m.fts", size=smallest, **options).size <= smallest


def test_nan_in_the_output_matrix_is_refused(classifier_bin, tmp_path):
    (tmp_path / "nan.bin").write_bytes(classifier_bin.read_bytes()[:-4] + np.float32("nan").tobytes())
    with pytest.raises(ftstore.SourceError, match=r"nan\.bin: the vector of label 5 holds NaN"):
        ftstore.build(tmp_path / "nan.bin", tmp_path / "m.fts")


def test_a_corpus_counts_line_ends_and_no_labels(classifier_bin, tmp_path):
    ftstore.build(classifier_bin, tmp_path / "m.fts", codec="float32", tokenizer="words")
    model = ftstore.open(tmp_path / "m.fts")
    (tmp_path / "corpus.txt").write_text("__label__t0 the fire spread\n" * 999)
    shares = dict(zip(model, samples.use_of(model, tmp_path / "corpus.txt").stored, strict=True))
    assert (shares["</s>"], shares["fire"]) == pytest.approx((0.25, 0.25), abs=1e-3)
