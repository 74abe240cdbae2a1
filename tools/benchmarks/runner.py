"""Runs every topic, or those named, and prints a table for each.

The exit status is 1 after a crash, a wrong answer, a missed target, or a peer or model that is absent.
"""

import argparse
import os
import pkgutil
import tempfile
import traceback
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module

from tools.benchmarks import models, peers, scale, topics
from tools.benchmarks.processes import isolated
from tools.benchmarks.table import Table, Verdict, duration
from tools.benchmarks.timing import Stopwatch, wall

TOPICS = [module.name for module in pkgutil.iter_modules(topics.__path__)]
_MOST_TOYS_AT_ONCE = 4


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"any of: {', '.join(TOPICS)}")
    parser.add_argument(
        "--toy",
        action="store_true",
        help="run on tiny models that are made for the run; only a crash or a wrong answer fails",
    )
    parser.add_argument(
        "--lenient",
        action="store_true",
        help="show missed targets and what is absent, but fail only for a crash or a wrong answer",
    )
    args = parser.parse_args()
    if unknown := set(args.topics) - set(TOPICS):
        parser.error(f"there is no topic {min(unknown)!r}; there are: {', '.join(TOPICS)}")
    names = args.topics or TOPICS

    # Commands are timed as users run them, and an installed package has its bytecode.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.pop(scale.TOY_VARIABLE, None)
    tables = _run_on_toys(names) if args.toy else [_run_and_print(name, judged=True) for name in names]

    failures = [(name, row) for name, table in zip(names, tables, strict=True) for row in table.failures()]
    for name, row in failures:
        print(f"{row.verdict.value} in {name}: {row.what}")
    excused = {Verdict.MISSED, Verdict.ABSENT} if args.lenient else set()
    return 1 if any(row.verdict not in excused for _, row in failures) else 0


def _run_on_toys(names: Sequence[str]) -> list[Table]:
    """The times mean nothing, so several topics run at once."""
    with tempfile.TemporaryDirectory(prefix="ftstore-toys-") as folder:
        # Only the processes started from here on see these, so all the work is done in them.
        os.environ[scale.TOY_VARIABLE] = "1"
        os.environ[models.FOLDER_VARIABLE] = folder
        os.environ["XDG_CACHE_HOME"] = os.path.join(folder, "cache")
        os.environ["HF_HUB_OFFLINE"] = "1"
        isolated(_make_toys)
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_TOYS_AT_ONCE)) as pool:
            return list(pool.map(partial(_run_and_print, judged=False), names))


def _make_toys() -> None:
    from tools.benchmarks import toys

    toys.make()


def _run_and_print(name: str, judged: bool) -> Table:
    with Stopwatch(wall) as watch:
        try:
            table = isolated(_run, name, judged)
        except Exception as error:  # its process died
            traceback.print_exc()
            table = Table(judged)
            table.crashed(error)
    print(f"## {name} ({duration(watch.seconds)})\n\n{table}\n", flush=True)
    return table


def _run(name: str, judged: bool) -> Table:
    """After a crash, the table keeps the rows so far."""
    table = Table(judged)
    try:
        topic = import_module(f"{topics.__name__}.{name}")
        absent = [peer for peer in getattr(topic, "NEEDS", ()) if not peers.installed(peer)]
        for peer in absent:
            table.absent("the whole topic", peer)
        if not absent:
            with table.unless_absent("the rest of the topic"):
                topic.run(table)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        table.crashed(error)
    return table
