"""Tiny models that can be told apart by any one vector, and ways to run code in another process."""

import multiprocessing
import os
import subprocess
import sys
from contextlib import contextmanager

import numpy as np

from ftstore.format import assemble, writer
from ftstore.format.contents import Contents

WORDS = ["a", "b", "c"]
FORK = multiprocessing.get_context("fork")


def model_file(folder, mark, dim=4, words=WORDS):
    """Word i has the vector (mark + i, ...)."""
    path = folder / f"model-{mark}-{dim}-{len(words)}.fts"
    rows = np.repeat(np.arange(mark, mark + len(words), dtype=np.float32)[:, None], dim, axis=1)
    writer.write(
        Contents(dim, assemble.vocabulary(assemble.pack(words))[0], assemble.dense_table(rows)), path
    )
    return path


def mark(model):
    return int(model["a"][0])


def marks(store):
    return {name: mark(model) for name, model in store.items()}


def many_words(count, dim=4):
    return {f"w{number}": np.full(dim, number, np.float32) for number in range(count)}


def model_files(store):
    return sorted(name for name in os.listdir(store.folder) if name.endswith(".fts"))


def workspaces(store):
    return [name for name in os.listdir(store.folder) if name.startswith(".work-")]


def python(code, *arguments, status=0, prefix=()):
    """Run code in a new interpreter, and return what it prints."""
    command = [*prefix, sys.executable, "-c", f"import sys, ftstore\n{code}", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == status, done.stderr
    return done.stdout.strip()


@contextmanager
def forked(function, *arguments, status=0):
    """Run a function in a forked child during the block; an assertion that fails there fails the test."""
    child = FORK.Process(target=function, args=arguments)
    child.start()
    try:
        yield child
        child.join(30)
        assert child.exitcode == status
    finally:
        child.kill()
        child.join()


def in_fork(function, *arguments, status=0):
    with forked(function, *arguments, status=status):
        pass
