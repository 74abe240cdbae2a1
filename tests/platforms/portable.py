"""Helpers for the tests that every system must pass: they need no oracle, no fork and no /proc."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import ftstore

GOLDEN = Path(__file__).parents[1] / "golden"
WORDS = ["a", "Straße", "猫"]
PATIENCE = 120  # seconds; an emulator is slow


def marked(path, mark):
    """A model in which every value of the first word is `mark`."""
    ftstore.build((WORDS, np.float32([[mark] * 4, [1, 2, 3, 4], [4, 3, 2, 1]])), path, codec="float32")
    return path


def command(*arguments):
    return [sys.executable, "-m", "ftstore", *map(str, arguments)]


@contextmanager
def process(code, *arguments):
    """Another interpreter. Yields it once it has printed a line; `input()` there waits for `finish`."""
    line = [sys.executable, "-uc", f"import sys, ftstore\n{code}", *map(str, arguments)]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline()
            yield child
        finally:
            child.kill()


def finish(child):
    output = child.communicate("\n", PATIENCE)[0]
    assert child.returncode == 0
    return output.strip()
