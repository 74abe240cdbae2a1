"""Between packing and writing: the parts of a file that are derived from its finished rows."""

from typing import NamedTuple

from ftstore.builder import indexing
from ftstore.builder.candidates import Candidates, Workspace
from ftstore.builder.cell_indexing import fit_cell_index
from ftstore.builder.rowless import Spelt, with_rowless
from ftstore.format import writer
from ftstore.format.contents import CellIndex, Contents, SearchIndex

_MEASURED_WORDS = 100_000  # with fewer, every word's score takes a few ms without the rows' lengths
_CELLED_WORDS = 250_000  # with fewer, a cold search by sketches reads about 12 MB at most
_CELLED_BYTES_PER_WORD = 250  # of the file, which the cells then make about a twelfth larger at most


class SearchParts(NamedTuple):
    bounded: bool = False
    indexed: bool = False
    spelt: Spelt | None = None  # if words without a row are to be found too


def attach(contents: Contents, candidates: Candidates, search: SearchParts, blank: bool = False) -> Contents:
    """Every build passes here, and so does every size that it tries, so these bytes count against `size`.

    With `blank` the rows hold no values, and a part must add arrays of its final shape at no cost.
    """
    work = None if blank else candidates.work
    if search.bounded and not contents.raw:
        large = search.indexed or contents.vocabulary.words.size >= _MEASURED_WORDS
        with_lengths = large and candidates.options.size is None
        contents = contents._replace(
            words=indexing.with_bounds(contents.words, contents.dim, work, with_lengths)
        )
    index = _search_index(contents, candidates, work) if search.indexed else None
    contents = contents._replace(search_index=index, subwords=candidates.subwords)
    return contents if search.spelt is None else with_rowless(contents, candidates, search.spelt, work)


def _search_index(
    contents: Contents, candidates: Candidates, work: Workspace | None
) -> SearchIndex | CellIndex:
    """A copy of the source may have brought its index along."""
    present, options = contents.search_index, candidates.options
    asked = options.index or isinstance(candidates.contents.search_index, CellIndex)
    pays = present is None and work is not None and _cells_pay(contents)
    # The cells' bytes cannot tell apart rows with a common part.
    wants_cells = (asked or pays) and options.size is None and contents.words.basis is None
    if wants_cells and work is not None and not isinstance(present, CellIndex):
        return fit_cell_index(contents._replace(search_index=None), work)
    return present or indexing.fit_index(contents, work)


def _cells_pay(contents: Contents) -> bool:
    """Whether the larger index is worth its bytes without being asked for."""
    words = contents.vocabulary.words.size
    return words >= _CELLED_WORDS and writer.file_size(contents) >= _CELLED_BYTES_PER_WORD * words
