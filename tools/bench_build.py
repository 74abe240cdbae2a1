"""Time and memory of builds: English beside compress-fasttext, and 7 GB beside a quarter of it."""

from pathlib import Path
from typing import Any

import bench_compression
import harness
import models
import prepare
from harness import duration, verdict

import ftstore

CORES = 2


def build(source: Path, options: dict[str, Any]) -> tuple[float, float, float, int]:
    target = models.CACHE / "timed.fts"
    with harness.peak_private_mb() as peak:
        report = ftstore.build(source, target, **options)
    target.unlink()
    return report.seconds, peak[0], report.source_size / 1e9, report.size


def main() -> None:
    quarter = models.CACHE / "quarter.bin"
    for path, size in [(quarter, 500_000), (models.FULL_SCALE, 2_000_000)]:
        if not path.exists():
            prepare.synthetic(path, size)
    cases = [
        ("English, `--size 14MB`", models.ENGLISH, {"size": "14MB"}, 1000),
        ("English, default", models.ENGLISH, {}, 1000),
        ("a quarter of full scale, `--size 25MB`", quarter, {"size": "25MB"}, 1500),
        ("full scale, `--size 100MB`", models.FULL_SCALE, {"size": "100MB"}, 1500),
    ]
    rows, seconds = [], []
    for name, source, options, limit in cases:
        took, peak, gigabytes, size = harness.isolated(build, source, options, threads=CORES)
        seconds.append(took)
        sizes = f"{gigabytes:.1f} GB to {size / 1e6:.1f} MB"
        rows.append(
            [name, sizes, duration(took), f"{peak:.0f} MB", f"under {limit} MB", verdict(peak < limit)]
        )
    harness.print_table(["build", "size", "time", "peak RssAnon", "target", ""], rows)
    peer = harness.isolated(
        bench_compression.peer_builds, models.ENGLISH, [(20_000, 100_000, 100)], threads=CORES
    )
    faster, growth = peer / seconds[0], seconds[3] / seconds[2]
    harness.print_table(
        ["", "measured", "target", ""],
        [
            [
                f"against compress-fasttext's load and default pruning to 14 MB ({duration(peer)})",
                f"{faster:.1f}×",
                "2×",
                verdict(faster >= 2),
            ],
            ["time for 4× the model", f"{growth:.1f}×", "at most 4×", verdict(growth <= 4)],
        ],
    )


if __name__ == "__main__":
    main()
