"""The frame, and the commands that take no stream of rows."""

import json
from pathlib import Path

import numpy as np
import pytest

import ftstore
from ftstore.cli import main
from ftstore.cli.dispatch import COMMANDS

RAW_WORDS = b"3 2\na\xff 1 0\nnew york 1 0.1\n- 0 1\n"


def test_version_through_python_m(spawn):
    assert spawn("--version").communicate() == (f"ftstore {ftstore.__version__}\n".encode(), b"")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_is_listed_and_has_help(command, capsys):
    for arguments, expected in [
        ([], COMMANDS[command][:30]),
        ([command, "--help"], f"usage: ftstore {command}"),
    ]:
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        assert stop.value.code == 0
        assert expected in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["frobnicate"], "invalid choice"),
        (["info"], "MODEL"),
        (["info", "missing.fts"], "missing.fts: no such file"),
        (["info", "two\nlines\x1b[2J"], r"two\nlines\x1b[2J: no such file"),
        (["info", __file__], "test_cli_commands.py"),
        (["info", __file__, "--name", "en"], "this is a file"),
        (["embed", "m.fts", "--threads", "0"], "at least 1"),
        (["build", "missing.bin", "out.fts"], "missing.bin"),
        (["build", "a.bin", "out.fts", "--size", "big"], "28MB"),
        (["build", "a.bin", "out.fts", "--min-words", "some"], "'all'"),
        (["demo", "no/folder/demo.fts"], "folder does not exist"),
    ],
)
def test_a_failure_is_one_line(cli, arguments, cause):
    assert cause in cli.fails(*arguments)


def test_a_bug_is_one_line_unless_a_traceback_is_asked_for(cli, monkeypatch):
    monkeypatch.setattr(ftstore, "open", lambda _: 1 / 0)
    result = cli("info", "m.fts")
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert "ZeroDivisionError" in result.err
    monkeypatch.setenv("FTSTORE_DEBUG", "1")
    with pytest.raises(ZeroDivisionError):
        cli("info", "m.fts")


def test_build_gives_the_same_file_as_the_library(cli, lee_bin):
    flags = "--codec int8 --max-words 500 --max-ngrams 900 --tokenizer words --lower --no-index"
    out = cli.ok("build", lee_bin, *flags.split(), "cli.fts")
    options = {"max_words": 500, "max_ngrams": 900, "tokenizer": "words", "lower": True, "index": False}
    report = ftstore.build(lee_bin, "library.fts", codec="int8", **options)
    assert Path("cli.fts").read_bytes() == Path("library.fts").read_bytes()
    assert out.decode() == f"{report._replace(target='cli.fts')}\n"


def test_info(cli, lee_lossless, lossless_model, lee_words_only, classifier_lossless):
    assert json.loads(cli.ok("info", lee_lossless, "--json")) == lossless_model.info()
    text = cli.ok("info", lee_lossless).decode()
    assert f"{len(lossless_model):,}" in text and lossless_model.digest in text and "3 to 5" in text
    assert b"unseen words have no vector" in cli.ok("info", lee_words_only)
    assert b"6 labels, softmax" in cli.ok("info", classifier_lossless)


def test_verify_finds_a_flipped_bit(cli, lee_lossless):
    assert b"every checksum matches" in cli.ok("verify", lee_lossless)
    data = bytearray(lee_lossless.read_bytes())
    data[len(data) // 2] ^= 1
    Path("bad.fts").write_bytes(data)
    assert "bad.fts" in cli.fails("verify", "bad.fts")


def test_a_store_and_a_name_stand_for_a_model(cli, lee_lossless):
    with ftstore.Store("store") as store:
        store.add("en", lee_lossless)
    assert cli.ok("embed", "store", "--name", "en", stdin=b"fire") == cli.ok(
        "embed", lee_lossless, stdin=b"fire"
    )
    assert "--name; the store has 'en'" in cli.fails("info", "store")
    assert "no model named 'de'" in cli.fails("info", "store", "--name", "de")
    assert "inside the store" in cli.fails("embed", "store", "--name", "en", "-o", "store/out.npy")
    assert "inside the store" in cli.fails("export", "store", "store/catalog.mdb", "--name", "en")
    Path("plain").mkdir()
    assert "plain" in cli.fails("info", "plain", "--name", "en")
    assert not list(Path("plain").iterdir())


def neighbours(text):
    return [(word, float(cosine)) for word, cosine in (line.split("\t") for line in text.splitlines())]


@pytest.mark.parametrize(
    ("query", "positive", "negative"),
    [
        (["fire"], ["fire"], []),
        (["firefihgters"], ["firefihgters"], []),
        (["israel", "-", "sharon", "+", "arafat"], ["israel", "arafat"], ["sharon"]),
        (["israel - sharon + arafat"], ["israel", "arafat"], ["sharon"]),
    ],
)
def test_similar_agrees_with_gensim(cli, lee_lossless, lee_gensim, query, positive, negative):
    found = neighbours(cli.ok("similar", lee_lossless, "-n", 5, *query, "--restrict-vocab", 900).decode())
    expected = lee_gensim.most_similar(positive, negative, topn=5, restrict_vocab=900)
    assert dict(found) == pytest.approx(dict(expected), abs=1e-5)
    assert sorted(found, key=lambda pair: -pair[1]) == found


def test_similar_answers_each_line_in_its_place(cli, lee_words_only):
    model, lines = ftstore.open(lee_words_only), b"fire\r\n\nqqqq\nfire - water\n"
    answers = [
        json.loads(line) for line in cli.ok("similar", lee_words_only, "--json", stdin=lines).splitlines()
    ]
    expected = [model.most_similar("fire"), [], [], model.most_similar("fire", "water")]
    assert [[entry["word"] for entry in answer] for answer in answers] == [
        [w for w, _ in e] for e in expected
    ]
    text = cli.ok("similar", lee_words_only, "-n", 1, stdin=lines).decode()
    assert [bool(line) for line in text.splitlines()] == [True, False, False, False, True, False]
    assert "no vector for 'qqqq'" in cli.fails("similar", lee_words_only, "qqqq")


def test_similar_takes_and_prints_any_stored_word(cli):
    Path("odd.vec").write_bytes(RAW_WORDS)
    cli.ok("build", "odd.vec", "odd.fts", "--codec", "float32")
    assert cli.ok("similar", "odd.fts", "new york", "-n", 1).startswith(b"a\xff\t0.995")
    assert json.loads(cli.ok("similar", "odd.fts", "new york", "--json"))[0]["word"] == "a\udcff"
    assert cli.ok("similar", "odd.fts", "-", "-n", 1).startswith(b"new york\t0.099")
    assert cli.ok("similar", "odd.fts", "-n", 1, stdin=b"a\xff\n").startswith(b"new york\t")


def test_demo(cli):
    out = cli.ok("demo", "demo.fts").decode()
    assert "smaller than" in out and "mean cosine" in out
    assert "dictionary" in out.partition("is unseen")[2]
    assert np.any(ftstore.open("demo.fts")["dictionnary"])
