"""The budget, workers, the access log, readiness, and the application in another program."""

import asyncio
import json
import os
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import ftstore
from ftstore.server.limits import Limits

httpx = pytest.importorskip("httpx")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def workers_of(process):
    return list(map(int, Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()))


def status_of(pid, field):
    return Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0]


def test_the_limits_follow_from_the_budget():
    default = Limits.within(None)
    assert (default.body, default.connections) == (16_000_000, 500)
    assert Limits.within(208_000_000).body == 2 * default.body
    assert Limits.within(218_000_000, workers=2) == default
    assert Limits.within(None, max_body=100_000_000).bodies > 100_000_000
    assert Limits.within(None, max_body=1000).work == default.work


@linux_only
def test_large_requests_at_once_take_the_memory_of_one(serve, lee_words_only):
    running = serve(lee_words_only)
    texts = ["😀" + "a" * 6000] * 2000
    bodies = [json.dumps({"input": each}).encode() for each in (texts, " ".join(texts))]
    assert running.client.post("/v1/embeddings", json={"input": "a"}).is_success
    before = int(status_of(running.process.pid, "VmHWM"))
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda body: running.client.post("/v1/embeddings", content=body), bodies * 4)
        assert [answer.status_code for answer in answers] == [200] * 8
    assert int(status_of(running.process.pid, "VmHWM")) - before < 45_000  # kB


@linux_only
def test_workers_count_together_are_replaced_and_stop_together(serve, lee_lossless):
    running = serve(lee_lossless, "--workers", 2)
    wait_until(lambda: len(workers_of(running.process)) == 2)

    def ask(path, **options):
        return running.client.request(
            "POST" if options else "GET", path, headers={"connection": "close"}, **options
        )

    # While one is stopped, the other must answer.
    for stopped in workers_of(running.process):
        os.kill(stopped, signal.SIGSTOP)
        wait_until(lambda pid=stopped: status_of(pid, "State") == "T")
        try:
            assert ask("/v1/vectors", json={"words": ["a", "b", "c"]}).is_success
            assert ask("/health").is_success
        finally:
            os.kill(stopped, signal.SIGCONT)
    os.kill(stopped, signal.SIGKILL)
    assert "starting another" in running.process.stderr.readline()
    wait_until(lambda: ask("/metrics").text.count("process_resident_memory_bytes{worker=") == 2)
    text = ask("/metrics").text
    assert 'ftstore_results_total{model="lossless"} 6.0' in text
    assert 'ftstore_requests_total{route="/v1/vectors",status="200"} 2.0' in text
    workers = workers_of(running.process)
    running.process.terminate()
    assert (running.process.wait(20), running.process.stderr.read()) == (0, "")
    assert not any(os.path.exists(f"/proc/{pid}") for pid in workers)


@linux_only
def test_workers_do_not_outlive_a_killed_supervisor(serve, lee_lossless):
    running = serve(lee_lossless, "--workers", 2)
    assert running.client.get("/health").is_success
    running.process.kill()
    assert running.process.stderr.read() == ""  # which ends once no process has it open


def test_the_access_log_has_one_line_for_each_request_whatever_it_holds(serve, lee_lossless, tmp_path):
    with open(tmp_path / "log", "wb") as log:
        client = serve(lee_lossless, "--access-log", key="s3cret", stdout=log).client
    headers = {"authorization": "Bearer s3cret"}
    answer = client.post("/v1/embeddings?private", json={"input": "private"}, headers=headers)
    client.get("/gr%C3%BC%C3%9F%0A%22%1B[2J%C2%9B%E2%80%A8%E2%80%AE%25s")
    wait_until(lambda: (tmp_path / "log").read_bytes().count(b"\n") == 2)
    text = (tmp_path / "log").read_text("utf-8")
    assert text.replace("\n", "").isprintable() and "grüß" in text
    assert "private" not in text and "s3cret" not in text
    first, second = map(json.loads, text.splitlines())
    assert first | {"time": "", "seconds": 0} == {
        "time": "",
        "client": "127.0.0.1",
        "method": "POST",
        "path": "/v1/embeddings",
        "model": "lossless",
        "status": 200,
        "bytes": len(answer.content),
        "seconds": 0,
    }
    assert (second["path"], second["status"]) == ('/grüß\n"\x1b[2J\x9b\u2028\u202e%s', 401)


