import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pytest

import ftstore


class Running(NamedTuple):
    process: subprocess.Popen
    port: int
    client: Any


@contextmanager
def _serving(*arguments, key=None, stdout=None):
    """`ftstore serve` on a free loopback port."""
    httpx = pytest.importorskip("httpx")
    pytest.importorskip("httptools")
    environment = os.environ | {
        "PYTHONPATH": str(Path(ftstore.__file__).parent.parent),
        "FTSTORE_API_KEY": key,
    }
    environment = {name: value for name, value in environment.items() if value is not None}
    command = [sys.executable, "-m", "ftstore", "serve", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(
        command, env=environment, stdout=stdout, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            line = process.stderr.readline()
            assert " at http://127.0.0.1:" in line, line
            port = int(line.rpartition(":")[2])
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30) as client:
                yield Running(process, port, client)
        finally:
            process.kill()


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(_serving(*arguments, **options))


@pytest.fixture(scope="session")
def served_store(tmp_path_factory, lee_lossless, lee_words_only, classifier_lossless):
    """A store that tests must not change."""
    folder = tmp_path_factory.mktemp("served")
    (folder / "odd.vec").write_bytes(b"3 2\na\xff 1 0\nb 1 0.1\nzero 0 0\n")
    ftstore.build(folder / "odd.vec", folder / "odd.fts", codec="float32")
    with ftstore.Store(folder / "store") as store:
        store.add("en", lee_lossless)
        store.add("words", lee_words_only)
        store.add("topics", classifier_lossless)
        store.add('../"ö dd"/{x}', folder / "odd.fts")
    return folder / "store"


@pytest.fixture(scope="session")
def server(served_store):
    with _serving(served_store, "--max-body", "200KB", "--max-batch", 1000, "--max-topn", 50) as running:
        yield running
