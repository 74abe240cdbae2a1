"""The commands among other processes: pipes, signals, redirections and start-up."""

import json
import os
import shutil
import signal
import tracemalloc
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("flags", "header", "line"),
    [
        ([], b"", b"fire\n"),
        (["--from", "csv", "-c", "text"], b"id,text\r\n", b'1,"fire\n"\r\n'),
        (["--from", "jsonl", "-c", "text"], b"", b'{"text":"fire"}\n'),
    ],
)
def test_embed_answers_each_line_as_it_comes(spawn, lee_lossless, lossless_model, flags, header, line):
    process = spawn("embed", lee_lossless, "--to", "jsonl", *flags)
    for sent in (header + line, line):
        assert json.loads(process.ask(sent))["vector"] == pytest.approx(lossless_model.embed("fire"))
    assert (process.communicate(), process.returncode) == ((b"", b""), 0)


def test_predict_and_similar_answer_each_line_as_it_comes(spawn, classifier_lossless, lee_lossless):
    assert spawn("predict", classifier_lossless).ask(b"fire\n").startswith(b"__label__t")
    assert len(json.loads(spawn("similar", lee_lossless, "--json").ask(b"fire\n"))) == 10


@pytest.mark.parametrize("command", [["embed"], ["embed", "--to", "parquet"], ["similar"], ["info"]])
def test_a_closed_pipe_is_quiet(spawn, lee_lossless, command):
    reader, writer = os.pipe()
    os.close(reader)
    process = spawn(*command, lee_lossless, stdout=writer)
    os.close(writer)
    assert (process.communicate(b"fire\n" * 500)[1], process.returncode) == (b"", 141)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("command", [["embed"], ["embed", "--to", "parquet"], ["info"]])
def test_a_full_disk_is_one_line(spawn, lee_lossless, command):
    with open("/dev/full", "wb") as full:
        process = spawn(*command, lee_lossless, stdout=full)
    error = process.communicate(b"fire\n")[1]
    assert (process.returncode, error.count(b"\n")) == (1, 1)
    assert b"No space left" in error


@pytest.mark.parametrize("name", ["out.npy", "out.parquet"])
def test_ctrl_c_is_quiet_and_keeps_the_old_output(spawn, lee_lossless, tmp_path, name):
    (tmp_path / name).write_bytes(b"old")
    process = spawn("embed", lee_lossless, "-o", name)
    process.stdin.write(b"the fire\n" * 50_000)  # more than a pipe holds, so the command is under way
    process.stdin.flush()
    process.send_signal(signal.SIGINT)
    assert (process.wait(30), process.stderr.read()) == (130, b"")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_output_never_replaces_an_input_or_the_model(cli, spawn, lee_lossless):
    shutil.copy(lee_lossless, "model.fts")
    Path("in.txt").write_text("fire\n")
    os.symlink("in.txt", "soft.txt")
    os.link("in.txt", "hard.txt")
    for target in ("in.txt", "soft.txt", "hard.txt", "model.fts"):
        assert "also an input" in cli.fails("embed", "model.fts", "in.txt", "--to", "text", "-o", target)
    with open("in.txt", "rb") as source, open("in.txt", "ab") as appended:
        assert spawn("embed", "model.fts", "-o", "in.txt", stdin=source).wait(30) == 1
        assert spawn("embed", "model.fts", "in.txt", stdout=appended).wait(30) == 1
    assert Path("in.txt").read_text() == "fire\n"
    assert Path("model.fts").read_bytes() == lee_lossless.read_bytes()


def test_a_named_pipe_is_written_in_place(cli, lee_lossless):
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        cli.ok("embed", lee_lossless, "-o", "pipe", stdin=b"fire")
        assert reader.read() == cli.ok("embed", lee_lossless, stdin=b"fire")


@pytest.mark.parametrize(
    ("name", "header", "line"),
    [
        ("in.txt", "", "in the big {}\n"),
        ("in.csv", "t\n", '"in the big\n{}"\n'),
        ("in.jsonl", "", '{{"t":"in the big {}"}}\n'),
    ],
)
def test_memory_does_not_grow_with_the_input(cli, lee_words_only, monkeypatch, name, header, line):
    monkeypatch.setattr("ftstore.io.lines._BLOCK_BYTES", 10_000)
    peaks = []
    for count in (3000, 30_000):
        Path(name).write_text(header + "".join(map(line.format, range(count))))
        tracemalloc.start()
        cli.ok("embed", lee_words_only, name, *([] if name == "in.txt" else ["-c", "t"]), "-o", "out.npy")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_embed_imports_nothing_heavy(spawn, lee_lossless):
    log = spawn("embed", lee_lossless, python=["-X", "importtime"]).communicate(b"fire")[1].decode()
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    heavy = {"gensim", "scipy", "faiss", "pyarrow", "lmdb", "tqdm", "starlette", "ftstore.builder", "tarfile"}
    assert "numpy" in imported and not heavy & imported
