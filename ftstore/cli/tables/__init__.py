"""Texts in and results out, a batch at a time, so that memory does not grow with the input."""

from ftstore.cli.tables.batches import Batch, Selection
from ftstore.cli.tables.output import destination, packed
from ftstore.cli.tables.reading import read_batches

__all__ = ["Batch", "Selection", "destination", "packed", "read_batches"]
