"""The application in this process, where a test can hold a call up or make it fail."""

import asyncio
import threading
import tracemalloc

import pytest

import ftstore
from ftstore.model import inner
from ftstore.server.settings import Settings

httpx = pytest.importorskip("httpx")
pytest.importorskip("starlette")

from ftstore.server import exchange, metrics  # noqa: E402
from ftstore.server.app import create_app  # noqa: E402
from ftstore.server.roster import Roster, served_as  # noqa: E402


class Given(Roster):
    """Models that the test holds."""

    def __init__(self, models):
        super().__init__()
        self.models = models

    def _facts(self):
        return [(name, 0, 0, 0, "") for name in self.models]

    def _paths(self, name):
        return [self.models[name].path]

    def _open(self, name):
        return served_as(name, self.models[name])


def run(models, scenario, **settings):
    async def main():
        transport = httpx.ASGITransport(create_app(Given(models), Settings(**settings)))
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            await asyncio.wait_for(scenario(client), 30)

    asyncio.run(main())


@pytest.fixture
def stalled(lee_lossless):
    """A model whose searches last until `resume` is set."""
    model = ftstore.open(lee_lossless)
    model.started, model.resume, search = threading.Event(), threading.Event(), model.most_similar

    def most_similar(*arguments, **options):
        model.started.set()
        assert model.resume.wait(10)
        return search(*arguments, **options)

    model.most_similar = most_similar
    yield model
    model.resume.set()


async def start_searches(client, model, count):
    searches = [
        asyncio.create_task(client.post("/v1/similar", json={"positive": "fire"})) for _ in range(count)
    ]
    assert await asyncio.to_thread(model.started.wait, 10)
    return searches


def test_slow_searches_block_no_other_request(stalled):
    async def scenario(client):
        searches = await start_searches(client, stalled, 3)
        assert (await client.get("/health")).status_code == 200
        for count in (1, 2000):
            assert (await client.post("/v1/embeddings", json={"input": ["fire"] * count})).status_code == 200
        assert not any(search.done() for search in searches)
        stalled.resume.set()
        assert [answer.status_code for answer in await asyncio.gather(*searches)] == [200] * 3

    run({"en": stalled}, scenario, threads=1)


def test_the_backlog_is_bounded_and_its_room_comes_back(stalled, monkeypatch):
    monkeypatch.setattr(exchange, "MAX_HELD_BYTES", 230_000)

    async def scenario(client):
        for _ in range(2):
            stalled.started.clear()
            stalled.resume.clear()
            searches = await start_searches(client, stalled, 5)
            stalled.resume.set()
            answers = await asyncio.gather(*searches)
            assert sorted(answer.status_code for answer in answers) == [200, 200, 200, 503, 503]
            assert (await client.post("/v1/similar", content=b"{")).status_code == 400

    run({"en": stalled}, scenario, max_body=1000)


def test_a_waiting_request_counts_as_what_it_takes_in_memory(stalled, monkeypatch):
    monkeypatch.setattr(exchange, "MAX_HELD_BYTES", 1_000_000)

    async def scenario(client):
        # Each body has about 30 KB, and over ten times that once parsed.
        body = {"positive": [[0] * 48] * 300}
        searches = [asyncio.create_task(client.post("/v1/similar", json=body)) for _ in range(6)]
        assert (await next(asyncio.as_completed(searches))).status_code == 503
        stalled.resume.set()
        await asyncio.gather(*searches)

    monkeypatch.setattr("ftstore.server.app._QUICK_BYTES", 10_000)
    run({"en": stalled}, scenario, max_body=100_000)


def test_a_body_that_stalls_is_given_up(lee_lossless, monkeypatch):
    monkeypatch.setattr(exchange, "BODY_SECONDS", 0.05)

    async def body():
        yield b'{"input":'
        await asyncio.sleep(20)

    async def scenario(client):
        assert (await client.post("/v1/embeddings", content=body())).status_code == 408

    run({"en": ftstore.open(lee_lossless)}, scenario)


