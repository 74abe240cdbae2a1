"""`open`: an .fts file, or a source that can be read where it lies."""

import os

from ftstore.errors import FormatError
from ftstore.format.mapping import MappedFile
from ftstore.model import Model


def open(path: str | os.PathLike[str]) -> Model:
    """Map an .fts file, or an uncompressed binary source such as fastText's .bin or .ftz.

    Raises FormatError if the file is missing, foreign, cut short or too new, or has to be built first.
    """
    try:
        return Model(MappedFile(path))
    except FormatError:
        from ftstore.sources import in_place

        if not in_place.may_be_source(os.fsdecode(path)):
            raise
    return in_place.SourceModel(path)
