"""An .fts file as a source, to shrink it further."""

from ftstore import layout
from ftstore.errors import FormatError, SourceError
from ftstore.in_place import SourceModel
from ftstore.mapping import MappedFile
from ftstore.model import Model
from ftstore.sources.base import Source
from ftstore.sources.streams import Blob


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


def path_of(model: Model) -> str:
    """The file behind an open model, if reading it gives that model's vectors."""
    if isinstance(model, SourceModel):
        return model._source_path()
    if model.path is None or len(model._open_files()) > 1:
        raise SourceError(f"{model.name}: this model is not one file; it has own words, or no file at all")
    if MappedFile(model.path).stored.digest != model.digest:
        raise SourceError(f"{model.path}: the file has been replaced since this model was opened")
    return model.path
