"""Web German when its file is not in memory, beside LMDB and gensim; and 20 languages in a small cache."""

import mmap
import random
import re
import resource
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import lmdb
import numpy as np

import ftstore
from tools.benchmarks import contenders, handbook, internals, models
from tools.benchmarks.cache import built, kept
from tools.benchmarks.processes import bytes_read, evict
from tools.benchmarks.scale import MB, file_size, pick
from tools.benchmarks.table import OURS, Table, at_most, duration, number, size
from tools.benchmarks.timing import Stopwatch, looping, wall

NEEDS = ("gensim",)
LMDB, GENSIM, PAGE_BY_PAGE = "LMDB", 'gensim with `mmap="r"`', "ftstore page by page"
ROW_BYTES = 156  # of most words in the default build
LANGUAGES = pick(20, toy=3)
CACHE_BYTES = file_size(256)
SETTLING_SECONDS = pick(0.005, toy=0)  # for reads that nobody waits for

Opener = Callable[[], AbstractContextManager[Any]]


class Cost(NamedTuple):
    seconds: float
    waits: float  # the times that the thread went to sleep
    read: float  # bytes


def run(table: Table) -> None:
    path = built(models.WEB_GERMAN)
    with ftstore.open(path) as model:
        words = list(model)
    sentences = german_sentences()
    report_words(table, path, words)
    report_texts(table, path, sentences)
    report_searches(table, path, built(path, index=True), words)
    report_footprint(table, path, sentences)
    report_languages(table, path, sentences)


def german_sentences() -> list[str]:
    paragraphs = [german for german, _ in handbook.translations("de-DE")]
    sentences = [sentence for text in paragraphs for sentence in re.split(r"(?<=[.!?]) ", text)]
    # The model has no words with punctuation, and LMDB could make nothing of them.
    return [" ".join(tokens) for sentence in sentences if (tokens := re.findall(r"\w+", sentence))]


def drawn(items: Sequence[str], count: int, trials: int) -> list[list[str]]:
    rng = random.Random(count)
    return [rng.sample(items, min(count, len(items))) for _ in range(pick(trials, toy=1))]


@kept("words.mdb", made_by=("ftstore",))
def lmdb_file(target: Path, source: Path) -> None:
    """Each word is a key, and its value is as long as ftstore's row. It decodes nothing."""
    with ftstore.open(source) as model:
        keys = sorted(key for word in model if 0 < len(key := word.encode(errors="replace")) < 512)
    with (
        lmdb.open(str(target), 2**32, subdir=False, lock=False) as database,
        database.begin(write=True) as txn,
    ):
        txn.cursor().putmulti(((key, bytes(ROW_BYTES)) for key in keys), append=True)


@contextmanager
def cold_model(path: Path, scouting: bool = True) -> Iterator[ftstore.Model]:
    """Evicted, opened, and asked for one word, which loads the codebooks."""
    evict(path)
    with ftstore.open(path) as model:
        model.get("und")
        yield model if scouting else internals.without_scout(model)


@contextmanager
def cold_lmdb(path: Path) -> Iterator[Any]:
    evict(path)
    database = lmdb.open(str(path), subdir=False, readonly=True, lock=False, readahead=False)
    with database, database.begin() as txn:
        txn.get(b"und")
        yield txn


@contextmanager
def cold_gensim(vectors: Any) -> Iterator[Any]:
    """Its words stay in private memory."""
    if isinstance(vectors.vectors, np.memmap):  # it keeps a small table in its pickle
        vectors.vectors.base.madvise(mmap.MADV_DONTNEED)
        evict(Path(vectors.vectors.filename))
    yield vectors


def from_lmdb(txn: Any, words: Sequence[str]) -> list[bytes]:
    return [txn.get(word.encode()) for word in words]


def from_gensim(vectors: Any, words: Sequence[str]) -> np.ndarray:
    indexes = vectors.key_to_index
    return vectors.vectors[[indexes[word] for word in words if word in indexes]]


def peers_of(path: Path) -> dict[str, tuple[Opener, Callable[[Any, Sequence[str]], object]]]:
    vectors = contenders.gensim_mapped(contenders.gensim_file(path))
    return {
        LMDB: (partial(cold_lmdb, lmdb_file(path)), from_lmdb),
        GENSIM: (partial(cold_gensim, vectors), from_gensim),
    }


def cost_of(opener: Opener, call: Callable[[Any, Any], object], given: Any) -> Cost:
    with opener() as opened:
        time.sleep(SETTLING_SECONDS)
        read, waits = bytes_read(), resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
        with Stopwatch(wall) as watch:
            call(opened, given)
        waits = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw - waits
        time.sleep(SETTLING_SECONDS)
        return Cost(watch.seconds, waits, bytes_read() - read)


def costs(contestants: dict[str, tuple[Opener, Any]], trials: Sequence[Any]) -> dict[str, Cost]:
    """The medians. The contestants take turns at each trial."""
    rounds = [{name: cost_of(*each, given) for name, each in contestants.items()} for given in trials]
    by_name = {name: zip(*(each[name] for each in rounds), strict=True) for name in contestants}
    return {name: Cost(*map(statistics.median, columns)) for name, columns in by_name.items()}


