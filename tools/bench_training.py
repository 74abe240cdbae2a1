"""Training against gensim, fasttext and fasttext-new: time, quality over three seeds, and memory.

Each peer's run is kept in the cache's `training` folder, as the peers take hours on the whole corpus.
"""

import argparse
import json
import sys
import tempfile
import time
from collections import Counter
from functools import cache
from importlib import import_module
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import models
import numpy as np
from harness import duration, isolated, memory_mb, print_table, verdict

import ftstore
from ftstore import builder
from ftstore.io.disk import Scratch
from ftstore.model import Model
from ftstore.sources import open_source

FOLDER = models.CACHE / "training"
WEB = models.CACHE / "en_core_web_lg"
METHODS, SEEDS, PEERS = ("skipgram", "cbow"), (1, 2, 3), ("gensim", "fasttext", "fasttext_new")
SPEEDUP, LEE_MB = 4, 150
QUALITY_DIM, ANALOGY_WORDS, COMMON_WORDS, RARE_QUERIES = 100, 15_000, 5_000, 2_000
RARE = {"rare words": range(5, 11), "unseen words": range(1, 5)}  # by their count; min_count is 5


class Run(NamedTuple):
    part: str
    trainer: str
    method: str
    dim: int
    seed: int
    every: int
    epochs: int
    threads: int
    buckets: int


def corpus_of(every: int) -> Path:
    if not (path := FOLDER / f"every-{every}.txt").exists():
        FOLDER.mkdir(exist_ok=True)
        with models.CORPUS.open("rb") as lines:
            path.write_bytes(b"".join(islice(lines, every - 1, None, every)))
    return path


def trained(run: Run, folder: str) -> tuple[Any, float, float]:
    """The model, and the seconds of its training and its build. One thread is timed by its CPU time."""
    corpus, clock = str(corpus_of(run.every)), time.process_time if run.threads == 1 else time.perf_counter
    sys.path.append(str(models.PEERS["fasttext-new"]))
    module = import_module("gensim.models" if run.trainer == "gensim" else run.trainer)
    start = clock()
    if run.trainer == "ftstore":
        options = {
            name: getattr(run, name) for name in ("method", "dim", "seed", "epochs", "threads", "buckets")
        }
        # Stop before the build: the peers' vectors are not compressed either.
        with patch.object(builder, "build") as build:
            ftstore.train(corpus, f"{folder}/m.fts", **options)
        seconds, source = clock() - start, build.call_args.args[0]
        if run.part == "build":
            builder.build(source, f"{folder}/m.fts", threads=run.threads)
        return Model.over(source.contents), seconds, clock() - start - seconds
    if run.trainer == "gensim":
        options = {"vector_size": run.dim, "epochs": run.epochs, "workers": run.threads, "seed": run.seed}
        model = module.FastText(
            corpus_file=corpus, sg=int(run.method == "skipgram"), bucket=run.buckets, **options
        ).wv
    else:
        options = {"model": run.method, "dim": run.dim, "epoch": run.epochs, "thread": run.threads}
        if run.trainer == "fasttext":  # which takes no seed as an argument
            module.FastText.unsupervised_default["seed"] = run.seed
        model = module.train_unsupervised(corpus, lr=0.025, t=1e-3, bucket=run.buckets, verbose=0, **options)
    return model, clock() - start, 0


def units(model: Any, words: Any) -> np.ndarray:
    rows = np.array([model[word] for word in words])
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-20)


