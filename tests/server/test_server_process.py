"""Who may ask, and starting and stopping."""

import json
import signal
import socket
import time

import numpy as np
import pytest

from ftstore.cli import main
from ftstore.errors import OptionError
from ftstore.server.settings import Settings


@pytest.fixture
def refusal(capsys, monkeypatch, lee_lossless):
    """The error of a `serve` that must stop before it opens a socket."""
    monkeypatch.delenv("FTSTORE_API_KEY", raising=False)
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("a socket was opened"))

    def run(*flags, model=lee_lossless):
        assert main(["serve", str(model), *flags]) == 1
        error = capsys.readouterr().err
        assert error.count("\n") == 1
        return error

    return run


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example", "127.0.0.1.example"])
def test_other_addresses_need_a_key(refusal, host):
    assert "needs an API key" in refusal("--host", host)
    assert Settings(host=host, api_key="k").checked().host == host


def test_an_empty_key_is_no_key(refusal, monkeypatch, tmp_path):
    (tmp_path / "key").write_text("\n")
    assert "not empty" in refusal("--api-key-file", str(tmp_path / "key"))
    assert "No such file" in refusal("--api-key-file", str(tmp_path / "missing"))
    monkeypatch.setenv("FTSTORE_API_KEY", "")
    assert "not empty" in refusal()


def test_a_bad_start_is_one_line(refusal, served_store, monkeypatch):
    assert "no such file" in refusal(model="missing.fts")
    assert "no model named 'de'" in refusal("--name", "de", model=served_store)
    assert "65535" in refusal("--port", "70000")
    assert "--max-body" in refusal("--max-body", "lots")
    assert "--workers 5 needs --memory of at least 148MB" in refusal("--workers", "5")
    assert "needs --memory of at least 548MB" in refusal("--memory", "200MB", "--max-body", "100MB")
    monkeypatch.setattr("ftstore.cli.serve.find_spec", lambda _: None)
    assert "'serve' extra" in refusal()


def test_a_port_in_use(server):
    from ftstore.server.running import _listen

    with pytest.raises(OptionError, match=f"port {server.port}: Address already in use$"):
        _listen("127.0.0.1", server.port)


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:1", 200),
        ("LOCALHOST", 200),
        ("[::1]:8000", 200),
        ("site.example", 403),
        ("localhost.example", 403),
        ("127.0.0.1.example:80", 403),
        ("localhost:80@site.example", 403),
    ],
)
def test_without_a_key_the_host_header_must_name_loopback(server, host, status):
    assert server.client.get("/v1/models", headers={"host": host}).status_code == status


@pytest.mark.parametrize("source", ["variable", "file"])
def test_the_key_guards_everything_but_health(serve, lee_lossless, tmp_path, source):
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    flags = ["--api-key-file", tmp_path / "key"] if source == "file" else []
    client = serve(lee_lossless, *flags, key="overridden" if flags else "s3cret").client
    assert client.get("/health").json() == {"status": "ok"}
    for path in ("/v1/models", "/metrics", "/openapi.json", "/health/"):
        assert client.get(path).json()["error"]["code"] == "invalid_api_key"
    for wrong in (b"Bearer s3cre", b"Bearer overridden", b"Basic s3cret", b"s3cret", b"Bearer \xff"):
        assert client.post("/v1/embeddings", headers={"authorization": wrong}).status_code == 401
    headers = {"authorization": "bearer s3cret", "host": "vectors.example"}
    assert client.post("/v1/embeddings", json={"input": "a"}, headers=headers).json()["model"] == "lossless"


def test_one_name_of_a_store_with_unit_vectors(serve, served_store):
    client = serve(served_store, "--name", "en", "--normalize").client
    assert [model["id"] for model in client.get("/v1/models").json()["data"]] == ["en"]
    assert client.post("/v1/vectors", json={"model": "words", "words": "a"}).status_code == 404
    vector = client.post("/v1/embeddings", json={"input": "fire and water"}).json()["data"][0]["embedding"]
    assert np.linalg.norm(vector) == pytest.approx(1)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_requests_finish(serve, lee_lossless, number):
    running, body = serve(lee_lossless), b'{"input":"the fire"}'
    head = b"POST /v1/embeddings HTTP/1.1\r\nhost: localhost\r\n"
    head += b"expect: 100-continue\r\ncontent-length: %d\r\n\r\n" % len(body)
    with socket.create_connection(("127.0.0.1", running.port), 30) as connection:
        connection.sendall(head)
        assert b"100 Continue" in connection.recv(100)
        running.process.send_signal(number)
        time.sleep(0.5)
        assert running.process.poll() is None
        connection.sendall(body)
        answer = connection.makefile("rb").read()
    assert len(json.loads(answer.partition(b"\r\n\r\n")[2])["data"][0]["embedding"]) == 48
    assert (running.process.wait(30), running.process.stderr.read()) == (0, "")


def test_headers_have_a_limit(server):
    with socket.create_connection(("127.0.0.1", server.port), 30) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nx: ".ljust(64_001, b"x"))
        assert b" 400 " in connection.recv(100)
    assert server.client.get("/health", headers={"x": "x" * 30_000}).status_code == 200
