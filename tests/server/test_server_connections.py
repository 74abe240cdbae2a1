"""Clients that go quiet, against a server in this process whose clocks a test can shorten."""

import asyncio
import json
import select
import socket
import threading
import time
from contextlib import ExitStack

import pytest

from ftstore.server.settings import Settings

pytest.importorskip("httptools")

from ftstore.server import connection, room, running, service, workers
from ftstore.server.roster import FileRoster

HEALTH = b"GET /health HTTP/1.1\r\nhost: localhost\r\n\r\n"


def post(texts):
    body = json.dumps({"input": ["fire"] * texts}).encode()
    return b"POST /v1/embeddings HTTP/1.1\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)


LARGE = post(2048)  # its reply has over 1 MB


@pytest.fixture(params=[running.new_event_loop, asyncio.new_event_loop], ids=["uvloop", "asyncio"])
def connect(request, lee_lossless, monkeypatch, caplog):
    """Sends bytes on a new connection, whose buffers in the system are small."""
    monkeypatch.setattr(running, "TICK_SECONDS", 0.02)
    settings, stop = Settings(memory=64_000_000, threads=1), workers.Stop()
    site = connection.Site(service.Service(FileRoster(lee_lossless), settings))

    def serve():
        with asyncio.Runner(loop_factory=request.param) as runner:
            runner.run(running.run_site(site, listener, stop))

    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 32_000)
        address, thread = listener.getsockname(), threading.Thread(target=serve)
        thread.start()
        stack.callback(thread.join)
        stack.callback(stop.ask)

        def connect(data):
            client = stack.enter_context(socket.socket())
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64_000)
            client.settimeout(10)
            client.connect(address)
            client.sendall(data)
            return client

        connect.open, connect.service = site.connections, site.service
        yield connect
    limits = site.service.limits
    assert (site.service.bodies.left, site.service._work.left) == (limits.bodies, limits.work)
    assert not [record for record in caplog.get_records("call") if record.levelname == "ERROR"]


def status(client):
    return int(client.recv(12, socket.MSG_WAITALL)[9:])


def rest(client, pause=0):
    pieces = []
    try:
        while piece := client.recv(100_000):
            pieces.append(piece)
            time.sleep(pause)
    except ConnectionResetError:
        pass
    return b"".join(pieces)


