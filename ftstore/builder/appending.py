"""Adds words after a finished model's own. Its rows are neither read nor coded again.

The new rows form a tier of plain values, and the new words join the search index as it stands.
"""

import numpy as np

from ftstore import kernels
from ftstore.builder import cell_indexing, indexing
from ftstore.builder.candidates import Workspace
from ftstore.builder.codecs import Codec, Float16, Float32
from ftstore.builder.rowless import before_more_rows
from ftstore.errors import SourceError
from ftstore.format import assemble
from ftstore.format.contents import CellIndex, Contents, Table, Vocabulary, Words
from ftstore.model import Model
from ftstore.system.limits import MAX_TIERS

_ADDED = "added_words"  # the note that counts them
_HUGE = 2.0**60  # a row's value beside which those of n-grams vanish


def check_room(contents: Contents) -> None:
    if len(contents.words.tiers) >= MAX_TIERS and not _ends_with_added_rows(contents):
        raise SourceError(f"its words have {MAX_TIERS} tiers, which is the limit; build it again with fewer")


def with_words(contents: Contents, words: Words, vectors: np.ndarray, work: Workspace) -> Contents:
    """`words` are distinct, and new to the model."""
    if not words.size:
        return contents
    extended = contents._replace(
        vocabulary=_vocabulary(contents.vocabulary, words),
        words=_table(contents, words, vectors, work),
        notes=(contents.notes or {}) | {_ADDED: _added(contents) + words.size},
        search_index=None,
        rowless=None,  # an index knows only the words with rows
    )
    index = contents.search_index
    if isinstance(index, CellIndex):
        index = cell_indexing.with_later_words(index, Model.over(extended), work)
    elif index is not None:
        index = indexing.with_later_words(index, kernels.Core(extended), work)
    return extended._replace(search_index=index, rowless=before_more_rows(contents, words.size))


def _added(contents: Contents) -> int:
    return (contents.notes or {}).get(_ADDED, 0)


def _vocabulary(old: Vocabulary, words: Words) -> Vocabulary:
    """New words count 0. Any other count would change the total, and with it how some texts are split."""
    counts = old.counts()
    counts = None if counts is None else np.pad(counts, (0, words.size))
    return assemble.vocabulary(assemble.concatenate([old.words, words]), counts)[0]


def _codec(contents: Contents) -> Codec:
    # A raw row has to cancel its n-grams' rows, which takes all its digits.
    return Float32(contents.dim) if contents.is_float32 or contents.raw else Float16(contents.dim)


def _ends_with_added_rows(contents: Contents) -> bool:
    """Such a tier takes the next words too, so that a model can be extended any number of times."""
    last = contents.words.tiers[-1]
    return last.rows == _added(contents) and last.codec == _codec(contents).family


def _table(contents: Contents, words: Words, vectors: np.ndarray, work: Workspace) -> Table:
    table, codec = contents.words, _codec(contents)

    def encode(block: np.ndarray) -> list[np.ndarray]:
        if contents.raw:
            return codec.encode(_raw_rows(contents, assemble.take_words(words, block), vectors[block]))
        return codec.encode(vectors[block])

    tiers, blocks = table.tiers, work.in_blocks("encoding", words.size, encode)
    if _ends_with_added_rows(contents):
        tiers, blocks = tiers[:-1], [tiers[-1].columns, *blocks]
    columns = [np.concatenate(pieces) for pieces in zip(*blocks, strict=True)]
    longer = table._replace(tiers=(*tiers, codec.tier(columns)), places=None)
    if table.places is None:
        return longer
    places = np.concatenate([table.places, np.arange(longer.rows - words.size, longer.rows)])
    return assemble.placed(longer, places)


def _raw_rows(contents: Contents, words: Words, vectors: np.ndarray) -> np.ndarray:
    """The rows that give `vectors` once they are averaged with their n-grams. The reader says how."""
    vocabulary = assemble.vocabulary(words)[0]

    def averaged(value: float) -> np.ndarray:
        table = assemble.dense_table(np.full(vectors.shape, value, np.float32))
        trial = Contents(contents.dim, vocabulary, table, contents.ngrams, raw=True, guards=contents.guards)
        return kernels.Core(trial).rows(np.arange(words.size))

    divisors = np.rint(_HUGE / averaged(_HUGE)[:, :1])
    return (vectors - averaged(0)) * divisors