def report(
    table: Table, what: str, found: dict[str, Cost], faster: float | None = None, most_read: int | None = None
) -> None:
    ours, others = found[OURS], {name: cost for name, cost in found.items() if name != OURS}
    if others:
        table.speed(what, {name: cost.seconds for name, cost in found.items()}, faster)
    else:
        table.figure(what, ours.seconds, duration)
    table.figure("its waits", ours.waits, beside={name: cost.waits for name, cost in others.items()})
    limit = None if most_read is None else at_most(most_read)
    table.figure("its reads", ours.read, size, limit, {name: cost.read for name, cost in others.items()})


def report_words(table: Table, path: Path, words: list[str]) -> None:
    ours, peers, thousands = partial(cold_model, path), peers_of(path), drawn(words, 1000, 7)
    singly = costs({OURS: (ours, lambda model, some: looping(model.get, some)()), **peers}, thousands)
    report(table, "1,000 scattered words, one at a time", singly)
    pages = singly[OURS].read / mmap.PAGESIZE / len(thousands[0])
    table.figure("its pages for a word", pages, number, at_most(1.6))
    lookup = ftstore.Model.__getitem__
    report(table, "1,000 words in one call", costs({OURS: (ours, lookup), **peers}, thousands), 4)
    unseen = [f"{first}{second.lower()}" for first, second in drawn(words, 2, 41)]
    contestants = {OURS: (ours, lookup), PAGE_BY_PAGE: (partial(ours, scouting=False), lookup)}
    report(table, "an unseen word", costs(contestants, unseen), 4)
    with ours() as cold:
        same = (cold[thousands[0]] == internals.without_scout(cold)[thousands[0]]).all(axis=1)
    table.answers("vectors that are the same with a scout", int(same.sum()), len(same))


def embed(model: ftstore.Model, texts: list[str]) -> np.ndarray:
    return model.embed(texts, threads=1)


def report_texts(table: Table, path: Path, sentences: list[str]) -> None:
    """The peers fetch the same stored words. They have no vector for any other, so the texts have none."""
    with ftstore.open(path) as model:
        known = [" ".join(word for word in text.split() if word in model) for text in sentences]
    ours = partial(cold_model, path)
    contestants = {OURS: (ours, embed)}
    for name, (opener, fetch) in peers_of(path).items():
        contestants[name] = (opener, lambda peer, texts, fetch=fetch: fetch(peer, " ".join(texts).split()))
    for what, count, trials, faster in [("a sentence", 1, 41, 2), ("30 sentences", 30, 11, 4)]:
        report(table, f"{what} of stored words", costs(contestants, drawn(known, count, trials)), faster)
        whole = {OURS: (ours, embed), PAGE_BY_PAGE: (partial(ours, scouting=False), embed)}
        report(table, f"{what} with the unseen words", costs(whole, drawn(sentences, count, trials)))
    batch = costs({OURS: (ours, embed)}, drawn(sentences, 3000, 3))
    report(table, "3,000 sentences in one call", batch, most_read=60 * MB)


def report_searches(table: Table, path: Path, indexed: Path, words: list[str]) -> None:
    queries = [word for (word,) in drawn(words, 1, 9)]
    for what, file, approximate, most_read in [
        ("an exact search", path, False, None),
        ("an approximate search", path, True, 12 * MB),
        ("an approximate search with `index=True`", indexed, True, 4 * MB),
    ]:
        search = partial(ftstore.Model.most_similar, approximate=approximate, threads=1)
        report(table, what, costs({OURS: (partial(cold_model, file), search)}, queries), most_read=most_read)


def report_footprint(table: Table, path: Path, sentences: list[str]) -> None:
    tokens = " ".join(sentences).split()[:100_000]
    evict(path)
    before = bytes_read()
    with ftstore.open(path) as model:
        model.embed(" ".join(tokens))
    read = bytes_read() - before
    table.figure(f"pages that one language needs for {len(tokens):,} tokens", read / mmap.PAGESIZE)
    table.figure("their size", read, size)


def report_languages(table: Table, path: Path, sentences: list[str]) -> None:
    """Language n is 1 / n² as common as the first: three of them are 85% of the stream."""
    names, rng = [f"copy{number}" for number in range(LANGUAGES)], random.Random(0)
    count = pick(20_000, toy=100)
    stream = rng.choices(names, [1 / rank**2 for rank in range(1, LANGUAGES + 1)], k=count)
    with models.scratch() as folder, ftstore.Store(folder / "store") as store:
        for name in names:
            internals.write_copy(path, name, folder / "copy.fts")
            store.add(name, folder / "copy.fts")
            internals.evict_model(store[name])
        seconds = list(serve(store, zip(stream, rng.choices(sentences, k=count), strict=True)))
    what = f"{LANGUAGES} languages in a cache of {size(CACHE_BYTES)}"
    table.figure(f"{what}: sentences a second", count / sum(seconds))
    table.figure(f"{what}: the median", statistics.median(seconds), duration)
    table.figure(f"{what}: the 99th percentile", float(np.percentile(seconds, 99)), duration)


def serve(store: ftstore.Store, requests: Iterator[tuple[str, str]]) -> Iterator[float]:
    """Each request's seconds. A full cache loses the whole language that was used longest ago.

    That is harsher than the system, which drops page by page.
    """
    cached: dict[str, int] = {}  # bytes, by last use
    for name, text in requests:
        before = bytes_read()
        with Stopwatch(wall) as watch:
            store[name].embed(text)
        cached[name] = cached.pop(name, 0) + bytes_read() - before
        while sum(cached.values()) > CACHE_BYTES:
            oldest = next(iter(cached))
            internals.evict_model(store[oldest])
            del cached[oldest]
        yield watch.seconds
