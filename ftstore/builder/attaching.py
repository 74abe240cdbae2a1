"""Between packing and writing: the parts of a file that are derived from its finished rows."""

from typing import NamedTuple

from ftstore.builder import indexing
from ftstore.builder.candidates import Candidates
from ftstore.format.contents import Contents


class SearchParts(NamedTuple):
    bounded: bool = False
    indexed: bool = False


def attach(contents: Contents, candidates: Candidates, search: SearchParts, blank: bool = False) -> Contents:
    """Every build passes here, and so does every size that it tries, so these bytes count against `size`.

    With `blank` the rows hold no values, and a part must add arrays of its final shape at no cost.
    """
    work = None if blank else candidates.work
    if search.bounded and not contents.raw:
        contents = contents._replace(words=indexing.with_bounds(contents.words, contents.dim, work))
    index = (contents.search_index or indexing.fit_index(contents, work)) if search.indexed else None
    return contents._replace(search_index=index, subwords=candidates.subwords)
