"""Word and sentence vectors on English beside gensim and fasttext: speed, start-up and memory."""

import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import ftstore
from tools.benchmarks import contenders, models, queries
from tools.benchmarks.cache import built
from tools.benchmarks.peers import Contest, Races
from tools.benchmarks.processes import isolated, memory
from tools.benchmarks.scale import MB, file_size, pick
from tools.benchmarks.table import OURS, Table, at_most, duration, size
from tools.benchmarks.timing import Stopwatch, looping, race, typical, wall

NEEDS = contenders.PEERS
FILES = {"default file": {}, "14 MB": {"size": file_size(14)}, "7 MB": {"size": file_size(7)}}
TARGETS = {
    "a stored word": 2.5,
    "a word of running text": 2.5,
    "an unseen word": 3,
    "1,000 words of running text": 2,
    "a sentence": 8,
    "a sentence in a batch": 12,
}
SAME_VECTOR = 0.9  # a cosine that any compressed vector reaches, and no other word's does for all the words


def run(table: Table) -> None:
    text = queries.known_text(pick(50_000, toy=1000))
    unseen = queries.unseen(pick(10_000, toy=100))
    sentences = queries.sentences(pick(5000, toy=100))
    files = {name: built(models.ENGLISH, **options) for name, options in FILES.items()}
    contest = Contest(contenders.PEERS, speeds, files, text, unseen, sentences)
    for name in files:
        for job, target in TARGETS.items():
            table.speed(f"{name}: {job}", contest.times(job, name), target)

    default = files["default file"]
    report_answers(table, default, text[:1000])
    report_footprint(table, default, text[:40_000] + unseen)


def speeds(
    peer: str, files: dict[str, Path], text: list[str], unseen: list[str], sentences: list[str]
) -> Races:
    loaded = {name: contenders.load(OURS, path) for name, path in files.items()}
    # A sized file stores only some of the words, and composes the others.
    stored = {name: [word for word in text if word in each.model] for name, each in loaded.items()}
    loaded[peer], stored[peer] = contenders.load(peer, models.ENGLISH), text
    batches = [text[start : start + 1000] for start in range(0, len(text) - 999, 1000)]

    def indexing(words: dict[str, list[str]]) -> dict[str, float]:
        totals = race({name: partial(index_each, each.model, words[name]) for name, each in loaded.items()})
        return {name: seconds / len(words[name]) for name, seconds in totals.items()}

    def calling(call: str, inputs: list[Any], items: int) -> dict[str, float]:
        return race(
            {name: looping(getattr(each, call), inputs) for name, each in loaded.items()}, items=items
        )

    return {
        "a stored word": indexing(stored),
        "a word of running text": indexing(dict.fromkeys(loaded, text)),
        "an unseen word": calling("word", unseen, len(unseen)),
        "1,000 words of running text": calling("words", batches, len(batches)),
        "a sentence": calling("sentence", sentences, len(sentences)),
        "a sentence in a batch": calling("sentences", [sentences], len(sentences)),
    }


def index_each(model: Any, words: list[str]) -> None:
    """As users write it, which is quicker than a call of `__getitem__`."""
    for word in words:
        model[word]


def report_answers(table: Table, path: Path, words: list[str]) -> None:
    truth = contenders.load("fasttext", models.ENGLISH).words(words)
    cosines = contenders.cosines(ftstore.open(path)[words], truth)
    table.answers("vectors that are near fasttext's", int(np.sum(cosines > SAME_VECTOR)), len(words))


def report_footprint(table: Table, path: Path, words: list[str]) -> None:
    opening, private, mapped = isolated(footprint, path, words)
    their_opening, their_private = isolated(gensim_footprint, contenders.gensim_file(models.ENGLISH))
    peer = 'gensim with `mmap="r"`'
    table.figure("opening, to the first vector", opening, duration, at_most(1e-3), {peer: their_opening})
    table.figure("private memory after the lookups", private, size, at_most(MB / 2), {peer: their_private})
    table.figure("mapped memory after them", mapped, size)
    table.figure("`import ftstore` after numpy", import_seconds(), duration, at_most(0.015))


def footprint(path: Path, words: list[str]) -> tuple[float, int, int]:
    """Seconds to a first vector, and the private and mapped memory of a million lookups."""
    private, mapped = memory(), memory("RssFile")
    with ftstore.open(path) as model:
        for _ in range(pick(1_000_000, toy=10_000) // len(words)):
            index_each(model, words)
        private, mapped = memory() - private, memory("RssFile") - mapped
    return typical(lambda: ftstore.open(path)["king"], 99), private, mapped


def gensim_footprint(path: Path) -> tuple[float, int]:
    import gensim.models  # noqa: F401 (not timed)

    before = memory()
    with Stopwatch(wall) as watch:
        model = contenders.gensim_mapped(path)
        model["king"]
    return watch.seconds, memory() - before


def import_seconds() -> float:
    """The child times itself, as importing the timer would bring in modules that ftstore needs."""
    code = "import numpy, time; t = time.perf_counter(); import ftstore; print(time.perf_counter() - t)"
    runs = (subprocess.check_output([sys.executable, "-c", code]) for _ in range(pick(11, toy=1)))
    return statistics.median(map(float, runs))
