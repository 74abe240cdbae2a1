"""Texts in and results out, a batch at a time, so that memory does not grow with the input."""

from ftstore.streams.batches import Batch, Selection
from ftstore.streams.output import destination
from ftstore.streams.reading import read_batches

__all__ = ["Batch", "Selection", "destination", "read_batches"]
