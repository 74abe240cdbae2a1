"""Counts the instructions that the kernels' loops execute at each level: python -m tools.count_instructions

A count is not a time. It shows where a level does more work than another, on a machine that cannot time both.
Python, the room that faces it and the C library are left out.

QEMU logs each block of instructions as it translates it, and again each time that it runs it. This needs what
`tools/emulate.py arm` needs, the checkout's AVX2 kernels, and the benchmarks' German, `lid.176` and Handbook.
"""

import json
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

import ftstore
from ftstore import kernels
from tools import emulate
from tools.benchmarks import handbook, models
from tools.benchmarks.internals import without_scout
from tools.benchmarks.table import number

Counts = dict[tuple[str, str], float]  # for each job and its unit

ROWS, QUERIES, BATCH, DECODED, PARAGRAPHS = 20_000, 4, 64, 1000, 100
BATCH_JOB = f"{BATCH} exact searches in one call"
START, END = "job starts", "job ends: "
# An address, bytes and a name. The bytes of a long instruction go on in a line that has no name.
INSTRUCTION = re.compile(r"0x(\w+): (?: \w+)+  +\S")


class Job(NamedTuple):
    call: Callable[[], object]
    unit: str
    units: float


def make_inputs(folder: Path) -> None:
    with ftstore.open(models.GERMAN) as german:
        words = list(islice(german, ROWS))
        ftstore.build((words, german[words]), folder / "default.fts")
        ftstore.build((words, german[words]), folder / "cells.fts", codec="int8", index=True)
    ftstore.build(models.LANGUAGE_ID, folder / "classifier.fts")
    texts = [paragraph.text for paragraph in handbook.paragraphs()]
    (folder / "texts.json").write_text(json.dumps(texts[:: len(texts) // PARAGRAPHS]))


def jobs(folder: Path) -> dict[str, Job]:
    opened = [ftstore.open(folder / f"{name}.fts") for name in ("default", "cells", "classifier")]
    # Whether the scout goes out depends on the clock and the disk, and so would the counts.
    model, cells, classifier = map(without_scout, opened)
    texts = json.loads((folder / "texts.json").read_text())
    words = np.random.default_rng(0).permutation(list(model)).tolist()
    all_bytes = sum(tier["rows"] * tier["row_bytes"] for tier in opened[0].info()["word_tiers"])

    def searches(searched: ftstore.Model, count: int, **options: object) -> Callable[[], object]:
        return lambda: [searched.most_similar(word, **options) for word in words[:count]]

    # What only a first call does is not counted.
    for searched in (model, cells):
        searched.most_similar(words[-1], approximate=searched is cells)
    classifier.predict("first")

    row = f"byte of a {all_bytes / len(model):.0f}-byte row"
    found = {
        "Exact search": Job(searches(model, QUERIES), row, QUERIES * all_bytes),
        BATCH_JOB: Job(lambda: model.most_similar_batch(words[:BATCH]), f"{row}, a query", BATCH * all_bytes),
        "Every word's score": Job(searches(model, 1, topn=None), row, all_bytes),
        "Approximate search by cells": Job(searches(cells, BATCH, approximate=True), "query", BATCH),
        f"Decoding {DECODED:,} words": Job(
            lambda: model[words[:DECODED]], row, all_bytes * DECODED / len(model)
        ),
        "`lid.176` on paragraphs": Job(
            lambda: classifier.predict(texts), "byte of text", len("".join(texts).encode())
        ),
    }
    if not kernels.HAS_BYTE_PRODUCTS:
        del found[BATCH_JOB]  # BLAS does most of it, and is not counted
    return found


def loops_range() -> str:
    """Where this process has the loops, as QEMU's `-dfilter` takes it."""
    lines = Path("/proc/self/maps").read_text().splitlines()
    spans = [line.split()[0].split("-") for line in lines if "_api_loops_" in line]
    return f"0x{spans[0][0]}..0x{spans[-1][1]}"


def run_jobs(folder: Path) -> None:
    """Under QEMU. Each job's part of the log lies between two marks."""
    if loops_range() != os.environ["QEMU_DFILTER"]:
        sys.exit(f"the loops have moved from {os.environ['QEMU_DFILTER']} to {loops_range()}")
    for name, job in jobs(folder).items():
        os.write(1, f"{START}\n".encode())
        job.call()
        os.write(1, f"{END}{json.dumps([name, job.unit, job.units])}\n".encode())


def read_log(log: Iterable[str]) -> Counts:
    lengths: dict[int, int] = {}  # of each block, by its address
    counts, executed, block = {}, 0, None
    for line in log:
        if line.startswith("Trace "):  # Trace 0: host's address [base/address/flags/flags]
            executed += lengths[int(line.split("/")[1], 16)]
        elif line.startswith("IN:"):
            block = None
        elif found := INSTRUCTION.match(line):
            if block is None:
                block = int(found[1], 16)
                lengths[block] = 0
            lengths[block] += 1
        elif line.startswith(START):
            executed = 0
        elif line.startswith(END):
            name, unit, units = json.loads(line.removeprefix(END))
            counts[name, unit] = executed / units
    return counts


def count(python: list[str | Path], packages: Path, suffix: str, level: str, folder: Path) -> Counts:
    """A first run finds the loops for the second. Preloading gives them the same address in both."""
    settings = os.environ | {
        "FTSTORE_KERNELS": level,
        "PYTHONPATH": f"{packages}:{emulate.CHECKOUT}",
        "PYTHONHASHSEED": "0",
    }
    settings |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    loops = packages / f"ftstore/kernels/_api_loops_{level}{suffix}"
    settings["QEMU_SET_ENV"] = f"LD_PRELOAD={loops}"
    command = [*python, __file__]
    settings["QEMU_DFILTER"] = subprocess.check_output([*command, "--find"], env=settings, text=True).strip()
    settings |= {"QEMU_LOG": "in_asm,exec,nochain", "QEMU_LOG_FILENAME": "/dev/stdout"}
    with subprocess.Popen(
        [*command, "--run", folder], env=settings, stdout=subprocess.PIPE, text=True
    ) as run:
        counts = read_log(run.stdout)
    if run.returncode:
        sys.exit(f"the jobs failed at the level {level}")
    return counts


def compare() -> None:
    arm = emulate.arm(emulate.FOLDER / "arm")
    emulate.install_ftstore(arm)
    x86 = ["qemu-x86_64-static", "-cpu", "max", sys.executable]
    with tempfile.TemporaryDirectory() as name:
        make_inputs(folder := Path(name))
        columns = {
            "ARM baseline": count(arm.python, arm.packages, arm.suffix, "baseline", folder),
            "NEON": count(arm.python, arm.packages, arm.suffix, "neon", folder),
            "AVX2": count(x86, emulate.CHECKOUT, sysconfig.get_config_var("EXT_SUFFIX"), "avx2", folder),
        }
    lines = [["Job", "Instructions for each", *columns], ["---"] * (2 + len(columns))]
    for job in columns["NEON"]:
        lines.append([*job, *(number(each[job]) if job in each else "by BLAS" for each in columns.values())])
    print("\n".join(f"| {' | '.join(cells)} |" for cells in lines))


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            compare()
        case ["--find"]:
            print(loops_range())
        case ["--run", inputs]:
            run_jobs(Path(inputs))
        case _:
            sys.exit(__doc__)
