"""Builds on two cores: what they keep, their time and memory, and how those grow with the model."""

from pathlib import Path
from typing import Any

import ftstore
from tools.benchmarks import cache, made_up, models, peers, pruning
from tools.benchmarks.processes import isolated, keep_to_cores, private_memory_samples
from tools.benchmarks.scale import GB, MB, file_size, pick
from tools.benchmarks.table import OURS, Table, at_most, duration, factor, size
from tools.benchmarks.timing import Stopwatch, timed, wall

NEEDS = ("gensim",)
CORES = 2
LOSSLESS_SPEEDUPS = {"binary": 2, "text": 5}


def run(table: Table) -> None:
    keep_to_cores(CORES)
    report_build(table, "English", models.ENGLISH)
    report_build(table, "English at 28 MB, every word", models.ENGLISH, size=file_size(28), min_words="all")
    sized = {
        megabytes: report_build(
            table, f"English at {megabytes} MB", models.ENGLISH, size=file_size(megabytes)
        )
        for megabytes in (28, 14, 7)
    }
    seconds = {OURS: sized[14], pruning.PEER: None}
    if peers.installed(pruning.PEER):
        seconds[pruning.PEER] = isolated(peer_seconds, threads=CORES)
    table.speed("English at 14 MB, beside loading it and the default pruning", seconds, 2)
    report_build(table, "German", models.GERMAN)
    report_build(table, "Russian", models.RUSSIAN)
    report_untrained(table)

    rows, most = made_up.FULL_SCALE_ROWS, 1500 * MB
    quarter = report_build(
        table, "a quarter of full scale", made_up.model(rows // 4), most, size=file_size(25)
    )
    full = report_build(table, "full scale", made_up.model(rows), most, size=file_size(100))
    table.figure("time for four times the model", full / quarter, factor, at_most(4))
    report_default_growth(table)

    for format, target in LOSSLESS_SPEEDUPS.items():
        report_lossless(table, format, target)


def report_build(table: Table, name: str, source: Path, most_memory: int = GB, **options: Any) -> float:
    report, seconds, peak = isolated(build, source, options, threads=CORES)
    table.figure(f"{name}: file", report.size, size, beside={"the source": report.source_size})
    table.figure(f"{name}: words", report.words, beside={"the source": report.source_words})
    for kind, overlap in (report.neighbours or {}).items():
        table.figure(f"{name}: top-10, {kind}", overlap)
    table.figure(f"{name}: time", seconds, duration)
    table.figure(f"{name}: peak private memory", peak, size, at_most(most_memory))
    return seconds


def report_untrained(table: Table) -> None:
    """Default builds of models most of whose buckets training never touched."""
    for name, source, most_bytes in [
        ("Web German", models.WEB_GERMAN, 240 * MB),
        ("Lee", lee_model(), 10 * MB),
    ]:
        report, seconds = isolated(build_on_one_core, source)
        table.figure(
            f"{name}: file", report.size, size, at_most(most_bytes), {"the source": report.source_size}
        )
        table.figure(f"{name}: untrained n-grams left out", report.untrained_ngrams)
        table.figure(f"{name}: processor time", seconds, duration, at_most(60))


def report_default_growth(table: Table) -> None:
    rows = made_up.FULL_SCALE_ROWS
    _, quarter = isolated(build_on_one_core, made_up.model(rows // 4))
    _, full = isolated(build_on_one_core, made_up.model(rows))
    table.figure("full scale, default: processor time", full, duration, beside={"a quarter of it": quarter})
    table.figure("default: processor time for four times the model", full / quarter, factor, at_most(4))


@cache.kept("lee.bin", made_by=())
def lee_model(path: Path) -> None:
    """gensim's FastText with its defaults, on the news stories that come with it."""
    from gensim.models.fasttext import FastText, save_facebook_model
    from gensim.test.utils import datapath

    model = FastText(
        corpus_file=datapath("lee_background.cor"),
        bucket=pick(2_000_000, toy=2000),
        min_count=pick(5, toy=100),
    )
    save_facebook_model(model, str(path))


def build_on_one_core(source: Path) -> tuple[Any, float]:
    build = ftstore.build
    with models.scratch() as folder, Stopwatch() as watch:
        report = build(source, folder / "timed.fts", threads=1)
    return report, watch.seconds


def build(source: Path, options: dict[str, Any]) -> tuple[Any, float, int]:
    build = ftstore.build  # imports the builder, which is not timed
    with models.scratch() as folder, private_memory_samples() as samples, Stopwatch(wall) as watch:
        report = build(source, folder / "timed.fts", **options)
    return report, watch.seconds, max(samples)


def peer_seconds() -> float:
    peers.load(pruning.PEER)
    with models.scratch() as folder:
        return timed(lambda: pruning.prune(folder / "pruned.bin", models.ENGLISH, pruning.USUAL), wall)


@cache.kept("word2vec", made_by=("ftstore",))
def word2vec_file(target: Path, source: Path, format: str) -> None:
    """As the word2vec tool would write it. The formats cannot hold words with white space."""
    model = ftstore.open(source)
    words = [word for word in model if word.split() == [word]]
    template = b"%.6f " * model.dim
    with target.open("wb") as file:
        file.write(b"%d %d\n" % (len(words), model.dim))
        for word in words:
            values = model[word].tobytes() if format == "binary" else template % tuple(model[word].tolist())
            file.write(word.encode() + b" " + values + b"\n")


def report_lossless(table: Table, format: str, target: float) -> None:
    path = word2vec_file(models.GERMAN, format)
    with path.open("rb") as file:  # so that both read it from the page cache
        while file.read(16 * MB):
            pass
    their_seconds, their_peak = isolated(gensim_loads, path, format)
    _, seconds, peak = isolated(build, path, {"codec": "float32"})
    what = f"German, lossless from {size(path.stat().st_size)} of word2vec {format}"
    table.speed(f"{what}, beside only loading it", {OURS: seconds, "gensim": their_seconds}, target)
    table.figure(f"{what}: peak private memory", peak, size, at_most(500 * MB), {"gensim": their_peak})


def gensim_loads(path: Path, format: str) -> tuple[float, int]:
    from gensim.models import KeyedVectors

    with private_memory_samples() as samples, Stopwatch(wall) as watch:
        KeyedVectors.load_word2vec_format(path, binary=format == "binary")
    return watch.seconds, max(samples)
