"""The commands and the server, as processes, under any system's habits for text, pipes and signals."""

import io
import json
import os
import subprocess
import sys
import tempfile
import time
from http.client import HTTPConnection

import numpy as np
import pytest
from portable import GOLDEN, PATIENCE, WORDS, command, marked

import ftstore
from ftstore.cli import main

JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return marked(tmp_path_factory.mktemp("anywhere") / "模型.fts", 1)


def run(*arguments, given=b""):
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(
        command(*arguments), input=given, capture_output=True, env=environment, timeout=PATIENCE
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_pipes_carry_utf8_and_line_feeds(model):
    assert run("embed", model, given="猫\r\n".encode()) == run("embed", model, given="猫\n".encode()) != b""
    neighbours = run("similar", model, "Straße")
    assert "猫" in neighbours.decode() and b"\r" not in neighbours


@pytest.mark.parametrize(
    ("encoding", "shown"), [("cp850", ["Straße", r"\u732b"]), ("gbk", [r"Stra\xdfe", "猫"])]
)
def test_a_terminal_gets_its_own_encoding(model, monkeypatch, encoding, shown):
    class Screen(io.BytesIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(screen := Screen(), encoding))
    assert main(["similar", str(model), "a"]) == 0
    assert all(word in screen.getvalue().decode(encoding) for word in shown)


def test_a_reader_that_leaves_is_no_error(model, tmp_path):
    (tmp_path / "lines.txt").write_text("a\n" * 200_000)
    line = command("embed", model, tmp_path / "lines.txt")
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.readline()
        child.stdout.close()
        assert (child.stderr.read(), child.wait(PATIENCE)) == (b"", 141)


def test_shards_are_labelled_by_several_processes(tmp_path):
    (tmp_path / "in").mkdir()
    for name in "ab":
        (tmp_path / "in" / f"{name}.jsonl").write_bytes(b'{"text": "a house"}\r\n')
    run(
        "predict",
        GOLDEN / "ova.fts",
        tmp_path / "in",
        "--column",
        "text",
        "-o",
        tmp_path / "out",
        "--threads",
        2,
    )
    ((label, _),) = ftstore.open(GOLDEN / "ova.fts").predict("a house")
    assert json.loads((tmp_path / "out" / "b.jsonl").read_bytes())["labels"] == [label]


def test_what_is_trained_exported_and_built_again_agrees(tmp_path):
    lines = [" ".join(np.roll(WORDS * 3, number)) for number in range(50)]
    (tmp_path / "corpus.txt").write_text("\n".join(lines), "utf-8")
    ftstore.train(tmp_path / "corpus.txt", tmp_path / "trained.fts", dim=8, codec="float32")
    ftstore.export(tmp_path / "trained.fts", tmp_path / "out.vec.gz")
    ftstore.build(tmp_path / "out.vec.gz", tmp_path / "again.fts", codec="float32")
    trained, again = (ftstore.open(tmp_path / name)[WORDS] for name in ("trained.fts", "again.fts"))
    assert trained.any() and np.array_equal(trained, again)


def test_a_sweep_removes_the_models_that_it_opened(model, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    ftstore.sweep(model, sizes=["1MB"], pairs=[])
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("kind", ["file", "store"])
def test_the_server_follows_a_swap(tmp_path, kind):
    def put(mark):
        marked(tmp_path / "file", mark)
        with ftstore.Store(tmp_path / "store") as store:
            store.add("de", tmp_path / "file")
            store.gc(older_than=0)

    def ask():
        connection.request("POST", "/v1/vectors", json.dumps({"model": "de", "words": ["a", "猫"]}), JSON)
        first, second = json.load(connection.getresponse())["data"]
        assert (second["word"], second["vector"]) == ("猫", [4, 3, 2, 1])
        return first["vector"][0]

    put(1)
    line = command("serve", tmp_path / kind, "--name", "de", "--port", 0)
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stderr if line.startswith("Serving"))
            connection = HTTPConnection(address.strip().rpartition("/")[2], timeout=PATIENCE)
            assert ask() == 1
            put(2)
            deadline = time.monotonic() + PATIENCE
            while ask() != 2:
                assert time.monotonic() < deadline
                time.sleep(0.05)
            connection.close()
        finally:
            server.kill()
