"""Readers of every model format, each giving a `Contents` over the file's own bytes."""

from ftstore.sources.base import Source
from ftstore.sources.opening import open_source
from ftstore.sources.text import read_lines, read_word_list

__all__ = ["Source", "open_source", "read_lines", "read_word_list"]
