import io
import os
import select
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

import ftstore
from ftstore.cli import main


class Result(NamedTuple):
    status: int
    out: bytes
    err: str


class Shell:
    """Runs commands in this process."""

    def __init__(self, capture, monkeypatch):
        self.capture, self.monkeypatch = capture, monkeypatch

    def __call__(self, *arguments, stdin=b""):
        self.monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin))))
        status = main([str(argument) for argument in arguments])
        out, err = self.capture.readouterr()
        return Result(status, out, err.decode())

    def ok(self, *arguments, stdin=b""):
        result = self(*arguments, stdin=stdin)
        assert (result.status, result.err) == (0, "")
        return result.out

    def fails(self, *arguments, stdin=b""):
        result = self(*arguments, stdin=stdin)
        assert result.status == 1
        assert result.err.startswith("ftstore: ") and result.err.count("\n") == 1
        assert "unexpected" not in result.err
        return result.err


class Process(subprocess.Popen):
    def ask(self, line):
        """Send one line, and wait for one line."""
        self.stdin.write(line)
        self.stdin.flush()
        assert select.select([self.stdout], [], [], 30)[0], "no answer before the end of the input"
        return self.stdout.readline()


@pytest.fixture
def cli(capsysbinary, monkeypatch, tmp_path):
    """Each test works in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return Shell(capsysbinary, monkeypatch)


@pytest.fixture
def spawn(tmp_path):
    """Starts `python -m ftstore` with pipes."""
    started = []
    environment = os.environ | {"PYTHONPATH": str(Path(ftstore.__file__).parent.parent)}
    environment.pop("PYTHONUNBUFFERED", None)

    def start(*arguments, python=(), **streams):
        command = [sys.executable, *python, "-m", "ftstore", *map(str, arguments)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
        started.append(Process(command, cwd=tmp_path, env=environment, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture(scope="session")
def lossless_model(lee_lossless):
    return ftstore.open(lee_lossless)
