"""The benchmarks' cache, with a small package in ftstore's place whose code the tests can change."""

import os
import time
from pathlib import Path

import pytest

BUILDER = """
def build(source, target, fail=False, **options):
    with open("builds.log", "a") as log:
        log.write("x")
    target.write_text(f"{edition} {{source.read_text()}} {{options}}")
    assert not fail
"""
ASK = "from tools.benchmarks.cache import *; print(built(Path('source.vec'), {}))"
HOUR, DAY = 3600, 24 * 3600


@pytest.fixture
def builder(tmp_path):
    """The file that holds the code."""
    (tmp_path / "source.vec").write_text("rows")
    (tmp_path / "ftstore/builder").mkdir(parents=True)
    (tmp_path / "ftstore/__init__.py").write_text("from ftstore.builder.steps import build")
    (path := tmp_path / "ftstore/builder/steps.py").write_text(BUILDER.format(edition="first"))
    return path


@pytest.fixture
def built(python, builder):
    def ask(options=""):
        done = python("-c", ASK.format(options))
        assert done.returncode == 0, done.stderr
        return Path(done.stdout.strip())

    return ask


def last_used(path, seconds_ago):
    os.utime(path.parent, (time.time() - seconds_ago,) * 2)


def test_a_file_is_built_once(built, builder, tmp_path):
    first = built("size=1, dim=2")
    builder.touch()
    assert built("dim=2, size=1") == first
    assert (tmp_path / "builds.log").read_text() == "x"


def test_the_key_follows_the_code(built, builder):
    assert built().read_text() == "first rows {}"
    builder.write_text(BUILDER.format(edition="second"))
    assert built().read_text() == "second rows {}"


def test_the_key_follows_the_compiled_kernels(built, builder):
    (kernel := builder.with_name("kernels.so")).write_bytes(b"one")
    first = built()
    kernel.write_bytes(b"two")
    assert built() != first


def test_the_key_follows_the_source_and_the_options(built, tmp_path):
    assert built("size=1").read_text() == "first rows {'size': 1}"
    assert built("size=2").read_text() == "first rows {'size': 2}"
    (tmp_path / "source.vec").write_text("other rows")
    assert built("size=2").read_text() == "first other rows {'size': 2}"


def test_stale_files_go_and_others_stay(built, builder):
    outdated, other, forgotten = built(), built("size=1"), built("size=2")
    builder.write_text(BUILDER.format(edition="second"))
    current = built()
    assert outdated.exists(), "another checkout may still be using it"
    for path, age in {outdated: 2 * HOUR, other: 2 * DAY, forgotten: 40 * DAY, current: 40 * DAY}.items():
        last_used(path, age)
    assert built() == current
    assert [path.exists() for path in (outdated, other, forgotten, current)] == [False, True, False, True]


def test_a_failed_build_leaves_nothing(python, builder, tmp_path):
    assert "AssertionError" in python("-c", ASK.format("fail=True")).stderr
    assert not list((tmp_path / "models/built").iterdir())
