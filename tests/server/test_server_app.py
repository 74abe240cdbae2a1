"""The application in this process, where a test can hold a call up or make it fail."""

import asyncio
import json
import threading
import tracemalloc

import pytest

import ftstore
from ftstore.model import inner
from ftstore.server.settings import Settings

httpx = pytest.importorskip("httpx")

from ftstore.server import metrics, room, service  # noqa: E402
from ftstore.server.asgi import Application  # noqa: E402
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
        served = service.Service(Given(models), Settings(**settings))
        transport = httpx.ASGITransport(Application(served))
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            await asyncio.wait_for(scenario(client), 30)
        assert (served.bodies.left, served._work.left) == (served.limits.bodies, served.limits.work)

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


@pytest.fixture
def stalled_batches(stalled):
    embed = stalled.embed

    def slow_embed(texts, **options):
        if texts != "quick":
            stalled.started.set()
            assert stalled.resume.wait(10)
        return embed(texts, **options)

    stalled.embed = slow_embed
    return stalled


def large_request(client, read):
    """Its body takes most of the room for bodies, under the smallest budget."""
    body = json.dumps({"input": ["fire " * 4000] * 120}).encode()

    async def content():
        read.append(True)
        yield body

    headers = {"content-length": str(len(body))}
    return asyncio.create_task(client.post("/v1/embeddings", content=content(), headers=headers))


def test_work_that_does_not_fit_waits_unread_and_small_requests_pass_it(stalled_batches):
    async def scenario(client):
        read = []
        requests = [large_request(client, read) for _ in range(3)]
        assert await asyncio.to_thread(stalled_batches.started.wait, 10)
        assert (await client.post("/v1/embeddings", json={"input": "quick"})).status_code == 200
        assert len(read) == 1
        stalled_batches.resume.set()
        assert [answer.status_code for answer in await asyncio.gather(*requests)] == [200] * 3

    run({"en": stalled_batches}, scenario, memory=64_000_000)


def test_work_that_has_waited_too_long_is_refused_unread(stalled_batches, monkeypatch):
    monkeypatch.setattr(room, "WAIT_SECONDS", 0.05)

    async def scenario(client):
        read = []
        first, second = large_request(client, read), large_request(client, read)
        refused = await second
        assert (refused.status_code, refused.headers["retry-after"], len(read)) == (503, "1", 1)
        stalled_batches.resume.set()
        assert (await first).status_code == 200

    run({"en": stalled_batches}, scenario, memory=64_000_000)


def test_a_body_that_stalls_is_given_up(lee_lossless, monkeypatch):
    monkeypatch.setattr(service, "BODY_SECONDS", 0.05)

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


@pytest.mark.parametrize(
    ("body", "code"),
    [({"input": ["a"] * 40_000, "k": -1}, "batch_too_large"), ({"input": "A " * 320_000}, "text_too_long")],
    ids=["reply", "text"],
)
def test_work_that_could_never_fit_is_refused_until_there_is_more_memory(classifier_lossless, body, code):
    codes = []

    async def scenario(client):
        codes.append((await client.post("/v1/predict", json=body)).json().get("error", {}).get("code"))

    for memory in 64_000_000, 128_000_000:
        run({"topics": ftstore.open(classifier_lossless)}, scenario, memory=memory, max_batch=40_000)
    assert codes == [code, None]


def test_model_labels_are_bounded_however_many_names_come_and_go(monkeypatch):
    monkeypatch.setattr(metrics, "MAX_MODEL_LABELS", 3)
    counted = metrics.Metrics([])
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
        ("embeddings", b'{"input":"a","user":"', b"a", b'"}', "body_too_large"),
        ("embeddings", b'{"input":"', b"[a, {b} ", b'"}', None),
        ("embeddings", b'{"input":"\\ud83d\\ude00 \\ud83d', b"fire\\n", b'"}', None),
        ("embeddings", b'{"input":[', '"😀'.encode() + b"fire " * 800 + b'",', b"null]}", None),
    ],
    ids=range(12),
)
@pytest.mark.filterwarnings("ignore::ftstore.CoverageWarning")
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
        assert peak < (1.5 if code else 2.6) * len(body)

    run({"en": ftstore.open(lee_words_only)}, scenario)
