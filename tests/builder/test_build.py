"""Sizes, quality promises, each method, and what a failed build leaves behind."""

import itertools
import os
import re
import signal
import subprocess
import sys

import numpy as np
import pytest
from fasttext_files import clustered_rows, cosines, counted, numbered, random_rows, write_bin
from numpy.testing import assert_allclose, assert_array_equal

import ftstore
from ftstore.builder import attaching, planner, refit
from ftstore.builder.options import parse_size
from ftstore.model import inner

UNSEEN = ["firefightish", "governmental", "austrlia", "palestinain", "unreported", "bushfiers", "ministerial"]


@pytest.fixture
def target(tmp_path):
    return tmp_path / "m.fts"


def error(path, original, words):
    return 1 - cosines(ftstore.open(path)[words], original[words]).mean()


def test_the_default_keeps_every_word_and_its_promise(lee_small, lee_gensim, lee_sentences, lee_lossless):
    assert list(ftstore.open(lee_small)) == lee_gensim.index_to_key
    text = [token for tokens in lee_sentences for token in tokens if token in lee_gensim.key_to_index]
    assert error(lee_small, lee_gensim, text) <= 0.001
    assert error(lee_small, lee_gensim, lee_gensim.index_to_key) <= 0.01
    assert error(lee_small, lee_gensim, UNSEEN) <= 0.01
    assert lee_small.stat().st_size < lee_lossless.stat().st_size / 7


def test_the_default_spends_little_more_than_its_promise_needs(tmp_path, target):
    words = ["".join(letters) for letters in itertools.product("abcdefgh", repeat=4)]
    report = ftstore.build(write_bin(tmp_path / "m.bin", words, random_rows(len(words) + 9000, 32)), target)
    assert report.cosines["text"] >= 0.999
    assert 0.95 <= report.neighbours["stored"] < 0.985
    assert 0.90 <= report.neighbours["unseen"] < 0.93


def test_more_bytes_buy_less_error_and_are_used(lee_bin, lee_gensim, target):
    errors = []
    for size in (8_000, 30_000, 250_000, 1_500_000, 3_000_000):
        report = ftstore.build(lee_bin, target, size=size)
        assert 0.95 * size <= target.stat().st_size == report.size <= size
        errors.append(1 - report.cosines["vocabulary"])
    assert errors == sorted(errors, reverse=True)
    assert ftstore.build(lee_bin, target, size="1GB").size < lee_bin.stat().st_size
    assert_allclose(ftstore.open(target)[UNSEEN], lee_gensim[UNSEEN], atol=1e-6)


@pytest.mark.parametrize(
    "options", [{}, {"min_words": "all"}, {"min_words": 500, "codec": "pq"}, {"index": True}]
)
def test_an_impossible_size_is_refused_with_the_smallest_that_works(lee_bin, target, options):
    with pytest.raises(ftstore.OptionError, match="smallest size that works") as refusal:
        ftstore.build(lee_bin, target, size=100, **options)
    assert not target.exists()
    smallest = int(re.search(r"works is (\d+) bytes", str(refusal.value))[1])
    assert ftstore.build(lee_bin, target, size=smallest, **options).size <= smallest
    with pytest.raises(ftstore.OptionError):
        ftstore.build(lee_bin, target, size=smallest - 1, **options)


def test_the_same_input_gives_the_same_bytes_on_any_number_of_threads(lee_bin, tmp_path):
    for threads in (1, 3):
        ftstore.build(lee_bin, tmp_path / f"{threads}.fts", size="300KB", index=True, threads=threads)
    assert (tmp_path / "1.fts").read_bytes() == (tmp_path / "3.fts").read_bytes()


