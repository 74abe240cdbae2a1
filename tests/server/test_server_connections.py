"""Clients that go quiet, against a server in this process whose clocks a test can shorten."""

import json
import socket
import threading
import time
from contextlib import ExitStack

import pytest

from ftstore.server.settings import Settings

uvicorn = pytest.importorskip("uvicorn")

from ftstore.server import connection, exchange, running  # noqa: E402
from ftstore.server.roster import FileRoster  # noqa: E402

HEALTH = b"GET /health HTTP/1.1\r\nhost: localhost\r\n\r\n"


def post(texts):
    body = json.dumps({"input": ["fire"] * texts}).encode()
    return b"POST /v1/embeddings HTTP/1.1\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)


LARGE = post(2048)  # its reply has over 1 MB


@pytest.fixture
def connect(lee_lossless, monkeypatch, caplog):
    """Sends bytes on a new connection, whose buffers in the system are small."""
    monkeypatch.setattr(connection, "TICK_SECONDS", 0.02)
    monkeypatch.setattr(exchange, "MAX_HELD_BYTES", 4_000_000)
    server = uvicorn.Server(running._config(FileRoster(lee_lossless), Settings(max_body=100_000, threads=1)))
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 32_000)
        address, thread = listener.getsockname(), threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)

        def connect(data):
            client = stack.enter_context(socket.socket())
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64_000)
            client.settimeout(10)
            client.connect(address)
            client.sendall(data)
            return client

        connect.open = server.server_state.connections
        yield connect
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
    for _ in range(2):
        monkeypatch.setattr(connection, "STALL_SECONDS", 100)
        statuses = [status(client) for client in [connect(LARGE) for _ in range(8)]]
        assert set(statuses) == {200, 503} and statuses.count(200) <= 5
        monkeypatch.setattr(connection, "STALL_SECONDS", 0.1)
        wait_until(lambda: not any(one.transport.get_write_buffer_size() for one in list(connect.open)))


def test_a_slow_reader_gets_its_whole_reply(connect, monkeypatch):
    monkeypatch.setattr(connection, "STALL_SECONDS", 0.5)
    monkeypatch.setattr(exchange, "_PIECE_BYTES", 64_000)
    answer = rest(connect(LARGE.replace(b"\r\n", b"\r\nconnection: close\r\n", 1)), pause=0.05)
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
    monkeypatch.setattr(exchange, "BODY_SECONDS", 0.4)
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
    assert rest(connect(post(1) * 500)).count(b" 200 ") < 100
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
