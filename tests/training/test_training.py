import _thread
import gzip
import io
import os
import random
import re
import subprocess
import sys
import threading
from collections import Counter
from types import SimpleNamespace

import fasttext
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ftstore
from ftstore.cli import main
from ftstore.system import parallel
from ftstore.training import epochs

SMALL = {"dim": 12, "buckets": 500, "epochs": 1, "min_count": 1, "threads": 1, "codec": "float32"}
TOPICS = [["cat", "dog", "mouse", "horse"], ["red", "blue", "green", "pink"]]


def topical(lines):
    rng = random.Random(0)
    return [" ".join(rng.choices(TOPICS[n % 2], k=8)) for n in range(lines)]


def trained(folder, data, **options):
    (folder / "corpus.txt").write_bytes(data if isinstance(data, bytes) else data.encode())
    ftstore.train(folder / "corpus.txt", folder / "m.fts", **SMALL | options)
    return ftstore.open(folder / "m.fts")


def topic_gap(model):
    return model.similarity("cat", "dog") - model.similarity("cat", "red")


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(
        "ftstore.training.trainer.learn", lambda *_, **__: pytest.fail("the training started")
    )


@pytest.mark.parametrize("method", ["skipgram", "cbow"])
@pytest.mark.parametrize("maxn", [0, 4])
def test_learns_which_words_go_together(tmp_path, method, maxn):
    lines = topical(3000)
    model = trained(tmp_path, "\n".join(lines), method=method, maxn=maxn, epochs=5)
    assert topic_gap(model) > 0.4
    assert (model.dim, model.composes) == (12, maxn > 0)
    assert {word: model.count(word) for word in model} == Counter(" ".join(lines).split())
    assert sorted(os.listdir(tmp_path)) == ["corpus.txt", "m.fts"]


def test_the_end_of_a_very_long_line_is_trained(tmp_path):
    filler = " ".join(f"w{n}" for n in range(60_000))
    model = trained(tmp_path, " ".join([filler, *topical(200)]), maxn=0, epochs=3)
    assert abs(model["cat"]).max() > 3 / model.dim  # an untrained row stays within 1 / dim


def test_a_line_is_cut_only_between_words(tmp_path, monkeypatch):
    monkeypatch.setattr("ftstore.training.texts.BLOCK_CHARACTERS", 50)
    line = " ".join(topical(100))
    model = trained(tmp_path, line)
    assert {word: model.count(word) for word in model} == Counter(line.split())


def test_a_corpus_as_users_save_it(tmp_path, monkeypatch):
    lines = topical(50)
    clean = trained(tmp_path, "\n".join(lines) + "\n")
    messy = ("\ufeff" + " \r\n\r\n".join(lines).replace(" ", "\t")).encode()
    for data in (messy, gzip.compress(messy)):
        assert_array_equal(trained(tmp_path, data)[list(clean)], clean[list(clean)])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(messy)))
    ftstore.train("-", tmp_path / "piped.fts", **SMALL)
    assert_array_equal(ftstore.open(tmp_path / "piped.fts")[list(clean)], clean[list(clean)])