@pytest.mark.parametrize(
    "options",
    [
        {"codec": "float16"},
        {"codec": "int8", "size": "300KB"},
        {"code_bytes": 13, "max_words": 900},
        {"max_words": 700, "max_ngrams": 3000},
        {"buckets": 7001, "codec": "float32"},
        {"dim": 12},
        {"size": "120KB", "dim": 20, "buckets": 5000, "max_words": 300, "max_ngrams": 4000, "code_bytes": 10},
    ],
    ids=str,
)
def test_each_method_alone_and_combined(lee_bin, lee_gensim, target, options):
    report = ftstore.build(lee_bin, target, **options)
    model = ftstore.open(target)
    info = model.info()
    assert (model.dim, info["ngrams"]["buckets"]) == (options.get("dim", 48), options.get("buckets", 20_000))
    assert len(model) <= options.get("max_words", len(lee_gensim))
    assert "size" in options or len(model) == options.get("max_words", len(lee_gensim))
    assert report.ngrams <= options.get("max_ngrams", 20_000)
    if codec := options.get("codec") or ("code_bytes" in options and "pq"):
        assert {tier["codec"] for tier in info["word_tiers"] + info["ngrams"]["tiers"]} == {codec}
    words, projection = [*lee_gensim.index_to_key[::7], *UNSEEN], inner(model).contents.projection
    vectors = model[words] if projection is None else model[words] @ projection
    assert cosines(vectors, lee_gensim[words]).mean() == pytest.approx(report.cosines["vocabulary"], abs=2e-3)
    # One constant vector would score under 0.6, and keep no neighbours.
    assert min(report.cosines.values()) > (0.72 if "dim" in options else 0.9)
    assert report.neighbours["stored"] > (0.05 if len(model) < len(lee_gensim) else 0.15)


@pytest.mark.parametrize("options", [{"max_ngrams": 1500}, {"buckets": 1500}], ids=str)
def test_the_refit_cuts_the_error_of_pruning(lee_bin, target, monkeypatch, options):
    refitted = ftstore.build(lee_bin, target, codec="float32", max_words=100, **options)
    monkeypatch.setattr(refit, "_corrections", lambda importance, plan: None)
    plain = ftstore.build(lee_bin, target, codec="float32", max_words=100, **options)
    assert 1 - refitted.cosines["vocabulary"] < 0.85 * (1 - plain.cosines["vocabulary"])
    assert refitted.cosines["text"] > plain.cosines["text"]
    assert refitted.cosines["unseen"] > plain.cosines["unseen"] - 0.01


@pytest.mark.parametrize("size", ["28KB", "1MB"])
def test_a_generous_size_keeps_all_that_the_options_allow(target, size):
    rows = random_rows(1000, 50)
    ftstore.build(counted(rows), target, size=size, max_words=20)
    assert_array_equal(ftstore.open(target)[numbered(rows)[0][:20]], rows[:20])


def test_a_small_default_pays_for_no_codebook(target):
    source = numbered(clustered_rows(20, 50))
    assert ftstore.build(source, target).size <= ftstore.build(source, target, codec="int8").size


def test_limits_that_the_source_meets_change_nothing(lee_small, tmp_path, target):
    plain = ftstore.build(lee_small, tmp_path / "plain.fts")
    idle = {"dim": 48, "buckets": 20_000, "max_words": 10**6, "max_ngrams": 10**6}
    assert ftstore.build(lee_small, target, **idle).digest == plain.digest
    assert ftstore.build(lee_small, target, max_words=plain.words - 1, index=True).words == plain.words - 1


def test_no_ngrams_at_all(lee_bin, target):
    report = ftstore.build(lee_bin, target, max_ngrams=0, max_words=100)
    assert ftstore.open(target).get("firefightish") is None
    assert report.lost_words == report.source_words - 100


