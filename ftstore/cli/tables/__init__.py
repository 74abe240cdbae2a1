"""Texts in and results out, a batch at a time, so that memory does not grow with the input."""

from ftstore.cli.tables.batches import Selection
from ftstore.cli.tables.reading import read_batches

__all__ = ["Selection", "read_batches"]
