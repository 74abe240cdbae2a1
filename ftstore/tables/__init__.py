"""Texts in and results out, a batch at a time, so that memory does not grow with the input."""

from ftstore.tables.batches import Selection
from ftstore.tables.reading import read_batches

__all__ = ["Selection", "read_batches"]
