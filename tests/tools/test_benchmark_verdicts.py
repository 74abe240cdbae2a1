"""The benchmarks' command, on topics whose outcome is known."""

import pytest

TOPIC = """
import os
from tools.benchmarks import models
from tools.benchmarks.cache import built
from tools.benchmarks.peers import Contest
from tools.benchmarks.table import at_least, at_most

NEEDS = {needs!r}

def measure(peer):
    return {{"job": {{"ftstore": 1.0, peer: 5.0}}}}

def run(table):
    {line}
"""


@pytest.fixture
def benchmark(python, tmp_path):
    folder = tmp_path / "tools/benchmarks"
    (folder / "toys.py").write_text("def make(): pass")

    def run(line, *flags, needs=()):
        (folder / "topics/known.py").write_text(TOPIC.format(line=line, needs=needs))
        return python("-m", "tools.benchmarks", "known", *flags)

    return run


@pytest.mark.parametrize(
    ("line", "verdict", "status"),
    [
        ("table.speed('job', {'ftstore': 1, 'slow': 9, 'quick': 2}, 2)", "met", 0),
        ("table.speed('job', {'ftstore': 1, 'slow': 9, 'quick': 1.9}, 2)", "MISSED", 1),
        ("table.figure('memory', 2, target=at_most(2))", "met", 0),
        ("table.figure('memory', 3, target=at_most(2))", "MISSED", 1),
        ("table.figure('score', float('nan'), target=at_least(0))", "MISSED", 1),
        ("table.speed('job', Contest(['numpy'], measure).times('job'), 2)", "met", 0),
        ("table.speed('job', Contest(['numpy', 'no-such-peer'], measure).times('job'), 2)", "ABSENT", 1),
        ("table.speed('job', Contest(['no-such-peer'], measure).times('job'), 2)", "ABSENT", 1),
    ],
)
def test_the_exit_status_follows_the_targets(benchmark, line, verdict, status):
    done = benchmark(line)
    assert f"| {verdict} |" in done.stdout, done.stderr
    assert done.returncode == status


@pytest.mark.parametrize(
    ("line", "shown", "status"),
    [
        ("table.speed('job', {'ftstore': 1, 'peer': 1}, 2)", "| at least 2× | not judged |", 0),
        ("table.speed('job', {'ftstore': 1, 'peer': None}, 2)", "peer is absent", 0),
        ("table.answers('vectors', 9, of=10)", "WRONG in known: vectors", 1),
        ("table.answers('vectors', 0, of=0)", "WRONG in known: vectors", 1),
        ("1 / 0", "CRASHED in known", 1),
        ("os._exit(0)", "CRASHED in known", 1),
    ],
)
def test_a_toy_run_fails_only_for_a_crash_or_a_wrong_answer(benchmark, line, shown, status):
    done = benchmark(line, "--toy")
    assert shown in done.stdout, done.stderr
    assert done.returncode == status


@pytest.mark.parametrize(
    ("line", "shown", "status"),
    [
        ("table.speed('job', {'ftstore': 1, 'peer': 1}, 2)", "| MISSED |", 0),
        ("built(models.GERMAN)", "`german` is absent", 0),
        ("with table.unless_absent('a'): built(models.GERMAN)\n    table.answers('b', 1, 1)", "| right |", 0),
        ("table.answers('vectors', 9, of=10)", "WRONG in known: vectors", 1),
        ("open('no-model')", "CRASHED in known", 1),
        ("with models.scratch() as folder: open(folder / 'lost')", "CRASHED in known", 1),
        ("models.STS.mkdir(); open(models.STS / 'de.csv')", "CRASHED in known", 1),
    ],
)
def test_a_lenient_run_fails_only_for_a_crash_or_a_wrong_answer(benchmark, line, shown, status):
    done = benchmark(line, "--lenient")
    assert shown in done.stdout, done.stderr
    assert done.returncode == status


@pytest.mark.parametrize(("flags", "verdict"), [((), "ABSENT"), (("--toy",), "CRASHED")])
def test_any_other_run_fails_without_its_model(benchmark, flags, verdict):
    done = benchmark("models.CORPUS.read_text()", *flags)
    assert f"{verdict} in known" in done.stdout, done.stderr
    assert done.returncode == 1


def test_a_topic_is_not_run_without_a_peer_that_it_needs(benchmark):
    done = benchmark("1 / 0", needs=("no-such-peer",))
    assert "no-such-peer is absent" in done.stdout
    assert "CRASHED" not in done.stdout
    assert done.returncode == 1


def test_a_misspelt_topic_is_refused(python):
    done = python("-m", "tools.benchmarks", "lookup")
    assert "no topic 'lookup'" in done.stderr
    assert done.returncode == 2


def test_the_toys_never_overwrite_real_models(python, tmp_path):
    done = python("-c", "from tools.benchmarks import toys; toys.make()")
    assert "would overwrite" in done.stderr
    assert not list((tmp_path / "models").iterdir())
