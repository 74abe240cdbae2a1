"""What the topics need and no public call gives. Apart from the peer's server, only this uses internals."""

import json
import mmap
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import ftstore
from ftstore.format import assemble, writer
from ftstore.format.contents import Contents, Ngrams, Table
from ftstore.model import inner
from ftstore.sources.subwords.library import Original
from tools.benchmarks.processes import evict


def write_variant(model: ftstore.Model, number: int, target: Path) -> ftstore.Model:
    """Write the model with each tier's rows rotated by `number`: another model, without the cost of a build.

    Returns the variant over the arrays that it was written from, whose answers the file must give.
    """

    def rotated(table: Any) -> Any:
        tiers = (t._replace(order=np.roll(np.arange(t.rows), number), bounds=None) for t in table.tiers)
        return table._replace(tiers=tuple(tiers))

    contents = inner(model).contents
    ngrams = contents.ngrams and contents.ngrams._replace(table=rotated(contents.ngrams.table))
    contents = contents._replace(words=rotated(contents.words), ngrams=ngrams, search_index=None)
    writer.write(contents, target)
    return ftstore.Model.over(contents)


def composed(model: ftstore.Model, words: list[str]) -> np.ndarray:
    """What the n-grams alone give for these words, be they stored or not."""
    no_words = assemble.vocabulary(assemble.pack([]))[0]
    contents = Contents(model.dim, no_words, Table(()), inner(model).contents.ngrams)
    return ftstore.Model.over(contents)[words]


def write_without(model: ftstore.Model, words: list[str], target: Path) -> None:
    """Write the model without these words, and with zeros for any n-grams. Other rows keep their codes."""
    contents, core = inner(model).contents, inner(model).core
    kept = np.delete(np.arange(len(model)), [core.index(word) for word in words])
    vocabulary = assemble.vocabulary(assemble.take_words(contents.vocabulary.words, kept))[0]
    table = assemble.take_rows(contents.words, kept)
    ngrams = contents.ngrams and Ngrams(3, 3, 1, assemble.dense_table(np.zeros((1, model.dim), np.float32)))
    contents = contents._replace(vocabulary=vocabulary, words=table, ngrams=ngrams, search_index=None)
    writer.write(contents, target)


def write_copy(source: Path, mark: str, target: Path) -> None:
    """The same model under another content hash, since a store keeps equal files once."""
    with ftstore.open(source) as model:
        writer.write(inner(model).contents._replace(notes={"copy": mark}), target)


def without_scout(model: ftstore.Model) -> ftstore.Model:
    """The same mapping, read page by page as each is touched."""
    return ftstore.Model.over(inner(model).contents._replace(guards=()))


def evict_model(model: ftstore.Model) -> None:
    """Drop an open model's pages from the page cache."""
    for file in inner(model).files:
        file.buffer.madvise(mmap.MADV_DONTNEED)
        evict(file.path)


def train_without_building(corpus: Path, target: Path, **options: Any) -> None:
    """The peers do not compress what they train."""
    with patch("ftstore.builder.build") as build:
        ftstore.train(corpus, target, **options)
    build.assert_called_once()


def original_tokenizer(path: Path) -> Callable[[str], list[int]]:
    """The `tokenizers` library's ids for a text, by the wrapper that evens out its releases."""
    return Original(json.loads(path.read_bytes())).ids