def test_words_with_no_fallback_are_the_last_to_go(tmp_path, target):
    """Under 5-grams a Chinese word of one or two characters has no n-gram at all."""
    rng = np.random.default_rng(0)
    lengths = [4] * 600 + [1, 2] * 300
    words = list(dict.fromkeys("".join(map(chr, rng.integers(0x4E00, 0x9FA5, n))) for n in lengths))
    rows = random_rows(len(words) + 500, 24)
    rows[:600] *= 0.1
    counts = [2000 // (10 + rank // 20) for rank in range(len(words))]
    source = write_bin(tmp_path / "zh.bin", words, rows, minn=5, maxn=5, counts=counts)
    short = {word for word in words if len(word) < 3}

    report = ftstore.build(source, target, size="45KB")
    assert short <= set(ftstore.open(target))
    assert (report.lost_words, report.words < len(words)) == (0, True)

    report = ftstore.build(source, target, max_words=400)
    model = ftstore.open(target)
    lost = [word for word in words if not model[word].any()]
    assert set(model) <= short
    assert report.lost_words == len(lost) == len(short) - 400
    assert report.lost_share == pytest.approx(sum(counts[words.index(word)] for word in lost) / sum(counts))
    assert f"{len(lost)} lost" in str(report)

    assert ftstore.build(source, target, size="45KB", min_words=1100).words >= 1100


def test_importance_comes_from_counts_rank_or_a_corpus(lee_gensim, tmp_path, target):
    ftstore.build((lee_gensim.index_to_key, lee_gensim.vectors), target, max_words=3)
    assert list(ftstore.open(target)) == lee_gensim.index_to_key[:3]
    words, rows = numbered(clustered_rows(1000, 16))
    ftstore.build((words, rows, np.arange(1000)), target, max_words=3)
    assert list(ftstore.open(target)) == ["w997", "w998", "w999"]
    (tmp_path / "corpus.txt").write_bytes(
        b"\xef\xbb\xbfw500 w7\tw500\r\n\r\nw500 w7 w42 w42 w42 w42 other\r\n" * 9
    )
    ftstore.build((words, rows), target, max_words=3, corpus=tmp_path / "corpus.txt")
    assert list(ftstore.open(target)) == ["w42", "w500", "w7"]
    (tmp_path / "corpus.txt").write_text("nothing known\n")
    with pytest.raises(ftstore.SourceError, match=r"corpus\.txt: no word"):
        ftstore.build((words, rows), target, corpus=tmp_path / "corpus.txt")


@pytest.mark.parametrize("options", [{}, {"codec": "float32"}, {"size": "50KB"}, {"max_ngrams": 0}], ids=str)
def test_vocab_keeps_just_the_listed_words(lee_bin, lee_gensim, tmp_path, target, options):
    listed = ["firefightish", "the", "fire", "austrlia"]
    (tmp_path / "words.txt").write_text("\n".join(listed))
    ftstore.build(lee_bin, target, vocab=tmp_path / "words.txt", **options)
    assert sorted(ftstore.open(target)) == sorted(listed)
    assert error(target, lee_gensim, listed) < 0.01


def test_listed_words_without_a_vector_are_reported(lee_words_only, tmp_path, target):
    (tmp_path / "words.txt").write_text("fire\nfirefightish\n")
    report = ftstore.build(lee_words_only, target, vocab=tmp_path / "words.txt")
    assert (list(ftstore.open(target)), report.unlisted_words) == (["fire"], 1)


def test_a_quantized_source_keeps_its_values_and_does_not_grow(lee_small, target):
    before = ftstore.open(lee_small)
    words = [*before, *UNSEEN]
    for options in ({}, {"size": "1GB"}, {"codec": "float32"}):
        report = ftstore.build(lee_small, target, **options)
        assert_allclose(ftstore.open(target)[words], before[words], atol=1e-6)
        assert_array_equal(ftstore.open(target)[list(before)], before[list(before)])
        assert report.size <= lee_small.stat().st_size + 16 or options == {"codec": "float32"}
    assert ftstore.build(lee_small, target, max_words=len(before) - 1).size <= lee_small.stat().st_size
    assert ftstore.build(lee_small, target, size="60KB").cosines["text"] > 0.94


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"size": "big"}, "size must be"),
        ({"size": 0}, "size must be"),
        ({"codec": "int4"}, "codec must be"),
        ({"codec": "int8", "code_bytes": 8}, "contradict"),
        ({"min_words": "all", "max_words": 5}, "contradict"),
        ({"min_words": 6, "max_words": 5}, "contradict"),
        ({"vocab": "words.txt", "max_words": 5}, "contradict"),
        ({"buckets": 5, "max_ngrams": 0}, "contradict"),
        ({"index": "no"}, "True or False"),
        ({"max_words": 0}, "at least 1"),
        ({"dim": 2.5}, "whole number"),
        ({"dim": 49}, "only 48 dimensions"),
        ({"code_bytes": 49}, "only 48 dimensions"),
        ({"buckets": 20_001}, "only 20,000"),
    ],
)
def test_wrong_options_are_refused(lee_bin, target, options, cause):
    with pytest.raises(ftstore.OptionError, match=cause):
        ftstore.build(lee_bin, target, **options)
    assert not os.listdir(target.parent)


