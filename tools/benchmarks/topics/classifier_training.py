"""Training classifiers with no options, beside a tuned fastText, liblinear and fasttext-new."""

from functools import partial
from pathlib import Path

import ftstore
import ftstore.fasttext
from tools.benchmarks import labelled, models, peers
from tools.benchmarks.labelled import DataSet, Figures
from tools.benchmarks.processes import isolated, memory, private_memory_samples
from tools.benchmarks.scale import pick
from tools.benchmarks.table import OURS, Table, at_least, at_most, duration, factor, number, size
from tools.benchmarks.timing import Stopwatch, race, wall

NEEDS = ("fasttext", "sklearn")
PEER = "fasttext-new"
SETS = pick(("trec", "sst5", "clinc", "cooking", "quality", "languages"), toy=("quality",))
QUICK_ENOUGH = 2.0  # seconds
LIBLINEAR_SLACK = 0.01
PAIRS = {"wordNgrams": 2, "epoch": 5}
FOR_LANGUAGES = {"dim": 64, "minn": 2, "maxn": 5, "epoch": 10, "lr": 1.0, "bucket": 1_000_000}


def run(table: Table) -> None:
    for name in SETS:
        report_defaults(table, labelled.named(name))
    report_pairs(table, labelled.named("quality"))
    report_growth(table, labelled.named("quality"))


def report_defaults(table: Table, data: DataSet) -> None:
    ours, tuned = isolated(with_no_options, data), labelled.autotuned(data)
    rivals = {"autotuned fastText": tuned["p1"], "liblinear": labelled.by_liblinear(data)["p1"]}
    floor = max(tuned["p1"], rivals["liblinear"] - LIBLINEAR_SLACK)
    table.figure(f"{data.name}: precision at 1", ours["p1"], number, at_least(floor), beside=rivals)
    if ours["log_loss"] is not None:
        rival = {"autotuned fastText": tuned["log_loss"]}
        table.figure(f"{data.name}: log loss", ours["log_loss"], number, at_most(tuned["log_loss"]), rival)
    table.figure(f"{data.name}: the file", ours["size"], size)
    if not peers.installed(PEER):
        table.absent(f"{data.name}: time", PEER)
        return
    seconds = labelled.by_fasttext(PEER, data, wordNgrams=2, epoch=25)["seconds"]
    limit = at_most(max(seconds, QUICK_ENOUGH))
    table.figure(f"{data.name}: time", ours["seconds"], duration, limit, {f"{PEER}, 25 epochs": seconds})
    if data.name == "languages":
        theirs = labelled.by_fasttext(PEER, data, **FOR_LANGUAGES)
        table.speed("languages: time, with characters", {OURS: ours["seconds"], PEER: theirs["seconds"]}, 2)
        table.figure("its precision at 1", ours["p1"], number, at_least(theirs["p1"]), {PEER: theirs["p1"]})


def with_no_options(data: DataSet) -> Figures:
    with models.scratch() as folder:
        with Stopwatch() as watch:
            report = ftstore.train_classifier(data.train, folder / "model.fts", threads=1)
        with ftstore.open(report.target) as model:
            figures = labelled.judged(lambda text: dict(model.predict(text, k=-1)), data.test)
    return figures | {"seconds": watch.seconds, "size": report.size}


def report_pairs(table: Table, data: DataSet) -> None:
    ours, what = isolated(with_pairs, data), f"{data.name}, word pairs and 5 epochs"
    if not peers.installed(PEER):
        table.absent(what, PEER)
        return
    theirs = labelled.by_fasttext(PEER, data, **PAIRS)
    table.speed(what, {OURS: ours["seconds"], PEER: theirs["seconds"]}, 5)
    table.figure("its memory", ours["memory"], size, at_most(theirs["memory"] / 5), {PEER: theirs["memory"]})
    table.figure("its precision at 1", ours["p1"], number, at_least(theirs["p1"]), {PEER: theirs["p1"]})


def with_pairs(data: DataSet) -> Figures:
    with models.scratch() as folder, Stopwatch() as watch:
        model = ftstore.fasttext.train_supervised(data.train, thread=1, wordNgrams=2, epoch=5)
        model.save_model(folder / "model.bin")
    return {"seconds": watch.seconds, "memory": memory("VmHWM"), "p1": model.test(data.test)[1]}


def report_growth(table: Table, data: DataSet) -> None:
    table.figure("two threads against one", isolated(gain_of_two_threads, data.train), factor, at_least(1.7))
    with models.scratch() as folder:
        (folder / "tenfold.txt").write_bytes(data.train.read_bytes() * 10)
        once, tenfold = (isolated(cost_of, path) for path in (data.train, folder / "tenfold.txt"))
    table.figure("ten times the texts: time", tenfold["seconds"] / once["seconds"], factor, at_most(11))
    table.figure("its private memory", tenfold["memory"] / once["memory"], factor, at_most(1.5))


def gain_of_two_threads(path: Path) -> float:
    with models.scratch() as folder:
        train = partial(ftstore.train_classifier, path, folder / "model.fts")
        times = race({str(n): partial(train, threads=n) for n in (1, 2)}, turns=2, repeats=1, clock=wall)
    return times["1"] / times["2"]


def cost_of(path: Path) -> Figures:
    """With fixed epochs, since repeated texts would keep the held-out loss falling."""
    with private_memory_samples() as samples, Stopwatch() as watch:
        ftstore.fasttext.train_supervised(path, thread=1, wordNgrams=2, epoch=5)
    return {"seconds": watch.seconds, "memory": max(samples)}
