"""Classifiers on one thread beside the fastest of three runtimes, and small ones beside `quantize`."""

import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import ftstore
from tools.benchmarks import models, peers
from tools.benchmarks.cache import built
from tools.benchmarks.peers import Contest, Races
from tools.benchmarks.processes import isolated, memory
from tools.benchmarks.scale import MB, pick
from tools.benchmarks.table import OURS, Table, at_least, at_most, duration, factor, number, share, size
from tools.benchmarks.timing import Stopwatch, race_on_new_input, typical, wall

NEEDS = ("fasttext",)
PEERS = ("fasttext", "fasttext-new", "fasttext-turbo")
ROUNDS, LINE_WORDS, DOCUMENT_WORDS = pick(7, toy=1), 12, 500
LINE, DOCUMENT = "a short line", "a document"
JOBS = (LINE, f"{LINE} in a batch", DOCUMENT, f"{DOCUMENT} in a batch")
SAME_PROBABILITY = 1e-4
CUTOFFS = pick((100_000, 20_000), toy=(2000,))


class Runtime(NamedTuple):
    """One of ftstore's ways to run a model."""

    name: str
    targets: tuple[float | None, ...]  # for each of JOBS


class Case(NamedTuple):
    name: str
    source: Path
    held_out: Path
    sizes: dict[str, int]  # the texts in a round
    runtimes: list[Runtime]


FIVEFOLD_DOCUMENTS = (None, None, 5, 5)
CASES = [
    Case(
        "Quality",
        models.QUALITY.model,
        models.QUALITY.test,
        {LINE: 4000, DOCUMENT: 400},
        [Runtime("built", FIVEFOLD_DOCUMENTS), Runtime("predict_only", FIVEFOLD_DOCUMENTS)],
    ),
    Case(
        "`lid.176`",
        models.LANGUAGE_ID,
        models.WIDE.test,
        {LINE: 1500, DOCUMENT: 100},
        [Runtime("built", (2, 3, 2, 3)), Runtime("in place", (2, 3, 2, 3)), Runtime("adapter", (2, 2, 2, 2))],
    ),
    Case(
        "Wide",
        models.WIDE.model,
        models.WIDE.test,
        {LINE: 400, DOCUMENT: 50},
        [Runtime("built", (2, 2, 2, 2)), Runtime("in place", (None,) * len(JOBS))],
    ),
]


def run(table: Table) -> None:
    for case in CASES:
        with table.unless_absent(case.name):
            report_case(table, case)
    with table.unless_absent("Chapters"):
        report_small_files(table)


def report_case(table: Table, case: Case) -> None:
    texts = unseen_texts(case.held_out)
    paths = {runtime.name: path_for(runtime.name, case.source) for runtime in case.runtimes}
    contest = Contest(PEERS, speeds, case, paths, texts)
    for runtime in case.runtimes:
        for job, target in zip(JOBS, runtime.targets, strict=True):
            table.speed(f"{case.name}, {runtime.name}: {job}", contest.times(job, runtime.name), target)
    report_files(table, case, paths, texts[LINE][:2000] + texts[DOCUMENT][:100])


def unseen_texts(held_out: Path) -> dict[str, list[str]]:
    """The start of each line, and documents made of the rests. A document is in one language."""
    lines = [line.split() for line in held_out.read_text("utf-8").split("\n") if line]
    lines.sort(key=lambda words: words[0].rpartition("_")[0])
    rests = [word for words in lines for word in words[1 + LINE_WORDS :]]
    starts = range(0, len(rests) - DOCUMENT_WORDS, DOCUMENT_WORDS)
    texts = {
        LINE: list(dict.fromkeys(" ".join(words[1 : 1 + LINE_WORDS])[:80] for words in lines if words[1:])),
        DOCUMENT: [" ".join(rests[start : start + DOCUMENT_WORDS]) for start in starts],
    }
    for kind in texts.values():
        random.Random(0).shuffle(kind)
    return texts


def path_for(runtime: str, source: Path) -> Path:
    if runtime == "in place":
        return source
    return built(source, predict_only=True) if runtime == "predict_only" else built(source)


def calls_of(runtime: str, path: Path) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """For one text, and for a batch."""
    if runtime in PEERS:
        model = peers.load(runtime).load_model(str(path))
        if runtime == "fasttext-new":
            return model.predict, partial(model.predict_batch, threads=1)
        return model.predict, model.predict
    if runtime == "adapter":
        model = ftstore.fasttext.load_model(path, threads=1)
        return model.predict, model.predict
    model = ftstore.open(path)
    return model.predict, partial(model.predict, threads=1)


