"""Tells the formats apart by content, and hands each to its parser."""

import os
from typing import Any

from ftstore.disk import Scratch
from ftstore.errors import SourceError
from ftstore.sources import arrays, fasttext, streams, vec, word2vec
from ftstore.sources.base import Source, naming


def open_source(source: Any, scratch: Scratch, *, member: str | None = None) -> Source:
    if isinstance(source, tuple):
        return arrays.read(source, scratch)._replace(name="words and vectors")
    path, opened = os.fspath(source), list[str]()
    with naming(path):
        blob = streams.local_file(path, scratch, opened).unpacked()
        for parser in (fasttext, word2vec, vec):
            if parser.matches(blob.head):
                return parser.read(blob)._replace(name=path, files=tuple(opened))
        raise SourceError("it is not a model in any known format")
