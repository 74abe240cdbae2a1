"""Runs a program on each level of vector instructions."""

import os
import subprocess

from ftstore.kernels import levels


def output_on_every_level(command):
    """What `command` prints, which must be the same on every level that this CPU runs."""
    missing = set(levels.runnable()) - set(levels.available())
    assert not missing, f"compile {', '.join(sorted(missing))} too, or there is nothing to compare"
    first, *others = (
        subprocess.check_output(command, env=os.environ | {"FTSTORE_KERNELS": level}, text=True).splitlines()
        for level in levels.available()
    )
    assert others == [first] * len(others)
    return first
