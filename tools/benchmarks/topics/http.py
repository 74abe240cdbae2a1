"""`ftstore serve` under wrk on loopback while its model is swapped, beside the same routes over fasttext."""

import json
import os
import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import ftstore
from tools.benchmarks import models, peers, queries
from tools.benchmarks.cache import built
from tools.benchmarks.processes import FTSTORE, Command, evict, private_memory_samples, repeating
from tools.benchmarks.scale import MB, file_size, pick
from tools.benchmarks.table import OURS, Table, at_least, at_most, duration, factor, size

NEEDS = ("fasttext",)
HOST = "127.0.0.1"
SECONDS, CONNECTIONS, SWAP_SECONDS = pick(4, toy=1), 8, pick(1.0, toy=0.2)
COUNT = pick(20_000, toy=200)
LOADS_UNDER_WRK = pick(None, toy=1)  # wrk cannot run for less than a second
SPEEDUP, MOST_MEMORY, BUDGET, MOST_READ = 2, 80 * MB, 128 * MB, 2 * MB
LARGE_REQUESTS, LARGE_TEXTS, LARGE_TEXT_BYTES = pick(16, toy=2), 2000, pick(6000, toy=100)

# Sends the lines of a file in turn, or GET if it has none; prints requests, microseconds, errors and p99.
SCRIPT = """
local requests, sent = {}, 0
function init(args)
  for line in io.lines(args[1]) do table.insert(requests, wrk.format("POST", nil, nil, line)) end
  if #requests == 0 then requests[1] = wrk.format() end
end
function request() sent = sent + 1; return requests[sent % #requests + 1] end
function done(s, latency)
  local e = s.errors
  local errors = e.connect + e.read + e.write + e.status + e.timeout
  print(string.format("result %d %d %d %d", s.requests, s.duration, errors, latency:percentile(99)))
end
"""


class Load(NamedTuple):
    name: str
    path: str
    bodies: list[dict[str, Any]]


class Rate(NamedTuple):
    requests: int
    errors: int
    per_second: float
    p99: float


class Outcome(NamedTuple):
    answered: int  # of one request for each load
    rates: list[Rate]  # empty without wrk
    peak: int


def run(table: Table) -> None:
    all_loads = loads()
    english = built(models.ENGLISH, size=file_size(28))
    versions = cycle([english, built(english, lower=True)])
    with models.scratch() as folder, ftstore.Store(folder / "store") as store:

        def swap() -> None:
            store.add("en", next(versions))
            store.gc(older_than=5)

        store.add("lid", built(models.LANGUAGE_ID))
        swap()
        first_and_large_requests(table, store, all_loads[0])
        with repeating(swap, SWAP_SECONDS) as swaps:
            ours = try_server([*FTSTORE, "serve", store.folder, "--port", 0], all_loads, folder)
        theirs = try_server([sys.executable, "-m", "tools.benchmarks.fasttext_server"], all_loads, folder)

    if not ours.rates:
        table.absent("requests a second", "wrk")
    for load, own, peer in zip(all_loads, ours.rates, theirs.rates, strict=False):
        target = at_least(SPEEDUP) if load.bodies else None
        table.figure(f"{load.name}: requests a second", own.per_second, beside={"fasttext": peer.per_second})
        table.figure(f"{load.name}: against fasttext", own.per_second / peer.per_second, factor, target)
        table.figure(f"{load.name}: 99th percentile", own.p99, duration, beside={"fasttext": peer.p99})
    for name, outcome in {f"{OURS}, with {len(swaps)} swaps": ours, "fasttext": theirs}.items():
        sent = len(all_loads) + sum(rate.requests for rate in outcome.rates)
        answered = outcome.answered + sum(rate.requests - rate.errors for rate in outcome.rates)
        table.answers(f"requests answered by {name}", answered, sent)
    table.figure("peak private memory", ours.peak, size, at_most(MOST_MEMORY), {"fasttext": theirs.peak})


