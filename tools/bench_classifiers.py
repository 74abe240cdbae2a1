"""Classifiers on one thread, beside the fastest of three runtimes: python tools/bench_classifiers.py [model]

Each runtime has a process of its own. They take turns, and none is given a text twice.
"""

import multiprocessing
import os
import random
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import harness
import models
import numpy as np
from harness import duration, verdict

PEERS = (*models.PEERS, "fasttext")
ROUNDS, LINE_WORDS, DOCUMENT_WORDS = 7, 12, 500
LINES, DOCUMENTS = "short lines", "documents"
ONE, BATCH = "one at a time", "in a batch"


class Case(NamedTuple):
    source: Path
    held_out: Path  # labelled lines that it was not trained on
    sizes: dict[str, int]  # texts in a round
    targets: dict[tuple[str, str], float]  # for a built file
    others: dict[str, dict[tuple[str, str], float]]  # more ways to run it, with their targets


def targets(one: float, batch: float) -> dict[tuple[str, str], float]:
    return {(kind, way): ratio for kind in (LINES, DOCUMENTS) for way, ratio in [(ONE, one), (BATCH, batch)]}


FIVEFOLD = {(DOCUMENTS, ONE): 5.0, (DOCUMENTS, BATCH): 5.0}
CASES = {
    "quality": Case(
        models.QUALITY,
        models.QUALITY_TEST,
        {LINES: 4000, DOCUMENTS: 400},
        FIVEFOLD,
        {"predict_only": FIVEFOLD},
    ),
    "lid": Case(
        models.LANGUAGE_ID,
        models.WIDE_TEST,
        {LINES: 1500, DOCUMENTS: 100},
        targets(2, 3),
        {"in place": targets(2, 3), "adapter": targets(2, 2)},
    ),
    "wide": Case(models.WIDE, models.WIDE_TEST, {LINES: 400, DOCUMENTS: 50}, targets(2, 2), {"in place": {}}),
}


def unseen_texts(case: Case) -> dict[str, list[str]]:
    """The start of each line, and documents made of the rests. A document is in one language."""
    lines = [line.split() for line in case.held_out.read_text("utf-8").split("\n") if line]
    lines.sort(key=lambda words: words[0].rpartition("_")[0])
    rests = [word for words in lines for word in words[1 + LINE_WORDS :]]
    starts = range(0, len(rests) - DOCUMENT_WORDS, DOCUMENT_WORDS)
    texts = {
        LINES: list(dict.fromkeys(" ".join(words[1 : 1 + LINE_WORDS])[:80] for words in lines if words[1:])),
        DOCUMENTS: [" ".join(rests[start : start + DOCUMENT_WORDS]) for start in starts],
    }
    for kind in texts.values():
        random.Random(0).shuffle(kind)
    return texts


def path_for(runtime: str, source: Path) -> Path:
    if runtime in (*PEERS, "in place"):
        return source
    return models.built(source, predict_only=True) if runtime == "predict_only" else models.built(source)


