"""A store under SIGKILL at random moments, and on a disk that runs full at many points of a commit."""

import json
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

import ftstore
from tools.benchmarks import models
from tools.benchmarks.scale import MB, pick
from tools.benchmarks.table import Table

KILLS, FULL_DISKS = pick(200, toy=6), pick(100, toy=4)
NAMES, DIM = ("de", "fr", "it", "ja"), 100
DISK_BYTES = 16 * MB
PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount"]
State = dict[str, tuple[int, int | None]]  # for each name: which model, and the value of its own word


def run(table: Table) -> None:
    with models.scratch() as folder:
        files = make_models(folder)
        for name in ("killed", "disk"):
            (folder / name).mkdir()
        report(table, "SIGKILL", *kills(folder / "killed", files))
        if not can_mount(folder / "disk"):
            table.absent("a nearly full disk", "the right to mount under `unshare`")
            return
        command = [*PRIVATE_MOUNTS, sys.executable, "-m", __name__, folder / "disk", *files]
        outcomes, commits = json.loads(subprocess.check_output(command))
        report(table, "a nearly full disk", Counter(outcomes), commits)


def can_mount(disk: Path) -> bool:
    if not shutil.which(PRIVATE_MOUNTS[0]):
        return False
    trial = [*PRIVATE_MOUNTS, "mount", "-t", "tmpfs", "tmpfs", disk]
    return subprocess.run(trial, capture_output=True, check=False).returncode == 0


def report(table: Table, fault: str, outcomes: Counter[str], commits: int) -> None:
    table.figure(f"{fault}: commits", commits)
    states = f"{outcomes['old']} in the old state, and {outcomes['new']} in the new"
    table.answers(f"{fault}: stores verified, {states}", outcomes["old"] + outcomes["new"], outcomes.total())


def make_models(folder: Path) -> list[Path]:
    """Every value of model n is n."""
    words, paths = [f"w{number}" for number in range(1000)], [folder / f"{n}.fts" for n in range(8)]
    for number, path in enumerate(paths):
        ftstore.build((words, np.full((len(words), DIM), number, np.float32)), path, codec="float32")
    return paths


def following(state: State, step: int) -> State:
    """One to three names are added, replaced, removed or given an own word."""
    rng, state = random.Random(step), dict(state)
    for name in rng.sample(NAMES, rng.randint(1, 3)):
        model, own = state.pop(name, (None, None))
        if model is None:
            state[name] = rng.randrange(8), None
        elif (action := rng.choice(["replace", "own", "remove"])) != "remove":
            state[name] = (model, step) if action == "own" else ((model + rng.randrange(1, 8)) % 8, own)
    return state


def commit(store: ftstore.Store, files: list[Path], old: State, new: State) -> None:
    with store.transaction() as changes:
        for name in old.keys() - new.keys():
            changes.remove(name)
        for name, (model, own) in new.items():
            if name not in old or model != old[name][0]:
                changes.add(name, files[model], own_words="keep")
            elif own != old[name][1]:
                changes.set_words(name, {f"own{number}": [own] * DIM for number in range(100)})


def outcome(folder: Path, old: State, new: State) -> tuple[str, State]:
    """Open the store afresh, verify it, and say which state it is in."""
    with ftstore.Store(folder, create=False) as store:
        store.verify()
        state = {
            name: (int(model["w0"][0]), int(model["own0"][0]) if "own0" in model else None)
            for name, model in store.items()
        }
    return ("old" if state == old else "new" if state == new else "wrong"), state


def write_forever(folder: Path, files: list[Path], state: State, first: int, committed: Any) -> None:
    store = ftstore.Store(folder)
    for step in count(first):
        old, state = state, following(state, step)
        commit(store, files, old, state)
        committed.value += 1
        if step % 5 == 0:
            store.gc()


def kills(folder: Path, files: list[Path]) -> tuple[Counter[str], int]:
    context, rng, outcomes = multiprocessing.get_context("fork"), random.Random(0), Counter[str]()
    committed, step = context.RawValue("q"), 0
    state: State = {}
    for number in range(KILLS):
        # Every other time a reader outlives the writer.
        bystander = ftstore.Store(folder)
        writer = context.Process(target=write_forever, args=(folder, files, state, step, committed))
        writer.start()
        if number % 2:
            len(bystander)
        else:
            bystander.close()
        time.sleep(rng.uniform(0, 0.15))
        writer.kill()
        writer.join()
        for done in range(step, committed.value):
            state = following(state, done)
        found, state = outcome(folder, state, following(state, committed.value))
        outcomes[found if writer.exitcode == -signal.SIGKILL else "wrong"] += 1
        step = committed.value = committed.value + (found == "new")
        bystander.close()
    return outcomes, step


def full_disks(disk: Path, files: list[Path]) -> tuple[Counter[str], int]:
    """Run in a mount namespace of its own. A commit that raised must be absent; any other, present."""
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK_BYTES}", "tmpfs", disk], check=True)
    rng, outcomes, store = random.Random(0), Counter[str](), ftstore.Store(disk / "store")
    state: State = {}
    for step in count():
        with open(disk / "filler", "wb") as filler:
            if (excess := shutil.disk_usage(disk).free - int(rng.random() ** 3 * 1_500_000)) > 0:
                os.posix_fallocate(filler.fileno(), 0, excess)
        new, expected = following(state, step), "old"
        with suppress(ftstore.WriteError):
            commit(store, files, state, new)
            expected = "new"
        store.close()
        found, state = outcome(disk / "store", state, new)
        outcomes[found if found == expected else "wrong"] += 1
        store = ftstore.Store(disk / "store")
        store.gc()
        if outcomes["old"] + outcomes["wrong"] == FULL_DISKS:
            break
    return outcomes, outcomes["new"]


if __name__ == "__main__":
    disk, *files = map(Path, sys.argv[1:])
    print(json.dumps(full_disks(disk, files)))
