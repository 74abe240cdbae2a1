"""An .fts file as a source, to shrink it further."""

from ftstore.errors import FormatError, SourceError
from ftstore.format import layout
from ftstore.io.blobs import Blob
from ftstore.model import Model
from ftstore.sources.base import Source


def matches(head: bytes) -> bool:
    return head.startswith(layout.MAGIC)


def read(blob: Blob) -> Source:
    try:
        contents = layout.read(blob.data, "").contents
        # Damage would otherwise be copied into the new file under fresh checksums.
        layout.verify(blob.data, "")
        Model.over(contents)  # the kernels check that the arrays fit together
    except (FormatError, *layout.MALFORMED) as error:
        cause = error if isinstance(error, FormatError) else layout.malformed("", error)
        raise SourceError(str(cause).removeprefix(": ")) from error
    if contents.overlay is not None:
        raise SourceError("it holds a store's own words for another model, and is not a model itself")
    return Source(contents, "", "ftstore", len(blob.data))