@pytest.mark.parametrize(
    ("options", "text", "tokens"),
    [
        ({}, "Hello, a\xa0b", ["Hello,", "a\xa0b"]),
        ({"tokenizer": "words", "lower": True}, "Hello, World!", ["hello", ",", "world", "!"]),
        ({"tokenizer": "jieba"}, "我们喜欢 北京", ["我们", "喜欢", "北京"]),
    ],
)
def test_embed_splits_as_training_did(tmp_path, options, text, tokens):
    if options.get("tokenizer") == "jieba":
        pytest.importorskip("jieba")
    model = trained(tmp_path, text, **options)
    assert set(model) == set(tokens)
    assert model.coverage(text) == (1, 0, 0, len(tokens))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "glove"}, "method must be"),
        ({"dim": 0}, "dim must be"),
        ({"minn": 5, "maxn": 3}, "maxn must be"),
        ({"buckets": 0}, "buckets must be"),
        ({"epochs": 1.5}, "epochs must be"),
        ({"learning_rate": float("nan")}, "learning_rate must be"),
        ({"learning_rate": "0.1"}, "learning_rate must be"),
        ({"tokenizer": "wrods"}, "tokenizer must be"),
        ({"size": "big"}, "size must be"),
        ({"size": 200, "codec": None}, "smallest size"),
        ({"codec": "pq", "code_bytes": 13}, "code_bytes exceeds dim"),
        ({"min_words": 9, "max_words": 3}, "contradict"),
        ({"vocab": "absent.txt"}, "no such file"),
        ({"save_bin": "absent/full.bin"}, "folder does not exist"),
        ({"size": 1500, "codec": None, "index": True}, "smallest size"),
        ({"predict_only": True}, "no option 'predict_only'"),
        ({"member": "a"}, "no option 'member'"),
        ({"min_count": 10**6}, "lower min_count"),
    ],
)
def test_bad_options_cost_no_training(tmp_path, no_training, options, cause):
    with pytest.raises(ftstore.FtstoreError, match=cause):
        trained(tmp_path, "\n".join(topical(5)), **options)
    assert os.listdir(tmp_path) == ["corpus.txt"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b" \n\n", "corpus.txt: it holds no text"),
        (b"a b\ncaf\xe9\n", "corpus.txt: line 2 is not UTF-8"),
        ("a b".encode("utf-16"), "corpus.txt: it is UTF-16"),
        (gzip.compress(b"a b\n" * 1000)[:-9], "corpus.txt: the compressed data ends early"),
        (b"one\nword\non\neach\n", "corpus.txt: no line has two tokens"),
        (b"a b\n" * 100_000 + b"\xff", "corpus.txt: line 100,001 is not UTF-8"),
        (b"a " + b"b" * 70_000, "corpus.txt: the token .* is over"),
    ],
    ids=["blank", "latin-1", "utf-16", "cut short", "word list", "late fault", "long token"],
)
def test_bad_corpora_cost_no_training(tmp_path, no_training, data, cause):
    with pytest.raises(ftstore.SourceError, match=cause):
        trained(tmp_path, data)


@pytest.mark.parametrize("clause", ["我们 喜欢 北京 的 天气", "わたし は ねこ が すき です", "ฉัน ชอบ กิน ข้าว"])
def test_text_without_spaces_must_be_split_first(tmp_path, clause):
    words = clause.split()
    lines = [f"{' '.join(words[at:] + words[:at])} ， 。" for at in range(len(words))]
    with pytest.raises(ftstore.SourceError, match="runs without spaces"):
        trained(
            tmp_path,
            "\n".join(line.replace(" ", "", len(words) - 1) for line in lines),
            tokenizer="auto",
            min_count=2,
        )
    assert words[0] in trained(tmp_path, "\n".join(lines), tokenizer="auto", min_count=2)


def test_the_corpus_is_never_the_target(tmp_path, no_training):
    (tmp_path / "corpus.txt").write_text("a b")
    with pytest.raises(ftstore.WriteError, match="also an input"):
        ftstore.train(tmp_path / "corpus.txt", tmp_path / "corpus.txt")


def test_command_keeps_a_full_model_that_fasttext_reads(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "corpus.txt").write_text("\n".join(topical(200)).upper())
    options = "--method cbow --dim 16 --buckets 300 --min-count 2 --lower --size 20KB --save-bin full.bin"
    assert main(["train", "corpus.txt", "m.fts", *options.split()]) == 0
    assert "m.fts" in capsys.readouterr().out and os.path.getsize("m.fts") <= 20_000
    ours, theirs = ftstore.open("m.fts").embed("CATS"), fasttext.load_model("full.bin")["cats"]
    assert ours @ theirs / np.linalg.norm(theirs) > 0.99


@pytest.mark.parametrize("tokenizer", ["whitespace", "words"])
def test_a_nul_separates_words_as_in_fasttext(tmp_path, tokenizer):
    corpus = "\n".join(line + " left\0right" for line in topical(50))
    model = trained(tmp_path, corpus, tokenizer=tokenizer, save_bin=tmp_path / "full.bin")
    assert (model.count("left"), model.count("right")) == (50, 50)
    ftstore.build(tmp_path / "full.bin", tmp_path / "again.fts", codec="float32")
    assert list(ftstore.open(tmp_path / "again.fts")) == list(model)


@pytest.mark.parametrize("method", ["skipgram", "cbow"])
def test_one_thread_and_one_seed_give_the_same_bytes(tmp_path, method):
    def files(seed):
        trained(
            tmp_path, "\n".join(topical(400)), method=method, seed=seed, save_bin=tmp_path / "m.bin"
        ).close()
        return (tmp_path / "m.fts").read_bytes(), (tmp_path / "m.bin").read_bytes()

    assert files(7) == files(7) != files(8)


