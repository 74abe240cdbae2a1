"""Loads `ftstore serve` with wrk on loopback while its model is swapped. The peer is the same routes over
the fasttext module, without swaps."""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import models
import numpy as np
import queries
from harness import duration, memory_mb, print_table, verdict

import ftstore
from ftstore.server.roster import Served
from ftstore.server.running import serve
from ftstore.server.settings import KEY_VARIABLE, Settings

SECONDS, CONNECTIONS, SWAP_SECONDS = 4, 8, 1.0
PRIVATE_TARGET_MB = 80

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


class Result(NamedTuple):
    per_second: float
    p99: float
    errors: int


class FastTextModel:
    """The calls that the routes make, each in the quickest way that the fasttext module allows."""

    def __init__(self, path: Path) -> None:
        import fasttext

        self.peer = fasttext.load_model(str(path))
        self.dim, self.size = self.peer.get_dimension(), len(self.peer.get_words())
        self.get, self.predict_only = self.peer.get_word_vector, False
        self._inner = SimpleNamespace(contents=SimpleNamespace(subwords=None))  # it is no token model
        self.labels = len(self.peer.labels) if self.peer.f.getArgs().model.name == "supervised" else 0

    def __len__(self) -> int:
        return self.size

    def __contains__(self, word: str) -> bool:
        return self.peer.get_word_id(word) >= 0

    def embed(self, texts: str | list[str], **_: object) -> np.ndarray | list[np.ndarray]:
        if isinstance(texts, str):
            return self.peer.get_sentence_vector(texts)
        return list(map(self.peer.get_sentence_vector, texts))

    def most_similar(
        self, positive: list[str], *_: object, topn: int, **__: object
    ) -> list[tuple[str, float]]:
        return [(word, cosine) for cosine, word in self.peer.get_nearest_neighbors(positive[0], topn)]

    def predict(self, texts: str | list[str], k: int, threshold: float, **_: object) -> list[Any]:
        if isinstance(texts, str):
            return [(label, p) for p, label in self.peer.f.predict(texts + "\n", k, threshold, "strict")]
        pairs = zip(*self.peer.predict(texts, k, threshold), strict=True)
        return [list(zip(labels, scores.tolist(), strict=True)) for labels, scores in pairs]


class FastTextRoster(dict[str, Any]):
    def names(self) -> list[str]:
        return list(self)

    async def find(self, name: str, failed: Served | None = None) -> Served:
        model = self[name]
        return Served(name, model, model.labels, False, ())


def serve_fasttext() -> None:
    loaded: Any = FastTextRoster(en=FastTextModel(models.ENGLISH), lid=FastTextModel(models.LANGUAGE_ID))
    loaded["en"].most_similar(["house"], topn=1)  # its first search composes every word's vector
    serve(loaded, Settings(port=0))


def loads() -> list[Load]:
    sentences, words = queries.sentences(20_000), queries.running_text(20_000)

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


@contextmanager
def running(*arguments: object) -> Iterator[tuple[str, list[float]]]:
    """Yield a server's URL, and a list whose one element is its peak of private memory so far."""
    environment = {name: value for name, value in os.environ.items() if name != KEY_VARIABLE}
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr is not None
            line = process.stderr.readline()
            if not (url := re.search(r"http://127\.0\.0\.1:\d+", line)):
                raise SystemExit(f"the server did not start: {line}")
            threading.Thread(target=sys.stderr.writelines, args=[process.stderr], daemon=True).start()
            peak = [0.0]
            with repeating(0.05, lambda: peak.__setitem__(0, max(peak[0], memory_mb(pid=process.pid)))):
                yield url[0], peak
        finally:
            process.terminate()


@contextmanager
def repeating(seconds: float, action: Any) -> Iterator[list[Any]]:
    """Call `action` in the background, and yield the growing list of its results."""
    done, results = threading.Event(), []

    def loop() -> None:
        while not done.wait(seconds):
            results.append(action())

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(loop)
        try:
            yield results
        finally:
            done.set()
        future.result()


def measure(url: str, all_loads: Sequence[Load], folder: Path) -> list[Result]:
    (folder / "load.lua").write_text(SCRIPT)
    results = []
    for load in all_loads:
        (folder / "bodies").write_text("".join(json.dumps(body) + "\n" for body in load.bodies))
        flags = ["-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}s", "--timeout=30s", "-s", str(folder / "load.lua")]
        out = subprocess.check_output(
            ["wrk", *flags, url + load.path, "--", str(folder / "bodies")], text=True
        )
        requests, microseconds, errors, p99 = map(int, out.rpartition("result")[2].split())
        results.append(Result(requests / microseconds * 1e6, p99 / 1e6, errors))
    return results


def main() -> None:
    english = models.built(models.ENGLISH, size="28MB")
    versions = cycle([english, models.built(english, lower=True)])
    all_loads = loads()
    os.environ.update(OPENBLAS_NUM_THREADS="1")
    with tempfile.TemporaryDirectory() as name, ftstore.Store(Path(name, "store")) as store:
        store.add("en", next(versions))
        store.add("lid", models.built(models.LANGUAGE_ID))
        with (
            running("-m", "ftstore", "serve", store.folder, "--port", 0) as (url, private),
            repeating(SWAP_SECONDS, lambda: (store.add("en", next(versions)), store.gc(5))) as swaps,
        ):
            ours = measure(url, all_loads, Path(name))
        with running(__file__, "--serve-fasttext") as (url, peer_private):
            theirs = measure(url, all_loads, Path(name))
    rows = []
    for load, own, peer in zip(all_loads, ours, theirs, strict=True):
        ratio = own.per_second / peer.per_second
        judged = ["2×", verdict(ratio >= 2)] if load.bodies else ["", ""]
        rates = [f"{result.per_second:,.0f}" for result in (own, peer)]
        rows.append([load.name, rates[0], duration(own.p99), rates[1], f"{ratio:.1f}×", *judged])
    print_table(
        [
            f"requests a second, {CONNECTIONS} connections",
            "ftstore",
            "its p99",
            "fasttext",
            "ratio",
            "target",
            "verdict",
        ],
        rows,
    )
    errors, peer_errors = (sum(result.errors for result in results) for results in (ours, theirs))
    memory = [f"{peak[0]:,.0f} MB" for peak in (private, peer_private)]
    print_table(
        ["whole run", "ftstore", "fasttext", "target", "verdict"],
        [
            [
                f"errors, with {len(swaps)} swaps of ftstore's model",
                errors,
                peer_errors,
                "none",
                verdict(not errors),
            ],
            [
                "peak private memory",
                *memory,
                f"under {PRIVATE_TARGET_MB} MB",
                verdict(private[0] < PRIVATE_TARGET_MB),
            ],
        ],
    )


if __name__ == "__main__":
    serve_fasttext() if "--serve-fasttext" in sys.argv else main()
