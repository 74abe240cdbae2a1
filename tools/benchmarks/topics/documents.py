"""A collection of documents: the memory of its build, and the near-duplicates that compression keeps."""

import subprocess
from pathlib import Path

import numpy as np

import ftstore
from tools.benchmarks import handbook, models
from tools.benchmarks.cache import built
from tools.benchmarks.processes import FTSTORE, run_command
from tools.benchmarks.scale import MB, pick
from tools.benchmarks.table import Table, at_least, at_most, duration, share, size
from tools.benchmarks.timing import Stopwatch

NEEDS = ("pyarrow",)
ROWS, ROWS_PER_SHARD, DIM = pick(1_000_000, toy=400), pick(100_000, toy=200), pick(300, toy=16)
PARAGRAPHS = pick(20_000, toy=200)
NEAR = 0.9


def run(table: Table) -> None:
    with models.scratch() as folder:
        report_duplicates(table, folder)
        report_build(table, folder)


def save(path: Path, first_key: int, vectors: np.ndarray) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    keys = np.arange(first_key, first_key + len(vectors))
    pq.write_table(pa.table({"id": keys, "vector": column}), path, use_dictionary=False)


def report_duplicates(table: Table, folder: Path) -> None:
    """Each tenth paragraph is there again without its first word, so that the toy text has pairs too."""
    texts = [paragraph.text for paragraph in handbook.paragraphs()][:PARAGRAPHS]
    texts += [text.partition(" ")[2] for text in texts[::10]]
    vectors = ftstore.open(built(models.ENGLISH)).embed(texts, pooling="semantic")
    exact = {
        (first, int(second))
        for start in range(0, len(vectors), 1000)
        for first, cosines in enumerate(vectors[start : start + 1000] @ vectors.T, start)
        for second in np.flatnonzero(cosines >= NEAR)
        if first < second
    }
    save(folder / "texts.parquet", 0, vectors)
    ftstore.build(folder / "texts.parquet", folder / "texts.fts")
    with Stopwatch() as watch:
        output = subprocess.check_output(
            [*FTSTORE, "similar", folder / "texts.fts", "--duplicates", str(NEAR)]
        )
    listed = {(int(first), int(second)) for first, second, _ in map(bytes.split, output.splitlines())}
    table.figure(f"listing the duplicates of {len(texts):,} paragraphs", watch.seconds, duration)
    right = len(listed & exact)
    table.figure(f"found, of {len(exact):,} pairs at {NEAR}", right / len(exact), share, at_least(0.95))
    table.figure("right, of those listed", right / len(listed), share, at_least(0.95))


def report_build(table: Table, folder: Path) -> None:
    (shards := folder / "shards").mkdir()
    rng = np.random.default_rng(0)
    for start in range(0, ROWS, ROWS_PER_SHARD):
        save(shards / f"{start}.parquet", start, rng.standard_normal((ROWS_PER_SHARD, DIM), np.float32))
    peak = run_command([*FTSTORE, "build", shards, folder / "large.fts", "--codec", "int8"], watch=True)
    what = f"memory to build {ROWS:,} vectors ({size(4 * ROWS * DIM)}) as int8"
    table.figure(what, peak, size, at_most(512 * MB))
    table.answers("keys kept", len(ftstore.open(folder / "large.fts")), ROWS)