def first_and_large_requests(table: Table, store: ftstore.Store, first: Load) -> None:
    text = (" ".join(queries.sentences(COUNT)) + " ").encode()[:LARGE_TEXT_BYTES].decode(errors="ignore")
    # One emoji makes Python's string four times the size of its text.
    large = Load("large", "/v1/embeddings", [{"model": "en", "input": ["😀" + text] * LARGE_TEXTS}])
    evict(Path(store.files("en")[0]))
    with running([*FTSTORE, "serve", store.folder, "--port", 0]) as (port, pid):
        before = bytes_read_by(pid)
        answered = is_answered(port, first)
        read = bytes_read_by(pid) - before
        with private_memory_samples(pid) as samples, ThreadPoolExecutor(LARGE_REQUESTS) as pool:
            answered += sum(pool.map(lambda _: is_answered(port, large), range(LARGE_REQUESTS)))
    table.figure("read by the first request, from a cold file", read, size, at_most(MOST_READ))
    what = f"{LARGE_REQUESTS} requests of {size(LARGE_TEXTS * LARGE_TEXT_BYTES)} at once"
    table.figure(f"peak private memory under {what}", max(samples), size, at_most(BUDGET))
    table.answers("those requests answered", answered, 1 + LARGE_REQUESTS)


def bytes_read_by(pid: int) -> int:
    return int(Path(f"/proc/{pid}/io").read_text().split("read_bytes:")[1].split()[0])


def loads() -> list[Load]:
    sentences, words = queries.sentences(COUNT), queries.running_text(COUNT)

    def batches(items: list[str], size: int, key: str = "input", **fields: str) -> list[dict[str, Any]]:
        return [{"model": "en", key: items[at : at + size]} | fields for at in range(0, len(items), size)]

    return [
        Load("one sentence", "/v1/embeddings", batches(sentences, 1)),
        Load("100 sentences", "/v1/embeddings", batches(sentences, 100)),
        Load("100 sentences, base64", "/v1/embeddings", batches(sentences, 100, encoding_format="base64")),
        Load("100 words", "/v1/vectors", batches(words, 100, "words")),
        Load("100 words, base64", "/v1/vectors", batches(words, 100, "words", encoding_format="base64")),
        Load("neighbours", "/v1/similar", batches(queries.vocabulary(1000), 1, "positive")),
        Load("language of one sentence", "/v1/predict", batches(sentences, 1, model="lid")),
        Load("language of 100 sentences", "/v1/predict", batches(sentences, 100, model="lid")),
        Load("health: HTTP alone", "/health", []),
    ]


def try_server(command: Command, all_loads: list[Load], folder: Path) -> Outcome:
    timed_loads = all_loads[:LOADS_UNDER_WRK] if peers.installed("wrk") else []
    with running(command) as (port, pid), private_memory_samples(pid) as samples:
        answered = sum(is_answered(port, load) for load in all_loads)
        rates = [rate_under_wrk(port, load, folder) for load in timed_loads]
    return Outcome(answered, rates, max(samples))


@contextmanager
def running(command: Command) -> Iterator[tuple[int, int]]:
    """Yields the server's port and its process's id."""
    environment = {name: value for name, value in os.environ.items() if name != "FTSTORE_API_KEY"}
    line = list(map(str, command))
    with subprocess.Popen(line, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            first = process.stderr.readline()
            if not (address := re.search(rf"http://{HOST}:(\d+)", first)):
                process.terminate()
                raise RuntimeError(f"the server did not start: {first}{process.stderr.read()}")
            threading.Thread(target=sys.stderr.writelines, args=[process.stderr], daemon=True).start()
            yield int(address[1]), process.pid
        finally:
            process.terminate()


def is_answered(port: int, load: Load) -> bool:
    with closing(HTTPConnection(HOST, port, timeout=60)) as connection:
        if load.bodies:
            connection.request("POST", load.path, json.dumps(load.bodies[0]))
        else:
            connection.request("GET", load.path)
        return connection.getresponse().status == 200


def rate_under_wrk(port: int, load: Load, folder: Path) -> Rate:
    script, bodies = folder / "load.lua", folder / "bodies"
    script.write_text(SCRIPT)
    bodies.write_text("".join(json.dumps(body) + "\n" for body in load.bodies))
    flags = ["-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}s", "--timeout=30s", "-s", script]
    out = subprocess.check_output(
        ["wrk", *flags, f"http://{HOST}:{port}{load.path}", "--", bodies], text=True
    )
    requests, microseconds, errors, p99 = map(int, out.rpartition("result")[2].split())
    return Rate(requests, errors, requests / microseconds * 1e6, p99 / 1e6)
