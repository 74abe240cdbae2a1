"""Between packing and writing: the parts of a file that are derived from its finished rows."""

from typing import NamedTuple

from ftstore.builder import indexing
from ftstore.builder.candidates import Candidates
from ftstore.builder.cell_indexing import fit_cell_index
from ftstore.format.contents import CellIndex, Contents

_MEASURED_WORDS = 100_000  # with fewer, every word's score takes a few ms without the rows' lengths


class SearchParts(NamedTuple):
    bounded: bool = False
    indexed: bool = False


def attach(contents: Contents, candidates: Candidates, search: SearchParts, blank: bool = False) -> Contents:
    """Every build passes here, and so does every size that it tries, so these bytes count against `size`.

    With `blank` the rows hold no values, and a part must add arrays of its final shape at no cost.
    """
    work, roomy = None if blank else candidates.work, candidates.options.size is None
    if search.bounded and not contents.raw:
        measured = roomy and (search.indexed or contents.vocabulary.words.size >= _MEASURED_WORDS)
        contents = contents._replace(words=indexing.with_bounds(contents.words, contents.dim, work, measured))
    index = contents.search_index if search.indexed else None
    # The larger index is built only when asked for. Its bytes cannot tell apart rows with a common part.
    asked = candidates.options.index or isinstance(candidates.contents.search_index, CellIndex)
    if work and roomy and asked and search.indexed and contents.words.basis is None:
        index = (
            index
            if isinstance(index, CellIndex)
            else fit_cell_index(contents._replace(search_index=None), work)
        )
    elif search.indexed:
        index = index or indexing.fit_index(contents, work)
    return contents._replace(search_index=index, subwords=candidates.subwords)
