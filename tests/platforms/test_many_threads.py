"""One model under many threads. With no GIL they truly run at once, and must share no scratch space.

core.txt runs these first, since any test of a store turns the GIL on.
"""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import pytest
from portable import GOLDEN

import ftstore
from ftstore.system import parallel

THREADS = 6
pytestmark = pytest.mark.filterwarnings("ignore::ftstore.CoverageWarning")


def at_once(function):
    assert "free-threading" not in sys.version or not sys._is_gil_enabled()
    start = threading.Barrier(THREADS)

    def work(number):
        start.wait()
        return function(number)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work, range(THREADS)))


def answers(model, number, rounds):
    words = [*list(model)[number::THREADS][:10], f"houses{number}"]
    text, found = " ".join(words), set()
    for _ in range(rounds):
        found.add(model.embed([text, text.title()], tokenizer="auto").tobytes())
        found.add(repr(model.predict(text) if model.labels else model.most_similar(words[0], topn=2)))
        found.update((word, bytes(model.get(word, b""))) for word in words * 20)
    return found


@pytest.mark.parametrize("name", ["pq", "basis", "tiers", "ova", "ftz"])
def test_threads_get_what_one_thread_gets(name):
    alone, shared = (ftstore.open(GOLDEN / f"{name}.fts") for _ in range(2))
    expected = [answers(alone, number, 1) for number in range(THREADS)]
    assert at_once(lambda number: answers(shared, number, 60)) == expected


def test_closing_under_other_threads_is_an_error_and_no_crash():
    def use(model, number):
        with suppress(ftstore.ClosedError):
            for _ in range(300):
                assert model["house"].tobytes() == expected
                if not number:
                    model.close()

    expected = ftstore.open(GOLDEN / "pq.fts")["house"].tobytes()
    for _ in range(30):
        at_once(partial(use, ftstore.open(GOLDEN / "pq.fts")))


def test_each_chunk_is_run_once():
    seen = []
    parallel.run(seen.append, range(50_000), THREADS)
    assert sorted(seen) == list(range(50_000))


def test_only_a_store_turns_the_gil_on():
    code = (
        "import sys, ftstore.server.running, ftstore.exporting, ftstore.sources.vec, ftstore.builder\n"
        "import ftstore.kernels.building, msgspec, xxhash\n"
        "ftstore.kernels.building.sum_rows, ftstore.kernels.Core\n"
        "assert 'lmdb' not in sys.modules\n"
        "assert 'free-threading' not in sys.version or not sys._is_gil_enabled()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
