"""Times the commands beside the `fasttext` program, and their start-up beside importing numpy.

fasttext needs minutes for a million lines, so it gets the first 40,000 and its time is scaled up.
Pass --full to give it all of them.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import models
import queries
from harness import duration, memory_mb, print_table, verdict

Command = Sequence[object]

MILLION = 1_000_000
START_UP_TARGET = 1.25  # "little more than importing numpy"
FTSTORE = [sys.executable, "-m", "ftstore"]


class Run(NamedTuple):
    seconds: float
    private_mb: float


def run(command: Command, stdin: Path | str = os.devnull, watch: bool = False) -> Run:
    """Output is discarded. Watching for the peak of private memory blurs the time by 20 ms."""
    peak, start = 0.0, time.perf_counter()
    with open(stdin, "rb") as source:
        process = subprocess.Popen(list(map(str, command)), stdin=source, stdout=subprocess.DEVNULL)
    while watch and process.poll() is None:
        with suppress(StopIteration):  # a process that has just ended has no memory lines
            peak = max(peak, memory_mb(pid=process.pid))
        time.sleep(0.02)
    if process.wait():
        raise SystemExit(f"failed: {command}")
    return Run(time.perf_counter() - start, peak)


def saved(lines: Sequence[str], path: Path) -> Path:
    path.write_text("".join(line + "\n" for line in lines), "utf-8")
    return path


def scaled(command: Command, lines: Sequence[str], sample: int, folder: Path) -> tuple[float, float]:
    """The seconds for one line, and those that all the others add, from a run on `sample` of them."""
    first = min(run(command, saved(lines[:1], folder / "first.txt")).seconds for _ in range(2))
    sample = len(lines) if "--full" in sys.argv else min(sample, len(lines))
    whole = run(command, saved(lines[:sample], folder / "sample.txt")).seconds
    return first, (whole - first) * len(lines) / sample


def start_up(english: Path, folder: Path) -> None:
    word = saved(["house"], folder / "word.txt")
    commands: dict[str, Command] = {
        "`import numpy`": [sys.executable, "-c", "import numpy"],
        "`embed` of one word": [*FTSTORE, "embed", english],
        "`predict` of one word": [*FTSTORE, "predict", models.built(models.LANGUAGE_ID)],
        "`similar` of one word": [*FTSTORE, "similar", english, "house"],
        "`info`": [*FTSTORE, "info", english],
        "`verify`": [*FTSTORE, "verify", english],
    }
    # Taking turns spreads any drift over all of them.
    rounds = [[run(command, word).seconds for command in commands.values()] for _ in range(15)]
    best = dict(zip(commands, map(min, zip(*rounds, strict=True)), strict=True))
    rows = []
    for name, seconds in best.items():
        ratio = seconds / best["`import numpy`"]
        judged = (
            [f"under {START_UP_TARGET}×", verdict(ratio < START_UP_TARGET)] if "embed" in name else ["", ""]
        )
        rows.append([name, duration(seconds), f"{ratio:.2f}×", *judged])
    demo = run([*FTSTORE, "demo"]).seconds
    rows.append(["`demo`", duration(demo), "", "under 30 s", verdict(demo < 30)])
    print_table(["start to exit", "time", "against numpy", "target", "verdict"], rows)


def million_lines(english: Path, lines: list[str], folder: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    peer = sum(scaled(["fasttext", "print-sentence-vectors", models.ENGLISH], lines, 40_000, folder))
    text = saved(lines, folder / "in.txt")
    saved([json.dumps({"text": line}) for line in lines], folder / "in.jsonl")
    pq.write_table(pa.table({"text": lines}), folder / "in.parquet")
    with open(folder / "in.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate(lines)])
    one = ["--threads", 1]
    jobs: dict[str, Command] = {
        "lines to text, one thread": [text, *one],
        "lines to .npy, one thread": [text, *one, "-o", folder / "out.npy"],
        "lines to .npy, all cores": [text, "-o", folder / "out.npy"],
        "JSON Lines to JSON Lines, one thread": [folder / "in.jsonl", "-c", "text", *one, "--to", "jsonl"],
        "CSV to .npy, one thread": [folder / "in.csv", "-c", "text", *one, "-o", folder / "out.npy"],
        "Parquet to Parquet, one thread": [
            folder / "in.parquet",
            "-c",
            "text",
            *one,
            "-o",
            folder / "out.parquet",
        ],
    }
    rows: list[list[object]] = [["`fasttext print-sentence-vectors`", duration(peer), "", "", "", ""]]
    for name, flags in jobs.items():
        seconds, private = run([*FTSTORE, "embed", english, *flags], watch=True)
        ratio = peer / seconds
        rows.append(
            [name, duration(seconds), f"{private:.0f} MB", f"{ratio:.1f}×", "5×", verdict(ratio >= 5)]
        )
    print_table(["a million lines through `embed`", "time", "private", "ratio", "target", "verdict"], rows)


def other_commands(english: Path, lines: list[str], folder: Path) -> None:
    words = queries.vocabulary(1000)
    jobs: list[tuple[str, Sequence[str], Command, Command, int]] = [
        (
            "`embed --words`",
            queries.running_text(300_000),
            ["embed", english, "--words"],
            ["print-word-vectors", models.ENGLISH],
            60_000,
        ),
        ("`similar`", words, ["similar", english], ["nn", models.ENGLISH], 100),
    ]
    for source in filter(Path.exists, [models.LANGUAGE_ID, models.CHAPTERS]):
        ours, theirs = ["predict", models.built(source)], ["predict-prob", source, "-"]
        jobs.append((f"`predict`, {source.name}", lines[:300_000], ours, theirs, 300_000))
    rows = []
    for name, texts, ours, theirs, sample in jobs:
        own = scaled([*FTSTORE, *ours, "--threads", 1], texts, len(texts), folder)
        peer = scaled(["fasttext", *theirs], texts, sample, folder)
        for what, mine, other in zip(["the first line", f"{len(texts):,} more"], own, peer, strict=True):
            ratio = other / mine
            rows.append(
                [
                    f"{name}: {what}",
                    duration(mine),
                    duration(other),
                    f"{ratio:.2f}×",
                    "2×",
                    verdict(ratio >= 2),
                ]
            )
    print_table(["one thread", "ftstore", "fasttext", "ratio", "target", "verdict"], rows)


def main() -> None:
    english = models.built(models.ENGLISH, size="28MB")
    lines = list(islice(cycle(queries.sentences(400_000)), MILLION))
    with tempfile.TemporaryDirectory() as name:
        # An installed package has its bytecode; a checkout may be unable to keep any.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.update(PYTHONPYCACHEPREFIX=os.path.join(name, "bytecode"), OPENBLAS_NUM_THREADS="1")
        start_up(english, Path(name))
        million_lines(english, lines, Path(name))
        other_commands(english, lines, Path(name))


if __name__ == "__main__":
    main()
