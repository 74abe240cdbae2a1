"""`ftstore predict` over zstd JSON Lines shards, beside datatrove. Each is a whole command on two cores."""

import json
import random
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tools.benchmarks import handbook, models, peers
from tools.benchmarks.cache import built
from tools.benchmarks.processes import FTSTORE, keep_to_cores, run_command
from tools.benchmarks.scale import pick
from tools.benchmarks.table import OURS, Table, size
from tools.benchmarks.timing import Stopwatch, wall

NEEDS = ("datatrove", "fasttext", "pyarrow")
PEER, SPEEDUP = "datatrove", 4
CORES, SHARDS, DOCUMENTS, ROUNDS = 2, pick(8, toy=2), pick(6000, toy=30), pick(3, toy=1)
PAGE_WORDS = 500
AT_THE_THRESHOLD = 1e-3
ZSTD_LEVEL = 3  # the zstd program's default
MEMORY_CASES = pick([(1, 1000), (1, 10_000), (100, 300)], toy=[(3, 10)])  # shards, and documents in each


class Case(NamedTuple):
    name: str
    source: Path
    label: str
    threshold: float
    texts: list[str]


def run(table: Table) -> None:
    keep_to_cores(CORES)
    quality, language = cases()
    for case in (quality, language):
        with models.scratch() as folder:
            compare(table, case, folder)
    for shards, documents in MEMORY_CASES:
        with models.scratch() as folder:
            source = save_shards(folder / "in", quality.texts, shards, documents)
            peak = run_command(our_command(quality, source, folder / "out", threads=1), watch=True)
        table.figure(f"peak private memory of one process, {shards} × {documents:,} documents", peak, size)


def cases() -> tuple[Case, Case]:
    lines = [line.partition(" ") for line in models.QUALITY.test.read_text("utf-8").splitlines()]
    english, page, words = [], [], 0
    for _, _, text in sorted(lines, key=lambda line: line[0]):
        page.append(text)
        words += text.count(" ") + 1
        if words >= PAGE_WORDS:
            english.append("\n".join(page))
            page, words = [], 0
    # As on the web, about half of the pages are English.
    foreign = [paragraph.text for paragraph in handbook.paragraphs() if paragraph.language != "en-US"]
    pages = ["\n".join(foreign[at : at + 8]) for at in range(0, len(foreign), 8)]
    return (
        Case("Quality", models.QUALITY.model, "hq", 0.5, english),
        Case("`lid.176`", models.LANGUAGE_ID, "en", pick(0.65, toy=0.3), pages + english[: len(pages)]),
    )


def save_shards(folder: Path, texts: Sequence[str], shards: int, documents: int) -> Path:
    """With the fields of a FineWeb row. No text is in a shard twice, which would flatter compression."""
    import pyarrow as pa

    folder.mkdir()
    for shard in range(shards):
        lines = []
        for at, text in enumerate(random.Random(shard).sample(texts, min(documents, len(texts)))):
            row = {"text": text, "id": f"{shard}-{at}", "url": f"https://example.org/{shard}/{at}"}
            row |= {"dump": "2024-10", "date": "2024-02-21T10:15:00Z"}
            lines.append(json.dumps(row, ensure_ascii=False) + "\n")
        packed = pa.Codec("zstd", ZSTD_LEVEL).compress("".join(lines).encode())
        (folder / f"{shard:03}.jsonl.zst").write_bytes(packed)
    return folder


def texts_by_id(folder: Path) -> dict[str, str]:
    import pyarrow as pa

    lines = (line for path in folder.glob("*.zst") for line in pa.input_stream(path).read().splitlines())
    return {row["id"]: row["text"] for row in map(json.loads, lines)}


def count_decided_right(case: Case, every: dict[str, str], kept: dict[str, str]) -> int:
    """By fasttext's own probability. At the threshold, either way is right."""
    model, right = peers.load("fasttext").load_model(str(case.source)), 0
    for name, text in every.items():
        probabilities = dict(zip(*model.predict(text.replace("\n", " "), k=-1), strict=True))
        margin = probabilities.get(f"__label__{case.label}", 0) - case.threshold
        right += abs(margin) < AT_THE_THRESHOLD or (name in kept) == (margin > 0)
    return int(right)


def our_command(case: Case, shards: Path, output: Path, threads: int = CORES) -> list[object]:
    keeping = ["--keep-all", "--only", f"__label__{case.label}", "--threshold", case.threshold]
    reading = [built(case.source), shards, "-c", "text"]
    return [*FTSTORE, "predict", *reading, *keeping, "--threads", threads, "-o", output]


def their_command(case: Case, shards: Path, output: Path) -> list[object]:
    job = [sys.executable, "-m", "tools.benchmarks.datatrove_job"]
    return [*job, case.source, case.label, case.threshold, CORES, shards, output]


def best_times(case: Case, shards: Path, folder: Path) -> tuple[dict[str, float], dict[str, float]]:
    """By the wall clock, and in processor time with that of the workers."""
    commands = {
        OURS: our_command(case, shards, folder / OURS),
        PEER: their_command(case, shards, folder / PEER),
    }
    elapsed, used = dict.fromkeys(commands, float("inf")), dict.fromkeys(commands, float("inf"))
    for _ in range(ROUNDS):
        for name, command in commands.items():
            shutil.rmtree(folder / name, ignore_errors=True)  # finished shards would be skipped
            with Stopwatch(wall) as by_wall, Stopwatch() as by_processor:
                run_command(command)
            elapsed[name] = min(elapsed[name], by_wall.seconds)
            used[name] = min(used[name], by_processor.seconds)
    return elapsed, used


def compare(table: Table, case: Case, folder: Path) -> None:
    _, start_up = best_times(case, save_shards(folder / "tiny", case.texts, SHARDS, 1), folder)
    shards = save_shards(folder / "whole", case.texts, SHARDS, DOCUMENTS)
    elapsed, used = best_times(case, shards, folder)
    every, ours, theirs = texts_by_id(shards), texts_by_id(folder / OURS), texts_by_id(folder / PEER)
    what = f"{case.name}, {len(every):,} documents"
    table.speed(f"{what}: wall time", elapsed, SPEEDUP)
    table.speed(f"{what}: processor time", used, SPEEDUP)
    table.speed(f"{what}: the same, less start-up", {n: used[n] - start_up[n] for n in used}, SPEEDUP)
    table.figure(f"{what}: kept", len(ours), beside={PEER: len(theirs)})
    table.figure(f"{what}: kept by one and not by the other", len(ours.keys() ^ theirs.keys()))
    table.answers(
        f"{what}: kept or dropped as fasttext would", count_decided_right(case, every, ours), len(every)
    )
    written = {name: sum(path.stat().st_size for path in (folder / name).glob("*.zst")) for name in used}
    table.figure(f"{what}: written", written[OURS], size, beside={PEER: written[PEER]})