def call(application, method, path, root_path="", **options):
    """As a serverless handler may: on a new event loop, with no lifespan events."""

    async def request():
        transport = httpx.ASGITransport(application, root_path=root_path)
        async with httpx.AsyncClient(transport=transport, base_url="http://site.example") as client:
            return await client.request(method, path, **options)

    return asyncio.run(request())


def test_readiness_needs_no_key_and_follows_the_store(tmp_path, lee_lossless):
    store = ftstore.Store(tmp_path / "store")
    application = ftstore.server.app(store.folder, api_key="k")

    def ready():
        answer = call(application, "GET", "/ready")
        assert "private" not in answer.text and store.folder not in answer.text
        return answer.status_code

    assert ready() == 503
    store.add("private", lee_lossless)
    assert ready() == 200
    body, headers = {"input": "a"}, {"authorization": "Bearer k"}
    assert call(application, "POST", "/v1/embeddings", json=body).status_code == 401
    assert call(application, "POST", "/v1/embeddings", json=body, headers=headers).is_success
    path = Path(store.files("private")[0])
    path.chmod(0o644)
    path.write_bytes(b"")
    assert ready() == 503 and call(application, "GET", "/health").is_success
    path.write_bytes(lee_lossless.read_bytes())
    assert ready() == 200


@pytest.mark.parametrize(("root_path", "path"), [("", ""), ("/stage", "/stage"), ("/stage", ""), ("/v", "")])
def test_a_handler_with_an_event_loop_for_each_request(served_store, root_path, path):
    application = ftstore.server.app(served_store, memory="64MB", max_topn=5)
    for topn, status in (5, 200), (5, 200), (6, 400):
        body = {"model": "en", "positive": "fire", "topn": topn}
        assert call(application, "POST", f"{path}/v1/similar", root_path, json=body).status_code == status


@pytest.mark.parametrize("prefix", ["", "/api/vectors"])
def test_under_uvicorn_by_itself_and_mounted_in_starlette(served_store, lee_lossless, prefix):
    uvicorn = pytest.importorskip("uvicorn")
    from starlette.applications import Starlette
    from starlette.routing import Mount

    application = ftstore.server.app(served_store)
    whole = Starlette(routes=[Mount(prefix, application)]) if prefix else application
    server = uvicorn.Server(uvicorn.Config(whole, lifespan="on", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}{prefix}"
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            with httpx.Client(base_url=url, trust_env=False, timeout=20) as client:
                found = client.post("/v1/embeddings", json={"model": "en", "input": ["fire"] * 2000}).json()
                assert client.get("/v1/models/en").json()["dim"] == 48
                assert client.get("/openapi.json").json()["servers"] == [{"url": prefix or "/"}]
        finally:
            server.should_exit = True
            thread.join()
    assert np.array_equal(
        np.float32(found["data"][-1]["embedding"]), ftstore.open(lee_lossless).embed("fire")
    )


def test_a_collection_is_searched_with_the_embedding_of_a_query(serve, lee_lossless, tmp_path):
    documents = {
        "T-1": "bush fire near the town",
        "ticket 2": "the cricket test match",
        "3": "interest rates",
    }
    with ftstore.Store(tmp_path / "store") as store:
        store.add("en", lee_lossless)
        store.add("tickets", (list(documents), store["en"].embed(documents.values())), codec="float32")
    client = serve(tmp_path / "store").client

    def search(query):
        (found,) = client.post("/v1/embeddings", json={"model": "en", "input": query}).json()["data"]
        answer = client.post("/v1/similar", json={"model": "tickets", "positive": found["embedding"]})
        return [(each["word"], round(each["cosine"], 4)) for each in answer.json()["data"]]

    assert [search(text)[0] for text in documents.values()] == [(key, 1) for key in documents]
    assert search("") == []