def one_at_a_time(predict: Callable[[str], Any], texts: list[str]) -> None:
    for text in texts:
        predict(text)


def speeds(peer: str, case: Case, paths: dict[str, Path], texts: dict[str, list[str]]) -> Races:
    singly, batched = {}, {}
    for runtime, path in (paths | {peer: case.source}).items():
        predict, batched[runtime] = calls_of(runtime, path)
        singly[runtime] = partial(one_at_a_time, predict)
    races = {}
    for kind, count in case.sizes.items():
        count = pick(count, toy=5)
        warming, *parts = (texts[kind][n * count : (n + 1) * count] for n in range(1 + 2 * ROUNDS))
        race_on_new_input(batched, [warming])  # maps the pages
        races[kind] = race_on_new_input(singly, parts[:ROUNDS])
        races[f"{kind} in a batch"] = race_on_new_input(batched, parts[ROUNDS:])
    return races


def report_files(table: Table, case: Case, paths: dict[str, Path], sample: list[str]) -> None:
    truth = np.minimum(np.ravel(peers.load("fasttext").load_model(str(case.source)).predict(sample)[1]), 1)

    def changes(path: Path) -> np.ndarray:
        return np.abs(np.minimum([pairs[0][1] for pairs in ftstore.open(path).predict(sample)], 1) - truth)

    same = int(np.sum(changes(case.source) <= SAME_PROBABILITY))
    table.answers(f"{case.name}, in place: top probabilities that are fasttext's", same, len(sample))
    for runtime in [name for name in ("built", "predict_only") if name in paths]:
        what, path = f"{case.name}, {runtime}", paths[runtime]
        target = None if case.name == "Wide" else at_most(SAME_PROBABILITY)  # its build is not lossless
        table.figure(f"{what}: largest change of the top probability", changes(path).max(), number, target)
        table.figure(f"{what}: file", path.stat().st_size, size)
        smaller = case.source.stat().st_size / path.stat().st_size
        target = at_least(80) if runtime == "predict_only" else None
        table.figure(f"{what}: smaller than its source", smaller, factor, target)
        private, opening = isolated(footprint, path, sample)
        table.figure(f"{what}: private memory", private, size, at_most(2 * MB))
        table.figure(f"{what}: opening, to the first prediction", opening, duration, at_most(2e-3))


def footprint(path: Path, texts: list[str]) -> tuple[int, float]:
    before = memory()
    with ftstore.open(path) as model:
        for start in range(0, len(texts), 100):
            model.predict(texts[start])
            model.predict(texts[start : start + 100], threads=1)
        private = memory() - before
    return private, typical(lambda: ftstore.open(path).predict(texts[0]), 51)


def report_small_files(table: Table) -> None:
    """ftstore gets the size that `quantize` came to."""
    fasttext, chapters = peers.load("fasttext"), models.CHAPTERS
    lines = [line.split(" ", 1) for line in chapters.test.read_text("utf-8").split("\n") if line]
    truth, texts = np.array([label for label, _ in lines]), [text for _, text in lines]

    def their_accuracy(path: Path) -> float:
        return np.mean(np.ravel(fasttext.load_model(str(path)).predict(texts)[0]) == truth)

    dense = their_accuracy(chapters.model)
    with models.scratch() as folder:
        ftz, fts = folder / "cut.ftz", folder / "cut.fts"
        for cutoff in CUTOFFS:
            with Stopwatch(wall) as watch:
                model = fasttext.load_model(str(chapters.model))
                model.quantize(cutoff=cutoff, qnorm=True, verbose=0)
                model.save_model(str(ftz))
            budget, theirs = ftz.stat().st_size, their_accuracy(ftz)
            for label, corpus in {"`size`": None, "`size` and `corpus`": chapters.train}.items():
                report = ftstore.build(chapters.model, fts, size=budget, corpus=corpus)
                ours = np.mean([pairs[0][0] for pairs in ftstore.open(fts).predict(texts)] == truth)
                what, beside = (
                    f"Chapters at {size(budget)}, with {label}",
                    {"`quantize`": theirs, "dense": dense},
                )
                table.figure(f"{what}: accuracy", ours, share, at_least(theirs), beside)
                table.speed(f"{what}: build", {OURS: report.seconds, "`quantize`": watch.seconds}, 5)
