"""Reads the table of characters for the kernels, when a call first needs it."""

import os

import cython
from cython import void

from ftstore.kernels.base.characters import use_characters

_character_files: list = []


@cython.cfunc
def load_characters() -> void:
    """It is small, and a mapping would need a guard against the next upgrade of the package."""
    with cython.critical_section(_character_files):
        if _character_files:
            return
    with open(os.path.join(os.path.dirname(__file__), "base", "characters.bin"), "rb") as file:
        data: bytes = file.read()
    with cython.critical_section(_character_files):
        if not _character_files:  # another thread may have read it meanwhile
            use_characters(data)
            _character_files.append(data)
