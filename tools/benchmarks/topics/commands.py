"""The commands beside the `fasttext` program, and their start-up beside importing numpy.

fasttext needs minutes for a million lines, so it gets the first of them and its time is scaled up.
"""

import csv
import json
import sys
from collections.abc import Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from tools.benchmarks import models, peers, queries
from tools.benchmarks.cache import built
from tools.benchmarks.processes import FTSTORE, Command, run_command
from tools.benchmarks.scale import TOY, file_size, pick
from tools.benchmarks.table import OURS, Table, at_most, duration, factor, size
from tools.benchmarks.timing import Stopwatch, race, timed, wall

NEEDS = ("pyarrow",)
PEER = "the fasttext program"
LINES = pick(1_000_000, toy=1000)
START_UP = 1.25  # little more than importing numpy


def run(table: Table) -> None:
    english = built(models.ENGLISH, size=file_size(28))
    lines = list(islice(cycle(queries.sentences(pick(400_000, toy=400))), LINES))
    with models.scratch() as folder:
        report_start_up(table, english, folder)
        report_embed(table, english, lines, folder)
        report_others(table, english, lines, folder)


def saved(lines: Sequence[str], path: Path) -> Path:
    path.write_text("".join(line + "\n" for line in lines), "utf-8")
    return path


def first_and_rest(command: Command, lines: Sequence[str], sample: int, folder: Path) -> tuple[float, float]:
    """The seconds for one line, and those that all the others add, from a run on `sample` of them."""
    inputs = {
        "one": saved(lines[:1], folder / "one.txt"),
        "sample": saved(lines[:sample], folder / "some.txt"),
    }
    jobs = {name: partial(run_command, command, path) for name, path in inputs.items()}
    seconds = race(jobs, turns=2, repeats=1, clock=wall)
    return seconds["one"], (seconds["sample"] - seconds["one"]) * max(len(lines) / sample, 1)


def report_start_up(table: Table, english: Path, folder: Path) -> None:
    word = saved(["house"], folder / "word.txt")
    commands: dict[str, Command] = {
        "numpy": [sys.executable, "-c", "import numpy"],
        "embed": [*FTSTORE, "embed", english],
        "predict": [*FTSTORE, "predict", built(models.LANGUAGE_ID)],
        "similar": [*FTSTORE, "similar", english, "house"],
        "info": [*FTSTORE, "info", english],
        "verify": [*FTSTORE, "verify", english],
    }
    jobs = {name: partial(run_command, command, word) for name, command in commands.items()}
    seconds = race(jobs, turns=15, repeats=1, clock=wall)
    numpy = seconds.pop("numpy")
    for name, ours in seconds.items():
        table.figure(f"`{name}`, from start to exit", ours, duration, beside={"`import numpy`": numpy})
    table.figure("`embed` against that import", seconds["embed"] / numpy, factor, at_most(START_UP))
    if not TOY:  # it has no smaller size
        table.figure("`demo`", timed(lambda: run_command([*FTSTORE, "demo"]), wall), duration, at_most(30))


def report_embed(table: Table, english: Path, lines: list[str], folder: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    theirs = None
    if peers.installed(PEER):
        command = ["fasttext", "print-sentence-vectors", models.ENGLISH]
        theirs = sum(first_and_rest(command, lines, LINES // 25, folder))
    text = saved(lines, folder / "in.txt")
    saved([json.dumps({"text": line}) for line in lines], folder / "in.jsonl")
    pq.write_table(pa.table({"text": lines}), folder / "in.parquet")
    with open(folder / "in.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate(lines)])

    one_thread = ["--threads", 1]
    column = ["-c", "text", *one_thread]
    jobs: dict[str, Command] = {
        "lines to text": [text, *one_thread],
        "lines to .npy": [text, *one_thread, "-o", folder / "one.npy"],
        "lines to .npy, on all cores": [text, "-o", folder / "out.npy"],
        "JSON Lines to JSON Lines": [folder / "in.jsonl", *column, "--to", "jsonl"],
        "CSV to .npy": [folder / "in.csv", *column, "-o", folder / "out.npy"],
        "Parquet to Parquet": [folder / "in.parquet", *column, "-o", folder / "out.parquet"],
    }
    for name, flags in jobs.items():
        with Stopwatch(wall) as watch:
            peak = run_command([*FTSTORE, "embed", english, *flags], watch=True)
        table.speed(f"`embed`, {len(lines):,} {name}", {OURS: watch.seconds, PEER: theirs}, 5)
        table.figure("its peak private memory", peak, size)
    from_lines, from_csv = (np.load(folder / name, mmap_mode="r")[::100] for name in ("one.npy", "out.npy"))
    same = int((from_lines == from_csv).all(axis=1).sum())
    table.answers("sampled vectors that are the same from lines and from CSV", same, len(lines[::100]))


def report_others(table: Table, english: Path, lines: list[str], folder: Path) -> None:
    many = pick(300_000, toy=300)
    words, asked = queries.running_text(many), queries.vocabulary(pick(1000, toy=100))
    # A name, the input, both commands, and how much of the input fasttext gets.
    jobs: list[tuple[str, Sequence[str], Command, Command, int]] = [
        (
            "`embed --words`",
            words,
            ["embed", english, "--words"],
            ["print-word-vectors", models.ENGLISH],
            60_000,
        ),
        ("`similar`", asked, ["similar", english], ["nn", models.ENGLISH], 100),
    ]
    for source in (models.LANGUAGE_ID, models.CHAPTERS.model):
        commands = ["predict", built(source)], ["predict-prob", source, "-"]
        jobs.append((f"`predict` with {source.name}", lines[:many], *commands, many))
    for name, texts, ours, theirs, sample in jobs:
        first, rest = first_and_rest([*FTSTORE, *ours, "--threads", 1], texts, len(texts), folder)
        their_first = their_rest = None
        if peers.installed(PEER):
            their_first, their_rest = first_and_rest(["fasttext", *theirs], texts, sample, folder)
        table.speed(f"{name}: the first line", {OURS: first, PEER: their_first}, 2)
        table.speed(f"{name}: {len(texts):,} more", {OURS: rest, PEER: their_rest}, 2)
