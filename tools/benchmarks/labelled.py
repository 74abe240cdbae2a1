"""Labelled data sets, and what the peers reach on them. The peers are slow, so their figures are kept."""

import json
import os
import random
import threading
import time
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tools.benchmarks import cache, models, peers
from tools.benchmarks.prepare import FASTTEXT_THREADS
from tools.benchmarks.processes import isolated, memory
from tools.benchmarks.scale import TOY, pick
from tools.benchmarks.timing import Stopwatch

PREFIX = "__label__"
AUTOTUNE_SECONDS = 300
AUTOTUNE_STARTS, TIMER_CHECK_SECONDS = 20, 1
MOST_HELD_OUT = 5000
# On fewer threads, fastText leaves part of a small matrix as malloc gave it, and may stop at a NaN.
SETTINGS = {"verbose": 0} | pick({"thread": 1}, toy={"thread": FASTTEXT_THREADS, "dim": 8, "bucket": 5000})
Figures = dict[str, Any]


class DataSet(NamedTuple):
    name: str
    train: Path
    test: Path


def named(name: str) -> DataSet:
    if name == "quality":
        return DataSet(name, models.QUALITY.train, models.QUALITY.test)
    return DataSet(name, *(models.FOLDER / "labelled" / f"{name}.{part}" for part in ("train", "test")))


def read(path: Path) -> tuple[list[str], list[list[str]]]:
    rows = [line.split(" ") for line in path.read_text("utf-8").split("\n") if line]
    texts = [" ".join(token for token in row if not token.startswith(PREFIX)) for row in rows]
    return texts, [[token for token in row if token.startswith(PREFIX)] for row in rows]


def judged(predict: Callable[[str], dict[str, float]], test: Path) -> Figures:
    """By the same code for every library. `predict` gives labels and their probabilities, best first."""
    right, losses = [], []
    texts, truths = read(test)
    for text, truth in zip(texts, truths, strict=True):
        found = predict(text)
        right.append(next(iter(found), None) in truth)
        losses.append(-np.log(max(found.get(truth[0], 0), 1e-5)))
    has_one_label_each = all(len(truth) == 1 for truth in truths)
    return {"p1": float(np.mean(right)), "log_loss": float(np.mean(losses)) if has_one_label_each else None}


def judged_fasttext(model: Any, test: Path) -> Figures:
    def predict(text: str) -> dict[str, float]:
        (labels,), (probabilities,) = model.predict([text], k=-1)
        return dict(zip(labels, probabilities, strict=True))

    return judged(predict, test)


def _in_fresh_process(function: Callable[..., Figures], *arguments: Any) -> Figures:
    # On one thread fastText leaves most of a matrix as malloc gave it, and only a mapping is all zeros.
    os.environ["MALLOC_MMAP_THRESHOLD_"] = "16384"
    try:
        return isolated(function, *arguments)
    finally:
        del os.environ["MALLOC_MMAP_THRESHOLD_"]


def autotuned(data: DataSet) -> Figures:
    """Delete its file to tune again. Run it on an idle machine, since fastText goes by the wall clock."""
    path = models.FOLDER / "autotune" / f"{data.name}.json"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(autotune(data, AUTOTUNE_SECONDS)))
    return json.loads(path.read_text())


def autotune(data: DataSet, seconds: int) -> Figures:
    lines = data.train.read_bytes().splitlines(keepends=True)
    random.Random(0).shuffle(lines)
    held_out = min(len(lines) // 10, MOST_HELD_OUT)
    with models.scratch() as folder:
        (folder / "valid").write_bytes(b"".join(lines[:held_out]))
        (folder / "fit").write_bytes(b"".join(lines[held_out:]))
        for _ in range(AUTOTUNE_STARTS - 1):
            with suppress(BrokenProcessPool):
                return _in_fresh_process(_autotune, folder, data.test, seconds)
        return _in_fresh_process(_autotune, folder, data.test, seconds)


def _autotune(folder: Path, test: Path, seconds: int) -> Figures:
    library = peers.load("fasttext")
    tuning = {"autotuneValidationFile": str(folder / "valid"), "autotuneDuration": seconds}
    if TOY:  # with only a moment on a busy machine, no trial would finish
        tuning = {}
    else:
        threading.Thread(target=_exit_if_timer_stopped, args=(_threads(),), daemon=True).start()
    model = library.train_supervised(str(folder / "fit"), **tuning, **SETTINGS)
    chosen = {name: getattr(model, name) for name in ("dim", "epoch", "lr", "wordNgrams", "minn", "maxn")}
    return judged_fasttext(model, test) | {"args": chosen}


def _threads() -> int:
    return len(os.listdir("/proc/self/task"))


def _exit_if_timer_stopped(threads_before: int) -> None:
    """fastText starts its timer's thread before it sets the flag that keeps that thread going.

    If the thread runs at once, as it often does on a busy machine, it ends, and the search never does.
    """
    time.sleep(TIMER_CHECK_SECONDS)
    if _threads() < threads_before + 2:  # this one and the timer
        os._exit(1)


def by_fasttext(peer: str, data: DataSet, **settings: float) -> Figures:
    """Seconds from the file to a model on disk, peak memory and accuracy."""
    return json.loads(_kept_fasttext(peer, data.train, data.test, **settings).read_text())


@cache.kept("figures.json", made_by=())
def _kept_fasttext(target: Path, peer: str, train: Path, test: Path, **settings: float) -> None:
    target.write_text(json.dumps(_in_fresh_process(_train_fasttext, peer, train, test, settings)))


def _train_fasttext(peer: str, train: Path, test: Path, settings: dict[str, float]) -> Figures:
    library = peers.load(peer)
    with models.scratch() as folder, Stopwatch() as watch:
        model = library.train_supervised(str(train), **settings | SETTINGS)
        model.save_model(str(folder / "model.bin"))
    return {"seconds": watch.seconds, "memory": memory("VmHWM"), "p1": model.test(str(test))[1]}


def by_liblinear(data: DataSet) -> Figures:
    return json.loads(_kept_liblinear(data.train, data.test).read_text())


@cache.kept("figures.json", made_by=())
def _kept_liblinear(target: Path, train: Path, test: Path) -> None:
    """Each label against the rest, on tf-idf of words, pairs and 2 to 5 characters."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_union
    from sklearn.svm import LinearSVC

    (texts, labels), (asked, truths) = read(train), read(test)
    features = make_union(
        TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
    )
    known, unknown = features.fit_transform(texts), features.transform(asked)
    names = sorted({name for own in labels for name in own})
    scores = [
        LinearSVC(C=0.5, tol=0.01).fit(known, [name in own for own in labels]).decision_function(unknown)
        for name in names
    ]
    right = [names[best] in truth for best, truth in zip(np.argmax(scores, axis=0), truths, strict=True)]
    target.write_text(json.dumps({"p1": float(np.mean(right))}))