def scores(model: Any, every: int) -> dict[str, float]:
    from gensim.test.utils import datapath
    from scipy.stats import spearmanr

    def rows_of(name: str) -> list[list[str]]:
        lines = Path(datapath(name)).read_text("utf-8").lower().splitlines()
        return [line.split() for line in lines if line[0] not in "#:"]

    found, counts = {}, Counter(corpus_of(every).read_text("utf-8").split())
    for name, file in [("WordSim353", "wordsim353.tsv"), ("SimLex999", "simlex999.txt")]:
        first, second, human = zip(*rows_of(file), strict=True)
        found[name] = spearmanr((units(model, first) * units(model, second)).sum(1), np.array(human, float))[
            0
        ]
    ranks = {word: rank for rank, (word, _) in enumerate(counts.most_common(ANALOGY_WORDS))}
    asked = np.array(
        [[*map(ranks.get, row)] for row in rows_of("questions-words.txt") if ranks.keys() >= {*row}]
    )
    table = units(model, ranks)
    fits = (table[asked[:, 1]] - table[asked[:, 0]] + table[asked[:, 2]]) @ table.T
    np.put_along_axis(fits, asked[:, :3], -np.inf, axis=1)
    found["analogies"] = np.mean(fits.argmax(1) == asked[:, 3])
    # The mean reciprocal rank, among common words, of the one that web-trained vectors put nearest.
    web = Model.over(open_source(WEB, Scratch()).contents)
    common = [word for word in islice(ranks, COMMON_WORDS) if word in web]
    for name, span in RARE.items():
        words = [word for word, count in counts.items() if count in span and word in web]
        words = words[:: max(len(words) // RARE_QUERIES, 1)]
        answers = (units(web, words) @ units(web, common).T).argmax(1)
        fits = units(model, words) @ units(model, common).T
        found[name] = np.mean(1 / (fits >= np.take_along_axis(fits, answers[:, None], 1)).sum(1))
    return {name: float(score) for name, score in found.items()}


def measure(run: Run) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        model, seconds, build = trained(run, folder)
        return {
            "seconds": seconds,
            "build": build,
            "scores": run.part == "quality" and scores(model, run.every),
        }


@cache
def result(run: Run) -> dict[str, Any]:
    if run.trainer == "ftstore":
        return isolated(measure, run)
    if not (path := FOLDER / f"{'-'.join(map(str, run))}.json").exists():
        path.write_text(json.dumps(isolated(measure, run)))
    return json.loads(path.read_text())


def lee_peak_mb(corpus: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        ftstore.train(corpus, f"{folder}/lee.fts")
    return memory_mb("VmHWM")


def report_time(dims: list[int], *setting: int) -> None:
    rows = []
    for dim, method in product(dims, METHODS):
        *peers, ours = (
            result(Run("time", name, method, dim, SEEDS[0], *setting)) for name in (*PEERS, "ftstore")
        )
        ratio = min(peer["seconds"] for peer in peers) / ours["seconds"]
        times = [duration(run["seconds"]) for run in (*peers, ours)]
        rows.append([method, dim, *times, f"{ratio:.1f}×", verdict(ratio >= SPEEDUP)])
    print_table(["method", "dim", *PEERS, "ftstore", "speed-up", f"{SPEEDUP}×"], rows)


def report_quality(*setting: int) -> None:
    rows, names = [], ("gensim", "fasttext", "ftstore")
    for method in METHODS:
        runs = [
            [result(Run("quality", name, method, QUALITY_DIM, seed, *setting))["scores"] for seed in SEEDS]
            for name in names
        ]
        for task in runs[0][0]:
            *peers, ours = ([run[task] for run in seeds] for seeds in runs)
            best = max(peers, key=np.mean)
            cells = [f"{np.mean(values):.3f} ± {np.ptp(values) / 2:.3f}" for values in (*peers, ours)]
            rows.append([method, task, *cells, verdict(np.mean(ours) >= min(best))])
    print_table(["method", "mean ± half the range", *names, "no worse"], rows)


def report_build(dims: list[int], *setting: int) -> None:
    runs = {dim: result(Run("build", "ftstore", METHODS[0], dim, SEEDS[0], *setting)) for dim in dims}
    rows = [[dim, duration(run["seconds"]), duration(run["build"])] for dim, run in runs.items()]
    print_table(["dim", "skipgram training", "the default build that follows"], rows)


def report_memory() -> None:
    from gensim.test.utils import datapath

    peak = isolated(lee_peak_mb, datapath("lee_background.cor"), threads=2)
    print(f"Lee corpus, with its build: {peak:.0f} MB. Under {LEE_MB} MB: {verdict(peak < LEE_MB)}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=["time", "quality", "build", "memory"])
    parser.add_argument("--every", type=int, default=5, help="train on one line in so many")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--buckets", type=int, default=2_000_000)
    parser.add_argument("--dims", type=int, nargs="+", default=[100, 300])
    args = parser.parse_args()
    corpus_of(args.every)
    setting = (args.every, args.epochs, args.threads, args.buckets)
    if "time" in args.parts:
        report_time(args.dims, *setting)
    if "quality" in args.parts:
        report_quality(*setting)
    if "build" in args.parts:
        report_build(args.dims, *setting)
    if "memory" in args.parts:
        report_memory()


if __name__ == "__main__":
    main()