def test_sizes_are_decimal():
    assert [parse_size(s) for s in ("28MB", "1.5 gb", "2KiB", "700", 700, 1e6)] == [
        28_000_000,
        1_500_000_000,
        2048,
        700,
        700,
        10**6,
    ]


def test_a_build_never_overwrites_its_inputs(tmp_path):
    source, corpus = write_bin(tmp_path / "m.bin", ["a"], random_rows(9, 4)), tmp_path / "corpus.txt"
    corpus.write_text("a\n")
    os.link(source, tmp_path / "hard")
    os.symlink(source, tmp_path / "soft")
    before = source.read_bytes()
    for name in ("m.bin", "hard", "soft", "corpus.txt"):
        with pytest.raises(ftstore.WriteError, match="also an input"):
            ftstore.build(source, tmp_path / name, corpus=corpus)
    assert (source.read_bytes(), corpus.read_text()) == (before, "a\n")
    for name, cause in [(".", "not a regular file"), ("absent/m.fts", "folder does not exist")]:
        with pytest.raises(ftstore.WriteError, match=cause):
            ftstore.build(source, tmp_path / name)


@pytest.mark.parametrize(
    ("fault", "status", "said"),
    [
        ("writer._write_section = lambda *a: os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL, ""),
        (
            "writer._write_section = lambda *a: signal.raise_signal(signal.SIGINT)",
            -signal.SIGINT,
            "KeyboardInterrupt",
        ),
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))", 1, "m.fts: cannot write: File too large"),
    ],
    ids=["killed", "interrupted", "full"],
)
def test_a_build_that_dies_leaves_the_target_and_no_litter(lee_bin, target, fault, status, said):
    target.write_bytes(b"the old model")
    code = (
        "import ftstore, os, resource, signal, sys; from ftstore.format import writer;"
        f"signal.signal(signal.SIGINT, signal.default_int_handler); {fault};"
        "ftstore.build(*sys.argv[1:], codec='int8')"
    )
    result = subprocess.run([sys.executable, "-c", code, lee_bin, target], capture_output=True, text=True)
    assert (result.returncode, said in result.stderr) == (status, True)
    assert target.read_bytes() == b"the old model"
    assert os.listdir(target.parent) == ["m.fts"] or sys.platform != "linux"


def test_the_file_is_read_only(lee_small):
    assert not lee_small.stat().st_mode & 0o222


@pytest.mark.parametrize(
    ("words", "order"),
    [({"dog": 2, "cat": 0, "fish": 1}, ["cat", "fish", "dog"]), ({"dog": 9, "cat": 1, "fish": 2}, None)],
    ids=["rows", "counts"],
)
def test_a_dict_of_row_numbers_gives_each_word_its_row(tmp_path, words, order):
    ftstore.build((words, np.eye(3)), tmp_path / "m.fts", codec="float32")
    assert (ftstore.open(tmp_path / "m.fts")[order or list(words)] == np.eye(3)).all()


def test_a_size_that_float16_nearly_fits_drops_no_word(tmp_path):
    rows = np.random.default_rng(0).normal(size=(5000, 40))
    source = [f"w{number}" for number in range(5000)], rows, np.arange(5000, 0, -1)
    for size in range(480_000, 510_000, 10_000):
        assert ftstore.build(source, tmp_path / "m.fts", size=size).words == 5000


@pytest.mark.parametrize(
    ("least_words", "least_bytes", "size", "has_cells"),
    [(3000, 10, None, True), (3001, 10, None, False), (3000, 400, None, False), (3000, 10, "200KB", False)],
)
def test_a_large_file_of_many_words_gets_cells_unasked(
    monkeypatch, target, least_words, least_bytes, size, has_cells
):
    monkeypatch.setattr(planner, "_INDEXED_WORDS", 1000)
    monkeypatch.setattr(attaching, "_CELLED_WORDS", least_words)
    monkeypatch.setattr(attaching, "_CELLED_BYTES_PER_WORD", least_bytes)
    ftstore.build(numbered(clustered_rows(3000, 16)), target, size=size)
    assert bool(ftstore.open(target).info()["search_index"]["cells"]) == has_cells