def test_a_failure_is_logged_but_not_shown_to_the_client(lee_lossless, caplog):
    broken = ftstore.open(lee_lossless)
    broken.close()

    async def scenario(client):
        response = await client.post("/v1/embeddings", json={"model": "broken", "input": "a"})
        assert (response.status_code, response.json()["error"]["type"]) == (500, "server_error")
        assert lee_lossless.name in caplog.text and lee_lossless.name not in response.text
        assert (await client.post("/v1/embeddings", json={"model": "en", "input": "a"})).status_code == 200

    run({"broken": broken, "en": ftstore.open(lee_lossless)}, scenario)


def test_a_reply_of_too_many_labels_is_refused(classifier_lossless, monkeypatch):
    monkeypatch.setattr("ftstore.server.operations.MAX_PREDICTIONS", 12)

    async def scenario(client):
        for texts, status in [(2, 200), (3, 400)]:
            assert (
                await client.post("/v1/predict", json={"input": ["a"] * texts, "k": -1})
            ).status_code == status

    run({"topics": ftstore.open(classifier_lossless)}, scenario)


def test_model_labels_are_bounded_however_many_names_come_and_go(monkeypatch):
    monkeypatch.setattr(metrics, "MAX_MODEL_LABELS", 3)
    counted = metrics.Metrics()
    for number in range(10):
        counted.count_results(f"\udcff{number}", 1)
    text = counted.reply().body.decode()
    assert text.count("ftstore_results_total{") == 4
    assert 'ftstore_results_total{model="(other)"} 7.0' in text


def test_a_request_that_meets_an_overwritten_file_gets_the_new_one(lee_lossless):
    models = {"en": ftstore.open(lee_lossless)}

    def embed(*_, **__):
        models["en"] = ftstore.open(lee_lossless)
        raise ftstore.FormatError("overwritten")

    async def scenario(client):
        assert (await client.post("/v1/embeddings", json={"input": "a"})).status_code == 200

    models["en"].embed = embed
    run(models, scenario)


def test_a_verification_holds_up_only_its_own_model(lee_lossless):
    models = {name: ftstore.open(lee_lossless) for name in ("slow", "other")}
    resume, calls = threading.Event(), []
    inner(models["slow"]).files[0].verify = lambda: calls.append(resume.wait(10))

    async def scenario(client):
        def ask(name):
            return asyncio.create_task(client.post("/v1/vectors", json={"model": name, "words": "a"}))

        waiting = [ask("slow"), ask("slow")]
        assert (await ask("other")).status_code == 200
        assert not any(task.done() for task in waiting)
        resume.set()
        assert [answer.status_code for answer in await asyncio.gather(*waiting)] == [200, 200]
        assert calls == [True]

    run(models, scenario)


@pytest.mark.parametrize(
    ("route", "start", "item", "end", "code"),
    [
        ("embeddings", b'{"input":[', b"[],", b"[]]}", "batch_too_large"),
        ("embeddings", b'{"input":[', b'"ab",', b'""]}', "batch_too_large"),
        ("embeddings", b'{"input":["\\\\",', b'"\\"",', b'""]}', "batch_too_large"),
        ("embeddings", b'{"input":[[', b"1000,", b"1]]}", "token_ids_unsupported"),
        ("embeddings", b'{"input":"\\ud83d","x":[', b"{},", b"{}]}", "batch_too_large"),
        ("vectors", b'{"words":[', b"[" * 200 + b"]" * 200 + b",", b"0]}", "batch_too_large"),
        ("similar", b'{"positive":[', b"0,", b"0]}", "batch_too_large"),
        ("predict", b"[", b"[],", b"", "batch_too_large"),
        ("embeddings", b'{"input":"', b"[a, {b} ", b'"}', None),
    ],
    ids=range(9),
)
def test_a_body_takes_memory_near_its_size(lee_words_only, route, start, item, end, code):
    body = start + item * (4_000_000 // len(item)) + end

    async def scenario(client):
        tracemalloc.start()
        try:
            answer = await client.post(f"/v1/{route}", content=body)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert answer.json().get("error", {}).get("code") == code
        assert peak < (2 if code else 5) * len(body)

    run({"en": ftstore.open(lee_words_only)}, scenario)
