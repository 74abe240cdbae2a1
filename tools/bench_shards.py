"""Times `ftstore predict` over zstd JSON Lines shards, beside datatrove's reader, fastText filter and writer.

Each is a whole command on the same cores. Its processor time includes that of its workers.
"""

import json
import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import handbook
import models
from harness import duration, memory_mb, print_table, verdict

from ftstore.io.compression import zstd

TARGET, WORDS = 4, 500
CORES, SHARDS, DOCUMENTS, ROUNDS = 2, 8, 6000, int(os.environ.get("ROUNDS", "3"))
QUALITY, QUALITY_TEST = models.CACHE / "quality.bin", models.CACHE / "quality.test.txt"


class Case(NamedTuple):
    name: str
    source: Path
    label: str
    threshold: float
    texts: list[str]


class Run(NamedTuple):
    processor: float
    wall: float


def datatrove(source: str, label: str, threshold: str, shards: str, output: str) -> None:
    """With what favours it: forked workers, and the model read where it lies."""
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline import base, filters, readers, writers
    from datatrove.utils import lid

    # It insists on one packaging of the fasttext module.
    base.check_required_dependencies = lid.check_required_dependencies = lambda *_: None
    for module in (lid, filters.fasttext_filter):
        module.cached_asset_path_or_download = lambda *_, **__: source
    if source == str(models.LANGUAGE_ID):
        step = filters.LanguageFilter(label, float(threshold))
    else:
        step = filters.FastTextClassifierFilter(source, (label, float(threshold)), newline_replacement=" ")
    steps = [readers.JsonlReader(shards), step, writers.JsonlWriter(output, compression="zstd")]
    tasks = min(CORES, len(os.listdir(shards)))
    LocalPipelineExecutor(steps, tasks, logging_dir=f"{output}/.logs", start_method="fork").run()


def save_shards(folder: Path, texts: Sequence[str], shards: int, documents: int) -> Path:
    """With the fields of a FineWeb row. No text is in a shard twice, which would flatter compression."""
    folder.mkdir()
    for shard in range(shards):
        lines = []
        for at, text in enumerate(random.Random(shard).sample(texts, min(documents, len(texts)))):
            row = {"text": text, "id": f"{shard}-{at}", "url": f"https://example.org/{shard}/{at}"}
            row |= {"dump": "2024-10", "date": "2024-02-21T10:15:00Z"}
            lines.append(json.dumps(row, ensure_ascii=False) + "\n")
        (folder / f"{shard:03}.jsonl.zst").write_bytes(zstd().compress("".join(lines).encode()))
    return folder


def timed(command: Sequence[object], output: Path) -> Run:
    shutil.rmtree(output, ignore_errors=True)
    before, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    done = subprocess.run([*map(str, command), output], capture_output=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr.decode())
    return Run(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, time.perf_counter() - start)


def kept(folder: Path) -> set[str]:
    lines = (
        line for path in folder.glob("*.zst") for line in zstd().decompress(path.read_bytes()).splitlines()
    )
    return {json.loads(line)["id"] for line in lines}


def ours(case: Case, shards: Path, threads: int = CORES) -> list[object]:
    flags = (
        f"-c text --keep-all --only __label__{case.label} --threshold {case.threshold} --threads {threads}"
    )
    return [
        sys.executable,
        "-m",
        "ftstore",
        "predict",
        models.built(case.source),
        shards,
        *flags.split(),
        "-o",
    ]


def compare(case: Case, folder: Path) -> list[list[object]]:
    whole = save_shards(folder / "whole", case.texts, SHARDS, DOCUMENTS)
    tiny = save_shards(folder / "tiny", case.texts, SHARDS, 1)
    outputs, best = [folder / "ours", folder / "theirs"], []
    for shards in (tiny, tiny, whole):  # the first compiles the bytecode
        theirs = [sys.executable, __file__, case.source, case.label, case.threshold, shards]
        rounds = [list(map(timed, [ours(case, shards), theirs], outputs)) for _ in range(ROUNDS)]
        best.append([Run(*map(min, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True)])
    del best[0]
    mine, other = map(kept, outputs)
    sizes = [sum(path.stat().st_size for path in output.glob("*.zst")) / 1e6 for output in outputs]
    print(
        f"{case.name}: of {len(kept(whole)):,} documents, ftstore kept {len(mine):,} in {sizes[0]:.1f} MB "
        f"and datatrove {len(other):,} in {sizes[1]:.1f} MB; they differ on {len(mine ^ other):,}.\n"
    )
    measures = {
        "wall time": [run.wall for run in best[1]],
        "processor time": [run.processor for run in best[1]],
        "processor time, less start-up": [b.processor - a.processor for a, b in zip(*best, strict=True)],
    }
    return [
        [
            f"{case.name}: {name}",
            duration(a),
            duration(b),
            f"{b / a:.1f}×",
            f"{TARGET}×",
            verdict(b / a >= TARGET),
        ]
        for name, (a, b) in measures.items()
    ]


def peak_mb(command: Sequence[object]) -> float:
    peak, process = 0.0, subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(StopIteration):  # a process that has just ended has no memory lines
            peak = max(peak, memory_mb(pid=process.pid))
        time.sleep(0.01)
    return peak


def memory(case: Case, folder: Path) -> None:
    rows = []
    for shards, documents in [(1, 1000), (1, 10_000), (100, 300)]:
        source = save_shards(folder / f"in{shards}x{documents}", case.texts, shards, documents)
        peak = peak_mb([*ours(case, source, 1), folder / f"out{shards}x{documents}"])
        rows.append([f"{shards} of {documents:,} documents", f"{peak:.0f} MB"])
    print_table(["shards, in one process", "peak of private memory"], rows)


def cases() -> list[Case]:
    lines = [line.partition(" ") for line in QUALITY_TEST.read_text("utf-8").splitlines()]
    english, page, words = [], [], 0
    for _, _, text in sorted(lines, key=lambda line: line[0]):
        page.append(text)
        if (words := words + text.count(" ") + 1) >= WORDS:
            english.append("\n".join(page))
            page, words = [], 0
    # As on the web, about half of the pages are English.
    foreign = [paragraph.text for paragraph in handbook.paragraphs() if paragraph.language != "en-US"]
    pages = ["\n".join(foreign[at : at + 8]) for at in range(0, len(foreign), 8)]
    return [
        Case("Quality", QUALITY, "hq", 0.5, english),
        Case("`lid.176.ftz`", models.LANGUAGE_ID, "en", 0.65, pages + english[: len(pages)]),
    ]


def main() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    rows, chosen = [], cases()
    with tempfile.TemporaryDirectory() as name:
        # An installed package has its bytecode; a checkout may be unable to keep any.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.update(PYTHONPYCACHEPREFIX=os.path.join(name, "bytecode"), OPENBLAS_NUM_THREADS="1")
        for case in chosen:
            rows += compare(case, Path(tempfile.mkdtemp(dir=name)))
        print_table([f"{CORES} cores", "ftstore", "datatrove", "ratio", "target", "verdict"], rows)
        memory(chosen[0], Path(name))


if __name__ == "__main__":
    datatrove(*sys.argv[1:]) if sys.argv[1:] else main()