@cache
def loaded(runtime: str, path: Path) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The calls for one text and for a batch."""
    if runtime in models.PEERS:
        if not models.PEERS[runtime].is_dir():
            raise SystemExit(f"run: pip install --no-deps --target {models.PEERS[runtime]} {runtime}")
        sys.path.insert(0, str(models.PEERS[runtime]))
    if runtime == "fasttext-new":
        import fasttext_new

        model = fasttext_new.load_model(str(path))
        return model.predict, partial(model.predict_batch, threads=1)
    if runtime in PEERS:
        import fasttext

        model = fasttext.load_model(str(path))
        return model.predict, model.predict
    import ftstore.fasttext

    if runtime == "adapter":
        model = ftstore.fasttext.load_model(path, threads=1)
        return model.predict, model.predict
    model = ftstore.open(path)
    return model.predict, partial(model.predict, threads=1)


def seconds_each(runtime: str, path: Path, way: str, texts: list[str]) -> float:
    one, batch = loaded(runtime, path)
    start = time.process_time()
    if way == BATCH:
        batch(texts)
    else:
        for text in texts:
            one(text)
    return (time.process_time() - start) / len(texts)


def top_probabilities(runtime: str, path: Path, texts: list[str]) -> np.ndarray:
    found = loaded(runtime, path)[1](texts)
    return np.minimum(np.ravel(found[1]) if isinstance(found, tuple) else [pairs[0][1] for pairs in found], 1)


def footprint(path: Path, texts: list[str]) -> tuple[float, float]:
    """The private megabytes that predicting takes, and the seconds to open and predict once."""
    from ftstore import open as open_model

    before = harness.memory_mb()
    with open_model(path) as model:
        for start in range(0, len(texts), 100):
            model.predict(texts[start])
            model.predict(texts[start : start + 100], threads=1)
        private = harness.memory_mb() - before
    first = [harness.best_seconds(lambda: open_model(path).predict(texts[0]), 1) for _ in range(51)]
    return private, statistics.median(first)


def compare(name: str, case: Case) -> tuple[list[list[str]], list[list[str]]]:
    own, texts = {"built": case.targets, **case.others}, unseen_texts(case)
    paths = {runtime: path_for(runtime, case.source) for runtime in (*PEERS, *own)}
    speeds, facts = [], []
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        pools = {runtime: stack.enter_context(ProcessPoolExecutor(1, spawn)) for runtime in paths}

        def each(function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
            return {r: pool.submit(function, r, paths[r], *arguments).result() for r, pool in pools.items()}

        for kind, size in case.sizes.items():
            parts = (texts[kind][start : start + size] for start in range(0, len(texts[kind]), size))
            each(seconds_each, BATCH, next(parts))  # maps the pages
            for way in (ONE, BATCH):
                rounds = [each(seconds_each, way, next(parts)) for _ in range(ROUNDS)]
                usual = {runtime: statistics.median(times[runtime] for times in rounds) for runtime in paths}
                peer = min(PEERS, key=usual.__getitem__)
                for runtime, wanted in own.items():
                    ratio = statistics.median(times[peer] / times[runtime] for times in rounds)
                    target = wanted.get((kind, way))
                    judged = ["", ""] if target is None else [f"{target:g}×", verdict(ratio >= target)]
                    times = [f"{duration(usual[peer])} ({peer})", duration(usual[runtime]), f"{ratio:.1f}×"]
                    speeds.append([f"{name}, {runtime}: {kind}, {way}", *times, *judged])
        sample = texts[LINES][:2000] + texts[DOCUMENTS][:100]
        found = each(top_probabilities, sample)
    for runtime in [runtime for runtime in own if runtime != "adapter"]:
        what, path = f"{name}, {runtime}", paths[runtime]
        moved = np.abs(found[runtime] - found["fasttext"]).max()
        judged = ["", ""] if (name, runtime) == ("wide", "built") else ["0.0001", verdict(moved <= 1e-4)]
        facts.append([f"{what}: largest change of the top probability", f"{moved:.1e}", *judged])
        if runtime == "in place":
            continue
        ratio = case.source.stat().st_size / path.stat().st_size
        judged = ["80×", verdict(ratio >= 80)] if runtime == "predict_only" else ["", ""]
        facts.append([f"{what}: file", f"{path.stat().st_size / 1e6:.2f} MB, {ratio:.1f}× smaller", *judged])
        private, opening = harness.isolated(footprint, path, sample)
        facts.append([f"{what}: private memory", f"{private:.2f} MB", "under 2 MB", verdict(private < 2)])
        facts.append(
            [f"{what}: open and first prediction", duration(opening), "under 2 ms", verdict(opening < 2e-3)]
        )
    return speeds, facts


def main(names: tuple[str, ...] = ()) -> None:
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", RAYON_NUM_THREADS="1")
    for name in names or CASES:
        speeds, facts = compare(name, CASES[name])
        harness.print_table(["predict", "fastest peer", "ftstore", "ratio", "target", ""], speeds)
        harness.print_table(["", "measured", "target", ""], facts)


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