@pytest.mark.parametrize("method", ["skipgram", "cbow"])
@pytest.mark.parametrize(
    "options",
    [
        {"threads": 4},
        {"window": 1},
        {"window": 10_000},
        {"dim": 33},
        {"minn": 1, "maxn": 255},
        {"buckets": 40},
    ],
    ids=str,
)
def test_learns_under_any_settings(tmp_path, method, options):
    assert topic_gap(trained(tmp_path, "\n".join(topical(3000)), method=method, epochs=8, **options)) > 0.4


def test_a_line_end_is_the_end_of_a_context(tmp_path):
    # The topics alternate, so a window that crossed lines would hold mostly the other one.
    lines = [" ".join(line.split()[:2]) for line in topical(40_000)]
    assert topic_gap(trained(tmp_path, "\n".join(lines), maxn=0, window=20, epochs=20)) > 0.4


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("a b", {}),
        ("a b", {"dim": 1, "buckets": 1}),
        ("a b", {"minn": 9, "maxn": 9}),
        ("</s> __label__x \x01 \U0001f600", {}),
        (("-" * 2000 + " a b\n") * 100, {"epochs": 10, "learning_rate": 0.1}),
    ],
    ids=["two words", "one value", "no n-gram fits", "odd tokens", "repeated n-grams"],
)
def test_odd_corpora_give_sound_vectors(tmp_path, text, options):
    model = trained(tmp_path, text, **options)
    assert set(model) == set(text.split()) - {"__label__x"}
    assert all(0 < np.linalg.norm(model[word]) < 30 for word in model)


def test_a_word_that_fills_the_window_moves_once(tmp_path, lee_sentences):
    text = " ".join(word for story in lee_sentences for word in story)
    model = trained(tmp_path, text, window=30, learning_rate=0.1, maxn=0, dim=32, epochs=3, min_count=5)
    assert np.linalg.norm(model[list(model)], axis=1).max() < 15
    assert model.similarity("israeli", "palestinian") > model.similarity("israeli", "cricket") + 0.2


def test_divergence_is_an_error_and_writes_nothing(tmp_path):
    with pytest.raises(ftstore.OptionError, match="lower learning_rate"):
        trained(
            tmp_path,
            " ".join(topical(2000)),
            learning_rate=1,
            window=200,
            epochs=3,
            threads=2,
            save_bin=tmp_path / "m.bin",
        )
    assert os.listdir(tmp_path) == ["corpus.txt"]


@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_stops_every_thread(tmp_path, monkeypatch, threads):
    def work_then_interrupt(work, *arguments):
        def timed(number):
            if threading.current_thread() is threading.main_thread():
                timer.start()
            work(number)

        return parallel.run(timed, *arguments)

    timer, before = threading.Timer(0.2, _thread.interrupt_main), set(threading.enumerate())
    monkeypatch.setattr(epochs, "parallel", SimpleNamespace(run=work_then_interrupt, slices=parallel.slices))
    # One call of the kernel on this would take minutes.
    slow = {"dim": 2000, "window": 10_000, "epochs": 1000, "learning_rate": 1e-6, "threads": threads}
    with pytest.raises(KeyboardInterrupt):
        trained(tmp_path, " ".join(str(n % 1000) for n in range(100_000)), **slow)
    timer.join()
    assert set(threading.enumerate()) <= before
    assert os.listdir(tmp_path) == ["corpus.txt"]


def test_the_report_gives_both_times(tmp_path):
    (tmp_path / "corpus.txt").write_text("a b")
    report = ftstore.train(tmp_path / "corpus.txt", tmp_path / "m.fts", **SMALL)
    assert report.training_seconds > 0 and "then built in" in str(report)


def test_the_demo_needs_neither_gensim_nor_scipy():
    program = "import sys; sys.modules.update(gensim=None, scipy=None)\n"
    program += "from ftstore.cli import main; sys.exit(main(['demo']))"
    out = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout.decode(
        "utf-8", "replace"
    )
    nearest = dict(re.findall(r"'(\w+)' is .*Nearest:\s+(.*)", out))
    assert "smallest" in nearest["largest"] and "month" in nearest["year"]
    assert "dictionary" in nearest["dictionnary"]
