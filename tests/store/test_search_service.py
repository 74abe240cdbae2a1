"""Runs docs/search-service.md as printed, but for the server's address."""

import csv
import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import pytest
import requests
from languages import lid_file, vectors, words
from test_store_embed import GUIDE_WORDS

import ftstore
from ftstore.cli import main

GUIDE = (Path(__file__).parents[2] / "docs" / "search-service.md").read_text("utf-8")
TICKETS = {
    1001: "My password is wrong",
    1002: "Das Paket ist nie angekommen",
    1003: "Ma facture est trop élevée",
    1004: "Где моя посылка",
    1005: "my password is wrong!",
    1006: "",
}


def blocks(kind):
    return re.findall(rf"^```{kind}\n(.*?)^```$", GUIDE, re.DOTALL | re.MULTILINE)


def run(line):
    """ftstore runs in this process, which saves starting Python for each line."""
    command, _, output = line.partition(" > ")
    program, *arguments = shlex.split(command)
    if program == "ftstore":
        with open(output or os.devnull, "w") as file, redirect_stdout(file):
            assert main(arguments) == 0, line
    else:
        subprocess.run(re.sub("^python", shlex.quote(sys.executable), line), shell=True, check=True)


@contextmanager
def serving(arguments):
    """On a free loopback port, whose address it yields."""
    command = [sys.executable, "-m", "ftstore", *arguments, "--host", "127.0.0.1", "--port", "0"]
    environment = os.environ | {"PYTHONPATH": str(Path(ftstore.__file__).parents[1])}
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        try:
            line = process.stderr.readline()
            assert " at http://127.0.0.1:" in line, line
            yield re.search(r"127\.0\.0\.1:\d+", line)[0]
        finally:
            process.terminate()
            process.communicate(timeout=30)
    assert process.returncode == 0


def client(address):
    names = {}
    exec(blocks("python")[0].replace("127.0.0.1:8000", address), names)
    return names


def check_searches(search):
    assert search("where is my parcel")[0][0] == "1002" and search("Rechnung zu hoch", "de")[0][0] == "1003"
    assert {key for key, _ in search("Passwort vergessen", "de", 2)} == {"1001", "1005"}
    assert search("Где моя посылка") == []


@pytest.mark.filterwarnings("ignore::ftstore.CoverageWarning")
def test_the_guide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    spelt = {language: real + words(language)[len(real) :] for language, real in GUIDE_WORDS.items()}
    for language, listed in spelt.items():
        ftstore.build((listed, vectors(language)), f"{language}.fts", codec="float32")
    ftstore.build((spelt["de"], vectors("de", seed=1)), "de-2.fts", codec="float32")
    lid_file("lid.176.ftz", spelt | {"ru": ["где", "моя", "посылка"]})
    with open("tickets.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *TICKETS.items()])

    lines = "".join(blocks("sh")).splitlines()
    (serve,) = (at for at, line in enumerate(lines) if line.endswith(" &"))
    for line in lines[:serve]:
        run(line)
    assert [line.split()[:2] for line in Path("duplicates.tsv").read_text().splitlines()] == [
        ["1001", "1005"]
    ]
    with serving(shlex.split(lines[serve])[1:-1]) as address:
        names = client(address)
        check_searches(names["search"])
        before = names["post"]("embeddings", model="auto", input="Paket")
        for line in lines[serve + 1 :]:
            run(line)
        check_searches(names["search"])
        after = names["post"]("embeddings", model="auto", input="Paket")
        assert after["space"] == ftstore.Store("vectors").space != before["space"]
        assert [name for name in spelt if after["spaces"][name] != before["spaces"][name]] == ["de"]

    dockerfile, unit = (blocks(kind)[0].replace("\\\n", "") for kind in ("dockerfile", "ini"))
    probe = json.loads(re.search("^HEALTHCHECK CMD (.*)", dockerfile, re.MULTILINE)[1])[-1]
    for command in (
        json.loads(re.search("^CMD (.*)", dockerfile, re.MULTILINE)[1]),
        shlex.split(re.search("^ExecStart=(.*)", unit, re.MULTILINE)[1]),
    ):
        here = [re.sub(r"/srv/search|\$\{CREDENTIALS_DIRECTORY\}", ".", each) for each in command[1:]]
        with serving(here) as address:
            exec(probe.replace("127.0.0.1:8000", address), {})
            check_searches(client(address)["search"])
            assert requests.get(f"http://{address}/v1/models", timeout=10).status_code == 401
