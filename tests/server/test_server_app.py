"""The application in this process, where a test can hold a call up or make it fail."""

import asyncio
import threading

import pytest

import ftstore
from ftstore.server.settings import Settings

httpx = pytest.importorskip("httpx")
pytest.importorskip("starlette")

from ftstore.server import intake, metrics  # noqa: E402
from ftstore.server.app import create_app  # noqa: E402
from ftstore.server.catalog import Catalog  # noqa: E402


def run(models, scenario, **settings):
    async def main():
        transport = httpx.ASGITransport(create_app(Catalog(models), Settings(**settings)))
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
    monkeypatch.setattr(intake, "MAX_HELD_BYTES", 200_000)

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


def test_a_body_that_stalls_is_given_up(lee_lossless, monkeypatch):
    monkeypatch.setattr(intake, "BODY_SECONDS", 0.05)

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