def wait_until(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_unread_replies_fill_the_room_until_they_time_out(connect, monkeypatch):
    monkeypatch.setattr(room, "WAIT_SECONDS", 0.3)
    statuses = [status(client) for client in [connect(LARGE) for _ in range(8)]]
    assert set(statuses) == {200, 503} and statuses.count(200) <= 5
    assert status(connect(post(1))) == status(connect(post(30))) == 200
    monkeypatch.setattr(room, "WAIT_SECONDS", 10)
    monkeypatch.setattr(connection, "STALL_SECONDS", 0.1)
    assert status(connect(LARGE)) == 200


def test_past_the_limit_a_connection_waits_until_an_idle_one_has_made_way(connect, monkeypatch):
    connect.service.limits = connect.service.limits._replace(connections=2)
    monkeypatch.setattr(connection, "CROWDED_IDLE_SECONDS", 100)
    idle, last = [connect(b""), connect(b"")], connect(HEALTH)
    assert select.select([last], [], [], 0.2)[0] == [] and len(connect.open) == 2
    monkeypatch.setattr(connection, "CROWDED_IDLE_SECONDS", 0.1)
    assert status(last) == 200 and rest(idle[0]) == b""


def test_a_refusal_reaches_a_client_that_sends_its_whole_body_first(connect):
    head = b"POST /v1/embeddings HTTP/1.1\r\nconnection: close\r\ncontent-length: 5000000\r\n\r\n"
    assert b"body_too_large" in rest(connect(head + bytes(5_000_000)))
    unsent = head.replace(b"connection: close", b"expect: 100-continue")
    assert rest(connect(unsent)).startswith(b"HTTP/1.1 413 ")


def test_a_client_may_send_its_body_without_the_consent_that_it_asked_for(connect):
    asking = b"HTTP/1.1\r\nexpect: 100-continue\r\n"
    refused = b"POST /v1/embeddings %bcontent-length: 5000000\r\n\r\n%b" % (asking, bytes(5_000_000))
    answered = post(100).replace(b"HTTP/1.1\r\n", asking)
    replies = rest(connect(refused + answered + b"GET /health HTTP/1.0\r\n\r\n"))
    assert replies.startswith(b"HTTP/1.1 413 ") and replies.count(b"HTTP/1.1 200 ") == 2


def test_a_client_of_http_1_0_gets_no_interim_reply(connect):
    client = connect(b"POST /v1/embeddings HTTP/1.0\r\nexpect: 100-continue\r\ncontent-length: 13\r\n\r\n")
    assert select.select([client], [], [], 0.1)[0] == []
    client.sendall(b'{"input":"a"}')
    assert rest(client).startswith(b"HTTP/1.1 200 ")


def test_a_chunked_body_and_the_request_after_it(connect):
    chunks = b'5\r\n{"inp\r\n8\r\nut":"a"}\r\n0\r\nhost: site.example\r\n\r\n'
    first = b"POST /v1/embeddings HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n" + chunks
    assert rest(connect(first + b"GET /health HTTP/1.0\r\n\r\n")).count(b" 200 ") == 2


@pytest.mark.parametrize("sent", [b"hello\r\n\r\n", b"GET /\xff HTTP/1.1\r\n\r\n"])
def test_what_is_not_http_gets_400(connect, sent):
    assert rest(connect(sent)).startswith(b"HTTP/1.1 400 ")


def test_no_work_is_done_for_a_client_that_has_left_while_it_waited(connect):
    with room.Part(connect.service._work) as everything:
        everything.resize(connect.service.limits.work)
        client = connect(LARGE)
        wait_until(lambda: connect.service._work._waiting)
        client.close()
        wait_until(lambda: all(each._is_lost for each in list(connect.open)))
        everything.size, connect.service._work.left = 0, connect.service.limits.work
    assert status(connect(post(30))) == 200  # whose end admits whoever waits
    wait_until(lambda: not connect.service._work._waiting)
    assert b'ftstore_results_total{model="lossless"} 30.0' in connect.service.metrics.reply().body


def test_a_client_that_leaves_in_the_middle_leaves_nothing_behind(connect):
    clients = [connect(sent) for sent in (LARGE[:-100], LARGE, HEALTH[:-2] + b"x: " + b"x" * 30_000)]
    wait_until(lambda: len(connect.open) == 3)
    for client in clients:
        client.close()
    wait_until(lambda: not connect.open)


def test_a_slow_reader_gets_its_whole_reply(connect, monkeypatch):
    monkeypatch.setattr(connection, "STALL_SECONDS", 0.5)
    monkeypatch.setattr(connection, "SLICE_BYTES", 64_000)
    answer = rest(connect(LARGE.replace(b"\r\n", b"\r\nconnection: close\r\n", 1)), pause=0.03)
    assert len(json.loads(answer.partition(b"\r\n\r\n")[2])["data"]) == 2048


@pytest.mark.parametrize("sent", [b"", HEALTH[:-2], HEALTH + HEALTH[:9]], ids=len)
def test_a_connection_without_a_whole_head_is_closed(connect, monkeypatch, sent):
    monkeypatch.setattr(connection, "HEAD_SECONDS", 0.2)
    monkeypatch.setattr(connection, "IDLE_SECONDS", 0.2)
    assert rest(connect(sent)).count(b" 200 ") == sent.count(HEALTH)


@pytest.mark.parametrize(
    "start", [HEALTH[:-2] + b"x: ", b"POST /none HTTP/1.1\r\ncontent-length: 9999\r\n\r\n"]
)
def test_a_trickle_keeps_no_connection_open(connect, monkeypatch, start):
    monkeypatch.setattr(connection, "HEAD_SECONDS", 0.2)
    monkeypatch.setattr(connection, "IDLE_SECONDS", 0.2)
    client = connect(start)
    with pytest.raises(ConnectionError):
        for _ in range(500):
            client.sendall(b"x")
            time.sleep(0.02)


def test_a_head_without_its_body_gets_408(connect, monkeypatch):
    monkeypatch.setattr(connection, "HEAD_SECONDS", 0.2)
    monkeypatch.setattr(service, "BODY_SECONDS", 0.4)
    assert b"body_timeout" in rest(connect(post(1).partition(b"{")[0]))


def test_an_answered_connection_outlasts_the_time_for_a_head(connect, monkeypatch):
    monkeypatch.setattr(connection, "HEAD_SECONDS", 0.2)
    client = connect(HEALTH)
    time.sleep(0.5)
    client.sendall(HEALTH[:-2] + b"connection: close\r\n\r\n")
    assert rest(client).count(b" 200 ") == 2


def test_pipelined_requests_are_answered_up_to_a_limit(connect, monkeypatch):
    monkeypatch.setattr(connection, "IDLE_SECONDS", 0.2)
    assert rest(connect(post(1) * 50)).count(b" 200 ") == 50
    assert rest(connect(HEALTH * 500)).count(b" 200 ") < 100
    monkeypatch.setattr(connection, "STALL_SECONDS", 0.1)
    assert status(connect(LARGE * 3)) == 200
    wait_until(lambda: not connect.open)


@pytest.mark.parametrize("offer", [b"h2c", b"websocket"])
@pytest.mark.parametrize("cut", [0, 5])
def test_an_offer_of_another_protocol_is_passed_over(connect, offer, cut):
    first, last = (
        post(count).replace(b"\r\n", b"\r\nConnection: Upgrade%b\r\nUpgrade: %b\r\n" % (end, offer), 1)
        for count, end in [(1, b""), (3, b", close")]
    )
    client = connect(first + last[: len(last) - cut])
    assert status(client) == 200
    client.sendall(last[len(last) - cut :])
    assert len(json.loads(rest(client).rpartition(b"\r\n\r\n")[2])["data"]) == 3
