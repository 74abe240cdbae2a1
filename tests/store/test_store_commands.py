"""`ftstore store`, apart from `pull`, and other commands given a store."""

import json

import pytest
from store_samples import marks, model_file

from ftstore import Store
from ftstore.cli import main


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        out, err = capsys.readouterr()
        assert err.count("\n") == status
        return err if status else out

    return run


def test_a_model_from_add_to_gc(run, tmp_path, lee_bin):
    assert run("store", "add", "v", "de", model_file(tmp_path, 10)) == "added de\n"
    assert run("store", "add", "v", "de", model_file(tmp_path, 11)) == "replaced de\n"
    report = run("store", "add", "v", "en", lee_bin, "--codec", "int8", "--max-words", "1200")
    assert report.startswith("en: ") and report.endswith("added en\n")
    rows = [line.split() for line in run("store", "list", "v").splitlines()[1:]]
    assert [row[:4] for row in rows] == [["de", "3", "0", "4"], ["en", "1,200", "0", "48"]]
    assert [entry["digest"] for entry in json.loads(run("store", "list", "v", "--json"))] == [
        r[-1] for r in rows
    ]
    assert run("store", "verify", "v") == "v: 2 models, and every checksum matches\n"
    assert len(run("similar", "v", "--name", "en", "police").splitlines()) == 10
    assert "no model named 'it'" in run("store", "remove", "v", "en", "it", status=1)
    assert run("store", "remove", "v", "en", "en").startswith("removed en;")
    assert run("store", "gc", "v", "--older-than", "1.5h") == "deleted 0 files, 0 B\n"
    assert run("store", "gc", "v").startswith("deleted 2 files, ")
    assert marks(Store("v")) == {"de": 11}


def test_own_words_need_the_flag(run, tmp_path):
    run("store", "add", "v", "de", model_file(tmp_path, 10))
    Store("v").set_words("de", {"x": [0] * 4})
    assert "--own-words" in run("store", "add", "v", "de", model_file(tmp_path, 11), status=1)
    run("store", "add", "v", "de", model_file(tmp_path, 11), "--own-words", "keep")
    assert "x" in Store("v")["de"]


def test_a_name_cannot_steer_the_terminal(run, tmp_path):
    run("store", "add", "v", "a\x1b[2J\nb", model_file(tmp_path, 10))
    assert run("store", "list", "v").splitlines()[1].startswith(r"'a\x1b[2J\nb' ")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["list", "v"], "not a store"),
        (["verify", "v"], "not a store"),
        (["gc", "v"], "not a store"),
        (["remove", "v", "de"], "not a store"),
        (["gc", "v", "--older-than", "7"], "with its unit"),
        (["add", "v", "", "x.fts"], "a model's name"),
        (["add", "v", "de", "x.bin", "--size", "big"], "size must be"),
        ([], "ACTION"),
    ],
)
def test_a_mistake_gets_one_line_and_makes_no_store(run, tmp_path, arguments, cause):
    assert cause in run("store", *arguments, status=1)
    assert not (tmp_path / "v").exists()


def test_own_words_from_files(run, tmp_path):
    run("store", "add", "v", "de", model_file(tmp_path, 10))
    (tmp_path / "own.vec").write_bytes("\ufeffNew York 0.1 2 3 4\r\nb 5 6 7 8\r\nÄ 1 1 1 1\r\n".encode())
    assert run("store", "set-words", "v", "de", "own.vec") == "own words set: 3\n"
    assert run("store", "list-words", "v", "de") == "New York\nÄ\nb\n"
    entries = Store("v").entries()
    (tmp_path / "own.jsonl").write_text(run("store", "list-words", "v", "de", "--json"), "utf-8")
    (tmp_path / "gone.txt").write_text("New York\n\nc\n", "utf-8")
    deleted = run("store", "delete-words", "v", "de", "b", "--file", "gone.txt")
    assert deleted == "own words deleted: 2; not among the own words: 1\n"
    assert list(Store("v").own_words("de")) == ["Ä"] and Store("v")["de"]["b"][0] == 11
    run("store", "set-words", "v", "de", "own.jsonl")
    assert Store("v").entries() == entries

    for text, fault in [("x 1 2 3\n", "have 3 dimensions"), ("x 1 2 3 4\nx 4 3 2 1\n", "a word twice")]:
        (tmp_path / "bad.vec").write_text(text)
        assert fault in run("store", "set-words", "v", "de", "bad.vec", status=1)
    assert "no model named 'it'" in run("store", "list-words", "v", "it", status=1)
    assert Store("v").entries() == entries
